"""Shrinks a row to a minimal unsatisfiable core: features that fix its label, none to spare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from whycert.trees.model.arrays import Ints, Mask
from whycert.trees.search.budget import Budget
from whycert.trees.search.outcome import Outcome

# In each pass, a question gets its even share of the work left. The first pass halves that, to save
# work for the questions that prove hard. Few are, so no share is less than that of so many.
_MOST_SHARES = 64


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
    stays valid as the core shrinks. Questions left open are asked again with what budget remains,
    until a pass settles none.
    """
    kept = np.zeros(width, bool)
    kept[list(order)] = True
    witnesses: dict[int, Ints] = {}
    proved: Mask | None = None  # The oracle's own core may be smaller, but ignores the order.
    waiting, divisor = list(order), 2
    while waiting:
        for position, feature in enumerate(waiting):
            if budget.spent:
                return Core(kept, witnesses)
            fixed = kept.copy()
            fixed[feature] = False
            if proved is not None and not proved[feature]:
                kept = fixed
                continue
            share = budget.left // (divisor * min(len(waiting) - position, _MOST_SHARES))
            found = search_fixed(fixed, budget.part(max(1, share)))
            if found.witness is not None:
                witnesses[feature] = found.witness
            elif found.core is not None:
                kept, proved = fixed, found.core
        left = [feature for feature in waiting if kept[feature] and feature not in witnesses]
        if divisor == 1 and left == waiting:
            break
        waiting, divisor = left, 1
    return Core(kept, witnesses)
