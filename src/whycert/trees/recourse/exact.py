"""The nearest row that gets a wanted label, with a proved lower bound."""

import time
from dataclasses import replace

import numpy as np

from whycert.trees.kernels.evaluation import decide
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.queries.data_scans import scan_work
from whycert.trees.recourse.metric import distance_bound
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest.driver import NearestSearch

_CELLS_A_CHUNK = 1_000_000  # of the data: a few megabytes, and quick enough for Ctrl-C
_ROWS_A_BATCH = 512  # The cheapest rows are labelled first, and usually one batch has a solution.
_WARM_STARTS = 3  # Greedy searches from a few rows end in different local optima.
_TIE_BREAK_WORK = 1_000_000  # It proves nothing that is reported, so a short search will do.


def nearest(problem: Problem, budget: Budget) -> Solution:
    """Solve a problem by branch and bound."""
    started, bound = time.thread_time(), 0.0
    candidates = problem.candidates()
    # A label and a probability are two cut-offs on one score, so the stricter implies the other.
    for wanted in problem.properties:
        forest, goals = wanted.forest, wanted.goals(problem.totals)
        search = NearestSearch(forest.trees, candidates, goals, budget)
        if search.run(until_hard=True):
            for goal, solution in _solutions_in_data(problem, forest, search):
                search.heuristics.warm_start(goal, solution)
            search.run()
        bound = max(bound, distance_bound(problem.metric, search.lower_bound))
        if (best := search.incumbent.assignment) is None:
            break
        for assignment in (_tie_broken(problem, search, best), best):
            row, found = candidates.values[assignment], search.incumbent.first_found
            if len(problem.properties) == 1 or problem.accepts(row):
                seconds = found - started, time.thread_time() - found
                return Solution.of(problem, row, bound, seconds)
    return Solution.of(problem, None, bound, (time.thread_time() - started, 0.0))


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
    return like.take(np.argsort(costs, kind="stable")[: (costs < search.incumbent.limit).sum()], 0)


def _tie_broken(problem: Problem, search: NearestSearch, best: Ints) -> Ints:
    """A solution that is no farther in L0 or L-infinity, where ties abound, and small in L1."""
    norm, costs = problem.metric.norm, search.candidates.costs
    if norm not in ("l0", "linf"):
        return best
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
