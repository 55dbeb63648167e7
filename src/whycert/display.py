"""Users' names and values as text, HTML and JSON. Text always stays text."""

import html
import math
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

_DIRECTION_OVERRIDES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _steers(char) else char for char in text)


def _steers(char: str) -> bool:
    return (
        unicodedata.category(char) in {"Cc", "Cs", "Zl", "Zp"}
        or unicodedata.bidirectional(char) in _DIRECTION_OVERRIDES
    )


def show(value: object) -> str:
    """A name, label or cell as a person reads it. Numbers are never rounded."""
    if value is None:
        return "missing"
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return printable(str(value))


def figures(number: float, count: int) -> str:
    """A number rounded to so many significant figures: 12300, and not 1.23e+04."""
    return show(float(f"{number:.{count}g}"))


def ordinal(position: int) -> str:
    """A position from 0 as "1st" or "12th", which reads alike however the reader counts."""
    ending = {1: "st", 2: "nd", 3: "rd"}.get((number := position + 1) % 10, "th")
    return f"{number:,}{'th' if 11 <= number % 100 <= 13 else ending}"


def listing(values: Iterable[object], *, most: int = 8) -> str:
    """Quote the first few values, for an error message."""
    quoted = [repr(native(value)) for value in values]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(number: int, noun: str) -> str:
    """A number with its noun: '1 row', '2 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float, *, down: bool = False) -> str:
    """A share in whole percent, rounded `down` or to the nearest. Only all is 100%, and none 0%."""
    whole = math.floor(100 * share + (1e-9 if down else 0.5))
    if 0 < share < 1 and whole in (0, 100):
        return "under 1%" if whole == 0 else "over 99%"
    return f"{whole}%"


def native(value: Any) -> Any:
    """A NumPy number or string as the equal Python value; anything else unchanged."""
    numpy = sys.modules.get("numpy")  # `whycert --help` does not wait for its import.
    is_plain = numpy and isinstance(value, numpy.generic) and value.dtype.kind in "biufU"
    return value.item() if is_plain else value


def json_value(value: object) -> str | float | None:
    """A label or cell as JSON holds it. Whatever JSON lacks becomes text."""
    value = native(value)
    is_number = isinstance(value, float) and math.isfinite(value)
    return value if is_number or isinstance(value, str | int | None) else str(value)


def html_card(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()
) -> str:
    """A titled table with notes under it, for notebooks. Every piece is escaped."""

    def tagged(tag: str, texts: Iterable[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
    table = f"<table><thead><tr>{tagged('th', header)}</tr></thead><tbody>{body}</tbody></table>"
    # The classes stop Jupyter from reading the text between two dollar signs as a formula.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}{tagged('p', [title])}{table if body else ''}{tagged('p', notes)}</div>"
