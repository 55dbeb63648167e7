"""Regions: boxes in a form that is easy to narrow, test and cut up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from whycert.trees.model.arrays import (
    CATEGORIES_PER_WORD,
    LEAF,
    MISSING_CELL,
    RANGE_WORDS,
    Ints,
    Mask,
    Records,
)
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import Grid, pack_cells, unpack_cells


@dataclass(frozen=True, eq=False)
class Region:
    """For each feature a flag by cell, with the missing cell's last; and the same as a box.

    Invariant: a feature that is split by thresholds has one run of cells, apart from that last.
    """

    grid: Grid
    flags: tuple[Mask, ...]
    box: Ints

    @classmethod
    def of(cls, grid: Grid, flags: Sequence[Mask]) -> Self:
        """The region with these flags."""
        box = np.empty(grid.set_starts[-1], np.int32)
        for at, own in enumerate(flags):
            _write(grid, box, at, own)
        return cls(grid, tuple(flags), box)

    @classmethod
    def of_box(cls, grid: Grid, box: Ints) -> Self:
        """The region that a box holds."""
        flags = []
        for at, (low, high, missing) in enumerate(
            box[: grid.set_starts[0]].reshape(-1, RANGE_WORDS)
        ):
            cells = np.arange(grid.sizes[at])
            own = (low <= cells) & (cells <= high)
            if at in grid.by_sets:
                own &= unpack_cells(box, grid.set_starts[at : at + 1], grid.sizes[at])[0]
            flags.append(np.append(own, bool(missing)))
        return cls.of(grid, flags)

    def cells(self, at: int) -> Ints:
        """A feature's cells in order, and then the missing one."""
        cells = np.flatnonzero(self.flags[at]).astype(np.int32)
        return np.where(cells == self.grid.sizes[at], np.int32(MISSING_CELL), cells)

    def narrowed(self, at: int, cells: NDArray[np.integer] | Mask) -> "Region":
        """The part in which a feature has one of some cells, given by position or by flag."""
        own, box = np.zeros_like(self.flags[at]), self.box.copy()
        own[cells] = self.flags[at][cells]
        _write(self.grid, box, at, own)
        return Region(self.grid, (*self.flags[:at], own, *self.flags[at + 1 :]), box)

    def holds(self, points: Ints) -> Mask:
        """For each point, whether it lies in the region."""
        inside = np.ones(len(points), bool)
        for own, cells in zip(self.flags, points.T, strict=True):
            inside &= own[cells]
        return inside

    def some_point(self) -> Ints:
        """A point of the region."""
        return np.array([self.cells(at)[0] for at in range(len(self.flags))], np.int32)

    def apart_from(self, point: Ints, forests: Sequence[Forest]) -> Iterator["Region"]:
        """Disjoint regions that hold every point but those which reach the same leaves as one."""
        rest = self
        for forest in forests:
            splits, went_left, _ = _paths(forest, point)
            for at in np.unique(splits["feature"]).tolist():
                own = splits["feature"] == at
                alike = (left_cells(forest, splits[own], at) == went_left[own, None]).all(axis=0)
                below = np.arange(len(alike)) < point[at]
                for others in (~alike & below, ~alike & ~below):
                    if (others & rest.flags[at]).any():
                        yield rest.narrowed(at, others)
                rest = rest.narrowed(at, alike)


def left_cells(forest: Forest, splits: Records, at: int) -> Mask:
    """For each of some splits on one feature, whether it sends each cell left; the missing last."""
    size = forest.grid.sizes[at]
    if at in forest.grid.by_sets:
        left = unpack_cells(forest.left_sets, splits["cut"], size)
    else:
        left = np.arange(size) <= splits["cut"][:, None]
    return np.column_stack([left, splits["missing_left"]])


def leaves_of(forest: Forest, point: Ints) -> Ints:
    """The leaf that a point reaches in each tree."""
    return np.sort(_paths(forest, point)[2])


def _write(grid: Grid, box: Ints, at: int, flags: Mask) -> None:
    cells = np.flatnonzero(flags[:-1])
    ends = (cells[0], cells[-1]) if len(cells) else (0, -1)
    box[RANGE_WORDS * at : RANGE_WORDS * (at + 1)] = *ends, flags[-1]
    if at in grid.by_sets:
        box[grid.set_starts[at] : grid.set_starts[at + 1]] = pack_cells(flags[None, :-1])[0]


def _paths(forest: Forest, point: Ints) -> tuple[Records, Mask, Ints]:
    """The splits on a point's paths, whether it goes left at each, and its leaves."""
    level, passed, sides = forest.nodes[forest.roots], [forest.nodes[:0]], [np.empty(0, bool)]
    leaves = []
    while len(level):
        is_leaf = level["feature"] == LEAF
        leaves.append(level["leaf"][is_leaf])
        level = level[~is_leaf]
        cells = point[level["feature"]]
        left = np.where(cells == MISSING_CELL, level["missing_left"], cells <= level["cut"])
        in_sets = level["categorical"] & (cells != MISSING_CELL)
        words, bits = np.divmod(cells[in_sets], CATEGORIES_PER_WORD)
        left[in_sets] = forest.left_sets[level["cut"][in_sets] + words] >> bits & 1
        passed.append(level)
        sides.append(left)
        level = forest.nodes[np.where(left, level["left"], level["right"])]
    return np.concatenate(passed), np.concatenate(sides), np.concatenate(leaves)
