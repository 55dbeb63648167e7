"""Random forests in the internal form, with an evaluator that shares no code with the kernels.

They cover sets of cells, boosted sums, float32, links and cut-offs, with many near ties.
"""

import ctypes.util
from dataclasses import dataclass, field, replace

import numpy as np

from support.brute_force import product
from whycert.features.domain import Categorical, Domain, Numeric
from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import AS_SUMMED, SIGMOID, SOFTMAX
from whycert.trees.model.assembly import CellSets, Tree, assemble, join
from whycert.trees.model.forest import Arithmetic, Cutoff

SETS = 12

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
    sets: dict = field(default_factory=dict)

    def __post_init__(self):
        rule, features = self.arithmetic, self.domain.features
        self.forest = assemble(
            join(self.trees, len(features), len(rule.base)), self.domain, rule, self.sets
        )
        axes = [
            [*range(f.size if isinstance(f, Categorical) else 5)] + [np.nan] * f.missing
            for f in features
        ]
        self.rows = product(axes).astype(float)
        self.points = locate(self.forest.grid, self.rows)
        sums = np.tile(np.array(rule.base, rule.precision), (len(self.rows), 1))
        for tree in self.trees:
            sums += _scores(tree, self.sets, self.rows).astype(rule.precision)
        self.outputs = _linked(sums / rule.precision(rule.divisor), rule)
        if (cutoff := rule.cutoff) is None:
            self.labels = self.outputs.argmax(axis=1)
        else:
            signed = cutoff.sign * sums[:, [cutoff.output]].astype(float)
            self.labels = (signed > [cutoff.value, *cutoff.reversals]).sum(axis=1) % 2

    def matching(self, at, fixed):
        """Which rows lie in the cells of row `at` on the fixed features."""
        return (self.points[:, fixed] == self.points[at, fixed]).all(axis=1)

    def row_of(self, point):
        return np.flatnonzero((self.points == point).all(axis=1))[0]


LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


def _exp(values):
    """The C library's exp or expf, which NumPy's own can differ from in the last bit."""
    single = values.dtype == np.float32
    function = getattr(LIBM, "expf" if single else "exp")
    function.argtypes = [kind := ctypes.c_float if single else ctypes.c_double]
    function.restype = kind
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([function(value) for value in distinct], values.dtype)[places]


def _linked(outputs, rule):
    if rule.link == SIGMOID:
        return 1 / (1 + _exp(-rule.slope * outputs))
    if rule.link == SOFTMAX:
        powers = _exp(outputs - outputs.max(axis=1, keepdims=True))
        return powers / powers.cumsum(axis=1, dtype=float)[:, -1:].astype(rule.precision)
    return outputs


def _scores(tree, sets, rows, node=0):
    if tree.left[node] < 0:
        return np.tile(tree.scores[node], (len(rows), 1))
    values = rows[:, tree.feature[node]]
    if own := sets.get(tree.feature[node]):
        cells = (values[:, None] > own.cuts).sum(axis=1) if len(own.cuts) else np.nan_to_num(values)
        left = own.goes_left[int(tree.threshold[node]), cells.astype(int)]
    else:
        left = values <= tree.threshold[node]
    left = np.where(np.isnan(values), tree.missing_left[node], left)
    scores = np.empty((len(rows), tree.scores.shape[1]))
    scores[left] = _scores(tree, sets, rows[left], tree.left[node])
    scores[~left] = _scores(tree, sets, rows[~left], tree.right[node])
    return scores


def made_forest(seed):
    random = np.random.default_rng(seed)
    features = [Numeric(f"n{at}", -9.0, 9.0, bool(random.integers(2))) for at in range(3)]
    categories = tuple(f"c{at}" for at in range(random.choice([2, 4, 35])))
    kind = Categorical("kind", categories, bool(random.integers(2)), [None, "new"][seed % 2])
    features.insert(at := int(random.integers(4)), kind)
    sets = {at: CellSets(np.empty(0), random.random((SETS, len(categories) + 1)) < 0.5)}
    if seed % 3 == 0:  # as when zero counts as missing, or bins are one-hot encoded
        sets[(at + 1) % 4] = CellSets(np.array([0.5, 1.5, 2, 3.5]), random.random((SETS, 5)) < 0.5)
    palette = PALETTES[seed % len(PALETTES)]
    precision = random.choice([np.float32, np.float64])
    with_cutoff = random.random() < 0.3
    outputs = random.integers(1, 3) if with_cutoff else random.integers(2, 5)
    trees = [_made_tree(random, sets, palette, outputs) for _ in range(random.integers(1, 8))]
    value = sum(random.choice(palette, len(trees) + 1)) + random.choice(
        [0] * 10 + [-np.inf, np.inf]
    )
    sign = int(random.choice([1, -1]))
    cutoff = Cutoff(sign * value, int(random.integers(outputs)), sign)
    if seed % 2 and np.isfinite(value):
        first = float(precision(sign * value))
        step = random.choice([0.15, 1e-8, 2 * abs(float(np.spacing(precision(first))))])
        cutoff = replace(cutoff, value=first, reversals=(first + step, first + 3 * step))
    links = [AS_SUMMED, AS_SUMMED, SOFTMAX, SIGMOID if precision is np.float64 else SOFTMAX]
    arithmetic = Arithmetic(
        base=tuple(random.choice(palette, outputs)),
        divisor=random.choice([1, len(trees)]),
        precision=precision,
        link=int(random.choice(links)),
        slope=random.choice([1.0, 10.0]),
        cutoff=cutoff if with_cutoff else None,
    )
    return Made(trees, Domain(tuple(features)), arithmetic, sets)


def _made_tree(random, sets, palette, outputs):
    splits = random.integers(0, 8)
    size = 2 * splits + 1
    left, right, leaves = np.full(size, -1), np.full(size, -1), [0]
    for child in range(1, size, 2):
        parent = leaves.pop(random.integers(len(leaves)))
        left[parent], right[parent] = child, child + 1
        leaves += [child, child + 1]
    feature = random.integers(4, size=size)
    threshold = random.choice([-np.inf, 0.5, 1.5, 1.5, 2.0, 3.5, np.inf], size)
    threshold = np.where(np.isin(feature, list(sets)), random.integers(SETS, size=size), threshold)
    scores = random.choice(palette, (size, outputs))
    return Tree(left, right, feature, threshold, random.random(size) < 0.5, scores)
