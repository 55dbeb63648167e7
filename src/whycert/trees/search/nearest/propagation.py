"""Prunes a subproblem's subforest by cost and by slack, and narrows its domains to match.

Invariant: each solution in a level's domains has the same margins in the level's subforest, with
its slack, as in the whole forest. Only paths that no solution takes are dropped or EXCLUDED.

The cheapest assignment takes a split's *near* side. The *crossing* is the cheapest candidate that
takes its far side. A path costs at least what the cheapest assignment would with each feature
moved to its dearest crossing on the path, and is dropped once that reaches the limit.
"""

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.arithmetic import margin_units
from whycert.trees.kernels.boxes import goes_left
from whycert.trees.kernels.status import NEEDS_NODES, OPEN, REFUTED, WORK
from whycert.trees.kernels.subforests import base_slack, right_child, write_split
from whycert.trees.model.arrays import HIGH, LEAF, LOW, Goal, Ints, Record, Trees
from whycert.trees.search.nearest.candidates import (
    NO_CANDIDATE,
    Candidates,
    clamped,
    cost_and_changes,
    last_up_to,
    propagate_links,
    raised_cost,
)
from whycert.trees.search.nearest.stack import EXCLUDED, FOREST, HEADROOM, MARGINS, ROOT, CostStack

_NO_NODE = -1

# Where the depth-first copy of a tree stands: the next node to read, the next place to write, the
# number of open splits, and the cost and number of changes that the path needs.
Cursor = tuple[int, int, int, float, int]


@subroutine
def scan_for_crossing(
    trees: Trees, candidates: Candidates, domains: Ints, split: Record, cheapest: int
) -> tuple[bool, int]:
    """Whether the near side is the left, and the crossing, for a split that is on cells."""
    cells, costs, crossing = candidates.cells, candidates.costs, NO_CANDIDATE
    left = goes_left(trees, split, cells[cheapest])
    for candidate in range(cheapest + 1, domains[split.feature, HIGH] + 1):
        if goes_left(trees, split, cells[candidate]) != left:
            crossing = candidate
            break
    for candidate in range(cheapest - 1, domains[split.feature, LOW] - 1, -1):
        if goes_left(trees, split, cells[candidate]) != left:
            if crossing == NO_CANDIDATE or costs[candidate] < costs[crossing]:
                crossing = candidate
            break
    return left, crossing


@inlined
def crossing_of(
    trees: Trees, candidates: Candidates, domains: Ints, split: Record, cheapest: int
) -> tuple[bool, int]:
    """Whether the near side is the left, and the crossing, for any split of a subforest."""
    feature, cut = split.feature, split.cut
    if not candidates.ordered[feature]:
        return scan_for_crossing(trees, candidates, domains, split, cheapest)
    if cheapest <= cut:
        return True, cut + 1 if cut < domains[feature, HIGH] else NO_CANDIDATE
    return False, cut if cut >= domains[feature, LOW] else NO_CANDIDATE


@inlined
def _copy_leaf(stack: CostStack, value: int, end: int, depth: int) -> Cursor:
    """Write a leaf, finish the splits that it completes, and go on to the next right child."""
    nodes, path = stack.nodes, stack.path
    nodes[end].feature, nodes[end].size, nodes[end].best = LEAF, 1, value
    end += 1
    while depth and path[depth - 1].right == _NO_NODE:
        depth, at = depth - 1, path[depth - 1].copy
        split, left, right = nodes[at], nodes[at + 1], nodes[right_child(nodes, at)]
        stack.required[split.feature] = path[depth].required
        if end == at + 3 and left.best == right.best:  # Two equal leaves become one.
            split.feature, end = LEAF, at + 1
        split.size, split.best = end - at, max(left.best, right.best)
    if not depth:
        return _NO_NODE, end, depth, 0.0, 0
    parent = path[depth - 1]
    at, parent.right = parent.right, _NO_NODE
    stack.required[nodes[parent.copy].feature] = parent.right_required
    return at, end, depth, parent.cost, parent.changes


@inlined
def _copy_split(
    trees: Trees,
    candidates: Candidates,
    stack: CostStack,
    domains: Ints,
    split: Record,
    right: int,
    limit: float,
    cursor: Cursor,
) -> tuple[Cursor, float]:
    """Copy a split if the path can afford its far side, or else skip to its near child.

    The cursor comes in at the left child. Also returns the cost of a side that the limit cut off.
    """
    (left, end, depth, cost, changes), feature, costs = cursor, split.feature, candidates.costs
    near_left, crossing = crossing_of(trees, candidates, domains, split, stack.cheapest[feature])
    if not candidates.ordered[feature]:
        stack.state[WORK] += (domains[feature, HIGH] - domains[feature, LOW]) // 8
    skipped = left if near_left else right, end, depth, cost, changes
    if crossing == NO_CANDIDATE:
        return skipped, np.inf
    before = stack.required[feature]
    crossing = before if costs[crossing] < costs[before] else crossing
    far_cost = raised_cost(candidates, cost, costs[before], costs[crossing])
    far_changes = changes + (before == candidates.originals[feature])
    if far_cost >= limit:
        return skipped, far_cost
    if far_changes > candidates.max_changes:
        return skipped, np.inf
    copy, opened = stack.nodes[end], stack.path[depth]
    write_split(copy, split)
    copy.left_multiplier, copy.right_multiplier = split.left_multiplier, split.right_multiplier
    opened.copy, opened.required, opened.right = end, before, right
    if near_left:
        opened.right_required, opened.cost, opened.changes = crossing, far_cost, far_changes
    else:
        opened.right_required, opened.cost, opened.changes = before, cost, changes
        stack.required[feature], cost, changes = crossing, far_cost, far_changes
    return (left, end + 1, depth + 1, cost, changes), np.inf


@subroutine
def _find_cheapest(candidates: Candidates, stack: CostStack, domains: Ints) -> tuple[float, int]:
    """Set the cheapest assignment. Return its cost, infinite if none is allowed, and changes."""
    if not propagate_links(candidates, domains):
        return np.inf, 0
    for feature, original in enumerate(candidates.originals):
        stack.cheapest[feature] = stack.required[feature] = clamped(domains, feature, original)
    stack.state[WORK] += len(domains) // 3 + 8
    cost, changes = cost_and_changes(candidates, stack.cheapest)
    return cost if changes <= candidates.max_changes else np.inf, changes


@subroutine
def _load(trees: Trees, goal: Goal, candidates: Candidates, stack: CostStack) -> int:
    """Make the ROOT's subforest from the whole forest. A constant tree joins the slack."""
    nodes, domains, limit, winner = stack.nodes, stack.domains[ROOT], stack.round.limit, goal.winner
    stack.round.frontier = stack.multipliers[ROOT, HEADROOM] = 0.0
    least_cost, least_changes = _find_cheapest(candidates, stack, domains)
    if least_cost >= limit:
        return REFUTED
    end, frontier = 0, np.inf
    for margin, loser in enumerate(goal.losers):
        slack, stack.starts[ROOT, margin] = base_slack(trees, winner, loser), end
        stack.multipliers[ROOT, MARGINS + margin] = 1 / len(goal.losers)
        for tree, at in enumerate(trees.roots):
            root, depth, cost, changes, work = end, 0, least_cost, least_changes, 0
            is_scored = trees.scored[tree, winner] or trees.scored[tree, loser]
            while at != _NO_NODE:
                if end == len(nodes):
                    return NEEDS_NODES
                node, value, work = trees.nodes[at], 0, work + 1
                if node.feature == LEAF or not is_scored:
                    if is_scored:
                        scores = trees.scores[node.leaf]
                        value = margin_units(trees, scores[winner], scores[loser])
                    at, end, depth, cost, changes = _copy_leaf(stack, value, end, depth)
                    continue
                split, cursor = nodes[end], (node.left, end, depth, cost, changes)
                write_split(split, node)
                split.left_multiplier = split.right_multiplier = 0.0
                if candidates.ordered[node.feature]:
                    split.cut = last_up_to(candidates, node.feature, node.cut)
                (at, end, depth, cost, changes), cut_off = _copy_split(
                    trees, candidates, stack, domains, split, node.right, limit, cursor
                )
                frontier = min(frontier, cut_off)
            stack.state[WORK] += work
            slack, end = slack + nodes[root].best, root if nodes[root].feature == LEAF else end
        stack.round.frontier, stack.slack[ROOT, margin] = frontier, slack
        if slack < 0:
            return REFUTED
    stack.starts[ROOT, len(goal.losers)] = end
    return OPEN


@subroutine
def _prune(trees: Trees, candidates: Candidates, stack: CostStack, source: int, level: int) -> int:
    """Make a level's subforest from its parent's, or in place from its own.

    A subtree is EXCLUDED when even its best leaf loses more than the slack.
    """
    nodes, starts, margins = stack.nodes, stack.starts, stack.slack.shape[1]
    tree, domains, limit = starts[source, 0], stack.domains[level], stack.round.limit
    end = tree if source == level else starts[source, margins]
    if source != level and end + (end - tree) > len(nodes):
        return NEEDS_NODES
    least_cost, least_changes = _find_cheapest(candidates, stack, domains)
    if least_cost >= limit:
        return REFUTED
    for margin in range(margins):
        stop, slack = starts[source, margin + 1], stack.slack[source, margin]
        starts[level, margin] = end
        while tree < stop:
            root, depth, cost, changes, work = end, 0, least_cost, least_changes, 0
            at, tree, slack = tree, tree + nodes[tree].size, slack - nodes[tree].best
            least = max(-slack, EXCLUDED + 1)  # that the tree must give
            while at != _NO_NODE:
                node, work = nodes[at], work + 1
                if node.best < least or node.feature == LEAF:
                    value = EXCLUDED if node.best < least else node.best
                    at, end, depth, cost, changes = _copy_leaf(stack, value, end, depth)
                    continue
                cursor, right = (at + 1, end, depth, cost, changes), right_child(nodes, at)
                (at, end, depth, cost, changes), _ = _copy_split(
                    trees, candidates, stack, domains, node, right, limit, cursor
                )
            stack.state[WORK] += work
            if nodes[root].best < least:
                return REFUTED
            slack, end = slack + nodes[root].best, root if nodes[root].feature == LEAF else end
        stack.slack[level, margin] = slack
    starts[level, margins] = end
    return OPEN


@subroutine
def _narrow(candidates: Candidates, stack: CostStack, level: int) -> tuple[int, bool]:
    """Narrow the domains wherever the slack leaves a tree only one way down from its root.

    Returns OPEN or REFUTED, and whether the subforest needs pruning again.
    """
    nodes, narrowed = stack.nodes, False
    for margin, slack in enumerate(stack.slack[level]):
        tree = stack.starts[level, margin]
        while tree < stack.starts[level, margin + 1]:
            at, least = tree, max(nodes[tree].best - slack, EXCLUDED + 1)
            while nodes[at].feature != LEAF and candidates.ordered[nodes[at].feature]:
                domain, cut = stack.domains[level, nodes[at].feature], nodes[at].cut
                if nodes[right_child(nodes, at)].best < least:
                    domain[HIGH], at = min(domain[HIGH], cut), at + 1
                elif nodes[at + 1].best < least:
                    domain[LOW], at = max(domain[LOW], cut + 1), right_child(nodes, at)
                else:
                    break
                if domain[LOW] > domain[HIGH]:
                    return REFUTED, False
                narrowed = True
            tree += nodes[tree].size
    return OPEN, narrowed


@subroutine
def propagate(trees: Trees, goal: Goal, candidates: Candidates, stack: CostStack) -> int:
    """Prune and narrow the top level to a fixed point. Return OPEN, REFUTED or NEEDS_NODES."""
    source, level, status, narrowed = stack.round.source, stack.round.top, OPEN, True
    while narrowed:
        if source == FOREST:
            status = _load(trees, goal, candidates, stack)
        else:
            status = _prune(trees, candidates, stack, source, level)
        if status != OPEN:
            break
        source, (status, narrowed) = level, _narrow(candidates, stack, level)
    return status


@subroutine
def deficit_of(
    trees: Trees, candidates: Candidates, stack: CostStack, level: int, trial: Ints
) -> int:
    """The most that any margin lacks at an assignment. It can be a solution only if this is 0."""
    nodes, most, work = stack.nodes, 0, 0
    for margin, slack in enumerate(stack.slack[level]):
        tree, deficit = stack.starts[level, margin], -slack
        while tree < stack.starts[level, margin + 1]:
            at = tree
            while nodes[at].feature != LEAF:
                node, candidate = nodes[at], trial[nodes[at].feature]
                if candidates.ordered[node.feature]:
                    left = candidate <= node.cut
                else:
                    left = goes_left(trees, node, candidates.cells[candidate])
                at, work = at + 1 if left else right_child(nodes, at), work + 1
            leaf = nodes[at].best
            deficit += slack + 1 if leaf == EXCLUDED else nodes[tree].best - leaf
            tree += nodes[tree].size
        most = max(most, deficit)
    stack.state[WORK] += work // 2 + len(trial) // 8
    return most
