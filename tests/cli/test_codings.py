"""Many codings of categories, through every model file and the command.

Each run gives the fitted model's labels, or is refused by a column's name with the option that
settles it. With that option, it always gives the model's labels.
"""

import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from support.commands import records
from support.libraries import catboost, forest, lightgbm, xgboost
from support.steps import one_hot
from support.through_library import no_warnings

LABELS = {
    "words": ["own", "rent", "free", "None"],
    "accents": ["Zürich", "Genève", "Bern", "São Paulo"],
    "ideographs": ["北京", "上海", "广州", "深圳"],
    "digits": ["10", "9", "2", "1"],
    "codes": [0, 1, 2, 3],
    "from one": [1, 2, 3, 4],
    "spread": [-5, 0, 2, 70],
}
ROWS = 25


def made_table(seed, *, as_category, may_order):
    """Two coded columns, among a flag and a count that could be mistaken for codes."""
    random, count = np.random.default_rng(seed), 300
    X = pd.DataFrame(
        {"flag": random.integers(2, size=count), "count": random.integers(4, size=count)}
    )
    score = X.flag + X["count"] / 3
    for name, kind in zip(
        ("home", "area"), np.roll(list(LABELS), seed)[[0, 1 + seed % 3]], strict=True
    ):
        labels, codes = LABELS[kind], random.integers(4, size=count)
        X[name] = np.array(labels, object)[codes].tolist()
        score += random.permutation(4)[codes]
        is_text = isinstance(labels[0], str)
        if as_category and (is_text or min(labels) < 0 or random.random() < 0.7):
            order = random.permutation(labels) if random.random() < 0.5 else np.sort(labels)
            order = pd.Index(order.tolist(), None if is_text else random.choice(["i1", "i4", "i8"]))
            X[name] = pd.Categorical(X[name], order, ordered=may_order and random.random() < 0.5)
    return X[random.permutation(X.columns)], (score > score.median()) * 1


def categories_of(X):
    return {name: X[name].cat.categories.tolist() for name in X.select_dtypes("category")}


def stated(X):
    listed = [
        f"--categories={name}={','.join(map(str, own))}" for name, own in categories_of(X).items()
    ]
    return listed + [
        f"--categorical={name}" for name in ("home", "area") if name not in categories_of(X)
    ]


def by_lightgbm(seed):
    X, y = made_table(seed, as_category=True, may_order=True)
    declared = [name for name in ("home", "area") if name not in categories_of(X)] or "auto"
    model = lightgbm(n_estimators=12).fit(X, y, categorical_feature=declared)
    model.booster_.save_model("model.txt")
    skops.io.dump(model, "model.skops")
    return model, X, ["model.txt", "model.skops"]


def by_xgboost(seed, *, sliced=False):
    X, y = made_table(seed, as_category=True, may_order=False)
    stop = [xgb.callback.EarlyStopping(rounds=2, save_best=True)] if sliced else None
    kinds = ["c" if name in ("home", "area") else "q" for name in X]
    is_mixed = len(categories_of(X)) < 2
    model = xgboost(
        enable_categorical=True, callbacks=stop, feature_types=kinds if is_mixed else None
    )
    model.fit(X, y, eval_set=[(X, y)], verbose=False)
    files = [f"model.{('json', 'ubj')[seed % 2]}", "model.skops"]
    model.save_model(files[0])
    skops.io.dump(model, files[1])
    return model, X, files


def by_catboost(seed):
    X, y = made_table(seed, as_category=False, may_order=False)
    model = catboost(one_hot_max_size=9, iterations=12).fit(X, y, cat_features=["home", "area"])
    kind = ("cbm", "json")[seed % 2]
    model.save_model(f"model.{kind}", format=kind)
    return model, X, [f"model.{kind}"]


def by_scikit_learn(seed):
    X, y = made_table(seed, as_category=True, may_order=True)
    columns = make_column_transformer((one_hot(), ["home", "area"]), remainder="passthrough")
    models = [make_pipeline(columns, forest()), HistGradientBoostingClassifier(max_iter=9)]
    skops.io.dump(model := models[seed % 2].fit(X, y), "model.skops")
    return model, X, ["model.skops"]


def labels_or_refusal(cli, name, *options):
    done = cli("reasons", name, "rows.csv", "--budget", 1, "--out", "out.jsonl", *options)
    assert done.code in (0, 2), done.err
    return done.err if done.code else [record["prediction"] for record in records("out.jsonl")]


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize(
    "fit",
    [
        by_lightgbm,
        by_xgboost,
        lambda seed: by_xgboost(seed, sliced=True),
        by_catboost,
        by_scikit_learn,
    ],
    ids=["lightgbm", "xgboost", "xgboost slice", "catboost", "scikit-learn"],
)
def test_a_coding_gives_the_models_labels_or_is_refused_by_name(cli, fit, seed):
    with no_warnings():
        model, X, files = fit(seed)
        expected = np.ravel(model.predict(X[:ROWS])).tolist()
    X.to_csv("train.csv", index=False)
    X[:ROWS].to_csv("rows.csv", index=False)
    data = ["--data", "train.csv"]
    for name, options in ((files[0], []), (files[-1], data)):
        if isinstance(found := labels_or_refusal(cli, name, *options), str):
            assert "'home'" in found or "'area'" in found
            assert "--categories" in found or "--data" in found
            found = labels_or_refusal(
                cli, name, *data, *(stated(X) if "--categories" in found else [])
            )
        assert found == expected
