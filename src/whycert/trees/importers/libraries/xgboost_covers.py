"""Compares some rows with those of training, by the cover that XGBoost keeps for each leaf.

A cover is the sum of the hessians of the training rows that reached the leaf.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from whycert.trees.model.arrays import Floats
from whycert.trees.model.assembly import NO_CHILD

_MOST_ROUNDS = 24
_TILTS = np.linspace(-2, 2, 17)  # in log-weight for each standard deviation of the score


class Covers:
    """Those of a model's first rounds."""

    def __init__(self, booster: Any, objective: str, saved: Mapping[str, Any]) -> None:
        self._booster, self._objective = booster, objective
        self._starts = saved["iteration_indptr"][: _MOST_ROUNDS + 1]
        trees = saved["trees"][: self._starts[-1]]
        self._outputs: Sequence[int] = saved["tree_info"]
        self._shares = [_shares(_leaf_covers(tree)) for tree in trees]

    def misfits(self, rows: Any, *, tilted: bool) -> Floats:
        """For each tree, the chi-squared distance from its covers to those of a DMatrix's rows.

        If `tilted`, the rows are weighted by their scores in the way that fits best. That mimics
        weights on the labels in training, and undoes a choice of rows by their scores.
        """
        if not any(map(np.any, self._shares)):
            return np.zeros(len(self._shares))
        tilts = self._tilts(rows) if tilted else np.ones((1, 1))
        found = np.zeros((len(tilts), len(self._shares)))
        leaves = self._predict(rows, len(self._starts) - 1, pred_leaf=True).astype(np.intp)
        for done, first in enumerate(self._starts[:-1]):
            hessians = self._hessians(rows, done)
            for at in range(first, self._starts[done + 1]):
                if (theirs := self._shares[at]).any():
                    weights = tilts * hessians[:, self._outputs[at] % hessians.shape[1]]
                    found[:, at] = [_misfit(leaves[:, at], own, theirs) for own in weights]
        return np.asarray(found[found.sum(axis=1).argmin()])

    def _tilts(self, rows: Any) -> Floats:
        """Weights, as a table of tilt by row."""
        scores = self._predict(rows, len(self._starts) - 1, output_margin=True)[:, -1]
        standard = (scores - scores.mean()) / (scores.std() or 1)
        return np.asarray(np.exp(np.outer(_TILTS, standard.clip(-3, 3))))

    def _hessians(self, rows: Any, rounds: int) -> Floats:
        """Each row's after some rounds, up to a factor. Those that need its label count as 1."""
        kind = self._objective.partition(":")[0]
        if not rounds or not (kind in ("multi", "count") or "logi" in self._objective):
            return np.ones((rows.num_row(), 1))
        margins = self._predict(rows, rounds, output_margin=True).astype(np.float64)
        if kind == "count":
            return np.asarray(np.exp(margins - margins.max()))
        chances = softmax(margins, axis=1) if kind == "multi" else expit(margins)
        return np.asarray(chances * (1 - chances))

    def _predict(self, rows: Any, rounds: int, **options: bool) -> NDArray[Any]:
        made = self._booster.predict(
            rows, iteration_range=(0, rounds), validate_features=False, **options
        )
        return np.reshape(made, (rows.num_row(), -1))


def _leaf_covers(tree: Mapping[str, Any]) -> Floats:
    """By node. Trees with vector leaves keep none."""
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        return np.zeros(0)
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    is_used = np.isin(np.arange(len(left)), [0, *left, *right])  # Pruning leaves unused nodes.
    return np.where(is_used & (left == NO_CHILD), tree["sum_hessian"], 0.0)


def _misfit(leaves: NDArray[np.intp], weights: Floats, theirs: Floats) -> float:
    ours = _shares(np.bincount(leaves, weights, len(theirs)))
    return float(((ours - theirs) ** 2 / np.maximum(ours + theirs, 1e-300)).sum())


def _shares(covers: NDArray[Any]) -> Floats:
    return np.asarray(covers / (covers.sum() or 1))
