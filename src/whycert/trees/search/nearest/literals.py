"""Indexes a subforest's literals for the Lagrangian bound.

Each cut of a tree has a Boolean *variable*, which says whether its feature's candidate is above it.
Variables are numbered by feature and then by cut, and a feature's variables are its *block*. Each
has two *literals*, BELOW and ABOVE. A block's cuts divide its feature's domain into *intervals*.

A tree's *top* is its root, if that splits an ordered feature, and the splits on the same feature
that follow directly. That feature alone chooses among the *subtrees* that hang from the top. A
tree with no top is one subtree.

Invariant: an assignment satisfies every literal on its path through a tree, and every literal that
those imply. A literal's `implied` one is the next weaker of the same tree, feature and side.
"""

from functools import lru_cache
from threading import get_ident
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.status import WORK
from whycert.trees.kernels.subforests import right_child
from whycert.trees.model.arrays import LEAF, LOW, Floats, Ints, Record, Records, Trees
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.propagation import scan_for_crossing
from whycert.trees.search.nearest.stack import EXCLUDED, CostStack

Indices = NDArray[np.uint32]  # Unsigned, so that Numba need not check for counting from the end.

BELOW, ABOVE = 0, 1
NO_VAR = 0  # a variable whose multipliers are always 0
NOWHERE = 2**31 - 1  # in place of a node or a cut

COUNTS = np.dtype(
    [(name, "i4") for name in ("splits", "tops", "subtrees", "vars", "trees", "blocks")]
)
DUAL_NODE = np.dtype(
    [
        ("reduced", "f8"),  # of the best leaf below it: its value, less the multipliers on the way
        ("loss", "f8"),  # of a leaf, against its tree's best
        *[(name, "u4") for name in ("below", "above")],  # children. A leaf has NOWHERE below.
        ("end", "u4"),  # of the subtree
        ("ancestor", "u4"),  # the nearest one that splits the same feature
        ("var", "u4"),
        *[(name, "u4") for name in ("last_below", "last_above")],  # that feature's, on the way here
        ("takes_above", "u2"),  # whether the way to that best leaf does
        ("is_top", "?"),
    ],
    align=True,
)
TREE = np.dtype([(name, "u4") for name in ("root", "margin", "latest_var")], align=True)
# A subtree is reached exactly when two literals hold: one var's BELOW, and one var's ABOVE.
SUBTREE = np.dtype([(name, "u4") for name in ("root", "below", "above")], align=True)
BLOCK = np.dtype(
    [
        ("cost", "f8"),  # of the interval below all of its cuts, as in `Dual.costs`
        ("best", "f8"),  # the best interval's value, up to a constant
        *[(name, "u4") for name in ("feature", "first", "stop")],  # variables first to stop - 1
        ("chosen", "u4"),  # The best interval is above the cuts of the variables before this one.
    ],
    align=True,
)
# A feature, while its variables are numbered: its least and greatest cut.
FEATURE = np.dtype([(name, "i4") for name in ("low", "high", "latest_split")], align=True)


class Dual(NamedTuple):
    """The Lagrangian dual of one subproblem at a time. Nodes count from the subforest's start."""

    counts: Record
    nodes: Records
    splits: Indices  # of the subtrees, in preorder
    tops: Indices  # the other splits
    subtrees: Records
    trees: Records
    blocks: Records
    features: Records  # scratch space for numbering the variables
    buckets: Ints  # by candidate: for sorting them by counting, and 0 between uses
    stamps: (
        Ints  # by candidate: the last tree that cut there, counting from 1; negated between uses
    )
    queue: Indices
    slack: Floats  # by margin
    slack_left: Floats  # by margin, after the losses of the trees' best leaves
    least_bounds: Floats  # by subgradient step
    tree_of: Indices  # by variable, from here on
    cuts: Ints
    costs: Floats  # of the interval above its cut: its least share of the headroom
    gains: Floats  # what going up past its cut adds to its tree's value, if it is of a top
    is_above: Floats  # 1 if its block's best interval is above its cut
    average: Floats  # of `is_above`, over the steps
    implied: Indices  # by side and variable, from here on
    multipliers: Floats
    cumulative: Floats  # the sum of the multipliers of a literal and of all that it implies
    is_needed: Floats  # 1 if the path to its tree's best leaf implies it
    direction: Floats  # of the last subgradient step


def dual_for(trees: Trees, candidates: Candidates, margins: int, room: int) -> Dual:
    """Arrays for the dual of any subforest of at most `room` nodes, for this thread alone.

    Small ones are kept for later rows, since making them costs more than an easy row's search.
    """
    buckets = 1 << len(candidates.costs).bit_length()  # rounded up, so that it suits most rows
    sizes = len(trees.roots), len(candidates.originals), buckets, margins, room
    return _kept_dual(get_ident(), *sizes) if room <= tuning.FIRST_NODES else _new_dual(*sizes)


@lru_cache(tuning.KEPT_DUALS)
def _kept_dual(thread: int, *sizes: int) -> Dual:
    return _new_dual(*sizes)


def _new_dual(trees: int, width: int, buckets: int, margins: int, room: int) -> Dual:
    most_vars = room // 2 + 1
    floats, indices = np.empty((12, most_vars)), np.empty((5, most_vars), np.uint32)
    return Dual(
        counts=np.empty(1, COUNTS)[0],
        nodes=np.empty(room, DUAL_NODE),
        splits=indices[0],
        tops=indices[4],
        subtrees=np.empty(room, SUBTREE),
        trees=np.empty(margins * trees, TREE),
        blocks=np.empty(width, BLOCK),
        features=np.empty(width, FEATURE),
        buckets=np.zeros(buckets, np.int32),
        stamps=np.zeros(buckets, np.int32),
        queue=np.empty(4 * most_vars, np.uint32),
        slack=np.empty(margins),
        slack_left=np.empty(margins),
        least_bounds=np.empty(tuning.MOST_STEPS),
        tree_of=indices[1],
        cuts=np.empty(most_vars, np.int32),
        costs=floats[0],
        is_above=floats[1],
        average=floats[2],
        implied=indices[2:4],
        gains=floats[5],
        multipliers=floats[3:5],
        cumulative=floats[6:8],
        is_needed=floats[8:10],
        direction=floats[10:],
    )


@subroutine
def _list_nodes(
    trees: Trees, candidates: Candidates, stack: CostStack, dual: Dual, level: int
) -> None:
    """List the trees and splits, and count the trees at each cut. For now, `var` holds the cut."""
    nodes, domains, start = stack.nodes, stack.domains[level], stack.starts[level, 0]
    for feature in dual.features:
        feature.low, feature.high, feature.latest_split = NOWHERE, -1, NOWHERE
    count = splits = 0
    for margin, slack in enumerate(stack.slack[level]):
        next_root, best, loss_bits = stack.starts[level, margin], 0, 0
        for at in range(next_root, stack.starts[level, margin + 1]):
            node, entry = nodes[at], dual.nodes[at - start]
            if at == next_root:
                tree, count = dual.trees[count], count + 1
                tree.root, tree.margin, tree.latest_var = at - start, margin, NO_VAR
                next_root, best = at + node.size, node.best
            if node.feature == LEAF:
                # No solution reaches an excluded leaf, so any finite loss will do.
                entry.loss = 4 * (slack + 1) if node.best == EXCLUDED else best - node.best
                entry.below = NOWHERE
                loss_bits |= 0 if node.best == EXCLUDED else best - node.best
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
                feature = dual.features[node.feature]
                feature.low, feature.high = min(feature.low, cut), max(feature.high, cut)
                dual.buckets[cut], dual.stamps[cut] = dual.buckets[cut] + 1, count
        # A sum of losses is a multiple of the lowest bit set in any, so the slack rounds down to
        # one. That is a whole vote in a fully grown forest.
        dual.slack[margin] = slack - slack % max(loss_bits & -loss_bits, 1)
    dual.counts.splits, dual.counts.trees = splits, count
    stack.state[WORK] += 8 * splits + len(domains) // 4


@subroutine
def _number_vars(stack: CostStack, dual: Dual, level: int) -> None:
    """Sort the splits into blocks by counting, and find the literals on the way to each."""
    entries, buckets, var, blocks = dual.nodes, dual.buckets, NO_VAR + 1, 0
    for at, feature in enumerate(dual.features):
        if feature.low <= feature.high:
            block, blocks = dual.blocks[blocks], blocks + 1
            block.feature, block.first = at, var
            for cut in range(feature.low, feature.high + 1):
                buckets[cut], var = var, var + buckets[cut]
            block.stop = var
            stack.state[WORK] += (feature.high - feature.low) // 8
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
    """Give each interval its cost and each literal the one that it implies, and clear the rest."""
    cuts, implied = dual.cuts, dual.implied
    for block in dual.blocks[: dual.counts.blocks]:
        cheapest, feature = stack.cheapest[block.feature], dual.features[block.feature]
        for cut in range(feature.low, feature.high + 1):
            dual.buckets[cut] = 0
        block.cost = _least_share(costs, cheapest, 0, cuts[block.first], headroom)
        for var in range(block.first, block.stop):
            high = cuts[var + 1] if var + 1 < block.stop else NOWHERE
            dual.costs[var] = _least_share(costs, cheapest, cuts[var] + 1, high, headroom)
            tree = dual.trees[dual.tree_of[var]]
            lower = tree.latest_var if tree.latest_var >= block.first else NO_VAR
            implied[BELOW, lower], implied[ABOVE, var], implied[BELOW, var] = var, lower, NO_VAR
            tree.latest_var = var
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
