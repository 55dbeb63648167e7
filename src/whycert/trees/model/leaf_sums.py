"""Sums of leaves that stand in for a library's numbers, with bounds on how far off they are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whycert.trees.model.arrays import AS_SUMMED, LEAF, Floats, Goal, Ints
from whycert.trees.model.differences import Difference
from whycert.trees.model.forest import Forest
from whycert.trees.model.operations import bottom_up, concatenate
from whycert.trees.model.regions import leaves_of, left_cells

_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class LeafSum:
    """`base` plus one of `values` from each tree, which is within `error` of some true number.

    That holds for the exact sum, and for the sum in float64.
    """

    forest: Forest  # Only its trees are read.
    values: Floats  # by leaf
    base: float
    error: float = 0.0

    def __neg__(self) -> "LeafSum":
        return replace(self, values=-self.values, base=-self.base)

    def reaching(self, level: float) -> "LeafSum":
        """A margin: a sum that is at least 0 wherever the true number is at least `level`."""
        return LeafSum(self.forest, self.values, self.base + self.error - level)

    def normalised(self) -> "LeafSum":
        """A margin that is met where this one is, with leaves under 1 in size.

        A search has one unit for all its margins. A power of two scales them without rounding.
        """
        largest = max(np.abs(self.values).max(), abs(self.base) / len(self.forest.roots))
        scale = math.ldexp(1.0, -max(math.frexp(largest)[1], -1000))
        return LeafSum(self.forest, scale * self.values, scale * self.base)

    def plus(self, other: "LeafSum", share: float) -> "LeafSum":
        """A margin, plus a share of another on the same trees. Both must have room for rounding."""
        values, base = self.values + share * other.values, self.base + share * other.base
        return LeafSum(self.forest, values, base)

    def at(self, point: Ints) -> float:
        """The sum at a point."""
        return self.base + float(self.values[leaves_of(self.forest, point)].sum())

    def less(self, other: "LeafSum", paired: Difference) -> "LeafSum":
        """The sum less another, given the difference of their forests."""
        count = len(self.forest.roots) + len(other.forest.roots)
        error = self.error + other.error + _float_error(count, self._size + other._size)
        values = paired.of(other.values, self.values)
        return LeafSum(paired.forest, values, self.base - other.base, error)

    @cached_property
    def _size(self) -> float:
        largest = np.maximum.reduceat(np.abs(self.values), _first_leaves(self.forest))
        return abs(self.base) + float(largest.sum())


def score_weights(forest: Forest, label: int) -> Floats:
    """A label's raw score, as a weight for each output, apart from any bias.

    That is the label's own output. A lone output is the second label's, and minus it the first's.
    Bands all have the same score.
    """
    rule, label = forest.arithmetic, 1 if forest.has_bands else label
    weights = rule.scale * np.eye(len(rule.base))[min(label, len(rule.base) - 1)]
    if len(rule.base) == 2 and rule.link != AS_SUMMED:  # The log-odds are their difference.
        return np.asarray(2 * weights - 1)
    return np.asarray(
        -weights if len(rule.base) < len(forest.trees.base) and not label else weights
    )


def scores_of(forest: Forest, outputs: Floats, label: int) -> Floats:
    """A label's raw score at each of some points, given their outputs before any link."""
    rule, is_second = forest.arithmetic, label > 0 or forest.has_bands
    if blend := rule.blend:
        return blend.score(outputs) if is_second else blend.is_probability - blend.score(outputs)
    scores = outputs @ score_weights(forest, label)
    return scores + (rule.bias if is_second else -rule.bias) if rule.bias else scores


def raw_score(forest: Forest, label: int) -> LeafSum:
    """A label's raw score."""
    rule, weights = forest.arithmetic, score_weights(forest, label)
    values, base, error = _weighted(forest, forest.scores, np.array(rule.base), np.sign(weights))
    size, bias = abs(rule.scale), scores_of(forest, np.zeros(len(weights)), label).item()
    base, error = (own * size / rule.divisor for own in (base, error))
    error += _float_error(0, abs(bias))
    return LeafSum(forest, values * size / rule.divisor, base + bias, error)


def total_gap(forest: Forest, winner: int, loser: int) -> LeafSum:
    """One label's total less another's. Beyond `error` of 0, its sign says which of them wins."""
    trees = forest.trees
    weights = np.zeros(len(trees.base))
    weights[[winner, loser]] = 1, -1
    values, base, error = _weighted(forest, trees.scores, trees.base, weights)
    return LeafSum(forest, values, base, error + trees.link_error * trees.divisor)


def lead(forest: Forest, winner: int, loser: int) -> LeafSum:
    """A margin: a sum that is at least 0 wherever one label beats another."""
    trees, gap = forest.trees, total_gap(forest, winner, loser)
    scores = np.append(trees.scores[:, [winner, loser]], trees.base[[winner, loser]])
    if forest.rounding_error < 1 and not trees.link_error and not (scores % 1).any():
        # Whole numbers add up exactly, as in a fully grown forest. The earlier label wins a tie.
        return LeafSum(forest, gap.values, gap.base - (winner > loser))
    return gap.reaching(0)


def some_rise(paired: Difference, first: Floats, second: Floats) -> LeafSum:
    """A margin: at least 0 wherever some tree's leaf is greater, in any column, in the second.

    Rounding is monotone. So without such a tree, the same arithmetic cannot give a greater sum.
    """
    return LeafSum(paired.forest, (paired.of(first, second) > 0).any(axis=1).astype(float), -1.0)


def conjunction(margins: Sequence[LeafSum]) -> tuple[Forest, Goal]:
    """A forest, and a goal that a point meets exactly when every margin is at least 0.

    Label 0 always totals 0, and wins ties. Each other label totals minus one of the margins.
    """
    forests = {id(margin.forest.nodes): margin.forest for margin in margins}  # Each goes in once.
    ends = np.cumsum([len(forest.scores) for forest in forests.values()])
    scores = np.zeros((ends[-1], 1 + len(margins)))
    for label, margin in enumerate(margins, start=1):
        end = ends[list(forests).index(id(margin.forest.nodes))]
        scores[end - len(margin.values) : end, label] = -margin.values
    base = [0.0, *(-margin.base for margin in margins)]
    forest = concatenate(list(forests.values()), scores, base)
    return forest, Goal(0, np.arange(1, len(base), dtype=np.int32))


def no_tree_falls(forest: Forest, weights: Floats, at: int, order: Ints) -> bool:
    """Whether the trees show by themselves that a score never falls along a feature's cells.

    Two points that differ only in the feature part at one of its splits. It is enough that no leaf
    on the earlier point's side is above one on the later point's, since rounding is monotone.
    """
    nodes, used = forest.nodes, weights != 0
    least = (forest.scores[:, used] * weights[used])[nodes["leaf"]]
    most = least.copy()
    for splits, left, right in bottom_up(forest):
        least[splits] = np.minimum(least[left], least[right])
        most[splits] = np.maximum(most[left], most[right])
    own = nodes[nodes["feature"] == at]
    if at in forest.grid.by_sets:
        sides = left_cells(forest, own, at)[:, order]
        left_first = (sides[:, :-1] > sides[:, 1:]).any(axis=1)
        right_first = (sides[:, :-1] < sides[:, 1:]).any(axis=1)
    else:
        left_first = (order[0] <= own["cut"]) & (own["cut"] < order[-1])
        right_first = np.zeros(len(own), bool)
    earlier = np.append(own["left"][left_first], own["right"][right_first])
    later = np.append(own["right"][left_first], own["left"][right_first])
    return bool((most[earlier] <= least[later]).all())


def _weighted(
    forest: Forest, scores: Floats, base: Floats, weights: Floats
) -> tuple[Floats, float, float]:
    """Values, base and error for some of the library's sums, each with a weight of 1 or -1.

    An addition errs by at most half the spacing of floats at its result. Rounding is monotone, so
    adding each tree's extreme leaves as the library does bounds that result. A division adds as
    much again as one addition, in the units of the sum.
    """
    used, rule = weights != 0, forest.arithmetic
    scores, base, weights = scores[:, used], base[used], weights[used]
    least, most = (way.reduceat(scores, _first_leaves(forest)) for way in (np.minimum, np.maximum))
    lows, highs = (np.vstack([base, own]).cumsum(0, rule.precision) for own in (least, most))
    sizes, largest = np.maximum(np.abs(lows), np.abs(highs)), np.maximum(-least, most)
    additions = (np.spacing(sizes[1:]).astype(np.float64) / 2)[largest > 0].sum()
    limits = np.finfo(rule.precision)
    division = float(limits.eps) * float(sizes[-1].sum()) + float(limits.tiny) * rule.divisor
    own = _float_error(len(forest.roots), float(np.abs(base).sum() + largest.sum()))
    return scores @ weights, float(base @ weights), float(additions) + division + own


def _float_error(trees: int, size: float) -> float:
    """A generous bound on our own float64 rounding, for sums whose terms' sizes total `size`."""
    return 8 * (trees + 8) * _EPS * size


def _first_leaves(forest: Forest) -> Ints:
    is_leaf = forest.nodes["feature"] == LEAF
    return np.asarray(is_leaf.cumsum()[forest.roots] - is_leaf[forest.roots])
