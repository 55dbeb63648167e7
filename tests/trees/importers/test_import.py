"""Our copy of a model is exact, or the model is refused."""

import copy

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import (
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils import get_tags
from support.brute_force import random_case, thresholds
from support.made_forests import made_forest

import whycert
from whycert.features.forms import Form
from whycert.trees.importers.fidelity import probe_rows
from whycert.trees.importers.importer import Importer
from whycert.trees.importers.libraries import scikit_learn
from whycert.trees.kernels.evaluation import locate

X_SMALL, Y_SMALL = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def hugging_rows(model, width, count):
    """Rows of thresholds, their float32 and float64 neighbours, and float32's rounding points."""
    random, columns = np.random.default_rng(0), []
    for at in range(width):
        cuts = np.append(thresholds(model, at), 0.0)
        near = cuts.astype(np.float32)
        singles = [np.nextafter(near, np.float32(way)).astype(float) for way in (-np.inf, np.inf)]
        centres = np.concatenate([cuts, near, *singles, *((near + s) / 2 for s in singles)])
        values = [centres, np.nextafter(centres, -np.inf), np.nextafter(centres, np.inf)]
        columns.append(random.choice(np.concatenate(values), count))
    rows = np.column_stack(columns)
    rows[random.random(rows.shape) < 0.1] = np.nan
    return rows


def assert_same(model, rows):
    explainer = whycert.TreeExplainer(model)
    np.testing.assert_array_equal(explainer.predict(rows), model.predict(rows))
    np.testing.assert_array_equal(explainer.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("seed", range(40))
def test_small_copies_are_exact_at_their_thresholds(seed):
    model, X = random_case(seed)
    assert_same(model, hugging_rows(model, X.shape[1], 3000))


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(random_state=0, ccp_alpha=0.001),
        ExtraTreeClassifier(random_state=0),
        RandomForestClassifier(10, random_state=0, class_weight="balanced_subsample"),
        ExtraTreesClassifier(10, random_state=0, min_samples_leaf=3),
    ],
)
def test_copies_are_exact_on_real_data(model, load):
    X, y = load(return_X_y=True)
    model.fit(X, y)
    assert_same(model, np.vstack([X, hugging_rows(model, X.shape[1], 3000)]))
    assert_same(model, X.astype(np.float32))


def test_monotone_forests_are_copied():
    X, y = load_breast_cancer(return_X_y=True)
    assert_same(RandomForestClassifier(5, monotonic_cst=[-1] * 30, random_state=0).fit(X, y), X)


def test_the_largest_accepted_value_is_the_models_own():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    largest = whycert.TreeExplainer(model).domain.features[0].high
    assert_same(model, [[largest]])
    with np.errstate(over="ignore"), pytest.raises(ValueError, match="too large"):
        model.predict([[np.nextafter(largest, np.inf)]])


def test_a_threaded_forest_is_explained_as_on_one_thread_and_left_alone(capsys):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    model = RandomForestClassifier(30, max_depth=3, n_jobs=2, random_state=0).fit(X, y)
    explainer = whycert.TreeExplainer(model.set_params(verbose=1))
    assert (model.n_jobs, list(model.feature_names_in_)) == (2, list(X.columns))
    assert "Parallel" not in capsys.readouterr().err
    expected = model.set_params(n_jobs=1, verbose=0).predict_proba(X)
    np.testing.assert_array_equal(explainer.predict_proba(X), expected)


def test_refitting_the_model_does_not_disturb_an_explainer():
    model = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X_SMALL, Y_SMALL)
    explainer = whycert.TreeExplainer(model)
    before = explainer.reasons(X_SMALL)
    model.set_params(n_estimators=30).fit(X_SMALL, [1, 1, 0, 1])
    assert explainer.reasons(X_SMALL) == before
    assert (
        whycert.TreeExplainer(model).reason([0, 0]).model_fingerprint != before[0].model_fingerprint
    )


@pytest.mark.parametrize(
    "fault",
    [
        lambda cuts: np.nextafter(cuts, np.inf),
        lambda cuts: np.nextafter(cuts, -np.inf),
        lambda cuts: cuts.astype(np.float32).astype(float),
    ],
)
def test_a_threshold_that_is_one_step_off_is_caught(fault, monkeypatch):
    right = scikit_learn.before_cast
    monkeypatch.setattr(scikit_learn, "before_cast", lambda cuts: fault(right(cuts)))
    with pytest.raises(whycert.ModelError, match="differs from the model's own"):
        whycert.TreeExplainer(random_case(2)[0])


def test_one_wrong_missing_direction_is_caught_wherever_it_is(monkeypatch):
    X = np.arange(16.0)[:, None] == np.arange(16)
    model = DecisionTreeClassifier(random_state=0).fit(X, np.arange(16))
    copy_tree = scikit_learn._Trees._copy
    for node in np.flatnonzero(model.tree_.feature >= 0):

        def miscopy(*tree, node=node):
            copied = copy_tree(*tree)
            copied.missing_left[node] ^= True
            return copied

        monkeypatch.setattr(scikit_learn._Trees, "_copy", miscopy)
        with pytest.raises(whycert.ModelError, match="differs from the model's own"):
            whycert.TreeExplainer(model)


def test_probes_visit_every_node_of_a_small_forest():
    X, y = load_breast_cancer(return_X_y=True)
    model = RandomForestClassifier(10, random_state=0).fit(X, y)
    visits, _ = model.decision_path(probe_rows(Importer(model).copy(Form()).forest).clip(-1e9, 1e9))
    assert visits.sum(axis=0).all()


def test_probes_of_a_categorical_forest_stay_in_its_domain():
    for seed in range(20):
        made = made_forest(seed)
        probes = locate(made.forest.grid, probe_rows(made.forest))
        assert {*map(tuple, probes)} <= {*map(tuple, made.points)}


class Renamed(RandomForestClassifier):
    pass


class Biased(RandomForestClassifier):
    def predict(self, X):
        return np.where(np.asarray(X)[:, 0] == 123.456, 1, super().predict(X))


def test_a_subclass_that_decides_in_the_same_way_is_accepted():
    assert_same(Renamed(3).fit(X_SMALL, Y_SMALL), X_SMALL)


def patched():
    model = DecisionTreeClassifier().fit(X_SMALL, Y_SMALL)
    model.predict = copy.copy(model).predict
    return model


def without(attribute):
    model = RandomForestClassifier(2).fit(X_SMALL, Y_SMALL)
    delattr(model, attribute)
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RandomForestClassifier(), r"not fitted. Call its fit\(\)"),
        (DecisionTreeClassifier(), "not fitted"),
        (RandomForestClassifier, "the class RandomForestClassifier"),
        (RandomForestRegressor(2).fit(X_SMALL, np.c_[Y_SMALL, Y_SMALL]), "has 2 outputs"),
        (DecisionTreeClassifier().fit(X_SMALL, X_SMALL), "2 outputs"),
        (make_pipeline(StandardScaler(), DecisionTreeClassifier()), "not fitted"),
        (Biased(2).fit(X_SMALL, Y_SMALL), r"Biased replaces predict\(\)"),
        (patched(), r"replaces predict\(\)"),
        (without("classes_"), "another version"),
        (without("n_classes_"), "another version"),
        ("model.skops", "str is not supported"),
        (None, "NoneType is not supported"),
    ],
)
def test_other_models_are_refused_by_name(model, message):
    with pytest.raises(whycert.ModelError, match=message):
        whycert.TreeExplainer(model)


@pytest.mark.parametrize(
    ("array", "value"),
    [
        ("children_left", 0),
        ("children_left", 10**6),
        ("children_right", -1),
        ("children_right", 1),
        ("feature", 2),
        ("feature", -3),
        ("threshold", np.nan),
    ],
)
def test_a_damaged_tree_is_refused_before_anything_predicts(array, value):
    model = DecisionTreeClassifier().fit(X_SMALL, Y_SMALL)
    getattr(model.tree_, array)[0] = value
    with pytest.raises(whycert.ModelError, match="damaged"):
        whycert.TreeExplainer(model)


def test_missing_values_are_refused_where_the_model_refuses_them():
    model = ExtraTreeClassifier(splitter="best").fit(X_SMALL, Y_SMALL)
    if get_tags(model).input_tags.allow_nan:
        pytest.skip("this scikit-learn accepts missing values in every tree")
    with pytest.raises(whycert.InputError, match="accepts no missing values"):
        whycert.TreeExplainer(model).reason([0, np.nan])
