"""The budget bounds the work on `data`, however many rows it has."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import whycert
from whycert.trees.queries import data_scans
from whycert.trees.reasons import dependence
from whycert.trees.recourse import exact
from whycert.trees.search.budget import Budget


@pytest.fixture(scope="module")
def case():
    """A row whose label x3 alone cannot change, and no small budget proves that."""
    random = np.random.default_rng(0)
    X = random.normal(size=(40_000, 4))
    y = X[:400, 0] + random.normal(size=400) > 0
    model = RandomForestClassifier(40, max_depth=6, random_state=0).fit(X[:400], y)
    return whycert.TreeExplainer(model, data=X), X, X[model.predict_proba(X[:400])[:, 1].argmax()]


@pytest.mark.parametrize("method", ["exact", "muc", "opt"])
@pytest.mark.parametrize("call", ["counterfactual", "advice"])
def test_a_fruitless_scan_stops_with_the_budget(case, monkeypatch, call, method):
    explainer, _, row = case
    monkeypatch.setattr(data_scans, "LEAST_SCAN_WORK", 100_000)
    monkeypatch.setattr(exact, "_CELLS_A_CHUNK", 4000)
    charged, charge = [], Budget.charge

    def counting(budget, work):
        charged.append(work * (budget.parent is None))
        charge(budget, work)

    monkeypatch.setattr(Budget, "charge", counting)
    found = getattr(explainer, call)(row, mutable=["x3"], method=method, budget=0)
    assert found.status == "unknown"
    assert 100_000 <= sum(charged) < 250_000  # The whole table takes over 2,000,000.


@pytest.mark.parametrize("method", ["exact", "muc", "opt"])
def test_no_budget_is_too_small_for_a_row_from_the_data(case, method):
    explainer, _, row = case
    assert explainer.counterfactual(row, method=method, budget=0).status == "feasible"


def test_a_rule_says_when_the_budget_left_its_rows_uncounted(case, monkeypatch):
    explainer, X, row = case
    monkeypatch.setattr(data_scans, "LEAST_SCAN_WORK", 1000)
    reason = explainer.reason(row, widen=True, budget=20_000)
    assert (reason.rule.covered, reason.rule.data_rows) == (None, len(X))
    assert "ran out before the rows of data" in str(reason)
    assert whycert.Reason.from_dict(reason.to_dict()) == reason
    assert explainer.reason(row, widen=True).rule.covered > 0


def test_dependence_looks_at_two_seen_values_a_cell():
    values, cuts = np.array([1.0, 2, 3, 4, 5, 9, np.nan]), np.array([0.5, 4, 5.5, 6, 20])
    np.testing.assert_array_equal(dependence._ends_of_cells(values, cuts), [1, 4, 5, 9, np.nan])
    np.testing.assert_array_equal(dependence._ends_of_cells(values[:-1], cuts[:0]), [1, 9])
    np.testing.assert_array_equal(dependence._ends_of_cells(values[-1:], cuts), [np.nan])
