"""Importance against Shapley values by enumeration, and its test by retraining."""

import json
import math
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support.brute_force import random_case

import whycert
from whycert.evaluation import rank_features, remove_and_retrain


def shapley(names, worth):
    """The paper's formula 9, term by term."""
    values = dict.fromkeys(names, 0.0)
    for name in names:
        others = [other for other in names if other != name]
        for size in range(len(names)):
            weight = 1 / (len(names) * math.comb(len(others), size))
            for subset in map(set, combinations(others, size)):
                values[name] += weight * (worth(subset | {name}) - worth(subset))
    return values


@pytest.mark.parametrize("seed", range(20))
def test_both_importances_are_shapley_values(seed):
    model, X = random_case(seed)
    explainer = whycert.TreeExplainer(model, data=X)
    reasons, names = explainer.reasons(X), explainer.domain.names
    held = [(set(reason.features), reason.prediction) for reason in reasons]
    overall = explainer.importance(X)
    assert overall == explainer.importance(reasons) == explainer.importance(list(reasons)[::-1])
    for target in (None, *set(model.predict(X))):
        own = [features for features, label in held if target in (None, label)]
        share = explainer.importance(X, target=target)
        expected = shapley(names, lambda subset, own=own: np.mean([f <= subset for f in own]))
        assert share.scores == pytest.approx(expected, abs=1e-12)
        assert (share.n_rows, share.n_unproved) == (len(own), 0)
        assert share == explainer.importance(reasons, target=target)
        assert target is None or overall.by_label[target] == share.scores
    for target in model.classes_:

        def worth(subset, target=target):  # formula 10
            return sum(1 if label == target else -1 for own, label in held if subset <= own)

        found = explainer.importance(X, target=target, method="m-shapley")
        assert found.scores == pytest.approx(shapley(names, worth), abs=1e-12)
        assert found.n_rows == len(X)


def test_a_worked_example():
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(np.eye(4), [0, 1, 1, 1]))
    base = explainer.reason(np.zeros(4))
    cases = [(("x0", "x1"), 1), (("x0",), 1), (("x0", "x2"), 0)]
    reasons = [replace(base, features=held, prediction=label) for held, label in cases]
    paper = explainer.importance(reasons, target=1, method="m-shapley")
    assert paper.values == pytest.approx([0, 1 / 6, -5 / 6, -1 / 3])
    assert paper.values[0] == 0
    assert explainer.importance(reasons, target=1).values == (0.75, 0.25, 0, 0)
    assert explainer.importance(reasons).to_frame().columns.tolist() == [
        "score",
        "predicted 0",
        "predicted 1",
        "caveats",  # These made-up reasons have no witnesses, so none is proved minimal.
    ]
    assert str(explainer.importance(reasons)).splitlines() == [
        "Share of the reasons of 3 rows:",
        "  x0  0.667",
        "  x1  0.167",
        "  x2  0.167",
        "  x3  0.000",
        "Not proved minimal: 2 reasons.",
    ]


@pytest.mark.parametrize("budget", [0, None])
def test_a_constant_columns_share_is_exactly_zero(loans, budget):
    model, X = loans
    wider = X.assign(constant=7)
    model = RandomForestClassifier(10, max_depth=4, random_state=0).fit(wider, model.predict(X))
    found = whycert.TreeExplainer(model, data=wider).importance(wider[:50], budget=budget, n_jobs=2)
    assert found.scores["constant"] == 0
    assert found.ranking[-1] == found.to_frame().index[-1] == "constant"
    assert sum(found.values) == pytest.approx(1)
    assert found.n_unproved == (50 if budget == 0 else 0)


def test_stored_reasons_are_reused_without_a_search(loans, monkeypatch):
    model, X = loans
    explainer = whycert.TreeExplainer(model, data=X)
    expected, saved = explainer.importance(X[:20]), json.dumps(explainer.reasons(X[:20]).to_dict())
    monkeypatch.setattr(whycert.trees.api.reasons, "find_reason", None)
    assert explainer.importance(whycert.Reasons.from_dict(json.loads(saved))) == expected


def test_bad_requests_are_named(loans):
    model, X = loans
    explainer = whycert.TreeExplainer(model, data=X)
    other = whycert.TreeExplainer(DecisionTreeClassifier().fit(X, model.predict(X)))
    approved, reason = X[model.predict(X) == "approved"], explainer.reason(X[:1])
    for rows, options, message in [
        (X, {"method": "shap"}, "'share' or 'm-shapley'"),
        (X, {"method": "m-shapley"}, "Set target"),
        (X, {"target": 1}, "no label 1.*'approved', 'declined'"),
        (X, {"target": np.array(["approved"] * 2)}, "Set target to one of"),
        (approved, {"target": "declined"}, "No row is predicted 'declined'"),
        (X[:0], {}, "no rows"),
        (other.reasons(X[:1]), {}, "not a reason for this model"),
        ([reason, replace(reason, features=("x0",))], {}, "name their features differently"),
    ]:
        with pytest.raises(whycert.InputError, match=message):
            explainer.importance(rows, **options)


@pytest.fixture(scope="module")
def planted():
    """Only `signal` bears on the label."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"noise": random.normal(size=100), "count": random.integers(9, size=100)})
    X["signal"] = random.normal(size=100)
    return X, X.signal > 0


@pytest.mark.parametrize("form", [pd.DataFrame.copy, pd.DataFrame.to_numpy, pl.from_pandas])
def test_removing_the_signal_ruins_accuracy(planted, form):
    X, y = form(planted[0]), planted[1]
    found = remove_and_retrain(RandomForestClassifier(3, max_features=None), X, y, shuffles=3)
    assert found.methods == ("share", "m-shapley", "impurity", "permutation", "random")
    assert found.counts == (0, 1, 2)
    for method in ("share", "impurity", "permutation"):
        assert found.means[method][0] > 0.9 > 0.7 > found.means[method][1]
    assert len(found.to_frame()) == 5 * 3 * 3
    assert np.array_equal(X, form(planted[0]))


def test_retraining_repeats_for_an_unseeded_model_and_any_jobs(planted):
    def run(**options):
        rankings = {"mine": ["signal", "noise"]}
        return remove_and_retrain(
            RandomForestClassifier(3), *planted, rankings=rankings, shuffles=2, **options
        )

    assert run() == run(n_jobs=2) != run(seed=1)


def test_removed_columns_take_the_training_parts_typical_value_in_their_own_dtype():
    seen = []

    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            seen.append(X)
            return self

        def predict(self, X):
            seen.append(X)
            return np.zeros(len(X), int)

    X = pd.DataFrame({"f": np.arange(20.0) ** 2, "i": range(20), "s": ["a"] * 15 + ["b"] * 5})
    X = X.assign(c=X.s.astype("category"), missing=np.nan, kept=range(20))
    remove_and_retrain(Spy(), X, [0, 1] * 10, rankings={"a": X.columns}, counts=[5], shuffles=1)
    train, test = seen[:2]
    assert sorted([*train.kept, *test.kept]) == list(range(20))
    own = X.loc[train.index]
    for part in (train, test):
        assert part.dtypes.equals(X.dtypes)
        assert part.iloc[:, :4].drop_duplicates().to_numpy().tolist() == [
            [own.f.mean(), round(own.i.mean()), "a", "a"]
        ]


@pytest.mark.parametrize("sparse", [0, 1])
def test_encoded_columns_count_for_the_feature_that_they_come_from(planted, sparse):
    """Each of a category's columns matters less than the number, but together they matter more."""
    X = planted[0].assign(kind=list("abcdefghij") * 10)
    y = X.kind.isin(list("abcde")) ^ (X.signal > 1)
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough", sparse_threshold=sparse
    )
    model = make_pipeline(encoder, DecisionTreeClassifier(random_state=0)).fit(X, y)
    assert model[-1].feature_importances_.argmax() == 12
    for ranking in rank_features(model, X, y, methods=["impurity", "permutation"]).values():
        assert ranking[:2] == ("kind", "signal")


def test_shap_is_optional(planted, monkeypatch):
    model = DecisionTreeClassifier().fit(*planted)
    monkeypatch.setitem(sys.modules, "shap", None)
    assert "shap" not in rank_features(model, *planted)
    with pytest.raises(whycert.InputError, match="pip install shap"):
        rank_features(model, *planted, methods=["shap"])


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # shap's own use of Matplotlib
def test_shap_finds_the_signal(planted):
    pytest.importorskip("shap")
    model = RandomForestClassifier(5, random_state=0).fit(*planted)
    assert rank_features(model, *planted, methods=["shap"])["shap"][0] == "signal"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": [4]}, "from 0 to 3"),
        ({"counts": [-1]}, "Each of counts"),
        ({"shuffles": 0}, "shuffles must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"rankings": {"a": ["signal", "nose"]}}, "names 'nose'"),
        ({"rankings": {"a": ["signal", "signal"]}}, "2 different features"),
        ({"rankings": {"a": {"noise": 0.1, "signal": 0.9}}}, "most important first"),
        ({"rankings": ["signal", "noise"]}, "rankings must"),
        ({"rankings": {"random": ["signal", "noise"]}}, "is taken"),
        ({"y": [0, 1]}, "one label for each"),
        ({"model": "forest"}, "cannot be copied"),
    ],
)
def test_bad_retraining_options_are_named(planted, options, message):
    usual = {"model": DecisionTreeClassifier(), "X": planted[0], "y": planted[1]}
    with pytest.raises(whycert.InputError, match=message):
        remove_and_retrain(**usual | options)
