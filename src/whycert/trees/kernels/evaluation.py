"""From rows to points, and from points to outputs and labels, exactly as the library has them."""

import math

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import kernel
from whycert.trees.kernels.arithmetic import fill_totals
from whycert.trees.model.arrays import AS_SUMMED, MISSING_CELL, Floats, Ints, Trees
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import Grid

_WORK_A_CALL = 2**23  # visits to nodes: few enough for Ctrl-C to act promptly


def locate(grid: Grid, rows: Floats) -> Ints:
    """The points of checked rows: the cell of each value."""
    if not rows.flags.carray:  # Numba would compile anew for strided or read-only rows.
        rows = np.array(rows, order="C")
    points = np.empty(rows.shape, np.int32)
    _fill_points(*grid.upper_edges, rows, points)
    return points


def outputs_of(forest: Forest, points: Ints) -> Floats:
    """Each point's outputs, as the library computes them."""
    if forest.arithmetic.blend:
        return np.hstack([outputs_of(member, points) for member in forest.members])
    return _totals(forest.output_trees, points)


def sums_of(forest: Forest, points: Ints) -> Floats:
    """Each point's outputs before the link: the library's raw scores."""
    if forest.arithmetic.blend:  # Its members have no links of their own.
        return outputs_of(forest, points)
    return _totals(forest.output_trees._replace(link=AS_SUMMED), points)


def totals_of(forest: Forest, points: Ints) -> Floats:
    """Each point's total for each label. They differ from the outputs under a cut-off."""
    if blend := forest.arithmetic.blend:
        return np.eye(forest.label_count)[blend.decide(outputs_of(forest, points))]
    return _totals(forest.trees, points)


def decide(forest: Forest, points: Ints) -> NDArray[np.intp]:
    """The position of each point's label."""
    return np.asarray(totals_of(forest, points).argmax(axis=1))


def _totals(trees: Trees, points: Ints) -> Floats:
    totals = np.empty((len(points), len(trees.base)))
    rows = max(1, _WORK_A_CALL // (len(trees.roots) * (trees.depth + 1)))
    for start in range(0, len(points), rows):
        fill_totals(trees, points[start : start + rows], totals[start : start + rows])
    return totals


@kernel
def _fill_points(edges: Floats, starts: NDArray[np.intp], rows: Floats, points: Ints) -> None:
    """Bisect for each value's cell: its feature's first whose upper edge is not below it."""
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            value, low, high = rows[row, feature], starts[feature], starts[feature + 1] - 1
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if edges[middle] < value else (low, middle)
            points[row, feature] = MISSING_CELL if math.isnan(value) else low - starts[feature]
