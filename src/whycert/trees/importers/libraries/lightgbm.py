"""LightGBM's models, from their text. Their JSON loses infinite thresholds."""

import copy
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from whycert.display import listing
from whycert.errors import ModelError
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
    flat,
    two_sided,
)
from whycert.trees.importers.floats import LARGEST_FLOAT64
from whycert.trees.importers.kinds import require_fitted, require_unchanged, unsupported
from whycert.trees.importers.libraries.lightgbm_categories import Trained, find_placing
from whycert.trees.importers.reading import Reading
from whycert.trees.model.arrays import AS_SUMMED, SIGMOID, SOFTMAX, Floats
from whycert.trees.model.assembly import NO_CHILD, Joined, Tree, join, scoring_one
from whycert.trees.model.forest import Arithmetic

_LINKS = {
    "binary": AS_SUMMED,
    "cross_entropy": AS_SUMMED,
    "multiclass": SOFTMAX,
    "multiclassova": SIGMOID,
}
_UNLINKED = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
_LOG_LINKED = ("poisson", "gamma", "tweedie")
_TINY = float(np.float32(1e-35))  # Numbers up to this size count as zero.
_ZERO = (float(np.nextafter(-_TINY, -1)), _TINY)
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of a decision type
_NONE_MISSING, _ZERO_MISSING = 0, 1  # missing types, in its next two bits


def read(model: Any) -> Reading:
    """Read an LGBMClassifier, an LGBMRegressor or a Booster."""
    if isinstance(model, lightgbm.Booster):
        require_unchanged(model, lightgbm.Booster)
        return Reading.of(_LightGBM(model, None))
    regresses = isinstance(model, lightgbm.LGBMRegressor)
    if not isinstance(
        model, kind := lightgbm.LGBMRegressor if regresses else lightgbm.LGBMClassifier
    ):
        raise unsupported(model)
    require_unchanged(model, kind)
    require_fitted(model, "booster_")
    if any(
        "early_stop" in name and value
        for name, value in model.get_params().items()
        if name.startswith("pred")
    ):
        raise ModelError(
            f"This {kind.__name__} has pred_early_stop, which skips trees. Turn it off."
        )
    return Reading.of(_LightGBM(model.booster_, model))


class _LightGBM(Ensemble):
    """Its columns are the input's, then a copy of each in which a split takes 0 as missing."""

    largest = LARGEST_FLOAT64
    underscores_names = minds_sparsity = integers_as_float32 = needs_no_names = reads_codes = True

    def __init__(self, booster: Any, wrapper: Any) -> None:
        text = booster.model_to_string()  # without the trees after the best iteration
        blocks = text.partition("\nend of trees")[0].split("\nTree=")
        header, *trees = (
            dict(line.partition("=")[::2] for line in block.split("\n")) for block in blocks
        )
        objective, *settings = header.get("objective", "custom").split()
        self.regresses = isinstance(wrapper, lightgbm.LGBMRegressor) or (
            wrapper is None and objective in (*_UNLINKED, *_LOG_LINKED)
        )
        numeric = (*_UNLINKED, *_LOG_LINKED, "binary", "cross_entropy", "custom")
        if objective not in (numeric if self.regresses else _LINKS):
            raise ModelError(
                f"This LightGBM model has the objective {objective}, which is not supported. Fit "
                "a classifier with binary or multiclass, or a regressor with regression, poisson, "
                "gamma or tweedie."
            )
        self._objective, self._squares = objective, "sqrt" in settings
        outputs, names = int(header["num_tree_per_iteration"]), header["feature_names"].split(" ")
        self.width = len(names)
        self.names = None if names == [f"Column_{at}" for at in range(self.width)] else tuple(names)
        labels = getattr(wrapper, "classes_", range(max(2, outputs)))
        self.labels = NO_LABELS if self.regresses else np.array(labels)
        self.arithmetic = Arithmetic(
            base=(0.0,) * outputs,
            divisor=len(trees) // outputs if "average_output" in header else 1,
            link=_LINKS.get(objective, AS_SUMMED),
            slope=float(dict(one.partition(":")[::2] for one in settings).get("sigmoid", 1)),
        )
        self._trained = [Trained.of(info) for info in header["feature_infos"].split(" ")]
        self._coded = {at for at, own in enumerate(self._trained) if own.by_sets}
        declared = re.findall(
            r"\d+", "".join(re.findall(r"\[categorical_feature: ([\d,]*)]", text))
        )
        self._declared = tuple(sorted(self._coded | set(map(int, declared)) & {*range(self.width)}))
        self._frame_labels = [tuple(labels) for labels in booster.pandas_categorical or ()]
        self._sets, self._zeroed = CodeSets(), dict[int, int]()
        copies = [self._copy(saved, at % outputs) for at, saved in enumerate(trees)]
        self.trees = join(copies, self.width + len(self._zeroed), outputs)

        self._has_margins = hasattr(wrapper, "decision_function")
        if wrapper is None:
            self.unrecorded = Unrecorded.NOTHING if self.regresses else Unrecorded.LABELS
            self.model = _LightGBMBooster(_frozen(booster), self.regresses)
        else:
            self.model = copy.copy(wrapper)
            # Each prediction would print a warning for each alias among the training parameters.
            options = wrapper._other_params.items()
            kept = {key: own for key, own in options if "pred" in key or "num_class" in key}
            vars(self.model).update(_Booster=_frozen(booster), n_jobs=1, _other_params=kept)

    def trees_for(self, *, sparse: bool) -> Joined:
        if sparse:
            return self.trees
        # A dense row's tiny numbers become zero before any split.
        thresholds, features = self.trees.thresholds, self.trees.nodes["feature"]
        tiny = (thresholds >= -_TINY) & (thresholds < _TINY) & ~np.isin(features, list(self._coded))
        moved = np.where(tiny, np.where(thresholds < 0, *_ZERO), thresholds)
        return replace(self.trees, thresholds=moved)

    @property
    def column_count(self) -> int:
        return self.width + len(self._zeroed)

    def needs_cells(self) -> bool:
        without_evidence = Coding(cells=lambda at: ())
        return find_placing(self._frame_labels, self._trained, (), without_evidence) is None

    def columns(self, coding: Coding) -> list[Column]:
        coded, columns = self._coded, [Column(at) for at in range(self.width)]
        for at in coded:  # The model lists the codes that were common enough to get a bin.
            codes = tuple(map(int, self._trained[at].values))
            columns[at] = Column(at, codes, by_sets=True, partial=True)
        for at, labels in self._frame_columns(coding).items():
            columns[at] = Column(at, labels, by_sets=at in coded, as_category=True)
        return columns + [replace(columns[at], missing_cuts=_ZERO) for at in self._zeroed]

    def encode(self, table: Any) -> Floats:
        if isinstance(table, pd.DataFrame) and self._frame_labels:
            lists, parts = iter(self._frame_labels), []
            for _, series in table.items():
                if isinstance(series.dtype, pd.CategoricalDtype):
                    codes = series.cat.set_categories(next(lists)).cat.codes
                    series = codes.where(codes >= 0)
                parts.append(dense(series))
            table = np.column_stack(parts)
        values = dense(table)
        zeroed = values[:, list(self._zeroed)]
        return np.hstack([values, np.where(np.abs(zeroed) <= _TINY, np.nan, zeroed)])

    def sends_left(self, sets: Positions, codes: Floats) -> NDArray[np.bool_]:
        return self._sets.hold(sets, codes)

    def head(self) -> Head | Link:
        if self.regresses:
            is_linked = self._squares or self._objective not in (*_UNLINKED, "custom")
            return Link(self._through_link if is_linked else None)
        if self.arithmetic.divisor != 1 and self._has_margins:
            return Head(self.labels, self._probabilities, _no_margins)
        return Head(self.labels, self._probabilities, flat if self._has_margins else None)

    def _through_link(self, sums: Floats) -> Floats:
        if self._objective in _LOG_LINKED:  # NumPy's `exp` rounds unlike the C library's.
            finite = sums <= math.log(LARGEST_FLOAT64)
            return np.where(finite, list(map(math.exp, (sums * finite).tolist())), np.inf)
        return sums * np.abs(sums) if self._squares else expit(self.arithmetic.slope * sums)

    def _probabilities(self, outputs: Floats) -> Floats:
        if self.arithmetic.link != AS_SUMMED:
            return outputs
        return two_sided(expit(self.arithmetic.slope * outputs[:, 0]))

    def _frame_columns(self, coding: Coding) -> dict[int, Labels]:
        """The labels of the columns that had category dtype."""
        if not (lists := self._frame_labels):
            return {}
        if (placing := find_placing(lists, self._trained, self._declared, coding)) is None:
            shown = "; ".join(f"one with {listing(own, most=4)}" for own in lists[:4])
            could = [
                coding.name(at)
                for at, trained in enumerate(self._trained)
                if any(map(trained.could_be_codes_of, lists))
            ]
            raise ModelError(
                "LightGBM does not record which of this model's columns had category dtype. It "
                f"lists {len(lists)} ({shown}), which could be among {listing(could)}. Pass the "
                "training frame, with its dtypes, as data=; or name them all in categories= or "
                "--categories."
            )
        return dict(zip(placing, lists, strict=True))

    def _copy(self, saved: Mapping[str, str], output: int) -> Tree:
        if saved.get("is_linear", "0") != "0":
            raise ModelError(
                "This LightGBM model has linear leaves. Fit it with linear_tree=False."
            )

        def field(name: str, dtype: type = np.intp) -> NDArray[Any]:
            return np.array(saved.get(name, "").split(), dtype)

        leaves, thresholds = field("leaf_value", np.float64), field("threshold", np.float64)
        feature, kinds = field("split_feature"), field("decision_type")
        by_sets, missing_types = kinds & _CATEGORICAL != 0, kinds >> 2 & 3
        missing_left = np.where(
            missing_types == _NONE_MISSING, thresholds >= 0, kinds & _DEFAULT_LEFT != 0
        )
        for at in np.flatnonzero(~by_sets & (missing_types == _ZERO_MISSING)).tolist():
            feature[at] = self.width + self._zeroed.setdefault(int(feature[at]), len(self._zeroed))
        bounds, words = field("cat_boundaries"), field("cat_threshold", np.uint32).astype("<u4")
        for at in np.flatnonzero(by_sets).tolist():
            own = words[bounds[int(thresholds[at])] : bounds[int(thresholds[at]) + 1]]
            thresholds[at] = self._sets.add(
                np.flatnonzero(np.unpackbits(own.view(np.uint8), bitorder="little"))
            )

        # The leaves follow the splits. A negative child is the complement of a leaf's number.
        count, padding = len(feature), (0, len(leaves))
        left, right = (
            np.where(own < 0, count + ~own, own)
            for own in map(field, ("left_child", "right_child"))
        )
        return Tree(
            np.pad(left, padding, constant_values=NO_CHILD),
            np.pad(right, padding, constant_values=NO_CHILD),
            np.pad(feature, padding),
            np.pad(thresholds, padding),
            np.pad(missing_left & ~by_sets, padding),
            scoring_one(np.pad(leaves, (count, 0)), output, len(self.arithmetic.base)),
        )


@dataclass(frozen=True)
class _LightGBMBooster:
    """A Booster's scores, read as LGBMClassifier or LGBMRegressor reads them."""

    booster: Any
    regresses: bool

    def predict_proba(self, table: Any) -> Floats:
        scores = np.asarray(self.booster.predict(table, num_threads=1))
        return scores if scores.ndim == 2 else two_sided(scores)

    def predict(self, table: Any) -> NDArray[Any]:
        scores = self.predict_proba(table)
        return scores[:, 1] if self.regresses else np.asarray(scores.argmax(axis=1))


def _frozen(booster: Any) -> Any:
    """A copy that further training does not reach. A plain copy forgets the best iteration."""
    frozen = copy.deepcopy(booster)
    frozen.best_iteration = booster.best_iteration
    return frozen


def _no_margins(outputs: Floats) -> Floats:
    raise ModelError(
        "A LightGBM random forest cannot be explained through its decision_function, as "
        "calibration needs. Explain it with a threshold on its probability instead."
    )
