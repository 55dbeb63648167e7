"""Follows each of a model's columns through its steps, refusing any step that mixes them.

Only the routes come from here. Every value comes from the steps' own `transform`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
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
from whycert.trees.importers.ensemble import Column
from whycert.trees.importers.floats import around
from whycert.trees.importers.kinds import require_fitted, require_unchanged
from whycert.trees.importers.reading import Reading

_SUPPORTED = (
    "scikit-learn's encoders, SimpleImputer, the Standard, MinMax, MaxAbs and Robust scalers, "
    "KBinsDiscretizer and column selectors"
)


class Shape(Enum):
    """How a column depends on its source, between the bends found so far."""

    SAME = auto()
    RISING = auto()
    CONSTANT = auto()


@dataclass(frozen=True)
class Strand:
    """A column inside the model, and the one column of the user's table that it comes from."""

    source: int
    shape: Shape = Shape.SAME


@dataclass(frozen=True)
class Bends:
    """Thresholds on a step's input columns, across which its output may do anything."""

    step: Any
    columns: dict[int, tuple[int, list[float]]]  # by position: the source, and the thresholds
    only_if_sparse: bool = False


@dataclass
class Lineage:
    """What the steps and trees do with each source column."""

    strands: list[Strand] = field(default_factory=list)  # of the trees' input
    bends: list[Bends] = field(default_factory=list)  # in the order of the steps
    labels: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))  # looked up
    markers: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))  # imputed
    routes: dict[int, list[object]] = field(default_factory=lambda: defaultdict(list))  # of gaps
    makes_narrow_floats: bool = False
    read: set[int] = field(default_factory=set)
    as_number: set[int] = field(default_factory=set)
    computed: set[int] = field(default_factory=set)  # in the dtype in which it arrives
    scaled_lookups: set[int] = field(default_factory=set)
    as_objects: set[int] = field(default_factory=set)  # even if they are numbers
    native: dict[int, Column] = field(default_factory=dict)  # looked up by the trees' library

    def visit(self, place: object, strands: Iterable[Strand]) -> None:
        """Note where some columns go. Numbers on one route may all be missing, or none may."""
        for strand in strands:
            self.routes[strand.source].append((place, strand.shape))

    def look_up(self, strand: Strand, labels: Iterable[Any]) -> None:
        """Note that a column's value is looked up among labels."""
        self.read.add(strand.source)
        if strand.shape is Shape.SAME:
            self.labels[strand.source].extend(labels)
        elif strand.shape is Shape.RISING:
            self.scaled_lookups.add(strand.source)

    def take_numbers(self, strands: Sequence[Strand]) -> None:
        """Note that some columns' values count as numbers."""
        self.read.update(strand.source for strand in strands)
        self.as_number.update(s.source for s in strands if s.shape is not Shape.CONSTANT)

    def end_in(self, columns: Sequence[Column]) -> None:
        """Note how the trees' library takes the last strands."""
        self.read.update(strand.source for strand in self.strands)
        self.visit("trees", self.strands)
        for column in columns:
            strand = self.strands[column.source]
            if column.labels is None:
                self.take_numbers([strand])
                continue
            self.look_up(strand, column.labels)
            if strand.shape is Shape.SAME:
                self.native[strand.source] = column


Strands = list[Strand]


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
        f"{origin}Steps may be {_SUPPORTED}. Or apply the step yourself, and explain the rest of "
        "the Pipeline in terms of its output."
    )


def _constant(strands: Sequence[Strand], counts: Any) -> Strands:
    own = [replace(strand, shape=Shape.CONSTANT) for strand in strands]
    return [own[at] for at in np.repeat(np.arange(len(own)), counts).tolist()]


def _bend(
    step: Any,
    strands: Strands,
    values: Sequence[Any],
    lineage: Lineage,
    *,
    only_if_sparse: bool = False,
) -> None:
    """Note that a step treats each column differently at and past each of its values."""
    columns = {
        at: (strand.source, [edge for v in own for kind in "dfe" for edge in around(v, kind)])
        for at, (strand, own) in enumerate(zip(strands, values, strict=True))
        if strand.shape is not Shape.CONSTANT
    }
    lineage.bends.append(Bends(step, columns, only_if_sparse))


def _sparse_scaler(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    # In a sparse table, 0 stays absent, while a tiny number can round to a 0 that is stored.
    _bend(step, strands, [[0.0]] * len(strands), lineage, only_if_sparse=True)
    return _scaler(step, strands, lineage)


def _scaler(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    lineage.take_numbers(strands)
    lineage.computed.update(strand.source for strand in strands)
    return [replace(s, shape=Shape.RISING) if s.shape is Shape.SAME else s for s in strands]


def _binarizer(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    _bend(step, strands, [[step.threshold]] * len(strands), lineage)
    return _constant(_scaler(step, strands, lineage), 1)


def _bins(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    _bend(step, strands, [edges[1:-1] for edges in step.bin_edges_], lineage)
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
        _bend(step, strands, [[marker]] * len(strands), lineage)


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
    if step.func is not None:
        raise _refusal(f"a FunctionTransformer of {getattr(step.func, '__name__', 'a function')}")
    return strands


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


def _pipeline(step: Any, strands: Strands, lineage: Lineage) -> Strands:
    return _through_all((part for _, _, part in step._iter()), strands, lineage)


_STEPS: dict[type, Callable[[Any, Strands, Lineage], Strands]] = {
    Pipeline: _pipeline,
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
    preprocessing.KBinsDiscretizer: _bins,
    preprocessing.Binarizer: _binarizer,
    SimpleImputer: _imputer,
    MissingIndicator: _indicator,
    SelectorMixin: _selector,
}
