"""Puts a claim's questions to the feasibility search. Every refutation passes through here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from whycert.trees.claims.comparison import AlignedClaim
from whycert.trees.model.arrays import Ints
from whycert.trees.model.leaf_sums import LeafSum, conjunction
from whycert.trees.model.regions import Region
from whycert.trees.queries.oracle import QUESTION_WORK
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility.driver import GoalSearch, find_point
from whycert.trees.search.outcome import Outcome

FIRST_WORK = 1_000_000  # for each question, so that a hard one cannot hide an easy one
GROWTH = 8  # of that work from round to round; each round begins its questions again
_WORK_A_LEAF = 4  # of making a forest for some margins
_WORK_A_CANDIDATE = 20 * QUESTION_WORK  # of testing it, and cutting it out of its region

Asked = TypeVar("Asked")


class OutOfWorkError(Exception):
    """A question was not settled within its budget."""


def rounds() -> Iterator[int]:
    """The work that each question may take, round by round."""
    work = FIRST_WORK
    while True:
        yield work
        work *= GROWTH


class Question:
    """Whether a region holds a point that meets all of some margins.

    The search for several margins has no dual bound. So if it proves slow, each margin is also
    searched alone, since to refute one is to refute them all.
    """

    def __init__(self, margins: Sequence[LeafSum], start: Ints, budget: Budget) -> None:
        forest, goal = conjunction(margins)
        budget.charge(_WORK_A_LEAF * forest.scores.size)
        self._margins, self._start, self._budget = margins, start, budget
        self._search = GoalSearch(forest.trees, goal, start)
        self._search.last_found = start  # Ascent from there comes first.

    def find(self, region: Region, budget: Budget) -> Ints | None:
        """A point of the region that meets the margins, or None if it is proved that none does."""
        budget.charge(3 * QUESTION_WORK)
        outcome = Outcome()
        if len(self._margins) > 1:
            outcome = find_point([self._search], region.box, budget.share(8))
            for alone in () if outcome.settled else self._alone:
                if find_point([alone._search], region.box, budget.share(4)).refuted:
                    return None
        if not outcome.settled:
            outcome = find_point([self._search], region.box, budget)
        if not outcome.settled:
            raise OutOfWorkError
        # A witness may leave the box for the start's cells, and the point as found never does.
        return None if outcome.refuted else self._search.last_found

    def candidates(
        self, comparison: AlignedClaim, region: Region, budget: Budget
    ) -> Iterator[Ints]:
        """See `Comparison.candidates`. Raises OutOfWorkError if the budget is spent first."""
        for point in comparison.candidates(region, lambda part: self.find(part, budget)):
            yield point
            budget.charge(_WORK_A_CANDIDATE)

    @cached_property
    def _alone(self) -> list["Question"]:
        return [Question([margin], self._start, self._budget) for margin in self._margins]


def find_other_decision(
    comparison: AlignedClaim,
    start: Ints,
    budget: Budget,
    demands: Callable[[], Iterable[Asked]],
    ask: Callable[[Asked, Ints, Budget], Question],
) -> tuple[Ints | None, bool]:
    """A point at which the two sides decide differently, and whether it is proved that none is.

    Each such point meets one of the `demands`.
    """
    regions, refuted = comparison.decision_regions(), set[tuple[int, int]]()
    for work in rounds():
        is_open = False
        for labels, demand in enumerate(demands() if regions else ()):
            waiting = [at for at in range(len(regions)) if (labels, at) not in refuted]
            if not waiting:
                continue
            if budget.spent:
                return None, False
            question = ask(demand, start, budget)
            for at in waiting:
                try:
                    for point in question.candidates(comparison, regions[at], budget.part(work)):
                        if comparison.breaks(point[None, :])[0]:
                            return point, False
                    refuted.add((labels, at))
                except OutOfWorkError:
                    is_open = True
        if not is_open:
            break
    return None, True
