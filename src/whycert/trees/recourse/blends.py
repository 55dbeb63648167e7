"""The nearest row for a blend: best-first branch and bound over the row's candidates.

A node allows some of each feature's candidates, and its bound is the cost of the cheapest of each.
The blend's feasibility search drops nodes that hold no solution, and finds solutions in the others.
"""

import heapq
import math
import time
from itertools import count
from typing import Any

import numpy as np

from whycert.trees.model.arrays import Ints, Mask
from whycert.trees.model.regions import Region
from whycert.trees.recourse.metric import distance_bound
from whycert.trees.recourse.problem import Problem, Solution
from whycert.trees.search.blends import JUDGING_WORK, BlendSearch
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility.driver import find_point
from whycert.trees.search.nearest.heuristics import Incumbent
from whycert.trees.search.outcome import Outcome

_NODE_WORK = 100_000  # what the Python around a node costs, in visits to nodes
_SEARCH_WORK = 2_000_000  # for one node. A node that stays open is split instead.
_RETREATS = np.linspace(0, 1, 8, endpoint=False)  # shares of a change that a greedy step keeps


def nearest_in_blend(problem: Problem, budget: Budget) -> Solution:
    """Solve a problem whose one property is a blend's label."""
    started, search = time.thread_time(), _Search(problem, budget)
    bound, best = search.run(), search.incumbent
    row = None if best.assignment is None else best.candidates.values[best.assignment]
    first = min(best.first_found, ended := time.thread_time())
    seconds = (first - started, ended - first)
    return Solution.of(problem, row, distance_bound(problem.metric, bound), seconds)


class _Search:
    def __init__(self, problem: Problem, budget: Budget) -> None:
        self._wanted, self._budget = problem.properties[-1], budget
        self._candidates = candidates = problem.candidates()
        self.incumbent, forest = Incumbent(candidates), problem.forest
        self._ranges = [np.arange(low, high + 1) for low, high in candidates.domains.tolist()]
        own, labels = int(problem.totals.argmax()), self._wanted.labels
        # A wanted label lies past the nearest wanted band's cut-off, on one side or the other.
        above, below = [at for at in labels if at > own], [at for at in labels if at < own]
        ways = [(at - 1, 1) for at in above[:1]] + [(at, -1) for at in below[-1:]]
        self._searches: list[Any] = [BlendSearch(forest, *way, problem.point) for way in ways]

    def run(self) -> float:
        """Search until the budget is spent. Return a lower bound on the cost."""
        order, best = count(), self.incumbent
        waiting = [(0.0, next(order), self._ranges)]
        while waiting and waiting[0][0] < best.limit and not self._budget.spent:
            for child in self._children(heapq.heappop(waiting)[2]):
                cost = self._candidates.cost(self._cheapest(child))
                heapq.heappush(waiting, (cost, next(order), child))
        return min(best.limit, waiting[0][0] if waiting else math.inf)

    def _children(self, node: list[Ints]) -> list[list[Ints]]:
        """Nodes that hold every solution of one that could beat the incumbent."""
        candidates, cheapest = self._candidates, self._cheapest(node)
        self._budget.charge(_NODE_WORK)
        changed = cheapest != candidates.originals
        if changed.sum() > candidates.max_changes:
            return []
        if changed.sum() == candidates.max_changes:
            node = [own if changed[at] else cheapest[at : at + 1] for at, own in enumerate(node)]
        others = (candidates.cost(cheapest) - candidates.costs[cheapest]) * candidates.additive
        node = [
            own[(candidates.costs[own] + rest < self.incumbent.limit) | (own == least)]
            for own, rest, least in zip(node, others, cheapest, strict=True)
        ]
        if (found := self._search(node)).refuted:
            return []
        is_near = not self._search(list(cheapest[:, None])).refuted  # which is the quicker test
        if is_near and self._solves(cheapest[None, :])[0]:
            self.incumbent.offer(None, cheapest)
            return []
        far = cheapest
        if found.witness is not None:
            cells = zip(node, found.witness, strict=True)
            alike = [own[candidates.cells[own] == cell] for own, cell in cells]
            far = self._cheapest([a if len(a) else own for a, own in zip(alike, node, strict=True)])
            self._retreat(far)
        return self._split(node, cheapest, far)

    def _split(self, node: list[Ints], cheapest: Ints, far: Ints) -> list[list[Ints]]:
        """Part the cheapest assignment from a solution's dearest change, or halve a long list."""
        if (far != cheapest).any():
            costs = self._candidates.costs
            at = int(np.where(far != cheapest, costs[far] - costs[cheapest], -1).argmax())
            middle = int(node[at].searchsorted((far[at] + cheapest[at]) // 2, "right"))
        else:
            at = int(np.argmax([len(own) for own in node]))
            middle = len(node[at]) // 2
        halves = np.split(node[at], [middle]) if middle else []
        return [[*node[:at], half, *node[at + 1 :]] for half in halves]

    def _retreat(self, assignment: Ints) -> None:
        """Offer a solution, and undo as much of its changes as greedy steps can."""
        candidates, trials = self._candidates, assignment[None, :]
        if candidates.cost(assignment) >= self.incumbent.limit:
            return
        while len(trials) and (solved := self._solves(trials)).any():
            best = trials[solved][candidates.costs[trials[solved]].sum(axis=1).argmin()]
            self.incumbent.offer(None, best)
            changed = np.flatnonzero(best != candidates.originals).repeat(len(_RETREATS))
            kept = np.resize(_RETREATS, len(changed)) * (best - candidates.originals)[changed]
            trials = np.tile(best, (len(changed), 1))
            trials[np.arange(len(changed)), changed] = candidates.originals[changed] + kept.astype(
                int
            )
            if self._budget.spent:
                break

    def _cheapest(self, node: list[Ints]) -> Ints:
        costs, originals = self._candidates.costs, self._candidates.originals
        pairs = zip(node, originals.tolist(), strict=True)
        return np.array(
            [at if at in own else own[costs[own].argmin()] for own, at in pairs], np.int32
        )

    def _search(self, node: list[Ints]) -> Outcome:
        """Search the least box that holds a node."""
        grid = self._wanted.forest.grid
        flags = [np.zeros(size + 1, bool) for size in grid.sizes.tolist()]
        for own, candidates in zip(flags, node, strict=True):
            own[self._candidates.cells[candidates]] = True
        return find_point(
            self._searches, Region.of(grid, flags).box, self._budget.part(_SEARCH_WORK)
        )

    def _solves(self, assignments: Ints) -> Mask:
        candidates, trees = self._candidates, self._wanted.forest.routing
        self._budget.charge(JUDGING_WORK + len(assignments) * len(trees.roots) * trees.depth // 2)
        allowed = (assignments != candidates.originals).sum(axis=1) <= candidates.max_changes
        values = candidates.values[assignments]
        for lesser, greater in candidates.links:
            allowed &= ~(values[:, lesser] > values[:, greater])
        return np.asarray(allowed & self._wanted.holds(candidates.cells[assignments]))
