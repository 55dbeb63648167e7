"""Boxes, changed one feature at a time."""

import numpy as np

from whycert.features.domain import Categorical, Domain
from whycert.trees.model.arrays import MISSING_CELL, RANGE_WORDS, Ints
from whycert.trees.model.grid import Grid, pack_cells


def with_cells(grid: Grid, box: Ints, at: int, cells: Ints) -> Ints:
    """The box in which a feature takes these cells, and if it is a number maybe those between."""
    present = cells[cells != MISSING_CELL]
    low, high = (present.min(), present.max()) if len(present) else (0, -1)
    box = box.copy()
    box[RANGE_WORDS * at : RANGE_WORDS * (at + 1)] = low, high, len(present) < len(cells)
    if at in grid.by_sets:
        members = np.zeros((1, grid.sizes[at]), bool)
        members[0, present] = True
        box[grid.set_starts[at] : grid.set_starts[at + 1]] = pack_cells(members)[0]
    return box


def all_cells(grid: Grid, domain: Domain, at: int) -> Ints:
    """The cells that a domain lets a feature take, in order, with the missing one first."""
    feature = domain.features[at]
    size = feature.size if isinstance(feature, Categorical) else grid.sizes[at]
    return np.arange(MISSING_CELL if feature.missing else 0, size, dtype=np.int32)


def moved(point: Ints, at: int, cells: Ints) -> Ints:
    """Copies of a point, with one feature in each of these cells."""
    points = np.tile(point, (len(cells), 1))
    points[:, at] = cells
    return points
