"""XGBoost's classifiers, regressors and boosters, from their JSON."""

import copy
import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.special import expit, softmax

from whycert.errors import ModelError
from whycert.trees.importers.bands import is_number
from whycert.trees.importers.ensemble import (
    NO_LABELS,
    CodeSets,
    Coding,
    Column,
    Ensemble,
    Head,
    Labels,
    Link,
    Positions,
    Unrecorded,
    dense,
    two_sided,
)
from whycert.trees.importers.floats import around, before_cast
from whycert.trees.importers.kinds import (
    require_fitted,
    require_one_output,
    require_unchanged,
    unsupported,
)
from whycert.trees.importers.libraries.xgboost_categories import Stored
from whycert.trees.importers.libraries.xgboost_covers import Covers
from whycert.trees.importers.reading import Reading
from whycert.trees.model.arrays import AS_SUMMED, SOFTMAX, Floats
from whycert.trees.model.assembly import NO_CHILD, Tree, join, reachable, scoring_one
from whycert.trees.model.forest import Arithmetic

_LOGISTIC = ("binary:logistic", "reg:logistic")
_OBJECTIVES = (*_LOGISTIC, "binary:logitraw", "binary:hinge", "multi:softprob", "multi:softmax")
_UNLINKED = tuple(
    f"reg:{loss}error" for loss in ("squared", "squaredlog", "pseudohuber", "absolute", "quantile")
)
_LOG_LINKED = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_LEAST_MARGIN = np.float32(-88.7)  # where XGBoost's sigmoid stops falling


def read(model: Any) -> Reading:
    """Read an XGBClassifier, an XGBRegressor, their random forests or a Booster."""
    if isinstance(model, xgboost.Booster):
        require_unchanged(model, xgboost.Booster)
        return Reading.of(_XGBoost(model, None))
    kind = (
        xgboost.XGBRegressor if isinstance(model, xgboost.XGBRegressor) else xgboost.XGBClassifier
    )
    if not isinstance(model, kind):
        raise unsupported(model)
    require_unchanged(model, kind)
    require_fitted(model, "_Booster")
    return Reading.of(_XGBoost(model.get_booster(), model))


class _XGBoost(Ensemble):
    minds_sparsity = absent_is_missing = needs_no_names = reads_codes = True

    def __init__(self, booster: Any, wrapper: Any) -> None:
        booster = copy.copy(booster)
        booster.set_param({"nthread": 1, "device": "cpu"})
        saved = json.loads(booster.save_raw("json").decode(errors="surrogateescape"))
        learner = saved["learner"]
        self._objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
        self.regresses = isinstance(wrapper, xgboost.XGBRegressor) or (
            wrapper is None and predicts_numbers(self._objective)
        )
        _check(wrapper or booster, learner, regresses=self.regresses)

        self.names = None if booster.feature_names is None else tuple(booster.feature_names)
        self.width, outputs = int(sizes["num_feature"]), max(1, int(sizes["num_class"]))
        if wrapper is not None and (self._objective, outputs) == ("multi:softprob", 2):
            raise ModelError(
                f"With multi:softprob and two labels, this {type(wrapper).__name__} predicts a "
                "table, not labels. Pass its get_booster(), or fit it with binary:logistic."
            )
        self.labels = NO_LABELS if self.regresses else np.arange(max(2, outputs))
        self.missing = np.nan if wrapper is None or wrapper.missing is None else wrapper.missing
        self._categorical = [at for at, kind in enumerate(learner["feature_types"]) if kind == "c"]
        link = SOFTMAX if self._objective == "multi:softprob" else AS_SUMMED
        base = _base(self._objective, sizes["base_score"], outputs)
        self.arithmetic = Arithmetic(base, precision=np.float32, link=link)
        self._sets = CodeSets()
        trees = learner["gradient_booster"]
        self._read_trees(trees, wrapper, saved["version"])
        self._covers = Covers(booster, self._objective, trees.get("gbtree", trees)["model"])
        if wrapper is None:
            self.missing = saved_marker(learner)
            self.unrecorded = Unrecorded.MISSING if np.isnan(self.missing) else Unrecorded.NOTHING
            self.model = _XGBoostBooster(booster, self._objective, self.missing)
        else:
            self.model = copy.copy(wrapper)
            vars(self.model).update(_Booster=booster, n_jobs=1, device="cpu")

    def needs_cells(self) -> bool:
        return any(stored.lengths for stored in self._stored.values())

    def with_missing(self, marker: float) -> Ensemble:
        own = copy.copy(self)
        own.missing = marker
        if isinstance(self.model, _XGBoostBooster):
            own.model = replace(self.model, missing=marker)
        else:
            own.model = copy.copy(self.model)
            own.model.missing = marker
        return own

    def misfits(self, table: Any, marker: float, *, tilted: bool) -> Floats:
        return self._covers.misfits(_matrix(table, marker), tilted=tilted)

    def columns(self, coding: Coding) -> list[Column]:
        missing_cuts = () if np.isnan(self.missing) else around(self.missing, np.float32)
        columns = [Column(at, missing_cuts=missing_cuts) for at in range(self.width)]
        for at in self._categorical:
            splits = self.trees.thresholds[self.trees.nodes["feature"] == at].astype(np.intp)
            greatest = self._sets.greatest(splits)
            if (labels := self._labels_of(at, coding)) is not None:
                if greatest >= len(labels):
                    raise ModelError(
                        f"The model splits on at least {greatest + 1} categories of column "
                        f"{coding.name(at)!r}, but got {len(labels)}. Give all those of training."
                    )
                # An unseen label is an error, though some releases take it for a known one.
                dtype = self._stored.get(at, Stored()).dtype
                columns[at] = Column(
                    at, labels, by_sets=True, as_category=True, category_dtype=dtype, closed=True
                )
                continue
            # Of integer codes, the model records only those that it sends right.
            codes = range(greatest + 2)
            marker = [] if np.isnan(self.missing) else [self.missing]
            columns[at] = Column(at, (*codes, *marker), by_sets=True, partial=True, as_codes=True)
        return columns

    def encode(self, table: Any) -> Floats:
        if issparse(table):
            values, stored = np.full(table.shape, np.nan), table.tocoo()
            values[stored.row, stored.col] = stored.data
        elif isinstance(table, pd.DataFrame) and self._categorical:
            values = np.column_stack(
                [self._codes(table.iloc[:, at], at) for at in range(self.width)]
            )
        else:
            values = dense(table)
        values[values.astype(np.float32) == np.float32(self.missing)] = np.nan
        return values

    def sends_left(self, sets: Positions, codes: Floats) -> NDArray[np.bool_]:
        return ~self._sets.hold(sets, codes)

    def head(self) -> Head | Link:
        if self._objective in _UNLINKED:
            return Link(None, np.float32)
        if self.regresses:
            return Link(partial(_through_link, _without_trees(self._objective)), np.float32)
        return Head(self.labels, self._probabilities, None, self._choices)

    def _probabilities(self, outputs: Floats) -> Floats:
        single = outputs.astype(np.float32)
        if self._objective in _LOGISTIC:
            return two_sided(expit(np.maximum(single[:, 0], _LEAST_MARGIN)))
        if self._objective == "binary:hinge":
            return two_sided((single[:, 0] > 0).astype(np.float32))
        if self._objective == "binary:logitraw":
            return two_sided(single[:, 0])
        return np.asarray(softmax(single, axis=1) if self._objective == "multi:softmax" else single)

    def _choices(self, outputs: Floats) -> NDArray[Any]:
        return np.asarray(self._probabilities(outputs)[:, 1] > 0.5)

    def _read_trees(self, booster: Any, wrapper: Any, version: list[int]) -> None:
        model = booster.get("gbtree", booster)["model"]
        # A slice of a model, and one from before 3.1, has no such record.
        encodings = model.get("cats", {}).get("enc", [])
        self._stored = {
            at: Stored.of(encodings[at], version) for at in self._categorical if encodings
        }
        trees = model["trees"]
        if hasattr(wrapper, "best_iteration"):  # A Booster's own predict uses every tree.
            trees = trees[: model["iteration_indptr"][wrapper.best_iteration + 1]]
        weights = booster.get("weight_drop") or model.get("weight_drop")
        base, copies = np.array(self.arithmetic.base, np.float32), []
        for at, (saved, output) in enumerate(zip(trees, model["tree_info"], strict=False)):
            scores: NDArray[Any] = _leaves(saved)
            if weights and wrapper is not None and booster["name"] == "dart":
                own = base if scores.ndim == 2 else base[output]
                scores = (scores + own) - own  # It predicts with each tree apart, base and all.
            if weights:
                scores = scores * np.float32(weights[at])
            scores = scores if scores.ndim == 2 else scoring_one(scores, output, len(base))
            copies.append(self._copy(saved, scores.astype(np.float64)))
        self.trees = join(copies, self.width, len(base))

    def _copy(self, saved: Any, scores: Floats) -> Tree:
        left, right = np.array(saved["left_children"]), np.array(saved["right_children"])
        conditions = np.array(saved["split_conditions"], np.float32)
        # A number goes left when it is below the condition.
        thresholds = before_cast(np.nextafter(conditions, np.float32(-np.inf)).astype(np.float64))
        segments = (saved[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
        for node, start, size in zip(*segments, strict=True):
            thresholds[node] = self._sets.add(saved["categories"][start : start + size])
        feature, missing_left = (
            np.array(saved["split_indices"]),
            np.array(saved["default_left"], bool),
        )
        # Pruning leaves unused nodes behind.
        return reachable(Tree(left, right, feature, thresholds, missing_left, scores))

    def _labels_of(self, at: int, coding: Coding) -> Labels | None:
        """A categorical feature's labels, or None if its column holds the codes themselves."""
        stored, given, name = self._stored.get(at), coding.labels(at), coding.name(at)
        remedy = (
            "Pass the training frame, with its category dtypes, as data=; or list the labels in "
            f"the order of their codes, with categories={{{name!r}: [...]}} or --categories "
            f"'{name}=...'."
        )
        if stored is not None and stored.lengths:
            labels = given or stored.completed_by(coding.cells(at) if coding.cells else ())
            if labels is None or not stored.agrees_with(labels):
                raise ModelError(
                    f"XGBoost has cut short the labels of column {name!r}, as releases before 3.4 "
                    f"do with names that are not ASCII. {remedy}"
                )
            return tuple(map(str, labels))
        # Only a frame has category dtypes, and a frame always leaves its columns' names.
        if stored is None and given is None and self.names is not None and at not in coding.codes:
            raise ModelError(
                f"The model keeps no labels for {name!r}, only codes, as happens to a slice of an "
                f"XGBoost model (save_best=True) and to one from before 3.1. {remedy} If the "
                "column held the codes themselves, name it in categorical= or --categorical."
            )
        return (stored and stored.labels) or given

    def _codes(self, series: Any, at: int) -> Floats:
        if not isinstance(series.dtype, pd.CategoricalDtype):
            return dense(series)
        known = self._stored.get(at, Stored()).labels or series.cat.categories
        return dense(series.cat.set_categories(known).cat.codes.where(series.notna()))


@dataclass(frozen=True)
class _XGBoostBooster:
    """A Booster's scores, read as XGBClassifier or XGBRegressor reads them."""

    booster: Any
    objective: str
    missing: float = np.nan

    def predict_proba(self, table: Any) -> Floats:
        if self.objective == "multi:softmax":
            return np.asarray(softmax(self._scores(table, output_margin=True), axis=1))
        scores = self._scores(table)
        return scores if scores.ndim == 2 else two_sided(scores)

    def predict(self, table: Any) -> NDArray[Any]:
        scores = self._scores(table)
        if predicts_numbers(self.objective):
            return scores
        if scores.ndim == 2:
            return np.asarray(scores.argmax(axis=1))
        return (scores if self.objective == "multi:softmax" else scores > 0.5).astype(np.intp)

    def _scores(self, table: Any, **options: bool) -> Floats:
        rows = _matrix(table, self.missing)
        return np.asarray(self.booster.predict(rows, validate_features=False, **options))


def _matrix(table: Any, marker: float) -> Any:
    return xgboost.DMatrix(table, missing=marker, enable_categorical=True, nthread=1)


def saved_marker(learner: Any) -> float:
    """The `missing` that an estimator saved with its model before 2.0, or else NaN."""
    marker = json.loads(learner["attributes"].get("scikit_learn", "{}")).get("missing")
    return float(marker) if is_number(marker) and np.isfinite(marker) else np.nan


def predicts_numbers(objective: str) -> bool:
    """Whether a Booster with this objective is a regressor."""
    return objective in (*_UNLINKED, *_LOG_LINKED)


def _check(model: Any, learner: Any, *, regresses: bool) -> None:
    name, objective = type(model).__name__, learner["objective"]["name"]
    if learner["gradient_booster"]["name"] == "gblinear":
        raise ModelError(f"This {name} is linear (gblinear). Fit it with booster='gbtree'.")
    require_one_output(model, int(learner["learner_model_param"].get("num_target", 1)))
    if objective not in ((*_UNLINKED, *_LOG_LINKED, *_LOGISTIC) if regresses else _OBJECTIVES):
        raise ModelError(
            f"This {name} has the objective {objective}, which is not supported. Fit a classifier "
            "with binary:logistic or multi:softprob, or a regressor with reg:squarederror, "
            "count:poisson, reg:gamma, reg:tweedie or survival:cox."
        )


def _base(objective: str, saved: str, outputs: int) -> tuple[float, ...]:
    """The margins before any tree, from a model of no trees: each release has its own formula."""
    options: dict[str, Any] = {"num_class": outputs} if outputs > 1 else {}
    empty = _without_trees(_UNLINKED[0] if objective in _UNLINKED else objective, saved, **options)
    rows = xgboost.DMatrix(np.zeros((1, 1)), nthread=1)
    return tuple(empty.predict(rows, output_margin=True).ravel().tolist())


def _without_trees(objective: str, base_score: str = "0.5", **options: Any) -> Any:
    options |= {"objective": objective, "base_score": base_score, "nthread": 1}
    return xgboost.train(options, xgboost.DMatrix(np.zeros((1, 1)), nthread=1), 0)


def _through_link(empty: Any, margins: NDArray[Any]) -> NDArray[Any]:
    """The predictions for some margins. NumPy's float32 `exp` rounds unlike XGBoost's."""
    rows = xgboost.DMatrix(np.zeros((len(margins), 1)), base_margin=margins, nthread=1)
    return np.asarray(empty.predict(rows))


def _leaves(saved: Any) -> NDArray[np.float32]:
    """Each node's score, or its vector of scores."""
    size = int(saved["tree_param"].get("size_leaf_vector", 1))
    if size <= 1:
        return np.array(saved["split_conditions"], np.float32)
    if "leaf_weights" not in saved:
        return np.array(saved["base_weights"], np.float32).reshape(-1, size)
    places = np.where(np.array(saved["left_children"]) == NO_CHILD, saved["right_children"], 0)
    return np.array(saved["leaf_weights"], np.float32).reshape(-1, size)[places]
