"""Grows the box around a reason for as long as the label provably stays.

Each way to grow is a *side*: lower numbers, higher numbers, more categories, or a gap. The sides
take turns, so that no feature uses up all of the model's margin. A turn asks only about the slab
that it would add to the box as it now is, which makes the conditions hold jointly. The box only
grows, so a witness that stops a side stops it for good.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from whycert.features.domain import Categorical
from whycert.trees.kernels.evaluation import decide
from whycert.trees.model.arrays import MISSING_CELL, Ints
from whycert.trees.reasons.cores import Core
from whycert.trees.reasons.inquiry import QUESTION_WORK, Inquiry
from whycert.trees.reasons.regions import all_cells, moved, with_cells

_STEP_PARTS = 4  # after a witness, a step covers at most one part in this many of the cells
_SLIDE_STOPS = 12  # cells at which a witness is tried, on its way towards the box
_THRIFT = 4  # cuts a first-pass question's share of the budget, and a step that proved too hard


@dataclass(frozen=True)
class Widened:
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


def widen(inquiry: Inquiry, core: Core, budget: int) -> Widened:
    """Widen a core within about `budget` units of work. The box is proved whenever this stops."""
    growth = _Growth(inquiry, core, budget)
    kept = [at for at in reversed(inquiry.forests.accepted.by_weight) if core.kept[at]]
    sides = [side for at in kept for side in growth.sides(at)]
    growth.grow(sides)

    # A gap that took no low numbers may take high ones. Other gaps come last, as the rarest values.
    last = []
    for at in kept:
        cells, held = all_cells(inquiry.forest.grid, inquiry.domain, at), growth.held[at]
        if cells[0] == MISSING_CELL != held[0]:
            last.append(_Side(at, cells[:1], ordered=False))
        elif held[-1] == MISSING_CELL and not isinstance(inquiry.domain.features[at], Categorical):
            last.append(_Side(at, cells[:0:-1], ordered=True, stride=len(cells)))
    growth.grow(last)

    sides += last
    inquiry.cite([inquiry.row_at(point) for side in sides for point in side.blockers])
    return Widened(growth.held, sorted({side.feature for side in sides if len(side.cells)}))


class _Growth:
    """A proved box, and the budget that is left for it."""

    def __init__(self, inquiry: Inquiry, core: Core, budget: int) -> None:
        self._inquiry, self._core, self._budget = inquiry, core, inquiry.budget.renewed(budget)
        self._grid = grid = inquiry.forest.grid
        fixed, free = grid.point_box(inquiry.point), grid.whole_box(inquiry.domain)
        self._box = np.where(core.kept[grid.owners], fixed, free)
        self.held = {at: inquiry.point[at : at + 1] for at in np.flatnonzero(core.kept).tolist()}

    def sides(self, at: int) -> list[_Side]:
        """A feature's ways to take more numbers or categories."""
        inquiry = self._inquiry
        cells, own = all_cells(self._grid, inquiry.domain, at), inquiry.point[at]
        cells = cells[(cells != MISSING_CELL) & (cells != own)]
        if isinstance(inquiry.domain.features[at], Categorical):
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
        for thrift in (_THRIFT, 1):  # The first pass saves budget for the sides that get stuck.
            going = (side for side in sides if len(side.cells))
            waiting = deque(sorted(going, key=lambda side: bool(side.blockers)))
            while waiting and not self._budget.spent:
                side = waiting.popleft()
                share = self._budget.left // (thrift * (len(waiting) + 1))
                if self._step(side, max(1, share)) and len(side.cells):
                    waiting.append(side)

    def _step(self, side: _Side, budget: int) -> bool:
        """Try to take a side's next cells. Return False if even one is too hard to settle."""
        at, step = side.feature, side.cells[: side.stride]
        slab = with_cells(self._grid, self._box, at, step)
        found = self._inquiry.solver.probe(slab, self._budget.part(budget))
        self._budget.charge(QUESTION_WORK)
        if found.witness is not None:
            self._rule_out(side, found.witness)
        elif found.settled:
            self.held[at] = np.sort(np.concatenate([self.held[at], step]))
            self._box = with_cells(self._grid, self._box, at, self.held[at])
            side.cells, side.stride = side.cells[len(step) :], 2 * len(step)
        else:
            side.stride = max(1, len(step) // _THRIFT)
        return found.settled or len(step) > 1

    def _rule_out(self, side: _Side, witness: Ints) -> None:
        """Slide a witness along a side, and drop the cells at which it keeps another label."""
        inquiry, cells, trees = self._inquiry, side.cells, self._inquiry.forest.trees
        own = np.flatnonzero(cells == witness[side.feature])
        stops = np.arange(len(cells))
        if side.ordered:
            far = int(own[0]) if len(own) else len(cells) - 1
            stops = np.append(stops[: far : far // _SLIDE_STOPS + 1], far)
        points = moved(witness, side.feature, cells[stops])
        flipped = decide(inquiry.forest, points) != inquiry.label
        self._budget.charge(len(points) * len(trees.roots) * trees.depth // 2)
        if not side.ordered:
            side.cells = cells[~flipped]
            side.blockers += list(points[flipped])
        elif flipped.any():
            first = flipped.argmax()
            side.cells, side.blockers = cells[: stops[first]], [points[first]]
            side.stride = min(side.stride, self._grid.sizes[side.feature] // _STEP_PARTS + 1)
