"""Drives the priced search from Python: makes its first sheet, and gives it room."""

from typing import Self

import numpy as np

from whycert.trees.kernels.status import (
    OPEN,
    OUT_OF_MEMORY,
    REFUTED,
    WORK,
)
from whycert.trees.model.arrays import CATEGORIES_PER_WORD, Goal, Ints, Trees
from whycert.trees.search import workspace
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility import dual_search as auction
from whycert.trees.search.feasibility import leaf_table as sheets
from whycert.trees.search.feasibility.leaf_table import Notes, Sheets
from whycert.trees.search.feasibility.propagation import Stack
from whycert.trees.search.feasibility.tabulation import NONE, Index, survey_frame, tabulate
from whycert.trees.search.workspace import Workspace

_MOST_ENTRIES = 1 << 20  # of the first sheet. This also keeps every sum within 64 bits.
_ENTRIES_A_NODE = 8  # the first guess at the room needed
_WORK_AN_ENTRY = 16  # the most that writing a sheet may take


class PricedSearch:
    """One goal with one loser, in one box."""

    def __init__(self, trees: Trees, goal: Goal, stack: Sheets, notes: Notes, point: Ints) -> None:
        self._trees, self._goal, self._notes = trees, goal, notes
        self._space = Workspace(
            stack, ("leaves", "runs", "entries"), ("levels", "trees", "columns")
        )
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
        return int(self._space.arrays.state[WORK])

    def advance(self, length: int, budget: Budget) -> int:
        """Do about `length` more work. Return a status of `descend`, or OPEN on giving up."""
        trees, goal, notes, sums = (
            self._trees,
            self._goal,
            self._notes,
            np.empty(len(self._trees.base)),
        )
        status = self._space.run(
            lambda own, limit: auction.bid(trees, goal, own, notes, self.point, sums, limit),
            length,
            budget,
        )
        in_doubt = status == REFUTED and self._space.arrays.state[auction.CLOSE_CALLS]
        return OPEN if in_doubt or status == OUT_OF_MEMORY else status


def _first_sheet(trees: Trees, stack: Stack, room: int) -> Sheets | None:
    nodes, set_words = int(stack.starts[0, 1]), int(trees.set_starts[-1] - trees.set_starts[0])
    links, places, owners, marks, tops = np.empty((5, nodes), np.int32)
    firsts = np.full(len(trees.set_starts) - 1, NONE, np.int32)
    borders = np.zeros(trees.most_cells + 1, np.int32)
    index = Index(firsts, links, places, owners, marks, tops, borders)
    tree_count, columns = survey_frame(stack, index)
    made = Sheets(
        levels=np.zeros(workspace.FIRST_LEVELS, sheets.LEVEL),
        leaves=np.empty(2 * nodes, sheets.SHEET_LEAF),
        trees=np.empty((workspace.FIRST_LEVELS, tree_count + 1), sheets.SHEET_TREE),
        runs=np.empty(room, sheets.RUN),
        entries=np.empty(room, sheets.ENTRY),
        columns=np.empty((workspace.FIRST_LEVELS, columns + 1), sheets.COLUMN),
        features=np.empty(columns, np.int32),
        cell_starts=np.zeros(columns + 1, np.int32),
        cells=np.empty(nodes + 2 * columns + CATEGORIES_PER_WORD * set_words, np.int32),
        box=stack.boxes[0].copy(),
        state=np.zeros(auction.CLOSE_CALLS + 1, np.int64),
    )
    limit = int(stack.state[WORK]) + _WORK_AN_ENTRY * room
    return made if tabulate(trees, stack, index, made, limit) else None
