"""Looks for prices that lower the bound, and for where to branch. Neither can change an answer.

Subgradient steps with momentum raise the prices of the claims that the features break, and lower
those of the claims that are kept for nothing. A frame starts from the prices of the frame above.
"""

import math

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.boxes import copy_first, copy_words
from whycert.trees.model.arrays import HIGH, LEAF, LOW, Floats, Ints, Trees
from whycert.trees.search.nearest.candidates import Candidates, is_allowed
from whycert.trees.search.nearest.lagrangian import bound, weigh_leaves
from whycert.trees.search.nearest.literals import (
    ABOVE,
    BELOW,
    NO_SLOT,
    NOWHERE,
    SHELVES,
    SLOTS,
    SPLITS,
    TREES,
    Ledger,
)
from whycert.trees.search.nearest.propagation import (
    FOREST,
    NO_OPTION,
    RATE,
    SPARE,
    WEIGHTS,
    Quest,
    shortfall,
)

_MOMENTUM = 0.7
_SLOWING = 0.87  # of the pace, after a step that does not lower the bound
_OVERSHOOT = 0.01  # a step aims this share of the anchor's lack below zero
_RATE_SCALE = 4.0  # the rate is shared by all features, so it moves faster than a price
_LEAST_RATE = 1e-30  # so that an infinite cost stays infinite
_PROGRESS = 0.6  # the steps go on while each run of them lowers the bound by this factor
_MOST_TURNS, _MOST_WORK = 200, 4_000_000
_CATEGORY_DOUBT = 100.0
_MEMORY = 0.9  # of the shares


@subroutine
def _mark_claims(ledger: Ledger) -> None:
    """Mark the claims that each tree's best leaf implies, and add up each margin.

    The paths take turns in queues, which spares the processor a guess at each split.
    """
    entries, roots, claimed, looser = ledger.entries, ledger.roots, ledger.claimed, ledger.looser
    splits, claims = ledger.queue, ledger.queue[len(ledger.splits) :]
    tree = count = 0
    for margin, slack in enumerate(ledger.slack):
        done = end = loss = 0
        while tree < ledger.counts[TREES] and roots[tree].margin == margin:
            splits[end], end, tree = roots[tree].node, end + 1, tree + 1
        while done < end:
            entry, done = entries[splits[np.uint64(done)]], done + 1
            claims[np.uint64(count)], count = 2 * entry.slot + entry.takes_above, count + 1
            at = splits[np.uint64(end)] = entry.above if entry.takes_above else entry.below
            end, loss = end + (entries[at].below != NOWHERE), loss + entries[at].loss
        ledger.left_over[margin] = slack - loss
    done = 0
    while done < count:
        claim, done = claims[np.uint64(done)], done + 1
        side, slot = np.uint64(claim & 1), np.uint64(claim >> 1)
        is_new, claimed[side, slot] = claimed[side, slot] == 0, 1.0
        claims[np.uint64(count)] = 2 * looser[side, slot] + (claim & 1)
        count += is_new & (looser[side, slot] != NO_SLOT)
    claimed[BELOW, NO_SLOT] = claimed[ABOVE, NO_SLOT] = 0.0


@subroutine
def _take_step(
    candidates: Candidates, ledger: Ledger, gap: float, overspent: float, turn: int
) -> float:
    """Take Polyak's step towards a bound that is lower by `gap`. Return what the rate gains."""
    above, shares, slots = ledger.above, ledger.shares, ledger.counts[SLOTS]
    for shelf in ledger.shelves[: ledger.counts[SHELVES]]:
        for slot in range(shelf.first, shelf.stop):
            above[slot] = slot < shelf.picked
        if not candidates.ordered[
            shelf.feature
        ]:  # Its near sides claim nothing, so their prices stay 0.
            for slot in range(shelf.first, shelf.stop):
                ledger.claimed[BELOW, slot] = 0.0
    news = max(1 - _MEMORY, 1 / (turn + 1))
    for slot in range(slots):
        shares[slot] += news * (above[slot] - shares[slot])
    length = 0  # A sum of whole numbers can use vector lanes.
    for side in range(2):
        claimed, heading, prices = ledger.claimed[side], ledger.heading[side], ledger.prices[side]
        for slot in range(slots):
            is_kept = above[slot] if side == ABOVE else 1 - above[slot]
            way = claimed[slot] - is_kept + _MOMENTUM * heading[slot]
            way = way if (prices[slot] > 0) | (way > 0) else 0.0
            heading[slot], claimed[slot] = way, 0.0
            length += np.int32(256 * way * way)  # type: ignore[assignment]
    stride = gap / max(length / 256 + (_RATE_SCALE * overspent) ** 2, 1.0)
    for side in range(2):
        heading, prices = ledger.heading[side], ledger.prices[side]
        for slot in range(slots):
            moved = prices[slot] + stride * heading[slot]
            prices[slot] = moved if moved > 0 else 0.0
    return stride * _RATE_SCALE**2 * overspent


@subroutine
def _shift_weights(weights: Floats, left_over: Floats, lack: float, pace: float) -> None:
    """Move weight to the margins that are behind."""
    total = mean = spread = 0.0
    for margin, left in enumerate(left_over):
        mean += weights[margin] * left
    for left in left_over:
        spread = max(spread, abs(left - mean))
    for margin, left in enumerate(left_over):
        weights[margin] *= 1 - pace * (left - mean) / (2 * spread + lack / 2)
        weights[margin] = max(weights[margin], 0.01)
        total += weights[margin]
    for margin in range(len(weights)):
        weights[margin] /= total


@inlined
def _fill_picked(ledger: Ledger, anchor: Ints, choice: Ints) -> None:
    copy_words(anchor, choice)
    for shelf in ledger.shelves[: ledger.counts[SHELVES]]:
        if shelf.picked > shelf.first:
            choice[shelf.feature] = max(choice[shelf.feature], ledger.cuts[shelf.picked - 1] + 1)
        if shelf.picked < shelf.stop:
            choice[shelf.feature] = min(choice[shelf.feature], ledger.cuts[shelf.picked])


@subroutine
def haggle(
    trees: Trees,
    candidates: Candidates,
    quest: Quest,
    ledger: Ledger,
    level: int,
    spare: float,
    lack: float,
) -> tuple[float, bool]:
    """Lower the bound for as long as that pays, given what the anchor lacks.

    Returns the bound, and whether the quest's `choice` is now one that may meet the goal.
    """
    rates, kept, slots = quest.rates[level], quest.rates[FOREST], ledger.counts[SLOTS]
    run = 3 + 0.6 * math.sqrt(ledger.counts[SHELVES])
    if 0 < rates[SPARE] < np.inf:
        rates[RATE] = max(rates[RATE] * (spare / rates[SPARE]), _LEAST_RATE)
    else:
        rates[RATE] = lack if spare < np.inf else _LEAST_RATE
        run *= 1.4 if rates[SPARE] == 0 else 1.0  # There are no prices to start from.
    rates[SPARE] = spare
    weigh_leaves(quest, ledger, level)
    least, earlier, pace, overspent, is_hopeful = np.inf, np.inf, 1.0, 0.0, False
    for turn in range(min(_MOST_TURNS, 1 + _MOST_WORK // ledger.counts[SPLITS])):
        most, spent = bound(quest, ledger, level)
        if most < 0:
            return most, False
        if most < least or not turn:
            least = most
            copy_first(rates, kept, len(rates))
            for side in range(2):
                copy_first(ledger.prices[side], ledger.kept[side], slots)
        else:
            pace *= _SLOWING
        if 0.5 <= spent < 1:
            _fill_picked(ledger, quest.anchor, quest.choice)
            is_hopeful = shortfall(trees, candidates, quest, level, quest.choice) == 0
            is_hopeful = is_hopeful and is_allowed(candidates, quest.choice)
        if is_hopeful or (turn % int(run) == 0 and least > _PROGRESS * earlier):
            break
        earlier = least if turn % int(run) == 0 else earlier
        overspent = (spent - 1 if spare < np.inf else 0.0) + _MOMENTUM * overspent
        _mark_claims(ledger)
        rise = _take_step(candidates, ledger, pace * (most + _OVERSHOOT * lack), overspent, turn)
        rates[RATE] = max(rates[RATE] + rise, _LEAST_RATE)
        if len(ledger.slack) > 1:
            _shift_weights(rates[WEIGHTS:], ledger.left_over, lack, pace)
            weigh_leaves(quest, ledger, level)
    copy_first(kept, rates, len(rates))
    for side in range(2):
        copy_first(ledger.kept[side], ledger.prices[side], slots)
    if len(ledger.slack) > 1:
        weigh_leaves(quest, ledger, level)
    return bound(quest, ledger, level)[0], is_hopeful


@inlined
def _doubt(candidates: Candidates, ledger: Ledger, domains: Ints, feature: int, slot: int) -> float:
    share, paid = ledger.shares[slot], ledger.prices[BELOW, slot] + ledger.prices[ABOVE, slot]
    cuts_span = domains[feature, LOW] <= ledger.cuts[slot] < domains[feature, HIGH]
    # A late category seems to keep the claims of all earlier ones, so that picking it is a doubt.
    wavering = share * (1 - share) if candidates.ordered[feature] else _CATEGORY_DOUBT * share
    return (wavering + 1e-3) * (paid + 1.0) if cuts_span else 0.0


@subroutine
def choose_cut(candidates: Candidates, ledger: Ledger, domains: Ints) -> tuple[int, int, bool]:
    """The feature that wavered most on dear claims, its middle cut, and whether below is likelier.

    The cut is NO_OPTION if no slot cuts the span.
    """
    chosen, greatest = 0, 0.0
    for at, shelf in enumerate(ledger.shelves[: ledger.counts[SHELVES]]):
        doubt = 0.0
        for slot in range(shelf.first, shelf.stop):
            doubt += _doubt(candidates, ledger, domains, shelf.feature, slot)
        if doubt > greatest:
            chosen, greatest = at, doubt
    if greatest > 0:
        shelf, doubt = ledger.shelves[chosen], 0.0
        for slot in range(shelf.first, shelf.stop):
            doubt += _doubt(candidates, ledger, domains, shelf.feature, slot)
            if doubt >= greatest / 2:
                return shelf.feature, ledger.cuts[slot], ledger.shares[slot] < 0.5
    return LEAF, NO_OPTION, True
