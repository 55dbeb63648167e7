"""Forests made from others: moved to another grid, or laid end to end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from whycert.trees.model.arrays import LEAF, Floats, Ints
from whycert.trees.model.assembly import splits_by_feature
from whycert.trees.model.forest import Arithmetic, Forest
from whycert.trees.model.grid import Grid, pack_cells
from whycert.trees.model.regions import left_cells


def regrid(
    forest: Forest, grid: Grid, places: Sequence[int], cells: Sequence[NDArray[np.intp]]
) -> Forest:
    """The same forest on another grid, each of whose cells lies within one of the forest's.

    Feature f becomes the grid's feature `places[f]`, whose cell k lies in `cells[f][k]`. If the
    forest splits it by sets, the grid must too.
    """
    nodes, words, stored = forest.nodes.copy(), [np.empty(0, np.int32)], 0
    for at, splits in enumerate(splits_by_feature(forest.nodes, len(places))):
        cuts = nodes["cut"][splits]
        if places[at] in grid.by_sets:
            _, firsts, chosen = np.unique(cuts, return_index=True, return_inverse=True)
            packed = pack_cells(left_cells(forest, nodes[splits[firsts]], at)[:, cells[at]])
            nodes["cut"][splits] = stored + packed.shape[1] * chosen
            nodes["categorical"][splits] = True
            words.append(packed.ravel())
            stored += packed.size
        else:
            nodes["cut"][splits] = cells[at].searchsorted(cuts, "right") - 1
        nodes["feature"][splits] = places[at]
    return replace(forest, grid=grid, nodes=nodes, left_sets=np.concatenate(words))


def concatenate(forests: Sequence[Forest], scores: Floats, base: Sequence[float]) -> Forest:
    """The trees of some forests on one grid, with new leaf scores that are added in float64."""
    rule = Arithmetic(tuple(base))
    if len(forests) == 1:
        return replace(forests[0], scores=scores, arithmetic=rule)
    # As bytes, since NumPy copies records field by field.
    nodes = np.concatenate([one.nodes.view(np.uint8) for one in forests])
    nodes = nodes.view(forests[0].nodes.dtype)
    roots, start, leaves, words = [], 0, 0, 0
    for forest in forests:
        own = nodes[start : start + len(forest.nodes)]
        is_leaf = own["feature"] == LEAF
        own["left"] += start * ~is_leaf
        own["right"] += start * ~is_leaf
        own["leaf"] += leaves * is_leaf
        own["cut"] += words * own["categorical"]
        roots.append(forest.roots + np.int32(start))
        start, leaves = start + len(own), leaves + len(forest.scores)
        words += len(forest.left_sets)
    depths = np.concatenate([forest.depths for forest in forests])
    left_sets = np.concatenate([forest.left_sets for forest in forests])
    return Forest(forests[0].grid, nodes, np.concatenate(roots), depths, left_sets, scores, rule)


def bottom_up(forest: Forest) -> Iterator[tuple[NDArray[np.intp], Ints, Ints]]:
    """The splits of each depth with their left and right children, the deepest first."""
    nodes = forest.nodes
    splits = np.flatnonzero(nodes["feature"] != LEAF)
    depths = forest.depths[splits]
    order = np.argsort(depths.astype(np.min_scalar_type(depths.max(initial=0))), kind="stable")
    for level in np.split(splits[order], np.bincount(depths).cumsum()[:-1])[::-1]:
        yield level, nodes["left"][level], nodes["right"][level]
