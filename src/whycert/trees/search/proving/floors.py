"""Branching on the sums of a blend's members.

A *floor* is a feature that no model reads, whose options a goal's last table charges in ascending
order. The goal then says that a member's sum reaches the floor, and a line of costs holds the
members' curves. The bound sees only each curve's concave envelope, so its range is cut where
that lies far above the curve.
"""

import numpy as np

from whycert.checker.refutation import COARSE, MOST_PRICE, MOST_WEIGHT, Box, Refutation
from whycert.checker.statement import COST_LIMIT
from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.search.proving import tuning
from whycert.trees.search.proving.relaxation import Relaxation

_NO_RANGE = 2  # in place of a side, for a floor with one option left


class Floors:
    """A statement's floors, which are its last features. Most statements have none."""

    def __init__(self, refutation: Refutation) -> None:
        statement, (entries, starts, _) = refutation.statement, refutation.statement.ranges
        self._goals = np.unique(statement.entries[0, statement.charges != 0])
        self._counted = np.ones(len(refutation.goals), bool)  # by tree: all but the floors' tables
        self._margins = np.zeros(len(statement.features))  # by option: that of its entry
        self._features, self._lines, self._starts = [], list[int](), statement.starts
        for goal in self._goals.tolist():
            tree = refutation.goals.searchsorted(goal, "right") - 1
            feature = statement.features[starts[statement.entries[0, entries] == goal][-1]]
            own = slice(*self._starts[feature : feature + 2])
            self._margins[own] = refutation.margins[refutation.trees == tree]
            self._counted[tree] = False
            self._features.append(int(feature))
            self._lines.append(int(statement.costs[:, own.start].argmax()))
        self.first = min(self._features, default=len(self._starts) - 1)

    def set_weights(self, own: Relaxation, box: Box, spare: Floats | None) -> None:
        """Set each member's weight to its envelope's slope, given the last box's `spare`.

        Only the ratios matter, so all are scaled to keep their mean. The inherited multipliers
        follow their goals' weights.
        """
        weights, prices = np.split(own.factors, [len(own.needs)])
        found = [self._slope(own, box, at, spare) for at in range(len(self._goals))]
        (slopes, sides), before = np.array(found).T, weights[:, 0].copy()
        wanted, old = slopes * prices[self._lines, 0], before[self._goals]
        wanted = np.where(sides > 0, np.minimum(wanted, old), wanted)
        wanted = np.where(sides < 0, old * tuning.BELOW_FACTOR, wanted)
        wanted = np.where(sides == _NO_RANGE, old, wanted)
        if spare is not None:  # The slopes of a staircase leap from box to box.
            factor, least = tuning.MOST_WEIGHT_CHANGE
            wanted = wanted.clip(old / factor - least, old * factor + least)
        lines = list(set(self._lines))
        scale = (old.mean() if spare is None else tuning.FIRST_WEIGHT) / max(wanted.mean(), 1e-9)
        prices[lines, 0], prices[lines, 1] = (prices[lines, 0] * scale).clip(1, MOST_PRICE), 0
        weights[self._goals, 0] = (wanted * scale).clip(1, MOST_WEIGHT)
        weights[self._goals, 1] = tuning.OUTSIDE_STRIDE * (sides != 0)
        goals = own.goals[(own.run_starts == 0).cumsum() - 1]  # by run
        own.multipliers[0] *= (weights[:, 0] / before)[goals]

    def completed(self, own: Relaxation, box: Box) -> Longs | None:
        """The relaxation's point with the highest floors that it reaches, if it meets the goals."""
        spare, chosen = self.spare(own, 0), box.options[own.point]
        for goal, feature in zip(self._goals, self._features, strict=True):
            first, stop = self._starts[feature : feature + 2]
            reached = int((self._margins[first:stop] + spare[goal] >= 0).sum())
            chosen[feature] = first + max(reached - 1, 0)
            spare[goal] += self._margins[chosen[feature]]
        return chosen if (spare >= 0).all() else None

    def cut(self, own: Relaxation, box: Box, slack: float) -> int:
        """A cut of the floor that adds most to the bound, or 0 if they all add little."""
        spare, factors, gaps, cuts = self.spare(own, 1), own.factors[:, 0], [0.0], [0]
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

    def spare(self, own: Relaxation, which: int) -> Floats:
        """By goal, what its trees leave for its floor: 0 at the point, and 1 on average."""
        margins = own.margins_reached[which] * self._counted
        return np.asarray(np.bincount(own.goals, margins) - own.needs)

    def _slope(self, own: Relaxation, box: Box, at: int, spare: Floats | None) -> tuple[float, int]:
        """The slope of a member's envelope, and -1 or 1 if its sum is below or above the range."""
        line, feature = self._lines[at], self._features[at]
        span = slice(*own.option_starts[feature : feature + 2])
        margins, costs = self._margins[box.options[span]], own.costs[line, span]
        if len(costs) == 1:
            return 0.0, _NO_RANGE
        if spare is None:  # Every member starts with an equal share of the limit.
            reached = int((costs > (COST_LIMIT >> COARSE) / self._lines.count(line)).sum())
        else:
            reached = int((margins + spare[self._goals[at]] >= 0).sum())
        split = min(max(reached, 1), len(costs) - 1)
        gaps = np.maximum(margins[:split, None] - margins[split:], 1)
        chords = (costs[:split, None] - costs[split:]) / gaps
        return float(chords.max(axis=1).min()), 0 if spare is None else reached - split
