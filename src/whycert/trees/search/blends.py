"""The feasibility search for a blend: branch and bound on a sum of rising functions of sums.

Each member's sum is one margin of the plain search, whose propagation and branching it shares. A
member's *floor* is the least sum with which the blend can still reach its level, if every other
member has its best leaves. The margin's slack is measured from that floor.

The curves are tables that round up, so a point that is found may fall just short. The model's own
last steps judge each one, and the rest of a rejected point's box is searched in pieces.
"""

from functools import partial

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.boxes import copy_words, narrow, project
from whycert.trees.kernels.evaluation import decide
from whycert.trees.kernels.status import (
    FOUND,
    NEEDS_LEVELS,
    NEEDS_NODES,
    OPEN,
    PAUSED,
    REFUTED,
    WORK,
)
from whycert.trees.model.arrays import Floats, Goal, Ints, Trees
from whycert.trees.model.forest import Forest
from whycert.trees.model.regions import Region
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility.branch_and_bound import SOURCE, TOP, new_stack, reset
from whycert.trees.search.feasibility.branching import choose_split
from whycert.trees.search.feasibility.propagation import Stack, copy_forest, propagate

JUDGING_WORK = 300_000  # A call of the model's last steps takes as long as so many visits.
_NOT_COPIED = -2


class BlendSearch:
    """The search for a point past one of a blend's cut-offs, upwards or downwards, box by box.

    It takes turns as a `GoalSearch` does.
    """

    last_found = None

    def __init__(self, forest: Forest, cutoff: int, way: int, origin: Ints) -> None:
        view = forest.blend_views.upwards if way > 0 else forest.blend_views.downwards
        goal = Goal(0, np.arange(1, len(view.trees.base), dtype=np.int32))
        self._forest, self._point = forest, np.empty_like(origin)
        self._cutoff, self._way = cutoff, way
        self._space = new_stack(view.trees, goal)
        # Each box carries its floors in some words at its end, so that they are copied with it.
        boxes = np.pad(self._space.arrays.boxes, ((0, 0), (0, len(goal.losers))))
        self._space.arrays = self._space.arrays._replace(boxes=boxes)
        curves = (view.curves, view.step, view.levels[cutoff])
        self._kernel = partial(search, view.trees, goal, *curves, origin, self._point)

    def enter(self, box: Ints) -> None:
        """Leave the last box, and begin on this one."""
        self.refuted, self._pending = False, list[Ints]()
        self._begin(box)

    def advance(self, length: int, budget: Budget) -> Ints | None:
        """Do about `length` more work, and return a witness if one turns up."""
        status = self._space.run(self._kernel, min(length, budget.left), budget)
        if status == FOUND:
            budget.charge(JUDGING_WORK)
            if (decide(self._forest, self._point[None, :])[0] > self._cutoff) == (self._way > 0):
                return self._point.copy()
            stack, forest = self._space.arrays, self._forest
            box = stack.boxes[stack.state[TOP], : forest.grid.set_starts[-1]].copy()
            pieces = Region.of_box(forest.grid, box).apart_from(self._point, [forest])
            self._pending += [piece.box for piece in pieces]
            stack.state[[TOP, SOURCE]] = stack.state[TOP] - 1
        elif status == REFUTED and self._pending:
            self._begin(self._pending.pop())
        else:
            self.refuted = status == REFUTED
        return None

    warm_start = advance

    def _begin(self, box: Ints) -> None:
        stack = self._space.arrays
        reset(stack, np.pad(box, (0, stack.slack.shape[1])))


@inlined
def _height(curves: Floats, member: int, units: int, step: int) -> float:
    """The most that a member adds to the blend, if its sum is at most so many units."""
    return curves[member, min(max(units, 0) // step, curves.shape[1] - 1)]  # type: ignore[no-any-return]


@subroutine
def _raise_floors(curves: Floats, step: int, level: float, stack: Stack, top: int) -> int:
    """Raise each member's floor. Return -1 if the box is refuted, or how many slacks halved."""
    slack, count = stack.slack[top], len(curves)
    floors, surplus, halved = stack.boxes[top, stack.boxes.shape[1] - count :], -level, 0
    for member in range(count):
        surplus += _height(curves, member, floors[member] * step + slack[member], step)
    if surplus < 0:
        return -1
    for member in range(count):
        best = floors[member] * step + slack[member]
        needed = _height(curves, member, best, step) - surplus
        low, high = np.int64(floors[member]), min(best // step, curves.shape[1] - 1)
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if curves[member, middle] < needed else (low, middle)
        halved += 2 * (best - low * step) < slack[member]
        floors[member], slack[member] = low, best - low * step
    return halved


@subroutine
def _worst_leaves_reach(curves: Floats, step: int, level: float, stack: Stack, top: int) -> bool:
    count, total = len(curves), 0.0
    for member in range(count):
        floor = stack.boxes[top, stack.boxes.shape[1] - count + member]
        units, root = stack.slack[top, member], stack.starts[top, member]
        while root < stack.starts[top, member + 1] and units >= 0:
            units -= stack.nodes[root].best - stack.nodes[root].worst
            root += stack.nodes[root].size
        if units < 0:
            return False
        total += _height(curves, member, floor * step + units, step)
    return total >= level


@kernel
def search(
    trees: Trees,
    goal: Goal,
    curves: Floats,
    step: int,
    level: float,
    origin: Ints,
    point: Ints,
    stack: Stack,
    limit: int,
) -> int:
    """Search until the work reaches `limit`. After FOUND, `point` is in the top box.

    The tables then put every point of that box at the level or above, or cannot tell them apart.
    """
    state, members = stack.state, len(goal.losers)
    if state[TOP] == _NOT_COPIED:
        status = copy_forest(trees, goal, stack)
        if status != OPEN:
            return status
        state[TOP] = 0

    while state[TOP] >= 0:
        if state[WORK] >= limit:
            return PAUSED
        top = state[TOP]
        state[WORK] += len(point) + 16 * members
        is_open = propagate(trees, stack, state[SOURCE], top)
        halved = _raise_floors(curves, step, level, stack, top) if is_open else -1
        if halved < 0:
            state[TOP] = state[SOURCE] = top - 1
            continue
        state[SOURCE] = top
        if halved:  # The subforest is worth pruning again.
            continue
        start, end = stack.starts[top, 0], stack.starts[top, members]
        if start == end or _worst_leaves_reach(curves, step, level, stack, top):
            project(trees, stack.boxes[top], origin, point)
            return FOUND
        if top + 1 == len(stack.boxes):
            return NEEDS_LEVELS
        if end + (end - start) > len(stack.nodes):
            return NEEDS_NODES
        at, left_first = choose_split(stack, top)
        copy_words(stack.boxes[top], stack.boxes[top + 1])
        narrow(trees, stack.boxes[top + 1], stack.nodes[at], left_first)
        narrow(trees, stack.boxes[top], stack.nodes[at], not left_first)
        state[TOP] = top + 1
    return REFUTED
