"""A table's cells, as numbers and labels. A comma or point is never guessed at."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import pandas as pd

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Categorical, Feature
from whycert.features.rows import is_missing

_MISSING = ["", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"]
_WORDS = dict.fromkeys(_MISSING, math.nan) | {"true": True, "false": False}
_NUMBER = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)")
_GROUPED = re.compile(
    r"[+-]?[1-9][0-9]{0,2}([, '\xa0\u202f\u2019])[0-9]{3}(\1[0-9]{3})*(\.[0-9]+)?"
)
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SWAP_MARKS = str.maketrans(",.", ".,")


def text_of(cell: Any) -> str:
    """A cell as text. A workbook or Parquet file also holds numbers, dates and gaps."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if is_missing(cell) else str(cell)


def loosely(text: str) -> str:
    """A name or label without what people vary: letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_value(cell: Any) -> bool:
    """Whether a cell reads as a number or a gap, under either decimal mark."""
    plain = _plain(text_of(cell))
    return plain in _WORDS or any(_parse(plain, mark) is not None for mark in ".,")


def shown_mark(cell: Any) -> str | None:
    """The decimal mark that a cell reads under, if it reads under only one."""
    if not isinstance(cell, str) or ("." not in cell and "," not in cell):
        return None
    marks = [mark for mark in ".," if _parse(_plain(cell), mark) is not None]
    return marks[0] if len(marks) == 1 else None


def holds_text(feature: Feature) -> bool:
    """Whether a feature's cells are labels that are not all numbers, or are ignored."""
    if not isinstance(feature, Categorical):
        return False
    return not feature.categories or not all(isinstance(c, int | float) for c in feature.categories)


def reader_of(
    feature: Feature, mark: str | None, *, stated: bool, guessed_encoding: str | None
) -> Callable[[Any], Any]:
    """What converts a feature's cells, under a decimal mark that the user `stated` or not."""
    if isinstance(feature, Categorical) and holds_text(feature):
        return _Labels(feature, guessed_encoding).read
    return partial(_read_number, mark=mark, stated=stated)


class _Labels:
    """Reads cells as a feature's categories, however loosely they are written."""

    def __init__(self, feature: Categorical, guessed_encoding: str | None) -> None:
        self._guess = guessed_encoding if feature.categories else None
        self._exact = {text_of(label): label for label in feature.categories}
        self._loose: dict[str, list[Any]] = {}
        for text, label in self._exact.items():
            self._loose.setdefault(loosely(text), []).append(label)

    def read(self, cell: Any) -> Any:
        """A known label, else NA for a gap, else the cell's own text."""
        text = text_of(cell)
        if is_missing(cell) or text in self._exact:
            return pd.NA if is_missing(cell) else self._exact[text]
        if len(alike := self._loose.get(loosely(text), [])) > 1:
            raise InputError(f"{text!r:.80} could be any of {listing(alike)}. Write it exactly.")
        if not alike and self._guess and not text.isascii():
            raise InputError(
                f"{text!r:.80} is no known category, if the file is in {self._guess}. Name its "
                "encoding with --encoding."
            )
        return alike[0] if alike else pd.NA if _plain(text) in _MISSING else text.strip()


def _read_number(cell: Any, mark: str | None, stated: bool) -> float:
    if isinstance(cell, str) and cell.isascii() and cell.isdigit():  # most cells, and quickly
        return float(cell)
    if isinstance(cell, int | float | Decimal):
        return cell if isinstance(cell, bool) else float(cell)
    plain = _plain(text_of(cell))
    if plain in _WORDS:
        return _WORDS[plain]
    # Other rows may show that its mark is the decimal one, but never make it a thousands mark.
    if not stated and _MAY_BE_THOUSANDS.fullmatch(plain) and (mark is None or mark not in plain):
        raise InputError(
            f"{cell!r} could hold thousands or decimals. Name the file's decimal mark: "
            "--decimal point, or --decimal comma."
        )
    if (number := _parse(plain, mark or ".")) is not None:
        return number
    if plain.startswith("="):
        raise InputError(
            f"{cell!r:.80} is a formula with no saved value. Open the file in a spreadsheet "
            "program, and save it again."
        )
    raise InputError(
        f"{text_of(cell)!r:.80} is not a plain number. Write it like 1234{mark or '.'}5, with no "
        "unit, or leave the cell empty if the value is missing."
    )


def _plain(text: str) -> str:
    return text.strip().casefold().replace("\N{MINUS SIGN}", "-")


def _parse(plain: str, mark: str) -> float | None:
    plain = plain.translate(_SWAP_MARKS) if mark == "," else plain
    if grouped := _GROUPED.fullmatch(plain):
        plain = plain.replace(grouped[1], "")
    return float(plain) if _NUMBER.fullmatch(plain) else None
