"""Shares a budget between the two complete searches and the ascent, for each of some goals."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from whycert.trees.kernels.status import FOUND, OPEN, OUT_OF_MEMORY, PAUSED, REFUTED, WORK
from whycert.trees.model.arrays import HIGH, LOW, RANGE_WORDS, Goal, Ints, Trees
from whycert.trees.search.budget import UNLIMITED, Budget
from whycert.trees.search.feasibility import branch_and_bound, dual_search, tuning
from whycert.trees.search.feasibility.coordinate_ascent import (
    LOCAL_MAXIMA,
    STEPS,
    TREES,
    Ascent,
    ascend,
    new_ascent,
    revert_changes,
)
from whycert.trees.search.feasibility.leaf_table import TableStack, new_scratch
from whycert.trees.search.feasibility.propagation import Stack
from whycert.trees.search.feasibility.tabulation import tabulate
from whycert.trees.search.outcome import Outcome
from whycert.trees.search.workspace import LONGEST_SLICE, Workspace, slices


def find_point(searches: Sequence["GoalSearch"], box: Ints, budget: Budget) -> Outcome:
    """Look for a point of the box that meets the goal of any of the searches.

    They take turns, so that a hard goal cannot hide an easy one.
    """
    for search in searches:
        search.enter(box)
    turns = [search.warm_start for search in searches if search.last_found is not None]
    for length in slices(tuning.FIRST_SLICE):
        if not (live := [search for search in searches if not search.refuted]):
            break
        for turn in turns + [search.advance for search in live]:
            if budget.spent:
                return Outcome()
            if (witness := turn(length, budget)) is not None:
                return Outcome(witness)
        turns = []
    return Outcome(refuted=True)


def guess_point(
    searches: Sequence["GoalSearch"], box: Ints, budget: Budget, maxima: int
) -> Outcome:
    """Look as `find_point` does, but by the ascent alone, up to so many local maxima a goal."""
    for done, search in enumerate(searches):
        if budget.spent:
            break
        search.enter(box)
        length = min(budget.left // (len(searches) - done), LONGEST_SLICE)
        if (witness := search.ascend(length, budget, maxima)) is not None:
            return Outcome(witness)
    return Outcome(refuted=not searches)


class GoalSearch:
    """The search for one goal, in one box after another.

    The plain search goes first, and the dual search takes over if that proves slow. Each of their
    slices is followed by a shorter one of coordinate ascent. A witness is kept near to `origin`,
    and may have the origin's cell in place of the box's for some features. Between boxes, `trees`
    may be replaced by another restriction of the same forest.
    """

    def __init__(self, trees: Trees, goal: Goal, origin: Ints) -> None:
        self.trees, self.goal, self.origin = trees, goal, origin
        self.last_found: Ints | None = None
        self._point = np.empty_like(origin)  # where the complete searches write theirs

    def enter(self, box: Ints) -> None:
        """Leave the last box, and begin on this one."""
        self.refuted, self._box, self._has_begun = False, box, False
        # The point from which the ascent is to begin again, if any.
        self._start: Ints | None = self.origin if self.last_found is None else self.last_found
        self._dual_after = math.inf  # so much work of the plain search
        self._dual: DualSearch | None = None

    def warm_start(self, length: int, budget: Budget) -> Ints | None:
        """Ascend briefly from the last point found, which often needs only a move or two."""
        one_pass = self._ascent.arrays.state.item(TREES) * self.trees.depth
        return self.ascend(tuning.WARM_START_PASSES * one_pass, budget)

    def advance(self, length: int, budget: Budget) -> Ints | None:
        """Do about `length` more work, and return a witness if one turns up."""
        length = min(length, budget.left)
        if self._dual:
            status = self._search_dual(self._dual, length, budget)
        elif not self._has_begun:
            status = self._begin_plain(length, budget)
        elif (plain_left := self._dual_after - self._plain.arrays.state.item(WORK)) > 0:
            status = self._plain.run(self._plain_kernel, int(min(length, plain_left)), budget)
        else:
            status = self._begin_dual(length, budget)
        self.refuted = status == REFUTED
        if status == FOUND:
            return self._witness(self._point, budget, is_traced=False)
        return None if self.refuted else self.ascend(length // tuning.SEARCH_PER_ASCENT, budget)

    @cached_property
    def _plain(self) -> Workspace[Stack]:
        return branch_and_bound.new_stack(self.trees, self.goal)

    @cached_property
    def _ascent(self) -> Workspace[Ascent]:
        return Workspace(new_ascent(self.trees, self.goal))

    def _plain_kernel(self, stack: Stack, limit: int) -> int:
        trees, goal, origin = self.trees, self.goal, self.origin
        return branch_and_bound.search(trees, goal, origin, self._point, stack, limit)

    def _begin_plain(self, length: int, budget: Budget) -> int:
        """Run the plain search's first slice, and decide how long it may go on."""
        branch_and_bound.reset(self._plain.arrays, self._box)
        self._has_begun, status = True, self._plain.run(self._plain_kernel, length, budget)
        if status == PAUSED and len(self.goal.losers) == 1:  # The dual bounds only one margin.
            ranges = self._box[: RANGE_WORDS * len(self.origin)].reshape(-1, RANGE_WORDS)
            free = int(np.count_nonzero(ranges[:, LOW] < ranges[:, HIGH]))
            nodes = self._plain.arrays.starts.item(0, 1)
            self._dual_after = tuning.PASSES_BEFORE_DUAL * nodes // max(1, free)
        return status

    def _begin_dual(self, length: int, budget: Budget) -> int:
        """Hand the whole box to the dual search, and forget what the plain one has ruled out."""
        trees, goal, stack, point = self.trees, self.goal, self._plain.arrays, self._point
        branch_and_bound.reset(stack, self._box)
        status = branch_and_bound.propagate_root(trees, goal, self.origin, point, stack)
        tables = tabulate(trees, stack) if status == OPEN else None
        budget.charge(stack.state.item(WORK))
        branch_and_bound.reset(stack, self._box)  # for the plain search, should the dual give up
        self._dual_after = math.inf
        if tables is None:
            return status
        self._dual, self._start = DualSearch(trees, goal, tables, point), point
        return self._search_dual(self._dual, length, budget)

    def _search_dual(self, dual: "DualSearch", length: int, budget: Budget) -> int:
        """Run a slice. An ascent that has stalled begins again at the relaxation's best point."""
        status = dual.advance(length, budget)
        if status == OPEN:
            self._dual = self._start = None
        elif self._ascent.arrays.state[LOCAL_MAXIMA]:
            self._start = self._point
        return status

    def ascend(self, length: int, budget: Budget, maxima: int = UNLIMITED) -> Ints | None:
        """Do about `length` more work of the ascent alone, or stop at so many local maxima."""
        start, self._start = self._start, None
        if start is None:
            start = self.origin  # An ascent that carries on does not read it.
        else:
            self._ascent.arrays.state[STEPS] = 0
        kernel = partial(ascend, self.trees, self.goal, self._box, start, maxima)
        if self._ascent.run(kernel, min(length, budget.left) + 1, budget) != FOUND:
            return None
        return self._witness(self._ascent.arrays.point, budget, is_traced=True)

    def _witness(self, point: Ints, budget: Budget, *, is_traced: bool) -> Ints:
        """A point that meets the goal, less the differences from the origin that it can spare."""
        ascent, self.last_found = self._ascent.arrays, point.copy()
        before = ascent.state.item(WORK)
        revert_changes(
            self.trees, self.goal, self.origin, self._box, self.last_found, ascent, is_traced
        )
        budget.charge(ascent.state.item(WORK) - before)
        return ascent.point.copy()


class DualSearch:
    """The dual search of one box. `point` starts in the box, and follows the relaxation's best."""

    def __init__(self, trees: Trees, goal: Goal, tables: TableStack, point: Ints) -> None:
        self.point = point
        self.space = Workspace(
            tables, ("leaves", "runs", "entries"), ("levels", "trees", "columns")
        )
        self._kernel = partial(dual_search.search, trees, goal, new_scratch(trees, tables), point)

    def advance(self, length: int, budget: Budget) -> int:
        """Do about `length` more work. Return FOUND, REFUTED, PAUSED, or OPEN on giving up."""
        status = self.space.run(self._kernel, length, budget)
        return OPEN if status == OUT_OF_MEMORY else status
