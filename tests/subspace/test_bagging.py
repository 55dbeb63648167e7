"""A BaggingClassifier, explained and certified from its members' own votes."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from sklearn import preprocessing as steps
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from whycert import Attribution, InputError, ModelError, SubspaceEnsemble
from whycert.subspace import lineage
from whycert.subspace.bagging import BaggingExplainer

RANDOM = np.random.default_rng(0)
CLASS = RANDOM.integers(3, size=150)
X = pd.DataFrame(
    np.where(RANDOM.random((150, 8)) < 0.6, CLASS[:, None], RANDOM.integers(3, size=(150, 8))),
    columns=list("abcdefgh"),
)
Y = np.array(["low", "mid", "high"])[CLASS]


def bagging(member=None, kind=BaggingClassifier, **options):
    return kind(member, **{"n_estimators": 25, "max_features": 2, "random_state": 0} | options)


@pytest.mark.parametrize("options", [{}, {"bootstrap_features": True, "max_features": 3}])
def test_the_plurality_of_hard_members_is_the_models_own_label(options):
    model = bagging(RidgeClassifier(), **options).fit(X, Y)
    found = BaggingExplainer(model).explain_rows(X.iloc[:, ::-1])
    assert [each.prediction for each in found] == model.predict(X).tolist()
    shares = [np.array(list(each.vote_counts.values())) / 25 for each in found]
    assert np.allclose(shares, model.predict_proba(X))
    assert [set(np.flatnonzero(mask)) for mask in found[0].masks] == list(
        map(set, model.estimators_features_)
    )
    assert found[0].soft_prediction is None
    assert "probabilities" not in str(found[0].certify())


def test_no_real_edit_beats_the_certificate():
    model = bagging(RidgeClassifier(), n_estimators=40, max_features=1).fit(X, Y)
    explainer, robust, caught = BaggingExplainer(model), 0, 0
    for at in range(8):
        clean = explainer.explain(X.iloc[at])
        detected = clean.certify(edits=2, top=4).detected
        for edits in (1, 2):
            attacks = list(product(combinations(range(8), edits), product((-99, 99), repeat=edits)))
            rows = np.tile(X.iloc[at], (len(attacks), 1))
            for row, (edited, values) in zip(rows, attacks, strict=True):
                row[list(edited)] = values
            robust += detected[edits] is None
            for attacked, (edited, _) in zip(explainer.explain_rows(rows), attacks, strict=True):
                if attacked.prediction != clean.prediction:
                    assert detected[edits] is not None
                    assert len(set(attacked.top(4)) & set(edited)) >= detected[edits]
                    caught += detected[edits]
    assert min(robust, caught) > 0


@pytest.mark.parametrize("kind", [BaggingClassifier, BalancedBaggingClassifier])
def test_a_differing_soft_vote_is_said(kind):
    model = bagging(DecisionTreeClassifier(max_depth=1), kind).fit(X, Y)
    found = BaggingExplainer(model).explain_rows(X)
    assert [each.soft_prediction for each in found] == model.predict(X).tolist()
    differs = [each.soft_prediction != each.prediction for each in found]
    assert any(differs)
    assert ["own soft vote gives" in str(each) for each in found] == differs
    assert "is not certified" in str(Attribution.from_dict(found[0].to_dict()).certify())


def test_rows_come_in_any_form_with_missing_values():
    explainer = BaggingExplainer(bagging().fit(X.mask(X.cumsum() % 7 == 0), Y))
    row = X.iloc[0].mask(X.columns == "c")
    forms = [row, row.to_numpy(), row.tolist(), dict(row[::-1]), row.to_frame().T]
    assert len({explainer.explain(form) for form in forms}) == 1
    assert explainer.explain_rows(X[:0]) == []
    with pytest.raises(InputError, match="model refuses"):
        explainer.explain(dict(row) | {"a": "text"})


def test_a_model_without_names_takes_no_named_row():
    explainer = BaggingExplainer(bagging().fit(X.to_numpy(), Y))
    assert explainer.explain(X.to_numpy()[0]).features[:2] == ("x0", "x1")
    with pytest.raises(InputError, match="missing: 'x0'"):
        explainer.explain(X.iloc[0])


@pytest.mark.parametrize(
    "transformer",
    [
        steps.StandardScaler(),
        steps.OneHotEncoder(drop="first", max_categories=2),
        steps.OneHotEncoder(drop="if_binary", sparse_output=False),
        steps.TargetEncoder(),
        make_pipeline(SelectKBest(k=5), steps.OneHotEncoder(min_frequency=48)),
        SimpleImputer(missing_values=2, add_indicator=True),
        ColumnTransformer(
            [
                ("hot", steps.OneHotEncoder(), ["h", "a"]),
                ("none", "drop", ["b"]),
                ("curve", steps.PolynomialFeatures(include_bias=False), [2]),
                ("run", steps.MinMaxScaler(), slice("c", "e")),
                ("flags", "passthrough", [True] + [False] * 7),
            ],
            remainder="passthrough",
        ),
    ],
)
def test_columns_are_traced_through_a_pipeline(transformer):
    model = make_pipeline(transformer, bagging(RidgeClassifier())).fit(X, Y)
    traced = lineage.sources(model[0], 8)
    for at, name in enumerate(X):
        moved = model[0].transform(X.assign(**{name: (X[name] + 1) % 3})) != model[0].transform(X)
        assert np.flatnonzero(moved.sum(axis=0)).tolist() == np.flatnonzero(traced == at).tolist()
    found = BaggingExplainer(model).explain_rows(X)
    assert found[0].features == tuple(X)
    assert [each.prediction for each in found] == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bagging(max_features=1.0), "max_features below"),
        (RandomForestClassifier(2), "Expected a BaggingClassifier"),
        (make_pipeline(PCA(), bagging()), "PCA may mix"),
        (make_pipeline(steps.Normalizer(), bagging()), "Normalizer may mix"),
        (make_pipeline(make_column_transformer((PCA(), [0, 1, 2])), bagging()), "PCA may mix"),
    ],
)
def test_models_whose_subsets_are_unknown_are_refused(model, message):
    with pytest.raises(ModelError, match=message):
        BaggingExplainer(model.fit(X, Y))


def test_wrong_doors_point_to_the_right_one():
    with pytest.raises(ModelError, match="not fitted"):
        BaggingExplainer(bagging())
    with pytest.raises(ModelError, match="use BaggingExplainer"):
        SubspaceEnsemble(bagging().fit(X, Y))
