"""The raw score: what the trees add up to, before any link, calibration or threshold."""

from dataclasses import dataclass

import numpy as np

from whycert.trees.importers.imported import Imported
from whycert.trees.importers.prepared import Rows
from whycert.trees.kernels.evaluation import decide, locate, outputs_of, sums_of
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


def own_scores(rows: Rows) -> list[dict[str, float]]:
    """By column, the numbers that a table shows for each row.

    The score is the model's only one, or that of the row's own label.
    """
    forest = (imported := rows.model.imported).forest
    points = locate(forest.grid, rows.checked.values)
    lines = np.arange(len(points))
    if forest.has_one_score:
        column, scores = np.ones_like(lines), RawScore.of(forest, 1).at(points)
    else:
        scores = sums_of(forest, points)[lines, column := decide(forest, points)]
    shown = {"score": scores.tolist()}
    if name := deciding_number(imported):
        shown[name] = imported.original.link(outputs_of(forest, points))[lines, column].tolist()
    return [dict(zip(shown, line, strict=True)) for line in zip(*shown.values(), strict=True)]


def deciding_number(imported: Imported) -> str | None:
    """The column for what a cut-off or calibration decides by, if the raw score may not show it."""
    blend = imported.forest.arithmetic.blend
    if (
        not imported.original.reading.wrapped
        or imported.interval
        or (blend and blend.is_probability)
    ):
        return None
    if not imported.regresses:
        return "probability"
    return "predicted_value" if imported.has_labels and imported.scale != "prediction" else None


def score_label(forest: Forest, own: int, asked: int | None) -> int:
    """Whose raw score explains a row: the one asked for, the second of two, or the row's own."""
    if asked is not None:
        return asked
    return 1 if forest.has_one_score else own
