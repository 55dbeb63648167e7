"""Adds up the leaves' games into interventional Shapley values, scaled by `leaf_games.SCALE`.

Invariant: each row's scores gain one term for each leaf and player, in the leaves' order, whether
the reference rows' patterns come from the store or are counted afresh.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.factors.leaf_games import LeafGame, solve_leaf
from whycert.trees.factors.pattern_bitsets import MOST_BITSET_PLAYERS, PathBitsets, count_by_bitsets
from whycert.trees.factors.patterns import (
    DONE,
    Histogram,
    LeafPath,
    PathPatterns,
    backtrack,
    count_patterns,
    descend,
    fill_levels,
)
from whycert.trees.kernels.boxes import copy_first, goes_left
from whycert.trees.model.arrays import LEAF, Floats, Ints, Longs, Trees

_UNDECIDED, _ROW, _REFERENCE = range(3)  # whose value a player takes


class TreeGame(NamedTuple):
    """The function to explain, and who plays."""

    values: Floats  # by leaf
    players: Ints  # by feature


class PatternStore(NamedTuple):
    """The reference rows' histograms at the first leaves, as many as fit. Others have none."""

    spans: Longs  # by leaf: where its entries start and stop
    patterns: Longs
    counts: Ints
    used: Longs


class CountedPoints(NamedTuple):
    """The explained rows, or the reference rows."""

    points: PathPatterns
    histogram: Histogram


@kernel
def fill_store(
    trees: Trees,
    game: TreeGame,
    roots: Ints,
    path: LeafPath,
    side: CountedPoints,
    bitsets: PathBitsets,
    store: PatternStore,
) -> bool:
    """Store the histograms of some trees' leaves. Return False once the store is full."""
    for root in roots:
        path.nodes[0], turn, depth = root, 0, 0
        while turn != DONE:
            depth = descend(trees, game.players, path, depth)
            side.points.known[0] = min(side.points.known[0], turn)
            leaf = trees.nodes[path.nodes[depth]].leaf
            if game.values[leaf] != 0:
                if path.widths[depth] <= MOST_BITSET_PLAYERS:
                    size = count_by_bitsets(trees, path, depth, bitsets, side.histogram)
                else:
                    fill_levels(trees, path, side.points, depth, False)
                    size = count_patterns(side.points, depth, side.histogram)
                start = store.used[0]
                if start + size > len(store.patterns):
                    return False
                copy_first(side.histogram.patterns, store.patterns[start:], size)
                copy_first(side.histogram.counts, store.counts[start:], size)
                store.used[0] = store.spans[leaf, 1] = start + size
                store.spans[leaf, 0] = start
            turn = backtrack(trees, path, depth)
            depth = turn + 1
    return True


@kernel
def add_by_patterns(
    trees: Trees,
    game: TreeGame,
    roots: Ints,
    path: LeafPath,
    rows: CountedPoints,
    references: CountedPoints,
    store: PatternStore,
    leaf_game: LeafGame,
    scores: Floats,
) -> None:
    """Add some trees' terms to `scores`, which is row by player."""
    for root in roots:
        path.nodes[0], turn, depth = root, 0, 0
        while turn != DONE:
            depth = descend(trees, game.players, path, depth)
            rows.points.known[0] = min(rows.points.known[0], turn)
            references.points.known[0] = min(references.points.known[0], turn)
            leaf = trees.nodes[path.nodes[depth]].leaf
            if game.values[leaf] != 0:
                fill_levels(trees, path, rows.points, depth, True)
                start, stop = store.spans[leaf, 0], store.spans[leaf, 1]
                patterns, counts = store.patterns[start:stop], store.counts[start:stop]
                if start == stop:
                    fill_levels(trees, path, references.points, depth, False)
                    size = count_patterns(references.points, depth, references.histogram)
                    patterns = references.histogram.patterns[:size]
                    counts = references.histogram.counts[:size]
                if len(patterns):
                    distinct = count_patterns(rows.points, depth, rows.histogram)
                    width, own = path.widths[depth], rows.histogram.patterns[:distinct]
                    solve_leaf(leaf_game, width, own, patterns, counts)
                    players, entries = path.players[:width], rows.histogram.entries
                    _add_shares(leaf_game.shares, game.values[leaf], players, entries, scores)
            turn = backtrack(trees, path, depth)
            depth = turn + 1


@subroutine
def _add_shares(
    shares: Floats, value: float, players: Ints, entries: NDArray[np.uint32], scores: Floats
) -> None:
    for row in range(len(scores)):
        own, totals = shares[entries[row]], scores[row]
        for bit in range(len(players)):
            totals[np.uint32(players[bit])] += value * own[bit]


class PairWalk(NamedTuple):
    """The state of a walk with one row and one reference row."""

    weights: Floats  # from `shapley_weights`
    sides: Ints  # by player; all undecided between walks
    forks: Ints  # the splits at which a player was decided


@kernel
def add_by_walks(
    trees: Trees,
    game: TreeGame,
    root: int,
    row: Ints,
    references: Ints,
    walk: PairWalk,
    scores: Floats,
) -> None:
    """Add one row's terms for a tree whose paths may have too many players for a pattern.

    The walk forks wherever the two rows part on a player that is still undecided.
    """
    for reference in references:
        at, forks = root, 0
        while at != DONE:
            node = trees.nodes[at]
            if node.feature == LEAF:
                _add_leaf(trees, game, walk, forks, game.values[node.leaf], scores)
                while forks and walk.sides[_forked(trees, game, walk, forks - 1)] == _REFERENCE:
                    forks -= 1
                    walk.sides[_forked(trees, game, walk, forks)] = _UNDECIDED
                at = walk.forks[forks - 1] if forks else DONE
                if forks:
                    walk.sides[_forked(trees, game, walk, forks - 1)] = _REFERENCE
                continue
            player, left = game.players[node.feature], goes_left(trees, node, row[node.feature])
            if left != goes_left(trees, node, reference[node.feature]):
                if walk.sides[player] == _UNDECIDED:
                    walk.sides[player], walk.forks[forks] = _ROW, at
                    forks += 1
                left = left == (walk.sides[player] == _ROW)
            at = node.left if left else node.right


@inlined
def _forked(trees: Trees, game: TreeGame, walk: PairWalk, fork: int) -> int:
    return game.players[trees.nodes[walk.forks[fork]].feature]  # type: ignore[no-any-return]


@inlined
def _add_leaf(
    trees: Trees, game: TreeGame, walk: PairWalk, forks: int, value: float, scores: Floats
) -> None:
    taken = 0
    for fork in range(forks):
        taken += walk.sides[_forked(trees, game, walk, fork)] == _ROW
    gain, loss = walk.weights[taken, forks - taken], walk.weights[forks - taken, taken]
    for fork in range(forks):
        player = _forked(trees, game, walk, fork)
        scores[player] += value * (gain if walk.sides[player] == _ROW else -loss)
