"""A joint bound on the trees that share a feature, kept from feature to feature as prices.

A leaf pays a price to each column in which it has entries, and a column's `fund` is at least what
the leaves of any one point pay it. So no point's margin exceeds the trees' best worths plus the
funds, whatever the prices are. `reprice` sets one column's prices to make that bound least.

All of this need hold only for points that can still win: a sheet has dropped the others' leaves.
"""

from whycert.compiler import inlined
from whycert.trees.model.arrays import Records
from whycert.trees.search.feasibility.leaf_table import LEAST_WORTH, Notes, Sheet, next_mark

_NO_LEAF = 2 * LEAST_WORTH  # the height of a run that leads to no leaf
_UNSET = 1 << 62
_GLANCES_A_UNIT = 4  # looks at a leaf or a position that take as long as one unit of work


@inlined
def _measure_runs(sheet: Sheet, notes: Notes, at: int) -> tuple[int, int, int]:
    """Give each run the height of its best leaf, were this column free of charge.

    Returns how many trees the column has, the sum of their best worths, and how many leaves.
    """
    column, following, mark = sheet.columns[at], sheet.columns[at + 1], next_mark(notes)
    heights = notes.runs[column.runs : following.runs]
    for own in heights:
        own.height = _NO_LEAF
    for entry in sheet.entries[column.entries : following.entries]:
        note, gross = notes.leaves[entry.leaf], sheet.leaves[entry.leaf].worth + entry.price
        note.gross, note.price, note.mark = gross, _UNSET, mark
        notes.runs[entry.run].height = max(notes.runs[entry.run].height, gross)
    count, bests, leaves, open_best = 0, 0, 0, 0
    for place, run in enumerate(sheet.runs[column.runs : following.runs]):
        if run.first == column.first:  # A tree begins. Its leaves with no entries suit every run.
            tree, open_best = sheet.trees[run.tree], _NO_LEAF
            for leaf in range(tree.leaves, sheet.trees[run.tree + 1].leaves):
                worth = sheet.leaves[leaf].worth
                open_best = max(open_best, _NO_LEAF if notes.leaves[leaf].mark == mark else worth)
            count, bests, notes.trees[run.tree].height = count + 1, bests + tree.best, _UNSET
            leaves += int(sheet.trees[run.tree + 1].leaves) - int(tree.leaves)
        heights[place].height = max(heights[place].height, open_best)
    return count, bests, leaves


@inlined
def _add_heights(runs: Records, heights: Records, notes: Notes, first: int, last: int) -> int:
    """Total the heights at each position, with running maxima both ways. Return the peak's."""
    positions = notes.positions
    for position in positions[first : last + 2]:
        position.total = 0
    for place, run in enumerate(runs):
        positions[run.first].total += heights[place].height
        positions[run.last + 1].total -= heights[place].height
    total, peak, choice = 0, -_UNSET, 0
    for place, position in enumerate(positions[first : last + 1]):
        total += position.total
        choice = place if total > peak else choice
        peak = max(peak, total)
        position.total, position.before = total, peak
    peak = -_UNSET
    for position in positions[first : last + 1][::-1]:
        position.after = peak = max(peak, position.total)
    return first + choice


@inlined
def _charge(sheet: Sheet, notes: Notes, entries: Records) -> None:
    """Charge each leaf what the lowest of its runs stands above the lowest of its tree's."""
    for entry in entries:
        above = notes.runs[entry.run].height - notes.trees[sheet.runs[entry.run].tree].height
        notes.leaves[entry.leaf].price = min(notes.leaves[entry.leaf].price, above)
    for entry in entries:
        note = notes.leaves[entry.leaf]
        entry.price = min(note.price, note.gross - LEAST_WORTH)
        sheet.leaves[entry.leaf].worth = note.gross - entry.price


@inlined
def reprice(sheet: Sheet, notes: Notes, at: int, slack: int) -> tuple[int, int]:
    """Bound a column's trees jointly, and rule out its hopeless ends.

    Returns the new slack, and the work of looking through its positions and its trees' leaves.
    """
    column, following, positions = sheet.columns[at], sheet.columns[at + 1], notes.positions
    slack, column.fund, column.choice = slack - column.fund, 0, column.low
    if column.runs == following.runs:
        return int(slack), 0
    runs = sheet.runs[column.runs : following.runs]
    heights = notes.runs[column.runs : following.runs]
    count, bests, leaves = _measure_runs(sheet, notes, at)
    work = (leaves + int(column.last) - int(column.first)) // _GLANCES_A_UNIT
    column.choice = _add_heights(runs, heights, notes, column.first, column.last)
    peak, others = positions[column.choice].total, slack - bests
    while column.low <= column.high and others + positions[column.low].total < 0:
        column.low += 1
    if column.low > column.high:
        return -1, work
    while others + positions[column.high].total < 0:
        column.high -= 1

    # Where a whole run falls short of the peak, its tree takes a share of the shortfall. Leaves
    # there then look worse to the other columns, and no position's total passes the peak.
    for place, run in enumerate(runs):
        own = heights[place]
        if own.height != _NO_LEAF:
            # Both running maxima take in the whole run, so no total in it exceeds the lesser.
            most = min(positions[run.last].before, positions[run.first].after)
            own.height += (peak - most) // count
            notes.trees[run.tree].height = min(notes.trees[run.tree].height, own.height)
    _charge(sheet, notes, sheet.entries[column.entries : following.entries])
    column.fund = peak
    for run in runs:
        if run.first == column.first:
            sheet.trees[run.tree].best = notes.trees[run.tree].height
            column.fund -= notes.trees[run.tree].height
    return others + peak, work
