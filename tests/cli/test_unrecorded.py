"""What a model file does not record comes from the user, or the run is refused."""

import json
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.sparse import csr_matrix
from support.commands import as_process, records, save
from support.libraries import catboost, lightgbm, xgboost

import whycert

DATA = ("--data", "train.csv")


@pytest.fixture
def run(cli):
    """Gives the command's labels for the first rows of a table, or the message of its refusal."""

    def labels(name, X, *options):
        X.to_csv("train.csv", index=False)
        X[:20].to_csv("rows.csv", index=False)
        done = cli("reasons", name, "rows.csv", "--out", "out.jsonl", *options)
        assert done.code in (0, 2), done.err
        return done.err if done.code else [one["prediction"] for one in records("out.jsonl")]

    return labels


def incomes(marker):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"income": random.integers(10, 100, 400), "debt": random.integers(1, 9, 400)})
    y = (X.income + 3 * X.debt > 70) * 1
    y[::5] = (X.debt[::5] < 7) * 1
    X.loc[::5, "income"] = marker
    return X, y


@pytest.mark.parametrize("marker", [-999, 9999, -1, 0, -7, 255])
def test_a_marker_of_missing_values_is_asked_for(run, cli, marker):
    X, y = incomes(marker)
    model = xgboost(missing=marker).fit(X, y)
    model.save_model("model.json")
    assert "--missing" in run("model.json", X, *DATA)
    assert f"--missing {marker}" in run("model.json", X)
    assert run("model.json", X, *DATA, "--missing", "nan") != model.predict(X[:20]).tolist()
    assert run("model.json", X, *DATA, "--missing", marker) == model.predict(X[:20]).tolist()
    assert cli("verify", "model.json", "out.jsonl", "--missing", marker).code == 0
    assert cli("verify", "model.json", "out.jsonl", "--missing", "nan").code == 3


def test_a_booster_records_no_marker_either():
    X, y = incomes(-999)
    model = xgboost(missing=-999).fit(X, y)
    booster = model.get_booster()
    with pytest.raises(whycert.InputError, match="'income' holds -999"):
        whycert.TreeExplainer(booster).reason({"income": -999, "debt": 3})
    explainer = whycert.TreeExplainer(booster, data=X, missing=-999)
    np.testing.assert_array_equal(explainer.predict(X), model.predict(X))
    with pytest.raises(whycert.InputError, match="its own rule"):
        whycert.TreeExplainer(model, missing=0)


def visits(marker):
    """Rows with the marker go as those with many visits do, so every split sends it right."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"visits": random.poisson(4, 600) + 1, "age": random.integers(20, 80, 600)})
    X.loc[:120, "visits"] = marker
    return X, ((X.visits > 6) | (X.visits == marker)) * 1


@pytest.mark.parametrize(("marker", "objective"), [(0, "binary:logistic"), (3, "count:poisson")])
def test_the_covers_show_a_marker_that_is_an_ordinary_number_too(marker, objective):
    X, y = visits(marker)
    marked, plain = (
        xgboost(xgb.XGBRegressor, objective=objective, missing=own).fit(X, y).get_booster()
        for own in (marker, np.nan)
    )
    assert "missing=1" not in marked.get_dump()[0]
    for data in (X, X[::3]):
        with pytest.raises(whycert.InputError, match=f"only if {marker} marks a missing value"):
            whycert.TreeExplainer(marked, data=data)
        explainer = whycert.TreeExplainer(plain, data=data, threshold=0.5)
        assert not explainer.reason(X[:1]).caveats
        assert not explainer.score_range().caveats


@pytest.mark.parametrize("marker", [0, -1])
def test_without_data_a_result_that_rests_on_a_usual_marker_says_so(marker):
    X, y = visits(marker)
    model = xgboost(missing=marker).fit(X, y)
    explainer, rows = whycert.TreeExplainer(model.get_booster()), X[110:130]
    reasons = explainer.reasons(rows)
    is_wrong = [one.prediction for one in reasons] != model.predict(rows)
    assert is_wrong.any()
    assert [one.caveats != () for one in reasons] == is_wrong.tolist()
    assert reasons[0].caveats[0].cells == (("visits", marker),)
    assert not explainer.reason({"visits": 9, "age": marker}).caveats  # No tree splits on age.
    assert explainer.check_monotone("visits").caveats[0].cells == (("visits", 0),)
    assert not whycert.TreeExplainer(model.get_booster(), missing=np.nan).reason(rows[:1]).caveats
    assert f"could change this result: visits = {marker}." in str(reasons[0])


def test_weights_on_the_labels_are_not_taken_for_a_marker():
    """Weights fill the stumps' risky side, as reading the lowest status as missing would."""
    random = np.random.default_rng(0)
    statuses = random.choice([-2, -1, 0, 2], (4000, 2), p=[0.15, 0.3, 0.45, 0.1])
    X = pd.DataFrame(statuses, columns=["may", "june"])
    y = random.random(4000) < 0.1 + 0.6 * (X.may == 2) + 0.3 * (X.june == 2)
    model = xgboost(max_depth=1, n_estimators=12, learning_rate=0.1, scale_pos_weight=4).fit(X, y)
    explainer = whycert.TreeExplainer(model.get_booster(), data=X)
    assert explainer.predict(X).tolist() == model.predict(X).tolist()
    assert explainer.reason({"may": -2, "june": 0}).caveats[0].cells == (("may", -2),)


def test_a_threshold_is_no_marker_however_the_data_has_shifted():
    X = pd.DataFrame({"dose": np.linspace(1, 9, 1000), "stage": np.arange(1000) % 2 + 2})
    model = xgboost(max_depth=1).fit(X, (X.dose > 7) | (X.stage == 3))
    later = X.assign(dose=X.dose.where(X.dose < 7, 3))
    assert whycert.TreeExplainer(model.get_booster(), data=later).predict(X[:1]) == 0


def test_a_usual_marker_among_the_splits_is_a_number():
    X = pd.DataFrame({"loan": np.arange(1, 400)})
    booster = xgboost(max_bin=16).fit(X, X.loan.between(50, 300)).get_booster()
    for data in (None, X):
        assert not whycert.TreeExplainer(booster, data=data).reason({"loan": 99}).caveats
    assert not whycert.TreeExplainer(booster, data=X).score_range().caveats


def test_a_change_to_a_usual_marker_says_so_too():
    X = pd.DataFrame({"debts": [-2, 1, 2, 0] * 20})
    model = xgboost(missing=0).fit(X, X.debts >= 0)
    explainer = whycert.TreeExplainer(model.get_booster(), data=X[:4])
    for found in (
        explainer.counterfactual({"debts": 1}),
        explainer.dependence({"debts": 1}, on=["debts"]),
    ):
        assert found.caveats[0].cells == (("debts", 0),)
    assert model.predict([[0]]) == model.predict([[1]])


def test_an_estimator_saved_its_marker_before_2_0(run):
    X, y = visits(0)
    model = xgboost(missing=0).fit(X, y)
    booster = model.get_booster()
    booster.set_attr(scikit_learn=json.dumps({"_estimator_type": "classifier", "missing": 0}))
    booster.save_model("model.json")
    expected = model.predict(X[:20]).tolist()
    assert whycert.TreeExplainer(booster, missing=0).predict(X[:20]).tolist() == expected
    assert whycert.TreeExplainer(booster).predict(X[:20]).tolist() == expected
    assert run("model.json", X) == expected


def test_a_split_at_a_value_shows_that_it_is_no_marker():
    X, y = incomes(99999)
    model = xgboost().fit(X, y)
    for data in (X, None):
        explainer = whycert.TreeExplainer(model.get_booster(), data=data)
        np.testing.assert_array_equal(explainer.predict(X), model.predict(X))


def test_a_file_of_a_model_fitted_on_a_sparse_matrix(run):
    X, y = incomes(10)
    X["income"] -= 10
    model = xgboost().fit(csr_matrix(X), y)
    model.save_model("model.ubj")
    assert "0 if the model is given sparse" in run("model.ubj", X, *DATA)
    assert run("model.ubj", X, *DATA, "--missing", 0) == model.predict(csr_matrix(X[:20])).tolist()


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_ordinary_numbers_are_not_taken_for_markers(run, method):
    X, y = incomes(99)
    X = X.assign(change=np.resize([-2, -1, 0, 1, 5], len(X)), price=np.arange(600, 1000)[::-1])
    model = xgboost(tree_method=method).fit(X, y ^ (X.price > 900) ^ (X.change > 0))
    model.save_model("model.json")
    assert run("model.json", X, *DATA) == run("model.json", X) == model.predict(X[:20]).tolist()


def test_where_an_early_stopped_booster_stops_is_asked_for(run):
    X, y = incomes(50)
    model = xgboost(n_estimators=50, max_depth=1, learning_rate=0.02, early_stopping_rounds=20)
    model.fit(X, y, eval_set=[(X, 1 - y)], verbose=False)
    model.get_booster().save_model("model.json")
    by_booster = (model.get_booster().predict(xgb.DMatrix(X)) > 0.5) * 1
    X = X.iloc[np.argsort(by_booster == model.predict(X), kind="stable")]
    assert "--rounds best" in run("model.json", X)
    assert run("model.json", X, "--rounds", "best") == model.predict(X[:20]).tolist()
    assert run("model.json", X, "--rounds", "all") == by_booster[X.index[:20]].tolist()
    assert by_booster[X.index[0]] != model.predict(X[:1])
    assert "Leave it out" in run("model.skops", X, "--rounds", "all")


def test_a_forest_as_xgboost_saved_it_before_it_recorded_parallel_trees(run):
    X, y = incomes(50)
    model = xgboost(xgb.XGBRFClassifier, max_depth=1).fit(X, y)
    model.save_model("model.json")
    saved = json.loads(Path("model.json").read_text())
    trees = saved["learner"]["gradient_booster"]["model"]
    del trees["gbtree_model_param"]["num_parallel_tree"], trees["iteration_indptr"]
    saved["learner"]["attributes"] |= {"best_iteration": "0", "best_ntree_limit": "6"}
    assert run(save("model.json", json.dumps(saved)), X) == model.predict(X[:20]).tolist()
    found = whycert.TreeExplainer(model).reason(X[:1]).model_fingerprint
    assert records("out.jsonl")[0]["model_fingerprint"] == found


@pytest.mark.parametrize("labels", [[1, 2], ["approved", "declined, for now"], [False, True]])
def test_a_lightgbm_files_labels_are_positions_until_named(run, cli, labels):
    X, y = incomes(50)
    model = lightgbm().fit(X, np.array(labels)[y])
    model.booster_.save_model("model.txt")
    named = ("--labels", ",".join(f'"{label}"' for label in labels))
    assert set(run("model.txt", X)) == {0, 1}
    assert "Labels are positions" in cli("reasons", "model.txt", "rows.csv").out
    for command in (["advice", "--mutable", "income"], ["importance"]):
        done = cli(command[0], "model.txt", "rows.csv", *DATA, *command[1:], "--target", 1)
        assert (done.code, "--labels" in done.err) == (2, True)
    advised = (*DATA, *named, "--mutable", "income", "--target", labels[0], "--threshold", 0.5)
    assert run("model.txt", X, *advised) == model.predict(X[:20]).tolist()
    assert {one["advice"]["target"] for one in records("out.jsonl")} == {labels[0]}
    assert cli("verify", "model.txt", "out.jsonl", *named, "--threshold", 0.5).code == 0


def test_labels_that_do_not_fit_are_refused(loans):
    booster = lightgbm().fit(*incomes(50)).booster_
    for labels in (["a"], ["a", "a"], ["a", "b", "c"], [None, 1], "ab", {"a", "b"}):
        with pytest.raises(whycert.InputError, match="order"):
            whycert.TreeExplainer(booster, labels=labels)
    with pytest.raises(whycert.InputError, match="labels of its own"):
        whycert.TreeExplainer(loans[0], labels=["declined", "approved"])


@pytest.mark.parametrize("grades", [[1, 2, 3, 4, 5], list("EDCBA")])
@pytest.mark.parametrize("first_region", [0, 1])
def test_lightgbms_labels_belong_to_the_columns_of_category_dtype(run, grades, first_region):
    """The one categorical feature is `region`, while the one list of labels is that of `grade`."""
    codes = np.random.default_rng(0).integers(5, size=(2, 600))
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(codes[0], grades, ordered=True)})
    X["region"] = codes[1] + first_region
    model = lightgbm().fit(X, ((codes[0] > 1) ^ (codes[1] % 2)) * 1, categorical_feature=["region"])
    model.booster_.save_model("model.txt")
    expected = model.predict(X[:20]).tolist()
    assert run("model.txt", X, *DATA) == run("model.txt", X, "--categories", "grade") == expected
    found = run("model.txt", X)
    assert found == expected if first_region else "'grade'" in found


def test_a_lightgbm_file_without_its_line_of_categories(run):
    X, y = incomes(50)
    model = lightgbm().fit(X, y, categorical_feature=["debt"])
    save("model.txt", model.booster_.model_to_string().partition("pandas_categorical")[0])
    assert "'debt' held labels or codes" in run("model.txt", X)
    assert run("model.txt", X, *DATA, "--categorical", "debt") == model.predict(X[:20]).tolist()


def test_the_data_completes_names_that_xgboost_cut_short(run):
    X, y = incomes(50)
    towns = ["Zürich", "Bern", "Genève", "Sion", "Neuchâtel"]
    X["town"] = pd.Categorical(np.resize(towns, len(X)), towns)
    model = xgboost(enable_categorical=True).fit(X, y ^ (X.town == "Neuchâtel"))
    model.save_model("model.json")
    assert run("model.json", X, *DATA) == model.predict(X[:20]).tolist()


def test_a_slice_of_an_xgboost_model_in_python():
    X, y = incomes(50)
    X["debt"] = X.debt.astype("category")
    booster = xgboost(enable_categorical=True).fit(X, y).get_booster()[:4]
    expected = booster.predict(xgb.DMatrix(X, enable_categorical=True)) > 0.5
    for told in ({"data": X}, {"categories": {"debt": X.debt.cat.categories}}):
        explainer = whycert.TreeExplainer(booster, **told)
        np.testing.assert_array_equal(explainer.predict(X.to_dict("records")), expected)
    if b'"enc":[]' in booster.save_raw("json"):  # A release may come to keep them.
        with pytest.raises(whycert.ModelError, match="no labels for 'debt'"):
            whycert.TreeExplainer(booster)
        with pytest.raises(whycert.ModelError, match=r"at least \d categories"):
            whycert.TreeExplainer(booster, categories={"debt": [1, 2]})
    with pytest.raises(whycert.InputError, match="needs no labels for 'income'"):
        whycert.TreeExplainer(booster, data=X, categories={"income": [1, 2]})


@pytest.mark.parametrize("kind", ["cbm", "json"])
def test_catboost_files_keep_their_labels_threshold_and_classes(run, kind):
    X, y = incomes(50)
    cut = catboost().fit(X, y + 7)
    cut.set_probability_threshold(0.55)
    counted = catboost(loss_function="MultiClass", classes_count=5).fit(X, 3 * y + (X.debt > 6))
    for model in (cut, counted):
        model.save_model("model", format=kind)
        assert run("model", X) == model.predict(X[:20]).ravel().tolist()


@pytest.mark.parametrize(
    "command", [["reasons"], ["importance"], ["advice", "--mutable", "income"]]
)
def test_a_decision_that_is_not_the_models_stops_the_run(cli, loans, command):
    model, X = loans
    rows = X[:4].assign(made=np.char.upper(model.predict(X[:4]).astype(str)), ref=list("abcd"))

    def run(rows, column="made"):
        table = save("rows.csv", rows.to_csv(index=False))
        return cli(
            command[0],
            "model.skops",
            table,
            *DATA,
            *command[1:],
            "--decision",
            column,
            "--id",
            "ref",
        )

    assert run(rows).code == 0
    assert "for --decision" in run(rows, "absent").err
    assert "line 2, column 'made': 'maybe' is none" in run(rows.assign(made="maybe")).err
    rows.loc[2, "made"] = "declined" if rows.made[2] == "APPROVED" else "approved"
    done = run(rows)
    assert (done.code, done.out) == (2, "")
    assert "in 1 of 4 rows" in done.err
    assert f"row 3 (c, line 4) has {rows.made[2]}" in done.err


def test_lightgbms_warnings_stay_off_standard_output(cli, capsys):
    X, y = incomes(50)
    model = lgb.LGBMClassifier(n_estimators=3, min_data_in_leaf=5, verbose=0, n_jobs=1).fit(X, y)
    text = model.booster_.model_to_string().replace("[boosting:", "[retired: 1]\n[boosting:")
    done = as_process("verify", save("model.txt", text), save("r.jsonl", '{"kind": "reason"}\n'))
    assert done.out.startswith("Row 1")
    capsys.readouterr()
    whycert.TreeExplainer(model).reason(X[:1])
    assert not capsys.readouterr().out
