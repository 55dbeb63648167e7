"""The joint forest of some goals, against the library's arithmetic on every row."""

import numpy as np
from support.made_forests import Made, made_forest

from whycert.features.domain import Domain, Numeric
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import Goal
from whycert.trees.model.assembly import Tree
from whycert.trees.model.conjunction import conjunction
from whycert.trees.model.forest import Arithmetic, Cutoff


def met(made, label, *, relaxed):
    others = np.delete(np.arange(made.forest.label_count, dtype=np.int32), label)
    joint = conjunction([(made.forest, Goal(label, others))], relaxed=relaxed)
    return decide(joint, locate(joint.grid, made.rows)) == 0


def test_the_relaxation_holds_every_row_with_the_label_and_the_restriction_no_other():
    near_ties = 0
    for made in map(made_forest, range(70)):
        for label in range(made.forest.label_count):
            loose, strict = (met(made, label, relaxed=relaxed) for relaxed in (True, False))
            assert (strict <= (made.labels == label)).all()
            assert (loose >= (made.labels == label)).all()
            near_ties += (loose != strict).any()
    assert near_ties > 20


def test_many_float32_trees_leave_only_a_thin_band_open():
    """The sums are 0.001 from the cut-off, and 600 additions near 1 err by under 0.0001."""
    splits = np.array([1, -1, -1]), np.array([2, -1, -1]), np.zeros(3, int), np.full(3, 1.5)
    leaves = [[0, 0.999, 1.001], *([0, sign * 0.1, sign * 0.1] for sign in (1, -1) * 300)]
    trees = [Tree(*splits, np.zeros(3, bool), np.array(own)[:, None]) for own in leaves]
    rule = Arithmetic((0.0,), precision=np.float32, cutoff=Cutoff(1.0))
    made = Made(trees, Domain((Numeric("x", -9.0, 9.0, False),)), rule)
    for relaxed in (True, False):
        assert met(made, 1, relaxed=relaxed).tolist() == [False, False, True, True, True]
