"""Checking stored results again: true ones are confirmed, and no false one is."""

import copy
import json
import math

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.libraries import catboost, fitted, forest, lightgbm, xgboost
from support.reason_cases import pigeonhole_forest
from support.steps import by_kind, one_hot
from support.through_library import applicants, numbers

import whycert


def stored(result):
    return json.loads(json.dumps(result.to_dict()))


@pytest.fixture(scope="module", params=[(forest(), 3), (xgboost(), 2), (lightgbm(), 3)])
def explained(request):
    last, labels = request.param
    X, y = applicants(labels, missing=True)
    X = X.assign(reference="A1", owner=X["loan size"] > 1)
    columns = by_kind(StandardScaler(), one_hot(), sparse_threshold=1 if labels == 2 else 0)
    columns.transformers.append(("owner", "passthrough", ["owner"]))
    model = fitted(make_pipeline(columns, last), X, y)
    return whycert.TreeExplainer(model, data=X), whycert.TreeExplainer(model), X


def test_true_results_are_wholly_confirmed(explained):
    explainer, bare, X = explained
    X = X[:5].assign(job=[*X.job[:4], "pilot"])
    limits = {
        "immutable": ["grade"],
        "increase_only": ["income"],
        "bounds": {"loan size": (0.5, 3)},
    }
    results = [
        *explainer.reasons(X),
        *explainer.reasons(X, widen=True),
        *explainer.reasons(X, budget=0, widen=True),
        *explainer.reasons(X, smallest=True, avoid=["job"]),
        *(explainer.alternatives(X[:1], limit=limit) for limit in (1, 50)),
        *explainer.dependences(X, on=["job", "grade"]),
        *explainer.counterfactuals(X, **limits),
        *explainer.counterfactuals(X, target=1, steps={"income": 0.1}, max_changes=2),
        *explainer.counterfactuals(X, mutable=["loan size"], norm="l2"),
        *explainer.counterfactuals(X, budget=300, norm="l0", weights={"job": 0.3}),
        *explainer.factors_table(X, top=2),
        *explainer.factors_table(X[:2], against="borderline", codes={"work": ["job", "grade"]}),
        *explainer.short_rules(X),
        *explainer.radii(X, norm="linf"),
        *explainer.radii(X, missing=True),
        *explainer.advice_table(X, **limits),
        *explainer.advice_table(X, target=0, mutable=["job", "income"], fill=["income"]),
        *explainer.advice_table(X, mutable=["owner"]),
    ]
    for result in results:
        verdict = explainer.verify(stored(result))
        assert (verdict.status, verdict.caveats) == ("confirmed", ()), (result, verdict)
    assert bare.verify(results[0]).status == "confirmed"
    assert "assumes that 'loan size'" in str(bare.verify(results[0]))
    assert str(bare.verify(results[5])).startswith("Not settled: how many rows the rule covers")


def without_a_feature(saved):
    name = saved["features"].pop()
    del saved["witnesses"][name], saved["witness_predictions"][name]
    if saved["rule"]:
        saved["rule"]["conditions"] = [
            c for c in saved["rule"]["conditions"] if c["feature"] != name
        ]
        saved["rule"]["unproved"] = []


def with_a_wider_rule(saved):
    condition = saved["rule"]["conditions"][0]
    condition["categories"] += condition["excluded"]
    condition |= {"excluded": [], "bounds": condition["bounds"] and [None, None], "missing": True}
    saved["domain"][[f["name"] for f in saved["domain"]].index(condition["feature"])]["missing"] = (
        True
    )


def with_a_narrow_domain(saved):
    saved["domain"][0] |= {"low": -2.0, "high": 5.0}


TAMPERINGS = [
    without_a_feature,
    with_a_wider_rule,
    with_a_narrow_domain,
    lambda saved: saved["domain"][1]["categories"].pop(),
    lambda saved: saved["domain"][0].update(name="wage"),
    lambda saved: saved.update(prediction=(saved["prediction"] + 1) % 2),
    lambda saved: saved.update(prediction="approved"),
    lambda saved: saved.update(minimal=False),
    lambda saved: saved.update(model_fingerprint="0" * 64),
    lambda saved: saved["witnesses"].popitem(),
    lambda saved: saved["witnesses"].update({saved["features"][0]: saved["row"]}),
    lambda saved: saved["witness_predictions"].update({saved["features"][0]: saved["prediction"]}),
    lambda saved: saved["row"].update(income="much"),
    lambda saved: saved["row"].update(income=1e300),
    lambda saved: saved.update(row=None),
    lambda saved: saved.pop("domain"),
]


@pytest.mark.parametrize("tamper", TAMPERINGS)
def test_a_tampered_reason_is_refuted(explained, tamper):
    explainer, _, X = explained
    for reason in explainer.reasons(X[:4], widen=True):
        tamper(saved := stored(reason))
        assert explainer.verify(saved).status == "refuted"


def test_a_reason_that_is_not_enough_is_refuted_with_a_row(explained):
    explainer, bare, X = explained
    without_a_feature(saved := stored(explainer.reason(X[:1])))
    assert "is not enough: the model predicts" in bare.verify(saved).detail
    saved = stored(explainer.reason(X.dropna()[:1]))
    saved["domain"][0]["missing"] = False
    assert "narrower than the data's" in explainer.verify(saved).detail


def test_tampered_recourse_is_refuted(explained):
    explainer, _, X = explained
    found = stored(next(c for c in explainer.counterfactuals(X[:9], mutable=["income"]) if c.row))
    advice = next(a for a in explainer.advice_table(X[:9], mutable=["income"]) if a.plans)
    frozen = {"kind": "immutable", "features": ["income"], "values": []}
    for changes in (
        {"distance": found["distance"] / 2, "lower_bound": 0},
        {"lower_bound": found["distance"] * 2},
        {"row": found["original"], "distance": 0, "lower_bound": 0},
        {"constraints": [*found["constraints"], frozen]},
        {"target": found["prediction"]},
        {
            "status": "impossible",
            "row": None,
            "distance": None,
            "lower_bound": None,
            "new_prediction": None,
        },
    ):
        assert explainer.verify(found | changes).status == "refuted"
    saved = copy.deepcopy(stored(advice))
    saved["plans"][0]["ranges"]["income"] = sorted(advice.plans[0].changes["income"])
    assert "plan 1 is not enough" in explainer.verify(saved).detail


def test_another_model_or_threshold_is_refuted():
    X, y = numbers()
    model = fitted(catboost(), X, y)
    reason = whycert.TreeExplainer(model, threshold=0.4).reason(X[:1])
    assert whycert.TreeExplainer(model, threshold=0.4).verify(reason).status == "confirmed"
    for other in (whycert.TreeExplainer(model), whycert.TreeExplainer(fitted(forest(), X, y))):
        assert "another model" in other.verify(reason).detail


@pytest.mark.parametrize(
    "convert",
    [
        csr_matrix,
        lambda rows: rows.astype("f4"),
        lambda rows: rows.astype({"income": "f4", "grade": "i1"}),
    ],
)
def test_the_form_of_the_rows_is_recovered(convert):
    X, y = numbers()
    model = fitted(make_pipeline(StandardScaler(with_mean=False), xgboost()), convert(X), y)
    reason = whycert.TreeExplainer(model, data=convert(X)).reason(convert(X[:1]))
    assert whycert.TreeExplainer(model).verify(stored(reason)).status == "confirmed"


def test_running_out_of_work_is_neither_of_the_other_two():
    rows = np.zeros((1, 15))
    explainer = whycert.TreeExplainer(pigeonhole_forest(14), data=rows)
    saved = stored(explainer.reason(rows, budget=0)) | {
        "features": [],
        "unproved": [],
        "minimal": True,
    }
    verdict = explainer.verify(saved, budget=5_000_000)
    assert str(verdict) == "Not settled: that the reason is enough: the budget ran out."


@pytest.mark.parametrize(
    "options",
    [
        {"result": {"kind": "attribution"}},
        {"result": 3},
        {"timeout": math.nan},
        {"budget": -1},
        {"proofs": 3},
        {"proofs": __file__},
    ],
)
def test_what_cannot_be_verified_is_an_error(explained, options):
    explainer, _, X = explained
    with pytest.raises(whycert.InputError):
        explainer.verify(**{"result": explainer.reason(X[:1])} | options)
