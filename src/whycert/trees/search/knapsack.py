"""A second bound for additive costs, under which the trees must share what is left to spend.

A frame lets every tree spend it all on its own best leaf. Here, whatever a leaf gains over the
anchor's leaf is credited to the dearest toll on the way to it, unless the tolls on that way have
been credited as much already. A choice then gains at most the credits of the tolls that it pays.
Picking one distance to go in each feature is a knapsack problem, which its Lagrangian dual bounds.
"""

import math
from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, step
from whycert.trees.search.arrays import LEAF, Ints, Record, Records, Trees
from whycert.trees.search.frames import WORK, right_child
from whycert.trees.search.menus import Menu, price
from whycert.trees.search.tolls import NO_OPTION, Quest, sides

BANDS = 16  # Tolls of about the same cost are merged, at the least of their costs.
_MOST_CREDITS = 64  # of one tree
_BISECTIONS = 6
_MUCH_TIGHTER = 0.6  # this bound's slack over the frame's, below which it chooses the branch
NO_OFFER = -1
_SAFETY = 1e-9  # far more than the rounding of a sum of positive floats

# A toll's `way` is twice its feature, plus 1 if it goes up. Its `cost` is beyond the anchor's.
_TOLL_FIELDS = [("cost", "f8"), ("gain", "f8"), ("way", "i4"), ("option", "i4")]
TOLL = np.dtype([*_TOLL_FIELDS, ("node", "i4"), ("rank", "i4")], align=True)


class Ledger(NamedTuple):
    """Scratch space for the bound."""

    waiting: Records  # far sides still to visit, each with its `rank` among its path's tolls
    path: Records
    credits: Records  # of one tree
    booked: Records  # by way and band, over all trees; their gains are 0 between uses
    used: Ints  # by feature: whether it has credits; 0 between uses
    offers: Records  # by feature, then cost: what going so far gains in all


def new_ledger(trees: Trees, width: int) -> Ledger:
    """Room for the bound on any frame of a forest."""
    return Ledger(
        waiting=np.empty(trees.depth + 2, TOLL),
        path=np.empty(trees.depth + 2, TOLL),
        credits=np.empty(_MOST_CREDITS, TOLL),
        booked=np.zeros((2 * width, BANDS), TOLL),
        used=np.zeros(width, np.int32),
        offers=np.empty(2 * width * BANDS, TOLL),
    )


@inlined
def _write_toll(copy: Record, toll: Record, gain: float) -> None:
    copy.way, copy.option, copy.cost, copy.gain = toll.way, toll.option, toll.cost, gain


@inlined
def _book(ledger: Ledger, toll: Record, gain: float, spare: float) -> None:
    entry = ledger.booked[toll.way, min(int(BANDS * math.sqrt(toll.cost / spare)), BANDS - 1)]
    _write_toll(
        entry, toll if entry.gain == 0 or toll.cost < entry.cost else entry, entry.gain + gain
    )
    ledger.used[toll.way // 2] = 1


@inlined
def _credited(ledger: Ledger, count: int, tolls: int) -> float:
    """What a tree has credited to the first tolls of the path."""
    total = 0.0
    for at in range(count):
        credit = ledger.credits[at]
        for rank in range(tolls):
            if ledger.path[rank].way == credit.way and ledger.path[rank].cost >= credit.cost:
                total += credit.gain
                break
    return total


@inlined
def _credit(ledger: Ledger, count: int, tolls: int, gain: float, spare: float) -> int:
    """Credit a gain to the path's dearest toll. Return the tree's new count of credits."""
    dearest = ledger.path[0]
    for rank in range(tolls):
        if ledger.path[rank].cost >= dearest.cost:
            dearest = ledger.path[rank]
    if count == _MOST_CREDITS:
        _book(ledger, dearest, gain, spare)
        return count
    new = ledger.credits[count]
    _write_toll(new, dearest, gain)
    for at in range(count):  # Whoever pays a dearer toll on the same way now gets this credit too.
        old = ledger.credits[at]
        if old.way == new.way and old.cost >= new.cost:
            moved = min(gain, old.gain)
            old.gain, gain = old.gain - moved, gain - moved
    return count + 1


@step
def _credit_margin(
    trees: Trees, menu: Menu, quest: Quest, ledger: Ledger, level: int, margin: int, spare: float
) -> float:
    """Book the credits of one margin's trees. Return what the anchor lacks."""
    stack, span, anchor = quest.stack, quest.spans[level], quest.anchor
    nodes, slack, work = stack.nodes, stack.slack[level, margin], 0
    tree, lack = stack.starts[level, margin], -slack
    while tree < stack.starts[level, margin + 1]:
        at, waiting, tolls, count, own, covered = tree, 0, 0, 0, 0, 0.0
        floor = nodes[tree].best - slack
        while True:
            while nodes[at].feature != LEAF:
                feature, right = nodes[at].feature, right_child(nodes, at)
                near_left, toll = sides(trees, menu, span, nodes[at], anchor[feature])
                at, far_node = (at + 1, right) if near_left else (right, at + 1)
                if toll != NO_OPTION and nodes[far_node].best >= floor:
                    far, waiting = ledger.waiting[waiting], waiting + 1
                    far.way = 2 * feature + (near_left and menu.ordered[feature])
                    far.option, far.node, far.rank = toll, far_node, tolls
                    far.cost = menu.costs[toll] - menu.costs[anchor[feature]]
                work += 1
            if not tolls:
                own = nodes[at].best
            elif nodes[at].best >= floor and nodes[at].best - own > covered:
                count = _credit(ledger, count, tolls, nodes[at].best - own - covered, spare)
            at = LEAF
            while waiting and at == LEAF:
                waiting -= 1
                far = ledger.waiting[waiting]
                if nodes[far.node].best > own:
                    _write_toll(ledger.path[far.rank], far, 0.0)
                    tolls = far.rank + 1
                    covered, work = _credited(ledger, count, tolls), work + 1 + count // 2
                    at = far.node if nodes[far.node].best - own > covered else LEAF
            if at == LEAF:
                break
        for credit in ledger.credits[:count]:
            if credit.gain > 0:
                _book(ledger, credit, credit.gain, spare)
        lack += nodes[tree].best - own
        tree += nodes[tree].span
    stack.state[WORK] += work
    return float(lack)


@step
def _list_offers(ledger: Ledger) -> int:
    """Turn the booked credits into offers, and count them."""
    count = 0
    for feature in range(len(ledger.used)):
        for way in range(2 * feature, 2 * (feature + ledger.used[feature])):
            total = 0.0
            for entry in ledger.booked[way]:
                if entry.gain > 0:
                    total, entry.gain = total + entry.gain, 0.0
                    _write_toll(ledger.offers[count], entry, total)
                    count += 1
        ledger.used[feature] = 0
    return count


@step
def _most_gain(ledger: Ledger, count: int, spare: float, lack: float) -> tuple[float, int]:
    """A bound on what offers within `spare` can gain, and the one that adds most to it.

    Any price on cost gives a bound. Only those under `lack` for all that is spare could refute.
    """
    low, high, bound, chosen = 0.0, lack, np.inf, NO_OFFER
    for _ in range(_BISECTIONS):
        asked = (low + high) / 2
        most, spent, best, its_cost, greatest, top = asked, 0.0, 0.0, 0.0, 0.0, NO_OFFER
        for at in range(count):
            offer = ledger.offers[at]
            profit = offer.gain - asked * (offer.cost / spare)
            if profit > best:
                best, its_cost = profit, offer.cost
            if profit > greatest:
                greatest, top = profit, at
            if at + 1 == count or ledger.offers[at + 1].way // 2 != offer.way // 2:
                most, spent, best, its_cost = most + best, spent + its_cost, 0.0, 0.0
        if most < bound:
            bound, chosen = most, top
        low, high = (asked, high) if spent > spare else (low, asked)
    return bound * (1 + _SAFETY), chosen


@step
def weigh(
    trees: Trees, menu: Menu, quest: Quest, ledger: Ledger, level: int, limit: float
) -> tuple[bool, int, int]:
    """Whether a freshly pruned frame may hold a choice under the limit, and a toll to branch on.

    The toll is a feature and an option. It is NO_OPTION unless this bound is much the tighter.
    """
    slack, spare = quest.stack.slack[level], limit - price(menu, quest.anchor)[0]
    feature, option, tightest = 0, NO_OPTION, _MUCH_TIGHTER
    for margin in range(len(slack) if menu.additive and spare < np.inf else 0):
        lack = _credit_margin(trees, menu, quest, ledger, level, margin, spare)
        count = _list_offers(ledger)
        quest.stack.state[WORK] += 4 * count
        if lack > 0:
            most, offer = _most_gain(ledger, count, spare, lack)
            if most < lack:
                return False, feature, NO_OPTION
            if offer != NO_OFFER and most - lack < tightest * slack[margin]:
                feature, option = ledger.offers[offer].way // 2, ledger.offers[offer].option
                tightest = (most - lack) / slack[margin]
    return True, feature, option
