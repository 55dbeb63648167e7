"""One row's question, as every method takes it, and the answer that each gives."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from whycert.features.derived import Derived, recomputed
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import Floats, Goal, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.queries.properties import Property
from whycert.trees.recourse.action_set import ActionSet
from whycert.trees.recourse.limit_trees import linear_slack
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.metric import Metric, differs
from whycert.trees.results.question import Status
from whycert.trees.search.nearest.candidates import Candidates

# How much nearer than an optimum another row may be: a share, and what squaring underflows.
_TOLERANCE, _UNDERFLOW = 1e-9, 1e-149


class Requirement(NamedTuple):
    """What a constraint asks of a new row that has a `label`, or of any if that is None."""

    constraint: Constraint
    label: int | None
    wanted: Property


@dataclass(frozen=True, eq=False)
class Problem:
    """A checked row, and the `properties` that it is to gain by the least change.

    The last property is the wanted label. Each of its `cases` has one such label, and has that
    label's `requirements` among its properties.
    """

    properties: tuple[Property, ...]
    row: Floats
    point: Ints  # the row's cells
    totals: Floats  # and its total for each label
    actions: ActionSet
    metric: Metric
    data: Floats | None
    seed: int
    frozen: frozenset[int] = frozenset()  # features held fixed beyond the constraints
    requirements: tuple[Requirement, ...] = ()
    derived: tuple[Derived, ...] = ()
    shared: dict[Hashable, Forest] = field(default_factory=dict)  # with the call's other rows
    made: dict[Hashable, Any] = field(default_factory=dict)  # what is kept for this row

    @property
    def forest(self) -> Forest:
        """Our copy of the model."""
        return self.properties[-1].forest

    @property
    def wanted(self) -> Ints:
        """The labels that would do."""
        return np.array(self.properties[-1].labels, np.int32)

    @property
    def is_solved(self) -> bool:
        """Whether the row already has every property."""
        return int(self.totals.argmax()) in self.properties[-1].labels and self.accepts(self.row)

    @property
    def linear(self) -> list[tuple[dict[int, float], float]]:
        """Each linear limit's factors by feature, and bound. None binds a missing value."""
        return [limit for limit in self.actions.linear if not np.isnan(self.row[[*limit[0]]]).any()]

    @property
    def margins(self) -> tuple[Constraint, ...]:
        """The margin of each wanted label that has one."""
        return tuple(c for c, _, _ in self.requirements if c.kind == "margin")

    @property
    def has_arithmetic(self) -> bool:
        """Whether it has linear limits or derived columns."""
        return bool(self.derived or self.linear)

    def cases(self) -> list["Problem"]:
        """Problems of which a row solves one exactly when it solves this. Likeliest first."""
        blend = self.forest.arithmetic.blend
        if not (blend or self.requirements or self.has_arithmetic or self.properties[1:]):
            return [self]
        if blend or self.forest.has_bands:  # Goals name only the next bands, which a row can skip.
            own, labels = self.totals.argmax(), self.properties[-1].labels
            return [self.case(label) for label in sorted(labels, key=lambda at: abs(at - own))]
        return [self.case(goal.winner) for goal in self.goals()]

    def case(self, label: int) -> "Problem":
        """The problem of getting one of the wanted labels."""
        own = [each.wanted for each in self.requirements if each.label in (None, label)]
        wanted = replace(self.properties[-1], label=label, negated=False)
        return replace(self, properties=(*own, *self.properties[:-1], wanted), requirements=())

    def case_of(self, row: Floats) -> "Problem":
        """The case that a solution solves."""
        if len(labels := self.properties[-1].labels) == 1:
            return self.case(labels[0])
        return self.case(int(decide(self.forest, locate(self.forest.grid, row[None, :]))[0]))

    def completed(self, row: Floats) -> Floats:
        """A changed row whose derived columns follow their sources."""
        return recomputed(self.derived, self.row, row) if self.derived else row

    def changed(self, row: Floats) -> list[int]:
        """The features that a row changes, apart from derived ones."""
        following = {column.at for column in self.derived}
        return [at for at in np.flatnonzero(differs(self.row, row)).tolist() if at not in following]

    def accepts(self, row: Floats) -> bool:
        """Whether a completed row has every property, on our copies, and keeps the arithmetic."""

        def holds(wanted: Property) -> bool:
            return bool(wanted.holds(locate(wanted.forest.grid, row[None, :]))[0])

        changed = set(self.changed(row)) if self.derived else set()
        for column in self.derived:
            sources = column.formula.columns
            if changed & {*sources} and np.isnan(row[column.at]) > np.isnan(row[sources]).any():
                return False
        if not (self.keeps_linear(row, row) and all(map(holds, self.properties))):
            return False
        return not self.requirements or all(map(holds, self.case_of(row).properties[:-1]))

    def keeps_linear(self, low: Floats, high: Floats) -> bool:
        """Whether every row between two keeps the linear limits."""
        for by_feature, bound in self.linear:
            features, factors = [*by_feature], np.array([*by_feature.values()])
            worst = np.where(factors > 0, high[features], low[features])
            if not bound + linear_slack(factors, worst).sum() >= 0:
                return False
        return True

    def goals(self) -> list[Goal]:
        """Goals of which a point meets one exactly when its label is wanted. Likeliest first."""
        return self.properties[-1].goals(self.totals)

    def candidates(self) -> Candidates:
        """What the row may change to."""
        if (key := (self.actions, self.metric)) not in self.made:
            self.made[key] = self.actions.candidates(self.row, self.point, self.metric)
        candidates: Candidates = self.made[key]
        if not (frozen := sorted(self.frozen)):
            return candidates
        domains = candidates.domains.copy()
        domains[frozen] = candidates.originals[frozen, None]
        return candidates._replace(domains=domains)

    def under(self, actions: ActionSet) -> "Problem":
        """The problem under other constraints."""
        kept = tuple(each for each in self.requirements if each.constraint in actions.constraints)
        return replace(self, requirements=kept, actions=actions, made={})


@dataclass(frozen=True, eq=False)
class Solution:
    """A checked row that solves a problem, or none; and a distance within which none does."""

    row: Floats | None
    distance: float
    bound: float
    seconds: tuple[float, float] = (0.0, 0.0)  # of CPU time: finding a start, and improving on it

    @classmethod
    def of(
        cls, problem: Problem, row: Floats | None, bound: float, seconds: tuple[float, float]
    ) -> "Solution":
        """The solution that is a row, or no row."""
        distance = math.inf if row is None else problem.metric.distance(problem.row, row)
        return cls(row, distance, min(bound, distance), seconds)

    @property
    def status(self) -> Status:
        """What has been found and proved."""
        if self.row is None:
            return "impossible" if self.bound == math.inf else "unknown"
        is_met = self.distance * (1 - _TOLERANCE) <= self.bound + _UNDERFLOW
        return "optimal" if is_met else "feasible"
