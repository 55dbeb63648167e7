"""A model can decide the same numbers differently by dtype, container or sparsity."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import sum_models
from scipy.sparse import csr_matrix
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OrdinalEncoder, StandardScaler
from support.libraries import catboost, fitted, forest, lightgbm, xgboost
from support.same_answers import assert_same
from support.steps import bins, by_kind, one_hot
from support.through_library import applicants, assert_explained, numbers

import whycert
from whycert.trees.importers import importer, measuring
from whycert.trees.importers.fidelity import probe_rows


def crowded(count=600):
    """Values whose scaled float32 and float64 forms fall on different sides of thresholds."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(50, 7, (count, 2)).round(1), columns=["a", "b"])
    return X.astype(np.float32), random.integers(2, size=count)


@pytest.mark.parametrize("first", ["passthrough", MinMaxScaler()])
@pytest.mark.parametrize("second", [MaxAbsScaler(), StandardScaler(with_mean=False)])
def test_an_absent_zero_is_not_a_tiny_number_scaled_to_a_stored_one(first, second):
    X, y = applicants()
    columns = by_kind(first, one_hot(), sparse_threshold=1)
    assert_explained(fitted(make_pipeline(columns, second, xgboost()), X, y), X)


def test_the_checks_on_import_notice_a_missed_bend_at_zero(monkeypatch):
    X, y = applicants()
    columns = by_kind("passthrough", one_hot(), sparse_threshold=1)
    model = fitted(make_pipeline(columns, MaxAbsScaler(), xgboost()), X, y)
    monkeypatch.setattr(measuring, "_AROUND_ZERO", ())
    with pytest.raises(whycert.ModelError, match="differs from the model's own"):
        whycert.TreeExplainer(model)
    monkeypatch.setattr(importer, "check_copy", lambda imported: None)
    for data in (X, X[X.columns[::-1]].assign(extra=1), pl.from_pandas(X), X.to_dict("records")):
        with pytest.raises(whycert.ModelError, match=r"decides row \d+ .* of data unlike"):
            whycert.TreeExplainer(model, data=data)


def test_none_can_be_a_category_of_a_models_own_encoder():
    X, y = applicants(missing=True)
    rows = pl.from_pandas(X).with_columns(pl.col("job").cast(pl.Categorical))
    model = fitted(HistGradientBoostingClassifier(max_iter=20), rows, y)
    assert_same(model, rows)
    assert_same(model, rows, data=rows)


@pytest.mark.parametrize("container", [pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    "first", ["passthrough", VarianceThreshold(), SimpleImputer(strategy="most_frequent")]
)
def test_float32_in_other_frames(first, container):
    X, y = crowded()
    model = fitted(
        make_pipeline(first, StandardScaler(), xgboost(n_estimators=30)), container(X), y
    )
    assert_same(model, container(X))
    assert_same(model, container(X), data=container(X))


@pytest.mark.parametrize("sparse", [False, True])
def test_witnesses_are_replayed_in_the_form_of_their_rows(sparse):
    X, y = crowded()
    rows = csr_matrix(X.where(X > 50, 0)) if sparse else X
    model = fitted(xgboost() if sparse else make_pipeline(StandardScaler(), xgboost()), rows, y)
    explainer = whycert.TreeExplainer(model)
    for reason in explainer.reasons(rows[:30]):
        witnesses = list(reason.witnesses.values())
        assert reason.prediction not in model.predict(explainer.model_input(witnesses, like=rows))
    with pytest.raises(whycert.InputError, match="like=X"):
        explainer.model_input(witnesses)


def test_a_step_can_hand_lightgbm_an_array_of_integers():
    X, y = pd.DataFrame({"day": 20240101 + np.arange(200)}), np.arange(200) // 3 % 2
    last = lightgbm(min_child_samples=1, num_leaves=99, min_data_in_bin=1)
    model = fitted(make_pipeline(VarianceThreshold(), last), X, y)
    assert (assert_same(model, X) != assert_same(model, X + 0.0)).any()
    assert_same(model, X, data=X)


def test_small_integers_beside_a_steps_own_float32():
    X, y = crowded()
    X = pd.DataFrame({"a": (X.a * 10).astype(np.int16), "b": np.where(X.b > 50, "p", "q")})
    columns = make_column_transformer((one_hot(dtype=np.float32), ["b"]), remainder="passthrough")
    model = fitted(make_pipeline(columns, StandardScaler(), xgboost(n_estimators=30)), X, y)
    assert (assert_same(model, X) != assert_same(model, X.astype({"a": float}))).any()
    assert_same(model, X, data=X)


def test_tables_that_the_model_reads_in_its_own_way_are_refused():
    X, y = numbers()
    model = fitted(make_pipeline(VarianceThreshold(), xgboost()), X, y)
    with pytest.raises(whycert.InputError, match="sparse columns"):
        whycert.TreeExplainer(model).predict(X.astype(pd.SparseDtype(float, 0)))
    X = X.astype({"grade": int}).astype({"grade": "category"})
    with pytest.raises(whycert.InputError, match="'grade' as codes"):
        whycert.TreeExplainer(fitted(lightgbm(), X, y), data=X).predict(X.to_numpy(float))


@pytest.mark.parametrize("container", [pd.DataFrame.copy, lambda rows: rows.to_numpy(copy=True)])
def test_a_step_that_works_in_place_never_reaches_the_data(container):
    X, y = numbers()
    model, data = (
        fitted(make_pipeline(StandardScaler(copy=False), forest()), container(X), y),
        container(X),
    )
    whycert.TreeExplainer(model, data=data).reasons(data[:3])
    np.testing.assert_array_equal(data, X)


def test_catboost_behind_an_imputer_and_as_a_sum():
    X, y = applicants(missing=True)
    filled = SimpleImputer(strategy="constant", fill_value="missing")
    columns = make_column_transformer((filled, ["job"]), remainder="passthrough")
    model = make_pipeline(
        columns.set_output(transform="pandas"), catboost(one_hot_max_size=9, iterations=20)
    )
    assert_explained(fitted(model, X, y, catboostclassifier__cat_features=[0]), X)
    X, y = numbers()
    model = sum_models([fitted(catboost(random_seed=seed), X, y) for seed in (0, 1)])
    np.testing.assert_array_equal(
        whycert.TreeExplainer(model).predict_proba(X), model.predict(X, "Probability")
    )


def test_unusual_but_plain_pipelines():
    X, y = applicants(missing=True)
    dropping = make_column_transformer(("passthrough", [0, 2, 3]))
    model = fitted(make_pipeline(SimpleImputer(strategy="most_frequent"), dropping, forest()), X, y)
    assert_same(model, X, data=X)
    X, y = numbers()
    nested = make_pipeline("passthrough", StandardScaler(), bins(encode="ordinal"))
    assert_explained(
        fitted(make_pipeline(nested, forest()).set_output(transform="polars"), X, y), X
    )


def test_each_route_through_the_steps_has_its_own_missing_values():
    X, y = numbers(missing=True)
    union = make_union(MissingIndicator(), SimpleImputer())
    selected = make_pipeline(VarianceThreshold(2.2), make_column_transformer(("passthrough", [1])))
    for step, expected in ((union, [True, False, False]), (selected, [True, True, False])):
        model = fitted(make_pipeline(step, GradientBoostingClassifier(n_estimators=3)), X, y)
        assert [f.missing for f in whycert.TreeExplainer(model).domain.features] == expected
    model = fitted(make_pipeline(SelectKBest(k=1), forest()), *numbers())
    assert not any(feature.missing for feature in whycert.TreeExplainer(model).domain.features)


def test_declared_names_keep_their_spaces_for_lightgbm():
    X, y = numbers()
    explainer = whycert.TreeExplainer(
        fitted(lightgbm(), X, y), categorical={"loan size": X["loan size"]}
    )
    assert explainer.domain.features[1].name == "loan size"


def test_refusals_name_their_own_cause():
    X, y = numbers()
    with pytest.raises(whycert.ModelError, match="predicts a table, not labels"):
        whycert.TreeExplainer(fitted(xgboost(objective="multi:softprob", num_class=2), X, y))
    columns = make_column_transformer(
        (OrdinalEncoder(dtype=int), ["grade"]), remainder="passthrough"
    )
    model = fitted(
        make_pipeline(columns, catboost(one_hot_max_size=9)),
        X.astype(int),
        y,
        catboostclassifier__cat_features=[0],
    )
    with pytest.raises(whycert.ModelError, match="numbers are floats"):
        whycert.TreeExplainer(model)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("make", [forest, HistGradientBoostingClassifier, xgboost, lightgbm])
def test_a_bare_model_is_replayed_on_an_array_that_it_takes_as_it_does_the_frame(make, dtype):
    X, y = crowded()
    X = X.astype(dtype)
    model = fitted(make(), X, y)
    explainer = whycert.TreeExplainer(model, data=X)
    imported = explainer._models.reference.imported
    rows = probe_rows(imported.forest)
    assert isinstance(imported.original._unframed.layout.table(rows, {}), np.ndarray)
    frame = explainer.model_input(rows)
    assert list(frame) == ["a", "b"]
    np.testing.assert_array_equal(imported.original.predict_proba(rows), model.predict_proba(frame))


def test_replays_on_many_threads_leave_the_warning_filters_as_they_were(loans):
    model, X = loans
    explainer, before = whycert.TreeExplainer(model), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        reasons = list(pool.map(explainer.reason, X[:100].to_dict("records")))
    assert warnings.filters == before
    assert reasons == list(explainer.reasons(X[:100]))
