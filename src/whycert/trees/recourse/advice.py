"""One row's advice: several plans that use different features, each with ranges that work."""

import heapq
import math
from dataclasses import replace
from itertools import count

import numpy as np

from whycert.features.domain import Numeric
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.query import Query
from whycert.trees.recourse.counterfactuals import METHODS, Method, RecourseOptions
from whycert.trees.recourse.obstacles import obstacles_of
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.recourse.ranges import far_ends
from whycert.trees.results.advice import Advice, Plan, Step
from whycert.trees.results.base import Changes
from whycert.trees.results.metric import differs
from whycert.trees.search.budget import Budget

_SEARCHES_A_PLAN = 8  # for each plan after the first: most searches only find a plan again
_SEARCH_PARTS = 4  # Each of those gets one such part of the work left, since most need little.


def find_advice(options: RecourseOptions, most: int, query: Query) -> Advice:
    """Up to `most` plans, none of which changes all the features of a cheaper one.

    The cheapest gets half of the budget, the others half of the rest, and the ranges what remains.
    """
    problem, asked, budget = options.problem(query), options.question_fields(query), query.budget
    if problem.is_solved:
        query.cite([query.row], *problem.properties)
        return Advice(**asked, status="optimal", plans=())
    first = (method := METHODS[options.method])(problem, budget.share(2))
    if first.status == "impossible":
        obstacles, proved = obstacles_of(problem, budget)
        binding = tuple(each for each in obstacles if each in asked["constraints"])
        return Advice(
            **asked, status=first.status, plans=(), obstacles=binding, obstacles_proved=proved
        )
    found, plans = _distinct(problem, first, budget.share(2), method, most), []
    original = tuple(zip(query.domain.names, asked["values"], strict=True))
    for at, (distance, row) in enumerate(found):
        far = far_ends(problem, row, budget.share(len(found) - at))
        label, _ = query.cite([row, np.where(np.isinf(far), row, far)], *problem.properties)
        steps = _steps(query, original, row, far)
        plans.append(Plan(steps, distance, query.model.imported.label(label), original))
    best = Solution(found[0][1], found[0][0], first.bound) if found else first
    return Advice(**asked, status=best.status, plans=tuple(plans))


def _steps(query: Query, original: Changes, row: Floats, far: Floats) -> tuple[Step, ...]:
    steps = []
    for name, new in query.changes(row[None, :])[0]:
        at = query.domain.names.index(name)
        is_number = isinstance(query.domain.features[at], Numeric)
        steps.append(Step(name, original[at][1], new, float(far[at]) if is_number else new))
    return tuple(steps)


def _distinct(
    problem: Problem, first: Solution, budget: Budget, method: Method, most: int
) -> list[tuple[float, Floats]]:
    """Best-first search over sets of features to hold fixed.

    A row that repeats a plan's features gives way to one search without each of them.
    """

    def changed(row: Floats) -> set[int]:
        return set(np.flatnonzero(differs(problem.row, row)).tolist())

    found: list[tuple[float, Floats]] = []
    tie_breaks, searches, seen = count(), _SEARCHES_A_PLAN * (most - 1), {frozenset[int]()}
    # A search that is yet to run has no row, and waits under its parent's distance.
    waiting = [(first.distance, next(tie_breaks), frozenset[int](), first.row)]
    while waiting and len(found) < most and first.row is not None:
        distance, _, frozen, row = heapq.heappop(waiting)
        if row is None:
            if searches > 0 and not budget.spent:
                other = method(
                    replace(problem, frozen=frozen), budget.share(min(searches, _SEARCH_PARTS))
                )
                searches -= 1
                if other.distance < math.inf:
                    heapq.heappush(waiting, (other.distance, next(tie_breaks), frozen, other.row))
            continue
        repeated = next((changed(plan) for _, plan in found if changed(plan) <= changed(row)), None)
        if repeated is None:
            found.append((distance, row))
        for held in (frozen | {at} for at in sorted(repeated or changed(row))):
            if held not in seen:
                seen.add(held)
                heapq.heappush(waiting, (distance, next(tie_breaks), held, None))

    found.sort(key=lambda plan: plan[0])  # Without proofs, a later search can do better.
    return [
        (distance, row)
        for at, (distance, row) in enumerate(found)
        if not any(changed(cheaper) <= changed(row) for _, cheaper in found[:at])
    ]
