"""Checks of real models and Pipelines, against every row of a grid put to the model itself."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support.libraries import WRAPPERS, catboost, fitted, forest, lightgbm, xgboost
from support.twin_checks import Grid, assert_as_twin

import whycert
from whycert import InputError, TreeExplainer
from whycert.trees.model import differences

HOMES = ["free", "own", "rent"]


def table(homes=HOMES, labels=2):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": random.choice([10.0, 20.0, 30.0, 40.0, np.nan], 300),
            "debt": random.choice([0.1, 0.2, 0.3], 300),
            "sex": random.random(300) < 0.5,
            "home": pd.Categorical(random.choice(homes, 300)),
        }
    )
    signal = X.income.fillna(22) / 10 - 5 * X.debt + X.sex / 2 + (X.home == "own")
    return X, pd.qcut(signal + random.normal(size=300), labels, labels=False).to_numpy()


def piped(model, unknown="ignore"):
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["income", "debt"]),
        (OneHotEncoder(handle_unknown=unknown), ["home"]),
        remainder="passthrough",
    )
    return make_pipeline(steps, model)


def every_row(explainers, homes=HOMES):
    """One value between each two thresholds of any of the models, and beyond both ends."""
    axes = {"sex": [False, True], "home": homes}
    for at, name in enumerate(["income", "debt"]):
        cuts = np.unique(
            np.hstack([e._models.reference.imported.forest.grid.cuts[at] for e in explainers])
        )
        axes[name] = [*cuts[np.abs(cuts) < 1e6], 1e3, *[np.nan] * (name == "income")]
    rows = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))
    return rows[["income", "debt", "sex", "home"]].astype({"home": "category"})


def twin_of(rows, *pairs):
    scores = [explainer.raw_score(rows).reshape(len(rows), -1) for _, explainer in pairs]
    return Grid(rows, [np.ravel(model.predict(rows)) for model, _ in pairs], scores)


def explained(model, X, y, **options):
    model = fitted(model, X, y, **options)
    return model, TreeExplainer(model, data=X)


MODELS = {
    "xgboost": lambda: xgboost(enable_categorical=True),
    "lightgbm": lightgbm,
    "forest in a Pipeline": lambda: piped(forest()),
    "catboost in a Pipeline": lambda: piped(catboost()),
    "calibrated": lambda: piped(WRAPPERS["fixed and calibrated"](forest())),
}


@pytest.mark.parametrize(
    ("name", "labels"),
    [*((name, 2) for name in MODELS), ("xgboost", 3), ("forest in a Pipeline", 3)],
)
def test_each_check_equals_the_real_model_on_every_row(name, labels):
    model, explainer = explained(MODELS[name](), *table(labels=labels))
    twin = twin_of(every_row([explainer]), (model, explainer))
    for features in (["sex"], ["income", "home"]):
        flips, changes = twin.influence(features)
        assert_as_twin(check := explainer.check_influence(features), flips, changes)
        if check.rows:
            first, second = model.predict(explainer.model_input(list(check.rows)))
            assert first != second
        limit = changes.max() * 1.001
        assert explainer.check_influence(features, at_most=limit).status == "holds"

    label = 0 if labels > 2 else None
    known = twin.within(twin.rows.income.notna())
    falls = known.falls("income", known.rows.income.to_numpy(), 1)
    assert_as_twin(explainer.check_monotone("income", label=label), falls > 0, falls)
    order = ["rent", "free", "own"]
    falls = twin.falls("home", twin.rows.home.map(order.index).to_numpy(int), 1)
    assert_as_twin(explainer.check_monotone("home", order=order, label=label), falls > 0, falls)

    part = twin.within(twin.rows.income.isna() & (twin.rows.home != "own") & ~twin.rows.sex)
    where = {"income": None, "home": ["free", "rent"], "sex": False}
    assert_as_twin(explainer.check_rule(0, where=where), part.labels[0] != 0)
    found, scores = explainer.score_range(where, label=label), part.scores[0][:, 0]
    assert found.lower_bound <= scores.min() <= found.least <= found.greatest
    assert found.greatest <= scores.max() <= found.upper_bound
    assert found.closed


@pytest.mark.parametrize("names", [("xgboost", "lightgbm"), ("forest in a Pipeline", "xgboost")])
def test_two_libraries_are_compared_on_every_row(names):
    X, y = table()
    pairs = [explained(MODELS[name](), X, y) for name in names]
    (first, ours), (second, theirs) = pairs
    differs, changes = twin_of(every_row([ours, theirs]), *pairs).disagreement()
    assert_as_twin(check := ours.check_agreement(theirs), differs, changes)
    assert check.count.broken == (first.predict(X) != second.predict(X)).sum()
    assert ("differ in scale" in str(check)) == (names[0] != "xgboost")


def test_a_category_that_one_model_never_saw_is_compared_or_named():
    (X, y), homes = table(), [*HOMES, "yacht"]
    wider = explained(piped(forest()), *table(homes))
    narrow = explained(piped(forest()), X, y)
    rows = every_row([narrow[1], wider[1]], homes)
    differs, changes = twin_of(rows[rows.home == "yacht"], narrow, wider).disagreement()
    assert_as_twin(narrow[1].check_agreement(wider[1], where={"home": "yacht"}), differs, changes)

    _, strict = explained(piped(forest(), unknown="error"), X, y)
    check = wider[1].check_agreement(strict)
    assert check.left_out == (("home", "yacht"),)
    assert "refuses it: home = yacht" in str(check)
    assert check.count.in_region == (table(homes)[0].home != "yacht").sum()


def test_columns_and_labels_are_matched_by_name():
    X, y = table()
    X = X[["debt", "sex"]]
    model = fitted(xgboost(), X, y)
    ours, swapped = (TreeExplainer(model, data=X, labels=list(own)) for own in ("ab", "ba"))
    assert ours.check_agreement(ours).bound == 0
    assert ours.check_agreement(swapped).count.broken == len(X)
    _, turned = explained(xgboost(), X[["sex", "debt"]], y)
    assert TreeExplainer(model, data=X).check_agreement(turned, at_most=1e-5).status == "holds"


def test_equal_trees_do_not_cancel_under_another_divisor():
    X, y = table()
    X = X[["debt", "sex"]]
    few, more = (explained(RandomForestClassifier(n, random_state=0), X, y) for n in (3, 4))
    rows = pd.DataFrame(
        itertools.product([0.1, 0.17, 0.2, 0.27, 0.3], [False, True]), columns=list(X)
    )
    assert_as_twin(few[1].check_agreement(more[1]), *twin_of(rows, few, more).disagreement())


@pytest.mark.parametrize(
    "model",
    [
        xgboost(n_estimators=30, monotone_constraints=(1, -1, 0)),
        lightgbm(n_estimators=30, monotone_constraints=[1, -1, 0]),
        lightgbm(
            n_estimators=30, monotone_constraints=[1, -1, 0], monotone_constraints_method="advanced"
        ),
    ],
)
def test_a_constrained_booster_is_proved_monotone(model):
    X, y = table()
    _, explainer = explained(model, X.drop(columns="home"), y)
    for check in (
        explainer.check_monotone("income"),
        explainer.check_monotone("debt", increasing=False),
    ):
        assert (check.status, check.worst, check.bound, check.rows) == ("holds", 0, 0, ())
    assert explainer.check_monotone("debt").status == "fails"


@pytest.fixture(scope="module")
def case():
    X, y = table()
    return (*explained(piped(GradientBoostingClassifier(n_estimators=30, random_state=0)), X, y), X)


def test_a_real_row_is_shown_first_and_counted(case):
    model, explainer, X = case
    check = explainer.check_influence("sex")
    flips = model.predict(X) != model.predict(X.assign(sex=~X.sex))
    assert (check.count.counted, check.count.broken) == (len(X), flips.sum())
    assert flips[check.example.data_row]
    np.testing.assert_equal(check.rows[0], X.iloc[check.example.data_row].to_dict())
    changes = model.decision_function(X) - model.decision_function(X.assign(sex=~X.sex))
    assert check.data_worst == np.abs(changes).max()
    assert len(str(check).splitlines()) == 5


def test_without_a_real_row_a_near_one_is_shown(case):
    model, _, X = case
    kept = X[model.predict(X) == 0]
    check = TreeExplainer(model, data=kept).check_rule(0)
    (row,), real = check.rows, kept.iloc[check.example.data_row]
    differing = {
        name for name in X if row[name] != real[name] and not pd.isna([row[name], real[name]]).all()
    }
    assert (check.status, check.count.broken) == ("fails", 0)
    assert differing == set(check.example.changed)
    assert 1 <= len(differing) <= 2


def test_both_ends_of_a_range_are_included_in_the_columns_precision():
    X = pd.DataFrame({"debt": np.float32([0.1, 0.2, 0.7, 0.9] * 5)})
    _, explainer = explained(forest(), X, [0, 0, 1, 1] * 5)
    assert explainer.check_rule(0, where={"debt": (0.1, 0.2)}).count.in_region == 10
    assert explainer.check_rule(1, where={"debt": (0.7, 0.7)}).count.in_region == 5
    (row,) = explainer.check_rule(0, where={"debt": (0.75, 0.76)}).rows
    assert 0.75 <= row["debt"] <= 0.76


def test_a_row_keeps_its_position_when_rows_with_infinities_are_left_out():
    X = pd.DataFrame({"ratio": np.append([np.inf] * 60, np.repeat([0, 0.25, 0.75, 1], 60))})
    model = fitted(HistGradientBoostingClassifier(max_iter=9), X, X.ratio.between(0.5, 1) * 1)
    explainer = TreeExplainer(model, data=X)
    check = explainer.check_rule(0)
    assert check.count.data_rows == 240
    assert check.rows == (X.iloc[check.example.data_row].to_dict(),)
    assert explainer.verify(check).status == "confirmed"


def test_a_proof_says_which_values_it_leaves_out():
    X = pd.DataFrame({"debt": [0.1, 0.2, 0.7, 0.9] * 25})
    explainer = TreeExplainer(fitted(xgboost(), X, [0, 0, 1, 1] * 25), data=X)
    for result in (explainer.check_monotone("debt"), explainer.score_range({"debt": (0, 1)})):
        assert "features may take any value that the model accepts, except missing" in str(result)


def test_a_spent_budget_leaves_true_bounds(case):
    _, explainer, _ = case
    full = explainer.check_influence("sex")
    check = explainer.check_influence("sex", at_most=full.bound, budget=0)
    assert (check.status, check.rows, check.closed) == ("unknown", (), False)
    assert check.worst <= full.bound < check.bound
    assert "Unknown" in str(check)
    assert "stand in" in str(check)


def test_results_are_stored_whole(case):
    _, explainer, _ = case
    where = {"debt": (None, 0.25), "home": ["own", "rent"]}
    for result in (
        explainer.check_influence("income", where=where),
        explainer.check_monotone("home"),
        explainer.check_rule(1),
        explainer.check_agreement(explainer, at_most=0.5),
        explainer.score_range(where),
    ):
        saved = json.loads(json.dumps(result.to_dict(), allow_nan=False))
        assert type(result).from_dict(saved) == result
        assert "<td>" in result._repr_html_()
    with pytest.raises(InputError, match="damaged"):
        whycert.Check.from_dict(explainer.check_rule(1).to_dict() | {"status": "proved"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.check_influence("gender"), "does not have: 'gender'"),
        (lambda e: e.check_influence([]), "features is empty"),
        (lambda e: e.check_influence("sex", at_most=-1), "at least 0"),
        (lambda e: e.check_influence("sex", at_most=math.nan), "must be a number"),
        (lambda e: e.check_influence("home", where={"home": "own"}), "no two values"),
        (lambda e: e.check_influence("sex", where={"sex": (0.5, 1)}), "no two values"),
        (lambda e: e.check_monotone("income", where={"income": None}), "no two values"),
        (lambda e: e.check_monotone("income", increasing="no"), "True or False"),
        (lambda e: e.check_monotone("income", order=[1, 2]), "is a number"),
        (lambda e: e.check_monotone("home", order=["own", "own"]), "each category once"),
        (lambda e: e.check_rule("yes"), "no label 'yes'"),
        (lambda e: e.check_rule(None), "label is needed"),
        (lambda e: e.check_rule(0, where={"wage": (1, 2)}), "does not have: 'wage'"),
        (lambda e: e.check_rule(0, where={"income": (2, 1)}), "income.*region is empty"),
        (lambda e: e.check_rule(0, where={"income": (math.inf, None)}), "income.*region is empty"),
        (lambda e: e.check_rule(0, where={"sex": (0.2, 0.8)}), "'sex', so the region is empty"),
        (lambda e: e.check_rule(0, where={"home": []}), "'home', so the region is empty"),
        (lambda e: e.check_rule(0, where={"home": ["hut"]}), "does not know: 'hut'"),
        (lambda e: e.check_rule(0, where={"debt": [1, 2, 3]}), "range .* or one number"),
        (lambda e: e.check_rule(0, where={"debt": {"below": 1}}), "takes min, max and missing"),
        (lambda e: e.score_range({"debt": ("a", "b")}), "must be a number"),
        (lambda e: e.score_range(["debt"]), "must map"),
        (lambda e: e.check_agreement(forest()), "must be a TreeExplainer"),
    ],
)
def test_bad_input_is_named(case, call, message):
    with pytest.raises(InputError, match=message):
        call(case[1])


def test_models_with_other_features_or_labels_are_refused(case):
    X, y = table(labels=3)
    _, fewer = explained(forest(), X[["debt", "sex"]].assign(age=1), y)
    with pytest.raises(
        InputError, match="only this one has 'income', 'home'; only the other has 'age'"
    ):
        case[1].check_agreement(fewer)
    with pytest.raises(InputError, match="different labels"):
        case[1].check_agreement(explained(piped(forest()), X, y)[1])
    with pytest.raises(InputError, match="label is needed"):
        fewer.score_range()


def test_a_difference_past_the_limit_is_refused(case, monkeypatch):
    monkeypatch.setattr(differences, "_TRIES", ((0, 10),))
    with pytest.raises(whycert.ModelError, match="which is the limit"):
        case[1].check_influence("income")


def test_a_model_that_contradicts_the_copy_gets_no_answer(monkeypatch):
    model, explainer = explained(piped(forest()), *table())
    monkeypatch.setattr(type(model), "predict", lambda self, X: np.zeros(len(X), int))
    with pytest.raises(whycert.ModelError, match="contradicts"):
        explainer.check_rule(0)
