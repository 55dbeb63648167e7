"""Follows each of a model's columns through its steps, refusing any step that mixes them.

Only the routes come from here. Every value comes from the steps' own `transform`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from whycert.errors import ModelError
from whycert.trees.importers import other_steps
from whycert.trees.importers.blends import SideBySide
from whycert.trees.importers.kinds import require_fitted, require_unchanged
from whycert.trees.importers.lineage import Lineage, Shape, Strand, Strands
from whycert.trees.importers.reading import Reading

_SUPPORTED = (
    "the usual encoders, imputers, scalers, bins and selectors; QuantileTransformer and "
    "PowerTransformer; or a FunctionTransformer of NumPy's log, log1p, sqrt or clip"
)
# Functions that rise, each with the greatest number that is too small for it.
_FUNCTIONS: dict[Any, float] = {
    **dict.fromkeys((np.log, np.log2, np.log10), 0.0),
    np.log1p: -1.0,
    np.sqrt: math.nextafter(0.0, -1.0),
}
_CLIP_BOUNDS = {"a_min", "a_max", "min", "max"}


def trace(reading: Reading) -> Lineage:
    """The lineage of a table's columns through a model's steps."""
    lineage = Lineage()
    if not hasattr(reading, "width"):  # The first step is of another kind, and is refused by name.
        _through_all(reading.steps, [Strand(0)], lineage)
    strands = [Strand(at) for at in range(reading.width)]
    lineage.strands = _through_all(reading.steps, strands, lineage)
    return lineage


def _through_all(steps: Iterable[Any], strands: Strands, lineage: Lineage) -> Strands:
    for step in steps:
        strands = _through(step, strands, lineage)
    return strands


def _through(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    if isinstance(step, str):
        return strands if step == "passthrough" else []
    for kind, follow in _STEPS.items():
        if isinstance(step, kind):
            require_unchanged(step, kind)
            if kind not in (Pipeline, FeatureUnion, preprocessing.FunctionTransformer):
                require_fitted(step, "n_features_in_")
            if kind not in (Pipeline, FeatureUnion, ColumnTransformer):
                lineage.visit(id(step), strands)
            made = np.dtype(getattr(step, "dtype", None))
            lineage.makes_narrow_floats |= made.kind == "f" and made.itemsize < 8
            return follow(step, strands, lineage)
    if (known := other_steps.kind_of(step)) is not None:
        return other_steps.follow(step, known, strands, lineage)
    name, module = type(step).__name__, type(step).__module__
    if module == "sklearn.feature_extraction.text":
        raise ModelError(
            f"The Pipeline holds sklearn's {name}, which reads text, and reasons are about "
            "columns. Apply the step yourself, and explain the rest of the Pipeline in terms of "
            "its output; or score the words with whycert.SubspaceEnsemble."
        )
    raise _refusal(name, f"That class is from {module.partition('.')[0]}. ")


def _refusal(name: str, origin: str = "") -> ModelError:
    return ModelError(
        f"The Pipeline holds {name}, which mixes columns or is not known to keep their order. "
        f"{origin}Steps may be {_SUPPORTED}. For a column made from others, such as a ratio, "
        "add it to the table before the Pipeline, and pass its formula as derived= or --derived, "
        "so that counterfactuals and advice keep it true."
    )


def _constant(strands: Sequence[Strand], counts: Any) -> Strands:
    own = [strand.constant for strand in strands]
    return [own[at] for at in np.repeat(np.arange(len(own)), counts).tolist()]


def _sparse_scaler(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    # In a sparse table, 0 stays absent, while a tiny number can round to a 0 that is stored.
    lineage.bend(step, strands, [[0.0]] * len(strands), only_if_sparse=True)
    return _scaler(step, strands, lineage)


def _scaler(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    return lineage.compute(strands)


def _quantiles(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    lineage.bend(step, strands, [[0.0]] * len(strands))  # A sparse table's zeros stay as they are.
    return lineage.curve(step, strands)


def _power(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    return lineage.curve(step, strands, 0.0 if step.method == "box-cox" else None)


def _binarizer(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    lineage.bend(step, strands, [[step.threshold]] * len(strands))
    return _constant(_scaler(step, strands, lineage), 1)


def _bins(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    lineage.bend(step, strands, [edges[1:-1] for edges in step.bin_edges_])
    return _constant(
        _scaler(step, strands, lineage), 1 if step.encode == "ordinal" else step.n_bins_
    )


def _encoder(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    for strand, labels in zip(strands, step.categories_, strict=True):
        lineage.look_up(strand, labels)
        if strand.shape is Shape.SAME and labels.dtype.kind == "O":
            lineage.as_objects.add(strand.source)
    if isinstance(step, preprocessing.OneHotEncoder):
        return _constant(strands, step._n_features_outs)
    multiclass = getattr(step, "target_type_", None) == "multiclass"
    return _constant(strands, len(step.classes_) if multiclass else 1)


def _find_marker(step: Any, strands: Strands, lineage: Lineage) -> None:
    marker = step.missing_values
    if getattr(step, "statistics_", np.empty(0)).dtype.kind != "O":  # If not, it takes anything.
        lineage.read.update(strand.source for strand in strands)
    if marker is not None and pd.isna(marker):
        return
    for strand in strands:
        if strand.shape is Shape.SAME:
            lineage.markers[strand.source].append(marker)
    if marker is not None and not isinstance(marker, str):
        lineage.computed.update(strand.source for strand in strands)
        lineage.bend(step, strands, [[marker]] * len(strands))


def _indicator(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    _find_marker(step, strands, lineage)
    flagged = [strands[at] for at in step.features_]
    lineage.visit((id(step), "flagged"), flagged)
    return _constant(flagged, 1)


def _imputer(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    _find_marker(step, strands, lineage)
    # A column that had no value at all is dropped.
    empty = [not step.keep_empty_features and fill != fill for fill in step.statistics_]
    kept = [strand for strand, drop in zip(strands, empty, strict=True) if not drop]
    flagged = step.indicator_.features_ if step.add_indicator else []
    return kept + _constant([strands[at] for at in flagged], 1)


def _selector(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    lineage.read.update(strand.source for strand in strands)
    return [strands[at] for at in step.get_support(indices=True)]


def _function(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    function, options = step.func, step.kw_args or {}
    if function is None:
        return strands
    if type(function) is partial and not function.args:
        function, options = function.func, function.keywords | options
    if function is np.clip and options.keys() <= _CLIP_BOUNDS:
        return _sparse_scaler(step, strands, lineage)
    if isinstance(function, np.ufunc) and function in _FUNCTIONS and not options:
        lineage.bend(step, strands, [[0.0]] * len(strands), only_if_sparse=True)
        return lineage.curve(step, strands, _FUNCTIONS[function])
    raise _refusal(f"a FunctionTransformer of {getattr(function, '__name__', 'a function')}")


def _side_by_side(
    step: Any, parts: Iterable[tuple[str, Any, Strands]], lineage: Lineage
) -> Strands:
    # Processes would work on copies of the steps, which `Bends` could not watch.
    step.n_jobs, joined = 1, []
    for name, part, taken in parts:
        strands = _through(part, taken, lineage) if taken else []
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            if not weight >= 0:
                raise _refusal(f"a negative weight on {name!r}")
            strands = _scaler(step, strands, lineage)
        joined += strands
    return joined


def _by_columns(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    taken = step._transformer_to_input_indices
    parts = (
        (name, part, [strands[at] for at in taken[name]]) for name, part, _ in step.transformers_
    )
    return _side_by_side(step, parts, lineage)


def _union(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    return _side_by_side(
        step, ((name, part, strands) for name, part in step.transformer_list), lineage
    )


def _members(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    return [own for steps in step.by_member for own in _through_all(steps, strands, lineage)]


def _pipeline(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    return _through_all((part for _, _, part in step._iter()), strands, lineage)


_STEPS: dict[type, Callable[[Any, Strands, Lineage], Strands]] = {
    Pipeline: _pipeline,
    SideBySide: _members,
    ColumnTransformer: _by_columns,
    FeatureUnion: _union,
    FrozenEstimator: lambda step, strands, lineage: _through(step.estimator, strands, lineage),
    preprocessing.FunctionTransformer: _function,
    preprocessing.OneHotEncoder: _encoder,
    preprocessing.OrdinalEncoder: _encoder,
    preprocessing.TargetEncoder: _encoder,
    preprocessing.StandardScaler: _sparse_scaler,
    preprocessing.MinMaxScaler: _scaler,
    preprocessing.MaxAbsScaler: _sparse_scaler,
    preprocessing.RobustScaler: _sparse_scaler,
    preprocessing.QuantileTransformer: _quantiles,
    preprocessing.PowerTransformer: _power,
    preprocessing.KBinsDiscretizer: _bins,
    preprocessing.Binarizer: _binarizer,
    SimpleImputer: _imputer,
    MissingIndicator: _indicator,
    SelectorMixin: _selector,
}
