"""How points and boxes meet splits.

Invariant: a box holds a feature's cell if that lies from LOW to HIGH and, where the feature has a
set, is in the set too. It holds the missing cell if MISSING is 1, whatever the range.
"""

from typing import Any

from numpy.typing import NDArray

from whycert.compiler import inlined, subroutine
from whycert.trees.model.arrays import (
    CATEGORIES_PER_WORD,
    HIGH,
    LOW,
    MISSING,
    MISSING_CELL,
    RANGE_WORDS,
    Goal,
    Ints,
    Record,
    Trees,
)

LEFT, RIGHT, BOTH = 1, 2, 3


@inlined
def _in_set(words: Ints, start: int, cell: int) -> bool:
    return bool(words[start + cell // CATEGORIES_PER_WORD] >> (cell % CATEGORIES_PER_WORD) & 1)


@inlined
def goes_left(trees: Trees, split: Record, cell: int) -> bool:
    """Whether a split sends a cell left."""
    if cell == MISSING_CELL:
        return bool(split.missing_left)
    if split.categorical:
        return _in_set(trees.left_sets, split.cut, cell)
    return bool(cell <= split.cut)


@inlined
def open_sides(trees: Trees, box: Ints, split: Record) -> int:
    """The sides of a split that some point of the box takes: LEFT, RIGHT or BOTH."""
    at = RANGE_WORDS * split.feature
    sides = box[at + MISSING] * (LEFT if split.missing_left else RIGHT)
    if split.categorical:
        start = trees.set_starts[split.feature]
        for word in range(trees.set_starts[split.feature + 1] - start):
            held, left = box[start + word], trees.left_sets[split.cut + word]
            sides |= LEFT * (held & left != 0) | RIGHT * (held & ~left != 0)
    elif box[at + LOW] <= box[at + HIGH]:
        sides |= LEFT * (box[at + LOW] <= split.cut) | RIGHT * (box[at + HIGH] > split.cut)
    return sides  # type: ignore[no-any-return]


@subroutine
def narrow(trees: Trees, box: Ints, split: Record, left: bool) -> None:
    """Keep the part of the box that takes one side of a split."""
    at = RANGE_WORDS * split.feature
    if split.missing_left != left:
        box[at + MISSING] = 0
    if split.categorical:
        start = trees.set_starts[split.feature]
        for word in range(trees.set_starts[split.feature + 1] - start):
            members = trees.left_sets[split.cut + word]
            box[start + word] &= members if left else ~members
    elif left:
        box[at + HIGH] = min(box[at + HIGH], split.cut)
    else:
        box[at + LOW] = max(box[at + LOW], split.cut + 1)


@inlined
def drop_category(trees: Trees, box: Ints, feature: int, cell: int) -> None:
    """Take a cell out of a feature's set."""
    word = trees.set_starts[feature] + cell // CATEGORIES_PER_WORD
    box[word] &= ~(1 << cell % CATEGORIES_PER_WORD)


@inlined
def is_categorical(trees: Trees, feature: int) -> bool:
    """Whether a feature's splits are sets of cells."""
    return bool(trees.set_starts[feature] < trees.set_starts[feature + 1])


@inlined
def holds(trees: Trees, box: Ints, feature: int, cell: int) -> bool:
    """Whether the box lets a feature take a cell."""
    at = RANGE_WORDS * feature
    if cell == MISSING_CELL:
        return bool(box[at + MISSING])
    if not box[at + LOW] <= cell <= box[at + HIGH]:
        return False
    return not is_categorical(trees, feature) or _in_set(box, trees.set_starts[feature], cell)


@subroutine
def nearest_cell(trees: Trees, box: Ints, feature: int, cell: int) -> int:
    """A cell of the box that is as close to the given one as can be, and missing only if forced."""
    if holds(trees, box, feature, cell):
        return cell
    low, high = box[RANGE_WORDS * feature + LOW], box[RANGE_WORDS * feature + HIGH]
    start = min(max(cell, low), high)
    for distance in range(high - low + 1):
        if start - distance >= low and holds(trees, box, feature, start - distance):
            return start - distance
        if holds(trees, box, feature, start + distance):
            return start + distance
    return MISSING_CELL


@subroutine
def project(trees: Trees, box: Ints, origin: Ints, point: Ints) -> None:
    """Set `point` to the point of the box that is nearest to `origin`."""
    for feature in range(len(point)):
        point[feature] = nearest_cell(trees, box, feature, origin[feature])


@inlined
def affects_goal(trees: Trees, goal: Goal, tree: int) -> bool:
    """Whether a tree scores a label of the goal. Most trees of a many-label booster do not."""
    affects = trees.scored[tree, goal.winner]
    for loser in goal.losers:
        affects |= trees.scored[tree, loser]
    return bool(affects)


@inlined
def leaf_margin(trees: Trees, goal: Goal, leaf: int, margin: int) -> float:
    """A leaf's score for the winner, less that for one of the losers."""
    return trees.scores[leaf, goal.winner] - trees.scores[leaf, goal.losers[margin]]  # type: ignore[no-any-return]


@inlined
def copy_first(source: NDArray[Any], target: NDArray[Any], count: int) -> None:
    """Copy an array's first items. Assigning a slice would allocate."""
    for at in range(count):
        target[at] = source[at]


@inlined
def copy_columns(source: NDArray[Any], target: NDArray[Any], count: int) -> None:
    """Copy a table's first columns."""
    for line in range(len(source)):
        copy_first(source[line], target[line], count)


@inlined
def copy_words(source: Ints, target: Ints) -> None:
    """Copy a box or a point."""
    copy_first(source, target, len(source))
