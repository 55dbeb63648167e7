"""The MUC paper's two attacks, which minimise L2 and prove no optimum."""

import math
import time
from collections.abc import Iterable, Iterator

import numpy as np

from whycert.trees.model.arrays import HIGH, LOW, Floats, Records
from whycert.trees.model.precision import in_precision
from whycert.trees.queries.data_scans import scan_work
from whycert.trees.recourse.attacks import rays
from whycert.trees.recourse.attacks.regions import AdversarialRegion, grow_region
from whycert.trees.recourse.metric import distance_bound
from whycert.trees.recourse.number_set import DOWN, UP
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.workspace import LONGEST_SLICE

STARTS = 1000  # rows of the data for Opt-attack, and random samples for the MUC attack
ITERATIONS = 1000  # T
_IDLE_RESAMPLINGS = 3  # The MUC attack ends once so many have found nothing nearer.
_LEAST_GAIN = 0.01  # A smaller share of the distance counts as nothing.
_RESAMPLED = 4  # how many features one such sample moves, on average
_RESAMPLING_WIDTH = 0.4  # the standard deviation of each move, as a share of the distance so far
_QUERIES_A_RAY = 50  # about: it only sizes the slices of work


def opt_attack(problem: Problem, budget: Budget) -> Solution:
    """Zero-order optimisation on every feature, from rows of the data that have a wanted label."""
    started, candidates = time.thread_time(), problem.candidates()
    attacker = _Attacker(problem, candidates, range(len(problem.row)), budget)
    attacker.start(attacker.data_rows())
    middle = time.thread_time()
    attacker.optimise()
    return _solution(problem, attacker.nearest(), 0.0, started, middle)


def muc_attack(problem: Problem, budget: Budget) -> Solution:
    """Zero-order optimisation on the features of the cores, from the region that they grow."""
    started, candidates = time.thread_time(), problem.candidates()
    region = grow_region(problem, candidates, budget.share(2))
    bound = distance_bound(problem.metric, region.bound)
    if region.witness is not None:
        attacker = _Attacker(problem, candidates, np.flatnonzero(region.reaches).tolist(), budget)
        attacker.start(attacker.samples(region, candidates.values[region.witness]))
    else:  # Unless it is impossible, the budget ran out. The data may still hold a start.
        attacker = _Attacker(problem, candidates, range(len(problem.row)), budget)
        attacker.start(attacker.data_rows() if bound < math.inf else ())
    middle = time.thread_time()
    attacker.optimise()
    found = _solution(problem, attacker.nearest(), bound, started, middle)
    # The cores bound the greatest change. In L2, it often pays to shift some of that to a feature
    # that was in no core, and no ray within the region does so.
    idle = 0
    while found.row is not None and found.status != "optimal" and not budget.spent:
        attacker = _Attacker(problem, candidates, range(len(problem.row)), budget, attacker.random)
        attacker.start(attacker.samples_around(found.row, found.distance))
        other = _solution(problem, attacker.nearest(), bound, started, middle)
        idle += not other.distance < (1 - _LEAST_GAIN) * found.distance
        found = other if other.distance <= found.distance else found
        if idle == _IDLE_RESAMPLINGS:
            break
    return _solution(problem, found.row, bound, started, middle)


def _solution(
    problem: Problem, row: Floats | None, bound: float, started: float, middle: float
) -> Solution:
    return Solution.of(problem, row, bound, (middle - started, time.thread_time() - middle))


class _Attacker:
    """Drives the ray kernels on some of a row's features, in slices short enough for Ctrl-C."""

    def __init__(
        self,
        problem: Problem,
        candidates: Candidates,
        features: Iterable[int],
        budget: Budget,
        random: np.random.Generator | None = None,
    ) -> None:
        self._problem, self._candidates, self._budget = problem, candidates, budget
        self.random = random or np.random.default_rng(problem.seed)
        self._trees = problem.forest.trees
        self._axes = axes = _axes(problem, candidates, features)
        cuts = np.concatenate(problem.forest.grid.cuts, dtype=np.float64)
        point = candidates.cells[candidates.originals]
        self._attack = rays.new_attack(self._trees, axes, cuts, problem.wanted, point)
        self._query_work = len(self._trees.roots) * self._trees.depth // 4 + 2 * len(axes) + 1
        self._rays_a_slice = min(max(LONGEST_SLICE // (_QUERIES_A_RAY * self._query_work), 1), 100)

    def data_rows(self) -> Iterator[Floats]:
        """The data in a random order, with the row's own category for any that is not allowed."""
        problem, data = self._problem, self._problem.data
        if data is not None:
            affordable = max(self._budget.left, scan_work(self._budget)) // self._query_work + 1
            if affordable < len(data):  # Even a shuffle of every row could outlast the budget.
                order = self.random.choice(len(data), affordable, replace=False)
            else:
                order = self.random.permutation(len(data))
            for start in range(0, len(order), STARTS):
                rows = data[order[start : start + STARTS]]
                for at in self._axes["feature"][self._axes["is_category"]].tolist():
                    is_allowed = np.isin(rows[:, at], problem.actions.by_feature[at].codes)
                    rows[~is_allowed, at] = problem.row[at]
                yield np.where(np.isnan(rows), problem.row, rows)

    def samples(self, region: AdversarialRegion, witness: Floats) -> Iterator[Floats]:
        """The search's own witness, since samples can all miss; then samples of the region."""
        yield witness[None, :]
        rows = np.tile(self._problem.row, (STARTS, 1))
        for axis in self._axes:
            at = axis["feature"]
            if axis["is_category"]:
                ends = region.domains[at, LOW], region.domains[at, HIGH] + 1
                rows[:, at] = self._candidates.values[self.random.integers(*ends, STARTS)]
            else:
                own, tau = float(axis["original"]), region.reaches.item(at) * float(axis["unit"])
                low = max(own - tau, min(own, axis["low"]))
                high = min(own + tau, max(own, axis["high"]))
                shares = self.random.random(STARTS)
                rows[:, at] = low * (1 - shares) + high * shares
        yield rows

    def samples_around(self, row: Floats, distance: float) -> Iterator[Floats]:
        """Copies of a solution, in each of which a few numbers have moved."""
        numbers, rows = self._axes[~self._axes["is_category"]], np.tile(row, (STARTS, 1))
        if len(numbers):
            shape = STARTS, len(numbers)
            moves = self.random.normal(0, _RESAMPLING_WIDTH * distance, shape) * numbers["unit"]
            moves *= self.random.random(shape) < _RESAMPLED / len(numbers)
            rows[:, numbers["feature"]] += moves
            yield rows

    def start(self, batches: Iterable[Floats]) -> None:
        """Find the best first direction. Until it has one, this may overdraw a small budget."""
        axes, budget, count = self._axes, self._budget, 0
        ends_at = budget.left - scan_work(budget)
        for rows in batches if len(axes) else ():
            values = rows[:, axes["feature"]]
            categories = np.where(axes["is_category"], values, 0).astype(np.int32, order="C")
            values = np.where(axes["is_category"], categories != axes["original_cell"], values)
            for first in range(0, len(rows), self._rays_a_slice):
                if (
                    count >= STARTS
                    or budget.left <= (0 if count else ends_at)
                    or budget.interrupted
                ):
                    return
                part = slice(first, first + self._rays_a_slice)
                tried = np.ascontiguousarray(values[part]), categories[part]
                count += rays.try_starts(self._trees, self._attack, *tried, STARTS - count)
                self._charge()

    def optimise(self) -> None:
        """Improve on the first direction."""
        attack, axes, done = self._attack, self._axes, 0
        has_ray = attack.progress["distance"] < math.inf
        while has_ray and done < ITERATIONS and not self._budget.spent:
            count = min(self._rays_a_slice, ITERATIONS - done)
            gaussians = self.random.standard_normal((count, len(axes)))
            rays.optimise(self._trees, attack, gaussians)
            done += count
            self._charge()

    def nearest(self) -> Floats | None:
        """The best point seen."""
        attack, axes, problem, row = self._attack, self._axes, self._problem, None
        if attack.progress["nearest_distance"] < math.inf:
            row = problem.row.copy()
            for at in np.flatnonzero(attack.nearest != axes["original"]).tolist():
                numbers = problem.actions.by_feature[axes["feature"][at]].numbers
                value = in_precision(attack.nearest[at], numbers.bits) if numbers else None
                row[axes["feature"][at]] = attack.nearest_categories[at] if value is None else value
        return row

    def _charge(self) -> None:
        self._budget.charge(int(self._attack.progress["queries"]) * self._query_work)
        self._attack.progress["queries"] = 0


def _ranges_of(problem: Problem, candidates: Candidates) -> Floats:
    """Each number's range in the data, or else across its candidates; and 1 for each category."""
    ranges = np.ones(len(problem.row))
    for at, column in enumerate(problem.actions.columns):
        if problem.actions.by_feature[at].numbers is not None:
            low, high = candidates.values[candidates.domains[at]].tolist()
            spread = high - low if high > low else 1.0
            ranges[at] = min(spread, 1e300) if column is None else column.scale
    return ranges


def _axes(problem: Problem, candidates: Candidates, features: Iterable[int]) -> Records:
    """The features among those given that can move, as the ray kernels take them."""
    cut_starts = np.cumsum([0, *map(len, problem.forest.grid.cuts)])
    axes, ranges = [], _ranges_of(problem, candidates)
    for at in features:
        feature, own = problem.actions.by_feature[at], problem.row[at]
        if at in problem.frozen or not feature.directions or math.isnan(own):
            continue
        weight = problem.metric.weights[at]
        cells = at, candidates.cells[candidates.originals[at]], cut_starts[at], cut_starts[at + 1]
        if (numbers := feature.numbers) is None:
            if feature.codes:
                axes.append((*cells, True, 0.0, 0.0, 1.0, 1 / weight, weight, 1.0, 0.0, 1.0))
            continue
        least = -np.inf if DOWN in feature.directions else own
        most = np.inf if UP in feature.directions else own
        (low,) = numbers.first_from(np.array([least]), UP, own)
        (high,) = numbers.first_from(np.array([most]), DOWN, own)
        if low <= high:
            unit = (problem.metric.scales[at] or 1.0) / weight
            mu = float(ranges[at]) / unit
            axes.append((*cells, False, own, low, high, unit, mu, *numbers.lattice(own)))
    return np.array(axes, rays.AXIS)
