"""Works out the user's features, and the model's table, from what the model does with them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from whycert.display import listing
from whycert.errors import InputError, ModelError
from whycert.features.declarations import Declarations
from whycert.features.domain import Categorical, Domain, Feature, Numeric
from whycert.features.forms import FLOAT64, Form
from whycert.features.layout import NO_MEMBER, Input, Layout
from whycert.features.rows import as_label, is_missing, may_be_unseen
from whycert.trees.importers.ensemble import Column
from whycert.trees.importers.floats import LARGEST_FLOAT32
from whycert.trees.importers.lineage import Lineage


@dataclass(frozen=True)
class Evidence:
    """All that is known of the model's columns, which go by position."""

    names: tuple[str, ...]
    named: bool  # the model takes a frame with those names
    lineage: Lineage
    declared: Declarations
    seen: Mapping[int, Sequence[Any]]  # the distinct cells of the data's columns of labels
    full_groups: frozenset[str]  # in which every row of the data has a 1
    largest: float  # of the numbers that the trees accept


def widest_layout(evidence: Evidence, form: Form) -> Layout:
    """A layout with all that the model might accept. NaN and unseen labels are yet to be tried."""
    features: list[Feature] = []
    inputs: dict[int, Input] = {}
    groups = {min(own): (name, own) for name, own in evidence.declared.groups.items()}
    dtypes = form.dtypes or (FLOAT64,) * len(evidence.names)
    for at, name in enumerate(evidence.names):
        if at in groups:
            group, members = groups[at]
            features.append(_group(evidence, group, members))
            for member, one in enumerate(members):
                inputs[one] = Input(evidence.names[one], len(features) - 1, dtypes[one], member)
        elif at not in inputs:
            feature, inputs[at] = _single(
                evidence, at, Input(name, len(features), dtypes[at]), form
            )
            features.append(feature)
    ordered = tuple(inputs[at] for at in range(len(inputs)))
    return Layout(ordered, Domain(tuple(features)), evidence.named, form.sparse, form.library)


def _group(evidence: Evidence, name: str, members: Sequence[int]) -> Categorical:
    """A one-hot group. Its categories lose the prefix that `get_dummies` gave them."""
    columns = [evidence.names[at] for at in members]
    labels = tuple(column.removeprefix(f"{name}_") for column in columns)
    labels = labels if len({*labels, NO_MEMBER}) > len(labels) else tuple(columns)
    if name in evidence.full_groups:
        return Categorical(name, labels, missing=False, unseen=NO_MEMBER)
    return Categorical(name, (*labels, NO_MEMBER), missing=False)


def _single(evidence: Evidence, at: int, column: Input, form: Form) -> tuple[Feature, Input]:
    lineage, name = evidence.lineage, column.name
    if at not in lineage.read:
        dtype = column.dtype if column.dtype.kind == "f" else FLOAT64
        return Categorical(name, (), missing=True, unseen=0.0), replace(column, dtype=dtype)
    if at in lineage.labels or at in evidence.declared.categorical:
        return _categorical(evidence, at, column, form)
    if at in lineage.scaled_lookups:
        raise ModelError(
            f"Column {name!r} is scaled and then read as a category. Encode it before scaling, or "
            f"declare it: TreeExplainer(model, data=rows, categorical=[{name!r}])."
        )
    dtype = column.dtype if at in lineage.computed or column.dtype.kind == "f" else FLOAT64
    if dtype.kind != "f":
        low, high = (
            (0, 1) if dtype.kind == "b" else (np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
        )
        return Numeric(name, float(low), float(high), missing=False, whole=True), column
    largest = evidence.largest if at not in lineage.computed else LARGEST_FLOAT32
    largest = largest if dtype == FLOAT64 else float(np.finfo(dtype).max)
    feature = Numeric(name, -largest, largest, missing=True, bits=8 * dtype.itemsize)
    return feature, replace(column, dtype=dtype)


def _categorical(evidence: Evidence, at: int, column: Input, form: Form) -> tuple[Feature, Input]:
    lineage, declared = evidence.lineage, evidence.declared.categorical
    library = lineage.native.get(at, Column(at))
    known = [*lineage.labels.get(at, ()), *lineage.markers.get(at, ())]
    given = [*(declared.get(at) or ()), *sorted(evidence.seen.get(at, ()), key=_sort_key)]
    is_partial = library.partial or at in lineage.partial or at not in lineage.labels
    labels = known + given if is_partial else known
    categories = tuple(dict.fromkeys(own for own in map(as_label, labels) if not is_missing(own)))
    if not categories and not known:
        raise InputError(
            f"The model does not list the categories of column {column.name!r}. Pass the training "
            f"rows as data= or --data, or list them: categorical={{{column.name!r}: [...]}}."
        )

    dtype = _dtype_of(categories)
    if dtype.kind in "OM" and at not in lineage.labels:
        raise InputError(
            f"The model takes column {column.name!r} as numbers, so its categories must be its "
            f"codes; got {listing(categories)}."
        )
    narrow = column.dtype != FLOAT64 and (column.dtype.kind == "f" or at in lineage.as_number)
    if dtype.kind not in "OM" and (narrow or form.sparse):
        dtype = column.dtype
    dtype = np.dtype(object) if at in lineage.as_objects else dtype
    marker = _marker(column.name, known) if dtype.kind == "O" else math.nan
    # Where the value also counts as a number, unseen labels are not all alike.
    unseen = None if at in lineage.as_number or library.closed else _made_up(categories)
    if library.partial and isinstance(unseen, float):
        unseen = int(unseen)  # A library that takes codes takes only whole ones.
    column = replace(
        column,
        dtype=dtype,
        as_category=library.as_category,
        category_dtype=library.category_dtype,
        as_codes=library.as_codes,
        marker=marker,
    )
    return _with_extras(Categorical(column.name, categories, True, unseen), given), column


def _with_extras(feature: Categorical, labels: Sequence[Any]) -> Categorical:
    """The feature with the data's labels that the model does not know: proofs cover them too."""
    known = set(feature.categories)
    extras = [
        own
        for own in dict.fromkeys(map(as_label, labels))
        if own not in known and may_be_unseen(own, feature)
    ]
    if not extras:
        return feature
    categories = (*feature.categories, *extras)
    unseen = _made_up(categories)
    return replace(
        feature,
        categories=categories,
        extra=len(extras),
        unseen=type(feature.unseen)(unseen) if isinstance(unseen, int | float) else unseen,
    )


def _marker(name: str, known: Sequence[Any]) -> float | None:
    markers = {label is None for label in known if is_missing(label)}
    if len(markers) > 1:
        raise ModelError(
            f"The model takes None and NaN for two categories of column {name!r}. Fit it again "
            "with one marker for a missing value."
        )
    return None if True in markers else math.nan


def _dtype_of(labels: Sequence[Any]) -> np.dtype[Any]:
    kinds = set(map(type, labels))
    if kinds == {pd.Timestamp} and labels[0].tzinfo is None:
        return np.dtype("datetime64")
    if not kinds <= {bool, int, float}:
        return np.dtype(object)
    return np.result_type(*kinds) if kinds else FLOAT64


def _made_up(labels: Sequence[Any]) -> Any:
    """A label of the same type that is not among them, or None if there is none."""
    kind = _dtype_of(labels).kind
    if kind == "b":
        return None if len(labels) == 2 else not labels[0]
    if len(set(map(type, labels))) == 1 and isinstance(labels[0], date):
        return min(labels) - timedelta(days=1)  # The latest may be 9999-12-31, for "never".
    if kind == "O":
        return "?" * (1 + max(len(label) if isinstance(label, str) else 0 for label in labels))
    beyond = int(max(0, *labels)) + 1 if labels else 0
    while np.float32(beyond) in np.array(labels, np.float32):
        beyond *= 2
    return beyond if kind == "i" else float(beyond)


def _sort_key(label: Any) -> tuple[bool, Any]:
    is_number = isinstance(label, int | float)
    return not is_number, label if is_number else str(label)
