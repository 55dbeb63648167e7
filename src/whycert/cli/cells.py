"""A table's cells, as numbers, labels and dates. What could be read in two ways is refused."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from whycert.cli.sources import MOST_CELL_CHARACTERS, TOO_LONG, Unusable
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
_SPREADSHEET_ERROR = re.compile(
    r"#(ref!|value!|div/0!|name\?|num!|null!|spill!|calc!|field!|error!|getting_data)|err:5\d\d"
)
_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?([ T]\d\d?:\d\d[\d:.]* ?(Z|[+-][\d:]+)?)?")
# By decimal mark. In these characters, `float` takes just what `_NUMBER` does.
_PLAIN_CHARACTERS = {mark: re.compile(f"[-+0-9eE{mark or ''}]*") for mark in (None, ".", ",")}
_SWAP_MARKS = str.maketrans(",.", ".,")


def text_of(cell: Any) -> str:
    """A cell as text. A workbook or Parquet file also holds numbers, dates and missing values."""
    if type(cell) is str:
        return cell
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if is_missing(cell) else str(cell)


def usable_text(cell: Any) -> str:
    """The text of a cell whose value is needed."""
    if isinstance(cell, Unusable):
        raise InputError(cell.problem)
    if len(text := text_of(cell)) > MOST_CELL_CHARACTERS:
        raise InputError(TOO_LONG)
    return text


def loosely(text: str) -> str:
    """A name or label without what people vary: letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_value(cell: Any) -> bool:
    """Whether a cell reads as a number or a missing value, under either decimal mark."""
    plain = _plain(text_of(cell))
    return plain in _WORDS or any(_parse(plain, mark) is not None for mark in ".,")


def shown_mark(cell: Any) -> str | None:
    """The decimal mark that a cell reads under, if it reads under only one."""
    if not isinstance(cell, str) or ("." not in cell and "," not in cell) or len(cell) > 400:
        return None
    marks = [mark for mark in ".," if _parse(_plain(cell), mark) is not None]
    return marks[0] if len(marks) == 1 else None


def first_shown_mark(cells: Iterable[Any]) -> str | None:
    """The first `shown_mark` of some cells."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    joined = "".join(texts)
    if "." not in joined and "," not in joined:
        return None
    return next(filter(None, map(shown_mark, dict.fromkeys(texts))), None)


def may_show_mark(cells: Sequence[Any]) -> bool:
    """Whether any text of a column has a point or a comma."""
    if isinstance(cells, pa.Array):
        return any_matches(cells, "[.,]")
    return any(isinstance(cell, str) and ("." in cell or "," in cell) for cell in cells)


def any_matches(texts: Any, pattern: str) -> bool:
    """Whether a regular expression is found in any of an Arrow array's texts."""
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def plain_numbers(cells: Sequence[Any], mark: str | None) -> NDArray[np.float64] | None:
    """A column's numbers all at once, unless a cell needs the closer look of `reader_of`."""
    if isinstance(cells, pa.Array):
        return _plain_in_arrow(cells, mark)
    kinds = set(map(type, cells))
    with suppress(ValueError, OverflowError):
        if kinds <= {int, float, type(None)}:
            return np.array(cells, np.float64)
        if kinds == {str} and _PLAIN_CHARACTERS[mark].fullmatch("".join(cells)):
            texts = [cell.replace(",", ".") for cell in cells] if mark == "," else cells
            texts = [text or "nan" for text in texts] if "" in texts else texts
            return np.fromiter(map(float, texts), np.float64, len(texts))
    return None


def _plain_in_arrow(texts: Any, mark: str | None) -> NDArray[np.float64] | None:
    """Arrow rounds as `float` does. Of the texts that give a finite number, it takes no others."""
    if mark != "." and any_matches(texts, "[.]"):
        return None
    texts = pc.replace_substring(texts, ",", ".") if mark == "," else texts
    if pc.any(is_absent := pc.is_in(pc.ascii_lower(texts), pa.array(_MISSING))).as_py():
        texts = pc.if_else(is_absent, None, texts)
    with suppress(ValueError):
        numbers = texts.cast(pa.float64())
        if pc.all(pc.is_finite(numbers), min_count=0).as_py():
            return np.asarray(numbers.to_numpy(zero_copy_only=False))
    return None


def holds_text(feature: Feature) -> bool:
    """Whether a feature's cells are labels that are not all numbers, or are ignored."""
    if not isinstance(feature, Categorical):
        return False
    labels = feature.categories
    # A large integer is matched as text, since a float could not hold it.
    exact = (isinstance(c, float) or (isinstance(c, int) and abs(c) < 2**53) for c in labels)
    return not labels or not all(exact)


def reader_of(
    feature: Feature, mark: str | None, *, stated: bool, guessed_encoding: str | None
) -> Callable[[Any], Any]:
    """What converts a feature's cells, under a decimal mark that the user `stated` or not."""
    if isinstance(feature, Categorical) and holds_text(feature):
        return _Labels(feature, guessed_encoding).read if feature.categories else _read_ignored
    return partial(_read_number, mark=mark, stated=stated)


class _Labels:
    """Reads cells as a feature's categories, however loosely they are written."""

    def __init__(self, feature: Categorical, guessed_encoding: str | None) -> None:
        self._guess = guessed_encoding
        self._exact = {text_of(label): label for label in feature.categories}
        self._loose: dict[str, list[Any]] = {}
        self._by_value: dict[Any, list[Any]] = {}
        for text, label in self._exact.items():
            self._loose.setdefault(loosely(text), []).append(label)
            if (value := _value_of(label)) is not None:
                self._by_value.setdefault(value, []).append(label)
        self._dated = [own[0] for value, own in self._by_value.items() if isinstance(value, date)]
        self._date = next((own for own in feature.categories if isinstance(own, date)), None)

    def read(self, cell: Any) -> Any:
        """A known label, else NA for a missing value, else the cell's own value."""
        if is_missing(cell):
            return pd.NA
        if (text := usable_text(cell)) in self._exact:
            return self._exact[text]
        alike = self._loose.get(loosely(text)) or self._equal_to(cell)
        if len(alike) > 1:
            raise InputError(f"{text!r:.80} could be any of {listing(alike)}. Write it exactly.")
        if alike:
            return alike[0]
        return pd.NA if _plain(text) in _MISSING else self._unseen(cell, text.strip())

    def _equal_to(self, cell: Any) -> list[Any]:
        """The labels that are the same date or number. A spreadsheet turns 007 into 7."""
        labels = self._by_value.get(value := _value_of(cell), [])
        if isinstance(cell, str) and isinstance(value, Decimal):  # But 1.1 is not version 1.10.
            return [label for label in labels if not isinstance(label, str)]
        return labels

    def _unseen(self, cell: Any, text: str) -> Any:
        _refuse_error(text)
        if self._date is not None:
            return _read_date(cell, self._date)
        if self._dated and any(
            map(str.isdigit, text)
        ):  # It may be a known date, written otherwise.
            _moment(cell, self._dated[0])
        if isinstance(cell, date | time) and not self._dated:
            raise InputError(
                f"{text} is stored as a date or time, but the categories are "
                f"{listing(self._exact)}. Format the column as text, and enter the value again."
            )
        if self._guess and not text.isascii():
            raise InputError(
                f"{text!r:.80} is no known category, if the file is in {self._guess}. Name its "
                "encoding with --encoding."
            )
        return text.removesuffix(" 00:00:00") if isinstance(cell, date) else text


def _value_of(cell: Any) -> pd.Timestamp | Decimal | None:
    """The moment or the number that a cell or label stands for, however it is written."""
    text = text_of(cell).strip()
    if isinstance(cell, date) or _YEAR_FIRST.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return pd.Timestamp(cell if isinstance(cell, date) else text)
    elif _NUMBER.fullmatch(text):
        with suppress(ArithmeticError):
            return Decimal(text)
    return None


def _moment(cell: Any, example: object) -> pd.Timestamp:
    if not isinstance(moment := _value_of(cell), pd.Timestamp):
        raise InputError(
            f"{text_of(cell)!r:.80} is not a date with its year first. Write it like {example}."
        )
    return moment


def _read_date(cell: Any, like: date) -> date:
    """A date of the same type as a known one."""
    moment = _moment(cell, like)
    if (moment.tzinfo is None) != (getattr(like, "tzinfo", None) is None):
        raise InputError(
            f"{moment} differs from the known dates in having a time zone. Write it like {like}."
        )
    is_day = not isinstance(like, datetime) and moment == moment.normalize()
    return moment.date() if is_day else moment


def _read_ignored(cell: Any) -> Any:
    text = text_of(cell)[:MOST_CELL_CHARACTERS]
    return pd.NA if isinstance(cell, Unusable) or _plain(text) in _MISSING else text.strip()


def _refuse_error(text: str) -> None:
    if _SPREADSHEET_ERROR.fullmatch(_plain(text)):
        raise InputError(f"{text.strip()} is a spreadsheet's error. Mend the cell.")


def _read_number(cell: Any, mark: str | None, stated: bool) -> float:
    if isinstance(cell, int | float | Decimal):
        return cell if isinstance(cell, bool) else float(cell)
    plain = _plain(usable_text(cell))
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
    _refuse_error(text_of(cell))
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
