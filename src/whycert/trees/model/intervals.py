"""A range for a regressor's prediction, and the bands below, in and above it."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import NamedTuple, Self

from whycert.display import show
from whycert.wording import is_computed


class Interval(NamedTuple):
    """The numbers from `low` to `high`, both included. One end may be infinite."""

    low: float
    high: float

    @property
    def cutoffs(self) -> list[float]:
        """The least number of each band but the lowest."""
        return [
            one for one in (self.low, math.nextafter(self.high, math.inf)) if math.isfinite(one)
        ]

    @property
    def bands(self) -> list[str]:
        """Each band's name, from the lowest up."""
        names = [f"below {show(self.low)}", str(self), f"above {show(self.high)}"]
        return names[1 - self.position :][: 1 + len(self.cutoffs)]

    @property
    def position(self) -> int:
        """The place of its own band."""
        return int(math.isfinite(self.low))

    def in_short(self) -> str:
        """Its text, with any computed end rounded outward by under 0.1% of its width."""
        if not 0 < (width := self.high - self.low) < math.inf:
            return str(self)
        last, exact = Decimal(1).scaleb(Decimal(width).adjusted() - 3), Context(prec=700)
        low, high = (
            float(Decimal(str(end)).quantize(last, way, exact)) if is_computed(end) else end
            for end, way in ((self.low, ROUND_FLOOR), (self.high, ROUND_CEILING))
        )
        return str(Interval(low, high))

    def band_of(self, value: float) -> str:
        """The name of a number's band."""
        return self.bands[sum(value >= cutoff for cutoff in self.cutoffs)]

    def to_list(self) -> list[float | None]:
        """The ends as strict JSON, with null for infinity."""
        return [end if math.isfinite(end) else None for end in self]

    @classmethod
    def from_list(cls, saved: Sequence[float | None]) -> Self:
        """The interval that `to_list` stored."""
        low, high = saved
        own = cls(
            -math.inf if low is None else float(low), math.inf if high is None else float(high)
        )
        if not (own.low <= own.high and own.cutoffs):
            raise ValueError(saved)
        return own

    def __str__(self) -> str:
        if not math.isfinite(self.high):
            return f"at least {show(self.low)}"
        if not math.isfinite(self.low):
            return f"at most {show(self.high)}"
        return f"from {show(self.low)} to {show(self.high)}"
