"""An ensemble's label and radius from its votes, in plain counts. It shares no code with `certify`.

The attacker chooses the vote of every subset that holds an edited feature, so the best attack for
a label gives it all of those votes.
"""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]

_CALL_WORK = 50_000  # cells of the masks that take as long as the Python around one count


class Recount:
    """Subsets and their votes. Without a threshold, the earliest of the most voted labels wins."""

    def __init__(
        self, masks: NDArray[np.bool_], votes: Counts, labels: int, threshold: Fraction | None
    ) -> None:
        self._threshold, self._total = threshold, len(votes)
        self._groups = [masks[votes == label] for label in range(labels)]
        self._work = 0
        self.winner = self._winner(np.array(list(map(len, self._groups))))

    def withstands(self, edits: int, work: int) -> bool | None:
        """Whether no set of so many edits changes the label, or None if the work runs out."""
        self._work, features = work, np.arange(self._groups[0].shape[1])
        rivals = (label for label in range(len(self._groups)) if label != self.winner)
        if any(self._can_win(label, self._groups, features, edits) for label in rivals):
            return False
        return True if self._work >= 0 else None

    def _can_win(
        self, label: int, groups: list[NDArray[np.bool_]], features: Counts, edits: int
    ) -> bool:
        """Whether further edits among some features make a label win. `groups` hold no edit yet."""
        self._work -= sum(group.size + _CALL_WORK for group in groups)
        if self._work < 0:
            return False
        left = np.array(list(map(len, groups)))
        holding = np.array([group.sum(axis=0) for group in groups])[:, features]
        left[label], holding[label] = 0, 0
        order = np.argsort(-holding.sum(axis=0), kind="stable")
        features, holding = features[order], holding[:, order]
        for at, feature in enumerate(features.tolist()):
            # Each label loses at most the sum of its greatest counts, and so do they all together.
            self._work -= _CALL_WORK
            losses = np.sort(holding[:, at:], axis=1)[:, -edits:].sum(axis=1)
            if not self._wins(label, left - losses, left.sum() - holding[:, at : at + edits].sum()):
                return False
            after = left - holding[:, at]
            if self._wins(label, after, after.sum()):
                return True
            if edits > 1:
                untouched = [group[~group[:, feature]] for group in groups]
                if self._can_win(label, untouched, features[at + 1 :], edits - 1):
                    return True
            if self._work < 0:
                return False
        return False

    def _wins(self, label: int, others: Counts, withheld: int) -> bool:
        """Whether a label wins against the others' counts, with all but so many of the votes."""
        counts = others.copy()
        counts[label] = self._total - withheld  # With two labels, the other has just those.
        return self._winner(counts) == label

    def _winner(self, counts: Counts) -> int:
        if self._threshold is None:
            return int(counts.argmax())
        return int(Fraction(int(counts[1]), self._total) >= self._threshold)
