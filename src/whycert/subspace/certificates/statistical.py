"""The statistical certificate: the ideal ensemble, through confidence bounds on its shares."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from whycert.subspace.certificates.bounds import AttackBound, Rivals, worst
from whycert.subspace.designs import Masks
from whycert.subspace.voting import Votes, VotingRule

Shares = NDArray[np.float64]

_ROUNDING = 1e-9  # Every comparison gives the attacker this much.


class Bounds(NamedTuple):
    """Bounds on a label's share of all subsets, and of those that keep each feature."""

    low: float
    high: float
    feature_low: Shares
    feature_high: Shares


class IdealEnsemble:
    """What independent uniform subsets of one size say of the ensemble of all such subsets.

    With probability at least 1 - `beta`, all the bounds hold at once.
    """

    def __init__(self, masks: Masks, votes: Votes, rule: VotingRule, beta: float) -> None:
        self._rule, self._winner = rule, rule.winner(votes)
        self._features, self._size = masks.shape[1], int(masks[0].sum())
        tail = beta / (2 * len(rule.labels) * (self._features + 1))
        trials = np.append(len(votes), masks.sum(axis=0))
        self.bounds = {}
        for label in [self._winner, *rule.challengers(votes)]:
            voters = masks[votes == label]
            low, high = _clopper_pearson(np.append(len(voters), voters.sum(axis=0)), trials, tail)
            self.bounds[label] = Bounds(low[0], high[0], low[1:], high[1:])

    @property
    def is_decided(self) -> bool:
        """Whether the ideal ensemble surely gives the label that the votes gave."""
        if (threshold := self._rule.threshold) is not None:
            low, high = map(float, self.bounds[1][:2])
            return low >= threshold if self._winner else high < threshold
        lead = self.bounds[self._winner].low
        return all(lead > self.bounds[label].high for label in self._challengers())

    def bound(self, edits: int) -> AttackBound:
        """The most that this many edits can do."""
        return AttackBound(worst([self._rivals(label, edits) for label in self._challengers()]))

    def slack(self, label: int, edits: int) -> float:
        """The greatest share of subsets that hold an edit yet vote otherwise, if `label` wins."""
        touched = _holding_at_least(self._features, self._size, edits)[0]
        leader, challenger = self.bounds[self._winner], self.bounds[label]
        if (threshold := self._rule.threshold) is not None:
            needed = float(threshold if label else 1 - threshold)
        else:
            kept = leader.low - touched + self._least_touched(1 - leader.feature_high, edits)
            needed = max(kept, 1 / len(self._rule.labels))
        untouched = challenger.high - self._least_touched(challenger.feature_low, edits)
        return float(touched - max(0, needed - untouched))

    def least_share(self, members: int, slack: float) -> float:
        """A share of the new label that the best of this many edited features must have."""
        held = np.maximum(0, _holding_at_least(self._features, self._size, members) - slack)
        return float(held.sum() * self._features / (members * self._size))

    def _challengers(self) -> list[int]:
        return [label for label in self.bounds if label != self._winner]

    def _rivals(self, label: int, edits: int) -> Rivals | None:
        if (slack := self.slack(label, edits)) < -_ROUNDING:
            return None
        rise = _holding_at_least(self._features - 1, self._size - 1, edits)[0]
        reach = self.bounds[label].feature_high + rise + _ROUNDING
        return tuple(
            min(self._features - edits, int((reach >= self.least_share(members, slack)).sum()))
            for members in range(edits, 0, -1)
        )

    def _least_touched(self, shares: Shares, edits: int) -> float:
        """The least mass of an event on the subsets that hold an edit, from its shares."""
        kept, smallest = self._size / self._features, np.partition(shares, edits - 1)[:edits]
        touched = _holding_at_least(self._features, self._size, edits)[0]
        return float(max(kept * smallest.max(), touched - kept * (1 - smallest).sum()))


def _clopper_pearson(
    hits: NDArray[np.intp], trials: NDArray[np.intp], tail: float
) -> tuple[Shares, Shares]:
    def lower(count: NDArray[np.intp]) -> Shares:
        return np.where(count > 0, betaincinv(np.maximum(count, 1), trials - count + 1, tail), 0)

    # By symmetry, since 1 - tail would round a tiny tail away.
    return lower(hits), 1 - lower(trials - hits)


@lru_cache(maxsize=512)
def _holding_at_least(features: int, size: int, members: int) -> Shares:
    """The share of all subsets that hold at least 1, 2, ... of some given features."""
    ways = [
        math.comb(size, held) * math.comb(features - size, members - held)
        for held in range(members + 1)
    ]
    total = sum(ways)
    return np.array([sum(ways[held:]) / total for held in range(1, members + 1)])
