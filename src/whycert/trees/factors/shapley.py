"""Exact interventional Shapley values of a sum of trees, against every reference row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whycert.trees.factors.leaf_games import SCALE, new_leaf_game, shapley_weights
from whycert.trees.factors.pattern_bitsets import new_bitsets
from whycert.trees.factors.patterns import (
    MOST_PLAYERS,
    MOST_POINTS,
    new_histogram,
    new_path,
    new_points,
)
from whycert.trees.factors.tree_shap import (
    CountedPoints,
    PairWalk,
    PatternStore,
    TreeGame,
    add_by_patterns,
    add_by_walks,
    fill_store,
)
from whycert.trees.model.arrays import LEAF, Floats, Ints
from whycert.trees.model.forest import Forest

MOST_STORED = 2**23  # patterns, at 12 bytes each. Those of further leaves are counted on each call.
_MOST_LEVEL_ENTRIES = 2**23  # depth times reference rows, at 12 bytes each
_MOST_ROWS = 2048  # at a time
_WORK_A_CALL = 2**26  # nodes times points: few enough for Ctrl-C to act promptly
_NOISE = 2.0**-44  # of the trees' range: what rounding can leave of terms that cancel


class _Block(NamedTuple):
    """Some reference rows."""

    size: int
    store: PatternStore
    cells: Ints | None  # feature by row; kept only if some leaves did not fit in the store


class Shapley:
    """One function of a forest's leaves, with the reference rows counted at each leaf.

    Parameters
    ----------
    values
        By leaf. The function is the sum of the values of a point's leaves.
    players
        By feature, counting from 0. Features with one player join and leave coalitions together.
    references
        Points, which give the features outside a coalition their values.
    room
        The most patterns to keep.
    """

    def __init__(
        self,
        forest: Forest,
        values: Floats,
        players: Ints,
        references: Ints,
        room: int = MOST_STORED,
    ) -> None:
        self._trees, self._count = forest.trees, len(references)
        self._game, self._width = TreeGame(values, players), int(players.max()) + 1
        is_leaf = forest.nodes["feature"] == LEAF
        by_node = np.where(is_leaf, np.abs(values)[forest.nodes["leaf"]], 0)
        largest = np.maximum.reduceat(by_node, forest.roots)
        self._noise = _NOISE * largest.sum()

        depths = np.maximum.reduceat(forest.depths, forest.roots)
        long = np.minimum(depths, self._width) > MOST_PLAYERS
        self._long_roots = forest.roots[long & (largest > 0)].tolist()
        self._references = references if self._long_roots else references[:0].copy()
        short = ~long & (largest > 0)
        self._roots, self._depth = forest.roots[short], int(depths[short].max(initial=0))
        self._nodes = np.diff(forest.roots, append=len(is_leaf))[short]

        size = max(1, min(MOST_POINTS, _MOST_LEVEL_ENTRIES // (self._depth + 1)))
        starts = range(0, len(references), size)
        blocks = (np.ascontiguousarray(references[start : start + size].T) for start in starts)
        self._blocks = [self._block(cells, room // len(starts)) for cells in blocks]

    def of(self, points: Ints) -> Floats:
        """The values, point by player. No point's values depend on the other points."""
        scores = np.zeros((len(points), self._width))
        for start in range(0, len(points), _MOST_ROWS):
            part = slice(start, start + _MOST_ROWS)
            self._add_short_trees(points[part], scores[part])
            self._add_long_trees(points[part], scores[part])
        scores /= SCALE * self._count
        scores[np.abs(scores) <= self._noise] = 0.0
        return scores

    def _block(self, cells: Ints, room: int) -> _Block:
        leaves, count = len(self._game.values), cells.shape[1]
        room = min(room, leaves * count)  # Memory that is never written costs nothing.
        store = PatternStore(
            spans=np.zeros((leaves, 2), np.int64),
            patterns=np.empty(room, np.int64),
            counts=np.empty(room, np.int32),
            used=np.zeros(1, np.int64),
        )
        path, side = new_path(self._depth), self._side(cells)
        bitsets = new_bitsets(cells, self._depth)
        for roots in self._groups(count):
            if not fill_store(self._trees, self._game, roots, path, side, bitsets, store):
                return _Block(count, store, cells)
        return _Block(count, store, None)

    def _add_short_trees(self, points: Ints, scores: Floats) -> None:
        path, rows = new_path(self._depth), self._side(np.ascontiguousarray(points.T))
        for count, store, cells in self._blocks:
            references = rows if cells is None else self._side(cells)  # A whole store reads none.
            leaf_game = new_leaf_game(len(points), count)
            for roots in self._groups(len(points) + count):
                add_by_patterns(
                    self._trees, self._game, roots, path, rows, references, store, leaf_game, scores
                )

    def _add_long_trees(self, points: Ints, scores: Floats) -> None:
        if not self._long_roots:
            return
        most = min(self._trees.depth, self._width)
        walk = PairWalk(shapley_weights(most), *np.zeros((2, self._width), np.int32))
        for point, own in zip(points, scores, strict=True):
            for root in self._long_roots:
                add_by_walks(self._trees, self._game, root, point, self._references, walk, own)

    def _side(self, cells: Ints) -> CountedPoints:
        return CountedPoints(new_points(cells, self._depth), new_histogram(cells.shape[1]))

    def _groups(self, points: int) -> Iterator[Ints]:
        """The roots, in groups that each make one call of a kernel."""
        calls = self._nodes.cumsum() * points // _WORK_A_CALL
        yield from np.split(self._roots, np.flatnonzero(np.diff(calls)) + 1)
