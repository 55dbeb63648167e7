"""One row's counterfactual or robustness radius, and the options that all recourse shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whycert.features.domain import is_ignored
from whycert.trees.queries.properties import HasLabel, ProbabilityAtLeast, Property
from whycert.trees.queries.query import Query
from whycert.trees.recourse.action_set import ActionSet
from whycert.trees.recourse.attacks.methods import muc_attack, opt_attack
from whycert.trees.recourse.exact import nearest
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.results.base import Changes
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.counterfactuals import Counterfactual, Radius
from whycert.trees.results.metric import Metric
from whycert.trees.search.budget import Budget

Method = Callable[[Problem, Budget], Solution]

METHODS: dict[str, Method] = {"exact": nearest, "muc": muc_attack, "opt": opt_attack}


@dataclass(eq=False)
class RecourseOptions:
    """A call's checked options. Its rows share them, and so do later calls with the same ones."""

    target: int | None  # the position of a label, or None for any but the row's own
    method: str
    metric: Metric
    actions: ActionSet
    seed: int
    _margins: dict[int, Property] = field(default_factory=dict)  # by label, made on first use

    def __post_init__(self) -> None:
        constraints = self.actions.constraints
        self._probability = next((c.values[0] for c in constraints if c.kind == "probability"), 0)
        self._always_binding = tuple(c for c in constraints if c.kind != "stays_missing")

    def problem(self, query: Query) -> Problem:
        """A row's problem, as the methods take it."""
        actions, domain = self.actions, query.domain
        if not domain.has_numbers_of(actions.domain):  # The row has a value unlike the data's.
            actions = ActionSet(
                actions.grid, domain, actions.columns, actions.constraints, actions.may_go_missing
            )
        return Problem(
            *(self._properties(query), query.row, query.point, query.totals),
            *(actions, self.metric, query.model.data, self.seed),
        )

    def question_fields(self, query: Query) -> dict[str, Any]:
        """The fields of `RecourseQuestion`."""
        return query.result_fields() | {
            "target": None if self.target is None else query.model.imported.label(self.target),
            "method": self.method,
            "metric": self.metric,
            "constraints": self._binding(query),
        }

    def _properties(self, query: Query) -> tuple[Property, ...]:
        imported, target = query.model.imported, self.target
        wanted = (
            query.label_changes() if target is None else HasLabel(imported, query.forest, target)
        )
        if not self._probability:
            return (wanted,)
        (label,) = wanted.labels
        if label not in self._margins:
            self._margins[label] = ProbabilityAtLeast.of(imported, label, self._probability)
        return self._margins[label], wanted

    def _binding(self, query: Query) -> tuple[Constraint, ...]:
        """The constraints, less those that keep a value missing where the row has one."""
        domain, missing = query.domain, np.isnan(query.row).nonzero()[0].tolist()
        if not (
            held := {(domain.names[at],) for at in missing if not is_ignored(domain.features[at])}
        ):
            return self._always_binding
        every = self.actions.constraints
        return tuple(c for c in every if c.kind != "stays_missing" or c.features in held)


def find_counterfactual(options: RecourseOptions, query: Query) -> Counterfactual:
    """The nearest row that gets the wanted label."""
    return _solve(options, query)[0]


def find_radius(options: RecourseOptions, query: Query) -> Radius:
    """The proved distance to every other label."""
    found, bound = _solve(options, query)
    return Radius(bound, options.actions.may_go_missing, found)


def _solve(options: RecourseOptions, query: Query) -> tuple[Counterfactual, float]:
    """The counterfactual, and the search's own bound, which allows for rounding even if optimal."""
    problem, label, changes = options.problem(query), None, Changes()
    if problem.is_solved:
        found = Solution(query.row, 0.0, 0.0)
    else:
        found = METHODS[options.method](problem, query.budget)
    if found.row is not None:
        rows = found.row[None, :]
        label = query.model.imported.label(*query.cite(rows, *problem.properties))
        (changes,) = query.changes(rows)
    return Counterfactual(
        **options.question_fields(query),
        status=found.status,
        distance=None if found.row is None else found.distance,
        lower_bound=found.distance if found.status == "optimal" else found.bound,
        new_prediction=label,
        new_values=changes,
        seconds=found.seconds,
    ), found.bound
