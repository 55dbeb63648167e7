"""One row's question, as every method takes it, and the answer that each gives."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import Floats, Goal, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.recourse.action_set import ActionSet
from whycert.trees.results.metric import Metric
from whycert.trees.search.nearest.candidates import Candidates

Status = Literal["optimal", "feasible", "impossible", "unknown"]

# How much nearer than an optimum another row may be: a share, and what squaring underflows.
_TOLERANCE, _UNDERFLOW = 1e-9, 1e-149


@dataclass(frozen=True, eq=False)
class Problem:
    """A checked row that is to get the label `target`, or any but its own for None.

    Under a target probability, `stricter` is the forest that gives the target only when it is met.
    """

    forest: Forest
    stricter: Forest | None
    row: Floats
    point: Ints  # the row's cells
    totals: Floats  # and its total for each label
    label: int
    target: int | None
    actions: ActionSet
    metric: Metric
    data: Floats | None
    seed: int
    frozen: frozenset[int] = frozenset()  # features held fixed beyond the constraints
    _candidates: dict[tuple[ActionSet, Metric], Candidates] = field(default_factory=dict)

    @property
    def forests(self) -> list[Forest]:
        """The forests that must all give a wanted label."""
        return [self.stricter, self.forest] if self.stricter else [self.forest]

    @property
    def wanted(self) -> Ints:
        """The labels that would do."""
        labels = np.arange(len(self.forest.trees.base), dtype=np.int32)
        return np.delete(labels, self.label) if self.target is None else labels[[self.target]]

    @property
    def is_solved(self) -> bool:
        """Whether the row already gets what is wanted."""
        return self.label == self.target and self.accepts(self.row)

    def accepts(self, row: Floats) -> bool:
        """Whether our copy of the model gives a checked row what is wanted."""
        points = locate(self.forest.grid, row[None, :])
        labels = (decide(forest, points).item() for forest in self.forests)
        return all(at != self.label if self.target is None else at == self.target for at in labels)

    def goals(self) -> list[Goal]:
        """Goals of which a point meets one exactly when its label is wanted. Likeliest first."""
        totals = self.totals.tolist()
        labels = sorted(range(len(totals)), key=totals.__getitem__, reverse=True)
        if self.target is not None:
            return [Goal(self.target, np.array([k for k in labels if k != self.target], np.int32))]
        own = np.array([self.label], np.int32)
        return [Goal(rival, own) for rival in labels if rival != self.label]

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
        stricter = self.stricter if has_margin else None
        return replace(self, actions=actions, stricter=stricter, _candidates={})


@dataclass(frozen=True, eq=False)
class Finding:
    """A checked row that solves a problem, or none; and a distance within which none does."""

    row: Floats | None
    distance: float
    bound: float
    seconds: tuple[float, float] = (0.0, 0.0)  # of CPU time: finding a start, and improving on it

    @classmethod
    def of(
        cls, problem: Problem, row: Floats | None, bound: float, seconds: tuple[float, float]
    ) -> "Finding":
        """The finding of a row."""
        distance = math.inf if row is None else problem.metric.distance(problem.row, row)
        return cls(row, distance, min(bound, distance), seconds)

    @property
    def rows(self) -> list[Floats]:
        """The rows for the real model to confirm."""
        return [] if self.row is None else [self.row]

    @property
    def status(self) -> Status:
        """What has been found and proved."""
        if self.row is None:
            return "impossible" if self.bound == math.inf else "unknown"
        is_met = self.distance * (1 - _TOLERANCE) <= self.bound + _UNDERFLOW
        return "optimal" if is_met else "feasible"
