"""Indexes a subforest's literals for the Lagrangian bound.

Each split has a Boolean *variable*, which says whether its feature's candidate is above its cut.
Variables are numbered by feature and then by cut, and a feature's variables are its *block*. Each
has two *literals*, BELOW and ABOVE. A block's cuts divide its feature's domain into *intervals*.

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
from whycert.trees.search.nearest.stack import EXCLUDED, MARGINS, CostStack

Indices = NDArray[np.uint32]  # Unsigned, so that Numba need not check for counting from the end.

BELOW, ABOVE = 0, 1
NO_VAR = 0  # a variable whose multipliers are always 0
NOWHERE = 2**31 - 1  # in place of a node or a cut

COUNTS = np.dtype([(name, "i4") for name in ("splits", "vars", "trees", "blocks")])
DUAL_NODE = np.dtype(
    [
        ("reduced", "f8"),  # of the best leaf below it: its value, less the multipliers on the way
        *[(name, "u4") for name in ("below", "above")],  # children. A leaf has NOWHERE below.
        ("end", "u4"),  # of the subtree
        ("ancestor", "u4"),  # the nearest one that splits the same feature
        ("var", "u4"),
        *[(name, "u4") for name in ("last_below", "last_above")],  # that feature's, on the way here
        ("loss", "u4"),  # of a leaf, against its tree's best
        ("takes_above", "u4"),  # whether the way to that best leaf does
    ],
    align=True,
)
TREE = np.dtype([(name, "u4") for name in ("root", "margin", "latest_var")], align=True)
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
    splits: Indices  # in preorder
    trees: Records
    blocks: Records
    features: Records  # scratch space for numbering the variables
    buckets: Ints  # by candidate: for sorting them by counting, and 0 between uses
    queue: Indices
    slack: Floats  # by margin
    slack_left: Floats  # by margin, after the losses of the trees' best leaves
    saved_level: Floats  # the level's multipliers that gave the least bound
    tree_of: Indices  # by variable, from here on
    cuts: Ints
    costs: Floats  # of the interval above its cut: its least share of the headroom
    is_above: Floats  # 1 if its block's best interval is above its cut
    average: Floats  # of `is_above`, over recent steps
    implied: Indices  # by side and variable, from here on
    multipliers: Floats
    saved: Floats  # the multipliers that gave the least bound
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
    floats, indices = np.empty((13, most_vars)), np.empty((4, most_vars), np.uint32)
    return Dual(
        counts=np.empty(1, COUNTS)[0],
        nodes=np.empty(room, DUAL_NODE),
        splits=indices[0],
        trees=np.empty(margins * trees, TREE),
        blocks=np.empty(width, BLOCK),
        features=np.empty(width, FEATURE),
        buckets=np.zeros(buckets, np.int32),
        queue=np.empty(4 * most_vars, np.uint32),
        slack=np.empty(margins),
        slack_left=np.empty(margins),
        saved_level=np.empty(MARGINS + margins),
        tree_of=indices[1],
        cuts=np.empty(most_vars, np.int32),
        costs=floats[0],
        is_above=floats[1],
        average=floats[2],
        implied=indices[2:],
        multipliers=floats[3:5],
        saved=floats[5:7],
        cumulative=floats[7:9],
        is_needed=floats[9:11],
        direction=floats[11:],
    )


@subroutine
def _list_nodes(
    trees: Trees, candidates: Candidates, stack: CostStack, dual: Dual, level: int
) -> None:
    """List the trees and splits, and count the splits at each cut. For now, `var` holds the cut."""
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
                entry.below, entry.loss = NOWHERE, best - node.best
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
            entry.end, entry.var, entry.loss = at + node.size - start, cut, 0
            if cut != NOWHERE:
                feature = dual.features[node.feature]
                feature.low, feature.high = min(feature.low, cut), max(feature.high, cut)
                dual.buckets[cut] += 1
        # A sum of losses is a multiple of the lowest bit set in any, so the slack rounds down to
        # one. That is a whole vote in a fully grown forest.
        dual.slack[margin] = slack - slack % max(loss_bits & -loss_bits, 1)
    dual.counts.splits, dual.counts.trees = splits, count
    stack.state[WORK] += 3 * splits + len(domains) // 4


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
        var = entry.var = buckets[cut]
        buckets[cut], dual.tree_of[var], dual.cuts[var] = var + 1, tree, cut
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
    _link_vars(candidates.costs, stack, dual, headroom)
