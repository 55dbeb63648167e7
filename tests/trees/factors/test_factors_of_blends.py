"""A blend's factors: exact for its members' weighted mean, and counted on the blend itself."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from support.blends import BLENDS, EVERY, X, explainer_of, model_of, scores_of
from support.twin_factors import by_enumeration


def member_scores(model, rows):
    folds = getattr(model, "calibrated_classifiers_", ())
    for member in [fold.estimator for fold in folds] or model.estimators_:
        if isinstance(member, RandomForestClassifier):
            yield member.predict_proba(rows)[:, 1]
        else:
            option = "output_margin" if hasattr(member, "get_booster") else "raw_score"
            yield member.predict(rows, **{option: True})


@pytest.mark.parametrize("name", BLENDS)
def test_the_raw_score_is_the_blends_own(name):
    explainer, total = explainer_of(name), name != "stack"
    assert explainer.raw_score(EVERY) == pytest.approx(scores_of(name), abs=1e-6)
    assert explainer.raw_score(EVERY, label=0) == pytest.approx(total - scores_of(name), abs=1e-6)


@pytest.mark.parametrize("name", BLENDS)
def test_factors(name):
    model, against = model_of(name), X[:40]
    for at, found in enumerate(explainer_of(name).factors_table(X[40:43], against=against, top=2)):
        row, weights = X.iloc[40 + at], np.array(found.member_weights)
        assert np.abs(weights).sum() == pytest.approx(1)

        def mean(rows, weights=weights):
            return weights @ [*member_scores(model, rows)]

        exact = by_enumeration(mean, X.iloc[[40 + at]], against, [[own] for own in X])
        assert found.shapley_values == pytest.approx(exact * (2 * found.prediction - 1), abs=1e-5)
        given = against.assign(**row[list(found.principal)])
        assert found.alone == (model.predict(given) == found.prediction).mean()
        taken = against.assign(**row.drop(list(found.principal)))
        assert found.without == (model.predict(taken) != found.prediction).mean()


def test_a_member_that_counts_against_the_label_has_a_negative_weight():
    weights = explainer_of("stack").factors(X[:1]).member_weights
    assert np.sign(weights).tolist() == [1, -1, 1]
    assert explainer_of("tied votes").factors(X[:1]).member_weights == pytest.approx((0.5, 0.5))


def test_every_form_says_what_the_scores_are_of():
    explainer, scale = (
        explainer_of("calibrated"),
        "weighted mean of the raw scores of the model's 3",
    )
    factors, importance = explainer.factors(X[:1]), explainer.importance(X[:9], method="factors")
    for found in (factors, importance):
        assert scale in " ".join(str(found).split())
        assert type(found).from_dict(found.to_dict()) == found
    assert scale in explainer.factors_table(X[:1]).to_frame()["factors_of"].item()
    assert "factors_of" not in explainer_of("plain").factors_table(X[:1]).to_frame()


def test_the_factors_of_a_band_push_towards_it():
    explainer = explainer_of("calibrated", (0.3, 0.7))
    labels, scores = explainer.predict(X), explainer.raw_score(X)
    for label in (0, 2):
        found = explainer.factors(X[labels == label][:1], against="borderline")
        assert sum(found.scores.values()) > 0
        nearest = np.sort(scores[labels != label])[:: 1 - label][: found.reference.rows]
        assert found.reference.score == pytest.approx(nearest.mean())
