"""Depth-first branch and bound, in rounds whose limit on cost rises as in iterative deepening.

Invariant: that of `stack.py`. So a round that empties its stack proves its limit a lower bound.
"""

import math
from functools import partial

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import fill_totals, meets
from whycert.trees.kernels.boxes import copy_columns, copy_first, copy_words
from whycert.trees.kernels.status import (
    FOUND,
    NEEDS_LEVELS,
    NEEDS_NODES,
    OPEN,
    PAUSED,
    REFUTED,
    WORK,
)
from whycert.trees.model.arrays import HIGH, LOW, Goal, Ints, Trees
from whycert.trees.search import workspace
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.branching import NO_BRANCH, first_split, most_fractional, near_tie
from whycert.trees.search.nearest.candidates import (
    NO_FEATURE,
    ROUNDING,
    Candidates,
    cost_and_changes,
    fill_cells,
)
from whycert.trees.search.nearest.dual import Dual, dual_for
from whycert.trees.search.nearest.lagrangian import fix_candidates, fix_leaves
from whycert.trees.search.nearest.literals import index_literals
from whycert.trees.search.nearest.propagation import deficit_of, propagate
from whycert.trees.search.nearest.rounding import shrink_greatest
from whycert.trees.search.nearest.stack import (
    BOUNDED,
    BRANCHED,
    COST,
    FOREST,
    HEADROOM,
    PROPAGATED,
    ROOT,
    CostStack,
    StackSizes,
    spare_stacks,
    take_stack,
)
from whycert.trees.search.nearest.subgradient import minimise_bound


@inlined
def _start_round(candidates: Candidates, stack: CostStack) -> None:
    """Raise the limit, and put the whole question back on the stack."""
    current, growth, dearest = stack.round, tuning.GROWTH[stack.round.stage], 0.0
    for domain in candidates.domains:
        dearest += max(candidates.costs[domain[LOW]], candidates.costs[domain[HIGH]])
    limit = max(current.limit * growth, current.frontier * tuning.GROWTH[BRANCHED])
    # The last round is the hardest, so never run one that falls just short of it.
    is_last = limit * math.sqrt(growth) > min(current.ceiling, dearest)
    current.limit = current.ceiling if is_last else limit
    current.top, current.source, current.stage = ROOT, FOREST, PROPAGATED
    copy_columns(stack.domains[FOREST], stack.domains[ROOT], 2)


@inlined
def _lower_limit(stack: CostStack, bound: float) -> bool:
    """Lower the limit of a round that has yet to branch, if that looks like much easier progress.

    The cost multiplier is the slope of the bound against the limit, so it predicts the limit that
    the dual alone would refute. The limit falls to a little above that, but by half at most.
    """
    limit, own = stack.round.limit, stack.multipliers[ROOT]
    refutable = max(limit - bound / own[COST] * own[HEADROOM], limit / 4)
    lower = max(tuning.LOWERING_MARGIN * refutable, limit / 2)
    is_progress = refutable > tuning.LOWERING_PROGRESS * stack.round.lower_bound
    if is_progress and tuning.LOWERING_MARGIN * lower < limit:
        stack.round.limit = lower
    return bool(stack.round.limit < limit)


@subroutine
def _accept_trial(trees: Trees, goal: Goal, candidates: Candidates, stack: CostStack) -> bool:
    """Whether the allowed `trial` assignment is a solution. If so, it lowers the ceiling."""
    cost = cost_and_changes(candidates, stack.trial)[0]
    fill_cells(candidates, stack.trial, stack.point)
    stack.state[WORK] += len(trees.roots) * (trees.depth + len(trees.base)) // 4
    if cost < stack.round.limit and meets(trees, goal, stack.point, stack.totals):
        copy_words(stack.trial, stack.solution)
        # Under its cost however that is summed, yet above what `Candidates.limit_under` gives
        stack.round.limit = stack.round.ceiling = cost * (1 - ROUNDING / 2 * candidates.additive)
        return True
    return False


@inlined
def _headroom(candidates: Candidates, stack: CostStack) -> float:
    """What a solution may cost beyond the cheapest assignment, if costs add up."""
    if not candidates.additive:
        return np.inf  # Propagation alone enforces a limit on the greatest cost.
    headroom: float = stack.round.limit - cost_and_changes(candidates, stack.cheapest)[0]
    # A whole cost under the limit is at most ceil - 1. The rest keeps this divisor above 0.
    return np.ceil(headroom) - 0.999 if candidates.integral else headroom


@inlined
def _push(stack: CostStack, feature: int, cut: int, below_first: bool) -> None:
    """Give one side of a cut to a new top level. The old top keeps the other side for later."""
    level = stack.round.top
    copy_columns(stack.domains[level], stack.domains[level + 1], 2)
    copy_first(stack.multipliers[level], stack.multipliers[level + 1], stack.multipliers.shape[1])
    stack.domains[level + below_first, feature, HIGH] = cut
    stack.domains[level + 1 - below_first, feature, LOW] = cut + 1
    stack.round.top, stack.round.stage = level + 1, BRANCHED


@subroutine
def _process(trees: Trees, goal: Goal, candidates: Candidates, stack: CostStack, dual: Dual) -> int:
    """Bound the top level, once it is propagated, and branch on it unless the bound narrows it.

    Returns REFUTED if it holds no solution, FOUND, or OPEN.
    """
    current, level = stack.round, stack.round.top
    deficit = deficit_of(trees, candidates, stack, level, stack.cheapest)
    if deficit == 0:
        copy_words(stack.cheapest, stack.trial)
        if _accept_trial(trees, goal, candidates, stack):
            current.top = current.source = level - 1  # Nothing else in it is cheaper.
            return FOUND
    size = stack.starts[level, len(goal.losers)] - stack.starts[level, 0]
    feature, cut, below_first = NO_BRANCH
    if size == 0:
        feature, cut, below_first = near_tie(trees, goal, candidates, stack, level)
        if feature == NO_FEATURE:
            return REFUTED
    elif size <= len(dual.nodes):
        current.stage, headroom = max(current.stage, BOUNDED), _headroom(candidates, stack)
        index_literals(trees, candidates, stack, dual, level, headroom)
        bound, is_promising = minimise_bound(trees, candidates, stack, dual, headroom, deficit + 1)
        if bound < 0:
            return REFUTED
        fix_leaves(stack, dual, level, bound)
        narrowed = fix_candidates(stack, dual, level, bound)
        if is_promising and not candidates.additive:
            shrink_greatest(trees, candidates, stack)
        if is_promising and _accept_trial(trees, goal, candidates, stack):
            return FOUND
        may_lower = current.stage == BOUNDED and size > tuning.LOWERING_NODES
        if may_lower and headroom < np.inf and _lower_limit(stack, bound):
            return OPEN
        feature, cut, below_first = most_fractional(candidates, dual, stack.domains[level])
        if narrowed and feature == NO_FEATURE:
            return OPEN
    if feature == NO_FEATURE:
        feature, cut, below_first = first_split(trees, candidates, stack, level)
    _push(stack, feature, cut, below_first)
    return OPEN


@kernel
def _search(
    trees: Trees,
    goal: Goal,
    candidates: Candidates,
    stack: CostStack,
    dual: Dual,
    until_solution: bool,
    until_branching: bool,
    pause_at: int,
) -> int:
    """Run rounds until they have REFUTED all that cost less than the ceiling.

    If asked, it also pauses when it has FOUND a solution, and with OPEN when a round first has to
    branch. Another call carries on.
    """
    current = stack.round
    while True:
        current.limit = min(current.limit, current.ceiling)
        level, stage = current.top, current.stage
        if level < ROOT:
            current.lower_bound = max(current.lower_bound, current.limit)
            if current.limit == current.ceiling:
                return REFUTED
            _start_round(candidates, stack)
            continue
        if stack.state[WORK] >= pause_at:
            return PAUSED
        if level + 1 == len(stack.domains):
            return NEEDS_LEVELS
        status = propagate(trees, goal, candidates, stack)
        if status == OPEN:
            current.source = level
            status = _process(trees, goal, candidates, stack, dual)
        if status == REFUTED:
            current.top = current.source = level - 1
        elif status == NEEDS_NODES or (status == FOUND and until_solution):
            return status
        elif until_branching and current.stage == BRANCHED and stage != BRANCHED:
            return OPEN


class BranchAndBound:
    """The complete search for one goal.

    Several losers are lazy constraints. It starts with one, since what refutes that refutes the
    goal, and adds another whenever it finds an assignment that fails to beat it.

    A `Dual` holds nothing between calls, so searches on the same candidates may share `duals`.
    """

    def __init__(
        self, trees: Trees, candidates: Candidates, goal: Goal, duals: dict[int, Dual] | None = None
    ) -> None:
        self._trees, self._candidates, self._goal = trees, candidates, goal
        self._duals = {} if duals is None else duals  # by number of margins
        self._impose(goal.losers[:1])
        self.start(candidates.domains)

    def start(self, domains: Ints, limit: float = math.inf, lower_bound: float = 0.0) -> None:
        """Start again on some domains, with a round under a limit, and given a lower bound."""
        stack, current = self._workspace.arrays, self._workspace.arrays.round
        stack.domains[FOREST : ROOT + 1] = domains
        current["top"], current["source"], current["stage"] = ROOT, FOREST, PROPAGATED
        self.limit = current["limit"] = limit  # of the latest round
        self.lower_bound = current["lower_bound"] = lower_bound  # on meeting the goal there
        self.finished = False  # whether it has refuted all under its last ceiling and solution

    def advance(
        self, ceiling: float, work: int, budget: Budget, *, until_branching: bool = False
    ) -> Ints | None:
        """Do about so much more work, and return the cheapest solution that it finds, if any.

        Only those under the ceiling count. With none, it returns at the first solution.
        """
        until = budget.left - work
        while True:
            is_partial = len(self._imposed.losers) < len(self._goal.losers)
            call = partial(self._call, is_partial or ceiling == math.inf, until_branching)
            self._workspace.arrays.round["ceiling"] = ceiling
            self.finished = self._workspace.run(call, budget.left - until, budget) == REFUTED
            stack = self._workspace.arrays
            self.limit, self.lower_bound, lowered = stack.round.item()[:3]
            if lowered == ceiling:
                return None
            if not (is_partial and self._add_violated_loser(stack.solution)):
                return stack.solution.copy()

    def release(self) -> None:
        """Leave its stack to a later search. It cannot go on after this."""
        sizes, stack = self._taken
        del self._taken, self._workspace
        spare_stacks(sizes).append(stack)

    def _call(
        self, until_solution: bool, until_branching: bool, stack: CostStack, pause_at: int
    ) -> int:
        trees, candidates, margins = self._trees, self._candidates, len(self._imposed.losers)
        dual, room = self._duals.get(margins), min(len(stack.nodes), tuning.MOST_DUAL_NODES)
        if dual is None or len(dual.nodes) < room:
            dual = self._duals[margins] = dual_for(trees, candidates, margins, room)
        given = trees, self._imposed, candidates, stack, dual
        return _search(*given, until_solution, until_branching, pause_at)

    def _add_violated_loser(self, assignment: Ints) -> bool:
        """Start again with one more loser, if the winner fails to beat any. Return whether so."""
        winner, losers = self._goal
        totals = np.empty((1, len(self._trees.base)))
        fill_totals(self._trees, self._candidates.cells[assignment][None, :], totals)
        first = max(sorted([winner, *losers.tolist()]), key=totals[0].item)  # the earliest of a tie
        if first == winner:
            return False
        domains = self._workspace.arrays.domains[FOREST]
        self._impose(np.append(self._imposed.losers, np.int32(first)))
        self.start(domains, max(self.limit, self.lower_bound, tuning.FIRST_LIMIT), self.lower_bound)
        return True

    def _impose(self, losers: Ints) -> None:
        trees, room = self._trees, (tuning.FIRST_NODES, workspace.FIRST_LEVELS)
        forest = trees.depth, trees.set_starts.item(-1), len(trees.base)
        sizes = StackSizes(*forest, len(self._candidates.domains), len(losers), *room)
        self._taken = sizes, (stack := take_stack(sizes))
        self._imposed = Goal(self._goal.winner, losers)
        by_level = "domains", "starts", "slack", "multipliers"
        self._workspace = workspace.Workspace(stack, by_node=["nodes"], by_level=by_level)
