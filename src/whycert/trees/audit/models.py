"""Forests, and the members of blends, in the checker's form."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from whycert.checker.statement import Model
from whycert.features.domain import Categorical
from whycert.trees.audit.errors import UnsettledError
from whycert.trees.model.arrays import LEAF, Floats, Longs
from whycert.trees.model.blends import Member
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import unpack_cells

_MODELS: WeakKeyDictionary[Forest, dict[object, Model]] = WeakKeyDictionary()


def model_of(forest: Forest) -> Model:
    """A forest that is no blend. A cut-off is a label whose total never moves."""
    if None not in (known := _MODELS.setdefault(forest, {})):
        trees = forest.trees
        tolerance = max([trees.link_error, *(trees.switches.ravel() - trees.base[0])])
        sums = trees.scores, trees.base, forest.arithmetic.precision
        known[None] = _model(forest, slice(None), *sums, trees.divisor, tolerance)
    return known[None]


def member_model(forest: Forest, member: Member, sign: int) -> Model:
    """A blend's member. Label 0 totals its last output's sum times a sign, and label 1 nothing."""
    if (key := (member.outputs.stop, sign)) not in (known := _MODELS.setdefault(forest, {})):
        last, signs = member.outputs.stop - 1, np.array([sign, 0.0])
        scores, base = np.outer(forest.scores[:, last], signs), forest.arithmetic.base[last] * signs
        known[key] = _model(forest, member.trees, scores, base, member.precision, 1.0, 0.0)
    return known[key]


def _model(
    forest: Forest,
    trees: slice,
    scores: Floats,
    base: Floats,
    precision: type[np.float32] | type[np.float64],
    divisor: float,
    tolerance: float,
) -> Model:
    grid, roots = forest.grid, forest.roots[trees].astype(np.int64)
    cuts = [
        np.arange(size - 1.0) if isinstance(feature, Categorical) else own
        for feature, own, size in zip(grid.domain.features, grid.cuts, grid.sizes, strict=True)
    ]
    stop = np.append(forest.roots[1:], len(forest.nodes))[trees][-1]
    cut_starts, nodes = np.cumsum([0, *map(len, cuts)]), forest.nodes[roots[0] : stop]
    is_leaf = nodes["feature"] == LEAF
    scores = scores[nodes["leaf"][is_leaf]]
    if (scores.astype(precision) != scores).any() or (base.astype(precision) != base).any():
        raise UnsettledError("the model's scores are not in the precision of its sums.")
    children = np.column_stack([nodes["left"], nodes["right"]])[~is_leaf].astype(np.int64)
    cell_starts = cut_starts + 2 * np.arange(len(cut_starts))
    return Model(
        cuts=np.concatenate(cuts),
        cut_starts=cut_starts,
        roots=roots - roots[0],
        features=nodes["feature"].astype(np.int64),
        children=children - roots[0],
        lefts=_left_cells(replace(forest, nodes=nodes), cell_starts),
        scores=scores.astype(precision),
        base=base.astype(precision),
        divisor=np.array(divisor),
        tolerance=np.array(tolerance),
    )


def _left_cells(forest: Forest, cell_starts: Longs) -> Longs:
    """The rows (node, start, stop) of the ranges of cells that each split sends left."""
    splits = np.flatnonzero(forest.nodes["feature"] != LEAF)
    nodes = forest.nodes[splits]
    first, by_sets = cell_starts[nodes["feature"]], nodes["categorical"]
    # The missing cell comes first. A threshold's range follows it, and a set's ranges are apart.
    stops = first + 1 + np.where(by_sets, 0, nodes["cut"] + 1)
    ranges = [np.stack([splits, first + ~nodes["missing_left"], stops])]
    for feature in forest.grid.by_sets:
        own = np.flatnonzero(nodes["feature"] == feature)
        members = unpack_cells(forest.left_sets, nodes["cut"][own], forest.grid.sizes[feature])
        lines, ends = np.diff(members, prepend=False, append=False).nonzero()
        ends = ends + cell_starts[feature] + 1
        ranges.append(np.stack([splits[own[lines[::2]]], ends[::2], ends[1::2]]))
    return np.hstack(ranges)
