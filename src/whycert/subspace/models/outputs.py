"""A model's output for one label, as a number: from its probabilities, margins or labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError
from whycert.subspace.model_attribution import Scale
from whycert.subspace.models.adapters import BaseModel, SoftOutput
from whycert.subspace.voting import in_order

Answer = tuple[float, float, float]  # the output for the label, for the best other, for all others

_SUM_TOLERANCE = 0.02  # Probabilities in half precision add up only roughly.


class LabelOutput:
    """The label that a model gives a whole input, and a function from a batch to its support."""

    def __init__(self, model: BaseModel, whole: Any) -> None:
        self._model, self._soft = model, model.soft
        self.queries = 1
        given = model.classify(whole)
        if _has_columns(given):  # a function that returns probabilities
            labels = _column_labels(given, model.labels)
            self._soft = SoftOutput(model.classify, labels, are_probabilities=True)
            self.label = labels[int(self._columns(self._soft, given, 1).argmax())]
        else:
            (self.label,) = model.checked(given, 1)
            given = self._soft and self._soft.function(whole)
        self.probability: float | None = None
        if self._soft and self._soft.are_probabilities:
            columns = self._columns(self._soft, given, 1)
            self.probability = float(columns[0, self._soft.labels.index(self.label)])

    @property
    def is_soft(self) -> bool:
        """Whether the model gives more than labels."""
        return self._soft is not None

    def __call__(self, batch: Any) -> list[Answer]:
        """The answer for each input of a batch."""
        self.queries += len(batch)
        if self._soft is None:
            hits = [float(label == self.label) for label in self._model.answers(batch)]
            return [(hit, 1 - hit, 1 - hit) for hit in hits]
        columns = self._columns(self._soft, self._soft.function(batch), len(batch))
        at = self._soft.labels.index(self.label)
        others = np.delete(columns, at, axis=1)
        return list(zip(columns[:, at], others.max(axis=1), others.sum(axis=1), strict=True))

    @staticmethod
    def keeps_label(answer: Answer) -> bool:
        """Whether no other label has a greater output."""
        return answer[0] >= answer[1]

    def scale(self, answers: list[Answer]) -> Scale:
        """What `values` measures. A probability of exactly 0 or 1 has no log-odds."""
        if self._soft is None:
            return "label"
        if not self._soft.are_probabilities:
            return "margin"
        return "log-odds" if np.min(answers) > 0 else "probability"

    def values(self, answers: list[Answer]) -> NDArray[np.float64]:
        """Each answer's support for the label."""
        own, best_other, others = np.array(answers).T
        scale = self.scale(answers)
        if scale == "log-odds":
            return np.asarray(np.log(own) - np.log(others))
        return np.asarray(own - best_other if scale == "margin" else own)

    @staticmethod
    def _columns(soft: SoftOutput, given: Any, expected: int) -> NDArray[np.float64]:
        try:
            columns = np.array(given.tolist() if hasattr(given, "tolist") else given, float)
        except (TypeError, ValueError):
            columns = np.zeros(0)
        if not soft.are_probabilities and columns.ndim == 1:  # the second of two labels' margin
            columns = np.column_stack([-columns, columns]) / 2
        if columns.shape != (expected, len(soft.labels)) or not np.isfinite(columns).all():
            raise ModelError(
                f"The model must give each input a finite number for each of its "
                f"{len(soft.labels):,} labels, but for a batch of {expected:,} gave {given!r:.80}."
            )
        if soft.are_probabilities and (
            columns.min() < 0 or np.abs(columns.sum(axis=1) - 1).max() > _SUM_TOLERANCE
        ):
            raise ModelError(
                "The model's columns are not probabilities: they must be at least 0, and add up "
                "to 1. Apply a softmax to logits, or return labels."
            )
        return columns


def _column_labels(given: Any, listed: tuple[Any, ...] | None) -> tuple[Any, ...]:
    """The label of each column. A frame's own names count, unless `labels=` gives others."""
    positions = tuple(range(np.shape(given)[1]))
    names = tuple(in_order(given.columns, "columns")) if hasattr(given, "columns") else positions
    is_named = names != positions and set(names) == set(listed or names)
    return names if is_named else listed or positions


def _has_columns(given: Any) -> bool:
    """Whether the answer for one input is a row of several numbers."""
    if isinstance(given, list | tuple) and len(given) == 1:
        return isinstance(given[0], list | np.ndarray) and np.ndim(given[0]) == 1 < len(given[0])
    shape: tuple[int, ...] = getattr(given, "shape", ())
    return len(shape) == 2 and shape[1] > 1
