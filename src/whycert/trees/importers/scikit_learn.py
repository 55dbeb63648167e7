"""scikit-learn's decision trees, and the forests that average them."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_regressor
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from whycert.errors import ModelError
from whycert.features.domain import Domain, Numeric
from whycert.trees.assembly import Tree, assemble, join
from whycert.trees.forest import Arithmetic, round_down
from whycert.trees.importers import SUPPORTED
from whycert.trees.importers.imported import Imported
from whycert.trees.search.arrays import Floats

_KINDS = (DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier)
_DECIDING_METHODS = ("predict", "predict_proba", "_validate_X_predict")

# The greatest float64 that becomes a finite float32.
_LARGEST = float(np.nextafter(2.0**128 - 2.0**103, 0))


def copy_model(model: Any) -> Imported:
    """Copy a tree or a forest."""
    _check_kind(model, _KINDS)
    is_tree = isinstance(model, DecisionTreeClassifier)
    members = [model] if is_tree else model.estimators_
    for member in members:
        _check_kind(member, (DecisionTreeClassifier,))

    labels = np.array(model.classes_)
    named = hasattr(model, "feature_names_in_")
    names = model.feature_names_in_ if named else [f"x{at}" for at in range(model.n_features_in_)]
    # predict() asks this. The public tags miss that monotone trees refuse gaps in older releases.
    missing = bool(members and members[0]._support_missing_values(np.zeros((1, 1))))
    domain = Domain(tuple(Numeric(str(name), -_LARGEST, _LARGEST, missing) for name in names))
    arithmetic = Arithmetic(base=(0.0,) * len(labels), divisor=len(members))
    joined = join([_copy_tree(member.tree_) for member in members], len(names), len(labels))
    forest = assemble(joined, domain, arithmetic, {})
    return Imported(forest, labels, named, _Original(_snapshot(model)))


def _check_kind(model: Any, kinds: tuple[type, ...]) -> None:
    name = type(model).__name__
    kind = next((kind for kind in kinds if isinstance(model, kind)), None)
    if kind is None:
        regressor = hasattr(model, "__sklearn_tags__") and is_regressor(model)
        cause = "is a regressor, and reasons explain labels" if regressor else "is not supported"
        raise ModelError(f"{name} {cause}. Pass {SUPPORTED}.")
    for method in _DECIDING_METHODS:
        if method in vars(model) or getattr(type(model), method) is not getattr(kind, method):
            raise ModelError(
                f"This {name} replaces {method}(), so its trees may not be what decides. "
                f"Pass a plain {kind.__name__}."
            )
    if not hasattr(model, "tree_" if kind is DecisionTreeClassifier else "estimators_"):
        raise ModelError(f"This {name} is not fitted. Call its fit() first.")
    if model.n_outputs_ != 1:
        raise ModelError(
            f"This {name} has {model.n_outputs_} outputs. Fit one model for each output."
        )
    if np.any(getattr(model, "is_categorical_", None)):
        raise ModelError(
            f"This {name} uses categorical_features, which is not supported. "
            "Encode those columns as numbers and fit it without that option."
        )


def _copy_tree(tree: Any) -> Tree:
    if not 0 < tree.node_count <= tree.capacity:  # A file can claim more nodes than it holds.
        raise ModelError("The model is damaged: a tree lacks nodes. Train or save it again.")
    return Tree(
        left=tree.children_left,
        right=tree.children_right,
        feature=tree.feature,
        threshold=_before_cast(tree.threshold),
        missing_left=tree.missing_go_to_left.astype(bool),
        scores=tree.value.reshape(tree.node_count, -1),
    )


def _before_cast(thresholds: Floats) -> Floats:
    """For each threshold, the greatest float64 that is at most it once cast to float32."""
    below = round_down(thresholds, np.float32).astype(np.float32)
    with np.errstate(over="ignore"):
        above = np.nextafter(below, np.float32(np.inf))
        halfway = below.astype(np.float64) / 2 + above.astype(np.float64) / 2
        rounds_down = halfway.astype(np.float32) == below
    return np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf))


def _snapshot(model: Any) -> Any:
    """The model as it is now, quiet and on one thread, taking arrays in its own column order."""
    snapshot = copy.copy(model)
    vars(snapshot).pop("feature_names_in_", None)
    if not isinstance(model, DecisionTreeClassifier):
        # Threads would add the trees' votes in another order, which changes the last bits.
        vars(snapshot).update(n_jobs=1, verbose=0, estimators_=list(model.estimators_))
    return snapshot


@dataclass(frozen=True)
class _Original:
    model: Any

    def predict(self, rows: Floats) -> NDArray[Any]:
        with np.errstate(invalid="ignore"):  # The model's input check adds up the whole table.
            return np.asarray(self.model.predict(rows))

    def predict_proba(self, rows: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.asarray(self.model.predict_proba(rows))

    def link(self, outputs: Floats) -> Floats:
        return outputs
