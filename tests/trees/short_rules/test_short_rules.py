"""Short rules: their counts and proofs through the real model, and their search by brute force."""

import json
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support import brute_force

from whycert import InputError, Rule, ShortRule, ShortRules, TreeExplainer
from whycert.trees.kernels.bits import pack_bits
from whycert.trees.short_rules import beam
from whycert.trees.short_rules.literals import roundest


def people(count, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.integers(10_000, 90_000, count),
            "debt": np.where(random.random(count) < 0.1, np.nan, random.random(count)),
            "home": random.choice(["rent", "own", "family", "other"], count),
            "late": random.poisson(1, count),
            "card": random.random(count) < 0.5,
        }
    )
    score = X.income / 4e4 - 2 * X.debt.fillna(1) + (X.home == "own") - X.late / 2 + X.card / 2
    return X, np.where(score + random.normal(0, 0.4, count) > 0, "approved", "declined")


@pytest.fixture(scope="module")
def lender():
    X, y = people(3000, 0)
    steps = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    model = make_pipeline(steps, RandomForestClassifier(15, max_depth=6, random_state=0)).fit(X, y)
    return model, X, TreeExplainer(model, data=X)


def held_out(X):
    """The rows that the guide says are held out."""
    return np.random.RandomState(0).permutation(len(X))[len(X) // 2 :]


def test_counts_are_those_of_the_model_on_the_held_out_rows(lender):
    model, X, explainer = lender
    labels, held = model.predict(X), held_out(X)
    for at, rule in enumerate(explainer.short_rules(X[:30], max_conditions=3)):
        assert set(rule.features) <= set(explainer.reason(X.iloc[at]).features)
        assert len(rule.conditions) <= 3
        assert not isinstance(rule, Rule)
        met, others = rule.covers(X), held[held != at]
        assert met[at]
        assert rule.prediction == labels[at]
        assert (rule.held_out, rule.covered) == (len(others), met[others].sum())
        assert rule.agreeing == (labels[others][met[others]] == labels[at]).sum()
        assert ("always" in str(rule)) == rule.proved
        if not rule.proved:
            chance = binom.sf(rule.agreeing - 1, rule.covered, rule.lower_bound)
            assert chance == pytest.approx(0.05)
        for condition in rule.conditions:
            if condition.feature in ("income", "late"):
                assert all(end % 1 == 0 for end in condition.bounds if np.isfinite(end))


def test_rules_hold_on_new_rows_and_cover_more_at_a_lower_precision(lender):
    model, _, explainer = lender
    X, _ = people(4000, 1)
    labels, coverages = model.predict(X), []
    for precision in (0.8, 0.95):
        rules = explainer.short_rules(X[:30], precision=precision)
        reached = [rule for rule in rules if rule.reached]
        assert len(reached) >= 20
        right = [(labels[rule.covers(X)] == rule.prediction).mean() for rule in reached]
        assert np.mean(right) >= precision
        coverages.append(np.mean([rule.coverage for rule in rules]))
    assert coverages[0] > coverages[1] > 0.1


def test_held_out_rows_have_no_say_in_the_rule(lender):
    model, X, explainer = lender
    swapped = X.copy()
    swapped.iloc[held_out(X)] = people(1500, 2)[0]
    rules = explainer.short_rules(X[:10]), TreeExplainer(model, data=swapped).short_rules(X[:10])
    assert [rule.conditions for rule in rules[0]] == [rule.conditions for rule in rules[1]]
    assert [rule.covered for rule in rules[0]] != [rule.covered for rule in rules[1]]


@pytest.mark.parametrize("seed", range(20))
def test_always_is_said_exactly_when_brute_force_agrees(seed):
    model, X = brute_force.random_case(seed)
    missing = np.isnan(X).any(axis=0)
    for row, rule in zip(X, TreeExplainer(model, data=X).short_rules(X[:6]), strict=False):
        axes = [brute_force.cell_values(model, at, missing[at]) for at in range(len(row))]
        for condition in rule.conditions:
            axes[int(condition.feature[1:])] += [
                e for e in condition.bounds or () if np.isfinite(e)
            ]
        cells = brute_force.product(axes)
        assert rule.covers([row])[0]
        assert rule.proved == (model.predict(cells[rule.covers(cells)]) == rule.prediction).all()


@pytest.mark.parametrize("seed", range(12))
def test_the_beam_comes_close_to_the_best_conjunction(seed):
    random = np.random.default_rng(seed)
    X = random.random((9000, 4))
    hit = X @ random.random(4) + random.normal(0, 0.05, 9000) < 0.8
    X = np.concatenate([X[hit][:320], X[~hit][:640]])
    flags = X.T[:, None] <= np.array([0.8, 0.6, 0.45, 0.3, 0.15])[:, None]
    chains = np.arange(4, dtype=np.int32)

    def merit(literals):
        met = np.logical_and.reduce([flags[pair] for pair in literals])
        hits, covered = met[:320].sum(), met.sum()
        reaches = hits - 0.8 * covered >= beam._MARGIN * np.sqrt(covered * 0.8 * 0.2)
        return hits * reaches

    literals = beam.RuleLiterals(
        pack_bits(flags.reshape(20, -1)),
        np.zeros(20),
        5 * np.arange(5, dtype=np.int32),
        chains,
        chains,
    )
    target = beam.RuleTarget(pack_bits(np.ones(len(X), bool)), 0, 5, 0.8, 3)
    found = [divmod(literal, 5) for _, literal in beam.best_conjunction(literals, target)]
    every = (
        list(zip(features, steps, strict=True))
        for size in (1, 2, 3)
        for features in combinations(range(4), size)
        for steps in product(range(5), repeat=size)
    )
    assert len(found) <= 3
    assert merit(found) >= 0.9 * max(map(merit, every)) > 0


def test_a_missed_target_and_too_few_rows_are_said():
    X = np.random.default_rng(0).integers(0, 2, (600, 3)) * 1.0
    model = DecisionTreeClassifier().fit(X, X.sum(axis=1) % 2)
    rule = TreeExplainer(model, data=X).short_rule([1, 1, 1], max_conditions=2)
    assert (rule.reached, rule.status) == (False, "not reached")
    assert "The target of 95% was not reached." in str(rule)
    for count in (1, 12):
        rule = TreeExplainer(model, data=X[:count]).short_rule([1, 1, 1], max_conditions=2)
        assert (rule.reached, rule.status) == (False, "too few rows")
        assert "data is too small to tell" in str(rule)
        assert "always" not in str(rule)
    rule = TreeExplainer(model, data=X).short_rule([1, 1, 1], precision=1)
    assert (rule.reached, rule.precision, len(rule.conditions)) == (True, 1, 3)
    assert str(rule).startswith("The model always predicts 1 when:")


def test_a_stand_in_that_the_model_ignores_is_never_cited():
    income = np.random.default_rng(0).integers(0, 100, 400)
    X = pd.DataFrame({"postcode": 0, "income": income})
    model = DecisionTreeClassifier().fit(X, income > 60)
    rule = TreeExplainer(model, data=X.assign(postcode=income > 60)).short_rule([True, 90])
    assert rule.features == ("income",)


def test_rules_are_stored_and_cover_one_hot_tables():
    X, y = people(600, 0)
    X = pd.get_dummies(X, dtype=float)
    groups = {"home": [name for name in X if name.startswith("home_")]}
    model = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, y)
    explainer = TreeExplainer(model, data=X, groups=groups)
    rules = explainer.short_rules(X[:12])
    assert rules == explainer.short_rules(X[:12], n_jobs=2)
    opened = ShortRules.from_dict(json.loads(json.dumps(rules.to_dict(), allow_nan=False)))
    assert opened == rules
    assert any("home" in rule.features for rule in rules)
    for at, rule in enumerate(opened):
        met = rule.covers(X)
        assert met[held_out(X)].sum() - (at in held_out(X)) == rule.covered
        np.testing.assert_array_equal(met, rule.covers(X.to_numpy()))
        np.testing.assert_array_equal(met, rule.covers(X[X.columns[::-1]]))
    assert rules.to_frame().precision.tolist() == [rule.precision for rule in rules]
    with pytest.raises(InputError, match="damaged"):
        ShortRule.from_dict(rules[0].to_dict() | {"conditions": [{}]})


@pytest.mark.parametrize(
    ("near", "far", "expected"),
    [
        (7073.5, 5013, 7000),
        (2.5, 2, 2),
        (0.5, 1, 1),
        (0.3, 0.3, 0.3),
        (-1.27, 4, 0),
        (-87, -93, -90),
    ],
)
def test_bounds_have_the_fewest_digits(near, far, expected):
    assert roundest(float(near), float(far)) == expected


@pytest.mark.parametrize("precision", [0, -0.5, 1.01, 95, np.nan, "0.9", None, True])
def test_a_precision_outside_its_range_is_named(lender, precision):
    with pytest.raises(InputError, match="precision must be"):
        lender[2].short_rule(lender[1].iloc[0], precision=precision)


def test_other_bad_input_is_named(lender):
    model, X, explainer = lender
    with pytest.raises(InputError, match="max_conditions"):
        explainer.short_rule(X.iloc[0], max_conditions=0)
    with pytest.raises(InputError, match="data=X_train"):
        TreeExplainer(model).short_rule(X.iloc[0])
    rule = explainer.short_rule(X.iloc[0])
    with pytest.raises(InputError, match=rule.features[0]):
        rule.covers(X.drop(columns=rule.features[0]))
    with pytest.raises(InputError, match="takes 5 features"):
        rule.covers(np.zeros((2, 3)))
