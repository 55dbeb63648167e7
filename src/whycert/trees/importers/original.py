"""The user's real model, run on checked rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from whycert.errors import ModelError
from whycert.features.domain import Categorical, Domain, Numeric
from whycert.features.layout import Layout
from whycert.trees.importers.blends import Tables
from whycert.trees.importers.lineage import Lineage
from whycert.trees.importers.reading import Reading, quietly
from whycert.trees.model.arrays import Floats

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
        last = self.run(self.reading.transform, self.rows_with({}))
        return last.is_sparse if isinstance(last, Tables) else bool(issparse(last))

    def predict(self, rows: Floats) -> NDArray[Any]:
        """The model's labels."""
        return np.asarray(self._unframed.run(self.reading.model.predict, rows))

    def predict_proba(self, rows: Floats) -> Floats:
        """The model's probabilities."""
        return np.asarray(self._unframed.run(self.reading.model.predict_proba, rows))

    def link(self, outputs: Floats) -> Floats:
        """The probabilities that the model makes of a forest's outputs."""
        ensemble = self.reading.ensemble
        if not len(outputs):
            return np.empty((0, 2 if ensemble.regresses else len(ensemble.labels)))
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
        rows = np.tile(self._plain_row, (count, 1))
        for at, own in values.items():
            rows[: np.size(own), at] = own
        return rows

    @cached_property
    def _plain_row(self) -> Floats:
        """0, or the first category; or a whole number above the least that a step takes."""
        low, high, *_ = self.layout.domain.limits
        numeric = [isinstance(feature, Numeric) for feature in self.layout.domain.features]
        return np.where(numeric & (low > 0), np.minimum(np.floor(low) + 1, high), 0.0)

    @cached_property
    def _unframed(self) -> "Original":
        """The model on an array, which costs it less than a frame, where it takes the two alike."""
        alike = self.reading.ensemble.needs_no_names and not self.reading.steps
        return Original(self.reading, self.layout.without_names() if alike else self.layout)


def as_accepted(original: Original, lineage: Lineage) -> Original:
    """Narrow a layout to the missing, unseen and scaled values that the model accepts."""
    features, inputs = list(original.layout.domain.features), original.layout.inputs
    try:
        original.predict(original.rows_with({}))  # Once this works, a failure is a column's own.
    except Exception as error:
        raise ModelError(
            f"The model does not take a plain row in which numbers are floats ({error!r:.200}). "
            "Fit it on floats; or, if another version of its library saved it, use that version."
        ) from error
    numeric = [at for at, f in enumerate(features) if isinstance(f, Numeric) and f.missing]
    labelled = {at: f for at, f in enumerate(features) if isinstance(f, Categorical)}

    by_route: dict[tuple[object, ...], dict[int, float]] = {}
    for source, column in enumerate(inputs):
        if column.feature not in labelled and features[column.feature].missing:
            by_route.setdefault(tuple(lineage.routes[source]), {})[column.feature] = np.nan
    takes_missing = {at for own in by_route.values() if _takes(original, own) for at in own}
    takes_missing |= _accepted(original, {at: np.nan for at, f in labelled.items() if f.missing})
    unseen = {
        at: len(f.categories) - f.extra
        for at, f in labelled.items()
        if f.extra or f.unseen is not None
    }
    for at in unseen.keys() - _accepted(original, unseen):
        known = labelled[at].categories[: unseen[at]]
        features[at] = replace(labelled[at], categories=known, unseen=None, extra=0)
    features = [
        replace(feature, missing=at in takes_missing) for at, feature in enumerate(features)
    ]

    waiting = {inputs[source].feature for source in lineage.computed} & set(numeric)
    curved = {inputs[source].feature for source in lineage.curved} & waiting
    # A power can overflow much sooner at one end than at the other.
    for signs, own in (((-1, 1), waiting - curved), ((-1,), set(curved)), ((1,), set(curved))):
        for limit in (math.inf, *_SCALED_LIMITS) if signs == (-1,) else _SCALED_LIMITS:
            tried = {
                at: _within(features[at], limit, signs)
                for at in own
                if limit < math.inf or original.layout.domain.limits.low[at] > 0
            }
            ends = {at: [f.high if way > 0 else f.low for way in signs] for at, f in tried.items()}
            for at in _accepted(original, ends, only_steps=len(signs) == 1):
                features[at] = tried[at]
                own.remove(at)
    layout = replace(original.layout, domain=Domain(tuple(features)))
    return _with_strict_markers(replace(original, layout=layout))


def _within(feature: Any, limit: float, signs: Sequence[int]) -> Numeric:
    """A number with a limit on the size of one or both of its ends. A positive one nears 0 less."""
    ends = {"high": limit} if 1 in signs else {}
    if -1 in signs:
        low = 1 / limit if feature.low > 0 else -limit
        ends["low"] = low if 1 in signs else max(low, feature.low)
    return replace(feature, **ends)  # type: ignore[no-any-return]


def _takes(original: Original, values: Mapping[int, Any], *, only_steps: bool = False) -> bool:
    """Whether the model, or else just its steps, takes rows with these features' values."""
    rows = original.rows_with(values, max(map(np.size, values.values())))
    try:
        if not only_steps:
            original.predict(rows)
        encoded = original.run(original.encoded, rows)
    except Exception:  # Each library has its own.
        return False
    # Some libraries take the infinity that a scaler can overflow to, but not in every table.
    return not (np.abs(encoded) > original.reading.ensemble.largest).any()


def _accepted(
    original: Original, values: Mapping[int, Any], *, only_steps: bool = False
) -> set[int]:
    """The features for which the model takes these values."""
    if not values or _takes(original, values, only_steps=only_steps):
        return set(values)
    # Where few features fail, groups of them find those in fewer calls than one at a time.
    items, size = list(values.items()), math.isqrt(len(values))
    groups = (dict(items[at : at + size]) for at in range(0, len(items), size) if items[1:])
    return {at for own in groups for at in _accepted(original, own, only_steps=only_steps)}


def _with_strict_markers(original: Original) -> Original:
    """Mark the columns in which the model tells None from NaN."""
    layout = original.layout
    labelled = [
        at
        for at, column in enumerate(layout.inputs)
        if column.dtype.kind == "O"
        and not column.as_category
        and layout.domain.features[column.feature].missing
    ]
    strict = _told_apart(original, labelled)
    inputs = tuple(replace(c, strict_marker=at in strict) for at, c in enumerate(layout.inputs))
    return replace(original, layout=replace(layout, inputs=inputs))


def _told_apart(original: Original, columns: Sequence[int]) -> set[int]:
    if not columns:
        return set()
    inputs, rows = list(original.layout.inputs), original.rows_with({}, len(columns))
    for row, at in enumerate(columns):
        inputs[at] = replace(inputs[at], marker=np.nan if inputs[at].marker is None else None)
        rows[row, inputs[at].feature] = np.nan
    swapped = replace(original, layout=replace(original.layout, inputs=tuple(inputs)))
    try:
        theirs = swapped.run(original.encoded, rows)
    except Exception:  # Where the model refuses a marker, to read it as NaN misleads no one.
        return {at for at in columns if len(columns) > 1 and _told_apart(original, [at])}
    pairs = zip(columns, theirs, original.run(original.encoded, rows), strict=True)
    return {at for at, one, other in pairs if not np.array_equal(one, other, equal_nan=True)}
