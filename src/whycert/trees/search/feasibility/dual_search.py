"""Branch and bound on the Lagrangian bound: far fewer boxes than the plain search, each dearer.

Invariant: the tables of levels 0 to TOP hold every point that meets the goal, apart from those in
boxes that were dropped as NEAR_TIES. Both halves of a box inherit its multipliers.
"""

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import NO_SPLIT, meets, undecided_split
from whycert.trees.kernels.status import (
    FOUND,
    NEEDS_LEVELS,
    NEEDS_NODES,
    OPEN,
    PAUSED,
    REFUTED,
    WORK,
)
from whycert.trees.model.arrays import Goal, Ints, Records, Trees
from whycert.trees.search.feasibility import tuning
from whycert.trees.search.feasibility.dual_descent import update_block
from whycert.trees.search.feasibility.leaf_table import (
    NEAR_TIES,
    TOP,
    LeafTable,
    Scratch,
    TableStack,
    next_stamp,
    prune_table,
    push_copy,
    table_at,
)
from whycert.trees.search.feasibility.tabulation import write_box

_NO_COLUMN = -1


@inlined
def _pass_work(columns: Records, first: int, stop: int) -> int:
    """The work of one pass over some columns."""
    entries = columns[stop].entries - columns[first].entries
    runs = columns[stop].runs - columns[first].runs
    return int(entries + 2 * runs + stop - first)


@subroutine
def _bound(tables: TableStack, scratch: Scratch, level: int) -> bool:
    """Prune a level's table and update its multipliers. Return False if that refutes its box."""
    table, own = table_at(tables, level), tables.levels[level]
    columns = len(table.columns) - 1
    tables.state[WORK] += _pass_work(table.columns, 0, columns) + len(table.trees)
    slack = prune_table(table, scratch, own.slack)
    for _ in range(tuning.MOST_ROUNDS):
        before = slack
        for turn in range(own.first_column, own.first_column + columns):
            if slack < 0:
                return False
            at = turn - columns * (turn >= columns)
            slack, work = update_block(table, scratch, at, slack)
            tables.state[WORK] += max(work, _pass_work(table.columns, at, at + 1))
        if before <= tuning.LEAST_ROUND_GAIN * slack:
            break
    own.slack = slack
    return slack >= 0


@inlined
def _weigh_ends(table: LeafTable, scratch: Scratch, at: int) -> int:
    """Weigh the leaves that end at each position in its `before`, and that start there in `after`.

    A leaf weighs as much as its margin exceeds its tree's best reduced value: the multipliers must
    cover that excess for as long as the leaf stays. Returns the weight of the column's leaves.
    """
    column, positions, total = table.columns[at], scratch.positions, 0
    entries = table.entries[column.entries : table.columns[at + 1].entries]
    for position in positions[column.first : column.last + 1]:
        position.before = position.after = 0
    for entry in entries:
        scratch.leaves[entry.leaf].index = entry.run  # Entries are in order, so the last run stays.
    stamp = next_stamp(scratch)
    for entry in entries:
        leaf, run = scratch.leaves[entry.leaf], table.runs[entry.run]
        is_first, leaf.stamp = leaf.stamp != stamp, stamp
        own = table.leaves[entry.leaf]
        weight = 1 + max(0, own.margin - table.trees[own.tree].best)
        positions[run.first].after += weight * is_first
        positions[run.last].before += weight * (leaf.index == entry.run)
        total += weight * is_first
    return total


@subroutine
def _choose_cut(table: LeafTable, scratch: Scratch) -> tuple[int, int]:
    """The branching rule: the cut at which each half loses heavy leaves.

    Returns the column, and the last position of the lower half.
    """
    chosen, cut, most = _NO_COLUMN, 0, -1.0
    for at, column in enumerate(table.columns[:-1]):
        if column.low == column.high or column.entries == table.columns[at + 1].entries:
            continue
        below, above = 0, _weigh_ends(table, scratch, at)
        for position in range(column.first, column.high):
            below += scratch.positions[position].before
            above -= scratch.positions[position].after
            score = float(below) * above
            if position >= column.low and score > most:
                chosen, cut, most = at, position, score
    return chosen, cut


@inlined
def _branch(tables: TableStack, level: int, at: int, cut: int) -> int:
    """Push the half that holds the column's best position. Return OPEN, or what room is needed."""
    if level + 1 == len(tables.levels):
        return NEEDS_LEVELS
    tables.levels[level].first_column = at
    if not push_copy(tables, level):
        return NEEDS_NODES
    later, sooner = tables.columns[level, at], tables.columns[level + 1, at]
    if later.argmax <= cut:
        sooner.high, later.low = cut, cut + 1
    else:
        sooner.low, later.high = cut + 1, cut
    tables.state[TOP] += 1
    return OPEN


@kernel
def search(
    trees: Trees, goal: Goal, scratch: Scratch, point: Ints, tables: TableStack, limit: int
) -> int:
    """Search until the question is settled, or the work reaches `limit`.

    `point` must start in the box. The search ends OPEN if it met near ties: boxes whose points
    differ only in how they round, which a table cannot tell apart.
    """
    state = tables.state
    while state[TOP] >= 0:
        if state[WORK] >= limit:
            return PAUSED
        level = state[TOP]
        if not _bound(tables, scratch, level):
            state[TOP] -= 1
            continue
        table = table_at(tables, level)
        for at, feature in enumerate(tables.features):
            point[feature] = tables.cells[tables.cell_starts[at] + table.columns[at].argmax]
        state[WORK] += len(trees.roots) * trees.depth // 2
        if meets(trees, goal, point, scratch.totals):
            return FOUND

        if table.columns[-1].entries:
            at, cut = _choose_cut(table, scratch)
            # With nothing to cut, the box stays on top, and pruning it again leaves no entries.
            status = OPEN if at == _NO_COLUMN else _branch(tables, level, at, cut)
            if status != OPEN:
                return status
        else:  # The margin is constant in this box and within rounding of 0.
            write_box(trees, tables, level, scratch.box)
            undecided, work = undecided_split(trees, goal, scratch.box, scratch.pending)
            state[WORK] += work
            state[NEAR_TIES] += undecided != NO_SPLIT
            state[TOP] -= 1
    return OPEN if state[NEAR_TIES] else REFUTED
