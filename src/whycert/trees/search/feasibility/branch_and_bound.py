"""Branch and bound: finds a point of a box that meets a goal, or proves that there is none."""

from whycert.compiler import kernel, subroutine
from whycert.trees.kernels.arithmetic import NO_SPLIT, meets, undecided_split
from whycert.trees.kernels.boxes import copy_words, narrow, project
from whycert.trees.kernels.status import FOUND, NEEDS_LEVELS, NEEDS_NODES, PAUSED, REFUTED, WORK
from whycert.trees.model.arrays import Goal, Ints, Record, Trees
from whycert.trees.search.feasibility.branching import choose_split
from whycert.trees.search.feasibility.propagation import (
    SOURCE,
    TOP,
    Stack,
    load,
    looks_met,
    shrink,
    tighten,
)

UNLOADED = -2  # the TOP of a stack that holds only its first box


@subroutine
def _divide(trees: Trees, stack: Stack, level: int, split: Record, left_first: bool) -> None:
    """Give one side of a split to the next level. This level keeps the other for later."""
    copy_words(stack.boxes[level], stack.boxes[level + 1])
    narrow(trees, stack.boxes[level + 1], split, left_first)
    narrow(trees, stack.boxes[level], split, not left_first)


@kernel
def descend(trees: Trees, goal: Goal, stack: Stack, origin: Ints, point: Ints, limit: int) -> int:
    """Search depth first until the question is settled, or the stack's work reaches `limit`.

    The boxes of levels 0 to TOP hold every point that has not been ruled out. After FOUND,
    `point` meets the goal. After PAUSED, or once room is made, another call carries on.
    """
    state, margins = stack.state, len(goal.losers)
    if state[TOP] == UNLOADED:
        if not load(trees, goal, stack):
            return NEEDS_NODES
        state[TOP] = 0
        for margin in range(margins):
            if stack.slack[0, margin] < 0:
                return REFUTED

    while state[TOP] >= 0:
        if state[WORK] >= limit:
            return PAUSED
        level, source = state[TOP], state[SOURCE]
        state[WORK] += len(point) + 1
        if not (shrink(trees, stack, source, level) and tighten(trees, stack, level)):
            state[TOP] = state[SOURCE] = level - 1
            continue
        state[SOURCE] = level
        if looks_met(stack, level):
            project(trees, stack.boxes[level], origin, point)
            state[WORK] += len(trees.roots) * trees.depth
            if meets(trees, goal, point, stack.sums):
                return FOUND

        start, end = stack.starts[level, 0], stack.starts[level, margins]
        if level + 1 == len(stack.boxes):
            return NEEDS_LEVELS
        if end + (end - start) > len(stack.nodes):
            return NEEDS_NODES
        if start < end:
            at, left_first = choose_split(stack, level)
            _divide(trees, stack, level, stack.nodes[at], left_first)
        else:  # The margins are constant here, and within rounding of zero.
            at, work = undecided_split(trees, goal, stack.boxes[level], stack.pending)
            state[WORK] += work
            if at == NO_SPLIT:
                state[TOP] = state[SOURCE] = level - 1
                continue
            _divide(trees, stack, level, trees.nodes[at], True)
        state[TOP] = level + 1
    return REFUTED


@kernel
def prepare(trees: Trees, goal: Goal, stack: Stack, origin: Ints, point: Ints) -> int:
    """Make a stack's first frame and, if that leaves it PAUSED, set `point` to one in its box."""
    if not load(trees, goal, stack):
        return NEEDS_NODES
    if stack.slack[0, 0] < 0 or not (shrink(trees, stack, 0, 0) and tighten(trees, stack, 0)):
        return REFUTED
    project(trees, stack.boxes[0], origin, point)
    return PAUSED
