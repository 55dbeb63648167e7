"""Drives the kernels from Python, in slices of work short enough for Ctrl-C."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whycert.trees.search import descent
from whycert.trees.search.arrays import HIGH, LOW, MISSING, RANGE_WORDS, Goal, Ints, Trees, doubled
from whycert.trees.search.ascent import (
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
from whycert.trees.search.frames import COPY, WORK, Stack
from whycert.trees.search.pricing import PricedSearch

_FIRST_SLICE = 10_000
_LONGEST_SLICE = 8_000_000
_SEARCH_PER_ASCENT = 4
_HINT_WORK = 20  # for a first climb from a hint, in walks through the whole forest
_PATIENCE = 10  # The priced search takes over after so much work for each node of the first frame.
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
    hints: dict[int, Ints] | None = None,
) -> Outcome:
    """Look for a point of the box that meets any of the goals, and differs little from `origin`.

    The goals take turns, so that a hard one cannot hide an easy one. `budget` counts nodes visited.
    `hints` has each winner's point from an earlier hunt, to climb from first, and gets any new one.
    """
    hints = {} if hints is None else hints
    pursuits = [_Pursuit(trees, goal, box, origin, hints.get(goal.winner)) for goal in goals]
    turns = [(pursuit, True) for pursuit in pursuits if pursuit.goal.winner in hints]
    work, length = 0, _FIRST_SLICE
    while turns := turns + [(pursuit, False) for pursuit in pursuits if not pursuit.refuted]:
        for pursuit, hinted in turns:
            if work >= budget or stop():
                return Outcome(None, settled=False, work=work)
            before = pursuit.work
            if hinted:
                point = pursuit.climb(
                    min(_HINT_WORK * len(trees.roots) * trees.depth, budget - work)
                )
            else:
                point = pursuit.advance(min(length, budget - work))
            work += pursuit.work - before
            if point is not None:
                hints[pursuit.goal.winner] = point = point.copy()
                return Outcome(pursuit.plainest(point), settled=True, work=work)
        turns, length = [], min(2 * length, _LONGEST_SLICE)
    return Outcome(None, settled=True, work=work)


class _Pursuit:
    """One goal in one box: a plain search, a priced one if that proves slow, and an ascent."""

    def __init__(
        self, trees: Trees, goal: Goal, box: Ints, origin: Ints, hint: Ints | None
    ) -> None:
        self.trees, self.goal, self.box, self.origin = trees, goal, box, origin
        self.refuted, self.work = False, 0
        self._start = origin if hint is None else hint
        self._stack: Stack | None = None
        self._patience = math.inf  # the plain search's work at which the priced one takes over
        self._priced: PricedSearch | None = None

    @cached_property
    def _climb(self) -> Climb:
        return _new_climb(self.trees, self.goal, self.box)

    def advance(self, length: int) -> Ints | None:
        """Do about `length` more work, and return a point if one turned up."""
        point = np.empty_like(self.origin)
        priced = self._priced
        status = self._bid(priced, point, length) if priced else self._descend(point, length)
        self.refuted = status == descent.EXHAUSTED
        if status in (descent.FOUND, descent.EXHAUSTED):
            return None if self.refuted else point
        return self.climb(length // _SEARCH_PER_ASCENT)

    def climb(self, length: int) -> Ints | None:
        """The same, by ascent alone."""
        climb = self._climb
        if not len(climb.movable):
            return None
        before = int(climb.state[SPENT])
        met = ascend(self.trees, self.goal, self.box, self._start, climb, before + length + 1)
        self.work += int(climb.state[SPENT]) - before
        return climb.point if met else None

    def plainest(self, point: Ints) -> Ints:
        """A point that meets the goal, less the differences from the origin that it can spare."""
        climb = self._climb
        climb.point[:] = point
        return climb.point if retreat(self.trees, self.goal, self.origin, climb) else point

    def _descend(self, point: Ints, length: int) -> int:
        stack = self._stack or new_stack(self.trees, self.goal, self.box)
        before = int(stack.state[WORK])
        if before >= self._patience:
            return self._start_pricing(point, length, stack)
        limit = int(min(before + length, self._patience))
        status, stack = _descend(self.trees, self.goal, stack, self.origin, point, limit)
        if not self._stack and status == descent.PAUSED and len(self.goal.losers) == 1:
            self._patience = _PATIENCE * int(stack.starts[0, 1])
        self._stack, self.work = stack, self.work + int(stack.state[WORK]) - before
        return status

    def _start_pricing(self, point: Ints, length: int, plain: Stack) -> int:
        stack = new_stack(self.trees, self.goal, self.box)._replace(
            nodes=np.empty_like(plain.nodes)
        )
        status = descent.prepare(self.trees, self.goal, stack, self.origin, point)
        if status == descent.PAUSED:
            self._priced = PricedSearch.of_frame(self.trees, self.goal, stack, point.copy())
        self._patience, self.work = math.inf, self.work + int(stack.state[WORK])
        return self._bid(self._priced, point, length) if self._priced else status

    def _bid(self, priced: PricedSearch, point: Ints, length: int) -> int:
        before = priced.work
        status = priced.advance(length)
        point[:], self.work = priced.point, self.work + priced.work - before
        if status is None:  # The plain search goes on from where it was.
            self._priced = None
            return descent.PAUSED
        if status == descent.PAUSED and (not before or self._climb.state[PEAKS]):
            self._start, self._climb.state[SWEEPS] = point, 0  # The prices know a better start.
        return status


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
        state=np.array([descent.UNLOADED, 0, 0], np.int64),
        pending=np.empty(trees.depth + 2, np.int32),
        reach=np.empty(_FIRST_NODES),
        weights=np.empty(len(trees.set_starts) - 1),
        sums=np.empty(len(trees.base)),
    )


def _new_climb(trees: Trees, goal: Goal, box: Ints) -> Climb:
    width = len(trees.set_starts) - 1
    ranges = box[: RANGE_WORDS * width].reshape(width, RANGE_WORDS)
    choices = ranges[:, HIGH] - ranges[:, LOW] + 1 + ranges[:, MISSING]
    state = np.zeros(RANDOM + 1, np.int64)
    state[RANDOM] = 1
    return Climb(
        point=np.empty(width, np.int32),
        movable=np.flatnonzero(choices > 1).astype(np.int32),
        state=state,
        margins=np.empty(len(goal.losers)),
        paths=np.empty(len(trees.roots), PATH),
        forks=np.empty(4 * len(trees.roots) * trees.depth + 2, FORK),
        last_forks=np.empty(width, np.int32),
        steps=np.empty((trees.most_cells + 2, len(goal.losers))),
        sums=np.empty(len(trees.base)),
    )
