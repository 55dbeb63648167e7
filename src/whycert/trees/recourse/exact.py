"""The nearest row that gets a wanted label, with a proved lower bound."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from whycert.trees.model.arrays import HIGH, LOW, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.recourse.problem import Finding, Problem
from whycert.trees.search.budget import Meter
from whycert.trees.search.nearest.driver import Approach

_CELLS_A_CHUNK = 1_000_000
_ROWS_A_TRY = 512
_SEEDS = 3
_TIDYING_WORK = 1_000_000


def nearest(problem: Problem, meter: Meter) -> Finding:
    """Solve a problem by branch and bound."""
    started, bound = time.thread_time(), 0.0
    menu, goals = problem.menu(), problem.goals()
    # A label and a probability are two cut-offs on one score, so the stricter implies the other.
    for forest in problem.forests:
        approach = Approach(forest.trees, menu, goals, meter)
        approach.run(_seeds(problem, forest, approach))
        bound = max(bound, problem.metric.at_least(approach.bound))
        if approach.choice is None:
            break
        for choice in (_tidied(problem, approach, approach.choice), approach.choice):
            row = menu.values[choice]
            if problem.stricter is None or problem.accepts(row):
                found = approach.first_found
                return Finding.of(
                    problem, row, bound, (found - started, time.thread_time() - found)
                )
    return Finding.of(problem, None, bound, (time.thread_time() - started, 0.0))


def _seeds(problem: Problem, forest: Forest, approach: Approach) -> Iterator[tuple[int, Ints]]:
    """Choices like rows of the data that get a wanted label: some, if any row of it would serve.

    The budget does not stop this while a row has nothing else to show.
    """
    menu, goals, meter = approach.menu, approach.goals, approach.meter

    def is_over() -> bool:
        return meter.stop() if approach.choice is None and not problem.frozen else meter.spent

    data, size = problem.data, max(1, _CELLS_A_CHUNK // len(problem.row))
    winners = [goal.winner for goal in goals]
    for start in range(0, 0 if data is None else len(data), size):
        if is_over():
            return
        choices = problem.offers.project(menu, data[start : start + size])  # type: ignore[index]
        meter.charge(4 * choices.size)
        allowed = (choices != menu.homes).sum(axis=1) <= menu.most_changes
        for lesser, greater in menu.links:
            allowed &= menu.values[choices[:, lesser]] <= menu.values[choices[:, greater]]
        choices = choices[allowed]
        costs = (np.sum if menu.additive else np.max)(menu.costs[choices], axis=1)
        choices = choices[np.argsort(costs, kind="stable")][: (costs < approach.to_beat).sum()]
        for first in range(0, len(choices), _ROWS_A_TRY):
            if is_over():
                return
            tried = choices[first : first + _ROWS_A_TRY]
            labels = forest.decide(menu.cells[tried])
            meter.charge(len(tried) * len(forest.roots) * (forest.trees.depth + 1) // 2)
            if hits := np.flatnonzero(np.isin(labels, winners))[:_SEEDS].tolist():
                yield from ((winners.index(labels[at]), tried[at]) for at in hits)
                return


def _tidied(problem: Problem, approach: Approach, choice: Ints) -> Ints:
    """A choice that is no farther in L0 or L-infinity, where ties abound, and small in L1."""
    norm, menu = problem.metric.norm, approach.menu
    if norm not in ("l0", "linf"):
        return choice
    most = menu.costs[choice] if norm == "l0" else np.full(len(choice), menu.costs[choice].max())
    span = menu.span.copy()
    for at, (first, last) in enumerate(span.tolist()):
        within = first + np.flatnonzero(menu.costs[first : last + 1] <= most[at])
        span[at, LOW], span[at, HIGH] = within[0], within[-1]
    sized = replace(problem, metric=replace(problem.metric, norm="l1")).menu()
    meter = Meter(_TIDYING_WORK, approach.meter.stop)
    tidying = Approach(approach.trees, sized._replace(span=span), approach.goals, meter, choice)
    tidying.run(())
    return choice if tidying.choice is None else tidying.choice
