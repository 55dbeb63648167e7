"""The raw score: what the trees add up to, before any link, calibration or threshold."""

from dataclasses import dataclass

from whycert.trees.kernels.evaluation import sums_of
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.model.leaf_sums import score_weights


@dataclass(frozen=True, eq=False)
class RawScore:
    """One label's raw score, as a weighted sum of a forest's outputs."""

    forest: Forest
    label: int
    weights: Floats  # by output

    @classmethod
    def of(cls, forest: Forest, label: int) -> "RawScore":
        """A label's score on a forest."""
        return cls(forest, label, score_weights(forest, label))

    @property
    def leaf_values(self) -> Floats:
        """What each leaf adds to it."""
        return self.forest.scores @ self.weights / self.forest.arithmetic.divisor

    def at(self, points: Ints) -> Floats:
        """Each point's score, from the library's own sums."""
        return sums_of(self.forest, points) @ self.weights

    def direction(self, label: int, start: float) -> int:
        """1 if a rise in the score favours a label, and -1 if a fall does.

        For a middle band, that depends on the side of its centre on which the score `start`s.
        """
        sign, cutoff = 1 if label == self.label else -1, self.forest.arithmetic.cutoff
        if cutoff is not None and cutoff.further:
            centre = self.forest.band(label).mean()
            return 1 if start <= centre else -1
        if cutoff is not None:  # A calibrator can turn the order round.
            is_second = cutoff.output in (-1, len(self.weights) - 1)
            sign *= cutoff.sign if is_second else -cutoff.sign
        return sign


def score_label(forest: Forest, own: int, asked: int | None) -> int:
    """Whose raw score explains a row: the one asked for, the second of two, or the row's own."""
    if asked is not None:
        return asked
    return 1 if forest.has_one_score else own
