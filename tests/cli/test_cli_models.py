"""Model files: each format gives the library's own reasons, and none runs code unasked."""

import os
import pickle
from pathlib import Path

import imblearn.pipeline
import joblib
import numpy as np
import pytest
import sklearn.base
import skops.io
import xgboost as xgb
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import (
    RFECV,
    SelectFromModel,
    SelectKBest,
    VarianceThreshold,
    mutual_info_classif,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
    RepeatedStratifiedKFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    MinMaxScaler,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from support.commands import CLEAN, records, save
from support.libraries import WRAPPERS, catboost, fitted, forest, lightgbm, xgboost
from support.steps import bins, by_kind, one_hot
from support.through_library import applicants, numbers

import whycert
from whycert.cli import model_files
from whycert.trees.importers import opened


def assert_same_as_in_python(cli, model, X, name, *options):
    X.to_csv("train.csv", index=False)
    done = cli(
        "reasons",
        name,
        save("rows.csv", X[:9].to_csv()),
        "--data",
        "train.csv",
        "--out",
        "out.jsonl",
        *options,
    )
    assert done.code == 0, done.err
    found = [whycert.Reason.from_dict(record) for record in records("out.jsonl")]
    assert [reason.prediction for reason in found] == np.ravel(model.predict(X[:9])).tolist()
    assert [r.conditions for r in found] == [
        r.conditions for r in whycert.TreeExplainer(model, data=X).reasons(X[:9])
    ]
    assert cli("verify", name, "out.jsonl", *options).code == 0


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_xgboost_files_keep_their_best_iteration(cli, name):
    X, y = applicants(missing=True)
    X, (held_out, labels) = X.astype({"job": "category"}), applicants(seed=1)
    model = xgboost(
        n_estimators=50, learning_rate=1, early_stopping_rounds=9, enable_categorical=True
    )
    model = fitted(
        model, X, y, eval_set=[(held_out.astype({"job": "category"}), labels)], verbose=False
    )
    model.save_model(name)
    assert_same_as_in_python(cli, model, X, name)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_lightgbm_text(cli, ending):
    X, y = applicants(3, missing=True)
    model = fitted(lightgbm(), X := X.astype({"job": "category"}), y)
    text = model.booster_.model_to_string().replace("\n", ending)
    assert_same_as_in_python(cli, model, X, save("model.txt", text))
    assert "cut short" in cli("reasons", save("model.txt", text[: len(text) // 2]), "rows.csv").err


@pytest.mark.parametrize("kind", ["cbm", "json"])
def test_catboost_files(cli, kind):
    X, y = applicants()
    model = fitted(
        catboost(one_hot_max_size=9), X, np.array(["no", "yes"])[y], cat_features=["job"]
    )
    model.save_model(f"model.{kind}", format=kind)
    assert_same_as_in_python(cli, model, X, f"model.{kind}")


@pytest.mark.parametrize(
    "model",
    [
        *(
            wrap(make_pipeline(by_kind(StandardScaler(), one_hot()), forest()))
            for wrap in WRAPPERS.values()
        ),
        *(
            make_pipeline(by_kind("passthrough", one_hot()), last)
            for last in (xgboost(), lightgbm(), catboost())
        ),
        GridSearchCV(
            HistGradientBoostingClassifier(max_iter=3, categorical_features=["job"]),
            {},
            cv=2,
            scoring="roc_auc",
        ),
    ],
)
def test_skops_files(cli, model):
    X, y = applicants()
    skops.io.dump(model := fitted(model, X, y), "model.skops")
    assert_same_as_in_python(cli, model, X, "model.skops")


def best_of(results):
    return 0


def searched(kind, **options):
    return kind(forest(), {"max_depth": [1, 2]}, **{"cv": 2} | options)


SUPPORTED = {
    **{
        kind.__name__: kind(random_state=0)
        for kind in (DecisionTreeClassifier, ExtraTreeClassifier)
    },
    **{
        kind.__name__: kind(n_estimators=3, random_state=np.random.RandomState(0))
        for kind in (
            ExtraTreesClassifier,
            GradientBoostingClassifier,
            BaggingClassifier,
            AdaBoostClassifier,
        )
    },
    "balanced bagging": BalancedBaggingClassifier(n_estimators=3),
    "exponential loss": GradientBoostingClassifier(n_estimators=3, loss="exponential"),
    "stopped histogram": HistGradientBoostingClassifier(max_iter=3, early_stopping=True),
    "xgboost forest": xgboost(xgb.XGBRFClassifier),
    "xgboost callback": xgboost(
        callbacks=[xgb.callback.EvaluationMonitor()], eval_metric=metrics.log_loss
    ),
    "samplers": imblearn.pipeline.make_pipeline(
        SMOTE(), StandardScaler(), RandomUnderSampler(), forest()
    ),
    "scorers": searched(
        GridSearchCV,
        cv=TimeSeriesSplit(2),
        scoring=["neg_log_loss", "matthews_corrcoef"],
        refit=best_of,
    ),
    "own scorer": searched(GridSearchCV, scoring=metrics.make_scorer(metrics.fbeta_score, beta=2)),
    "random search": searched(RandomizedSearchCV, n_iter=2),
    "halving grid": searched(
        HalvingGridSearchCV, cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=1, random_state=0)
    ),
    "halving random": searched(HalvingRandomSearchCV),
    "tuned": TunedThresholdClassifierCV(
        forest(), scoring="matthews_corrcoef", cv=TimeSeriesSplit(2)
    ),
    "frozen": CalibratedClassifierCV(FrozenEstimator(fitted(forest(), *numbers()))),
    "steps": make_pipeline(
        make_union(
            make_column_transformer((TargetEncoder(), ["grade"]), (OrdinalEncoder(), ["grade"])),
            make_pipeline(
                SimpleImputer(add_indicator=True), RobustScaler(), MinMaxScaler(), bins()
            ),
            make_column_transformer((Binarizer(), make_column_selector(dtype_include=np.number))),
        ),
        VarianceThreshold(),
        SelectKBest(mutual_info_classif, k=5),
        RFECV(DecisionTreeClassifier(), step=3, cv=TimeSeriesSplit(2), scoring="neg_log_loss"),
        forest(),
    ),
}


@pytest.mark.parametrize("name", SUPPORTED)
def test_each_supported_kind_opens_from_a_skops_file(cli, name):
    X, y = numbers()
    skops.io.dump(model := fitted(SUPPORTED[name], X, y), "model.skops")
    done = cli("reasons", "model.skops", save("rows.csv", X[:9].to_csv()), "--out", "out.jsonl")
    assert done.code == 0, done.err
    assert [one["prediction"] for one in records("out.jsonl")] == model.predict(X[:9]).tolist()


def test_a_trusted_pickle(cli):
    X, y = numbers()
    joblib.dump(model := fitted(forest(), X, y), "model.joblib", compress=3)
    assert_same_as_in_python(cli, model, X, "model.joblib", "--trust-pickle")


class Payload:
    def __reduce__(self):
        return Path("ran").touch, ()


def test_bad_model_files_are_named_and_never_run(cli, loans, monkeypatch):
    save("model.pkl", pickle.dumps(Payload()))
    skops.io.dump({"hook": os.system}, "hooked.skops")
    looping = pickle.loads(pickle.dumps(loans[0]))
    looping.estimators_[0].tree_.children_left[0] = 0
    skops.io.dump(looping, "looping.skops")
    selecting = fitted(make_pipeline(SelectFromModel(forest()), forest()), *numbers())
    selecting[0].estimator_.estimators_[0].tree_.feature[0] = 10**9
    skops.io.dump(selecting, "selecting.skops")
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.0.2")
        skops.io.dump(loans[0], "old.skops")
        save("old.pkl", pickle.dumps(loans[0]))
    np.savez("arrays.npz", [1])
    save("a.csv", CLEAN)
    for words, message in [
        (["model.pkl"], "can run any code: pass --trust-pickle"),
        (["hooked.skops"], "not trusted: 'posix.system'"),
        (["hooked.skops", "--trust-pickle"], "not trusted"),
        (["looping.skops"], "damaged"),
        (["selecting.skops"], "damaged"),
        (["old.skops"], "saved by scikit-learn 1.0.2"),
        (["old.pkl", "--trust-pickle"], "pip install scikit-learn==1.0.2"),
        (
            [save("new.pkl", b"cno_such_library\nModel\n."), "--trust-pickle"],
            "needs the module 'no_such_library'",
        ),
        (["arrays.npz"], "will not load"),
        ([save("bad.json", '{"learner": {}}')], "another version"),
        ([save("other.json", '{"a": 1}')], "not dump_model()"),
        ([save("bad.cbm", b"CBM1" + bytes(99))], "will not load"),
        ([save("empty", "")], "not a skops"),
        (["absent.skops"], "absent.skops: No such file"),
    ]:
        done = cli("reasons", words[0], "a.csv", *words[1:])
        assert (done.code, message in done.err) == (2, True), done.err
    assert not Path("ran").exists()
    monkeypatch.setattr(model_files, "MOST_MODEL_BYTES", 1000)
    assert "over 1,000 bytes" in cli("reasons", "model.skops", "a.csv").err


def test_a_command_with_data_reads_the_model_once(cli, loans, monkeypatch):
    read, models = opened.read_model, []
    monkeypatch.setattr(opened, "read_model", lambda model: models.append(model) or read(model))
    loans[1][:2].to_csv("rows.csv", index=False)
    cli("reasons", "model.skops", "rows.csv", "--data", "train.csv", "--out", "out.jsonl")
    assert len(records("out.jsonl")) == 2
    assert len(models) == 1
