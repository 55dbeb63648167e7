"""Primal heuristics, which look for a better incumbent. No lower bound rests on them."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from whycert.trees.model.arrays import Goal, Ints, Trees
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.branch_and_bound import BranchAndBound
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.greedy import GreedySearch


@dataclass
class Incumbent:
    """The cheapest assignment so far that meets a goal."""

    candidates: Candidates
    assignment: Ints | None = None
    goal: int | None = None  # the position of that goal, if it is known
    limit: float = math.inf  # what a better one must cost less than
    idle_slices: int = 0  # of neighbourhood search, since it last improved
    first_found: float = math.inf  # on the thread's CPU clock

    def offer(self, goal: int | None, assignment: Ints | None) -> None:
        """Keep an assignment if it is better."""
        limit = math.inf if assignment is None else self.candidates.limit_under(assignment)
        if limit < self.limit:
            if self.assignment is None:
                self.first_found = time.thread_time()
            self.assignment, self.goal, self.limit, self.idle_slices = assignment, goal, limit, 0


class NeighbourhoodSearch:
    """Large-neighbourhood search: fixes some of a solution's changes, and solves for the rest."""

    def __init__(self, trees: Trees, candidates: Candidates, goal: Goal) -> None:
        self._candidates, self._search = candidates, BranchAndBound(trees, candidates, goal)
        self._random, self._fixed_share = np.random.default_rng(0), tuning.FIRST_FIXED_SHARE

    def improve(self, solution: Ints, limit: float, budget: Budget) -> Ints | None:
        """Search one random neighbourhood of a solution, and return its best under the limit."""
        candidates, search, best = self._candidates, self._search, None
        is_drawn = self._random.random(len(solution)) < self._fixed_share
        is_fixed = is_drawn & (solution != candidates.originals)
        search.start(np.where(is_fixed[:, None], solution[:, None], candidates.domains), limit)
        budget.charge(tuning.CALL_WORK)
        part = budget.part(tuning.NEIGHBOURHOOD_WORK)
        while part.left > 0 and not search.finished:
            if (found := search.advance(limit, part.left, part)) is not None:
                best, limit = found, min(search.limit, candidates.limit_under(found))
        change = -tuning.FIX_FEWER if search.finished else tuning.FIX_MORE
        self._fixed_share = min(max(self._fixed_share + change, 0.05), 0.95)
        return best


@dataclass
class Heuristics:
    """Chooses among dives, greedy search and large-neighbourhood search."""

    trees: Trees
    candidates: Candidates
    goals: Sequence[Goal]
    incumbent: Incumbent
    budget: Budget
    _dive_ratio: float = tuning.DIVE_RATIO
    _greedy: list[GreedySearch] = field(default_factory=list)
    _neighbourhoods: dict[int, NeighbourhoodSearch] = field(default_factory=dict)
    _dives: dict[int, BranchAndBound] = field(default_factory=dict)

    def advance(self, goal: int, round_limit: float, work: int) -> None:
        """Give a slice of work to each that suits, given the lowest-bounded goal and its limit."""
        incumbent, limit = self.incumbent, round_limit * self._dive_ratio
        if limit * tuning.DIVE_RATIO < incumbent.limit:
            self._dive(goal, limit, work)
        if incumbent.goal is None or limit * tuning.POOR_RATIO < incumbent.limit:
            self._search_greedily(work)
        else:  # Its slices shrink to a quarter while it finds nothing.
            self._search_neighbourhoods(incumbent.goal, work >> min(incumbent.idle_slices, 2))

    def warm_start(self, goal: int, solution: Ints) -> None:
        """Take a solution from elsewhere, and improve it greedily."""
        self.incumbent.offer(goal, solution)
        if not self.budget.spent:
            search = GreedySearch(self.trees, self.candidates, self.goals[goal])
            search.start(self.candidates.domains, solution)
            found = search.advance(math.inf, tuning.WARM_START_WORK, self.budget)
            self.incumbent.offer(goal, found)

    def _dive(self, goal: int, limit: float, work: int) -> None:
        """Start a branch and bound well above the round's limit, and give up after a slice."""
        if goal not in self._dives:
            self._dives[goal] = BranchAndBound(self.trees, self.candidates, self.goals[goal])
        search, incumbent, part = self._dives[goal], self.incumbent, self.budget.part(work)
        # This unproved bound stops the search from lowering its limit. Nothing reads it back.
        search.start(self.candidates.domains, limit, lower_bound=limit)
        while not (search.finished or part.spent):
            incumbent.offer(goal, search.advance(min(limit, incumbent.limit), part.left, part))
        self._dive_ratio *= tuning.DIVE_GROWTH

    def _search_greedily(self, work: int) -> None:
        if not self._greedy:
            self._greedy = [GreedySearch(self.trees, self.candidates, goal) for goal in self.goals]
        for goal, search in enumerate(self._greedy):
            if not self.budget.spent:
                self.incumbent.offer(goal, search.advance(self.incumbent.limit, work, self.budget))

    def _search_neighbourhoods(self, goal: int, work: int) -> None:
        searches, incumbent, budget = self._neighbourhoods, self.incumbent, self.budget
        if goal not in searches:
            searches[goal] = NeighbourhoodSearch(self.trees, self.candidates, self.goals[goal])
        incumbent.idle_slices, until = incumbent.idle_slices + 1, budget.left - work
        while budget.left > until and incumbent.assignment is not None and not budget.spent:
            found = searches[goal].improve(incumbent.assignment, incumbent.limit, budget)
            incumbent.offer(goal, found)
