"""Shapley values by a plain walk, which shares no code with `factors/`.

A mixture of the row and a reference row reaches a leaf when some players take the row's values, and
some others the reference's. Each of the first gains the leaf's value in the orders where it comes
last of them and before all the others. Each of the others loses it in the reverse case.
"""

import math

import numpy as np

from whycert.trees.model.arrays import LEAF, MISSING_CELL, Floats, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import unpack_cells

_MOST_STEPS = 3_000_000  # a few seconds
_ROWS_A_STEP = 20_000  # A set of so many rows costs as much as the rest of a step.


def shapley_by_walk(
    forest: Forest, values: Floats, players: Ints, point: Ints, references: Ints
) -> Floats | None:
    """By player, the Shapley value of a sum of leaves; or None if that would take too long."""
    by_feature, player_of = np.vstack([point, references]).T.copy(), players.tolist()
    scores, steps = [0.0] * (max(player_of) + 1), 0
    most = _MOST_STEPS / (1 + len(references) / _ROWS_A_STEP)
    stops = [*forest.roots[1:].tolist(), len(forest.nodes)]
    for number, (root, stop) in enumerate(zip(forest.roots.tolist(), stops, strict=True)):
        nodes, parted = forest.nodes[root:stop].tolist(), dict[int, tuple[bool, int]]()
        allowed = most * min(1.0, 0.1 + number / len(stops))  # Give up early, if at all.
        # A set of reference rows is the bits of an integer.
        waiting = [(root, (1 << len(references)) - 1, frozenset[int](), frozenset[int]())]
        while waiting:
            at, rows, joined, absent = waiting.pop()
            feature, *_, left, right, leaf = nodes[at - root]
            if (steps := steps + 1) > allowed:
                return None
            if feature == LEAF:
                share = values.item(leaf) * rows.bit_count()
                share /= math.comb(len(joined) + len(absent), len(joined))
                for player in joined:
                    scores[player] += share / len(joined)
                for player in absent:
                    scores[player] -= share / len(absent)
                continue
            if at not in parted:
                parted[at], steps = _parted(forest, at, by_feature[feature]), steps + 10
            (goes_left, others), player = parted[at], player_of[feature]
            near, far = (left, right) if goes_left else (right, left)
            apart = 0 if player in joined else rows & others
            if rows != apart:
                waiting.append((near, rows ^ apart, joined, absent))
            if apart:
                waiting.append((far, apart, joined, absent | {player}))
            if apart and player not in absent:
                waiting.append((near, apart, joined | {player}, absent))
    return np.array([score / len(references) for score in scores])


def _parted(forest: Forest, at: int, cells: Ints) -> tuple[bool, int]:
    """Whether a split sends the first of some cells left, and which others go the other way."""
    feature, cut, missing_left, categorical, *_ = forest.nodes[at].item()
    if categorical:
        size = forest.grid.sizes[feature]
        lefts = unpack_cells(forest.left_sets, np.array([cut]), size)[0][cells]
    else:
        lefts = cells <= cut
    lefts[cells == MISSING_CELL] = missing_left
    bits = np.packbits(lefts[1:] != lefts[0], bitorder="little")
    return bool(lefts[0]), int.from_bytes(bits.tobytes(), "little")
