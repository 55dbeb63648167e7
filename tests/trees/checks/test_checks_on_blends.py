"""Claims about blends, against every cell and pair of cells as the library itself scores them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support.blends import BLENDS, X, explainer_of, model_of

import whycert
from whycert.checker.files import check as check_proof

INSIDE = {"income": (3, 5), "loan": (2, 4), "age": (2, 4), "debts": (0, 2)}
# Every threshold is a whole number or a half, but for how each library rounds it.
STEPS = np.add.outer([0, 1], [0, 0.25, 0.5, 0.5 + 1e-8, 0.75]).ravel()
AXES = [np.append(low + STEPS, high) for low, high in INSIDE.values()]
CELLS = pd.MultiIndex.from_product(AXES).to_frame(index=False, name=list(INSIDE))


@cache
def decided(name):
    """The library's labels and raw scores."""
    model = model_of(name)
    scores = model.decision_function(CELLS) if name == "stack" else model.predict_proba(CELLS)[:, 1]
    return model.predict(CELLS), scores


def along(values, name):
    """Lines of values that differ only in one feature."""
    return np.moveaxis(values.reshape(*map(len, AXES)), list(INSIDE).index(name), -1)


def assert_worst(check, worst):
    assert check.worst == pytest.approx(worst, rel=0.011, abs=1e-6)
    assert worst - 1e-6 <= check.bound <= 2 * worst + 1e-6


@pytest.mark.parametrize("name", BLENDS[1:])
def test_influence(name):
    (labels, scores), model = decided(name), model_of(name)
    check = explainer_of(name).check_influence("debts", where=INSIDE)
    assert_worst(check, np.ptp(along(scores, "debts"), axis=-1).max())
    assert check.status == ("fails" if np.ptp(along(labels, "debts"), axis=-1).any() else "holds")
    rows = X[np.all([X[key].between(*ends) for key, ends in INSIDE.items()], axis=0)]
    others = [model.predict(rows.assign(debts=own)) for own in AXES[-1]]
    assert check.count.broken == np.ptp(others, axis=0).sum()


def test_influence_at_incomes_that_no_row_has():
    explainer, (labels, scores) = explainer_of("calibrated"), decided("calibrated")
    differs = np.ptp(along(labels, "debts"), axis=-1).any(axis=-1)[1::5]
    for status, (income, loan) in (
        ("fails", np.argwhere(differs)[0]),
        ("holds", np.argwhere(~differs)[0]),
    ):
        where = INSIDE | {"income": AXES[0][1::5][income], "loan": AXES[1][loan]}
        assert explainer.check_influence("debts", where=where).status == status
    worst = np.ptp(along(scores, "debts"), axis=-1).max()
    for limit, status in ((worst + 1e-6, "holds"), (worst - 1e-6, "fails")):
        assert explainer.check_influence("debts", at_most=limit, where=INSIDE).status == status


@pytest.mark.parametrize(
    ("name", "feature", "increasing", "status"),
    [
        ("monotone", "income", True, "holds"),
        ("monotone", "loan", False, "holds"),
        ("monotone", "age", True, "fails"),
        ("stack", "debts", False, "fails"),
    ],
)
def test_monotonicity(name, feature, increasing, status):
    lines = along(decided(name)[1], feature) * (1 if increasing else -1)
    check = explainer_of(name).check_monotone(feature, increasing=increasing, where=INSIDE)
    assert check.status == status
    assert_worst(check, (np.maximum.accumulate(lines, axis=-1) - lines).max())


@pytest.mark.parametrize("name", BLENDS)
def test_rules_and_ranges(name):
    explainer, (labels, scores) = explainer_of(name), decided(name)
    for low in (3, 5):
        status = explainer.check_rule(1, where=INSIDE | {"income": (low, 5), "loan": 2}).status
        holds = labels[(CELLS.income >= low) & (CELLS.loan == 2)].all()
        assert status == ("holds" if holds else "fails")
    found = explainer.score_range(where=INSIDE)
    assert found.lower_bound - 1e-6 <= scores.min() <= scores.max() <= found.upper_bound + 1e-6
    assert (found.least, found.greatest) == pytest.approx((scores.min(), scores.max()), rel=0.011)
    assert found.scale == ("margin" if name == "stack" else "probability")


@pytest.mark.parametrize("names", [("calibrated", "isotonic"), ("plain", "calibrated")])
def test_agreement(names):
    (first, second), (labels, scores) = (
        map(explainer_of, names),
        zip(*map(decided, names), strict=True),
    )
    check = first.check_agreement(second, where=INSIDE)
    assert check.status == "fails"
    assert_worst(check, np.abs(np.subtract(*scores)).max())
    assert np.equal(*labels)[(CELLS.income == 5) & (CELLS.loan == 2)].all()
    assert first.check_agreement(second, where=INSIDE | {"income": 5, "loan": 2}).status == "holds"


def test_a_claim_about_scores_says_that_it_leaves_out_rounding():
    explainer, where = explainer_of("monotone"), INSIDE | {"income": 5, "loan": 2}
    for found in (explainer.check_monotone("income"), explainer.score_range(where=where)):
        assert "only up to rounding" in str(type(found).from_dict(found.to_dict()))
    assert not explainer.check_rule(1, where=where).caveats
    assert not explainer_of("plain").check_monotone("income", where=INSIDE).caveats


def test_verify_takes_a_check_of_a_blend():
    explainer, where = explainer_of("monotone"), INSIDE | {"income": 5, "loan": 2}
    influence = explainer.check_influence("age", where=where)
    assert influence.status == "holds"
    for found in (influence, explainer.score_range(where=where)):
        assert (verdict := explainer.verify(found)).status == "confirmed", verdict
    wider = influence.to_dict()
    wider["claim"]["conditions"] = []
    assert explainer.verify(wider).status == "refuted"


@pytest.mark.parametrize("name", ["calibrated", "stack"])
def test_verify_bounds_a_change_member_by_member(name, tmp_path, monkeypatch):
    explainer, worst = (
        whycert.TreeExplainer(model_of(name)),
        np.ptp(along(decided(name)[1], "debts"), axis=-1).max(),
    )
    found = explainer.check_influence("debts", where=INSIDE, budget=1)
    assert found.worst < 0.99 * worst
    verdict = explainer.verify(replace(found, bound=4 * worst), proofs=tmp_path)
    assert verdict.status == "confirmed"
    assert {len(check_proof(tmp_path / own)[0].goals) for own in verdict.proofs} == {1}
    monkeypatch.setattr(
        "whycert.trees.audit.checks._MEMBER_WORK", 0
    )  # It then suggests too little.
    assert "bound is false" in explainer.verify(replace(found, bound=0.999 * worst)).detail
