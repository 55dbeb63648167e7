"""Walks a tree's leaves, and groups points by their pattern at each.

A point's *pattern* at a leaf has a bit for each player that the path to the leaf tests, set if the
point fails one of that player's conditions. A mixture of a row and a reference row reaches the leaf
only if their patterns share no bit, so a leaf needs only the distinct patterns and their counts.

Invariant: level d of `PathPatterns` holds the patterns under the path's first d splits, for each d
up to `known[0]`. Levels are filled only when a leaf asks for them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.boxes import goes_left
from whycert.trees.model.arrays import LEAF, MISSING_CELL, Ints, Longs, Trees

MOST_PLAYERS = 63  # on a path: a pattern is a positive 64-bit integer
DONE = -1  # in place of a depth

_SLOT_BITS = 18
MOST_POINTS = 2 ** (_SLOT_BITS - 1)  # so that the hash table stays half empty
_SLOT_MASK, _STRIDE, _EMPTY = 2**_SLOT_BITS - 1, 162_013, -1  # The stride is odd.


class LeafPath(NamedTuple):
    """The way from a root to a leaf, by depth."""

    nodes: Ints
    left: NDArray[np.bool_]  # the side taken
    bits: Longs  # of the split's player
    widths: Ints  # how many players the splits above have
    players: Ints  # by bit
    shared: Longs  # the bits that every explained row has set


class PathPatterns(NamedTuple):
    """Some points, and their patterns along a path."""

    cells: Ints  # feature by point
    members: NDArray[np.uint32]  # by level: the points that are still of interest
    patterns: Longs  # by level, for each member
    sizes: Longs  # by level
    known: Longs


class Histogram(NamedTuple):
    """Distinct patterns in order of first appearance, with their counts."""

    patterns: Longs
    counts: Ints
    entries: NDArray[np.uint32]  # by point: its pattern's position
    slots: Ints  # a hash table of positions, empty between uses
    used: Ints  # by position: its slot


def new_path(depth: int) -> LeafPath:
    """Room for a path of so many splits."""
    nodes, widths = np.zeros((2, depth + 1), np.int32)
    bits, shared = np.zeros((2, depth + 1), np.int64)
    players = np.zeros(MOST_PLAYERS, np.int32)
    return LeafPath(nodes, np.zeros(depth + 1, bool), bits, widths, players, shared)


def new_points(cells: Ints, depth: int) -> PathPatterns:
    """Room for the patterns of points, whose cells are given feature by point."""
    shape = (depth + 1, cells.shape[1])
    members, patterns = np.empty(shape, np.uint32), np.empty(shape, np.int64)
    members[0], patterns[0] = np.arange(shape[1]), 0
    return PathPatterns(
        cells, members, patterns, np.full(depth + 1, shape[1]), np.zeros(1, np.int64)
    )


def new_histogram(count: int) -> Histogram:
    """Room for the patterns of so many points."""
    counts, used = np.empty((2, count), np.int32)
    slots = np.full(2**_SLOT_BITS, _EMPTY, np.int32)
    return Histogram(np.empty(count, np.int64), counts, np.empty(count, np.uint32), slots, used)


@subroutine
def descend(trees: Trees, players: Ints, path: LeafPath, depth: int) -> int:
    """Go left from the path's node at `depth` as far as a leaf, and return the leaf's depth."""
    node = trees.nodes[path.nodes[depth]]
    while node.feature != LEAF:
        player, width, bit = players[node.feature], path.widths[depth], 0
        while bit < width and path.players[bit] != player:
            bit += 1
        path.players[bit], path.bits[depth], path.left[depth] = player, 1 << bit, True
        depth += 1
        path.nodes[depth], path.widths[depth] = node.left, max(width, bit + 1)
        node = trees.nodes[node.left]
    return depth


@subroutine
def backtrack(trees: Trees, path: LeafPath, depth: int) -> int:
    """Turn right at the path's last left turn. Return the depth of that split, or DONE."""
    depth -= 1
    while depth != DONE and not path.left[depth]:
        depth -= 1
    if depth != DONE:
        path.left[depth], path.nodes[depth + 1] = False, trees.nodes[path.nodes[depth]].right
    return depth


@subroutine
def fill_levels(
    trees: Trees, path: LeafPath, points: PathPatterns, depth: int, explained: bool
) -> None:
    """Work out the points' patterns down to `depth`.

    The `explained` rows set `path.shared`. A reference row that has one of those bits mixes with
    none of them at any leaf below, and is dropped.
    """
    for level in range(points.known[0], depth):
        split, left, bit = trees.nodes[path.nodes[level]], path.left[level], path.bits[level]
        cells, barred = points.cells[split.feature], 0 if explained else path.shared[level + 1]
        members, patterns = points.members[level], points.patterns[level]
        next_members, next_patterns = points.members[level + 1], points.patterns[level + 1]
        least, cut = MISSING_CELL if split.missing_left else 0, split.cut
        ordered, size, shared = not split.categorical, 0, -1
        for at in range(points.sizes[level]):
            member = members[at]
            cell = cells[member]
            # The common case is spelt out, so that it compiles to no branch.
            goes = (cell >= least) & (cell <= cut) if ordered else goes_left(trees, split, cell)
            pattern = patterns[at] | bit & -np.int64(goes != left)
            next_members[np.uint32(size)], next_patterns[np.uint32(size)] = member, pattern
            size += pattern & barred == 0
            shared &= pattern
        points.sizes[level + 1] = size
        if explained:
            path.shared[level + 1] = shared
    points.known[0] = depth


@inlined
def _first_slot(pattern: int) -> int:
    """A hash under which patterns of up to `_SLOT_BITS` bits never collide."""
    high = pattern >> _SLOT_BITS
    folded: int = (high ^ high >> _SLOT_BITS ^ high >> 27) & _SLOT_MASK
    slot: int = (pattern + folded * 40_503) & _SLOT_MASK
    return slot


@subroutine
def count_patterns(points: PathPatterns, depth: int, histogram: Histogram) -> int:
    """Fill the histogram of the points' patterns at a level. Return how many are distinct."""
    patterns, slots, distinct = points.patterns[depth], histogram.slots, 0
    for at in range(points.sizes[depth]):
        pattern = patterns[at]
        slot = _first_slot(pattern)
        while slots[slot] != _EMPTY and histogram.patterns[np.uint32(slots[slot])] != pattern:
            slot = (slot + _STRIDE) & _SLOT_MASK
        if slots[slot] == _EMPTY:
            slots[slot], histogram.used[distinct] = distinct, slot
            histogram.patterns[distinct], histogram.counts[distinct] = pattern, 0
            distinct += 1
        entry = np.uint32(slots[slot])
        histogram.counts[entry] += 1
        histogram.entries[at] = entry
    for at in range(distinct):
        slots[histogram.used[at]] = _EMPTY
    return distinct
