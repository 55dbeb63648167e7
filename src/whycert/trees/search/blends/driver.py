"""The feasibility search for blends: whether a box holds a point that passes some cut-offs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.blends import CurveTables, Indices
from whycert.trees.model.forest import Forest
from whycert.trees.model.leaf_sums import LeafSum, conjunction
from whycert.trees.search.blends.relaxation import Crossing, Guess, Subproblem, margins_of
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility.driver import GoalSearch, find_point
from whycert.trees.search.feasibility.rival_bounds import bound_rivals
from whycert.trees.search.outcome import Outcome

_GUESSES = 3  # tangents that are tried for a witness, each farther beyond the cut-off
# Passes over the nodes, for a question that proves nothing or only sharpens a bound. Most witnesses
# turn up within them.
_SHORT_PASSES = 12
_SURROGATES = 4  # that are tried before a relaxation's margins are searched together
_WORK_A_QUESTION, _WORK_A_LEAF = 50_000, 2  # of making a relaxation, and its forest


def relaxation_work(margins: Sequence[LeafSum]) -> int:
    """What it takes to make a forest for some margins, in visits to nodes."""
    return _WORK_A_QUESTION + _WORK_A_LEAF * sum(len(margin.values) for margin in margins)


class CrossingSearch:
    """The search for a point that passes some cut-offs and meets some `margins`, box by box.

    Tangents find most witnesses. Failing that, each part's relaxation is refuted, or has a point
    that either is a witness or tightens it. A witness lies in the box.
    """

    def __init__(
        self, crossings: Sequence[Crossing], origin: Ints, margins: Sequence[LeafSum] = ()
    ) -> None:
        self._crossings, self._origin, self._margins = crossings, origin, list(margins)
        self._start = Guess(crossings, [each.positions(origin) for each in crossings])
        self._first_guess: GoalSearch | None = None  # It is kept, to start from its last witness.
        nodes = sum(len(each.forest.nodes) for each in crossings)
        self._short = _WORK_A_QUESTION + _SHORT_PASSES * nodes

    def search(self, box: Ints, budget: Budget) -> Outcome:
        """Search a box, and charge the budget."""
        if budget.spent:
            return Outcome()
        pairs = zip(self._crossings, self._start.near, strict=True)
        whole = [part for pair in pairs if (part := _bounded(*pair, box, budget))]
        if len(whole) < len(self._crossings):
            return Outcome(refuted=True)
        self._first_guess = self._first_guess or self._goal(self._start.margins(), budget)
        share = budget.part(min(budget.left // 2, _GUESSES * self._short))
        if (witness := self._guess(self._start, self._first_guess, box, share)) is not None:
            return Outcome(witness)

        waiting, reach = [whole], partial(self._reaches, box, budget)
        while waiting:
            parts, before = waiting.pop(), budget.left
            if (found := self._relaxed(parts, box, budget)).refuted:
                continue
            if (point := found.witness) is None or (at := self._failed(point)) is None:
                return found
            if before - budget.left > self._short:  # A point that was hard to find is a close one.
                guess, share = self._start.after([point] * len(parts)), budget.part(self._short)
                search = self._goal(guess.margins(), share, point)
                if (witness := self._guess(guess, search, box, share)) is not None:
                    return Outcome(witness)
            tighter = parts[at].without(point, reach)
            waiting += [[*parts[:at], part, *parts[at + 1 :]] for part in tighter]
        return Outcome(refuted=True)

    def nearer(self, witness: Ints) -> Ints:
        """A witness less the differences from the origin that the cut-offs can spare, in turn."""
        untried = np.flatnonzero(witness != self._origin)
        while len(untried):
            trials = np.tile(witness, (len(untried), 1))
            trials[np.arange(len(untried)), untried] = self._origin[untried]
            spared = np.flatnonzero(np.all([each.passes(trials) for each in self._crossings], 0))
            witness, untried = trials[spared[0]] if len(spared) else witness, untried[spared[1:]]
        return witness

    def _guess(self, guess: Guess, search: GoalSearch, box: Ints, budget: Budget) -> Ints | None:
        for left in range(_GUESSES, 0, -1):
            if (point := _find(search, box, budget.part(self._short)).witness) is None:
                break
            if self._failed(point) is None:
                return point
            if left > 1:
                guess = guess.after([point] * len(self._crossings))
                search = self._goal(guess.margins(), budget, point)
        return None

    def _relaxed(self, parts: Sequence[Subproblem], box: Ints, budget: Budget) -> Outcome:
        """Search a relaxation. Only one margin alone has a dual bound, so the kept ones are lazy.

        Before they are all imposed, a share of each one that a point breaks is added to the first.
        That gives a surrogate constraint, which every point that meets both also meets.
        """
        margins = margins_of(parts)
        first, point = margins[: len(parts)], None
        for turn in range(_SURROGATES):
            found = _find(self._goal(first, budget, point), box, budget)
            point = found.witness
            if point is None or len(margins) == len(parts) or self._failed(point) is None:
                return found
            values = [margin.at(point) for margin in margins]
            if min(values) >= 0:
                return found
            if len(parts) > 1:
                break
            first = [first[0].plus(margins[int(np.argmin(values))], 1 / (turn + 2))]
        return _find(self._goal(margins, budget, point), box, budget)

    def _reaches(self, box: Ints, budget: Budget, margin: LeafSum) -> bool | None:
        found = _find(self._goal([margin], budget), box, budget.part(self._short))
        return not found.refuted if found.settled else None

    def _failed(self, point: Ints) -> int | None:
        """The first cut-off that a point does not pass, if any."""
        passed = (each.passes(point[None, :])[0] for each in self._crossings)
        return next((at for at, passes in enumerate(passed) if not passes), None)

    def _goal(
        self, margins: list[LeafSum], budget: Budget, start: Ints | None = None
    ) -> GoalSearch:
        forest, goal = conjunction(margins := margins + self._margins)
        budget.charge(relaxation_work(margins))
        search = GoalSearch(forest.trees, goal, self._origin)
        search.last_found = start
        return search


class LabelChange:
    """The search for a point to which a blend gives another label than one, box by box."""

    def __init__(self, forest: Forest, label: int, origin: Ints) -> None:
        ways_out = [each.opposite() for each in Crossing.into(forest, label)]
        self._searches = [CrossingSearch([each], origin) for each in ways_out]

    def search(self, box: Ints, budget: Budget) -> Outcome:
        """Search a box. A witness may have the origin's cell, not the box's, for some features."""
        refuted = True
        for at, search in enumerate(self._searches):
            found = search.search(box, budget.share(len(self._searches) - at))
            if found.witness is not None:
                return Outcome(search.nearer(found.witness))
            refuted &= found.refuted
        return Outcome(refuted=refuted)


def _find(search: GoalSearch, box: Ints, budget: Budget) -> Outcome:
    """A search's own witness may leave the box, and the point as it was found never does."""
    found = find_point([search], box, budget)
    return found if found.witness is None else Outcome(search.last_found)


def position_bounds(forest: Forest, tables: CurveTables, box: Ints, budget: Budget) -> Indices:
    """Each member's first and last piece in a box, by the sums of its trees' extreme leaves."""
    leads, work = bound_rivals(forest.member_leads, 0, box)
    budget.charge(work + _WORK_A_QUESTION)
    ends = np.reshape(leads[1:], (2, -1))  # the greatest outputs, and minus the least
    most, negated = np.where(tables.signs > 0, ends, ends[::-1]) + tables.errors
    return tables.pieces(np.stack([-negated, most]))


def _bounded(crossing: Crossing, near: Floats, box: Ints, budget: Budget) -> Subproblem | None:
    lows, highs = position_bounds(crossing.forest, crossing.tables, box, budget)
    return Subproblem(crossing, lows, highs, crossing.tables.pieces(near)).propagated()
