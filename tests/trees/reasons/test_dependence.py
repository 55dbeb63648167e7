"""The fairness question, against brute force."""

from itertools import combinations

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.tree import DecisionTreeClassifier
from support.brute_force import assert_true_reason, cell_values, is_sufficient, product, random_case
from support.made_explainers import MadeCase

import whycert


def can_flip(model, row, axes):
    """Whether the label can change when some features take the values given for them."""
    rows = product([np.append(axes.get(at, []), value) for at, value in enumerate(row)])
    return bool((model.predict(rows) != model.predict([row])).any())


def test_the_answer_and_its_witness_agree_with_brute_force():
    outcomes = set()
    for seed in range(60):
        model, X = random_case(seed)
        data, width = X[: [4, 40][seed % 3 == 0]], X.shape[1]  # Few rows leave many cells unseen.
        explainer, asked = whycert.TreeExplainer(model, data=data), range(width)[-(1 + seed % 3) :]
        names, solver = [f"x{at}" for at in asked], "z3" if seed % 10 == 4 else "search"
        for row, answer in zip(
            X[2:6], explainer.dependences(X[2:6], on=names, solver=solver), strict=True
        ):
            missing = np.isnan(data).any(axis=0) | np.isnan(row)
            independent = is_sufficient(model, row, set(range(width)) - set(asked), missing)
            assert answer.status == ("independent" if independent else "dependent")
            assert answer.within_data == can_flip(
                model, row, {at: np.unique(data[:, at]) for at in asked}
            )
            outcomes.add((answer.status, answer.within_data))
            if independent:
                assert answer.witness is None
                assert answer.reason.minimal
                assert not set(answer.reason.features) & set(names)
                assert_true_reason(model, row, answer.reason, missing)
                continue
            witness = np.array(list(answer.witness.values()))
            assert model.predict([witness]) == answer.witness_prediction != answer.prediction
            changed = np.flatnonzero(~np.isclose(witness, row, 0, 0, equal_nan=True))
            assert set(changed) <= set(asked)
            assert list(answer.changes) == [f"x{at}" for at in changed]
            outside = [
                at
                for at in changed
                if not np.isclose(data[:, at], witness[at], 0, 0, equal_nan=True).any()
            ]
            assert answer.outside_data == tuple(f"x{at}" for at in outside)
            assert answer.within_data == (not outside)

            # No unseen value could be a seen one, and no change could be left out.
            axes = {
                at: cell_values(model, at, missing[at]) if at in outside else np.unique(data[:, at])
                for at in asked
            }
            for at in outside:
                assert not can_flip(model, row, axes | {at: np.unique(data[:, at])})
            for at in changed:
                assert not can_flip(model, row, {own: axes[own] for own in changed if own != at})
    assert outcomes == {("independent", False), ("dependent", False), ("dependent", True)}


@pytest.mark.parametrize("seed", range(42))
def test_it_agrees_for_categories_sets_and_cutoffs(seed):
    case = MadeCase(seed, data=np.random.default_rng(seed).integers(250, size=3))
    made = case.made
    for at, asked in zip(case.some_rows(6), combinations(range(4), 2), strict=True):
        others = [own for own in range(4) if own not in asked]
        flipped = made.matching(at, others) & (made.labels != made.labels[at])
        real = np.ones(len(made.rows), bool)
        for own in asked:
            data = case.data[:, own]
            if own == case.kind:  # A label that the model does not know has no name to give.
                data = data[data != len(made.domain.features[own].categories)]
            values = np.append(data, made.rows[at, own])
            real &= np.isclose(made.rows[:, own, None], values, equal_nan=True).any(axis=1)
        answer = case.dependence(at, asked)
        assert answer.status == ("dependent" if flipped.any() else "independent")
        assert (
            answer.within_data
            == (flipped & real).any()
            == bool(answer.flip and not answer.outside_data)
        )


def test_the_witness_takes_the_nearest_value_in_data():
    X = pd.DataFrame({"age": [20, 31, 47, 58, 66, 79], "sex": [0, 1, 0, 1, 0, 1]})
    model = DecisionTreeClassifier().fit(X, np.where(X.age > 50, "declined", "approved"))
    explainer = whycert.TreeExplainer(model, data=X)
    answer = explainer.dependence(X.iloc[5], on=["sex", "age"])
    assert answer.changes == {"age": (79, 47)}
    assert str(answer).splitlines() == [
        "Every reason for declined uses age or sex. The model predicts approved if:",
        "  age goes from 79 to 47",
        "Every new value occurs in data.",
    ]
    assert str(explainer.dependence(X.iloc[5], on="sex", widen=True)).splitlines()[:3] == [
        "This decision does not depend on sex.",
        "The model predicts declined whenever:",
        "  age is at least 53 (here 79)",
    ]
    with pytest.raises(TypeError, match="status"):
        bool(answer)


def test_a_value_between_two_codes_is_not_passed_off_as_real():
    """ExtraTrees cut anywhere between 0 and 1, so 0.4 can get a label that neither does."""
    random = np.random.default_rng(0)
    X = random.integers(0, [2, 4, 4], (60, 3))
    model = ExtraTreesClassifier(5, random_state=1).fit(X, random.integers(3, size=60))
    rows = product([[0, 1], np.arange(0, 3.1, 0.5), np.arange(0, 3.1, 0.5)])
    answers = whycert.TreeExplainer(model, data=X).dependences(rows, on="x0")
    swapped = model.predict(np.abs(rows - [1, 0, 0])) != model.predict(rows)
    assert answers.to_frame().within_data.tolist() == swapped.tolist()
    odd = next(answer for answer in answers if answer.outside_data)
    assert 0 < odd.witness["x0"] < 1
    assert "Values from data alone never change this decision." in str(odd)


def test_a_spent_budget_is_never_taken_for_an_answer():
    outcomes = set()
    for seed in range(14):
        case = MadeCase(seed, data=slice(2))
        for at in case.some_rows(2):
            truth = case.dependence(at, [0, 1, 2])
            for budget in (0, 30, 300, 3000, 30_000):
                answer = case.dependence(at, [0, 1, 2], budget)
                assert answer.status in (truth.status, "unknown")
                assert answer.within_data in (truth.within_data, None)
                outcomes.add((answer.status, answer.within_data))
    assert outcomes >= {("unknown", None), ("dependent", None), ("dependent", True)}


def test_answers_do_not_depend_on_jobs(loans):
    model, X = loans
    explainer, rows = whycert.TreeExplainer(model, data=X), X.iloc[40:10:-1]
    alone = [explainer.dependence(rows.iloc[at], on=["age", "owner"]) for at in range(len(rows))]
    with joblib.parallel_config(backend="loky"):
        together = explainer.dependences(rows, on=["age", "owner"], n_jobs=2)
    assert list(together) == alone
    assert together.to_frame().index.equals(rows.index)
    assert explainer.dependence(X.iloc[0], on="age", timeout=1e-12).status == "unknown"


@pytest.mark.parametrize(
    ("with_data", "on", "message"),
    [
        (False, "age", "data=X_train"),
        (True, [], "names no feature"),
        (True, "sex", "on names .*'sex'"),
    ],
)
def test_bad_questions_are_named(loans, with_data, on, message):
    model, X = loans
    with pytest.raises(whycert.InputError, match=message):
        whycert.TreeExplainer(model, data=X if with_data else None).dependence(X.iloc[0], on=on)
