"""Every supported model, against its own library."""

import inspect
from types import SimpleNamespace

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from catboost import CatBoost, CatBoostRegressor
from scipy.sparse import csr_matrix
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
)
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils import all_estimators
from support.libraries import WRAPPERS, as_classifier, catboost, fitted, forest, lightgbm, xgboost
from support.through_library import (
    applicants,
    assert_explained,
    assert_same_probabilities,
    grid_axes,
    near,
    no_warnings,
    numbers,
)

import whycert
from whycert.features.tables import as_table

has_categorical_trees = pytest.mark.skipif(
    "categorical_features" not in inspect.signature(DecisionTreeClassifier).parameters,
    reason="needs scikit-learn 1.10",
)
HAS_TEMPERATURE = "temperature" in CalibratedClassifierCV.__doc__


WITHOUT_MISSING = {
    "gradient": GradientBoostingClassifier(n_estimators=6, learning_rate=0.7, random_state=0),
    "gradient from zero": GradientBoostingClassifier(n_estimators=4, init="zero", random_state=0),
    "adaboost": AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=2), n_estimators=8, random_state=0
    ),
}
WITH_MISSING = {
    "bagging": BaggingClassifier(n_estimators=5, max_features=2, random_state=0),
    "bagging with repeats": BaggingClassifier(
        ExtraTreeClassifier(max_depth=3), 5, bootstrap_features=True, random_state=0
    ),
    "histogram": HistGradientBoostingClassifier(max_iter=6, max_depth=3, learning_rate=0.5),
    "xgboost": xgboost(),
    "xgboost exact, pruned": xgboost(tree_method="exact", gamma=4, max_depth=6),
    "xgboost dart": xgboost(booster="dart", rate_drop=0.4, base_score=0.3),
    "xgboost forest": xgboost(xgb.XGBRFClassifier),
    "xgboost forests, boosted": xgboost(num_parallel_tree=2, subsample=0.6),
    "xgboost vector leaves": xgboost(multi_strategy="multi_output_tree"),
    "xgboost zero as missing": xgboost(missing=0),
    "xgboost marker": xgboost(missing=0.1),
    "lightgbm": lightgbm(),
    "lightgbm dart": lightgbm(boosting_type="dart", drop_rate=0.5),
    "lightgbm forest": lightgbm(boosting_type="rf", subsample=0.6, subsample_freq=1),
    "lightgbm zero as missing": lightgbm(zero_as_missing=True),
    "lightgbm without missing": lightgbm(use_missing=False),
    "catboost": catboost(),
    "catboost missing values high": catboost(nan_mode="Max"),
    "catboost depthwise": catboost(grow_policy="Depthwise"),
    "catboost lossguide": catboost(grow_policy="Lossguide", max_leaves=6),
}


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize("name", [*WITHOUT_MISSING, *WITH_MISSING])
def test_numeric_models(name, labels):
    X, y = numbers(labels, missing=name in WITH_MISSING)
    y = y if "xgboost" in name else np.array(["no", "yes", "maybe"])[y]
    assert_explained(fitted((WITHOUT_MISSING | WITH_MISSING)[name], X, y), X)


@pytest.mark.parametrize("name", ["bagging", "histogram", "xgboost", "lightgbm", "catboost"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_arrays_and_missing_values_that_training_never_saw(name, dtype):
    X, y = numbers()
    model = fitted(WITH_MISSING[name], X.to_numpy(dtype), y)
    X.iloc[::7, 0] = np.nan
    assert_explained(model, X.astype(dtype), given=lambda rows: rows.to_numpy(dtype))


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
@pytest.mark.parametrize("name", [*WITHOUT_MISSING, *WITH_MISSING])
def test_real_data_and_every_threshold(name, load):
    X, y = load(return_X_y=True)
    model = fitted((WITHOUT_MISSING | WITH_MISSING)[name], X[:300], y[:300])
    explainer, random = whycert.TreeExplainer(model), np.random.default_rng(0)
    cuts = explainer._models.reference.imported.forest.grid.cuts
    hugging = np.column_stack([random.choice(near(np.append(own, 0)), 2000) for own in cuts])
    rows = np.vstack([X, hugging.clip(-1e38, 1e38)])
    np.testing.assert_array_equal(explainer.predict(rows), model.predict(rows).ravel())
    assert_same_probabilities(explainer.predict_proba(rows), model.predict_proba(rows), model)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (GradientBoostingClassifier(loss="exponential", n_estimators=5, learning_rate=0.5), 2),
        (xgboost(objective="binary:logitraw"), 2),
        (xgboost(objective="binary:hinge"), 2),
        (xgboost(objective="reg:logistic"), 2),
        (xgboost(objective="multi:softmax"), 3),
        (lightgbm(sigmoid=2.5), 2),
        (lightgbm(objective="cross_entropy"), 2),
        (lightgbm(objective="multiclassova", sigmoid=0.7), 3),
        (lightgbm(objective="multiclass", num_class=2), 2),
        (catboost(loss_function="CrossEntropy"), 2),
        (catboost(loss_function="MultiClass"), 2),
        (catboost(loss_function="MultiClassOneVsAll"), 3),
        (catboost(boost_from_average=True), 2),
    ],
)
def test_other_objectives(model, labels):
    X, y = numbers(labels)
    assert_explained(fitted(model, X, y), X)


@pytest.mark.parametrize("labels", [2, 3])
def test_catboost_scale_bias_and_threshold(labels):
    X, y = numbers(labels)
    model = fitted(catboost(), X, y)
    model.set_scale_and_bias(*((0.7, 0.1) if labels == 2 else (1, [0.1, -0.2, 0.05])))
    if labels == 2:
        model.set_probability_threshold(0.45)
    assert_explained(model, X)


def test_the_raw_score_of_catboost_has_its_bias_and_is_refused_under_a_scale():
    X, y = numbers()
    model = fitted(catboost(), X, y)
    model.set_scale_and_bias(1, 0.4)
    assert_explained(model, X)
    scores = whycert.TreeExplainer(model).raw_score(X)
    assert scores.tolist() == model.predict(X, "RawFormulaVal").tolist()

    # Stored results know a bias only as the cut-off that it moves.
    shifted = whycert.TreeExplainer(model)._models.read(as_table(X[:1])).model.imported
    assert len(shifted._identity.roots) == model.tree_count_ == len(shifted.forest.roots) - 1
    assert shifted._identity.arithmetic.cutoff.value == -0.4


@pytest.mark.parametrize("scale", [0.7, -2])
def test_catboosts_scale_is_in_its_raw_score(scale):
    X, y = numbers()
    model = fitted(catboost(), X, y)
    model.set_scale_and_bias(scale, 0.4)
    explainer, scores = whycert.TreeExplainer(model, data=X), model.predict(X, "RawFormulaVal")
    assert explainer.raw_score(X) == pytest.approx(scores)
    assert explainer.raw_score(X, label=0) == pytest.approx(-scores)
    row = X.iloc[scores.argmin()]
    gap = scores[scores > 0].mean() - scores.min()
    assert sum(explainer.factors(row).scores.values()) == pytest.approx(gap)

    every = pd.MultiIndex.from_product(grid_axes(explainer, X, hugging=False).values())
    every = model.predict(every.to_frame(index=False, name=list(X)), "RawFormulaVal")
    found = explainer.score_range()
    assert found.lower_bound <= every.min() <= every.max() <= found.upper_bound
    assert (found.least, found.greatest) == pytest.approx((every.min(), every.max()), rel=0.011)
    for margin, status in ((scores.max() - 1e-6, "optimal"), (every.max() + 1e-6, "impossible")):
        assert explainer.counterfactual(row, margin=margin).status == status


def test_catboosts_general_class():
    X, y = numbers()
    model = CatBoost(catboost(loss_function="Logloss").get_params()).fit(X, y)
    real = SimpleNamespace(
        predict=lambda rows: model.predict(rows, "Class"),
        predict_proba=lambda rows: model.predict(rows, "Probability"),
    )
    assert_explained(model, X, real=real)


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize("options", [{}, {"booster": "dart", "rate_drop": 0.3}])
def test_xgboost_stops_early_as_a_wrapper_and_not_as_a_booster(labels, options):
    (X, y), held_out = numbers(labels, missing=True), numbers(labels, missing=True, seed=1)
    model = xgboost(n_estimators=50, learning_rate=1, early_stopping_rounds=3, **options)
    booster = fitted(model, X, y, eval_set=[held_out], verbose=False)
    model, booster = booster, booster.get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    assert_explained(model, X)
    assert_explained(
        booster, X, real=as_classifier(lambda rows: booster.predict(xgb.DMatrix(rows)))
    )


@pytest.mark.parametrize("labels", [2, 3])
def test_lightgbm_stops_early(labels):
    (X, y), held_out = numbers(labels, missing=True), numbers(labels, missing=True, seed=1)
    options = (
        {"objective": "binary"} if labels == 2 else {"objective": "multiclass", "num_class": 3}
    )
    booster = lgb.train(
        options | {"learning_rate": 1, "verbose": -1, "num_threads": 1},
        lgb.Dataset(X, y),
        valid_sets=[lgb.Dataset(*held_out)],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    assert_explained(booster, X, real=as_classifier(booster.predict))


@pytest.mark.parametrize(
    "name", ["xgboost", "xgboost marker", "lightgbm", "lightgbm zero as missing"]
)
def test_sparse_training_data(name):
    X, y = numbers()

    def sparse(rows):
        return csr_matrix(rows.to_numpy())

    assert_explained(fitted(WITH_MISSING[name], sparse(X), y), X, given=sparse)


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(
            max_iter=6, max_depth=3, min_samples_leaf=3, learning_rate=0.5
        ),
        xgboost(enable_categorical=True),
        xgboost(enable_categorical=True, max_cat_to_onehot=1),
        lightgbm(),
        lightgbm(max_cat_to_onehot=1, cat_smooth=0, zero_as_missing=True),
    ],
)
def test_category_dtypes(model, labels):
    X, y = applicants(labels, missing=True)
    X = X.astype({"job": "category", "grade": "category"})
    X["job"] = X.job.cat.reorder_categories(list("dbeac"))
    model = fitted(model, X, y)
    reasons = assert_explained(model, X)
    assert any("job" in reason.features for reason in reasons)
    # Labels count, and neither their codes nor the dtype.
    without_data = whycert.TreeExplainer(model)
    for rows in (
        X.astype({"job": object, "grade": int}),
        X.assign(job=X.job.cat.reorder_categories(list("abcde"))),
    ):
        np.testing.assert_array_equal(without_data.predict(rows), model.predict(X))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (
            HistGradientBoostingClassifier(max_iter=6, learning_rate=0.5, categorical_features=[2]),
            {},
        ),
        (xgboost(feature_types=["q", "q", "c"], enable_categorical=True), {}),
        (lightgbm(), {"categorical_feature": [2]}),
    ],
)
def test_integer_codes_in_an_array(model, options):
    X, y = numbers(missing=True)
    model = fitted(model, X.to_numpy(), y, **options)
    assert_explained(model, X, given=lambda rows: rows.to_numpy(float))
    rows = X.assign(grade=np.resize([0, 1, 2, 3, 4, 5, 6, 70, -1, np.nan], len(X))).to_numpy()
    for explainer in (
        whycert.TreeExplainer(model),
        whycert.TreeExplainer(model, data=X.to_numpy()),
    ):
        np.testing.assert_array_equal(explainer.predict_proba(rows), model.predict_proba(rows))


def test_a_model_that_keeps_only_codes_never_takes_labels_for_them():
    X, y = numbers()
    X = X.astype({"grade": int}).astype({"grade": "category"})
    codes = X.assign(grade=X.grade.cat.codes).to_numpy()
    model = fitted(xgboost(feature_types=list("qqc"), enable_categorical=True), codes, y)
    model.get_booster().feature_names = list(X)
    with pytest.raises(whycert.ModelError, match=r"no labels for 'grade'.*data="):
        whycert.TreeExplainer(model).predict(X)
    np.testing.assert_array_equal(
        whycert.TreeExplainer(model, data=X).predict(X), model.predict(codes)
    )


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_catboost_one_hot_features(policy, labels):
    X, y = applicants(labels)
    model = catboost(one_hot_max_size=9, grow_policy=policy, iterations=12)
    model = fitted(model, X, y, cat_features=["job", "grade"])
    assert any("job" in reason.features for reason in assert_explained(model, X))
    rows = X.assign(job="new", grade=77)
    listed = whycert.TreeExplainer(model, categorical={"job": list("abcde"), "grade": [1, 2, 5]})
    assert_same_probabilities(listed.predict_proba(rows), model.predict_proba(rows), model)
    with pytest.raises(whycert.InputError, match=r"'job'.*data="):
        whycert.TreeExplainer(model)
    with pytest.raises(whycert.ModelError, match=r"'job' that was not given"):
        whycert.TreeExplainer(model, data=X[X.job == "e"])


@has_categorical_trees
@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize(
    "kind",
    [DecisionTreeClassifier, ExtraTreeClassifier, RandomForestClassifier, ExtraTreesClassifier],
)
def test_categorical_splits_of_trees_and_forests(kind, labels):
    X, y = applicants(labels, missing=True)
    model = kind(max_depth=4, categorical_features=["job", "grade"], random_state=0)
    model = model.set_params(n_estimators=4) if hasattr(model, "n_estimators") else model
    try:
        model = fitted(model, X, y)
    except ValueError as refusal:
        pytest.skip(f"scikit-learn does not fit this: {refusal}")
    assert_explained(model, X)
    rows = X.assign(job="new")
    with no_warnings():
        expected = model.predict(rows)
    np.testing.assert_array_equal(whycert.TreeExplainer(model).predict(rows), expected)


@has_categorical_trees
@pytest.mark.parametrize("kind", [BaggingClassifier, AdaBoostClassifier])
def test_members_that_encode_their_own_categories(kind):
    X, y = numbers()
    member = DecisionTreeClassifier(max_depth=3, categorical_features=[2])
    assert_explained(kind(member, n_estimators=4, random_state=0).fit(X, y), X)


BINARY = {
    "forest": forest(),
    **{
        name: (WITHOUT_MISSING | WITH_MISSING)[name]
        for name in ("gradient", "adaboost", "histogram", "xgboost", "lightgbm", "catboost")
    },
}
if HAS_TEMPERATURE:
    WRAPPERS["temperature"] = lambda model: FixedThresholdClassifier(
        CalibratedClassifierCV(model, method="temperature", ensemble=False, cv=2), threshold=0.3
    )


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", BINARY)
def test_thresholds_and_calibration(name, wrapper):
    X, y = numbers()
    assert_explained(fitted(WRAPPERS[wrapper](BINARY[name]), X, y), X, rows=4)


@pytest.mark.parametrize("name", BINARY)
def test_the_threshold_option_wins_at_and_above_a_probability(name):
    X, y = numbers()
    model = fitted(BINARY[name], X, y)
    probabilities = model.predict_proba(X)[:, 1]
    for threshold in np.quantile(probabilities, [0.2, 0.7], method="nearest"):
        for level in (threshold, np.nextafter(threshold, 1)):
            real = SimpleNamespace(
                predict=lambda rows, level=level: (model.predict_proba(rows)[:, 1] >= level) * 1,
                predict_proba=model.predict_proba,
            )
            assert_explained(model, X, real=real, rows=2, threshold=float(level))
    assert whycert.TreeExplainer(model, threshold=0).reason(X[:1]).features == ()


def test_a_falling_calibration_and_a_threshold_on_the_margin():
    X, y = numbers()
    inner = fitted(BINARY["gradient"], X, y)
    assert_explained(CalibratedClassifierCV(FrozenEstimator(inner)).fit(X, 1 - y), X)
    for label in (0, 1):
        options = {"threshold": 0.3, "pos_label": label, "response_method": "decision_function"}
        assert_explained(FixedThresholdClassifier(FrozenEstimator(inner), **options).fit(X, y), X)


@pytest.mark.parametrize("kind", [GridSearchCV, RandomizedSearchCV])
def test_searches(kind):
    X, y = numbers(3)
    assert_explained(fitted(kind(xgboost(), {"max_depth": [2, 3]}, cv=2), X, y), X)


@pytest.mark.parametrize("name", ["forest", "xgboost", "lightgbm", "catboost", "gradient"])
def test_fitting_again_does_not_reach_an_explainer(name):
    X, y = numbers()
    model = fitted(BINARY[name], X, y)
    explainer = whycert.TreeExplainer(model)
    before = explainer.reasons(X[:5])
    model.fit(X, 1 - y)
    assert explainer.reasons(X[:5]) == before


class Overruled(xgb.XGBClassifier):
    def predict_proba(self, X, **options):
        return super().predict_proba(X, **options)[:, ::-1]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GradientBoostingClassifier(init=LogisticRegression(), n_estimators=2), "custom init"),
        (BaggingClassifier(LogisticRegression(), 2), "member of this Bagging.* LogisticRegression"),
        (AdaBoostClassifier(forest(), n_estimators=2), "made of RandomForestClassifier"),
        (xgb.XGBClassifier(booster="gblinear", n_estimators=2), "gblinear"),
        (xgb.XGBRegressor(n_estimators=2, objective="binary:hinge"), "objective binary:hinge"),
        (xgboost(Overruled), r"replaces predict_proba\(\)"),
        (lightgbm(linear_tree=True), "linear leaves"),
        (lightgbm(pred_early_stop=True), "pred_early_stop"),
        (lightgbm(objective=lambda y, raw: (raw - y, np.ones(len(y)))), "objective custom"),
        (lgb.LGBMRegressor(n_estimators=2, verbose=-1, linear_tree=True), "linear leaves"),
        (
            CatBoostRegressor(
                2, loss_function="RMSEWithUncertainty", verbose=0, allow_writing_files=False
            ),
            "the loss RMSEWithUncertainty",
        ),
        (VotingClassifier([("one", forest())]), "counts hard votes.*voting='soft'"),
        (GridSearchCV(forest(), {}, cv=2, refit=False), "refit=False"),
        (GridSearchCV(LogisticRegression(), {}, cv=2), "LogisticRegression is not supported"),
    ],
)
def test_what_cannot_be_copied_is_refused_by_name(model, message):
    with pytest.raises(whycert.ModelError, match=message):
        whycert.TreeExplainer(fitted(model, *numbers()))


def test_more_refusals():
    X, y = numbers(3)
    with pytest.raises(whycert.ModelError, match="2 outputs"):
        whycert.TreeExplainer(fitted(xgboost(), X, np.column_stack([y == 0, y == 1])))
    with pytest.raises(whycert.ModelError, match="objective rank:pairwise"):
        whycert.TreeExplainer(xgb.train({"objective": "rank:pairwise"}, xgb.DMatrix(X, y), 2))
    with pytest.raises(whycert.ModelError, match="two labels, and this one has 3"):
        whycert.TreeExplainer(fitted(forest(), X, y), threshold=0.2)
    with pytest.raises(whycert.ModelError, match="two labels, and this one has 3"):
        whycert.TreeExplainer(CalibratedClassifierCV(forest(), ensemble=False, cv=2).fit(X, y))
    for threshold in (20, -0.1, np.nan, "0.2", True):
        with pytest.raises(whycert.InputError, match="from 0 to 1"):
            whycert.TreeExplainer(fitted(forest(), X, y > 0), threshold=threshold)


@pytest.mark.parametrize(
    "model",
    [*BINARY.values(), *(wrap(forest()) for wrap in WRAPPERS.values()), GridSearchCV(forest(), {})],
)
def test_unfitted_models(model):
    with pytest.raises(whycert.ModelError, match="not fitted"):
        whycert.TreeExplainer(model)


SUPPORTED = {
    *("DecisionTreeClassifier", "ExtraTreeClassifier", "RandomForestClassifier"),
    *("ExtraTreesClassifier", "BaggingClassifier", "AdaBoostClassifier"),
    *("GradientBoostingClassifier", "HistGradientBoostingClassifier", "CalibratedClassifierCV"),
    *("FixedThresholdClassifier", "TunedThresholdClassifierCV"),
    *("VotingClassifier", "StackingClassifier", "SelfTrainingClassifier"),
}


@pytest.mark.parametrize(("name", "kind"), all_estimators("classifier"))
def test_each_of_scikit_learns_classifiers_is_supported_or_refused(name, kind):
    X, y = numbers()
    X, takes = X.abs(), inspect.signature(kind).parameters
    options = {"estimators": [("one", forest())], "n_estimators": 4, "ensemble": False}
    options |= {"voting": "soft"}
    options |= {} if "n_estimators" in takes else {"estimator": forest()}
    with no_warnings():
        model = kind(**{option: value for option, value in options.items() if option in takes})
        model.fit(
            X,
            np.column_stack([y, y]) if name in ("ClassifierChain", "MultiOutputClassifier") else y,
        )
    if name in SUPPORTED:
        np.testing.assert_array_equal(whycert.TreeExplainer(model).predict(X), model.predict(X))
    else:
        with pytest.raises(whycert.ModelError, match=f"{name} is not supported. [A-Z]"):
            whycert.TreeExplainer(model)
