"""One row's counterfactual or robustness radius."""

from collections.abc import Callable
from functools import partial

from whycert.trees.queries.query import Query
from whycert.trees.recourse.attacks.methods import muc_attack, opt_attack
from whycert.trees.recourse.exact import nearest
from whycert.trees.recourse.options import RecourseOptions
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.results.base import Changes
from whycert.trees.results.counterfactuals import Counterfactual, Radius
from whycert.trees.search.budget import Budget

Method = Callable[[Problem, Budget], Solution]

METHODS: dict[str, Method] = {"exact": nearest, "muc": muc_attack, "opt": opt_attack}


def find_counterfactual(options: RecourseOptions, query: Query) -> Counterfactual:
    """The nearest row that gets the wanted label."""
    return _solve(METHODS[options.method], options, query)[0]


def find_radius(options: RecourseOptions, query: Query) -> Radius:
    """The proved distance to every other label."""
    found, bound = _solve(partial(nearest, searches_ties=False), options, query)
    return Radius(bound, options.actions.may_go_missing, found)


def _solve(method: Method, options: RecourseOptions, query: Query) -> tuple[Counterfactual, float]:
    """The counterfactual, and the search's own bound, which allows for rounding even if optimal."""
    problem, label, changes = options.problem(query), None, Changes()
    found = Solution(query.row, 0.0, 0.0) if problem.is_solved else method(problem, query.budget)
    if found.row is not None:
        rows = found.row[None, :]
        solved = problem.case_of(found.row) if problem.requirements else problem
        (label,) = query.model.imported.predictions(rows, query.cite(rows, *solved.properties))
        (changes,) = query.changes(rows)
    return Counterfactual(
        **options.question_fields(query, problem),
        status=found.status,
        distance=None if found.row is None else found.distance,
        lower_bound=found.distance if found.status == "optimal" else found.bound,
        new_prediction=label,
        new_values=changes,
        seconds=found.seconds,
    ), found.bound
