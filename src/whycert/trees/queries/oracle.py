"""The one question under every reason, and the compiled search's answer to it."""

from typing import ClassVar, Protocol

import numpy as np

from whycert.features.domain import Domain
from whycert.trees.model.arrays import Goal, Ints, Mask
from whycert.trees.model.forest import Forest
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility.driver import GoalSearch, find_point
from whycert.trees.search.feasibility.rival_bounds import bound_rivals
from whycert.trees.search.outcome import Outcome


class Asker(Protocol):
    """Says, for one point and some fixed features, whether the others can change its label."""

    def ask(self, fixed: Mask, budget: Budget) -> Outcome:
        """A witness that the fixed features are not enough, a core of them that is, or neither."""


class Solver(Asker, Protocol):
    """Answers that question, and the same one for any box."""

    default_budget: ClassVar[int]

    def __init__(self, forest: Forest, domain: Domain, point: Ints, label: int) -> None: ...

    def probe(self, box: Ints, budget: Budget) -> Outcome:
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
        self._searches = [GoalSearch(trees, Goal(rival, losers), point) for rival in rivals]

    def ask(self, fixed: Mask, budget: Budget) -> Outcome:
        """See `Asker.ask`."""
        box = np.where(fixed[self._owners], self._fixed_box, self._free_box)
        found = self.probe(box, budget)
        return Outcome(refuted=True, core=fixed) if found.refuted else found

    def probe(self, box: Ints, budget: Budget) -> Outcome:
        """See `Solver.probe`."""
        if len(self._searches) == 1 or budget.left <= 0:
            return find_point(self._searches, box, budget)
        leads, work = bound_rivals(self._trees, self._label, box)
        live = [search for search in self._searches if leads[search.goal.winner] >= 0]
        live.sort(key=lambda search: -leads[search.goal.winner])
        found = find_point(live, box, budget)
        budget.charge(work)  # only now, so that a small budget still buys some search
        return found
