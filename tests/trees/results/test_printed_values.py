"""Results print values as the user's table has them, and none of a library's own artefacts."""

import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from whycert import TreeExplainer
from whycert.display import ordinal
from whycert.report.validation import Finding
from whycert.trees.model.intervals import Interval
from whycert.trees.results.rules import Condition, open_ends


def views(result):
    """Its text and HTML, as found and once it has been stored."""
    again = type(result).from_dict(result.to_dict())
    assert (str(again), again._repr_html_()) == (str(result), result._repr_html_())
    return str(result) + result._repr_html_()


@pytest.fixture(scope="module")
def owners():
    debts = np.float32([0.1, 0.1, 0.7, 0.7] * 30)
    X = pd.DataFrame({"owner": [True, False] * 60, "debt": debts})
    y = np.where(X.owner & (X.debt < 0.5), "yes", "no")
    return TreeExplainer(DecisionTreeClassifier().fit(X, y), data=X), X[:1]


@pytest.mark.parametrize(
    ("call", "options", "expected"),
    [
        ("reason", {}, ["owner = True", "debt = 0.1\n", "no if owner = False"]),
        ("reason", {"widen": True}, ["owner is True", "(here 0.1)"]),
        ("factors", {}, ["owner = True", "debt = 0.1"]),
        ("short_rule", {}, ["owner is True", "<td>True</td><td>True</td>"]),
        ("dependence", {"on": "owner"}, ["owner goes from True to False"]),
        ("counterfactual", {"mutable": "owner"}, ["owner: True -> False"]),
    ],
)
def test_booleans_and_float32_print_as_in_the_table(owners, call, options, expected):
    explainer, row = owners
    text = views(getattr(explainer, call)(row, **options))
    assert [own for own in expected if own not in text] == []
    assert not re.search(r"\d{8}", text)


def test_so_do_their_parts_and_frames(owners):
    explainer, row = owners
    assert "debt is 0.1" in str(explainer.reason(row).rule)
    assert "owner is True" in explainer.reasons(row, widen=True).to_frame().rule[0]
    changes = explainer.counterfactuals(row, mutable="owner").to_frame().changes[0]
    assert str(changes) == "{'owner': (True, False)}"
    assert explainer.reason(row).row["debt"] == float(np.float32(0.1))


def test_so_do_checks(owners):
    explainer, _ = owners
    assert "owner from True to False" in views(check := explainer.check_influence("owner"))
    assert set(Finding("", check).columns[1][0][1]) == {"False", "True"}
    assert "where owner is False gets no" in views(
        explainer.check_rule("no", where={"owner": False})
    )


def test_a_booleans_trend_names_its_value(owners):
    explainer, _ = owners
    stuck = explainer.advice(
        {"owner": True, "debt": 0.1}, "no", mutable=["owner"], linear=["owner >= 1"]
    )
    assert stuck.status == "impossible"
    (trend,) = (each for each in stuck.constraints if each.kind == "trend")
    assert trend.said(stuck.wording).startswith("owner may change only to False, since")


def test_a_row_of_data_is_named_by_its_ordinal(owners):
    example = owners[0].check_rule("yes", where={"owner": False}).example
    assert (example.data_row, example.source) == (1, "the 2nd row of data")
    assert [*map(ordinal, (0, 2, 10, 20, 1111))] == ["1st", "3rd", "11th", "21st", "1,112th"]


@pytest.mark.parametrize(
    ("low", "high", "start", "text"),
    [
        (50.5, 59.5, 50.5, "just above 55"),
        (50.5, 59.5, 59.5, "about 55"),  # Just above 55 keeps the label.
        (1_699_999_872.5, 1_700_000_256.5, 1_699_999_872.5, "1700000064"),
    ],
)
def test_a_shortened_new_value_is_on_the_side_that_works(low, high, start, text):
    explainer = TreeExplainer(DecisionTreeClassifier().fit([[low], [high]], [0, 1]))
    assert f" to {text}" in explainer.counterfactual([start], scale=None).summary


def test_lightgbms_zero_is_no_radius():
    X = np.array([[0.0], [0.5]] * 30)
    explainer = TreeExplainer(
        LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1).fit(X, X[:, 0] > 0)
    )
    radius = explainer.radius([0.0], scale=None)
    assert 0 < radius.radius < 1e-30
    assert (
        "lies on a threshold.\nAt almost 0 it predicts True: x0 from 0 to just above 0."
        in views(radius)
    )
    assert radius.summary == "0"
    assert "distance is almost 0." in views(radius.nearest)


def test_a_probability_lies_from_0_to_1():
    X = np.arange(40.0)[:, None]
    explainer = TreeExplainer(RandomForestClassifier(7, random_state=0).fit(X, X[:, 0] > 20))
    found = explainer.score_range()
    assert "lies from 0 to 1." in views(found)
    assert found.status == "holds"
    assert "proved at most 1.<" in views(explainer.check_influence("x0"))


def test_a_regressors_numbers_are_short_and_its_range_still_holds():
    X = [[0.0], [1.0]]
    explainer = TreeExplainer(DecisionTreeRegressor().fit(X, [1000 / 3, 50000]))
    reason = explainer.reason([0], tolerance=10, widen=True)
    assert "predicts 333.3333 here, and from 323.33 to 343.34 whenever" in views(reason)
    assert str(reason.rule).endswith("always from 323.33 to 343.34")
    assert Interval(1 / 3, 1 / 3).in_short() == repr(1 / 3).join(["from ", " to ", ""])
    assert "x0: 0 -> just above 0.5" in views(
        explainer.counterfactual([0], at_least=400, scale=None)
    )
    assert "prediction = 50000." in views(explainer.score_range())


@pytest.mark.parametrize(
    ("bounds", "missing", "text", "has_note"),
    [
        ((-np.inf, -3.41e38), True, "missing", False),
        ((1.01e300, np.inf), True, "missing", False),
        ((-3.4e38, 20), False, "at most 20", True),
        ((20, 1e300), False, "at least 20", True),
        ((-np.inf, -3.41e38), False, "at most -3.41e+38", False),
        ((1e300, 1e300), False, "1e+300", False),
    ],
)
def test_a_sentinel_is_no_bound(bounds, missing, text, has_note):
    condition = Condition("a", bounds, missing=missing)
    assert (condition.allowed, bool(open_ends([condition]))) == (text, has_note)


def test_catboosts_sentinel_shows_nowhere():
    catboost = pytest.importorskip("catboost")
    X = pd.DataFrame({"a": [np.nan, 1, 2, 3] * 20})
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(8, depth=2, learning_rate=0.5, **quiet)
    explainer = TreeExplainer(model.fit(X, X.a.isna()), data=X)
    missing, number = explainer.reasons(X[:2], widen=True)
    assert (missing.rule.premise, number.rule.premise) == ("a is missing", "a is any number")
    assert str(number.flips[0]) == "True if a is missing"
    assert abs(missing.witnesses["a"]["a"]) < 10
    rising = explainer.check_monotone("a")
    assert rising.status == "holds" or np.isin([row["a"] for row in rising.rows], [1, 2, 3]).all()
    for result in (missing, number, rising, influence := explainer.check_influence("a")):
        assert "e+38" not in views(result)
        assert explainer.verify(result.to_dict()).status == "confirmed"
    assert all(value is None or value > 0 for value, _ in influence.curve)
