"""Regressors and bands, against each library itself."""

import inspect

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from catboost import CatBoostRegressor
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, QuantileTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import all_estimators
from support.libraries import catboost, fitted, forest, in_bands, lightgbm, xgboost
from support.through_library import (
    assert_explained,
    assert_nearest,
    grid_axes,
    no_warnings,
    numbers,
)

import whycert

X, Y = numbers()
AMOUNTS = np.exp(numbers(labels=6)[1] / 2) + 0.1 * (X.grade == 5)
BANDS = ["accept", "refer", "decline"]


def light(**options):
    small = {"n_estimators": 5, "num_leaves": 5, "learning_rate": 0.5}
    return lgb.LGBMRegressor(**small, n_jobs=1, verbose=-1, **options)


def cat(loss):
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return CatBoostRegressor(5, depth=3, learning_rate=0.2, loss_function=loss, **quiet)


def hist(**options):
    return ensemble.HistGradientBoostingRegressor(max_iter=5, max_depth=3, **options)


REGRESSORS = {
    "tree": DecisionTreeRegressor(max_depth=4),
    "forest": ensemble.RandomForestRegressor(5, max_depth=3, random_state=0),
    "bagging": ensemble.BaggingRegressor(n_estimators=3, max_features=2, random_state=0),
    "boosting": ensemble.GradientBoostingRegressor(n_estimators=5, loss="huber"),
    "hist": make_pipeline(StandardScaler(), hist()),
    "hist poisson": hist(loss="poisson"),
    "logged target": TransformedTargetRegressor(light(), func=np.log1p, inverse_func=np.expm1),
    "powered target": TransformedTargetRegressor(light(), transformer=PowerTransformer()),
    "ranked target": TransformedTargetRegressor(
        light(), transformer=QuantileTransformer(n_quantiles=9, output_distribution="normal")
    ),
    "xgboost": xgboost(xgb.XGBRegressor),
    "xgboost quantile": xgboost(
        xgb.XGBRegressor, objective="reg:quantileerror", quantile_alpha=0.4
    ),
    **{
        name: xgboost(xgb.XGBRegressor, objective=name)
        for name in ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox")
    },
    **{f"lightgbm {name}": light(objective=name) for name in ("l2", "poisson", "gamma", "tweedie")},
    "lightgbm sqrt": light(reg_sqrt=True),
    **{f"catboost {name}": cat(name) for name in ("RMSE", "Poisson", "Tweedie:variance_power=1.5")},
}


def two_levels(values):
    """Cut-offs that are values of the model's own, so that some rows lie exactly on them."""
    return np.quantile(np.unique(values), [0.35, 0.7], method="lower").tolist()


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor_and_its_bands(name):
    model = fitted(REGRESSORS[name], X, AMOUNTS)
    explainer = whycert.TreeExplainer(model, data=X)
    axes, random = grid_axes(explainer, X, hugging=True), np.random.default_rng(0)
    rows = pd.concat([X, pd.DataFrame({at: random.choice(own, 2000) for at, own in axes.items()})])
    np.testing.assert_array_equal(explainer.predict(rows), model.predict(rows))
    cutoffs = two_levels(model.predict(X))
    real = in_bands(model.predict, cutoffs, BANDS)
    options = {"threshold": cutoffs, "labels": BANDS}
    assert_explained(model, X, real=real, rows=4, **options)
    assert_nearest(whycert.TreeExplainer(model, data=X, **options), X, real, rows=2)


@pytest.mark.parametrize(
    "model",
    [forest(), xgboost(), lightgbm(), catboost()]
    + [
        CalibratedClassifierCV(lightgbm(), method=m, ensemble=False)
        for m in ("sigmoid", "isotonic")
    ],
)
def test_bands_on_a_probability(model):
    model = fitted(model, X, Y)
    cutoffs = [0.0, *two_levels(model.predict_proba(X)[:, 1]), 1.0]
    real = in_bands(lambda rows: model.predict_proba(rows)[:, 1], cutoffs, range(5))
    real.predict_proba = model.predict_proba
    assert_explained(model, X, real=real, rows=6, threshold=cutoffs)
    assert_nearest(whycert.TreeExplainer(model, data=X, threshold=cutoffs), X, real, rows=3)


def test_bands_on_a_probability_that_falls_as_the_sum_rises():
    model = fitted(CalibratedClassifierCV(lightgbm(), ensemble=False), X, Y)
    model.calibrated_classifiers_[0].calibrators[0].a_ *= -1
    real = in_bands(lambda rows: model.predict_proba(rows)[:, 1], [0.3, 0.6], BANDS)
    real.predict_proba = model.predict_proba
    assert_explained(model, X, real=real, threshold=[0.3, 0.6], labels=BANDS)


def test_a_power_that_cannot_invert_every_sum_is_refused():
    model = fitted(REGRESSORS["powered target"], X, AMOUNTS)
    model.transformer_.lambdas_[:] = -2
    with pytest.raises(whycert.ModelError, match="may predict NaN"):
        whycert.TreeExplainer(model)


def test_boosters_and_rates():
    times = xgb.DMatrix(X, label_lower_bound=AMOUNTS, label_upper_bound=2 * AMOUNTS, nthread=1)
    booster = xgb.train({"objective": "survival:aft", "nthread": 1}, times, 3)
    np.testing.assert_array_equal(whycert.TreeExplainer(booster).predict(X), booster.predict(times))
    for model in (xgboost(xgb.XGBRegressor, objective="reg:gamma"), light(objective="poisson")):
        model = fitted(model, X, AMOUNTS)
        booster = model.booster_ if hasattr(model, "booster_") else model.get_booster()
        np.testing.assert_array_equal(whycert.TreeExplainer(booster).predict(X), model.predict(X))
    for model in (xgboost(xgb.XGBRegressor, objective="reg:logistic"), light(objective="xentropy")):
        model = fitted(model, X, AMOUNTS / 20)
        np.testing.assert_array_equal(whycert.TreeExplainer(model).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": [0.6, 0.3]}, r"must rise.*Pass 0.3, 0.6"),
        ({"threshold": [0.3, 0.3]}, "none repeated"),
        ({"threshold": []}, "or a list of them"),
        ({"threshold": [0.3, 60]}, "probability from 0 to 1"),
        ({"threshold": [0.3, [0.6]]}, "probability from 0 to 1"),
        ({"threshold": "0.3"}, "probability from 0 to 1"),
        ({"threshold": [0.3, 0.6], "labels": ["a", "b"]}, "makes 3 bands. Give 3 different"),
    ],
)
def test_bad_cut_offs_say_what_to_pass(options, message):
    with pytest.raises(whycert.InputError, match=message):
        whycert.TreeExplainer(fitted(forest(), X, Y), **options)


def test_a_regressor_without_bands_has_no_label():
    model, row = fitted(light(), X, AMOUNTS), X.iloc[0]
    explainer = whycert.TreeExplainer(model, data=X)
    assert explainer.labels == ()
    np.testing.assert_array_equal(explainer.raw_score(X), model.predict(X))
    for ask in (
        lambda: explainer.reason(row),
        lambda: explainer.factors(row),
        lambda: explainer.short_rule(row),
        lambda: explainer.counterfactual(row),
        lambda: explainer.counterfactual(row, 3),
        lambda: explainer.radius(row),
        lambda: explainer.advice(row, mutable=["income"]),
        lambda: explainer.importance(X[:5]),
        lambda: explainer.importance(X[:5], method="factors"),
        lambda: explainer.check_influence("grade"),
        lambda: explainer.check_rule(0),
    ):
        with pytest.raises(whycert.InputError, match=r"is a regressor.*threshold=.*tolerance="):
            ask()
    with pytest.raises(whycert.InputError, match="no probabilities"):
        explainer.predict_proba(X)
    with pytest.raises(whycert.InputError, match=r"names its bands.*threshold="):
        whycert.TreeExplainer(model, labels=BANDS)


@pytest.mark.parametrize(
    ("model", "has_link"),
    [
        (light(), False),
        (light(objective="poisson"), True),
        (TransformedTargetRegressor(light(), func=np.log, inverse_func=np.exp), True),
    ],
)
def test_factors_say_when_they_are_not_in_the_predictions_units(model, has_link):
    values = (model := fitted(model, X, AMOUNTS)).predict(X)
    explainer = whycert.TreeExplainer(model, data=X, threshold=two_levels(values))
    table = explainer.factors_table(X[:1], against="all")
    found, gap = table[0], abs(values[0] - values.mean())
    assert (abs(sum(found.scores.values())) != pytest.approx(gap)) == has_link
    assert ("before the link or target transform, not for the prediction" in str(found)) == has_link
    assert ("factors_of" in table.to_frame()) == has_link
    assert type(found).from_dict(found.to_dict()) == found
    claimed = explainer.verify(found.to_dict() | {"before_link": True})
    assert claimed.status == ("confirmed" if has_link else "refuted")


@pytest.mark.parametrize("regresses", [False, True])
def test_every_question_works_on_bands(regresses):
    model = fitted(light(), X, AMOUNTS) if regresses else fitted(forest(), X, Y)
    values = model.predict if regresses else lambda rows: model.predict_proba(rows)[:, 1]
    real = in_bands(values, cutoffs := two_levels(values(X)), BANDS)
    explainer = whycert.TreeExplainer(model, data=X, threshold=cutoffs, labels=BANDS)
    np.testing.assert_array_equal(explainer.raw_score(X), values(X))
    for band in BANDS:
        row = X[real.predict(X) == band][:1]
        factors = explainer.factors(row)
        gap = values(row)[0] - values(X)[real.predict(X) != band].mean()
        way = {"accept": -1, "decline": 1}.get(band, np.sign(sum(cutoffs) / 2 - values(row) + gap))
        assert sum(factors.scores.values()) == pytest.approx(way * gap)
        target = BANDS[BANDS.index(band) - 1]
        advice = explainer.advice(row, target, mutable=list(X.columns))
        assert {real.predict(pd.DataFrame([plan.row]))[0] for plan in advice.plans} == {target}
        others = (
            explainer.reason(row, widen=True),
            explainer.short_rule(row),
            explainer.radius(row),
        )
        for found in (factors, advice, *others):
            assert (verdict := explainer.verify(found)).status == "confirmed", verdict
        assert explainer.reason(row, solver="z3").features == explainer.reason(row).features

    cells = pd.MultiIndex.from_product(grid_axes(explainer, X, hugging=False).values())
    cells = cells.to_frame(index=False, name=list(X.columns))
    span = explainer.score_range()
    assert (span.least, span.greatest) == (values(cells).min(), values(cells).max())
    for name in X.columns:
        rest = [cells[other] for other in X.columns.drop(name)]
        varies = pd.Series(real.predict(cells)).groupby(rest).nunique().max() > 1
        assert explainer.check_influence(name).status == ("fails" if varies else "holds")
    falls = pd.Series(values(cells)).groupby(rest).diff().min() < 0
    assert explainer.check_monotone(name).status == ("fails" if falls else "holds")
    assert explainer.check_agreement(explainer).status == "holds"
    assert explainer.check_rule("refer").status == "fails"
    if regresses:
        check = whycert.TreeExplainer(model, data=X).check_influence("income", at_most=0.01)
        assert "; prediction from " in str(check)
        assert whycert.TreeExplainer(model, data=X).verify(check).status == "confirmed"
    for check in (span, explainer.check_influence("income"), explainer.check_rule("refer")):
        assert (verdict := explainer.verify(check)).status == "confirmed", verdict


SUPPORTED = {
    f"{kind}Regressor"
    for kind in (
        *("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees", "Bagging"),
        *("GradientBoosting", "HistGradientBoosting", "TransformedTarget", "Voting"),
    )
}


@pytest.mark.parametrize(("name", "kind"), all_estimators("regressor"))
def test_each_of_scikit_learns_regressors_is_supported_or_refused(name, kind):
    takes, tree = inspect.signature(kind).parameters, DecisionTreeRegressor(max_depth=2)
    options = {"estimators": [("one", tree)], "n_estimators": 3, "estimator": tree, "max_iter": 3}
    options |= {"regressor": tree, "transformer": StandardScaler()}
    with no_warnings():
        model = kind(**{option: value for option, value in options.items() if option in takes})
    if name in SUPPORTED:
        model.fit(X, AMOUNTS)
        np.testing.assert_array_equal(whycert.TreeExplainer(model).predict(X), model.predict(X))
    else:
        with pytest.raises(whycert.ModelError, match=f"{name} is not supported. [A-Z]"):
            whycert.TreeExplainer(model)
