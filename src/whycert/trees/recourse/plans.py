"""Several ways to a wanted label that use different features, each with ranges that work."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from whycert.trees.model.arrays import Floats
from whycert.trees.recourse.constraints import Constraint
from whycert.trees.recourse.obstacles import obstacles_of
from whycert.trees.recourse.problem import Finding, Problem
from whycert.trees.recourse.ranges import far_ends
from whycert.trees.results.metric import differs
from whycert.trees.search.budget import Budget

Method = Callable[[Problem, Budget], Finding]

_SEARCHES_A_PLAN = 8


@dataclass(frozen=True, eq=False)
class Way:
    """A checked row that solves a problem. So does every row between it and `far`.

    An infinite entry of `far` stands for the end of what the model accepts.
    """

    row: Floats
    far: Floats
    distance: float


@dataclass(frozen=True, eq=False)
class Ways:
    """The cheapest finding; the ways, cheapest first; or else the constraints that bar them all."""

    best: Finding
    ways: list[Way]
    obstacles: tuple[Constraint, ...] = ()
    obstacles_proved: bool = True

    @property
    def rows(self) -> list[Floats]:
        """The rows for the real model to confirm."""
        corners = (np.where(np.isinf(way.far), way.row, way.far) for way in self.ways)
        return [row for way, far in zip(self.ways, corners, strict=True) for row in (way.row, far)]


def find_ways(problem: Problem, budget: Budget, method: Method, most: int) -> Ways:
    """Up to `most` ways, none of which changes all the features of a cheaper one."""
    if problem.is_solved:
        return Ways(Finding(problem.row, 0.0, 0.0), [])
    first = method(problem, budget.share(2))
    if first.status == "impossible":
        return Ways(first, [], *obstacles_of(problem, budget))
    found = _distinct(problem, first, budget.share(2), method, most)
    ways = [
        Way(row, far_ends(problem, row, budget.share(len(found) - at)), distance)
        for at, (distance, row) in enumerate(found)
    ]
    return Ways(Finding(ways[0].row, ways[0].distance, first.bound) if ways else first, ways)


def _distinct(
    problem: Problem, first: Finding, budget: Budget, method: Method, most: int
) -> list[tuple[float, Floats]]:
    """Best-first search over sets of features to hold fixed.

    A row that repeats a plan's features gives way to one search without each of them.
    """

    def changed(row: Floats) -> set[int]:
        return set(np.flatnonzero(differs(problem.row, row)).tolist())

    found: list[tuple[float, Floats]] = []
    tickets, searches, seen = count(), _SEARCHES_A_PLAN * (most - 1), {frozenset[int]()}
    # A search that is yet to run has no row, and waits under its parent's distance.
    waiting = [(first.distance, next(tickets), frozenset[int](), first.row)]
    while waiting and len(found) < most and first.row is not None:
        distance, _, frozen, row = heapq.heappop(waiting)
        if row is None:
            if searches > 0 and not budget.spent:
                finding = method(replace(problem, frozen=frozen), budget.share(min(searches, 4)))
                searches -= 1
                if finding.distance < math.inf:
                    heapq.heappush(waiting, (finding.distance, next(tickets), frozen, finding.row))
            continue
        repeated = next((changed(plan) for _, plan in found if changed(plan) <= changed(row)), None)
        if repeated is None:
            found.append((distance, row))
        for held in (frozen | {at} for at in sorted(repeated or changed(row))):
            if held not in seen:
                seen.add(held)
                heapq.heappush(waiting, (distance, next(tickets), held, None))

    found.sort(key=lambda plan: plan[0])  # Without proofs, a later search can do better.
    return [
        (distance, row)
        for at, (distance, row) in enumerate(found)
        if not any(changed(cheaper) <= changed(row) for _, cheaper in found[:at])
    ]
