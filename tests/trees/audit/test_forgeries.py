"""Each kind of claim is confirmed when true, and refuted when forged, on seeded small models."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier, StackingClassifier, VotingClassifier
from support.libraries import forest, lightgbm, xgboost
from support.recourse_cases import real_case
from support.twin_recourse import random_options

import whycert
from whycert.checker.__main__ import main
from whycert.trees.audit import shapley
from whycert.trees.factors.shapley import Shapley
from whycert.trees.model.forest import Forest
from whycert.trees.results.constraints import Constraint
from whycert.trees.search.proving import driver

SEEDS = range(8)


def forged_reasons(explainer, row):
    yield True, "complete", (every := explainer.alternatives(row, limit=99))
    yield True, "smallest", (least := explainer.reason(row, smallest=True))
    if least.features:
        short = replace(least, features=least.features[1:], flips=(), smallest=None)
        yield False, "sufficient", short
    for reason in every:
        if len(reason.features) > len(least.features):
            yield False, "smallest", replace(reason, smallest=True)
    if len(every) > 1:
        yield False, "complete", replace(every, items=every[1:])
        yield True, "more", replace(every, items=every[1:], complete=False)
    yield False, "more", replace(every, complete=False)

    yield True, "widest", (wide := explainer.reason(row, widen=True))
    rule = wide.widened
    yield False, "coverage", replace(wide, widened=replace(rule, covered=rule.covered + 1))
    for at, condition in enumerate(rule.conditions):
        own = row[explainer.domain.names.index(condition.feature)]
        low, high = condition.bounds or (own, own)
        for claim, changed in (
            ("widest", replace(condition, bounds=(low, own)) if own + 1 <= high < 5 else None),
            (
                "widest",
                replace(condition, missing=False) if condition.missing and own == own else None,
            ),
            ("rule", replace(condition, bounds=(low, math.inf)) if high < math.inf else None),
        ):
            if changed:
                conditions = (*rule.conditions[:at], changed, *rule.conditions[at + 1 :])
                other = replace(rule, conditions=conditions, covered=None, data_rows=None)
                yield False, claim, replace(wide, widened=other)

    yield True, "independent", (found := explainer.dependence(row, on="x0"))
    if found.flip:
        others = explainer.domain.names[1:]
        reason = replace(least, features=others, flips=(), smallest=None)
        claimed = replace(found, reason=reason, flip=(), within_data=False)
        yield False, "independent", claimed
        unseen = () if found.outside_data else ("x0",)
        yield False, "seen", replace(found, outside_data=unseen, within_data=not unseen)


def forged_counts(explainer, row):
    yield True, "short", (rule := explainer.short_rule(row))
    yield False, "short", replace(rule, covered=rule.covered + 1)
    if rule.agreeing < rule.covered:
        yield False, "short", replace(rule, proved=True)
    if len(set(explainer.predict(explainer._models.reference.data))) > 1:
        yield True, "factors", (found := explainer.factors(row, top=1))
        yield False, "shares", replace(found, alone=found.alone + 0.01)
        table = explainer._models.reference.data[::-2]
        if len(set(explainer.predict(table))) > 1:
            own = explainer.factors(row, top=1, against=table)
            assert "needs its reference rows" in explainer.verify(own).detail
            for result, status in (
                (own, "confirmed"),
                (replace(own, score=own.score + 1), "refuted"),
            ):
                assert explainer.verify(result, against=table).status == status
        if any(found.shapley_values):
            doubled = tuple(2 * value for value in found.shapley_values)
            yield False, "scores", replace(found, shapley_values=doubled)
        if found.reversible:
            yield False, "factors", replace(found, reversible=False, flip=(), outside_data=())


def forged_recourse(case, row, target, random):
    explainer, options = case.explainer, random_options(random, case.twin, row)
    yield True, "nearest", (found := explainer.counterfactual(row, target, **options))
    if found.distance:
        nothing = {"distance": None, "new_values": (), "new_prediction": None}
        yield (
            False,
            "impossible",
            replace(found, status="impossible", lower_bound=math.inf, **nothing),
        )
        for is_true, factor in ((True, 1 - 1e-9), (False, 1 + 1e-9)):
            bound = found.distance * factor
            yield is_true, "bound", replace(found, status="unknown", lower_bound=bound, **nothing)
        weights = {next(iter(found.changes)): 100}
        other = explainer.counterfactual(row, target, **options | {"weights": weights})
        distance = found.metric.distance(row, np.array(list(other.row.values())))
        if distance > found.distance * (1 + 1e-8):
            claimed = replace(other, metric=found.metric, distance=distance, lower_bound=distance)
            yield False, "nearest", claimed

    for limit in (
        Constraint("step", ("x0",), (1e9, 1)),
        Constraint("up_to", ("x0",), (1, 0)),
        Constraint("immutable", ("x0", "x1")),
    ):
        spare = explainer.verify(replace(found, constraints=(limit,)))
        assert (spare.status, "to spare" in spare.detail) == ("refuted", True)

    norm, missing = random.choice(["l0", "l1", "l2", "linf"]), bool(random.integers(2))
    yield True, "radius", (radius := explainer.radius(row, norm=str(norm), missing=missing))
    if 0 < radius.radius < math.inf:
        unknown = replace(
            radius.nearest, status="unknown", distance=None, new_values=(), lower_bound=0.0
        )
        yield False, "radius", replace(radius, radius=radius.upper_bound * 1.001, nearest=unknown)
        yield False, "radius", replace(radius, radius=radius.radius / 2)

    yield True, "advice", (advice := explainer.advice(row, target, mutable=["x0"]))
    if advice.obstacles and not advice.plans:
        yield False, "obstacles", replace(advice, obstacles=advice.obstacles[1:])
        if advice.obstacles != advice.constraints:
            yield False, "obstacles", replace(advice, obstacles=advice.constraints)
    if advice.plans:
        beyond = (*advice.constraints, Constraint("margin", (), (advice.plans[0].prediction, 1e9)))
        hidden = {"constraints": beyond, "obstacles": (), "obstacles_proved": False}
        yield False, "impossible", replace(advice, status="impossible", plans=(), **hidden)
    for plan in advice.plans:
        steps = tuple(replace(step, far=step.old) for step in plan.steps)
        yield False, "ranges", replace(advice, plans=(replace(plan, steps=steps),))
    advice = explainer.advice(row, target, immutable=[])
    if advice.plans and advice.plans[-1].distance > advice.plans[0].distance * (1 + 1e-8):
        yield False, "cheapest", replace(advice, plans=advice.plans[-1:])


def test_true_claims_are_confirmed_and_forged_ones_refuted():
    forgeries = Counter()
    for seed in SEEDS:
        case = real_case(seed)
        for row, target, random in case.questions(seed, 3):
            claims = [
                *forged_reasons(case.explainer, row),
                *forged_counts(case.explainer, row),
                *forged_recourse(case, row, target, random),
            ]
            for is_true, claim, result in claims:
                verdict = case.explainer.verify(result.to_dict())
                wanted = ["confirmed"] if is_true else ["refuted"]
                # A narrowed bound may be too like a rounded one to refute.
                wanted += ["not settled"] * (claim == "widest" and not is_true)
                assert verdict.status in wanted, (seed, claim, verdict)
                assert "well-formed" not in verdict.detail
                forgeries[claim] += verdict.status == "refuted"
    assert len(+forgeries) == 20, forgeries


def small_blend(kind):
    members = [("forest", forest()), ("booster", lightgbm())]
    grown = [(f"tree {at}", ExtraTreesClassifier(2, random_state=at)) for at in range(2)]
    return {
        "folds": CalibratedClassifierCV(xgboost(), cv=3),
        "isotonic": CalibratedClassifierCV(lightgbm(), cv=2, method="isotonic"),
        "tied votes": VotingClassifier(grown, voting="soft"),
        "stack": StackingClassifier(members, cv=2),
    }[kind]


@pytest.mark.parametrize("kind", ["folds", "isotonic", "tied votes", "stack"])
def test_a_blends_claims_are_confirmed_just_when_brute_force_agrees(kind, tmp_path):
    random, refuted = np.random.default_rng(0), Counter()
    X = random.integers(0, 6, (150, 3)).astype(float)
    model = small_blend(kind).fit(X, X.sum(axis=1) + random.normal(0, 2, 150) > 7)
    if kind == "stack":  # One member counts against the label.
        model.final_estimator_.coef_[:], model.final_estimator_.intercept_[:] = [[7, -3]], -2
    threshold = [0.35, 0.6] if kind == "folds" else None
    explainer = whycert.TreeExplainer(model, data=X, threshold=threshold)
    every = np.indices((6, 6, 6)).reshape(3, -1).T.astype(float)
    labels = model.predict(every)
    if threshold:
        labels = np.digitize(model.predict_proba(every)[:, 1], threshold)
    for at in random.choice(len(every), 3):
        row, found = every[at], explainer.counterfactual(every[at], scale=None)
        least = abs(every - row).sum(axis=1)[labels != labels[at]].min()
        nothing = {"status": "unknown", "distance": None, "new_values": (), "new_prediction": None}
        for is_true, claim, result in (
            *forged_reasons(explainer, row),
            (True, "nearest", found),
            (True, "bound", replace(found, lower_bound=least, **nothing)),
            (False, "bound", replace(found, lower_bound=least + 1e-9, **nothing)),
        ):
            verdict = explainer.verify(result.to_dict(), proofs=tmp_path)
            wanted = (
                ["confirmed"] if is_true else ["refuted", *["not settled"] * (claim == "widest")]
            )
            assert verdict.status in wanted, (claim, verdict)
            refuted[claim] += verdict.status == "refuted"
    assert {"sufficient", "bound"} <= set(+refuted)
    assert main([str(tmp_path), "--show"]) == 0


def test_a_search_with_an_unsound_bound_is_caught(monkeypatch):
    """Both searches are told that rounding takes margin away, so they refute too much."""
    rounding = Forest._rounding
    monkeypatch.setattr(Forest, "_rounding", lambda *given: (rounding(*given)[0], -(2**23)))
    planted = real_case(2)
    rows = planted.twin.data[:20]
    results = [*planted.explainer.reasons(rows), *planted.explainer.counterfactuals(rows)]
    verdicts = [planted.explainer.verify(result).status for result in results]
    monkeypatch.undo()

    sound = real_case(2).explainer
    for found, right, status in zip(
        results[20:], sound.counterfactuals(rows), verdicts[20:], strict=True
    ):
        assert (status == "confirmed") == (found.distance == pytest.approx(right.distance))
    for reason, status in zip(results[:20], verdicts, strict=False):
        others = [name for name in reason.domain.names if name not in reason.features]
        is_enough = not others or sound.dependence(reason.row, on=others).status == "independent"
        assert (status == "confirmed") == is_enough
    assert "refuted" in verdicts[:20]
    assert "refuted" in verdicts[20:]


def test_a_fault_in_the_shapley_values_is_caught_or_else_not_ruled_out(monkeypatch):
    case, of = real_case(2), Shapley.of
    assert "too slow" not in case.explainer.verify(case.explainer.factors(case.twin.data[0])).detail
    monkeypatch.setattr(Shapley, "of", lambda *given: 1.001 * of(*given))
    found = case.explainer.factors(case.twin.data[0])
    assert "its score for" in case.explainer.verify(found).detail
    monkeypatch.setattr(shapley, "_MOST_STEPS", 0)
    assert "too slow to recount apart" in case.explainer.verify(found).detail


def test_a_rules_hints_save_proofs_and_decide_nothing(tmp_path):
    random, titles = np.random.default_rng(0), set()
    X = random.random((600, 3))
    model = ExtraTreesClassifier(20, max_depth=6, random_state=0).fit(X, X.sum(axis=1) > 1.5)
    explainer = whycert.TreeExplainer(model, data=X)
    for reason in explainer.reasons(X[:4], widen=True):
        (name,) = explainer.verify(reason.to_dict(), proofs=tmp_path).proofs
        titles.add(str(np.load(tmp_path / name)["claim"]))
        rule, first = reason.widened, reason.widened.conditions[0]
        own = reason.row[first.feature]
        endless = tuple((name, (-math.inf, math.inf)) for name, _ in rule.hints)
        verdict = explainer.verify(replace(reason, widened=replace(rule, hints=endless)))
        assert verdict.status != "refuted"
        for bounds in ((own, own), (-math.inf, math.inf)):
            conditions = replace(first, bounds=bounds), *rule.conditions[1:]
            forged = replace(rule, conditions=conditions, covered=None)
            assert explainer.verify(replace(reason, widened=forged)).status != "confirmed"
    assert "the unrounded rule is enough" in titles


def test_a_proof_search_that_closes_every_box_is_not_believed(monkeypatch):
    case = real_case(2)
    reason = case.explainer.reason(case.twin.data[0])
    forged = replace(reason, features=(), flips=())
    minimise = driver.minimise
    monkeypatch.setattr(driver, "minimise", lambda *given: (-1.0, minimise(*given)[1]))
    assert case.explainer.verify(forged, budget=10**6).status != "confirmed"
