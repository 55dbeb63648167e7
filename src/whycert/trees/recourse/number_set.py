"""The values that one number may change to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from whycert.features.domain import Numeric
from whycert.trees.model.arrays import Floats
from whycert.trees.model.forest import round_down
from whycert.trees.model.precision import EXACT_DECIMALS, PRECISIONS, decimal, in_precision
from whycert.trees.results.constraints import RANGES, Constraint

UP, DOWN = 1, -1
_HUGE = 1e30  # An end beyond this is a float type's own limit, and nobody's bound.


@dataclass(frozen=True)
class NumberSet:
    """The numbers of a precision from `low` to `high` that are whole, listed or steps away."""

    low: float
    high: float
    bits: int
    whole: bool
    step: float | None
    listed: tuple[float, ...] | None

    @classmethod
    def of(cls, feature: Numeric, constraints: Iterable[Constraint]) -> Self:
        """The numbers that a feature's own constraints allow."""
        given = {each.kind: each.values for each in constraints}
        low, high = next((given[kind] for kind in RANGES if kind in given), (-math.inf, math.inf))
        whole, listed = feature.whole or "whole" in given, given.get("allowed")
        if listed is not None:
            cast = in_precision(np.array(listed), feature.bits).tolist()
            listed = tuple(value for value in cast if value.is_integer() or not whole)
        step = given["step"][0] if "step" in given else None
        return cls(
            max(low, feature.low), min(high, feature.high), feature.bits, whole, step, listed
        )

    def within(self, own: float, amount: float, unit: str = "") -> Self:
        """Those that differ from a value by at most an amount, which may be a percentage of it."""
        start, reach = decimal(own, self.bits), decimal(amount, 64)
        reach = abs(start) * reach / 100 if unit == "%" else reach
        low, high = in_precision(
            np.array([start - reach, start + reach], float), self.bits
        ).tolist()
        return replace(self, low=max(self.low, low), high=min(self.high, high))

    def risen_from(self, own: float, amount: float) -> Self:
        """Those that exceed a value by at most an amount, or by its own size if that is more."""
        return replace(
            self, high=max(self.within(own, amount).high, self.within(own, 100, "%").high)
        )

    def is_empty(self) -> bool:
        """Whether it holds no value, from whatever value the steps start."""
        unstepped = replace(self, step=None)
        return bool(np.isinf(unstepped.first_from(np.array([self.low]), UP, 0.0)[0]))

    def is_unbounded(self, direction: int) -> bool:
        """Whether nothing but the size of a float limits it, going UP or DOWN."""
        return self.listed is None and (self.high if direction == UP else -self.low) > _HUGE

    def first_from(self, edges: Floats, direction: int, own: float) -> Floats:
        """The first value at or past each edge, going UP or DOWN; or else infinity of that sign.

        Steps are counted from `own`.
        """
        # Going down is going up among the negated numbers.
        low, high = (self.low, self.high) if direction == UP else (-self.high, -self.low)
        found = np.maximum(direction * edges, low)
        if self.bits < 64:
            found = -round_down(-found, PRECISIONS[self.bits])
        if self.listed is not None:
            listed = np.append(np.sort(direction * np.array(self.listed)), np.inf)
            found = listed[listed.searchsorted(found)]
        elif self.step is not None:
            found = self._stepped(found, direction * own)
        elif self.whole:
            found = np.ceil(found)
        return np.where(found <= high, direction * found + 0.0, direction * np.inf)  # never -0.0

    def lattice(self, own: float) -> tuple[float, float, float]:
        """The step, or 0; where it starts; and the power of ten that makes its values whole."""
        if self.step is None:
            return float(self.whole), 0.0, 1.0
        start, step = decimal(own, self.bits), decimal(self.step, 64)
        places = max(0, *(-int(each.normalize().as_tuple().exponent) for each in (start, step)))
        return self.step, float(start), 10.0**places if places <= 22 else math.inf

    def _stepped(self, edges: Floats, own: float) -> Floats:
        step, start, scale = self.lattice(own)
        if self.whole and not start.is_integer():
            return np.full(len(edges), np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            counts = np.ceil((edges - start) / step)
            # The division rounds, so try the multiples on both sides of its result.
            values = start + (counts + np.arange(-1, 3)[:, None]) * step
            values = np.where(
                abs(values) * scale < EXACT_DECIMALS, np.rint(values * scale) / scale, values
            )
            values = in_precision(values, self.bits)
            found = np.where(values >= edges, values, np.inf).min(axis=0)
            # Steps that are finer than the floats there reach every float.
            is_fine = ~(abs(counts) < EXACT_DECIMALS) | (step < np.spacing(abs(edges)))
        return np.where(is_fine, edges, found)
