"""Calibrated folds, soft votes and stacks, against scikit-learn itself."""

import pickle
from functools import partial

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    HistGradientBoostingClassifier,
    RandomForestRegressor,
    StackingClassifier,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support.libraries import catboost, fitted, forest, in_bands, lightgbm, xgboost
from support.steps import by_kind, one_hot
from support.through_library import applicants, assert_explained, assert_nearest, numbers
from xgboost import XGBRegressor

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
    "bagged": BaggingClassifier(lightgbm(), 3, max_features=2, random_state=0),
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


def test_an_easy_ensemble():
    kind = pytest.importorskip("imblearn.ensemble").EasyEnsembleClassifier
    model = fitted(kind(2, AdaBoostClassifier(n_estimators=4), random_state=0), X, Y)
    assert_explained(model, X, rows=3)


REGRESSORS = named(
    RandomForestRegressor(3, max_depth=3, random_state=0),
    xgboost(XGBRegressor, n_estimators=4),
    LGBMRegressor(n_estimators=4, num_leaves=4, objective="poisson", n_jobs=1, verbose=-1),
)


@pytest.mark.parametrize(
    "model",
    [
        VotingRegressor(REGRESSORS, weights=[1, 2, 1]),
        BaggingRegressor(REGRESSORS[1][1], 2, max_features=2, random_state=0),
    ],
)
def test_a_blend_of_regressors(model):
    model, row = fitted(model, X, numbers(6)[1]), X[:1]
    cutoffs = np.quantile(values := model.predict(X), [0.3, 0.7], method="lower").tolist()
    real = in_bands(model.predict, cutoffs, range(3))
    assert_explained(model, X, real=real, rows=3, threshold=cutoffs)

    explainer = whycert.TreeExplainer(model, data=X)
    np.testing.assert_array_equal(explainer.predict(X), values)
    assert explainer.raw_score(X) == pytest.approx(values)
    reason = explainer.reason(row, tolerance=0.4)
    assert (
        abs(model.predict(X.assign(**row[list(reason.features)].iloc[0])) - values[0]).max() <= 0.4
    )
    found = explainer.counterfactual(X.iloc[values.argmin()], at_least=values.mean())
    assert model.predict(explainer.model_input([found.row])) >= values.mean()
    span = explainer.score_range()
    assert span.lower_bound <= values.min() < values.max() <= span.upper_bound
    assert (verdict := explainer.verify(reason)).status == "confirmed", verdict


def test_the_room_for_rounding_is_small_under_a_log_link():
    """Its leaves add up to far more than any row's, which once set the room at every cut-off."""
    steep = xgboost(XGBRegressor, n_estimators=12, objective="reg:tweedie", learning_rate=1)
    model = VotingRegressor(named(steep, REGRESSORS[0][1]))
    model = fitted(model, X, 10.0 ** numbers(6)[1] * Y)
    cutoff = float(np.quantile(model.predict(X), 0.3, method="lower"))
    explainer = whycert.TreeExplainer(model, threshold=cutoff)
    blend = explainer._models.reference.imported.forest.arithmetic.blend
    assert np.ptp(blend.levels) < 1e-4 * cutoff < blend.tables.slack / 100
    real = in_bands(model.predict, [cutoff], range(2))
    assert_explained(model, X, real=real, rows=3, threshold=cutoff)


def test_a_power_in_or_around_a_vote_must_invert_every_sum():
    trees, amounts = RandomForestRegressor(30, max_depth=1, random_state=0), numbers(6)[1] + 1
    powered = partial(TransformedTargetRegressor, transformer=PowerTransformer(standardize=False))
    around = fitted(powered(VotingRegressor(named(trees))), X, amounts)
    inside = fitted(VotingRegressor(named(powered(trees))), X, amounts)
    for model, step in (
        (around, around.transformer_),
        (inside, inside.estimators_[0].transformer_),
    ):
        step.lambdas_[:] = -0.1  # It inverts the trees' mean, though not their sum.
        np.testing.assert_array_equal(whycert.TreeExplainer(model).predict(X), model.predict(X))
        step.lambdas_[:] = -9
        with pytest.raises(whycert.ModelError, match="may predict NaN"):
            whycert.TreeExplainer(model)


def test_a_threshold_on_a_bags_mean_margin_is_refused():
    bag = BaggingClassifier(HistGradientBoostingClassifier(max_iter=2), 2, random_state=0)
    model = FixedThresholdClassifier(bag, threshold=0.1, response_method="decision_function")
    with pytest.raises(whycert.ModelError, match="Use response_method='predict_proba'"):
        whycert.TreeExplainer(fitted(model, X, Y))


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
            "A member of this VotingClassifier cannot be copied. LogisticRegression is not",
        ),
    ],
)
def test_other_blends_are_refused_by_name(model, labels, message):
    with pytest.raises(whycert.ModelError, match=message):
        whycert.TreeExplainer(fitted(model, *numbers(labels)))
