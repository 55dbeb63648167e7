"""Steps that keep a column's order, and steps from other packages, against the steps themselves."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators
from support.libraries import fitted, forest, lightgbm, xgboost
from support.steps import LABELS, NUMBERS, bins, by_kind, one_hot
from support.through_library import (
    applicants,
    assert_explained,
    assert_nearest,
    no_warnings,
    numbers,
)

import whycert
from whycert.features.domain import Numeric
from whycert.trees.importers.floats import from_ranks, to_ranks
from whycert.trees.importers.preimages import FeatureThresholds, find_cuts

CURVES = {
    "log": FunctionTransformer(np.log),
    "log1p": FunctionTransformer(np.log1p),
    "sqrt": FunctionTransformer(np.sqrt),
    "clip": FunctionTransformer(np.clip, kw_args={"a_min": 2.8, "a_max": 6}),
    "partial clip": FunctionTransformer(partial(np.clip, a_min=None, a_max=[4, 5])),
    "quantiles": QuantileTransformer(n_quantiles=50),
    "normal quantiles": QuantileTransformer(n_quantiles=50, output_distribution="normal"),
    "yeo-johnson": PowerTransformer(),
    "box-cox": PowerTransformer("box-cox"),
    "scaled log": make_pipeline(
        FunctionTransformer(np.log), StandardScaler(), FunctionTransformer(np.arcsinh)
    ),
    "binned log": make_pipeline(FunctionTransformer(np.log1p), bins(encode="ordinal")),
}


def positive(**options):
    X, y = applicants(**options)
    X[NUMBERS] += 3
    return X, y


@pytest.mark.parametrize("name", CURVES)
def test_a_step_that_keeps_order(name):
    (X, y), trees = positive(), (lightgbm(), xgboost(), forest())[len(name) % 3]
    model = fitted(make_pipeline(by_kind(CURVES[name], one_hot()), trees), X, y)
    assert_explained(model, X, rows=4)
    assert_nearest(whycert.TreeExplainer(model, data=X), X, model, rows=2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_logarithm_after_an_imputer(dtype):
    X, y = positive(missing=True)
    X[NUMBERS] = X[NUMBERS].astype(dtype)
    steps = make_pipeline(SimpleImputer(), FunctionTransformer(np.log))
    assert_explained(fitted(make_pipeline(by_kind(steps, one_hot()), lightgbm()), X, y), X, rows=4)


@pytest.mark.parametrize(
    ("steps", "least"),
    [
        ([CURVES["log"]], 5e-324),
        ([CURVES["sqrt"]], 0),
        ([CURVES["log1p"]], np.nextafter(-1, 0)),
        ([CURVES["clip"], CURVES["log"]], -1e30),
        ([StandardScaler(with_mean=False), CURVES["sqrt"]], pytest.approx(0, abs=1e-300)),
    ],
)
def test_values_that_a_step_does_not_take_are_outside_the_domain(steps, least):
    X, y = positive()
    X = X[NUMBERS]
    explainer = whycert.TreeExplainer(fitted(make_pipeline(*steps, xgboost()), X, y), data=X)
    assert explainer.domain.features[0].low == least
    if len(steps) == 1:
        with pytest.raises(whycert.InputError, match="income"):
            explainer.reason({"income": -2, "loan size": 4})


@pytest.mark.parametrize(
    ("curve", "start"),
    [("log", "above 0 and up"), ("log1p", "above -1 and up"), ("sqrt", "from 0")],
)
def test_a_number_below_a_curve_is_called_too_small(curve, start):
    X = pd.DataFrame({"a": [1.0, 2.0]})
    model = make_pipeline(CURVES[curve], DecisionTreeClassifier()).fit(X, [0, 1])
    with pytest.raises(whycert.InputError, match=f"-2.0 is too small .* number {start} to 1e"):
        whycert.TreeExplainer(model).reason({"a": -2})


def test_a_marker_that_lies_apart_from_the_numbers_of_a_curve_is_refused():
    def model(marker):
        imputer = SimpleImputer(missing_values=marker, add_indicator=True)
        steps = make_pipeline(imputer, CURVES["log1p"], DecisionTreeClassifier())
        return steps.fit(pd.DataFrame({"a": [marker, 1.0, 2.0, 3.0]}), [1, 0, 0, 0])

    with pytest.raises(whycert.ModelError, match="takes -999 in 'a' for a missing value"):
        whycert.TreeExplainer(model(-999))
    assert whycert.TreeExplainer(model(-1)).reason({"a": -1}).prediction == 1


def test_a_whole_number_under_a_logarithm_is_at_least_1():
    X = pd.DataFrame({"count": [0.25, 0.5, 1, 2, 3, 4]})
    model = make_pipeline(CURVES["log"], DecisionTreeClassifier())
    model = fitted(model, X, [1, 1, 0, 0, 0, 1])
    explainer = whycert.TreeExplainer(model, data=X[2:])
    assert explainer.reason(X[2:3]).witnesses == {"count": {"count": 4}}


def test_a_change_is_in_the_users_own_units():
    X = pd.DataFrame({"income": [1e3, 1e4, 1e5, 1e6]})
    model = fitted(make_pipeline(CURVES["log"], DecisionTreeClassifier()), X, [0, 0, 1, 1])
    found = whycert.TreeExplainer(model, data=X).counterfactual(X[1:2])
    assert found.changes == {"income": (1e4, 31623)}


@pytest.mark.parametrize("stair", [1, 16, 4096])
def test_every_crossing_of_a_wavering_function_is_found(stair):
    start = int(to_ranks(np.array(1.5), np.float64))
    results = np.array([-5, -4, -3, -1, 1, -1, -2, 1, -1, 2, 3, 4, 5], float)

    def measure(values):
        places = (to_ranks(values[0], np.float64).astype(object) - start) // stair
        return {0: results[places.clip(0, len(results) - 1).astype(int), None]}

    question = FeatureThresholds(
        Numeric("x", 1, 2, False), np.empty(0), [np.zeros(1)], may_waver=True
    )
    expected = from_ranks(start + stair * np.array([4, 5, 7, 8, 9]) - 1, np.float64)
    assert set(expected) <= set(find_cuts(measure, {0: question})[0])


@pytest.mark.parametrize("name", ["log", "yeo-johnson", "normal quantiles"])
def test_float32_steps_on_every_float_near_a_threshold(name):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"income": (1 + random.random(300) / 2000).astype(np.float32) * 70})
    model = make_pipeline(CURVES[name], DecisionTreeClassifier(random_state=0))
    model = fitted(model, X, random.random(300) < 0.5)
    low, high = to_ranks(np.array([69.99, 70.05]), np.float32)
    every = pd.DataFrame({"income": from_ranks(np.arange(low, high), np.float32)}, dtype=np.float32)
    np.testing.assert_array_equal(
        whycert.TreeExplainer(model, data=X).predict(every), model.predict(every)
    )


def encoder(name, **options):
    kind = getattr(pytest.importorskip("category_encoders"), f"{name}Encoder")
    return [kind(cols=LABELS, **options)]


def engine(module, name, **options):
    return getattr(pytest.importorskip(f"feature_engine.{module}"), name)(**options)


def filled(*steps):
    return [
        engine("imputation", "AddMissingIndicator"),
        engine("imputation", "MeanMedianImputer", variables=["income"]),
        engine("imputation", "CategoricalImputer"),
        *steps,
    ]


def binning(**options):
    kind = pytest.importorskip("optbinning").BinningProcess
    return [kind(["income", "job", "loan size", "grade"], categorical_variables=LABELS, **options)]


OTHERS = {
    **{
        name: partial(encoder, name)
        for name in ("WOE", "Target", "Ordinal", "Count", "OneHot", "CatBoost", "Binary")
    },
    "named columns": partial(encoder, "OneHot", use_cat_names=True, handle_unknown="indicator"),
    "lumped": partial(encoder, "Count", min_group_size=0.2),
    **{
        f"feature-engine {name}": lambda name=name: filled(engine("encoding", f"{name}Encoder"))
        for name in ("WoE", "Mean", "Ordinal", "CountFrequency", "OneHot")
    },
    "rare labels and caps": lambda: filled(
        engine("encoding", "RareLabelEncoder", n_categories=2, tol=0.1),
        engine("encoding", "OneHotEncoder", drop_last=True),
        engine(
            "outliers", "Winsorizer", variables=NUMBERS, fold=1, tail="both", add_indicators=True
        ),
    ),
    "bins as categories": lambda: filled(
        engine(
            "discretisation", "EqualWidthDiscretiser", variables=NUMBERS, bins=3, return_object=True
        ),
        engine("encoding", "MeanEncoder"),
        engine("selection", "DropFeatures", features_to_drop=["job_na"]),
    ),
    "optbinning": binning,
    "special codes": partial(binning, special_codes=[0], selection_criteria={"iv": {"min": 0.01}}),
}


@pytest.mark.parametrize("name", OTHERS)
def test_a_step_from_another_package(name):
    X, y = applicants(missing=True)
    with no_warnings():
        model = make_pipeline(*OTHERS[name](), lightgbm()).fit(X, y)
    assert_explained(model, X, rows=3)


def discretiser(way, **options):
    return engine("discretisation", f"{way}Discretiser", **options)


def coded(*steps):
    return [
        *steps,
        engine("encoding", "OrdinalEncoder", variables=["job"], missing_values="ignore"),
    ]


RARER = {
    **{
        name: partial(encoder, name)
        for name in ("MEstimate", "JamesStein", "LeaveOneOut", "BaseN", "Quantile", "Helmert")
    },
    "end tail": lambda: coded(
        engine("imputation", "EndTailImputer"),
        discretiser("EqualFrequency", variables=["income"], q=3),
        discretiser("GeometricWidth", variables=["loan size"], bins=3),
        engine("selection", "DropCorrelatedFeatures"),
    ),
    "arbitrary": lambda: coded(
        engine("imputation", "ArbitraryNumberImputer", arbitrary_number=-9),
        discretiser("Arbitrary", binning_dict={"income": [-np.inf, 0, 1.7, np.inf]}),
        engine("selection", "DropConstantFeatures", missing_values="include"),
    ),
}


@pytest.mark.parametrize("name", RARER)
def test_the_copy_of_a_rarer_step(name):
    X, y = applicants(missing=True)
    with no_warnings():
        model = make_pipeline(*RARER[name](), lightgbm()).fit(X, y)
        labels = model.predict(X)
    np.testing.assert_array_equal(whycert.TreeExplainer(model, data=X).predict(X), labels)


def curve(name, column, **options):
    return engine("transformation", f"{name}Transformer", variables=[column], **options)


def wrapped(step, columns):
    return engine("wrappers", "SklearnTransformerWrapper", transformer=step, variables=columns)


ON_POSITIVE_NUMBERS = {
    "curves": lambda: coded(
        curve("YeoJohnson", "income"),
        curve("LogCp", "loan size", C=2),
        engine("selection", "DropDuplicateFeatures"),
    ),
    "wrapped": lambda: [
        wrapped(StandardScaler(), ["loan size"]),
        wrapped(one_hot(sparse_output=False), ["job"]),
        wrapped(SelectKBest(k=2), ["job_a", "job_b", "job_c"]),
        discretiser(
            "DecisionTree",
            variables=["income"],
            regression=False,
            cv=2,
            param_grid={"max_depth": [2]},
        ),
    ],
}


@pytest.mark.parametrize("name", ON_POSITIVE_NUMBERS)
def test_feature_engines_curves_and_wrapper(name):
    X, y = positive()
    model = fitted(make_pipeline(*ON_POSITIVE_NUMBERS[name](), lightgbm()), X, y)
    assert_explained(model, X, rows=2)
    if name == "curves":
        assert whycert.TreeExplainer(model).domain.features[2].low == np.nextafter(-2, 0)


def test_wrappers_that_hand_some_columns_to_one_model():
    X, y = numbers()
    assert_explained(fitted(RFE(lightgbm(), n_features_to_select=2), X, y), X, rows=2)
    unlabelled = np.where(np.arange(len(y)) % 3, y, -1)
    assert_explained(fitted(SelfTrainingClassifier(forest(), max_iter=1), X, unlabelled), X, rows=2)


def test_other_packages_steps_on_arrays_and_side_by_side():
    X, y = numbers()
    (woe,) = encoder("WOE")
    array = fitted(make_pipeline(woe.set_params(cols=[2]), forest()), X.to_numpy(), y)
    assert_explained(array, X, given=lambda rows: rows.to_numpy(), rows=3)
    X, y = applicants()
    caps = engine("outliers", "ArbitraryOutlierCapper", max_capping_dict={"income": 1})
    parts = make_column_transformer((encoder("Target")[0], LABELS), (caps, NUMBERS))
    assert_explained(fitted(make_pipeline(parts, xgboost()), X, y), X, rows=3)


@pytest.mark.parametrize(("name", "label"), [("other", "other"), (None, "c_d")])
def test_the_name_of_a_group_of_rare_labels_is_no_unseen_label(name, label):
    X = pd.DataFrame({"job": list("aaaaaaaabbbbbcccddd")}, dtype=object)
    step = pytest.importorskip("category_encoders").CountEncoder(
        min_group_size=4, min_group_name=name
    )
    model = make_pipeline(step, DecisionTreeClassifier()).fit(X, X.job > "b")
    explainer, rows = whycert.TreeExplainer(model), pd.DataFrame({"job": [label, "new"]})
    assert explainer.predict(rows).tolist() == model.predict(rows).tolist() == [True, False]
    assert explainer.counterfactual({"job": "a"}).row == {"job": "c"}


def test_what_other_packages_leave_open_is_refused():
    X, y = applicants()
    model = fitted(
        make_pipeline(engine("encoding", "OneHotEncoder", drop_last=True), forest()), X, y
    )
    with pytest.raises(whycert.InputError, match=r"only some of the categories of 'job'.*data="):
        whycert.TreeExplainer(model)
    tree = {"job": {"some": ("a", "b"), "others": ("c", "d", "e")}}
    model = fitted(make_pipeline(*encoder("Target", hierarchy=tree), forest()), X, y)
    with pytest.raises(whycert.ModelError, match="TargetEncoder has hierarchy"):
        whycert.TreeExplainer(model)


SUPPORTED = {
    *("Binarizer", "KBinsDiscretizer", "FunctionTransformer", "MissingIndicator", "SimpleImputer"),
    *(f"{kind}Scaler" for kind in ("Standard", "MinMax", "MaxAbs", "Robust")),
    *(f"{kind}Encoder" for kind in ("OneHot", "Ordinal", "Target")),
    *("PowerTransformer", "QuantileTransformer", "ColumnTransformer", "FeatureUnion"),
    *(f"Select{kind}" for kind in ("Fdr", "Fpr", "Fwe", "KBest", "Percentile", "FromModel")),
    *("GenericUnivariateSelect", "VarianceThreshold", "RFE", "RFECV", "SequentialFeatureSelector"),
}


@pytest.mark.parametrize(("name", "kind"), all_estimators("transformer"))
def test_each_of_scikit_learns_transformers_is_supported_or_refused(name, kind):
    (X, y), tree = numbers(), DecisionTreeClassifier(max_depth=2, random_state=0)
    options = {"estimator": tree, "estimators": [("one", tree)], "dictionary": np.eye(3)}
    options |= {"transformer_list": [("one", StandardScaler())], "features": "all", "param": 50}
    options |= {"transformers": [("one", StandardScaler(), [0, 1])]}
    takes = inspect.signature(kind).parameters
    with no_warnings():
        step = kind(**{option: value for option, value in options.items() if option in takes})
    if name in SUPPORTED:
        model = fitted(make_pipeline(step, tree), X, y)
        np.testing.assert_array_equal(whycert.TreeExplainer(model).predict(X), model.predict(X))
    else:  # It is refused by its class, so it need not be fitted.
        with pytest.raises(whycert.ModelError, match=rf"holds .*{name}.*(derived=|text|NaN)"):
            whycert.TreeExplainer(make_pipeline(step, tree.fit(X, y)))
