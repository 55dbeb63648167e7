"""The conditions that a row's rule may be made of, each with a round bound and a bitset of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import count as count_from
from typing import Any

import numpy as np

from whycert.features.domain import Categorical
from whycert.trees.kernels.bits import pack_bits
from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.model.forest import Forest
from whycert.trees.reasons.rules import ValueRange
from whycert.trees.short_rules.beam import RuleLiterals
from whycert.trees.short_rules.samples import Choosing

_QUANTILES = np.array([2, 5, 10, 17, 25, 33, 42, 50, 58, 67, 75, 83, 90, 95, 98]) / 100
_THRESHOLDS = 12  # of a feature's own, those nearest to the roots
_SLACK = 0.01  # the share of the rows that rounding a bound may cut off
_MOST_CATEGORY_STEPS = 16
_EXACT = Context(prec=40)  # more digits than a float has
# The share that a condition must add to the coverage, and each further category that it prints.
_COST, _CATEGORY_COST = 0.02, 0.02


@dataclass(frozen=True, eq=False)
class Chain:
    """Ever tighter conditions on a feature, all of which the row meets."""

    feature: int
    rows: Longs  # a bitset for each
    sign: int = 0  # 1 for upper bounds and -1 for lower ones; 0 for categories
    limits: Sequence[float] = ()  # the bounds; or how many of `codes` are allowed
    missing: bool = False  # whether bounds let a missing value pass
    codes: Sequence[float] = ()  # of categories, with NaN for missing

    @property
    def costs(self) -> list[float]:
        """What each condition costs its reader."""
        if self.sign:
            return [_COST] * len(self.limits)
        # A condition prints the categories that it excludes, if those are under half as many.
        printed = (min(count, 2 * (len(self.codes) - count)) for count in self.limits)
        return [_COST + _CATEGORY_COST * max(0, count - 1) for count in printed]

    def allowed(self, at: int) -> ValueRange:
        """The values that one of the conditions allows."""
        limit = self.limits[at]
        if self.sign:
            return ValueRange(
                self.missing, (-math.inf, limit) if self.sign > 0 else (limit, math.inf)
            )
        kept = self.codes[: int(limit)]
        known = sorted(int(code) for code in kept if not math.isnan(code))
        return ValueRange(len(known) < len(kept), codes=tuple(known))


class Catalogue:
    """Makes each row's chains, from pieces that it works out on first use and keeps."""

    def __init__(self, forest: Forest, choosing: Choosing) -> None:
        self._forest, self.choosing = forest, choosing
        self._bounds: dict[tuple[int, int], tuple[Floats, Longs]] = {}
        self._missing: dict[int, Longs] = {}
        self._categories: dict[int, tuple[Floats, Longs]] = {}

    def chains(self, feature: int, value: float, label: int) -> list[Chain]:
        """The chains of a feature, for a row with this checked value and label."""
        if isinstance(self._forest.grid.domain.features[feature], Categorical):
            return [self._of_categories(feature, value, label)]
        if feature not in self._missing:
            self._missing[feature] = pack_bits(np.isnan(self.choosing.columns[feature]))
        missing, chains = self._missing[feature], []
        for sign in (1, -1):
            limits, rows = self._bounds_around(feature, value, sign)
            if not math.isnan(value):
                chains.append(Chain(feature, rows, sign, limits))
            if math.isnan(value) or missing.any():
                chains.append(Chain(feature, rows | missing, sign, limits, missing=True))
        if math.isnan(value):
            chains.append(Chain(feature, missing[None], limits=[1], codes=[value]))
        return chains

    def _bounds_around(self, feature: int, value: float, sign: int) -> tuple[list[float], Longs]:
        """The bounds on one side of a value, loosest first. The last lies in the value's cell."""
        if (feature, sign) not in self._bounds:
            self._bounds[feature, sign] = self._all_bounds(feature, sign)
        limits, rows = self._bounds[feature, sign]
        if math.isnan(value):
            return limits.tolist(), rows
        count = np.count_nonzero(sign * limits >= sign * value)
        kept, rows = limits[:count].tolist(), rows[:count]
        cuts = self._forest.grid.cuts[feature]
        if 0 <= (at := int(cuts.searchsorted(value)) - (sign < 0)) < len(cuts):
            edge = _inside(float(cuts[at]), sign)
            if sign * kept[-1] > sign * edge:
                kept.append(roundest(edge, value))
                rows = np.concatenate([rows, self._within(feature, np.array(kept[-1:]), sign)])
        return kept, rows

    def _all_bounds(self, feature: int, sign: int) -> tuple[Floats, Longs]:
        """Round bounds at the data's quantiles and the model's main thresholds, loosest first."""
        column = self.choosing.columns[feature][self.choosing.real]
        values, limits = np.sort(sign * column[~np.isnan(column)]), {sign * math.inf}
        marks = [_inside(cut, sign) for cut in self._main_thresholds(feature)]
        if len(values):
            marks += (sign * values[(_QUANTILES * len(values)).astype(int)]).tolist()
        for mark in marks:
            if within := int(values.searchsorted(sign * mark, side="right")):
                farthest = values[max(0, within - 1 - int(_SLACK * len(values)))]
                limits.add(roundest(mark, sign * float(farthest)))
        ordered = np.array(sorted(limits, reverse=sign > 0))
        return ordered, self._within(feature, ordered, sign)

    def _main_thresholds(self, feature: int) -> list[float]:
        forest, cuts = self._forest, self._forest.grid.cuts[feature]
        weights: Any = np.zeros(len(cuts))
        if feature not in forest.grid.by_sets:
            own, cut = forest.nodes["feature"] == feature, forest.nodes["cut"]
            own &= (cut >= 0) & (cut < len(cuts))
            weights = np.bincount(cut[own], 0.5 ** forest.depths[own], len(cuts))
        main: list[float] = cuts[np.argsort(-weights, kind="stable")[:_THRESHOLDS]].tolist()
        return main

    def _within(self, feature: int, limits: Floats, sign: int) -> Longs:
        compare = np.less_equal if sign > 0 else np.greater_equal
        return pack_bits(compare(self.choosing.columns[feature], limits[:, None]))

    def _of_categories(self, feature: int, value: float, label: int) -> Chain:
        """Drop the categories in which the label is rarest first, and never the row's own."""
        choosing = self.choosing
        if feature not in self._categories:
            known = self._forest.grid.sizes[feature] - 1  # An unseen label has no name to print.
            column, codes = choosing.columns[feature], np.append(np.arange(known), np.nan)
            rows = np.array([pack_bits(_equal(column, code)) for code in codes.tolist()])
            present = (rows & choosing.everyone).any(axis=1)
            self._categories[feature] = codes[present], (rows & choosing.everyone)[present]
        codes, rows = self._categories[feature]
        counts, words = np.bitwise_count(rows.view(np.uint64)), choosing.first_words
        hits = counts[:, words[label] : words[label + 1]].sum(axis=1)
        order, own = (
            np.argsort(-(hits / (counts.sum(axis=1) + 1)), kind="stable"),
            _equal(codes, value),
        )
        order = order[~own[order]]
        first = np.bitwise_or.reduce(rows[own], axis=0, keepdims=True)
        unions = np.bitwise_or.accumulate(np.concatenate([first, rows[order]]))
        steps = np.unique(np.linspace(0, len(order), _MOST_CATEGORY_STEPS).astype(int))[::-1]
        allowed = [value, *codes[order].tolist()]
        return Chain(feature, unions[steps], limits=(steps + 1).tolist(), codes=allowed)


def packed(chains: Sequence[Chain]) -> RuleLiterals:
    """Some chains as the search takes them."""
    starts = np.cumsum([0, *(len(chain.rows) for chain in chains)], dtype=np.int32)
    features = np.array([chain.feature for chain in chains], np.int32)
    slots = 2 * features + np.array([chain.sign < 0 for chain in chains], np.int32)
    costs = np.array([cost for chain in chains for cost in chain.costs])
    return RuleLiterals(
        np.concatenate([chain.rows for chain in chains]), costs, starts, features, slots
    )


def roundest(near: float, far: float) -> float:
    """From `near` to `far`, the first multiple of the greatest power of ten that has one there."""
    low, high = sorted((near, far))
    if low <= 0 <= high:
        return 0.0
    exact, rounding = Decimal(repr(near)), ROUND_FLOOR if far < near else ROUND_CEILING
    powers = count_from(Decimal(max(-low, high)).adjusted(), -1)
    multiples = (exact.quantize(Decimal(1).scaleb(power), rounding, _EXACT) for power in powers)
    return next(number for number in map(float, multiples) if low <= number <= high)


def _inside(cut: float, sign: int) -> float:
    """The last value below a cut, for an upper bound; or else the first above it."""
    return cut if sign > 0 else math.nextafter(cut, math.inf)


def _equal(column: Floats, code: float) -> np.typing.NDArray[np.bool_]:
    return np.isnan(column) if math.isnan(code) else np.asarray(column == code)
