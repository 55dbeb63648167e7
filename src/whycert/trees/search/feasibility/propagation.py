"""The bound of the plain search, and what follows from it.

Each open box has a subforest (see `kernels/subforests.py`): the nodes that its points reach.

Invariant: a point of the box that meets the goal loses at most the margin's `slack` in all, where
each tree's loss is its best leaf less the point's leaf. So a negative slack refutes the box.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.arithmetic import margin_units
from whycert.trees.kernels.boxes import BOTH, LEFT, RIGHT, affects_goal, narrow, open_sides
from whycert.trees.kernels.status import NEEDS_NODES, OPEN, REFUTED, WORK
from whycert.trees.kernels.subforests import SUBFOREST_FIELDS, base_slack, right_child, write_split
from whycert.trees.model.arrays import LEAF, Floats, Goal, Ints, Longs, Record, Records, Trees

SUBFOREST_NODE = np.dtype([*SUBFOREST_FIELDS, ("worst", "i4")], align=True)  # its least leaf
_FULL = -1  # in place of the end of a copy


class Stack(NamedTuple):
    """The open boxes of a depth-first search, each at a level, and their subforests."""

    nodes: Records
    boxes: Ints  # level by word
    starts: Longs  # a margin's trees are nodes[starts[level, margin] : starts[level, margin + 1]]
    slack: Longs  # level by margin: how far the sum of the trees' best leaves exceeds the need
    state: Longs
    pending: Ints  # scratch space, from here on: the nodes that a traversal has yet to visit
    discounts: Floats  # by node
    weights: Floats  # by feature
    totals: Floats  # by label


@inlined
def _write_leaf(copy: Record, value: int) -> None:
    copy.feature, copy.size, copy.best, copy.worst = LEAF, 1, value, value


@inlined
def _finish_tree(nodes: Records, root: int, end: int) -> int:
    """Fill in each split's `size`, `best` and `worst`. Return where the next tree is to start.

    A constant tree is overwritten by the next one: its value is in the slack already.
    """
    for at in range(end - 1, root - 1, -1):
        node = nodes[at]
        if node.feature != LEAF:
            left, right = nodes[at + 1], nodes[right_child(nodes, at)]
            node.size = 1 + left.size + right.size
            node.best, node.worst = max(left.best, right.best), min(left.worst, right.worst)
    return root if nodes[root].best == nodes[root].worst else end


@inlined
def _copy_tree(
    trees: Trees, stack: Stack, root: int, winner: int, loser: int, end: int
) -> tuple[int, int]:
    """Append what the first box reaches of a tree. Return the new end or _FULL, and the work."""
    nodes, pending, box = stack.nodes, stack.pending, stack.boxes[0]
    pending[0], waiting, work = root, 1, 0
    while waiting:
        waiting -= 1
        node = trees.nodes[pending[waiting]]
        while node.feature != LEAF and end < len(nodes):
            sides, work = open_sides(trees, box, node), work + 1
            if sides == BOTH:
                write_split(nodes[end], node)
                pending[waiting], waiting, end = node.right, waiting + 1, end + 1
            node = trees.nodes[node.left if sides & LEFT else node.right]
        if end == len(nodes):
            return _FULL, work
        scores = trees.scores[node.leaf]
        _write_leaf(nodes[end], margin_units(trees, scores[winner], scores[loser]))
        end, work = end + 1, work + 1
    return end, work


@subroutine
def copy_forest(trees: Trees, goal: Goal, stack: Stack) -> int:
    """Make the first box's subforest. Return OPEN, REFUTED or NEEDS_NODES."""
    status, end, work = OPEN, 0, 0
    for margin, loser in enumerate(goal.losers):
        stack.starts[0, margin] = end
        slack = base_slack(trees, goal.winner, loser)
        for tree, root in enumerate(trees.roots):
            if affects_goal(trees, goal, tree):
                start = end
                end, visits = _copy_tree(trees, stack, root, goal.winner, loser, start)
                if end == _FULL:
                    return NEEDS_NODES
                end, work = _finish_tree(stack.nodes, start, end), work + visits
                slack += stack.nodes[start].best
        stack.slack[0, margin] = slack
        status = REFUTED if slack < 0 else status
    stack.starts[0, len(goal.losers)] = end
    stack.state[WORK] += work
    return status


@inlined
def _prune_tree(trees: Trees, stack: Stack, box: Ints, at: int, floor: int, end: int) -> int:
    """Write at `end` what the box reaches of the tree at `at`, and return the new end.

    A subtree becomes one leaf if it is constant, or if even its best leaf is below `floor`.
    """
    nodes, pending, waiting, work = stack.nodes, stack.pending, 0, 0
    while True:
        node, work = nodes[at], work + 1
        if node.best == node.worst or node.best < floor:
            _write_leaf(nodes[end], node.best)
            end += 1
            if not waiting:
                stack.state[WORK] += work
                return end
            waiting -= 1
            at = pending[waiting]
            continue
        sides = open_sides(trees, box, node)
        if sides == BOTH:
            pending[waiting], waiting = right_child(nodes, at), waiting + 1
            write_split(nodes[end], node)
            end += 1
        at = at + 1 if sides & LEFT else right_child(nodes, at)


@subroutine
def _prune(trees: Trees, stack: Stack, source: int, level: int) -> bool:
    """Make a level's subforest from that of `source`. Return False if the box is refuted.

    The copy is in place if the two are one level, and otherwise goes on top of the stack.
    """
    nodes, box, margins = stack.nodes, stack.boxes[level], stack.slack.shape[1]
    root = stack.starts[source, 0]
    end = root if source == level else stack.starts[source, margins]
    for margin in range(margins):
        stop, slack = stack.starts[source, margin + 1], stack.slack[source, margin]
        stack.starts[level, margin] = end
        while root < stop:
            start, floor, next_root = end, nodes[root].best - slack, root + nodes[root].size
            end = _finish_tree(nodes, start, _prune_tree(trees, stack, box, root, floor, start))
            root, slack = next_root, nodes[start].best - floor
            if slack < 0:
                return False
        stack.slack[level, margin] = slack
    stack.starts[level, margins] = end
    return True


@subroutine
def propagate(trees: Trees, stack: Stack, source: int, level: int) -> bool:
    """Prune a level's subforest and narrow its box in turn, until neither changes.

    The box is narrowed wherever one side of a tree's root loses more than the slack. Returns False
    if it is refuted. Otherwise, points of the box take both sides of every split that is left.
    """
    nodes, box = stack.nodes, stack.boxes[level]
    while _prune(trees, stack, source, level):
        source, narrowed = level, False
        for margin in range(stack.slack.shape[1]):
            root = stack.starts[level, margin]
            while root < stack.starts[level, margin + 1]:
                at, floor = root, nodes[root].best - stack.slack[level, margin]
                while nodes[at].feature != LEAF:
                    right = right_child(nodes, at)
                    left_only = nodes[right].best < floor
                    if not left_only and nodes[at + 1].best >= floor:
                        break
                    if not open_sides(trees, box, nodes[at]) & (LEFT if left_only else RIGHT):
                        return False
                    narrow(trees, box, nodes[at], left_only)
                    at, narrowed = at + 1 if left_only else right, True
                root += nodes[root].size
        if not narrowed:
            return True
    return False


@subroutine
def worst_leaves_suffice(stack: Stack, level: int) -> bool:
    """Whether every point of a level's box meets the goal, up to rounding."""
    for margin in range(stack.slack.shape[1]):
        slack, root = stack.slack[level, margin], stack.starts[level, margin]
        while root < stack.starts[level, margin + 1]:
            slack -= stack.nodes[root].best - stack.nodes[root].worst
            if slack < 0:
                return False
            root += stack.nodes[root].size
    return True
