"""The user's real model, run on checked rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from whycert.features.domain import Categorical, Domain, Feature, Numeric
from whycert.features.layout import Layout
from whycert.trees.importers.reading import Reading, quietly
from whycert.trees.search.arrays import Floats

# A scaler can carry a huge number past what the next step accepts. These limits are tried in turn.
_SCALED_LIMITS = (1e30, 1e20, 1e10, 6e4, 3e4, 1e3)


@dataclass(frozen=True, eq=False)
class Original:
    """A model, and how rows are put to it."""

    reading: Reading
    layout: Layout

    @cached_property
    def ends_sparse(self) -> bool:
        """Whether the trees get a sparse matrix."""
        return bool(issparse(self.run(self.reading.transform, self.rows_with({}))))

    def predict(self, rows: Floats) -> NDArray[Any]:
        """The model's labels."""
        return np.asarray(self.run(self.reading.model.predict, rows))

    def predict_proba(self, rows: Floats) -> Floats:
        """The model's probabilities."""
        return np.asarray(self.run(self.reading.model.predict_proba, rows))

    def link(self, outputs: Floats) -> Floats:
        """The probabilities that the model makes of a forest's outputs."""
        if not len(outputs):
            return np.empty((0, len(self.reading.ensemble.labels)))
        return np.asarray(self.reading.head.predict_proba(outputs))

    def encoded(self, table: Any) -> Floats:
        """The values that the trees split on, for a table of the model's."""
        return self.reading.ensemble.encode(self.reading.transform(table))

    def run(self, method: Callable[[Any], Any], rows: Floats) -> Any:
        """Call a method with the model's table of some rows."""
        with quietly():
            return method(self.layout.table(rows, {}))

    def rows_with(self, values: Mapping[int, Any], count: int = 1) -> Floats:
        """Rows that the model accepts, but with some features' values changed."""
        rows = np.zeros((count, len(self.layout.domain.features)))  # 0, or the first category
        for at, own in values.items():
            rows[: np.size(own), at] = own
        return rows


def as_accepted(original: Original, scaled: Sequence[int]) -> Original:
    """Narrow a layout to the gaps, unseen labels and scaled numbers that the model accepts."""
    features = list(original.layout.domain.features)
    original.predict(original.rows_with({}))  # If this fails, no later failure is a column's own.
    numeric = [at for at, f in enumerate(features) if isinstance(f, Numeric) and f.missing]
    labelled = {at: f for at, f in enumerate(features) if isinstance(f, Categorical)}

    # With nothing before them, trees take gaps in all of their numbers or in none.
    gaps = _accepted(original, dict.fromkeys(numeric, np.nan), each=bool(original.reading.steps))
    gaps |= _accepted(original, {at: np.nan for at, f in labelled.items() if f.missing})
    unseen = {at: len(f.categories) for at, f in labelled.items() if f.unseen is not None}
    for at in unseen.keys() - _accepted(original, unseen):
        features[at] = replace(labelled[at], unseen=None)
    features = [replace(feature, missing=at in gaps) for at, feature in enumerate(features)]

    waiting = set(scaled) & set(numeric)
    for limit in _SCALED_LIMITS:
        for at in _accepted(original, {at: [-limit, limit] for at in waiting}):
            features[at] = _within(features[at], limit)
            waiting.remove(at)
    layout = replace(original.layout, domain=Domain(tuple(features)))
    return _with_strict_gaps(replace(original, layout=layout))


def _within(feature: Feature, limit: float) -> Feature:
    return replace(feature, low=-limit, high=limit) if isinstance(feature, Numeric) else feature


def _accepted(original: Original, values: Mapping[int, Any], *, each: bool = True) -> set[int]:
    """The features for which the model takes these values."""
    if not values:
        return set()
    rows = original.rows_with(values, max(map(np.size, values.values())))
    try:
        # XGBoost and others take the infinity that a scaler can overflow to, but not always.
        if (np.abs(original.run(original.encoded, rows)) > original.reading.ensemble.largest).any():
            raise OverflowError
        original.predict(rows)
    except Exception:  # Each library has its own.
        apart = values if each and len(values) > 1 else {}
        return {at for at in apart if _accepted(original, {at: values[at]})}
    return set(values)


def _with_strict_gaps(original: Original) -> Original:
    """Mark the columns in which the model tells None from NaN."""
    layout, inputs = original.layout, list(original.layout.inputs)
    for at, column in enumerate(inputs):
        feature = layout.domain.features[column.feature]
        if column.dtype.kind != "O" or column.as_category or not feature.missing:
            continue
        swapped = replace(column, gap=np.nan if column.gap is None else None)
        other = replace(layout, inputs=(*layout.inputs[:at], swapped, *layout.inputs[at + 1 :]))
        rows = original.rows_with({column.feature: np.nan})
        try:
            theirs = replace(original, layout=other).run(original.encoded, rows)
        except Exception:  # The model refuses that marker, so reading it as a gap misleads no one.
            continue
        same = np.array_equal(theirs, original.run(original.encoded, rows), equal_nan=True)
        inputs[at] = replace(column, strict_gap=not same)
    return replace(original, layout=replace(layout, inputs=tuple(inputs)))
