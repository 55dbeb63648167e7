"""CatBoost with its default handling of categories, against CatBoost itself."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support.libraries import catboost
from support.steps import LABELS, by_kind
from support.through_library import applicants, assert_explained, assert_nearest

import whycert
from whycert.trees.importers.libraries import catboost_statistics
from whycert.trees.importers.libraries.catboost import export


def interacting(labels=2):
    """Rows whose label needs two categories and a number together."""
    X, y = applicants(labels, count=1500)
    turned = X.job.isin(["a", "c"]) ^ (X.grade == 2) ^ (X.income > 0)
    return X, np.where(turned, y, labels - 1 - y)


def combining(**options):
    defaults = {"iterations": 25, "depth": 4, "max_ctr_complexity": 4, "learning_rate": 0.3}
    return catboost(**defaults | {"cat_features": LABELS} | options)


def kinds_of_element(model):
    ctrs = export(model)["features_info"]["ctrs"]
    return {tuple(one["combination_element"] for one in ctr["elements"]) for ctr in ctrs}


@pytest.mark.parametrize(
    ("labels", "options", "needed"),
    [
        (2, {}, ("cat_feature_value", "cat_feature_value", "float_feature")),
        (2, {"one_hot_max_size": 3}, ("cat_feature_value", "cat_feature_exact_value")),
        (2, {"max_ctr_complexity": 1}, ("cat_feature_value",)),
        (2, {"grow_policy": "Depthwise"}, ("cat_feature_value",)),
        (2, {"simple_ctr": ["Buckets", "Counter"]}, ("cat_feature_value",)),
        (3, {}, ("cat_feature_value", "cat_feature_value")),
    ],
)
def test_statistics_and_their_combinations(labels, options, needed):
    X, y = interacting(labels)
    model = combining(**options).fit(X, y)
    assert needed in kinds_of_element(model)
    assert_explained(model, X, rows=4)
    explainer = whycert.TreeExplainer(model, data=X)
    assert_nearest(explainer, X, model, rows=1)
    for unseen in (X.assign(job="never met"), X.assign(grade=77)):
        np.testing.assert_array_equal(explainer.predict(unseen), model.predict(unseen).ravel())


def test_a_regressor_and_a_pipeline():
    X, y = interacting(4)
    options = combining(combinations_ctr="BinarizedTargetMeanValue").get_params()
    model = CatBoostRegressor(**options).fit(X, y)
    np.testing.assert_array_equal(whycert.TreeExplainer(model, data=X).predict(X), model.predict(X))
    X, y = applicants(missing=True)
    X["grade"] = X.grade.map(str).astype(object)
    steps = by_kind("passthrough", SimpleImputer(strategy="constant", fill_value="none"))
    assert_explained(make_pipeline(steps, combining(cat_features=[2, 3])).fit(X, y), X, rows=3)


def test_a_category_that_was_not_given_is_refused():
    X, y = interacting()
    with pytest.raises(whycert.ModelError, match=r"category of .*'job'.* not given.*data="):
        whycert.TreeExplainer(combining().fit(X, y), data=X[X.job != "e"])


@pytest.mark.parametrize("limit", ["MOST_COMBINATIONS", "MOST_NODES"])
def test_past_a_limit_the_remedy_is_named(limit, monkeypatch):
    X, y = interacting()
    monkeypatch.setattr(catboost_statistics, limit, 20)
    with pytest.raises(whycert.ModelError, match=r"limit.*max_ctr_complexity=1"):
        whycert.TreeExplainer(combining().fit(X, y), data=X)
