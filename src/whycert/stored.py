"""The header that every stored result carries."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from whycert.errors import InputError

FORMAT_VERSION = 1


def header(kind: str) -> dict[str, Any]:
    """The keys that say what a stored result is."""
    return {"kind": kind, "format_version": FORMAT_VERSION}


@contextmanager
def opening(stored: Mapping[str, Any], kind: str) -> Iterator[None]:
    """Check a stored result's header, and report any damage met while it is read."""
    if not isinstance(stored, Mapping) or stored.get("kind") != kind:
        raise InputError(f"This is not a stored {kind}. Pass what its to_dict() returned.")
    if (version := stored.get("format_version")) != FORMAT_VERSION:
        raise InputError(
            f"This {kind} has format version {version!r}, and this whycert reads "
            f"version {FORMAT_VERSION}. Upgrade whycert."
        )
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"This stored {kind} is damaged ({error!r}). Pass what to_dict() returned, unedited."
        ) from error
