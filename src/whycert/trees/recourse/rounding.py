"""A closer bound on a library's rounding, for forests whose trees each score only some labels."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from whycert.trees.forest import Forest
from whycert.trees.search.arrays import LEAF, Trees

_KNOWN: WeakKeyDictionary[Forest, Trees] = WeakKeyDictionary()


def trees_of(forest: Forest) -> Trees:
    """The kernels' view of a forest, with as small an allowance for rounding as is proved."""
    if (trees := _KNOWN.get(forest)) is None:
        trees = forest.trees
        if trees.allowance:
            trees = trees._replace(allowance=min(trees.allowance, _allowance(trees)))
        _KNOWN[forest] = trees
    return trees


def _allowance(trees: Trees) -> int:
    """`Forest.rounding_error` in units, but taken label by label, since adding 0 cannot round."""
    is_leaf = trees.nodes["feature"] == LEAF
    first_leaves = np.cumsum(is_leaf)[trees.roots] - is_leaf[trees.roots]
    largest = np.maximum.reduceat(np.abs(trees.scores), first_leaves)  # tree by label
    sizes, additions = np.abs(trees.base) + largest.sum(axis=0), (largest > 0).sum(axis=0)
    limits = np.finfo(np.float32 if trees.single else np.float64)
    afterwards = (float(limits.smallest_normal) + trees.blur) * trees.divisor
    error = 2 * float(limits.eps) * float(((additions + 2) * sizes).max()) + afterwards
    return math.ceil(error / trees.unit) + 1
