"""The search of a blend, with its cut-off just above and just below the best point of a box."""

import numpy as np
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import FixedThresholdClassifier
from support.blends import BLENDS, EVERY, X, Y, explainer_of
from support.libraries import xgboost

import whycert
from whycert.trees.kernels.evaluation import outputs_of
from whycert.trees.search.blends import driver
from whycert.trees.search.blends.relaxation import Crossing
from whycert.trees.search.budget import Budget


def placed(name):
    forest = explainer_of(name)._models.reference.forests.accepted
    points = np.argwhere(np.ones(forest.grid.sizes)).astype(np.int32, order="C")
    return forest, points, outputs_of(forest, points)


@pytest.mark.parametrize("name", BLENDS)
def test_the_tables_decide_as_the_wrapper_does(name):
    forest, _, outputs = placed(name)
    blend = forest.arithmetic.blend
    np.testing.assert_array_equal(blend.decide(outputs), blend.judge(outputs))


def test_a_threshold_on_the_common_label_allows_for_float32_near_one():
    rare = {"n_estimators": 4, "base_score": 1e-4, "min_child_weight": 0, "reg_lambda": 0}
    members = [
        (str(at), xgboost(max_depth=at, learning_rate=1e-5 * at, **rare)) for at in (2, 3, 4)
    ]
    vote = VotingClassifier(members, voting="soft").fit(X, Y)
    attained = np.quantile(vote.predict_proba(EVERY)[:, 0], 0.4, method="nearest")
    model = FixedThresholdClassifier(vote, threshold=float(attained), pos_label=0)
    np.testing.assert_array_equal(whycert.TreeExplainer(model).predict(EVERY), model.predict(EVERY))


@pytest.mark.parametrize("name", BLENDS)
def test_a_box_is_refuted_exactly_when_its_best_point_falls_short(name, monkeypatch):
    monkeypatch.setattr(driver, "_GUESSES", 0)  # The relaxations must find each witness.
    (forest, points, outputs), random = placed(name), np.random.default_rng(1)
    blend = forest.arithmetic.blend
    scores = blend.score(outputs)
    for way in (1, -1) * 4:
        lows, highs = np.sort(points[random.integers(len(points), size=3)], axis=0)[[0, -1]]
        inside = ((lows <= points) & (points <= highs)).all(axis=1)
        best = way * (way * scores[inside]).max()
        box = forest.grid.box(lows, highs, np.zeros(len(lows), bool))
        for cutoff in (best, np.nextafter(best, np.inf), best - 0.01, best + 0.01):
            crossing = Crossing(forest.with_blend(blend.cut_at(np.array([cutoff]))), 0, way)
            found = driver.CrossingSearch([crossing], lows).search(box, Budget())
            passing = points[inside & ((scores >= cutoff) == (way > 0))]
            assert found.refuted == (not len(passing))
            assert found.refuted or (passing == found.witness).all(axis=1).any()
