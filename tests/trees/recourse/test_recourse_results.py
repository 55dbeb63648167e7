"""Options, errors, results and pictures of counterfactuals and radii."""

import _thread
import json
import math
import threading
from dataclasses import FrozenInstanceError

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import whycert
from whycert.report.recourse_plots import plot_adversarial, plot_plan
from whycert.trees.results.counterfactuals import Counterfactual, Counterfactuals, Radii
from whycert.trees.search.budget import Budget

ROW = {"income": 30, "debt": 0.8, "age": 40, "owner": False}


@pytest.fixture(scope="module")
def explainer(loans):
    return whycert.TreeExplainer(loans[0], data=loans[1])


def stump(low, high, kind=DecisionTreeClassifier):
    X = np.array([[low], [high]] * 30, float)
    return whycert.TreeExplainer(kind().fit(X, [0, 1] * 30), data=X)


def test_the_radius_ignores_whole_numbers_and_the_datas_range():
    explainer = stump(2, 4)
    assert explainer.counterfactual([3], scale=None).distance == 1
    radius = explainer.radius([3], scale=None)
    assert 0 < radius.radius <= radius.upper_bound == radius.nearest.row["x0"] - 3 < 1e-6
    assert str(explainer.radius([1], norm="l0")).startswith(
        "The model predicts 0 for every row nearer than 1 in L0 distance, with no value missing."
    )
    constant = whycert.TreeExplainer(DecisionTreeClassifier().fit([[0], [0], [0]], [0, 0, 1]))
    assert constant.radius([0], scale=None).radius == math.inf


def test_distances_survive_the_ends_of_the_floats():
    tiny = stump(-1, 1, HistGradientBoostingClassifier)
    found = tiny.counterfactual([0], norm="l2", scale=None, fractional=["x0"])
    assert (found.status, found.distance, found.row) == ("optimal", 5e-324, {"x0": 5e-324})
    assert tiny.radius([0], norm="l2", scale=None).radius == 0
    for method in ("exact", "muc", "opt"):
        far = tiny.counterfactual([-1.7e308], method=method, norm="l2", scale=None)
        assert (far.status, far.row, far.distance) == ("feasible", {"x0": 1}, 1.7e308)
        assert far.lower_bound < far.distance
        json.dumps(far.to_dict(), allow_nan=False)


def test_steps_are_exact_decimals_and_bounds_bind_only_what_changes(explainer):
    assert stump(0, 0.7).counterfactual([0.1], steps={"x0": 0.1}).row == {"x0": 0.4}
    assert stump(0, 0.7).counterfactual([0.1], steps={"x0": 1e-300}).distance < 0.36
    found = explainer.counterfactual(ROW | {"debt": 0.1 + 0.7}, bounds={"age": (70, 75)})
    assert found.row["age"] == 40


def test_a_link_pushes_a_feature_that_the_model_never_reads():
    X = pd.DataFrame({"late_30_days": [0, 1, 4, 5], "late_12_months": [9, 1, 4, 9]})
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), data=X)
    for link in ("late_30_days <= late_12_months", "late_12_months>=late_30_days", tuple(X)):
        found = explainer.counterfactual(X.iloc[1], order=[link], steps={"late_12_months": 3})
        assert found.row == {"late_30_days": 3, "late_12_months": 4}


@pytest.mark.parametrize("method", ["exact", "muc", "opt"])
def test_a_row_that_has_the_target_needs_no_change(explainer, method):
    found = explainer.counterfactual(ROW, "declined", method=method)
    assert (found.status, found.changes, found.distance, found.row) == ("optimal", {}, 0, ROW)
    assert "nothing needs to change" in str(found)


@pytest.mark.parametrize("method", ["exact", "muc", "opt"])
def test_answers_repeat_whatever_the_other_rows_and_jobs(explainer, loans, method):
    X, options = loans[1][:6], {"method": method, "budget": 3_000_000}
    alone = [explainer.counterfactual(row, **options) for row in X.to_dict("records")]
    assert list(explainer.counterfactuals(X, n_jobs=2, **options)) == alone
    if method == "opt":  # The MUC attack starts so near that no sample improves on it here.
        assert list(explainer.counterfactuals(X, seed=1, **options)) != alone


def test_other_processes_give_the_same_advice(explainer, loans):
    X = loans[1][:2]
    with parallel_config("loky"):
        found = explainer.advice_table(X, immutable=["age"], n_jobs=2)
    assert found == explainer.advice_table(X, immutable=["age"])


def test_the_attacks_optimise_beyond_their_first_direction():
    random = np.random.default_rng(0)
    X = random.random((600, 6))
    model = RandomForestClassifier(15, max_depth=5, random_state=0).fit(X, X[:, :2].sum(axis=1) > 1)
    explainer = whycert.TreeExplainer(model, data=X)

    def mean(**options):
        return np.mean([one.distance for one in explainer.counterfactuals(X[:6], **options)])

    best = mean(norm="l2")
    for method in ("muc", "opt"):
        optimised = mean(method=method)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("whycert.trees.recourse.attacks.methods.ITERATIONS", 0)
            assert best <= optimised < min(mean(method=method), 1.3 * best)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_every_search(n_jobs, monkeypatch):
    random = np.random.default_rng(0)
    X = random.random((800, 30))
    model = RandomForestClassifier(400, random_state=0).fit(X, X.sum(axis=1) > 15)
    explainer, charge = whycert.TreeExplainer(model, data=X), Budget.charge
    calls, budgets, lock = [], {}, threading.Lock()

    def interrupting(budget, work):
        with lock:
            budgets[id(budget)] = budget
            calls.append(work)
            if len(calls) == 6:
                _thread.interrupt_main()
        charge(budget, work)

    monkeypatch.setattr(Budget, "charge", interrupting)
    with pytest.raises(KeyboardInterrupt):
        explainer.radii(np.full((2, 30), 0.99), budget=10**15, n_jobs=n_jobs)
    assert all(budget.spent for budget in budgets.values())
    assert max(calls) < 10**7


def test_a_model_edited_in_place_is_caught():
    model = DecisionTreeClassifier().fit([[2], [4]], [0, 1])
    explainer = whycert.TreeExplainer(model)
    model.tree_.threshold[0] = 9
    with pytest.raises(whycert.ModelError, match="contradicts"):
        explainer.counterfactual([2], scale=None)


def test_results_are_frozen_readable_and_stored_whole(explainer, loans):
    X = loans[1][:30].set_axis([f"<{at}>" for at in range(30)])
    options = {"mutable": ["owner", "debt"], "bounds": {"debt": (0.3, math.inf)}}
    found, radii = explainer.counterfactuals(X, **options), explainer.radii(X, missing=True)
    assert {each.status for each in found} == {"optimal", "impossible"}
    for table, kind in ((found, Counterfactuals), (radii, Radii)):
        assert kind.from_dict(json.loads(json.dumps(table.to_dict(), allow_nan=False))) == table
        assert list(table.to_frame().index) == list(X.index)
        assert "&lt;0&gt;" in table._repr_html_()
        assert all(str(one).splitlines()[0] in one._repr_html_() for one in table)
    assert "owner: False -> True" in str(
        explainer.counterfactual(ROW, allowed={"owner": [True]}, weights={"owner": 1e-9}, norm="l1")
    )
    impossible = next(each for each in found if each.status == "impossible")
    assert "income and age may not change; debt may change only to a value of at least 0.3" in str(
        impossible
    )
    with pytest.raises(FrozenInstanceError):
        impossible.status = "optimal"
    with pytest.raises(whycert.InputError, match="damaged"):
        Counterfactual.from_dict(impossible.to_dict() | {"status": "optimal"})
    assert explainer.counterfactuals(X[:0]).to_frame().empty


def test_a_toml_file_says_what_keywords_do(explainer, tmp_path):
    path = tmp_path / "limits.toml"
    text = (
        'immutable = ["age"]\nmax_changes = 2\n[bounds]\nincome = [0, inf]\n[steps]\nincome = 7\n'
    )
    path.write_text(text, encoding="utf-8-sig")
    options = {"bounds": {"income": (0, math.inf)}, "steps": {"income": 7}, "max_changes": 2}
    expected = explainer.counterfactual(ROW, immutable="age", **options)
    assert explainer.counterfactual(ROW, constraints=path) == expected
    assert explainer.counterfactual(ROW, constraints=options, immutable=["age"]) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "maybe"}, "no label 'maybe'"),
        ({"target": ["approved"]}, "no label"),
        ({"immutable": ["agee"]}, "immutable names .* 'agee'"),
        ({"weights": {"agee": 1}}, "weights names .* 'agee'"),
        ({"imutable": ["age"]}, "unknown options 'imutable'"),
        ({"immutable": 3}, "must be a list"),
        ({"bounds": [("age", 1, 2)]}, "must map"),
        ({"mutable": ["age"], "immutable": ["age"]}, "'age' cannot be in both"),
        ({"increase_only": ["age"], "decrease_only": ["age"]}, "'age' cannot be in both"),
        ({"bounds": {"age": (9, 1)}}, "'age' run from 9 down to 1"),
        ({"bounds": {"age": (900, None)}}, "'age' run from 900 down to 79"),
        ({"bounds": {"age": (1, math.nan)}}, "bound of 'age' must be a number"),
        ({"bounds": {"age": (1.2, 1.8)}}, "no value .* age may change only to a whole"),
        ({"bounds": {"owner": (2, 3)}}, "no value .* owner"),
        ({"bounds": {"age": (1, 2)}, "allowed": {"age": [5]}}, "no value .* age"),
        ({"allowed": {"age": []}}, "'age' is empty"),
        ({"steps": {"age": 0}}, "step of 'age' must be finite and above 0"),
        ({"steps": {"age": 0.5}, "whole": ["age"]}, "'age' is whole"),
        ({"fractional": ["owner"]}, "'owner' takes only whole"),
        ({"order": ["age < income"]}, "Write each link"),
        ({"order": ["age <= income", "income <= age"]}, "form a loop"),
        ({"order": ["age <= income"]}, "40 exceeds 'income', which is 30"),
        ({"order": ["debt <= age"], "fill": ["debt"]}, "'debt' cannot be in both"),
        ({"max_changes": -1}, "max_changes"),
        ({"probability": 1.5}, "probability"),
        ({"norm": "l3"}, "Unknown norm 'l3'"),
        ({"scale": "sd"}, "Unknown scale 'sd'"),
        ({"weights": {"age": 0}}, "weight of 'age'"),
        ({"method": "dice"}, "Unknown method 'dice'"),
        ({"method": "muc", "norm": "l1"}, "'muc' minimises 'l2', not 'l1'"),
        ({"method": "opt", "max_changes": 0}, "'opt' cannot obey 'max_changes'"),
        ({"method": "muc", "probability": 0.7}, "cannot obey 'probability'"),
        ({"method": "muc", "order": ["debt <= age"]}, "cannot obey 'order'"),
        ({"method": "muc", "allowed": {"age": [3]}}, "cannot obey 'allowed'"),
        ({"method": "muc", "fill": ["debt"]}, "cannot obey 'fill'"),
        ({"constraints": "absent.toml"}, "absent.toml: No such file"),
        ({"budget": -1}, "budget"),
        ({"timeout": 0}, "timeout"),
        ({"seed": "a"}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_named(explainer, options, message):
    with pytest.raises(whycert.InputError, match=message):
        explainer.counterfactual(ROW, **options)


def test_what_a_question_lacks_is_named(explainer, loans):
    bare = whycert.TreeExplainer(loans[0])
    with pytest.raises(whycert.InputError, match="needs a scale for 'debt'"):
        bare.counterfactual(ROW, scale={"income": 100}, mutable=["income", "debt"])
    assert bare.counterfactual(ROW, scale={"income": 100}, mutable=["income"]).status == "optimal"
    assert bare.counterfactual(ROW, scale=None, method="muc").status == "feasible"
    with pytest.raises(whycert.InputError, match="starts from training rows"):
        bare.counterfactual(ROW, scale=None, method="opt")
    with pytest.raises(whycert.InputError, match=r"call counterfactuals\(\)"):
        explainer.counterfactual(loans[1])
    three = whycert.TreeExplainer(DecisionTreeClassifier().fit([[0], [1], [2]], [0, 1, 2]))
    with pytest.raises(whycert.InputError, match="two labels"):
        three.counterfactual([0], scale=None, probability=0.9)


def test_a_plan_is_drawn_with_its_values_as_plain_text():
    X = pd.DataFrame({r"$\bad$": [0.0, 10, 20, 30]})
    model = DecisionTreeClassifier().fit(X, [r"$\no$", r"$\no$", "yes", "yes"])
    explainer = whycert.TreeExplainer(model, data=X)
    ax = plot_plan(explainer.advice([0], immutable=[], bounds={X.columns[0]: (0, 30)}))
    ax.figure.canvas.draw()
    assert {"0", "20", "30"} <= {text.get_text() for text in ax.texts}
    proved = ax.patches[-1]
    assert (proved.get_x(), proved.get_width()) == pytest.approx((2 / 3, 1 / 3))
    assert plot_plan(explainer.counterfactual([0]), ax=ax) is ax
    with pytest.raises(whycert.InputError, match="no plan 2"):
        plot_plan(explainer.advice([0], immutable=[]), 2)
    plt.close(ax.figure)


def test_an_image_is_drawn_beside_its_twin_and_their_difference():
    X = np.random.default_rng(0).integers(0, 256, (60, 12))
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(X, X[:, 5] > 128), data=X)
    found = explainer.counterfactual(X[0], method="muc", scale=None)
    difference = np.array(list(found.row.values())) - X[0]
    figure = plot_adversarial(found, found, shape=(3, 4))
    np.testing.assert_array_equal(figure.axes[5].images[0].get_array().ravel(), difference)
    plot_adversarial(found, shape=(2, 2, 3)).canvas.draw()
    with pytest.raises(whycert.InputError, match="12 features do not make an image"):
        plot_adversarial(found)
    plt.close("all")
