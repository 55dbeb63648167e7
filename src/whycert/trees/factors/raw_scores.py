"""The raw score: what the trees add up to, before any link, calibration or threshold."""

from dataclasses import dataclass

import numpy as np

from whycert.trees.importers.prepared import Rows
from whycert.trees.kernels.evaluation import decide, locate, sums_of
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.model.leaf_sums import score_weights, scores_of


@dataclass(frozen=True, eq=False)
class RawScore:
    """One label's raw score."""

    forest: Forest
    label: int

    @classmethod
    def of(cls, forest: Forest, label: int) -> "RawScore":
        """A label's score on a forest."""
        return cls(forest, label)

    @property
    def summed(self) -> Forest:
        """The one sum that factors are of: the forest's own, or a blend's weighted mean."""
        return self.forest.weighted_mean if self.forest.arithmetic.blend else self.forest

    @property
    def leaf_values(self) -> Floats:
        """What each leaf adds to that."""
        forest = self.summed
        weights = score_weights(forest, 1 if self.forest.has_bands else self.label)
        return forest.scores @ weights / forest.arithmetic.divisor

    @property
    def member_weights(self) -> tuple[float, ...]:
        """A blend's weights in that mean."""
        return tuple(blend.weights.tolist()) if (blend := self.forest.arithmetic.blend) else ()

    def at(self, points: Ints) -> Floats:
        """Each point's score, from the library's own sums."""
        return scores_of(self.forest, sums_of(self.forest, points), self.label)

    def direction(self, label: int, start: float) -> int:
        """1 if a rise in the score favours a label, and -1 if a fall does.

        For a middle band, that depends on the side of its centre on which the score `start`s.
        """
        sign, rule = 1 if label == self.label else -1, self.forest.arithmetic
        if self.forest.has_bands:
            centre = self.forest.band(label).mean()
            return 1 if start <= centre else -1
        if (cutoff := rule.cutoff) is not None:  # A calibrator can turn the order round.
            is_second = cutoff.output in (-1, len(rule.base) - 1)
            sign *= cutoff.sign if is_second == (rule.scale > 0) else -cutoff.sign
        return sign


def own_scores(rows: Rows) -> list[float]:
    """The score that a table shows for each row: the model's only one, or its own label's."""
    forest = rows.model.imported.forest
    points = locate(forest.grid, rows.checked.values)
    if forest.has_one_score:
        return list(RawScore.of(forest, 1).at(points).tolist())
    return list(sums_of(forest, points)[np.arange(len(points)), decide(forest, points)].tolist())


def score_label(forest: Forest, own: int, asked: int | None) -> int:
    """Whose raw score explains a row: the one asked for, the second of two, or the row's own."""
    if asked is not None:
        return asked
    return 1 if forest.has_one_score else own
