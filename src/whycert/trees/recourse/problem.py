"""One row's question, as every method takes it, and the answer that each gives."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import Floats, Goal, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.queries.properties import Property
from whycert.trees.recourse.action_set import ActionSet
from whycert.trees.results.metric import Metric
from whycert.trees.results.question import Status
from whycert.trees.search.nearest.candidates import Candidates

# How much nearer than an optimum another row may be: a share, and what squaring underflows.
_TOLERANCE, _UNDERFLOW = 1e-9, 1e-149


@dataclass(frozen=True, eq=False)
class Problem:
    """A checked row, and the `properties` that it is to gain by the least change.

    The last property is the wanted label. A required margin, if there is one, comes before it.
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
    _candidates: dict[tuple[ActionSet, Metric], Candidates] = field(default_factory=dict)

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

    def accepts(self, row: Floats) -> bool:
        """Whether a checked row has every property, for our copy of the model."""
        points = locate(self.forest.grid, row[None, :])
        return all(each.holds(points)[0] for each in self.properties)

    def goals(self) -> list[Goal]:
        """Goals of which a point meets one exactly when its label is wanted. Likeliest first."""
        return self.properties[-1].goals(self.totals)

    def candidates(self) -> Candidates:
        """What the row may change to."""
        if (key := (self.actions, self.metric)) not in self._candidates:
            self._candidates[key] = self.actions.candidates(self.row, self.point, self.metric)
        candidates, frozen = self._candidates[key], sorted(self.frozen)
        if not frozen:
            return candidates
        domains = candidates.domains.copy()
        domains[frozen] = candidates.originals[frozen, None]
        return candidates._replace(domains=domains)

    def under(self, actions: ActionSet) -> "Problem":
        """The problem under other constraints."""
        has_margin = any(each.kind == "probability" for each in actions.constraints)
        properties = self.properties if has_margin else self.properties[-1:]
        return replace(self, properties=properties, actions=actions, _candidates={})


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
