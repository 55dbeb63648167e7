"""Branch and bound on a menu, in rounds: each finds a choice under a limit, or proves a bound."""

import math

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import NO_SPLIT, meets, undecided_split
from whycert.trees.kernels.boxes import copy_first, copy_words
from whycert.trees.model.arrays import HIGH, LOW, Goal, Ints, Trees
from whycert.trees.search.nearest.candidates import Candidates, fill_box, fill_cells, price
from whycert.trees.search.nearest.lagrangian import bar_losers
from whycert.trees.search.nearest.literals import Ledger, enter_nodes, hand_out_slots, link_slots
from whycert.trees.search.nearest.propagation import (
    DEAREST,
    FOREST,
    FRONTIER,
    IS_READY,
    LIMIT,
    NO_OPTION,
    NO_ROOM,
    OPEN,
    PROVED,
    RATE,
    REFUTED,
    SOURCE,
    SPARE,
    STAGE,
    TOP,
    WEIGHTS,
    WORK,
    Quest,
    force,
    get_ready,
    prune,
    scan,
    shortfall,
    sides,
)
from whycert.trees.search.nearest.subgradient import choose_cut, haggle

FOUND, EXHAUSTED, PAUSED, BRANCHING, NEEDS_NODES, NEEDS_LEVELS = range(6)
PRUNED, PRICED, BRANCHED = range(3)  # how far a round has had to go
_GROWTH = (3.0, 1.6, 1.3)  # of the limit, after a round that went so far
_SMALL_FRAME = 1000  # nodes: too few for the limit to be worth lowering


@inlined
def _copy_span(source: Ints, target: Ints) -> None:
    for feature in range(len(source)):
        target[feature, LOW], target[feature, HIGH] = source[feature, LOW], source[feature, HIGH]


@inlined
def _start_round(quest: Quest, ceiling: float) -> None:
    state, marks = quest.state, quest.marks
    growth = _GROWTH[state[STAGE]]
    limit = max(marks[LIMIT], marks[FRONTIER]) * growth
    # The last round is the dearest, so never take one that falls just short of it.
    marks[LIMIT] = ceiling if limit * math.sqrt(growth) > min(ceiling, marks[DEAREST]) else limit
    _copy_span(quest.spans[FOREST], quest.spans[1])
    state[TOP], state[SOURCE], state[STAGE] = 1, FOREST, PRUNED


@inlined
def _backs_down(quest: Quest, most: float) -> bool:
    """Lower the limit of a round that has yet to branch, if its prices show it to be too high."""
    limit, rates = quest.marks[LIMIT], quest.rates[1]
    refutable = max(limit - most / rates[RATE] * rates[SPARE], limit / 4)
    lower = max(1.1 * refutable, limit / 2)
    if refutable > 1.15 * quest.marks[PROVED] and 1.1 * lower < limit:
        quest.marks[LIMIT] = lower
    return bool(quest.marks[LIMIT] < limit)


@subroutine
def _is_found(trees: Trees, goal: Goal, candidates: Candidates, quest: Quest) -> bool:
    """Whether the quest's choice meets the goal under the limit, which then falls to its cost."""
    cost = price(candidates, quest.choice)[0]
    fill_cells(candidates, quest.choice, quest.point)
    quest.state[WORK] += len(trees.roots) * (trees.depth + len(trees.base)) // 4
    if cost < quest.marks[LIMIT] and meets(trees, goal, quest.point, quest.sums):
        quest.marks[LIMIT] = cost
        return True
    return False


@inlined
def _divide(quest: Quest, level: int, feature: int, cut: int, left_first: bool) -> None:
    """Give one side of a cut to the next level. This level keeps the other for later."""
    _copy_span(quest.spans[level], quest.spans[level + 1])
    copy_first(quest.rates[level], quest.rates[level + 1], quest.rates.shape[1])
    quest.spans[level + left_first, feature, HIGH] = cut
    quest.spans[level + 1 - left_first, feature, LOW] = cut + 1
    quest.state[TOP], quest.state[SOURCE] = level + 1, level


@kernel
def seek(
    trees: Trees,
    goal: Goal,
    candidates: Candidates,
    quest: Quest,
    ledger: Ledger,
    ceiling: float,
    work: int,
) -> int:
    """Search for a choice that meets the goal, in rounds whose limit on cost rises to `ceiling`.

    The spans of levels 1 to TOP hold every such choice under the limit that has not been ruled out.
    After FOUND, the quest's `choice` is one. BRANCHING is a pause as a round first has to branch.
    Another call carries on, and counts its WORK from 0.
    """
    state, marks, margins = quest.state, quest.marks, len(goal.losers)
    state[WORK] = 0
    if not state[IS_READY]:
        get_ready(trees, goal, candidates, quest)
    while True:
        limit = marks[LIMIT] = min(marks[LIMIT], ceiling)
        level, source = state[TOP], state[SOURCE]
        if level == 0:
            marks[PROVED] = max(marks[PROVED], limit)
            if limit == ceiling:
                return EXHAUSTED
            _start_round(quest, ceiling)
            continue
        if state[WORK] >= work:
            return PAUSED
        if level + 1 == len(quest.spans):
            return NEEDS_LEVELS
        if source == FOREST:
            marks[FRONTIER] = quest.rates[level, SPARE] = 0.0
            for margin in range(margins):
                quest.rates[level, WEIGHTS + margin] = 1 / margins
        elif source != level:
            start, end = quest.starts[source, 0], quest.starts[source, margins]
            if end + (end - start) > len(quest.nodes):
                return NEEDS_NODES

        status, narrowed = OPEN, True
        while status == OPEN and narrowed:
            status, source = prune(trees, goal, candidates, quest, source, level, limit), level
            if status == OPEN:
                status, narrowed = force(candidates, quest, level)
        if status == NO_ROOM:
            return NEEDS_NODES
        state[TOP] = state[SOURCE] = level - 1
        if status == REFUTED:
            continue
        lack = shortfall(trees, candidates, quest, level, quest.anchor)
        if lack == 0:
            copy_words(quest.anchor, quest.choice)
            if _is_found(trees, goal, candidates, quest):
                return FOUND  # Nothing else in this span is cheaper.

        domains, start = quest.spans[level], quest.starts[level, 0]
        size, cut, toll = quest.starts[level, margins] - start, NO_OPTION, NO_OPTION
        if 0 < size <= len(ledger.entries):
            state[STAGE] = max(state[STAGE], PRICED)
            spare = limit - price(candidates, quest.anchor)[0] if candidates.additive else np.inf
            spare = np.ceil(spare) - 0.999 if candidates.whole else spare
            enter_nodes(trees, candidates, quest, ledger, level)
            hand_out_slots(quest, ledger, level)
            link_slots(candidates, quest, ledger, spare)
            most, is_hopeful = haggle(trees, candidates, quest, ledger, level, spare, lack + 1.0)
            if most < 0:
                continue
            narrowed = bar_losers(quest, ledger, level, most)
            feature, cut, left_first = choose_cut(candidates, ledger, domains)
            state[TOP] = state[SOURCE] = level
            if is_hopeful and _is_found(trees, goal, candidates, quest):
                return FOUND
            may_back_down = state[STAGE] == PRICED and size > _SMALL_FRAME and spare < np.inf
            if (may_back_down and _backs_down(quest, most)) or (narrowed and cut == NO_OPTION):
                continue
        if size == 0:  # The margins are constant here, and within rounding of zero.
            fill_box(trees, candidates, domains, quest.box)
            at, visits = undecided_split(trees, goal, quest.box, quest.pending)
            state[WORK] += visits
            if at == NO_SPLIT:
                continue
            feature = trees.nodes[at].feature
            toll = scan(trees, candidates, domains, trees.nodes[at], quest.anchor[feature])[1]
        elif cut == NO_OPTION:
            feature = quest.nodes[start].feature
            toll = sides(trees, candidates, domains, quest.nodes[start], quest.anchor[feature])[1]
        if toll != NO_OPTION:  # Part the toll from the anchor, and pay it first.
            left_first = toll < quest.anchor[feature]
            cut = toll if left_first else toll - 1
        _divide(quest, level, feature, cut, left_first)
        if state[STAGE] != BRANCHED:
            state[STAGE] = BRANCHED
            return BRANCHING
