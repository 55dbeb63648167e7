"""A problem about blends, as a series of problems about sums of trees.

Tangents to the cut-offs give a first solution. Then the cheapest row of a linear relaxation either
solves the problem, or tightens that relaxation: see `search/blends/relaxation.py`.

Invariant: each solution that is nearer than the best so far solves the relaxation of some waiting
parts, or else is no nearer than `_Search.bound`.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from whycert.trees.kernels.evaluation import locate, totals_of
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.leaf_sums import LeafSum, conjunction
from whycert.trees.queries.properties import HasLabel
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.search.blends.driver import relaxation_work
from whycert.trees.search.blends.relaxation import Crossing, Guess, Subproblem, margins_of
from whycert.trees.search.budget import Budget

_GUESSES, _GUESS_PARTS = 8, 3  # Each gets one such part of the work left.
_CAP_PASSES = 100  # over the nodes, for a question that only sharpens a bound
_WORK_A_PROBLEM = 100_000  # what the Python around a search costs, in visits to nodes

# From a problem with no blend: a distance within which it has no solution, and perhaps a solution.
# That must be nearer than any that it gave before and that solved the problem with the blends.
Solver = Callable[[Problem, Budget], tuple[float, Floats | None]]


def has_blends(problem: Problem) -> bool:
    """Whether any of a problem's properties is about a blend."""
    return any(each.forest.arithmetic.blend for each in problem.properties)


def solve_with_blends(
    case: Problem,
    solve: Solver,
    budget: Budget,
    *,
    within: float = math.inf,
    any_will_do: bool = False,
) -> Solution:
    """The nearest solution of a problem with one wanted label, if it is nearer than `within`."""
    search = _Search(case, solve, budget, within)
    search.guess()
    search.prove(any_will_do)
    return Solution(search.row, search.distance, search.bound)


class _Search:
    def __init__(self, case: Problem, solve: Solver, budget: Budget, within: float) -> None:
        self._case, self._solve, self._budget = case, solve, budget
        self.row: Floats | None = None
        self.distance, self.bound = within, math.inf
        blends = [each for each in case.properties if each.forest.arithmetic.blend]
        every = [own for each in blends for own in Crossing.into(each.forest, each.label)]
        self._crossings = [own for own in every if not any(other.implies(own) for other in every)]
        pairs = zip(self._crossings, self._points(case.row), strict=True)
        self._start = Guess(self._crossings, [each.positions(point) for each, point in pairs])
        case.candidates()  # The problems that are made from it share them.

    def guess(self) -> None:
        """Solve for tangents, each farther beyond its cut-off, until that solves the problem."""
        guess = self._start
        for _ in range(_GUESSES):
            if self._budget.spent:
                return
            row = self._solved(guess.margins(), self._budget.share(_GUESS_PARTS))[1]
            if row is None or row is self.row:
                return
            guess = guess.after(self._points(row))

    def prove(self, any_will_do: bool) -> None:
        """Best-first branch and bound, until the budget is spent."""
        pairs, order = zip(self._crossings, self._start.near, strict=True), count()
        whole = [part for each, near in pairs if (part := each.whole(near))]
        waiting = [(0.0, next(order), whole)] if len(whole) == len(self._crossings) else []
        while waiting and not self._settles(waiting[0][0]) and not self._budget.spent:
            if any_will_do and self.row is not None:
                break
            known, _, parts = heapq.heappop(waiting)
            bound, row = self._solved(margins_of(parts), self._budget)
            if row is None or row is self.row:
                self.bound = min(self.bound, max(known, bound))
                continue
            for tighter in self._without(parts, row):
                heapq.heappush(waiting, (max(known, bound), next(order), tighter))
        self.bound = min(self.bound, waiting[0][0] if waiting else math.inf)

    def _without(self, parts: list[Subproblem], row: Floats) -> list[list[Subproblem]]:
        """Tighten the first part whose cut-off a solution of the relaxation fails."""
        points = self._points(row)
        passed = [
            each.crossing.passes(own[None, :])[0] for each, own in zip(parts, points, strict=True)
        ]
        before, after = parts[: (at := passed.index(False))], parts[at + 1 :]
        reach = partial(self._reaches, margins_of(before + after))
        return [[*before, part, *after] for part in parts[at].without(points[at], reach)]

    def _reaches(self, others: list[LeafSum], margin: LeafSum) -> bool | None:
        """Whether a row that is nearer than the best meets some margins."""
        work = _WORK_A_PROBLEM + _CAP_PASSES * len(margin.forest.nodes)
        bound, row = self._solved([margin, *others], self._budget.part(work))
        if row is not None or not self._settles(bound):
            return None if row is None else True
        self.bound = min(self.bound, bound)
        return False

    def _settles(self, bound: float) -> bool:
        return bound == math.inf or (
            self.distance < math.inf
            and Solution(self._case.row, self.distance, bound).status == "optimal"
        )

    def _solved(self, margins: Sequence[LeafSum], budget: Budget) -> tuple[float, Floats | None]:
        """Solve the problem that has some margins in place of the blends, and keep a true row."""
        case, imported = self._case, self._case.properties[-1].imported
        properties = [each for each in case.properties if not each.forest.arithmetic.blend]
        totals, grids = case.totals, {id(own.forest.grid): own.forest.grid for own in margins}
        for grid in grids.values():
            forest, _ = conjunction([margin for margin in margins if margin.forest.grid is grid])
            is_own = grid is case.forest.grid  # The last property must be on the row's own.
            properties.insert(len(properties) * is_own, HasLabel(imported, forest, 0))
            totals = totals_of(forest, case.point[None, :])[0] if is_own else totals
        plain = replace(
            case, properties=(*properties,), totals=totals, shared={}, made={**case.made}
        )
        budget.charge(_WORK_A_PROBLEM + relaxation_work(margins) * len(properties) ** 2)
        bound, row = self._solve(plain, budget)
        if row is not None and case.accepts(row):
            self.row, self.distance = row, case.metric.distance(case.row, row)
        return bound, row

    def _points(self, row: Floats) -> list[Ints]:
        return [locate(each.forest.grid, row[None, :])[0] for each in self._crossings]
