"""Runs a model's real steps to learn where each numeric feature must be cut."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from whycert.errors import ModelError
from whycert.features.domain import Domain, Numeric
from whycert.trees.importers.bands import is_number
from whycert.trees.importers.ensemble import Column, dense
from whycert.trees.importers.lineage import Bends, Lineage
from whycert.trees.importers.original import Original
from whycert.trees.importers.preimages import FeatureThresholds, Measure, find_cuts
from whycert.trees.importers.reading import Reading
from whycert.trees.model.arrays import Floats

CELLS_A_CALL = 2**23
_AROUND_ZERO = (-5e-324, 0.0)

Stage = Callable[[Any], Any]  # from the model's table to one inside it


def measure_with(original: Original, stage: Stage, columns: Mapping[int, Sequence[int]]) -> Measure:
    """Measure some columns of a stage. No step mixes features, so they share the rows."""
    most = max(1, CELLS_A_CALL // max(original.reading.ensemble.width, original.reading.width))

    def measure(values: Mapping[int, Floats]) -> dict[int, Floats]:
        parts: dict[int, list[Floats]] = {at: [] for at in values}
        for start in range(0, max(map(len, values.values()), default=0), most):
            chunk = {at: own[start:][:most] for at, own in values.items() if len(own) > start}
            found = original.run(stage, original.rows_with(chunk, max(map(len, chunk.values()))))
            found = found.toarray() if issparse(found) else np.asarray(found)
            for at, own in chunk.items():
                parts[at].append(dense(found[: len(own), columns[at]]))
        return {at: np.concatenate(own) for at, own in parts.items()}

    return measure


def find_bends(
    original: Original, lineage: Lineage, columns: Sequence[Column], numeric: Mapping[int, Numeric]
) -> dict[int, Floats]:
    """For each feature, cuts between which none of the trees' columns falls or goes missing."""
    reading = original.reading
    # A sparse table leaves out its zeros: those that it is given, and those that a step makes.
    zero = _AROUND_ZERO if reading.ensemble.absent_is_missing and original.ends_sparse else ()
    missing_cuts = {
        column.source: (lineage.traces[column.source].source, [*column.missing_cuts, *zero])
        for column in columns
        if column.missing_cuts or zero
    }
    stages: list[tuple[Stage, Bends]] = [
        *(
            (_input_of(bends.step, reading), bends)
            for bends in lineage.bends
            if zero or not bends.only_if_sparse
        ),
        (reading.transform, Bends(None, missing_cuts, frozenset(lineage.curved))),
    ]
    cuts = {at: np.array(zero) for at in numeric}
    for stage, marked in stages:
        cuts |= _crossings(original, stage, marked, cuts)
    return cuts


def above_floors(original: Original, lineage: Lineage) -> Original:
    """Narrow a layout to the numbers that are large enough for each logarithm, root and power."""
    for floors in lineage.floors:
        features, stage = (
            list(original.layout.domain.features),
            _input_of(floors.step, original.reading),
        )
        uncut = {at: np.empty(0) for at, f in enumerate(features) if isinstance(f, Numeric)}
        for at, cuts in _crossings(original, stage, floors, uncut).items():
            if len(cuts) and isinstance(feature := features[at], Numeric):
                features[at] = replace(feature, low=_next_value(cuts[-1], feature))
        original = replace(
            original, layout=replace(original.layout, domain=Domain(tuple(features)))
        )
    for source, markers in lineage.markers.items() if lineage.floors else ():
        feature = original.layout.domain.features[original.layout.inputs[source].feature]
        for marker in filter(is_number, markers):
            if isinstance(feature, Numeric) and marker < feature.low:
                raise ModelError(
                    f"The model takes {marker} in {feature.name!r} for a missing value, but a "
                    "logarithm, root or power takes none of the numbers around it. Replace "
                    f"{marker} by NaN in the table, and fit with the default missing_values."
                )
    return original


def _next_value(cut: float, feature: Numeric) -> float:
    if feature.whole:
        return float(np.floor(cut) + 1)
    return float(np.array(np.nextafter(cut, np.inf)).astype(f"float{feature.bits}")) + 0.0


def _crossings(
    original: Original,
    stage: Stage,
    bends: Bends,
    cuts: Mapping[int, Floats],
) -> dict[int, Floats]:
    """Some features' cuts, with those at which a stage's marked columns cross their thresholds."""
    marked, places = bends.columns, dict[int, list[int]]()
    for place, (source, _) in marked.items():
        if (at := original.layout.inputs[source].feature) in cuts:
            places.setdefault(at, []).append(place)
    features: Any = original.layout.domain.features
    questions = {
        at: FeatureThresholds(
            features[at],
            cuts[at],
            [np.unique(marked[place][1]) for place in own],
            marked[own[0]][0] in bends.curved,
        )
        for at, own in places.items()
    }
    return find_cuts(measure_with(original, stage, places), questions)


class _Reached(Exception):  # noqa: N818 (no error)
    """Stops the steps at the one whose input is wanted, since that one may not take it."""


def _input_of(step: Any, reading: Reading) -> Stage:
    """The stage just before one step, however deeply it is nested."""
    steps, watched = copy.deepcopy((reading.steps, step))
    given = []

    def note_and_stop(table: Any) -> Any:
        given.append(table)
        raise _Reached

    def stage(table: Any) -> Any:
        with suppress(_Reached):
            replace(reading, steps=steps).transform(table)
        return given.pop()

    watched.transform = note_and_stop
    return stage
