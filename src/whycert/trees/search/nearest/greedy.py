"""Iterated greedy search: a quick way to a cheap assignment that meets a goal. It proves nothing.

While the goal is unmet, it takes the move that gains most for its cost. Once it is met, it takes
the move that saves most and keeps it met. At a local optimum it restarts from a perturbed solution.

Invariant: an assignment is reported only if it is allowed and the library's arithmetic accepts it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import leaf_of, meets
from whycert.trees.kernels.boxes import copy_words, goes_left, leaf_margin
from whycert.trees.kernels.random import SEED, random_below
from whycert.trees.kernels.status import FOUND, PAUSED, WORK
from whycert.trees.model.arrays import HIGH, LEAF, LOW, Floats, Goal, Ints, Longs, Trees
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.candidates import (
    NO_FEATURE,
    Candidates,
    clamped,
    cost_and_changes,
    fill_cells,
    is_allowed,
    last_up_to,
)
from whycert.trees.search.workspace import Workspace

# More places in `Greedy.state`. The TABU feature may not move until the goal is met again.
RESTARTS, TABU = SEED + 1, SEED + 2


class Greedy(NamedTuple):
    """Everything that a paused greedy search needs in order to go on."""

    state: Longs
    domains: Ints
    current: Ints
    restart: Ints  # the assignment that each restart perturbs
    found: Ints
    point: Ints  # scratch space, from here on
    swept: Ints  # by feature: the last tree in which it was swept
    gains: Floats  # by candidate and margin: what moving its feature there would add
    margins: Floats  # how far the current assignment is ahead of what the goal needs
    totals: Floats


@subroutine
def _sweep(
    trees: Trees, goal: Goal, candidates: Candidates, walk: Greedy, top: int, leaf: int
) -> None:
    """Add the gains in one tree, now at `leaf`, of moving the feature that node `top` splits.

    They are added as differences between neighbouring candidates, one for each run of equal gains.
    """
    feature, cells, work = trees.nodes[top].feature, candidates.cells, 0
    first, high = walk.domains[feature, LOW], walk.domains[feature, HIGH]
    while first <= high:
        node, last = trees.nodes[top], high if candidates.ordered[feature] else first
        while node.feature != LEAF:
            is_swept, work = node.feature == feature, work + 1
            left = goes_left(trees, node, cells[first] if is_swept else walk.point[node.feature])
            if is_swept and left and candidates.ordered[feature]:
                last = min(last, last_up_to(candidates, feature, node.cut))
            node = trees.nodes[node.left if left else node.right]
        for margin in range(len(goal.losers)):
            before = leaf_margin(trees, goal, leaf, margin)
            gain = leaf_margin(trees, goal, node.leaf, margin) - before
            walk.gains[first, margin] += gain
            if last < high:
                walk.gains[last + 1, margin] -= gain
        first, work = last + 1, work + 4 + len(goal.losers)
    walk.state[WORK] += work


@subroutine
def _score_moves(trees: Trees, goal: Goal, candidates: Candidates, walk: Greedy) -> None:
    """Work out the current margins, and the gains of every move of one feature."""
    domains, point, gains, margins = walk.domains, walk.point, walk.gains, len(goal.losers)
    fill_cells(candidates, walk.current, point)
    for feature, domain in enumerate(domains):
        walk.swept[feature] = -1
        for candidate in range(domain[LOW], domain[HIGH] + 1):
            for margin in range(margins):
                gains[candidate, margin] = 0.0
        walk.state[WORK] += (domain[HIGH] - domain[LOW] + 1) * margins
    for margin, loser in enumerate(goal.losers):
        tie = trees.unit if goal.winner < loser else -trees.unit
        walk.margins[margin] = trees.base[goal.winner] - trees.base[loser] + tie / 2
    for root in trees.roots:
        at, leaf = root, leaf_of(trees, root, point)
        for margin in range(margins):
            walk.margins[margin] += leaf_margin(trees, goal, leaf, margin)
        while trees.nodes[at].feature != LEAF:
            node, feature = trees.nodes[at], trees.nodes[at].feature
            if walk.swept[feature] != root and domains[feature, LOW] < domains[feature, HIGH]:
                walk.swept[feature] = root
                _sweep(trees, goal, candidates, walk, at, leaf)
            at = node.left if goes_left(trees, node, point[feature]) else node.right
    walk.state[WORK] += 2 * len(trees.roots) * trees.depth
    for domain in domains:
        for candidate in range(domain[LOW], domain[HIGH]):
            for margin in range(margins):
                gains[candidate + 1, margin] += gains[candidate, margin]


@inlined
def _deficit_after(walk: Greedy, candidate: int) -> float:
    """What the margins would lack in all, after a move."""
    deficit = 0.0
    for margin in range(len(walk.margins)):
        deficit += max(0.0, -walk.margins[margin] - walk.gains[candidate, margin])
    return deficit


@subroutine
def _linked_range(candidates: Candidates, assignment: Ints, feature: int) -> tuple[float, float]:
    """The values between which a feature keeps its links."""
    least, most = -np.inf, np.inf
    for link in candidates.links:
        if link[0] == feature:
            most = min(most, candidates.values[assignment[link[1]]])
        if link[1] == feature:
            least = max(least, candidates.values[assignment[link[0]]])
    return least, most


@subroutine
def _best_move(
    trees: Trees, candidates: Candidates, walk: Greedy, is_met: bool, limit: float
) -> tuple[int, int]:
    """The feature and candidate to move to next, or NO_FEATURE at a local optimum."""
    costs, values, domains = candidates.costs, candidates.values, walk.domains
    cost, changes = cost_and_changes(candidates, walk.current)
    deficit = _deficit_after(walk, walk.current[0])  # a move that changes nothing
    best_feature, best_candidate, best = NO_FEATURE, 0, 0.0
    for feature, current in enumerate(walk.current):
        is_capped = current == candidates.originals[feature] and changes >= candidates.max_changes
        if is_capped or (feature == walk.state[TABU] and not is_met):
            continue
        least, most = _linked_range(candidates, walk.current, feature)
        noise = 1.0 + random_below(walk.state, 100) / 100 if walk.state[RESTARTS] else 1.0
        for candidate in range(domains[feature, LOW], domains[feature, HIGH] + 1):
            extra, left = costs[candidate] - costs[current], _deficit_after(walk, candidate)
            if is_met:
                score = -extra if left == 0 else 0.0
            elif deficit - left < trees.unit / 4:  # no more than rounding error
                continue
            elif not candidates.additive:
                score = deficit - left
            elif cost + extra <= tuning.GREEDY_DETOUR * limit:
                score = (deficit - left) / max(extra, 1e-3 * cost, 1e-200)  # A move may be free.
            else:
                continue
            if noise * score > best and not (values[candidate] < least or values[candidate] > most):
                best_feature, best_candidate, best = feature, candidate, noise * score
    return best_feature, best_candidate


@subroutine
def _trim_domains(candidates: Candidates, walk: Greedy, limit: float) -> None:
    """Drop the candidates whose own cost reaches the limit, and move the assignment off them."""
    for feature, domain in enumerate(walk.domains):
        cheapest = clamped(walk.domains, feature, candidates.originals[feature])
        while domain[LOW] < cheapest and candidates.costs[domain[LOW]] >= limit:
            domain[LOW] += 1
        while domain[HIGH] > cheapest and candidates.costs[domain[HIGH]] >= limit:
            domain[HIGH] -= 1
        walk.current[feature] = clamped(walk.domains, feature, walk.current[feature])


@subroutine
def _perturb(candidates: Candidates, walk: Greedy) -> None:
    """Restart with one to three random moves. Three in four undo a change, wholly or in part."""
    current, state = walk.current, walk.state
    copy_words(walk.restart, current)
    for _ in range(1 + random_below(state, 3)):
        changes = cost_and_changes(candidates, current)[1]
        if changes and random_below(state, 4):
            feature, rank = -1, random_below(state, changes)
            while rank >= 0:
                feature += 1
                rank -= current[feature] != candidates.originals[feature]
            low = candidates.originals[feature]
            high = current[feature] if random_below(state, 2) else low
        else:
            feature = random_below(state, len(current))
            low, high = walk.domains[feature, LOW], walk.domains[feature, HIGH]
        current[feature] = min(low, high) + random_below(state, abs(high - low) + 1)
        state[TABU] = feature
    state[RESTARTS] += 1


@kernel
def _walk(
    trees: Trees, goal: Goal, candidates: Candidates, limit: float, walk: Greedy, pause_at: int
) -> int:
    """Move until a local optimum has FOUND an assignment under the limit, or until the pause."""
    current, improved = walk.current, False
    while walk.state[WORK] < pause_at:
        _score_moves(trees, goal, candidates, walk)
        seems_met = _deficit_after(walk, current[0]) == 0
        is_met = seems_met and meets(trees, goal, walk.point, walk.totals)
        cost, _ = cost_and_changes(candidates, current)
        if is_met and cost < tuning.GREEDY_RESTART * limit and is_allowed(candidates, current):
            copy_words(current, walk.restart)
            if cost <= limit and (improved or cost < limit):
                copy_words(current, walk.found)
                improved, limit = True, cost
        feature, candidate = _best_move(trees, candidates, walk, is_met, limit)
        if feature != NO_FEATURE:
            current[feature] = candidate
            continue
        _perturb(candidates, walk)
        _trim_domains(candidates, walk, limit)
        if improved:
            break
    return FOUND if improved else PAUSED


@kernel
def undo_needless_changes(
    trees: Trees, goal: Goal, candidates: Candidates, solution: Ints, point: Ints, totals: Floats
) -> None:
    """Undo a solution's changes, one at a time, until it needs each. The rest is scratch space."""
    fill_cells(candidates, solution, point)
    feature, needed = 0, 0  # how many features in a row have had to stay as they are
    while needed < len(solution):
        changed, original = solution[feature], candidates.originals[feature]
        if changed != original:
            solution[feature], point[feature] = original, candidates.cells[original]
            if is_allowed(candidates, solution) and meets(trees, goal, point, totals):
                needed = 0
            else:
                solution[feature], point[feature] = changed, candidates.cells[changed]
        feature, needed = (feature + 1) % len(solution), needed + 1


class GreedySearch:
    """The greedy search for one goal."""

    def __init__(self, trees: Trees, candidates: Candidates, goal: Goal) -> None:
        self._given, margins = (trees, goal, candidates), len(goal.losers)
        current, restart, found, point, swept = np.empty((5, len(candidates.domains)), np.int32)
        self._walk = Greedy(
            *(np.zeros(TABU + 1, np.int64), np.empty_like(candidates.domains)),
            *(current, restart, found, point, swept),
            gains=np.empty((len(candidates.costs), margins)),
            margins=np.empty(margins),
            totals=np.empty(len(trees.base)),
        )
        self._walk.state[SEED] = 1
        self.start(candidates.domains, candidates.originals)

    def start(self, domains: Ints, assignment: Ints) -> None:
        """Start again from an assignment in some domains."""
        walk = self._walk
        walk.domains[:], walk.current[:], walk.restart[:] = domains, assignment, assignment
        walk.state[TABU] = NO_FEATURE

    def advance(self, limit: float, work: int, budget: Budget) -> Ints | None:
        """Do up to so much more work, and return a solution under the limit if one turns up."""
        call = partial(_walk, *self._given, limit)
        status = Workspace(self._walk).run(call, min(work, budget.left), budget)
        return self._walk.found.copy() if status == FOUND else None
