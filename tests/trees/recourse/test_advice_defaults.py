"""What advice infers from the data, its summary by group, and its options at the command line."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.commands import in_process, records

import whycert
from whycert.trees.recourse.band_labels import band_ranks
from whycert.trees.recourse.columns import _column
from whycert.trees.results.advice import Advice
from whycert.trees.results.constraints import Constraint
from whycert.wording import ColumnWording, Wording


def table(**axes):
    return pd.MultiIndex.from_product(axes.values()).to_frame(index=False, name=list(axes))


def of_kind(advice, kind):
    return {each.features: each.values for each in advice.constraints if each.kind == kind}


@pytest.fixture(scope="module")
def quirky():
    """Approves a high income with a small loan; and, by a quirk, one larger loan."""
    X = table(income=range(100), loan=range(40), noise=[0, 1])
    y = (X.income > 2 * X.loan + 10) | ((X.loan == 21) & (X.income == 40))
    return whycert.TreeExplainer(DecisionTreeClassifier(random_state=0).fit(X, y), data=X)


ROW = {"income": 40, "loan": 20, "noise": 0}


def test_a_number_moves_only_with_its_trend_unless_it_is_freed(quirky):
    advice = quirky.advice(ROW, True, immutable=[])
    trends = {("income",): ("up",), ("loan",): ("down",), ("noise",): ("none",)}
    assert of_kind(advice, "trend") == trends
    assert advice.plans[0].changes["income"][1] > 40
    for freeing in ({"either_way": ["loan"]}, {"either_way": True}, {"increase_only": ["loan"]}):
        assert quirky.advice(ROW, immutable=[], **freeing).plans[0].changes == {"loan": (20, 21)}
    assert quirky.counterfactual(ROW).changes == {"loan": (20, 21)}
    approved = quirky.advice(ROW | {"income": 90}, immutable=[])
    assert of_kind(approved, "trend")[("income",)] == ("down",)


def test_an_inferred_limit_is_named_when_it_is_in_the_way(quirky):
    advice = quirky.advice(ROW, mutable=["loan"], linear=["loan >= 16"])
    assert "loan may only decrease, since that is what helps on the whole" in str(advice)
    X = pd.DataFrame({"x": range(1000)})
    rare = whycert.TreeExplainer(DecisionTreeClassifier().fit(X, X.x > 994), data=X)
    advice = rare.advice([0], immutable=[], steps={"x": 1})
    assert "x may change only to a value from 10 to 980, as is usual in the data" in str(advice)
    assert rare.advice([0], immutable=[], bounds={"x": (0, 1000)}).plans[0].row == {"x": 1000}


@pytest.mark.parametrize(
    ("kind", "values", "words"),
    [
        ("up_to", (2000.0,), "at most €2,000"),
        ("up_to", (20.0, "%"), "at most 20%"),
        ("trend", ("towards", 2000.0), "towards €2,000,"),
        ("usual_range", (400.0, 13700.0), "from €400 to €13,700"),
    ],
)
def test_a_letter_states_a_limit_in_the_units_of_its_steps(kind, values, words):
    wording = Wording({"loan": ColumnWording(prefix="€")}, reader=True)
    assert words in Constraint(kind, ("loan",), values).said(wording)


def test_a_number_that_is_best_in_the_middle_rises_only_if_it_is_freed():
    """So is german's loan under a small LightGBM model, and no letter may say to borrow more."""
    X = pd.DataFrame({"x": range(100)})
    explainer = whycert.TreeExplainer(DecisionTreeClassifier().fit(X, abs(X.x - 50) < 9), data=X)
    low, high = explainer.advice_table([[10], [90]], immutable=[])
    assert (low.status, [each.kind for each in low.obstacles]) == ("impossible", ["trend"])
    assert high.plans[0].ranges == {"x": (50, 58)}
    assert explainer.advice([30], immutable=[], either_way=["x"]).plans[0].row == {"x": 42}


def test_a_number_with_no_trend_may_fall_from_a_harmful_height_but_never_rise():
    """Small and large loans are alike in needing more years, and a middling one helps a little."""
    X = table(loan=range(100), years=range(40))
    y = X.years >= np.where(abs(X.loan - 50) < 25, 18, 20)
    explainer = whycert.TreeExplainer(DecisionTreeClassifier(random_state=0).fit(X, y), data=X)
    rows = [[90, 19], [10, 19], [60, 0]]
    large, small, middling = explainer.advice_table(rows, True, mutable=["loan"])
    assert large.plans[0].changes == {"loan": (90, 74)}
    assert of_kind(large, "trend") == {("loan",): ("down_to", 30)}
    assert large.plans[0].ranges == {"loan": (30, 74)}
    assert of_kind(small, "trend") == of_kind(middling, "trend") == {("loan",): ("none",)}
    assert {explainer.verify(each).status for each in (large, small)} == {"confirmed"}
    (plan,) = large.plans
    past = replace(plan, steps=(replace(plan.steps[0], far=28.0),))
    assert explainer.verify(replace(large, plans=(past,))).status == "refuted"


def test_an_amount_that_is_never_near_zero_at_most_doubles():
    X = pd.DataFrame({"income": range(10_000, 200_001, 1000)})
    model = DecisionTreeClassifier().fit(X, X.income >= 40_000)
    explainer = whycert.TreeExplainer(model, data=X)
    low, enough = explainer.advice_table([[15_000], [20_000]], True, immutable=[])
    assert [each.kind for each in low.obstacles] == ["usual_rise"]
    assert enough.plans[0].row == {"income": 40_000}


def test_one_outlier_does_not_make_a_column_cheap_nor_show_in_a_letter():
    X = table(income=range(0, 100_000, 1000), debt=range(0, 100, 5))
    X.loc[0, "income"] = 6_000_000
    model = DecisionTreeClassifier(random_state=0).fit(X, (X.income > 80_000) | (X.debt < 40))
    explainer, row = whycert.TreeExplainer(model, data=X), {"income": 20_000, "debt": 50}
    assert list(explainer.counterfactual(row).changes) == ["income"]
    first, second = explainer.advice(row, immutable=[], up_to={"income": 10**7}).plans
    assert list(first.changes) == ["debt"]
    assert second.ranges["income"][1] < 100_000


@pytest.mark.parametrize(
    ("cells", "ends"),
    [
        (np.arange(10_001) * 7.3, (1000, 72_000)),
        ([-684, -300, *range(1, 98), 10**6], (0, 97)),
        ([0] * 30 + [*range(1, 70), 900], (0, 69)),
        ([36, 60] * 5, (36, 60)),
        ([1, 2, 3, 4], (2, 3)),
        ([7, np.nan], (7, 7)),
    ],
)
def test_the_usual_range_leaves_out_the_extremes_that_few_hold(cells, ends):
    assert _column(np.array(cells, float)).usual_range == ends


def test_a_spread_of_zero_gives_way_to_a_wider_one():
    column = _column(np.array([0.0] * 95 + [1, 2, 3, 4, 50]))
    assert [column.spread(kind) for kind in ("mad", "iqr", "spread", "range")] == [4, 4, 4, 50]


@pytest.fixture(scope="module")
def graded():
    """The share of approvals is 0, 0.6, 0.8 and 1, from x = 0, 40, 45 and 50 on."""
    X = table(x=range(100), copy=range(5))
    y = X["copy"] < np.select([X.x >= 50, X.x >= 45, X.x >= 40], [5, 4, 3], 0)
    X = X.assign(copy=0).rename(columns={"copy": "group"})
    model = DecisionTreeClassifier().fit(X, y)
    return whycert.TreeExplainer(model, data=X), model, X


@pytest.mark.parametrize(
    ("options", "new", "kept", "narrow"),
    [
        ({}, 46, 0.299, False),
        ({"margin": 0.4}, 50, 0.4, False),
        ({"margin": 0.44, "up_to": {"x": "60%"}}, 46, 0.275, True),
        ({"margin": 0.44, "up_to": {"x": 10}}, 40, 0.0825, True),
        ({"margin": 2, "up_to": {"x": 10}}, 40, None, True),
        ({"margin": 0}, 40, None, False),
        ({"probability": 0.7}, 46, None, False),
    ],
)
def test_a_plan_keeps_the_margin_or_says_that_it_is_narrow(graded, options, new, kept, narrow):
    advice = graded[0].advice({"x": 30, "group": 0}, True, mutable=["x"], **options)
    assert (advice.status, advice.plans[0].row["x"], advice.narrow) == ("optimal", new, narrow)
    assert of_kind(advice, "margin") == ({(): (True, kept)} if kept else {})
    assert ("narrow" in str(advice)) == narrow
    assert Advice.from_dict(json.loads(json.dumps(advice.to_dict()))) == advice
    assert graded[0].verify(advice).status == "confirmed"


def test_an_approved_row_needs_no_margin(graded):
    advice = graded[0].advice({"x": 41, "group": 0}, True, mutable=["x"], margin=0.4)
    assert (advice.status, advice.plans) == ("optimal", ())


def test_a_band_is_approached_from_either_side_and_entered_by_a_margin():
    X = pd.DataFrame({"x": range(100)})
    model = DecisionTreeRegressor().fit(X, X.x)
    explainer = whycert.TreeExplainer(model, data=X, threshold=[30, 70])
    low, high = explainer.advice_table([[10], [90]], 1, immutable=[], margin=5.5)
    assert (low.plans[0].ranges, high.plans[0].ranges) == ({"x": (36, 64)}, {"x": (36, 64)})
    assert (of_kind(low, "trend"), of_kind(high, "trend")) == (
        {("x",): ("up",)},
        {("x",): ("down",)},
    )
    assert explainer.advice([10], 1, immutable=[], margin=25).narrow
    assert explainer.advice([10], 1, immutable=[]).plans[0].row["x"] > 32


def test_a_summary_counts_plans_by_a_feature_or_any_column(graded):
    rows = pd.DataFrame({"x": [30, 20, 2, 90, 36], "group": [0, 0, 0, 1, 1]}, index=list("abcde"))
    advice = graded[0].advice_table(
        rows, True, mutable=["x"], up_to={"x": 20}, scale=None, margin=0
    )
    summary = advice.summary("group")
    assert summary[["rows", "with_plan", "median_distance", "impossible"]].to_dict("list") == {
        "rows": [3, 1],
        "with_plan": [2 / 3, 1],
        "median_distance": [15, 4],
        "impossible": [1, 0],
    }
    shuffled = pd.Series([None, "m", "f", "f", "f"], index=list("edcba"), name="sex")
    assert advice.summary(shuffled).rows.tolist() == [3, 1]
    assert advice.summary().rows.to_dict() == {"all": 4}
    for by, message in (("sex", "pass its values"), ([1], "1 value for 5 rows"), (3, "by must")):
        with pytest.raises(whycert.InputError, match=message):
            advice.summary(by)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs `whycert advice` on a model that approves a loan of under 0.3 of the income."""
    monkeypatch.chdir(tmp_path)
    X = table(loan=range(1, 41), income=range(20, 101, 10))
    X["lti"] = X.loan / X.income
    for name, most in (("model", 0.3), ("strict", 0.2)):
        skops.io.dump(DecisionTreeClassifier().fit(X, X.lti < most), f"{name}.skops")
    X.to_csv("train.csv", index=False)
    Path("rows.csv").write_text("loan,income,lti,sex\n20,50,0.4,f\n40,20,2,m\n10,90,0.111111,\n")
    command = in_process(monkeypatch, capsys)
    files = "model.skops rows.csv --data train.csv"
    return lambda *options, first="advice --target True": command(
        *f"{first} {files}".split(), *options
    )


@pytest.mark.parametrize("first", ["advice", "reasons"])
def test_a_page_without_a_target_advises_no_one(run, first):
    """The third row is approved, so its plan leads to being declined."""
    Path("all.toml").write_text('derived = {lti = "loan / income"}\nup_to = {loan = 30}')
    options = "--mutable=loan", "--constraints=all.toml", "--out=page.html"
    assert run(*options, first=first).code == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "it would be False if</h5><ul><li>loan were from 27 to 39, instead of 10<" in page
    assert "it would be True if</h5><ul><li>loan were from 2 to 14, instead of 20<" in page
    assert page.count("--target") == 1
    assert not re.search("Increase loan|Reduce loan|Advice|could change the decision", page)
    assert run(*options, "--target=True", first=first).code == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert ("Reduce loan" in page, "Increase loan" in page) == (True, False)
    assert "--target" not in page


@pytest.mark.parametrize("first", ["advice", "reasons"])
def test_nor_do_the_terminal_and_a_table(run, first):
    Path("all.toml").write_text('derived = {lti = "loan / income"}\nup_to = {loan = 30}')
    options = "--mutable=loan", "--constraints=all.toml"
    text = run(*options, first=first).out
    assert "Case 1: it would be False if\n  - loan were from 27 to 39, instead of 10\n" in text
    assert run(*options, "--out=a.csv", first=first).code == 0
    cells = pd.read_csv("a.csv").advice.tolist()
    assert cells[-1] == "It would be False if loan were from 27 to 39, instead of 10."
    assert not re.search("Increase|Reduce|Plan|this plan", " ".join([text, *cells]))


def test_a_letter_names_no_obstacle(run):
    Path("all.toml").write_text('derived = {lti = "loan / income"}\nup_to = {loan = 1}')
    options = "--mutable=loan", "--constraints=all.toml"
    assert "loan may change by at most 1" in run(*options).out
    assert run(*options, "--letters=post").code == 0
    letter = Path("post/row-1.html").read_text(encoding="utf-8")
    assert "No change that we can advise would make it True." in letter
    assert not re.search("may change|in the way", letter)


def test_the_command_takes_the_limits_as_options_or_from_a_file(run):
    typed = ["--mutable=loan", "--derived", "lti = loan / income", "--up-to=loan=75%", "--margin=0"]
    typed += ["--also=strict.skops", "--linear=loan >= 6", "--scale=iqr", "--either-way=loan"]
    done = run(*typed, "--by=sex")
    assert "Reduce loan by 11 (55%), from 20 to 9. Any value from 6 to 9 works." in done.out
    assert done.out.splitlines()[-3:] == [
        "Rows that need a change, by sex:",
        "  f: 1 row, 100% with a plan, median distance 0.579",
        "  m: 1 row, 0% with a plan, 1 impossible",
    ]
    Path("limits").mkdir()
    Path("limits/all.toml").write_text(
        'mutable = ["loan"]\neither_way = ["loan"]\nmargin = 0\nscale = "iqr"\n'
        'also = ["../strict.skops"]\nlinear = ["loan >= 6"]\n'
        '[derived]\nlti = "loan / income"\n[up_to]\nloan = "75%"\n'
    )
    assert run(*typed, "--out=a.jsonl").code == 0
    assert run("--constraints=limits/all.toml", "--out=b.jsonl").code == 0
    assert records("a.jsonl") == records("b.jsonl")


def test_a_file_states_implications_and_plausibility(run):
    Path("all.toml").write_text(
        'mutable = ["loan", "income"]\nplausible = 0.01\n[derived]\nlti = "loan / income"\n'
        "[[implies]]\nif = {loan = {max = 19}}\nthen = {income = {min = 80}}\n"
    )
    assert run("--constraints=all.toml", "--out=a.jsonl").code == 0
    advice = Advice.from_dict(records("a.jsonl")[0])
    assert advice.plans[0].changes == {"income": (50, 70)}
    assert {"implies", "plausible"} <= {each.kind for each in advice.constraints}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--up-to=loan", "Give --up-to once for each column"),
        ("--derived=lti=loan*income", "formula of 'lti' disagrees"),
        ("--by=age", "no column 'age' for --by"),
        ("--also=absent.skops", "absent.skops"),
        ("--scale=sd", "Unknown scale"),
    ],
)
def test_the_command_names_a_mistaken_limit(run, option, message):
    done = run("--mutable=loan", option)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_advice_leads_to_no_category_that_only_says_that_a_value_is_not_known():
    jobs = ["none", "Unknown", np.nan, "clerk"]
    X = pd.MultiIndex.from_product([jobs, range(10)]).to_frame(index=False, name=["job", "years"])
    X = X.astype({"job": object})
    filled = make_pipeline(SimpleImputer(strategy="constant", fill_value="zz"), OneHotEncoder())
    columns = make_column_transformer((filled, ["job"]), remainder="passthrough")
    model = make_pipeline(columns, DecisionTreeClassifier())
    model.fit(X, ~X.job.isin(["none", "clerk"]) | ((X.job == "clerk") & (X.years > 4)))
    explainer, row = whycert.TreeExplainer(model, data=X), {"job": "none", "years": 2}
    advice = explainer.advice(row, True, immutable=[], either_way=True)
    assert [plan.row for plan in advice.plans] == [{"job": "clerk", "years": 5}]
    assert explainer.verify(advice).status == "confirmed"
    stuck = explainer.advice(row, True, mutable=["job"])
    assert [(each.kind, each.values) for each in stuck.obstacles] == [("trend", ("among", "clerk"))]
    lifted = explainer.advice(row, True, mutable=["job"], allowed={"job": ["Unknown"]})
    assert lifted.plans[0].row["job"] == "Unknown"


@pytest.mark.parametrize(
    ("own", "sentence"),
    [
        (20, "reduce code by 21, from 20 to -1"),
        (-3, "increase code by 2, from -3 to -1"),
        (2, "reduce code by 1, from 2 to 1"),
    ],
)
def test_a_step_below_zero_or_in_a_small_count_has_no_percentage(own, sentence):
    X = pd.DataFrame({"code": [-3, -2, -1, 0, 1, 2] * 5})
    model = DecisionTreeClassifier().fit(X, X.code == (1 if own == 2 else -1))
    explainer = whycert.TreeExplainer(model, data=X)
    assert explainer.advice({"code": own}, True, immutable=[], either_way=True).summary == sentence


@pytest.mark.parametrize(("own", "most"), [(10, 50), (45, 90)])
def test_an_amount_rises_by_half_its_spread_or_doubles_unless_it_is_freed(own, most):
    X = pd.DataFrame({"x": range(100)})

    def needing(least):
        return whycert.TreeExplainer(DecisionTreeClassifier().fit(X, X.x >= least), data=X)

    options = {"target": True, "immutable": [], "steps": {"x": 1}}
    advice = (explainer := needing(most)).advice([own], **options)
    assert advice.plans[0].ranges == {"x": (most, 98)}
    assert explainer.verify(advice).status == "confirmed"
    stuck = (explainer := needing(most + 1)).advice([own], **options)
    assert list(map(str, stuck.obstacles)) == [
        "x may rise by at most 40 or 100%, whichever is more"
    ]
    assert explainer.verify(stuck).status == "confirmed"
    for freeing in ({"up_to": {"x": 60}}, {"bounds": {"x": (0, 99)}}):
        assert explainer.advice([own], **options, **freeing).plans[0].row == {"x": most + 1}


@pytest.mark.parametrize("cells", [np.arange(-50.0, 50), np.arange(100.0) % 7])
def test_a_signed_column_or_a_short_scale_may_rise_freely(cells):
    assert _column(cells).usual_rise is None


def banded(needed):
    """An explainer of a tree that approves from so many years on, for each kind of savings."""
    X = table(savings=list(needed), years=range(10))
    encoder = make_column_transformer((OneHotEncoder(), ["savings"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier(random_state=0))
    return whycert.TreeExplainer(model.fit(X, X.years >= X.savings.map(needed)), data=X)


def test_a_band_moves_only_with_the_trend_and_never_off_its_scale():
    """The model has a dip at the third band, and favours having no account."""
    needed = {"< 100": 9, "100-499": 5, "500-999": 7, "1,000-4,999": 3, "5,000+": 2, "none": 0}
    explainer, row = banded(needed), {"savings": "500-999", "years": 5}
    advice = explainer.advice(row, True, mutable=["savings"])
    assert of_kind(advice, "trend") == {("savings",): ("among", "1,000-4,999", "5,000+")}
    assert Advice.from_dict(json.loads(json.dumps(advice.to_dict()))) == advice
    rows = [{"savings": "5,000+", "years": 1}, {"savings": "< 100", "years": 1}]
    top, bottom = explainer.advice_table(rows, True, mutable=["savings"])
    assert "savings may not change, since no value that could be advised helps" in str(top)
    assert [(each.kind, len(each.values)) for each in bottom.obstacles] == [("trend", 5)]
    assert {explainer.verify(each).status for each in (advice, top, bottom)} == {"confirmed"}
    for freeing in ({"either_way": ["savings"]}, {"allowed": {"savings": ["none"]}}):
        freed = explainer.advice(rows[0], True, mutable=["savings"], **freeing)
        assert freed.plans[0].row["savings"] == "none"


@pytest.mark.parametrize("is_encoded", [True, False])
def test_an_ordered_category_moves_only_with_its_trend(is_encoded):
    """The model has a dip at the third level."""
    needed = {"none": 9, "school": 4, "college": 7, "master": 2, "doctor": 1}
    X = table(years=range(10), degree=list(needed))
    y = X.years >= X.degree.map(needed)
    X = X.astype({"degree": pd.CategoricalDtype(list(needed), ordered=True)})
    encoder = make_column_transformer((OneHotEncoder(), ["degree"]), remainder="passthrough")
    booster = LGBMClassifier(n_estimators=9, learning_rate=1, min_child_samples=1, verbose=-1)
    model = (make_pipeline(encoder, DecisionTreeClassifier()) if is_encoded else booster).fit(X, y)
    for data, more in ((X, set()), (X.assign(degree=X.degree.cat.as_unordered()), {"school"})):
        explainer = whycert.TreeExplainer(model, data=data)
        advice = explainer.advice({"years": 5, "degree": "college"}, True, mutable=["degree"])
        assert set(of_kind(advice, "trend")[("degree",)]) == {"among", "master", "doctor", *more}


def test_freeing_a_trend_reveals_no_limit_that_was_not_named():
    X = pd.DataFrame({"x": range(100)})
    model = DecisionTreeClassifier().fit(X, (X.x < 15) | (X.x == 80))
    explainer, options = whycert.TreeExplainer(model, data=X), {"linear": ["x >= 20"]}
    options |= {"target": True, "immutable": [], "steps": {"x": 1}}
    kinds = {each.kind for each in explainer.advice([20], **options).obstacles}
    assert kinds == {"trend", "usual_rise"}
    assert explainer.advice([20], **options, either_way=True, up_to={"x": 60}).plans


def test_a_plan_for_any_other_band_may_pass_over_the_next_one():
    X = pd.DataFrame({"x": range(100)})
    model = DecisionTreeRegressor().fit(X, np.select([X.x >= 60, X.x >= 50], [1, 2], 0))
    explainer = whycert.TreeExplainer(model, data=X, threshold=[0.5, 1.5])
    for options in ({"margin": 0.1}, {"linear": ["x <= 55"]}, {"also": [model]}):
        assert explainer.counterfactual([40], **options).changes == {"x": (40, 50)}
        assert explainer.advice([40], immutable=[], **options).plans[0].row == {"x": 50}


def test_a_category_changes_only_to_one_that_is_better_on_the_whole():
    X = table(home=["own", "rent", "boat"], years=range(10))
    y = (X.years >= X.home.map({"own": 3, "rent": 5, "boat": 9})) | (X.index == 20)  # boat, 0
    encoder = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier(random_state=0)).fit(X, y)
    explainer, row = whycert.TreeExplainer(model, data=X), {"home": "rent", "years": 0}
    assert [each.values for each in explainer.advice(row, mutable=["home"]).obstacles] == [
        ("among", "own")
    ]
    assert explainer.advice(row, mutable=["home"], either_way=True).plans[0].row["home"] == "boat"


def test_a_rare_category_is_not_advised_unless_all_are_rare():
    assert _column(np.array([0.0] * 150 + [1] * 49 + [2])).usual_codes == [0, 1]
    assert _column(np.arange(300.0)).usual_codes == list(range(300))


@pytest.mark.parametrize(
    "labels",
    [
        ["below 0 DM", "0 to 200 DM", "200 DM or more"],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["under 6 months", "6 months to 2 years", "2-5 years", "over 5 years"],
        ["-500 to -1", "$0-$999", "$1,000-$20k", "20k-1m", ">1m"],
        ["(-inf, 0.5]", "(0.5, 2.0]", "(2.0, 10.0]", "(10.0, inf]"],
        ["<0", "0<=X<200", ">=200"],
    ],
)
def test_plain_bands_are_put_in_order(labels):
    ranks = band_ranks(["no account", *labels[::-1]])
    assert ranks == {len(labels) - rank: rank for rank in range(len(labels))}


@pytest.mark.parametrize(
    "labels", [["A11", "A12", "A13"], [1, 2, 3], ["1-4", "school", "college"], ["a 1-2", "b 1-2"]]
)
def test_codes_and_words_are_no_bands(labels):
    assert band_ranks(labels) == {}


def test_a_rough_model_gets_a_greater_margin_than_a_smooth_one_with_the_same_scores():
    X = pd.DataFrame({"x": range(1000)})
    scores = np.linspace(-1, 1, 1000)
    shuffled = np.append(scores[:500], np.random.default_rng(0).permutation(scores[500:]))
    margins = []
    for y in (scores, shuffled):
        explainer = whycert.TreeExplainer(DecisionTreeRegressor().fit(X, y), data=X, threshold=0)
        margins += [of_kind(explainer.advice([480], immutable=[]), "margin")[()][1]]
    assert margins == pytest.approx([0.35, 0.75], abs=0.02)


def test_each_further_model_keeps_a_margin_of_its_own(graded):
    explainer, _, X = graded
    votes = np.tile(range(5), 100) < np.select([X.x >= 60, X.x >= 52], [5, 3], 0)
    other, row = GradientBoostingClassifier(n_estimators=40).fit(X, votes), {"x": 30, "group": 0}
    advice = explainer.advice(row, True, mutable=["x"], also=[other])
    own, further = (each for each in advice.constraints if each.kind == "margin")
    assert (advice.plans[0].row["x"], own.values, advice.narrow) == (60, (True, 0.299), False)
    assert str(further).startswith("further model 1's raw score for True must have")
    assert other.decision_function(pd.DataFrame([advice.plans[0].row]))[0] >= further.values[1] > 1
    narrow = explainer.advice(row, True, mutable=["x"], also=[other], up_to={"x": 25})
    assert (narrow.plans[0].row["x"], narrow.obstacles) == (52, (own, further))
    given = explainer.advice(row, True, mutable=["x"], also=[other], margin=0.2)
    assert (given.plans[0].row["x"], given.narrow) == (52, False)
