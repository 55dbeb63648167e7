"""Indexes a subforest's literals for the Lagrangian bound. `dual.py` defines the terms."""

import math

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.status import WORK
from whycert.trees.kernels.subforests import right_child
from whycert.trees.model.arrays import LEAF, LOW, Floats, Records, Trees
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.dual import ABOVE, BELOW, NO_VAR, NOWHERE, Dual
from whycert.trees.search.nearest.propagation import scan_for_crossing
from whycert.trees.search.nearest.stack import EXCLUDED, CostStack


@inlined
def _loss(best: int, leaf: int, slack: int) -> int:
    """A leaf's loss. No solution reaches an excluded one, so any finite loss will do for that."""
    return 4 * (slack + 1) if leaf == EXCLUDED else best - leaf


@inlined
def _note_cut(dual: Dual, feature: int, cut: int) -> None:
    own = dual.features[feature]
    own.low, own.high = min(own.low, cut), max(own.high, cut)


@inlined
def _fold_stump(dual: Dual, nodes: Records, root: int, slack: int) -> int:
    """Add a stump's gain to its cut. Return the bits that are set in its losses."""
    stump = nodes[root]
    below, above = (
        _loss(stump.best, nodes[root + 1].best, slack),
        _loss(stump.best, nodes[root + 2].best, slack),
    )
    dual.stump_gains[stump.cut] += below - above
    dual.counts.stumps_loss += below
    dual.counts.stumps_size += below + above
    _note_cut(dual, stump.feature, stump.cut)
    return 0 if min(nodes[root + 1].best, nodes[root + 2].best) == EXCLUDED else below | above


@inlined
def _list_tree(
    trees: Trees, candidates: Candidates, stack: CostStack, dual: Dual, root: int, margin: int
) -> int:
    """List a tree and its splits, and count it at each cut. Return the bits set in its losses.

    For now, a split's `var` holds its cut.
    """
    nodes, level, counts = stack.nodes, stack.round.top, dual.counts
    domains, start, slack = stack.domains[level], stack.starts[level, 0], stack.slack[level, margin]
    best, splits, count, loss_bits, most = nodes[root].best, counts.splits, counts.trees + 1, 0, 1
    for at in range(root, root + nodes[root].size):
        node, entry = nodes[at], dual.nodes[at - start]
        if node.feature == LEAF:
            entry.below, entry.loss = NOWHERE, _loss(best, node.best, slack)
            loss = 0 if node.best == EXCLUDED else best - node.best
            loss_bits, most = loss_bits | loss, max(most, loss)
            continue
        dual.splits[splits], splits, cut = at - start, splits + 1, node.cut
        entry.below, entry.above = at + 1 - start, right_child(nodes, at) - start
        if not candidates.ordered[node.feature]:
            # Candidates go to either side in any order. If the cheapest is the first, the far
            # side still implies "the crossing or above". The near side implies nothing.
            cheapest = stack.cheapest[node.feature]
            near_left, crossing = scan_for_crossing(trees, candidates, domains, node, cheapest)
            if not near_left:
                entry.below, entry.above = entry.above, entry.below
            cut = crossing - 1 if cheapest == domains[node.feature, LOW] else NOWHERE
            node.left_multiplier = node.right_multiplier = 0.0
            stack.state[WORK] += abs(crossing - cheapest) // 8
        entry.end, entry.var, entry.loss, entry.is_top = at + node.size - start, cut, 0.0, False
        if cut != NOWHERE and dual.stamps[cut] != count:
            dual.buckets[cut], dual.stamps[cut] = dual.buckets[cut] + 1, count
            _note_cut(dual, node.feature, cut)
    tree, counts.splits, counts.trees = dual.trees[count - 1], splits, count
    tree.root, tree.margin, tree.latest_var = root - start, margin, NO_VAR
    tree.step_scale = math.sqrt(most)
    return loss_bits


@subroutine
def _list_nodes(
    trees: Trees, candidates: Candidates, stack: CostStack, dual: Dual, level: int
) -> None:
    """List the trees, and fold the stumps into their cuts."""
    nodes, counts, may_fold = stack.nodes, dual.counts, len(dual.slack) == 1
    for feature in dual.features:
        feature.low, feature.high, feature.latest_split = NOWHERE, -1, NOWHERE
    counts.splits = counts.trees = stumps = 0
    counts.stumps_loss = counts.stumps_size = 0.0
    for margin, slack in enumerate(stack.slack[level]):
        root, loss_bits = stack.starts[level, margin], 0
        while root < stack.starts[level, margin + 1]:
            if nodes[root].size == 3 and may_fold and candidates.ordered[nodes[root].feature]:
                loss_bits, stumps = loss_bits | _fold_stump(dual, nodes, root, slack), stumps + 1
            else:
                loss_bits |= _list_tree(trees, candidates, stack, dual, root, margin)
            root += nodes[root].size
        # A sum of losses is a multiple of the lowest bit set in any, so the slack rounds down to
        # one. That is a whole vote in a fully grown forest.
        dual.slack[margin] = slack - slack % max(loss_bits & -loss_bits, 1)
    stand_in = dual.trees[counts.trees]
    stand_in.latest_var, stand_in.step_scale = NO_VAR, 0.0
    stack.state[WORK] += 8 * counts.splits + 3 * stumps + len(dual.features) // 4


@subroutine
def _number_vars(stack: CostStack, dual: Dual, level: int) -> None:
    """Sort the splits into blocks by counting, and find the literals on the way to each."""
    entries, buckets, var, blocks = dual.nodes, dual.buckets, NO_VAR + 1, 0
    for at, feature in enumerate(dual.features):
        if feature.low <= feature.high:
            block = dual.blocks[blocks]
            block.feature, block.first = at, var
            for cut in range(feature.low, feature.high + 1):
                # A cut with only stumps gets the stand-in tree. Any other overwrites this.
                dual.cuts[var], dual.tree_of[var] = cut, dual.counts.trees
                dual.multipliers[BELOW, var] = dual.multipliers[ABOVE, var] = 0.0
                buckets[cut], var = var, var + max(buckets[cut], int(dual.stump_gains[cut] != 0))
            block.stop, blocks = var, blocks + (var > block.first)  # Stumps may cancel.
            stack.state[WORK] += (feature.high - feature.low) // 4
    dual.counts.vars, dual.counts.blocks = var, blocks

    start, tree, trees = stack.starts[level, 0], -1, dual.counts.trees
    for at in dual.splits[: dual.counts.splits]:
        node, entry = stack.nodes[start + at], entries[at]
        tree += tree + 1 < trees and at == dual.trees[tree + 1].root
        cut = entry.var
        entry.var = entry.last_below = entry.last_above = NO_VAR
        if cut == NOWHERE:
            continue
        buckets[cut] += (
            dual.stamps[cut] != -1 - tree
        )  # A tree's splits at one cut share a variable.
        var = entry.var = buckets[cut] - 1
        dual.stamps[cut], dual.tree_of[var], dual.cuts[var] = -1 - tree, tree, cut
        dual.multipliers[BELOW, var] = node.left_multiplier
        dual.multipliers[ABOVE, var] = node.right_multiplier
        feature = dual.features[node.feature]
        ancestor, feature.latest_split = feature.latest_split, at
        while ancestor != NOWHERE and entries[ancestor].end <= at:
            ancestor = entries[ancestor].ancestor
        entry.ancestor = ancestor
        if ancestor != NOWHERE:
            outer = entries[ancestor]
            is_above = (at >= max(outer.below, outer.above)) == (outer.above > outer.below)
            entry.last_below = outer.last_below if is_above else outer.var
            entry.last_above = outer.var if is_above else outer.last_above


@inlined
def _add_subtree(dual: Dual, root: int, below: int, above: int) -> None:
    subtree = dual.subtrees[dual.counts.subtrees]
    subtree.root, subtree.below, subtree.above = root, below, above
    dual.counts.subtrees += 1


@subroutine
def _list_subtrees(candidates: Candidates, stack: CostStack, dual: Dual, level: int) -> None:
    """Move the tops out of the list of splits, and list the subtrees that hang from them."""
    nodes, entries = stack.nodes[stack.starts[level, 0] :], dual.nodes
    splits = tops = dual.counts.subtrees = 0
    for tree in dual.trees[: dual.counts.trees]:
        entries[tree.root].is_top = candidates.ordered[nodes[tree.root].feature]
        if not entries[tree.root].is_top:
            _add_subtree(dual, tree.root, NO_VAR, NO_VAR)
    for at in dual.splits[: dual.counts.splits]:
        entry, feature = entries[at], nodes[at].feature
        if not entry.is_top:
            dual.splits[splits], splits = at, splits + 1
            continue
        dual.tops[tops], tops = at, tops + 1
        dual.multipliers[BELOW, entry.var] = dual.multipliers[ABOVE, entry.var] = 0.0
        entries[entry.below].is_top = nodes[entry.below].feature == feature
        entries[entry.above].is_top = nodes[entry.above].feature == feature
        if not entries[entry.below].is_top:
            _add_subtree(dual, entry.below, entry.var, entry.last_above)
        if not entries[entry.above].is_top:
            _add_subtree(dual, entry.above, entry.last_below, entry.var)
    dual.counts.splits, dual.counts.tops = splits, tops


@inlined
def _least_share(costs: Floats, cheapest: int, low: int, high: int, headroom: float) -> float:
    """The least share of the headroom that a candidate from `low` to `high` uses."""
    extra = costs[min(max(cheapest, low), high)] - costs[cheapest]
    return extra / headroom if low <= high else np.inf


@subroutine
def _link_vars(costs: Floats, stack: CostStack, dual: Dual, headroom: float) -> None:
    """Set the intervals' costs, the implied literals, gains and step scales, and clear the rest."""
    cuts, implied, total, scaled = dual.cuts, dual.implied, 1.0, 0
    for feature in dual.features:
        for cut in range(feature.low, feature.high + 1):
            dual.buckets[cut] = 0
    for block in dual.blocks[: dual.counts.blocks]:
        cheapest = stack.cheapest[block.feature]
        block.cost = _least_share(costs, cheapest, 0, cuts[block.first], headroom)
        for var in range(block.first, block.stop):
            high = cuts[var + 1] if var + 1 < block.stop else NOWHERE
            dual.costs[var] = _least_share(costs, cheapest, cuts[var] + 1, high, headroom)
            tree = dual.trees[dual.tree_of[var]]
            lower = tree.latest_var if tree.latest_var >= block.first else NO_VAR
            implied[BELOW, lower], implied[ABOVE, var], implied[BELOW, var] = var, lower, NO_VAR
            tree.latest_var, dual.step_scales[var] = var, tree.step_scale
            total, scaled = total + tree.step_scale, scaled + (tree.step_scale > 0)
            dual.fixed_gains[var], dual.stump_gains[cuts[var]] = dual.stump_gains[cuts[var]], 0.0
    dual.step_scales[NO_VAR], factor = 0.0, scaled / total  # Their mean becomes 1.
    for var in range(dual.counts.vars):
        dual.step_scales[var] *= factor
    for side in range(2):
        dual.multipliers[side, NO_VAR] = dual.cumulative[side, NO_VAR] = dual.is_above[NO_VAR] = 0.0
        implied[side, NO_VAR] = NO_VAR
        for var in range(dual.counts.vars):
            dual.is_needed[side, var] = dual.direction[side, var] = dual.average[var] = 0.0


@inlined
def index_literals(
    trees: Trees, candidates: Candidates, stack: CostStack, dual: Dual, level: int, headroom: float
) -> None:
    """Set up the dual of a level that has just been propagated."""
    _list_nodes(trees, candidates, stack, dual, level)
    _number_vars(stack, dual, level)
    _list_subtrees(candidates, stack, dual, level)
    _link_vars(candidates.costs, stack, dual, headroom)
