"""Keeps what was worked out from a call's options, for later calls with the same options."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from whycert.trees.queries.subject import Rows, Subject

Kept = TypeVar("Kept")

_MOST_KEPT = 8  # for each subject
_PLAIN = (type(None), str, bool, int, float)


class Keeper(Generic[Kept]):
    """Values by subject, domain and options. A value must not refer to its subject."""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Subject, dict[Hashable, Any]] = WeakKeyDictionary()

    def get(self, rows: Rows, options: Any, make: Callable[[], Kept]) -> Kept:
        """The value that `make` gave before for the same options, or else a new one."""
        try:
            key = _frozen(options)
        except (TypeError, RecursionError):
            return make()
        known, domain = self._known.get(rows.subject, {}), rows.schema.free
        if (found := known.get(key)) is None or (found[0] is not domain and found[0] != domain):
            found = domain, make()
            # The dict is replaced whole, since other threads may be reading it.
            self._known[rows.subject] = dict([*known.items(), (key, found)][-_MOST_KEPT:])
        return found[1]


def _frozen(option: Any) -> Any:
    """A copy of plain data that tells 1 from 1.0 and True. Anything else is a TypeError."""
    kind = type(option)
    if kind in _PLAIN or isinstance(option, np.number | np.bool_ | np.str_):
        return kind, repr(option) if kind is float else option
    if kind in (list, tuple, set, frozenset):
        return kind, tuple(map(_frozen, option))
    if kind is dict:
        return kind, tuple(map(_frozen, option.items()))
    raise TypeError(kind)
