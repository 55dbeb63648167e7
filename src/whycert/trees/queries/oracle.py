"""Oracles. Given a box and a budget, one answers with a witness, a refutation or neither."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from whycert.features.domain import Domain
from whycert.trees.model.arrays import Ints, Mask
from whycert.trees.queries.properties import Property
from whycert.trees.search.blends.driver import LabelChange
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility.driver import GoalSearch, find_point, guess_point
from whycert.trees.search.feasibility.restriction import Restriction
from whycert.trees.search.feasibility.rival_bounds import bound_rivals
from whycert.trees.search.outcome import Outcome

# Putting a question from Python costs about as much as visiting this many nodes. A loop of easy
# questions must charge it, or the budget would not bound its time.
QUESTION_WORK = 10_000


class Oracle(ABC):
    """Looks in boxes of a domain for a point where a property holds, and charges the budget.

    It may learn from one box for the next, so it serves one row, whose point is the `origin`.
    """

    # Whether a short `probe` finds most witnesses, and one in a slab is as near as a line allows.
    has_ascent = False

    def __init__(self, wanted: Property, domain: Domain, origin: Ints) -> None:
        self.wanted, self.domain, self.origin = wanted, domain, origin

    @abstractmethod
    def search(self, box: Ints, budget: Budget) -> Outcome:
        """Search a box. A witness may have the origin's cell, not the box's, for some features."""

    def probe(self, box: Ints, budget: Budget, maxima: int) -> Outcome:
        """Search a box as `search` does, but give up once an ascent reaches so many `maxima`."""
        return self.search(box, budget)

    def search_fixed(self, fixed: Mask, budget: Budget) -> Outcome:
        """Search with some features fixed at the origin. A refutation has a core of them."""
        found = self.search(self.box_fixing(fixed), budget)
        return Outcome(refuted=True, core=fixed) if found.refuted else found

    def box_fixing(self, fixed: Mask) -> Ints:
        """The box in which some features have the origin's cell, and the others are free."""
        owners, at_origin, free = self._words
        return np.where(fixed[owners], at_origin, free)

    @cached_property
    def _words(self) -> tuple[NDArray[np.intp], Ints, Ints]:
        """For each word of a box: its feature, and its value if that is fixed, and if free."""
        grid = self.wanted.forest.grid
        return grid.owners.astype(np.intp), grid.point_box(self.origin), grid.whole_box(self.domain)


class SearchOracle(Oracle):
    """The compiled feasibility search. Its unit of work is a visit to a node.

    With `screens`, one pass over the trees first drops the rival labels that cannot win in a box.
    """

    def __init__(
        self, wanted: Property, domain: Domain, origin: Ints, *, screens: bool = True
    ) -> None:
        super().__init__(wanted, domain, origin)
        forest = wanted.forest
        is_blend = forest.arithmetic.blend and wanted.negated
        self._blend = LabelChange(forest, wanted.label, origin) if is_blend else None
        if self._blend is None:
            self.has_ascent, self._local = True, Restriction(forest.trees, origin)
            self._searches = [GoalSearch(self._local.trees, own, origin) for own in wanted.goals()]
            self._screens = screens and wanted.negated and len(self._searches) > 1

    def search(self, box: Ints, budget: Budget) -> Outcome:
        """See `Oracle.search`."""
        return self._find(find_point, box, budget)

    def probe(self, box: Ints, budget: Budget, maxima: int) -> Outcome:
        """See `Oracle.probe`."""
        return self._find(partial(guess_point, maxima=maxima), box, budget)

    def _find(self, method: Callable[..., Outcome], box: Ints, budget: Budget) -> Outcome:
        if self._blend:
            return self._blend.search(box, budget)
        live, work = self._searches, self._local.move_to(box)
        for search in live:
            search.trees = self._local.trees
        if self._screens and budget.left > 0:
            leads, screening = bound_rivals(self._local.trees, self.wanted.label, box)
            live = [search for search in live if leads[search.goal.winner] >= 0]
            live.sort(key=lambda search: -leads[search.goal.winner])
            work += screening
        found = method(live, box, budget)
        budget.charge(work)  # only now, so that a small budget still buys some search
        return found
