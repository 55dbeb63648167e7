"""From points to rows that a person can read, which the real model has confirmed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from whycert.errors import ModelError
from whycert.features.domain import Categorical, is_ignored
from whycert.trees.checks.data_rows import DataRows, Found
from whycert.trees.claims.comparison import AlignedClaim
from whycert.trees.claims.replay import replayed
from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import MISSING_CELL, Floats, Ints
from whycert.trees.model.sentinels import with_missing_for_sentinels
from whycert.trees.queries.runner import CONTRADICTED
from whycert.trees.results.claims import Example

_NEAR_ROWS = 32  # of the data, towards each of which a point is moved
_MOST_STEPS = 400  # of a curve


class Examples:
    """Makes a claim's examples, with values from the data wherever it has them."""

    def __init__(self, comparison: AlignedClaim, data: DataRows) -> None:
        self._comparison, self._data = comparison, data
        width = len(comparison.domain.features)
        self._shared = [at for at in range(width) if at not in comparison.varied]

    def near_data(self, point: Ints) -> Found:
        """A point that still breaks the claim, with as many of a real row's cells as it can."""
        nearest, own = self._nearest(point)[:_NEAR_ROWS], self._data.points
        points = np.tile(point, (len(nearest), 1))
        for at in self._shared * 2:  # One change may let an earlier one through.
            lines = np.flatnonzero(points[:, at] != own[nearest, at])
            moved = points[lines]
            moved[:, at] = own[nearest[lines], at]
            kept = self._comparison.breaks(moved)
            points[lines[kept]] = moved[kept]
        best = int((points != own[nearest])[:, self._shared].sum(axis=1).argmin())
        return int(nearest[best]), points[best]

    def made(self, points: Mapping[str, tuple[int | None, Ints]]) -> dict[str, Example]:
        """Each point's example, told as a change to the real row at a position if it has one."""
        if not points:
            return {}
        forests = [side.forest for side in self._comparison.sides]
        missing = np.array([flags[MISSING_CELL] for flags in self._comparison.region.flags])
        points = {
            name: (place, with_missing_for_sentinels(forests, point, missing))
            for name, (place, point) in points.items()
        }
        rows = np.array([self._row(*found) for found in points.values()])
        if (examples := replayed(self._comparison, rows)) is None:
            raise ModelError(CONTRADICTED)
        return {
            name: example if place is None else self._told(example, place, point)
            for (name, (place, point)), example in zip(points.items(), examples, strict=True)
        }

    def curve(self, point: Ints, label: int) -> tuple[tuple[object, float], ...]:
        """The raw score of a pair's first row at each cell of the one feature that varies.

        A number's cell is given by its upper end, and the last cell's by None.
        """
        comparison, (at,) = self._comparison, self._comparison.varied
        cells = comparison.order if len(comparison.order) else comparison.region.cells(at)
        hidden = [
            MISSING_CELL,
            *(cell for own, cell in comparison.grid.sentinel_cells if own == at),
        ]
        cells, feature = cells[~np.isin(cells, hidden)], comparison.domain.features[at]
        points = np.tile(point, (len(cells), 1))
        points[:, at] = cells
        scores = comparison.sides[0].scores(points, [label])[:, 0]
        if isinstance(feature, Categorical):
            values = [feature.categories[cell] for cell in cells.tolist()]
        else:
            ends = np.diff(scores, append=np.inf) != 0
            values = [*comparison.grid.cuts[at][cells[ends][:-1]].tolist(), None]
            scores = scores[ends]
        if not 1 < len(scores) <= _MOST_STEPS:
            return ()
        return tuple(zip(values, scores.tolist(), strict=True))

    def _row(self, place: int | None, point: Ints) -> Floats:
        like = self._nearest(point)[:1].tolist() if place is None else [place]
        row = self._data.rows[like[0]].copy() if like else np.zeros(len(point))
        moved = point != self._data.points[like[0]] if like else np.ones(len(point), bool)
        for at in np.flatnonzero(moved).tolist():
            row[at] = self._value(at, int(point[at]), row[at])
        if not np.array_equal(locate(self._comparison.grid, row[None, :])[0], point):
            raise AssertionError("A row left its cells. Please report this fault.")
        return row

    def _told(self, example: Example, place: int, point: Ints) -> Example:
        comparison, differs = self._comparison, point != self._data.points[place]
        changed = [at for at in self._shared if differs[at]]
        if differs[len(comparison.domain.features) :].any():  # The second row is not the real one.
            changed += [at for at in comparison.varied if differs[at]]
        names = tuple(comparison.domain.names[at] for at in sorted(changed))
        return replace(example, data_row=int(self._data.numbers[place]), changed=names)

    def _nearest(self, point: Ints) -> Ints:
        """The real rows, those that share the most cells with a point first."""
        differing = (self._data.points != point)[:, self._shared].sum(axis=1, dtype=np.uint16)
        return np.argsort(differing, kind="stable").astype(np.int32)

    def _value(self, at: int, cell: int, near: float) -> float:
        grid, data = self._comparison.grid, self._data
        if is_ignored(grid.domain.features[at]) or cell == MISSING_CELL:
            return np.nan
        seen: Floats = data.rows[data.points[:, at] == cell, at]
        if not len(seen):
            return grid.plain_value(at, cell, near)
        return float(seen[np.abs(seen - np.nan_to_num(near)).argmin()])
