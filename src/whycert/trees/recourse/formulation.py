"""A problem with several properties, linear limits or derived columns, as one that has just one.

Every solution of the problem solves its *relaxation*, which therefore gives lower bounds and proofs
of impossibility. The solutions of its *restriction* solve the problem. The two differ only where a
margin is within rounding of a tie, or where arithmetic reads a number with too many values to list.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from whycert.trees.kernels.evaluation import locate, totals_of
from whycert.trees.model.arrays import Floats, Goal
from whycert.trees.model.conjunction import conjunction
from whycert.trees.model.forest import Forest
from whycert.trees.queries.properties import HasLabel, Property
from whycert.trees.recourse.limit_trees import Pieces, count_forest, derived_forest, linear_forest
from whycert.trees.recourse.number_set import DOWN, UP, NumberSet
from whycert.trees.recourse.other_models import OtherHasLabel
from whycert.trees.recourse.problem import Problem
from whycert.trees.results.constraints import Constraint

_MOST_PIECES = 256  # of one number
_MOST_BOXES = 20_000  # of the pieces of a derived column's sources
_MOST_KEPT = 8  # conjunctions that a call's rows share
_WORK_A_NODE = 10
_HOLDS = Goal(0, np.array([1], np.int32))


def relaxation(problem: Problem, reach: float = math.inf, near: Floats | None = None) -> Problem:
    """The relaxation of a problem with one wanted label, or with one property.

    It is finest within the distance `reach` of the problem's row, and around the row `near`.
    """
    properties, wanted = list[Property](), problem.properties[-1]
    for each in problem.properties:
        # A stricter cut-off on a model's score comes earlier, and stands in for its label.
        is_label = each is wanted or isinstance(each, OtherHasLabel)
        if not (is_label and any(kept.forest.nodes is each.forest.nodes for kept in properties)):
            properties.append(each)
    if len(properties) == 1 and not problem.has_arithmetic:
        return problem if properties == [wanted] else replace(problem, properties=(*properties,))
    if near is not None:
        return _formulated(problem, properties, reach, near, relaxed=True)
    key = (problem.actions, problem.metric, *((each.forest, each.label) for each in properties))
    if key not in problem.made:  # Searches that only freeze features share it.
        problem.made[key] = _formulated(problem, properties, reach, near, relaxed=True)
    shared: Problem = problem.made[key]
    return replace(shared, frozen=problem.frozen)


def restriction(problem: Problem, reach: float, near: Floats) -> Problem:
    """The restriction of such a problem."""
    return _formulated(problem, problem.properties, reach, near, relaxed=False)


def formulation_work(problem: Problem, formulated: Problem) -> int:
    """What it takes to make a formulation for one row, in visits to nodes."""
    return _WORK_A_NODE * len(formulated.forest.nodes) * problem.has_arithmetic


def _formulated(
    problem: Problem,
    properties: Sequence[Property],
    reach: float,
    near: Floats | None,
    *,
    relaxed: bool,
) -> Problem:
    parts = [(each.forest, each.goals()[0]) for each in properties]
    constraints = list(problem.actions.constraints)
    if problem.has_arithmetic:
        limits, constraints = _arithmetic(problem, [f for f, _ in parts], reach, near, relaxed)
        forest = conjunction([*parts, *((each, _HOLDS) for each in limits)], relaxed=relaxed)
    else:
        key, kept = (relaxed, *((each.forest, each.label) for each in properties)), problem.shared
        forest = kept.get(key) or conjunction(parts, relaxed=relaxed)
        if len(kept) < _MOST_KEPT:
            kept[key] = forest
    points = locate(forest.grid, problem.row[None, :])
    return replace(
        problem,
        properties=(HasLabel(properties[0].imported, forest, 0),),
        point=points[0],
        totals=totals_of(forest, points)[0],
        actions=problem.actions.under([c for c in constraints if c.kind != "linear"], forest.grid),
        derived=(),
        made={},
    )


def _arithmetic(
    problem: Problem, forests: Sequence[Forest], reach: float, near: Floats | None, relaxed: bool
) -> tuple[list[Forest], list[Constraint]]:
    """Forests for the linear limits and derived columns, and the constraints that go with them."""
    actions, row, domain = problem.actions, problem.row, problem.forest.grid.domain
    names, constraints = actions.domain.names, list(actions.constraints)
    counts = {at: _MOST_PIECES for factors, _ in problem.linear for at in factors}
    following = []
    for column in problem.derived:
        sources = column.formula.columns
        moving = sum(bool(actions.by_feature[at].directions) for at in sources)
        if np.isnan(row[sources]).any() or not moving:
            constraints.append(Constraint("immutable", (names[column.at],)))
            continue
        following.append(column)
        count = max(int(_MOST_BOXES ** (1 / moving)), 3)
        counts |= {at: min(count, counts.get(at, _MOST_PIECES)) for at in sources}

    pieces = {}
    for at, count in counts.items():
        values = _values(problem, at, count, reach, near)
        own = int(values.searchsorted(row[at]))
        if relaxed:
            pieces[at] = _covering(problem, at, values, own)
        else:
            pieces[at] = Pieces(values, values, own)
            listed = tuple(np.delete(values, own).tolist())
            constraints.append(Constraint("allowed", (names[at],), listed))

    limits = [linear_forest(domain, factors, bound, pieces) for factors, bound in problem.linear]
    for column in following:
        cuts = np.unique(np.concatenate([forest.grid.cuts[column.at] for forest in forests]))
        limits.append(derived_forest(domain, column, cuts, row[column.at], pieces))
    if following and actions.max_changes < len(row):  # The search would count derived columns too.
        counted = sorted(set(range(len(row))) - {column.at for column in problem.derived})
        limits.append(count_forest(domain, row, counted, actions.max_changes))
        constraints = [each for each in constraints if each.kind != "max_changes"]
    return limits, constraints


def _values(problem: Problem, at: int, count: int, reach: float, near: Floats | None) -> Floats:
    """About so many values that a number may take, with its own. All within reach, if they fit."""
    each, own, metric = problem.actions.by_feature[at], problem.row.item(at), problem.metric
    numbers, found = _numbers(problem, at), [np.array([own])]
    span = (
        math.inf if metric.norm == "l0" else reach * (metric.scales[at] or 1) / metric.weights[at]
    )
    for way in each.directions:
        most = count // len(each.directions)
        start, end = math.nextafter(own, way * math.inf), listed_end(problem, at, way)
        end = way * min(way * end, way * own + span * (1 + 1e-9))
        # Edges that are closer together than the steps meet every step.
        shares = np.linspace(0, 1, 4 * most)
        edges = np.array(numbers.listed or start * (1 - shares) + end * shares)
        values = np.unique(numbers.first_from(edges[way * edges > way * own], way, own))
        values = values[np.isfinite(values)]
        if len(values) > most:
            is_near = near is not None and way * near[at] > way * own
            coarse = np.linspace(0, len(values) - 1, max(most // (1 + is_near), 1))
            values = values[coarse.round().astype(np.intp)]
            if near is not None and is_near:
                offsets = np.linspace(-2, 2, most // 4 * 2 + 1) * abs(end - own) / len(coarse)
                edges = near[at] + np.append(offsets, 0)
                fine = numbers.first_from(edges[way * edges > way * own], way, own)
                values = np.append(values, fine[np.isfinite(fine)])
        found.append(values)
    return np.unique(np.concatenate(found))


def listed_end(problem: Problem, at: int, way: int) -> float:
    """How far it is worth listing a number's values: to its bound, or past all that is known."""
    numbers, column = _numbers(problem, at), problem.actions.columns[at]
    if not numbers.is_unbounded(way):
        return numbers.high if way == UP else numbers.low
    seen = () if column is None else (column.low, column.high)
    known = np.concatenate([problem.forest.grid.cuts[at], seen, problem.row[at : at + 1]])
    return way * min(float((way * known).max() + max(np.ptp(known), 1.0)), 1e30)


def _covering(problem: Problem, at: int, values: Floats, own: int) -> Pieces:
    """Pieces that hold every allowed value. Each reaches from one of `values` away from the row."""
    numbers, start = _numbers(problem, at), problem.row.item(at)
    lows, highs = values.copy(), values.copy()
    if own:
        edges = np.append(-np.inf, np.nextafter(values[: own - 1], np.inf))
        lows[:own] = np.minimum(numbers.first_from(edges, UP, start), values[:own])
    if own + 1 < len(values):
        edges = np.append(np.nextafter(values[own + 2 :], -np.inf), np.inf)
        highs[own + 1 :] = np.maximum(numbers.first_from(edges, DOWN, start), values[own + 1 :])
    return Pieces(lows, highs, own)


def _numbers(problem: Problem, at: int) -> NumberSet:
    return cast(NumberSet, problem.actions.by_feature[at].numbers)  # Arithmetic reads only those.
