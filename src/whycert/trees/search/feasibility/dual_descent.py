"""The Lagrangian bound of a leaf table, lowered by block-coordinate descent in whole units.

A leaf has a *multiplier* in each column where it has entries, and its *reduced value* is its margin
less those. A column's *term* is at least the sum of its multipliers over the leaves of any one
point.

Invariant: whatever the multipliers, no point that meets the goal has a margin above the sum of the
trees' best reduced values and the columns' terms. The slack is that sum less what the goal needs.
"""

from whycert.compiler import inlined
from whycert.trees.model.arrays import Record, Records
from whycert.trees.search.feasibility import tuning
from whycert.trees.search.feasibility.leaf_table import LEAST_VALUE, LeafTable, Scratch, next_stamp

_NO_LEAF = 2 * LEAST_VALUE  # the value of a run that leads to no leaf
_INFINITE = 1 << 62


@inlined
def _value_runs(table: LeafTable, scratch: Scratch, at: int) -> tuple[int, int]:
    """Give each run its max-marginal: its best reduced value with this column's multipliers at 0.

    Returns the sum of the best reduced values of the column's trees, and their number of leaves.
    """
    column, following, stamp = table.columns[at], table.columns[at + 1], next_stamp(scratch)
    values = scratch.runs[column.runs : following.runs]
    for own in values:
        own.value = _NO_LEAF
    for entry in table.entries[column.entries : following.entries]:
        own = scratch.leaves[entry.leaf]
        restored = table.leaves[entry.leaf].reduced + entry.multiplier
        own.restored, own.multiplier, own.stamp = restored, _INFINITE, stamp
        scratch.runs[entry.run].value = max(scratch.runs[entry.run].value, restored)
    bests, leaves, unrestricted = 0, 0, 0
    for index, run in enumerate(table.runs[column.runs : following.runs]):
        if run.first == column.first:  # A tree begins. Every run leads to its leaves with no entry.
            tree, unrestricted = table.trees[run.tree], _NO_LEAF
            for leaf in range(tree.leaves, table.trees[run.tree + 1].leaves):
                reduced = table.leaves[leaf].reduced
                has_entries = scratch.leaves[leaf].stamp == stamp
                unrestricted = max(unrestricted, _NO_LEAF if has_entries else reduced)
            bests, scratch.trees[run.tree].least = bests + tree.best, _INFINITE
            leaves += int(table.trees[run.tree + 1].leaves) - int(tree.leaves)
        values[index].value = max(values[index].value, unrestricted)
    return bests, leaves


@inlined
def _sum_runs(runs: Records, values: Records, positions: Records, first: int, last: int) -> int:
    """Total the runs' values at each position, and return the position with the greatest total."""
    for position in positions[first : last + 2]:
        position.total = position.after = 0
    for index, run in enumerate(runs):
        positions[run.first].total += values[index].value
        positions[run.last + 1].total -= values[index].value
    total, greatest, argmax = 0, -_INFINITE, 0
    for index, position in enumerate(positions[first : last + 1]):
        total += position.total
        argmax = index if total > greatest else argmax
        greatest = max(greatest, total)
        position.total = total
    return first + argmax


@inlined
def _trim(column: Record, positions: Records, needed: int) -> bool:
    """Rule out the positions at either end whose total is too low. Return whether any is left."""
    while column.low <= column.high and positions[column.low].total < needed:
        column.low += 1
    if column.low > column.high:
        return False
    while positions[column.high].total < needed:
        column.high -= 1
    return True


@inlined
def _share_shortfalls(runs: Records, scratch: Scratch, column: Record, greatest: int) -> None:
    """Divide each total's shortfall from the greatest among the runs there that can be raised.

    Those are the runs that lack the best position, and each takes as many shares as its tree
    weighs. A position's `after` must be 0 on entry. Its `before` and `after` become the least
    shares up to it and from it onwards.
    """
    positions = scratch.positions
    for run in runs:
        can_rise = (run.last < column.argmax) | (run.first > column.argmax)
        positions[run.first].after += can_rise * scratch.trees[run.tree].weight
        positions[run.last + 1].after -= can_rise * scratch.trees[run.tree].weight
    count, least = 0, _INFINITE
    for position in positions[column.first : column.last + 1]:
        count += position.after
        position.after = (greatest - position.total) // max(count, 1)
        position.before = least = min(least, position.after)
    least = _INFINITE
    for position in positions[column.first : column.last + 1][::-1]:
        position.after = least = min(least, position.after)


@inlined
def _raise_runs(runs: Records, values: Records, scratch: Scratch) -> None:
    """Add to each run no more than its shares at any of its positions.

    No total then exceeds the greatest. The run's leaves get larger multipliers, and so look worse
    to the other columns. Each tree's `least` becomes that of its runs' values.
    """
    positions = scratch.positions
    for index, run in enumerate(runs):
        own, tree = values[index], scratch.trees[run.tree]
        if own.value != _NO_LEAF:
            # Both running minima take in the whole run, so no share in it is below the greater.
            own.value += tree.weight * max(positions[run.last].before, positions[run.first].after)
            tree.least = min(tree.least, own.value)


@inlined
def _set_multipliers(table: LeafTable, scratch: Scratch, entries: Records) -> None:
    """A leaf's multiplier is the least value among its runs, less the least among its tree's."""
    for entry in entries:
        above = scratch.runs[entry.run].value - scratch.trees[table.runs[entry.run].tree].least
        scratch.leaves[entry.leaf].multiplier = min(scratch.leaves[entry.leaf].multiplier, above)
    for entry in entries:
        own = scratch.leaves[entry.leaf]
        entry.multiplier = min(own.multiplier, own.restored - LEAST_VALUE)
        table.leaves[entry.leaf].reduced = own.restored - entry.multiplier


@inlined
def update_block(table: LeafTable, scratch: Scratch, at: int, slack: int) -> tuple[int, int]:
    """Set one column's multipliers to make the bound least, given the other columns'.

    Returns the new slack, and the work of reading its positions and its trees' leaves.
    """
    column, following, positions = table.columns[at], table.columns[at + 1], scratch.positions
    slack, column.term, column.argmax = slack - column.term, 0, column.low
    if column.runs == following.runs:
        return int(slack), 0
    runs = table.runs[column.runs : following.runs]
    values = scratch.runs[column.runs : following.runs]
    bests, leaves = _value_runs(table, scratch, at)
    work = (leaves + int(column.last) - int(column.first)) // tuning.READS_A_WORK_UNIT
    column.argmax = _sum_runs(runs, values, positions, column.first, column.last)
    # In the bound, the greatest total takes the place of these trees' best values and the term.
    greatest, needed = positions[column.argmax].total, bests - slack
    if not _trim(column, positions, needed):
        return -1, work

    _share_shortfalls(runs, scratch, column, greatest)
    _raise_runs(runs, values, scratch)
    _set_multipliers(table, scratch, table.entries[column.entries : following.entries])
    column.term = greatest
    for run in runs:
        table.trees[run.tree].best = least = scratch.trees[run.tree].least
        column.term -= least * (run.first == column.first)
    return greatest - needed, work
