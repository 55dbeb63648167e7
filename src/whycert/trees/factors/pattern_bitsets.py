"""Counts many points' patterns at a leaf whose path has few players, 64 points at a time.

Each player divides a word of points into those that meet its conditions and those that fail. After
k players there is a word for each of the 2**k patterns, and its set bits are counted.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, popcount, subroutine
from whycert.trees.factors.patterns import Histogram, LeafPath
from whycert.trees.kernels.bits import WORD_BITS, lowest_bit, pack_bits
from whycert.trees.kernels.boxes import goes_left
from whycert.trees.model.arrays import CATEGORIES_PER_WORD, MISSING_CELL, Ints, Longs, Record, Trees

MOST_BITSET_PLAYERS = 8  # With more, the 2**k words cost more than a look at each of their points.
_NO_NODE = -1


class PathBitsets(NamedTuple):
    """Some points, as the splits along a path divide them."""

    cells: Ints  # feature by point
    everyone: Longs
    nodes: Ints  # by level: the split that `left` is of
    left: Longs  # by level: the points that it sends left
    met: Longs  # by player: the points of one word that meet its conditions
    members: Longs  # by pattern: the points of that word that have it
    counts: Longs  # by pattern


def new_bitsets(cells: Ints, depth: int) -> PathBitsets:
    """Room for points, whose cells are given feature by point, on a path of so many splits."""
    everyone = pack_bits(np.ones(cells.shape[1], bool))
    nodes, left = np.full(depth, _NO_NODE, np.int32), np.empty((depth, len(everyone)), np.int64)
    members, counts = np.empty((2, 2**MOST_BITSET_PLAYERS), np.int64)
    met = np.empty(MOST_BITSET_PLAYERS, np.int64)
    return PathBitsets(cells, everyone, nodes, left, met, members, counts)


@inlined
def fill_left(trees: Trees, split: Record, cells: Ints, left: Longs) -> None:
    """Write the bitset of the cells that a split sends left."""
    least, cut = MISSING_CELL if split.missing_left else 0, split.cut
    set_words = trees.set_starts[split.feature + 1] - trees.set_starts[split.feature]
    size, sent = set_words * CATEGORIES_PER_WORD, np.int64(0)
    is_small_set = split.categorical and size < WORD_BITS - 1
    if is_small_set:  # One word then holds the side of every cell.
        for cell in range(MISSING_CELL, size):
            sent |= np.int64(goes_left(trees, split, cell)) << (cell - MISSING_CELL)
    for word in range(len(left)):
        block, bits = cells[word * WORD_BITS : (word + 1) * WORD_BITS], np.int64(0)
        if is_small_set:  # The two common cases are spelt out, so that they are vectorised.
            for at in range(len(block)):
                bits |= (sent >> (block[at] - MISSING_CELL) & 1) << at
        elif not split.categorical:
            for at in range(len(block)):
                bits |= np.int64((block[at] >= least) & (block[at] <= cut)) << at
        else:
            for at in range(len(block)):
                bits |= np.int64(goes_left(trees, split, block[at])) << at
        left[word] = bits


@subroutine
def count_by_bitsets(
    trees: Trees, path: LeafPath, depth: int, points: PathBitsets, histogram: Histogram
) -> int:
    """Fill the patterns and counts of the histogram at a leaf. Return how many are distinct."""
    width, met, members, counts = path.widths[depth], points.met, points.members, points.counts
    for level in range(depth):
        if points.nodes[level] != path.nodes[level]:
            points.nodes[level], split = path.nodes[level], trees.nodes[path.nodes[level]]
            fill_left(trees, split, points.cells[split.feature], points.left[level])
    counts = counts[: 1 << width]
    for pattern in range(len(counts)):
        counts[pattern] = 0
    for word in range(len(points.everyone)):
        for player in range(width):
            met[player] = -1
        for level in range(depth):
            left = points.left[level, word]
            met[lowest_bit(path.bits[level])] &= left if path.left[level] else ~left
        members[0] = points.everyone[word]
        for player in range(width):
            meeting, failing, own = members[: 1 << player], members[1 << player :], met[player]
            for pattern in range(len(meeting)):
                failing[pattern] = meeting[pattern] & ~own
                meeting[pattern] &= own
        for pattern in range(len(counts)):
            counts[pattern] += popcount(members[pattern])
    distinct = 0
    for pattern in range(len(counts)):
        if counts[pattern]:
            histogram.patterns[distinct], histogram.counts[distinct] = pattern, counts[pattern]
            distinct += 1
    return distinct
