"""The library's own arithmetic, bit for bit, on points and on boxes."""

import math

import numpy as np

from whycert.compiler import inlined, subroutine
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
def _rounded(trees: Trees, value: float) -> float:
    """Round as the library does. A float32 sum or quotient survives the detour through float64."""
    return np.float64(np.float32(value)) if trees.single else value


@inlined
def _units_above(trees: Trees, score: float) -> int:
    """Round a score up to whole units, with one to spare if adding it can round at all."""
    units = math.ceil(score / trees.unit)
    return units + (units * trees.unit != score)


@inlined
def margin_units(trees: Trees, winner_score: float, loser_score: float) -> int:
    """The gap between two scores in whole units, rounded in the winner's favour."""
    return _units_above(trees, winner_score) + _units_above(trees, -loser_score)


@inlined
def _beats(winner: int, ahead: float, loser: int, behind: float) -> bool:
    return ahead >= behind if winner < loser else ahead > behind


@inlined
def _exp(trees: Trees, value: float) -> float:
    """The system's own exp or expf, which the libraries call too."""
    return np.float64(np.exp(np.float32(value))) if trees.single else np.exp(value)


@subroutine
def _apply_link(trees: Trees, totals: Floats) -> None:
    if trees.link == SWITCHES:
        passed = 0
        for switch in trees.switches:
            passed += totals[1] > switch
        totals[0], totals[1] = 0.5, passed % 2
    elif trees.link == SIGMOID:
        for label in range(len(totals)):
            totals[label] = 1.0 / (1.0 + np.exp(-trees.slope * totals[label]))
    elif trees.link == SOFTMAX:
        greatest, whole = -np.inf, 0.0
        for total in totals:
            greatest = max(greatest, total)
        for label in range(len(totals)):
            totals[label] = _exp(trees, totals[label] - greatest)
            whole += totals[label]
        for label in range(len(totals)):
            totals[label] = _rounded(trees, totals[label] / _rounded(trees, whole))


@inlined
def leaf_of(trees: Trees, root: int, point: Ints) -> int:
    """The leaf of a tree that a point reaches."""
    node = trees.nodes[root]
    while node.feature != LEAF:
        node = trees.nodes[node.left if goes_left(trees, node, point[node.feature]) else node.right]
    return node.leaf  # type: ignore[no-any-return]


@subroutine
def evaluate(trees: Trees, point: Ints, sums: Floats) -> None:
    """Write a point's total for each label."""
    for label in range(len(sums)):
        sums[label] = trees.base[label]
    for root in trees.roots:
        leaf = leaf_of(trees, root, point)
        for label in range(len(sums)):
            sums[label] = _rounded(trees, sums[label] + trees.scores[leaf, label])
    for label in range(len(sums)):
        sums[label] = _rounded(trees, sums[label] / trees.divisor)
    _apply_link(trees, sums)


@subroutine
def meets(trees: Trees, goal: Goal, point: Ints, sums: Floats) -> bool:
    """Whether a point meets the goal. Nothing else ever accepts a point."""
    evaluate(trees, point, sums)
    met = True
    for loser in goal.losers:
        met &= _beats(goal.winner, sums[goal.winner], loser, sums[loser])
    return met


@subroutine
def undecided_split(trees: Trees, goal: Goal, box: Ints, pending: Ints) -> tuple[int, int]:
    """Judge a box whose margins are too close to call, given that one of its points fails.

    Rounding is monotone, so adding each tree's extreme scores in the library's order bounds what
    the library computes anywhere in the box. Under a link, a near tie depends on every label's sum,
    so a box is cut until it reaches only one leaf of each tree.

    Returns
    -------
    NO_SPLIT if no point meets the goal, or else a node that cuts the box where scores differ;
    and the work done.
    """
    undecided, work = NO_SPLIT, 0
    for loser in goal.losers:
        winner_sum, loser_sum = trees.base[goal.winner], trees.base[loser]
        for root in trees.roots:
            winner_high, winner_low, loser_high, loser_low = -np.inf, np.inf, -np.inf, np.inf
            first_open = NO_SPLIT
            pending[0], waiting = root, 1
            while waiting:
                waiting -= 1
                work += 1
                at = pending[waiting]
                node = trees.nodes[at]
                if node.feature == LEAF:
                    ahead, behind = (
                        trees.scores[node.leaf, goal.winner],
                        trees.scores[node.leaf, loser],
                    )
                    winner_high, winner_low = max(winner_high, ahead), min(winner_low, ahead)
                    loser_high, loser_low = max(loser_high, behind), min(loser_low, behind)
                    continue
                sides = open_sides(trees, box, node)
                if sides == BOTH and first_open == NO_SPLIT:
                    first_open = at
                if sides & RIGHT:
                    pending[waiting], waiting = node.right, waiting + 1
                if sides & LEFT:
                    pending[waiting], waiting = node.left, waiting + 1
            winner_sum = _rounded(trees, winner_sum + winner_high)
            loser_sum = _rounded(trees, loser_sum + loser_low)
            matters = trees.link != AS_SUMMED and undecided == NO_SPLIT
            if matters or winner_high > winner_low or loser_high > loser_low:
                undecided = first_open
        most = _rounded(trees, winner_sum / trees.divisor) + trees.blur * (goal.winner < loser)
        if not _beats(goal.winner, most, loser, _rounded(trees, loser_sum / trees.divisor)):
            return NO_SPLIT, work
    return undecided, work
