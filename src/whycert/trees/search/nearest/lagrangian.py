"""The bound by prices, under which the trees must agree on the features and share what is spare.

Each tree takes its best leaf, but pays the price of every claim that the leaf implies. Each feature
picks its best option, and earns the price of every claim that the option keeps, less a *rate* on
its cost. A real choice keeps every claim of its leaves, so any prices and rate of 0 or more bound
its margin. This is the Lagrangian dual. Several margins are added with positive *weights*.
"""

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.model.arrays import HIGH, LOW
from whycert.trees.search.nearest.literals import (
    ABOVE,
    BELOW,
    NO_SLOT,
    SHELVES,
    SLOTS,
    SPLITS,
    TREES,
    Ledger,
)
from whycert.trees.search.nearest.propagation import BARRED, RATE, WEIGHTS, WORK, Quest

_SAFETY = 1e-8  # of the size of the terms: more than rounding can do to a sum of millions


@subroutine
def weigh_leaves(quest: Quest, ledger: Ledger, level: int) -> None:
    """Make each leaf worth its loss, times its margin's weight."""
    nodes, starts = quest.nodes, quest.starts[level]
    for margin in range(len(ledger.slack)):
        weight = quest.rates[level, WEIGHTS + margin]
        for at in range(starts[margin], starts[margin + 1]):
            entry = ledger.entries[np.uint64(at - starts[0])]
            entry.worth = -np.inf if nodes[np.uint64(at)].best == BARRED else -weight * entry.loss
    quest.state[WORK] += ledger.counts[SPLITS] // 3


@inlined
def _due(ledger: Ledger, side: int, slot: int, outer: int) -> float:
    """What a claim adds to the dues of the way to it."""
    return ledger.dues[side, slot] - ledger.dues[side, outer]  # type: ignore[no-any-return]


@inlined
def _pick_leaves(ledger: Ledger) -> float:
    """Work out each subtree's worth after prices, and return the sum for the trees."""
    entries, dues, prices, looser = ledger.entries, ledger.dues, ledger.prices, ledger.looser
    slots = ledger.counts[SLOTS]
    for count in range(NO_SLOT + 1, slots):
        up, down = np.uint64(count), np.uint64(slots - count)
        dues[ABOVE, up] = prices[ABOVE, up] + dues[ABOVE, looser[ABOVE, up]]
        dues[BELOW, down] = prices[BELOW, down] + dues[BELOW, looser[BELOW, down]]
    for split in range(ledger.counts[SPLITS] - 1, -1, -1):
        entry = entries[ledger.splits[np.uint64(split)]]
        below = entries[entry.below].worth - _due(ledger, BELOW, entry.slot, entry.outer_below)
        above = entries[entry.above].worth - _due(ledger, ABOVE, entry.slot, entry.outer_above)
        entry.worth, entry.takes_above = above if above > below else below, above > below
    total = 0.0
    for root in ledger.roots[: ledger.counts[TREES]]:
        total += entries[root.node].worth
    return total


@subroutine
def bound(quest: Quest, ledger: Ledger, level: int) -> tuple[float, float]:
    """A bound on the weighted margins, and the share of what is spare that the features spend."""
    below, above, rate = ledger.prices[BELOW], ledger.prices[ABOVE], quest.rates[level, RATE]
    allowed, leaves = rate, _pick_leaves(ledger)
    for margin, slack in enumerate(ledger.slack):
        allowed += quest.rates[level, WEIGHTS + margin] * slack
    profits, spent, size = 0.0, 0.0, allowed - leaves
    for shelf in ledger.shelves[: ledger.counts[SHELVES]]:
        forgone = earned = 0.0
        best, picked = -rate * shelf.cost, shelf.first
        for slot in range(shelf.first, shelf.stop):
            forgone, earned = forgone + below[slot], earned + above[slot]
            profit = earned - forgone - rate * ledger.costs[slot]
            picked = np.uint32(slot + 1) if profit > best else picked
            best = profit if profit > best else best
        shelf.profit, shelf.picked = best, picked
        profits, size = profits + best + forgone, size + forgone + earned
        spent += shelf.cost if picked == shelf.first else ledger.costs[picked - 1]
    quest.state[WORK] += ledger.counts[SPLITS] + 2 * ledger.counts[TREES] + ledger.counts[SHELVES]
    return allowed + leaves + profits + _SAFETY * size, spent


@subroutine
def bar_losers(quest: Quest, ledger: Ledger, level: int, most: float) -> bool:
    """Bar the subtrees and options that lose more than `most`, the bound that was just worked out.

    The frame also takes the prices. Returns whether the span narrowed.
    """
    entries, nodes, start = ledger.entries, quest.nodes, quest.starts[level, 0]
    # From the root down, a worth becomes the least that will do.
    for root in ledger.roots[: ledger.counts[TREES]]:
        entries[root.node].worth -= most
    for at in ledger.splits[: ledger.counts[SPLITS]]:
        entry, node = entries[at], nodes[start + at]
        node.left_price = ledger.prices[BELOW, entry.slot]
        node.right_price = ledger.prices[ABOVE, entry.slot]
        for side in range(2):
            child = entry.above if side == ABOVE else entry.below
            outer = entry.outer_above if side == ABOVE else entry.outer_below
            least = entry.worth + _due(ledger, side, entry.slot, outer)
            if entries[child].worth < least:
                nodes[start + child].best = BARRED
            entries[child].worth = least

    domains, rate, narrowed = quest.spans[level], quest.rates[level, RATE], False
    for shelf in ledger.shelves[: ledger.counts[SHELVES]]:
        least, net = shelf.profit - most, 0.0
        first = last = shelf.picked
        if -rate * shelf.cost >= least:
            first = shelf.first
        for slot in range(shelf.first, shelf.stop):
            net += ledger.prices[ABOVE, slot] - ledger.prices[BELOW, slot]
            if net - rate * ledger.costs[slot] >= least:
                first, last = min(first, slot + 1), max(last, slot + 1)
        if first > shelf.first:
            domains[shelf.feature, LOW], narrowed = ledger.cuts[first - 1] + 1, True
        if last < shelf.stop:
            domains[shelf.feature, HIGH], narrowed = ledger.cuts[last], True
    quest.state[WORK] += ledger.counts[SPLITS]
    return narrowed
