"""Checks an importer's trees and joins them into a Forest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError
from whycert.features.domain import Domain, Numeric
from whycert.trees.model.arrays import LEAF, NODE, Floats, Ints, Records
from whycert.trees.model.forest import Arithmetic, Forest
from whycert.trees.model.grid import Grid, pack_cells, unpack_cells

NO_CHILD = -1
MOST_NODES = 50_000_000


@dataclass(frozen=True, eq=False)
class Tree:
    """One tree, as arrays by node, with its root first.

    A number goes left when it is at most `threshold`, compared in float64. Where a feature's splits
    are sets, `threshold` is the position of the node's set instead.
    """

    left: NDArray[np.intp]
    right: NDArray[np.intp]
    feature: NDArray[np.intp]
    threshold: Floats
    missing_left: NDArray[np.bool_]
    scores: Floats  # node by output; only the leaves' are read


@dataclass(frozen=True, eq=False)
class Joined:
    """Checked trees, laid end to end."""

    nodes: Records
    thresholds: Floats  # by node
    roots: Ints
    depths: Ints  # by node
    scores: Floats  # leaf by output


@dataclass(frozen=True, eq=False)
class CellSets:
    """The splits of a feature that thresholds cannot express: each sends a set of cells left."""

    cuts: Floats  # between the cells of a numeric feature
    goes_left: NDArray[np.bool_]  # set by cell


def scoring_one(values: NDArray[Any], output: int, outputs: int) -> Floats:
    """The scores of a tree that adds to only one of the outputs."""
    scores = np.zeros((len(values), outputs))
    scores[:, output] = values
    return scores


def reachable(tree: Tree) -> Tree:
    """The tree without the nodes that are no node's child, apart from its root."""
    splits = tree.left != NO_CHILD
    kept = np.unique(np.concatenate([[0], tree.left[splits], tree.right[splits]]))
    own = Tree(**{name: array[kept] for name, array in vars(tree).items()})
    left, right = (
        np.where(splits[kept], kept.searchsorted(s), NO_CHILD) for s in (own.left, own.right)
    )
    return replace(own, left=left, right=right)


def require_size(nodes: int) -> None:
    """Refuse a model that is too large to hold."""
    if nodes > MOST_NODES:
        raise ModelError(
            f"The model has {nodes:,} nodes, and the limit is {MOST_NODES:,}. Fit fewer or "
            "shallower trees."
        )


def join(trees: Sequence[Tree], width: int, outputs: int) -> Joined:
    """Join trees, refusing any that could lead a kernel or a library astray."""
    _require(len(trees) > 0, "it has no trees")
    for tree in trees:
        _check(tree, width, outputs)
    sizes = [len(tree.left) for tree in trees]
    require_size(sum(sizes))
    roots = np.cumsum([0, *sizes[:-1]]).astype(np.int32)
    nodes = np.zeros(sum(sizes), NODE)
    is_leaf = np.concatenate([tree.left == NO_CHILD for tree in trees])
    for name in ("left", "right"):
        children = np.concatenate([getattr(tree, name) for tree in trees]) + roots.repeat(sizes)
        nodes[name] = np.where(is_leaf, NO_CHILD, children)
    nodes["feature"] = np.where(is_leaf, LEAF, np.concatenate([tree.feature for tree in trees]))
    nodes["missing_left"] = ~is_leaf & np.concatenate([tree.missing_left for tree in trees])
    nodes["leaf"][is_leaf] = np.arange(is_leaf.sum())
    thresholds = np.concatenate([tree.threshold for tree in trees], dtype=np.float64)
    scores = np.concatenate([tree.scores[tree.left == NO_CHILD] for tree in trees])
    return Joined(nodes, thresholds, roots, _depths(nodes, roots), scores)


def assemble(
    joined: Joined, domain: Domain, arithmetic: Arithmetic, sets: Mapping[int, CellSets]
) -> Forest:
    """The forest of trees that split on a domain's features. Every categorical one has `sets`."""
    scores = _in_precision(joined.scores, arithmetic)
    base = _in_precision(np.array(arithmetic.base), arithmetic)
    nodes, all_cuts, words, stored = joined.nodes.copy(), [], [np.empty(0, np.int32)], 0
    for at, splits in enumerate(splits_by_feature(nodes, len(domain.features))):
        feature, own = domain.features[at], joined.thresholds[splits]
        if at in sets:
            kept = _within(sets[at], feature) if isinstance(feature, Numeric) else sets[at]
            packed = pack_cells(kept.goes_left)
            nodes["categorical"][splits] = True
            nodes["cut"][splits] = stored + packed.shape[1] * own
            all_cuts.append(kept.cuts)
            words.append(packed.ravel())
            stored += packed.size
        elif isinstance(feature, Numeric):
            all_cuts.append(cuts_within(own, feature))
            below = (np.floor(own) if feature.whole else own) < feature.low
            nodes["cut"][splits] = np.where(below, -1, _rank(own, all_cuts[-1], feature))
    grid = Grid(domain, tuple(all_cuts), frozenset(sets))
    arithmetic = replace(arithmetic, base=tuple(base.tolist()))
    left_sets = np.concatenate(words)
    return Forest(grid, nodes, joined.roots, joined.depths, left_sets, scores, arithmetic)


def restrict(forest: Forest, domain: Domain) -> Forest:
    """The same forest on a narrower domain, with only the cells that hold its values."""
    grid, nodes = forest.grid, forest.nodes
    if grid.domain.has_numbers_of(domain):
        return forest
    thresholds, sets = np.zeros(len(nodes)), {}
    for at, splits in enumerate(splits_by_feature(nodes, len(grid.cuts))):
        if at in grid.by_sets:
            starts, thresholds[splits] = np.unique(nodes["cut"][splits], return_inverse=True)
            sets[at] = CellSets(
                grid.cuts[at], unpack_cells(forest.left_sets, starts, grid.sizes[at])
            )
        else:
            padded = np.concatenate([[-np.inf], grid.cuts[at], [np.inf]])
            thresholds[splits] = padded[nodes["cut"][splits] + 1]
    joined = Joined(nodes, thresholds, forest.roots, forest.depths, forest.scores)
    return assemble(joined, domain, forest.arithmetic, sets)


def splits_by_feature(nodes: Records, width: int) -> list[NDArray[np.intp]]:
    """For each feature, the nodes that split on it."""
    # NumPy sorts 16-bit numbers by radix, in linear time.
    features = nodes["feature"].astype(np.int16 if width < 2**15 else np.int32)
    order = np.argsort(features, kind="stable")
    return np.split(order, features[order].searchsorted(np.arange(width)))[1:]


def _require(condition: bool | np.bool_, fault: str) -> None:
    if not condition:
        raise ModelError(f"The model is damaged: {fault}. Train or save it again.")


def _in_precision(scores: Floats, arithmetic: Arithmetic) -> Floats:
    fault = "a score is huge or not a number, as negative or all-zero weights can make it"
    _require(np.abs(scores).max() < 1e30, fault)
    return scores.astype(arithmetic.precision).astype(np.float64)


def _check(tree: Tree, width: int, outputs: int) -> None:
    size, splits = len(tree.left), tree.left != NO_CHILD
    _require(size > 0, "a tree has no nodes")
    _require(tree.scores.shape == (size, outputs), "a tree's scores do not match the labels")
    # One parent for each node but the root means that no path from the root can loop.
    children = np.sort(np.concatenate([tree.left[splits], tree.right[splits]]))
    _require(np.array_equal(children, np.arange(1, size)), "a tree's nodes do not form a tree")
    features = tree.feature[splits]
    _require(((features >= 0) & (features < width)).all(), "a split names no known feature")
    _require(not np.isnan(tree.threshold[splits]).any(), "a threshold is not a number")


def cuts_within(thresholds: Floats, feature: Numeric) -> Floats:
    """The thresholds that tell some of a feature's values apart."""
    own = (np.floor(thresholds) if feature.whole else thresholds) + 0.0  # never -0.0
    return np.unique(own[(own >= feature.low) & (own < feature.high)])


def _rank(thresholds: Floats, cuts: Floats, feature: Numeric) -> NDArray[np.intp]:
    """The last cell that each threshold sends left."""
    return cuts.searchsorted(np.floor(thresholds) if feature.whole else thresholds)


def _within(sets: CellSets, feature: Numeric) -> CellSets:
    """The sets over just the cells that hold some of a feature's values."""
    cuts = cuts_within(sets.cuts, feature)
    return CellSets(cuts, sets.goes_left[:, sets.cuts.searchsorted(np.append(cuts, feature.high))])


def _depths(nodes: Records, roots: Ints) -> Ints:
    depths = np.full(len(nodes), -1, np.int32)
    level, depth = roots, 0
    while len(level):
        depths[level] = depth
        splits = nodes[level[nodes["feature"][level] != LEAF]]
        level, depth = np.concatenate([splits["left"], splits["right"]]), depth + 1
    _require((depths >= 0).all(), "a tree has nodes that its root does not lead to")
    return depths
