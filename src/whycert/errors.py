"""The errors that whycert raises. Each message names the cause and the remedy."""

from numbers import Integral


class WhycertError(Exception):
    """Base of every error that whycert raises on purpose."""


class InputError(WhycertError, ValueError):
    """A row, text, vote, file or option cannot be used as given."""


class ModelError(WhycertError, ValueError):
    """The model is unsupported, or does not behave as it must for the answer to be true."""


def require_count(name: str, value: object, *, least: int) -> int:
    """Return an option as an int, or raise if it is not a whole number of at least `least`."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)
