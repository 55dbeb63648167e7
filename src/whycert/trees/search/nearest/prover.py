"""Drives the complete search on a menu from Python, in slices of work short enough for Ctrl-C."""

import math

import numpy as np

from whycert.trees.kernels.evaluation import fill_totals
from whycert.trees.model.arrays import Goal, Ints, Trees
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest import branch_and_bound as nearest
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.literals import new_ledger
from whycert.trees.search.nearest.propagation import (
    DEAREST,
    FOREST,
    FORK,
    IS_READY,
    LIMIT,
    PROVED,
    SOURCE,
    STAGE,
    TOP,
    TWIG,
    WEIGHTS,
    WORK,
    Quest,
)
from whycert.trees.search.workspace import _doubled as doubled

FIRST_LIMIT = 1e-300
_FIRST_NODES, _FIRST_LEVELS = 1 << 14, 32
_MOST_NODES_PRICED = 1 << 19
_MOST_STACK_BYTES = 1 << 28


class Prover:
    """The complete search for one goal.

    Of several losers it first heeds only one, since what refutes that refutes the goal. Another
    joins whenever a choice turns up that fails to beat it.
    """

    def __init__(self, trees: Trees, candidates: Candidates, goal: Goal) -> None:
        self._trees, self._candidates, self._goal = trees, candidates, goal
        self._heed(goal.losers[:1])
        self.begin(candidates.domains)

    @property
    def proved(self) -> float:
        """No choice of the span that costs less meets the goal."""
        return self._quest.marks.item(PROVED)

    @property
    def limit(self) -> float:
        """That of the latest round."""
        return self._quest.marks.item(LIMIT)

    def begin(self, domains: Ints, limit: float = math.inf, proved: float = 0.0) -> None:
        """Start on a span, with a round under a limit."""
        state, marks = self._quest.state, self._quest.marks
        self._quest.spans[:2], marks[LIMIT], marks[PROVED] = domains, limit, proved
        state[TOP], state[SOURCE], state[STAGE] = 1, FOREST, nearest.PRUNED
        self.exhausted = False  # whether it has reached the last ceiling that it was given

    def advance(
        self, ceiling: float, length: int, budget: Budget, *, yields: bool = False
    ) -> Ints | None:
        """Do about `length` more work, and return a choice under the ceiling if one turns up.

        If it `yields`, it also stops when a round first has to branch.
        """
        done = 0
        while True:
            quest = self._quest
            given = self._trees, self._heeded, self._candidates, quest, self._ledger
            status = nearest.seek(*given, ceiling, length - done)
            done += quest.state.item(WORK)
            if status == nearest.FOUND:
                goes_on = self._heeds_another(quest.choice)
            elif status >= nearest.NEEDS_NODES:
                goes_on = self._make_room(status)
            else:
                goes_on = status == nearest.BRANCHING and not yields
            if not goes_on:
                break
        # A search that is out of memory still pays for its slice, so that its caller ends.
        budget.charge(max(done, length * (status >= nearest.NEEDS_NODES)))
        self.exhausted = status == nearest.EXHAUSTED
        return quest.choice.copy() if status == nearest.FOUND else None

    def _heeds_another(self, choice: Ints) -> bool:
        """Start again with one more loser, if a choice fails to beat some. Return whether so."""
        winner, losers = self._goal
        if len(self._heeded.losers) == len(losers):
            return False
        totals = np.empty((1, len(self._trees.base)))
        fill_totals(self._trees, self._candidates.cells[choice][None, :], totals)
        first = max(sorted([winner, *losers.tolist()]), key=totals[0].item)  # the earliest of a tie
        if first == winner:
            return False
        domains, limit, proved = self._quest.spans[FOREST], self.limit, self.proved
        self._heed(np.append(self._heeded.losers, np.int32(first)))
        self.begin(domains, max(limit, proved, FIRST_LIMIT), proved)
        return True

    def _heed(self, losers: Ints) -> None:
        trees, width, margins = self._trees, len(self._candidates.originals), len(losers)
        room = min(_FIRST_NODES, _MOST_STACK_BYTES // TWIG.itemsize)
        self._heeded = Goal(self._goal.winner, losers)
        self._ledger = new_ledger(trees, self._candidates, margins, min(room, _MOST_NODES_PRICED))
        self._quest = Quest(
            state=np.zeros(IS_READY + 1, np.int64),
            nodes=np.empty(room, TWIG),
            roots=np.empty((margins, len(trees.roots)), np.int32),
            spans=np.empty((_FIRST_LEVELS, width, 2), np.int32),
            starts=np.empty((_FIRST_LEVELS, margins + 1), np.int64),
            slack=np.empty((_FIRST_LEVELS, margins), np.int64),
            rates=np.empty((_FIRST_LEVELS, WEIGHTS + margins)),
            marks=np.zeros(DEAREST + 1),
            anchor=np.empty(width, np.int32),
            choice=np.empty(width, np.int32),
            paid=np.empty(width, np.int32),
            point=np.empty(width, np.int32),
            box=np.empty(trees.set_starts[-1], np.int32),
            pending=np.empty(trees.depth + 2, np.int32),
            sums=np.empty(len(trees.base)),
            forks=np.empty(trees.depth + 1, FORK),
        )

    def _make_room(self, status: int) -> bool:
        quest, by_level = self._quest, ["spans", "starts", "slack", "rates"]
        names = ["nodes"] if status == nearest.NEEDS_NODES else by_level
        if 2 * getattr(quest, names[0]).nbytes >= _MOST_STACK_BYTES:
            return False
        self._quest = quest._replace(**{name: doubled(getattr(quest, name)) for name in names})
        if (room := min(len(self._quest.nodes), _MOST_NODES_PRICED)) > len(self._ledger.entries):
            self._ledger = new_ledger(self._trees, self._candidates, len(self._heeded.losers), room)
        return True
