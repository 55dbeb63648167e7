"""Finds multipliers that make the checker's bound on a box small, and a cut for what is left.

The method is the dual search's block-coordinate descent, with prices for costs and weights for
goals beside it. A *block* is one tree's splits on one feature, which cut its options into *runs*,
and each run has a multiplier. No proof rests on this file: the checker adds every bound up again.
"""

from typing import NamedTuple

import numpy as np

from whycert.checker.refutation import COARSE, MOST_MULTIPLIER, MOST_PRICE, MOST_WEIGHT
from whycert.checker.statement import COST_LIMIT
from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.search.proving import tuning

_LIMIT = float(COST_LIMIT >> COARSE)
_TREE, _FIRST_RUN, _STOP_RUN, _FIRST_RANGE, _STOP_RANGE = range(5)  # of a block
_LEAF, _IS_FIRST = 0, 3  # of a range, around its runs; whether it is its leaf's first in the block
_VALUE, _STRIDE, _SIGN, _BEST = range(4)  # of a weight or price
_TOTAL, _BEFORE, _AFTER = range(3)  # of an option
_REDUCED, _RESTORED, _STAMP, _WEIGHT = range(4)  # of a leaf
_WORST = -1e30


class Relaxation(NamedTuple):
    """A box, laid out for the kernel. Whole numbers in floats are exact at these sizes."""

    margins: Floats  # by leaf
    tree_starts: Longs  # of their leaves
    goals: Longs  # by tree
    needs: Floats  # by goal
    costs: Floats  # by limit and option
    distances: Floats  # by option: they break ties
    option_starts: Longs  # by feature, as is the next
    block_starts: Longs
    blocks: Longs
    ranges: Longs
    run_starts: Longs  # by run: its first option, and its stop
    run_stops: Longs
    multipliers: Floats  # by run: those in use, and the best so far
    factors: Floats  # the goals' weights and then the prices
    point: Longs  # by feature: its best option
    tops: Floats  # by feature: that option's gain
    payments: Floats  # by range: its leaf's, for that feature
    margins_reached: Floats  # by tree: at `point`, and the mean over its promising leaves
    leaves: Floats  # scratch space, from here on
    options: Floats


@inlined
def _gains(own: Relaxation, feature: int) -> float:
    """Total a feature's multipliers at each option, less its costs. Return the greatest."""
    first, stop = own.option_starts[feature], own.option_starts[feature + 1]
    totals, multipliers = own.options[_TOTAL], own.multipliers[0]
    for option in range(first, stop + 1):
        totals[option] = 0.0
    for block in own.blocks[own.block_starts[feature] : own.block_starts[feature + 1]]:
        for run in range(block[_FIRST_RUN], block[_STOP_RUN]):
            totals[own.run_starts[run]] += multipliers[run]
            totals[own.run_stops[run]] -= multipliers[run]
    running, top, chosen = 0.0, _WORST, first
    for option in range(first, stop):
        running += totals[option]
        gain = running
        for line in range(len(own.costs)):
            gain -= own.factors[len(own.needs) + line, _VALUE] * own.costs[line, option]
        totals[option] = gain
        if gain > top or (gain == top and own.distances[option] < own.distances[chosen]):
            top, chosen = gain, option
    own.point[feature] = chosen
    return top


@inlined
def _pay(own: Relaxation, block: Longs) -> float:
    """Shift a block's multipliers to start at 0, and charge its leaves. Return the shift."""
    multipliers, reduced, restored = own.multipliers[0], own.leaves[_REDUCED], own.leaves[_RESTORED]
    shift = -_WORST
    for run in range(block[_FIRST_RUN], block[_STOP_RUN]):
        shift = min(shift, multipliers[run])
    for run in range(block[_FIRST_RUN], block[_STOP_RUN]):
        multipliers[run] = min(multipliers[run] - shift, MOST_MULTIPLIER)
    least, head = 0.0, 0
    for at in range(block[_FIRST_RANGE], block[_STOP_RANGE]):
        leaf = own.ranges[at, _LEAF]
        if own.ranges[at, _IS_FIRST]:
            least, head = -_WORST, at
        for run in range(own.ranges[at, 1], own.ranges[at, 2]):
            least = min(least, multipliers[run])
        own.payments[head], reduced[leaf] = least, restored[leaf] - least
    return shift


@inlined
def _best_leaf(own: Relaxation, tree: int) -> int:
    reduced, best = own.leaves[_REDUCED], own.tree_starts[tree]
    for leaf in range(best + 1, own.tree_starts[tree + 1]):
        best = leaf if reduced[leaf] > reduced[best] else best
    return int(best)


@subroutine
def _slack(own: Relaxation) -> float:
    """The bound, less what the goals need. Below 0, it closes the box."""
    slack = 0.0
    for at in range(len(own.factors)):
        slack += own.factors[at, _VALUE] * (-own.needs[at] if at < len(own.needs) else _LIMIT)
    for top in own.tops:
        slack += top
    for tree in range(len(own.goals)):
        slack += own.leaves[_REDUCED, _best_leaf(own, tree)]
    return slack


@subroutine
def _evaluate(own: Relaxation) -> float:
    """Work out everything from the multipliers, weights and prices. Return the slack."""
    for tree, goal in enumerate(own.goals):
        for leaf in range(own.tree_starts[tree], own.tree_starts[tree + 1]):
            own.leaves[_REDUCED, leaf] = own.factors[goal, _VALUE] * own.margins[leaf]
    for block in own.blocks:
        for at in range(block[_FIRST_RANGE], block[_STOP_RANGE]):
            leaf = own.ranges[at, _LEAF]
            own.leaves[_RESTORED, leaf] = own.leaves[_REDUCED, leaf]
        _pay(own, block)
    for feature in range(len(own.tops)):
        own.tops[feature] = _gains(own, feature)
    return _slack(own)


@inlined
def _max_marginals(own: Relaxation, block: Longs, stamp: float, depth: float) -> None:
    """Set each run's multiplier to its best leaf without this block, but at most `depth` down."""
    values, reduced, restored = own.multipliers[0], own.leaves[_REDUCED], own.leaves[_RESTORED]
    stamps, most, free = own.leaves[_STAMP], _WORST, _WORST
    for at in range(block[_FIRST_RANGE], block[_STOP_RANGE]):
        if own.ranges[at, _IS_FIRST]:
            leaf = own.ranges[at, _LEAF]
            restored[leaf], stamps[leaf] = reduced[leaf] + own.payments[at], stamp
            most = max(most, restored[leaf])
    for leaf in range(own.tree_starts[block[_TREE]], own.tree_starts[block[_TREE] + 1]):
        free = max(free, _WORST if stamps[leaf] == stamp else reduced[leaf])
    for run in range(block[_FIRST_RUN], block[_STOP_RUN]):
        values[run] = max(free, most - depth)
    for at in range(block[_FIRST_RANGE], block[_STOP_RANGE]):
        value = restored[own.ranges[at, _LEAF]]
        for run in range(own.ranges[at, 1], own.ranges[at, 2]):
            values[run] = max(values[run], value)


@subroutine
def _update(own: Relaxation, feature: int, slack: float, stamp: float) -> None:
    """Set one feature's multipliers to make the bound least, given the other features'."""
    blocks = own.blocks[own.block_starts[feature] : own.block_starts[feature + 1]]
    first, stop = own.option_starts[feature], own.option_starts[feature + 1]
    totals, before, after = own.options[_TOTAL], own.options[_BEFORE], own.options[_AFTER]
    for block in blocks:
        _max_marginals(own, block, stamp, 16 * slack + 2 * abs(own.tops[feature]) + 2.0**34)
    top, most = _gains(own, feature), _WORST
    # Each tree raises a run by its share of the least shortfall in it. An option that falls short
    # by more than the slack keeps that much, so that the checker still drops it.
    for option in range(first, stop):
        totals[option] += (slack + 1) * (top - totals[option] > slack + 1)
        before[option] = most = max(most, totals[option])
    most = _WORST
    for option in range(stop - 1, first - 1, -1):
        after[option] = most = max(most, totals[option])
    own.tops[feature] = top
    for block in blocks:
        for run in range(block[_FIRST_RUN], block[_STOP_RUN]):
            shortfall = top - min(before[own.run_stops[run] - 1], after[own.run_starts[run]])
            own.multipliers[0, run] += min(shortfall / len(blocks), 2 * slack)
        own.tops[feature] -= _pay(own, block)


@subroutine
def _adjust(own: Relaxation) -> None:
    """Raise the weight or price of each limit that the relaxed solution breaks, and lower others.

    Only the subgradient's sign is used. A stride grows while that stays, and shrinks when it turns.
    A stride of 0 holds its value fixed.
    """
    goals = len(own.needs)
    for at in range(0 if goals > 1 else 1, len(own.factors)):
        factor, excess = own.factors[at], own.needs[at] if at < goals else -_LIMIT
        if not factor[_STRIDE]:
            continue
        if at < goals:
            for tree, goal in enumerate(own.goals):
                excess -= own.margins[_best_leaf(own, tree)] if goal == at else 0.0
        else:
            for option in own.point:
                excess += own.costs[at - goals, option]
        sign = 1.0 if excess > 0 else -1.0
        growth = (
            tuning.STRIDE_GROWTH
            if sign == factor[_SIGN]
            else tuning.STRIDE_DECAY
            if factor[_SIGN]
            else 1.0
        )
        factor[_STRIDE], factor[_SIGN] = (
            min(max(factor[_STRIDE] * growth, tuning.LEAST_STRIDE), 1.0),
            sign,
        )
        value = factor[_VALUE] * (1 + factor[_STRIDE]) ** sign
        factor[_VALUE] = min(max(value, 1.0), MOST_WEIGHT if at < goals else MOST_PRICE)


@inlined
def _copy(own: Relaxation, source: int, target: int) -> None:
    """Copy between the multipliers in use, 0, and the best ones, 1. The checker takes integers."""
    for run in range(own.multipliers.shape[1]):
        own.multipliers[target, run] = np.floor(own.multipliers[source, run])
    for factor in own.factors:
        factor[_BEST * target] = np.rint(factor[_BEST * source])


@kernel
def minimise(own: Relaxation, first_feature: int, least_rounds: int) -> tuple[float, int]:
    """Go round the features until the bound stops falling fast. Return the slack and the rounds."""
    slack = best = earlier = _evaluate(own)
    _copy(own, 0, 1)
    rounds, features = 0, len(own.tops)
    while best > -len(own.blocks) and rounds < tuning.MOST_ROUNDS:
        for turn in range(first_feature, first_feature + features):
            _update(own, turn % features, max(slack, 0.0), rounds * features + turn + 1.0)
        slack, rounds = _slack(own), rounds + 1
        if slack < best:
            best = slack
            _copy(own, 0, 1)
        if rounds % tuning.ROUNDS_A_RUN == 0:
            if rounds >= least_rounds and best > tuning.PROGRESS * earlier:
                break
            earlier = best
        _adjust(own)
        slack = _evaluate(own) if len(own.needs) > 1 else slack
    _copy(own, 1, 0)
    return _evaluate(own), rounds


@kernel
def choose_cut(own: Relaxation, slack: float, cuttable: int) -> int:
    """The branching rule, among so many first features. It also fills in `margins_reached`.

    It cuts a feature with large multipliers where each half loses heavy leaves. A leaf is heavy if
    it is promising, and its margin is far above its tree's best reduced value: the multipliers must
    cover that excess. The cut 0 leaves the box whole.
    """
    reduced, promise, missed = own.leaves[_REDUCED], own.leaves[_RESTORED], own.leaves[_STAMP]
    weights = own.leaves[_WEIGHT]
    for tree, goal in enumerate(own.goals):
        best = reduced[_best_leaf(own, tree)]
        for leaf in range(own.tree_starts[tree], own.tree_starts[tree + 1]):
            share = 1 - (best - reduced[leaf]) / (slack + 1)
            promise[leaf], missed[leaf] = share**4 if share > 0 else 0.0, 0.0
            excess = own.factors[goal, _VALUE] * own.margins[leaf] - best
            weights[leaf] = promise[leaf] * (1 + max(excess, 0.0))
    totals, ending, starting = own.options[_TOTAL], own.options[_BEFORE], own.options[_AFTER]
    cut, most = 0, -1.0
    for feature in range(len(own.tops)):
        first, stop = own.option_starts[feature], own.option_starts[feature + 1]
        blocks = own.blocks[own.block_starts[feature] : own.block_starts[feature + 1]]
        chosen = own.point[feature]
        for option in range(first, stop + 1):
            ending[option] = starting[option] = 0.0
        below, above, term = 0.0, 0.0, 1.0
        for block in blocks:
            for run in range(block[_FIRST_RUN], block[_STOP_RUN]):
                term += own.multipliers[0, run] * (
                    own.run_starts[run] <= chosen < own.run_stops[run]
                )
            for leaf, low, high, is_first in own.ranges[block[_FIRST_RANGE] : block[_STOP_RANGE]]:
                start, end = own.run_starts[low], own.run_stops[high - 1]
                starting[start] += weights[leaf]
                ending[end] += weights[leaf]
                above += weights[leaf]
                missed[leaf] += is_first - (start <= chosen < end)
        floor, has_lower = _gains(own, feature) - slack, False
        while totals[stop - 1] < floor:
            stop -= 1
        for option in range(first + 1, stop if len(blocks) and feature < cuttable else first):
            below, above = below + ending[option], above - starting[option - 1]
            has_lower |= totals[option - 1] >= floor
            score = np.sqrt(term) * (below + 1) * (max(above, 0.0) + 1)
            if has_lower and score > most:
                cut, most = option, score
    for tree in range(len(own.goals)):
        margin, total, weight = _WORST, 0.0, 0.0
        for leaf in range(own.tree_starts[tree], own.tree_starts[tree + 1]):
            margin = max(margin, _WORST if missed[leaf] else own.margins[leaf])
            total, weight = total + promise[leaf] * own.margins[leaf], weight + promise[leaf]
        own.margins_reached[0, tree], own.margins_reached[1, tree] = margin, total / weight
    return cut
