"""Sentences and verdicts at the edges of their scope, each against the real model."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from skops.io import dump
from support.commands import records
from support.libraries import fitted, lightgbm, xgboost

import whycert


def explained(X, y):
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    return model, whycert.TreeExplainer(model, data=X)


def stored(result):
    return json.loads(json.dumps(result.to_dict()))


def test_a_label_of_the_data_counts_even_if_the_encoder_lacks_it(cli):
    X = pd.DataFrame({"sex": list("FMX") * 4, "age": range(12)})
    encoder = OneHotEncoder(categories=[["F", "M"]], handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["sex"]), remainder="passthrough")
    model = make_pipeline(columns, DecisionTreeClassifier(random_state=0)).fit(X, X.sex != "X")
    explainer = whycert.TreeExplainer(model, data=X)
    assert explainer.dependence(X[:1], on=["sex"]).changes == {"sex": ("F", "X")}
    assert [reason.unseen for reason in explainer.reasons(X[1:3])] == [{}, {"sex": "X"}]

    dump(model, "model.skops")
    X.to_csv("a.csv")
    cli("reasons", "model.skops", "a.csv", "--data", "a.csv", "--out", "out.jsonl")
    assert whycert.Reason.from_dict(records("out.jsonl")[2]).unseen == {"sex": "X"}
    assert cli("verify", "model.skops", "out.jsonl").code == 0
    model[0].transformers_[0][1].handle_unknown = "error"
    with pytest.raises(whycert.InputError, match="no category 'X'"):
        whycert.TreeExplainer(model, data=X)


def test_a_radius_with_gaps_covers_those_that_the_data_lacks():
    X = pd.DataFrame({"income": [0.0, 50, 60, 70]})
    model, explainer = explained(X, [0, 1, 1, 1])
    assert model.predict(X[:1] * np.nan)[0] == 1
    assert explainer.radius(X[:1], scale=None, missing=True).radius <= 1
    assert "with no value missing" in str(explainer.radius(X[:1], scale=None))
    with pytest.raises(whycert.InputError, match="missing"):
        explainer.radius(X[:1], missing="no")


def test_a_bound_is_reachable_in_float32():
    X = pd.DataFrame({"share": np.arange(6, dtype=np.float32) / np.float32(10)})
    _, explainer = explained(X, X.share > 0.25)
    found = explainer.counterfactual(X[:1], bounds={"share": (0, 0.3)}, steps={"share": 0.1})
    assert (found.status, found.row["share"]) == ("optimal", np.float32(0.3))
    assert explainer.verify(found).status == "confirmed"


def test_a_rule_on_float32_data_holds_as_it_is_typed():
    X = pd.DataFrame({"share": np.repeat(np.float32([0.1, 0.2]), 50)})
    model = fitted(lightgbm(), X, X.share > 0.15)
    for reason in whycert.TreeExplainer(model, data=X).reasons(X[49:51], widen=True):
        (bound,) = (end for end in reason.rule.conditions[0].bounds if np.isfinite(end))
        assert model.predict(pd.DataFrame({"share": [bound]}))[0] == reason.prediction


def test_advice_reaches_a_whole_number_from_a_fraction():
    X = pd.DataFrame({"years": [0.5, 2.5, 4.5, 6.5, 8.5]})
    _, explainer = explained(X, X.years > 5)
    assert explainer.advice(X[1:2], mutable=["years"], whole=["years"]).plans[0].row == {"years": 6}


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [("trend", "pay", ("none",)), ("trend", "job", ("among",)), ("usual_rise", "pay", (1.0,))],
)
def test_advice_that_an_invented_limit_makes_impossible_is_not_confirmed(kind, name, values):
    X = pd.DataFrame({"pay": np.arange(100.0).repeat(2), "job": ["clerk", "judge"] * 100})
    columns = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(columns, DecisionTreeClassifier(random_state=0))
    model.fit(X, (X.pay > 45) | (X.job == "judge"))
    explainer = whycert.TreeExplainer(model, data=X)
    advice = explainer.advice({"pay": 20, "job": "clerk"}, True, mutable=[name])
    assert advice.plans
    assert (verdict := explainer.verify(stored(advice))).status == "confirmed"
    assert not verdict.caveats

    limits = [
        replace(own, values=values) if (own.kind, own.features) == (kind, (name,)) else own
        for own in advice.constraints
        if own.kind != "margin"
    ]
    nothing = {"status": "impossible", "plans": (), "obstacles": (), "obstacles_proved": False}
    forged = replace(advice, constraints=tuple(limits), **nothing)
    assert f"this data gives {name!r} another" in explainer.verify(forged).detail
    verdict = whycert.TreeExplainer(model).verify(forged)
    assert verdict.status == "confirmed"
    assert "and trends that it took from data" in str(verdict)


def test_a_filled_in_value_steps_from_the_median_of_the_data():
    X = pd.DataFrame({"income": [np.nan, np.nan, 10_300, 21_700, 33_100, 64_900, 75_300]})
    model, explainer = explained(X, X.income > 50_000)
    advice = explainer.advice(X[:1], mutable=["income"], fill=["income"])
    assert explainer.verify(advice).status == "confirmed"
    assert whycert.TreeExplainer(model).verify(advice).status == "not settled"


@pytest.mark.parametrize(
    ("limits", "fault"),
    [
        ({"probability": 0.9}, "has probability 0.75"),
        ({"bounds": {"a": (0, 14)}}, "breaks the limit"),
        ({"order": ["a <= b"]}, "may not exceed"),
    ],
)
def test_a_range_is_refuted_past_any_limit(limits, fault):
    X = pd.DataFrame({"a": np.repeat([0, 10, 20], 4), "b": 14})
    _, explainer = explained(X, [0] * 4 + [1] * 7 + [0])
    saved = stored(explainer.advice(X[:1], mutable=["a"], **limits))
    assert explainer.verify(saved).status == "confirmed"
    saved["plans"][0]["ranges"]["a"][1] = 20
    assert fault in explainer.verify(saved).detail


def test_nothing_is_confirmed_on_a_domain_other_than_the_one_that_it_shows():
    X = pd.DataFrame({"a": [0.0, 1, 50, 60, 70]})
    _, explainer = explained(X, X.a > 20)
    saved = stored(explainer.reason(X[:1], widen=True))
    saved["rule"]["conditions"][0]["missing"] = True
    assert explainer.verify(saved).status == "refuted"
    assert explainer.verify(saved | {"rule": {}}, timeout=10**400).status == "refuted"
    saved = stored(explainer.counterfactual(X[:1]))
    saved |= {
        "status": "impossible",
        **dict.fromkeys(("row", "distance", "lower_bound", "new_prediction")),
    }
    saved["domain"][0] |= {"low": 0.0, "high": 1.0, "whole": True}
    assert "narrower than the data's" in explainer.verify(saved).detail


def test_an_unreachable_margin_is_not_an_unreachable_label():
    X = pd.DataFrame({"a": np.repeat([0, 10], 4)})
    _, explainer = explained(X, [0] * 5 + [1] * 3)
    letter = explainer.advice(X[7:], target=1, mutable=["a"], probability=0.9).letter()
    assert "would make it 1 by the required margin" in letter


@pytest.mark.parametrize("target", [pd.NA, [1, [2]], {}])
def test_an_odd_target_is_named(target):
    X = pd.DataFrame({"a": [0, 1]})
    with pytest.raises(whycert.InputError, match="has no label"):
        explained(X, X.a)[1].counterfactual(X[:1], target)


def test_a_verdict_doubts_a_marker_even_if_the_caveat_was_deleted():
    X = pd.DataFrame({"visits": np.arange(200) % 10})
    model = xgboost(missing=0).fit(X, ((X.visits > 6) | (X.visits == 0)) * 1)
    unsure, told = (whycert.TreeExplainer(model.get_booster(), missing=m) for m in (None, np.nan))
    reason = unsure.reason(X[:1])
    assert reason.prediction != model.predict(X[:1])[0]
    for result in (reason, unsure.check_monotone("visits")):
        (doubt,) = (str(own) for own in result.caveats if own.kind == "marker")
        for saved in (stored(result), {k: v for k, v in stored(result).items() if k != "caveats"}):
            assert (verdict := unsure.verify(saved)).status == "confirmed"
            assert doubt in verdict.caveats
            assert doubt not in told.verify(saved).caveats


def test_a_verdict_on_a_blends_scores_says_that_they_leave_out_rounding():
    X = pd.DataFrame({"pay": np.arange(20.0)})
    trees = [(str(depth), DecisionTreeRegressor(max_depth=depth)) for depth in (1, 2)]
    explainer = whycert.TreeExplainer(VotingRegressor(trees).fit(X, X.pay), data=X)
    for result in (explainer.score_range(), explainer.check_monotone("pay")):
        verdict = explainer.verify({k: v for k, v in stored(result).items() if k != "caveats"})
        assert (verdict.status, *verdict.caveats) == ("confirmed", str(result.caveats[0]))
