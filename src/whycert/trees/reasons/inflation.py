"""Inflates a reason: grows the box around it for as long as the label provably stays.

Each way to grow is a *side*: lower numbers, higher numbers, more categories, or the missing value.
The sides take turns, so that no feature uses up all of the model's margin. A turn asks only about
the slab that it would add to the box as it now is, which makes the conditions hold jointly.

One proof of a whole box costs far less than one for each of its slabs. So at first a slab is
*assumed* safe if a short probe finds no witness, and the box is proved once no side can grow. If
it holds a witness after all, the step that took the witness in is undone.
"""

from collections import deque
from dataclasses import dataclass, field
from itertools import compress, product

import numpy as np

from whycert.features.domain import Categorical
from whycert.trees.model.arrays import MISSING_CELL, Ints, Longs
from whycert.trees.queries.oracle import QUESTION_WORK, Oracle
from whycert.trees.queries.query import Query, require_true
from whycert.trees.reasons.boxes import all_cells, moved, with_cells
from whycert.trees.reasons.cores import Core
from whycert.trees.search.budget import UNLIMITED, Budget
from whycert.trees.search.outcome import Outcome

_STEP_PARTS = 4  # Once a witness stops a side, it steps by one such part of the cells at most.
_SLIDE_STOPS = 12  # A witness is tried at so many cells nearer the box: cheaper than a search.
_PASS_DIVISORS = (4, 1)  # of a turn's even share of the work: the first pass saves for stuck sides
_STEP_CUT = 4  # A step that proved too hard is divided by this, since a thinner slab is easier.
_PROBE_MAXIMA = 6  # A probe ends at so many local maxima of the ascent,
_PROBE_PASSES = 10  # or after so many passes over the trees and three questions' work.
# Both are multiplied by the first number for each missed witness, and by the second for each step,
# so about one step in ten is undone. Work beyond so many probes goes to the full search.
_MISS_FACTOR, _STEP_FACTOR, _MOST_PROBES = 1.3, 0.97, 3
_GUESS_PORTION = 1 / 4  # of the budget that is left: guesses are worth nothing without a proof
_PROOF_PORTION = 1 / 2  # The rest is for a smaller box, and then for the slabs that are easy.
_NOT_HELD, _PROVED = -1, 0  # in place of the number of the step that assumed a cell


@dataclass(frozen=True)
class InflatedBox:
    """Each kept feature's cells, in order, and the features that might take more."""

    cells: dict[int, Ints]
    unproved: list[int]


@dataclass(eq=False)
class _Side:
    feature: int
    way: Ints  # all of its cells, nearest first
    ordered: bool  # a cell that is ruled out also rules out those beyond it
    cells: Ints = field(init=False)  # those that it may yet take
    stride: int = field(init=False)
    blockers: list[Ints] = field(default_factory=list)  # outside the box in this feature alone

    def __post_init__(self) -> None:
        self.cells, self.stride = self.way, len(self.way)  # An open end reads best, so try for it.


def inflate(query: Query, oracle: Oracle, core: Core, budget: Budget) -> InflatedBox:
    """Widen the box of a core. It is proved whenever this stops."""
    growth = _Growth(query, oracle, core, budget)
    kept = [at for at in reversed(query.model.forests.accepted.by_weight) if core.kept[at]]
    sides = [side for at in kept for side in growth.sides(at)]

    # The missing value is tried last, as the rarest. Where it is the row's own value, numbers are
    # tried from the lowest up; if none is taken, they are then tried from the highest down.
    cells = {at: all_cells(query.forest.grid, query.domain, at) for at in kept}
    missing = [
        _Side(at, own[:1], ordered=False)
        for at, own in cells.items()
        if own[0] == MISSING_CELL != query.point[at]
    ]
    growth.grow(sides, missing)
    downwards = [
        _Side(at, own[:0:-1], ordered=True)
        for at, own in cells.items()
        if growth.held(at)[-1] == MISSING_CELL
        and not isinstance(query.domain.features[at], Categorical)
    ]
    growth.grow(downwards, [])

    sides += missing + downwards
    if blockers := [point for side in sides for point in side.blockers]:
        query.cite(query.row_at(np.array(blockers)), oracle.wanted)
    unproved = sorted({side.feature for side in sides if len(side.cells)})
    return InflatedBox({at: growth.held(at) for at in sorted(kept)}, unproved)


def _queue(sides: list[_Side]) -> deque[_Side]:
    """The sides that can still grow. Those that no witness stops yet go first."""
    going = (side for side in sides if len(side.cells))
    return deque(sorted(going, key=lambda side: bool(side.blockers)))


class _Growth:
    """A box that is proved but for its assumed steps, and the budget that is left for it."""

    def __init__(self, query: Query, oracle: Oracle, core: Core, budget: Budget) -> None:
        self._query, self._oracle, self._core, self._budget = query, oracle, core, budget
        self._grid, self._box = query.forest.grid, oracle.box_fixing(core.kept)
        trees = query.forest.routing  # A usual path is about as long as in a balanced tree.
        self._pass_work = len(trees.roots) * (len(trees.nodes) // len(trees.roots)).bit_length()
        self._probe_work = _PROBE_PASSES * self._pass_work + 3 * QUESTION_WORK
        self._probes = 1.0  # how many times that work a slab gets
        self._sides: list[_Side] = []
        self._assumed: list[_Side] = []  # whose each step was, since the box was last proved
        # `_steps[_zeros[feature] + cell]` is the number of the step that took a cell, from 1.
        sizes = self._grid.sizes + 1
        self._zeros = sizes.cumsum() - sizes - MISSING_CELL
        self._steps = np.where(core.kept, _NOT_HELD, _PROVED).repeat(sizes)
        self._steps[self._zeros + query.point] = _PROVED

    def held(self, at: int) -> Ints:
        """The cells of a kept feature that the box holds, in order."""
        zero = self._zeros[at]
        steps = self._steps[zero + MISSING_CELL : zero + self._grid.sizes[at]]
        return np.asarray((steps != _NOT_HELD).nonzero()[0] + MISSING_CELL, np.int32)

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
            if at in self._core.witnesses and len(side.cells):
                self._rule_out(side, self._core.witnesses[at])
        return sides

    def grow(self, first: list[_Side], last: list[_Side]) -> None:
        """Give the sides turns until each has ended, or is stuck, or the budget is spent."""
        self._sides = first + last
        while self._oracle.has_ascent and not self._budget.spent:
            guessing = self._budget.portion(_GUESS_PORTION)
            self._guess(first, guessing)
            self._guess(self._sides, guessing)
            if (witness := self._prove()) is None:
                break
            self._undo_step(witness)
        if self._assumed:
            self._keep_steps(0)
        # Sides are left only if the whole box was not proved. Each slab now gets its own proof.
        for sides, divisor in product((first, last), _PASS_DIVISORS):
            waiting = _queue(sides)
            while waiting and not self._budget.spent:
                side = waiting.popleft()
                share = self._budget.left // (divisor * (len(waiting) + 1))
                if self._proved_step(side, max(1, share)) and len(side.cells):
                    waiting.append(side)

    def _guess(self, sides: list[_Side], budget: Budget) -> None:
        """Grow on probes alone, until a witness stops each of some sides."""
        waiting = _queue(sides)
        while not budget.spent:
            if not waiting and self._assumed:
                self._reopen()
                waiting = _queue(sides)
            if not waiting:
                return
            side = waiting.popleft()
            step = side.cells[: side.stride]
            found = self._probe(with_cells(self._grid, self._box, side.feature, step), budget)
            if found.witness is None:
                if self._assumed or not found.refuted:
                    self._assumed.append(side)
                self._take(side, step)
                self._probes = max(1.0, _STEP_FACTOR * self._probes)
            elif not self._assumed or self._misses(found.witness):
                self._rule_out(side, found.witness)
            else:  # The side that loses cells grows again before another can use its margin.
                waiting.appendleft(self._undo_step(found.witness))
            waiting = deque(own for own in dict.fromkeys([*waiting, side]) if len(own.cells))

    def _probe(self, slab: Ints, budget: Budget) -> Outcome:
        work, most = int(self._probes * self._probe_work), _MOST_PROBES * self._probe_work
        maxima = min(int(self._probes * _PROBE_MAXIMA), UNLIMITED)
        found = self._oracle.probe(slab, budget.part(min(work, most)), maxima)
        if not found.settled and work > most:
            found = self._oracle.search(slab, budget.part(work - most))
        budget.charge(QUESTION_WORK)
        return found

    def _prove(self) -> Ints | None:
        """Prove the box, or return a witness in it. One that is too hard loses half its steps."""
        portion = _PROOF_PORTION
        while self._assumed and not self._budget.spent:
            found = self._oracle.search(self._box, self._budget.portion(portion))
            self._budget.charge(QUESTION_WORK)
            if found.witness is not None:
                return found.witness
            if found.refuted:
                self._reopen()
                np.minimum(self._steps, _PROVED, out=self._steps)
                self._assumed = []
            else:
                self._keep_steps(len(self._assumed) // 2)
                portion /= 2
        return None

    def _proved_step(self, side: _Side, work: int) -> bool:
        """Try to take a side's next cells. Return False if even one is too hard to settle."""
        step = side.cells[: side.stride]
        slab = with_cells(self._grid, self._box, side.feature, step)
        found = self._oracle.search(slab, self._budget.part(work))
        self._budget.charge(QUESTION_WORK)
        if found.witness is not None:
            self._rule_out(side, found.witness)
        elif found.refuted:
            self._take(side, step)
        else:
            side.stride = max(1, len(step) // _STEP_CUT)
        return found.settled or len(step) > 1

    def _take(self, side: _Side, step: Ints) -> None:
        self._mark(side.feature, step, len(self._assumed))
        side.cells, side.stride = side.cells[len(step) :], 2 * len(step)

    def _rule_out(self, side: _Side, witness: Ints) -> None:
        """Slide a witness along a side, and drop the cells at which it keeps another label."""
        at, cells = side.feature, side.cells
        stops = (cells == witness[at]).nonzero()[0]
        if side.ordered and self._oracle.has_ascent and self._query.point[at] != MISSING_CELL:
            points = [witness] * len(stops)  # The ascent slides a witness towards the row itself.
        else:
            far = int(stops[0]) if len(stops) else len(cells) - 1
            stops = np.arange(len(cells))
            if side.ordered:
                stops = np.append(stops[: far : far // _SLIDE_STOPS + 1], far)
            tried = moved(witness, at, cells[stops])
            flipped = self._oracle.wanted.holds(tried)
            self._budget.charge(len(tried) * self._pass_work // 2)
            stops, points = stops[flipped], list(tried[flipped])
        if not side.ordered:
            side.cells = np.delete(cells, stops)
            side.blockers += points
        elif points:
            side.cells, side.blockers = cells[: stops[0]], points[:1]
            side.stride = min(side.stride, self._grid.sizes[at] // _STEP_PARTS + 1)

    def _undo_step(self, witness: Ints) -> _Side:
        """Undo the step that took a witness into the box, and its side's later ones. Return it."""
        number = int(self._steps[self._zeros + witness].max())
        require_true(number > _PROVED)
        side = self._assumed[number - 1]
        self._give_back(side, number - 1)
        self._rule_out(side, witness)
        self._probes = min(_MISS_FACTOR * self._probes, UNLIMITED)
        return side

    def _keep_steps(self, count: int) -> None:
        """Undo all but so many of the assumed steps."""
        for side in dict.fromkeys(self._assumed[count:]):
            self._give_back(side, count)
        del self._assumed[count:]
        self._reopen()

    def _give_back(self, side: _Side, count: int) -> None:
        """Give up the cells that a side took after so many of the assumed steps."""
        cells = side.way[self._steps[self._zeros[side.feature] + side.way] > count]
        self._mark(side.feature, cells, _NOT_HELD)
        side.cells = np.concatenate([cells, side.cells])
        side.stride = len(side.cells)

    def _reopen(self) -> None:
        """Drop the blockers that the box has shrunk away from, and free the cells they blocked."""
        for side in self._sides:
            if side.blockers and not (valid := self._misses(np.array(side.blockers)) == 1).all():
                side.blockers = list(compress(side.blockers, valid))
                cells = side.way[self._steps[self._zeros[side.feature] + side.way] == _NOT_HELD]
                blocked = [point[side.feature] for point in side.blockers]
                side.cells, side.stride = cells[~np.isin(cells, blocked)], 1

    def _misses(self, points: Ints) -> Longs:
        """In how many features a point, or each of a table of them, lies outside the box."""
        return np.asarray((self._steps[self._zeros + points] == _NOT_HELD).sum(axis=-1))

    def _mark(self, at: int, cells: Ints, number: int) -> None:
        self._steps[self._zeros[at] + cells] = number
        self._box = with_cells(self._grid, self._box, at, self.held(at))
