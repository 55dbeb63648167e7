"""Random forests in the internal form, with an evaluator that shares no code with the kernels.

They cover what scikit-learn's forests cannot: categories, boosted sums, float32 and cut-offs.
"""

from dataclasses import dataclass

import numpy as np
from brute_force import product

from whycert.features.domain import Categorical, Domain, Numeric
from whycert.trees.assembly import Tree, assemble
from whycert.trees.forest import Arithmetic

# Tenths and thirds tie in exact arithmetic but not always in floats; 1e-9 vanishes in float32.
PALETTES = [
    [0.0, 1.0],
    [0.0, 0.1, 0.2, 0.3],
    [0.0, 1 / 3, 2 / 3, 1.0],
    [-0.1, 0.1, 0.7, -0.7, 1e-9],
    [0.0, 1.0, 1e-16, 2e-16, -1.0],
    [0.0, 0.5, 3e-8, 6e-8, 1000.0],
    list(np.random.default_rng(0).normal(size=20)),
]


@dataclass
class Made:
    trees: list
    domain: Domain
    arithmetic: Arithmetic

    def __post_init__(self):
        self.forest = assemble(self.trees, self.domain, self.arithmetic)
        axes = [
            [*range(len(f.categories) if isinstance(f, Categorical) else 5)] + [np.nan] * f.missing
            for f in self.domain.features
        ]
        self.rows = product(axes).astype(float)
        self.points = self.forest.grid.points(self.rows)
        precision = self.arithmetic.precision
        sums = np.tile(np.array(self.arithmetic.base, precision), (len(self.rows), 1))
        for tree in self.trees:
            sums += _scores(tree, self.rows).astype(precision)
        self.outputs = sums / precision(self.arithmetic.divisor)
        if self.arithmetic.cutoff is None:
            self.labels = self.outputs.argmax(axis=1)
        else:
            self.labels = (sums[:, -1].astype(float) > self.arithmetic.cutoff).astype(int)

    def matching(self, at, fixed):
        """Which rows lie in the cells of row `at` on the fixed features."""
        return (self.points[:, fixed] == self.points[at, fixed]).all(axis=1)

    def row_of(self, point):
        return np.flatnonzero((self.points == point).all(axis=1))[0]


def _scores(tree, rows, node=0):
    if tree.left[node] < 0:
        return np.tile(tree.scores[node], (len(rows), 1))
    values = rows[:, tree.feature[node]]
    if node in tree.left_categories:
        left = np.isin(values, tree.left_categories[node])
    else:
        left = values <= tree.threshold[node]
    left = np.where(np.isnan(values), tree.missing_left[node], left)
    scores = np.empty((len(rows), tree.scores.shape[1]))
    scores[left] = _scores(tree, rows[left], tree.left[node])
    scores[~left] = _scores(tree, rows[~left], tree.right[node])
    return scores


def made_forest(seed):
    random = np.random.default_rng(seed)
    features = [Numeric(f"n{at}", -9.0, 9.0, bool(random.integers(2))) for at in range(3)]
    categories = tuple(f"c{at}" for at in range(random.choice([2, 4, 35])))
    features.insert(random.integers(4), Categorical("kind", categories, bool(random.integers(2))))
    palette = PALETTES[seed % len(PALETTES)]
    precision = random.choice([np.float32, np.float64])
    with_cutoff = random.random() < 0.3
    outputs = random.integers(1, 3) if with_cutoff else random.integers(2, 5)
    trees = [_made_tree(random, features, palette, outputs) for _ in range(random.integers(1, 8))]
    cutoff = sum(random.choice(palette, len(trees) + 1)) + random.choice(
        [0] * 10 + [-np.inf, np.inf]
    )
    arithmetic = Arithmetic(
        base=tuple(random.choice(palette, outputs)),
        divisor=random.choice([1, len(trees)]),
        precision=precision,
        cutoff=cutoff if with_cutoff else None,
    )
    return Made(trees, Domain(tuple(features)), arithmetic)


def _made_tree(random, features, palette, outputs):
    splits = random.integers(0, 8)
    size = 2 * splits + 1
    left, right, leaves = np.full(size, -1), np.full(size, -1), [0]
    for child in range(1, size, 2):
        parent = leaves.pop(random.integers(len(leaves)))
        left[parent], right[parent] = child, child + 1
        leaves += [child, child + 1]
    feature = random.integers(len(features), size=size)
    sets = {
        node: np.flatnonzero(random.random(len(features[at].categories)) < 0.5).tolist()
        for node, at in enumerate(feature)
        if isinstance(features[at], Categorical)
    }
    threshold = random.choice([-np.inf, 0.5, 1.5, 1.5, 2.0, 3.5, np.inf], size)
    scores = random.choice(palette, (size, outputs))
    return Tree(left, right, feature, threshold, random.random(size) < 0.5, scores, sets)
