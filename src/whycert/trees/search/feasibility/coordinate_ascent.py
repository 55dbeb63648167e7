"""Coordinate ascent: a quick way to find a point that meets a goal. It proves nothing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import meets
from whycert.trees.kernels.boxes import (
    bears_on,
    goes_left,
    holds,
    is_categorical,
    nearest_cell,
    project,
)
from whycert.trees.kernels.random import random_below
from whycert.trees.kernels.status import (
    WORK,
)
from whycert.trees.model.arrays import (
    HIGH,
    LEAF,
    LOW,
    MISSING,
    MISSING_CELL,
    RANGE_WORDS,
    Floats,
    Goal,
    Ints,
    Longs,
    Records,
    Trees,
)

SWEEPS, IDLE, PEAKS, FORKS, MOVABLE = range(2, 7)  # the places in Climb.state
_LEAST_GAIN = 1e-9
_KICKS = 3  # random moves made to leave a local maximum
_NO_FORK = -1

# The first node on a tree's path that tests a feature, and the feature's previous fork.
FORK = np.dtype([("node", "i4"), ("tree", "i4"), ("previous", "i4")])
# Where a tree's path ends, and its first fork. Any earlier fork of the tree is out of date.
PATH = np.dtype([("leaf", "i4"), ("forks", "i4")])


class Climb(NamedTuple):
    """Everything that a paused ascent needs in order to go on."""

    point: Ints
    movable: Ints  # begins with the features to which the box leaves a choice
    state: Longs
    margins: Floats  # the point's
    paths: Records  # the point's, by tree
    forks: Records  # with room for several paths through every tree
    last_forks: Ints  # by feature
    steps: Floats  # by cell and margin, the change from the cell before; all 0 between sweeps
    ends: NDArray[np.bool_]  # by cell, whether a run ends there; all False between sweeps
    sums: Floats


@inlined
def _gap(trees: Trees, goal: Goal, leaf: int, margin: int) -> float:
    return trees.scores[leaf, goal.winner] - trees.scores[leaf, goal.losers[margin]]  # type: ignore[no-any-return]


@inlined
def _walk(trees: Trees, climb: Climb, tree: int) -> None:
    """Note the point's path through a tree."""
    point, last_forks, path = climb.point, climb.last_forks, climb.paths[tree]
    at, count = trees.roots[tree], climb.state[FORKS]
    node, path.forks = trees.nodes[at], count
    while node.feature != LEAF:
        fork, last = climb.forks[count], last_forks[node.feature]
        fork.node, fork.tree, fork.previous = at, tree, last
        if last < path.forks:
            last_forks[node.feature], count = count, count + 1
        at = node.left if goes_left(trees, node, point[node.feature]) else node.right
        node = trees.nodes[at]
    climb.state[WORK] += 2 * (count - path.forks) + 1
    path.leaf, climb.state[FORKS] = node.leaf, count


@subroutine
def _trace(trees: Trees, goal: Goal, climb: Climb) -> None:
    """Note the point's paths and margins afresh."""
    climb.state[FORKS] = 0
    for feature in range(len(climb.point)):
        climb.last_forks[feature] = _NO_FORK
    for margin, loser in enumerate(goal.losers):
        climb.margins[margin] = trees.base[goal.winner] - trees.base[loser]
    for tree, path in enumerate(climb.paths):
        if bears_on(trees, goal, tree):
            _walk(trees, climb, tree)
            for margin in range(len(goal.losers)):
                climb.margins[margin] += _gap(trees, goal, path.leaf, margin)


@subroutine
def _move(trees: Trees, goal: Goal, climb: Climb, feature: int, cell: int) -> None:
    """Change a feature of the point, and follow that in the trees whose paths test it."""
    climb.point[feature], at = cell, climb.last_forks[feature]
    if 2 * climb.state[FORKS] >= len(climb.forks):
        _trace(trees, goal, climb)
        return
    climb.last_forks[feature] = _NO_FORK
    while at != _NO_FORK:
        fork = climb.forks[at]
        path = climb.paths[fork.tree]
        if at >= path.forks:
            old = path.leaf
            _walk(trees, climb, fork.tree)
            for margin in range(len(goal.losers)):
                gain = _gap(trees, goal, path.leaf, margin) - _gap(trees, goal, old, margin)
                climb.margins[margin] += gain
        at = fork.previous


@inlined
def _seems_met(trees: Trees, goal: Goal, climb: Climb) -> bool:
    """Whether the margins are enough. The library's arithmetic judges the close ones."""
    least, band = np.inf, trees.unit * (trees.allowance + 1)
    for margin in climb.margins:
        least = min(least, margin)
    return least > band or (least >= -band and meets(trees, goal, climb.point, climb.sums))


@inlined
def _score_cells(trees: Trees, goal: Goal, climb: Climb, feature: int, low: int, high: int) -> None:
    """Add what cells `low` to `high` gain in each tree to the steps, a run of cells at a time."""
    point, steps, at, work = climb.point, climb.steps, climb.last_forks[feature], 0
    while at != _NO_FORK:
        fork, first = climb.forks[at], low
        path = climb.paths[fork.tree]
        while first <= high and at >= path.forks:
            last, node = high, trees.nodes[fork.node]
            while node.feature != LEAF:
                work += 1
                swept = node.feature == feature
                left = goes_left(trees, node, first if swept else point[node.feature])
                if swept and (node.categorical or first == MISSING_CELL):
                    last = first
                elif swept and left:
                    last = min(last, node.cut)
                node = trees.nodes[node.left if left else node.right]
            for margin in range(len(goal.losers)):
                own = _gap(trees, goal, path.leaf, margin)
                gain = _gap(trees, goal, node.leaf, margin) - own
                steps[first - low, margin] += gain
                steps[last + 1 - low, margin] -= gain * (last < high)
            climb.ends[last - low], first = True, last + 1
        at = fork.previous
    climb.state[WORK] += work


@inlined
def _sweep(trees: Trees, goal: Goal, box: Ints, climb: Climb, feature: int) -> bool:
    """Move one feature to the cell where the least margin is greatest. Return whether it moved."""
    at, steps, current = RANGE_WORDS * feature, climb.steps, climb.point[feature]
    low = MISSING_CELL if box[at + MISSING] else box[at + LOW]
    high, totals = max(low, box[at + HIGH]), climb.sums[: len(goal.losers)]
    _score_cells(trees, goal, climb, feature, low, high)
    climb.state[WORK] += (high - low) // 4

    chosen, best, first = current, -np.inf, low
    for margin in range(len(totals)):
        totals[margin] = climb.margins[margin]
    for last in range(low, high + 1):
        if not (climb.ends[last - low] or last == high or is_categorical(trees, feature)):
            continue
        least, climb.ends[last - low] = np.inf, False
        for margin in range(len(totals)):
            totals[margin] += steps[first - low, margin]
            least, steps[first - low, margin] = min(least, totals[margin]), 0.0
        cell, first = min(max(current, first, box[at + LOW]), last), last + 1
        nearer = least > best - _LEAST_GAIN and abs(cell - current) < abs(chosen - current)
        if (least > best + _LEAST_GAIN or nearer) and holds(trees, box, feature, cell):
            chosen, best = cell, least
    if chosen != current:
        _move(trees, goal, climb, feature, chosen)
    return bool(chosen != current)


@inlined
def _begin(trees: Trees, goal: Goal, box: Ints, start: Ints, climb: Climb) -> None:
    count = 0
    for feature in range(len(start)):
        at, climb.movable[count] = RANGE_WORDS * feature, feature
        count += box[at + HIGH] - box[at + LOW] + box[at + MISSING] > 0
    climb.state[MOVABLE], climb.state[IDLE], climb.state[PEAKS] = count, 0, 0
    project(trees, box, start, climb.point)
    _trace(trees, goal, climb)


@kernel
def ascend(trees: Trees, goal: Goal, box: Ints, start: Ints, climb: Climb, limit: int) -> bool:
    """Climb until `climb.point` meets the goal, or the work reaches `limit`.

    A climb with no SWEEPS begins at the point of the box that is nearest to `start`.
    """
    state, point = climb.state, climb.point
    moved = state[SWEEPS] == 0
    if moved:
        _begin(trees, goal, box, start, climb)
    movable = climb.movable[: state[MOVABLE]]
    while not (moved and _seems_met(trees, goal, climb) and meets(trees, goal, point, climb.sums)):
        if not len(movable) or (state[WORK] >= limit and state[SWEEPS]):
            return False
        state[WORK] += 1
        if state[IDLE] < len(movable):
            feature = movable[state[SWEEPS] % len(movable)]
            moved = climb.last_forks[feature] != _NO_FORK and _sweep(
                trees, goal, box, climb, feature
            )
            state[SWEEPS] += 1
            state[IDLE] = 1 if moved else state[IDLE] + 1
        else:
            moved, state[IDLE], state[PEAKS] = True, 0, state[PEAKS] + 1
            for _ in range(_KICKS):
                feature = movable[random_below(state, len(movable))]
                cell = random_below(state, max(1, box[RANGE_WORDS * feature + HIGH] + 1))
                _move(trees, goal, climb, feature, nearest_cell(trees, box, feature, cell))
    return True


@kernel
def retreat(trees: Trees, goal: Goal, origin: Ints, climb: Climb, traced: bool) -> bool:
    """Undo each of the point's differences from `origin` that the goal seems to spare, in turn.

    A point that the climb reached itself is `traced`. Returns whether it still meets the goal.
    """
    if not traced:
        _trace(trees, goal, climb)
    for feature, cell in enumerate(climb.point):
        if cell != origin[feature]:
            _move(trees, goal, climb, feature, origin[feature])
            if not _seems_met(trees, goal, climb):
                _move(trees, goal, climb, feature, cell)
    return meets(trees, goal, climb.point, climb.sums)
