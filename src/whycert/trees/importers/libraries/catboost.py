"""CatBoost's classifiers and regressors, from their JSON."""

import copy
import json
import math
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from whycert.errors import ModelError
from whycert.trees.importers.ensemble import (
    NO_LABELS,
    CodeSets,
    Coding,
    Column,
    Ensemble,
    Head,
    Link,
    Positions,
    dense,
    two_sided,
)
from whycert.trees.importers.floats import before_cast
from whycert.trees.importers.kinds import require_unchanged, unsupported
from whycert.trees.importers.libraries.catboost_statistics import Split, Statistics
from whycert.trees.importers.reading import Reading
from whycert.trees.model.arrays import Floats
from whycert.trees.model.assembly import NO_CHILD, Tree, join, require_size
from whycert.trees.model.forest import Arithmetic

_LOSSES = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_LOG_LINKED = ("Poisson", "Tweedie")
_LEAVES = threading.Lock()  # of the one model that `_exponent` edits
_REGRESSION_LOSSES = (
    *("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh", *_LOG_LINKED),
)


def read(model: Any) -> Reading:
    """Read a CatBoostClassifier, a CatBoostRegressor, or a CatBoost with the loss of either."""
    kinds = (catboost.CatBoostClassifier, catboost.CatBoostRegressor)
    if not isinstance(model, kinds) and type(model) is not catboost.CatBoost:
        raise unsupported(model)
    require_unchanged(model, next((k for k in kinds if isinstance(model, k)), catboost.CatBoost))
    if not model.is_fitted():
        raise ModelError(f"This {type(model).__name__} is not fitted. Call its fit() first.")
    return Reading.of(_CatBoost(model.copy()))


class _CatBoost(Ensemble):
    """A category's code is its hash, and each set holds the hashes that go right."""

    def __init__(self, model: Any) -> None:
        saved = export(model)
        # A sum of models keeps no parameters.
        usual = {"type": "Logloss" if len(saved["scale_and_bias"][1]) == 1 else "MultiClass"}
        usual = {"type": "RMSE"} if isinstance(model, catboost.CatBoostRegressor) else usual
        self._loss = saved["model_info"].get("params", {}).get("loss_function", usual)["type"]
        self._features = saved["features_info"]
        self.regresses = self._loss in _REGRESSION_LOSSES
        if self._loss not in (*_LOSSES, *_REGRESSION_LOSSES):
            raise ModelError(
                f"This CatBoost model has the loss {self._loss}, which does not give each row one "
                "label or number. Fit it with Logloss, MultiClass, RMSE, Poisson or Tweedie."
            )
        names = [str(name) for name in model.feature_names_]
        self.width = len(names)
        self.names = None if names == [str(at) for at in range(self.width)] else tuple(names)
        self.labels = np.array(model.classes_ if len(model.classes_) else [0, 1])
        self.labels = NO_LABELS if self.regresses else self.labels
        # With classes_count, a label that training never met has no score, and never wins.
        met = np.arange(len(self.labels))
        if 1 < len(saved["scale_and_bias"][1]) < len(self.labels):
            met = np.array(saved["model_info"]["class_params"]["class_to_label"], np.intp)
            self.labels = self.labels[met]
        kind = "RawFormulaVal" if self.regresses else "Class"
        if isinstance(model, catboost.CatBoostRegressor):
            kind = model._get_default_prediction_type()
        elif self._loss in _LOG_LINKED:
            kind = "Exponent"
        self.model = _Quiet(model, self.labels, met, self._loss == "MultiClass", kind)
        self._categorical = [int(at) for at in model.get_cat_feature_indices()]
        self._statistics = Statistics(saved, self._plain_split, names)
        self._sets, self._tests = CodeSets(), dict[Split | int, int]()
        self._scale, self._bias = saved["scale_and_bias"]
        self._cut = float(model.get_metadata().get("binclass_probability_threshold", 0.5))
        self._symmetric = "oblivious_trees" in saved
        self._read_trees(saved)

    def needs_cells(self) -> bool:
        return bool(self._categorical)

    @property
    def combined(self) -> Sequence[int]:
        return self._categorical if self._statistics.splits else ()

    def with_codes(self, codes: Mapping[int, Floats]) -> Ensemble:
        own = copy.copy(self)
        own._sets = CodeSets()
        own.trees = self._statistics.expand(self.trees, list(self._tests), codes, own._sets)
        return own

    def columns(self, coding: Coding) -> list[Column]:
        return [
            Column(at, coding.listed.get(at) or (), by_sets=True, partial=True)
            if at in self._categorical
            else Column(at)
            for at in range(self.width)
        ]

    def encode(self, table: Any) -> Floats:
        if not self._categorical:
            return dense(table)
        frame = pd.DataFrame(table)
        # Only an export for some rows tells their categories' hashes.
        pool = catboost.Pool(table, cat_features=self._categorical, thread_count=1)
        listed = export(self._smallest, pool)["features_info"]["cat_features_hash"]
        hashes = {one["value"]: (one["hash"] + 2**31) % 2**32 - 2**31 for one in listed}
        return np.column_stack(
            [
                dense(series.astype(str).map(hashes) if at in self._categorical else series)
                for at, (_, series) in enumerate(frame.items())
            ]
        )

    def sends_left(self, sets: Positions, codes: Floats) -> NDArray[np.bool_]:
        return ~self._sets.hold(sets, codes)

    def check_codes(self, column: int, codes: Floats) -> None:
        hashes = [t.threshold for t in self._tests if isinstance(t, Split) and t.column == column]
        if not np.isin(hashes, codes).all():
            name = self.names[column] if self.names else column
            raise ModelError(
                f"CatBoost splits on a category of column {name!r} that was not given, and keeps "
                "only its hash. Pass all the training rows as data= or --data, or list the labels "
                "in categories= or --categories."
            )

    def head(self) -> Head | Link:
        if self.regresses:
            return Link(_exponent if self.model.kind == "Exponent" else None)
        return Head(self.labels, self._probabilities, None, self._choices)

    @cached_property
    def _smallest(self) -> Any:
        """A model with the same columns that is quick to export."""
        model = self.model.inner.copy()
        if self._symmetric:
            model.shrink(1)
        return model

    def _margins(self, outputs: Floats) -> Floats:
        return np.asarray(self._scale * outputs[:, 0] + self._bias[0])

    def _probabilities(self, outputs: Floats) -> Floats:
        if len(self._bias) == 1:
            return two_sided(expit(self._margins(outputs)))
        if self._loss == "MultiClassOneVsAll":
            return np.asarray(expit(outputs))
        return np.asarray(softmax(outputs, axis=1))

    def _choices(self, outputs: Floats) -> NDArray[Any]:
        cut = self._cut
        with np.errstate(divide="ignore"):
            least = -math.log(1 / cut - 1) if 0 < cut < 1 else np.log(cut) - np.log(1 - cut)
        return np.asarray(self._margins(outputs) > least)

    def _read_trees(self, saved: Any) -> None:
        outputs = len(self._bias)
        require_size(sum(2 << len(t["splits"] or ()) for t in saved.get("oblivious_trees", ())))
        trees = [self._copy_symmetric(tree) for tree in saved.get("oblivious_trees", ())]
        trees += [self._copy_nested(tree) for tree in saved.get("trees", ())]
        self.ends_in_bias = outputs == self._scale == 1 and any(self._bias) and not self.regresses
        if outputs > 1 or self.regresses or self.ends_in_bias:
            if self._scale != 1:
                raise ModelError(
                    "This multi-class or regression CatBoost model has a scale other than 1. "
                    "Reset it with set_scale_and_bias()."
                )
            trees.append(self._copy_nested({"value": self._bias}))  # It is added last.
            self._bias = [0.0] * outputs
        self.trees = join(trees, self.width, outputs)
        self.arithmetic = Arithmetic((0.0,) * outputs, scale=self._scale, bias=self._bias[0])

    def _split(self, saved: Any) -> tuple[int, float, bool]:
        """A split's column and threshold, and whether a missing value goes left.

        In a model with statistics, each threshold is the place of its test until `with_codes`.
        """
        is_statistic = saved["split_type"] == "OnlineCtr"
        test = (
            saved["split_index"] - self._statistics.first
            if is_statistic
            else self._plain_split(saved)
        )
        place = self._tests.setdefault(test, len(self._tests))
        if not isinstance(test, Split) or self._statistics.splits:
            return 0, place, False
        if test.column in self._categorical:
            return test._replace(threshold=self._sets.add([int(test.threshold)]))
        return test

    def _plain_split(self, saved: Any) -> Split:
        if "value" in saved:
            feature = self._features["categorical_features"][saved["cat_feature_index"]]
            return Split(feature["flat_feature_index"], saved["value"], True)
        feature = self._features["float_features"][saved["float_feature_index"]]
        threshold = float(before_cast(np.array([np.float32(saved["border"])], np.float64))[0])
        return Split(
            feature["flat_feature_index"], threshold, feature["nan_value_treatment"] != "AsTrue"
        )

    def _copy_symmetric(self, saved: Any) -> Tree:
        """A tree laid out as a heap. Its last split gives the highest bit of a leaf's number."""
        splits = [self._split(one) for one in reversed(saved["splits"] or ())]
        leaves = np.array(saved["leaf_values"], np.float64).reshape(1 << len(splits), -1)
        counts, places = 1 << np.arange(len(splits) + 1), np.arange(2 * len(leaves) - 1)
        feature, threshold, missing_left = (
            np.repeat(own, counts) for own in zip(*splits, (0, 0.0, False), strict=True)
        )
        left = np.where(places < len(leaves) - 1, 2 * places + 1, NO_CHILD)
        scores = np.pad(leaves, ((len(leaves) - 1, 0), (0, 0)))
        return Tree(left, left + 1, feature, threshold, missing_left, scores)

    def _copy_nested(self, root: Any) -> Tree:
        nodes, left = [root], []
        for node in nodes:  # which grows as the children turn up
            left.append(len(nodes) if "split" in node else NO_CHILD)
            nodes += [node["left"], node["right"]] if "split" in node else []
        splits = [self._split(n["split"]) if "split" in n else (0, 0.0, False) for n in nodes]
        feature, threshold, missing_left = map(np.array, zip(*splits, strict=True))
        scores = np.array(
            [np.broadcast_to(n.get("value", 0), len(self._bias)) for n in nodes], float
        )
        return Tree(np.array(left), np.array(left) + 1, feature, threshold, missing_left, scores)


@dataclass(eq=False, repr=False)
class _Quiet(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The model on one thread, with one label or number a row."""

    inner: Any
    classes_: NDArray[Any]
    met: Positions  # their places among the model's own
    uses_softmax: bool
    kind: str  # of its predictions

    def fit(self, *_: Any) -> "_Quiet":
        return self  # scikit-learn takes only an object with this method for an estimator.

    def predict_proba(self, table: Any) -> Floats:
        if self.uses_softmax:  # CatBoost's own is inexact, and no label depends on it.
            margins = np.ascontiguousarray(self._predict(table, "RawFormulaVal")[:, self.met])
            return np.asarray(softmax(margins, axis=1))
        return self._predict(table, "Probability")[:, self.met]

    def predict(self, table: Any) -> NDArray[Any]:
        return self._predict(table, self.kind).ravel()

    def _predict(self, table: Any, kind: str) -> NDArray[Any]:
        # An absent entry is 0 to CatBoost, and some releases crash on a sparse matrix.
        table = table.toarray() if issparse(table) else table
        return np.asarray(self.inner.predict(table, kind, thread_count=1, verbose=False))


def _exponent(sums: Floats) -> Floats:
    """CatBoost's own approximation to `exp`. It is reached by making the sums a tree's leaves."""
    (model, rows), found = _one_row_a_leaf(), np.empty(len(sums))
    for start in range(0, len(sums), len(rows)):
        own = sums[start : start + len(rows)]
        with _LEAVES:
            model.set_leaf_values(np.resize(own, len(rows)))
            fresh = model.copy()  # The model itself would go on using its earlier leaves.
        found[start:][: len(own)] = fresh.predict(rows[: len(own)], "Exponent", thread_count=1)
    return found


@cache
def _one_row_a_leaf(depth: int = 10) -> tuple[Any, Floats]:
    """A model of one full tree, and the row that reaches each of its leaves."""
    numbers = np.arange(1 << depth)
    rows = (numbers[:, None] >> np.arange(depth) & 1).astype(np.float64)
    plain = {"random_strength": 0, "bootstrap_type": "No", "l2_leaf_reg": 0, "score_function": "L2"}
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(1, depth=depth, **plain, **quiet).fit(rows, numbers)
    model.set_scale_and_bias(1.0, 0.0)
    return model, rows[model.calc_leaf_indexes(rows, thread_count=1)[:, 0].argsort()]


def export(model: Any, pool: Any = None) -> Any:
    """The model's JSON. With a pool, it lists the hashes of that pool's categories."""
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise ModelError("This CatBoost model has text or embedding features. Fit it without them.")
    if any(map(math.isinf, chain(*model.get_borders().values()))):  # JSON has no such number.
        raise ModelError(
            "This CatBoost model has an infinite border, so CatBoost cannot export it. Fit it with "
            "a finite number or NaN in place of -inf."
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())
