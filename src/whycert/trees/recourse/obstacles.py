"""Which constraints make a problem impossible: a minimal correction set."""

import math

from whycert.trees.model.arrays import Floats
from whycert.trees.recourse.blends import has_blends, solve_with_blends
from whycert.trees.recourse.formulation import formulation_work, relaxation, restriction
from whycert.trees.recourse.problem import Problem
from whycert.trees.results.constraints import Constraint
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest.driver import SolutionFinder

# Later kinds get the blame where there is a choice, since they are the easier to give up.
_FIRMEST_FIRST = (
    *("immutable", "stays_missing", "whole", "order", "linear", "implies"),
    *("increase_only", "decrease_only", "allowed", "trend", "data_range", "bounds", "up_to"),
    *("usual_range", "usual_rise", "step", "max_changes", "plausible", "also", "probability"),
)
_QUESTION_PARTS = 8  # One question gets one such part of the work left, since many may follow.
_WORK_A_FEATURE = 2000  # what new candidates cost, in visits to nodes


def obstacles_of(problem: Problem, budget: Budget) -> tuple[tuple[Constraint, ...], bool]:
    """Constraints without which an impossible problem has a solution; none if nothing would do.

    Also returns whether the budget sufficed to prove that, and that each is needed on the list.
    """
    names, forest = problem.actions.domain.names, problem.forest
    weights = {names[at]: rank for rank, at in enumerate(forest.by_weight)}
    # No one can lift a formula, nor fill in one of its sources.
    sources = {(names[at],) for column in problem.derived for at in column.formula.columns}
    kept = [
        each
        for each in problem.actions.constraints
        if each.kind not in _FIRMEST_FIRST
        or (each.kind == "stays_missing" and each.features in sources)
    ]
    liftable = tuple(each for each in problem.actions.constraints if each not in kept)
    waiting = sorted(
        liftable,
        key=lambda c: (_FIRMEST_FIRST.index(c.kind), [weights.get(n, -1) for n in c.features]),
    )
    if (is_open := _has_solution(problem, kept, budget.share(2))) is not True:
        return ((), True) if is_open is False else (liftable, False)

    # Impose them again, in halves while that fails, and keep those that leave a solution.
    groups, proved = [waiting], True
    while groups and not budget.spent:
        group = groups.pop()
        if is_open := _has_solution(problem, kept + group, budget.share(_QUESTION_PARTS)):
            kept += group
        elif len(group) > 1:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
        else:
            proved &= is_open is False
    harmless = set(kept)
    obstacles = tuple(each for each in liftable if each not in harmless)
    return obstacles, proved and not groups


def _has_solution(problem: Problem, constraints: list[Constraint], budget: Budget) -> bool | None:
    """Whether there is a solution under these constraints alone, or None if that is unsettled."""
    is_settled = True
    for case in problem.under(problem.actions.under(constraints)).cases():
        if has_blends(case):
            found = solve_with_blends(case, _any_solution, budget, any_will_do=True)
            bound, row = found.bound, found.row
        else:
            bound, row = _any_solution(case, budget)
        if row is not None:
            return True
        is_settled &= bound == math.inf
    return False if is_settled else None


def _any_solution(case: Problem, budget: Budget) -> tuple[float, Floats | None]:
    """Infinity if a case is proved to have no solution, or else 0; and a solution, or None."""
    row, is_refuted = _some_solution(case, relaxation(case), budget)
    if row is not None and not case.accepts(row):
        row, _ = _some_solution(case, restriction(case, math.inf, row), budget)
    return math.inf if is_refuted else 0.0, row if row is not None and case.accepts(row) else None


def _some_solution(
    case: Problem, formulated: Problem, budget: Budget
) -> tuple[Floats | None, bool]:
    """A completed solution of a formulation, or None; and whether it is proved to have none."""
    candidates = formulated.candidates()
    budget.charge(_WORK_A_FEATURE * len(candidates.originals) + 4 * len(candidates.costs))
    budget.charge(formulation_work(case, formulated))
    finder = SolutionFinder(formulated.forest.trees, candidates, formulated.goals())
    if (outcome := finder.find(candidates.domains, budget)).witness is None:
        return None, outcome.refuted
    return case.completed(candidates.values[outcome.witness]), False
