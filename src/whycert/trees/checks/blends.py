"""Puts the questions of a claim about a blend to the blends' search."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

from whycert.trees.checks.maximum import Maximum
from whycert.trees.checks.prover import OutOfWorkError, Question
from whycert.trees.claims.blends import BlendClaim, BlendDemand
from whycert.trees.claims.comparison import AlignedClaim, Objective
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.regions import Region
from whycert.trees.search.blends.driver import CrossingSearch, position_bounds
from whycert.trees.search.blends.relaxation import Crossing
from whycert.trees.search.budget import Budget

# The trees of two rows do not cancel under different slopes. So on a large blend, the search of
# pairs finds worse cases but seldom lowers the bound, and gets only one such part of the budget.
_PAIR_PARTS = 8


class BlendQuestion(Question):
    """Whether a region holds a point that meets a demand. Its margins alone are tried first."""

    def __init__(self, demand: BlendDemand, start: Ints, budget: Budget) -> None:
        crossings = [each for wanted in demand.labels for each in Crossing.into(*wanted)]
        self._whole = CrossingSearch(crossings, start, demand.margins)
        self._plain = Question(demand.margins, start, budget) if demand.margins else None

    def find(self, region: Region, budget: Budget) -> Ints | None:
        """See `Question.find`."""
        with suppress(OutOfWorkError):
            if self._plain and self._plain.find(region, budget.share(4)) is None:
                return None
        if not (outcome := self._whole.search(region.box, budget)).settled:
            raise OutOfWorkError
        return outcome.witness


class BlendMaximum(Maximum):
    """The greatest value of a claim's objectives, where either side is a blend.

    For pairs of rows, each member's greatest change is bounded first, as for any sum of trees. Its
    curve turns that into a bound on the change in the blend.
    """

    def __init__(
        self,
        comparison: AlignedClaim,
        objectives: Sequence[Objective],
        values: Callable[[Ints], Floats],
        start: Ints,
        budget: Budget,
    ) -> None:
        self._claim, self._by_members, points = BlendClaim(comparison), math.inf, list[Ints]()
        blend = comparison.sides[0].forest.arithmetic.blend
        if blend and comparison.varied and comparison.score_cases:
            members = member_maxima(comparison, start, budget.share(2))
            self._by_members = blend.greatest_change([own.bound for own in members])
            points = [own.point for own in members]
        super().__init__(comparison, objectives, values, start, budget)
        for point in points:
            self.offer(point)

    def close(self, budget: Budget) -> None:
        """See `Maximum.close`."""
        super().close(budget.share(_PAIR_PARTS if self._comparison.sides[1:] else 1))

    def _prepare(self, objective: Objective) -> float:
        return 4 * self._claim.score_sum(objective).tables.slack

    def _first_bound(self, objective: Objective, region: Region, budget: Budget) -> float:
        total = self._claim.score_sum(objective)
        highs = position_bounds(total.forest, total.tables, region.box, budget)[1]
        most = total.tables.heights_at(highs + 1).sum() + total.tables.slack + total.offset
        return min(float(most), self._by_members)

    def _question(self, objective: Objective, level: float, budget: Budget) -> Question:
        return BlendQuestion(self._claim.exceeding(objective, level), self.point, budget)

    def _ascend(self, objective: Objective, region: Region, bound: float, budget: Budget) -> None:
        """The search's own tangents already climb."""


def member_maxima(comparison: AlignedClaim, start: Ints, budget: Budget) -> list[Maximum]:
    """For each member of a blend, its greatest change between two rows."""
    found, count = [], len(comparison.sides[0].forest.members)
    for at in range(count):
        own, share = comparison.of_member(at), budget.share(count - at)
        found.append(maximum := Maximum(own, own.objectives, own.greatest_changes, start, share))
        if own.claim.limit == 0:
            maximum.settle(0.0, share.part(7 * share.left // 8))
        maximum.close(share)
    return found
