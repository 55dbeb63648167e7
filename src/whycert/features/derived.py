"""Columns that follow from others, such as a ratio or a logarithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.display import listing, show
from whycert.errors import InputError
from whycert.features.domain import Domain, Numeric
from whycert.features.formulas import MOST_DEPTH, Floats, Formula, parse_formula

# A stored value may differ from its formula's by this share, as float32 or six digits do.
_TOLERANCE = 1e-5
_MOST_PARTS = 10_000  # of a formula, once those of the columns that it reads are written out


@dataclass(frozen=True)
class Derived:
    """The column at position `at`. Its `formula` reads only columns that are not derived."""

    at: int
    text: str
    formula: Formula
    feature: Numeric

    def values(self, columns: Any) -> Floats:
        """Its values as the column holds them, or NaN where it can hold none."""
        values, feature = self.rounded(self.formula.at(columns)), self.feature
        fits = (feature.low <= values) & (values <= feature.high)
        return np.where(fits & ~(feature.whole & (np.floor(values) < values)), values, np.nan)

    def rounded(self, values: Floats) -> Floats:
        """Values at the column's precision."""
        with np.errstate(over="ignore"):
            return values.astype(f"float{self.feature.bits}").astype(np.float64)

    def disagrees(self, rows: Floats) -> NDArray[np.bool_]:
        """For each checked row, whether its value is not the formula's, where that has one."""
        expected, own = self.values(rows.T), rows[:, self.at]
        share = max(_TOLERANCE, 2 * float(np.finfo(f"float{self.feature.bits}").eps))
        differs = ~np.isclose(own, expected, rtol=share, atol=1e-12)
        return np.asarray(differs & ~np.isnan(expected))

    def mismatch(self, row: Floats) -> str:
        """The two values for a row that `disagrees`."""
        own = show(self.feature.decode(row.item(self.at)))
        return f"it is {own}, but {self.text!r} gives {self.values(row).item():.8g}"


def read_derived(given: Any, domain: Domain) -> tuple[Derived, ...]:
    """The columns of the option `derived`."""
    if given is None:
        return ()
    if not hasattr(given, "items"):
        raise InputError(f"derived must map each column's name to a formula; got {given!r:.80}.")
    numbers = {f.name: (at, f) for at, f in enumerate(domain.features) if isinstance(f, Numeric)}
    texts = {domain.name_of(name): text for name, text in given.items()}
    if unknown := [name for name in texts if name not in numbers]:
        raise InputError(
            f"derived names {listing(unknown)}, but the numbers that the model reads are "
            f"{listing(numbers, most=30)}."
        )
    formulas = {
        numbers[name][0]: parse_formula(f"The formula of {name!r}", text, domain)
        for name, text in texts.items()
    }
    _write_out(formulas, domain.names)
    return tuple(
        Derived(at, texts[name], formulas[at], feature)
        for name, (at, feature) in numbers.items()
        if name in texts
    )


def check_against(derived: Sequence[Derived], data: Floats) -> None:
    """Refuse a formula that does not give its column of the checked training rows."""
    for column in derived:
        _check(column, data)


def recomputed(derived: Sequence[Derived], old: Floats, new: Floats) -> Floats:
    """A changed row or rows, in which each derived column follows its sources if they changed.

    A column with a missing source keeps its value. One whose formula has none becomes NaN.
    """
    new = new.copy()
    for column in derived:
        sources = column.formula.columns
        before, after = old[..., sources], new[..., sources]
        follows = (before != after).any(axis=-1) & ~np.isnan(before).any(axis=-1)
        new[..., column.at] = np.where(follows, column.values(new.T), old[..., column.at])
    return new


def _write_out(formulas: dict[int, Formula], names: Sequence[str]) -> None:
    """Put each derived column's formula in place of its name, in the others."""
    try:
        order = list(TopologicalSorter({a: f.columns for a, f in formulas.items()}).static_order())
    except CycleError as error:
        loop = " -> ".join(show(names[at]) for at in error.args[1])
        raise InputError(f"The formulas of derived form a loop: {loop}. Drop one.") from None
    for at in filter(formulas.__contains__, order):
        formulas[at] = formulas[at].substituted(formulas)
        if not formulas[at].columns:
            raise InputError(f"The formula of {names[at]!r} reads no column. Leave it out.")
        if formulas[at].size > _MOST_PARTS or formulas[at].depth > MOST_DEPTH:
            raise InputError(
                f"The formula of {names[at]!r}, with those that it reads written out, has over "
                f"{_MOST_PARTS:,} parts or nests over {MOST_DEPTH} operations. Shorten it."
            )


def _check(column: Derived, data: Floats) -> None:
    name = column.feature.name
    if (wrong := column.disagrees(data)).any():
        raise InputError(
            f"The formula of {name!r} disagrees with {wrong.sum():,} of the rows of data. In the "
            f"first, {column.mismatch(data[wrong.argmax()])}. Correct the formula; if the column "
            "is rounded, say so, as in round(a / b, 2)."
        )
    if np.isnan(column.values(data.T)).all():
        raise InputError(f"The formula of {name!r} has no value for any row of data. Correct it.")
