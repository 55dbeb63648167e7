"""Writes a frame with one margin out as a sheet."""

from typing import NamedTuple

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.boxes import copy_words, drop_category, goes_left, holds, is_categorical
from whycert.trees.kernels.status import (
    WORK,
)
from whycert.trees.model.arrays import (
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
from whycert.trees.search.feasibility.leaf_table import LEAST_WORTH, Sheet, Sheets, sheet_at
from whycert.trees.search.feasibility.propagation import Stack, right_child

NONE = -1


class Index(NamedTuple):
    """Scratch space for finding one's way about a frame."""

    firsts: Ints  # by feature: its first split
    links: Ints  # by node: a split's next on the same feature
    places: Ints  # by node: a leaf's place in the sheet
    owners: Ints  # by node: its tree
    marks: Ints  # by node: the last column that gave a leaf an entry
    tops: Ints  # a tree's splits on a feature that have no other such split above them
    borders: Ints  # by cell or position: 1 where the next one differs; all 0 between uses


@kernel
def survey_frame(stack: Stack, index: Index) -> tuple[int, int]:
    """Link each feature's splits in order. Return the number of trees, and of features split on."""
    nodes, end, trees, columns, at = stack.nodes, stack.starts[0, 1], 0, 0, 0
    while at < end:
        for node in range(at, at + nodes[at].span):
            index.owners[node], index.marks[node] = trees, -1
        at, trees = at + nodes[at].span, trees + 1
    for at in range(end - 1, -1, -1):
        feature = nodes[at].feature
        if feature != LEAF:
            columns += index.firsts[feature] == NONE
            index.links[at], index.firsts[feature] = index.firsts[feature], at
    return trees, columns


@subroutine
def _write_leaves(stack: Stack, index: Index, sheet: Sheet) -> None:
    """A tree's worst leaves become one that is open to every point, and needs no entries."""
    nodes, at, end = stack.nodes, 0, 0
    for tree in range(len(sheet.trees) - 1):
        root = nodes[at]
        sheet.trees[tree].leaves, sheet.trees[tree].best = end, root.best
        sheet.leaves[end].worth, sheet.leaves[end].tree, end = root.worst, tree, end + 1
        for node in range(at, at + root.span):
            index.places[node] = NONE
            if nodes[node].feature == LEAF and nodes[node].best > root.worst:
                sheet.leaves[end].worth, sheet.leaves[end].tree = nodes[node].best, tree
                index.places[node], end = end, end + 1
        at += root.span
    sheet.trees[-1].leaves = end


@inlined
def _write_positions(trees: Trees, stack: Stack, index: Index, feature: int, cells: Ints) -> int:
    """Write a cell for each of a feature's positions but the missing one. Return their number."""
    box, count, split = stack.boxes[0], 0, index.firsts[feature]
    low, high = box[RANGE_WORDS * feature + LOW], box[RANGE_WORDS * feature + HIGH]
    by_sets = is_categorical(trees, feature)
    while split != NONE and not by_sets:
        if low <= stack.nodes[split].cut <= high:
            index.borders[stack.nodes[split].cut] = 1
        split = index.links[split]
    for cell in range(low, high + 1):
        if holds(trees, box, feature, cell) if by_sets else index.borders[cell] or cell == high:
            cells[count], count, index.borders[cell] = cell, count + 1, 0
    return count


@inlined
def _count_up_to(cells: Ints, cut: int, gap: int) -> int:
    """How many of the cells are at most a cut, leaving out the missing one at `gap`."""
    low, high = 0, len(cells) - (gap != NONE)
    while low < high:
        middle = (low + high) // 2
        cell = cells[middle + (0 <= gap <= middle)]
        low, high = (middle + 1, high) if cell <= cut else (low, middle)
    return low


@inlined
def _insert_gap(stack: Stack, index: Index, split: int, cells: Ints) -> int:
    """Put the missing cell among the others, where the most splits send it their way."""
    votes, numbers = index.borders, cells[:-1]
    while split != NONE and not stack.nodes[split].categorical:
        node, split = stack.nodes[split], index.links[split]
        votes[_count_up_to(numbers, node.cut, NONE)] += -1 if node.missing_left else 1
    gap, total, most = 0, 0, 0
    for place in range(len(cells)):
        total, votes[place] = total + votes[place], 0
        if total > most:
            gap, most = place, total
    for place in range(len(numbers), gap, -1):
        cells[place] = cells[place - 1]
    cells[gap] = MISSING_CELL
    return gap


@inlined
def _mark_border(trees: Trees, index: Index, split: Record, cells: Ints, place: int) -> None:
    if 0 <= place < len(cells) - 1:
        here, beyond = cells[place], cells[place + 1]
        index.borders[place] |= goes_left(trees, split, here) != goes_left(trees, split, beyond)


@inlined
def _mark_borders(trees: Trees, index: Index, split: Record, cells: Ints, gap: int) -> int:
    """Mark each position that a split tells from the next. Return the work done."""
    if split.categorical:
        for place in range(len(cells)):
            _mark_border(trees, index, split, cells, place)
        return len(cells) // 2
    left = _count_up_to(cells, split.cut, gap)
    for place in (left - 1, left, gap - 1, gap):
        _mark_border(trees, index, split, cells, place)
    return 4


@inlined
def _enter_leaves(
    trees: Trees, stack: Stack, index: Index, sheet: Sheet, at: int, top: int, cell: int
) -> bool:
    """Enter the leaves under a split that a cell of its feature leads to, for the latest run."""
    nodes, pending, ends = stack.nodes, stack.pending, sheet.columns[at + 1]
    pending[0], waiting = top, 1
    while waiting:
        waiting -= 1
        node = pending[waiting]
        while nodes[node].feature != LEAF:
            right = right_child(nodes, node)
            if nodes[node].feature != nodes[top].feature:
                pending[waiting], waiting, node = right, waiting + 1, node + 1
            else:
                node = node + 1 if goes_left(trees, nodes[node], cell) else right
        stack.state[WORK] += 3
        if index.places[node] == NONE:
            continue
        if ends.entries == len(sheet.entries):
            return False
        entry = sheet.entries[ends.entries]
        entry.leaf, entry.run, entry.price = index.places[node], ends.runs - 1, 0
        index.marks[node] = at
        ends.entries += 1
    return True


@inlined
def _write_runs(
    trees: Trees, stack: Stack, index: Index, sheet: Sheet, at: int, splits: Ints, cells: Ints
) -> bool:
    """Add a tree's runs and entries to a column, given its topmost splits on that feature."""
    ends, first = sheet.columns[at + 1], 0
    stack.state[WORK] += len(cells) // 8
    for last in range(len(cells)):
        if index.borders[last] or last == len(cells) - 1:
            if ends.runs == len(sheet.runs):
                return False
            run = sheet.runs[ends.runs]
            run.tree, run.first, run.last = index.owners[splits[0]], first, last
            index.borders[last], first = 0, last + 1
            ends.runs += 1
            for top in splits:
                if not _enter_leaves(trees, stack, index, sheet, at, top, cells[last]):
                    return False
    for top in splits:  # A box can leave both sides of every split open, yet not some path.
        for node in range(top, top + stack.nodes[top].span):
            if index.places[node] != NONE and index.marks[node] != at:
                sheet.leaves[index.places[node]].worth = LEAST_WORTH
    return True


@kernel
def tabulate(trees: Trees, stack: Stack, index: Index, sheets: Sheets, limit: int) -> bool:
    """Make a surveyed frame the first sheet, free of charge.

    Returns False if it does not fit, or the stack's work passes `limit`.
    """
    sheet, at, start = sheet_at(sheets, 0), 0, 0
    _write_leaves(stack, index, sheet)
    sheets.levels[0].slack = stack.slack[0, 0]
    sheet.columns[0].runs = sheet.columns[0].entries = 0
    for feature, split in enumerate(index.firsts):
        if split == NONE:
            continue
        column, ends = sheet.columns[at], sheet.columns[at + 1]
        count = _write_positions(trees, stack, index, feature, sheets.cells[start:])
        gap = NONE
        if holds(trees, stack.boxes[0], feature, MISSING_CELL):
            count += 1
            gap = _insert_gap(stack, index, split, sheets.cells[start : start + count])
        cells = sheets.cells[start : start + count]
        sheets.features[at], start = feature, start + count
        sheets.cell_starts[at + 1] = start
        column.first, column.low, column.last, column.high = 0, 0, count - 1, count - 1
        column.fund, ends.runs, ends.entries = 0, column.runs, column.entries
        while split != NONE:
            tree, topmost, covered = index.owners[split], 0, 0
            while split != NONE and index.owners[split] == tree:
                stack.state[WORK] += _mark_borders(trees, index, stack.nodes[split], cells, gap)
                if split >= covered:
                    index.tops[topmost], topmost = split, topmost + 1
                    covered = split + stack.nodes[split].span
                split = index.links[split]
            fits = _write_runs(trees, stack, index, sheet, at, index.tops[:topmost], cells)
            if not fits or stack.state[WORK] > limit:
                return False
        at += 1
    return True


@subroutine
def write_box(trees: Trees, sheets: Sheets, level: int, box: Ints) -> None:
    """Write the box that a level's positions stand for."""
    copy_words(sheets.box, box)
    for at, feature in enumerate(sheets.features):
        column, words = sheets.columns[level, at], RANGE_WORDS * feature
        cells, highest = sheets.cells[sheets.cell_starts[at] : sheets.cell_starts[at + 1]], -1
        for place, cell in enumerate(cells):
            if column.low <= place <= column.high:
                highest = max(highest, cell)
            elif cell == MISSING_CELL:
                box[words + MISSING] = 0
            elif is_categorical(trees, feature):
                drop_category(trees, box, feature, cell)
            elif place < column.low:
                box[words + LOW] = cell + 1
        box[words + HIGH] = highest  # A position's cell is its highest.
