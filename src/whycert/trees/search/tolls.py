"""Frames under a limit on cost: each holds the part of the forest that a span can pay to reach.

A split's *near* side is the one that the span's anchor takes. Its far side has a *toll*: the
cheapest option that goes there. A path pays each feature's highest toll, and is cut off once that
reaches the limit. In these frames, an ordered feature's `cut` is the last option that goes left.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, step
from whycert.trees.search.arrays import HIGH, LEAF, LOW, Ints, Record, Records, Trees
from whycert.trees.search.boxes import goes_left
from whycert.trees.search.frames import (
    WORK,
    Stack,
    close_tree,
    right_child,
    write_leaf,
    write_split,
)
from whycert.trees.search.menus import Menu, clamped, combined, follow_links, price

NO_OPTION = -1

# A split on the current path whose sides are both open: the option that its feature had paid for
# before it, and where and how the right side goes on. `right` is LEAF once that side is entered.
FORK = np.dtype(
    [
        *[(name, "i4") for name in ("feature", "paid", "right", "right_paid", "changes")],
        ("cost", "f8"),
    ],
    align=True,
)


class Quest(NamedTuple):
    """Everything that a paused search for cheap choices needs in order to go on.

    Level 0 keeps the whole forest, so that the search can start again under another limit.
    """

    stack: Stack  # its one box is scratch space
    spans: Ints  # by level
    anchor: Ints  # of the top span
    paid: Ints  # scratch space, from here on
    point: Ints
    forks: Records


@step
def scan(trees: Trees, menu: Menu, span: Ints, split: Record, start: int) -> tuple[bool, int]:
    """Whether an option goes left, and the span's cheapest option that goes the other way."""
    left, toll = goes_left(trees, split, menu.cells[start]), NO_OPTION
    for option in range(start + 1, span[split.feature, HIGH] + 1):
        if goes_left(trees, split, menu.cells[option]) != left:
            toll = option
            break
    for option in range(start - 1, span[split.feature, LOW] - 1, -1):
        if goes_left(trees, split, menu.cells[option]) != left:
            if toll == NO_OPTION or menu.costs[option] < menu.costs[toll]:
                toll = option
            break
    return left, toll


@inlined
def sides(trees: Trees, menu: Menu, span: Ints, split: Record, anchor: int) -> tuple[bool, int]:
    """Whether a frame's split has its near side on the left, and the far side's toll."""
    feature, cut = split.feature, split.cut
    if not menu.ordered[feature]:
        return scan(trees, menu, span, split, anchor)
    if anchor <= cut:
        return True, cut + 1 if cut < span[feature, HIGH] else NO_OPTION
    return False, cut if cut >= span[feature, LOW] else NO_OPTION


@step
def prune(trees: Trees, menu: Menu, quest: Quest, source: int, level: int, limit: float) -> bool:
    """Copy what a level's span reaches of frame `source` for less than `limit`, as `shrink` does.

    Sets the anchor. Returns False as soon as the span is refuted.
    """
    stack, span, anchor, paid = quest.stack, quest.spans[level], quest.anchor, quest.paid
    nodes, forks, margins = stack.nodes, quest.forks, stack.slack.shape[1]
    if not follow_links(menu, span):
        return False
    for feature, home in enumerate(menu.homes):
        anchor[feature] = paid[feature] = clamped(span, feature, home)
    least_cost, least_changes = price(menu, anchor)
    stack.state[WORK] += len(anchor) + 1
    if least_cost >= limit or least_changes > menu.most_changes:
        return False

    tree = stack.starts[source, 0]
    end = tree if source == level else stack.starts[source, margins]
    for margin in range(margins):
        stop, slack = stack.starts[source, margin + 1], stack.slack[source, margin]
        stack.starts[level, margin] = end
        while tree < stop:
            root, at, depth, work = end, tree, 0, 0
            cost, changes, floor = least_cost, least_changes, nodes[tree].best - slack
            tree += nodes[tree].span
            while True:
                work += 1
                node = nodes[at]
                if node.best == node.worst or node.best < floor:
                    write_leaf(nodes[end], node.best)
                    end += 1
                    while depth and forks[depth - 1].right == LEAF:
                        depth -= 1
                        paid[forks[depth].feature] = forks[depth].paid
                    if not depth:
                        break
                    fork = forks[depth - 1]
                    at, cost, changes = fork.right, fork.cost, fork.changes
                    paid[fork.feature], fork.right = fork.right_paid, LEAF
                    continue

                feature, right = node.feature, right_child(nodes, at)
                near_left, toll = sides(trees, menu, span, node, anchor[feature])
                if not menu.ordered[feature]:
                    work += (span[feature, HIGH] - span[feature, LOW]) // 8
                at = at + 1
                if toll != NO_OPTION:
                    before = paid[feature]
                    toll = before if menu.costs[toll] < menu.costs[before] else toll
                    far_cost = combined(menu, cost, menu.costs[before], menu.costs[toll])
                    far_changes = changes + (before == menu.homes[feature])
                    if far_cost < limit and far_changes <= menu.most_changes:
                        write_split(nodes[end], node)
                        end += 1
                        fork, depth = forks[depth], depth + 1
                        fork.feature, fork.paid, fork.right = feature, before, right
                        if near_left:
                            fork.right_paid, fork.cost, fork.changes = toll, far_cost, far_changes
                        else:
                            fork.right_paid, fork.cost, fork.changes = before, cost, changes
                            paid[feature], cost, changes = toll, far_cost, far_changes
                        continue
                at = at if near_left else right
            end = close_tree(nodes, root, end)
            stack.state[WORK] += work
            slack = nodes[root].best - floor
            if slack < 0:
                return False
        stack.slack[level, margin] = slack
    stack.starts[level, margins] = end
    return True


@step
def force(menu: Menu, quest: Quest, level: int) -> tuple[bool, bool]:
    """Narrow the span wherever a tree can afford only one side of its root, as `tighten` does.

    Returns whether the span still holds a choice, and whether it narrowed.
    """
    stack, span, narrowed = quest.stack, quest.spans[level], False
    nodes = stack.nodes
    for margin in range(stack.slack.shape[1]):
        tree = stack.starts[level, margin]
        while tree < stack.starts[level, margin + 1]:
            at, floor = tree, nodes[tree].best - stack.slack[level, margin]
            while nodes[at].feature != LEAF and menu.ordered[nodes[at].feature]:
                feature, cut, right = nodes[at].feature, nodes[at].cut, right_child(nodes, at)
                if nodes[right].best < floor:
                    span[feature, HIGH], at = min(span[feature, HIGH], cut), at + 1
                elif nodes[at + 1].best < floor:
                    span[feature, LOW], at = max(span[feature, LOW], cut + 1), right
                else:
                    break
                if span[feature, LOW] > span[feature, HIGH]:
                    return False, True
                narrowed = True
            tree += nodes[tree].span
    return True, narrowed


@step
def anchor_looks_met(trees: Trees, menu: Menu, quest: Quest, level: int) -> bool:
    """Whether the anchor's leaves give every margin what it needs, up to rounding."""
    stack, anchor, span = quest.stack, quest.anchor, quest.spans[level]
    nodes = stack.nodes
    for margin in range(stack.slack.shape[1]):
        slack, tree = stack.slack[level, margin], stack.starts[level, margin]
        while tree < stack.starts[level, margin + 1]:
            at = tree
            while nodes[at].feature != LEAF:
                left, _ = sides(trees, menu, span, nodes[at], anchor[nodes[at].feature])
                at = at + 1 if left else right_child(nodes, at)
            slack -= nodes[tree].best - nodes[at].best
            if slack < 0:
                return False
            tree += nodes[tree].span
    return True
