"""Checks an importer's trees and joins them into a Forest."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError
from whycert.features.domain import Categorical, Domain
from whycert.trees.forest import Arithmetic, Forest
from whycert.trees.grid import Grid
from whycert.trees.search.arrays import LEAF, NODE, Floats, Ints, Records

NO_CHILD = -1


@dataclass(frozen=True, eq=False)
class Tree:
    """One tree, as arrays by node, with its root first.

    A number goes left when it is at most `threshold`, compared in float64 and in the user's own
    units. A category goes left when its position is in the node's `left_categories`.
    """

    left: NDArray[np.intp]
    right: NDArray[np.intp]
    feature: NDArray[np.intp]
    threshold: Floats
    missing_left: NDArray[np.bool_]
    scores: Floats  # node by output; only the leaves' are read
    left_categories: Mapping[int, Collection[int]] = field(default_factory=dict)


def assemble(trees: Sequence[Tree], domain: Domain, arithmetic: Arithmetic) -> Forest:
    """Join trees into a forest, refusing any that could lead a kernel or a library astray."""
    _require(len(trees) > 0, "it has no trees")
    for tree in trees:
        _check(tree, len(domain.features), len(arithmetic.base))
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]]).astype(np.int32)
    nodes = np.zeros(sum(sizes), NODE)
    is_leaf = np.concatenate([tree.left == NO_CHILD for tree in trees])
    for name in ("left", "right"):
        children = np.concatenate([getattr(tree, name) for tree in trees]) + roots.repeat(sizes)
        nodes[name] = np.where(is_leaf, NO_CHILD, children)
    nodes["feature"] = np.where(is_leaf, LEAF, np.concatenate([tree.feature for tree in trees]))
    nodes["missing_left"] = ~is_leaf & np.concatenate([tree.missing_left for tree in trees])
    nodes["leaf"][is_leaf] = np.arange(is_leaf.sum())

    scores = _in_precision(np.concatenate([tree.scores for tree in trees])[is_leaf], arithmetic)
    base = _in_precision(np.array(arithmetic.base), arithmetic)
    arithmetic = replace(arithmetic, base=tuple(base.tolist()))
    grid = _rank_thresholds(nodes, np.concatenate([tree.threshold for tree in trees]), domain)
    left_sets = _pack_categories(nodes, trees, roots, grid)
    return Forest(grid, nodes, roots, _depths(nodes, roots), left_sets, scores, arithmetic)


def restrict(forest: Forest, domain: Domain) -> Forest:
    """The same forest on a narrower domain, with only the cells that hold its values."""
    if forest.grid.domain.has_numbers_of(domain):
        return forest
    nodes = forest.nodes.copy()
    numeric = (nodes["feature"] != LEAF) & ~nodes["categorical"]
    padded = [np.concatenate([[-np.inf], cuts, [np.inf]]) for cuts in forest.grid.cuts]
    firsts = np.cumsum([1, *map(len, padded)])
    thresholds = np.zeros(len(nodes))
    thresholds[numeric] = np.concatenate(padded)[
        firsts[nodes["feature"][numeric]] + nodes["cut"][numeric]
    ]
    return replace(forest, grid=_rank_thresholds(nodes, thresholds, domain), nodes=nodes)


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


def _rank_thresholds(nodes: Records, thresholds: Floats, domain: Domain) -> Grid:
    """Build the grid, and set each numeric split's `cut` to the last cell that goes left."""
    by_feature = np.argsort(nodes["feature"], kind="stable")
    starts = nodes["feature"][by_feature].searchsorted(np.arange(len(domain.features) + 1))
    all_cuts = []
    for at, feature in enumerate(domain.features):
        splits = by_feature[starts[at] : starts[at + 1]]
        if isinstance(feature, Categorical):
            nodes["categorical"][splits] = True
            all_cuts.append(np.empty(0))
            continue
        own = thresholds[splits] + 0.0  # -0.0 and 0.0 are one threshold
        own = np.floor(own) if feature.whole else own
        cuts = np.unique(own[(own >= feature.low) & (own < feature.high)])
        nodes["cut"][splits] = np.where(own < feature.low, -1, cuts.searchsorted(own))
        all_cuts.append(cuts)
    return Grid(domain, tuple(all_cuts))


def _pack_categories(nodes: Records, trees: Sequence[Tree], roots: Ints, grid: Grid) -> Ints:
    """Lay the splits' category sets end to end, and set each one's `cut` to its start."""
    words: list[int] = []
    for tree, root in zip(trees, roots.tolist(), strict=True):
        for at in np.flatnonzero(nodes["categorical"][root : root + len(tree.left)]).tolist():
            feature, members = int(tree.feature[at]), tree.left_categories[at]
            _require(set(members) <= set(range(grid.sizes[feature])), "a category is unknown")
            nodes["cut"][root + at] = len(words)
            words += grid.category_set(feature, members)
    return np.array(words, np.int32)


def _depths(nodes: Records, roots: Ints) -> Ints:
    depths = np.full(len(nodes), -1, np.int32)
    level, depth = roots, 0
    while len(level):
        depths[level] = depth
        splits = nodes[level[nodes["feature"][level] != LEAF]]
        level, depth = np.concatenate([splits["left"], splits["right"]]), depth + 1
    _require((depths >= 0).all(), "a tree has nodes that its root does not lead to")
    return depths
