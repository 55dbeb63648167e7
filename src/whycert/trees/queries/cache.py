"""Keeps what was worked out from a model's data and a call's options, for later calls."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from whycert.trees.importers.prepared import PreparedModel

Value = TypeVar("Value")

_MOST_ENTRIES = 16  # for each model; the least recently used goes first
_PLAIN = (type(None), str, bool, int, float)
_ENTRIES: WeakKeyDictionary[PreparedModel, dict[Hashable, Any]] = WeakKeyDictionary()


def cached(model: PreparedModel, options: Any, make: Callable[[], Value]) -> Value:
    """What `make` gave before for equal options, or else a new value.

    The value must not refer to `model`, which it would keep alive. It is not pickled with it.
    """
    try:
        key = _frozen(options)
    except (TypeError, RecursionError):
        return make()
    entries = _ENTRIES.get(model, {})
    value: Value = entries[key] if key in entries else make()
    if entries and next(reversed(entries.values())) is value:
        return value
    # The dict is replaced whole, since other threads may be reading it.
    others = [entry for entry in _ENTRIES.get(model, {}).items() if entry[1] is not value]
    _ENTRIES[model] = dict([*others, (key, value)][-_MOST_ENTRIES:])
    return value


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
