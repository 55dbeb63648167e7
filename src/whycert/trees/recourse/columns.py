"""What the training data says of each column's size and grain."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.cache import cached

_STEPS_ACROSS = 50  # about how many round steps cross the middle 90% of a column
_MOST_DECIMALS = 6  # A column with more was computed, not recorded, so it has no grain.


@dataclass(frozen=True, eq=False)
class Column:
    """A numeric column of the data that is not all missing."""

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


Columns = tuple[Column | None, ...]


def columns_of(model: PreparedModel) -> Columns:
    """Each feature's column, or None where the data has nothing to say."""
    if (data := model.data) is None:
        return (None,) * len(model.schema.free.features)
    return cached(model, "columns", lambda: tuple(map(_column, data.T)))


def _column(cells: Floats) -> Column | None:
    known = cells[~np.isnan(cells)]
    if not len(known):
        return None
    return Column(cells, float(known.min()), float(known.max()), not (known % 1).any())
