"""Branching rules. Each gives a feature, a cut between its candidates, and the side to try first.

Invariant: a cut leaves candidates of the domain on both sides, so any rule gives a complete search.
"""

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.arithmetic import NO_SPLIT, undecided_split
from whycert.trees.kernels.status import WORK
from whycert.trees.model.arrays import HIGH, LOW, Goal, Ints, Trees
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.candidates import NO_CANDIDATE, NO_FEATURE, Candidates, fill_box
from whycert.trees.search.nearest.dual import ABOVE, BELOW, Dual
from whycert.trees.search.nearest.propagation import crossing_of, scan_for_crossing
from whycert.trees.search.nearest.stack import CostStack

Branch = tuple[int, int, bool]  # the feature, its last candidate below, and whether below is first
NO_BRANCH = NO_FEATURE, NO_CANDIDATE, True


@inlined
def _score(candidates: Candidates, dual: Dual, domains: Ints, feature: int, var: int) -> float:
    """How fractional a variable's average is, times the size of its multipliers and gain."""
    mean, size = dual.average[var], dual.multipliers[BELOW, var] + dual.multipliers[ABOVE, var]
    size += abs(dual.gains[var])
    # In the relaxation, a dear category also satisfies the literals of every cheaper one. So on an
    # unordered feature even an average of 1 is in doubt.
    doubt = mean * (1 - mean) if candidates.ordered[feature] else tuning.UNORDERED_PRIORITY * mean
    cuts_domain = domains[feature, LOW] <= dual.cuts[var] < domains[feature, HIGH]
    return (doubt + 3e-3) * (size + 1.0) if cuts_domain else 0.0


@subroutine
def most_fractional(candidates: Candidates, dual: Dual, domains: Ints) -> Branch:
    """The block with the greatest total score, at its weighted median; or else NO_BRANCH."""
    chosen, greatest = 0, 0.0
    for at, block in enumerate(dual.blocks[: dual.counts.blocks]):
        total = 0.0
        for var in range(block.first, block.stop):
            total += _score(candidates, dual, domains, block.feature, var)
        if total > greatest:
            chosen, greatest = at, total
    if greatest > 0:
        block, total = dual.blocks[chosen], 0.0
        for var in range(block.first, block.stop):
            total += _score(candidates, dual, domains, block.feature, var)
            if total >= greatest / 2:
                return block.feature, dual.cuts[var], dual.average[var] < 0.5
    return NO_BRANCH


@inlined
def _far_side_first(feature: int, cheapest: int, crossing: int) -> Branch:
    """Cut between the two candidates, next to the crossing, and try that side first."""
    return feature, crossing if crossing < cheapest else crossing - 1, crossing < cheapest


@subroutine
def first_split(trees: Trees, candidates: Candidates, stack: CostStack, level: int) -> Branch:
    """The root of the subforest's first tree: the rule for when no dual offers a variable."""
    split = stack.nodes[stack.starts[level, 0]]
    cheapest = stack.cheapest[split.feature]
    _, crossing = crossing_of(trees, candidates, stack.domains[level], split, cheapest)
    return _far_side_first(split.feature, cheapest, crossing)


@subroutine
def near_tie(
    trees: Trees, goal: Goal, candidates: Candidates, stack: CostStack, level: int
) -> Branch:
    """The rule for an empty subforest, whose margins are constant and within rounding of 0.

    The cheapest assignment must have failed. NO_BRANCH then proves that all the others fail too.
    """
    fill_box(trees, candidates, stack.domains[level], stack.box)
    at, work = undecided_split(trees, goal, stack.box, stack.pending)
    stack.state[WORK] += work
    if at == NO_SPLIT:
        return NO_BRANCH
    split, cheapest = trees.nodes[at], stack.cheapest[trees.nodes[at].feature]
    _, crossing = scan_for_crossing(trees, candidates, stack.domains[level], split, cheapest)
    return _far_side_first(split.feature, cheapest, crossing)
