"""How much farther each step of a plan may go, with a proof for all the steps at once."""

import math
from dataclasses import dataclass

import numpy as np

from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import MISSING_CELL, Floats
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.recourse.formulation import listed_end
from whycert.trees.recourse.number_set import DOWN, UP
from whycert.trees.recourse.problem import Problem
from whycert.trees.search.budget import Budget

_MOST_WORK_A_PROOF = 3_000_000  # A longer range is only a convenience, so a hard proof is given up.
_ARITHMETIC_ENDS = 64


@dataclass
class _Stretch:
    """The ends that one step's range might have, nearest first. Those up to `good` are proved."""

    feature: int
    ends: Floats
    bad: int
    good: int = 0


def far_ends(problem: Problem, plan: Floats, budget: Budget) -> Floats:
    """A row beyond the plan, such that every row between the two solves the plan's case.

    The steps take turns to stretch, so that the first does not use up all the room.
    """
    problem, far, stretches = problem.case_of(plan), plan.copy(), []
    for at in problem.changed(plan):
        if len(ends := _possible_ends(problem, plan, at)) > 1:
            stretches.append(_Stretch(at, ends, bad=len(ends)))
    while stretches and not budget.spent:
        for each in stretches:
            tried = min(2 * each.good + 1, (each.good + each.bad) // 2)
            farther = far.copy()
            farther[each.feature] = each.ends[tried]
            if _works(problem, plan, farther, budget.share(2 * len(stretches))):
                far, each.good = farther, tried
            else:
                each.bad = tried
        stretches = [each for each in stretches if each.good + 1 < each.bad]
    return far


def _possible_ends(problem: Problem, plan: Floats, at: int) -> Floats:
    """The plan's value, then the farthest allowed value of each cell beyond it."""
    feature, own = problem.actions.by_feature[at], problem.row[at]
    if feature.numbers is None or math.isnan(own):
        return plan[at : at + 1]
    way = UP if plan[at] > own else DOWN
    cuts = np.concatenate([each.forest.grid.cuts[at] for each in problem.properties])
    if any(at in own for own, _ in problem.linear) or any(
        at in c.formula.columns for c in problem.derived
    ):
        # Arithmetic can end a range inside a cell.
        cuts = np.append(
            cuts, np.linspace(plan[at], listed_end(problem, at, way), _ARITHMETIC_ENDS)
        )
    partners = [plan[other] for pair in problem.actions.links if at in pair for other in pair]
    edges = np.concatenate([cuts if way == UP else np.nextafter(cuts, np.inf), partners])
    edges = np.append(edges[way * edges > way * plan[at]], way * np.inf)
    ends = feature.numbers.first_from(edges, -way, own)
    if feature.numbers.is_unbounded(way):
        ends[-1] = way * np.inf
    return way * np.union1d(way * plan[at], way * ends[way * ends > way * plan[at]])  # type: ignore[no-any-return]


def _works(problem: Problem, plan: Floats, far: Floats, budget: Budget) -> bool:
    """Whether every row between two is proved to keep the limits and to have the properties."""
    low, high = np.minimum(plan, far), np.maximum(plan, far)
    if any(high[lesser] > low[greater] for lesser, greater in problem.actions.links):
        return False
    if not problem.keeps_linear(low, high):
        return False
    for column in problem.derived:
        if (low < high)[sources := column.formula.columns].any() and not np.isnan(
            plan[sources]
        ).any():
            ends = column.rounded(np.array(column.formula.over(low, high)))
            if (
                column.feature.whole
                or not column.feature.low <= ends[0] <= ends[1] <= column.feature.high
            ):
                return False
            low[column.at], high[column.at] = ends
    for each in problem.properties:
        point, first, last = locate(grid := each.forest.grid, np.stack([plan, low, high]))
        box = grid.box(np.maximum(first, 0), last, point == MISSING_CELL)
        oracle = SearchOracle(~each, problem.actions.domain, point, screens=False)
        if not oracle.search(box, budget.part(_MOST_WORK_A_PROOF)).refuted:
            return False
    return True
