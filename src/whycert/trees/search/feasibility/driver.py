"""Drives the kernels from Python, in slices of work short enough for Ctrl-C."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whycert.trees.model.arrays import HIGH, LOW, RANGE_WORDS, Goal, Ints, Trees, doubled
from whycert.trees.search.feasibility import branch_and_bound as descent
from whycert.trees.search.feasibility.coordinate_ascent import (
    FORK,
    PATH,
    PEAKS,
    RANDOM,
    SPENT,
    SWEEPS,
    Climb,
    ascend,
    retreat,
)
from whycert.trees.search.feasibility.dual_driver import PricedSearch
from whycert.trees.search.feasibility.propagation import COPY, WORK, Stack

_FIRST_SLICE = 10_000
_LONGEST_SLICE = 8_000_000
_SEARCH_PER_ASCENT = 4
_RETRACE = 8  # the work of a climb from the last point found, in walks through its trees
_PATIENCE = 1500  # the plain search's work, in frames and divided by the number of free features
_UNBEGUN = np.array([descent.UNLOADED, 0, 0], np.int64)
_FIRST_NODES = 1 << 15
_FIRST_LEVELS = 32
_MOST_STACK_BYTES = 1 << 28


@dataclass(frozen=True)
class Outcome:
    """A point that meets a goal; or none, which is a proof only if `settled`."""

    point: Ints | None
    settled: bool
    work: int


def hunt(
    trees: Trees,
    goals: Sequence[Goal],
    box: Ints,
    origin: Ints,
    *,
    budget: int,
    stop: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Look for a point of the box that meets any of the goals, and differs little from `origin`."""
    pursuits = [Pursuit(trees, goal, origin) for goal in goals]
    return hunt_with(pursuits, box, budget, stop)


def hunt_with(
    pursuits: Sequence["Pursuit"], box: Ints, budget: int, stop: Callable[[], bool]
) -> Outcome:
    """The same, with pursuits that may have searched other boxes.

    They take turns, so that a hard goal cannot hide an easy one. `budget` counts nodes visited.
    """
    for pursuit in pursuits:
        pursuit.enter(box)
    turns = [(pursuit, pursuit.retrace) for pursuit in pursuits if pursuit.has_succeeded]
    work, length = 0, _FIRST_SLICE
    while turns := turns + [(own, own.advance) for own in pursuits if not own.refuted]:
        for pursuit, turn in turns:
            if work >= budget or stop():
                return Outcome(None, settled=False, work=work)
            before, point = pursuit.work, turn(length, budget - work)
            work += pursuit.work - before
            if point is not None:
                return Outcome(point, settled=True, work=work)
        turns, length = [], min(2 * length, _LONGEST_SLICE)
    return Outcome(None, settled=True, work=work)


class Pursuit:
    """One goal, in one box after another.

    A plain search goes first, and a priced one takes over if that proves slow. An ascent runs
    beside them, from the last point found or from the one that the prices favour.
    """

    def __init__(self, trees: Trees, goal: Goal, origin: Ints) -> None:
        self.trees, self.goal, self.origin = trees, goal, origin
        self.has_succeeded, self.work = False, 0
        self._last_found = origin
        self._stack: Stack | None = None
        self._climb: Climb | None = None

    def enter(self, box: Ints) -> None:
        """Leave the last box, and begin on this one."""
        self.refuted, self._box = False, box
        self._start: Ints | None = self._last_found  # of a climb that has yet to begin
        self._loaded = False
        self._patience = math.inf  # the plain search's work at which the priced one takes over
        self._priced: PricedSearch | None = None

    def retrace(self, length: int, budget: int) -> Ints | None:
        """Climb briefly from the last point found, which often needs only a step or two."""
        return self._ascend(min(_RETRACE * self._walk_work, budget))

    @cached_property
    def _walk_work(self) -> int:
        labels = [self.goal.winner, *self.goal.losers]
        return int(np.count_nonzero(self.trees.scored[:, labels].any(axis=1))) * self.trees.depth

    def advance(self, length: int, budget: int) -> Ints | None:
        """Do about `length` more work, and return a point if one turned up."""
        point, length, priced = np.empty_like(self.origin), min(length, budget), self._priced
        status = self._bid(priced, point, length) if priced else self._descend(point, length)
        self.refuted = status == descent.EXHAUSTED
        if status == descent.FOUND:
            return self._plainest(point, traced=False)
        return None if self.refuted else self._ascend(length // _SEARCH_PER_ASCENT)

    def _descend(self, point: Ints, length: int) -> int:
        """Take a turn of the plain search. The first one in a box sets the patience."""
        is_first = not self._loaded
        stack = self._fresh_stack() if is_first or not self._stack else self._stack
        before, self._loaded = int(stack.state[WORK]), True
        if before >= self._patience:
            return self._start_pricing(point, length)
        limit = int(min(before + length, self._patience))
        status, stack = _descend(self.trees, self.goal, stack, self.origin, point, limit)
        self._stack, self.work = stack, self.work + int(stack.state[WORK]) - before
        if is_first and status == descent.PAUSED and len(self.goal.losers) == 1:
            ranges = self._box[: RANGE_WORDS * len(point)].reshape(-1, RANGE_WORDS)
            free = int(np.count_nonzero(ranges[:, LOW] < ranges[:, HIGH]))
            self._patience = _PATIENCE * int(stack.starts[0, 1]) // max(1, free)
        return status

    def _fresh_stack(self) -> Stack:
        self._stack = stack = self._stack or new_stack(self.trees, self.goal, self._box)
        stack.boxes[0], stack.state[:] = self._box, _UNBEGUN
        return stack

    def _start_pricing(self, point: Ints, length: int) -> int:
        """Hand the whole box to the priced search, and forget what the plain one ruled out."""
        stack = self._fresh_stack()
        status = descent.prepare(self.trees, self.goal, stack, self.origin, point)
        if status == descent.PAUSED:
            self._priced = PricedSearch.of_frame(self.trees, self.goal, stack, point.copy())
        self._patience, self.work = math.inf, self.work + int(stack.state[WORK])
        self._fresh_stack()  # The plain search begins again if the priced one gives up.
        return self._bid(self._priced, point, length) if self._priced else status

    def _bid(self, priced: PricedSearch, point: Ints, length: int) -> int:
        before = priced.work
        status = priced.advance(length)
        point[:], self.work = priced.point, self.work + priced.work - before
        if status is None:
            self._priced = None
            return descent.PAUSED
        if not before or (self._climb and self._climb.state[PEAKS]):
            self._start = point
        return status

    def _ascend(self, length: int) -> Ints | None:
        self._climb = climb = self._climb or _new_climb(self.trees, self.goal, self._box)
        if self._start is not None:
            climb.state[SWEEPS] = 0
        start, self._start = self.origin if self._start is None else self._start, None
        before = int(climb.state[SPENT])
        met = ascend(self.trees, self.goal, self._box, start, climb, before + length + 1)
        self.work += int(climb.state[SPENT]) - before
        return self._plainest(climb.point.copy(), traced=True) if met else None

    def _plainest(self, point: Ints, *, traced: bool) -> Ints:
        """A point that meets the goal, less the differences from the origin that it can spare."""
        self.has_succeeded, self._last_found = True, point
        self._climb = climb = self._climb or _new_climb(self.trees, self.goal, self._box)
        climb.point[:] = point
        still_met = retreat(self.trees, self.goal, self.origin, climb, traced)
        return (climb.point if still_met else point).copy()


def _descend(
    trees: Trees, goal: Goal, stack: Stack, origin: Ints, point: Ints, limit: int
) -> tuple[int, Stack]:
    """Call `descend`, with more room whenever it asks. Return its status, and the stack."""
    while True:
        status = descent.descend(trees, goal, stack, origin, point, limit)
        if status == descent.NEEDS_NODES and 2 * stack.nodes.nbytes <= _MOST_STACK_BYTES:
            stack = stack._replace(nodes=doubled(stack.nodes), reach=doubled(stack.reach))
        elif status == descent.NEEDS_LEVELS and 2 * stack.boxes.nbytes <= _MOST_STACK_BYTES:
            stack = stack._replace(
                boxes=doubled(stack.boxes), starts=doubled(stack.starts), slack=doubled(stack.slack)
            )
        else:
            # A search that is out of memory still pays for its slice, so that the hunt ends.
            if status not in (descent.FOUND, descent.EXHAUSTED):
                stack.state[WORK] = max(stack.state[WORK], limit)
            return status, stack


def new_stack(trees: Trees, goal: Goal, box: Ints) -> Stack:
    """A stack that holds only its first box."""
    margins = len(goal.losers)
    boxes = np.empty((_FIRST_LEVELS, len(box)), np.int32)
    boxes[0] = box
    return Stack(
        nodes=np.empty(_FIRST_NODES, COPY),
        boxes=boxes,
        starts=np.empty((_FIRST_LEVELS, margins + 1), np.int64),
        slack=np.empty((_FIRST_LEVELS, margins), np.int64),
        state=_UNBEGUN.copy(),
        pending=np.empty(trees.depth + 2, np.int32),
        reach=np.empty(_FIRST_NODES),
        weights=np.empty(len(trees.set_starts) - 1),
        sums=np.empty(len(trees.base)),
    )


def _new_climb(trees: Trees, goal: Goal, box: Ints) -> Climb:
    width = int(trees.set_starts[0]) // RANGE_WORDS
    state = np.zeros(RANDOM + 1, np.int64)
    state[RANDOM] = 1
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
