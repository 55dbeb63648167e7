"""Limits between features and between models, against brute force; and their bad input."""

import json
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from support.twin_limits import FORMULAS, fitted, world

import whycert
from whycert.features.formulas import parse_formula

WORLDS = [(seed, derived) for seed in range(4) for derived in (False, True)]


def questions(own, seed, count):
    random = np.random.default_rng(seed)
    for at in random.choice(len(own.rows), count):
        others = [label for label in np.unique(own.labels) if label != own.labels[at]]
        yield at, random.choice(np.array([None, *others], object)), own.random_options(random)


def stored_again(result):
    return type(result).from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False)))


@pytest.mark.parametrize(("seed", "derived"), WORLDS)
def test_counterfactuals_equal_brute_force(seed, derived):
    own, seen = world(seed, derived), Counter()
    for at, target, options in questions(own, seed, 16):
        found = own.explainer.counterfactual(own.rows.iloc[[at]], target, **options)
        fits, distances = own.solutions(at, target, options), own.distances(at, options)
        assert found.status == ("optimal" if fits.any() else "impossible"), options
        if fits.any():
            assert fits[own.position(found.row)]
            assert found.distance == pytest.approx(distances[fits].min(), rel=1e-9)
        assert stored_again(found) == found
        assert str(found)
        seen[found.status] += 1
    assert seen["optimal"] > 5


@pytest.mark.parametrize(("seed", "derived"), WORLDS)
def test_plans_ranges_and_obstacles_equal_brute_force(seed, derived):
    own = world(seed, derived)
    free = {"either_way": True, "bounds": {"a": (0, 7), "b": (1, 7), "c": (0, 5)}}
    for at, target, options in questions(own, 100 + seed, 6):
        options = {"margin": 0} | options
        advice = own.explainer.advice(own.rows.iloc[[at]], target, **options, **free)
        assert stored_again(advice) == advice
        fits, bare = (own.solutions(at, target, options | m) for m in ({}, {"margin": 0}))
        assert advice.narrow == (bare.any() and not fits.any())
        assert advice.status == ("optimal" if bare.any() else "impossible")
        assert bool(advice.obstacles) != fits.any()
        if advice.narrow:  # It keeps a smaller margin, or none.
            kept = [each.values[1] for each in advice.constraints if each.kind == "margin"]
            bare = own.solutions(at, target, options | {"margin": max(kept, default=0)})
        fits = fits if fits.any() else bare
        if advice.plans:
            cheapest = own.distances(at, options)[fits].min()
            assert advice.plans[0].distance == pytest.approx(cheapest, rel=1e-9)
        for plan in advice.plans:
            assert fits[own.position(plan.row)]
            assert not plan.changes.keys() & FORMULAS.keys()
            inside = np.ones(len(own.rows), bool)
            for name in ("a", "b", "c", "kind"):
                inside &= own.rows[name].between(*plan.ranges.get(name, [plan.row[name]] * 2))
            assert fits[inside].all()
            assert (own.labels[inside] == plan.prediction).all()


@pytest.fixture(scope="module")
def loans():
    """Approves a loan of under 0.3 of the income. Both vary continuously."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"loan": random.uniform(1, 50, 600), "income": random.uniform(10, 200, 600)})
    X["lti"] = X.loan / X.income
    return DecisionTreeClassifier(random_state=0).fit(X, X.lti < 0.3), X


ROW = {"loan": 30.0, "income": 60.0, "lti": 0.5}


def test_a_derived_column_follows_its_sources_and_the_letter_names_only_those(loans):
    model, X = loans
    plain = whycert.TreeExplainer(model, data=X)
    assert plain.advice(ROW, True, mutable=["loan"]).status == "impossible"
    explainer = whycert.TreeExplainer(model, data=X, derived={"lti": "loan / income"})
    advice = explainer.advice(ROW, True, mutable=["loan"], margin=0)
    assert (advice.status, advice.plans[0].row) == ("optimal", ROW | {"loan": 18, "lti": 0.3})
    assert "lti" not in str(advice)
    assert advice.plans[0].ranges["loan"][0] < 3
    for result in (explainer.reason(ROW), explainer.radius(ROW)):
        assert "treated as free here, whatever their formulas say: lti = loan / income" in str(
            result
        )


def test_arithmetic_on_continuous_numbers_claims_no_more_than_it_proved(loans):
    model, X = loans
    explainer = whycert.TreeExplainer(model, data=X, derived={"lti": "loan / income"})
    cut = model.tree_.threshold[0]
    found = explainer.counterfactual(ROW, True, scale=None)
    assert found.status == "feasible"
    assert found.lower_bound <= 30 - 60 * cut + 1e-5
    assert found.distance == pytest.approx(30 - 60 * cut, rel=2e-3)
    assert found.lower_bound > 0.95 * found.distance
    assert found.row["lti"] == found.row["loan"] / found.row["income"]

    # Only a sliver of loans is allowed and approved. It may be missed, but never ruled out.
    sliver = {"mutable": ["loan"], "linear": [f"loan >= {60 * cut - 1e-4}"]}
    assert explainer.counterfactual(ROW, True, **sliver).status != "impossible"
    beyond = {"mutable": ["loan"], "linear": [f"loan >= {60 * cut + 1}"]}
    assert explainer.counterfactual(ROW, True, **beyond).status == "impossible"


def test_a_formula_without_a_value_allows_no_row():
    X = pd.DataFrame({"a": [1.0, 2, 3, 4] * 3, "b": np.repeat([0.0, 1, 2], 4)})
    X["r"] = X.a / X.b.replace(0, np.nan)
    model = DecisionTreeClassifier(random_state=0).fit(X, X.b == 0)
    explainer = whycert.TreeExplainer(model, data=X, derived={"r": "a / b"})
    assert explainer.counterfactual({"a": 2, "b": 1, "r": 2}).status == "impossible"
    found = explainer.counterfactual({"a": 2, "b": 0, "r": math.nan})
    assert (found.status, found.row) == ("optimal", {"a": 2, "b": 1, "r": 2})


@pytest.mark.parametrize(
    "text",
    [
        "loan * income - abs(lti) / (income + 1)",
        "-loan ** 2 + max(income, lti) ** -1 + lti ** 3",
        "round(exp(loan), 1) * min(log(income), sqrt(`lti`)) + floor(loan) ** 0.5",
    ],
)
def test_interval_arithmetic_bounds_every_value(loans, text):
    formula = parse_formula("It", text, whycert.TreeExplainer(loans[0]).domain)
    random = np.random.default_rng(0)
    lows, points, highs = np.sort(random.uniform(-1, 4, (3, 3, 5000)), axis=0)
    (low, high), values = formula.over(lows, highs), formula.at(points)
    is_known = ~np.isnan(low)
    assert is_known.sum() > 500
    assert ((low <= values) & (values <= high))[is_known].all()


@pytest.mark.parametrize(
    ("derived", "message"),
    [
        ({"lti": "loan /"}, "formula of 'lti' is 'loan /', but it does not parse"),
        ({"lti": "open('f').read()"}, "may hold only columns"),
        ({"lti": "loan.real"}, "may hold only columns"),
        ({"lti": "9 ** 9 ** 9"}, "from -100 to 100"),
        ({"lti": "-" * 900 + "loan"}, "nest at most"),
        ({"lti": "log(loan, 2)"}, "log takes 1"),
        ({"lti": "loan / wage"}, "has no 'wage'"),
        ({"lti": 3}, "must be a text"),
        ({"lti": "3"}, "reads no column"),
        ({"ltv": "loan"}, "derived names 'ltv'"),
        ({"lti": "loan / income", "loan": "lti * income"}, "loop: .*lti"),
        ({"lti": "income / loan"}, "formula of 'lti' disagrees with 600 of the rows"),
        ({"lti": "log(-loan)"}, "no value for any row"),
        (["lti"], "must map"),
    ],
)
def test_a_bad_formula_is_named(loans, derived, message):
    with pytest.raises(whycert.InputError, match=message):
        whycert.TreeExplainer(loans[0], data=loans[1], derived=derived)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mutable": ["ratio"]}, "'ratio' is derived"),
        ({"immutable": ["ratio"]}, "'ratio' is derived"),
        ({"bounds": {"ratio": (0, 1)}}, "Take it out of bounds"),
        ({"fill": ["a"]}, "both derived and fill"),
        ({"method": "muc"}, "cannot obey 'derived'"),
        ({"linear": ["ratio <= 1"]}, "which is derived"),
        ({"linear": ["a / b <= 1"]}, "is not linear"),
        ({"linear": ["a < 1"]}, "by <=, >= or =="),
        ({"linear": ["a - a <= 1"]}, "needs a feature"),
        ({"linear": ["kind <= 1"]}, "no number from 'kind'"),
        ({"implies": ["if a then b"]}, "Write each entry of implies"),
        ({"implies": [({"kind": "w"}, {"a": 1})]}, "must list some of 'x', 'y', 'z'"),
        ({"implies": {"if": {"a": [1, 2, 3]}, "then": {"b": 1}}}, "must be a range"),
        ({"up_to": {"a": "20"}}, "a percentage such as"),
        ({"up_to": {"a": -1}}, "above 0"),
        ({"up_to": {"kind": 1}}, "is for numbers"),
        ({"margin": -1}, "margin must be 0 or more"),
        ({"plausible": 0.9}, "at most 0.5"),
        ({"plausible": IsolationForest()}, "fitted IsolationForest"),
        ({"plausible": IsolationForest(n_estimators=1).fit([[0], [1]])}, "other columns"),
        ({"also": ["model.skops"]}, "Model 1 of also"),
        ({"scale": "sd"}, "Unknown scale"),
        ({"probability": 0.5}, "probability=0.5 would do nothing"),
    ],
)
def test_a_bad_limit_is_named(options, message):
    own = world(0, True)
    with pytest.raises(whycert.InputError, match=message):
        own.explainer.counterfactual(own.rows[:1], **options)


def test_a_row_that_disagrees_with_a_formula_is_refused():
    own = world(0, True)
    with pytest.raises(whycert.InputError, match=r"'ratio'.*it is 9, but 'a / b' gives 0"):
        own.explainer.counterfactual(own.rows[:1].assign(ratio=9.0))


def test_a_further_model_must_have_the_same_features_and_labels():
    own = world(0, False)
    X, y = own.data, own.labels[own.data.index]
    for other, message in [
        (fitted(0, X, y + 1), "Model 2 of also has the labels 1, 2, but"),
        (fitted(0, X.drop(columns="c"), y), "Model 2 of also .*different features.* 'c'"),
        (fitted(0, X.assign(d=1), y), "Model 2 of also .*'d'"),
        (fitted(0, X[X.kind != "z"], y[X.kind != "z"]), "Model 2 of also .*'z'"),
    ]:
        with pytest.raises(whycert.InputError, match=message):
            own.explainer.counterfactual(X[:1], also=[own.others[0], other])


def test_a_further_model_may_order_its_columns_and_cut_off_in_its_own_way():
    own = world(0, False)
    other = fitted(1, own.data.iloc[:, ::-1], own.labels[own.data.index])
    strict = whycert.TreeExplainer(other, threshold=0.6)
    fits = (own.labels == 1) & (other.predict_proba(own.rows)[:, 1] >= 0.6)
    table = own.explainer.counterfactuals(own.rows[::100], 1, also=strict, n_jobs=2)
    for at, found in zip(own.rows.index[::100], table, strict=True):
        nearest = own.distances(at, {"scale": "range", "norm": "l1"})[fits].min()
        assert (found.status, found.distance) == ("optimal", pytest.approx(nearest))


LINE = pd.DataFrame({"a": np.arange(1.0, 41)})


@pytest.mark.parametrize("can_be_pickled", [True, False])
def test_a_further_model_that_is_fitted_again_is_copied_again(can_be_pickled):
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(LINE, LINE.a > 10), data=LINE)
    other = DecisionTreeClassifier()
    other.note = None if can_be_pickled else lambda: None
    for cut in (12, 15, 12):
        other.fit(LINE, LINE.a > cut)
        assert explainer.counterfactual({"a": 5}, also=[other]).row == {"a": cut + 1}


def test_an_isolation_forest_that_is_fitted_again_is_copied_again():
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(LINE, LINE.a > 10), data=LINE)
    detector = IsolationForest(n_estimators=5, random_state=0)
    for start in (15, 25, 15):
        detector.fit(LINE).fit(LINE[start : start + 12])
        inliers = LINE.a[(detector.predict(LINE) == 1) & (LINE.a > 10)]
        assert explainer.counterfactual({"a": 5}, plausible=detector).row == {"a": inliers.min()}


def test_a_plan_keeps_to_the_numbers_that_a_further_model_takes():
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(LINE, LINE.a < 9), data=LINE)
    other = make_pipeline(FunctionTransformer(np.log), DecisionTreeClassifier())
    limits = {"also": [other.fit(LINE, LINE.a < 5)], "mutable": ["a"], "steps": {"a": 1}}
    advice = explainer.advice({"a": 20}, True, bounds={"a": (-9, 40)}, **limits)
    assert advice.plans[0].ranges == {"a": (1, 4)}
    stuck = explainer.advice({"a": 20}, True, bounds={"a": (-9, 0)}, **limits)
    assert stuck.status == "impossible"


def test_a_further_model_may_be_a_blend():
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(LINE, LINE.a > 10), data=LINE)
    blend = CalibratedClassifierCV(DecisionTreeClassifier(), cv=2).fit(LINE, LINE.a % 16 > 12)
    found = explainer.counterfactual({"a": 5}, also=[blend])
    agreed = LINE.a[(LINE.a > 10) & blend.predict(LINE)]
    assert found.row == ({"a": agreed.min()} if len(agreed) else None)
    assert explainer.verify(found, also=[blend]).status == "confirmed"


@pytest.mark.parametrize("formula", ["c{0}" + " + 0" * 95, "c{0} + c{0} + c{0}"])
def test_formulas_that_grow_through_each_other_are_refused(formula):
    X = pd.DataFrame({f"c{at}": [0.0, 1.0] for at in range(30)})
    derived = {f"c{at + 1}": formula.format(at) for at in range(29)}
    with pytest.raises(whycert.InputError, match="written out"):
        whycert.TreeExplainer(DecisionTreeClassifier().fit(X, [0, 1]), derived=derived)


def test_a_fitted_isolation_forest_keeps_a_row_among_the_data():
    random = np.random.default_rng(0)
    size = random.uniform(0, 100, 2000)
    X = pd.DataFrame({"a": size, "b": size + random.normal(0, 2, 2000)}).round()
    X.loc[::50, "b"] = np.nan
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(X, X.a > 80), data=X)
    row = {"a": 20, "b": 20}
    assert explainer.counterfactual(row).row["b"] == 20
    found = explainer.counterfactual(row, plausible=0.2)
    assert (found.status, found.row["b"] > 50) == ("optimal", True)
    stuck = explainer.advice(row, mutable=["a"], up_to={"a": 80}, plausible=0.2)
    assert [each.kind for each in stuck.obstacles] == ["plausible"]


def test_a_probability_that_the_threshold_implies_is_refused(loans):
    model = RandomForestClassifier(20, random_state=0).fit(loans[1], loans[1].lti < 0.3)
    explainer = whycert.TreeExplainer(model, data=loans[1], threshold=0.3)
    with pytest.raises(whycert.InputError, match=r"gets False already gives it 0.7 or more"):
        explainer.counterfactual(ROW, False, probability=0.6)
    assert explainer.counterfactual(ROW, True, probability=0.4).status == "optimal"
