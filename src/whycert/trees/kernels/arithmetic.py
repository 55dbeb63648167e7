"""The library's own arithmetic, bit for bit, on points and on boxes.

Invariant: sums are formed in the library's order and precision. Bounds elsewhere may refute a box,
but only `meets` ever accepts a point.
"""

import math

import numpy as np

from whycert.compiler import exp, inlined, kernel, subroutine
from whycert.trees.kernels.boxes import BOTH, LEFT, RIGHT, goes_left, open_sides
from whycert.trees.model.arrays import (
    AS_SUMMED,
    LEAF,
    SIGMOID,
    SOFTMAX,
    SWITCHES,
    Floats,
    Goal,
    Ints,
    Trees,
)

NO_SPLIT = -1


@inlined
def rounded(trees: Trees, value: float) -> float:
    """Round as the library does. A float32 sum or quotient survives the detour through float64."""
    return np.float64(np.float32(value)) if trees.float32 else value


@inlined
def _units_above(trees: Trees, score: float) -> int:
    """Round a score up to whole units, with one to spare if adding it can round at all."""
    units = math.ceil(score / trees.unit)
    return units + (units * trees.unit != score)


@inlined
def margin_units(trees: Trees, winner_score: float, loser_score: float) -> int:
    """The difference of two scores in whole units, rounded in the winner's favour."""
    return _units_above(trees, winner_score) + _units_above(trees, -loser_score)


@inlined
def _beats(winner: int, ahead: float, loser: int, behind: float) -> bool:
    return ahead >= behind if winner < loser else ahead > behind


@inlined
def _exp(trees: Trees, value: float) -> float:
    return np.float64(exp(np.float32(value))) if trees.float32 else exp(value)


@subroutine
def finish_totals(trees: Trees, totals: Floats) -> None:
    """Turn each label's sum of leaves into its total: divide, and apply the link."""
    for label in range(len(totals)):
        totals[label] = rounded(trees, totals[label] / trees.divisor)
    if trees.link == SWITCHES:
        band = 0
        for cutoff in range(len(trees.switches)):
            passed = 0
            for at in range(trees.switches.shape[1]):
                passed += totals[1] > trees.switches[cutoff, at]
            band += passed % 2
        for label in range(len(totals)):
            totals[label] = -abs(label - band)
    elif trees.link == SIGMOID:
        for label in range(len(totals)):
            totals[label] = 1.0 / (1.0 + exp(-trees.slope * totals[label]))
    elif trees.link == SOFTMAX:
        greatest, norm = -np.inf, 0.0
        for total in totals:
            greatest = max(greatest, total)
        for label in range(len(totals)):
            totals[label] = _exp(trees, totals[label] - greatest)
            norm += totals[label]
        for label in range(len(totals)):
            totals[label] = rounded(trees, totals[label] / rounded(trees, norm))


@inlined
def leaf_of(trees: Trees, root: int, point: Ints) -> int:
    """The leaf of a tree that a point reaches."""
    node = trees.nodes[root]
    while node.feature != LEAF:
        node = trees.nodes[node.left if goes_left(trees, node, point[node.feature]) else node.right]
    return node.leaf  # type: ignore[no-any-return]


@subroutine
def evaluate(trees: Trees, point: Ints, totals: Floats) -> None:
    """Write a point's total for each label."""
    for label in range(len(totals)):
        totals[label] = trees.base[label]
    for root in trees.roots:
        leaf = leaf_of(trees, root, point)
        for label in range(len(totals)):
            totals[label] = rounded(trees, totals[label] + trees.scores[leaf, label])
    finish_totals(trees, totals)


@kernel
def fill_totals(trees: Trees, points: Ints, totals: Floats) -> None:
    """Write each point's total for each label."""
    for row in range(len(points)):
        evaluate(trees, points[row], totals[row])


@subroutine
def meets(trees: Trees, goal: Goal, point: Ints, totals: Floats) -> bool:
    """Whether a point meets the goal. `totals` is scratch space."""
    evaluate(trees, point, totals)
    met = True
    for loser in goal.losers:
        met &= _beats(goal.winner, totals[goal.winner], loser, totals[loser])
    return met


@inlined
def _extreme_scores(
    trees: Trees, box: Ints, root: int, winner: int, loser: int, pending: Ints
) -> tuple[float, float, bool, int, int]:
    """Survey the leaves of a tree that a box reaches.

    Returns the winner's highest score, the loser's lowest, whether either label's scores vary, the
    first split that cuts the box, and the work done.
    """
    winner_high, winner_low, loser_high, loser_low = -np.inf, np.inf, -np.inf, np.inf
    pending[0], waiting, first_cut, work = root, 1, NO_SPLIT, 0
    while waiting:
        waiting, work = waiting - 1, work + 1
        at = pending[waiting]
        node = trees.nodes[at]
        if node.feature == LEAF:
            ahead, behind = trees.scores[node.leaf, winner], trees.scores[node.leaf, loser]
            winner_high, winner_low = max(winner_high, ahead), min(winner_low, ahead)
            loser_high, loser_low = max(loser_high, behind), min(loser_low, behind)
            continue
        sides = open_sides(trees, box, node)
        if sides == BOTH and first_cut == NO_SPLIT:
            first_cut = at
        if sides & RIGHT:
            pending[waiting], waiting = node.right, waiting + 1
        if sides & LEFT:
            pending[waiting], waiting = node.left, waiting + 1
    varies = winner_high > winner_low or loser_high > loser_low
    return winner_high, loser_low, varies, first_cut, work


@subroutine
def undecided_split(trees: Trees, goal: Goal, box: Ints, pending: Ints) -> tuple[int, int]:
    """Bound a box whose margins are within rounding of 0, given that one of its points fails.

    Rounding is monotone, so adding each tree's extreme scores in the library's order bounds what
    the library computes anywhere in the box. Under a link, a near tie depends on every label's sum,
    so a box is cut until it reaches only one leaf of each tree.

    Returns NO_SPLIT if no point meets the goal, or else a split to branch on; and the work done.
    """
    winner, undecided, work = goal.winner, NO_SPLIT, 0
    for loser in goal.losers:
        most, least = trees.base[winner], trees.base[loser]
        for root in trees.roots:
            high, low, varies, cut, done = _extreme_scores(trees, box, root, winner, loser, pending)
            most, least = rounded(trees, most + high), rounded(trees, least + low)
            work += done
            if varies or (trees.link != AS_SUMMED and undecided == NO_SPLIT):
                undecided = cut
        is_favoured = winner < loser or trees.link == SWITCHES  # Other links only make ties.
        most = rounded(trees, most / trees.divisor) + trees.link_error * is_favoured
        if not _beats(winner, most, loser, rounded(trees, least / trees.divisor)):
            return NO_SPLIT, work
    return undecided, work
