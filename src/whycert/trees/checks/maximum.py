"""Closes in on the greatest value of some objectives: by points below, and by proofs above."""

import heapq
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

from whycert.trees.checks.prover import FIRST_WORK, OutOfWorkError, Question, rounds
from whycert.trees.claims.comparison import AlignedClaim, Case, Objective
from whycert.trees.kernels.status import PAUSED
from whycert.trees.model.arrays import Floats, Ints, Trees
from whycert.trees.model.leaf_sums import conjunction
from whycert.trees.model.regions import Region
from whycert.trees.queries.oracle import QUESTION_WORK
from whycert.trees.results.checks import TOLERANCE
from whycert.trees.search.budget import UNLIMITED, Budget
from whycert.trees.search.feasibility.coordinate_ascent import ascend, new_ascent
from whycert.trees.search.feasibility.rival_bounds import bound_rivals
from whycert.trees.search.workspace import Workspace

_AIM = 0.99 * TOLERANCE  # just inside it, however the test for it is rounded
_BISECTIONS = 6  # of the gap that is left when the budget cannot close it
_ASCENT_PASSES = 300  # over the trees, after each better point; the best is noted between them
_ROUNDING_SHARE = 50  # One such part of the budget may go on a gap that is all rounding.


class Maximum:
    """The greatest value found so far, and a proved bound for each objective in each case.

    Invariant: `worst` is the true value of `point`, and no point of a case has a true value above
    both `worst` and that case's bound.
    """

    def __init__(
        self,
        comparison: AlignedClaim,
        objectives: Sequence[Objective],
        values: Callable[[Ints], Floats],
        start: Ints,
        budget: Budget,
    ) -> None:
        self._comparison, self._values = comparison, values
        self.point, self.worst = start, float(values(start[None, :])[0])
        self._heap: list[tuple[float, int, Objective, Case]] = []  # by minus the bound
        self._serials, self._trees, self._rounding = count(), dict[Objective, Trees](), 0.0
        cases = comparison.score_cases
        for objective in objectives if cases else ():
            self._rounding = max(self._rounding, self._prepare(objective))
            for case in cases:
                self._add(objective, case, math.inf, budget)

    @property
    def bound(self) -> float:
        """Proved: no value is greater."""
        return max(self.worst, -self._heap[0][0]) if self._heap else self.worst

    def offer(self, point: Ints) -> float:
        """Keep a point if it is the best so far. Return its value."""
        if (value := float(self._values(point[None, :])[0])) > self.worst:
            self.point, self.worst = point, value
        return value

    def settle(self, limit: float, budget: Budget) -> None:
        """Find a value above a limit, or prove that there is none."""
        for work in rounds():
            if not self.worst <= limit < self.bound or budget.spent:
                return
            self._probe(limit, limit, work, budget)

    def close(self, budget: Budget) -> None:
        """Bring `worst` and `bound` within the tolerance, or as near as the budget allows."""
        self._climb(self._rounding, budget.part(3 * budget.left // 4))
        low = self._target(self._rounding)
        if self.bound <= low:
            self._climb(0.0, budget.share(_ROUNDING_SHARE))
            return
        for left in range(_BISECTIONS, 0, -1):
            level = (max(low, self.worst) + self.bound) / 2
            part = budget.share(min(left, 3))
            self._probe(level, level, part.left, part)
            low = level if self.bound > level else low

    def _target(self, rounding: float) -> float:
        return self.worst + max(_AIM * abs(self.worst), rounding)

    def _climb(self, rounding: float, budget: Budget) -> None:
        """Ask for ever better points, in steps that double while they come easily."""
        for work in rounds():
            step = 0.0
            while self.bound > (target := self._target(rounding)) and not budget.spent:
                worst = self.worst
                level = max(target, min(worst + step, (worst + self.bound) / 2))
                self._probe(level, worst, work if level == target else FIRST_WORK, budget)
                if self.worst > worst:
                    step = 2 * (max(level, self.worst) - worst)
                elif level > target:
                    step = (level - worst) / 4 if self.bound <= level else 0.0
                elif self.bound > level:
                    break
            else:
                return

    def _probe(self, level: float, enough: float, work: int, budget: Budget) -> None:
        """Try to lower each case's bound to a level. Stop at a value above `enough`."""
        questions, aside = dict[Objective, Question](), []
        while self._heap and -self._heap[0][0] > level and self.worst <= enough:
            if budget.spent:
                break
            bound, serial, objective, case = heapq.heappop(self._heap)
            if case.chain is not None:
                for part in case.parts():
                    self._add(objective, part, -bound, budget)
                continue
            if objective not in questions:
                questions[objective] = self._question(objective, level, budget)
            points = questions[objective].candidates(
                self._comparison, case.region, budget.part(work)
            )
            try:
                if all(self.offer(point) <= enough for point in points):
                    bound = -level
                else:
                    self._ascend(objective, case.region, -bound, budget)
            except OutOfWorkError:
                pass
            aside.append((bound, serial, objective, case))
        for entry in aside:
            heapq.heappush(self._heap, entry)

    def _ascend(self, objective: Objective, region: Region, bound: float, budget: Budget) -> None:
        """Improve the best point by coordinate ascent, towards a level that it cannot reach."""
        forest, goal = conjunction(
            [self._comparison.leaf_sum(objective).reaching(2 * abs(bound) + 1)]
        )
        trees, best, point = forest.trees, -math.inf, self.point
        space, one_pass = Workspace(new_ascent(trees, goal)), len(trees.roots) * (trees.depth + 1)
        kernel = partial(ascend, trees, goal, region.box, self.point, UNLIMITED)
        for _ in range(min(_ASCENT_PASSES, len(trees.nodes) // 16 + 1)):
            status = space.run(kernel, one_pass, budget)
            if space.arrays.margins[0] > best:
                best, point = space.arrays.margins[0], space.arrays.point.copy()
            if status != PAUSED or budget.spent:
                break
        self.offer(point)

    def _add(self, objective: Objective, case: Case, known: float, budget: Budget) -> None:
        bound = min(known, self._first_bound(objective, case.region, budget))
        heapq.heappush(self._heap, (-bound, next(self._serials), objective, case))

    def _prepare(self, objective: Objective) -> float:
        """Return how close to `worst` the search cannot tell better points from equal ones."""
        total = self._comparison.leaf_sum(objective)
        self._trees[objective] = trees = conjunction([total.reaching(0)])[0].trees
        return 2.5 * total.error + 2 * trees.unit * len(trees.roots)

    def _first_bound(self, objective: Objective, region: Region, budget: Budget) -> float:
        """That of each tree's best leaf in a region."""
        leads, work = bound_rivals(self._trees[objective], 1, region.box)
        budget.charge(work + QUESTION_WORK)
        return leads[0]

    def _question(self, objective: Objective, level: float, budget: Budget) -> Question:
        return Question(self._comparison.exceeding(objective, level), self.point, budget)
