"""The subgradient method, which looks for multipliers that lower the Lagrangian bound.

A step raises the multiplier of each literal that a tree needs and its feature breaks, and lowers
that of each literal that holds without being needed. It has Polyak's length, and momentum.
Each variable's share goes with the root of its tree's range, since a booster's trees differ widely.

Invariant: no multiplier falls below 0. So the steps affect how tight a bound is, never its truth.
"""

import math

import numpy as np

from whycert.compiler import subroutine
from whycert.trees.model.arrays import Floats, Trees
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.dual import ABOVE, BELOW, NO_VAR, NOWHERE, Dual
from whycert.trees.search.nearest.lagrangian import lagrangian_bound, weigh_leaves
from whycert.trees.search.nearest.rounding import round_relaxation, seems_solution
from whycert.trees.search.nearest.stack import COST, HEADROOM, MARGINS, CostStack

_LEAST_COST_MULTIPLIER = 1e-30  # An empty interval's cost is infinite, and 0 times that is NaN.


@subroutine
def _mark_needed(candidates: Candidates, dual: Dual) -> None:
    """Mark the literals of each chosen subtree's best leaf, and set each margin's `slack_left`.

    All the paths advance together through queues, with no jump that the processor must predict.
    """
    entries, trees, is_needed, implied = dual.nodes, dual.trees, dual.is_needed, dual.implied
    splits, literals = dual.queue, dual.queue[len(dual.splits) :]  # A literal is 2 * var + side.
    for at in dual.tops[: dual.counts.tops]:
        entries[at].takes_above = dual.is_above[entries[at].var] > 0
    tree = count = 0
    for margin, slack in enumerate(dual.slack):
        done, end, loss = 0, 0, 0.0
        while tree < dual.counts.trees and trees[tree].margin == margin:
            splits[end], end, tree = trees[tree].root, end + 1, tree + 1
        while done < end:
            entry, done = entries[splits[np.uint64(done)]], done + 1
            literals[np.uint64(count)], count = 2 * entry.var + entry.takes_above, count + 1
            at = splits[np.uint64(end)] = entry.above if entry.takes_above else entry.below
            end, loss = end + (entries[at].below != NOWHERE), loss + entries[at].loss
        dual.slack_left[margin] = slack - loss
    done = 0
    while done < count:
        literal, done = literals[np.uint64(done)], done + 1
        side, var = np.uint64(literal & 1), np.uint64(literal >> 1)
        is_new, is_needed[side, var] = is_needed[side, var] == 0, 1.0
        literals[np.uint64(count)] = 2 * implied[side, var] + (literal & 1)
        count += is_new & (implied[side, var] != NO_VAR)
    is_needed[BELOW, NO_VAR] = is_needed[ABOVE, NO_VAR] = 0.0
    for block in dual.blocks[: dual.counts.blocks]:
        if not candidates.ordered[block.feature]:  # Its near sides imply nothing.
            for own in range(block.first, block.stop):
                is_needed[BELOW, own] = 0.0


@subroutine
def _mark_satisfied(dual: Dual, step: int) -> None:
    """Set each variable from its block's best interval, and update its average."""
    is_above, average = dual.is_above, dual.average
    for block in dual.blocks[: dual.counts.blocks]:
        for var in range(block.first, block.stop):
            is_above[var] = var < block.chosen
    weight = 1 / (step + 1)
    for var in range(dual.counts.vars):
        average[var] += weight * (is_above[var] - average[var])


@subroutine
def _take_step(dual: Dual, fall: float, overuse: float) -> float:
    """Step towards a bound that is lower by `fall`. Return the cost multiplier's part of the step.

    `overuse` is that multiplier's direction: the share by which the costs exceed the headroom.
    """
    is_above, step_scales, stop = dual.is_above, dual.step_scales, dual.counts.vars
    squares = 0  # in 256ths, since a sum of integers can be vectorised and one of floats cannot
    for side in range(2):
        direction, values = dual.direction[side], dual.multipliers[side]
        needed = dual.is_needed[side]
        for var in range(stop):
            holds = is_above[var] if side == ABOVE else 1 - is_above[var]
            slope = needed[var] - holds + tuning.MOMENTUM * direction[var]
            slope = slope if (values[var] > 0) | (slope > 0) else 0.0
            direction[var], needed[var] = slope, 0.0
            squares += np.int32(256 * slope * slope * step_scales[var])  # type: ignore[assignment]
    length = fall / max(squares / 256 + (tuning.COST_SCALE * overuse) ** 2, 1.0)
    for side in range(2):
        direction, values = dual.direction[side], dual.multipliers[side]
        for var in range(stop):
            moved = values[var] + length * step_scales[var] * direction[var]
            values[var] = moved if moved > 0 else 0.0
    return length * tuning.COST_SCALE**2 * overuse


@subroutine
def _shift_weights(weights: Floats, slack_left: Floats, deficit: int, scale: float) -> None:
    """A multiplicative update, which moves weight to the margins that have the least slack."""
    total = mean = spread = 0.0
    for margin, left in enumerate(slack_left):
        mean += weights[margin] * left
    for left in slack_left:
        spread = max(spread, abs(left - mean))
    for margin, left in enumerate(slack_left):
        factor = 1 - scale * (left - mean) / (2 * spread + deficit / 2)
        weights[margin] = max(weights[margin] * factor, tuning.LEAST_MARGIN_WEIGHT)
        total += weights[margin]
    for margin in range(len(weights)):
        weights[margin] /= total


@subroutine
def minimise_bound(
    trees: Trees,
    candidates: Candidates,
    stack: CostStack,
    dual: Dual,
    headroom: float,
    deficit: int,
) -> tuple[float, bool]:
    """Take steps while they make progress. The cheapest assignment's deficit scales them.

    Returns the last bound, for which the dual is left solved, and whether the `trial` assignment
    may now be a solution.
    """
    level, own = stack.round.top, stack.multipliers[stack.round.top]
    window = int(tuning.LEAST_WINDOW + tuning.WINDOW_GROWTH * math.sqrt(dual.counts.blocks))
    most = min(
        len(dual.least_bounds), 1 + tuning.MOST_STEP_WORK // (dual.counts.splits + dual.counts.vars)
    )
    if 0 < own[HEADROOM] < np.inf:  # Keep the inherited multiplier for each unit of cost.
        own[COST] = max(own[COST] * (headroom / own[HEADROOM]), _LEAST_COST_MULTIPLIER)
    else:
        own[COST] = (
            tuning.FIRST_COST_SHARE * deficit if headroom < np.inf else _LEAST_COST_MULTIPLIER
        )
    own[HEADROOM] = headroom
    step, least, scale, overuse = 0, np.inf, 1.0, 0.0
    while True:
        if not step or len(dual.slack) > 1:
            weigh_leaves(stack, dual, level)
        bound, used = lagrangian_bound(stack, dual, level)
        if bound < 0:
            return bound, False
        scale *= 1.0 if bound < least else tuning.STEP_DECAY
        least = dual.least_bounds[step] = min(least, bound)
        _mark_satisfied(dual, step)
        # A solution must fit in the headroom, and seldom leaves half of it.
        if 0.5 <= used < 1 or headroom == np.inf:
            round_relaxation(stack, dual)
            if seems_solution(trees, candidates, stack, stack.trial):
                return bound, True
        has_stalled = step >= window and least > tuning.PROGRESS * dual.least_bounds[step - window]
        if has_stalled or step + 1 == most:
            return bound, False
        overuse = (used - 1 if headroom < np.inf else 0.0) + tuning.MOMENTUM * overuse
        _mark_needed(candidates, dual)
        rise = _take_step(dual, scale * (bound + tuning.TARGET_SHARE * deficit), overuse)
        own[COST], step = max(own[COST] + rise, _LEAST_COST_MULTIPLIER), step + 1
        if len(dual.slack) > 1:
            _shift_weights(own[MARGINS:], dual.slack_left, deficit, scale)
