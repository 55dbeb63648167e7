"""Calibrated folds, soft votes and stacks, against scikit-learn itself."""

import pickle

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support.libraries import catboost, fitted, forest, in_bands, lightgbm, xgboost
from support.steps import by_kind, one_hot
from support.through_library import applicants, assert_explained, assert_nearest, numbers

import whycert

X, Y = numbers()


def named(*models):
    return [(f"member {at}", model) for at, model in enumerate(models)]


def grown(seed):
    return DecisionTreeClassifier(max_features=1, max_depth=7, random_state=seed)


BLENDS = {
    "calibrated": CalibratedClassifierCV(lightgbm()),
    "isotonic": CalibratedClassifierCV(xgboost(), method="isotonic", cv=3),
    "calibrated forests": FixedThresholdClassifier(
        CalibratedClassifierCV(forest(), cv=2), threshold=0.3
    ),
    "votes": VotingClassifier(
        named(forest(), xgboost(), lightgbm(), catboost()), voting="soft", weights=[2, 1, 1, 3]
    ),
    "tied votes": VotingClassifier(named(grown(0), grown(1)), voting="soft"),
    "stack": StackingClassifier(named(forest(), xgboost(), lightgbm()), cv=2),
    "stack of margins": StackingClassifier(
        named(*(HistGradientBoostingClassifier(max_iter=4, max_depth=at) for at in (1, 3))),
        stack_method="decision_function",
        cv=2,
    ),
}


@pytest.mark.parametrize("name", BLENDS)
def test_a_blend(name):
    y = Y if name == "isotonic" else np.array(["no", "yes"])[Y]  # XGBoost takes only numbers.
    assert_explained(model := fitted(BLENDS[name], X, y), X, rows=6)
    assert_nearest(whycert.TreeExplainer(model, data=X), X, model, rows=2)


def test_a_member_that_counts_against_the_label():
    model = fitted(BLENDS["stack"], X, Y)
    model.final_estimator_.coef_[:] = [[6, -3, 1]]
    model.final_estimator_.intercept_[:] = -2
    assert_explained(model, X, rows=8)


def test_members_with_steps_of_their_own():
    rows, y = applicants(missing=True)
    member = make_pipeline(by_kind(StandardScaler(), one_hot()), xgboost())
    assert_explained(fitted(CalibratedClassifierCV(member, cv=2), rows, y), rows, rows=4)
    rows, y = applicants()
    rows["job"] = rows.job.astype("category")
    assert_explained(fitted(CalibratedClassifierCV(lightgbm(), cv=2), rows, y), rows, rows=4)


def test_members_with_target_statistics():
    rows, y = applicants()
    member = catboost(max_ctr_complexity=2)
    model = CalibratedClassifierCV(member, cv=2).fit(rows, y, cat_features=["job"])
    explainer = whycert.TreeExplainer(model, data=rows)
    np.testing.assert_array_equal(explainer.predict_proba(rows), model.predict_proba(rows))


def test_bands_on_a_blend():
    model = fitted(BLENDS["calibrated"], X, Y)
    real = in_bands(lambda rows: model.predict_proba(rows)[:, 1], [0.3, 0.6], range(3))
    assert_explained(model, X, real=real, rows=8, threshold=[0.3, 0.6])
    assert_nearest(whycert.TreeExplainer(model, data=X, threshold=[0.3, 0.6]), X, real, rows=2)


def test_each_question_is_answered_or_refused_by_name():
    model, row = fitted(BLENDS["calibrated"], X, Y), X.iloc[0]
    explainer = pickle.loads(pickle.dumps(whycert.TreeExplainer(model, data=X)))
    reason = explainer.reason(row, widen=True)
    assert reason.rule.widest
    assert explainer.alternatives(row).complete
    assert explainer.dependence(row, on=list(X.columns)).witness
    assert explainer.short_rule(row).covers(X[:1]).all()
    assert explainer.importance(X[:5]).scores
    for found in (
        reason,
        explainer.counterfactual(row),
        explainer.radius(row),
        explainer.factors(row),
    ):
        assert (verdict := explainer.verify(found)).status == "confirmed", verdict
    for ask in (
        lambda: explainer.counterfactual(row, method="muc"),
        lambda: explainer.reason(row, solver="z3"),
    ):
        with pytest.raises(whycert.ModelError, match=r"combines 5 models.*ensemble=False"):
            ask()


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (CalibratedClassifierCV(forest(), cv=2), 3, "supported for two labels"),
        (CalibratedClassifierCV(BLENDS["tied votes"], cv=2), 2, "combines several models itself"),
        (StackingClassifier(named(forest()), forest(), cv=2), 2, "needs a LogisticRegression"),
        (StackingClassifier(named(forest()), passthrough=True, cv=2), 2, "passthrough=False"),
        (
            VotingClassifier(named(LogisticRegression()), voting="soft"),
            2,
            "LogisticRegression is not",
        ),
    ],
)
def test_other_blends_are_refused_by_name(model, labels, message):
    with pytest.raises(whycert.ModelError, match=message):
        whycert.TreeExplainer(fitted(model, *numbers(labels)))
