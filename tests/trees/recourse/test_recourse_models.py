"""Counterfactuals, radii and advice through each library's own model."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.sparse import csr_matrix
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from support.through_library import applicants, grid_axes, like, no_warnings, numbers
from support.twin_recourse import Twin, assert_nearest, assert_valid
from xgboost import XGBClassifier

import whycert

SMALL = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1, "random_state": 0}


def one_hot(missing=True):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]),
        (KBinsDiscretizer(3, strategy="uniform"), ["loan size"]),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(columns, RandomForestClassifier(**SMALL)), *applicants(missing=missing)


def single():
    X, y = numbers(missing=True)
    return XGBClassifier(**SMALL), X.astype(np.float32), y


CASES = {
    "one-hot Pipeline": one_hot,
    "sparse XGBoost": lambda: (XGBClassifier(**SMALL), *numbers()),
    "multi-class LightGBM": lambda: (
        LGBMClassifier(**SMALL, zero_as_missing=True, verbose=-1),
        *numbers(labels=3),
    ),
    "float32 frame": single,
    "threshold": lambda: (HistGradientBoostingClassifier(max_iter=5, max_depth=3), *numbers()),
}


class Library:
    """A real model, its explainer, and a twin that tries both edges of every cell."""

    def __init__(self, name):
        self.model, X, y = CASES[name]()
        self.threshold = 0.65 if name == "threshold" else None
        self.given = (lambda rows: csr_matrix(rows.to_numpy())) if "sparse" in name else None
        with no_warnings():
            self.model.fit(self.table(X), y)
        self.explainer = whycert.TreeExplainer(
            self.model, data=self.table(X), threshold=self.threshold
        )
        self.X = X = X.set_axis(self.explainer.domain.names, axis=1)
        axes = grid_axes(self.explainer, X, hugging=False)
        grid = self.explainer._models.reference.forests.free.grid
        categories = {"job": list("abcde")} if "job" in X else {}
        for feature, cuts in zip(self.explainer.domain.features, grid.cuts, strict=True):
            if feature.name in categories:
                axes["job"] = np.arange(5.0)
            elif feature.bits == 32:
                edges = cuts.astype(np.float32)
                axes[feature.name] += [*np.nextafter(edges, 9), *np.nextafter(edges, -9), *edges]
        axes = [np.unique(np.append(own, np.arange(1, 6))) for own in axes.values()]
        axes = [own[own < 5] if n == "job" else own for n, own in zip(X, axes, strict=True)]
        self.twin = Twin(list(X), None, [own[~np.isnan(own)] for own in axes], categories)
        self.twin.data = np.array([self.twin.numbers(row) for row in X.to_dict("records")])

    def table(self, X):
        return self.given(X) if self.given else X

    def probabilities(self, rows):
        frame = pd.DataFrame(rows, columns=self.X.columns)
        if "job" in frame:
            frame["job"] = frame.job.map(dict(enumerate("abcde")))
        with no_warnings():
            return self.model.predict_proba(self.table(like(self.X, frame))).astype(float)

    def predict(self, rows):
        found = self.probabilities(rows)
        return found.argmax(axis=1) if self.threshold is None else found[:, 1] >= self.threshold


@pytest.fixture(scope="module", params=CASES)
def library(request):
    return Library(request.param)


def test_exact_optima_equal_brute_force_through_the_library(library):
    twin, names = library.twin, library.twin.names
    limits = [
        {},
        {"norm": "l2", "immutable": names[:1], "scale": None},
        {"norm": "linf", "increase_only": names[:1], "fill": names[:2]},
        {"norm": "l0", "bounds": {names[0]: (-1, 1)}},
        {"max_changes": 1, "fractional": names[-1:]},
    ]
    if len(set(library.predict(twin.data))) == 2:
        limits += [{"probability": 0.7}, {"probability": 0.66}]  # above every threshold
    for at, row in enumerate(twin.data[:21]):
        options, labels = limits[at % len(limits)], len(library.probabilities(row[None, :])[0])
        target = int(library.predict(row[None, :])[0] + 1) % labels

        def is_wanted(rows, target=target, least=options.get("probability", 0)):  # noqa: B008
            is_sure = library.probabilities(rows)[:, target] >= least
            return is_sure & (library.predict(rows) == target)

        given = library.table(library.X[at : at + 1])
        found = library.explainer.counterfactual(given, target, **options)
        assert_nearest(twin, options, row, found, is_wanted)


@pytest.mark.parametrize("method", ["muc", "opt"])
def test_attacks_and_advice_hold_in_the_library(library, method):
    twin, rows = library.twin, library.table(library.X[:4])
    options = {"norm": "l2", "immutable": twin.names[-1:], "budget": 10**6, "method": method}
    found = library.explainer.counterfactuals(rows, **options)
    advised = library.explainer.advice_table(rows, **options)
    assert sum(each.row is not None for each in found) > 1
    for row, each, advice in zip(twin.data, found, advised, strict=False):
        label = library.predict(row[None, :])[0]
        if each.row is not None:
            assert_valid(
                twin, options, row, each, lambda new, old=label: library.predict(new) != old
            )
        for plan in advice.plans:
            corner = twin.numbers(plan.row | {step.feature: step.far for step in plan.steps})
            assert (library.predict(np.stack([twin.numbers(plan.row), corner])) != label).all()


def test_values_are_of_the_datas_precision_and_read_as_such():
    library = Library("float32 frame")
    for found in library.explainer.counterfactuals(library.X[:8]):
        assert all(float(np.float32(new)) == new for _, new in found.changes.values())
    row = library.X[(library.X.income == np.float32(-0.3))][:1]
    assert "instead of -0.3\n" in str(library.explainer.advice(row, mutable=["income"]))


def test_an_unseen_label_and_an_ignored_column_keep_their_values():
    model, X, y = one_hot(missing=False)
    X = X.assign(id=[f"no. {at}" for at in range(len(X))])
    model[0].transformers.append(("id", "drop", ["id"]))
    explainer = whycert.TreeExplainer(model.fit(X, y), data=X)
    row = X.iloc[0].to_dict() | {"job": "new"}
    for method in ("exact", "muc", "opt"):
        found = explainer.counterfactual(row, method=method, immutable=["job"], budget=10**6)
        assert (found.row["id"], found.row["job"]) == ("no. 0", "new")
        assert model.predict(pd.DataFrame([found.row]))[0] == found.new_prediction
        assert found.new_prediction != found.prediction
        assert type(found).from_dict(found.to_dict()) == found
