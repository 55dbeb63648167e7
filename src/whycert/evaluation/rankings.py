"""Orders features by our importances, and by the usual alternatives."""

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline

from whycert.display import listing
from whycert.errors import InputError, ModelError, require_count
from whycert.evaluation.tables import Sample
from whycert.trees.explainer import TreeExplainer
from whycert.trees.results.importance import Importance
from whycert.trees.results.reasons import Reasons

METHODS = ("share", "m-shapley", "factors", "impurity", "permutation", "shap")
_PERMUTATIONS = 3


def rank_features(
    model: Any,
    X: Any,
    y: Any,
    *,
    methods: Sequence[str] | None = None,
    target: Any = None,
    rows: int = 200,
    seed: int = 0,
    n_jobs: int | None = None,
    budget: int | None = None,
) -> dict[str, tuple[str, ...]]:
    """For each method, the features of a fitted model from the most important down.

    Parameters
    ----------
    model
        A fitted model that `TreeExplainer` takes. A Pipeline's encoded columns count for the
        features that they come from.
    X, y
        Rows and their labels, preferably ones that the model was not fitted on.
    methods
        Any of "share", "m-shapley", "factors", "impurity" (the model's `feature_importances_`),
        "permutation" and "shap" (mean absolute SHAP value, which needs the `shap` package). By
        default, all but "factors" and "shap", and "impurity" only if the model has it.
    target
        The label that M-Shapley is for; by default the model's first.
    rows
        How many rows to draw for reasons, factors and SHAP values.
    seed
        Decides that draw, and the permutations.
    n_jobs, budget
        As in `TreeExplainer.reasons`.
    """
    sample = Sample.of(X, y)
    rows, seed = require_count("rows", rows, least=1), require_count("seed", seed, least=0)
    drawn = sample.take(np.random.default_rng(seed).permutation(len(sample.labels))[:rows])
    scorer = _Scorer(model, sample, drawn, n_jobs, budget)
    has_impurity = hasattr(scorer.final, "feature_importances_")
    if methods is None:
        methods = ["share", "m-shapley", *["impurity"] * has_impurity, "permutation"]
    methods = [methods] if isinstance(methods, str) else list(methods)
    if unknown := [name for name in methods if name not in METHODS]:
        raise InputError(f"Unknown methods: {listing(unknown)}. Use any of {listing(METHODS)}.")
    if "impurity" in methods and not has_impurity:
        raise ModelError(
            f"This {type(scorer.final).__name__} has no feature_importances_. "
            "Fit it first, or leave 'impurity' out of methods."
        )
    ways: dict[str, Callable[[], NDArray[np.float64]]] = {
        "share": lambda: scorer.from_reasons("share", None),
        "m-shapley": lambda: scorer.from_reasons("m-shapley", target),
        "factors": scorer.from_factors,
        "impurity": lambda: scorer.by_feature(np.asarray(scorer.final.feature_importances_)),
        "permutation": lambda: scorer.permutation(seed),
        "shap": scorer.shap,
    }
    # Reasons are the slow ones, so any other method's error comes first.
    scores = {name: ways[name]() for name in reversed(METHODS) if name in methods}
    orders = {name: np.argsort(-scores[name], kind="stable") for name in methods}
    return {name: tuple(sample.names[at] for at in order) for name, order in orders.items()}


class _Scorer:
    """Each method's scores, in the order of the table's columns."""

    def __init__(
        self, model: Any, sample: Sample, drawn: Sample, n_jobs: int | None, budget: int | None
    ) -> None:
        self._model, self._sample, self._drawn = model, sample, drawn
        self._n_jobs, self._budget = n_jobs, budget
        self._encoders, self.final = [], model
        while isinstance(self.final, Pipeline):
            *before, self.final = (step for _, step in self.final.steps)
            self._encoders += [step for step in before if hasattr(step, "transform")]

    def from_reasons(self, method: Any, target: Any) -> NDArray[np.float64]:
        if method == "m-shapley" and target is None:
            target = self._model.classes_[0]
        return self._in_order(
            self._explainer.importance(self._reasons, target=target, method=method)
        )

    def from_factors(self) -> NDArray[np.float64]:
        rows, n_jobs = self._drawn.rows, self._n_jobs
        return self._in_order(self._explainer.importance(rows, method="factors", n_jobs=n_jobs))

    def _in_order(self, importance: Importance) -> NDArray[np.float64]:
        if self._sample.as_array:
            return np.array(importance.values)
        scores = importance.scores  # It lacks any column that the model is never given.
        return np.array([scores.get(name, -np.inf) for name in self._sample.names])

    def permutation(self, seed: int) -> NDArray[np.float64]:
        """Not scikit-learn's function, which refuses sparse tables."""
        sample, random = self._sample, np.random.default_rng(seed)
        right = np.zeros(len(sample.names))
        for _ in range(_PERMUTATIONS):
            order = random.permutation(len(sample.labels))
            for at in range(len(right)):
                predicted = self._model.predict(sample.permuting(at, order).rows)
                right[at] += (np.ravel(predicted) == sample.labels).sum()
        return -right

    def shap(self) -> NDArray[np.float64]:
        try:
            shap = import_module("shap")
        except ImportError:
            raise InputError("The method 'shap' needs that package: pip install shap.") from None
        encoded = self._encode(self._drawn)
        encoded = encoded.toarray() if sparse.issparse(encoded) else encoded
        values = shap.TreeExplainer(self.final).shap_values(encoded, check_additivity=False)
        by_row_and_label = np.atleast_3d(values).transpose(0, 2, 1)
        return np.asarray(np.abs(self.by_feature(by_row_and_label)).mean(axis=(0, 1)))

    def by_feature(self, encoded: NDArray[np.float64]) -> NDArray[np.float64]:
        """Add up, along the last axis, the values of each feature's encoded columns."""
        return encoded @ self._sources if self._encoders else encoded

    @cached_property
    def _explainer(self) -> TreeExplainer:
        return TreeExplainer(self._model, data=self._sample.rows)

    @cached_property
    def _reasons(self) -> Reasons:
        return self._explainer.reasons(self._drawn.rows, n_jobs=self._n_jobs, budget=self._budget)

    @cached_property
    def _sources(self) -> NDArray[np.float64]:
        """Encoded column by feature. A column belongs to the features whose change moves it."""
        sample, moved = self._sample, []
        before = _numbers(self._encode(sample))
        for at in range(len(sample.names)):
            rolled = sample.permuting(at, np.arange(-1, len(sample.labels) - 1))
            after = _numbers(self._encode(rolled))
            moved.append(abs(after - before).sum(axis=0) > 0)
        sources = np.column_stack(moved)
        return np.asarray(sources / np.maximum(1, sources.sum(axis=1, keepdims=True)))

    def _encode(self, sample: Sample) -> Any:
        X = sample.rows
        for encoder in self._encoders:
            X = encoder.transform(X)
        return X


def _numbers(encoded: Any) -> Any:
    """Encoded columns of any kind as finite numbers, equal only where the cells are."""
    if sparse.issparse(encoded):
        numbers = sparse.csr_array(encoded, dtype=np.float64, copy=True)
        numbers.data = np.nan_to_num(numbers.data, nan=np.pi)
        return numbers
    frame = pd.DataFrame(np.asarray(encoded))
    hashes = [pd.util.hash_pandas_object(frame[at], index=False) for at in frame]
    return np.column_stack(hashes).astype(np.float64)
