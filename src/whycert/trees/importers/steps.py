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
from whycert.trees.importers.lineage import Lineage, Shape, Trace, Traces
from whycert.trees.importers.reading import Reading
from whycert.trees.importers.taken import TakenColumns

_SUPPORTED = (
    "the usual encoders, imputers, scalers, bins and selectors; QuantileTransformer and "
    "PowerTransformer; or a FunctionTransformer of NumPy's log, log1p, sqrt, arcsinh or clip"
)
# Functions that rise, each with the greatest number that is too small for it, if any.
_FUNCTIONS: dict[Any, float | None] = {
    **dict.fromkeys((np.arcsinh, np.cbrt, np.tanh)),
    **dict.fromkeys((np.log, np.log2, np.log10), 0.0),
    np.log1p: -1.0,
    np.sqrt: math.nextafter(0.0, -1.0),
}
_CLIP_BOUNDS = {"a_min", "a_max", "min", "max"}


def trace_columns(reading: Reading) -> Lineage:
    """The lineage of a table's columns through a model's steps."""
    lineage = Lineage()
    if not hasattr(reading, "width"):  # The first step is of another kind, and is refused by name.
        _through_all(reading.steps, [Trace(0)], lineage)
    traces = [Trace(at) for at in range(reading.width)]
    lineage.traces = _through_all(reading.steps, traces, lineage)
    return lineage


def _through_all(steps: Iterable[Any], traces: Traces, lineage: Lineage) -> Traces:
    for step in steps:
        traces = _through(step, traces, lineage)
    return traces


def _through(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    if isinstance(step, str):
        return traces if step == "passthrough" else []
    for kind, follow in _STEPS.items():
        if isinstance(step, kind):
            require_unchanged(step, kind)
            if kind not in (Pipeline, FeatureUnion, preprocessing.FunctionTransformer):
                require_fitted(step, "n_features_in_")
            if kind not in (Pipeline, FeatureUnion, ColumnTransformer):
                lineage.visit(id(step), traces)
            made = np.dtype(getattr(step, "dtype", None))
            lineage.makes_narrow_floats |= made.kind == "f" and made.itemsize < 8
            return follow(step, traces, lineage)
    if (known := other_steps.kind_of(step)) is not None:
        return other_steps.follow(step, known, traces, lineage, _through)
    name, module = type(step).__name__, type(step).__module__
    if module == "sklearn.feature_extraction.text":
        raise ModelError(
            f"The Pipeline holds sklearn's {name}, which reads text, and reasons are about "
            "columns. Apply the step yourself, and explain the rest of the Pipeline in terms of "
            "its output; or score the words with whycert.SubspaceEnsemble."
        )
    if name in ("KNNImputer", "IterativeImputer"):
        raise ModelError(
            f"The Pipeline holds {name}, which fills each column from the others. Fit it with a "
            "SimpleImputer, or let the trees take NaN. Or apply the step yourself, and explain the "
            "rest of the Pipeline on the filled rows."
        )
    raise _refusal(name, f"That class is from {module.partition('.')[0]}. ")


def _refusal(name: str, note: str = "") -> ModelError:
    return ModelError(
        f"The Pipeline holds {name}, which mixes columns or is not known to keep their order. "
        f"{note}Steps may be {_SUPPORTED}. For a column made from others, such as a ratio, "
        "add it to the table before the Pipeline, and pass its formula as derived= or --derived, "
        "so that counterfactuals and advice keep it true."
    )


def _constant(traces: Sequence[Trace], counts: Any) -> Traces:
    own = [trace.constant for trace in traces]
    return [own[at] for at in np.repeat(np.arange(len(own)), counts).tolist()]


def _sparse_scaler(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    # In a sparse table, 0 stays absent, while a tiny number can round to a 0 that is stored.
    lineage.bend(step, traces, [[0.0]] * len(traces), only_if_sparse=True)
    return _scaler(step, traces, lineage)


def _scaler(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    return lineage.compute(traces)


def _quantiles(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    lineage.bend(step, traces, [[0.0]] * len(traces))  # A sparse table's zeros stay as they are.
    return lineage.curve(step, traces)


def _power(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    return lineage.curve(step, traces, 0.0 if step.method == "box-cox" else None)


def _binarizer(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    lineage.bend(step, traces, [[step.threshold]] * len(traces))
    return _constant(_scaler(step, traces, lineage), 1)


def _bins(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    lineage.bend(step, traces, [edges[1:-1] for edges in step.bin_edges_])
    return _constant(
        _scaler(step, traces, lineage), 1 if step.encode == "ordinal" else step.n_bins_
    )


def _encoder(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    for trace, labels in zip(traces, step.categories_, strict=True):
        lineage.look_up(trace, labels)
        if trace.shape is Shape.SAME and labels.dtype.kind == "O":
            lineage.as_objects.add(trace.source)
    if isinstance(step, preprocessing.OneHotEncoder):
        return _constant(traces, step._n_features_outs)
    multiclass = getattr(step, "target_type_", None) == "multiclass"
    return _constant(traces, len(step.classes_) if multiclass else 1)


def _find_marker(step: Any, traces: Traces, lineage: Lineage) -> None:
    marker = step.missing_values
    if getattr(step, "statistics_", np.empty(0)).dtype.kind != "O":  # If not, it takes anything.
        lineage.read.update(trace.source for trace in traces)
    if marker is not None and pd.isna(marker):
        return
    for trace in traces:
        if trace.shape is Shape.SAME:
            lineage.markers[trace.source].append(marker)
    if marker is not None and not isinstance(marker, str):
        lineage.computed.update(trace.source for trace in traces)
        lineage.bend(step, traces, [[marker]] * len(traces))


def _indicator(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    _find_marker(step, traces, lineage)
    flagged = [traces[at] for at in step.features_]
    lineage.visit((id(step), "flagged"), flagged)
    return _constant(flagged, 1)


def _imputer(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    _find_marker(step, traces, lineage)
    # A column that had no value at all is dropped.
    empty = [not step.keep_empty_features and fill != fill for fill in step.statistics_]
    kept = [trace for trace, drop in zip(traces, empty, strict=True) if not drop]
    flagged = step.indicator_.features_ if step.add_indicator else []
    return kept + _constant([traces[at] for at in flagged], 1)


def _selector(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    lineage.read.update(trace.source for trace in traces)
    return [traces[at] for at in step.get_support(indices=True)]


def _taken(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    lineage.read.update(trace.source for trace in traces)
    return [traces[at] for at in step.places]


def _function(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    function, options = step.func, step.kw_args or {}
    if function is None:
        return traces
    if type(function) is partial and not function.args:
        options = function.keywords | options
        function = function.func
    if function is np.clip and options.keys() <= _CLIP_BOUNDS:
        return _sparse_scaler(step, traces, lineage)
    if isinstance(function, np.ufunc) and function in _FUNCTIONS and not options:
        lineage.bend(step, traces, [[0.0]] * len(traces), only_if_sparse=True)
        return lineage.curve(step, traces, _FUNCTIONS[function])
    raise _refusal(
        f"a FunctionTransformer of {getattr(function, '__name__', 'a function')}",
        "If it only sets dtypes or names, apply it yourself, and explain the steps after it. ",
    )


def _side_by_side(step: Any, parts: Iterable[tuple[str, Any, Traces]], lineage: Lineage) -> Traces:
    # Processes would work on copies of the steps, which `Bends` could not watch.
    step.n_jobs, joined = 1, []
    for name, part, taken in parts:
        traces = _through(part, taken, lineage) if taken else []
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            if not weight >= 0:
                raise _refusal(f"a negative weight on {name!r}")
            traces = _scaler(step, traces, lineage)
        joined += traces
    return joined


def _by_columns(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    taken = step._transformer_to_input_indices
    parts = (
        (name, part, [traces[at] for at in taken[name]]) for name, part, _ in step.transformers_
    )
    return _side_by_side(step, parts, lineage)


def _union(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    return _side_by_side(
        step, ((name, part, traces) for name, part in step.transformer_list), lineage
    )


def _members(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    return [own for steps in step.by_member for own in _through_all(steps, traces, lineage)]


def _pipeline(step: Any, traces: Traces, lineage: Lineage) -> Traces:
    return _through_all((part for _, _, part in step._iter()), traces, lineage)


_STEPS: dict[type, Callable[[Any, Traces, Lineage], Traces]] = {
    Pipeline: _pipeline,
    SideBySide: _members,
    TakenColumns: _taken,
    ColumnTransformer: _by_columns,
    FeatureUnion: _union,
    FrozenEstimator: lambda step, traces, lineage: _through(step.estimator, traces, lineage),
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
