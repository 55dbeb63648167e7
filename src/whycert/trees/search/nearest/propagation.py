"""Prunes a subproblem's subforest by its domains, by cost and by slack.

Invariant: each solution in a level's domains has the same margins in the level's subforest, with
its slack, as in the whole forest. Only paths that no solution takes are dropped or EXCLUDED.

The cheapest assignment on a path takes a split's *near* side. The *crossing* is the cheapest
candidate that takes its far side. A path costs at least what the cheapest assignment would with
each feature moved to its dearest crossing on the path, and is dropped once that reaches the limit.

Invariant: a kept split on an ordered feature cuts what its path leaves of that feature's domain.
"""

import math

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.arithmetic import margin_units
from whycert.trees.kernels.boxes import copy_columns, goes_left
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
_LEAST_NORMAL = 2.0**-126  # of a float32. Below it, a quotient loses more than its share.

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
        stack.path_domains[split.feature, LOW] = path[depth].low
        if end == at + 3 and left.best == right.best:  # Two equal leaves become one.
            split.feature, end = LEAF, at + 1
        split.size, split.best = end - at, max(left.best, right.best)
    if not depth:
        return _NO_NODE, end, depth, 0.0, 0
    parent = path[depth - 1]
    at, parent.right = parent.right, _NO_NODE
    feature = nodes[parent.copy].feature
    stack.required[feature] = parent.right_required
    stack.path_domains[feature, LOW] = parent.right_low
    stack.path_domains[feature, HIGH] = parent.high
    return at, end, depth, parent.cost, parent.changes


@inlined
def _copy_split(
    trees: Trees,
    candidates: Candidates,
    stack: CostStack,
    split: Record,
    right: int,
    limit: float,
    cursor: Cursor,
) -> tuple[Cursor, float]:
    """Copy a split if the path can afford its far side, or else skip to its near child.

    The cursor comes in at the left child. Also returns the cost of a side that the limit cut off.
    """
    (left, end, depth, cost, changes), feature, costs = cursor, split.feature, candidates.costs
    domains, before, ordered = (
        stack.path_domains,
        stack.required[feature],
        candidates.ordered[feature],
    )
    cheapest = before if ordered else stack.cheapest[feature]
    near_left, crossing = crossing_of(trees, candidates, domains, split, cheapest)
    if not ordered:
        stack.state[WORK] += (domains[feature, HIGH] - domains[feature, LOW]) // 8
    skipped = left if near_left else right, end, depth, cost, changes
    if crossing == NO_CANDIDATE:
        return skipped, np.inf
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
    opened.low = opened.right_low = domains[feature, LOW]
    opened.high = domains[feature, HIGH]
    if ordered:
        domains[feature, HIGH], opened.right_low = split.cut, split.cut + 1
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
    copy_columns(domains, stack.path_domains, 2)
    stack.state[WORK] += len(domains) // 3 + 8
    cost, changes = cost_and_changes(candidates, stack.cheapest)
    return cost if changes <= candidates.max_changes else np.inf, changes


@inlined
def _spare_allowance(trees: Trees, sizes: float) -> int:
    """How much of the forest's allowance for rounding a margin can do without.

    `sizes` bounds the total size of the results of its additions and divisions, each of which is
    off by at most half an epsilon of its size. The other half covers the errors' own errors.
    """
    epsilon = 2.0**-23 if trees.float32 else 2.0**-52
    units = (epsilon * sizes + (_LEAST_NORMAL + trees.link_error) * trees.divisor) / trees.unit
    return trees.allowance - (math.ceil(units) + 1) if units + 2 < trees.allowance else 0


@subroutine
def _load(trees: Trees, goal: Goal, candidates: Candidates, stack: CostStack) -> int:
    """Make the ROOT's subforest from the whole forest. A constant tree joins the slack.

    The leaves within the limit keep the sums small, so they round far less than any leaves might.
    """
    nodes, domains, limit, winner = stack.nodes, stack.domains[ROOT], stack.round.limit, goal.winner
    least_cost, least_changes = _find_cheapest(candidates, stack, domains)
    stack.round.frontier, stack.multipliers[ROOT, HEADROOM] = least_cost, 0.0
    if least_cost >= limit:
        return REFUTED
    end, frontier = 0, np.inf
    for margin, loser in enumerate(goal.losers):
        slack, stack.starts[ROOT, margin] = base_slack(trees, winner, loser), end
        stack.multipliers[ROOT, MARGINS + margin] = 1 / len(goal.losers)
        size, sizes = abs(trees.base[winner]) + abs(trees.base[loser]), 0.0  # of the two sums
        for tree, at in enumerate(trees.roots):
            if not (trees.scored[tree, winner] or trees.scored[tree, loser]):
                stack.state[WORK] += 1
                continue
            root, depth, cost, changes, work, largest = end, 0, least_cost, least_changes, 0, 0.0
            while at != _NO_NODE:
                if end == len(nodes):
                    return NEEDS_NODES
                node, work = trees.nodes[at], work + 1
                if node.feature == LEAF:
                    ahead, behind = trees.scores[node.leaf, winner], trees.scores[node.leaf, loser]
                    value = margin_units(trees, ahead, behind)
                    largest = max(largest, abs(ahead) + abs(behind))
                    at, end, depth, cost, changes = _copy_leaf(stack, value, end, depth)
                    continue
                split, cursor = nodes[end], (node.left, end, depth, cost, changes)
                write_split(split, node)
                split.left_multiplier = split.right_multiplier = 0.0
                if candidates.ordered[node.feature]:
                    split.cut = last_up_to(candidates, node.feature, node.cut)
                (at, end, depth, cost, changes), cut_off = _copy_split(
                    trees, candidates, stack, split, node.right, limit, cursor
                )
                frontier = min(frontier, cut_off)
            stack.state[WORK] += work + work // 2  # The whole forest is slower to read.
            slack, end = slack + nodes[root].best, root if nodes[root].feature == LEAF else end
            size += largest
            sizes += size
        slack -= _spare_allowance(trees, sizes + 2 * size)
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
                    trees, candidates, stack, node, right, limit, cursor
                )
            stack.state[WORK] += work
            if nodes[root].best < least:
                return REFUTED
            slack, end = slack + nodes[root].best, root if nodes[root].feature == LEAF else end
        stack.slack[level, margin] = slack
    starts[level, margins] = end
    return OPEN


@inlined
def propagate(trees: Trees, goal: Goal, candidates: Candidates, stack: CostStack) -> int:
    """Make the top level's subforest. Return OPEN, REFUTED or NEEDS_NODES."""
    if stack.round.source == FOREST:
        return _load(trees, goal, candidates, stack)
    return _prune(trees, candidates, stack, stack.round.source, stack.round.top)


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
