"""Folds a model's steps into its trees, so that they split on the user's own features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError
from whycert.features.domain import Categorical, Feature, Numeric
from whycert.trees.importers.ensemble import Column, Ensemble, Positions
from whycert.trees.importers.floats import before_cast
from whycert.trees.importers.lineage import Lineage, Shape, Trace
from whycert.trees.importers.measuring import CELLS_A_CALL, find_bends, measure_with
from whycert.trees.importers.original import Original
from whycert.trees.importers.preimages import FeatureThresholds, Measure, find_cuts
from whycert.trees.model.arrays import Floats
from whycert.trees.model.assembly import CellSets, Joined, assemble, splits_by_feature
from whycert.trees.model.forest import Forest

MOST_SET_BITS = 2**28  # a feature's distinct splits times its cells

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class _Splits:
    """The nodes that split on one of the trees' columns."""

    ensemble: Ensemble
    at: int  # among all of that ensemble's members
    column: Column
    trace: Trace
    nodes: Positions
    thresholds: Floats
    missing_left: Flags

    def sides(self, values: Floats, chosen: Positions | slice = slice(None)) -> Flags:
        """For each chosen split, whether it sends each of the column's values left."""
        missing, thresholds = np.isnan(values), self.thresholds[chosen]
        if self.column.by_sets:
            codes = np.where(missing, 0, values)
            left = self.ensemble.owner(self.at)[0].sends_left(thresholds.astype(np.intp), codes)
        else:
            left = values <= thresholds[:, None]
        return np.where(missing, self.missing_left[chosen, None], left)


def fold(original: Original, lineage: Lineage, columns: Sequence[Column]) -> Forest:
    """The model, without its wrappers, as one forest over its layout's domain."""
    ensemble, domain = _with_codes(original, lineage, columns), original.layout.domain
    trees = ensemble.trees_for(sparse=original.ends_sparse)
    splits = _gather(original, ensemble, trees, lineage, columns)
    used = {at: domain.features[at] for at in splits}
    measure = measure_with(
        original, original.encoded, {at: [s.at for s in splits[at]] for at in used}
    )
    cuts = _cuts_through_steps(original, lineage, columns, splits, measure)
    cells = {
        at: _cell_values(f, cuts.get(at))
        for at, f in used.items()
        if at in cuts or isinstance(f, Categorical)
    }
    values, if_missing = (
        measure(cells),
        measure({at: np.full(1, np.nan) for at in used if used[at].missing}),
    )

    nodes, thresholds = trees.nodes.copy(), trees.thresholds.copy()
    sets = {
        at: CellSets(np.empty(0), np.empty((0, len(feature.categories) + 1), bool))
        for at, feature in enumerate(domain.features)
        if isinstance(feature, Categorical)
    }
    for at, own in splits.items():
        feature, members = used[at], np.concatenate([one.nodes for one in own])
        nodes["feature"][members] = at
        if at in if_missing:
            sides = [one.sides(made) for one, made in zip(own, if_missing[at].T, strict=True)]
            nodes["missing_left"][members] = np.concatenate(sides)[:, 0]
        if isinstance(feature, Categorical):
            for one, codes in zip(
                own, np.vstack([values[at], *if_missing.get(at, ())]).T, strict=True
            ):
                if one.column.partial and one.trace.shape is Shape.SAME:
                    owner, column = ensemble.owner(one.at)
                    owner.check_codes(column, codes)
            thresholds[members], goes_left = _tabulate(feature.name, own, values[at])
            sets[at] = replace(sets[at], goes_left=goes_left)
        elif at not in cuts:
            thresholds[members] = before_cast(thresholds[members], f"float{feature.bits}")
        elif _all_rise(own, values[at]):
            thresholds[members] = _last_cuts(own, values[at], cuts[at])
        else:
            thresholds[members], goes_left = _tabulate(feature.name, own, values[at])
            sets[at] = _merged(cuts[at], goes_left)
    folded = replace(trees, nodes=nodes, thresholds=thresholds)
    return assemble(folded, domain, ensemble.arithmetic, sets)


def _with_codes(original: Original, lineage: Lineage, columns: Sequence[Column]) -> Ensemble:
    """The ensemble, told of every code that reaches the columns which it combines."""
    ensemble, features = original.reading.ensemble, original.layout.domain.features
    places: dict[int, list[int]] = {}
    for at in ensemble.combined:
        source = lineage.traces[columns[at].source].source
        places.setdefault(original.layout.inputs[source].feature, []).append(at)
    if not places:
        return ensemble
    binned = {at: f for at, f in enumerate(features) if at in places and isinstance(f, Numeric)}
    cuts = find_bends(original, lineage, columns, binned)
    cells = {
        at: np.append(_cell_values(features[at], cuts.get(at)), [np.nan] * features[at].missing)
        for at in places
    }
    codes = measure_with(original, original.encoded, places)(cells)
    return ensemble.with_codes(
        {column: codes[at][:, place] for at in places for place, column in enumerate(places[at])}
    )


def _gather(
    original: Original,
    ensemble: Ensemble,
    trees: Joined,
    lineage: Lineage,
    columns: Sequence[Column],
) -> dict[int, list[_Splits]]:
    """The splits of each feature that has any."""
    splits: dict[int, list[_Splits]] = {}
    for at, nodes in enumerate(splits_by_feature(trees.nodes, len(columns))):
        if len(nodes):
            trace = lineage.traces[columns[at].source]
            rules = trees.thresholds[nodes], trees.nodes["missing_left"][nodes]
            own = splits.setdefault(original.layout.inputs[trace.source].feature, [])
            own.append(_Splits(ensemble, at, columns[at], trace, nodes, *rules))
    return splits


def _cuts_through_steps(
    original: Original,
    lineage: Lineage,
    columns: Sequence[Column],
    splits: Mapping[int, Sequence[_Splits]],
    measure: Measure,
) -> dict[int, Floats]:
    """The cuts of the numeric features that do not reach the trees as they are."""
    features = original.layout.domain.features
    numeric = {at: f for at, f in enumerate(features) if at in splits and isinstance(f, Numeric)}
    bends = find_bends(original, lineage, columns, numeric)
    questions = {
        at: FeatureThresholds(
            feature,
            bends[at],
            [np.unique([] if s.column.by_sets else s.thresholds) for s in splits[at]],
            any(s.trace.source in lineage.curved for s in splits[at]),
        )
        for at, feature in numeric.items()
        if len(bends[at]) or any(one.trace.shape is not Shape.SAME for one in splits[at])
    }
    return find_cuts(measure, questions)


def _cell_values(feature: Feature, cuts: Floats | None) -> Floats:
    """A value from each cell. Where no label may be unseen, that cell copies the last category."""
    if isinstance(feature, Categorical):
        return np.arange(len(feature.categories) + 1.0).clip(max=feature.size - 1)
    return np.append([] if cuts is None else cuts, feature.high)


def _all_rise(splits: Sequence[_Splits], values: Floats) -> bool:
    rising = (values[1:] >= values[:-1]).all() and not np.isnan(values).any()
    return bool(rising) and not any(one.column.by_sets for one in splits)


def _last_cuts(splits: Sequence[_Splits], values: Floats, cuts: Floats) -> Floats:
    """For each split of some rising columns, the greatest value of the feature that goes left."""
    pairs = zip(splits, values.T, strict=True)
    cells_left = np.concatenate([own.searchsorted(one.thresholds, "right") for one, own in pairs])
    return np.asarray(np.concatenate([[-np.inf], cuts, [np.inf]])[cells_left])


def _tabulate(name: str, splits: Sequence[_Splits], values: Floats) -> tuple[Positions, Flags]:
    """Each node's set, and for each of the distinct sets, whether it sends each cell left."""
    chosen, tables, count = [], [], 0
    for one, own in zip(splits, values.T, strict=True):
        keys = 2 * np.unique(one.thresholds, return_inverse=True)[1] + one.missing_left
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        chosen.append(count + places)
        count += len(firsts)
        if count * len(own) > MOST_SET_BITS:
            raise ModelError(
                f"The model sorts {len(own):,} values of {name!r} into sets in over "
                f"{MOST_SET_BITS // len(own):,} ways, which is past the limit. Fit a smaller "
                "model, merge rare categories, or mark missing values with NaN."
            )
        parts = np.array_split(firsts, 1 + len(firsts) * len(own) // CELLS_A_CALL)
        tables += [one.sides(own, part) for part in parts]
    return np.concatenate(chosen), np.concatenate(tables)


def _merged(cuts: Floats, goes_left: Flags) -> CellSets:
    """Join the neighbouring cells that no split tells apart."""
    differs = (goes_left[:, 1:] != goes_left[:, :-1]).any(axis=0)
    return CellSets(cuts[differs], goes_left[:, np.append(differs, True)])
