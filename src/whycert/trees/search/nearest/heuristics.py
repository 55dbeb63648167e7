"""Iterated greedy search: a quick way to find a cheap choice that meets a goal. It proves nothing.

While the goal is unmet, it takes the move that gains most for its cost. Once it is met, it takes
the move that saves most and keeps it met. When neither exists, it undoes part of a good choice.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import leaf_of, meets
from whycert.trees.kernels.boxes import copy_words, goes_left
from whycert.trees.kernels.random import random_below
from whycert.trees.kernels.status import WORK
from whycert.trees.model.arrays import HIGH, LEAF, LOW, Floats, Goal, Ints, Longs, Trees
from whycert.trees.search.nearest.candidates import (
    Candidates,
    clamped,
    fill_cells,
    is_allowed,
    last_up_to,
    price,
)

ROUNDS, BARRED = 2, 3  # places in Walk.state, beside WORK and SEED
NO_FEATURE = -1
_DETOUR = 1.5  # a walk may pass through choices that cost this many times the limit
_GOOD = 1.05  # and start its next round from one that costs this many times


class Walk(NamedTuple):
    """Everything that a paused greedy search needs in order to go on."""

    choice: Ints
    base: Ints  # the choice that each round starts from
    found: Ints
    domains: Ints
    state: Longs
    point: Ints  # scratch space, from here on
    swept: Ints  # by feature: the last tree in which it was swept
    gains: Floats  # by option and margin: what moving there adds, as steps from the option before
    leads: Floats  # by margin: how far the choice is ahead of what the goal needs
    sums: Floats


@inlined
def _lead(trees: Trees, goal: Goal, leaf: int, margin: int) -> float:
    return trees.scores[leaf, goal.winner] - trees.scores[leaf, goal.losers[margin]]  # type: ignore[no-any-return]


@subroutine
def _sweep(
    trees: Trees, goal: Goal, candidates: Candidates, walk: Walk, top: int, leaf: int
) -> None:
    """Add to the gains what moving the feature of node `top` does to a tree now at `leaf`."""
    feature, work = trees.nodes[top].feature, 0
    first, high = walk.domains[feature, LOW], walk.domains[feature, HIGH]
    while first <= high:
        node, last = trees.nodes[top], high if candidates.ordered[feature] else first
        while node.feature != LEAF:
            work += 1
            swept = node.feature == feature
            left = goes_left(
                trees, node, candidates.cells[first] if swept else walk.point[node.feature]
            )
            if swept and left and candidates.ordered[feature]:
                last = min(last, last_up_to(candidates, feature, node.cut))
            node = trees.nodes[node.left if left else node.right]
        for margin in range(len(goal.losers)):
            gain = _lead(trees, goal, node.leaf, margin) - _lead(trees, goal, leaf, margin)
            walk.gains[first, margin] += gain
            if last < high:
                walk.gains[last + 1, margin] -= gain
        first, work = last + 1, work + 4 + len(goal.losers)
    walk.state[WORK] += work


@subroutine
def _survey(trees: Trees, goal: Goal, candidates: Candidates, walk: Walk) -> None:
    """Work out the choice's leads, and the gains of every move of one feature."""
    domains, point, gains, margins = walk.domains, walk.point, walk.gains, len(goal.losers)
    fill_cells(candidates, walk.choice, point)
    for feature in range(len(point)):
        walk.swept[feature] = -1
        for option in range(domains[feature, LOW], domains[feature, HIGH] + 1):
            for margin in range(margins):
                gains[option, margin] = 0.0
        walk.state[WORK] += (domains[feature, HIGH] - domains[feature, LOW] + 1) * margins
    for margin, loser in enumerate(goal.losers):
        tie = trees.unit if goal.winner < loser else -trees.unit
        walk.leads[margin] = trees.base[goal.winner] - trees.base[loser] + tie / 2
    for root in trees.roots:
        leaf = leaf_of(trees, root, point)
        for margin in range(margins):
            walk.leads[margin] += _lead(trees, goal, leaf, margin)
        at = root
        while trees.nodes[at].feature != LEAF:
            node = trees.nodes[at]
            feature = node.feature
            if walk.swept[feature] != root and domains[feature, LOW] < domains[feature, HIGH]:
                walk.swept[feature] = root
                _sweep(trees, goal, candidates, walk, at, leaf)
            at = node.left if goes_left(trees, node, point[feature]) else node.right
    walk.state[WORK] += 2 * len(trees.roots) * trees.depth
    for feature in range(len(point)):
        for option in range(domains[feature, LOW], domains[feature, HIGH]):
            for margin in range(margins):
                gains[option + 1, margin] += gains[option, margin]


@inlined
def _shortfall(walk: Walk, option: int) -> float:
    """What the goal would lack after a move."""
    short = 0.0
    for margin in range(len(walk.leads)):
        short += max(0.0, -walk.leads[margin] - walk.gains[option, margin])
    return short


@subroutine
def _room(candidates: Candidates, choice: Ints, feature: int) -> tuple[float, float]:
    """The values between which a feature keeps its links."""
    least, most = -np.inf, np.inf
    for link in range(len(candidates.links)):
        if candidates.links[link, 0] == feature:
            most = min(most, candidates.values[choice[candidates.links[link, 1]]])
        if candidates.links[link, 1] == feature:
            least = max(least, candidates.values[choice[candidates.links[link, 0]]])
    return least, most


@subroutine
def _best_move(
    trees: Trees, candidates: Candidates, walk: Walk, met: bool, limit: float
) -> tuple[int, int]:
    """The feature and option to move to next, or NO_FEATURE."""
    choice, domains = walk.choice, walk.domains
    cost, changes = price(candidates, choice)
    short = _shortfall(walk, choice[0])
    chosen, chosen_option, best = NO_FEATURE, 0, 0.0
    for feature, current in enumerate(choice):
        is_capped = current == candidates.originals[feature] and changes >= candidates.max_changes
        if is_capped or (feature == walk.state[BARRED] and not met):
            continue
        least, most = _room(candidates, choice, feature)
        luck = 1.0 + random_below(walk.state, 100) / 100 if walk.state[ROUNDS] else 1.0
        for option in range(domains[feature, LOW], domains[feature, HIGH] + 1):
            extra, left_short = (
                candidates.costs[option] - candidates.costs[current],
                _shortfall(walk, option),
            )
            if met:
                worth = -extra if left_short == 0 else 0.0
            elif short - left_short < trees.unit / 4:
                continue
            elif not candidates.additive:
                worth = short - left_short
            elif cost + extra <= _DETOUR * limit:
                worth = (short - left_short) / max(extra, 1e-3 * cost, 1e-200)
            else:
                continue
            if luck * worth > best and not (
                candidates.values[option] < least or candidates.values[option] > most
            ):
                chosen, chosen_option, best = feature, option, luck * worth
    return chosen, chosen_option


@subroutine
def _keep_below(candidates: Candidates, walk: Walk, limit: float) -> None:
    """Drop the options that reach the limit alone, and move the choice off them."""
    domains = walk.domains
    for feature, home in enumerate(candidates.originals):
        anchor = clamped(domains, feature, home)
        while domains[feature, LOW] < anchor and candidates.costs[domains[feature, LOW]] >= limit:
            domains[feature, LOW] += 1
        while domains[feature, HIGH] > anchor and candidates.costs[domains[feature, HIGH]] >= limit:
            domains[feature, HIGH] -= 1
        walk.choice[feature] = clamped(domains, feature, walk.choice[feature])


@subroutine
def _kick(candidates: Candidates, walk: Walk) -> None:
    """Undo some of the base's changes, or make a new one. The last feature moved is then barred."""
    choice, state = walk.choice, walk.state
    copy_words(walk.base, choice)
    state[BARRED] = NO_FEATURE
    for _ in range(1 + random_below(state, 3)):
        changes = price(candidates, choice)[1]
        if changes and random_below(state, 4):
            feature, rank = -1, random_below(state, changes)
            while rank >= 0:
                feature += 1
                rank -= choice[feature] != candidates.originals[feature]
            low, high = candidates.originals[feature], choice[feature]
            high = high if random_below(state, 2) else low
        else:
            feature = random_below(state, len(choice))
            low, high = walk.domains[feature, LOW], walk.domains[feature, HIGH]
        choice[feature] = min(low, high) + random_below(state, abs(high - low) + 1)
        state[BARRED] = feature


@kernel
def wander(
    trees: Trees, goal: Goal, candidates: Candidates, walk: Walk, limit: float, most_work: int
) -> bool:
    """Walk until a round ends having `found` a choice under `limit`, or the work runs out.

    Returns whether it found one.
    """
    state, choice, improved = walk.state, walk.choice, False
    while state[WORK] < most_work:
        _survey(trees, goal, candidates, walk)
        met = _shortfall(walk, choice[0]) == 0 and meets(trees, goal, walk.point, walk.sums)
        cost, _ = price(candidates, choice)
        if met and cost < _GOOD * limit and is_allowed(candidates, choice):
            copy_words(choice, walk.base)
            if cost <= limit and (improved or cost < limit):
                copy_words(choice, walk.found)
                improved, limit = True, cost
        feature, option = _best_move(trees, candidates, walk, met, limit)
        if feature != NO_FEATURE:
            choice[feature] = option
            continue
        state[ROUNDS] += 1
        _kick(candidates, walk)
        _keep_below(candidates, walk, limit)
        if improved:
            break
    return improved
