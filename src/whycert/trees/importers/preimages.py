"""Finds where a column inside the model crosses its thresholds, by running the real steps.

Algebra would not do: a step rounds in its own way, and many values can share one result.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from whycert.features.domain import Numeric
from whycert.trees.importers.floats import before_cast, from_ranks, to_ranks
from whycert.trees.importers.wavering import Wavering
from whycert.trees.model.arrays import Floats, Longs

# From some features' values to the values of their columns, as a table of value by column.
Measure = Callable[[Mapping[int, Floats]], dict[int, Floats]]

_LANDMARKS = np.outer([-1, 1], [0, *2.0 ** np.arange(-20, 50), np.inf]).ravel()
_ROWS_A_ROUND = 2048  # A call of the steps costs about as much as this many rows.


@dataclass(frozen=True)
class FeatureThresholds:
    """A feature, the cuts between which its columns never fall, and each column's thresholds."""

    feature: Numeric
    cuts: Floats
    thresholds: Sequence[Floats]  # sorted
    may_waver: bool = False  # rounding may make a column fall after all


def find_cuts(measure: Measure, questions: Mapping[int, FeatureThresholds]) -> dict[int, Floats]:
    """For each feature, its cuts and every greatest value at which a column meets a threshold."""
    samples = {at: _samples(question) for at, question in questions.items()}
    values = measure(samples)
    searches = {at: _Search(own, samples[at], values[at]) for at, own in questions.items()}
    while probes := {at: own.probes() for at, own in searches.items() if not own.done}:
        values = measure(
            {at: from_ranks(own.ravel(), searches[at].dtype) for at, own in probes.items()}
        )
        for at, ranks in probes.items():
            searches[at].narrow(ranks, values[at])
    curved = {at: searches[at].wavering(own) for at, own in questions.items() if own.may_waver}
    waiting = curved
    while probes := {at: ranks for at, own in waiting.items() if len(ranks := own.probes())}:
        values = measure({at: from_ranks(own, searches[at].dtype) for at, own in probes.items()})
        waiting = {at: curved[at] for at in probes}
        for at, ranks in probes.items():
            curved[at].note(ranks, values[at])
    found = {
        at: own.cuts(curved[at].crossings() if at in curved else None)
        for at, own in searches.items()
    }
    return {
        at: _inside(np.union1d(own.cuts, found[at]), own.feature) for at, own in questions.items()
    }


def _inside(cuts: Floats, feature: Numeric) -> Floats:
    return cuts[(cuts >= feature.low) & (cuts < feature.high)]


def _dtype(feature: Numeric) -> np.dtype[Any]:
    return np.dtype(f"float{feature.bits}")


def _samples(question: FeatureThresholds) -> Floats:
    """Values of the feature that include both sides of every cut."""
    feature = question.feature
    sides = [question.cuts, np.nextafter(question.cuts, np.inf)]
    inside = np.concatenate([_LANDMARKS, *sides]).clip(feature.low, feature.high)
    return np.unique(inside.astype(_dtype(feature))).astype(np.float64)


class _Search:
    """One feature's brackets, in which a column passes from at most a threshold to above it."""

    def __init__(self, question: FeatureThresholds, samples: Floats, values: Floats) -> None:
        self.dtype = _dtype(question.feature)
        columns, places, thresholds = [], [], []
        for column, own in enumerate(question.thresholds):
            passed = own.searchsorted(values[:, column])
            present = ~np.isnan(values[:, column])
            counts = np.where(present[:-1] & present[1:], np.diff(passed), 0).clip(min=0)
            place = np.repeat(np.arange(len(counts)), counts)
            nth = np.arange(len(place)) - (counts.cumsum() - counts)[place]
            columns.append(np.full(len(place), column))
            places.append(place)
            thresholds.append(own[passed[place] + nth])
        self._columns, place, self._thresholds = map(np.concatenate, (columns, places, thresholds))
        self._low, self._high = (to_ranks(samples[place + side], self.dtype) for side in (0, 1))
        ends = (values[place + side, self._columns] for side in (0, 1))
        self._guesses: Longs | None = self._guess(samples[place], samples[place + 1], *ends)

    @property
    def done(self) -> bool:
        return not len(self._open())

    def cuts(self, further: Longs | None) -> Floats:
        ranks = self._low if further is None else np.append(self._low, further)
        return before_cast(from_ranks(ranks, self.dtype), self.dtype)

    def wavering(self, question: FeatureThresholds) -> Wavering:
        ends = to_ranks(_samples(question)[[0, -1]], self.dtype)
        return Wavering(self._low, self._columns, ends, question.thresholds)

    def probes(self) -> Longs:
        """Ranks to try, as a table of open bracket by probe."""
        own = self._open()
        low, high = self._low[own, None], self._high[own, None]
        if self._guesses is not None:
            return np.asarray(self._guesses[own].clip(low, high))
        count = int(min(max(1, _ROWS_A_ROUND // len(own)), 255, (high - low).max()))
        steps = np.maximum(1, (high - low) // (count + 1))
        return np.asarray(np.minimum(low + steps * np.arange(1, count + 1), high))

    def narrow(self, ranks: Longs, values: Floats) -> None:
        own, self._guesses = self._open(), None
        found = values.reshape(*ranks.shape, -1)[np.arange(len(own)), :, self._columns[own]]
        left = found <= self._thresholds[own, None]
        self._low[own] = np.where(left, ranks, self._low[own, None]).max(axis=1)
        self._high[own] = np.where(left, self._high[own, None], ranks).min(axis=1)

    def _open(self) -> Any:
        return np.flatnonzero(self._high - self._low > 1)

    def _guess(self, low: Floats, high: Floats, first: Floats, last: Floats) -> Longs:
        """Ranks on both sides of where a straight line crosses. A wrong guess only costs time."""
        with np.errstate(all="ignore"):
            run = (high - low) / (last - first)
            guess = low + (self._thresholds - first) * run
            doubt = 2 * np.finfo(self.dtype).eps * (np.abs(guess) + np.abs(self._thresholds) * run)
            sides = np.nan_to_num(np.column_stack([guess - doubt, guess + doubt]))
        return to_ranks(sides.clip(low[:, None], high[:, None]), self.dtype)
