"""The values that a row's features may change to, and what each costs.

A *candidate* is an index into arrays that hold every feature's values, end to end. An *assignment*
gives each feature one candidate, and a feature's *domain* is a range of its candidates.

Invariant: within a feature, costs never fall with distance from the candidate of the row's original
value. So the cheapest assignment in some domains takes the candidate nearest to that one in each.
"""

import math
from typing import NamedTuple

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
    Mask,
    Trees,
)

NO_CANDIDATE = NO_FEATURE = -1
ROUNDING = 1e-10  # Sums of costs round, so two that differ by less than this share count as equal.


class Candidates(NamedTuple):
    """One row's candidates, and the constraints between its features."""

    domains: Ints  # by feature: its LOW and HIGH candidate
    originals: Ints  # by feature: the candidate of its original value
    ordered: Mask  # by feature: whether every split sends left just the candidates up to some cut
    cells: Ints  # by candidate, as are the next two
    values: Floats
    costs: Floats
    cell_starts: Ints  # by feature: where its part of `last_by_cell` starts, with the cell -1
    last_by_cell: Ints  # of an ordered feature: the last candidate in that cell or before it
    links: Ints  # pairs of features, the first of which may not exceed the second
    additive: bool  # An assignment costs the sum of its candidates' costs, or else the greatest.
    integral: bool  # Every cost is a whole number.
    max_changes: int

    def cost(self, assignment: Ints) -> float:
        """What an assignment costs."""
        costs = self.costs.take(assignment).tolist()
        return math.fsum(costs) if self.additive else max(costs)

    def limit_under(self, assignment: Ints) -> float:
        """What another assignment must cost less than, to count as cheaper."""
        return self.cost(assignment) * (1 - ROUNDING * self.additive)


@inlined
def raised_cost(candidates: Candidates, total: float, old: float, new: float) -> float:
    """An assignment's cost, once that of one feature has risen from `old` to `new`."""
    return total + (new - old) if candidates.additive else max(total, new)


@subroutine
def cost_and_changes(candidates: Candidates, assignment: Ints) -> tuple[float, int]:
    """An assignment's cost, and how many features it changes."""
    cost, changes = 0.0, 0
    for feature, candidate in enumerate(assignment):
        cost = raised_cost(candidates, cost, 0.0, candidates.costs[candidate])
        changes += candidate != candidates.originals[feature]
    return cost, changes


@inlined
def clamped(domains: Ints, feature: int, candidate: int) -> int:
    """The candidate of a feature's domain that is nearest to the given one."""
    return min(max(candidate, domains[feature, LOW]), domains[feature, HIGH])


@inlined
def last_up_to(candidates: Candidates, feature: int, cell: int) -> int:
    """An ordered feature's last candidate whose cell is at most `cell`, or its first less 1."""
    return candidates.last_by_cell[candidates.cell_starts[feature] + cell + 1]  # type: ignore[no-any-return]


@subroutine
def is_allowed(candidates: Candidates, assignment: Ints) -> bool:
    """Whether an assignment keeps the links, and changes few enough features."""
    for link in candidates.links:
        if candidates.values[assignment[link[0]]] > candidates.values[assignment[link[1]]]:
            return False
    return cost_and_changes(candidates, assignment)[1] <= candidates.max_changes


@subroutine
def propagate_links(candidates: Candidates, domains: Ints) -> bool:
    """Make the domains bounds-consistent with the links. False if that would empty one.

    The original row keeps its links, so afterwards the cheapest assignment keeps them too.
    """
    values, moved = candidates.values, True
    while moved:
        moved = False
        for link in candidates.links:
            lesser, greater = domains[link[0]], domains[link[1]]
            if values[lesser[LOW]] > values[greater[HIGH]]:
                return False
            while values[greater[LOW]] < values[lesser[LOW]]:
                greater[LOW], moved = greater[LOW] + 1, True
            while values[lesser[HIGH]] > values[greater[HIGH]]:
                lesser[HIGH], moved = lesser[HIGH] - 1, True
    return True


@subroutine
def fill_cells(candidates: Candidates, assignment: Ints, point: Ints) -> None:
    """Set `point` to an assignment's cells."""
    for feature, candidate in enumerate(assignment):
        point[feature] = candidates.cells[candidate]


@subroutine
def fill_box(trees: Trees, candidates: Candidates, domains: Ints, box: Ints) -> None:
    """Set `box` to the least box of cells that holds the domains."""
    for word in range(len(box)):
        box[word] = 0
    for feature in range(len(domains)):
        at, first, last = RANGE_WORDS * feature, domains[feature, LOW], domains[feature, HIGH]
        if candidates.ordered[feature]:
            box[at + LOW], box[at + HIGH] = candidates.cells[first], candidates.cells[last]
            continue
        box[at + LOW], box[at + HIGH] = trees.most_cells, -1
        for cell in candidates.cells[first : last + 1]:
            if cell == MISSING_CELL:
                box[at + MISSING] = 1
                continue
            box[at + LOW], box[at + HIGH] = min(box[at + LOW], cell), max(box[at + HIGH], cell)
            if is_categorical(trees, feature):
                word = trees.set_starts[feature] + cell // CATEGORIES_PER_WORD
                box[word] |= 1 << (cell % CATEGORIES_PER_WORD)
