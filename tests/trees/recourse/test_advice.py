"""Advice against brute force, its letter, and the command."""

import csv
import json
import math
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support.brute_force import product
from support.recourse_cases import made_case, real_case
from support.twin_recourse import changed, random_options

import whycert
from whycert.cli import app
from whycert.trees.recourse.columns import _column
from whycert.trees.results.advice import Advice, AdviceTable

QUARTERS = np.arange(-8, 32) / 4


def lifted(options, obstacles, twin):
    """The options without some constraints."""
    options = {key: each.copy() if hasattr(each, "copy") else each for key, each in options.items()}
    for each in obstacles:
        name = each.features[0] if each.features else None
        if each.kind in ("immutable", "increase_only", "decrease_only"):
            options[each.kind].remove(name)
        elif each.kind in ("bounds", "usual_range"):
            options["bounds"][name] = (-9, 9)
        elif each.kind == "step":
            del options["steps"][name]
            options.setdefault("fractional", []).append(name)
        elif each.kind == "allowed":
            del options["allowed"][name]
            if name not in twin.categories:
                options["bounds"].setdefault(name, (-9, 9))
                options.setdefault("fractional", []).append(name)
        elif each.kind == "stays_missing":
            options["fill"].append(name)
        elif each.kind == "order":
            options["order"].remove(each.features)
        else:
            del options[each.kind]
    return options


def assert_ranges_work(case, options, row, plan):
    axes = [[value] for value in case.twin.numbers(plan.row)]
    for name, (low, high) in plan.ranges.items():
        if name not in case.twin.categories:
            inside = QUARTERS[(low <= QUARTERS) & (high >= QUARTERS)]
            axes[case.twin.names.index(name)] = [low, *inside, high]
    rows = product(axes)
    assert (case.predict(rows) == plan.prediction).all()
    assert case.twin.keeps_joint_limits(options, row, rows).all()
    assert case.twin.obeys(options, row, rows[0])
    assert case.twin.obeys(options, row, rows[-1])
    return len(np.unique(rows[:, ~np.isnan(rows[0])], axis=0)) > 1


def test_plans_ranges_and_obstacles_agree_with_brute_force():
    seen = Counter()
    for seed in range(56):
        case = made_case(seed) if seed % 2 else real_case(seed // 2)
        twin = case.twin
        for row, target, random in case.questions(seed, 5):
            options = random_options(random, twin, row)
            options["either_way"] = True
            advice = case.explainer.advice(case.given(row), target, margin=0, **options)
            usual = {c.features[0]: c.values for c in advice.constraints if c.kind == "usual_range"}
            options["bounds"] |= usual
            listed = {c.features[0]: c.values for c in advice.constraints if c.kind == "allowed"}
            options["allowed"] = listed | options.get("allowed", {})
            assert Advice.from_dict(json.loads(json.dumps(advice.to_dict()))) == advice
            steps = {c.features[0]: c.values[0] for c in advice.constraints if c.kind == "step"}
            options["steps"], is_wanted = steps, case.wanting(row, target)
            rows = twin.allowed_rows(options, row)
            rows = rows[is_wanted(rows)]
            assert advice.status == ("optimal" if len(rows) else "impossible")
            if not len(rows):
                anything = {"fill": twin.names, "fractional": twin.names}
                anything["bounds"] = dict.fromkeys(twin.names, (-9, 9))
                freed = lifted(options, advice.obstacles, twin) if advice.obstacles else anything
                assert is_wanted(twin.allowed_rows(freed, row)).any() == bool(advice.obstacles)
                seen["obstacles"] += bool(advice.obstacles)
            for at, plan in enumerate(advice.plans):
                new = twin.numbers(plan.row)
                assert is_wanted(new[None, :])[0]
                seen["ranges"] += assert_ranges_work(case, options, row, plan)
                # Each is the cheapest that does not change all the features of an earlier one.
                assert plan.distance == pytest.approx(twin.distances(options, row, rows).min())
                rows = rows[~changed(row, rows)[:, changed(row, new)].all(axis=1)]
                seen["later plans"] += at > 0
            assert len(advice.plans) == 3 or not len(rows)
    assert min(seen["obstacles"], seen["ranges"], seen["later plans"]) > 25


@pytest.fixture(scope="module")
def lender():
    """Approves an income above 50,000 with little debt, or a home owner who has savings."""
    axes = {
        "income": np.arange(10_000, 100_001, 2_500),
        "debt": [0, 0.1, 0.2, 0.3, 0.4, 0.5],
        "savings": [0, 100, 200, 300],
        "<home>": ["rented", "$own$ <b>"],
        "age": [20, 60],
    }
    X = pd.MultiIndex.from_product(axes.values()).to_frame(index=False, name=list(axes))
    owns = (X["<home>"] != "rented") & (X.savings > 150)
    y = np.where(((X.income > 50_000) & (X.debt < 0.25)) | owns, "approved", "declined")
    columns = make_column_transformer((OneHotEncoder(), ["<home>"]), remainder="passthrough")
    model = make_pipeline(columns, DecisionTreeClassifier(random_state=0)).fit(X, y)
    return whycert.TreeExplainer(model, data=X), model, X


ROW = {"income": 40_000, "debt": 0.3, "savings": 0, "<home>": "rented", "age": 20}
CAVEAT = "This is what the model would decide if all else stayed the same. It is not a promise."


def test_the_letter_gives_amounts_percentages_and_ranges(lender):
    advice = lender[0].advice(ROW, "approved", immutable=["age"])
    assert advice.letter("No. 17").splitlines() == [
        "Dear No. 17,",
        "The model's decision is declined. It would be approved after any one of these plans.",
        "",
        "Plan 1",
        "  - Increase income by 15,000 (37.5%), from 40,000 to 55,000. "
        "Any value from 55,000 to 95,000 works.",
        "  - Reduce debt by 0.1 (33.3%), from 0.3 to 0.2. Any value from 0 to 0.2 works.",
        "",
        "Plan 2",
        "  - Increase savings by 200, from 0 to 200. Any value from 200 to 300 works.",
        '  - Change <home> from "rented" to "$own$ <b>".',
        "",
        "Take all the steps of a plan together.",
        "Going beyond the values given may not work.",
        CAVEAT,
    ]
    page = advice.letter_html("<i>")
    step = "Change &lt;home&gt; from &quot;rented&quot; to &quot;$own$ &lt;b&gt;&quot;."
    assert f"<li>{step}</li>" in page
    assert "Dear &lt;i&gt;," in page
    assert CAVEAT in advice._repr_html_()


def test_or_more_is_said_only_of_a_range_proved_without_end(lender):
    options = {"mutable": ["income", "debt"], "bounds": {"income": (0, math.inf)}}
    advice = lender[0].advice(ROW, "approved", **options)
    assert advice.plans[0].ranges == {"income": (55_000, math.inf), "debt": (0, 0.2)}
    assert "Any value of 55,000 or more works." in str(advice)
    assert Advice.from_dict(json.loads(json.dumps(advice.to_dict(), allow_nan=False))) == advice

    X = np.arange(10.0)[:, None]
    bump = whycert.TreeExplainer(DecisionTreeClassifier().fit(X, abs(X[:, 0] - 5) < 2), data=X)
    advice = bump.advice([1], mutable=["x0"], either_way=True, bounds={"x0": (0, math.inf)})
    assert advice.plans[0].ranges == {"x0": (4, 6)}


@pytest.mark.parametrize(
    ("options", "obstacle"),
    [
        ({"mutable": ["income"]}, "debt may not change"),
        ({"mutable": ["income", "debt"], "increase_only": ["debt"]}, "debt may only increase"),
        (
            {"mutable": ["income", "debt"], "bounds": {"income": (0, 45_000)}},
            "income may change only to a value from 0 to 45000",
        ),
        ({"immutable": [], "max_changes": 1}, "at most 1 feature may change"),
    ],
)
def test_the_analyst_reads_what_is_in_the_way_and_the_applicant_does_not(lender, options, obstacle):
    row = ROW | {"savings": 100}
    advice = lender[0].advice(row, "approved", **options)
    assert (advice.status, advice.plans) == ("impossible", ())
    assert "No allowed change would lead to approved.\n\nThese limits" in str(advice)
    assert [str(each) for each in advice.obstacles] == [obstacle]
    assert "These limits" in advice._repr_html_()
    sent = "The model's decision is declined. No change that we can advise would make it approved."
    assert advice.letter() == sent
    assert "limits" not in advice.letter_html()


def test_without_a_target_no_view_tells_anyone_what_to_do(lender):
    table = lender[0].advice_table([ROW | {"income": 90_000, "debt": 0}], mutable=["debt"])
    case = "would be declined if debt were from 0.3 to 0.5, instead of 0"
    assert (table[0].summary, table.to_frame().advice.item()) == (f"it {case}", f"It {case}.")
    assert table[0].letter().splitlines() == [
        "The model's decision is approved. It would be different in this case.",
        "",
        "Case 1: it would be declined if",
        "  - debt were from 0.3 to 0.5, instead of 0",
        "",
        CAVEAT,
    ]
    assert "Increase" not in table[0].letter_html() + str(table) + table[0]._repr_html_()


def test_advice_says_when_the_budget_left_its_obstacles_unproved(lender):
    row, options = ROW | {"savings": 100}, {"immutable": [], "max_changes": 1}
    seen = set()
    for budget in (2000, 8000, 30_000, 100_000, None):
        advice = lender[0].advice(row, "approved", budget=budget, **options)
        assert advice.status == "impossible"
        assert advice.obstacles_proved == ("could tell which" not in str(advice))
        assert "limits" not in advice.letter()
        assert len(advice.obstacles) == 1 or not advice.obstacles_proved
        assert Advice.from_dict(advice.to_dict()) == advice
        seen.add(advice.obstacles_proved)
    assert seen == {True, False}


@pytest.mark.parametrize("method", ["muc", "opt"])
def test_the_attacks_give_letters_in_the_same_round_steps(lender, method):
    explainer, model, _ = lender
    advice = explainer.advice(ROW, "approved", immutable=["age"], method=method, budget=10**6)
    assert advice.plans[0].changes == {"income": (40_000, 55_000), "debt": (0.3, 0.2)}
    assert set(model.predict(pd.DataFrame(plan.row for plan in advice.plans))) == {"approved"}
    assert (advice.status, advice.method) == ("feasible", method)
    assert "A smaller change may also work." in str(advice)


def test_many_rows_give_a_frame_with_a_line_for_each_plan(lender):
    X = pd.DataFrame([ROW, ROW | {"income": 90_000, "debt": 0}], index=["ann", "bo"])
    table = lender[0].advice_table(X, "approved", immutable=["age"], n_jobs=2)
    frame = table.to_frame()
    assert list(zip(frame.index, frame.plan, strict=True)) == [("ann", 1), ("ann", 2), ("bo", 0)]
    assert (
        frame.advice["bo"] == "The model's decision is already approved. Nothing needs to change."
    )
    assert frame.ranges.iloc[1]["savings"] == (200, 300)
    assert AdviceTable.from_dict(table.to_dict()) == table
    assert table[0] == lender[0].advice(ROW, "approved", immutable=["age"])


def test_advice_needs_data_and_a_word_on_what_may_change(lender):
    with pytest.raises(whycert.InputError, match="Say which features may change"):
        lender[0].advice(ROW, "approved", increase_only=["income"], mutable=None)
    with pytest.raises(whycert.InputError, match="training rows"):
        whycert.TreeExplainer(lender[1]).advice(ROW, mutable=["income"], scale=None)
    advice = lender[0].advice(ROW, mutable=["income", "debt"], timeout=1e-9)
    assert (advice.status, advice.plans) == ("unknown", ())
    assert "though one may exist" in str(advice)


@pytest.mark.parametrize(
    ("cells", "step"),
    [
        (np.arange(18, 70), 1),
        (np.append(np.arange(0, 100_000, 7), 10**9), 2000),
        (np.arange(10_000, 200_000, 10_000), 10_000),
        ([36, 60], 24),
        ([0, 0.25, 0.5], 0.25),
        (np.float32([0.1, 0.3, 0.4]), 0.1),
        (np.linspace(0, 1, 997) ** 2, 0.02),
        ([0] * 99 + [1], 1),
        ([7, np.nan], 1),
        ([-1e308, 1e308], 5e306),
    ],
)
def test_a_round_step_suits_its_column(cells, step):
    assert _column(np.array(cells, float)).round_step == step


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, lender):
    """Runs `whycert advice` in a folder with a model, its data and two rows."""
    monkeypatch.chdir(tmp_path)
    skops.io.dump(lender[1], "model.skops")
    lender[2].assign(label=0).to_csv("train.csv", index=False)
    pd.DataFrame([ROW, ROW | {"income": 90_000, "debt": 0}]).to_csv("rows.csv", index=False)

    def run(*options):
        words = ["whycert", "advice", "model.skops", "rows.csv", "--data", "train.csv", *options]
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit) as stop:
            app.main()
        return (stop.value.code, *capsys.readouterr())

    return run


def test_the_command_prints_letters_and_writes_files(run, lender):
    code, out, _ = run("--target", "approved", "--mutable", "income, debt")
    letter = lender[0].advice(ROW, "approved", mutable=["income", "debt"])
    assert (code, out.split("\n\nRow 2. ")[0]) == (0, f"Row 1. {letter}")

    Path("limits.toml").write_text('immutable = ["age"]\n[steps]\nincome = 20_000\n')
    assert (
        run("--target=approved", "--constraints=limits.toml", "--out=a.jsonl", "--jobs=2")[0] == 0
    )
    first, second = (json.loads(line) for line in Path("a.jsonl").read_text().splitlines())
    assert Advice.from_dict(first).plans[0].changes["income"] == (40_000, 60_000)
    assert (second["status"], second["plans"]) == ("optimal", [])

    assert run("--immutable", "age", "--plans", "1", "--out", "a.csv")[0] == 0
    lines = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [(one["row"], one["new_prediction"]) for one in lines] == [
        ("1", "approved"),
        ("2", "declined"),
    ]


@pytest.mark.parametrize(
    ("options", "toml", "message"),
    [
        ([], "", "give --mutable or --immutable"),
        (["--mutable", "income,dept"], "", "does not have: 'dept'"),
        (["--mutable", "debt", "--target", "yes"], "", "no label 'yes'"),
        (["--mutable", "debt", "--out", "train.csv"], "", "is an input"),
        (["--mutable", "debt"], 'mutable = ["age"]', "both in limits.toml"),
        (["--mutable", "debt"], "bounds = [", "limits.toml is not TOML"),
        (["--mutable", "debt"], "budget = 1", "unknown options 'budget'"),
        (["--mutable", "debt"], 'order = ["debt <= savings"]', "rows.csv, line 2, column 'debt'"),
    ],
)
def test_the_command_names_each_mistake(run, options, toml, message):
    Path("limits.toml").write_text(toml)
    code, out, err = run(*options, "--constraints", "limits.toml")
    assert (code, out) == (2, "")
    assert message in err
