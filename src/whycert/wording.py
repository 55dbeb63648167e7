"""The user's words for columns, values and labels. A format never changes what a result claims."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from typing import Any

from whycert.display import figures, show

NUMBER_FORMAT = re.compile(r"(?P<grouping>,?)\.(?P<decimals>\d)(?P<type>[f%])")

_EXACT = Context(prec=700)  # digits, enough for any float
_MOST_TYPED, _DIGITS_KEPT = 10, 4  # of a number that was typed, and of one that is shortened


def is_computed(number: float | Decimal) -> bool:
    """Whether a number has more digits than a person would type."""
    return len(Decimal(str(number)).normalize(_EXACT).as_tuple().digits) > _MOST_TYPED


@dataclass(frozen=True)
class ColumnWording:
    """How one column reads. `format` matches `NUMBER_FORMAT`, and `values` names its categories."""

    name: str | None = None
    format: str | None = None
    prefix: str = ""
    unit: str = ""
    values: Mapping[str, str] = field(default_factory=dict)

    def decimals(self, number: Decimal) -> int | None:
        """Those to which a number may be rounded, if any."""
        if self.format:
            return int(self.format[-2]) + 2 * self.format.endswith("%")
        if is_computed(number):
            return max(2, _DIGITS_KEPT - 1 - number.adjusted())
        return None

    def written(self, number: float, *, grouping: bool = False) -> str:
        """A number in this format, with as many more decimals as it takes to be exact."""
        text = show(abs(number))
        if self.format and (exact := Decimal(text)).is_finite():
            sign = "%" * self.format.endswith("%")
            exact = exact.scaleb(2 if sign else 0, _EXACT).normalize(_EXACT)
            decimals = max(int(self.format[-2]), -int(exact.as_tuple().exponent))
            text = f"{exact:{',' * self.format.startswith(',')}.{decimals}f}{sign}"
        elif grouping and "e" not in text:
            text = f"{Decimal(text):,}"
        unit = f" {show(self.unit)}" if self.unit else ""
        return f"{'-' * (number < 0)}{show(self.prefix)}{text}{unit}"


_UNNAMED = ColumnWording()


@dataclass(frozen=True)
class Wording:
    """How results read. Columns are keyed by name, and labels and categories by their `show`.

    For a `reader`, categories have quotes and computed numbers are shortened. `retyped` turns a
    column's number back into what the user's table shows, such as True for 1.
    """

    columns: Mapping[str, ColumnWording] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    reader: bool = False
    retyped: Callable[[str, float], float] | None = field(default=None, repr=False, compare=False)

    def plain(self, column: str, value: Any) -> Any:
        """A value as the user's table shows it."""
        return self.retyped(column, value) if self.retyped and isinstance(value, float) else value

    def name(self, column: str) -> str:
        """The name of a column, or of a factor."""
        return show(self.columns.get(column, _UNNAMED).name or column)

    def label(self, label: Any) -> str:
        """The name of a label, or a regressor's number to the precision of a float32."""
        if isinstance(label, float) and is_computed(label):
            return figures(label, 7)
        return show(self.labels.get(show(label), label))

    def value(self, column: str, value: Any, *, grouping: bool = False) -> str:
        """A value in a sentence. It is exact, so it may be the bound of a claim."""
        own, value = self.columns.get(column, _UNNAMED), self.plain(column, value)
        if value is None or not (self.reader or own is not _UNNAMED):
            return show(value)
        if isinstance(named := own.values.get(show(value), value), str):
            return f'"{show(named)}"'
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return own.written(value, grouping=grouping) if is_number else show(value)

    def rounded(self, column: str, value: Any, towards: float | None = None) -> Any:
        """A value with its column's decimals: the nearest, or the next `towards` a limit.

        It stays as it is if rounding would pass that limit.
        """
        if not self.reader or not isinstance(value, float):
            return value
        exact = Decimal(repr(float(self.plain(column, value))))
        decimals = exact.is_finite() and self.columns.get(column, _UNNAMED).decimals(exact)
        if decimals is None or decimals is False:
            return value
        last = Decimal(1).scaleb(-decimals)
        if towards is None:
            return float(exact.quantize(last, ROUND_HALF_UP, _EXACT))
        mode = ROUND_CEILING if towards > value else ROUND_FLOOR
        near = float(exact.quantize(last, mode, _EXACT))
        return near if min(value, towards) <= near <= max(value, towards) else value


VERBATIM = Wording()  # as results print in Python and in the terminal
FOR_READERS = Wording(reader=True)
