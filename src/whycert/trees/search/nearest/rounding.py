"""Rounds a relaxation to an assignment, and makes that cheaper. No lower bound rests on this.

Invariant: the `trial` assignment stays within the top level's domains.
"""

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.boxes import copy_words
from whycert.trees.model.arrays import Ints, Trees
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.candidates import Candidates, cost_and_changes, is_allowed
from whycert.trees.search.nearest.dual import Dual
from whycert.trees.search.nearest.propagation import deficit_of
from whycert.trees.search.nearest.stack import CostStack


@inlined
def round_relaxation(stack: CostStack, dual: Dual) -> None:
    """Set the `trial` assignment to the cheapest candidate of each block's best interval."""
    trial = stack.trial
    copy_words(stack.cheapest, trial)
    for block in dual.blocks[: dual.counts.blocks]:
        if block.chosen > block.first:
            trial[block.feature] = max(trial[block.feature], dual.cuts[block.chosen - 1] + 1)
        if block.chosen < block.stop:
            trial[block.feature] = min(trial[block.feature], dual.cuts[block.chosen])


@subroutine
def seems_solution(trees: Trees, candidates: Candidates, stack: CostStack, trial: Ints) -> bool:
    """Whether an assignment is allowed, and meets the goal in the top level's subforest."""
    is_met = deficit_of(trees, candidates, stack, stack.round.top, trial) == 0
    return is_met and is_allowed(candidates, trial)


@subroutine
def shrink_greatest(trees: Trees, candidates: Candidates, stack: CostStack) -> None:
    """Lower the trial's greatest cost towards the lower bound, in ever smaller steps."""
    trial, nearer, cheapest, share = stack.trial, stack.point, stack.cheapest, 0.5
    least = max(cost_and_changes(candidates, cheapest)[0], stack.round.lower_bound)
    cost = cost_and_changes(candidates, trial)[0]
    while cost > least and share > tuning.LEAST_SHRINKING:
        limit = cost - share * (cost - least)
        for feature, candidate in enumerate(trial):
            while candidate != cheapest[feature] and candidates.costs[candidate] >= limit:
                candidate += 1 if candidate < cheapest[feature] else -1
            nearer[feature] = candidate
        if seems_solution(trees, candidates, stack, nearer):
            copy_words(nearer, trial)
            cost = cost_and_changes(candidates, trial)[0]
        else:
            share /= 4
