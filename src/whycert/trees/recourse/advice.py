"""One row's advice: several plans that use different features, each with ranges that work."""

import heapq
import math
from dataclasses import replace
from itertools import count

import numpy as np

from whycert.features.domain import Numeric
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.query import Query
from whycert.trees.recourse.counterfactuals import METHODS, Method
from whycert.trees.recourse.obstacles import obstacles_of
from whycert.trees.recourse.options import RecourseOptions
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.recourse.ranges import far_ends
from whycert.trees.results.advice import Advice
from whycert.trees.results.base import Changes
from whycert.trees.results.plans import Plan, Step
from whycert.trees.search.budget import Budget

_SEARCHES_A_PLAN = 8  # for each plan after the first: most searches only find a plan again
_SEARCH_PARTS = 4  # Each of those gets one such part of the work left, since most need little.
_MARGIN_HALVINGS = 4  # of a margin out of reach: a plan that only just passes seldom lasts


def find_advice(options: RecourseOptions, most: int, query: Query) -> Advice:
    """Up to `most` plans, none of which changes all the features of a cheaper one.

    The cheapest gets half of the budget, the others half of the rest, and the ranges what remains.
    """
    full = problem = options.problem(query)
    bare, method, budget = options.with_share(query, full, 0), METHODS[options.method], query.budget
    if bare.is_solved:
        query.cite([query.row], *bare.case_of(query.row).properties)
        return Advice(**options.question_fields(query, bare), status="optimal", plans=())
    first = None if budget.spent and full.margins else method(problem, budget.share(2))
    if first is None or (first.row is None and full.margins):
        problem, first = _with_less_margin(options, query, bare, method)
    if first.status == "impossible":
        asked = options.question_fields(query, problem)
        obstacles, proved = obstacles_of(problem, budget)
        binding = tuple(each for each in obstacles if each in asked["constraints"])
        return Advice(
            **asked, status=first.status, plans=(), obstacles=binding, obstacles_proved=proved
        )
    found = _distinct(problem, first, budget.share(2), method, most)
    original = tuple(zip(query.domain.names, query.domain.decode_row(query.row), strict=True))
    # A range asks for nothing, so it may run past the rise that a plan could ask for.
    limits = [each for each in problem.actions.constraints if each.kind != "usual_rise"]
    is_same = len(limits) == len(problem.actions.constraints)
    ranged = problem if is_same else replace(problem, actions=problem.actions.under(limits))
    plans = tuple(
        _plan(query, ranged, original, row, distance, budget.share(len(found) - at))
        for at, (distance, row) in enumerate(found)
    )
    best = Solution(found[0][1], found[0][0], first.bound) if found else first
    unmet = full.margins if plans and problem is not full else ()
    asked = options.question_fields(query, problem)  # Its caveats cover the rows cited by now.
    return Advice(**asked, status=best.status, plans=plans, obstacles=unmet)


def _with_less_margin(
    options: RecourseOptions, query: Query, bare: Problem, method: Method
) -> tuple[Problem, Solution]:
    """The problem with the greatest share of the margin that is within reach, and its solution."""
    best, reached = (bare, method(bare, query.budget.share(2))), 0.0
    for halvings in range(1, _MARGIN_HALVINGS + 1):
        if best[1].row is None or query.budget.spent:
            break
        problem = options.with_share(query, bare, share := reached + 0.5**halvings)
        if (found := method(problem, query.budget.share(_SEARCH_PARTS))).row is not None:
            best, reached = (problem, found), share
    return best


def _plan(
    query: Query, problem: Problem, original: Changes, row: Floats, distance: float, budget: Budget
) -> Plan:
    far = far_ends(problem, row, budget)
    cited = [row, problem.completed(np.where(np.isinf(far), row, far))]
    label, _ = query.cite(cited, *problem.case_of(row).properties)
    steps, derived, changed = [], [], problem.changed(row)
    for name, new in query.changes(row[None, :])[0]:
        if (at := query.domain.names.index(name)) in changed:
            is_number = isinstance(query.domain.features[at], Numeric)
            steps.append(Step(name, original[at][1], new, float(far[at]) if is_number else new))
        else:
            derived.append((name, new))
    prediction = query.model.imported.label(label)
    return Plan(tuple(steps), distance, prediction, original, tuple(derived))


def _distinct(
    problem: Problem, first: Solution, budget: Budget, method: Method, most: int
) -> list[tuple[float, Floats]]:
    """Best-first search over sets of features to hold fixed.

    A row that repeats a plan's features gives way to one search without each of them.
    """

    def changed(row: Floats) -> set[int]:
        return set(problem.changed(row))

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
