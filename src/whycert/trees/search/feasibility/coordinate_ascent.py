"""Iterated coordinate ascent: a primal heuristic that looks for a point which meets a goal.

Invariant: `paths` and `margins` are those of `point`, up to float error. They only guide
the search. A point is accepted by `meets` alone, and finding none proves nothing.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import meets
from whycert.trees.kernels.boxes import (
    affects_goal,
    copy_words,
    goes_left,
    holds,
    is_categorical,
    leaf_margin,
    nearest_cell,
    project,
)
from whycert.trees.kernels.random import SEED, random_below
from whycert.trees.kernels.status import FOUND, OPEN, PAUSED, WORK
from whycert.trees.model.arrays import (
    HIGH,
    LEAF,
    LOW,
    MISSING,
    MISSING_CELL,
    RANGE_WORDS,
    Floats,
    Goal,
    Ints,
    Longs,
    Mask,
    Records,
    Trees,
)
from whycert.trees.search.feasibility import tuning

# In Ascent.state, after WORK and SEED. STEPS counts line searches, and IDLE those since the last
# move. TESTS and MOVABLE are how much of those two arrays is in use. TREES affect the goal.
STEPS, IDLE, LOCAL_MAXIMA, TREES, TESTS, MOVABLE, WITNESSES = range(2, 9)
_NO_TEST = -1

# The first node on a tree's path that tests a feature. `previous` chains that feature's tests, so
# that a move revisits only the trees that it can affect. Cells `low` to `high` keep to the path.
_TEST = np.dtype([(name, "i4") for name in ("node", "tree", "previous", "low", "high")])
# The leaf that a tree's path ends at, and where its tests start. Its earlier ones are out of date.
_PATH = np.dtype([("leaf", "i4"), ("tests", "i4")])


class Ascent(NamedTuple):
    """Everything that a paused ascent needs in order to go on."""

    point: Ints
    best: Ints  # the best local maximum in this box
    height: Floats  # holds one number: that point's least margin
    witnesses: Ints  # the last few, from any box. `state[WITNESSES]` counts all that there were.
    movable: Ints  # the features to which the box leaves a choice
    state: Longs
    margins: Floats  # by loser
    paths: Records  # by tree
    tests: Records  # with room for several paths through every tree
    last_tests: Ints  # by feature: the start of its chain
    deltas: Floats  # by cell and margin, the change from the cell before; 0 between line searches
    run_ends: Mask  # by cell: whether the next one reaches other leaves; False between them
    totals: Floats  # scratch space, by label


def new_ascent(trees: Trees, goal: Goal) -> Ascent:
    """Room for an ascent."""
    width, state = len(trees.set_starts) - 1, np.zeros(WITNESSES + 1, np.int64)
    state[SEED] = 1
    return Ascent(
        point=np.empty(width, np.int32),
        best=np.empty(width, np.int32),
        height=np.empty(1),
        witnesses=np.empty((tuning.KEPT_WITNESSES, width), np.int32),
        movable=np.empty(width, np.int32),
        state=state,
        margins=np.empty(len(goal.losers)),
        paths=np.empty(len(trees.roots), _PATH),
        tests=np.empty(4 * len(trees.roots) * trees.depth + 2, _TEST),
        last_tests=np.empty(width, np.int32),
        deltas=np.zeros((trees.most_cells + 2, len(goal.losers))),
        run_ends=np.zeros(trees.most_cells + 2, bool),
        totals=np.empty(len(trees.base)),
    )


@inlined
def _trace_tree(trees: Trees, ascent: Ascent, tree: int) -> None:
    """Record the point's path through a tree."""
    point, last_tests, path = ascent.point, ascent.last_tests, ascent.paths[tree]
    at, count = trees.roots[tree], ascent.state[TESTS]
    node, path.tests = trees.nodes[at], count
    while node.feature != LEAF:
        test, last = ascent.tests[count], last_tests[node.feature]
        test.node, test.tree, test.previous = at, tree, last
        test.low, test.high = 0, trees.most_cells
        if last < path.tests:
            last_tests[node.feature], count = count, count + 1
        test, cell = ascent.tests[last_tests[node.feature]], point[node.feature]
        left = goes_left(trees, node, cell)
        if node.categorical or cell == MISSING_CELL:
            test.low = test.high = cell
        else:
            test.low = max(test.low, (node.cut + 1) * (not left))
            test.high = min(test.high, node.cut + (trees.most_cells + 1) * (not left))
        at = node.left if left else node.right
        node = trees.nodes[at]
    ascent.state[WORK] += 2 * (count - path.tests) + 1
    path.leaf, ascent.state[TESTS] = node.leaf, count


@subroutine
def _trace(trees: Trees, goal: Goal, ascent: Ascent) -> None:
    """Record the point's paths and margins afresh."""
    ascent.state[TREES] = ascent.state[TESTS] = 0
    for feature in range(len(ascent.point)):
        ascent.last_tests[feature] = _NO_TEST
    for margin, loser in enumerate(goal.losers):
        ascent.margins[margin] = trees.base[goal.winner] - trees.base[loser]
    for tree, path in enumerate(ascent.paths):
        if affects_goal(trees, goal, tree):
            ascent.state[TREES] += 1
            _trace_tree(trees, ascent, tree)
            for margin in range(len(goal.losers)):
                ascent.margins[margin] += leaf_margin(trees, goal, path.leaf, margin)


@subroutine
def _move(trees: Trees, goal: Goal, ascent: Ascent, feature: int, cell: int) -> None:
    """Change a feature of the point, and follow that in the trees whose paths it leaves."""
    ascent.point[feature], at = cell, ascent.last_tests[feature]
    if 2 * ascent.state[TESTS] >= len(ascent.tests):
        _trace(trees, goal, ascent)  # That clears out the tests that are out of date.
        return
    ascent.last_tests[feature] = _NO_TEST
    while at != _NO_TEST:
        test = ascent.tests[at]
        path, previous = ascent.paths[test.tree], test.previous
        if at >= path.tests and test.low <= cell <= test.high:
            test.previous, ascent.last_tests[feature] = ascent.last_tests[feature], at
        elif at >= path.tests:
            old = path.leaf
            _trace_tree(trees, ascent, test.tree)
            for margin in range(len(goal.losers)):
                before = leaf_margin(trees, goal, old, margin)
                ascent.margins[margin] += leaf_margin(trees, goal, path.leaf, margin) - before
        at = previous
        ascent.state[WORK] += 1


@inlined
def _least_margin(ascent: Ascent) -> float:
    least = np.inf
    for margin in ascent.margins:
        least = min(least, margin)
    return least


@inlined
def _seems_to_meet(trees: Trees, goal: Goal, ascent: Ascent) -> bool:
    """Whether the margins are enough. The library's arithmetic judges the close ones."""
    least, error = _least_margin(ascent), trees.unit * (trees.allowance + 1)
    return least > error or (least >= -error and meets(trees, goal, ascent.point, ascent.totals))


@inlined
def _add_gains(trees: Trees, goal: Goal, ascent: Ascent, feature: int, low: int, high: int) -> None:
    """Add to `deltas` what each tree gains at cells `low` to `high`, a run of cells at a time."""
    point, deltas, at, work = ascent.point, ascent.deltas, ascent.last_tests[feature], 0
    while at != _NO_TEST:
        test, work = ascent.tests[at], work + 1
        path, first = ascent.paths[test.tree], low if low < test.low else max(low, test.high + 1)
        while first <= high and at >= path.tests:
            last, node = high, trees.nodes[test.node]
            while node.feature != LEAF:
                work += 1
                varies = node.feature == feature
                left = goes_left(trees, node, first if varies else point[node.feature])
                if varies and (node.categorical or first == MISSING_CELL):
                    last = first
                elif varies and left:
                    last = min(last, node.cut)
                node = trees.nodes[node.left if left else node.right]
            for margin in range(len(goal.losers)):
                own = leaf_margin(trees, goal, path.leaf, margin)
                gain = leaf_margin(trees, goal, node.leaf, margin) - own
                deltas[first - low, margin] += gain
                deltas[last + 1 - low, margin] -= gain * (last < high)
            ascent.run_ends[max(0, first - 1 - low)] = ascent.run_ends[last - low] = True
            first = (
                test.high + 1 if last + 1 == test.low else last + 1
            )  # Its own run gains nothing.
        at = test.previous
    ascent.state[WORK] += work


@subroutine
def _line_search(
    trees: Trees, goal: Goal, box: Ints, ascent: Ascent, feature: int, aim: int, enough: float
) -> bool:
    """Move one feature to where the least margin is greatest, or `enough`. Return whether it moved.

    Of equally good cells, it takes the nearest to `aim`.
    """
    if ascent.last_tests[feature] == _NO_TEST:
        return False
    at, deltas, current = RANGE_WORDS * feature, ascent.deltas, ascent.point[feature]
    low = MISSING_CELL if box[at + MISSING] else box[at + LOW]
    high, margins = max(low, box[at + HIGH]), ascent.totals[: len(goal.losers)]
    _add_gains(trees, goal, ascent, feature, low, high)
    ascent.state[WORK] += (high - low) // 4

    chosen, best, first = current, -np.inf, low
    for margin in range(len(margins)):
        margins[margin] = ascent.margins[margin]
    for last in range(low, high + 1):
        if not (ascent.run_ends[last - low] or last == high or is_categorical(trees, feature)):
            continue
        least, ascent.run_ends[last - low] = enough, False
        for margin in range(len(margins)):
            margins[margin] += deltas[first - low, margin]
            least, deltas[first - low, margin] = min(least, margins[margin]), 0.0
        cell, first = min(max(aim, first, box[at + LOW]), last), last + 1
        nearer = least > best - tuning.LEAST_GAIN and abs(cell - aim) < abs(chosen - aim)
        if (least > best + tuning.LEAST_GAIN or nearer) and holds(trees, box, feature, cell):
            chosen, best = cell, least
    if chosen != current:
        _move(trees, goal, ascent, feature, chosen)
    return bool(chosen != current)


@inlined
def _has_choice(box: Ints, feature: int) -> bool:
    at = RANGE_WORDS * feature
    return bool(box[at + HIGH] - box[at + LOW] + box[at + MISSING] > 0)


@inlined
def _restart(trees: Trees, goal: Goal, box: Ints, start: Ints, ascent: Ascent) -> None:
    """Move to the point of the box that is nearest to `start`."""
    count = 0
    for feature in range(len(start)):
        ascent.movable[count] = feature
        count += _has_choice(box, feature)
    ascent.state[MOVABLE], ascent.state[IDLE], ascent.state[LOCAL_MAXIMA] = count, 0, 0
    project(trees, box, start, ascent.point)
    _trace(trees, goal, ascent)


@inlined
def _perturb(trees: Trees, goal: Goal, box: Ints, ascent: Ascent) -> None:
    """Leave a local maximum, for an earlier box's witness or for a few moves from the best one."""
    state, point = ascent.state, ascent.point
    if not state[LOCAL_MAXIMA] or _least_margin(ascent) >= ascent.height[0]:
        copy_words(point, ascent.best)
        ascent.height[0] = _least_margin(ascent)
    state[IDLE], state[LOCAL_MAXIMA] = 0, state[LOCAL_MAXIMA] + 1
    known = min(state[WITNESSES], len(ascent.witnesses))
    if state[LOCAL_MAXIMA] <= 2 * known and random_below(state, 2):
        project(trees, box, ascent.witnesses[random_below(state, known)], point)
    else:
        copy_words(ascent.best, point)
        for _ in range(tuning.PERTURBATION_MOVES):
            feature = ascent.movable[random_below(state, state[MOVABLE])]
            low, high = box[RANGE_WORDS * feature + LOW], box[RANGE_WORDS * feature + HIGH]
            cell = low + random_below(state, max(1, high - low + 1))
            point[feature] = nearest_cell(trees, box, feature, cell)
    _trace(trees, goal, ascent)


@kernel
def ascend(
    trees: Trees, goal: Goal, box: Ints, start: Ints, maxima: int, ascent: Ascent, limit: int
) -> int:
    """Ascend until `ascent.point` meets the goal, or the work reaches `limit`.

    An ascent with no STEPS begins near `start`. It ends OPEN once it has reached so many local
    `maxima`, or if the box leaves nothing to move.
    """
    state, point, totals = ascent.state, ascent.point, ascent.totals
    moved = state[STEPS] == 0
    if moved:
        _restart(trees, goal, box, start, ascent)
    while not (moved and _seems_to_meet(trees, goal, ascent) and meets(trees, goal, point, totals)):
        if not state[MOVABLE]:
            return OPEN
        if state[WORK] >= limit and state[STEPS]:
            return PAUSED
        state[WORK] += 1
        if state[IDLE] < state[MOVABLE]:
            feature = ascent.movable[state[STEPS] % state[MOVABLE]]
            moved = _line_search(trees, goal, box, ascent, feature, point[feature], np.inf)
            state[STEPS] += 1
            state[IDLE] = 1 if moved else state[IDLE] + 1
        elif state[LOCAL_MAXIMA] + 1 >= maxima:
            return OPEN
        else:
            _perturb(trees, goal, box, ascent)
            moved = True
    return FOUND


@inlined
def _slab_feature(trees: Trees, box: Ints, origin: Ints) -> int:
    """The feature whose range lacks the origin's cell, if there is just one. Otherwise LEAF."""
    found, count = LEAF, 0
    for feature, cell in enumerate(origin):
        if not holds(trees, box, feature, cell):
            found, count = feature, count + 1
    return found if count == 1 and not is_categorical(trees, found) else LEAF


@inlined
def _approach(trees: Trees, goal: Goal, box: Ints, ascent: Ascent, feature: int, aim: int) -> None:
    """Spend the margin on moving a feature towards a cell, and ascend in the others for more."""
    point, enough = ascent.point, 2 * tuning.LEAST_GAIN
    for _ in range(tuning.APPROACH_ROUNDS):
        _line_search(trees, goal, box, ascent, feature, aim, enough)
        if point[feature] == aim:
            return
        moved = False
        for other, cell in enumerate(point):
            if other != feature and _has_choice(box, other):
                moved |= _line_search(trees, goal, box, ascent, other, cell, np.inf)
        if not moved:
            return


@kernel
def revert_changes(
    trees: Trees, goal: Goal, origin: Ints, box: Ints, found: Ints, ascent: Ascent, is_traced: bool
) -> None:
    """Make `ascent.point` a witness that is nearer to `origin` than `found`, which meets the goal.

    In a slab, `found` itself first moves towards the origin. Then each difference from the origin
    that the goal seems to spare is undone in turn. `is_traced` says that the ascent is at `found`.
    """
    state, point, feature = ascent.state, ascent.point, _slab_feature(trees, box, origin)
    if not is_traced:
        copy_words(found, point)
        _trace(trees, goal, ascent)
    if feature != LEAF:
        aim = nearest_cell(trees, box, feature, origin[feature])
        _approach(trees, goal, box, ascent, feature, aim)
        if meets(trees, goal, point, ascent.totals):
            copy_words(point, found)
    copy_words(found, ascent.witnesses[state[WITNESSES] % len(ascent.witnesses)])
    state[WITNESSES] += 1
    for feature, cell in enumerate(point):
        if cell != origin[feature]:
            _move(trees, goal, ascent, feature, origin[feature])
            if not _seems_to_meet(trees, goal, ascent):
                _move(trees, goal, ascent, feature, cell)
    if not meets(trees, goal, point, ascent.totals):
        copy_words(found, point)
