"""Factors of real models, checked through the models' own methods."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support.brute_force import is_sufficient, random_case
from support.twin_factors import by_enumeration, mixed
from xgboost import XGBClassifier

import whycert
from whycert import Factors, FactorsTable, InputError, TreeExplainer


def applicants(count, labels=2):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(0, 9, (count, 4)) * 1.0, columns=["a", "b", "c", "d"])
    score = X.a - X.b + X.c * (X.d > 3) / 2 + random.normal(0, 1, count)
    return X, pd.qcut(score, labels, labels=False).to_numpy()


def margins(model, X):
    if isinstance(model, XGBClassifier):
        return model.predict(X, output_margin=True)
    if isinstance(model, LGBMClassifier):
        return model.predict(X, raw_score=True)
    if isinstance(model, CatBoostClassifier):
        return model.predict(X, prediction_type="RawFormulaVal")
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    shares = model.predict_proba(X)
    return shares[:, 1] if shares.shape[1] == 2 else shares


MODELS = {
    "forest": lambda: RandomForestClassifier(4, random_state=0),
    "boosting": lambda: GradientBoostingClassifier(n_estimators=8, random_state=0),
    "xgboost": lambda: XGBClassifier(n_estimators=8, max_depth=4, n_jobs=1),
    "lightgbm": lambda: LGBMClassifier(n_estimators=8, min_child_samples=5, verbose=-1, n_jobs=1),
    "catboost": lambda: CatBoostClassifier(
        iterations=8, depth=3, verbose=0, thread_count=1, allow_writing_files=False
    ),
}


def assert_shares(model, factors, row, references):
    """Replay both shares and the witness with the model's own predict."""
    counted, label = references.iloc[factors.reference.sample], factors.prediction
    others = [name for name in row if name not in factors.features]
    assert factors.alone == (model.predict(mixed(row, counted, factors.features)) == label).mean()
    assert factors.without == (model.predict(mixed(row, counted, others)) != label).mean()
    assert factors.reversible == (factors.witness is not None)
    if factors.reversible:
        witness = pd.DataFrame([factors.witness]).astype(row.dtypes)
        assert model.predict(witness).ravel()[0] == factors.witness_prediction != label
        assert witness[others].equals(row[others].reset_index(drop=True))


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_scores_are_shapley_values_of_the_librarys_raw_score(name, labels):
    X, y = applicants(150, labels)
    model = MODELS[name]().fit(X, y)
    explainer, predicted = TreeExplainer(model, data=X), model.predict(X).ravel()
    np.testing.assert_allclose(explainer.raw_score(X), margins(model, X), atol=1e-12)
    table = explainer.factors_table(X, top=2)
    for label in range(labels):
        at = int(np.argmax(predicted == label))
        row, others, factors = X.iloc[[at]], X[predicted != label], table[at]

        def score(rows, label=label):
            raw = margins(model, rows)
            return raw[:, label] if labels > 2 else raw * (2 * label - 1)

        expected = by_enumeration(score, row, others, [[column] for column in X])
        np.testing.assert_allclose(list(factors.scores.values()), expected, atol=1e-5)
        best = [X.columns[place] for place in np.argsort(-expected)[:2] if expected[place] > 1e-9]
        assert list(factors.principal) == best
        assert factors.reference.rows == len(others)
        assert factors == explainer.factors(row, top=2)
        assert_shares(model, factors, row, others)


def test_another_labels_score_is_signed_towards_the_rows_own():
    X, y = applicants(150, 3)
    model = MODELS["forest"]().fit(X, y)
    explainer, row = TreeExplainer(model, data=X), X[model.predict(X) == 0].iloc[:1]
    np.testing.assert_allclose(explainer.raw_score(X, label=2), model.predict_proba(X)[:, 2])
    factors = explainer.factors(row, label=2, against="all")
    expected = by_enumeration(lambda rows: -margins(model, rows)[:, 2], row, X, [[c] for c in X])
    np.testing.assert_allclose(list(factors.scores.values()), expected, atol=1e-9)
    assert (factors.prediction, factors.score_label) == (0, 2)


def test_a_pipeline_is_explained_in_the_users_columns_with_codes(tmp_path):
    X, y = applicants(1300)
    X["d"] = np.array(["rent", "own", "family"])[(X.d // 3).astype(int)]
    X.loc[::7, "b"] = np.nan
    steps = make_column_transformer((OneHotEncoder(), ["d"]), (StandardScaler(), ["a", "b", "c"]))
    model = make_pipeline(steps, MODELS["forest"]()).fit(X, np.where(y, "yes", "no"))
    explainer, row = TreeExplainer(model, data=X), X[model.predict(X) == "no"].iloc[:1]
    codes = {"Weak <b>means": ["a", "d"], "Debt": "b"}
    factors = explainer.factors(row, against="all", codes=codes, top=1)
    expected = by_enumeration(lambda r: -margins(model, r), row, X, [["a", "d"], ["b"], ["c"]])
    assert list(factors.scores) == ["Weak <b>means", "Debt", "c"]
    np.testing.assert_allclose(list(factors.scores.values()), expected, atol=1e-9)
    assert (factors.reference.rows, factors.reference.counted) == (1300, 1000)
    assert_shares(model, factors, row, X)
    assert "(counted on 1,000)" in str(factors)
    assert "<b>" not in explainer.factors(row, codes={"<b>": list(X)})._repr_html_()

    for heading in ("", "[codes]\n"):
        path = tmp_path / "codes.toml"
        path.write_text(f'{heading}"Weak <b>means" = ["a", "d"]\nDebt = "b"\n')
        assert explainer.factors(row, against="all", codes=path, top=1) == factors


@pytest.mark.parametrize("wrapper", ["first label's threshold", "falling calibration"])
def test_positive_pushes_towards_the_label_under_wrappers(wrapper):
    X, y = applicants(200)
    inner = FrozenEstimator(MODELS["forest"]().fit(X, y))
    if wrapper == "falling calibration":
        model = CalibratedClassifierCV(inner).fit(X, 1 - y)
    else:
        model = FixedThresholdClassifier(inner.estimator, threshold=0.6, pos_label=0).fit(X, y)
    for factors in TreeExplainer(model, data=X).factors_table(X[:20]):
        assert sum(factors.shapley_values) == pytest.approx(
            abs(factors.score - factors.reference.score)
        )


@pytest.mark.parametrize("seed", range(15))
def test_reversal_equals_brute_force(seed):
    model, X = random_case(seed)
    explainer, missing = TreeExplainer(model, data=X), np.isnan(X).any(axis=0)
    labels = model.predict(X)
    # One reference row of each label shows few reversals, which leaves the rest to the search.
    references = X[np.unique(labels, return_index=True)[1]]
    table = explainer.factors_table(X[:8], top=1 + seed % 2, against=references)
    for row, factors in zip(X, table, strict=False):
        held = {at for at in range(len(row)) if f"x{at}" not in factors.principal}
        assert factors.reversible != is_sufficient(model, row, held, missing)
        if factors.reversible:
            witness = np.array(list(factors.witness.values()))
            assert model.predict([witness])[0] == factors.witness_prediction != factors.prediction
            np.testing.assert_array_equal(witness[sorted(held)], row[sorted(held)])


@pytest.fixture(scope="module")
def votes():
    """Six columns that all matter alike, and a seventh that never does."""
    X = np.array([[at >> bit & 1 for bit in range(7)] for at in range(128)], float)
    model = DecisionTreeClassifier(random_state=0).fit(X, X[:, :6].sum(axis=1) >= 4)
    return TreeExplainer(model, data=X)


def test_what_helped_or_played_no_part_is_never_listed(votes):
    factors = votes.factors([1, 1, 1, 1, 0, 0, 1], top=7)
    assert set(factors.principal) == {"x0", "x1", "x2", "x3"}
    assert factors.scores["x4"] < 0 == factors.scores["x6"]
    assert (factors.alone, factors.carries_little) == (1, False)
    assert "little" not in str(factors)


def test_a_list_that_carries_little_says_so(votes):
    factors = votes.factors([1] * 7, top=1)
    assert (factors.without, factors.reversible, factors.witness) == (0, False, None)
    assert "carry little of the decision by themselves. Raise top" in str(factors)
    assert "Proved: changing only these never reverses" in str(factors)
    assert "carry little" in str(votes.factors_table([[1] * 7], top=1))
    unsettled = votes.factors([1] * 7, top=2, budget=0)
    assert unsettled.reversible is None
    assert "budget ran out" in str(unsettled)


@pytest.mark.parametrize("labels", [2, 3])
def test_borderline_rows_are_the_tenth_that_comes_nearest(labels):
    X, y = applicants(1400, labels)
    X += np.random.default_rng(0).random(X.shape)
    model = MODELS["xgboost"]().fit(X, y)
    explainer, row = TreeExplainer(model, data=X), X[model.predict(X) == 0].iloc[:1]
    others = X[model.predict(X) != 0]
    raw = margins(model, others).astype(float)
    lags = raw if labels == 2 else raw.max(axis=1) - raw[:, 0]
    nearest = others.iloc[np.sort(lags.argsort(kind="stable")[: -(-len(others) // 10)])]
    found, expected = (explainer.factors(row, against=each) for each in ("borderline", nearest))
    assert (found.scores, found.alone) == (expected.scores, expected.alone)


def test_tables_keep_their_rows_on_threads_and_in_storage(loans):
    model, X = loans
    explainer, rows = TreeExplainer(model, data=X), X.iloc[100:160]
    table = explainer.factors_table(rows, top=3, codes={"Means": ["income", "owner"]})
    again = pickle.loads(pickle.dumps(explainer))
    assert table == again.factors_table(rows, top=3, codes={"Means": ["income", "owner"]}, n_jobs=2)
    assert FactorsTable.from_dict(json.loads(json.dumps(table.to_dict(), allow_nan=False))) == table
    frame = table.to_frame()
    assert frame.index.equals(rows.index)
    assert frame.factor_1.tolist() == [factors.principal[0] for factors in table]
    assert frame.alone.tolist() == [factors.alone for factors in table]
    assert explainer.factors_table(X[:0]).to_frame().empty
    with pytest.raises(InputError, match="damaged"):
        Factors.from_dict(table[0].to_dict() | {"principal": ["other"]})


def test_importance_is_the_mean_size_of_the_scores(loans):
    model, X = loans
    explainer = TreeExplainer(model, data=X)
    table = explainer.factors_table(X)
    sizes = pd.DataFrame([factors.scores for factors in table]).abs()
    importance = explainer.importance(X, method="factors")
    assert importance.scores == pytest.approx(sizes.mean().to_dict())
    assert importance == explainer.importance(table, method="factors")
    assert importance == whycert.Importance.from_dict(importance.to_dict())
    assert "proved minimal" not in str(importance)
    declined = explainer.importance(X, method="factors", target="declined")
    assert declined.scores == importance.by_label["declined"]
    assert declined.scores == pytest.approx(sizes[model.predict(X) == "declined"].mean().to_dict())
    with pytest.raises(InputError, match="method='factors'"):
        explainer.importance(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codes": {"Means": ["incme"]}}, "'Means' names features .* 'incme'"),
        ({"codes": {"A": ["age"], "B": ["debt", "age"]}}, "'age' twice, under 'A', 'B'"),
        ({"codes": {"A": ["age", "age"]}}, "'age' twice"),
        ({"codes": {"A": []}}, "'A' names no column"),
        ({"codes": {"age": ["debt"]}}, "'age' has the name of a column"),
        ({"codes": ["age"]}, "codes must map"),
        ({"codes": "absent.toml"}, "absent.toml"),
        ({"against": "approved"}, "against must be"),
        ({"against": [[1, 2]]}, "against cannot be used"),
        ({"against": np.empty((0, 4))}, "against has no rows"),
        ({"against": [[10, 0.9, 30, False]]}, "no reference rows of another label.*'declined'"),
        ({"label": "maybe"}, "no label 'maybe'. Set label"),
        ({"top": 0}, "top must be"),
    ],
)
def test_bad_options_are_named(loans, options, message):
    with pytest.raises(InputError, match=message):
        TreeExplainer(loans[0], data=loans[1]).factors([12, 0.9, 30, False], **options)


def test_reference_rows_are_needed(loans):
    model, X = loans
    declined = X[model.predict(X) == "declined"]
    with pytest.raises(InputError, match="no reference rows of another label"):
        TreeExplainer(model, data=declined).factors(declined.iloc[0])
    with pytest.raises(InputError, match="data=X_train"):
        TreeExplainer(model).factors(declined.iloc[0])
    assert TreeExplainer(model).factors(declined.iloc[0], against=X).principal
