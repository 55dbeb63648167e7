"""A subforest with one margin as a table of leaves, and the dual search's stack of such tables.

A table has a *column* for each feature that its subforest splits on. The feature's cells are merged
into *positions* that no split tells apart, and each tree that splits on the feature cuts those into
*runs*. An *entry* says that a run leads to a leaf.

Invariant: a point can reach a leaf only if, in each column where the leaf has entries, the point's
position lies in the run of one of them. A leaf is dropped only if no point of the box that meets
the goal reaches it.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.boxes import copy_first
from whycert.trees.model.arrays import Floats, Ints, Longs, Records, Trees
from whycert.trees.search.feasibility import tuning


def _record(values: str, indices: str) -> np.dtype[np.void]:
    """Indices are unsigned, so that Numba need not check whether they count from the end."""
    fields = [(name, "i8") for name in values.split()] + [(name, "u4") for name in indices.split()]
    return np.dtype(fields, align=True)


# `dual_descent` explains reduced values, multipliers and feature terms.
TABLE_LEAF = np.dtype([("reduced", "i8"), ("margin", "i4"), ("tree", "u4")], align=True)
TABLE_TREE = _record("best", "leaves")  # `best` is at least each of its leaves' reduced values.
RUN = _record("", "tree first last")
ENTRY = _record("multiplier", "leaf run")  # A leaf's entries in a column hold one multiplier.
# A column's runs cover positions `first` to `last`, of which the box holds `low` to `high`. Its
# `argmax` is the position that was best at its last block update.
COLUMN = _record("term", "runs entries first last low high argmax")
LEVEL = _record("slack", "leaves runs entries first_column")  # where its parts and updates start

# Scratch records. `restored` is a reduced value with some multipliers added back, and `index` is
# where a leaf or run moves to when the table is compacted. `prune_table` explains a `weight`.
_LEAF_SCRATCH = _record("restored multiplier stamp", "count index")
_RUN_SCRATCH = _record("value", "index")
_TREE_SCRATCH = _record("least stamp weight", "count")
_POSITION_SCRATCH = _record("total before after", "")

TOP, NEAR_TIES = 1, 2  # in TableStack.state, after WORK
LEAST_VALUE = -(1 << 40)  # far below any margin, yet no sum over a table can overflow
_DROPPED = (1 << 32) - 1  # in place of an index
_REDUNDANT = -1  # in place of a multiplier: the entry's leaf is open to every position


class LeafTable(NamedTuple):
    """One box's table. Runs lie in order of column, tree and position; entries by column and run.

    Each tree and column holds where its parts start, and one more at the end holds their number.
    """

    leaves: Records
    trees: Records
    runs: Records
    entries: Records
    columns: Records


class TableStack(NamedTuple):
    """The tables of a depth-first search's open boxes, each at a level."""

    levels: Records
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


class Scratch(NamedTuple):
    """Scratch space. A record whose `stamp` is `last_stamp[0]` was marked in the present pass."""

    leaves: Records
    trees: Records
    runs: Records
    positions: Records
    last_stamp: Longs
    box: Ints
    pending: Ints
    totals: Floats


def new_scratch(trees: Trees, tables: TableStack) -> Scratch:
    """Scratch space for the first table of a stack, which is the largest."""
    return Scratch(
        leaves=np.zeros(tables.trees["leaves"][0, -1], _LEAF_SCRATCH),
        trees=np.zeros(tables.trees.shape[1], _TREE_SCRATCH),
        runs=np.empty(tables.columns["runs"][0, -1], _RUN_SCRATCH),
        positions=np.empty(trees.most_cells + 2, _POSITION_SCRATCH),
        last_stamp=np.zeros(1, np.int64),
        box=np.empty_like(tables.box),
        pending=np.empty(trees.depth + 2, np.int32),
        totals=np.empty(len(trees.base)),
    )


@inlined
def table_at(tables: TableStack, level: int) -> LeafTable:
    """A level's part of the stack."""
    starts = tables.levels[level]
    return LeafTable(
        tables.leaves[starts.leaves :],
        tables.trees[level],
        tables.runs[starts.runs :],
        tables.entries[starts.entries :],
        tables.columns[level],
    )


@inlined
def next_stamp(scratch: Scratch) -> int:
    """A stamp that no record has yet."""
    scratch.last_stamp[0] += 1
    return scratch.last_stamp[0]  # type: ignore[no-any-return]


@subroutine
def _narrow_column(table: LeafTable, scratch: Scratch, at: int, low: int, high: int) -> None:
    """Mark what follows from keeping only some of a column's positions.

    A leaf that no run leads to any more is dropped. One that all of its tree's runs lead to needs
    no entries in the column, and its multiplier goes back into its reduced value.
    """
    column, following = table.columns[at], table.columns[at + 1]
    runs = table.runs[column.runs : following.runs]
    entries = table.entries[column.entries : following.entries]
    for run in runs:
        scratch.trees[run.tree].count = 0
    for run in runs:
        scratch.trees[run.tree].count += (run.first <= high) & (run.last >= low)
    for entry in entries:
        scratch.leaves[entry.leaf].count = 0
        scratch.leaves[entry.leaf].multiplier = entry.multiplier
    for entry in entries:
        run = table.runs[entry.run]
        scratch.leaves[entry.leaf].count += (run.first <= high) & (run.last >= low)
    for entry in entries:
        leaf = scratch.leaves[entry.leaf]
        if leaf.count == 0:
            leaf.index = _DROPPED
        elif leaf.count == scratch.trees[table.leaves[entry.leaf].tree].count:
            leaf.restored, leaf.multiplier = leaf.restored + leaf.multiplier, 0
            entry.multiplier = _REDUNDANT


@subroutine
def _compact_leaves(table: LeafTable, scratch: Scratch) -> bool:
    """Keep the leaves that are not dropped. Return False if a tree has none."""
    end, start = 0, 0
    for tree in range(len(table.trees) - 1):
        stop, best = table.trees[tree + 1].leaves, LEAST_VALUE
        table.trees[tree].leaves, least, most = end, -LEAST_VALUE, LEAST_VALUE
        for at in range(start, stop):
            leaf, copy = scratch.leaves[at], table.leaves[end]
            if leaf.index != _DROPPED:
                copy.reduced, copy.margin, copy.tree = leaf.restored, table.leaves[at].margin, tree
                leaf.index, end, best = end, end + 1, max(best, leaf.restored)
                least, most = min(least, copy.margin), max(most, copy.margin)
        if end == table.trees[tree].leaves:
            return False
        table.trees[tree].best, start = best, stop
        own = scratch.trees[tree]
        own.weight, own.count = 1 + (most - least) // tuning.UNITS_A_WEIGHT, 0
    table.trees[-1].leaves = end
    return True


@subroutine
def _compact_columns(table: LeafTable, scratch: Scratch) -> None:
    """Keep the entries that still restrict a leaf, and the runs of the trees that have some.

    Every item is copied, and the next overwrites one that does not stay: a branch would be slower.
    A tree's `count`, which is 0 on entry, becomes the number of columns in which it has runs.
    """
    run_end, entry_end, run_start, entry_start = 0, 0, 0, 0
    for at in range(len(table.columns) - 1):
        column, following, stamp = table.columns[at], table.columns[at + 1], next_stamp(scratch)
        entries = table.entries[entry_start : following.entries]
        column.first, column.last = column.low, column.high
        column.runs, column.entries = run_end, entry_end
        for entry in entries:
            stays = (entry.multiplier != _REDUNDANT) & (
                scratch.leaves[entry.leaf].index != _DROPPED
            )
            tree = scratch.trees[table.runs[entry.run].tree]
            tree.stamp = max(tree.stamp, stamp * stays)
        for index in range(run_start, following.runs):
            run, copy = table.runs[index], table.runs[run_end]
            first, last = max(run.first, column.low), min(run.last, column.high)
            stays = (first <= last) & (scratch.trees[run.tree].stamp == stamp)
            scratch.trees[run.tree].count += stays & (first == column.low)
            copy.tree, copy.first, copy.last = run.tree, first, last
            scratch.runs[index].index, run_end = run_end if stays else _DROPPED, run_end + stays
        for entry in entries:
            leaf, run = scratch.leaves[entry.leaf].index, scratch.runs[entry.run].index
            stays = (entry.multiplier != _REDUNDANT) & (leaf != _DROPPED) & (run != _DROPPED)
            copy, entry_end = table.entries[entry_end], entry_end + stays
            copy.leaf, copy.run, copy.multiplier = leaf, run, entry.multiplier
        run_start, entry_start = following.runs, following.entries
    table.columns[-1].runs, table.columns[-1].entries = run_end, entry_end


@subroutine
def prune_table(table: LeafTable, scratch: Scratch, slack: int) -> int:
    """Drop the leaves outside the box, and those that lose more than the slack.

    The second rule is reduced-cost fixing. Returns the new slack: negative if the box is refuted.

    It also gives each tree a `weight`, for how much it ties columns together: the spread of its
    margins, or 0 if it has only one column. Any weights from 0 up would be sound.
    """
    for at, leaf in enumerate(table.leaves[: table.trees[-1].leaves]):
        own = scratch.leaves[at]
        own.restored = leaf.reduced
        own.index = _DROPPED if leaf.reduced < table.trees[leaf.tree].best - slack else 0
    for at, column in enumerate(table.columns[:-1]):
        if (column.low, column.high) != (column.first, column.last):
            _narrow_column(table, scratch, at, column.low, column.high)
    for tree in table.trees[:-1]:
        slack -= tree.best
    if not _compact_leaves(table, scratch):
        return -1
    _compact_columns(table, scratch)
    for at, tree in enumerate(table.trees[:-1]):
        slack += tree.best
        scratch.trees[at].weight *= scratch.trees[at].count > 1
    return slack


@subroutine
def push_copy(tables: TableStack, level: int) -> bool:
    """Make the next level a copy of this one. Return False if there is no room."""
    table, own, upper = table_at(tables, level), tables.levels[level], tables.levels[level + 1]
    leaves, ends = table.trees[-1].leaves, table.columns[-1]
    if 2 * leaves > len(table.leaves) or 2 * ends.runs > len(table.runs):
        return False
    if 2 * ends.entries > len(table.entries):
        return False
    upper.leaves, upper.runs = own.leaves + leaves, own.runs + ends.runs
    upper.entries = own.entries + ends.entries
    upper.slack, upper.first_column = own.slack, own.first_column
    copy = table_at(tables, level + 1)
    copy_first(table.leaves, copy.leaves, leaves)
    copy_first(table.runs, copy.runs, ends.runs)
    copy_first(table.entries, copy.entries, ends.entries)
    copy_first(table.trees, copy.trees, len(table.trees))
    copy_first(table.columns, copy.columns, len(table.columns))
    return True
