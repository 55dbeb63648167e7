"""A claim about a blend, as questions of one form: whether a region holds a point with some labels.

A blend's raw score is no sum of leaves, so it has no margins. Where a margin says that some tree
must change, it takes the model's last steps to be monotone, as they are but for their rounding.
"""

from collections.abc import Iterator
from itertools import combinations, permutations
from typing import NamedTuple

from whycert.trees.claims.comparison import AlignedClaim, Objective
from whycert.trees.model.blend_sums import ScoreSum, Term
from whycert.trees.model.forest import Forest
from whycert.trees.model.leaf_sums import LeafSum, lead


class BlendDemand(NamedTuple):
    """That some blends each give a label, and that some margins are met."""

    labels: list[tuple[Forest, int]]
    margins: list[LeafSum]


class BlendClaim:
    """The questions of a claim that has a blend on either side."""

    def __init__(self, comparison: AlignedClaim) -> None:
        self._comparison, self._sums = comparison, dict[Objective, ScoreSum]()

    def score_sum(self, objective: Objective) -> ScoreSum:
        """An objective, as one blend."""
        if objective not in self._sums:
            sides, (label, sign) = self._comparison.sides, objective
            signs = [-sign, sign][-len(sides) :]
            pairs = zip(sides, signs, strict=True)
            terms = [Term(side.forest, side.positions[label], own) for side, own in pairs]
            self._sums[objective] = ScoreSum(terms)
        return self._sums[objective]

    def exceeding(self, objective: Objective, level: float) -> BlendDemand:
        """What is met wherever an objective exceeds a level."""
        total = self.score_sum(objective)
        is_tie = 0 <= level <= 4 * total.tables.slack
        margins = self._comparison.rising(objective) if is_tie else []
        return BlendDemand([(total.exceeding(level), 1)], margins)

    def deciding_otherwise(self) -> Iterator[BlendDemand]:
        """For each two labels, what is met wherever the first side's gives way to another."""
        comparison, labels = self._comparison, range(len(self._comparison.labels))
        for pair in (combinations if comparison.varied else permutations)(labels, 2):
            demand = BlendDemand([], comparison.changing())
            for side, label in zip(comparison.sides, pair, strict=True):
                forest, own = side.forest, side.positions[label]
                if forest.arithmetic.blend:
                    demand.labels.append((forest, own))
                else:
                    demand.margins.extend(lead(forest, own, at) for at in labels if at != own)
            yield demand
