"""Many rows' sums at every cell of one feature, in the library's own arithmetic.

The rows go down each tree together, and are partitioned at each split. At a split on the swept
feature they all take both sides, and its cells are partitioned instead.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, kernel
from whycert.trees.kernels.arithmetic import finish_totals
from whycert.trees.kernels.boxes import goes_left
from whycert.trees.model.arrays import (
    AS_SUMMED,
    LEAF,
    MISSING_CELL,
    Floats,
    Ints,
    Record,
    Records,
    Trees,
)
from whycert.trees.model.forest import Forest
from whycert.trees.model.leaf_sums import scores_of

_NO_FEATURE = -2
_WORK_A_CURVE = 6  # of putting one member's output through its curve
_STEPS_A_BLOCK = 100_000_000  # of rows through splits: few enough for Ctrl-C to act promptly
_ROWS_A_BLOCK = 4096  # so that a feature's cells stay in the cache
_STEPS_A_WORK_UNIT = 4  # A row's step in a partition costs less than a search's visit to a node.

# The rows rows[level, start:stop] reach a node, at the cells that shares[cells] marks with 1.
_VISIT = np.dtype([(name, "i4") for name in ("node", "level", "start", "stop", "cells")])


class _Sweep(NamedTuple):
    columns: Ints  # feature by row
    sizes: Ints  # by feature
    feature: int
    low: int  # the feature's first cell
    scores: NDArray[Any]  # leaf by output; this and the next two are in the library's precision
    sums: NDArray[Any]  # row by output by cell
    shares: NDArray[Any]  # two lines of cells for each split on the feature along a path
    rows: NDArray[np.uint32]
    sides: NDArray[np.uint8]  # by cell, from the missing one on: 1 if a split sends it left
    pending: Records


def sweep(
    forest: Forest, points: Ints, feature: int = _NO_FEATURE, low: int = 0, high: int = 0
) -> tuple[NDArray[Any], int]:
    """By point, output and cell from `low` to `high`, the sum of leaves; and the work done.

    Without a feature, each point has one cell, and is taken as it is. A blend's sums are its
    members' outputs.
    """
    if forest.arithmetic.blend:
        swept = [(own, *sweep(own, points, feature, low, high)) for own in forest.members]
        outputs = np.concatenate([outputs_from(own, sums) for own, sums, _ in swept], axis=1)
        return outputs, sum(work for *_, work in swept) + _WORK_A_CURVE * outputs.size
    rule, depth, cells = forest.arithmetic, forest.trees.depth, high - low + 1
    sums = np.empty((len(points), len(rule.base), cells), rule.precision)
    sums[...] = np.array(rule.base)[:, None]
    arrays = _Sweep(
        columns=np.array(points.T, order="C"),
        sizes=forest.grid.sizes,
        feature=feature,
        low=low,
        scores=forest.scores.astype(rule.precision),
        sums=sums,
        shares=np.ones((2 * depth + 2, cells), rule.precision),
        rows=np.tile(np.arange(len(points), dtype=np.uint32), (depth + 1, 1)),
        sides=np.empty(forest.trees.most_cells + 1, np.uint8),
        pending=np.zeros(depth + 2, _VISIT),
    )
    return sums, _add_trees(forest.trees, arrays) // _STEPS_A_WORK_UNIT


def block_height(forest: Forest) -> int:
    """How many points to sweep at a time."""
    steps = len(forest.roots) * forest.routing.depth + 1
    return max(1, min(_ROWS_A_BLOCK, _STEPS_A_BLOCK // steps))


def scores_from(forest: Forest, sums: NDArray[Any], labels: Iterable[int]) -> list[Floats]:
    """For each of some labels, its raw score by point and cell."""
    outputs = outputs_from(forest, sums).transpose(0, 2, 1).reshape(-1, sums.shape[1])
    return [scores_of(forest, outputs, own).reshape(len(sums), sums.shape[2]) for own in labels]


def outputs_from(forest: Forest, sums: NDArray[Any]) -> Floats:
    """The outputs before any link, in the shape of their sums."""
    rule, outputs = forest.arithmetic, sums.astype(np.float64)
    if rule.divisor == 1:
        return outputs
    return (outputs / rule.divisor).astype(rule.precision).astype(np.float64)


def labels_from(forest: Forest, sums: NDArray[Any]) -> NDArray[np.intp]:
    """By point and cell, the position of the label."""
    if blend := forest.arithmetic.blend:
        outputs = sums.transpose(0, 2, 1).reshape(-1, sums.shape[1])
        return blend.decide(outputs).reshape(len(sums), sums.shape[2])
    if (cutoff := forest.arithmetic.cutoff) is not None and forest.trees.link == AS_SUMMED:
        return np.asarray(cutoff.sign * sums[:, cutoff.output] > forest.trees.base[0], np.intp)
    totals = np.empty((len(sums), sums.shape[2], len(forest.trees.base)))
    if cutoff is None:
        totals[...] = sums.transpose(0, 2, 1)
    else:
        totals[..., 0], totals[..., 1] = forest.trees.base[0], cutoff.sign * sums[:, cutoff.output]
    _finish(forest.trees, totals.reshape(-1, totals.shape[2]))
    return np.asarray(totals.argmax(axis=2))


@inlined
def _add_leaf(arrays: _Sweep, visit: Record, leaf: int) -> int:
    """Add a leaf's scores to its rows and cells. The other cells gain 0, which is exact."""
    rows, shares = arrays.rows[visit.level, visit.start : visit.stop], arrays.shares[visit.cells]
    first, stop, steps = 0, len(shares), len(shares)
    while first < stop and not shares[first]:
        first += 1
    while first < stop and not shares[stop - 1]:
        stop -= 1
    shares = shares[first:stop]
    for output, score in enumerate(arrays.scores[leaf]):
        if score == 0:
            continue
        steps += len(rows) * (1 + len(shares) // 8)
        if len(shares) < 8:  # too few for vector instructions
            for cell in range(len(shares)):
                by_row, gain = arrays.sums[:, output, first + cell], score * shares[cell]
                for row in rows:
                    by_row[row] += gain
        else:
            for row in rows:
                by_cell = arrays.sums[row, output, first:stop]
                for cell in range(len(shares)):
                    by_cell[cell] += score * shares[cell]
    return steps


@inlined
def _partition_rows(trees: Trees, arrays: _Sweep, visit: Record, split: Record) -> int:
    """Write a visit's rows to the next level, those that go left first. Return their end."""
    cells, target = arrays.columns[split.feature], arrays.rows[visit.level + 1]
    front, back = visit.start, visit.stop - 1
    is_tabled = split.categorical and back - front > arrays.sizes[split.feature]
    if is_tabled:
        for cell in range(MISSING_CELL, arrays.sizes[split.feature]):
            arrays.sides[cell + 1] = goes_left(trees, split, cell)
    cut, missing_left, categorical = split.cut, split.missing_left, split.categorical
    for row in arrays.rows[visit.level, visit.start : visit.stop]:
        cell = cells[row]
        if is_tabled:
            left = arrays.sides[np.uint32(cell + 1)] > 0
        elif categorical:
            left = goes_left(trees, split, cell)
        else:  # with no branch, which would be mispredicted
            left = ((cell <= cut) & (cell != MISSING_CELL)) | (
                (cell == MISSING_CELL) & missing_left
            )
        target[np.uint32(front)] = target[np.uint32(back)] = row
        front, back = front + left, back + left - 1
    return front  # type: ignore[no-any-return]


@inlined
def _partition_cells(trees: Trees, arrays: _Sweep, visit: Record, split: Record) -> int:
    """Write a visit's cells to the next two lines of shares, left first. Return the first."""
    shares, line = arrays.shares, visit.cells - visit.cells % 2 + 2
    for at in range(shares.shape[1]):
        left = goes_left(trees, split, arrays.low + at)
        shares[line, at] = shares[visit.cells, at] * left
        shares[line + 1, at] = shares[visit.cells, at] * (not left)
    return line  # type: ignore[no-any-return]


@kernel
def _add_trees(trees: Trees, arrays: _Sweep) -> int:
    """Add each tree in turn. Return the number of steps."""
    pending, steps = arrays.pending, 0
    for root in trees.roots:
        top, visit = 0, pending[0]
        visit.node, visit.level, visit.cells = root, 0, 0
        visit.start, visit.stop = 0, len(arrays.sums)
        while top >= 0:
            visit = pending[top]
            node, steps = trees.nodes[visit.node], steps + _STEPS_A_WORK_UNIT
            if visit.start == visit.stop or node.feature == LEAF:
                steps += _add_leaf(arrays, visit, node.leaf) if visit.start < visit.stop else 0
                top -= 1
                continue
            # The visit becomes that of the right child, under a new one for the left.
            top += 1
            pending[top] = visit
            left = pending[top]
            if node.feature == arrays.feature:
                left.cells = _partition_cells(trees, arrays, visit, node)
                visit.cells, steps = left.cells + 1, steps + arrays.shares.shape[1]
            else:
                steps += visit.stop - visit.start
                left.stop = visit.start = _partition_rows(trees, arrays, visit, node)
                left.level = visit.level = visit.level + 1
            left.node, visit.node = node.left, node.right
    return steps


@kernel
def _finish(trees: Trees, totals: Floats) -> None:
    for row in range(len(totals)):
        finish_totals(trees, totals[row])
