"""A label is the model's own for the row as it was passed, or the row is refused."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support.libraries import catboost, fitted, forest, lightgbm, xgboost
from support.same_answers import assert_same
from support.steps import one_hot
from support.through_library import near, numbers

import whycert


def test_dense_rows_beside_sparse_data():
    X, y = numbers()
    dense, sparse = X.to_numpy(), csr_matrix(X)
    model = fitted(xgboost(), sparse, y)
    explainer = whycert.TreeExplainer(model, data=sparse)
    odd = np.flatnonzero(model.predict(dense) != model.predict(sparse))
    for rows in (dense, dense.tolist(), sparse, pd.DataFrame(dense)):
        assert_same(model, rows, data=sparse)
    for row in (dense[odd[0]], pd.Series(dense[odd[0]])):
        assert explainer.reason(row).prediction == model.predict(dense)[odd[0]]


@pytest.mark.parametrize("narrow", [np.float32, np.float16])
@pytest.mark.parametrize("model", [make_pipeline(StandardScaler(), forest()), lightgbm(), forest()])
def test_wider_floats_than_the_datas(model, narrow):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.normal(50, 7, 300).astype(narrow)})
    model = fitted(model, X, random.integers(2, size=300))
    cuts = whycert.TreeExplainer(model)._models.reference.imported.forest.grid.cuts[0]
    rows = pd.DataFrame({"a": near(cuts)})
    assert_same(model, rows.astype(np.float32), data=X)
    labels, explainer = assert_same(model, rows, data=X), whycert.TreeExplainer(model, data=X)
    assert explainer.predict([row for _, row in rows.iterrows()]).tolist() == labels.tolist()


def test_columns_in_another_order_for_a_model_that_goes_by_position():
    X, y = numbers()
    turned = X[X.columns[::-1]]
    for model in (fitted(lightgbm(), X, y), fitted(forest(), X.to_numpy(), y)):
        with pytest.raises(whycert.InputError, match="by position"):
            whycert.TreeExplainer(model, data=X).predict(turned)
    for model in (fitted(catboost(), X, y), fitted(forest(), X, y)):  # One reorders, one refuses.
        np.testing.assert_array_equal(
            whycert.TreeExplainer(model).predict(turned), model.predict(X)
        )


def test_a_category_dtype_that_the_model_would_read_as_codes():
    X, y = numbers()
    rows = X.astype({"grade": int}).astype({"grade": "category"})
    model = lightgbm().fit(X.to_numpy(), y)
    with pytest.raises(whycert.InputError, match=r"category codes.*'grade'"):
        whycert.TreeExplainer(model, data=X).predict(rows)
    model = xgboost(enable_categorical=True).fit(rows, y)
    sliced = whycert.TreeExplainer(model.get_booster()[:5], data=rows)
    turned = rows.assign(grade=rows.grade.cat.reorder_categories([5, 1, 2]))
    if b'"enc":[]' in model.get_booster()[:5].save_raw("json"):
        for table in (turned, X):
            with pytest.raises(whycert.InputError, match="category codes"):
                sliced.predict(table)
    assert_same(model, turned)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
def test_xgboost_categories_of_narrow_integers(dtype):
    X, y = numbers()
    X = X.astype({"grade": dtype}).astype({"grade": "category"})
    assert_same(fitted(xgboost(enable_categorical=True), X, y), X)


@pytest.mark.parametrize(
    "days",
    [
        pd.date_range("2024-01-01", periods=4, unit="ns"),
        pd.date_range("2024-01-01", periods=4, unit="s").astype("category"),
        pd.date_range("2024-01-01", periods=4, tz="Europe/Paris"),
        pd.Index([date(2024, 1, day) for day in range(1, 5)]),
    ],
    ids=["datetime64", "category", "with a zone", "date"],
)
def test_dates_as_categories(days):
    codes = np.resize([0, 1, 2], 90)
    X = pd.DataFrame({"income": np.arange(90), "day": days[codes]})
    columns = make_column_transformer((one_hot(), ["day"]), remainder="passthrough")
    model = make_pipeline(columns, DecisionTreeClassifier()).fit(X, (codes == 1) & (X.income > 9))
    labels, explainer = assert_same(model, X, data=X), whycert.TreeExplainer(model)
    for rows in (X[:30], X.to_dict("records"), pl.from_pandas(X.astype({"day": object}))):
        np.testing.assert_array_equal(explainer.predict(rows), labels[: len(rows)])
    reason = explainer.reason(X.iloc[40])
    assert not reason.unseen
    assert not model.predict(explainer.model_input(list(reason.witnesses.values()))).any()
    assert explainer.verify(reason.to_dict()).status == "confirmed"
    assert explainer.reason({"income": 40, "day": days[3]}).unseen == {"day": days[3]}
    with pytest.raises(whycert.InputError, match="no category '2024-01-02'"):
        explainer.reason({"income": 40, "day": "2024-01-02"})


def test_early_stopping_by_a_scorer():
    X, y = numbers()
    model = HistGradientBoostingClassifier(max_iter=5, early_stopping=True, scoring="roc_auc")
    explainer = whycert.TreeExplainer(model.fit(X, y))
    before = explainer.reasons(X[:3])
    assert_same(model, X)
    model.fit(X, 1 - y)
    assert explainer.reasons(X[:3]) == before


@pytest.mark.parametrize("loss", ["MultiClass", "MultiClassOneVsAll"])
def test_catboost_with_classes_that_training_never_met(loss):
    X, y = numbers(3)
    model = fitted(catboost(loss_function=loss, classes_count=6), X, 2 * y)
    explainer = whycert.TreeExplainer(model)
    assert explainer.labels == (0, 2, 4)
    np.testing.assert_array_equal(explainer.predict(X), model.predict(X).ravel())


@pytest.mark.parametrize(
    "model", [lightgbm(), HistGradientBoostingClassifier(max_iter=5), catboost()]
)
def test_infinities_in_the_data(model):
    X = pd.DataFrame({"ratio": np.append(np.linspace(0, 1, 260), [np.inf] * 39 + [-np.inf])})
    model = fitted(model, X, X.ratio.between(0.5, 1) * 1)
    if hasattr(model, "get_borders"):
        with pytest.raises(whycert.ModelError, match="in place of -inf"):
            whycert.TreeExplainer(model)
        model = fitted(model, X := X[:-1], X.ratio.between(0.5, 1) * 1)
    found = whycert.TreeExplainer(model, data=X).counterfactual({"ratio": 0.1})
    assert found.status == "optimal"
    assert found.distance == pytest.approx(0.4, abs=0.05)  # in the range of the finite values
    with pytest.raises(whycert.InputError, match="infinite"):
        whycert.TreeExplainer(fitted(forest(), X[:260], X.ratio[:260] > 0.5), data=X)


@pytest.mark.parametrize("columns", [[0, 1, 2], [2, 0, 1], [10, 20, 30]])
@pytest.mark.parametrize("model", [forest(), xgboost(), lightgbm(), catboost()])
def test_columns_named_by_integers(model, columns):
    X, _ = numbers()
    X, first = X.set_axis(columns, axis=1), columns[0]
    explainer = whycert.TreeExplainer(
        fitted(model, X, (X[first] > 1) * 1), data=X, categorical=columns[2:]
    )
    assert explainer.domain.features[2].categories == (1, 2, 5)
    assert explainer.counterfactual(X.iloc[0], immutable=[first]).status == "impossible"
    assert (
        explainer.counterfactual(X.iloc[0], mutable=[first], weights={first: 2}).status == "optimal"
    )
    for order in (sorted(columns), columns[::-1]):
        assert explainer.predict(X[order].to_dict("records")).tolist() == (X[first] > 1).tolist()


class Encoder(TransformerMixin, BaseEstimator):
    __module__ = "other_encoders.one_hot"

    def fit(self, X, y):
        return self

    def transform(self, X):
        return X


def test_a_refused_step_is_named_with_its_package():
    for step in (TfidfVectorizer(), make_union(TfidfVectorizer())):
        model = make_pipeline(step, forest()).fit(["so good", "so bad"], [1, 0])
        with pytest.raises(whycert.ModelError, match="sklearn's TfidfVectorizer, which reads text"):
            whycert.TreeExplainer(model)
    with pytest.raises(whycert.ModelError, match=r"holds Encoder.*from other_encoders"):
        whycert.TreeExplainer(make_pipeline(Encoder(), forest()).fit(*numbers()))
