"""`verify` confirms stored checks, and refutes each kind of false one."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from support.libraries import fitted, forest, lightgbm, xgboost

from whycert import TreeExplainer

LOW = {"income": (None, 20), "home": ["rent"]}


@pytest.fixture(scope="module")
def case():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"income": random.integers(1, 9, 300) * 10.0, "sex": random.integers(2, size=300)}
    )
    X["home"] = pd.Categorical(random.choice(["own", "rent"], 300))
    y = X.income / 30 + X.sex / 2 + (X.home == "own") + random.normal(size=300) / 3 > 2.3
    model = fitted(xgboost(enable_categorical=True), X, y)
    ours, other = TreeExplainer(model, data=X), TreeExplainer(fitted(lightgbm(), X, y), data=X)
    results = {
        "fails": ours.check_influence("sex"),
        "holds": ours.check_influence("sex", where=LOW),
        "limit": ours.check_influence(["sex", "home"], at_most=9),
        "unknown": ours.check_rule(0, where=LOW, budget=0),
        "falls": ours.check_monotone("income", increasing=False),
        "rises": ours.check_monotone("sex"),
        "rule": ours.check_rule(0, where=LOW),
        "broken rule": ours.check_rule(0),
        "agreement": ours.check_agreement(other, where=LOW),
        "range": ours.score_range(LOW),
    }
    return (
        model,
        ours,
        other,
        {name: json.loads(json.dumps(r.to_dict())) for name, r in results.items()},
    )


def test_every_kind_is_confirmed(case):
    _, ours, other, saved = case
    assert [saved[name]["status"] for name in ("holds", "rule", "agreement")] == ["holds"] * 3
    for name, own in saved.items():
        assert ours.verify(own, other=other).status == "confirmed", name


def test_what_is_not_at_hand_leaves_it_unsettled(case):
    model, ours, _, saved = case
    assert "other model" in ours.verify(saved["agreement"]).detail
    assert ours.verify(saved["agreement"], other=ours).status == "not settled"
    assert ours.verify(saved["holds"], budget=0).status == "not settled"
    assert "needs the data" in TreeExplainer(model).verify(saved["fails"]).detail


def _as_holding(saved):
    saved.update(status="holds", curve=[], count=None)
    saved["examples"] = {k: v for k, v in saved["examples"].items() if k == "worst_example"}


def _as_no_worse_than_equal_rows(saved):
    _as_holding(saved)
    own = saved["examples"]["worst_example"]
    own.update(
        {key: own[key][:1] * 2 for key in ("rows", "predictions", "scores", "probabilities")}
    )
    saved.update(worst=0.0, bound=0.0)


def _as_holding_with(**fields):
    def edit(saved):
        _as_holding(saved)
        saved["claim"].update(fields)

    return edit


def _condition(at, **fields):
    return lambda saved: saved["claim"]["conditions"][at].update(fields)


def _rise_as_fall(saved):
    saved.update(status="unknown", curve=[], count=None)
    saved["examples"] = {"worst_example": saved["examples"]["worst_example"]}
    saved["claim"]["increasing"] = True


def _narrowed_range(saved):
    saved["examples"]["greatest_example"] = saved["examples"]["least_example"]
    saved.update(greatest=saved["least"], upper_bound=saved["least"])


@pytest.mark.parametrize(
    ("name", "edit", "detail"),
    [
        ("fails", _as_holding, "breaks the claim"),
        ("broken rule", _as_holding, "breaks the claim"),
        ("falls", _as_holding, "above the claim's limit"),
        ("falls", _as_no_worse_than_equal_rows, "bound is false"),
        ("range", _narrowed_range, "bound is false"),
        ("agreement", lambda s: s["claim"].update(conditions=[]), "bound is false"),
        ("rule", lambda s: s["claim"].update(label=1), "breaks the claim"),
        ("rule", lambda s: s["claim"]["conditions"][1].update(excluded=[]), "list its categories"),
        ("broken rule", _as_holding_with(at_most=9), "cannot have this 'at_most'"),
        ("broken rule", _as_holding_with(features=["sex"]), "cannot have this 'features'"),
        ("agreement", _as_holding_with(features=["home"]), "cannot have this 'features'"),
        ("rises", _as_holding_with(order=[1, 0]), "has no categories"),
        ("rule", _condition(0, missing=True), "be missing, and its domain does not"),
        ("rule", _condition(0, categories=[90]), "has no categories"),
        ("rule", _condition(1, bounds=[0, 9]), "list its categories"),
        ("rule", lambda s: s["domain"][2].update(unseen="boat"), "domain"),
        ("falls", _rise_as_fall, "goes the other way"),
        ("holds", lambda s: s.update(status="fails"), "status and example"),
        ("fails", lambda s: s.update(worst=s["worst"] / 2), "worst rows"),
        ("fails", lambda s: s["claim"].update(at_most=99), "keeps the claim"),
        ("fails", lambda s: s["count"].update(broken=1), "count is wrong"),
        ("fails", lambda s: s["curve"][0].__setitem__(1, 7.0), "curve"),
        ("fails", lambda s: s["examples"]["example"]["scores"].reverse(), "real model"),
        ("fails", lambda s: s["examples"]["example"]["rows"][1].update(income=1.0), "real model"),
        ("broken rule", lambda s: s["examples"]["example"].update(changed=["sex"]), "row it cites"),
        ("falls", lambda s: s["examples"]["example"]["rows"].reverse(), "out of order"),
    ],
)
def test_a_false_result_is_refuted(case, name, edit, detail):
    _, ours, other, saved = case
    edit(own := copy.deepcopy(saved[name]))
    verdict = ours.verify(own, other=other)
    assert (verdict.status, detail in verdict.detail) == ("refuted", True), verdict


def test_names_that_the_model_lacks_are_an_assumption_and_cannot_be_swapped():
    X = np.array([[0.0, 0.0], [1.0, 0.0]] * 10)
    ours = TreeExplainer(fitted(forest(), X, X[:, 0]))
    saved = json.dumps(ours.check_influence("x1").to_dict())
    assert ours.verify(json.loads(saved)).caveats == ()
    renamed = ours.verify(json.loads(saved.replace('"x1"', '"sex"')))
    assert renamed.caveats == ("It assumes that the model's unnamed columns are 'x0', 'sex'.",)
    swapped = saved.replace('"x1"', '"?"').replace('"x0"', '"x1"').replace('"?"', '"x0"')
    assert ours.verify(json.loads(swapped)).status == "refuted"
