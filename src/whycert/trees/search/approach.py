"""Drives the searches on a menu from Python, in slices of work short enough for Ctrl-C."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from whycert.trees.search import descent
from whycert.trees.search.arrays import Goal, Ints, Trees, doubled
from whycert.trees.search.ascent import RANDOM, SPENT
from whycert.trees.search.frames import COPY, SOURCE, TOP, WORK
from whycert.trees.search.greedy import BARRED, NO_FEATURE, Walk, wander
from whycert.trees.search.hunt import new_stack
from whycert.trees.search.knapsack import new_ledger
from whycert.trees.search.menus import Menu
from whycert.trees.search.nearest import load_menu, seek
from whycert.trees.search.tolls import FORK, Quest

# Sums of costs round, so two that differ by less than this share count as equal.
ROUNDING = 1e-10

_FIRST_SLICE = 100_000
_LONGEST_SLICE = 8_000_000
_SEARCH_PER_WALK = 4
_QUESTION_WORK = 3_000  # what it costs, in visits to nodes, to put a question from Python
_WORK_BEFORE_SEEDS = 3_000_000
_CHEAP_ROUND, _SLOW_ROUND = 100_000, 2_000_000
_RISE = 5  # how many times the work of the round before a round should take
_LEAP = 16  # a leap goes to one part in this many of the cost to beat
_FRAMES = 3  # a stack starts with room for this many whole forests
_MOST_STACK_BYTES = 1 << 28


@dataclass
class Meter:
    """The work that a row's searches may still do, and the other reason to stop."""

    left: int
    stop: Callable[[], bool] = lambda: False
    parent: "Meter | None" = None

    @property
    def spent(self) -> bool:
        """Whether to stop now."""
        return self.left <= 0 or self.stop()

    def charge(self, work: int) -> None:
        """Count work that was done."""
        self.left -= work
        if self.parent:
            self.parent.charge(work)

    def share(self, parts: int) -> "Meter":
        """A meter for one of so many equal parts of what is left."""
        return Meter(-(-self.left // parts), self.stop, self)


def cost_of(menu: Menu, choice: Ints) -> float:
    """What a choice costs."""
    costs = menu.costs[choice]
    return float(costs.sum() if menu.additive else costs.max())


class Prover:
    """The complete search for one goal. It loads the forest once, for any number of questions."""

    def __init__(self, trees: Trees, menu: Menu, goal: Goal) -> None:
        self._given, width = (trees, goal, menu), len(menu.homes)
        stack = new_stack(trees, goal, np.zeros(trees.set_starts[-1], np.int32))
        room = min(
            _FRAMES * len(trees.nodes) * len(goal.losers), _MOST_STACK_BYTES // COPY.itemsize
        )
        self._loaded, self._ledger = False, new_ledger(trees, width)
        self._quest = Quest(
            stack._replace(nodes=np.empty(room, COPY), reach=np.empty(room)),
            spans=np.empty((len(stack.starts), width, 2), np.int32),
            anchor=np.empty(width, np.int32),
            paid=np.empty(width, np.int32),
            point=np.empty(width, np.int32),
            forks=np.empty(trees.depth + 1, FORK),
        )
        self.begin(menu.span)

    @property
    def exhausted(self) -> bool:
        """Whether every choice of the span has been ruled out, or found."""
        return bool(self._quest.stack.state[TOP] == 0)

    def begin(self, span: Ints) -> None:
        """Start on a new question."""
        self._quest.spans[1] = span
        self._quest.stack.state[[TOP, SOURCE]] = 1, 0

    def advance(self, limit: float, length: int, meter: Meter) -> Ints | None:
        """Do about `length` more work, and return a choice under the limit if one turns up."""
        state = self._quest.stack.state
        before = int(state[WORK])
        status = self._seek(limit, before + length)
        # A search that is out of memory still pays for its slice, so that its caller ends.
        meter.charge(max(int(state[WORK]) - before, length * (status >= descent.PAUSED)))
        return self._quest.anchor.copy() if status == descent.FOUND else None

    def _seek(self, limit: float, most_work: int) -> int:
        self._loaded = self._loaded or load_menu(*self._given, self._quest)
        if not self._loaded:
            return descent.NEEDS_NODES
        if (self._quest.stack.slack[0] < 0).any():
            self._quest.stack.state[TOP] = 0
        while True:
            quest, stack = self._quest, self._quest.stack
            status = seek(*self._given, quest, self._ledger, limit, most_work)
            if status == descent.NEEDS_NODES and 2 * stack.nodes.nbytes <= _MOST_STACK_BYTES:
                stack = stack._replace(nodes=doubled(stack.nodes), reach=doubled(stack.reach))
                self._quest = quest._replace(stack=stack)
            elif status == descent.NEEDS_LEVELS and 2 * quest.spans.nbytes <= _MOST_STACK_BYTES:
                stack = stack._replace(starts=doubled(stack.starts), slack=doubled(stack.slack))
                self._quest = quest._replace(stack=stack, spans=doubled(quest.spans))
            else:
                return status


class Walker:
    """The greedy search for one goal."""

    def __init__(self, trees: Trees, menu: Menu, goal: Goal) -> None:
        self._given, width, margins = (trees, goal, menu), len(menu.homes), len(goal.losers)
        self._walk = Walk(
            choice=np.empty(width, np.int32),
            base=np.empty(width, np.int32),
            found=np.empty(width, np.int32),
            span=np.empty_like(menu.span),
            state=np.zeros(RANDOM + 1, np.int64),
            point=np.empty(width, np.int32),
            swept=np.empty(width, np.int32),
            gains=np.empty((len(menu.costs), margins)),
            leads=np.empty(margins),
            sums=np.empty(len(trees.base)),
        )
        self._walk.state[RANDOM] = 1
        self.begin(menu.span, menu.homes)

    def begin(self, span: Ints, choice: Ints) -> None:
        """Start again from a choice of a span."""
        walk = self._walk
        walk.span[:], walk.choice[:], walk.base[:] = span, choice, choice
        walk.state[BARRED] = NO_FEATURE

    def advance(self, limit: float, length: int, meter: Meter) -> Ints | None:
        """Do about `length` more work, and return a choice under the limit if one turns up."""
        walk = self._walk
        before = int(walk.state[SPENT])
        found = wander(*self._given, walk, limit, before + length)
        meter.charge(int(walk.state[SPENT]) - before)
        return walk.found.copy() if found else None


class Finder:
    """Says whether spans of a menu hold a choice that meets any of the goals, at any cost."""

    def __init__(self, trees: Trees, menu: Menu, goals: Sequence[Goal]) -> None:
        self._homes, menu = menu.homes, menu._replace(additive=False)
        self._pairs = [(Prover(trees, menu, goal), Walker(trees, menu, goal)) for goal in goals]

    def find(self, span: Ints, meter: Meter) -> tuple[Ints | None, bool]:
        """A choice or None, and whether that settles it. The span must hold the row itself."""
        answer = self._find(span, meter)
        meter.charge(_QUESTION_WORK * len(self._pairs))
        return answer

    def _find(self, span: Ints, meter: Meter) -> tuple[Ints | None, bool]:
        waiting, length = list(self._pairs), _FIRST_SLICE // _SEARCH_PER_WALK
        for prover, walker in waiting:
            prover.begin(span)
            walker.begin(span, self._homes)
        while waiting:
            for prover, walker in waiting:
                if meter.spent:
                    return None, False
                found = prover.advance(math.inf, min(length, meter.left), meter)
                if found is None and not prover.exhausted:
                    found = walker.advance(math.inf, min(length, meter.left), meter)
                if found is not None:
                    return found, True
            waiting = [pair for pair in waiting if not pair[0].exhausted]
            length = min(2 * length, _LONGEST_SLICE)
        return None, True


@dataclass
class Approach:
    """The search for the cheapest choice that meets any of the goals.

    Complete searches run under a rising limit, so that each proves a lower bound. Greedy walks run
    between their slices and lower the cost to beat. It is settled when the two meet.
    """

    trees: Trees
    menu: Menu
    goals: Sequence[Goal]
    meter: Meter
    choice: Ints | None = None
    bound: float = 0.0  # no choice that meets a goal costs less
    first_found: float = field(default=math.inf, init=False)  # on the thread's CPU clock

    @property
    def settled(self) -> bool:
        """Whether the choice is the cheapest, or there is none."""
        return self.bound >= self._to_beat

    @property
    def _to_beat(self) -> float:
        if self.choice is None:
            return math.inf
        return cost_of(self.menu, self.choice) * (1 - ROUNDING * self.menu.additive)

    def run(self, seeds: Iterable[tuple[int, Ints]]) -> None:
        """Search until it is settled or the meter is spent.

        `seeds` gives choices, each with the position of a goal that it meets. It may be slow, so it
        is read only once the search proves hard or ends with nothing.
        """
        trees, menu, meter = self.trees, self.menu, self.meter
        provers = [Prover(trees, menu, goal) for goal in self.goals]
        walkers = [Walker(trees, menu, goal) for goal in self.goals]
        for walker in walkers:
            walker.begin(menu.span, menu.homes if self.choice is None else self.choice)
        ladder, length, seeded = _Ladder(menu), _FIRST_SLICE, False
        seed_at = meter.left - _WORK_BEFORE_SEEDS
        while not (self.settled or meter.spent):
            for walker in walkers:
                self._walk(walker, length if self.choice is None else length // _SEARCH_PER_WALK)
            if not seeded and meter.left < seed_at:
                self._sow(walkers, seeds)
                seeded = True
            self._prove(provers, ladder, length * len(provers))
            length = min(2 * length, _LONGEST_SLICE)
        if self.choice is None and not (self.settled or seeded):
            self._sow(walkers, seeds)

    def _offer(self, choice: Ints | None) -> None:
        if choice is not None and cost_of(self.menu, choice) < self._to_beat:
            self.choice, self.first_found = choice, min(self.first_found, time.thread_time())

    def _walk(self, walker: Walker, length: int) -> None:
        if not self.meter.spent:
            self._offer(walker.advance(self._to_beat, min(length, self.meter.left), self.meter))

    def _sow(self, walkers: list[Walker], seeds: Iterable[tuple[int, Ints]]) -> None:
        for goal, choice in seeds:
            self._offer(choice)
            if not self.meter.spent:
                scout = Walker(self.trees, self.menu, self.goals[goal])
                scout.begin(self.menu.span, choice)
                before, length = self.choice, min(_LONGEST_SLICE, self.meter.left)
                self._offer(scout.advance(math.inf, length, self.meter))
                if self.choice is not before and self.choice is not None:
                    walkers[goal].begin(self.menu.span, self.choice)

    def _prove(self, provers: list[Prover], ladder: "_Ladder", length: int) -> None:
        meter, until = self.meter, self.meter.left - length
        while meter.left > until and not (self.settled or meter.spent):
            before, share = meter.left, -(-length // len(provers))
            for prover in provers:
                if not (prover.exhausted or meter.spent):
                    limit = min(ladder.limit, self._to_beat)
                    self._offer(prover.advance(limit, min(share, meter.left), meter))
            ladder.work += before - meter.left
            if all(prover.exhausted for prover in provers):
                self.bound = max(self.bound, min(ladder.limit, self._to_beat))
                ladder.climb(self._to_beat)
            elif not ladder.back_down(self.bound, self._to_beat):
                continue
            for prover in provers:
                prover.begin(self.menu.span)


class _Ladder:
    """Limits that rise so that each round takes some times the work of the round before.

    Cheap rounds say nothing of that, so after one it leaps, and backs down if it went too far.
    """

    def __init__(self, menu: Menu) -> None:
        costs, ends = menu.costs[menu.costs > 0], menu.costs[menu.span].max(axis=1)
        self._dearest = float(ends.sum() if menu.additive else ends.max())
        self.limit = float(costs.min()) if len(costs) else math.inf
        self.work = self._last_work = 0
        self._growth, self._may_leap = 2.0, True

    def climb(self, to_beat: float) -> None:
        """Move to the next limit, after a round that ruled out everything under this one."""
        if self._last_work and self.work > _CHEAP_ROUND:  # The first round also loads the forest.
            rise = math.log(max(self.work / self._last_work, 2.0))
            self._growth = min(max(self._growth ** (math.log(_RISE) / rise), 1.05), 2.0)
            limit = self.limit * self._growth
        else:
            limit = max(2 * self.limit, self._may_leap * min(to_beat, self._dearest) / _LEAP)
        # The last round is the dearest, so never take one that falls just short of it.
        limit = to_beat if limit * math.sqrt(self._growth) >= to_beat else limit
        self.limit = math.inf if limit > self._dearest else limit
        self.work, self._last_work = 0, self.work

    def back_down(self, bound: float, to_beat: float) -> bool:
        """Give up a round that is far above the proved bound and slow. Return whether it did."""
        limit = min(self.limit, to_beat, self._dearest)
        if not (self.work > _SLOW_ROUND and 0 < 4 * bound < limit):
            return False
        self.limit, self.work, self._may_leap = max(limit / _LEAP, 2 * bound), 0, False
        return True
