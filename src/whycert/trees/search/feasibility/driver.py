"""Drives the kernels from Python, in slices of work short enough for Ctrl-C."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from whycert.trees.kernels.random import SEED
from whycert.trees.kernels.status import (
    FOUND,
    OPEN,
    PAUSED,
    REFUTED,
    WORK,
)
from whycert.trees.model.arrays import HIGH, LOW, RANGE_WORDS, Goal, Ints, Trees
from whycert.trees.search import workspace
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility import branch_and_bound as descent
from whycert.trees.search.feasibility.coordinate_ascent import (
    FORK,
    MOVABLE,
    PATH,
    PEAKS,
    SWEEPS,
    Climb,
    ascend,
    retreat,
)
from whycert.trees.search.feasibility.dual_driver import PricedSearch
from whycert.trees.search.feasibility.propagation import COPY, Stack
from whycert.trees.search.outcome import Outcome
from whycert.trees.search.workspace import Workspace, slices

_FIRST_SLICE = 10_000
_SEARCH_PER_ASCENT = 4
_RETRACE = 8  # the work of a climb from the last point found, in walks through its trees
_PATIENCE = 1500  # the plain search's work, in frames and divided by the number of free features
_UNBEGUN = np.array([0, descent.UNLOADED, 0], np.int64)
_FIRST_NODES = 1 << 15


def find_point(searches: Sequence["GoalSearch"], box: Ints, budget: Budget) -> Outcome:
    """Look for a point of the box that meets the goal of any of the searches.

    They take turns, so that a hard goal cannot hide an easy one.
    """
    for search in searches:
        search.enter(box)
    turns = [search.retrace for search in searches if search.has_succeeded]
    lengths = slices(_FIRST_SLICE)
    while turns := turns + [search.advance for search in searches if not search.refuted]:
        length = next(lengths)
        for turn in turns:
            if budget.spent:
                return Outcome()
            if (point := turn(length, budget)) is not None:
                return Outcome(point)
        turns = []
    return Outcome(refuted=True)


class GoalSearch:
    """One goal, in one box after another.

    A plain search goes first, and a priced one takes over if that proves slow. An ascent runs
    beside them, from the last point found or from the one that the prices favour.
    """

    def __init__(self, trees: Trees, goal: Goal, origin: Ints) -> None:
        self.trees, self.goal, self.origin = trees, goal, origin
        self.has_succeeded = False
        self._last_found = origin
        self._stack: Workspace[Stack] | None = None
        self._climb: Climb | None = None

    def enter(self, box: Ints) -> None:
        """Leave the last box, and begin on this one."""
        self.refuted, self._box = False, box
        self._start: Ints | None = self._last_found  # of a climb that has yet to begin
        self._loaded = False
        self._patience = math.inf  # the plain search's work at which the priced one takes over
        self._priced: PricedSearch | None = None

    def retrace(self, length: int, budget: Budget) -> Ints | None:
        """Climb briefly from the last point found, which often needs only a step or two."""
        return self._ascend(min(_RETRACE * self._walk_work, budget.left), budget)

    @cached_property
    def _walk_work(self) -> int:
        labels = [self.goal.winner, *self.goal.losers]
        return int(np.count_nonzero(self.trees.scored[:, labels].any(axis=1))) * self.trees.depth

    def advance(self, length: int, budget: Budget) -> Ints | None:
        """Do about `length` more work, and return a point if one turned up."""
        point, length, priced = np.empty_like(self.origin), min(length, budget.left), self._priced
        status = (
            self._bid(priced, point, length, budget)
            if priced
            else self._descend(point, length, budget)
        )
        self.refuted = status == REFUTED
        if status == FOUND:
            return self._plainest(point, traced=False)
        return None if self.refuted else self._ascend(length // _SEARCH_PER_ASCENT, budget)

    def _descend(self, point: Ints, length: int, budget: Budget) -> int:
        """Take a turn of the plain search. The first one in a box sets the patience."""
        is_first = not self._loaded
        space = self._fresh_stack() if is_first or not self._stack else self._stack
        before, self._loaded = space.arrays.state.item(WORK), True
        if before >= self._patience:
            return self._start_pricing(point, length, budget)
        status = space.run(
            lambda stack, limit: descent.descend(
                self.trees, self.goal, stack, self.origin, point, limit
            ),
            int(min(length, self._patience - before)),
            budget,
        )
        if is_first and status == PAUSED and len(self.goal.losers) == 1:
            ranges = self._box[: RANGE_WORDS * len(point)].reshape(-1, RANGE_WORDS)
            free = int(np.count_nonzero(ranges[:, LOW] < ranges[:, HIGH]))
            self._patience = _PATIENCE * int(space.arrays.starts[0, 1]) // max(1, free)
        return status

    def _fresh_stack(self) -> Workspace[Stack]:
        self._stack = space = self._stack or Workspace(
            new_stack(self.trees, self.goal, self._box),
            ("nodes", "reach"),
            ("boxes", "starts", "slack"),
        )
        space.arrays.boxes[0], space.arrays.state[:] = self._box, _UNBEGUN
        return space

    def _start_pricing(self, point: Ints, length: int, budget: Budget) -> int:
        """Hand the whole box to the priced search, and forget what the plain one ruled out."""
        stack = self._fresh_stack().arrays
        status = descent.prepare(self.trees, self.goal, stack, self.origin, point)
        if status == PAUSED:
            self._priced = PricedSearch.of_frame(self.trees, self.goal, stack, point.copy())
        self._patience = math.inf
        budget.charge(stack.state.item(WORK))
        self._fresh_stack()  # The plain search begins again if the priced one gives up.
        return self._bid(self._priced, point, length, budget) if self._priced else status

    def _bid(self, priced: PricedSearch, point: Ints, length: int, budget: Budget) -> int:
        before = priced.work
        status = priced.advance(length, budget)
        point[:] = priced.point
        if status == OPEN:
            self._priced = None
            return PAUSED
        if not before or (self._climb and self._climb.state[PEAKS]):
            self._start = point
        return status

    def _ascend(self, length: int, budget: Budget) -> Ints | None:
        self._climb = climb = self._climb or _new_climb(self.trees, self.goal, self._box)
        if self._start is not None:
            climb.state[SWEEPS] = 0
        start, self._start = self.origin if self._start is None else self._start, None
        before = climb.state.item(WORK)
        met = ascend(self.trees, self.goal, self._box, start, climb, before + length + 1)
        budget.charge(climb.state.item(WORK) - before)
        return self._plainest(climb.point.copy(), traced=True) if met else None

    def _plainest(self, point: Ints, *, traced: bool) -> Ints:
        """A point that meets the goal, less the differences from the origin that it can spare."""
        self.has_succeeded, self._last_found = True, point
        self._climb = climb = self._climb or _new_climb(self.trees, self.goal, self._box)
        climb.point[:] = point
        still_met = retreat(self.trees, self.goal, self.origin, climb, traced)
        return (climb.point if still_met else point).copy()


def new_stack(trees: Trees, goal: Goal, box: Ints) -> Stack:
    """A stack that holds only its first box."""
    margins = len(goal.losers)
    boxes = np.empty((workspace.FIRST_LEVELS, len(box)), np.int32)
    boxes[0] = box
    return Stack(
        nodes=np.empty(_FIRST_NODES, COPY),
        boxes=boxes,
        starts=np.empty((workspace.FIRST_LEVELS, margins + 1), np.int64),
        slack=np.empty((workspace.FIRST_LEVELS, margins), np.int64),
        state=_UNBEGUN.copy(),
        pending=np.empty(trees.depth + 2, np.int32),
        reach=np.empty(_FIRST_NODES),
        weights=np.empty(len(trees.set_starts) - 1),
        sums=np.empty(len(trees.base)),
    )


def _new_climb(trees: Trees, goal: Goal, box: Ints) -> Climb:
    width = int(trees.set_starts[0]) // RANGE_WORDS
    state = np.zeros(MOVABLE + 1, np.int64)
    state[SEED] = 1
    return Climb(
        point=np.empty(width, np.int32),
        movable=np.empty(width, np.int32),
        state=state,
        margins=np.empty(len(goal.losers)),
        paths=np.empty(len(trees.roots), PATH),
        forks=np.empty(4 * len(trees.roots) * trees.depth + 2, FORK),
        last_forks=np.empty(width, np.int32),
        steps=np.zeros((trees.most_cells + 2, len(goal.losers))),
        ends=np.zeros(trees.most_cells + 2, bool),
        sums=np.empty(len(trees.base)),
    )
