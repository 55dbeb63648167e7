"""Branch and bound on priced sheets. It needs far fewer boxes than `descent`, each dearer."""

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import NO_SPLIT, meets, undecided_split
from whycert.trees.kernels.status import FOUND, NEEDS_LEVELS, NEEDS_NODES, PAUSED, REFUTED, WORK
from whycert.trees.model.arrays import Floats, Goal, Ints, Records, Trees
from whycert.trees.search.feasibility.dual_descent import reprice
from whycert.trees.search.feasibility.leaf_table import (
    Notes,
    Sheet,
    Sheets,
    cut_down,
    next_mark,
    push_copy,
    sheet_at,
)
from whycert.trees.search.feasibility.tabulation import write_box

TOP, CLOSE_CALLS = 1, 2  # the places in Sheets.state
_NO_COLUMN = -1
_MOST_ROUNDS = 8
_WORTH_A_ROUND = 5  # prices go round again while that takes off one part in so many of the slack


@inlined
def _size(columns: Records, first: int, stop: int) -> int:
    """The work of one pass over some columns."""
    entries = columns[stop].entries - columns[first].entries
    runs = columns[stop].runs - columns[first].runs
    return int(entries + 2 * runs + stop - first)


@subroutine
def _bound(sheets: Sheets, notes: Notes, level: int) -> bool:
    """Cut a level's sheet down and reprice it. Return False if that refutes its box."""
    sheet, own = sheet_at(sheets, level), sheets.levels[level]
    columns = len(sheet.columns) - 1
    sheets.state[WORK] += _size(sheet.columns, 0, columns) + len(sheet.trees)
    slack = cut_down(sheet, notes, own.slack)
    for _ in range(_MOST_ROUNDS):
        before = slack
        for turn in range(own.turn, own.turn + columns):
            if slack < 0:
                return False
            at = turn - columns * (turn >= columns)
            slack, work = reprice(sheet, notes, at, slack)
            sheets.state[WORK] += max(work, _size(sheet.columns, at, at + 1))
        if _WORTH_A_ROUND * (before - slack) <= slack:
            break
    own.slack = slack
    return slack >= 0


@inlined
def _count_ends(sheet: Sheet, notes: Notes, at: int) -> int:
    """Count the leaves that end at each position in its `before`, and that start there in `after`.

    Returns the number of leaves that have entries in the column.
    """
    column, positions, count = sheet.columns[at], notes.positions, 0
    entries = sheet.entries[column.entries : sheet.columns[at + 1].entries]
    for position in positions[column.first : column.last + 1]:
        position.before = position.after = 0
    for entry in entries:
        notes.leaves[entry.leaf].place = entry.run  # the last run to lead there, in the end
    mark = next_mark(notes)
    for entry in entries:
        note, run = notes.leaves[entry.leaf], sheet.runs[entry.run]
        is_first, note.mark = note.mark != mark, mark
        positions[run.first].after += is_first
        positions[run.last].before += note.place == entry.run
        count += is_first
    return count


@subroutine
def _choose_cut(sheet: Sheet, notes: Notes) -> tuple[int, int]:
    """A column with a large fund, and a position after which a cut has many leaves on each side."""
    chosen, cut, most = _NO_COLUMN, 0, -1.0
    for at, column in enumerate(sheet.columns[:-1]):
        if column.low == column.high or column.entries == sheet.columns[at + 1].entries:
            continue
        below, above = 0, _count_ends(sheet, notes, at)
        for place in range(column.first, column.high):
            below += notes.positions[place].before
            above -= notes.positions[place].after
            merit = (column.fund + 1.0) * below * above
            if place >= column.low and merit > most:
                chosen, cut, most = at, place, merit
    return chosen, cut


@kernel
def bid(
    trees: Trees, goal: Goal, sheets: Sheets, notes: Notes, point: Ints, sums: Floats, limit: int
) -> int:
    """Search depth first from a point of the box, with the statuses of `descend`.

    REFUTED is a proof only if there were no CLOSE_CALLS, whose points differ only in rounding.
    """
    state = sheets.state
    while state[TOP] >= 0:
        if state[WORK] >= limit:
            return PAUSED
        level = state[TOP]
        if not _bound(sheets, notes, level):
            state[TOP] -= 1
            continue
        sheet = sheet_at(sheets, level)
        for at, feature in enumerate(sheets.features):
            point[feature] = sheets.cells[sheets.cell_starts[at] + sheet.columns[at].choice]
        state[WORK] += len(trees.roots) * trees.depth // 2
        if meets(trees, goal, point, sums):
            return FOUND
        if not sheet.columns[-1].entries:  # The margin is constant here, and within rounding of 0.
            write_box(trees, sheets, level, notes.box)
            undecided, work = undecided_split(trees, goal, notes.box, notes.pending)
            state[WORK] += work
            state[CLOSE_CALLS] += undecided != NO_SPLIT
            state[TOP] -= 1
            continue

        at, cut = _choose_cut(sheet, notes)
        if at == _NO_COLUMN:  # The next cutting down leaves no entries.
            continue
        if level + 1 == len(sheets.levels):
            return NEEDS_LEVELS
        sheets.levels[level].turn = at
        if not push_copy(sheets, level):
            return NEEDS_NODES
        later, sooner = sheets.columns[level, at], sheets.columns[level + 1, at]
        if later.choice <= cut:
            sooner.high, later.low = cut, cut + 1
        else:
            sooner.low, later.high = cut + 1, cut
        state[TOP] += 1
    return REFUTED
