"""Between values and cells: the ranges of each feature that a forest cannot tell apart."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.features.domain import Categorical, Domain, Numeric
from whycert.trees.model.arrays import (
    CATEGORIES_PER_WORD,
    HIGH,
    LOW,
    MISSING,
    MISSING_CELL,
    RANGE_WORDS,
    Floats,
    Ints,
)
from whycert.trees.model.precision import ZERO, is_sentinel


@dataclass(frozen=True, eq=False)
class Grid:
    """Cell k of a numeric feature holds the values above `cuts[k - 1]` and up to `cuts[k]`.

    Every cell holds a value of the domain. A categorical feature has a cell for each category, and
    a last one for unseen labels.
    """

    domain: Domain
    cuts: tuple[Floats, ...]
    by_sets: frozenset[int]  # features split by sets of cells: all categorical ones, some numeric

    @cached_property
    def sizes(self) -> Ints:
        """How many cells each feature has, apart from the missing one."""
        sizes = [
            1 + len(feature.categories if isinstance(feature, Categorical) else cuts)
            for feature, cuts in zip(self.domain.features, self.cuts, strict=True)
        ]
        return np.array(sizes, np.int32)

    @cached_property
    def set_starts(self) -> Ints:
        """Where each feature's set of cells starts in a box. The last entry is the box's length."""
        by_sets = [at in self.by_sets for at in range(len(self.cuts))]
        words = np.where(by_sets, -(-self.sizes // CATEGORIES_PER_WORD), 0)
        return np.cumsum([RANGE_WORDS * len(words), *words]).astype(np.int32)

    @cached_property
    def owners(self) -> Ints:
        """The feature that each word of a box belongs to."""
        features = np.arange(len(self.cuts), dtype=np.int32)
        return np.concatenate(
            [features.repeat(RANGE_WORDS), features.repeat(np.diff(self.set_starts))]
        )

    @cached_property
    def spaced_cells(self) -> Ints:
        """A line of eight evenly spaced cells for each feature."""
        return np.outer(self.sizes, (np.arange(8) + 0.5) / 8).astype(np.int32)

    @cached_property
    def sentinel_cells(self) -> set[tuple[int, int]]:
        """Each feature and cell that lies beyond a sentinel."""
        ends = ((at, cuts) for at, cuts in enumerate(self.cuts) if len(cuts))
        return {
            (at, cell)
            for at, cuts in ends
            for cell, bound in ((0, -cuts[0]), (len(cuts), cuts[-1]))
            if is_sentinel(float(bound))
        }

    @property
    def upper_edges(self) -> tuple[Floats, NDArray[np.intp]]:
        """The upper edges of all features' cells end to end, and where each feature's start."""
        return self._upper_edges, self._cell_starts

    def whole_box(self, domain: Domain) -> Ints:
        """The box of a whole domain that has the grid's numbers."""
        limits = domain.limits
        return self.box(0, np.minimum(self.sizes, limits.labels) - 1, limits.missing)

    def point_box(self, point: Ints) -> Ints:
        """The box that holds one point."""
        return self.box(np.maximum(point, 0), point, point == MISSING_CELL)

    def box(self, low: Ints | int, high: Ints, missing: NDArray[np.bool_] | list[bool]) -> Ints:
        """The box of each feature's cells from `low` to `high`, and its missing one if marked."""
        box, sets_start = np.empty(len(self.owners), np.int32), RANGE_WORDS * len(self.cuts)
        ranges = box[:sets_start].reshape(-1, RANGE_WORDS)
        ranges[:, LOW], ranges[:, HIGH], ranges[:, MISSING] = low, high, missing
        if self.by_sets:
            ends, offsets = self._set_ends
            start, stop = 1 << np.minimum(np.maximum(box[ends] - offsets, 0), CATEGORIES_PER_WORD)
            box[sets_start:] = np.maximum(stop - start, 0)
        return box

    def edges(self, at: int) -> tuple[Floats, Floats]:
        """The least and the greatest value of each of a feature's cells."""
        feature, cuts = self.domain.features[at], self.cuts[at]
        if isinstance(feature, Categorical):
            codes = np.arange(self.sizes[at], dtype=np.float64)
            return codes, codes
        lows = np.append(feature.low, np.nextafter(cuts, np.inf))
        return np.ceil(lows) if feature.whole else lows, np.append(cuts, feature.high)

    def plain_values(self, features: NDArray[np.intp], cells: Ints, near: Floats) -> Floats:
        """`plain_value` for many cells at once. Each is worked out on first use, and kept."""
        indices = self._cell_starts[features] + cells
        indices = 2 * indices + (near > self._upper_edges[indices])
        values: Floats = self._plain[indices]
        for at in np.isinf(values).nonzero()[0].tolist():
            if math.isinf(value := self._plain[indices[at]]):
                value = self.plain_value(int(features[at]), int(cells[at]), near[at])
            values[at] = self._plain[indices[at]] = value
        return values

    def plain_value(self, at: int, cell: int, near: float) -> float:
        """A value of the cell with few decimals, on the side that faces `near`."""
        feature, cuts = self.domain.features[at], self.cuts[at]
        if cell == MISSING_CELL:
            return math.nan
        if not isinstance(feature, Numeric):
            return float(cell)
        low = math.nextafter(cuts[cell - 1], math.inf) if cell else feature.low
        high = float(cuts[cell]) if cell < len(cuts) else feature.high
        if cell and (at, 0) in self.sentinel_cells:  # The cell beside a sentinel is an end cell.
            cell, cuts = cell - 1, cuts[1:]
        if cell < len(cuts) and (at, self.sizes[at] - 1) in self.sentinel_cells:
            cuts = cuts[:-1]
        if not len(cuts):
            return min(0.0 if low <= 0 else float(math.ceil(low)), high)
        # An end cell is all but unbounded. Stay on the scale of the feature's thresholds.
        reach = max(abs(float(cuts[0])), abs(float(cuts[-1])))
        reach = max(1.0, reach) if feature.whole or reach < ZERO else 1.001 * reach
        if cell == 0:
            return _shortest(high, max(low, high - reach))
        if cell == len(cuts):
            return _shortest(low, min(high, low + reach))
        return _shortest(high, low) if near > high else _shortest(low, high)

    @cached_property
    def _cell_starts(self) -> NDArray[np.intp]:
        """Where each feature's cell 0 is among all cells end to end. Its missing one is before."""
        return np.cumsum([-MISSING_CELL, *(self.sizes - MISSING_CELL)], dtype=np.intp)

    @cached_property
    def _upper_edges(self) -> Floats:
        """The cut above each of those cells, or infinity where there is none."""
        edges = np.full(self._cell_starts[-1], np.inf)
        for at, feature in enumerate(self.domain.features):
            own = edges[self._cell_starts[at] :][: self.sizes[at] - 1]
            own[:] = np.arange(len(own)) if isinstance(feature, Categorical) else self.cuts[at]
        return edges

    @cached_property
    def _plain(self) -> Floats:
        """Each cell's plain value from below, then from above; or infinity until it is needed."""
        return np.full(2 * len(self._upper_edges), np.inf)

    @cached_property
    def _set_ends(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each word of a set: where its range's ends are, and what turns them into bits."""
        words = np.arange(self.set_starts[0], self.set_starts[-1])
        owners = self.owners[words].astype(np.intp)
        firsts = (words - self.set_starts[owners]) * CATEGORIES_PER_WORD
        return np.add.outer([LOW, HIGH], RANGE_WORDS * owners), np.array([firsts, firsts - 1])

    def __getstate__(self) -> dict[str, Any]:
        # Cached arrays could come back read-only, which Numba would compile for anew.
        return {field.name: getattr(self, field.name) for field in fields(self)}


def pack_cells(members: NDArray[np.bool_]) -> Ints:
    """Sets of cells, each a line of flags, as lines of the kernels' words."""
    count, cells = members.shape
    words = np.zeros((count, -(-cells // CATEGORIES_PER_WORD)), np.int32)
    for bit in range(min(cells, CATEGORIES_PER_WORD)):
        flags = members[:, bit::CATEGORIES_PER_WORD]
        words[:, : flags.shape[1]] |= flags.astype(np.int32) << bit
    return words


def unpack_cells(words: Ints, starts: Ints, cells: int) -> NDArray[np.bool_]:
    """The sets of cells that begin at `starts` in the kernels' words, as lines of flags."""
    own = words[starts[:, None] + np.arange(-(-cells // CATEGORIES_PER_WORD))]
    members = np.empty((len(starts), cells), bool)
    for bit in range(min(cells, CATEGORIES_PER_WORD)):
        flags = members[:, bit::CATEGORIES_PER_WORD]
        flags[...] = own[:, : flags.shape[1]] >> bit & 1
    return members


def _shortest(start: float, stop: float) -> float:
    """The first number from `start` to `stop` among those with the fewest decimals."""
    (top, bottom), scale = start.as_integer_ratio(), 1
    sign, low, high = (-1, start, stop) if start <= stop else (1, stop, start)
    # Whole numbers are exact, and their quotient is rounded once: with enough digits, to `start`.
    while not low <= (value := sign * (sign * top * scale // bottom) / scale) <= high:
        scale *= 10
    return value
