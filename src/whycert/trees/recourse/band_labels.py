"""The order of categories that are plainly bands of a quantity, such as "100 to 500"."""

import re
from collections.abc import Sequence
from typing import Any

# A number that is no part of a code such as "A11".
_NUMBER = re.compile(r"(?<![\w.,])(-?)[$€£]?((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)(?:([km])\b)?")
_BELOW = re.compile(r"[<≤]|\b(below|under|less|fewer|up to|at most)\b")
_ABOVE = re.compile(r"[>≥+]|\b(above|over|more|at least)\b")
_MULTIPLES = {"": 1.0, "k": 1e3, "m": 1e6}
_DAYS = {"day": 1.0, "week": 7.0, "month": 365 / 12, "year": 365.0}
_PERIOD = re.compile(rf"\b({'|'.join(_DAYS)})s?\b")


def band_ranks(labels: Sequence[Any]) -> dict[int, int]:
    """By position, the rank of each label that is a band. Empty, unless most of them are.

    Bare numbers may be codes, so one label at least must be a range, or be open at one end.
    """
    bands = {at: band for at, label in enumerate(labels) if (band := _band(str(label).lower()))}
    is_plain = any(low != high or side for low, side, high in bands.values())
    if not is_plain or 2 * len(bands) <= len(labels) or len(set(bands.values())) < len(bands):
        return {}
    return {at: rank for rank, at in enumerate(sorted(bands, key=bands.__getitem__))}


def _band(label: str) -> tuple[float, int, float] | None:
    """Its first number; -1 or 1 if it lies below or above that; and its last number."""
    found = list(_NUMBER.finditer(label))
    if not 1 <= len(found) <= 2:
        return None
    numbers = []
    for each in found:
        sign, digits, multiple = each.groups("")
        period = _PERIOD.search(label, each.end())
        size = (
            float(digits.replace(",", ""))
            * _MULTIPLES[multiple]
            * (_DAYS[period[1]] if period else 1)
        )
        numbers.append(-size if sign else size)
    side = bool(_ABOVE.search(label)) - bool(_BELOW.search(label))
    return min(numbers), side if len(numbers) == 1 else 0, max(numbers)
