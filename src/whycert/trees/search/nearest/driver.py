"""Shares a row's budget between complete searches on its menu and quick ways to a good choice."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from whycert.trees.kernels.random import SEED
from whycert.trees.kernels.status import WORK
from whycert.trees.model.arrays import Goal, Ints, Trees
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.heuristics import BARRED, NO_FEATURE, Walk, wander
from whycert.trees.search.nearest.prover import FIRST_LIMIT, Prover

# Sums of costs round, so two that differ by less than this share count as equal.
ROUNDING = 1e-10

_FIRST_SLICE = 1_000_000
_LONGEST_SLICE = 8_000_000
_SEARCH_PER_HELP = 4  # work of the complete search, for each unit that goes on finding good choices
_QUESTION_WORK = 3_000  # what it costs, in visits to nodes, to put a question from Python
_NEIGHBOURHOOD_WORK = 300_000
_WORK_BEFORE_SEEDS = 30_000_000
_FIRST_LEAP = 1.5  # a dive's limit over that of the rounds
_FAR_OFF = 8  # a choice that costs this many times a dive's limit is not worth scouting from
_WORK_OF_A_STALL = 20_000_000


def cost_of(candidates: Candidates, choice: Ints) -> float:
    """What a choice costs."""
    costs = candidates.costs[choice].tolist()
    return math.fsum(costs) if candidates.additive else max(costs)


class Walker:
    """The greedy search for one goal."""

    def __init__(self, trees: Trees, candidates: Candidates, goal: Goal) -> None:
        self._given, width, margins = (
            (trees, goal, candidates),
            len(candidates.originals),
            len(goal.losers),
        )
        self._walk = Walk(
            choice=np.empty(width, np.int32),
            base=np.empty(width, np.int32),
            found=np.empty(width, np.int32),
            domains=np.empty_like(candidates.domains),
            state=np.zeros(BARRED + 1, np.int64),
            point=np.empty(width, np.int32),
            swept=np.empty(width, np.int32),
            gains=np.empty((len(candidates.costs), margins)),
            leads=np.empty(margins),
            sums=np.empty(len(trees.base)),
        )
        self._walk.state[SEED] = 1
        self.begin(candidates.domains, candidates.originals)

    def begin(self, domains: Ints, choice: Ints) -> None:
        """Start again from a choice of a span."""
        walk = self._walk
        walk.domains[:], walk.choice[:], walk.base[:] = domains, choice, choice
        walk.state[BARRED] = NO_FEATURE

    def advance(self, limit: float, length: int, budget: Budget) -> Ints | None:
        """Do about `length` more work, and return a choice under the limit if one turns up."""
        walk = self._walk
        before = int(walk.state[WORK])
        found = wander(*self._given, walk, limit, before + length)
        budget.charge(int(walk.state[WORK]) - before)
        return walk.found.copy() if found else None


class SolutionFinder:
    """Says whether spans of a menu hold a choice that meets any of the goals, at any cost."""

    def __init__(self, trees: Trees, candidates: Candidates, goals: Sequence[Goal]) -> None:
        self._originals, candidates = candidates.originals, candidates._replace(additive=False)
        self._pairs = [
            (Prover(trees, candidates, goal), Walker(trees, candidates, goal)) for goal in goals
        ]

    def find(self, domains: Ints, budget: Budget) -> tuple[Ints | None, bool]:
        """A choice or None, and whether that settles it. The span must hold the row itself."""
        answer = self._find(domains, budget)
        budget.charge(_QUESTION_WORK * len(self._pairs))
        return answer

    def _find(self, domains: Ints, budget: Budget) -> tuple[Ints | None, bool]:
        waiting, length = list(self._pairs), 1 + _FIRST_SLICE // 40
        for prover, walker in waiting:
            prover.begin(domains)
            walker.begin(domains, self._originals)
        while waiting:
            for prover, walker in waiting:
                if budget.spent:
                    return None, False
                found = prover.advance(math.inf, min(length, budget.left), budget)
                if found is None and not prover.exhausted:
                    found = walker.advance(math.inf, min(length, budget.left), budget)
                if found is not None:
                    return found, True
            waiting = [pair for pair in waiting if not pair[0].exhausted]
            length = min(2 * length, _LONGEST_SLICE)
        return None, True


class Scout:
    """Looks near a good choice for a cheaper one: keeps some changes, and solves the rest."""

    def __init__(self, trees: Trees, candidates: Candidates, goal: Goal) -> None:
        self._candidates, self._prover = candidates, Prover(trees, candidates, goal)
        self._random, self._kept = np.random.default_rng(0), 0.6

    def look(self, choice: Ints, limit: float, budget: Budget) -> Ints | None:
        """Search one neighbourhood of a choice, and return the best in it under the limit."""
        candidates, prover, best = self._candidates, self._prover, None
        kept = (choice != candidates.originals) & (self._random.random(len(choice)) < self._kept)
        prover.begin(np.where(kept[:, None], choice[:, None], candidates.domains), limit)
        budget.charge(_QUESTION_WORK)
        until = max(budget.left - _NEIGHBOURHOOD_WORK, 0)
        while budget.left > until and not prover.exhausted:
            if (found := prover.advance(limit, budget.left - until, budget)) is not None:
                best, limit = found, min(prover.limit, _under(candidates, found))
        # About two neighbourhoods in three should be small enough to finish.
        self._kept = min(max(self._kept + (-0.03 if prover.exhausted else 0.06), 0.05), 0.95)
        return best


def _under(candidates: Candidates, choice: Ints) -> float:
    """What a choice must cost less than, to count as cheaper than this one."""
    return cost_of(candidates, choice) * (1 - ROUNDING * candidates.additive)


@dataclass
class NearestSearch:
    """The search for the cheapest choice that meets any of the goals.

    Complete searches run under a rising limit, so that each round proves a lower bound. Between
    their slices, dives and greedy walks find a first choice, and scouts improve it. It is settled
    when the bound meets its cost.
    """

    trees: Trees
    candidates: Candidates
    goals: Sequence[Goal]
    budget: Budget
    choice: Ints | None = None
    bound: float = 0.0  # no choice that meets a goal costs less
    first_found: float = field(default=math.inf, init=False)  # on the thread's CPU clock

    def __post_init__(self) -> None:
        self.to_beat = math.inf if self.choice is None else _under(self.candidates, self.choice)
        self._met: int | None = None  # the goal that the choice meets, if this search found it
        self._walkers: list[Walker] = []
        self._divers: dict[int, Prover] = {}
        self._scouts: dict[int, Scout] = {}
        self._idle_slices, self._leap = 0, _FIRST_LEAP

    @property
    def settled(self) -> bool:
        """Whether the choice is the cheapest, or there is none."""
        return self.bound >= self.to_beat

    def run(self, seeds: Iterable[tuple[int, Ints]]) -> None:
        """Search until it is settled or the budget is spent.

        `seeds` gives choices, each with the position of a goal that it meets. It may be slow, so it
        is read only once the search proves hard or ends with nothing.
        """
        budget, length, seeded = self.budget, _FIRST_SLICE, False
        provers = [Prover(self.trees, self.candidates, goal) for goal in self.goals]
        for prover in provers:
            prover.exhausted = True  # as if it had been given a ceiling of 0
        seed_at, bound, stalls_at = budget.left - _WORK_BEFORE_SEEDS, 0.0, 0
        while True:
            share = min(length, -(-budget.left // 2))  # A small budget leaves some for the others.
            self._prove(provers, share)
            if self.settled or budget.spent:
                break
            if self.bound > bound:
                bound, stalls_at = self.bound, budget.left - _WORK_OF_A_STALL
            elif budget.left < stalls_at:
                self._step_back(provers)
            self._help(provers, share // _SEARCH_PER_HELP + 1)
            is_lost = self.choice is None and length > 2 * _FIRST_SLICE
            if not seeded and (is_lost or budget.left < seed_at):
                self._sow(seeds)
                seeded = True
            length = min(2 * length, _LONGEST_SLICE)
        if self.choice is None and not (self.settled or seeded):
            self._sow(seeds)

    def _offer(self, goal: int, choice: Ints | None) -> None:
        if choice is not None and (under := _under(self.candidates, choice)) < self.to_beat:
            self.choice, self._met, self.to_beat, self._idle_slices = choice, goal, under, 0
            self.first_found = min(self.first_found, time.thread_time())

    def _prove(self, provers: list[Prover], length: int) -> None:
        """Work on the round with the lowest limit, once the other goals have caught up with it."""
        budget, until, are_many = self.budget, self.budget.left - length, len(provers) > 1
        while budget.left > until and not (self.settled or budget.spent):
            ceiling = level = self.to_beat
            lowest = lagging = None
            for each in provers:
                if (
                    not each.exhausted
                    and each.proved < ceiling
                    and (not lowest or each.limit < level)
                ):
                    lowest, level = each, min(each.limit, ceiling)
            if lagging := next((p for p in provers if p.exhausted and p.proved < level), None):
                first = level if are_many and level < math.inf else max(lagging.proved, FIRST_LIMIT)
                lagging.begin(self.candidates.domains, first, lagging.proved)
                ceiling = level
            if prover := lagging or lowest:
                found = prover.advance(ceiling, budget.left - until, budget, yields=are_many)
                self._offer(provers.index(prover), found)
            self.bound = min(each.proved for each in provers)

    def _step_back(self, provers: list[Prover]) -> None:
        """Give up each slow round that leapt far above its bound, for one halfway there."""
        for each in provers:
            if (
                not each.exhausted
                and 0 < 1.35 * each.proved < min(each.limit, self.to_beat) < math.inf
            ):
                halfway = math.sqrt(each.proved) * math.sqrt(min(each.limit, self.to_beat))
                each.begin(self.candidates.domains, halfway, each.proved)

    def _help(self, provers: list[Prover], length: int) -> None:
        """Look for a good choice by means that prove nothing."""
        goal = min(range(len(provers)), key=lambda at: provers[at].proved)
        if (limit := provers[goal].limit * self._leap) * _FIRST_LEAP < self.to_beat:
            self._dive(goal, limit, length)
        if self._met is None or limit * _FAR_OFF < self.to_beat:
            self._walk(length)
        else:
            self._scout(self._met, length >> min(self._idle_slices, 2))

    def _dive(self, goal: int, limit: float, length: int) -> None:
        """Search well above the rounds' limit, where choices are more easily met with."""
        if goal not in self._divers:
            self._divers[goal] = Prover(self.trees, self.candidates, self.goals[goal])
        budget, prover = self.budget, self._divers[goal]
        prover.begin(
            self.candidates.domains, limit, proved=limit
        )  # a pretence, which keeps the limit up
        until = max(budget.left - length, 0)
        while budget.left > until and not (prover.exhausted or budget.spent):
            self._offer(goal, prover.advance(min(limit, self.to_beat), budget.left - until, budget))
        self._leap *= 1.1

    def _walk(self, length: int) -> None:
        budget = self.budget
        self._walkers = self._walkers or [
            Walker(self.trees, self.candidates, g) for g in self.goals
        ]
        for goal, walker in enumerate(self._walkers):
            if not budget.spent:
                self._offer(goal, walker.advance(self.to_beat, min(length, budget.left), budget))

    def _scout(self, goal: int, length: int) -> None:
        budget, until = self.budget, self.budget.left - length
        if goal not in self._scouts:
            self._scouts[goal] = Scout(self.trees, self.candidates, self.goals[goal])
        self._idle_slices += 1
        while budget.left > until and self.choice is not None and not budget.spent:
            self._offer(goal, self._scouts[goal].look(self.choice, self.to_beat, budget))

    def _sow(self, seeds: Iterable[tuple[int, Ints]]) -> None:
        for goal, choice in seeds:
            self._offer(goal, choice)
            if not self.budget.spent:
                walker = Walker(self.trees, self.candidates, self.goals[goal])
                walker.begin(self.candidates.domains, choice)
                length = min(_LONGEST_SLICE // 2, self.budget.left)
                self._offer(goal, walker.advance(math.inf, length, self.budget))
