"""The errors that whycert raises. Each message names the cause and the remedy."""

from numbers import Integral, Real
from typing import Any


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


def require_seconds(timeout: Any) -> float:
    """Return a timeout as a float, or raise if it is not a positive number."""
    is_number = isinstance(timeout, Real)
    if not (is_number and timeout > 0):
        raise InputError(f"timeout must be a positive number of seconds; got {timeout!r}.")
    return float(min(timeout, 1e300))
