import csv
import json
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import whycert
from whycert.trees.results.caveats import Caveat, CaveatCounter

CLEAN = pd.DataFrame({"income": [20, 84, 70], "home": ["own", "rent", "own"]})
TYPOS = CLEAN.assign(home=["<owned>", "rent", "<owned>"])
CALLS = {
    "reason": lambda e, X: e.reason(X[:1]),
    "reasons": lambda e, X: e.reasons(X, widen=True),
    "alternatives": lambda e, X: e.alternatives(X[:1]),
    "dependent": lambda e, X: e.dependence(X[2:], on="home"),
    "independent": lambda e, X: e.dependence(X[:1], on="home"),
    "dependences": lambda e, X: e.dependences(X, on="income"),
    "importance": lambda e, X: e.importance(X),
    "counterfactual": lambda e, X: e.counterfactual(X[:1]),
    "counterfactuals": lambda e, X: e.counterfactuals(X),
    "radius": lambda e, X: e.radius(X[:1]),
    "radii": lambda e, X: e.radii(X),
    "advice": lambda e, X: e.advice(X[:1], 1, mutable=["income"]),
    "advice_table": lambda e, X: e.advice_table(X, mutable=["income", "home"]),
}


@pytest.fixture(scope="module")
def lender():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"income": random.integers(10, 100, 200), "home": random.choice(["own", "rent"], 200)}
    )
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["home"]), remainder="passthrough"
    )
    y = (X.income > 50) & (X.home == "own")
    return make_pipeline(steps, DecisionTreeClassifier(random_state=0)).fit(X, y * 1), X


def views(result):
    saved = json.dumps(result.to_dict())
    frame = [result.to_frame().to_csv()] if hasattr(result, "to_frame") else []
    return [str(result), result._repr_html_(), *frame], saved


@pytest.mark.parametrize("call", CALLS)
def test_every_view_of_every_result_names_an_unseen_category(lender, call):
    explainer = whycert.TreeExplainer(lender[0], data=lender[1])
    result = CALLS[call](explainer, TYPOS)
    assert [(own.kind, own.cells) for own in result.caveats] == [("unseen", (("home", "<owned>"),))]
    (text, page, *frame), saved = views(result)
    assert all("treats that: home = <owned>." in view for view in (text, *frame))
    assert text.count("Unseen in training") == page.count("treats that: home = &lt;owned&gt;.") == 1
    assert '"caveats": [{"kind": "unseen", "cells": [["home", "<owned>"]]' in saved
    assert type(result).from_dict(json.loads(saved)).caveats == result.caveats

    shown, saved = views(CALLS[call](explainer, CLEAN))
    assert not any("Unseen" in view or "caveats" in view for view in (*shown, saved))


@pytest.mark.parametrize("call", CALLS)
def test_every_view_says_when_labels_are_only_positions(lender, call):
    X = lender[1].assign(home=(lender[1].home == "own") * 1)
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1)
    booster = model.fit(X, np.where(X.income * X.home > 50, 1, 2)).booster_
    result = CALLS[call](whycert.TreeExplainer(booster, data=X), X[:3])
    shown, saved = views(result)
    assert all("Labels are positions" in view for view in shown)
    assert "Labels are positions" in str(type(result).from_dict(json.loads(saved)))
    assert not CALLS[call](whycert.TreeExplainer(model, data=X), X[:3]).caveats


def test_a_result_stored_without_caveats_still_names_its_unseen_category(lender):
    explainer = whycert.TreeExplainer(lender[0], data=lender[1])
    saved = explainer.counterfactual(TYPOS[:1]).to_dict()
    del saved["caveats"]
    assert "home = <owned>" in str(whycert.Counterfactual.from_dict(saved))
    assert explainer.verify(saved).status == "confirmed"


def test_importance_counts_only_the_rows_that_it_scores(lender):
    explainer = whycert.TreeExplainer(lender[0], data=lender[1])
    reasons = list(explainer.reasons(pd.concat([TYPOS[:1], TYPOS[:1], CLEAN[2:]])))
    assert [caveat.rows for caveat in explainer.importance(reasons).caveats] == [2]
    assert not explainer.importance(reasons, target=1).caveats


def test_merged_caveats_stay_short_and_ignore_the_order_of_rows():
    each = [Caveat("unseen", (("id", f"n{at:02}"),)) for at in range(30)]
    (merged,) = CaveatCounter(each).merged()
    assert CaveatCounter(each[::-1]).merged() == (merged,)
    assert str(merged).startswith("Unseen in training in 30 rows,")
    assert str(merged).endswith("id = n07 and 22 more.")
    assert CaveatCounter([merged, each[0]]).merged() == (replace(merged, rows=31),)


@pytest.mark.parametrize("out", [None, "out.csv", "out.html"])
@pytest.mark.parametrize(
    "words", [["reasons"], ["importance"], ["advice", "--mutable=income", "--target=1"]]
)
def test_the_command_counts_rows_with_an_unseen_category(cli, lender, words, out):
    skops.io.dump(lender[0], "model.skops")
    lender[1].to_csv("train.csv", index=False)
    TYPOS.to_csv("rows.csv", index=False)
    given = ["model.skops", "rows.csv", "--data", "train.csv", *["--out", out] * bool(out)]
    done = cli(*words, *given)
    summary = (done.err if out else done.out).splitlines()[-1]
    assert "Unseen in training in 2 rows" in summary
    assert summary.endswith("home = <owned>.")
    if out == "out.csv":
        first = next(csv.DictReader(Path(out).read_text().splitlines()))
        assert "home = <owned>" in first["caveats"]
    elif out:
        assert "Unseen in training" in Path(out).read_text()
