"""Turns a subforest with one margin into a leaf table, and a table's positions back into a box.

Invariant: each point of the box that can meet the goal has the same margin in the table, taking the
best leaf that is open to it in each tree, as it has in the subforest. All multipliers start at 0.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.boxes import copy_words, drop_category, goes_left, holds, is_categorical
from whycert.trees.kernels.status import WORK
from whycert.trees.kernels.subforests import right_child
from whycert.trees.model.arrays import (
    CATEGORIES_PER_WORD,
    HIGH,
    LEAF,
    LOW,
    MISSING,
    MISSING_CELL,
    RANGE_WORDS,
    Ints,
    Record,
    Trees,
)
from whycert.trees.search import workspace
from whycert.trees.search.feasibility import leaf_table, tuning
from whycert.trees.search.feasibility.leaf_table import LEAST_VALUE, LeafTable, TableStack, table_at
from whycert.trees.search.feasibility.propagation import Stack

_NONE = -1


class _Links(NamedTuple):
    """Indexes into a subforest, and scratch space."""

    first_split: Ints  # by feature
    next_split: Ints  # by split: the next one on the same feature
    leaf_index: Ints  # by node: where a leaf is in the table
    tree: Ints  # by node
    last_column: Ints  # by node: the last one that gave a leaf an entry
    topmost: Ints  # a tree's splits on a feature that have no other such split above them
    boundaries: Ints  # by cell or position: 1 where the next one differs; all 0 between uses


def tabulate(trees: Trees, stack: Stack) -> TableStack | None:
    """The table of a stack's only box, unless it is too large. The stack counts the work."""
    nodes, levels = stack.starts.item(0, 1), workspace.FIRST_LEVELS
    set_cells = CATEGORIES_PER_WORD * int(trees.set_starts[-1] - trees.set_starts[0])
    room = tuning.ENTRIES_A_NODE * nodes + 1
    while room <= tuning.MOST_ENTRIES:
        links = _Links._make(
            [
                np.full(len(trees.set_starts) - 1, _NONE, np.int32),
                *np.full((5, nodes), _NONE, np.int32),
                np.zeros(trees.most_cells + 1, np.int32),
            ]
        )
        tree_count, columns = _link_splits(stack, links)
        tables = TableStack(
            levels=np.zeros(levels, leaf_table.LEVEL),
            leaves=np.empty(2 * nodes, leaf_table.TABLE_LEAF),
            trees=np.empty((levels, tree_count + 1), leaf_table.TABLE_TREE),
            runs=np.empty(room, leaf_table.RUN),
            entries=np.empty(room, leaf_table.ENTRY),
            columns=np.empty((levels, columns + 1), leaf_table.COLUMN),
            features=np.empty(columns, np.int32),
            cell_starts=np.zeros(columns + 1, np.int32),
            cells=np.empty(nodes + 2 * columns + set_cells, np.int32),
            box=stack.boxes[0].copy(),
            state=np.zeros(leaf_table.NEAR_TIES + 1, np.int64),
        )
        limit = stack.state.item(WORK) + tuning.WORK_AN_ENTRY * room
        if _write_table(trees, stack, links, tables, limit):
            return tables
        room *= 4
    return None


@kernel
def _link_splits(stack: Stack, links: _Links) -> tuple[int, int]:
    """Chain each feature's splits in order. Return the number of trees, and of columns."""
    nodes, end, trees, columns, at = stack.nodes, stack.starts[0, 1], 0, 0, 0
    while at < end:
        for node in range(at, at + nodes[at].size):
            links.tree[node] = trees
        at, trees = at + nodes[at].size, trees + 1
    for at in range(end - 1, -1, -1):
        feature = nodes[at].feature
        if feature != LEAF:
            columns += links.first_split[feature] == _NONE
            links.next_split[at], links.first_split[feature] = links.first_split[feature], at
    return trees, columns


@subroutine
def _write_leaves(stack: Stack, links: _Links, table: LeafTable) -> None:
    """List each tree's leaves. Its worst ones become one that is open to every point."""
    nodes, at, end = stack.nodes, 0, 0
    for tree in range(len(table.trees) - 1):
        root = nodes[at]
        table.trees[tree].leaves, table.trees[tree].best = end, root.best
        table.leaves[end].reduced, table.leaves[end].tree, end = root.worst, tree, end + 1
        for node in range(at, at + root.size):
            if nodes[node].feature == LEAF and nodes[node].best > root.worst:
                table.leaves[end].reduced, table.leaves[end].tree = nodes[node].best, tree
                links.leaf_index[node], end = end, end + 1
        at += root.size
    table.trees[-1].leaves = end
    for leaf in table.leaves[:end]:
        leaf.margin = leaf.reduced


@inlined
def _write_positions(trees: Trees, stack: Stack, links: _Links, feature: int, cells: Ints) -> int:
    """Write the highest cell of each position but the missing one. Return their number."""
    box, count, split = stack.boxes[0], 0, links.first_split[feature]
    low, high = box[RANGE_WORDS * feature + LOW], box[RANGE_WORDS * feature + HIGH]
    by_sets = is_categorical(trees, feature)
    while split != _NONE and not by_sets:
        if low <= stack.nodes[split].cut <= high:
            links.boundaries[stack.nodes[split].cut] = 1
        split = links.next_split[split]
    for cell in range(low, high + 1):
        if holds(trees, box, feature, cell) if by_sets else links.boundaries[cell] or cell == high:
            cells[count], count, links.boundaries[cell] = cell, count + 1, 0
    return count


@inlined
def _count_up_to(cells: Ints, cut: int, missing: int) -> int:
    """How many of the cells are at most a cut, apart from the one at position `missing`."""
    low, high = 0, len(cells) - (missing != _NONE)
    while low < high:
        middle = (low + high) // 2
        cell = cells[middle + (0 <= missing <= middle)]
        low, high = (middle + 1, high) if cell <= cut else (low, middle)
    return low


@inlined
def _insert_missing(stack: Stack, links: _Links, split: int, cells: Ints) -> int:
    """Insert the missing cell where most splits route it as they do a neighbour, to save runs.

    The last of `cells` is spare on entry. Returns the missing cell's position.
    """
    votes, numbers = links.boundaries, cells[:-1]
    while split != _NONE and not stack.nodes[split].categorical:
        node, split = stack.nodes[split], links.next_split[split]
        votes[_count_up_to(numbers, node.cut, _NONE)] += -1 if node.missing_left else 1
    missing, total, most = 0, 0, 0
    for position in range(len(cells)):
        total, votes[position] = total + votes[position], 0
        if total > most:
            missing, most = position, total
    for position in range(len(numbers), missing, -1):
        cells[position] = cells[position - 1]
    cells[missing] = MISSING_CELL
    return missing


@inlined
def _mark_boundary(trees: Trees, links: _Links, split: Record, cells: Ints, position: int) -> None:
    if 0 <= position < len(cells) - 1:
        here = goes_left(trees, split, cells[position])
        links.boundaries[position] |= here != goes_left(trees, split, cells[position + 1])


@inlined
def _mark_boundaries(trees: Trees, links: _Links, split: Record, cells: Ints, missing: int) -> int:
    """Mark each position that a split tells from the next. Return the work done."""
    if split.categorical:
        for position in range(len(cells)):
            _mark_boundary(trees, links, split, cells, position)
        return len(cells) // 2
    left = _count_up_to(cells, split.cut, missing)
    for position in (left - 1, left, missing - 1, missing):
        _mark_boundary(trees, links, split, cells, position)
    return 4


@inlined
def _write_entries(
    trees: Trees, stack: Stack, links: _Links, table: LeafTable, at: int, root: int, cell: int
) -> bool:
    """Give the latest run an entry for each leaf under a split that its `cell` leads to."""
    nodes, pending, ends = stack.nodes, stack.pending, table.columns[at + 1]
    pending[0], waiting = root, 1
    while waiting:
        waiting -= 1
        node = pending[waiting]
        while nodes[node].feature != LEAF:
            right = right_child(nodes, node)
            if nodes[node].feature != nodes[root].feature:
                pending[waiting], waiting, node = right, waiting + 1, node + 1
            else:
                node = node + 1 if goes_left(trees, nodes[node], cell) else right
        stack.state[WORK] += 3
        if links.leaf_index[node] == _NONE:
            continue
        if ends.entries == len(table.entries):
            return False
        entry = table.entries[ends.entries]
        entry.leaf, entry.run, entry.multiplier = links.leaf_index[node], ends.runs - 1, 0
        links.last_column[node] = at
        ends.entries += 1
    return True


@inlined
def _write_runs(
    trees: Trees, stack: Stack, links: _Links, table: LeafTable, at: int, splits: Ints, cells: Ints
) -> bool:
    """Add a tree's runs and entries to a column, given its topmost splits on that feature."""
    ends, first = table.columns[at + 1], 0
    stack.state[WORK] += len(cells) // 8
    for last in range(len(cells)):
        if links.boundaries[last] or last == len(cells) - 1:
            if ends.runs == len(table.runs):
                return False
            run = table.runs[ends.runs]
            run.tree, run.first, run.last = links.tree[splits[0]], first, last
            links.boundaries[last], first = 0, last + 1
            ends.runs += 1
            for root in splits:
                if not _write_entries(trees, stack, links, table, at, root, cells[last]):
                    return False
    # A leaf that no run leads to is unreachable, but having no entry would leave it open to all.
    for root in splits:
        for node in range(root, root + stack.nodes[root].size):
            if links.leaf_index[node] != _NONE and links.last_column[node] != at:
                table.leaves[links.leaf_index[node]].reduced = LEAST_VALUE
    return True


@inlined
def _write_column(
    trees: Trees, stack: Stack, links: _Links, tables: TableStack, at: int, limit: int
) -> bool:
    """Write a column's positions, and then the runs and entries of one tree after another."""
    table, feature, start = table_at(tables, 0), tables.features[at], tables.cell_starts[at]
    column, ends, split = table.columns[at], table.columns[at + 1], links.first_split[feature]
    size, missing = _write_positions(trees, stack, links, feature, tables.cells[start:]), _NONE
    if holds(trees, stack.boxes[0], feature, MISSING_CELL):
        size += 1
        missing = _insert_missing(stack, links, split, tables.cells[start : start + size])
    cells, tables.cell_starts[at + 1] = tables.cells[start : start + size], start + size
    column.first, column.low, column.last, column.high = 0, 0, size - 1, size - 1
    column.term, ends.runs, ends.entries = 0, column.runs, column.entries
    while split != _NONE:
        tree, count, covered = links.tree[split], 0, 0
        while split != _NONE and links.tree[split] == tree:
            stack.state[WORK] += _mark_boundaries(trees, links, stack.nodes[split], cells, missing)
            if split >= covered:
                links.topmost[count], count = split, count + 1
                covered = split + stack.nodes[split].size
            split = links.next_split[split]
        fits = _write_runs(trees, stack, links, table, at, links.topmost[:count], cells)
        if not fits or stack.state[WORK] > limit:
            return False
    return True


@kernel
def _write_table(trees: Trees, stack: Stack, links: _Links, tables: TableStack, limit: int) -> bool:
    """Write the first table. Return False if it does not fit, or the work passes `limit`."""
    table, at = table_at(tables, 0), 0
    _write_leaves(stack, links, table)
    tables.levels[0].slack = stack.slack[0, 0]
    table.columns[0].runs = table.columns[0].entries = 0
    for feature, split in enumerate(links.first_split):
        if split != _NONE:
            tables.features[at] = feature
            if not _write_column(trees, stack, links, tables, at, limit):
                return False
            at += 1
    return True


@subroutine
def write_box(trees: Trees, tables: TableStack, level: int, box: Ints) -> None:
    """Write the box that a level's positions stand for."""
    copy_words(tables.box, box)
    for at, feature in enumerate(tables.features):
        column, words = tables.columns[level, at], RANGE_WORDS * feature
        cells, highest = tables.cells[tables.cell_starts[at] : tables.cell_starts[at + 1]], -1
        for position, cell in enumerate(cells):
            if column.low <= position <= column.high:
                highest = max(highest, cell)
            elif cell == MISSING_CELL:
                box[words + MISSING] = 0
            elif is_categorical(trees, feature):
                drop_category(trees, box, feature, cell)
            elif position < column.low:
                box[words + LOW] = cell + 1
        box[words + HIGH] = highest
