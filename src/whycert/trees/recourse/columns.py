"""What the training data says of each column's size and grain."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from whycert.features.domain import Categorical
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.cache import cached

_STEPS_ACROSS = 50  # about how many round steps cross the middle 90% of a column
_MOST_DECIMALS = 6  # A column with more was computed, not recorded, so it has no grain.
_TAIL = 0.01  # the share of rows at each end of a column that advice does not lead into
_COMMON = 0.05  # A value that this share of rows hold, as 0 often is, is no one's extreme.
_FEW_VALUES = 20  # A column with no more is a count or a scale, and not an amount.
_NOT_KNOWN = re.compile(r"unknown|missing|(\?|n/a|)$", re.IGNORECASE)  # at the start of a label


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """A column of the data that is not all missing."""

    cells: Floats  # with NaN for missing
    low: float
    high: float
    whole: bool

    @property
    def scale(self) -> float:
        """The column's range, or 1 if it is constant."""
        return min(self.high - self.low, np.finfo(float).max.item()) or 1.0

    @cached_property
    def middle(self) -> float:
        """A median that the column holds."""
        return float(np.nanquantile(self.cells, 0.5, method="lower"))

    def quantiles(self, *shares: float) -> list[float]:
        """Values that the column holds, below which lie about so many of its rows."""
        return [self._sorted.item(round(share * (len(self._sorted) - 1))) for share in shares]

    def spread(self, kind: str) -> float:
        """The "range", "spread" (of the middle 80%), "iqr" or "mad".

        Where most rows hold one value, so that it would be 0, a wider one stands in.
        """
        if kind == "range":
            return self.scale
        if kind == "mad":
            halves = self._sorted / 2  # whose differences cannot overflow
            if mad := 2 * float(np.median(abs(halves - np.median(halves)))):
                return min(mad, self.scale)
        ends = (self.quantiles(tail, 1 - tail) for tail in (0.25, 0.1, _TAIL)[kind == "spread" :])
        return next((min(high - low, self.scale) for low, high in ends if high > low), self.scale)

    @cached_property
    def usual_range(self) -> tuple[float, float]:
        """The middle 98%, with round ends that are no one row's extreme.

        A column that is rarely negative, as an amount with a few refunds is, starts at 0.
        """
        low, high = self._usual_start(self._sorted), -self._usual_start(-self._sorted[::-1])
        if self.quantiles(_COMMON)[0] >= 0:
            low = max(low, 0.0)
        return (low + 0.0, high + 0.0) if low <= high else (self.middle, self.middle)

    @cached_property
    def usual_rise(self) -> float | None:
        """How far an amount may rise, if that is more than doubling. A column below 0 is no amount.

        One that can start from nothing, as savings do, may rise by half of its spread. Any other,
        such as an income, may rise by one step.
        """
        if self.usual_range[0] < 0 or len(np.unique(self._sorted)) <= _FEW_VALUES:
            return None
        if self.usual_range[0] > self.round_step:
            return self.round_step
        steps = math.ceil(self.spread("spread") / 2 / self.round_step)
        return float(max(steps, 1) * Decimal(repr(self.round_step)))

    @cached_property
    def usual_codes(self) -> list[int]:
        """For a categorical column, the categories that are not as rare as a number's tails."""
        codes, counts = np.unique(self._sorted, return_counts=True)
        # Among hundreds of categories, each is rare.
        least = min(_TAIL * counts.sum(), counts.mean() / 2)
        return [int(code) for code in codes[counts >= least]]

    def usual_categories(self, feature: Categorical) -> tuple[Any, ...]:
        """Those that are common, unlike an imputer's filler, and state a fact; or else all."""
        held = set(self.usual_codes)
        labels = (label for at, label in enumerate(feature.categories) if at in held)
        usual = tuple(label for label in labels if not _NOT_KNOWN.match(str(label).strip()))
        return usual or feature.categories

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.cells[~np.isnan(self.cells)])

    def _usual_start(self, rising: Floats) -> float:
        def share(value: float) -> float:
            count = rising.searchsorted(value, "right") - rising.searchsorted(value)
            return float(count / len(rising)) if count > 1 else 0.0

        start = rising.item(math.ceil(_TAIL * (len(rising) - 1)))
        if start == rising[0] < rising[-1] and share(start) < _COMMON:
            start = rising.item(rising.searchsorted(start, "right"))
        if share(start) >= _TAIL:
            return start
        unit = Decimal(1).scaleb(Decimal(repr(self.round_step)).adjusted())
        return float(math.ceil(Decimal(repr(start)) / unit) * unit)

    @cached_property
    def round_step(self) -> float:
        """A step that a person would use: 1, 2 or 5 times a power of ten, or the column's grain."""
        low, high = np.nanquantile(self.cells, [0.05, 0.95], method="nearest").tolist()
        least = max((min(high - low, self.scale) or self.scale) / _STEPS_ACROSS, 1e-300)
        power = math.floor(math.log10(least))
        rounds = [float(f"{digits}e{power}") for digits in (1, 2, 5, 10)]
        rounds = [step for step in rounds if step >= least * (1 - 1e-9)]
        if (grain := self._grain()) is None:
            return rounds[0]
        units, ten = grain
        fitting = (s for s in rounds if s * ten >= units and round(s * ten) % units == 0)
        return next(fitting, math.ceil(least * ten / units) * units / ten)

    def _grain(self) -> tuple[int, int] | None:
        """The fraction of which all differences are multiples, if it is a short decimal."""
        values = np.unique(self.cells[~np.isnan(self.cells)])
        if np.abs(values).max() < 1e12:
            is_single = np.array_equal(values, values.astype(np.float32)) and not self.whole
            for ten in (10**decimals for decimals in range(_MOST_DECIMALS + 1)):
                counts = np.rint(values * ten)
                if np.allclose(counts / ten, values, rtol=1e-7 if is_single else 1e-14, atol=0):
                    return int(np.gcd.reduce(np.diff(counts).astype(np.int64))) or 1, ten
        return None


Columns = tuple[ColumnSummary | None, ...]


def columns_of(model: PreparedModel) -> Columns:
    """Each feature's column, or None where the data has nothing to say."""
    if (data := model.data) is None:
        return (None,) * len(model.schema.free.features)
    return cached(model, "columns", lambda: tuple(map(_column, data.T)))


def _column(cells: Floats) -> ColumnSummary | None:
    known = cells[~np.isnan(cells)]
    if not len(known):
        return None
    return ColumnSummary(cells, float(known.min()), float(known.max()), not (known % 1).any())
