"""Counterfactuals and advice for blends, against every row as the library itself decides it."""

import numpy as np
import pytest
from support.blends import (
    BLENDS,
    EVERY,
    X,
    explainer_of,
    labels_of,
    model_of,
    place_of,
    scores_of,
)

import whycert


def declined(name, count=2):
    return X[model_of(name).predict(X) == 0][:count]


def assert_nearest(explainer, rows, allowed, target=1, **options):
    """`allowed` flags the rows of EVERY that will do, given each one's changes."""
    for at, found in enumerate(explainer.counterfactuals(rows, target, scale=None, **options)):
        sizes = (EVERY - rows.iloc[at]).abs()
        kept = np.asarray(allowed(sizes))
        assert found.status == ("optimal" if kept.any() else "impossible")
        if kept.any():
            assert found.distance == sizes[kept].sum(axis=1).min()
            assert kept[place_of(found.row)]


@pytest.mark.parametrize("name", BLENDS)
def test_the_nearest_row_with_a_margin_or_a_probability(name):
    explainer, rows = explainer_of(name), declined(name)
    approved, lead = labels_of(name) == 1, scores_of(name) - 0.5 * (name != "stack")
    sure = model_of(name).predict_proba(EVERY)[:, 1] >= 0.75
    assert_nearest(explainer, rows, lambda _: approved)
    assert_nearest(explainer, rows, lambda _: lead >= 0.21, margin=0.21)
    assert_nearest(explainer, rows, lambda _: sure, probability=0.75)
    assert_nearest(explainer, rows, lambda _: lead >= 9, margin=9)
    others = X[model_of(name).predict(X) == 1][:2]
    assert_nearest(explainer, others, lambda _: lead <= -0.21, target=0, margin=0.21)


def test_limits_between_features():
    explainer, rows = explainer_of("calibrated"), declined("calibrated", 3)
    approved = labels_of("calibrated") == 1
    for options, allowed in [
        ({"max_changes": 1}, lambda sizes: (sizes > 0).sum(axis=1) <= 1),
        ({"linear": ["income + loan <= 5"]}, lambda _: EVERY.income + EVERY.loan <= 5),
        ({"up_to": {"income": 1}}, lambda sizes: sizes.income <= 1),
        (
            {"implies": [{"if": {"loan": (0, 3)}, "then": {"age": (5, 5)}}]},
            lambda _: (EVERY.loan > 3) | (EVERY.age == 5),
        ),
    ]:
        assert_nearest(explainer, rows, lambda sizes, own=allowed: approved & own(sizes), **options)


def test_a_derived_column():
    rows, every = (table.assign(spare=table.income - table.loan) for table in (X, EVERY))
    model = type(model_of("calibrated"))(model_of("calibrated").estimator, cv=2)
    model.fit(rows, model_of("stack").predict(X))
    explainer = whycert.TreeExplainer(model, data=rows, derived={"spare": "income - loan"})
    approved = (model.predict(every) == 1) & every.spare.between(*rows.spare.agg(["min", "max"]))
    for _, row in rows[model.predict(rows) == 0][:2].iterrows():
        found = explainer.counterfactual(row, 1, scale=None)
        assert found.status == "optimal"
        assert found.distance == (EVERY - row[X.columns]).abs().sum(axis=1)[approved].min()


@pytest.mark.parametrize(
    ("name", "others"), [("plain", ["calibrated"]), ("isotonic", ["plain", "stack", "tied votes"])]
)
def test_further_models(name, others):
    agreed = np.all([labels_of(each) == 1 for each in (name, *others)], axis=0)
    also = [*map(model_of, others)]
    assert_nearest(explainer_of(name), declined(name, 4), lambda _: agreed, also=also)


def test_a_middle_band_with_a_margin():
    explainer, scores = explainer_of("calibrated", (0.3, 0.7)), scores_of("calibrated")
    inside = (scores >= 0.45) & (scores < 0.55)
    assert_nearest(explainer, X[explainer.predict(X) != 1][:4], lambda _: inside, margin=0.15)


@pytest.mark.parametrize("name", BLENDS)
def test_every_row_in_a_plans_ranges_has_the_margin(name):
    lead = scores_of(name) - 0.5 * (name != "stack")
    for advice in explainer_of(name).advice_table(declined(name), 1, mutable=["income", "loan"]):
        (margin,) = (each.values[1] for each in advice.constraints if each.kind == "margin")
        assert advice.status == "optimal"
        assert "income" in advice.letter() or "loan" in advice.letter()
        for plan in advice.plans:
            ends = {key: (own, own) for key, own in plan.row.items()} | plan.ranges
            inside = np.all([EVERY[key].between(*sorted(ends[key])) for key in ends], axis=0)
            assert lead[inside].min() >= margin > 0


def test_the_obstacle_to_a_plan_is_named():
    labels, explainer = labels_of("calibrated"), explainer_of("calibrated")
    row = {"income": 0, "loan": 6, "age": 3, "debts": 2}
    assert not labels[(EVERY.income <= 1) & (EVERY.loan == 6)].any()
    advice = explainer.advice(row, 1, mutable=["income"], up_to={"income": 1}, margin=False)
    assert advice.status == "impossible"
    assert advice.obstacles_proved
    assert advice.obstacles


def test_a_probability_that_the_cut_off_implies_is_refused():
    with pytest.raises(whycert.InputError, match=r"already gives it 0\.7 or more"):
        explainer_of("stack", 0.3).counterfactual(X[:1], 0, probability=0.6)
