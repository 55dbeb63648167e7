"""The one question under every reason, and the compiled search's answer to it."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from whycert.features.domain import Domain
from whycert.trees.deadline import Deadline
from whycert.trees.forest import Forest
from whycert.trees.search.arrays import Goal, Ints
from whycert.trees.search.hunt import Outcome, hunt
from whycert.trees.search.screening import screen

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
        self._hints: dict[int, Ints] = {}
        # The label changes exactly when some rival beats it.
        losers = np.array([label], np.int32)
        self._goals = [Goal(at, losers) for at in range(len(self._trees.base)) if at != label]

    def ask(self, fixed: Mask, budget: int, deadline: Deadline) -> Answer:
        """See `Asker.ask`."""
        box = np.where(fixed[self._owners], self._fixed_box, self._free_box)
        found = self.probe(box, budget, deadline)
        if found.settled and found.point is None:
            return Answer(found.work, core=fixed)
        return Answer(found.work, witness=found.point)

    def probe(self, box: Ints, budget: int, deadline: Deadline) -> Outcome:
        """See `Solver.probe`."""
        goals, work = self._goals, 0
        if len(goals) > 1 and budget > 0:
            goals, work = self._live_goals(box)
        trees, point, stop = self._trees, self._point, deadline.passed
        found = hunt(trees, goals, box, point, budget=budget, stop=stop, hints=self._hints)
        return Outcome(found.point, found.settled, found.work + work)

    def _live_goals(self, box: Ints) -> tuple[list[Goal], int]:
        """The goals that one pass over the box does not refute, likeliest first; and its work."""
        trees = self._trees
        best, bounds = np.empty((2, len(trees.base)))
        work = screen(trees, self._label, box, np.empty(trees.depth + 2, np.int32), best, bounds)
        leads = bounds.tolist()
        live = [goal for goal in self._goals if leads[goal.winner] >= 0]
        return sorted(live, key=lambda goal: -leads[goal.winner]), work
