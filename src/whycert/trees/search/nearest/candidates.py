"""The values that a row's features may change to, and what each costs.

A feature's *options* lie in a line, and cost no less the farther they are from its *home*, the
row's own value. A *choice* holds one option for each feature, and a *span* a run of them. A span's
*anchor*, its option nearest to home in every feature, is therefore its cheapest choice.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.boxes import is_categorical
from whycert.trees.model.arrays import (
    CATEGORIES_PER_WORD,
    HIGH,
    LOW,
    MISSING,
    MISSING_CELL,
    RANGE_WORDS,
    Floats,
    Ints,
    Trees,
)


class Candidates(NamedTuple):
    """Every feature's options, end to end."""

    domains: Ints  # by feature: its first and last option
    originals: Ints
    ordered: NDArray[np.bool_]  # by feature: whether every split cuts its line in one place
    cells: Ints
    values: Floats
    costs: Floats
    cell_starts: Ints  # by feature: where its cells start in `lasts`, from the cell -1 on
    lasts: Ints  # by cell of an ordered feature: the last option in that cell or before it
    links: Ints  # pairs of features, the first of which may not exceed the second
    additive: bool  # a choice costs the sum of its options' costs, or else the greatest
    whole: bool  # every cost is a whole number
    max_changes: int


@inlined
def combined(candidates: Candidates, total: float, old: float, new: float) -> float:
    """A choice's cost once one option's cost has risen from `old` to `new`."""
    return total + (new - old) if candidates.additive else max(total, new)


@subroutine
def price(candidates: Candidates, choice: Ints) -> tuple[float, int]:
    """A choice's cost, and how many features it changes."""
    cost, changes = 0.0, 0
    for feature, option in enumerate(choice):
        cost = combined(candidates, cost, 0.0, candidates.costs[option])
        changes += option != candidates.originals[feature]
    return cost, changes


@inlined
def clamped(domains: Ints, feature: int, option: int) -> int:
    """The span's option that is nearest to the given one."""
    return min(max(option, domains[feature, LOW]), domains[feature, HIGH])


@inlined
def last_up_to(candidates: Candidates, feature: int, cell: int) -> int:
    """An ordered feature's last option whose cell is at most `cell`; or else its first less 1."""
    return candidates.lasts[candidates.cell_starts[feature] + cell + 1]  # type: ignore[no-any-return]


@subroutine
def is_allowed(candidates: Candidates, choice: Ints) -> bool:
    """Whether a choice keeps the links, and changes few enough features."""
    for link in range(len(candidates.links)):
        if (
            candidates.values[choice[candidates.links[link, 0]]]
            > candidates.values[choice[candidates.links[link, 1]]]
        ):
            return False
    return price(candidates, choice)[1] <= candidates.max_changes


@subroutine
def follow_links(candidates: Candidates, domains: Ints) -> bool:
    """Drop the options that break a link whatever else is chosen. False if a feature has none.

    The row itself keeps its links, so afterwards the anchor keeps them too.
    """
    values, moved = candidates.values, True
    while moved:
        moved = False
        for link in range(len(candidates.links)):
            lesser, greater = candidates.links[link, 0], candidates.links[link, 1]
            if values[domains[lesser, LOW]] > values[domains[greater, HIGH]]:
                return False
            while values[domains[greater, LOW]] < values[domains[lesser, LOW]]:
                domains[greater, LOW] += 1
                moved = True
            while values[domains[lesser, HIGH]] > values[domains[greater, HIGH]]:
                domains[lesser, HIGH] -= 1
                moved = True
    return True


@subroutine
def fill_cells(candidates: Candidates, choice: Ints, point: Ints) -> None:
    """Set `point` to a choice's cells."""
    for feature, option in enumerate(choice):
        point[feature] = candidates.cells[option]


@subroutine
def fill_box(trees: Trees, candidates: Candidates, domains: Ints, box: Ints) -> None:
    """Set `box` to the least box of cells that holds a span."""
    for word in range(len(box)):
        box[word] = 0
    for feature in range(len(domains)):
        at, first, last = RANGE_WORDS * feature, domains[feature, LOW], domains[feature, HIGH]
        if candidates.ordered[feature]:
            box[at + LOW], box[at + HIGH] = candidates.cells[first], candidates.cells[last]
            continue
        box[at + LOW], box[at + HIGH] = trees.most_cells, -1
        for option in range(first, last + 1):
            cell = candidates.cells[option]
            if cell == MISSING_CELL:
                box[at + MISSING] = 1
                continue
            box[at + LOW], box[at + HIGH] = min(box[at + LOW], cell), max(box[at + HIGH], cell)
            if is_categorical(trees, feature):
                word = trees.set_starts[feature] + cell // CATEGORIES_PER_WORD
                box[word] |= 1 << (cell % CATEGORIES_PER_WORD)
