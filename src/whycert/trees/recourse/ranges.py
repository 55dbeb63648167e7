"""How much farther each step of a plan may go, with a proof for all the steps at once."""

import math
from dataclasses import dataclass, replace

import numpy as np

from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import MISSING_CELL, Floats
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.recourse.number_set import DOWN, UP
from whycert.trees.recourse.problem import Problem
from whycert.trees.results.metric import differs
from whycert.trees.search.budget import Budget

_MOST_WORK_A_PROOF = 3_000_000  # A longer range is only a convenience, so a hard proof is given up.


@dataclass
class _Stretch:
    """The ends that one step's range might have, nearest first. Those up to `good` are proved."""

    feature: int
    ends: Floats
    bad: int
    good: int = 0


def far_ends(problem: Problem, plan: Floats, budget: Budget) -> Floats:
    """A row beyond the plan, such that every row between the two gets the plan's label.

    The steps take turns to stretch, so that the first does not use up all the room.
    """
    far, stretches = plan.copy(), []
    for at in np.flatnonzero(differs(problem.row, plan)).tolist():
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
    way, cuts = UP if plan[at] > own else DOWN, problem.forest.grid.cuts[at]
    partners = [plan[other] for pair in problem.actions.links if at in pair for other in pair]
    edges = np.concatenate([cuts if way == UP else np.nextafter(cuts, np.inf), partners])
    edges = np.append(edges[way * edges > way * plan[at]], way * np.inf)
    ends = feature.numbers.first_from(edges, -way, own)
    if feature.numbers.is_unbounded(way):
        ends[-1] = way * np.inf
    return way * np.union1d(way * plan[at], way * ends[way * ends > way * plan[at]])  # type: ignore[no-any-return]


def _works(problem: Problem, plan: Floats, far: Floats, budget: Budget) -> bool:
    """Whether every row between two is proved to keep the links and to get the plan's label."""
    low, high = np.minimum(plan, far), np.maximum(plan, far)
    if any(high[lesser] > low[greater] for lesser, greater in problem.actions.links):
        return False
    grid = problem.forest.grid
    point, first, last = locate(grid, np.stack([plan, low, high]))
    box = grid.box(np.maximum(first, 0), last, point == MISSING_CELL)
    label = int(decide(problem.forest, point[None, :])[0])
    for each in problem.properties:
        # Of several wanted labels, the whole range must keep the one that the plan names.
        broken = replace(each, label=label, negated=True)
        oracle = SearchOracle(broken, problem.actions.domain, point, screens=False)
        if not oracle.search(box, budget.part(_MOST_WORK_A_PROOF)).refuted:
            return False
    return True
