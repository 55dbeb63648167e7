"""Inflates a reason: grows the box around it for as long as the label provably stays.

Each way to grow is a *side*: lower numbers, higher numbers, more categories, or the missing value.
The sides take turns, so that no feature uses up all of the model's margin. A turn asks only about
the slab that it would add to the box as it now is, which makes the conditions hold jointly. The box
only grows, so a witness that stops a side stops it for good.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from whycert.features.domain import Categorical
from whycert.trees.model.arrays import MISSING_CELL, Ints
from whycert.trees.queries.oracle import QUESTION_WORK, Oracle
from whycert.trees.queries.query import Query
from whycert.trees.reasons.boxes import all_cells, moved, with_cells
from whycert.trees.reasons.cores import Core
from whycert.trees.search.budget import Budget

_STEP_PARTS = 4  # Once a witness stops a side, it steps by one such part of the cells at most.
_SLIDE_STOPS = (
    12  # A witness is tried at so many cells nearer the box: cheaper than searching them.
)
_PASS_DIVISORS = (4, 1)  # of a turn's even share of the work: the first pass saves for stuck sides
_STEP_CUT = 4  # A step that proved too hard is divided by this, since a thinner slab is easier.


@dataclass(frozen=True)
class InflatedBox:
    """Each kept feature's cells, in order, and the features that might take more."""

    cells: dict[int, Ints]
    unproved: list[int]


@dataclass
class _Side:
    feature: int
    cells: Ints  # those that it may yet take, nearest first
    ordered: bool  # a cell that is ruled out also rules out those beyond it
    stride: int = 1
    blockers: list[Ints] = field(default_factory=list)


def inflate(query: Query, oracle: Oracle, core: Core, budget: Budget) -> InflatedBox:
    """Widen the box of a core. It is proved whenever this stops."""
    growth = _Growth(query, oracle, core, budget)
    kept = [at for at in reversed(query.model.forests.accepted.by_weight) if core.kept[at]]
    sides = [side for at in kept for side in growth.sides(at)]
    growth.grow(sides)

    # The missing value is tried last, as the rarest. Where it is the row's own value, numbers were
    # tried from the lowest up; if none was taken, they are now tried from the highest down.
    last = []
    for at in kept:
        cells, held = all_cells(query.forest.grid, query.domain, at), growth.held[at]
        if cells[0] == MISSING_CELL != held[0]:
            last.append(_Side(at, cells[:1], ordered=False))
        elif held[-1] == MISSING_CELL and not isinstance(query.domain.features[at], Categorical):
            last.append(_Side(at, cells[:0:-1], ordered=True, stride=len(cells)))
    growth.grow(last)

    sides += last
    query.cite([query.row_at(point) for side in sides for point in side.blockers], oracle.wanted)
    return InflatedBox(growth.held, sorted({side.feature for side in sides if len(side.cells)}))


class _Growth:
    """A proved box, and the budget that is left for it."""

    def __init__(self, query: Query, oracle: Oracle, core: Core, budget: Budget) -> None:
        self._query, self._oracle, self._core, self._budget = query, oracle, core, budget
        self._grid, self._box = query.forest.grid, oracle.box_fixing(core.kept)
        self.held = {at: query.point[at : at + 1] for at in np.flatnonzero(core.kept).tolist()}

    def sides(self, at: int) -> list[_Side]:
        """A feature's ways to take more numbers or categories."""
        query = self._query
        cells, own = all_cells(self._grid, query.domain, at), query.point[at]
        cells = cells[(cells != MISSING_CELL) & (cells != own)]
        if isinstance(query.domain.features[at], Categorical):
            sides = [_Side(at, cells, ordered=False)]
        else:
            sides = [_Side(at, way, True) for way in (cells[cells < own][::-1], cells[cells > own])]
        for side in sides:
            side.stride = len(side.cells)  # An open end reads best, so try for that first.
            if at in self._core.witnesses and len(side.cells):
                self._rule_out(side, self._core.witnesses[at])
        return sides

    def grow(self, sides: list[_Side]) -> None:
        """Give the sides turns until each has ended, or is stuck, or the budget is spent."""
        for divisor in _PASS_DIVISORS:
            going = (side for side in sides if len(side.cells))
            waiting = deque(sorted(going, key=lambda side: bool(side.blockers)))
            while waiting and not self._budget.spent:
                side = waiting.popleft()
                share = self._budget.left // (divisor * (len(waiting) + 1))
                if self._step(side, max(1, share)) and len(side.cells):
                    waiting.append(side)

    def _step(self, side: _Side, work: int) -> bool:
        """Try to take a side's next cells. Return False if even one is too hard to settle."""
        at, step = side.feature, side.cells[: side.stride]
        slab = with_cells(self._grid, self._box, at, step)
        found = self._oracle.search(slab, self._budget.part(work))
        self._budget.charge(QUESTION_WORK)
        if found.witness is not None:
            self._rule_out(side, found.witness)
        elif found.settled:
            self.held[at] = np.sort(np.concatenate([self.held[at], step]))
            self._box = with_cells(self._grid, self._box, at, self.held[at])
            side.cells, side.stride = side.cells[len(step) :], 2 * len(step)
        else:
            side.stride = max(1, len(step) // _STEP_CUT)
        return found.settled or len(step) > 1

    def _rule_out(self, side: _Side, witness: Ints) -> None:
        """Slide a witness along a side, and drop the cells at which it keeps another label."""
        cells, trees = side.cells, self._query.forest.routing
        own = np.flatnonzero(cells == witness[side.feature])
        stops = np.arange(len(cells))
        if side.ordered:
            far = int(own[0]) if len(own) else len(cells) - 1
            stops = np.append(stops[: far : far // _SLIDE_STOPS + 1], far)
        points = moved(witness, side.feature, cells[stops])
        flipped = self._oracle.wanted.holds(points)
        self._budget.charge(len(points) * len(trees.roots) * trees.depth // 2)
        if not side.ordered:
            side.cells = cells[~flipped]
            side.blockers += list(points[flipped])
        elif flipped.any():
            first = flipped.argmax()
            side.cells, side.blockers = cells[: stops[first]], [points[first]]
            side.stride = min(side.stride, self._grid.sizes[side.feature] // _STEP_PARTS + 1)
