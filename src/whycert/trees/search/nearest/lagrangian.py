"""The Lagrangian bound on a subproblem's margins, and reduced-cost fixing.

Two kinds of constraint are relaxed: that the features satisfy the literals of each subtree's leaf,
and that their costs fit in the headroom. Each subtree then takes its best leaf alone, less the
multipliers of the literals that the leaf implies. Each feature takes its best interval alone. That
is worth the subtrees that it chooses, plus the multipliers of the literals that hold there, less
the cost multiplier times its cost. So a tree that splits on just one feature is not relaxed at all.

Invariant: a solution meets both kinds, so any multipliers of 0 or more give a bound on the weighted
sum of its margins, which is itself at least 0. A bound below 0 refutes the subproblem.
"""

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.status import WORK
from whycert.trees.model.arrays import HIGH, LOW
from whycert.trees.search.nearest.dual import ABOVE, BELOW, NO_VAR, Dual
from whycert.trees.search.nearest.stack import COST, EXCLUDED, MARGINS, CostStack

_SAFETY = 1e-8  # of the terms' magnitude: more than rounding can do to a sum of millions


@subroutine
def weigh_leaves(stack: CostStack, dual: Dual, level: int) -> None:
    """Set each leaf's value from its loss and its margin's weight."""
    starts = stack.starts[level]
    for margin, weight in enumerate(stack.multipliers[level, MARGINS:]):
        for entry in dual.nodes[starts[margin] - starts[0] : starts[margin + 1] - starts[0]]:
            entry.reduced = -weight * entry.loss
    stack.state[WORK] += (dual.counts.splits + dual.counts.tops) // 3


@inlined
def _penalty(dual: Dual, side: int, var: int, last: int) -> float:
    """The multipliers that a literal implies, less those that the path to it already does."""
    return dual.cumulative[side, var] - dual.cumulative[side, last]  # type: ignore[no-any-return]


@inlined
def _solve_subtrees(dual: Dual) -> tuple[float, float]:
    """Find each subtree's best leaf from the bottom up, and set the variables' gains.

    Returns the total value of the subtrees and stumps below every cut, and the size of all values.
    """
    entries, sums, implied, stop = dual.nodes, dual.cumulative, dual.implied, dual.counts.vars
    for var in range(NO_VAR + 1, stop):
        up, down = np.uint64(var), np.uint64(stop - var)
        sums[ABOVE, up] = dual.multipliers[ABOVE, up] + sums[ABOVE, implied[ABOVE, up]]
        sums[BELOW, down] = dual.multipliers[BELOW, down] + sums[BELOW, implied[BELOW, down]]
        dual.gains[up] = dual.fixed_gains[up]
    for split in range(dual.counts.splits - 1, -1, -1):
        entry = entries[dual.splits[np.uint64(split)]]
        below = entries[entry.below].reduced - _penalty(dual, BELOW, entry.var, entry.last_below)
        above = entries[entry.above].reduced - _penalty(dual, ABOVE, entry.var, entry.last_above)
        entry.reduced, entry.takes_above = above if above > below else below, above > below
    lowest, size, dual.gains[NO_VAR] = -dual.counts.stumps_loss, dual.counts.stumps_size, 0.0
    for subtree in dual.subtrees[: dual.counts.subtrees]:
        value = entries[subtree.root].reduced
        value -= sums[BELOW, subtree.below] + sums[ABOVE, subtree.above]
        dual.gains[subtree.above] += value
        dual.gains[subtree.below] -= value
        lowest, size = lowest + value * (subtree.above == NO_VAR), size + abs(value)
    return lowest, size


@subroutine
def lagrangian_bound(stack: CostStack, dual: Dual, level: int) -> tuple[float, float]:
    """Solve the relaxation. Return the bound, and the share of the headroom that it uses."""
    cost_multiplier = constant = stack.multipliers[level, COST]
    for margin, slack in enumerate(dual.slack):
        constant += stack.multipliers[level, MARGINS + margin] * slack
    tree_terms, size = _solve_subtrees(dual)
    feature_terms, used, magnitude = 0.0, 0.0, constant + 2 * size
    for block in dual.blocks[: dual.counts.blocks]:
        # Going up past a cut gains its ABOVE multiplier, and loses its BELOW one.
        lost = gained = 0.0
        best, chosen = -cost_multiplier * block.cost, block.first
        for var in range(block.first, block.stop):
            lost += dual.multipliers[BELOW, var]
            gained += dual.multipliers[ABOVE, var] + dual.gains[var]
            value = gained - lost - cost_multiplier * dual.costs[var]
            chosen = np.uint32(var + 1) if value > best else chosen
            best = value if value > best else best
        block.best, block.chosen = best, chosen
        feature_terms, magnitude = feature_terms + best + lost, magnitude + lost + abs(gained)
        used += block.cost if chosen == block.first else dual.costs[chosen - 1]
    stack.state[WORK] += (dual.counts.splits + dual.counts.vars + dual.counts.subtrees) // 2 + 16
    return constant + tree_terms + feature_terms + _SAFETY * magnitude, used


@subroutine
def fix_leaves(stack: CostStack, dual: Dual, level: int, bound: float) -> None:
    """Exclude each node whose reduced cost exceeds the bound that was just computed.

    The subforest also takes the multipliers, for the subproblems below it to start from.
    """
    entries, nodes, start = dual.nodes, stack.nodes, stack.starts[level, 0]
    # From the root down, `reduced` is overwritten with the least value that a solution can have.
    for subtree in dual.subtrees[: dual.counts.subtrees]:
        entries[subtree.root].reduced -= bound
    for at in dual.splits[: dual.counts.splits]:
        entry, node = entries[at], nodes[start + at]
        node.left_multiplier = dual.multipliers[BELOW, entry.var]
        node.right_multiplier = dual.multipliers[ABOVE, entry.var]
        for side in range(2):
            child = entry.above if side == ABOVE else entry.below
            last = entry.last_above if side == ABOVE else entry.last_below
            least = entry.reduced + _penalty(dual, side, entry.var, last)
            if entries[child].reduced < least:
                nodes[start + child].best = EXCLUDED
            entries[child].reduced = least
    stack.state[WORK] += dual.counts.splits


@subroutine
def fix_candidates(stack: CostStack, dual: Dual, level: int, bound: float) -> bool:
    """Trim the domains' intervals whose reduced cost exceeds the bound. Return whether any does."""
    domains, cost_multiplier, narrowed = stack.domains[level], stack.multipliers[level, COST], False
    for block in dual.blocks[: dual.counts.blocks]:
        least, net = block.best - bound, 0.0
        first = last = block.chosen
        if -cost_multiplier * block.cost >= least:
            first = block.first
        for var in range(block.first, block.stop):
            net += dual.multipliers[ABOVE, var] + dual.gains[var] - dual.multipliers[BELOW, var]
            if net - cost_multiplier * dual.costs[var] >= least:
                first, last = min(first, var + 1), max(last, var + 1)
        if first > block.first:
            domains[block.feature, LOW], narrowed = dual.cuts[first - 1] + 1, True
        if last < block.stop:
            domains[block.feature, HIGH], narrowed = dual.cuts[last], True
    return narrowed
