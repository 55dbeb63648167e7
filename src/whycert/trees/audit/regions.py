"""Sets of rows, as the checker takes them: for each feature, ranges of values within cells."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from whycert.features.domain import Feature, Numeric
from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.model.forest import round_down
from whycert.trees.model.grid import Grid
from whycert.trees.model.precision import PRECISIONS

Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Options:
    """What one feature may take: ranges in ascending order, after NaN if it may be missing.

    No range spans a cut, and a category counts as its code. `values` has one value from each.
    """

    lows: Floats
    highs: Floats
    values: Floats

    @classmethod
    def exactly(cls, values: Iterable[float]) -> Self:
        """Single values."""
        own = np.array(list(values), float)
        if len(own) > 1:
            own = np.roll(np.unique(own), int(np.isnan(own).any()))
        return cls(own, own, own)

    @classmethod
    def within(
        cls, feature: Feature, cuts: Floats, ranges: Iterable[Range], missing: bool = False
    ) -> Self:
        """A feature's values in some disjoint, ascending ranges, divided at some cuts."""
        is_number = isinstance(feature, Numeric)
        least, most = (
            (feature.low, feature.high) if isinstance(feature, Numeric) else (0, feature.size - 1)
        )
        cuts = cuts if is_number else np.arange(most, dtype=float)
        edges = np.append(least, np.nextafter(cuts, np.inf)), np.append(cuts, most)
        parts = [np.full((2, int(missing)), np.nan)]
        for low, high in ranges:
            ends = np.maximum(edges[0], max(low, least)), np.minimum(edges[1], min(high, most))
            if getattr(feature, "whole", True):
                ends = np.ceil(ends[0]), np.floor(ends[1])
            parts.append(np.stack(ends)[:, ends[0] <= ends[1]])
        lows, highs = np.hstack(parts)
        values = np.clip(0.0, lows, highs) + 0.0
        if (bits := getattr(feature, "bits", 64)) < 64:  # The model gets them in that precision.
            held = -np.sign(values) * round_down(-np.abs(values), PRECISIONS[bits])
            values = np.clip(held, lows, highs)
        return cls(lows, highs, values)

    @classmethod
    def of_cells(cls, grid: Grid, at: int, cells: Iterable[int]) -> Self:
        """Some cells of a grid's feature, with -1 for the missing one."""
        own, (lows, highs) = np.unique(np.array(list(cells), np.intp)), grid.edges(at)
        values = np.array([grid.plain_value(at, cell, 0.0) for cell in own.tolist()])
        return cls(np.append(lows, math.nan)[own], np.append(highs, math.nan)[own], values)

    @classmethod
    def joined(cls, parts: Sequence["Options"]) -> Self:
        """Several lists of options, end to end."""
        columns = zip(*((part.lows, part.highs, part.values) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def place(self, value: float) -> int:
        """The position of the option that holds a value."""
        return 0 if math.isnan(value) else int((self.highs >= value).argmax())

    def evenly(self, count: int) -> Floats:
        """Cuts that divide the span of some numbers' options into so many pieces."""
        return np.asarray(2 * np.linspace(self.lows[0] / 2, self.highs[-1] / 2, count + 1))

    def __getitem__(self, which: Any) -> "Options":
        return Options(self.lows[which], self.highs[which], self.values[which])

    def __len__(self) -> int:
        return len(self.lows)


Region = Sequence[Options]  # by feature


class EntryTable(NamedTuple):
    """Entries of which a row must fit one, by taking an option in each of the entry's ranges."""

    ranges: Longs  # the rows (entry, start, stop). Options are numbered on through the features.
    charges: Floats  # by entry

    @classmethod
    def of_ranges(cls, starts: Longs, stops: Longs, charges: Floats | None = None) -> Self:
        """A table with one range in each entry."""
        ranges = np.stack([np.arange(len(starts)), starts, stops])
        return cls(ranges, np.zeros(len(starts)) if charges is None else charges)
