"""Branching on the sums of a blend's members.

A *floor* is a feature that no model reads, whose options a goal's last table charges in ascending
order. The goal then says that a member's sum reaches the floor, and a line of costs holds the
members' curves. The bound sees only each curve's concave envelope, so its range is cut where
that lies far above the curve.
"""

import numpy as np

from whycert.checker.refutation import Box, Refutation
from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.search.proving import tuning
from whycert.trees.search.proving.relaxation import Relaxation


class Floors:
    """A statement's floors, which are its last features. Most statements have none."""

    def __init__(self, refutation: Refutation) -> None:
        statement, (entries, starts, _) = refutation.statement, refutation.statement.ranges
        self._goals = np.unique(statement.entries[0, statement.charges != 0])
        self._counted = np.ones(len(refutation.goals), bool)  # by tree: all but the floors' tables
        self._margins = np.zeros(len(statement.features))  # by option: that of its entry
        self._features, self._starts = [], statement.starts
        for goal in self._goals.tolist():
            tree = refutation.goals.searchsorted(goal, "right") - 1
            feature = statement.features[starts[statement.entries[0, entries] == goal][-1]]
            own = slice(*self._starts[feature : feature + 2])
            self._margins[own] = refutation.margins[refutation.trees == tree]
            self._counted[tree] = False
            self._features.append(int(feature))
        self.first = min(self._features, default=len(self._starts) - 1)

    def completed(self, own: Relaxation, box: Box) -> Longs | None:
        """The relaxation's point with the highest floors that it reaches, if it meets the goals."""
        spare, chosen = self._spare(own, 0), box.options[own.point]
        for goal, feature in zip(self._goals, self._features, strict=True):
            first, stop = self._starts[feature : feature + 2]
            reached = int((self._margins[first:stop] + spare[goal] >= 0).sum())
            chosen[feature] = first + max(reached - 1, 0)
            spare[goal] += self._margins[chosen[feature]]
        return chosen if (spare >= 0).all() else None

    def cut(self, own: Relaxation, box: Box, slack: float) -> int:
        """A cut of the floor that adds most to the bound, or 0 if they all add little."""
        spare, factors, gaps, cuts = self._spare(own, 1), own.factors[:, 0], [0.0], [0]
        for goal, feature in zip(self._goals, self._features, strict=True):
            first, stop = own.option_starts[feature : feature + 2]
            margins = self._margins[box.options[first:stop]]
            gains = factors[goal] * margins - factors[len(spare) :] @ own.costs[:, first:stop]
            # Only options within the slack of the best are left after the step.
            left = np.flatnonzero(gains >= gains.max() - slack)
            if len(left) > 1:
                reached = int((margins + spare[goal] >= 0).sum())
                gaps.append(gains.max() - gains[max(reached - 1, 0)])
                edge = (left[-1] - left[0]) // tuning.LEAST_FLOOR_PART
                cuts.append(first + min(max(reached, left[0] + 1 + edge), left[-1] - edge))
        return int(cuts[np.argmax(gaps)]) if sum(gaps) > tuning.FLOOR_SHARE * slack else 0

    def _spare(self, own: Relaxation, which: int) -> Floats:
        """By goal, what the margins that are reached leave for its floor."""
        margins = own.margins_reached[which] * self._counted
        return np.asarray(np.bincount(own.goals, margins) - own.needs)
