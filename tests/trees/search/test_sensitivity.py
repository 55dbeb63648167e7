"""The margins that order a reason's conditions, against whole evaluations of each moved point."""

import numpy as np
import pytest
from support.made_forests import made_forest

from whycert.trees.kernels.evaluation import _totals
from whycert.trees.model.arrays import AS_SUMMED
from whycert.trees.search.sensitivity import moved_margins


@pytest.mark.parametrize("seed", range(30))
def test_moved_margins_equal_those_of_the_moved_points(seed):
    made, random = made_forest(seed), np.random.default_rng(seed)
    trees, tries = made.forest.trees, made.forest.grid.spaced_cells
    exact = trees._replace(link=AS_SUMMED, divisor=1.0, float32=False)
    for at in random.integers(len(made.points), size=5):
        point, label = made.points[at], int(made.labels[at])
        features, expected = random.permutation(len(point))[1:].tolist(), []
        for feature in features:
            points = np.tile(point, (tries.shape[1], 1))
            points[:, feature] = tries[feature]
            sums = _totals(exact, points)
            expected.append((sums[:, label] - np.delete(sums, label, axis=1).max(axis=1)).sum())
        found = moved_margins(trees, point, label, features, tries)
        assert found == pytest.approx(expected, abs=1e-8)
