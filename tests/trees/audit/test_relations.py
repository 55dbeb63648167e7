"""Results under limits between features or models are confirmed, and refuted when forged."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support.recourse_cases import real_case
from support.twin_limits import world

import whycert
from whycert.trees.results.constraints import Constraint

NO_ROW = {"distance": None, "new_values": (), "new_prediction": None}
LIMITS = [
    {"linear": ["x0 + 2 * x1 <= 8"]},
    {"linear": ["x0 - x1 == 1"]},
    {"implies": [{"if": {"x0": (2, 4)}, "then": {"x1": (None, 1)}}]},
]


def test_a_limit_between_features_counts_for_rows_ranges_and_bounds():
    refuted = Counter()
    for seed in range(3):
        case = real_case(seed)
        explainer, steps = case.explainer, {"x0": 1, "x1": 1}
        for (row, target, _), limits in zip(case.questions(seed, 3), LIMITS, strict=True):
            bound, free = (
                explainer.counterfactual(row, target, steps=steps, **own) for own in (limits, {})
            )
            advice = explainer.advice(row, target, mutable=["x0", "x1"], steps=steps, **limits)
            for result in (bound, advice):
                assert (verdict := explainer.verify(result)).status == "confirmed", (seed, verdict)
            if free.lower_bound < bound.lower_bound * (1 - 1e-8):
                for forged in (
                    replace(bound, constraints=free.constraints),
                    replace(free, constraints=bound.constraints),
                ):
                    assert explainer.verify(forged).status == "refuted"
                    refuted[next(iter(limits))] += 1
    assert len(refuted) == 2


@pytest.mark.parametrize(("seed", "derived"), [(0, True), (1, False), (2, True)])
def test_claims_under_any_limits_are_confirmed_just_when_brute_force_agrees(seed, derived):
    own, random, seen = world(seed, derived), np.random.default_rng(seed), Counter()
    free = {"either_way": True, "bounds": {"a": (0, 7), "b": (1, 7), "c": (0, 5)}}

    def status(result):
        verdict = own.explainer.verify(result.to_dict(), also=own.others, plausible=own.detector)
        assert "well-formed" not in verdict.detail
        seen[verdict.status] += 1
        return verdict.status

    for number, at in enumerate(random.choice(len(own.rows), 2 + 2 * (seed == 1))):
        name = ("also", "plausible")[number % 2]
        options = own.random_options(random) | {name: (own.others, own.detector)[number % 2]}
        row, without = own.rows.iloc[[at]], options | {name: None}
        found = own.explainer.counterfactual(row, **options)
        assert status(found) == "confirmed", options
        fits, distances = own.solutions(at, None, options), own.distances(at, options)
        if 0 < (least := distances[fits].min(initial=math.inf)) < math.inf:
            beyond = replace(found, status="unknown", lower_bound=least * (1 + 1e-9), **NO_ROW)
            assert status(beyond) == "refuted", options
        loose = own.explainer.counterfactual(row, **without)
        if loose.lower_bound < found.lower_bound * (1 - 1e-8):
            assert status(replace(loose, constraints=found.constraints)) == "refuted"
            assert status(replace(found, constraints=loose.constraints)) == "refuted"

        advice = own.explainer.advice(row, **options | {"margin": 0}, **free)
        assert status(advice) == "confirmed", options
        fits = own.solutions(at, None, options | {"margin": 0})
        for plan in advice.plans[:1]:
            ends = {s.feature: 7 if s.new > s.old else 1 for s in plan.steps if s.feature in "ab"}
            steps = tuple(replace(s, far=ends.get(s.feature, s.far)) for s in plan.steps)
            wide, inside = replace(plan, steps=steps), np.ones(len(fits), bool)
            for feature in ("a", "b", "c", "kind"):
                span = wide.ranges.get(feature, [wide.row[feature]] * 2)
                inside &= own.rows[feature].between(*span)
            if not fits[inside].all():
                assert status(replace(advice, plans=(wide,))) != "confirmed"
    assert seen["refuted"]


def test_a_model_that_a_result_does_not_store_must_be_the_same_one():
    own = world(1, False)
    explainer, row = own.explainer, own.rows[:1]
    found = explainer.counterfactual(row, also=own.others)
    assert explainer.verify(found, also=own.others[::-1]).status == "confirmed"
    assert "needs further model 2" in explainer.verify(found, also=own.others[0]).detail
    assert str(explainer.verify(found, also="no model")).startswith("Not settled")
    assert explainer.verify(replace(found, distance=found.distance * 2)).status == "refuted"
    found = explainer.counterfactual(row, plausible=own.detector)
    for detector in (None, world(0, False).detector):
        assert "needs its isolation forest" in explainer.verify(found, plausible=detector).detail
    found = explainer.counterfactual(row, plausible=0.2, seed=3)
    assert explainer.verify(found).status == "confirmed"
    other = whycert.TreeExplainer(own.model, data=own.data[::-1])
    assert str(other.verify(found)).startswith("Not settled")


def test_a_verdict_names_what_was_passed_and_the_result_was_not_made_with():
    own = world(0, True)
    explainer, row = own.explainer, own.rows[:1]
    plain = whycert.TreeExplainer(own.model, data=own.data).counterfactual(row, also=own.others[0])
    verdict = explainer.verify(plain, also=own.others, plausible=own.detector)
    assert (verdict.status, *verdict.caveats) == (
        "confirmed",
        "It was not made with the formula given for 'ratio', 'mix'.",
        "It was not made with further model 2 of those given.",
        "It was not made with the isolation forest given.",
    )
    given = {"also": own.others, "plausible": own.detector}
    assert explainer.verify(explainer.counterfactual(row, **given), **given).caveats == ()


def test_a_stored_limit_must_be_what_it_prints_as():
    X = pd.DataFrame({"loan": [10.0, 20, 30, 40, 40], "income": [20.0, 80, 40, 100, 200]})
    X["lti"], X["grade"] = X.loan / X.income, [1, 2, 1, 1, 2]
    graded = make_column_transformer((OneHotEncoder(), ["grade"]))
    by_grade = make_pipeline(graded, DecisionTreeClassifier()).fit(X, X.grade)
    model = DecisionTreeClassifier().fit(X.assign(loan=0, income=0, grade=0), 1 * (X.lti < 0.3))
    explainer = whycert.TreeExplainer(model, data=X, derived={"lti": "loan / income"})
    found = explainer.counterfactual(X[3:4], mutable=["loan"])
    assert explainer.verify(found).status == "confirmed"

    def impossible(result, limit):
        others = [c for c in result.constraints if c.features[:1] != limit.features[:1]]
        limits = (*others, limit)
        return replace(
            result, status="impossible", lower_bound=math.inf, constraints=limits, **NO_ROW
        )

    for text, status in (("loan / income + 9", "refuted"), ("0.4 + 0 * loan * income", "not")):
        forged = impossible(found, Constraint("derived", ("lti", "loan", "income"), (text,)))
        assert (verdict := explainer.verify(forged)).status.startswith(status)
        assert "formula" in verdict.detail
    for kind in ("data_range", "usual_range"):
        forged = impossible(found, Constraint(kind, ("loan",), (39.0, 40.0)))
        assert "this data gives 'loan' another" in explainer.verify(forged).detail
        assert "ranges that it took from data" in str(whycert.TreeExplainer(model).verify(forged))
    for label in (1, "1"):
        limits = (*found.constraints, Constraint("margin", (), (label, 50.0)))
        assert explainer.verify(replace(found, constraints=limits)).status == "refuted"

    explainer = whycert.TreeExplainer(by_grade, data=X)
    for kind, values in (("allowed", ("2",)), ("trend", ("among", "2"))):
        forged = impossible(explainer.counterfactual(X[:1]), Constraint(kind, ("grade",), values))
        assert "no category" in explainer.verify(forged).detail


def test_factors_against_a_table_are_not_refuted_with_or_without_the_data():
    X = pd.DataFrame({"a": [0.0, 0, 9, 9], "b": [0.0, 9, 0, 9]})
    model = DecisionTreeClassifier().fit(X, (X.a > 5) & (X.b > 5))
    explainers = [whycert.TreeExplainer(model, data=data) for data in (X, None)]
    table = pd.DataFrame({"a": [8.0], "b": [1.0]})
    found = explainers[1].factors(X[3:], top=1, against=table)
    for value, outside, statuses in (
        (0.0, (), ["confirmed", "not settled"]),  # as it is made with the data
        (0.0, ("b",), ["confirmed", "confirmed"]),  # and without
        (2.0, (), ["refuted", "not settled"]),
    ):
        own = replace(found, flip=(("b", value),), outside_data=outside)
        assert [each.verify(own, against=table).status for each in explainers] == statuses


@pytest.mark.parametrize("norm", ["l1", "l2"])
@pytest.mark.parametrize("limit", ["derived", "linear"])
def test_arithmetic_on_continuous_numbers_is_settled_near_the_true_distance(limit, norm):
    """The nearest row lies on the line loan = slope * income, so its distance is known."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"loan": random.uniform(1, 50, 300), "income": random.uniform(10, 200, 300)})
    row, options = {"loan": 30.0, "income": 60.0}, {"norm": norm, "scale": None}
    if limit == "derived":
        X["lti"], row["lti"] = X.loan / X.income, 0.5
        model = DecisionTreeClassifier().fit(X, X.lti < 0.3)
        explainer = whycert.TreeExplainer(model, data=X, derived={"lti": "loan / income"})
        slope = model.tree_.threshold[0]
    else:
        model = DecisionTreeClassifier().fit(X, X.loan < 29)
        explainer, slope = whycert.TreeExplainer(model, data=X), 0.3
        options["linear"] = ["loan <= 0.3 * income"]
    found = explainer.counterfactual(row, **options)
    assert explainer.verify(found).status == "confirmed"
    least = (30 - 60 * slope) / (1 if norm == "l1" else math.hypot(1, slope))
    for status, factor in (("confirmed", 1 - 2e-4), ("refuted", 1 + 2e-4)):
        claim = replace(found, status="unknown", lower_bound=least * factor, **NO_ROW)
        assert explainer.verify(claim).status == status
    if limit == "derived":
        moved = tuple((name, new * (1 - 1e-3 * (name == "lti"))) for name, new in found.new_values)
        assert "follows from" in explainer.verify(replace(found, new_values=moved)).detail
