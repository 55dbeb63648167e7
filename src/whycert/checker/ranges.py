"""Errors, and operations on many half-open ranges of integers at once."""

import numpy as np
from numpy.typing import NDArray

Longs = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


class InvalidProofError(Exception):
    """The proof is damaged, or does not prove its statement."""


class TooLargeError(Exception):
    """The proof passes a limit on size, so it is neither confirmed nor rejected."""


def require(condition: object, fault: str) -> None:
    """Reject the proof unless a condition holds, for every item if it is an array."""
    if not np.asarray(condition).all():
        raise InvalidProofError(fault)


def limit(size: int, most: int, what: str) -> None:
    """Give up if a size passes its limit."""
    if size > most:
        raise TooLargeError(f"it needs more than {most:,} {what}")


def is_first(keys: Longs) -> Mask:
    """Where each run of equal keys starts."""
    first = np.ones(len(keys), bool)
    first[1:] = keys[1:] != keys[:-1]
    return first


def complement(ranges: Longs, floors: Longs, ceilings: Longs) -> Longs:
    """What some ranges leave out. Both have the rows (owner, start, stop).

    Each range lies within its feature's span, from a floor to a ceiling. The result is sorted, and
    has at least one range, perhaps an empty one at the ceiling, for each owner and span. A fourth
    row numbers those pairs.
    """
    width = int(ceilings.max(initial=0)) + 1
    order = np.argsort(ranges[0] * width + ranges[1], kind="stable")
    (owners, starts, stops), floors, ceilings = ranges[:3, order], floors[order], ceilings[order]
    covered = np.maximum.accumulate(owners * width + stops) - owners * width
    first = is_first(owners * width + floors)
    last, pairs = np.roll(first, -1), first.cumsum()
    before = np.stack([owners, np.where(first, floors, np.roll(covered, 1)), starts, pairs])
    after = np.stack([owners, covered, ceilings, pairs])
    wanted = np.stack([before[1] < before[2], last], axis=1)
    return np.asarray(np.stack([before, after], axis=2)[:, wanted])


def minima(values: Longs, starts: Longs, stops: Longs) -> Longs:
    """The least value in each range, none of which is empty: a sparse table's range queries."""
    levels = np.frexp(stops - starts)[1] - 1  # 2**level <= length < 2**(level + 1)
    height = int(levels.max(initial=0)) + 1
    limit(height * len(values), 100_000_000, "entries in one table")
    table = np.tile(values, (height, 1))
    for level in range(1, len(table)):  # table[level, at] = min(values[at : at + 2**level])
        half = 1 << (level - 1)
        np.minimum(table[level - 1, :-half], table[level - 1, half:], out=table[level, :-half])
    return np.asarray(np.minimum(table[levels, starts], table[levels, stops - (1 << levels)]))
