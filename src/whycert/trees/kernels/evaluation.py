"""From rows to points, and from points to outputs and labels, exactly as the library has them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import kernel
from whycert.trees.kernels.arithmetic import fill_totals
from whycert.trees.kernels.sweeps import block_height, labels_from, outputs_from, sweep
from whycert.trees.model.arrays import AS_SUMMED, MISSING_CELL, Floats, Ints, Trees
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import Grid

_WORK_A_CALL = 2**23  # visits to nodes: few enough for Ctrl-C to act promptly
_ROWS_A_BLOCK = 1024  # of a copy that stays in the cache
_LEAST_SWEPT, _LEAST_SWEPT_WALKS = 128, 50_000  # points, and points times trees
_NODES_A_WALK = 8  # A sweep's set-up reads so many in the time of one point's walk down a tree.


def locate(grid: Grid, rows: Floats) -> Ints:
    """The points of checked rows: the cell of each value."""
    points = np.empty(rows.shape, np.int32)
    if rows.flags.carray:
        _fill_points(*grid.upper_edges, rows, points)
        return points
    for at in range(0, len(rows), _ROWS_A_BLOCK):  # Numba would compile anew for another layout.
        block = slice(at, at + _ROWS_A_BLOCK)
        _fill_points(*grid.upper_edges, np.array(rows[block], order="C"), points[block])
    return points


def outputs_of(forest: Forest, points: Ints) -> Floats:
    """Each point's outputs, as the library computes them."""
    if forest.arithmetic.blend:
        return np.hstack([sums_of(member, points) for member in forest.members])
    return _totals(forest.output_trees, points)


def sums_of(forest: Forest, points: Ints) -> Floats:
    """Each point's outputs before the link: the library's raw scores."""
    if forest.arithmetic.blend:  # Its members have no links of their own.
        return outputs_of(forest, points)
    if _suits_sweeps(forest, points):
        return np.concatenate([outputs_from(forest, own)[..., 0] for own in _swept(forest, points)])
    return _totals(forest.output_trees._replace(link=AS_SUMMED), points)


def totals_of(forest: Forest, points: Ints) -> Floats:
    """Each point's total for each label. They differ from the outputs under a cut-off."""
    if blend := forest.arithmetic.blend:
        return np.eye(forest.label_count)[blend.decide(outputs_of(forest, points))]
    return _totals(forest.trees, points)


def decide(forest: Forest, points: Ints) -> NDArray[np.intp]:
    """The position of each point's label."""
    if _suits_sweeps(forest, points):
        return np.concatenate([labels_from(forest, own)[:, 0] for own in _swept(forest, points)])
    return np.asarray(totals_of(forest, points).argmax(axis=1))


def _suits_sweeps(forest: Forest, points: Ints) -> bool:
    """Whether it pays to send the points down each tree together, and gives the same bits."""
    least_walks = max(_LEAST_SWEPT_WALKS, len(forest.nodes) // _NODES_A_WALK)
    if len(points) < _LEAST_SWEPT or len(points) * len(forest.roots) < least_walks:
        return False
    rule = forest.arithmetic
    terms = forest.scores, np.array(rule.base)
    return not rule.blend and all((own.astype(rule.precision) == own).all() for own in terms)


def _swept(forest: Forest, points: Ints) -> Iterator[NDArray[Any]]:
    height = block_height(forest)
    return (sweep(forest, points[at : at + height])[0] for at in range(0, len(points), height))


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
            value, low = rows[row, feature], starts[feature]
            count = starts[feature + 1] - 1 - low  # of the cells that it may lie in
            while count > 1:  # with no branch on the value, which would be mispredicted
                half = count >> 1
                low, count = low + half * (edges[low + half - 1] < value), count - half
            points[row, feature] = MISSING_CELL if math.isnan(value) else low - starts[feature]
