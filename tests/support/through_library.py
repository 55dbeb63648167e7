"""Checks a copy and its reasons on a grid of rows, against nothing but the user's own model."""

import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd

import whycert
from whycert.features.domain import Numeric

COARSE = np.arange(-3, 6.1, 0.5)


def applicants(labels=2, missing=False, seed=0, count=400):
    """Few values in each column, so that every cell of a model can be tried."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.choice([-2, -0.3, 0, 0.1, 1.7, 5], count),
            "job": pd.array(random.choice(list("abcde"), count, p=[0.3, 0.3, 0.2, 0.17, 0.03])),
            "loan size": random.choice([0, 0.7, 1, 2, 4.1], count),
            "grade": random.choice([1, 2, 5], count),
        }
    ).astype({"job": object})
    score = X.income / 3 + X.job.isin(["a", "d"]) - (X["loan size"] - 1).abs() / 2 + (X.grade == 2)
    score += (X.income == 0) + random.normal(0, 0.4, count)
    if missing:
        for name in ("income", "job"):
            hidden = random.random(count) < 0.12
            X.loc[hidden, name], score = np.nan, score + hidden
    return X, pd.qcut(score, labels, labels=False).to_numpy()


def numbers(labels=2, missing=False, seed=0):
    X, y = applicants(labels, missing, seed)
    return X.drop(columns="job").astype(float), y


@contextmanager
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def near(cuts):
    """Each cut, and its float64 and float32 neighbours."""
    single = cuts.astype(np.float32)
    steps = [
        np.nextafter(own, own.dtype.type(way)) for own in (cuts, single) for way in (-9e9, 9e9)
    ]
    return np.concatenate([cuts, single, *steps])


def grid_axes(explainer, X, hugging):
    """For each feature: values chosen without the copy, and those around the copy's cuts."""
    grid, axes = explainer._models.reference.forests.free.grid, {}
    for feature, cuts in zip(explainer.domain.features, grid.cuts, strict=True):
        if isinstance(feature, Numeric):
            edges = near(cuts) if hugging else np.append(cuts, np.nextafter(cuts, np.inf))
            values = np.concatenate([X[feature.name].dropna(), edges, COARSE if hugging else []])
            values = values.clip(feature.low, feature.high)
            values = np.floor(values) if feature.whole else values.astype(f"f{feature.bits // 8}")
            values = np.unique(values).tolist()
        else:
            values = list(dict.fromkeys([*X[feature.name].dropna(), *feature.categories]))
        axes[feature.name] = values + [np.nan] * feature.missing
    return axes


def like(X, rows):
    """Rows in the dtypes of X, but with floats for its wide integers, as the proofs allow them."""
    frame = pd.DataFrame(rows, columns=X.columns)
    for name, dtype in X.dtypes.items():
        if dtype != np.int64 or (frame[name] % 1 == 0).all():
            frame[name] = frame[name].astype(dtype)
    return frame


def assert_same_probabilities(ours, theirs, model):
    """Bit for bit, but for CatBoost's own softmax, which no label depends on."""
    inexact = "MultiClass" in getattr(model, "get_all_params", dict)().values()
    np.testing.assert_allclose(ours, theirs, rtol=1e-14 if inexact else 0)


def assert_explained(model, X, *, given=lambda rows: rows, real=None, rows=12, **options):
    """Check predictions at every threshold, and reasons on every cell. Return the reasons.

    `given` turns a frame into the model's table; `real` stands in for a model without `predict`.
    """
    real, random = real or model, np.random.default_rng(0)
    explainer = whycert.TreeExplainer(model, **{"data": given(X), **options})
    X = X.set_axis(explainer.domain.names, axis=1)
    axes = grid_axes(explainer, X, hugging=True)
    picks = {
        name: [own[at] for at in random.integers(len(own), size=3000)] for name, own in axes.items()
    }
    for table in (given(X), given(like(X, picks))):
        with no_warnings():
            labels = np.ravel(real.predict(table))
            probabilities = real.predict_proba(table) if hasattr(real, "predict_proba") else None
        np.testing.assert_array_equal(explainer.predict(table), labels)
        if probabilities is not None:
            assert_same_probabilities(explainer.predict_proba(table), probabilities, model)

    def decide(frame):
        with no_warnings():
            return np.ravel(real.predict(given(like(X, frame))))

    cells = pd.MultiIndex.from_product(grid_axes(explainer, X, hugging=False).values())
    cells = cells.to_frame(index=False, name=list(X.columns))
    decisions, reasons = decide(cells), explainer.reasons(given(X[:rows]))
    assert len(set(decisions)) > 1
    for (_, row), reason in zip(X.iterrows(), reasons, strict=False):
        same = (cells == row) | (cells.isna() & row.isna())
        assert set(decisions[same[list(reason.features)].all(axis=1)]) == {reason.prediction}
        assert reason.minimal
        witnesses = pd.DataFrame(reason.witnesses.values(), index=reason.features)
        for name in reason.features:
            others = [other for other in reason.features if other != name]
            assert len(set(decisions[same[others].all(axis=1)])) > 1
            assert all(pd.isna(row[o]) or witnesses.loc[name, o] == row[o] for o in others)
        if reason.features:
            assert (decide(witnesses) != reason.prediction).all()
    return reasons


def assert_nearest(explainer, X, real, *, rows=3, targets=None, **options):
    """Check the counterfactuals that change the fewest features, on every cell in the data's range.

    `targets` maps each target to ask for to the label of `real` that it means.
    """
    axes = grid_axes(explainer, X, hugging=False)
    for name in X.select_dtypes("number"):
        axes[name] = [own for own in axes[name] if X[name].min() <= own <= X[name].max()]
        axes[name] = [own for own in axes[name] if own % 1 == 0 or (X[name] % 1).any()]
    cells = pd.MultiIndex.from_product(axes.values()).to_frame(index=False, name=list(X.columns))
    with no_warnings():
        decisions = np.ravel(real.predict(like(X, cells)))
    for target, label in (targets or {own: own for own in explainer.labels}).items():
        results = explainer.counterfactuals(X[:rows], target, norm="l0", **options)
        for (_, row), found in zip(X.iterrows(), results, strict=False):
            counts = (cells != row).sum(axis=1)[decisions == label]
            assert found.status == ("optimal" if len(counts) else "impossible")
            if len(counts):
                assert found.distance == counts.min()
                with no_warnings():
                    assert np.ravel(real.predict(like(X, [found.row]))) == [label]
