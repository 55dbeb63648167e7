"""Regressors, bands, curves, statistics and blends, from their files."""

import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost as xgb
from catboost import CatBoostRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, StackingClassifier, VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, QuantileTransformer
from support.commands import records, save
from support.libraries import catboost, fitted, forest, lightgbm, xgboost
from support.through_library import applicants, numbers

import whycert

X, Y = numbers()
AMOUNTS = 1.0 + numbers(labels=6)[1]


def explained(cli, model_file, rows, *options, asked=()):
    """The predictions in the reasons of some rows, which `verify` has checked."""
    options = ("--data", save("data.csv", rows.to_csv(index=False)), *options)
    table = save("rows.csv", rows[:4].to_csv(index=False))
    done = cli("reasons", model_file, table, "--out", "out.jsonl", *options, *asked)
    assert done.code == 0, done.err
    checked = cli("verify", model_file, "out.jsonl", *options)
    assert checked.code == 0, checked.out + checked.err
    return [one["prediction"] for one in records("out.jsonl")]


def regressor_in(name):
    if name == "model.json":
        model = xgboost(xgb.XGBRegressor, objective="reg:gamma", early_stopping_rounds=1)
        model.fit(X, AMOUNTS, eval_set=[(X, 7 - AMOUNTS)], verbose=False).save_model(name)
    elif name == "model.txt":
        model = lgb.LGBMRegressor(n_estimators=5, objective="tweedie", n_jobs=1, verbose=-1)
        model.fit(X, AMOUNTS).booster_.save_model(name)
    elif name == "model.cbm":
        model = CatBoostRegressor(**catboost(loss_function="Poisson").get_params())
        model.fit(X, AMOUNTS).save_model(name)
    else:
        inner = HistGradientBoostingRegressor(loss="gamma", max_iter=5)
        model = TransformedTargetRegressor(inner, func=np.log1p, inverse_func=np.expm1)
        skops.io.dump(model.fit(X, AMOUNTS), name)
    return model


@pytest.mark.parametrize("name", ["model.json", "model.txt", "model.cbm", "model.skops"])
def test_a_regressors_file(cli, name):
    values = regressor_in(name).predict(X)
    assert explained(cli, name, X, asked=("--tolerance", 0.1)) == values[:4].tolist()
    low, high = np.quantile(np.unique(values), [0.3, 0.7]).tolist()
    bands = explained(cli, name, X, "--threshold", f"{low},{high}", "--labels", "a,b,c")
    assert bands == ["abc"[int(own >= low) + int(own >= high)] for own in values[:4]]
    assert "--threshold" in cli("reasons", name, "rows.csv").err
    assert "such as 0.3,0.6" in cli("reasons", name, "rows.csv", "--threshold", "1;2").err


MEMBERS = [("forest", forest()), ("boosted", lightgbm())]
CURVES = [
    FunctionTransformer(np.clip, kw_args={"a_min": 0, "a_max": 4}),
    *(FunctionTransformer(function) for function in (np.log1p, np.sqrt)),
    PowerTransformer(),
    QuantileTransformer(n_quantiles=20),
]


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(*CURVES, forest()),
        CalibratedClassifierCV(lightgbm(), cv=2),
        VotingClassifier(MEMBERS, voting="soft"),
        StackingClassifier(MEMBERS, cv=2),
    ],
)
def test_curves_and_blends_in_a_skops_file(cli, model):
    skops.io.dump(model := fitted(model, X, Y), "model.skops")
    assert explained(cli, "model.skops", X) == model.predict(X[:4]).tolist()


def test_steps_from_other_packages_in_files(cli):
    rows, y = applicants()
    engine = pytest.importorskip("feature_engine.encoding")
    steps = engine.RareLabelEncoder(n_categories=2, tol=0.1), engine.WoEEncoder()
    skops.io.dump(model := fitted(make_pipeline(*steps, forest()), rows, y), "model.skops")
    assert explained(cli, "model.skops", rows) == model.predict(rows[:4]).tolist()
    step = pytest.importorskip("category_encoders").TargetEncoder()
    joblib.dump(model := fitted(make_pipeline(step, forest()), rows, y), "model.pkl")
    assert explained(cli, "model.pkl", rows, "--trust-pickle") == model.predict(rows[:4]).tolist()


@pytest.mark.parametrize("kind", ["cbm", "json"])
def test_catboosts_statistics_in_its_files(cli, kind):
    rows, y = applicants()
    model = catboost(cat_features=["job"], max_ctr_complexity=2).fit(rows, y)
    model.save_model("model", format=kind)
    assert explained(cli, "model", rows) == model.predict(rows[:4]).tolist()


@pytest.mark.parametrize(
    ("command", "column"), [("factors", "probability"), ("reasons", "predicted_value")]
)
def test_a_table_has_the_number_that_the_cut_offs_are_on(cli, command, column):
    if column == "probability":
        (model := xgboost().fit(X, Y)).save_model("model.json")
        values = model.predict_proba(X)[:, 1]
    else:
        values = (model := regressor_in("model.json")).predict(X)
    cutoff, rows = float(np.median(np.unique(values))), save("rows.csv", X[:3].to_csv(index=False))
    options = ["--data", save("data.csv", X.to_csv(index=False)), "--threshold", f"{cutoff}"]
    done = cli(command, "model.json", rows, *options, "--out", "out.csv")
    assert done.code == 0, done.err
    assert pd.read_csv("out.csv")[column].tolist() == pytest.approx(values[:3])
    frame = whycert.TreeExplainer(model, data=X, threshold=cutoff).reasons(X[:3]).to_frame()
    assert frame[column].tolist() == values[:3].tolist()
