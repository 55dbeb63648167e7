"""Finds where rounding makes a rising step fall back across a threshold.

A logarithm, power or quantile errs by a few units in its last place. So it can cross a threshold
more than once, but only among inputs whose results are within a few distinct values of it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whycert.trees.model.arrays import Floats, Longs

_VALUES_CLEAR = 4  # A search stops on a side once it has met so many changes of the result.
_FEW_RAYS = 8  # For so few, all the remaining rings cost less than a call of the steps for each.
# Distances in floats from a crossing, ring by ring. The nearest floats are all tried. Further out,
# many inputs share each result, and a sample stands for them.
_RINGS = [
    *(np.arange(near, far) + 1 for near, far in ((0, 8), (8, 32), (32, 96))),
    *(np.arange(5, 33) * (24 << shift) for shift in range(0, 39, 3)),
]


class Wavering:
    """One feature's probes on both sides of its crossings, as places among its floats."""

    def __init__(
        self, crossings: Longs, columns: Longs, ends: Longs, thresholds: Sequence[Floats]
    ) -> None:
        self._ends, self._thresholds, self._rings = ends, thresholds, iter(_RINGS)
        # A ray runs down from the last float before a crossing, or up from the first past it.
        self._starts = np.concatenate([crossings + 1, crossings])
        self._ways, self._columns = np.repeat([-1, 1], len(crossings)), np.tile(columns, 2)
        self._changes = np.zeros(len(self._starts), np.intp)
        self._ranks, self._passed = (
            [np.empty(0, np.int64)],
            [self._count(np.empty((0, len(thresholds))))],
        )

    def probes(self) -> Longs:
        """The floats to try next, or none once all is known."""
        if len(self._starts) and (ring := next(self._rings, None)) is not None:
            if len(self._starts) <= _FEW_RAYS:
                ring = np.concatenate([ring, *self._rings])
            return np.asarray(
                (self._starts[:, None] + np.outer(self._ways, ring)).clip(*self._ends)
            ).ravel()
        self._starts = self._starts[:0]
        low, high = self._brackets()
        return np.asarray((low + (high - low) // 2)[high - low > 1])

    def note(self, ranks: Longs, values: Floats) -> None:
        """Take in the columns' values at the last probes."""
        self._ranks.append(ranks)
        self._passed.append(self._count(values))
        if count := len(self._starts):
            rays = values.reshape(count, -1, values.shape[1])[np.arange(count), :, self._columns]
            changes = self._changes + (rays[:, 1:] != rays[:, :-1]).sum(axis=1)
            kept = (changes < _VALUES_CLEAR) & ~np.isin(ranks.reshape(count, -1)[:, -1], self._ends)
            self._starts, self._ways = self._starts[kept], self._ways[kept]
            self._columns, self._changes = self._columns[kept], changes[kept]

    def crossings(self) -> Longs:
        """Each float after which a column passes a threshold, if it ever passes one downwards."""
        return self._brackets()[0]

    def _brackets(self) -> tuple[Longs, Longs]:
        ranks, firsts = np.unique(np.concatenate(self._ranks), return_index=True)
        steps = np.diff(np.concatenate(self._passed)[firsts], axis=0)
        differs = steps.any(axis=1) & (steps < 0).any()
        return ranks[:-1][differs], ranks[1:][differs]

    def _count(self, values: Floats) -> Any:
        """How many of its thresholds each value exceeds."""
        pairs = zip(self._thresholds, values.T, strict=True)
        return np.column_stack([own.searchsorted(column) for own, column in pairs])
