"""Shrinks a row to a minimal unsatisfiable core: features that fix its label, none to spare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from whycert.trees.model.arrays import Ints, Mask
from whycert.trees.search.budget import Budget
from whycert.trees.search.outcome import Outcome

# In each pass, a question gets its even share of the work left, divided by this. The first pass
# thus saves work for the questions that prove hard.
_PASS_DIVISORS = (2, 1)


@dataclass(frozen=True)
class Core:
    """Features proved to fix the label, with a witness for each one proved to be needed."""

    kept: Mask
    witnesses: dict[int, Ints]


def shrink_core(
    search_fixed: Callable[[Mask, Budget], Outcome],
    order: Sequence[int],
    width: int,
    budget: Budget,
) -> Core:
    """Free the features of `order` one at a time, and keep those that the label needs.

    A feature is freed only on a proof, so the core is sufficient whenever this stops. A witness
    stays valid as the core shrinks. Questions left open are asked again with what budget remains.
    """
    kept = np.zeros(width, bool)
    kept[list(order)] = True
    witnesses: dict[int, Ints] = {}
    proved: Mask | None = None  # The oracle's own core may be smaller, but ignores the order.
    waiting = list(order)
    for divisor in _PASS_DIVISORS:
        for position, feature in enumerate(waiting):
            if budget.spent:
                return Core(kept, witnesses)
            fixed = kept.copy()
            fixed[feature] = False
            if proved is not None and not proved[feature]:
                kept = fixed
                continue
            share = budget.left // (divisor * (len(waiting) - position))
            found = search_fixed(fixed, budget.part(max(1, share)))
            if found.witness is not None:
                witnesses[feature] = found.witness
            elif found.core is not None:
                kept, proved = fixed, found.core
        waiting = [feature for feature in waiting if kept[feature] and feature not in witnesses]
    return Core(kept, witnesses)
