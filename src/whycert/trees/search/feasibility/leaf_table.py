"""A frame as a table of leaves, and the stack of such tables that the priced search keeps.

A sheet has a *column* for each feature that its frame splits on. The feature's cells are merged
into *positions* that no split of the frame tells apart, and each tree that splits on the feature
cuts those into *runs*. An *entry* says that a run leads to a leaf. A leaf with no entry in a column
is open to all of that column's positions.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.boxes import copy_first
from whycert.trees.model.arrays import Ints, Longs, Records


def _record(longs: str, indices: str) -> np.dtype[np.void]:
    fields = [(name, "i8") for name in longs.split()] + [(name, "u4") for name in indices.split()]
    return np.dtype(fields, align=True)


# A leaf's `worth` is its margin less its prices, and a tree's `best` is at least each leaf's worth.
SHEET_LEAF = _record("worth", "tree")
SHEET_TREE = _record("best", "leaves")
RUN = _record("", "tree first last")
ENTRY = _record("price", "leaf run")  # All of a leaf's entries in a column hold the same price.
# Runs cover positions `first` to `last`, of which only `low` to `high` are still in question.
COLUMN = _record("fund", "runs entries first last low high choice")
LEVEL = _record("slack", "leaves runs entries turn")

# `gross` is a worth with some prices given back, and `place` is where a part goes in packing.
LEAF_NOTE = _record("gross price mark", "count place")
RUN_NOTE = _record("height", "place")
TREE_NOTE = _record("height mark", "count")
# In repricing, `before` and `after` are the greatest totals up to a position and from it onwards.
POSITION_NOTE = _record("total before after", "")

LEAST_WORTH = -(1 << 40)  # far below any margin, yet no sum over a sheet can overflow
_GONE = (1 << 32) - 1  # in place of a place
_NEEDLESS = -1  # in place of a price


class Sheet(NamedTuple):
    """One box's table. Runs lie in order of column, tree and position; entries by column and run.

    Each tree and column holds where its parts start, and one more at the end holds their number.
    """

    leaves: Records
    trees: Records
    runs: Records
    entries: Records
    columns: Records


class Notes(NamedTuple):
    """Scratch space. A `mark` equal to `clock[0]` was made in the present pass."""

    leaves: Records
    trees: Records
    runs: Records
    positions: Records
    clock: Longs
    box: Ints
    pending: Ints


class Sheets(NamedTuple):
    """Everything that a paused priced search needs in order to go on."""

    levels: Records  # each level's slack, where its parts start, and the column to price first
    leaves: Records
    trees: Records  # level by tree
    runs: Records
    entries: Records
    columns: Records  # level by column
    features: Ints  # by column
    cell_starts: Ints  # a column's position p stands for cells[cell_starts[column] + p]
    cells: Ints
    box: Ints  # that of the first level
    state: Longs


@inlined
def sheet_at(sheets: Sheets, level: int) -> Sheet:
    """A level's part of the stack."""
    starts = sheets.levels[level]
    return Sheet(
        sheets.leaves[starts.leaves :],
        sheets.trees[level],
        sheets.runs[starts.runs :],
        sheets.entries[starts.entries :],
        sheets.columns[level],
    )


@inlined
def next_mark(notes: Notes) -> int:
    """A mark that no note has yet."""
    notes.clock[0] += 1
    return notes.clock[0]  # type: ignore[no-any-return]


@subroutine
def _judge_column(sheet: Sheet, notes: Notes, at: int, low: int, high: int) -> None:
    """Note what is left of a column within some positions.

    A leaf that no run leads to any more is gone. One that every run leads to gets its price back,
    and loses its entries.
    """
    column, following = sheet.columns[at], sheet.columns[at + 1]
    runs = sheet.runs[column.runs : following.runs]
    entries = sheet.entries[column.entries : following.entries]
    for run in runs:
        notes.trees[run.tree].count = 0
    for run in runs:
        notes.trees[run.tree].count += run.first <= high and run.last >= low
    for entry in entries:
        notes.leaves[entry.leaf].count = 0
        notes.leaves[entry.leaf].price = entry.price
    for entry in entries:
        run = sheet.runs[entry.run]
        notes.leaves[entry.leaf].count += run.first <= high and run.last >= low
    for entry in entries:
        note = notes.leaves[entry.leaf]
        if note.count == 0:
            note.place = _GONE
        elif note.count == notes.trees[sheet.leaves[entry.leaf].tree].count:
            note.gross, note.price = note.gross + note.price, 0
            entry.price = _NEEDLESS


@subroutine
def _pack_leaves(sheet: Sheet, notes: Notes) -> bool:
    """Keep the leaves that are not gone. Return False if a tree has none."""
    end, start = 0, 0
    for tree in range(len(sheet.trees) - 1):
        stop, best = sheet.trees[tree + 1].leaves, LEAST_WORTH
        sheet.trees[tree].leaves = end
        for note in notes.leaves[start:stop]:
            if note.place != _GONE:
                sheet.leaves[end].worth, sheet.leaves[end].tree = note.gross, tree
                note.place, end, best = end, end + 1, max(best, note.gross)
        if end == sheet.trees[tree].leaves:
            return False
        sheet.trees[tree].best, start = best, stop
    sheet.trees[-1].leaves = end
    return True


@subroutine
def _pack_columns(sheet: Sheet, notes: Notes) -> None:
    """Keep the entries that still say something, and the runs of their trees."""
    run_end, entry_end, run_start, entry_start = 0, 0, 0, 0
    for at in range(len(sheet.columns) - 1):
        column, following, mark = sheet.columns[at], sheet.columns[at + 1], next_mark(notes)
        entries = sheet.entries[entry_start : following.entries]
        column.first, column.last = column.low, column.high
        column.runs, column.entries = run_end, entry_end
        for entry in entries:
            if entry.price != _NEEDLESS and notes.leaves[entry.leaf].place != _GONE:
                notes.trees[sheet.runs[entry.run].tree].mark = mark
        for place in range(run_start, following.runs):
            run, copy = sheet.runs[place], sheet.runs[run_end]
            first, last = max(run.first, column.low), min(run.last, column.high)
            notes.runs[place].place = _GONE
            if first <= last and notes.trees[run.tree].mark == mark:
                copy.tree, copy.first, copy.last = run.tree, first, last
                notes.runs[place].place, run_end = run_end, run_end + 1
        for entry in entries:
            leaf, run = notes.leaves[entry.leaf].place, notes.runs[entry.run].place
            if entry.price != _NEEDLESS and leaf != _GONE and run != _GONE:
                copy = sheet.entries[entry_end]
                copy.leaf, copy.run, copy.price = leaf, run, entry.price
                entry_end += 1
        run_start, entry_start = following.runs, following.entries
    sheet.columns[-1].runs, sheet.columns[-1].entries = run_end, entry_end


@subroutine
def cut_down(sheet: Sheet, notes: Notes, slack: int) -> int:
    """Drop what a sheet's `low` and `high` rule out, and leaves that lose more than the slack.

    Returns the new slack, which is negative if the box is refuted.
    """
    for at, leaf in enumerate(sheet.leaves[: sheet.trees[-1].leaves]):
        note = notes.leaves[at]
        note.gross = leaf.worth
        note.place = _GONE if leaf.worth < sheet.trees[leaf.tree].best - slack else 0
    for at, column in enumerate(sheet.columns[:-1]):
        if (column.low, column.high) != (column.first, column.last):
            _judge_column(sheet, notes, at, column.low, column.high)
    for tree in sheet.trees[:-1]:
        slack -= tree.best
    if not _pack_leaves(sheet, notes):
        return -1
    _pack_columns(sheet, notes)
    for tree in sheet.trees[:-1]:
        slack += tree.best
    return slack


@subroutine
def push_copy(sheets: Sheets, level: int) -> bool:
    """Make the next level a copy of this one. Return False if there is no room."""
    sheet, own, upper = sheet_at(sheets, level), sheets.levels[level], sheets.levels[level + 1]
    leaves, runs, entries = (
        sheet.trees[-1].leaves,
        sheet.columns[-1].runs,
        sheet.columns[-1].entries,
    )
    if 2 * leaves > len(sheet.leaves) or 2 * runs > len(sheet.runs):
        return False
    if 2 * entries > len(sheet.entries):
        return False
    upper.leaves, upper.runs = own.leaves + leaves, own.runs + runs
    upper.entries, upper.slack, upper.turn = own.entries + entries, own.slack, own.turn
    copy = sheet_at(sheets, level + 1)
    copy_first(sheet.leaves, copy.leaves, leaves)
    copy_first(sheet.runs, copy.runs, runs)
    copy_first(sheet.entries, copy.entries, entries)
    copy_first(sheet.trees, copy.trees, len(sheet.trees))
    copy_first(sheet.columns, copy.columns, len(sheet.columns))
    return True
