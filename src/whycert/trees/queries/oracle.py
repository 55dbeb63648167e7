"""The one question under every reason, and the compiled search's answer to it."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from whycert.features.domain import Domain
from whycert.trees.model.arrays import Goal, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.search.deadline import Deadline
from whycert.trees.search.feasibility.driver import Outcome, Pursuit, hunt_with
from whycert.trees.search.feasibility.rival_bounds import screen

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Answer:
    """A witness that the fixed features are not enough, a core of them that is, or neither."""

    work: int
    witness: Ints | None = None
    core: Mask | None = None


class Asker(Protocol):
    """Says, for one point and some fixed features, whether the others can change its label."""

    def ask(self, fixed: Mask, budget: int, deadline: Deadline) -> Answer:
        """Answer within about `budget` units of work, and by the deadline."""


class Solver(Asker, Protocol):
    """Answers that question, and the same one for any box."""

    default_budget: ClassVar[int]

    def __init__(self, forest: Forest, domain: Domain, point: Ints, label: int) -> None: ...

    def probe(self, box: Ints, budget: int, deadline: Deadline) -> Outcome:
        """Look for another label in a box of the domain.

        A witness may have the point's own cell, in place of the box's, for some features.
        """


class SearchSolver:
    """Branch and bound on shrinking forests. Its unit of work is a visit to a node."""

    default_budget: ClassVar[int] = 500_000_000

    def __init__(self, forest: Forest, domain: Domain, point: Ints, label: int) -> None:
        self._trees, self._point, self._owners = forest.trees, point, forest.grid.owners
        self._free_box, self._fixed_box = (
            forest.grid.whole_box(domain),
            forest.grid.point_box(point),
        )
        self._label = label
        # The label changes exactly when some rival beats it.
        trees, losers = self._trees, np.array([label], np.int32)
        rivals = [rival for rival in range(len(trees.base)) if rival != label]
        self._pursuits = [Pursuit(trees, Goal(rival, losers), point) for rival in rivals]

    def ask(self, fixed: Mask, budget: int, deadline: Deadline) -> Answer:
        """See `Asker.ask`."""
        box = np.where(fixed[self._owners], self._fixed_box, self._free_box)
        found = self.probe(box, budget, deadline)
        if found.settled and found.point is None:
            return Answer(found.work, core=fixed)
        return Answer(found.work, witness=found.point)

    def probe(self, box: Ints, budget: int, deadline: Deadline) -> Outcome:
        """See `Solver.probe`."""
        if len(self._pursuits) == 1 or budget <= 0:
            return hunt_with(self._pursuits, box, budget, deadline.passed)
        trees = self._trees
        best, bounds = np.empty((2, len(trees.base)))
        work = screen(trees, self._label, box, np.empty(trees.depth + 2, np.int32), best, bounds)
        leads = bounds.tolist()
        live = [pursuit for pursuit in self._pursuits if leads[pursuit.goal.winner] >= 0]
        live.sort(key=lambda pursuit: -leads[pursuit.goal.winner])
        found = hunt_with(live, box, budget, deadline.passed)
        return Outcome(found.point, found.settled, found.work + work)
