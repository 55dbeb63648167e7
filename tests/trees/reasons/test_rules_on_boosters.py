"""Rules, lists, fairness and importance through Pipelines and boosters, against the real models."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support.twin_rules import held_by, minimal_sets
from xgboost import XGBClassifier

import whycert
from whycert.evaluation import remove_and_retrain
from whycert.report.reason_plots import plot_reason

STEPS = [-0.2, 0.0, 0.1, 0.7]
KINDS = ["rent", "own", "other"]


def frame(rows, dtype=float):
    table = pd.DataFrame(rows, columns=["a", "b", "c", "kind"])
    return table.astype(dict.fromkeys("abc", dtype))


def one_hot(model):
    encoder = OneHotEncoder(handle_unknown="ignore")
    steps = (encoder, ["kind"]), (StandardScaler(), ["a", "b", "c"])
    return make_pipeline(make_column_transformer(*steps), model)


def case(name):
    """A model, its options, its data, how to make its tables, and its own way to decide."""
    random = np.random.default_rng(0)
    kinds = KINDS if name in ("pipeline", "float32", "threshold") else [0.0, 1.0, 2.0]
    rows = [[*random.choice(STEPS, 3), kinds[at]] for at in random.integers(3, size=200)]
    score = frame(rows).iloc[:, :3].sum(axis=1) + (frame(rows).kind == kinds[1]) / 2
    y = np.digitize(score + random.normal(0, 0.2, 200), [0.5, 1][: 1 + (name == "lightgbm")])
    forest, options = RandomForestClassifier(6, max_depth=4, random_state=0), {}
    model, table = one_hot(forest), frame
    if name == "float32":
        table = lambda rows: frame(rows, np.float32)  # noqa: E731
    elif name == "xgboost":
        model = XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1)
        table = lambda rows: sparse.csr_matrix(np.array(rows, float))  # noqa: E731
    elif name == "lightgbm":
        model = LGBMClassifier(n_estimators=6, num_leaves=5, n_jobs=1, verbose=-1)
    model.fit(table(rows), y)
    decide = model.predict
    if name == "threshold":
        options = {"threshold": 0.3}
        decide = lambda X: (model.predict_proba(X)[:, 1] >= 0.3) * 1  # noqa: E731
    explainer = whycert.TreeExplainer(model, data=table(rows), **options)
    return explainer, rows, kinds, table, lambda rows: decide(table(rows))


@pytest.mark.parametrize("name", ["pipeline", "float32", "threshold", "xgboost", "lightgbm"])
def test_every_answer_agrees_with_the_real_model(name):
    explainer, data, kinds, table, decide = case(name)
    numbers = sorted({*STEPS, -5, -0.12, -0.03, -1e-3, 1e-3, 0.03, 0.07, 0.3, 0.55, 5})
    grid = list(product(numbers, numbers, numbers, kinds))
    cells, labels, names = np.array(grid, object), decide(grid), explainer.domain.names
    for row in data[:8]:
        (label,) = decide([row])
        changed = cells[labels != label] != np.array(row, object)
        truth = minimal_sets(4, lambda held, c=changed: c[:, list(held)].any(axis=1).all())
        found = explainer.alternatives(table([row]), widen=True)
        assert found.complete
        assert set(map(held_by, found)) == set(truth)
        assert len(explainer.reason(table([row]), smallest=True).features) == len(truth[0])

        for reason in found:
            axes, conditions = [numbers] * 3 + [kinds], reason.rule.conditions
            for condition in conditions:
                at = names.index(condition.feature)
                ends = [end for end in condition.bounds or () if np.isfinite(end)]
                axes[at] = [value for value in (*axes[at], *ends) if condition.allows(value)]
            assert (decide(list(product(*axes))) == label).all()
            assert reason.rule.widest
            assert reason.rule.covered >= data.count(row)
            plot_reason(reason, table(data), ax=Figure().subplots())

        answer = explainer.dependence(table([row]), on=[names[0], names[3]])
        assert (answer.status == "independent") == any(held <= {1, 2} for held in truth)
        others = [[value, *row[1:3], kind] for value in STEPS for kind in kinds]
        assert answer.within_data == (decide(others) != label).any()
        if answer.witness:
            assert decide([list(answer.witness.values())]) != label
    assert explainer.importance(explainer.reasons(table(data[:9]))) == explainer.importance(
        table(data[:9])
    )


def test_reasons_of_rows_in_another_form_are_still_this_models():
    """XGBoost takes a sparse table's zeros for missing, so each form has its own copy."""
    X = np.random.default_rng(0).integers(-1, 2, (80, 3)).astype(float)
    model = XGBClassifier(n_estimators=4, n_jobs=1).fit(sparse.csr_matrix(X), X.sum(axis=1) > 0)
    explainer = whycert.TreeExplainer(model)
    dense, thin = explainer.reasons(X[:5]), explainer.reasons(sparse.csr_matrix(X[:5]))
    assert dense[0].model_fingerprint != thin[0].model_fingerprint
    assert explainer.importance(thin) == explainer.importance(sparse.csr_matrix(X[:5]))


@pytest.mark.parametrize("name", ["pipeline", "categories", "xgboost", "lightgbm"])
def test_each_kind_of_model_can_be_ranked_and_retrained(name):
    random = np.random.default_rng(0)
    X = frame([[*random.normal(size=3), KINDS[at]] for at in random.integers(3, size=150)])
    y = (X.kind == "own") * 1
    model = one_hot(RandomForestClassifier(4, max_features=None))
    if name == "categories":
        X, model = X.astype({"kind": "category"}), HistGradientBoostingClassifier(max_iter=9)
    elif name == "lightgbm":
        X = X.astype({"kind": "category"}).rename(columns={"kind": "the kind"})
        model = LGBMClassifier(n_estimators=9, n_jobs=1, verbose=-1, min_data_per_group=5)
    elif name == "xgboost":
        X, model = sparse.csr_matrix(X.assign(kind=y)), XGBClassifier(n_estimators=4, n_jobs=1)
    found = remove_and_retrain(model, X, y, counts=[0, 1], shuffles=1)
    assert ("impurity" in found.methods) == (name != "categories")
    for method in ("share", "permutation"):
        assert found.means[method][0] == 1 > 0.8 > found.means[method][1]


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_a_bound_is_never_rounded_past_the_numbers_that_the_model_accepts(nan_mode):
    """CatBoost puts a missing value with the float32 that is furthest out."""
    X = np.tile([0.0, 1.0, 2.0, np.nan], 10)[:, None]
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    model = pytest.importorskip("catboost").CatBoostClassifier(9, nan_mode=nan_mode, **options)
    explainer = whycert.TreeExplainer(model.fit(X, np.isnan(X[:, 0]).astype(int)), data=X)
    for row in X[2:4]:
        reason = explainer.reason(row, widen=True)
        assert explainer.verify(reason).status == "confirmed"
