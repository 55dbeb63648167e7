"""Coordinate ascent: a quick way to find a point that meets a goal. It proves nothing."""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, kernel, step
from whycert.trees.search.arithmetic import meets
from whycert.trees.search.arrays import (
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
    Trees,
)
from whycert.trees.search.boxes import enter_box, goes_left, holds, nearest_cell

SPENT, SWEEPS, IDLE, RANDOM = range(4)  # the places in Climb.state
_LEAST_GAIN = 1e-9
_KICKS = 3  # random moves made to leave a local maximum


class Climb(NamedTuple):
    """Everything that a paused ascent needs in order to go on."""

    point: Ints
    movable: Ints  # the features to which the box leaves a choice
    state: Longs
    steps: Floats  # scratch space: by cell and margin, the change from the cell before
    sums: Floats


@inlined
def random_below(state: Longs, bound: int) -> int:
    """Lehmer's generator. The caller owns its state, so results never depend on threads."""
    state[RANDOM] = state[RANDOM] * 48271 % (2**31 - 1)
    return state[RANDOM] % bound  # type: ignore[no-any-return]


@step
def _score_cells(trees: Trees, goal: Goal, climb: Climb, feature: int, low: int, high: int) -> None:
    """Add every tree's margins for cells `low` to `high` to the steps, a run of cells at a time."""
    point, steps = climb.point, climb.steps
    for root in trees.roots:
        first = low
        while first <= high:
            last, node, work = high, trees.nodes[root], 1
            while node.feature != LEAF:
                work += 1
                swept = node.feature == feature
                left = goes_left(trees, node, first if swept else point[node.feature])
                if swept and (node.categorical or first == MISSING_CELL):
                    last = first
                elif swept and left:
                    last = min(last, node.cut)
                node = trees.nodes[node.left if left else node.right]
            for margin, loser in enumerate(goal.losers):
                value = trees.scores[node.leaf, goal.winner] - trees.scores[node.leaf, loser]
                steps[first - low, margin] += value
                steps[last + 1 - low, margin] -= value
            climb.state[SPENT] += work
            first = last + 1


@step
def _sweep(trees: Trees, goal: Goal, box: Ints, climb: Climb, feature: int) -> bool:
    """Move one feature to the cell where the least margin is greatest. Return whether it moved."""
    at, steps, current = RANGE_WORDS * feature, climb.steps, climb.point[feature]
    low = MISSING_CELL if box[at + MISSING] else box[at + LOW]
    high = max(low, box[at + HIGH])
    for margin, loser in enumerate(goal.losers):
        for cell in range(high - low + 2):
            steps[cell, margin] = 0.0
        steps[0, margin] = trees.base[goal.winner] - trees.base[loser]
    _score_cells(trees, goal, climb, feature, low, high)
    climb.state[SPENT] += high - low

    chosen, best = current, -np.inf
    for cell in range(low, high + 1):
        least = np.inf
        for margin in range(len(goal.losers)):
            least = min(least, steps[cell - low, margin])
            steps[cell + 1 - low, margin] += steps[cell - low, margin]
        nearer = least > best - _LEAST_GAIN and abs(cell - current) < abs(chosen - current)
        if (least > best + _LEAST_GAIN or nearer) and holds(trees, box, feature, cell):
            chosen, best = cell, least
    climb.point[feature] = chosen
    return bool(chosen != current)


@kernel
def ascend(trees: Trees, goal: Goal, box: Ints, origin: Ints, climb: Climb, limit: int) -> bool:
    """Climb until `climb.point` meets the goal, or the climb's work reaches `limit`."""
    state, point, movable = climb.state, climb.point, climb.movable
    if not state[SWEEPS]:
        enter_box(trees, box, origin, point)
    while state[SPENT] < limit:
        moved = _sweep(trees, goal, box, climb, movable[state[SWEEPS] % len(movable)])
        state[SWEEPS] += 1
        state[IDLE] = 1 if moved else state[IDLE] + 1
        if moved:
            state[SPENT] += len(trees.roots) * trees.depth
            if meets(trees, goal, point, climb.sums):
                return True
        if state[IDLE] >= len(movable):
            state[IDLE] = 0
            for _ in range(_KICKS):
                feature = movable[random_below(climb.state, len(movable))]
                cell = random_below(climb.state, max(1, box[RANGE_WORDS * feature + HIGH] + 1))
                point[feature] = nearest_cell(trees, box, feature, cell)
    return False


@kernel
def retreat(trees: Trees, goal: Goal, origin: Ints, point: Ints, sums: Floats) -> None:
    """Undo, one at a time, each difference from `origin` that the goal does not need."""
    for feature in range(len(point)):
        cell = point[feature]
        if cell != origin[feature]:
            point[feature] = origin[feature]
            if not meets(trees, goal, point, sums):
                point[feature] = cell
