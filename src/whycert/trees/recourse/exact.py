"""The nearest row that gets a wanted label, with a proved lower bound."""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from whycert.trees.kernels.evaluation import decide
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.queries.data_scans import scan_work
from whycert.trees.recourse.blends import has_blends, solve_with_blends
from whycert.trees.recourse.formulation import formulation_work, relaxation, restriction
from whycert.trees.recourse.metric import distance_bound
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest.driver import NearestSearch
from whycert.trees.search.nearest.greedy import undo_needless_changes

_CELLS_A_CHUNK = 1_000_000  # of the data: a few megabytes, and quick enough for Ctrl-C
_ROWS_A_BATCH = 512  # The cheapest rows are labelled first, and usually one batch has a solution.
_WARM_STARTS = 3  # Greedy searches from a few rows end in different local optima.
_REFINEMENTS = 3  # of a relaxation whose solutions break a linear limit or a formula
_TIE_BREAK_WORK = 1_000_000  # It proves nothing that is reported, so a short search will do.


def nearest(problem: Problem, budget: Budget, *, searches_ties: bool = True) -> Solution:
    """Solve a problem by branch and bound.

    Ties abound in L0 and L-infinity. Unless it `searches_ties`, it only undoes needless changes.
    """
    started, cases = time.thread_time(), problem.cases()
    best, bound = _Best(searches_ties), math.inf
    for at, case in enumerate(cases):
        solve = _solve_blends if has_blends(case) else _solve_case
        bound = min(bound, solve(case, best, budget.share(len(cases) - at)))
    row, distance, _, first = best.found
    first = min(first, ended := time.thread_time())
    return Solution(row, distance, min(bound, distance), (first - started, ended - first))


class _Found(NamedTuple):
    row: Floats | None = None
    distance: float = math.inf
    limit: float = math.inf  # what a better one must cost less than
    first_at: float = math.inf  # the CPU time when any solution was first found


_NOTHING = _Found()


@dataclass
class _Best:
    """The nearest solution of a problem so far."""

    searches_ties: bool
    found: _Found = _NOTHING

    def search(
        self, case: Problem, formulated: Problem, budget: Budget
    ) -> tuple[float, Floats | None]:
        """Search a formulation of a case, and keep its solution if that solves the case.

        Returns the formulation's lower bound, and its solution if that was not kept.
        """
        (wanted,), candidates = formulated.properties, formulated.candidates()
        search = NearestSearch(wanted.forest.trees, candidates, formulated.goals(), budget)
        search.incumbent.limit = self.found.limit
        if search.run(until_hard=True):
            for goal, solution in _solutions_in_data(formulated, wanted.forest, search):
                search.heuristics.warm_start(goal, solution)
            search.run()
        bound, found = distance_bound(case.metric, search.lower_bound), search.incumbent
        if found.assignment is None:
            return bound, None
        preferred = found.assignment
        if case.metric.norm in ("l0", "linf"):
            preferred = _without_needless_changes(search, preferred)
            preferred = (
                _tie_broken(formulated, search, preferred) if self.searches_ties else preferred
            )
        for assignment in (preferred, found.assignment):
            row = case.completed(candidates.values[assignment])
            if formulated is case or case.accepts(row):
                first = min(self.found.first_at, found.first_found)
                self.found = _Found(row, case.metric.distance(case.row, row), found.limit, first)
                return bound, None
        return bound, row


def _solve_case(case: Problem, best: _Best, budget: Budget) -> float:
    """Improve on the best solution within one case, and return that case's lower bound."""
    bound, near = 0.0, None
    for _ in range(_REFINEMENTS if case.has_arithmetic else 1):
        relaxed = relaxation(case, best.found.distance, near)
        budget.charge(formulation_work(case, relaxed))
        own, near = best.search(case, relaxed, budget.share(1 + case.has_arithmetic))
        bound = max(bound, own)
        if near is None:
            break
        restricted = restriction(case, best.found.distance, near)
        budget.charge(formulation_work(case, restricted))
        best.search(case, restricted, budget.share(2))
        if budget.spent:
            break
    return bound


def _solve_blends(case: Problem, best: _Best, budget: Budget) -> float:
    """The same for a case with blends, which becomes a series of cases without."""

    def solve(plain: Problem, budget: Budget) -> tuple[float, Floats | None]:
        bound = _solve_case(plain, trial := replace(best), budget)
        row = None if trial.found is best.found else trial.found.row
        if row is not None and case.accepts(row):
            best.found = trial.found
        return bound, row

    return solve_with_blends(case, solve, budget, within=best.found.distance).bound


def _solutions_in_data(
    problem: Problem, forest: Forest, search: NearestSearch
) -> list[tuple[int, Ints]]:
    """A few assignments like rows of the data that beat the incumbent, each with its goal.

    The scan may overdraw a small budget, but only for a row that has nothing else to show.
    """
    budget, data, winners = search.budget, problem.data, [goal.winner for goal in search.goals]
    is_first = search.incumbent.assignment is None and not problem.frozen
    ends_at = budget.left - (scan_work(budget) if is_first else max(budget.left // 2, 0))
    size = max(1, _CELLS_A_CHUNK // len(problem.row))
    for chunk in () if data is None else np.split(data, range(size, len(data), size)):
        if budget.left <= ends_at or budget.interrupted:
            break
        assignments = _cheaper_than_incumbent(problem, search, chunk)
        for first in range(0, len(assignments), _ROWS_A_BATCH):
            if budget.left <= ends_at or budget.interrupted:
                return []
            batch = assignments[first : first + _ROWS_A_BATCH]
            labels = decide(forest, search.candidates.cells[batch])
            budget.charge(len(batch) * len(forest.roots) * (forest.trees.depth + 1) // 2)
            if hits := np.flatnonzero(np.isin(labels, winners))[:_WARM_STARTS].tolist():
                return [(winners.index(labels[at]), batch[at]) for at in hits]
    return []


def _cheaper_than_incumbent(problem: Problem, search: NearestSearch, rows: Floats) -> Ints:
    """The allowed assignments like some rows that cost less than the incumbent, cheapest first."""
    candidates, values = search.candidates, search.candidates.values
    like = problem.actions.project(candidates, rows)
    search.budget.charge(4 * like.size)
    is_allowed = (like != candidates.originals).sum(axis=1) <= candidates.max_changes
    for lesser, greater in candidates.links:
        is_allowed &= values[like[:, lesser]] <= values[like[:, greater]]
    like = like[is_allowed]
    costs = (np.sum if candidates.additive else np.max)(candidates.costs[like], axis=1)
    order = np.argsort(costs, kind="stable")[: (costs < search.incumbent.limit).sum()]
    return np.asarray(like[order])


def _without_needless_changes(search: NearestSearch, best: Ints) -> Ints:
    goal, lean = search.goals[search.incumbent.goal or 0], best.copy()
    scratch = np.empty_like(best), np.empty(len(search.trees.base))
    undo_needless_changes(search.trees, goal, search.candidates, lean, *scratch)
    return lean


def _tie_broken(problem: Problem, search: NearestSearch, best: Ints) -> Ints:
    """A solution that is no farther in L0 or L-infinity, and small in L1."""
    norm, costs = problem.metric.norm, search.candidates.costs
    most = costs[best] if norm == "l0" else np.full(len(best), costs[best].max())
    domains = search.candidates.domains.copy()
    for at, (first, last) in enumerate(domains.tolist()):
        within = first + np.flatnonzero(costs[first : last + 1] <= most[at])
        domains[at] = within[0], within[-1]
    in_l1 = replace(problem, metric=replace(problem.metric, norm="l1")).candidates()
    budget = search.budget.renewed(_TIE_BREAK_WORK)
    second = NearestSearch(search.trees, in_l1._replace(domains=domains), search.goals, budget)
    second.incumbent.offer(None, best)
    second.run()
    return best if second.incumbent.assignment is None else second.incumbent.assignment
