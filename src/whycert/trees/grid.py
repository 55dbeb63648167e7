"""Between values and cells: the ranges of each feature that a forest cannot tell apart."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from whycert.features.domain import Categorical, Domain, Numeric
from whycert.trees.search.arrays import (
    CATEGORIES_PER_WORD,
    HIGH,
    LOW,
    MISSING,
    MISSING_CELL,
    RANGE_WORDS,
    Floats,
    Ints,
)

_DIGITS = 18  # enough to tell any two float64 values apart
_EXACT = Context(prec=2 * _DIGITS + 310)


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

    def points(self, rows: Floats) -> Ints:
        """The cells of checked rows."""
        points = np.empty(rows.shape, np.int32)
        missing = np.isnan(rows)
        for at, feature in enumerate(self.domain.features):
            if isinstance(feature, Categorical):
                points[:, at] = np.where(missing[:, at], 0, rows[:, at])
            else:
                points[:, at] = self.cuts[at].searchsorted(rows[:, at])
        points[missing] = MISSING_CELL
        return points

    def whole_box(self, domain: Domain) -> Ints:
        """The box of a whole domain that has the grid's numbers."""
        sizes = [
            feature.size if isinstance(feature, Categorical) else size
            for feature, size in zip(domain.features, self.sizes.tolist(), strict=True)
        ]
        return self.box(0, np.array(sizes) - 1, [feature.missing for feature in domain.features])

    def point_box(self, point: Ints) -> Ints:
        """The box that holds one point."""
        return self.box(np.maximum(point, 0), point, point == MISSING_CELL)

    def box(self, low: Ints | int, high: Ints, missing: NDArray[np.bool_] | list[bool]) -> Ints:
        """The box of each feature's cells from `low` to `high`, and its missing one if marked."""
        box = np.empty(self.set_starts[-1], np.int32)
        ranges = box[: self.set_starts[0]].reshape(-1, RANGE_WORDS)
        ranges[:, LOW], ranges[:, HIGH], ranges[:, MISSING] = low, high, missing
        owners = self.owners[self.set_starts[0] :]
        firsts = (
            np.arange(self.set_starts[0], len(box)) - self.set_starts[owners]
        ) * CATEGORIES_PER_WORD
        start, stop = (
            (ends - firsts).clip(0, CATEGORIES_PER_WORD)
            for ends in (ranges[owners, LOW], ranges[owners, HIGH] + 1)
        )
        box[self.set_starts[0] :] = np.maximum((1 << stop) - (1 << start), 0)
        return box

    def edges(self, at: int) -> tuple[Floats, Floats]:
        """The least and the greatest value of each of a feature's cells."""
        feature, cuts = self.domain.features[at], self.cuts[at]
        if isinstance(feature, Categorical):
            codes = np.arange(self.sizes[at], dtype=np.float64)
            return codes, codes
        lows = np.append(feature.low, np.nextafter(cuts, np.inf))
        return np.ceil(lows) if feature.whole else lows, np.append(cuts, feature.high)

    def plain_value(self, at: int, cell: int, near: float) -> float:
        """A value of the cell with few decimals, on the side that faces `near`."""
        feature, cuts = self.domain.features[at], self.cuts[at]
        if cell == MISSING_CELL:
            return math.nan
        if not isinstance(feature, Numeric):
            return float(cell)
        low = math.nextafter(cuts[cell - 1], math.inf) if cell else feature.low
        high = float(cuts[cell]) if cell < len(cuts) else feature.high
        if not len(cuts):
            return min(max(0.0, low), high)
        # An end cell is all but unbounded. Stay on the scale of the feature's thresholds.
        reach = max(abs(float(cuts[0])), abs(float(cuts[-1])))
        reach = max(1.0, reach) if feature.whole or reach < 1e-30 else 1.001 * reach
        if cell == 0:
            return _shortest(high, max(low, high - reach))
        if cell == len(cuts):
            return _shortest(low, min(high, low + reach))
        return _shortest(high, low) if near > high else _shortest(low, high)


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
    rounding = ROUND_CEILING if start <= stop else ROUND_FLOOR
    exact = Decimal(start)
    for decimals in range(max(1, _DIGITS - exact.adjusted())):
        value = float(exact.quantize(Decimal(1).scaleb(-decimals), rounding, _EXACT))
        if min(start, stop) <= value <= max(start, stop):
            return value + 0.0  # never -0.0
    return start
