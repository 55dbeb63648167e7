"""How proved reasons read: their order, their bounds, and where they point."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from whycert import Reason, TreeExplainer


def test_conditions_print_strongest_first():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(0, 2, (3000, 3)), columns=["weak", "strong", "middling"])
    y = X @ [1, 4, 2] + random.logistic(size=3000) > 6.5
    model = GradientBoostingClassifier(max_depth=1, learning_rate=0.5, random_state=0).fit(X, y)
    explainer = TreeExplainer(model, data=X)
    for widen in (False, True):
        reason = Reason.from_dict(explainer.reason([1, 1, 1], widen=widen).to_dict())
        assert reason.features == ("weak", "strong", "middling")
        printed = [line.split()[0] for line in str(reason).splitlines()[1:4]]
        assert reason.features == tuple(c.feature for c in reason.rule.conditions)
        assert printed == [part.split()[0] for part in reason.rule.premise.split(" and ")]
        assert printed == ["strong", "middling", "weak"]
    # An edited order can hide no condition.
    edited = explainer.reason([1, 1, 1]).to_dict() | {"strongest_first": ["weak"]}
    assert Reason.from_dict(edited).conditions.count("=") == 3


@pytest.mark.parametrize(
    ("model", "values", "labels", "row", "text"),
    [
        (XGBClassifier(min_child_weight=0), [300_000, 310_000], [1, 0], 300_000, "at most 309999"),
        (DecisionTreeClassifier(), [40, 41, 42], [0, 1, 0], 41, "41"),
        (DecisionTreeClassifier(), [-9, -4, 3, 8], [0, 1, 1, 0], 3, "from -6 to 5"),
    ],
)
def test_whole_columns_get_whole_bounds(model, values, labels, row, text):
    X = np.array(values * 5)[:, None]
    reason = TreeExplainer(model.fit(X, labels * 5), data=X).reason([row], widen=True)
    assert reason.rule.premise == f"x0 is {text}"


def test_a_long_reason_points_to_the_short_answers_only_with_data():
    X = np.array([[at >> bit & 1 for bit in range(6)] for at in range(64)])
    model = DecisionTreeClassifier().fit(X, X.all(axis=1))
    explainer, pointer = TreeExplainer(model, data=X), "factors() or short_rule()"
    assert pointer in str(Reason.from_dict(explainer.reason([1] * 6).to_dict()))
    assert pointer not in str(explainer.reason([0] * 6))
    assert pointer not in str(TreeExplainer(model).reason([1] * 6))


def test_many_rare_categories_do_not_outweigh_one_strong_number():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"state": random.integers(0, 40, 4000), "rate": random.integers(0, 2, 4000)})
    y = (X.rate > 0) & (X.state % 5 > 0)
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["state"]), remainder="passthrough"),
        GradientBoostingClassifier(n_estimators=60, max_depth=1, learning_rate=1, random_state=0),
    )
    reason = TreeExplainer(model.fit(X, y), data=X).reason({"state": 1, "rate": 1})
    assert reason.strongest_first == ("rate", "state")
