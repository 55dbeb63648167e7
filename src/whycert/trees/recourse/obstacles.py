"""Which constraints make a problem impossible: a minimal correction set."""

from whycert.trees.recourse.problem import Problem
from whycert.trees.results.constraints import Constraint
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest.driver import SolutionFinder

# Later kinds get the blame where there is a choice, since they are the easier to give up.
_FIRMEST_FIRST = (
    *("immutable", "stays_missing", "whole", "order", "increase_only", "decrease_only"),
    *("allowed", "data_range", "bounds", "step", "max_changes", "probability"),
)
_QUESTION_PARTS = 8  # One question gets one such part of the work left, since many may follow.
_WORK_A_FEATURE = 2000  # what new candidates cost, in visits to nodes


def obstacles_of(problem: Problem, budget: Budget) -> tuple[tuple[Constraint, ...], bool]:
    """Constraints without which an impossible problem has a solution; none if nothing would do.

    Also returns whether the budget sufficed to prove that, and that each is needed on the list.
    """
    names, forest = problem.actions.domain.names, problem.forest
    weights = {names[at]: rank for rank, at in enumerate(forest.by_weight)}
    waiting = sorted(
        problem.actions.constraints,
        key=lambda c: (_FIRMEST_FIRST.index(c.kind), [weights.get(n, -1) for n in c.features]),
    )
    if (is_open := _has_solution(problem, [], budget.share(2))) is not True:
        return ((), True) if is_open is False else (problem.actions.constraints, False)

    # Impose them again, in halves while that fails, and keep those that leave a solution.
    kept: list[Constraint] = []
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
    obstacles = tuple(each for each in problem.actions.constraints if each not in harmless)
    return obstacles, proved and not groups


def _has_solution(problem: Problem, constraints: list[Constraint], budget: Budget) -> bool | None:
    """Whether there is a solution under these constraints alone, or None if that is unsettled."""
    problem = problem.under(problem.actions.under(constraints))
    candidates = problem.candidates()
    budget.charge(_WORK_A_FEATURE * len(candidates.originals) + 4 * len(candidates.costs))
    for wanted in problem.properties:
        finder = SolutionFinder(wanted.forest.trees, candidates, wanted.goals(problem.totals))
        if (outcome := finder.find(candidates.domains, budget)).witness is None:
            return False if outcome.refuted else None
        if problem.accepts(candidates.values[outcome.witness]):
            return True
    return None
