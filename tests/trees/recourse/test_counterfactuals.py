"""Exact counterfactuals, radii and the attacks against brute force."""

import math
from collections import Counter

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from support.brute_force import product, random_case, thresholds
from support.recourse_cases import made_case, real_case
from support.twin_recourse import Twin, assert_nearest, assert_valid, random_options

import whycert
from whycert.trees.search import workspace
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.branch_and_bound import BranchAndBound
from whycert.trees.search.nearest.driver import NearestSearch
from whycert.trees.search.nearest.greedy import GreedySearch

NORMS = ("l0", "l1", "l2", "linf")


def check_exact(case, seed, count):
    statuses = Counter()
    for row, target, random in case.questions(seed, count):
        options = random_options(random, case.twin, row)
        found = case.explainer.counterfactual(case.given(row), target, **options)
        assert_nearest(case.twin, options, row, found, case.wanting(row, target))
        statuses[found.status] += 1
    return statuses


@pytest.mark.parametrize(("make", "seeds"), [(real_case, 40), (made_case, 84)])
def test_the_distance_equals_brute_force_under_every_norm_and_constraint(make, seeds):
    statuses = sum((check_exact(make(seed), seed, 8) for seed in range(seeds)), Counter())
    assert min(statuses["optimal"], statuses["impossible"]) > seeds


def test_the_complete_search_needs_no_greedy_help_and_survives_pausing(monkeypatch):
    monkeypatch.setattr(GreedySearch, "advance", lambda *_: None)
    monkeypatch.setattr(tuning, "FIRST_SLICE", 4)
    monkeypatch.setattr(workspace, "LONGEST_SLICE", 40)
    monkeypatch.setattr(tuning, "FIRST_NODES", 4)
    monkeypatch.setattr(workspace, "FIRST_LEVELS", 2)
    for seed in range(100, 142):
        check_exact(made_case(seed) if seed % 3 else real_case(seed), seed, 6)


@pytest.mark.parametrize("seed", range(6))
def test_bounds_hold_where_many_trees_share_many_small_changes(seed, monkeypatch):
    """Without greedy help, and with a limit just above the optimum, no bound has room to err."""
    monkeypatch.setattr(GreedySearch, "advance", lambda *_: None)
    searches, run = [], NearestSearch.run
    monkeypatch.setattr(
        NearestSearch,
        "run",
        lambda search, **how: searches.append(search) or run(search, **how),
    )
    random, names = np.random.default_rng(seed), [f"x{at}" for at in range(7)]
    X = random.integers(0, 4, (400, 7)).astype(float)
    y = (X.sum(axis=1) + random.normal(0, 1.5, 400)).clip(7, 14) // (11 if seed % 2 else 4)
    model = RandomForestClassifier(40, max_depth=[2, 4, None][seed % 3], random_state=0).fit(X, y)
    explainer, twin = whycert.TreeExplainer(model, data=X), Twin(names, X, [], {})
    rows = product([np.arange(4.0)] * 7)
    labels = model.predict(rows)
    for at, row in enumerate(X[:32]):
        weights = dict(zip(names, random.uniform(0.5, 2, 7), strict=True))
        options, target = {"norm": NORMS[at % 4], "weights": weights}, random.choice(labels)
        least = twin.distances(options, row, rows[labels == target]).min()
        searches.clear()
        found = explainer.counterfactual(row, target, **options)
        assert (found.status, found.distance) == ("optimal", pytest.approx(least, rel=1e-12))
        for search in searches[:1]:
            exact = BranchAndBound(search.trees, search.candidates, *search.goals)
            limit = (least**2 if options["norm"] == "l2" else least) * (1 + 1e-9)
            assert exact.advance(limit, 10**9, Budget(10**9)) is not None


def test_a_search_without_memory_proves_nothing(monkeypatch):
    monkeypatch.setattr(tuning, "FIRST_NODES", 0)
    monkeypatch.setattr(workspace, "MOST_BYTES", -1)
    case = real_case(2)
    found = case.explainer.counterfactual(case.twin.data[0], budget=10**6)
    assert (found.status, found.lower_bound) == ("feasible", 0)


@pytest.mark.parametrize("method", ["exact", "muc", "opt"])
def test_any_budget_gives_a_true_result_and_a_row_if_the_data_has_one(method):
    statuses = Counter()
    for seed in range(40):
        case = made_case(seed) if seed % 2 else real_case(seed // 2)
        twin = case.twin
        for row, target, random in case.questions(seed, 5):
            options = {"norm": "l2"} | random_options(
                random, twin, row, exact_only=method == "exact"
            )
            budget = random.choice([0, 50, 300, 2000, 100_000])
            found = case.explainer.counterfactual(
                case.given(row), target, method=method, budget=budget, **options
            )
            is_wanted, rows = case.wanting(row, target), twin.allowed_rows(options, row)
            least = twin.distances(options, row, rows[is_wanted(rows)]).min(initial=math.inf)
            assert found.lower_bound <= least * (1 + 1e-12)
            if found.row is None:
                serving = twin.data[is_wanted(twin.data)]
                assert not any(twin.obeys(options, row, other) for other in serving)
            else:
                assert_valid(twin, options, row, found, is_wanted)
                assert found.status == "feasible" or found.distance == pytest.approx(least)
            statuses[found.status] += 1
    assert min(statuses["feasible"], statuses["unknown"]) > 10


def test_the_muc_attack_settles_whether_a_row_exists():
    statuses = Counter()
    for seed in range(28):
        case = made_case(seed) if seed % 2 else real_case(seed // 2)
        for row, target, random in case.questions(seed, 4):
            options = random_options(random, case.twin, row, exact_only=False)
            found = case.explainer.counterfactual(case.given(row), target, method="muc", **options)
            exists = case.wanting(row, target)(case.twin.allowed_rows(options, row)).any()
            assert found.status in (("feasible", "optimal") if exists else ("impossible",))
            statuses[exists] += 1
    assert min(statuses.values()) > 10


def edge_values(model, at):
    """For each threshold, the two neighbouring float64 values that the model sends apart."""
    edges = []
    for threshold in thresholds(model, at):
        low, high = threshold - abs(threshold) - 1, threshold + abs(threshold) + 1
        while np.nextafter(low, high) < high:
            middle = low / 2 + high / 2
            low, high = (middle, high) if float(np.float32(middle)) <= threshold else (low, middle)
        edges += [low, high]
    return edges


@pytest.mark.parametrize("seed", range(24))
def test_the_radius_and_fractional_optima_lie_on_the_exact_float_edges(seed):
    model, X = random_case(seed)
    explainer, names = whycert.TreeExplainer(model, data=X), [f"x{at}" for at in range(X.shape[1])]
    twin = Twin(names, X, [edge_values(model, at) for at in range(X.shape[1])], {})
    for row, norm in zip(X[:4], NORMS, strict=True):
        label, missing = model.predict([row])[0], seed % 4 == 1

        def is_wanted(rows, label=label):
            return model.predict(rows) != label

        axes = [
            [own, *axis, *[0.0, np.nan] * bool(missing and np.isnan(column).any())]
            if missing or own == own
            else [own]
            for own, axis, column in zip(row, twin.axes, X.T, strict=True)
        ]
        rows = product(axes)
        least = twin.distances({"norm": norm}, row, rows[is_wanted(rows)]).min(initial=math.inf)
        found = explainer.radius(row, norm=norm, missing=missing)
        assert found.exact
        assert least * (1 - 1e-9) <= found.radius <= least
        assert found.upper_bound == pytest.approx(least, rel=1e-12)

        options = {"norm": norm, "fractional": names}
        assert_nearest(twin, options, row, explainer.counterfactual(row, **options), is_wanted)


@pytest.mark.parametrize("norm", ["l0", "linf"])
def test_a_radius_shows_a_row_whose_changes_are_each_needed(norm):
    random = np.random.default_rng(0)
    X = random.random((300, 8))
    model = RandomForestClassifier(20, max_depth=4, random_state=0).fit(X, X[:, :2].sum(axis=1) > 1)
    radii = whycert.TreeExplainer(model, data=X).radii(X[:30], norm=norm)
    for row, found in zip(X, radii, strict=False):
        new = np.array([*found.nearest.row.values()])
        undone = np.where(np.eye(8, dtype=bool), row, new)[new != row]
        label, new_label, *undone_labels = model.predict([row, new, *undone])
        assert {label} == set(undone_labels) != {new_label}


def test_an_explainer_never_confuses_one_calls_options_with_anothers():
    case = real_case(2)
    row, fixed, bounds = case.twin.data[0], [], {}
    options = {"immutable": fixed, "bounds": bounds}
    for name in case.twin.names:  # The same objects are passed again, changed in place.
        for change in ({name: (2, 3)}, {}):
            found = case.explainer.counterfactual(row, **options)
            assert_nearest(case.twin, options, row, found, case.wanting(row, None))
            bounds.update(change)
        fixed.append(name)
