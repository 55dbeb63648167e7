"""The search's stack: for each open box, the part of the forest that the box still reaches.

A frame holds one group of trees for each margin, winner minus loser. Leaves are whole numbers of
`Trees.unit`, rounded in the winner's favour, so that every bound is exact integer arithmetic. Trees
lie end to end in preorder: a split's left child follows it, and its right child follows the left
child's subtree.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.arithmetic import margin_units
from whycert.trees.kernels.boxes import BOTH, LEFT, RIGHT, bears_on, narrow, open_sides
from whycert.trees.kernels.status import (
    WORK,
)
from whycert.trees.model.arrays import (
    LEAF,
    SPLIT_FIELDS,
    Floats,
    Goal,
    Ints,
    Longs,
    Record,
    Records,
    Trees,
)

# `span` counts a subtree's nodes, and `best` and `worst` are its extreme leaves.
COPY = np.dtype([*SPLIT_FIELDS, ("span", "i4"), ("best", "i4"), ("worst", "i4")], align=True)

# The places in Stack.state. SOURCE is the frame that the top box has yet to be cut out of.
TOP, SOURCE = 1, 2


class Stack(NamedTuple):
    """Everything that a paused search needs in order to go on."""

    nodes: Records
    boxes: Ints  # level by word
    starts: Longs  # a margin's trees are nodes[starts[level, margin] : starts[level, margin + 1]]
    slack: Longs  # level by margin: how far the trees' best leaves overshoot what is needed
    state: Longs
    pending: Ints  # scratch space, from here on
    reach: Floats
    weights: Floats
    sums: Floats


@inlined
def write_leaf(copy: Record, value: int) -> None:
    """Make a frame's node a leaf."""
    copy.feature, copy.span, copy.best, copy.worst = LEAF, 1, value, value


@inlined
def write_split(copy: Record, split: Record) -> None:
    """Make a frame's node a split, whose figures `close_tree` fills in."""
    copy.feature, copy.cut = split.feature, split.cut
    copy.missing_left, copy.categorical = split.missing_left, split.categorical


@inlined
def right_child(nodes: Records, at: int) -> int:
    """Where a copied split's right child lies."""
    return at + 1 + nodes[at + 1].span  # type: ignore[no-any-return]


@inlined
def close_tree(nodes: Records, root: int, end: int) -> int:
    """Fill in a copied tree's subtree figures. Return its end, which is its root if constant."""
    for at in range(end - 1, root - 1, -1):
        node = nodes[at]
        if node.feature != LEAF:
            left, right = nodes[at + 1], nodes[right_child(nodes, at)]
            node.span = 1 + left.span + right.span
            node.best, node.worst = max(left.best, right.best), min(left.worst, right.worst)
    return root if nodes[root].best == nodes[root].worst else end


@subroutine
def load(trees: Trees, goal: Goal, stack: Stack) -> bool:
    """Copy what the first box reaches of the forest. Return False if there is no room."""
    nodes, pending, box = stack.nodes, stack.pending, stack.boxes[0]
    end, work = 0, 0
    for margin, loser in enumerate(goal.losers):
        stack.starts[0, margin] = end
        needed = (goal.winner > loser) - trees.allowance
        slack = margin_units(trees, trees.base[goal.winner], trees.base[loser]) - needed
        for tree, source in enumerate(trees.roots):
            if not bears_on(trees, goal, tree):
                continue
            root = end
            pending[0], waiting = source, 1
            while waiting:
                waiting -= 1
                node = trees.nodes[pending[waiting]]
                while True:
                    work += 1
                    if end == len(nodes):
                        return False
                    if node.feature == LEAF:
                        scores = trees.scores[node.leaf]
                        write_leaf(
                            nodes[end], margin_units(trees, scores[goal.winner], scores[loser])
                        )
                        end += 1
                        break
                    sides = open_sides(trees, box, node)
                    if sides == BOTH:
                        write_split(nodes[end], node)
                        end += 1
                        pending[waiting], waiting = node.right, waiting + 1
                    node = trees.nodes[node.left if sides & LEFT else node.right]
            end = close_tree(nodes, root, end)
            slack += nodes[root].best
        stack.slack[0, margin] = slack
    stack.starts[0, len(goal.losers)] = end
    stack.state[WORK] += work
    return True


@subroutine
def shrink(trees: Trees, stack: Stack, source: int, level: int) -> bool:
    """Copy what a level's box reaches of frame `source`, in place or onto the top of the stack.

    A subtree becomes one leaf when it is constant, or when even its best leaf loses more than the
    slack. Returns False as soon as the box is refuted.
    """
    nodes, pending, box = stack.nodes, stack.pending, stack.boxes[level]
    margins = stack.slack.shape[1]
    tree = stack.starts[source, 0]
    end = tree if source == level else stack.starts[source, margins]
    for margin in range(margins):
        stop, slack = stack.starts[source, margin + 1], stack.slack[source, margin]
        stack.starts[level, margin] = end
        while tree < stop:
            root, at, waiting, work = end, tree, 0, 0
            floor = nodes[tree].best - slack
            tree += nodes[tree].span
            while True:
                work += 1
                node = nodes[at]
                if node.best == node.worst or node.best < floor:
                    write_leaf(nodes[end], node.best)
                    end += 1
                    if not waiting:
                        break
                    waiting -= 1
                    at = pending[waiting]
                    continue
                sides = open_sides(trees, box, node)
                if sides == BOTH:
                    pending[waiting], waiting = right_child(nodes, at), waiting + 1
                    write_split(nodes[end], node)
                    end += 1
                at = at + 1 if sides & LEFT else right_child(nodes, at)
            end = close_tree(nodes, root, end)
            stack.state[WORK] += work
            slack = nodes[root].best - floor
            if slack < 0:
                return False
        stack.slack[level, margin] = slack
    stack.starts[level, margins] = end
    return True


@subroutine
def tighten(trees: Trees, stack: Stack, level: int) -> bool:
    """Narrow the box wherever a tree can afford only one side of its root, and shrink to match.

    Returns False if the box is refuted. Otherwise every split left in the frame cuts the box.
    """
    nodes, box = stack.nodes, stack.boxes[level]
    while True:
        narrowed = False
        for margin in range(stack.slack.shape[1]):
            tree = stack.starts[level, margin]
            while tree < stack.starts[level, margin + 1]:
                floor = nodes[tree].best - stack.slack[level, margin]
                at = tree
                while nodes[at].feature != LEAF:
                    right = right_child(nodes, at)
                    left_only = nodes[right].best < floor
                    if not left_only and nodes[at + 1].best >= floor:
                        break
                    if not open_sides(trees, box, nodes[at]) & (LEFT if left_only else RIGHT):
                        return False
                    narrow(trees, box, nodes[at], left_only)
                    narrowed = True
                    at = at + 1 if left_only else right
                tree += nodes[tree].span
        if not narrowed:
            return True
        if not shrink(trees, stack, level, level):
            return False


@subroutine
def looks_met(stack: Stack, level: int) -> bool:
    """Whether even the worst leaves give every margin what it needs, up to rounding."""
    for margin in range(stack.slack.shape[1]):
        slack, tree = stack.slack[level, margin], stack.starts[level, margin]
        while tree < stack.starts[level, margin + 1]:
            slack -= stack.nodes[tree].best - stack.nodes[tree].worst
            if slack < 0:
                return False
            tree += stack.nodes[tree].span
    return True
