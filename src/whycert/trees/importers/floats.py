"""Floats by their rank among the distinct values of a dtype."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.model.forest import round_down

LARGEST_FLOAT64 = float(np.finfo(np.float64).max)
# The greatest float64 that becomes a finite float32.
LARGEST_FLOAT32 = float(np.nextafter(2.0**128 - 2.0**103, 0))


def before_cast(thresholds: Floats, dtype: DTypeLike = np.float32) -> Floats:
    """For each threshold, the greatest float64 that is at most it once cast to the dtype."""
    kind: Any = np.dtype(dtype).type
    if kind is np.float64:
        return thresholds
    below = round_down(thresholds, kind).astype(kind)
    with np.errstate(over="ignore", invalid="ignore"):
        above = np.nextafter(below, kind(np.inf))
        halfway = below.astype(np.float64) / 2 + above.astype(np.float64) / 2
        rounds_down = halfway.astype(kind) == below
    return np.asarray(np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf)))


def around(value: float, dtype: DTypeLike) -> tuple[float, float]:
    """The thresholds on either side of the float64 numbers that a cast makes equal to a value."""
    own = np.array(value).astype(dtype)
    edges = np.array([np.nextafter(own, own.dtype.type(-np.inf)), own], np.float64)
    below, top = before_cast(edges, dtype).tolist()
    return below, top


def to_ranks(values: NDArray[Any], dtype: DTypeLike) -> Longs:
    """Each value's place among the dtype's floats, counted from zero."""
    own = np.asarray(values).astype(dtype)
    places = np.abs(own).view(f"i{own.itemsize}").astype(np.int64)
    return np.asarray(np.where(own < 0, -places, places))


def from_ranks(ranks: Longs, dtype: DTypeLike) -> Floats:
    """The floats at these places."""
    sizes = np.abs(ranks).astype(f"i{np.dtype(dtype).itemsize}").view(dtype).astype(np.float64)
    return np.where(ranks < 0, -sizes, sizes)
