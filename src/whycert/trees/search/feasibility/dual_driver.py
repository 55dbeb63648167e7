"""Drives the priced search from Python: makes its first sheet, and gives it room."""

from typing import Self

import numpy as np

from whycert.trees.model.arrays import CATEGORIES_PER_WORD, Goal, Ints, Trees, doubled
from whycert.trees.search.feasibility import branch_and_bound as descent
from whycert.trees.search.feasibility import dual_search as auction
from whycert.trees.search.feasibility import leaf_table as sheets
from whycert.trees.search.feasibility.leaf_table import Notes, Sheets
from whycert.trees.search.feasibility.propagation import WORK, Stack
from whycert.trees.search.feasibility.tabulation import NONE, Index, survey_frame, tabulate

_MOST_ENTRIES = 1 << 20  # of the first sheet. This also keeps every sum within 64 bits.
_ENTRIES_A_NODE = 8  # the first guess at the room needed
_WORK_AN_ENTRY = 16  # the most that writing a sheet may take
_FIRST_LEVELS = 32
_MOST_BYTES = 1 << 28


class PricedSearch:
    """One goal with one loser, in one box."""

    def __init__(self, trees: Trees, goal: Goal, stack: Sheets, notes: Notes, point: Ints) -> None:
        self._trees, self._goal, self._sheets, self._notes = trees, goal, stack, notes
        self.point = point

    @classmethod
    def of_frame(cls, trees: Trees, goal: Goal, stack: Stack, point: Ints) -> Self | None:
        """The search of a stack's only box, which holds `point`. None if its frame is too large."""
        nodes = int(stack.starts[0, 1])
        room = _ENTRIES_A_NODE * nodes + 1
        while room <= _MOST_ENTRIES:
            if made := _first_sheet(trees, stack, room):
                notes = Notes(
                    leaves=np.zeros(nodes, sheets.LEAF_NOTE),
                    trees=np.zeros(made.trees.shape[1], sheets.TREE_NOTE),
                    runs=np.empty(made.columns["runs"][0, -1], sheets.RUN_NOTE),
                    positions=np.empty(trees.most_cells + 2, sheets.POSITION_NOTE),
                    clock=np.zeros(1, np.int64),
                    box=np.empty_like(made.box),
                    pending=np.empty_like(stack.pending),
                )
                return cls(trees, goal, made, notes, point)
            room *= 4
        return None

    @property
    def work(self) -> int:
        """The work done so far."""
        return int(self._sheets.state[auction.WORK])

    def advance(self, length: int) -> int | None:
        """Do about `length` more work. Return a status of `descend`, or None on giving up."""
        limit, sums = self.work + length, np.empty(len(self._trees.base))
        while True:
            own = self._sheets
            status = auction.bid(self._trees, self._goal, own, self._notes, self.point, sums, limit)
            if status == descent.NEEDS_NODES:
                short = ("leaves", "runs", "entries")
            elif status == descent.NEEDS_LEVELS:
                short = ("levels", "trees", "columns")
            else:
                in_doubt = status == descent.EXHAUSTED and own.state[auction.CLOSE_CALLS]
                return None if in_doubt else status
            if 2 * sum(getattr(own, name).nbytes for name in short) > _MOST_BYTES:
                return None
            self._sheets = own._replace(**{name: doubled(getattr(own, name)) for name in short})


def _first_sheet(trees: Trees, stack: Stack, room: int) -> Sheets | None:
    nodes, set_words = int(stack.starts[0, 1]), int(trees.set_starts[-1] - trees.set_starts[0])
    links, places, owners, marks, tops = np.empty((5, nodes), np.int32)
    firsts = np.full(len(trees.set_starts) - 1, NONE, np.int32)
    borders = np.zeros(trees.most_cells + 1, np.int32)
    index = Index(firsts, links, places, owners, marks, tops, borders)
    tree_count, columns = survey_frame(stack, index)
    made = Sheets(
        levels=np.zeros(_FIRST_LEVELS, sheets.LEVEL),
        leaves=np.empty(2 * nodes, sheets.SHEET_LEAF),
        trees=np.empty((_FIRST_LEVELS, tree_count + 1), sheets.SHEET_TREE),
        runs=np.empty(room, sheets.RUN),
        entries=np.empty(room, sheets.ENTRY),
        columns=np.empty((_FIRST_LEVELS, columns + 1), sheets.COLUMN),
        features=np.empty(columns, np.int32),
        cell_starts=np.zeros(columns + 1, np.int32),
        cells=np.empty(nodes + 2 * columns + CATEGORIES_PER_WORD * set_words, np.int32),
        box=stack.boxes[0].copy(),
        state=np.zeros(auction.CLOSE_CALLS + 1, np.int64),
    )
    limit = int(stack.state[WORK]) + _WORK_AN_ENTRY * room
    return made if tabulate(trees, stack, index, made, limit) else None
