"""Several goals, on forests over one domain, as one goal on one forest."""

import math
from collections.abc import Sequence

import numpy as np

from whycert.features.domain import Categorical
from whycert.trees.model import leaf_sums
from whycert.trees.model.arrays import AS_SUMMED, Floats, Goal
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import Grid
from whycert.trees.model.leaf_sums import LeafSum, total_gap
from whycert.trees.model.operations import regrid

_EXACT_SUMS = 2**20  # Whole sums below this are exact in float32, and differ after a division.


def conjunction(parts: Sequence[tuple[Forest, Goal]], *, relaxed: bool) -> Forest:
    """A forest whose first label wins where every goal is met.

    Each other output is what one of the goals' margins lacks, and the first is 0. The forests round
    in their own ways, so a point within rounding of a tie counts as meeting a goal if `relaxed`,
    and otherwise as missing it.
    """
    grid, margins = _merged([forest.grid for forest, _ in parts]), list[LeafSum]()
    for forest, goal in parts:
        moved = _on_grid(forest, grid)
        own = (_margin(forest, goal.winner, loser, relaxed) for loser in goal.losers.tolist())
        margins += (LeafSum(moved, leaves, base).normalised() for leaves, base in own)
    return leaf_sums.conjunction(margins)[0]


def _margin(forest: Forest, winner: int, loser: int, relaxed: bool) -> tuple[Floats, float]:
    """Leaves and a base, whose sum is at least 0 where the winner beats the loser."""
    trees, gap = forest.trees, total_gap(forest, winner, loser)
    leaves, start = gap.values, gap.base
    is_unscored = ~trees.scored.any(axis=0) & (trees.divisor == 1)
    size = np.abs(trees.scores).max() * len(trees.roots) + np.abs(trees.base).max()
    if (
        trees.link == AS_SUMMED
        and size < _EXACT_SUMS
        and not (trees.base[~is_unscored] % 1).any()
        and not (trees.scores % 1).any()
    ):  # Whole votes tie often, and exactly. The earlier label wins a tie.
        return leaves, 0.5 - (math.ceil(-start) if winner < loser else math.floor(-start) + 1)
    return leaves, start + (gap.error if relaxed else -gap.error)


def _merged(grids: Sequence[Grid]) -> Grid:
    every = zip(*(grid.cuts for grid in grids), strict=True)
    cuts = tuple(np.unique(np.concatenate(own)) for own in every)
    return Grid(grids[0].domain, cuts, frozenset().union(*(grid.by_sets for grid in grids)))


def _on_grid(forest: Forest, grid: Grid) -> Forest:
    cells = [
        np.arange(grid.sizes[at])
        if isinstance(feature, Categorical)
        else forest.grid.cuts[at].searchsorted(np.append(grid.cuts[at], np.inf))
        for at, feature in enumerate(grid.domain.features)
    ]
    return regrid(forest, grid, range(len(cells)), cells)
