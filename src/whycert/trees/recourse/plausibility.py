"""An isolation forest's verdict, as a property. It accepts a row whose paths are long enough."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain, is_ignored
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.importers.reading import quietly
from whycert.trees.model.arrays import Floats, Mask
from whycert.trees.model.assembly import NO_CHILD, CellSets, Tree, assemble, join
from whycert.trees.model.forest import Arithmetic, Cutoff, Forest, round_down
from whycert.trees.queries.properties import Property

_REJECTED = 0.05  # of the data, by a forest that is fitted here
_MOST_ROWS = 10_000  # to fit it on: they only set its cut-off, since each tree takes 256
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class _Inputs:
    """The columns of an isolation forest."""

    features: list[int]
    numbers: Mapping[int, Floats]  # by categorical feature: the number for each cell

    def of(self, rows: Floats) -> Floats:
        rows = rows.copy()
        for at, numbers in self.numbers.items():
            known = ~np.isnan(rows[:, at])
            rows[known, at] = numbers[rows[known, at].astype(np.intp)]
        return rows[:, self.features].clip(-_LARGEST, _LARGEST)


@dataclass(frozen=True, eq=False, kw_only=True)
class IsPlausible(Property):
    """An isolation forest takes the row for an inlier."""

    detector: Any
    inputs: _Inputs

    def _test_model(self, rows: Floats) -> Mask:
        with quietly():
            return np.asarray(self.detector.predict(self.inputs.of(rows)) == 1)


def plausibility(model: PreparedModel, domain: Domain, given: Any, seed: int) -> IsPlausible:
    """The property that the option `plausible` asks for. `domain` has the user's names."""
    if isinstance(given, Real | np.bool_):
        detector, inputs = _fitted(
            model, _REJECTED if isinstance(given, bool | np.bool_) else float(given), seed
        )
    else:
        inputs, detector = _inputs_of(given, domain), copy.deepcopy(given)
    forest = _copy(detector, inputs, model.forests.accepted.grid.domain)
    return IsPlausible(model.imported, forest, 1, detector=detector, inputs=inputs)


def _fitted(model: PreparedModel, rejected: float, seed: int) -> tuple[Any, _Inputs]:
    from sklearn.ensemble import IsolationForest

    if not 0 < rejected <= 0.5:
        raise InputError(f"A share for plausible must be above 0 and at most 0.5; got {rejected}.")
    if (data := model.data) is None:
        raise InputError("plausible is fitted on the training rows. Pass them: data=X.")
    features = model.forests.accepted.grid.domain.features
    # A category stands for its number of rows, so that the rare ones are isolated first.
    numbers = {
        at: np.bincount(column[~np.isnan(column)].astype(np.intp), minlength=len(f.categories) + 1)
        for at, (f, column) in enumerate(zip(features, data.T, strict=True))
        if isinstance(f, Categorical)
    }
    read = [at for at, feature in enumerate(features) if not is_ignored(feature)]
    inputs = _Inputs(read, {at: numbers[at].astype(float) for at in read if at in numbers})
    rows = data[np.random.default_rng(seed).permutation(len(data))[:_MOST_ROWS]]
    with quietly():
        detector = IsolationForest(contamination=rejected, random_state=seed % 2**32)
        return detector.fit(inputs.of(rows)), inputs


def _inputs_of(detector: Any, domain: Domain) -> _Inputs:
    from sklearn.ensemble import IsolationForest

    if type(detector) is not IsolationForest or not hasattr(detector, "offset_"):
        raise InputError(
            "plausible must be True, the share of the data to reject, or a fitted IsolationForest "
            f"of scikit-learn; got {detector!r:.80}."
        )
    names = list(getattr(detector, "feature_names_in_", domain.names))
    if len(names) != detector.n_features_in_ or not set(names) <= set(domain.names):
        raise InputError(
            "The isolation forest of plausible has other columns than the model, which has "
            f"{listing(domain.names, most=30)}. Fit it on a frame of some of those."
        )
    features, numbers = [domain.names.index(name) for name in names], {}
    for at in features:
        if isinstance(feature := domain.features[at], Categorical):
            if is_ignored(feature) or not all(isinstance(c, Real) for c in feature.categories):
                raise InputError(
                    f"The isolation forest of plausible reads {feature.name!r}, from which the "
                    "model reads no number. Fit it without that column, or pass plausible=True."
                )
            numbers[at] = np.array([*feature.categories, np.nan], float)
    return _Inputs(features, numbers)


def _copy(detector: Any, inputs: _Inputs, domain: Domain) -> Forest:
    """The forest that gives the label 1 to inliers, by scikit-learn's own arithmetic."""
    trees: list[Tree] = []
    sets: dict[int, list[Mask]] = {
        at: [] for at, f in enumerate(domain.features) if isinstance(f, Categorical)
    }
    for estimator, drawn in zip(detector.estimators_, detector.estimators_features_, strict=True):
        own, features = estimator.tree_, np.array(inputs.features)
        features = features[drawn] if len(drawn) < len(features) else features
        split_on = np.where(own.children_left == NO_CHILD, -1, features[own.feature.clip(0)])
        thresholds, missing_left = _before_rounding(own.threshold), own.missing_go_to_left > 0
        for node in np.flatnonzero(np.isin(split_on, list(inputs.numbers))).tolist():
            numbers, known = inputs.numbers[split_on[node]], sets[split_on[node]]
            known.append(
                np.where(np.isnan(numbers), missing_left[node], numbers <= thresholds[node])
            )
            thresholds[node] = len(known) - 1
        lengths = own.compute_node_depths() + _mean_path(own.n_node_samples) - 1.0
        children = own.children_left, own.children_right
        trees.append(Tree(*children, split_on, thresholds, missing_left, lengths[:, None]))
    cell_sets = {
        at: CellSets(np.empty(0), np.array(sets[at], bool).reshape(-1, len(f.categories) + 1))
        for at, f in enumerate(domain.features)
        if isinstance(f, Categorical)
    }
    rule = Arithmetic((0.0,), cutoff=Cutoff(_longest_rejected(detector), 0))
    return assemble(join(trees, len(domain.features), 1), domain, rule, cell_sets)


def _before_rounding(thresholds: Floats) -> Floats:
    """The greatest numbers that are at most some thresholds once they are rounded to float32."""
    below = round_down(thresholds, np.float32)
    with np.errstate(over="ignore"):
        middle = below / 2 + np.nextafter(below.astype(np.float32), np.float32(np.inf)) / 2
        return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def _mean_path(counts: Any) -> Floats:
    """The mean length of a path that isolates one of so many rows."""
    counts = np.asarray(counts, float)
    many = (
        2.0 * (np.log(np.maximum(counts - 1.0, 1)) + np.euler_gamma) - 2.0 * (counts - 1.0) / counts
    )
    return np.asarray(np.where(counts > 2, many, counts - 1))


def _longest_rejected(detector: Any) -> float:
    """The greatest sum of path lengths at which a row is an outlier, by bisection."""
    usual = len(detector.estimators_) * _mean_path([detector.max_samples_])
    if not usual.item():
        raise InputError("The isolation forest of plausible needs more than one row a tree.")
    low, high = 0.0, 2000 * usual.item()
    while low < (middle := (low + high) / 2) < high:
        is_outlier = (-(2 ** -(middle / usual)) - detector.offset_).item() < 0
        low, high = (middle, high) if is_outlier else (low, middle)
    return low
