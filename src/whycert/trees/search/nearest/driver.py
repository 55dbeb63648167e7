"""Shares a budget among the goals' branch and bounds, and between those and the heuristics."""

import math
from collections.abc import Sequence
from operator import attrgetter

from whycert.trees.model.arrays import Goal, Ints, Trees
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.branch_and_bound import BranchAndBound
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.dual import Dual
from whycert.trees.search.nearest.greedy import GreedySearch
from whycert.trees.search.nearest.heuristics import Heuristics, Incumbent
from whycert.trees.search.outcome import Outcome
from whycert.trees.search.workspace import slices

_LOWER_BOUND = attrgetter("lower_bound")


class NearestSearch:
    """The search for the cheapest assignment that meets any of the goals.

    Each goal's branch and bound raises its lower bound. Between their slices, heuristics lower the
    incumbent's cost. It is settled when the two meet.
    """

    def __init__(
        self, trees: Trees, candidates: Candidates, goals: Sequence[Goal], budget: Budget
    ) -> None:
        self.trees, self.candidates, self.goals, self.budget = trees, candidates, goals, budget
        self.lower_bound = 0.0  # No assignment that meets a goal costs less.
        self.incumbent = Incumbent(candidates)
        self.heuristics = Heuristics(trees, candidates, goals, self.incumbent, budget)
        duals: dict[int, Dual] = {}
        self._searches = [BranchAndBound(trees, candidates, goal, duals) for goal in goals]
        for search in self._searches:
            search.finished = True  # up to a ceiling of 0, so that `_prove` picks its first limit
        self._slices, self._stalls_at = slices(tuning.FIRST_SLICE), 0

    @property
    def settled(self) -> bool:
        """Whether the incumbent is proved the cheapest, or it is proved that there is none."""
        return self.lower_bound >= self.incumbent.limit

    def run(self, *, until_hard: bool = False) -> bool:
        """Search until it is settled or the budget is spent. Return whether it needs a warm start.

        With `until_hard` it stops as soon as it needs one, and another call carries on.
        """
        budget, incumbent, searches = self.budget, self.incumbent, self._searches
        hard_at = budget.left - tuning.WORK_BEFORE_WARM_START
        while True:
            length, bound = next(self._slices), self.lower_bound
            work = min(length, -(-budget.left // 2))  # A small budget leaves some for heuristics.
            self._prove(work)
            while self.settled and searches:
                searches.pop().release()
            if self.settled or budget.spent:
                return incumbent.assignment is None and not self.settled
            if self.lower_bound > bound:
                self._stalls_at = budget.left - tuning.STALL_WORK
            elif budget.left < self._stalls_at:
                self._retreat()
            goal = min(range(len(searches)), key=lambda at: searches[at].lower_bound)
            share = work // tuning.PROOF_PER_HEURISTIC + 1
            self.heuristics.advance(goal, searches[goal].limit, share)
            is_lost = incumbent.assignment is None and length > 2 * tuning.FIRST_SLICE
            if until_hard and (is_lost or budget.left < hard_at):
                return True

    def _prove(self, work: int) -> None:
        """Work on the round with the lowest limit, once every finished search has caught up to it.

        An easy goal then gives an incumbent before a hard one has searched far above its cost.
        """
        budget, searches, are_many = self.budget, self._searches, len(self._searches) > 1
        until = budget.left - work
        while (work := budget.left - until) > 0 and not (self.settled or budget.spent):
            search, ceiling, lowest = None, self.incumbent.limit, self.incumbent.limit
            for each in searches:
                is_running = not each.finished and each.lower_bound < ceiling
                if is_running and (search is None or each.limit < lowest):
                    search, lowest = each, min(each.limit, ceiling)
            if behind := [each for each in searches if each.finished and each.lower_bound < lowest]:
                search, ceiling, bound = behind[0], lowest, behind[0].lower_bound
                first = lowest if are_many and lowest < math.inf else max(bound, tuning.FIRST_LIMIT)
                search.start(self.candidates.domains, first, bound)
            if search:
                found = search.advance(ceiling, work, budget, until_branching=are_many)
                self.incumbent.offer(searches.index(search), found)
            self.lower_bound = min(map(_LOWER_BOUND, searches))

    def _retreat(self) -> None:
        """Replace each stalled round far above its bound with one at their geometric mean."""
        for search in self._searches:
            bound, limit = search.lower_bound, min(search.limit, self.incumbent.limit)
            if not search.finished and 0 < tuning.STALL_RATIO * bound < limit < math.inf:
                search.start(self.candidates.domains, math.sqrt(bound) * math.sqrt(limit), bound)


class SolutionFinder:
    """Says whether some domains hold an assignment that meets any of the goals, at any cost."""

    def __init__(self, trees: Trees, candidates: Candidates, goals: Sequence[Goal]) -> None:
        self._originals, given = candidates.originals, (trees, candidates._replace(additive=False))
        self._pairs = [(BranchAndBound(*given, goal), GreedySearch(*given, goal)) for goal in goals]

    def find(self, domains: Ints, budget: Budget) -> Outcome:
        """Search domains that hold the original row. A witness is an assignment."""
        outcome = self._find(domains, budget)
        budget.charge(tuning.CALL_WORK * len(self._pairs))
        return outcome

    def _find(self, domains: Ints, budget: Budget) -> Outcome:
        waiting, lengths = self._pairs, slices(tuning.FIRST_FINDER_SLICE)
        for exact, greedy in waiting:
            exact.start(domains)
            greedy.start(domains, self._originals)
        while waiting := [pair for pair in waiting if not pair[0].finished]:
            work = next(lengths)
            for exact, greedy in waiting:
                if budget.spent:
                    return Outcome()
                found = exact.advance(math.inf, min(work, budget.left), budget)
                if found is None and not exact.finished:
                    found = greedy.advance(math.inf, work, budget)
                if found is not None:
                    return Outcome(found)
        return Outcome(refuted=True)
