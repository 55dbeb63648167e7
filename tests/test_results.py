"""Results are frozen values that print safely and can be stored."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import whycert
from whycert.evaluation import remove_and_retrain

HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J\n\u202e"


def dose_reason(name="dose", labels=("low", "high")):
    X = pd.DataFrame({name: [1.0, 9.0], "weight": [np.nan, np.nan]})
    model = DecisionTreeClassifier().fit(X.fillna(0), labels)
    return whycert.TreeExplainer(model, data=X).reasons(X)


def small_attribution(features=("a", "b", "c")):
    masks, votes = [[1, 1, 0], [1, 0, 1], [0, 1, 1]], ["spam", "spam", "ham"]
    return whycert.Attribution.from_votes(
        masks, votes, labels=["ham", "spam"], threshold=0.2, design="fixed", features=features
    )


def other_results(name="dose", label="low"):
    """One of each result that builds on reasons."""
    X = pd.DataFrame({name: [1.0, 2, 3, 8, 9, np.nan], "weight": [60, 70, 80] * 2})
    y = [label] * 3 + ["high"] * 3
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    explainer = whycert.TreeExplainer(model, data=X)
    return [
        explainer.reason(X[:1], widen=True, smallest=True, avoid=name),
        explainer.reasons(X, widen=True),
        explainer.alternatives(X[:1], widen=True),
        explainer.dependence(X[:1], on=name),
        explainer.dependence(X[:1], on="weight"),
        explainer.dependence(X[:1], on=name, budget=0),
        explainer.dependences(X, on=name),
        explainer.importance(X),
        explainer.importance(X, target=label, method="m-shapley"),
        remove_and_retrain(model, X, y, rankings={name: [name]}, shuffles=2),
    ]


def test_a_reason_reads_plainly():
    assert str(dose_reason()[0]).splitlines() == [
        "The model predicts low whenever:",
        "  dose = 1",
        "The 1 other feature may take any value that the model accepts, or missing.",
        "Proved enough, and minimal: without any one of these it no longer holds.",
    ]


def test_reasons_are_a_sequence_with_a_frame():
    reasons = dose_reason()
    assert list(reasons[1:]) == [reasons[-1]]
    assert reasons.to_frame().to_dict("list") == {
        "score": [1.0, 0.0],
        "prediction": ["low", "high"],
        "features": [("dose",), ("dose",)],
        "conditions": ["dose = 1", "dose = 9"],
        "minimal": [True, True],
        "unproved": [(), ()],
    }


def test_a_frame_of_reasons_joins_back_to_its_rows(loans):
    model, X = loans
    rows = X.iloc[[7, 3, 250]]
    reasons = whycert.TreeExplainer(model).reasons(rows)
    assert rows.join(reasons.to_frame()).prediction.tolist() == model.predict(rows).tolist()
    assert whycert.Reasons.from_dict(reasons[1:].to_dict()).row_labels == (3, 250)


def test_results_cannot_be_changed():
    reason, attribution = dose_reason()[0], pickle.loads(pickle.dumps(small_attribution()))
    reason.witnesses["dose"]["dose"] = reason.row["dose"] = -1
    assert (reason.witnesses["dose"]["dose"], reason.row["dose"]) == (6, 1)
    for result in (reason, attribution):
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.prediction = "other"
    for array in (attribution.scores, attribution.masks, attribution.votes):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_results_survive_json_and_pickle(loans):
    model, X = loans
    explainer = whycert.TreeExplainer(model)
    for result in (
        explainer.reasons(X[:30]),
        explainer.reason(X[:1], budget=0),
        small_attribution(),
        *other_results(),
    ):
        stored = json.loads(json.dumps(result.to_dict(), allow_nan=False))
        assert type(result).from_dict(stored) == result == pickle.loads(pickle.dumps(result))
        assert hash(type(result).from_dict(stored)) == hash(result)


def test_format_1_keeps_opening():
    saved = json.loads(Path(__file__).with_name("format_1.json").read_text())
    assert whycert.Reasons.from_dict(saved["reasons"]) == dose_reason()
    assert whycert.Attribution.from_dict(saved["attribution"]) == small_attribution()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"kind": "x"}, "not a stored"),
        ({"features": 3}, "damaged"),
    ],
)
def test_other_stored_results_are_refused(change, message):
    for result in (dose_reason()[0], small_attribution()):
        with pytest.raises(whycert.InputError, match=message):
            type(result).from_dict(result.to_dict() | change)


def test_a_number_too_large_for_a_float_is_damage():
    saved = other_results()[0].to_dict()
    saved["rule"]["hints"] = {"dose": [None, 10**400]}
    with pytest.raises(whycert.InputError, match="damaged"):
        whycert.Reason.from_dict(saved)


def test_a_stored_rule_must_name_the_models_features():
    saved = other_results()[0].to_dict()
    assert saved["rule"]["conditions"] == [
        {
            "feature": "dose",
            "bounds": [None, 5],
            "categories": [],
            "excluded": [],
            "missing": False,
            "unseen": None,
        }
    ]
    saved["rule"]["conditions"][0]["feature"] = "other"
    with pytest.raises(whycert.InputError, match="damaged"):
        whycert.Reason.from_dict(saved)


def test_users_text_stays_text():
    reasons = dose_reason(HOSTILE, (HOSTILE, "high"))
    for result in (
        reasons,
        reasons[0],
        small_attribution([HOSTILE, "b", "c"]),
        *other_results(HOSTILE, HOSTILE),
    ):
        assert r"<img src=x onerror=alert(1)>\x1b[2J\n\u202e" in str(result)
        assert not {"\x1b", "\u202e"} & set(str(result) + result._repr_html_())
        assert "<img" not in result._repr_html_()
        assert "&lt;img" in result._repr_html_()


def test_every_kind_of_format_1_keeps_opening_whole():
    lines = Path(__file__).with_name("format_1.jsonl").read_text().splitlines()
    assert len(lines) == 10
    for saved in map(json.loads, lines):
        result = getattr(whycert, saved["kind"].capitalize()).from_dict(saved)
        assert saved.items() <= result.to_dict().items()
        assert str(result)
