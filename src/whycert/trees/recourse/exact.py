"""The nearest row that gets a wanted label, with a proved lower bound."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from whycert.trees.kernels.evaluation import decide
from whycert.trees.model.arrays import HIGH, LOW, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.recourse.metric import distance_bound
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest.driver import NearestSearch

_CELLS_A_CHUNK = 1_000_000
_ROWS_A_TRY = 512
_SEEDS = 3
_TIDYING_WORK = 1_000_000


def nearest(problem: Problem, budget: Budget) -> Solution:
    """Solve a problem by branch and bound."""
    started, bound = time.thread_time(), 0.0
    candidates, goals = problem.candidates(), problem.goals()
    # A label and a probability are two cut-offs on one score, so the stricter implies the other.
    for forest in problem.forests:
        approach = NearestSearch(forest.trees, candidates, goals, budget)
        approach.run(_seeds(problem, forest, approach))
        bound = max(bound, distance_bound(problem.metric, approach.bound))
        if approach.choice is None:
            break
        for choice in (_tidied(problem, approach, approach.choice), approach.choice):
            row = candidates.values[choice]
            if len(problem.properties) == 1 or problem.accepts(row):
                found = approach.first_found
                return Solution.of(
                    problem, row, bound, (found - started, time.thread_time() - found)
                )
    return Solution.of(problem, None, bound, (time.thread_time() - started, 0.0))


def _seeds(problem: Problem, forest: Forest, approach: NearestSearch) -> Iterator[tuple[int, Ints]]:
    """Choices like rows of the data that get a wanted label: some, if any row of it would serve.

    The budget does not stop this while a row has nothing else to show.
    """
    candidates, goals, budget = approach.candidates, approach.goals, approach.budget

    def is_over() -> bool:
        return (
            budget.interrupted if approach.choice is None and not problem.frozen else budget.spent
        )

    data, size = problem.data, max(1, _CELLS_A_CHUNK // len(problem.row))
    winners = [goal.winner for goal in goals]
    for start in range(0, 0 if data is None else len(data), size):
        if is_over():
            return
        choices = problem.actions.project(candidates, data[start : start + size])  # type: ignore[index]
        budget.charge(4 * choices.size)
        allowed = (choices != candidates.originals).sum(axis=1) <= candidates.max_changes
        for lesser, greater in candidates.links:
            allowed &= (
                candidates.values[choices[:, lesser]] <= candidates.values[choices[:, greater]]
            )
        choices = choices[allowed]
        costs = (np.sum if candidates.additive else np.max)(candidates.costs[choices], axis=1)
        choices = choices[np.argsort(costs, kind="stable")][: (costs < approach.to_beat).sum()]
        for first in range(0, len(choices), _ROWS_A_TRY):
            if is_over():
                return
            tried = choices[first : first + _ROWS_A_TRY]
            labels = decide(forest, candidates.cells[tried])
            budget.charge(len(tried) * len(forest.roots) * (forest.trees.depth + 1) // 2)
            if hits := np.flatnonzero(np.isin(labels, winners))[:_SEEDS].tolist():
                yield from ((winners.index(labels[at]), tried[at]) for at in hits)
                return


def _tidied(problem: Problem, approach: NearestSearch, choice: Ints) -> Ints:
    """A choice that is no farther in L0 or L-infinity, where ties abound, and small in L1."""
    norm, candidates = problem.metric.norm, approach.candidates
    if norm not in ("l0", "linf"):
        return choice
    most = (
        candidates.costs[choice]
        if norm == "l0"
        else np.full(len(choice), candidates.costs[choice].max())
    )
    domains = candidates.domains.copy()
    for at, (first, last) in enumerate(domains.tolist()):
        within = first + np.flatnonzero(candidates.costs[first : last + 1] <= most[at])
        domains[at, LOW], domains[at, HIGH] = within[0], within[-1]
    sized = replace(problem, metric=replace(problem.metric, norm="l1")).candidates()
    budget = approach.budget.renewed(_TIDYING_WORK)
    tidying = NearestSearch(
        approach.trees, sized._replace(domains=domains), approach.goals, budget, choice
    )
    tidying.run(())
    return choice if tidying.choice is None else tidying.choice
