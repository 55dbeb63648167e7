"""The plain search: depth-first branch and bound, in which each tree is bounded by its best leaf.

Invariant: the boxes of levels 0 to TOP hold every point of the first box that meets the goal. A box
is cut in two only by `_branch`, narrowed only by `propagate`, and dropped only by `_backtrack`.
"""

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import NO_SPLIT, meets, undecided_split
from whycert.trees.kernels.boxes import copy_words, narrow, project
from whycert.trees.kernels.status import (
    FOUND,
    NEEDS_LEVELS,
    NEEDS_NODES,
    OPEN,
    PAUSED,
    REFUTED,
    WORK,
)
from whycert.trees.model.arrays import Goal, Ints, Record, Trees
from whycert.trees.search import workspace
from whycert.trees.search.feasibility import tuning
from whycert.trees.search.feasibility.branching import choose_split
from whycert.trees.search.feasibility.propagation import (
    SUBFOREST_NODE,
    Stack,
    copy_forest,
    propagate,
    worst_leaves_suffice,
)

# In Stack.state, after WORK. The top box's subforest is to be pruned from that of level SOURCE.
TOP, SOURCE = 1, 2
_NOT_COPIED = -2  # the TOP of a stack whose first box has no subforest yet
_FIRST_STATE = np.array([0, _NOT_COPIED, 0], np.int64)


def new_stack(trees: Trees, goal: Goal) -> workspace.Workspace[Stack]:
    """Room for a search, which `reset` begins."""
    levels, margins = workspace.FIRST_LEVELS, len(goal.losers)
    stack = Stack(
        nodes=np.empty(tuning.FIRST_NODES, SUBFOREST_NODE),
        boxes=np.empty((levels, trees.set_starts[-1]), np.int32),
        starts=np.empty((levels, margins + 1), np.int64),
        slack=np.empty((levels, margins), np.int64),
        state=np.empty_like(_FIRST_STATE),
        pending=np.empty(trees.depth + 2, np.int32),
        discounts=np.empty(tuning.FIRST_NODES),
        weights=np.empty(len(trees.set_starts) - 1),
        totals=np.empty(len(trees.base)),
    )
    return workspace.Workspace(stack, ("nodes", "discounts"), ("boxes", "starts", "slack"))


def reset(stack: Stack, box: Ints) -> None:
    """Make a box the only one on the stack."""
    stack.boxes[0], stack.state[:] = box, _FIRST_STATE


@subroutine
def _branch(trees: Trees, stack: Stack, split: Record, left_first: bool) -> None:
    """Push one side of a split. The level below keeps the other side for later."""
    level = stack.state[TOP]
    copy_words(stack.boxes[level], stack.boxes[level + 1])
    narrow(trees, stack.boxes[level + 1], split, left_first)
    narrow(trees, stack.boxes[level], split, not left_first)
    stack.state[TOP] = level + 1


@inlined
def _backtrack(stack: Stack) -> None:
    stack.state[TOP] = stack.state[SOURCE] = stack.state[TOP] - 1


@kernel
def search(trees: Trees, goal: Goal, origin: Ints, point: Ints, stack: Stack, limit: int) -> int:
    """Search until the question is settled, or the work reaches `limit`.

    After FOUND, `point` meets the goal, and is as near to `origin` as its box allows.
    """
    state, margins = stack.state, len(goal.losers)
    if state[TOP] == _NOT_COPIED:
        status = copy_forest(trees, goal, stack)
        if status != OPEN:
            return status
        state[TOP] = 0

    while state[TOP] >= 0:
        if state[WORK] >= limit:
            return PAUSED
        level = state[TOP]
        state[WORK] += len(point) + 1
        if not propagate(trees, stack, state[SOURCE], level):
            _backtrack(stack)
            continue
        state[SOURCE] = level
        if worst_leaves_suffice(stack, level):
            project(trees, stack.boxes[level], origin, point)
            state[WORK] += len(trees.roots) * trees.depth
            if meets(trees, goal, point, stack.totals):
                return FOUND

        start, end = stack.starts[level, 0], stack.starts[level, margins]
        if level + 1 == len(stack.boxes):
            return NEEDS_LEVELS
        if end + (end - start) > len(stack.nodes):
            return NEEDS_NODES
        if start < end:
            at, left_first = choose_split(stack, level)
            _branch(trees, stack, stack.nodes[at], left_first)
            continue
        # The margins are constant in this box and within rounding of 0, so the rounding decides.
        at, work = undecided_split(trees, goal, stack.boxes[level], stack.pending)
        state[WORK] += work
        if at == NO_SPLIT:
            _backtrack(stack)
        else:
            _branch(trees, stack, trees.nodes[at], True)
    return REFUTED


@kernel
def propagate_root(trees: Trees, goal: Goal, origin: Ints, point: Ints, stack: Stack) -> int:
    """Bound the first box without branching. If it stays OPEN, set `point` to one in it."""
    status = copy_forest(trees, goal, stack)
    if status != OPEN:
        return status
    if not propagate(trees, stack, 0, 0):
        return REFUTED
    project(trees, stack.boxes[0], origin, point)
    return OPEN
