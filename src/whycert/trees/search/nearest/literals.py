"""A frame, indexed for the bound by prices.

Each split gets a *slot*. Slots are sorted by cut, and a feature's slots are its *shelf*. Each side
of a slot is a *claim* on the feature: that its option is at most the cut, or above it. A claim
implies its *looser* claim, which is the next one of the same tree, feature and side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, subroutine
from whycert.trees.model.arrays import LEAF, LOW, Floats, Ints, Records, Trees
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.propagation import BARRED, WORK, Quest, right_child, scan

Places = NDArray[np.uint32]  # Numba need not check these for counting from the end.

BELOW, ABOVE = 0, 1  # the sides of a slot
NO_SLOT = 0  # a slot whose prices are always 0
NOWHERE = 2**31 - 1  # in place of a node or a cut

SPLITS, SLOTS, TREES, SHELVES = range(4)  # the places in Ledger.counts

# A node. A leaf has a `loss` against its tree's best, and NOWHERE for `below`. A split has the
# children `below` and `above`, and its subtree stops at `end`. Its `kin` is the nearest split of
# the same feature on the way to it, and its `outer` slots are those of the nearest such claims.
_LINKS = ("below", "above", "end", "kin", "slot", "outer_below", "outer_above")
ENTRY = np.dtype(
    [("worth", "f8"), *[(name, "u4") for name in (*_LINKS, "loss", "takes_above")]], align=True
)

# A tree, with its latest slot while those are linked.
ROOT = np.dtype([(name, "u4") for name in ("node", "margin", "latest")], align=True)

# A feature's slots, from `first` to before `stop`. The option that it `picked` is above the cuts of
# the slots before that one. `cost` is that of the cheapest option below them all.
_ENDS = [(name, "u4") for name in ("feature", "first", "stop", "picked")]
SHELF = np.dtype([("cost", "f8"), ("profit", "f8"), *_ENDS], align=True)

# A feature while slots are handed out: its least and greatest cut, and its latest split.
TALLY = np.dtype([(name, "i4") for name in ("low", "high", "latest")], align=True)


class Ledger(NamedTuple):
    """Scratch space for one frame at a time. Nodes count from the frame's start."""

    counts: Ints
    entries: Records
    splits: Places  # in preorder
    roots: Records
    shelves: Records
    tallies: Records
    places: Ints  # by option: 0 between uses
    queue: Places
    slack: Floats  # by margin
    left_over: Floats  # by margin: of the slack, after the losses of the trees' chosen leaves
    owners: Places  # by slot, from here on: its tree
    cuts: Ints
    costs: Floats  # of the cheapest option from its cut to the next, as a share of what is spare
    above: Floats  # 1 if the feature picked an option above the cut
    shares: Floats  # how often it did so lately
    looser: Places  # by side and slot, from here on
    prices: Floats
    kept: Floats  # the prices that gave the least bound
    dues: Floats  # the sum of the prices of a claim and all looser ones
    claimed: Floats  # 1 if the tree's chosen leaf implies the claim
    heading: Floats


def new_ledger(trees: Trees, candidates: Candidates, margins: int, room: int) -> Ledger:
    """A ledger for any frame of at most `room` nodes."""
    slots, width = room // 2 + 1, len(candidates.originals)
    figures, places = np.empty((13, slots)), np.empty((4, slots), np.uint32)
    return Ledger(
        counts=np.empty(SHELVES + 1, np.int32),
        entries=np.empty(room, ENTRY),
        splits=places[0],
        roots=np.empty(margins * len(trees.roots), ROOT),
        shelves=np.empty(width, SHELF),
        tallies=np.empty(width, TALLY),
        places=np.zeros(len(candidates.costs), np.int32),
        queue=np.empty(4 * slots, np.uint32),
        slack=np.empty(margins),
        left_over=np.empty(margins),
        owners=places[1],
        cuts=np.empty(slots, np.int32),
        costs=figures[0],
        above=figures[1],
        shares=figures[2],
        looser=places[2:],
        prices=figures[3:5],
        kept=figures[5:7],
        dues=figures[7:9],
        claimed=figures[9:11],
        heading=figures[11:],
    )


@subroutine
def enter_nodes(
    trees: Trees, candidates: Candidates, quest: Quest, ledger: Ledger, level: int
) -> None:
    """List the trees and splits of a frame, every split of which cuts its span.

    Also counts the splits at each cut. Until slots are handed out, a split's `slot` holds its cut.
    """
    nodes, domains, start = quest.nodes, quest.spans[level], quest.starts[level, 0]
    for tally in ledger.tallies:
        tally.low, tally.high, tally.latest = NOWHERE, -1, NOWHERE
    count = splits = 0
    for margin in range(len(ledger.slack)):
        next_root, top, losses = quest.starts[level, margin], 0, 0
        for at in range(next_root, quest.starts[level, margin + 1]):
            node, entry = nodes[at], ledger.entries[at - start]
            if at == next_root:
                root, count = ledger.roots[count], count + 1
                root.node, root.margin, root.latest = at - start, margin, NO_SLOT
                next_root, top = at + node.size, node.best
            if node.feature == LEAF:
                entry.below, entry.loss = NOWHERE, top - node.best
                losses |= 0 if node.best == BARRED else top - node.best
                continue
            ledger.splits[splits], splits = at - start, splits + 1
            entry.below, entry.above = at + 1 - start, right_child(nodes, at) - start
            entry.end, entry.slot, entry.loss = at + node.size - start, node.cut, 0
            if not candidates.ordered[node.feature]:
                # Its far side claims an option from the toll on, and its near side claims nothing.
                anchor, node.left_price, node.right_price = quest.anchor[node.feature], 0.0, 0.0
                near_left, toll = scan(trees, candidates, domains, node, anchor)
                if not near_left:
                    entry.below, entry.above = entry.above, entry.below
                entry.slot = toll - 1 if anchor == domains[node.feature, LOW] else NOWHERE
                quest.state[WORK] += abs(toll - anchor) // 8
            if entry.slot != NOWHERE:
                tally = ledger.tallies[node.feature]
                tally.low, tally.high = min(tally.low, entry.slot), max(tally.high, entry.slot)
                ledger.places[entry.slot] += 1
        # Every sum of losses is a multiple of the lowest bit in any, which counts for whole votes.
        slack = quest.slack[level, margin]
        ledger.slack[margin] = slack - slack % max(losses & -losses, 1)
    ledger.counts[SPLITS], ledger.counts[TREES] = splits, count
    quest.state[WORK] += 3 * splits + len(candidates.originals) // 4


@subroutine
def hand_out_slots(quest: Quest, ledger: Ledger, level: int) -> None:
    """Sort the splits by counting, and tie each to the claims on the way to it."""
    entries, places, slot, shelves = ledger.entries, ledger.places, NO_SLOT + 1, 0
    for feature, tally in enumerate(ledger.tallies):
        if tally.low <= tally.high:
            shelf, shelves = ledger.shelves[shelves], shelves + 1
            shelf.feature, shelf.first = feature, slot
            for cut in range(tally.low, tally.high + 1):
                places[cut], slot = slot, slot + places[cut]
            shelf.stop = slot
            quest.state[WORK] += (tally.high - tally.low) // 8
    ledger.counts[SLOTS], ledger.counts[SHELVES] = slot, shelves

    start, tree = quest.starts[level, 0], -1
    for at in ledger.splits[: ledger.counts[SPLITS]]:
        node, entry = quest.nodes[start + at], entries[at]
        tree += tree + 1 < ledger.counts[TREES] and at == ledger.roots[tree + 1].node
        cut = entry.slot
        entry.slot = entry.outer_below = entry.outer_above = NO_SLOT
        if cut == NOWHERE:
            continue
        slot = entry.slot = places[cut]
        places[cut] += 1
        ledger.owners[slot], ledger.cuts[slot] = tree, cut
        ledger.prices[BELOW, slot], ledger.prices[ABOVE, slot] = node.left_price, node.right_price
        tally = ledger.tallies[node.feature]
        kin, tally.latest = tally.latest, at
        while kin != NOWHERE and entries[kin].end <= at:
            kin = entries[kin].kin
        entry.kin = kin
        if kin != NOWHERE:
            outer = entries[kin]
            is_above = (at >= max(outer.below, outer.above)) == (outer.above > outer.below)
            entry.outer_below = outer.outer_below if is_above else outer.slot
            entry.outer_above = outer.slot if is_above else outer.outer_above


@inlined
def _share(candidates: Candidates, anchor: int, low: int, high: int, spare: float) -> float:
    """What the cheapest option from `low` to `high` adds to the anchor, as a share of `spare`."""
    extra = candidates.costs[min(max(anchor, low), high)] - candidates.costs[anchor]
    return extra / spare if low <= high else np.inf


@subroutine
def link_slots(candidates: Candidates, quest: Quest, ledger: Ledger, spare: float) -> None:
    """Give each slot its cost and its looser claims, and clear its figures."""
    cuts, looser = ledger.cuts, ledger.looser
    for shelf in ledger.shelves[: ledger.counts[SHELVES]]:
        anchor, tally = quest.anchor[shelf.feature], ledger.tallies[shelf.feature]
        for cut in range(tally.low, tally.high + 1):
            ledger.places[cut] = 0
        shelf.cost = _share(candidates, anchor, 0, cuts[shelf.first], spare)
        for slot in range(shelf.first, shelf.stop):
            high = cuts[slot + 1] if slot + 1 < shelf.stop else NOWHERE
            ledger.costs[slot] = _share(candidates, anchor, cuts[slot] + 1, high, spare)
            root = ledger.roots[ledger.owners[slot]]
            before, root.latest = root.latest if root.latest >= shelf.first else NO_SLOT, slot
            looser[BELOW, before], looser[ABOVE, slot], looser[BELOW, slot] = slot, before, NO_SLOT
    for side in range(2):
        ledger.prices[side, NO_SLOT] = ledger.dues[side, NO_SLOT] = ledger.above[NO_SLOT] = 0.0
        looser[side, NO_SLOT] = NO_SLOT
        for slot in range(ledger.counts[SLOTS]):
            ledger.claimed[side, slot] = ledger.heading[side, slot] = ledger.shares[slot] = 0.0
