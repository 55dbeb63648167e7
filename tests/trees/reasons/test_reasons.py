"""Reasons against brute force through scikit-learn itself."""

import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from support.brute_force import assert_true_reason, cell_values, is_sufficient, product, random_case
from support.interrupts import assert_ctrl_c_stops
from support.reason_cases import pigeonhole_forest, rows_to_explain
from support.search_cases import label_changes

import whycert
from whycert.trees.kernels.evaluation import locate
from whycert.trees.queries import query, z3_oracle
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.search.budget import Budget


@pytest.mark.parametrize("seed", range(120))
def test_reasons_are_sufficient_and_minimal(seed):
    model, X = random_case(seed)
    with_data = seed % 3 > 0
    explainer = whycert.TreeExplainer(model, data=X if with_data else None)
    missing = np.isnan(X).any(axis=0) | (not with_data)
    rows = rows_to_explain(model, X)
    for row, reason in zip(rows, explainer.reasons(rows), strict=True):
        assert reason.minimal
        assert [f.missing for f in reason.domain.features] == list(missing | np.isnan(row))
        assert_true_reason(model, row, reason, missing)


@pytest.mark.parametrize("seed", range(30))
def test_z3_gives_true_reasons_too(seed):
    model, X = random_case(seed)
    rows = rows_to_explain(model, X)[1:]
    found = whycert.TreeExplainer(model, data=X).reasons(rows, solver="z3")
    for row, reason in zip(rows, found, strict=True):
        assert reason.minimal
        assert_true_reason(model, row, reason, np.isnan(X).any(axis=0))


@pytest.mark.parametrize("depth", [3, None])
def test_z3_confirms_reasons_too_large_for_brute_force(depth):
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 10))
    y = (X[:, :4].sum(axis=1) + random.normal(size=80) > 0).astype(int) + (X[:, 4] > 1)
    model = RandomForestClassifier(12, max_depth=depth, random_state=0).fit(X, y)
    explainer = whycert.TreeExplainer(model, data=X)
    forest = explainer._models.reference.imported.forest
    for point, reason in zip(locate(forest.grid, X[:8]), explainer.reasons(X[:8]), strict=True):
        solver = z3_oracle.Z3Oracle(label_changes(forest, reason.prediction), reason.domain, point)
        assert solver.search_fixed(
            np.isin(reason.domain.names, reason.features), Budget(10**9)
        ).core.any()


def test_the_random_cases_hold_ties_and_the_oracle_can_say_no():
    tied = 0
    for seed in range(30):
        model, X = random_case(seed)
        best = np.sort(model.predict_proba(rows_to_explain(model, X)))
        tied += (best[:, -1] == best[:, -2]).sum()
    assert tied >= 10
    assert not is_sufficient(model, X[0], set(), [False] * X.shape[1])


@pytest.mark.parametrize("solver", ["search", "z3"])
def test_a_reason_is_true_whenever_the_budget_runs_out(solver):
    outcomes = set()
    for seed in (1, 2, 6, 7, 8):
        model, X = random_case(seed)
        explainer = whycert.TreeExplainer(model)
        for budget in (0, *(3**power for power in range(13))):
            reason = explainer.reason(X[0], solver=solver, budget=budget)
            assert_true_reason(model, X[0], reason, [True] * X.shape[1])
            assert reason == explainer.reason(X[0], solver=solver, budget=budget)
            assert all(name in str(reason).splitlines()[-1] for name in reason.unproved)
            outcomes.add((bool(reason.witnesses), reason.minimal))
    assert outcomes >= {(False, False), (True, False), (True, True)}


@pytest.mark.parametrize("solver", ["search", "z3"])
def test_a_timeout_that_has_passed_leaves_every_feature_unproved(loans, solver):
    model, X = loans
    reason = whycert.TreeExplainer(model).reason(X.iloc[0], solver=solver, timeout=1e-12)
    assert reason.features == reason.unproved == tuple(X.columns)


def test_a_tie_goes_to_the_first_label():
    X = product([[0, 1], [0, 1]])
    model = RandomForestClassifier(2).fit(X, [0, 0, 1, 1])
    model.estimators_ = [DecisionTreeClassifier().fit(X, X[:, at]) for at in range(2)]
    explainer = whycert.TreeExplainer(model, data=X)
    assert [(r.prediction, r.features) for r in explainer.reasons([[0, 1], [1, 0], [1, 1]])] == [
        (0, ("x0",)),
        (0, ("x1",)),
        (1, ("x0", "x1")),
    ]


def test_the_domain_decides_whether_a_missing_value_can_be_a_witness():
    X = np.array([[0.0], [1.0], [np.nan], [np.nan]])
    model = DecisionTreeClassifier().fit(X, ["seen", "seen", "missing", "missing"])
    assert np.isnan(whycert.TreeExplainer(model).reason([1]).witnesses["x0"]["x0"])
    without_missing_values = whycert.TreeExplainer(model, data=X[:2])
    assert without_missing_values.reason([1]).features == ()
    assert without_missing_values.reason([np.nan]).features == ("x0",)
    assert without_missing_values.reasons([[np.nan], [1]])[1].features == ()


@pytest.mark.parametrize("solver", ["search", "z3"])
@pytest.mark.parametrize("y", [[7, 7, 7], [7, 8, 8]])
def test_a_model_without_splits_has_the_empty_reason(y, solver):
    model = RandomForestClassifier(3, bootstrap=False).fit(np.zeros((3, 2)), y)
    reason = whycert.TreeExplainer(model).reason([5, 5], solver=solver)
    assert (reason.prediction, reason.features, reason.minimal) == (y[-1], (), True)
    assert "for every row" in str(reason)


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [-5, 30], [1.0, 2.0], np.array(["a", "b"], object)]
)
def test_labels_keep_their_type(labels):
    model = RandomForestClassifier(3, bootstrap=False).fit([[0], [1]], labels)
    explainer = whycert.TreeExplainer(model)
    assert explainer.predict([[0], [1]]).dtype == model.predict([[0], [1]]).dtype
    assert [(r.prediction, type(r.prediction)) for r in explainer.reasons([[0], [1]])] == [
        (label, type(label)) for label in labels
    ]


def test_witnesses_are_plain_and_replay_in_the_frames_own_dtypes(loans):
    model, X = loans
    for reason in whycert.TreeExplainer(model, data=X).reasons(X[:30]):
        witnesses = pd.DataFrame(list(reason.witnesses.values()))
        typed = witnesses.astype(X.dtypes)
        assert (typed[["income", "age", "owner"]] == witnesses[["income", "age", "owner"]]).all(
            axis=None
        )
        assert (model.predict(typed) != reason.prediction).all()


@pytest.mark.parametrize("solver", ["search", "z3"])
@pytest.mark.parametrize("seed", range(12))
def test_booleans_take_two_values_and_witnesses_are_whole_wherever_they_can_be(seed, solver):
    """ExtraTrees cut between any two values, so fractions there often change the label."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.integers(-1, 3, (40, 4)), columns=list("abcd"))
    X[["c", "d"]] = X[["c", "d"]] > 0
    model = ExtraTreesClassifier(4, max_depth=3, random_state=seed)
    model.fit(X.to_numpy(float), random.integers(2, size=40))
    whole = [range(-2, 4), range(-2, 4), [0, 1], [0, 1]]
    free = [cell_values(model, 0, False), cell_values(model, 1, False), [0, 1], [0, 1]]

    def can_flip(reason, axes, held):
        pairs = zip(reason.row.items(), axes, strict=True)
        rows = product([[value] if name in held else axis for (name, value), axis in pairs])
        return (model.predict(rows) != reason.prediction).any()

    data = X.convert_dtypes() if seed % 2 else X
    explainer = whycert.TreeExplainer(model, data=data)
    for reason in explainer.reasons(X[:6], solver=solver):
        assert reason.minimal
        assert not can_flip(reason, free, reason.features)
        for name, witness in reason.witnesses.items():
            assert {witness["c"], witness["d"]} <= {0, 1}
            assert model.predict([list(witness.values())]) != reason.prediction
            is_whole = all(value.is_integer() for value in witness.values())
            assert is_whole == can_flip(reason, whole, set(reason.features) - {name})

    # A row's own odd values widen the domain for that row alone.
    odd = explainer.reason([0.5, 1, 0.4, 1], solver=solver)
    assert [feature.whole for feature in odd.domain.features] == [False, False, False, True]
    assert odd.prediction == model.predict([[0.5, 1, 0.4, 1]])
    assert not can_flip(odd, [*free[:2], cell_values(model, 2, False), [0, 1]], odd.features)


def test_a_witness_has_no_missing_value_if_a_number_will_do():
    for seed in range(1, 30, 2):
        model, X = random_case(seed)
        for row in np.nan_to_num(X[:3]):
            reason = whycert.TreeExplainer(model).reason(row)
            held = {int(name[1:]) for name in reason.features}
            for name, witness in reason.witnesses.items():
                needs_missing_value = is_sufficient(
                    model, row, held - {int(name[1:])}, [False] * len(row)
                )
                assert np.isnan(list(witness.values())).any() == needs_missing_value


@pytest.mark.parametrize(
    "values", [[-3e38, 0, 3e38], [0, 1e-6, 2e-6], [2**24, 2**24 + 2, 2**24 + 4]]
)
def test_witnesses_exist_at_extreme_scales(values):
    X = np.array(values, float)[:, None]
    model = DecisionTreeClassifier().fit(X, [0, 1, 2])
    for row, reason in zip(X, whycert.TreeExplainer(model, data=X).reasons(X), strict=True):
        assert reason.features == ("x0",)
        assert_true_reason(model, row, reason, [False])


def test_answers_do_not_depend_on_jobs_or_other_rows(loans):
    model, X = loans
    explainer = whycert.TreeExplainer(model, data=X)
    alone = [explainer.reason(X.iloc[at], budget=2000) for at in range(20)]
    assert list(explainer.reasons(X[:20], n_jobs=2, budget=2000)) == alone
    assert list(pickle.loads(pickle.dumps(explainer)).reasons(X[:20], budget=2000)) == alone
    with joblib.parallel_config(backend="loky"):
        assert list(explainer.reasons(X[:20], n_jobs=2, budget=2000)) == alone
    assert len(explainer.reasons(X[:0])) == 0


def test_only_the_real_model_confirms_a_witness():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    explainer = whycert.TreeExplainer(model)
    model.tree_.threshold[0] = 5
    with pytest.raises(whycert.ModelError, match="contradicts"):
        explainer.reason([0])


def test_a_witness_that_changes_nothing_is_never_reported(loans, monkeypatch):
    model, X = loans
    monkeypatch.setattr(query, "witness_row", lambda _, row, __, cells: row + 0 * cells)
    with pytest.raises(AssertionError, match="false witness"):
        whycert.TreeExplainer(model).reason(X.iloc[0])


def test_z3_refuses_a_huge_model(loans, monkeypatch):
    model, X = loans
    monkeypatch.setattr(z3_oracle, "MOST_TERMS", 10)
    with pytest.raises(whycert.ModelError, match="at most 10"):
        whycert.TreeExplainer(model).reason(X.iloc[0], solver="z3")


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(("name", "solver"), [("search", SearchOracle), ("z3", z3_oracle.Z3Oracle)])
def test_ctrl_c_stops_every_worker_of_a_hopeless_search(name, solver, n_jobs, monkeypatch):
    rows = np.zeros((n_jobs, 15))
    explainer = whycert.TreeExplainer(pigeonhole_forest(14), data=rows)
    explainer.reason(rows[0], budget=10**7)
    ask = solver.search_fixed
    monkeypatch.setattr(
        solver, "search_fixed", lambda own, fixed, budget: ask(own, fixed & False, budget)
    )
    call = partial(explainer.reasons, rows, n_jobs=n_jobs, solver=name, budget=10**15)
    assert_ctrl_c_stops(call, n_jobs, monkeypatch, work=10**7 * (name == "search"), looks=8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "sat"}, "'search' or 'z3'"),
        ({"budget": -1}, "budget must be a whole number"),
        ({"budget": 0.5}, "budget must be a whole number"),
        ({"timeout": 0}, "positive number of seconds"),
        ({"timeout": float("nan")}, "positive number of seconds"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_options_are_named(loans, options, message):
    model, X = loans
    with pytest.raises(whycert.InputError, match=message):
        whycert.TreeExplainer(model).reasons(X, **options)


def test_a_forest_kept_for_one_unusual_row_changes_no_other_rows_reason(loans):
    model, X = loans
    rows = X[:12].astype({"income": float, "age": float})
    rows.iloc[:8, 0] += 0.5
    rows.iloc[4:, 2] += 0.5
    fresh = [whycert.TreeExplainer(model, data=X).reason(row) for row in rows.to_dict("records")]
    assert list(whycert.TreeExplainer(model, data=X).reasons(rows)) == fresh
