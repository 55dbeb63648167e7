"""Pipelines are folded into the trees, and explained in the user's own columns."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_matrix
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier
from support.libraries import catboost, fitted, forest, lightgbm, xgboost
from support.steps import LABELS, NUMBERS, bins, by_kind, one_hot
from support.through_library import applicants, assert_explained, no_warnings, numbers

import whycert
from whycert.trees.importers import folding


def sparse(rows):
    return csr_matrix(rows.to_numpy(float))


SCALERS = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    MinMaxScaler((-1, 3)),
    MinMaxScaler(clip=True),
    MaxAbsScaler(),
    RobustScaler(unit_variance=True),
]
NUMERIC_STEPS = [
    *SCALERS,
    make_pipeline(StandardScaler(), "passthrough", MinMaxScaler()),
    SimpleImputer(strategy="median", add_indicator=True),
    make_pipeline(SimpleImputer(), StandardScaler()),
    make_pipeline(StandardScaler(), SimpleImputer(strategy="constant", fill_value=9)),
    make_pipeline(SimpleImputer(), SimpleImputer(missing_values=0, add_indicator=True)),
    make_pipeline(SimpleImputer(), MinMaxScaler(), SimpleImputer(missing_values=1.0)),
    *(
        make_pipeline(SimpleImputer(), bins(encode=way))
        for way in ("onehot", "onehot-dense", "ordinal")
    ),
    make_pipeline(
        SimpleImputer(), RobustScaler(), bins(encode="ordinal", dtype=np.float32), TargetEncoder()
    ),
    make_pipeline(SimpleImputer(), Binarizer(threshold=0.7)),
    make_pipeline(SimpleImputer(), SelectKBest(k=2)),
    make_pipeline(VarianceThreshold(2.2), StandardScaler()),
    make_pipeline(SimpleImputer(), bins(), SelectFromModel(forest())),
    make_union(MissingIndicator(), MaxAbsScaler(), make_pipeline(SimpleImputer(), bins())),
    ColumnTransformer(
        [("a", MaxAbsScaler(), [2, 0])], remainder="passthrough", transformer_weights={"a": 0.3}
    ),
    make_pipeline(
        make_column_transformer((SimpleImputer(), [0]), remainder=StandardScaler()),
        make_column_transformer((bins(), slice(0, 2)), ("drop", [1]), remainder="passthrough"),
    ),
]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("model", [forest(), xgboost(), lightgbm(zero_as_missing=True)])
@pytest.mark.parametrize("step", NUMERIC_STEPS)
def test_numeric_steps(step, model, dtype):
    X, y = numbers(missing=True)
    X = X.astype(dtype)
    if "Forest" in str(model) and "FeatureUnion" in str(step):
        model = xgboost(missing=1)  # A forest takes no missing values in a sparse matrix.
    assert_explained(fitted(make_pipeline(step, model), X, y), X, rows=5)


LABEL_STEPS = [
    one_hot(),
    one_hot(sparse_output=False, drop="first"),
    one_hot(drop="if_binary", handle_unknown="error"),
    one_hot(handle_unknown="infrequent_if_exist", max_categories=3),
    one_hot(min_frequency=0.15, drop="first"),
    OrdinalEncoder(),
    OrdinalEncoder(
        handle_unknown="use_encoded_value",
        unknown_value=-1,
        encoded_missing_value=-2,
        max_categories=3,
    ),
    TargetEncoder(),
    make_pipeline(SimpleImputer(strategy="most_frequent", add_indicator=True), one_hot()),
    make_pipeline(
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=9),
        SimpleImputer(),
        StandardScaler(),
    ),
    make_pipeline(one_hot(), SelectKBest(k=4)),
]


@pytest.mark.parametrize(("model", "labels"), [(forest(), 3), (xgboost(), 2), (catboost(), 2)])
@pytest.mark.parametrize("step", LABEL_STEPS)
def test_encoders(step, model, labels):
    X, y = applicants(labels, missing=True)
    scaled = make_pipeline(SimpleImputer(), StandardScaler())
    columns = by_kind(scaled, step, sparse_threshold=0 if "CatBoost" in str(model) else 1)
    model = fitted(make_pipeline(columns, model), X, y)
    reasons = assert_explained(model, X, rows=8)
    assert reasons[0].domain.names == tuple(X.columns)

    # An unseen label is treated as the model treats it, which may be to refuse it.
    rows, explainer = X.assign(job="pilot", grade=4), whycert.TreeExplainer(model)
    try:
        with no_warnings():
            expected = model.predict_proba(rows)
    except ValueError:
        with pytest.raises(whycert.InputError, match=r"'job', row 0.*no category 'pilot'. Use one"):
            explainer.predict(rows)
    else:
        np.testing.assert_array_equal(explainer.predict_proba(rows), expected)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_nested_transformers_and_their_outputs(output):
    X, y = applicants(missing=True)
    inner = make_column_transformer(
        (one_hot(sparse_output=False), ["job"]), remainder="passthrough"
    )
    outer = make_column_transformer(
        (inner, LABELS),
        (make_pipeline(SimpleImputer(), RobustScaler()), make_column_selector(dtype_include=float)),
    )
    model = make_pipeline(outer, make_pipeline(MinMaxScaler(), forest())).set_output(
        transform=output
    )
    assert_explained(fitted(model, X, y), X)


@pytest.mark.parametrize(
    ("step", "model"),
    [
        ("passthrough", xgboost(enable_categorical=True)),
        ("passthrough", lightgbm()),
        ("passthrough", HistGradientBoostingClassifier(max_iter=5, learning_rate=0.5)),
        (
            OrdinalEncoder(),
            HistGradientBoostingClassifier(
                max_iter=5, learning_rate=0.5, categorical_features=[2, 3]
            ),
        ),
        (OrdinalEncoder(), xgboost(feature_types=list("qqcc"), enable_categorical=True)),
        (OrdinalEncoder(dtype=int, encoded_missing_value=-1), catboost(one_hot_max_size=9)),
    ],
)
def test_native_categories_behind_a_transformer(step, model):
    X, y = applicants(missing=True)
    X = X.astype({"job": "category", "grade": "category"})
    model = make_pipeline(by_kind(StandardScaler(), step).set_output(transform="pandas"), model)
    options = {"catboostclassifier__cat_features": [2, 3]} if "CatBoost" in str(model) else {}
    assert_explained(fitted(model, X, y, **options), X)


def test_wrappers_and_pipelines_in_any_order():
    X, y = applicants()
    inner = GridSearchCV(make_pipeline(StandardScaler(with_mean=False), xgboost()), {}, cv=2)
    middle = make_pipeline(
        by_kind("passthrough", one_hot()), CalibratedClassifierCV(inner, ensemble=False, cv=2)
    )
    assert_explained(fitted(FixedThresholdClassifier(middle, threshold=0.3), X, y), X)


def test_an_imbalanced_learn_pipeline_skips_its_sampler():
    pipeline, samplers = (
        pytest.importorskip(f"imblearn.{name}") for name in ("pipeline", "over_sampling")
    )
    X, y = numbers()
    model = pipeline.make_pipeline(StandardScaler(), samplers.SMOTE(random_state=0), forest())
    assert_explained(fitted(model, X[:350], y[:350]), X)


@pytest.mark.parametrize(("labels", "oversamples"), [(2, False), (3, True)])
def test_balanced_bagging_is_its_members_trees(labels, oversamples):
    ensemble, samplers = (
        pytest.importorskip(f"imblearn.{name}") for name in ("ensemble", "over_sampling")
    )
    X, y = numbers(labels, missing=not oversamples)
    tree, sampler = DecisionTreeClassifier(max_depth=3), samplers.SMOTE() if oversamples else None
    model = ensemble.BalancedBaggingClassifier(
        tree, 5, max_features=0.7, sampler=sampler, random_state=0
    )
    assert_explained(fitted(model, X, y), X)
    model.set_params(estimator=make_pipeline(FunctionTransformer(np.negative), tree))
    with pytest.raises(whycert.ModelError, match=r"of negative|combines several models"):
        whycert.TreeExplainer(fitted(model, X, y))


def test_arrays_of_objects_and_sparse_matrices():
    X, y = applicants(missing=True)
    columns = make_column_transformer((one_hot(), [1, 3]), remainder=SimpleImputer())
    model = fitted(make_pipeline(columns, forest()), X.to_numpy(), y)
    assert_explained(model, X, given=lambda rows: rows.to_numpy())
    X, y = numbers()
    for last in (forest(), xgboost()):
        model = fitted(make_pipeline(StandardScaler(with_mean=False), last), sparse(X), y)
        assert_explained(model, X, given=sparse)


@pytest.mark.parametrize("small", [np.float16, np.float32])
def test_a_frame_of_narrow_dtypes(small):
    X, y = numbers()
    X = X.astype({"income": small, "loan size": small, "grade": np.int8})
    model = fitted(make_pipeline(StandardScaler(), lightgbm()), X, y)
    assert "only whole numbers in grade" in str(assert_explained(model, X)[0])
    with pytest.raises(whycert.InputError, match=r"'grade'.*1.5 is not whole"):
        whycert.TreeExplainer(model, data=X).reason({"income": 0, "loan size": 0, "grade": 1.5})


def test_a_column_that_is_both_encoded_and_a_number():
    X, y = numbers()
    model = fitted(
        make_pipeline(
            make_column_transformer((one_hot(), ["grade"]), (StandardScaler(), list(X))), forest()
        ),
        X,
        y,
    )
    assert_explained(model, X)
    with pytest.raises(whycert.InputError, match="no category 3"):
        whycert.TreeExplainer(model).reason([0, 0, 3])


@pytest.fixture(scope="module")
def lender():
    X, y = applicants(missing=True)
    X = X.assign(reference=[f"A{at}" for at in range(len(X))], owner=X.income > 0)
    X["opened"] = pd.date_range("2020-01-01", periods=len(X))
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot())
    columns = make_column_transformer(
        (SimpleImputer(), [*NUMBERS, "grade"]), (labels, ["job"]), (one_hot(), ["owner"])
    )
    return fitted(make_pipeline(columns, forest()), X, y), X


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda rows: pl.from_pandas(rows).with_columns(pl.col("job").cast(pl.Categorical)),
        lambda rows: pl.from_pandas(rows).with_columns(pl.col("job").cast(pl.Enum(list("edcba")))),
        pa.Table.from_pandas,
        lambda rows: pa.Table.from_pandas(rows.astype({"job": "category"})),
        lambda rows: rows.convert_dtypes(),
        lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
        lambda rows: rows.astype({"job": pd.CategoricalDtype(list("zedcba")), "owner": "category"}),
        lambda rows: rows.astype({"job": "str"})[rows.columns[::-1]],
        lambda rows: rows.drop(columns=["reference", "opened"]),
        lambda rows: rows.to_dict("records"),
        lambda rows: rows.to_numpy(),
    ],
)
def test_every_kind_of_table_gets_the_same_reasons(lender, convert):
    model, X = lender
    explainer = whycert.TreeExplainer(model, data=convert(X))
    if isinstance(convert(X), pl.DataFrame | pa.Table):  # The model takes their nulls for a label.
        with pytest.raises(
            whycert.InputError, match="fitted with nan for a missing label of 'job'"
        ):
            explainer.predict(convert(X))
        X = X[X.job.notna()]
    expected = whycert.TreeExplainer(model, data=lender[1]).reasons(X[:20])
    np.testing.assert_array_equal(explainer.predict_proba(convert(X)), model.predict_proba(X))
    assert [r.conditions for r in explainer.reasons(convert(X[:20]))] == [
        r.conditions for r in expected
    ]


def test_ignored_columns_are_carried_through(lender):
    model, X = lender
    explainer = whycert.TreeExplainer(model, data=X)
    for at, reason in enumerate(explainer.reasons(X[:10])):
        witnesses = pd.DataFrame(reason.witnesses.values())
        assert set(witnesses.reference) == {f"A{at}"}
        assert list(witnesses) == list(X)
        assert not reason.unseen
        assert "reference" not in str(reason)
        assert reason.prediction not in model.predict(explainer.model_input(witnesses))
        stored = whycert.Reason.from_dict(json.loads(json.dumps(reason.to_dict())))
        assert stored.to_dict() == reason.to_dict()


def test_an_unseen_label_is_named_and_stays_with_its_own_row(lender):
    model, X = lender
    explainer = whycert.TreeExplainer(model, data=X)
    rows = X[:30].assign(job=["pilot", "a", "judge"] * 10)
    reasons = explainer.reasons(rows)
    assert [reason.unseen for reason in reasons[:3]] == [{"job": "pilot"}, {}, {"job": "judge"}]
    assert "Unseen in training, and treated as the model treats that: job = pilot." in str(
        reasons[0]
    )
    assert list(reasons) == [explainer.reason(rows.iloc[at]) for at in range(30)]
    assert [reason.prediction for reason in reasons] == model.predict(rows).tolist()
    assert explainer.model_input(rows).job.tolist() == rows.job.tolist()
    for reason in reasons:
        assert {w["job"] for w in reason.witnesses.values()} <= {
            *"abcde",
            reason.row["job"],
            np.nan,
        }
        assert whycert.Reason.from_dict(reason.to_dict()).unseen == reason.unseen
        assert explainer.reason(reason.row, solver="z3").minimal
    with pytest.raises(whycert.InputError, match="no category 7"):
        explainer.predict(X.assign(job=7))


def test_none_is_not_taken_for_a_missing_value_where_the_model_would_not(lender):
    model, X = lender
    rows = X.assign(job=pd.Series([None] * len(X), dtype=object))
    assert (
        model.predict_proba(rows)
        != model.predict_proba(X.assign(job=pd.Series(np.nan, X.index, object)))
    ).any()
    with pytest.raises(
        whycert.InputError, match=r"'job', row 0.*fitted with nan.*treats None differently"
    ):
        whycert.TreeExplainer(model).predict(rows)


def test_a_model_fitted_on_polars_has_none_for_its_missing_values():
    X, y = applicants(missing=True)
    rows = pl.from_pandas(X)
    model = fitted(make_pipeline(by_kind(StandardScaler(), one_hot()), forest()), rows, y)
    explainer = whycert.TreeExplainer(model, data=rows)
    np.testing.assert_array_equal(explainer.predict_proba(rows), model.predict_proba(rows))
    assert all(reason.minimal for reason in explainer.reasons(rows[:20]))


@pytest.mark.parametrize(
    "container",
    [
        pd.DataFrame,
        pl.from_pandas,
        lambda rows: rows.to_numpy(),
        lambda rows: rows.astype("Float32"),
    ],
)
def test_rows_of_float32_are_scaled_as_the_model_scales_them(container):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": (1000 + np.arange(400) / 8192).astype(np.float32)})
    model = fitted(
        make_pipeline(StandardScaler(), lightgbm(min_child_samples=1, num_leaves=99)),
        container(X),
        random.integers(2, size=400),
    )
    rows = container(pd.DataFrame({"a": (1000 + np.arange(800) / 16384).astype(np.float32)}))
    for explainer in (whycert.TreeExplainer(model), whycert.TreeExplainer(model, data=rows)):
        np.testing.assert_array_equal(explainer.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("model", [forest(), make_pipeline(StandardScaler(), xgboost())])
def test_declared_groups_and_codes(model, drop_first):
    X, y = applicants()
    dummies = pd.get_dummies(X, columns=["job"], drop_first=drop_first)
    model, columns = fitted(model, dummies, y), list(dummies.filter(like="job_"))
    explainer = whycert.TreeExplainer(
        model, data=dummies, groups={"job": columns}, categorical=["grade"]
    )
    jobs = ["none of these", *"bcde"] if drop_first else list("abcde")
    assert explainer.domain.names == ("income", "loan size", "grade", "job")
    assert [set(f.categories) for f in explainer.domain.features[2:]] == [{1, 2, 5}, set(jobs)]

    class Grouped:
        def encoded(self, rows):
            flags = {name: rows.job == name.removeprefix("job_") for name in columns}
            return rows.assign(**flags)[list(dummies)]

        def predict(self, rows):
            return model.predict(self.encoded(rows))

        def predict_proba(self, rows):
            return model.predict_proba(self.encoded(rows))

    grouped = X.assign(job=X.job.map(dict(zip("abcde", jobs, strict=True))))[
        list(explainer.domain.names)
    ]
    reasons = assert_explained(
        model, grouped, real=Grouped(), groups={"job": columns}, categorical=["grade"]
    )
    assert explainer.reasons(dummies[:12]) == explainer.reasons(dummies[:12].to_numpy()) == reasons
    np.testing.assert_array_equal(
        explainer.model_input(grouped).astype(float), dummies.astype(float)
    )
    with pytest.raises(whycert.InputError, match=r"'job', row 0.*at most one of"):
        explainer.predict(dummies.assign(job_b=True, job_c=True))
    with pytest.raises(whycert.InputError, match=r"'grade', row 0.*no category 3"):
        explainer.predict(dummies.assign(grade=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": "grade"}, "takes a list"),
        ({"categorical": ["grad"]}, "no column 'grad'"),
        ({"categorical": [3]}, "no column 3"),
        ({"categorical": ["grade"]}, r"'grade'.*data="),
        ({"categorical": {"grade": []}}, "no values"),
        ({"categorical": {"grade": ["x"]}}, "'grade'.*numbers"),
        ({"groups": [["income"]]}, "must be a dict"),
        ({"groups": {"g": []}}, "no columns"),
        ({"groups": {"g": ["income"], "h": [0]}}, "declared twice: 'income'"),
        ({"groups": {"grade": ["income"]}}, "name of a column"),
    ],
)
def test_bad_declarations_are_named(options, message):
    with pytest.raises(whycert.InputError, match=message):
        whycert.TreeExplainer(fitted(forest(), *numbers()), **options)


class Shifted(StandardScaler):
    def transform(self, X):
        return super().transform(X)[:, ::-1]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (PCA(2), "holds PCA, which mixes columns.*Steps may be"),
        (PolynomialFeatures(), "holds PolynomialFeatures"),
        (make_column_transformer((Normalizer(), [0, 1])), "holds Normalizer"),
        (KNNImputer(), "holds KNNImputer"),
        (FunctionTransformer(np.square), "FunctionTransformer of square"),
        (Shifted(), r"Shifted replaces transform\(\)"),
        (
            make_pipeline(StandardScaler(), one_hot()),
            "'income' is scaled and then read as a category",
        ),
        (
            ColumnTransformer([("a", "passthrough", [0])], transformer_weights={"a": -1}),
            "negative weight",
        ),
    ],
)
def test_steps_that_cannot_be_folded_are_refused_by_name(step, message):
    with pytest.raises(whycert.ModelError, match=message):
        whycert.TreeExplainer(fitted(make_pipeline(step, forest()), *numbers()))


def test_missing_values_are_free_only_where_the_pipeline_accepts_them():
    X, y = numbers(missing=True)
    columns = make_column_transformer((SimpleImputer(), ["income"]), remainder="passthrough")
    model = fitted(make_pipeline(columns, GradientBoostingClassifier(n_estimators=3)), X, y)
    assert [f.missing for f in whycert.TreeExplainer(model).domain.features] == [True, False, False]


def test_an_explainer_can_be_pickled_and_keeps_no_hold_on_its_data():
    X, y = applicants(missing=True)
    model = fitted(make_pipeline(by_kind(StandardScaler(), one_hot()), xgboost()), X, y)
    explainer, rows = (
        whycert.TreeExplainer(model, data=X, threshold=0.4),
        X[:5].astype({"income": "f4"}),
    )
    twin = pickle.loads(pickle.dumps(explainer))
    X.loc[:, "grade"] = 99
    assert explainer.reasons(rows) == twin.reasons(rows)


def test_too_many_sets_are_refused(monkeypatch):
    monkeypatch.setattr(folding, "MOST_SET_BITS", 10)
    with pytest.raises(whycert.ModelError, match="'income' into sets in over"):
        whycert.TreeExplainer(fitted(xgboost(missing=0), *numbers()))


def test_fitting_a_pipeline_again_does_not_reach_an_explainer():
    X, y = numbers()
    model = fitted(make_pipeline(StandardScaler(), forest()), X, y)
    explainer = whycert.TreeExplainer(model)
    before = explainer.reasons(X[:5])
    model.fit(X * 100, 1 - y)
    assert explainer.reasons(X[:5]) == before
