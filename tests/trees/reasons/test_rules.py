"""Widened rules, smallest reasons, lists of reasons and wishes, against brute force."""

import json
import math
from functools import partial
from itertools import combinations

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from support.brute_force import assert_true_reason, cell_values, is_sufficient, product, random_case
from support.interrupts import assert_ctrl_c_stops
from support.made_explainers import MadeCase
from support.reason_cases import pigeonhole_forest, rows_to_explain
from support.search_cases import label_changes
from support.twin_rules import held_by, minimal_sets

import whycert
from whycert.features.domain import Domain, Numeric
from whycert.trees.kernels.evaluation import locate
from whycert.trees.queries import runner
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.queries.z3_oracle import Z3Oracle
from whycert.trees.reasons.boxes import with_cells
from whycert.trees.reasons.rules import ValueRange, rounded_rule
from whycert.trees.results.rules import Condition
from whycert.trees.search.budget import Budget

LARGEST = float(np.finfo(float).max)


def meeting(rule, rows):
    """Which rows meet the rule as it is stored."""
    inside = np.ones(len(rows), bool)
    for condition in rule.conditions:
        inside &= [condition.allows(value) for value in rows[:, int(condition.feature[1:])]]
    return inside


def assert_true_rule(model, row, reason, X):
    """Try every cell and every printed bound through the real model."""
    rule, missing = reason.rule, [feature.missing for feature in reason.domain.features]
    axes = [[*cell_values(model, at, missing[at]), value] for at, value in enumerate(row)]
    for condition in rule.conditions:
        axes[int(condition.feature[1:])] += [b for b in condition.bounds or () if math.isfinite(b)]
    rows = product([np.unique(np.array(axis, float)) for axis in axes])
    assert (model.predict(rows[meeting(rule, rows)]) == reason.prediction).all()
    assert meeting(rule, row[None, :]).all()
    assert (rule.covered, rule.data_rows) == (meeting(rule, X).sum(), len(X))


@pytest.mark.parametrize("seed", range(60))
def test_printed_rules_hold_jointly_through_the_real_model(seed):
    model, X = random_case(seed)
    explainer, rows = whycert.TreeExplainer(model, data=X), rows_to_explain(model, X)
    found = explainer.reasons(rows, widen=True, solver="z3" if seed % 10 == 1 else "search")
    for row, reason, plain in zip(rows, found, explainer.reasons(rows), strict=True):
        assert reason.rule.widest
        assert tuple(c.feature for c in reason.rule.conditions) == reason.features == plain.features
        assert_true_rule(model, row, reason, X)


@pytest.mark.parametrize("seed", range(84))
def test_rules_are_true_and_widest_for_categories_sets_and_cutoffs(seed):
    MadeCase(seed, Z3Oracle if seed % 12 == 5 else SearchOracle).assert_widest_rules(4)


def test_a_rule_is_true_whenever_the_budget_runs_out():
    outcomes = set()
    for seed in (1, 2, 6, 7, 8):
        model, X = random_case(seed)
        explainer = whycert.TreeExplainer(model, data=X)
        for budget in (0, *(4**power for power in range(11))):
            reason = explainer.reason(X[0], widen=True, budget=budget)
            assert_true_rule(model, X[0], reason, X)
            assert ("might be wider" in str(reason)) != reason.rule.widest
            outcomes.add((reason.minimal, reason.rule.widest))
    assert outcomes >= {(False, False), (True, False), (True, True)}


def test_z3_confirms_stored_rules_too_large_for_brute_force():
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 10))
    model = RandomForestClassifier(12, random_state=0).fit(X, X[:, :4].sum(axis=1) > 0)
    explainer = whycert.TreeExplainer(model, data=X)
    forest = explainer._models.reference.forests.free
    grid = forest.grid
    for point, found in zip(locate(grid, X[:4]), explainer.reasons(X[:4], widen=True), strict=True):
        reason = whycert.Reason.from_dict(json.loads(json.dumps(found.to_dict())))
        box = grid.whole_box(reason.domain)
        for condition in reason.rule.conditions:
            at = reason.domain.names.index(condition.feature)
            box = with_cells(grid, box, at, grid.cuts[at].searchsorted(condition.bounds))
        solver = Z3Oracle(label_changes(forest, int(reason.prediction)), reason.domain, point)
        outcome = solver.search(box, Budget(10**9))
        assert outcome.refuted
        assert solver.search(grid.whole_box(reason.domain), Budget(10**9)).witness is not None


@pytest.mark.parametrize(
    ("values", "row", "text"),
    [
        ([90, 95], 40, "x0 is at most 92: always 0"),
        ([90, 95], 100, "x0 is at least 93: always 1"),
        ([90, 95], 92.50001, "x0 is at least 92.50001: always 1"),
        ([0.1, 0.2], 0.1, "x0 is at most 0.1499: always 0"),  # 0.15 itself goes right
        ([0.1, 0.2], 0.9, "x0 is at least 0.15: always 1"),
        ([-1.5, 1.5], -1.5, "x0 is at most 0: always 0"),
        ([-1.5, 1.5], 1.5, "x0 is at least 0.01: always 1"),
        ([-1.5, 1.5], 0, "x0 is at most 0: always 0"),
        ([1e-6, 3e-6], 0, "x0 is at most 2e-06: always 0"),
        ([1e30, 3e30], 3e30, "x0 is at least 2e+30: always 1"),
        ([10, 20, 30], 20, "x0 is from 16 to 25: always 1"),
    ],
)
def test_bounds_are_short_and_rounded_inward(values, row, text):
    """A float32 model sends 92.500001 left, so "above 92.5" would be false."""
    X = np.array(values, float)[:, None]
    model = DecisionTreeClassifier().fit(X, range(len(X)))
    rule = whycert.TreeExplainer(model, data=X).reason([row], widen=True).rule
    assert str(rule) == text
    ends = [[end] for end in rule.conditions[0].bounds if math.isfinite(end)]
    assert (model.predict(ends) == rule.prediction).all()


@pytest.mark.parametrize("seed", range(12))
def test_printed_bounds_are_true_at_any_scale(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30, 2)) * 10.0 ** random.integers(-5, 30) + random.choice([0, 1e9])
    model = ExtraTreesClassifier(3, max_depth=3, random_state=seed)
    model.fit(X, random.integers(2, size=30))
    for row, reason in zip(
        X[:5], whycert.TreeExplainer(model, data=X).reasons(X[:5], widen=True), strict=True
    ):
        assert_true_rule(model, row, reason, X)


def test_bounds_round_inward_up_to_the_ends_of_float64():
    random, feature = np.random.default_rng(0), Numeric("a", -LARGEST, LARGEST, False)
    ends = [-LARGEST, -1.797e308, -5e-324, 0.0, 5e-324, 1.797e308, LARGEST]
    ends += (random.choice([-1, 1], 12) * 10 ** random.uniform(-300, 300, 12)).tolist()
    for low, own, high in combinations(sorted(ends), 3):
        span, domain = ValueRange(False, (low, high), spread=high - low), Domain((feature,))
        options = {"prediction": 0, "row": np.array([own]), "domains": (domain, domain)}
        (condition,) = rounded_rule({0: span}, [], data=None, **options).conditions
        assert low <= condition.bounds[0] <= own <= condition.bounds[1] <= high


def test_a_rule_reads_plainly():
    X = pd.DataFrame(
        product([[20, 90, 95, 150], [0, 1], [1, np.nan]]), columns=["income", "owner", "debt"]
    )
    y = np.where((X.income > 92) | (X.owner > 0), "approved", "declined")
    X = X.astype({"owner": bool})
    explainer = whycert.TreeExplainer(DecisionTreeClassifier(random_state=0).fit(X, y), data=X)
    reason = explainer.reason(X.iloc[0], widen=True)
    assert str(reason.rule) == "owner is False and income is at most 92: always declined"
    assert str(reason).splitlines()[:4] == [
        "The model predicts declined whenever:",
        "  owner is False",
        "  income is at most 92 (here 20)",
        "This covers 4 of 16 rows in data.",
    ]
    assert explainer.reasons(X[:1], widen=True).to_frame().iloc[0, -4:-1].to_dict() == {
        "rule": "owner is False and income is at most 92",
        "widest": True,
        "covered": 4,
    }
    assert (
        str(explainer.reason(X.iloc[0]).rule) == "owner is False and income is 20: always declined"
    )


def test_conditions_read_plainly():
    assert Condition("a", (-math.inf, 2.0), missing=True).allowed == "at most 2 or missing"
    assert Condition("a", (-math.inf, math.inf)).allowed == "any number"
    assert Condition("a", None, ("x or y", "missing")).allowed == '"x or y" or "missing"'
    assert Condition("a", missing=True).allowed == "missing"
    assert Condition("a", None, ("x", "y"), ("z",)).allowed == "x or y"
    assert Condition("a", None, tuple("stuv"), ("z",)).allowed == "any known category (except z)"
    assert Condition("a", None, ("x",), ("y",), unseen="new").allowed == "x or new"


def test_the_real_model_confirms_what_stops_a_rule(monkeypatch):
    X, replayed = [[10.0], [20.0], [30.0]], []
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(X, [0, 1, 2]), data=X)
    monkeypatch.setattr(runner, "replay", lambda queries: replayed.extend(queries[0].labels))
    explainer.reason([20], widen=True)
    assert set(replayed) == {0, 1, 2}


def wide_case(seed):
    """Seven features of two or three values: enough for the usual reason not to be the smallest."""
    random = np.random.default_rng(seed)
    X = random.integers(0, [2, 2, 2, 2, 2, 3, 3], (60, 7)).astype(float)
    y = np.digitize(X @ random.random(7) + random.normal(0, 0.3, 60), [2, 2.6][: 1 + seed % 2])
    return RandomForestClassifier(7, max_depth=4, random_state=seed).fit(X, y), X


def all_reasons(model, row):
    """Every minimal reason of a wide case's row, from the real model's label for every cell."""
    rows = product([np.append(cell_values(model, at, False), v) for at, v in enumerate(row)])
    changed = np.unique(rows[model.predict(rows) != model.predict([row])] != row, axis=0)
    return minimal_sets(len(row), lambda held: changed[:, list(held)].any(axis=1).all())


def test_smallest_reasons_lists_and_wishes_agree_with_brute_force():
    shortened, sizes = 0, set()
    for seed in range(28):
        model, X = wide_case(seed)
        explainer, solver = whycert.TreeExplainer(model, data=X), ["search", "z3"][seed == 3]
        for row in X[:3]:
            truth = all_reasons(model, row)
            everything = explainer.alternatives(row, limit=len(truth), solver=solver)
            assert everything.complete
            assert sorted(map(held_by, everything), key=sorted) == sorted(truth, key=sorted)
            assert all(reason.minimal for reason in everything)
            assert {int(name[1:]) for name in everything.shared} == frozenset.intersection(*truth)

            smallest = explainer.reason(row, smallest=True, solver=solver)
            assert (smallest.smallest, smallest.minimal) == (True, True)
            assert held_by(smallest) in truth
            assert len(smallest.features) == len(truth[0])
            shortened += len(explainer.reason(row).features) > len(truth[0])

            two = explainer.alternatives(row, limit=2, smallest=True)
            assert [len(reason.features) for reason in two] == [len(held) for held in truth[:2]]
            assert (two.complete, two.settled) == (len(truth) <= 2, True)
            assert explainer.alternatives(row, limit=2).complete == (len(truth) <= 2)
            sizes.add(len(truth))

            avoid, prefer = {5, 6}, {0, 1}
            wishes = {"avoid": ["x5", "x6"], "prefer": ["x0", "x1"], "solver": solver}
            wished = held_by(explainer.reason(row, **wishes))
            assert wished in truth
            assert not any(held & avoid < wished & avoid for held in truth)
            assert any(held <= prefer for held in truth) == (wished <= prefer)

            def rank(held, avoid=avoid, prefer=prefer):
                return len(held & avoid), len(held), -len(held & prefer)

            best = explainer.reason(row, smallest=True, **wishes)
            assert rank(held_by(best)) == min(map(rank, truth))
            assert "use the fewest of: x5, x6" in str(best)
    assert shortened >= 2
    assert min(sizes) == 1 < 5 < max(sizes)


@pytest.mark.parametrize("seed", range(20))
def test_listed_reasons_have_true_witnesses_and_rules(seed):
    model, X = random_case(seed)
    row, missing = X[0], np.isnan(X).any(axis=0)
    found = whycert.TreeExplainer(model, data=X).alternatives(row, widen=True)
    truth = minimal_sets(len(row), lambda held: is_sufficient(model, row, held, missing))
    assert {held_by(reason) for reason in found} == set(truth)
    for reason in found:
        assert_true_reason(model, row, reason, missing)
        assert_true_rule(model, row, reason, X)


@pytest.mark.parametrize("seed", range(42))
def test_lists_are_complete_for_categories_sets_and_cutoffs(seed):
    case = MadeCase(seed)
    for at in case.some_rows(3):
        flipped = case.made.labels != case.made.labels[at]
        changed = case.made.points[flipped] != case.made.points[at]
        truth = minimal_sets(4, lambda held, c=changed: c[:, list(held)].any(axis=1).all())
        found = case.alternatives(at)
        assert found.complete
        assert sorted(map(held_by, found), key=sorted) == sorted(truth, key=sorted)


def test_nothing_false_is_claimed_when_the_search_for_reasons_is_cut_short():
    outcomes = set()
    for seed in range(6):
        model, X = wide_case(seed)
        explainer, truth = whycert.TreeExplainer(model, data=X), all_reasons(model, X[0])
        for budget in (0, *(3**power for power in range(4, 14))):
            smallest = explainer.reason(X[0], smallest=True, budget=budget)
            found = explainer.alternatives(X[0], limit=99, budget=budget)
            for reason in (smallest, *found):
                assert any(held <= held_by(reason) for held in truth)
                assert held_by(reason) in truth or not reason.minimal
            assert len(smallest.features) <= len(explainer.reason(X[0], budget=budget).features)
            assert len(smallest.features) == len(truth[0]) or not smallest.smallest
            assert set(map(held_by, found)) == set(truth) or not found.complete
            assert ("budget ran out, so" in str(found)) != found.complete
            assert ("Proved smallest" in str(smallest)) == smallest.smallest
            outcomes.add((smallest.smallest, found.complete))
    assert outcomes >= {(False, False), (True, False), (True, True)}


def test_answers_repeat_on_any_workers_and_stop_at_a_timeout(loans):
    model, X = loans
    explainer, options = whycert.TreeExplainer(model, data=X), {"widen": True, "smallest": True}
    alone = [explainer.reason(X.iloc[at], budget=90_000, **options) for at in range(12)]
    for backend in ("threading", "loky"):
        with joblib.parallel_config(backend=backend):
            assert list(explainer.reasons(X[:12], n_jobs=2, budget=90_000, **options)) == alone
    late = explainer.reason(X.iloc[0], timeout=1e-12, **options)
    assert (late.minimal, late.smallest, late.rule.widest) == (False, False, False)
    assert not explainer.alternatives(X.iloc[0], timeout=1e-12).settled


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("question", ["widen", "smallest", "dependence"])
def test_ctrl_c_stops_each_kind_of_search(question, n_jobs, monkeypatch):
    """Only the given kind of search meets a hopeless question, and no worker may outlive Ctrl-C."""
    rows = np.zeros((n_jobs, 15))
    explainer = whycert.TreeExplainer(pigeonhole_forest(14), data=rows)
    explainer.reason(rows[0], budget=10**6)
    shrink = whycert.trees.reasons.cores.shrink_core
    for module in (whycert.trees.reasons.sufficient, whycert.trees.reasons.hitting_sets):
        monkeypatch.setattr(module, "shrink_core", lambda *given: shrink(*given[:3], Budget(0)))
    ask, options = explainer.reasons, {question: True}
    if question == "dependence":
        ask, options = explainer.dependences, {"on": explainer.domain.names}
    call = partial(ask, rows, n_jobs=n_jobs, budget=10**15, **options)
    assert_ctrl_c_stops(call, n_jobs, monkeypatch, work=2 * 10**7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"avoid": ["agee"]}, "avoid names .*'agee'.*'income'"),
        ({"prefer": 3}, "prefer must be a list"),
        ({"prefer": "age", "avoid": ["age"]}, "Both prefer and avoid name 'age'"),
        ({"smallest": "no"}, "smallest must be True or False"),
        ({"widen": 5}, "widen must be True or False"),
        ({"limit": 0}, "limit must be a whole number"),
    ],
)
def test_bad_options_are_named(loans, options, message):
    model, X = loans
    with pytest.raises(whycert.InputError, match=message):
        whycert.TreeExplainer(model).alternatives(X.iloc[0], **options)
