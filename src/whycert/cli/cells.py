"""The text of a table's cells, as numbers and labels. A comma or point is never guessed at."""

import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Categorical, Feature

_MISSING = ["", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"]
_WORDS = dict.fromkeys(_MISSING, math.nan) | {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SWAP_MARKS = str.maketrans(",.", ".,")


def is_value(cell: str) -> bool:
    """Whether a cell reads as a number or a gap, under either decimal mark."""
    plain = cell.strip().casefold().replace(",", ".")
    return plain in _WORDS or bool(_NUMBER.fullmatch(plain))


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The table's decimal mark, or None if a file split by semicolons does not show it."""
    for cell in cells:
        marked = "." in cell or "," in cell
        if marked and is_value(cell) and not _MAY_BE_THOUSANDS.fullmatch(cell.strip()):
            return "." if "." in cell else ","
    return None if delimiter == ";" else "."


def holds_text(feature: Feature) -> bool:
    """Whether a feature's cells are labels that are not all numbers, or are ignored."""
    if not isinstance(feature, Categorical):
        return False
    return not feature.categories or not all(isinstance(c, int | float) for c in feature.categories)


class Labels:
    """Reads cells as a feature's categories, whatever their letter case and outer spaces."""

    def __init__(self, feature: Categorical) -> None:
        self._exact = {str(label): label for label in feature.categories}
        self._loose: dict[str, list[Any]] = {}
        for text, label in self._exact.items():
            self._loose.setdefault(text.strip().casefold(), []).append(label)

    def read(self, cell: str) -> Any:
        """A known label, else NA for a gap, else the cell's own text."""
        plain = cell.strip().casefold()
        if cell in self._exact:
            return self._exact[cell]
        if len(alike := self._loose.get(plain, [])) > 1:
            raise InputError(f"{cell!r:.80} could be any of {listing(alike)}. Write it exactly.")
        return alike[0] if alike else pd.NA if plain in _MISSING else cell.strip()


def read_number(cell: str, mark: str | None) -> float:
    """A cell's number, with NaN for missing."""
    plain = cell.strip().casefold()
    if plain in _WORDS:
        return _WORDS[plain]
    if mark is None and _MAY_BE_THOUSANDS.fullmatch(plain):
        raise InputError(
            f"{cell!r} could hold thousands or decimals. Save the file with commas between "
            "its cells, decimal points, and no thousands marks."
        )
    plain = plain.translate(_SWAP_MARKS) if mark == "," else plain
    if not _NUMBER.fullmatch(plain):
        raise InputError(
            f"{cell!r:.80} is not a plain number. Write it like 1234{mark or '.'}5, with no unit "
            "or thousands mark, or leave the cell empty if the value is missing."
        )
    return float(plain)
