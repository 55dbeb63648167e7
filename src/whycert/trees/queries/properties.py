"""Statements about a model's output at a row.

A reason refutes the negation of a property on a box. A counterfactual is the nearest row where some
properties all hold. Each property comes down to the label that a forest gives: a statement about a
score has a forest of its own, with a cut-off at that score.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from whycert.trees.importers.imported import Imported
from whycert.trees.kernels.evaluation import decide
from whycert.trees.model.arrays import Floats, Goal, Ints, Mask
from whycert.trees.model.forest import Forest


@dataclass(frozen=True, eq=False)
class Property(ABC):
    """A statement that holds exactly where `forest` gives `label`, or if `negated` any other."""

    imported: Imported
    forest: Forest
    label: int
    negated: bool = False

    def __invert__(self) -> Self:
        return replace(self, negated=not self.negated)

    @property
    def labels(self) -> list[int]:
        """The forest's labels under which it holds."""
        every = range(self.forest.label_count)
        return [label for label in every if (label == self.label) != self.negated]

    def goals(self, totals: Floats | None = None) -> list[Goal]:
        """Goals of which a point meets one exactly when the property holds there.

        Given a row's `totals`, the labels that are strongest at that row come first.
        """
        others = [label for label in range(len(self.forest.trees.base)) if label != self.label]
        if self.forest.has_bands:  # To leave a band, the sum must pass one of its two cut-offs.
            others = [label for label in others if abs(label - self.label) == 1]
        if totals is not None:
            others.sort(key=totals.tolist().__getitem__, reverse=True)
        if self.negated:  # The label changes exactly when some rival beats it.
            return [Goal(rival, np.array([self.label], np.int32)) for rival in others]
        return [Goal(self.label, np.array(others, np.int32))]

    def holds(self, points: Ints) -> Mask:
        """For each point of the forest's grid, whether it holds for our copy of the model."""
        labels = decide(self.forest, points)
        return np.asarray(labels != self.label if self.negated else labels == self.label)

    def holds_on_model(self, rows: Floats) -> Mask:
        """For each checked row, whether it holds for the real model."""
        return np.asarray(self._test_model(rows) != self.negated)

    @abstractmethod
    def _test_model(self, rows: Floats) -> Mask:
        """The real model's answer for each row, before any negation."""


class HasLabel(Property):
    """The model predicts `label`. The forest is our copy of it, over any domain."""

    def _test_model(self, rows: Floats) -> Mask:
        return np.asarray(self.imported.original.predict(rows) == self.imported.labels[self.label])


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbabilityAtLeast(Property):
    """A classifier with two labels gives `label` a probability of at least `least`."""

    least: float

    @classmethod
    def of(cls, imported: Imported, label: int, least: float) -> Self:
        """Find the cut-off, which takes many calls of the real model's link."""
        # As a float64, the bound is not rounded to meet a float32 probability.
        return cls(imported, imported.at_probability(label, np.float64(least)), label, least=least)

    def _test_model(self, rows: Floats) -> Mask:
        probabilities = self.imported.original.predict_proba(rows)[:, self.label]
        return probabilities.astype(np.float64) >= self.least
