"""Frames under a limit on cost: each holds the part of the forest that a span can pay to reach.

A frame has one group of trees for each margin, winner minus loser, end to end in preorder. Leaves
are whole numbers of `Trees.unit`, rounded in the winner's favour. An ordered feature's `cut` is the
last option that goes left.

A split's *near* side is the one that the span's anchor takes. Its far side has a *toll*: the
cheapest option that goes there. A path pays each feature's highest toll, and is cut off once that
reaches the limit.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.arithmetic import margin_units
from whycert.trees.kernels.boxes import goes_left
from whycert.trees.model.arrays import (
    HIGH,
    LEAF,
    LOW,
    SPLIT_FIELDS,
    Floats,
    Goal,
    Ints,
    Longs,
    Record,
    Records,
    Trees,
)
from whycert.trees.search.nearest.candidates import (
    Candidates,
    clamped,
    combined,
    follow_links,
    last_up_to,
    price,
)

NO_OPTION = -1
BARRED = -(2**31) + 1  # the value of a leaf that no wanted choice reaches
FOREST = 0  # the level whose frame is the forest itself
REFUTED, OPEN, NO_ROOM = range(3)

# The places in Quest.state. SOURCE is the frame that the top span has yet to be cut out of.
TOP, SOURCE, WORK, STAGE, IS_READY = range(5)

# The places in Quest.marks. A round looks under LIMIT, and nothing under PROVED meets the goal. No
# path of the forest was cut off for less than FRONTIER, and no choice costs more than DEAREST.
LIMIT, PROVED, FRONTIER, DEAREST = range(4)

# The places in a level of Quest.rates. RATE is the price of all that is SPARE of the limit, and one
# weight for each margin follows.
RATE, SPARE, WEIGHTS = range(3)

# `size` counts a subtree's nodes, and `best` is its greatest leaf. The prices are for `duals.py`.
TWIG = np.dtype(
    [*SPLIT_FIELDS, ("size", "i4"), ("best", "i4"), ("left_price", "f4"), ("right_price", "f4")],
    align=True,
)

# A split on the current path whose sides are both open: its copy, the option that its feature had
# paid for before it, and where and how the right side goes on. `right` is LEAF once it is entered.
FORK = np.dtype(
    [
        *[(name, "i4") for name in ("copy", "paid", "right", "right_paid", "changes")],
        ("cost", "f8"),
    ],
    align=True,
)


class Quest(NamedTuple):
    """Everything that a paused search for cheap choices needs in order to go on."""

    state: Longs
    marks: Floats
    nodes: Records
    roots: Ints  # by margin and tree: where to enter the forest
    spans: Ints  # by level, as are the next three. Level 0 keeps the whole question's.
    starts: Longs  # a margin's trees are nodes[starts[level, margin] : starts[level, margin + 1]]
    slack: Longs  # by margin: how far the trees' best leaves overshoot what is needed
    rates: Floats
    anchor: Ints  # of the top span
    choice: Ints
    paid: Ints  # scratch space, from here on
    point: Ints
    box: Ints
    pending: Ints
    sums: Floats
    forks: Records


@inlined
def right_child(nodes: Records, at: int) -> int:
    """Where a split's right child lies in a frame."""
    return at + 1 + nodes[at + 1].size  # type: ignore[no-any-return]


@subroutine
def get_ready(trees: Trees, goal: Goal, candidates: Candidates, quest: Quest) -> None:
    """Set DEAREST and the roots. A tree that scores neither label is entered at any one leaf."""
    quest.state[IS_READY] = True
    for ends in candidates.domains:
        quest.marks[DEAREST] += max(candidates.costs[ends[LOW]], candidates.costs[ends[HIGH]])
    for margin, loser in enumerate(goal.losers):
        for tree, root in enumerate(trees.roots):
            at, matters = root, trees.scored[tree, goal.winner] or trees.scored[tree, loser]
            while not matters and trees.nodes[at].feature != LEAF:
                at = trees.nodes[at].left
            quest.roots[margin, tree] = at


@subroutine
def scan(
    trees: Trees, candidates: Candidates, domains: Ints, split: Record, start: int
) -> tuple[bool, int]:
    """Whether an option goes left, and the span's cheapest option that goes the other way."""
    left, toll = goes_left(trees, split, candidates.cells[start]), NO_OPTION
    for option in range(start + 1, domains[split.feature, HIGH] + 1):
        if goes_left(trees, split, candidates.cells[option]) != left:
            toll = option
            break
    for option in range(start - 1, domains[split.feature, LOW] - 1, -1):
        if goes_left(trees, split, candidates.cells[option]) != left:
            if toll == NO_OPTION or candidates.costs[option] < candidates.costs[toll]:
                toll = option
            break
    return left, toll


@inlined
def sides(
    trees: Trees, candidates: Candidates, domains: Ints, split: Record, anchor: int
) -> tuple[bool, int]:
    """Whether a frame's split has its near side on the left, and the far side's toll."""
    feature, cut = split.feature, split.cut
    if not candidates.ordered[feature]:
        return scan(trees, candidates, domains, split, anchor)
    if anchor <= cut:
        return True, cut + 1 if cut < domains[feature, HIGH] else NO_OPTION
    return False, cut if cut >= domains[feature, LOW] else NO_OPTION


@inlined
def _write_leaf(copy: Record, value: int) -> None:
    copy.feature, copy.size, copy.best = LEAF, 1, value


@inlined
def _write_split(copy: Record, split: Record, cut: int, left: float, right: float) -> None:
    copy.feature, copy.cut, copy.left_price, copy.right_price = split.feature, cut, left, right
    copy.missing_left, copy.categorical = split.missing_left, split.categorical


@inlined
def _translate(
    trees: Trees, candidates: Candidates, node: Record, winner: int, loser: int, to: Record
) -> None:
    """Write a node of the forest as a frame would hold it."""
    if node.feature == LEAF:
        scores = trees.scores
        _write_leaf(to, margin_units(trees, scores[node.leaf, winner], scores[node.leaf, loser]))
    elif candidates.ordered[node.feature]:
        _write_split(to, node, last_up_to(candidates, node.feature, node.cut), 0.0, 0.0)
    else:
        _write_split(to, node, node.cut, 0.0, 0.0)


@inlined
def _close(nodes: Records, at: int, end: int) -> int:
    """Finish a copied split, as one leaf if its sides are the same leaf. Return where it ends."""
    left, right = nodes[at + 1], nodes[right_child(nodes, at)]
    if end == at + 3 and left.best == right.best:
        _write_leaf(nodes[at], left.best)
        return at + 1
    nodes[at].size, nodes[at].best = end - at, max(left.best, right.best)
    return end


@subroutine
def prune(
    trees: Trees,
    goal: Goal,
    candidates: Candidates,
    quest: Quest,
    source: int,
    level: int,
    limit: float,
) -> int:
    """Copy what a level's span reaches of frame `source` for less than `limit`. Set the anchor.

    A subtree is barred when even its best leaf loses more than the slack, and a constant tree is
    left out. Only the FOREST can give NO_ROOM: the caller makes room for a copy of any other frame.
    """
    domains, anchor, paid, state = quest.spans[level], quest.anchor, quest.paid, quest.state
    nodes, forks, margins, loading = quest.nodes, quest.forks, len(goal.losers), source == FOREST
    if not follow_links(candidates, domains):
        return REFUTED
    for feature, home in enumerate(candidates.originals):
        anchor[feature] = paid[feature] = clamped(domains, feature, home)
    least_cost, least_changes = price(candidates, anchor)
    state[WORK] += len(anchor) // 3 + 8
    if least_cost >= limit or least_changes > candidates.max_changes:
        return REFUTED

    tree = 0 if loading else quest.starts[source, 0]
    end = tree if loading or source == level else quest.starts[source, margins]
    frontier = np.inf
    for margin, loser in enumerate(goal.losers):
        if loading:
            tree, stop, needed = 0, len(trees.roots), (goal.winner > loser) - trees.allowance
            slack = margin_units(trees, trees.base[goal.winner], trees.base[loser]) - needed
        else:
            stop, slack = quest.starts[source, margin + 1], quest.slack[source, margin]
        quest.starts[level, margin] = end
        while tree < stop:
            root, cost, changes, depth, work = end, least_cost, least_changes, 0, 0
            if loading:
                at, floor = quest.roots[margin, tree], BARRED + 1
                tree += 1
            else:
                at, slack = tree, slack - nodes[tree].best
                floor = max(-slack, BARRED + 1)
                tree += nodes[tree].size
            while True:
                work += 1
                if loading:
                    if end == len(nodes):
                        return NO_ROOM
                    node, left, right = nodes[end], trees.nodes[at].left, trees.nodes[at].right
                    _translate(trees, candidates, trees.nodes[at], goal.winner, loser, node)
                else:
                    node, left, right = nodes[at], at + 1, LEAF
                    if node.best < floor:
                        node = nodes[end]
                        _write_leaf(node, BARRED)
                    elif node.feature != LEAF:
                        right = right_child(nodes, at)

                if node.feature == LEAF:
                    _write_leaf(nodes[end], node.best)
                    end += 1
                    while depth and forks[depth - 1].right == LEAF:
                        depth -= 1
                        paid[nodes[forks[depth].copy].feature] = forks[depth].paid
                        end = _close(nodes, forks[depth].copy, end)
                    if not depth:
                        break
                    fork = forks[depth - 1]
                    at, cost, changes = fork.right, fork.cost, fork.changes
                    paid[nodes[fork.copy].feature], fork.right = fork.right_paid, LEAF
                    continue

                feature = node.feature
                near_left, toll = sides(trees, candidates, domains, node, anchor[feature])
                if not candidates.ordered[feature]:
                    work += (domains[feature, HIGH] - domains[feature, LOW]) // 8
                at = left if near_left else right
                if toll == NO_OPTION:
                    continue
                before = paid[feature]
                toll = before if candidates.costs[toll] < candidates.costs[before] else toll
                far_cost = combined(
                    candidates, cost, candidates.costs[before], candidates.costs[toll]
                )
                far_changes = changes + (before == candidates.originals[feature])
                if far_cost >= limit:
                    frontier = min(frontier, far_cost)
                elif far_changes <= candidates.max_changes:
                    _write_split(nodes[end], node, node.cut, node.left_price, node.right_price)
                    fork = forks[depth]
                    fork.copy, fork.paid, fork.right = end, before, right
                    at, end, depth = left, end + 1, depth + 1
                    if near_left:
                        fork.right_paid, fork.cost, fork.changes = toll, far_cost, far_changes
                    else:
                        fork.right_paid, fork.cost, fork.changes = before, cost, changes
                        paid[feature], cost, changes = toll, far_cost, far_changes
            state[WORK] += work
            if nodes[root].best < floor:
                return REFUTED
            slack += nodes[root].best
            end = root if nodes[root].feature == LEAF else end
        if loading:
            quest.marks[FRONTIER] = frontier
        if slack < 0:
            return REFUTED
        quest.slack[level, margin] = slack
    quest.starts[level, margins] = end
    return OPEN


@subroutine
def force(candidates: Candidates, quest: Quest, level: int) -> tuple[int, bool]:
    """Narrow the span wherever a tree can afford only one side of its root.

    Returns OPEN or REFUTED, and whether the span narrowed.
    """
    nodes, domains, narrowed = quest.nodes, quest.spans[level], False
    for margin in range(quest.slack.shape[1]):
        tree = quest.starts[level, margin]
        while tree < quest.starts[level, margin + 1]:
            at, floor = tree, max(nodes[tree].best - quest.slack[level, margin], BARRED + 1)
            while nodes[at].feature != LEAF and candidates.ordered[nodes[at].feature]:
                feature, cut, right = nodes[at].feature, nodes[at].cut, right_child(nodes, at)
                if nodes[right].best < floor:
                    domains[feature, HIGH], at = min(domains[feature, HIGH], cut), at + 1
                elif nodes[at + 1].best < floor:
                    domains[feature, LOW], at = max(domains[feature, LOW], cut + 1), right
                else:
                    break
                if domains[feature, LOW] > domains[feature, HIGH]:
                    return REFUTED, True
                narrowed = True
            tree += nodes[tree].size
    return OPEN, narrowed


@subroutine
def shortfall(trees: Trees, candidates: Candidates, quest: Quest, level: int, choice: Ints) -> int:
    """The most that a margin lacks, up to rounding, at a choice that the level's frame is for."""
    nodes, most, work = quest.nodes, 0, 0
    for margin in range(quest.slack.shape[1]):
        slack, tree = quest.slack[level, margin], quest.starts[level, margin]
        lack = -slack
        while tree < quest.starts[level, margin + 1]:
            at = tree
            while nodes[at].feature != LEAF:
                node, option = nodes[at], choice[nodes[at].feature]
                if candidates.ordered[node.feature]:
                    left = option <= node.cut
                else:
                    left = goes_left(trees, node, candidates.cells[option])
                at, work = at + 1 if left else right_child(nodes, at), work + 1
            lack += slack + 1 if nodes[at].best == BARRED else nodes[tree].best - nodes[at].best
            tree += nodes[tree].size
        most = max(most, lack)
    quest.state[WORK] += work // 2 + len(choice) // 8
    return most
