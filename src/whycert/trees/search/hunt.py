"""Drives the kernels from Python, in slices of work short enough for Ctrl-C."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.trees.search import descent
from whycert.trees.search.arrays import HIGH, LOW, MISSING, RANGE_WORDS, Goal, Ints, Trees
from whycert.trees.search.ascent import RANDOM, SPENT, Climb, ascend, retreat
from whycert.trees.search.frames import COPY, WORK, Stack

_FIRST_SLICE = 30_000
_LONGEST_SLICE = 8_000_000
_SEARCH_PER_ASCENT = 4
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
    """Look for a point of the box that meets any of the goals, and differs little from `origin`.

    The goals take turns, so that a hard one cannot hide an easy one. `budget` counts nodes visited.
    """
    pursuits = [_Pursuit(trees, goal, box, origin) for goal in goals]
    work, length = 0, _FIRST_SLICE
    while pursuits:
        for pursuit in list(pursuits):
            if work >= budget or stop():
                return Outcome(None, settled=False, work=work)
            before = pursuit.work
            point = pursuit.advance(min(length, budget - work))
            work += pursuit.work - before
            if point is not None:
                retreat(trees, pursuit.goal, origin, point, np.empty(len(trees.base)))
                return Outcome(point, settled=True, work=work)
            if pursuit.refuted:
                pursuits.remove(pursuit)
        length = min(2 * length, _LONGEST_SLICE)
    return Outcome(None, settled=True, work=work)


class _Pursuit:
    """One goal in one box: a complete search, and an ascent once that proves slow."""

    def __init__(self, trees: Trees, goal: Goal, box: Ints, origin: Ints) -> None:
        self.trees, self.goal, self.box, self.origin = trees, goal, box, origin
        self.refuted = False
        self._stack = new_stack(trees, goal, box)
        self._climb: Climb | None = None

    @property
    def work(self) -> int:
        return int(self._stack.state[WORK]) + (int(self._climb.state[SPENT]) if self._climb else 0)

    def advance(self, length: int) -> Ints | None:
        """Do about `length` more work, and return a point if one turned up."""
        point = np.empty_like(self.origin)
        status = self._descend(point, length)
        self.refuted = status == descent.EXHAUSTED
        if status in (descent.FOUND, descent.EXHAUSTED):
            return None if self.refuted else point
        self._climb = climb = self._climb or _new_climb(self.trees, self.goal, self.box)
        limit = int(climb.state[SPENT]) + 1 + length // _SEARCH_PER_ASCENT
        if len(climb.movable) and ascend(
            self.trees, self.goal, self.box, self.origin, climb, limit
        ):
            return climb.point
        return None

    def _descend(self, point: Ints, length: int) -> int:
        limit = int(self._stack.state[WORK]) + length
        while True:
            stack = self._stack
            status = descent.descend(self.trees, self.goal, stack, self.origin, point, limit)
            if status == descent.NEEDS_NODES and 2 * stack.nodes.nbytes <= _MOST_STACK_BYTES:
                self._stack = stack._replace(nodes=doubled(stack.nodes), reach=doubled(stack.reach))
            elif status == descent.NEEDS_LEVELS and 2 * stack.boxes.nbytes <= _MOST_STACK_BYTES:
                self._stack = stack._replace(
                    boxes=doubled(stack.boxes),
                    starts=doubled(stack.starts),
                    slack=doubled(stack.slack),
                )
            else:
                # A search that is out of memory still pays for its slice, so that the hunt ends.
                if status not in (descent.FOUND, descent.EXHAUSTED):
                    stack.state[WORK] = max(stack.state[WORK], limit)
                return status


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
        steps=np.empty((trees.most_cells + 2, len(goal.losers))),
        sums=np.empty(len(trees.base)),
    )


def doubled(array: NDArray[Any]) -> NDArray[Any]:
    """The array with as much room again."""
    larger = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)].view(np.uint8)[...] = array.view(np.uint8)
    return larger
