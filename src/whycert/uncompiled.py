"""Makes NumPy compute as Numba does, so that kernels can be stepped through as plain Python.

Numba reads a record's fields as attributes, widens every integer to 64 bits before it computes, and
calls the C library's `exp`, which can differ from NumPy's in the last bit.
"""

import ctypes.util
from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any

import numpy as np


def with_numba_types(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that takes and returns what its compiled form would."""

    @wraps(kernel)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return _native(kernel(*map(_widened, arguments)))

    return run


def popcount(word: np.uint64) -> np.uint64:
    """The number of set bits."""
    return np.uint64(int(word).bit_count())


def exp(value: Any) -> Any:
    """The C library's `expf` of a float32, and otherwise its `exp`."""
    if isinstance(value, np.float32):
        return np.float32(_c_function("expf", ctypes.c_float)(value))
    return np.float64(_c_function("exp", ctypes.c_double)(value))


@cache
def _c_function(name: str, kind: Any) -> Any:
    library = ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase")  # The second is Windows's.
    return ctypes.CFUNCTYPE(kind, kind)((name, library))


class _Array(np.ndarray[Any, Any]):
    def __getitem__(self, index: Any) -> Any:
        return _widened(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value._fields if isinstance(value, _Record) else value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))


class _Record:
    def __init__(self, fields: np.void) -> None:
        vars(self)["_fields"] = fields

    def __getattr__(self, name: str) -> Any:
        return _widened(self._fields[name])

    def __setattr__(self, name: str, value: Any) -> None:
        self._fields[name] = value

    def __repr__(self) -> str:
        return repr(self._fields)


def _widened(value: Any) -> Any:
    if isinstance(value, np.integer):
        return np.int64(value) if value.itemsize < 8 else value
    if isinstance(value, np.void):
        return _Record(value)
    if isinstance(value, np.ndarray):
        return value.view(_Array)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_widened, value))
    return value


def _native(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_native, value))
    return value.item() if isinstance(value, np.generic) else value
