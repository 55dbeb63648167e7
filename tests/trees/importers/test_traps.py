"""The ways in which a copy of a model goes wrong unnoticed. Each test first shows its trap."""

import json
import re
from dataclasses import replace
from fractions import Fraction

import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.sparse import csr_matrix, issparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support.libraries import as_classifier, catboost, fitted, forest, lightgbm, xgboost
from support.same_answers import assert_same
from support.steps import by_kind, one_hot
from support.through_library import applicants, assert_explained, near, numbers

import whycert
from whycert.trees.importers.cutoffs import with_cutoff
from whycert.trees.importers.ensemble import Head, two_sided


def one_column(count):
    return np.arange(count, dtype=float)[:, None]


def xgboost_with_leaves(objective, leaves, base="[5E-1]"):
    """A classifier of one feature, whose value k gets the margins `leaves[k]`."""
    count, outputs = leaves.shape
    X = one_column(count)
    options = {"objective": objective, "n_estimators": 1}
    model = fitted(xgboost(**options), np.resize(X, (9, 1)), np.arange(9) % max(2, outputs))
    saved = json.loads(model.get_booster().save_raw("json"))
    saved["learner"]["learner_model_param"]["base_score"] = base
    size, splits = 2 * count - 1, np.arange(2 * count - 1) % 2 == 0
    splits[-1] = False  # a chain: each split has a leaf on its left
    for tree, own in zip(
        saved["learner"]["gradient_booster"]["model"]["trees"], leaves.T, strict=True
    ):
        nodes = np.arange(size)
        tree |= dict.fromkeys(("default_left", "split_indices", "split_type"), [0] * size)
        tree |= dict.fromkeys(("base_weights", "loss_changes", "sum_hessian"), [1.0] * size)
        tree["left_children"] = np.where(splits, nodes + 1, -1).tolist()
        tree["right_children"] = np.where(splits, nodes + 2, -1).tolist()
        tree["parents"] = [2**31 - 1, *((nodes[1:] - 1) // 2 * 2).tolist()]
        tree["split_conditions"] = np.where(splits, nodes // 2 + 0.5, own[nodes // 2]).tolist()
        tree["tree_param"]["num_nodes"] = str(size)
    model.get_booster().load_model(bytearray(json.dumps(saved).encode()))
    return model, X


def test_a_threshold_is_rounded_down_to_float32_and_never_to_nearest():
    low = np.nextafter(np.float32(100), np.float32(200))
    high = np.nextafter(low, np.float32(200))
    model = DecisionTreeClassifier().fit([[low], [high]], [0, 1])
    assert np.float32(model.tree_.threshold[0]) == high
    assert set(assert_same(model, near(model.tree_.threshold[:1])[:, None])) == {0, 1}


def test_forests_average_probabilities_and_do_not_count_votes():
    X, y = numbers()
    model = RandomForestClassifier(5, max_depth=2, random_state=0).fit(X.to_numpy(), y)
    votes = np.mean([tree.predict(X.to_numpy()) for tree in model.estimators_], axis=0) > 0.5
    assert (assert_same(model, X.to_numpy()) != votes).any()


def test_ties_go_to_the_first_label():
    random = np.random.default_rng(0)
    model = RandomForestClassifier(4, random_state=0).fit(
        one_column(99), random.integers(2, size=99)
    )
    ties = model.predict_proba(one_column(99))[:, 0] == 0.5
    assert ties.any()
    assert not assert_same(model, one_column(99))[ties].any()


def test_the_librarys_rounded_sums_decide_and_not_exact_ones():
    model = RandomForestClassifier(3, bootstrap=False).fit([[0], [1]], [0, 1])
    for tree, share in zip(model.estimators_, (0.1, 0.7, 0.7), strict=True):
        tree.tree_.value[1] = [share, share]
    model.estimators_[0].tree_.value[1, 0, 1] = np.nextafter(0.1, 1)
    exact = [sum(Fraction(t.tree_.value[1, 0, at]) for t in model.estimators_) for at in (0, 1)]
    assert exact[1] > exact[0]
    assert assert_same(model, [[0], [1]]).tolist() == [0, 1]
    assert whycert.TreeExplainer(model).reason([1]).features == ("x0",)


def test_a_threaded_ensemble_is_explained_as_on_one_thread():
    X, y = numbers()
    model = fitted(BaggingClassifier(n_estimators=30, random_state=0), X, y)
    alone = model.predict_proba(X)
    with joblib.parallel_config("threading"):
        assert (model.set_params(n_jobs=2).predict_proba(X) != alone).any()
    np.testing.assert_array_equal(whycert.TreeExplainer(model).predict_proba(X), alone)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        HistGradientBoostingClassifier(max_iter=3),
        lightgbm(),
        xgboost(),
        catboost(),
    ],
)
def test_a_split_between_every_number_and_missing(model):
    X = np.where(np.arange(200) % 2, np.nan, np.arange(200.0))[:, None]
    model, largest = fitted(model, X, np.arange(200) % 2), 1e305 if "LGBM" in str(model) else 1e38
    assert assert_same(model, np.array([[100], [np.nan], [largest]])).tolist()[:2] == [0, 1]


def test_infinity_is_refused_as_the_model_refuses_it():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="infinity"):
        model.predict([[np.inf]])
    with pytest.raises(whycert.InputError, match="infinite"):
        whycert.TreeExplainer(model).predict([[np.inf]])


class Unweighted(DecisionTreeClassifier):
    """Bagging then gives it only the sampled rows, which may lack a label."""

    def fit(self, X, y):
        return super().fit(X, y)


def test_bagged_members_have_their_own_columns_and_labels():
    X, y = numbers(4)
    model = fitted(
        BaggingClassifier(Unweighted(), 8, max_samples=6, bootstrap_features=True, random_state=0),
        X,
        y,
    )
    assert any(len(member.classes_) < 4 for member in model.estimators_)
    assert any(len(set(own)) < 3 for own in model.estimators_features_)
    assert_explained(model, X)


def test_a_stopped_booster_holds_fewer_trees_than_asked_for():
    X, y = numbers()
    gradient = GradientBoostingClassifier(learning_rate=1, n_iter_no_change=1, random_state=0)
    for model in (gradient.fit(X, y), AdaBoostClassifier().fit(X, X.income > 0)):
        assert len(model.estimators_) < model.n_estimators
        assert_explained(model, X)
    with pytest.raises(whycert.ModelError, match="custom init"):
        whycert.TreeExplainer(gradient.set_params(init=LogisticRegression()).fit(X, y))


@pytest.mark.parametrize("base_score", [0.5, 0.123, 0.9999, None])
@pytest.mark.parametrize("labels", [2, 3])
def test_xgboosts_base_score(base_score, labels):
    X, y = numbers(labels)
    assert_same(fitted(xgboost(base_score=base_score), X[:333], y[:333]), X)


def test_xgboosts_sigmoid_rounds_a_tiny_margin_to_one_half():
    model, X = xgboost_with_leaves("binary:logistic", np.arange(60)[:, None] * 3e-9)
    assert assert_same(model, X).tolist() == [0] * 30 + [1] * 30
    assert whycert.TreeExplainer(model, data=X).reason(X[0]).witnesses == {"x0": {"x0": 30}}


def test_lightgbms_sigmoid_does_too():
    X = np.repeat(one_column(4), 50, axis=0)
    booster = fitted(lightgbm(n_estimators=1), X, np.arange(200) % 50 < 10 * (X[:, 0] + 1)).booster_
    text = re.sub(r"tree_sizes=.*\n", "", booster.model_to_string())
    booster = lgb.Booster(model_str=re.sub(r"leaf_value=.*", "leaf_value=0 1e-16 2e-16 -1", text))
    labels = as_classifier(booster.predict).predict(X)
    assert 0 < labels.sum() < (booster.predict(X, raw_score=True) > 0).sum()
    np.testing.assert_array_equal(whycert.TreeExplainer(booster).predict(X), labels)


def test_xgboosts_dart_weights_in_the_wrapper_and_in_the_booster():
    X, y = numbers()
    model = fitted(xgboost(booster="dart", rate_drop=0.5, base_score=0.2, n_estimators=20), X, y)
    booster = model.get_booster()
    assert set(json.loads(re.search(rb'"weight_drop":(\[.*?\])', booster.save_raw("json"))[1])) != {
        1
    }
    assert_same(model, X)
    expected = booster.predict(xgb.DMatrix(X))
    np.testing.assert_array_equal(whycert.TreeExplainer(booster).predict_proba(X)[:, 1], expected)


def test_parallel_trees_do_not_take_turns_by_label():
    X, y = numbers(3)
    model = fitted(xgboost(num_parallel_tree=2, subsample=0.5), X, y)
    assert b'"tree_info":[0,0,1,1,2,2' in model.get_booster().save_raw("json")
    assert_same(model, X)


def test_logitraw_cuts_its_margin_at_one_half():
    model, X = xgboost_with_leaves("binary:logitraw", np.array([[0.1], [0.5], [0.6]]), "[0E0]")
    assert assert_same(model, X).tolist() == [0, 0, 1]


def test_softprob_rounds_near_ties_into_ties_and_softmax_does_not():
    leaves = np.column_stack(
        [np.zeros(80), np.arange(1, 81) % 20 * 1e-8, -np.arange(80) / 40 - 1e-3]
    )
    model, X = xgboost_with_leaves("multi:softmax", leaves, "[0E0,0E0,0E0]")
    by_margin = assert_same(model, X)
    model, X = xgboost_with_leaves("multi:softprob", leaves, "[0E0,0E0,0E0]")
    assert (assert_same(model, X) != by_margin).any()

    # Every lead here is rounded away, so the label holds everywhere, and that is proved.
    model, X = xgboost_with_leaves("multi:softprob", leaves * [1, 0.1, 1], "[0E0,0E0,0E0]")
    assert not model.predict(X).any()
    for solver in ("search", "z3"):
        assert whycert.TreeExplainer(model).reason(X[0], solver=solver).features == ()


def test_xgboost_takes_what_a_sparse_matrix_leaves_out_for_missing():
    X, y = applicants()
    model = fitted(
        make_pipeline(by_kind("passthrough", one_hot(), sparse_threshold=1), xgboost()), X, y
    )
    encoded = model[0].transform(X)
    assert issparse(encoded)
    assert (model[1].predict(encoded.toarray()) != model.predict(X)).any()
    assert_explained(model, X)
    for rows in (encoded, encoded.toarray()):
        assert_same(model[1], rows)
    assert_same(model[1], encoded, data=encoded.toarray())
    encoded.data[0] = 0
    with pytest.raises(whycert.InputError, match="eliminate_zeros"):
        whycert.TreeExplainer(model[1]).predict(encoded)


def test_xgboosts_json_loses_its_missing_marker():
    X, y = numbers()
    model = fitted(xgboost(missing=0), X, y)
    by_booster = model.get_booster().predict(xgb.DMatrix(X)) > 0.5
    assert (assert_same(model, X) != by_booster).any()


def test_xgboosts_category_names_beyond_ascii():
    X, y = applicants()
    X["job"] = pd.Categorical(
        X.job.map(dict(zip("abcde", ["bäcker", "é", "教师", "z", "zß"], strict=True)))
    )
    model = fitted(xgboost(enable_categorical=True), X, y)
    assert_explained(model, X)
    try:
        assert_same(model, X)
    except whycert.ModelError as refusal:
        assert re.search("not ASCII.*data=", str(refusal))  # noqa: PT017 (only some releases)


def test_lightgbm_casts_an_array_of_integers_to_float32():
    X = 2**24 + 2 * np.arange(200)[:, None]
    model = fitted(
        lightgbm(min_child_samples=1, num_leaves=99, min_data_in_bin=1), X, np.arange(200) % 2
    )
    assert (assert_same(model, X + 1) != assert_same(model, X + 1.0)).any()
    assert_same(model, X + 1, data=X)


def test_lightgbms_columns_go_by_the_users_names():
    X, y = numbers()
    model, turned = fitted(lightgbm(), X, y), X[X.columns[::-1]]
    assert "loan_size" in model.feature_name_
    assert (model.predict(turned) != model.predict(X)).any()
    for explainer in (whycert.TreeExplainer(model), whycert.TreeExplainer(model, data=turned)):
        np.testing.assert_array_equal(
            explainer.predict(turned.to_dict("records")), model.predict(X)
        )
        assert list(explainer.reason(turned.iloc[0]).row) == list(X)


def test_lightgbms_ordered_categories_are_numbers():
    X, y = applicants()
    X = X.astype({"job": pd.CategoricalDtype(list("adbce"), ordered=True), "grade": "category"})
    model = fitted(lightgbm(), X, y)
    assert_explained(model, X)
    assert_same(model, X)  # No other columns have the range of their codes.
    X = X.assign(income=(X.income > 0) * 1)
    with pytest.raises(whycert.ModelError, match=r"which of this model's columns.*data="):
        whycert.TreeExplainer(fitted(lightgbm(), X, y))


def test_lightgbm_zeroes_tiny_numbers_only_in_a_dense_table():
    X, y = numbers()
    model, rows = (
        fitted(lightgbm(), X.to_numpy(), y),
        X.assign(income=-float(np.float32(1e-35))).to_numpy(),
    )
    assert (assert_same(model, rows) != assert_same(model, csr_matrix(rows))).any()


def test_a_lightgbm_forest_divides_before_its_sigmoid():
    X, y = numbers()
    model = fitted(lightgbm(boosting_type="rf", subsample=0.5, subsample_freq=1), X, y)
    undivided = 1 / (1 + np.exp(-model.predict(X, raw_score=True)))
    chosen = model.predict_proba(X)[:, 1] >= 0.7
    assert (chosen != (undivided >= 0.7)).any()
    np.testing.assert_array_equal(whycert.TreeExplainer(model, threshold=0.7).predict(X), chosen)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_scalers_thresholds_cannot_be_found_by_algebra(dtype):
    random = np.random.default_rng(0)
    X = random.normal(7, 3, (300, 1)).astype(dtype)
    scaler, tree = model = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(
        X, random.integers(2, size=300)
    )
    thresholds = tree.tree_.threshold[tree.tree_.feature == 0]
    inverted = np.sort(thresholds * scaler.scale_ + scaler.mean_)
    rows = near(inverted)[:, None].astype(dtype)
    cells = np.sort(thresholds).searchsorted(scaler.transform(rows).astype(np.float32))
    assert (inverted.searchsorted(rows) != cells).any()
    assert_same(model, rows, data=X)


def test_an_imputer_drops_empty_columns_and_appends_indicators():
    X, y = numbers(missing=True)
    X.insert(0, "empty", np.nan)
    model = fitted(make_pipeline(SimpleImputer(add_indicator=True), forest()), X, y)
    assert model[0].get_feature_names_out()[0] == "income"
    assert not any("empty" in reason.features for reason in assert_explained(model, X))


def test_merged_and_dropped_categories():
    X, y = applicants()
    merged = fitted(
        make_pipeline(by_kind("passthrough", one_hot(max_categories=3)), forest()), X, y
    )
    dropped = fitted(make_pipeline(by_kind("passthrough", one_hot(drop="first")), forest()), X, y)
    for model, one, other in ((merged, "d", "e"), (dropped, "a", "pilot")):
        assert (
            assert_same(model, X.assign(job=one)) == assert_same(model, X.assign(job=other))
        ).all()
    assert whycert.TreeExplainer(merged).domain.features[1].categories == tuple("abcde")


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(min_samples_leaf=999),
        GradientBoostingClassifier(n_estimators=2, min_samples_leaf=999),
        HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=999),
        xgboost(gamma=1e9),
        lightgbm(min_child_samples=999),
        catboost(depth=0),
    ],
)
def test_trees_of_a_single_leaf(model):
    X, y = numbers()
    model = fitted(model, X[:333], y[:333])
    assert_same(model, X)
    assert whycert.TreeExplainer(model).reason(X[:1]).features == ()


def test_gradient_boosting_gives_an_exact_zero_to_the_second_label():
    X, y = [[0]] * 4, [0, 1, 0, 1]
    assert assert_same(GradientBoostingClassifier(n_estimators=1).fit(X, y), X).all()
    assert not assert_same(HistGradientBoostingClassifier(max_iter=1).fit(X, y), X).any()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_label_that_wavers_in_the_last_bits_is_copied_as_it_is(dtype, sign):
    model = fitted(xgboost() if dtype is np.float32 else lightgbm(), *numbers())
    imported = whycert.TreeExplainer(model)._models.reference.imported
    step, start = float(np.spacing(dtype(0.3))), float(dtype(0.3))

    def chosen(outputs):
        steps = (sign * outputs[:, 0] - start) / step
        return (steps > 9) | (steps == 0) | (steps == 4) | (steps == 5)

    head = Head(imported.labels, lambda outputs: two_sided(1.0 * chosen(outputs)))
    rule = with_cutoff(imported.forest, replace(imported.original.reading, head=head)).arithmetic
    switches = (np.array([rule.cutoff.value, *rule.cutoff.reversals]) - start) / step
    assert (rule.cutoff.sign, switches.tolist()) == (sign, [-1, 0, 3, 5, 9])


def test_a_threshold_on_a_calibrators_plateau_is_copied_or_refused():
    """Some SciPy releases interpolate float32 so that a plateau is level only up to rounding."""
    X, y = numbers()
    inner = FrozenEstimator(fitted(xgboost(), X, y))
    calibrated = CalibratedClassifierCV(inner, method="isotonic").fit(*numbers(seed=1))
    curve = calibrated.calibrated_classifiers_[0].calibrators[0]
    scores = np.linspace(0, 1, 200_000, dtype=np.float32)
    for level in np.unique(curve.y_thresholds_).tolist():
        model = FixedThresholdClassifier(FrozenEstimator(calibrated), threshold=level).fit(X, y)
        if np.count_nonzero(np.diff(curve.predict(scores) >= level)) > 40:
            with pytest.raises(whycert.ModelError, match="wavers around its threshold"):
                whycert.TreeExplainer(model)
        else:
            assert_same(model, X)
