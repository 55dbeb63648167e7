"""A user's table in, a checked matrix out."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whycert.display import counted, listing, native
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain, Feature, Numeric, is_ignored
from whycert.features.tables import Table

_LARGEST_EXACT_INTEGER = 2**53
_FEW_ROWS = 32  # up to which a look at each cell costs less than a look at each column
_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64})
_UNREAD = math.inf  # which no feature takes


class CellError(InputError):
    """One cell of a table cannot be used."""

    def __init__(self, row: int, column: str, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        return f"Column {self.column!r}, row {self.row} (counting from 0): {self.problem}"


@dataclass(frozen=True, eq=False)
class Checked:
    """Rows as numbers, in the model's order: a category is its position, and NaN is missing."""

    values: NDArray[np.float64]
    labels: dict[int, NDArray[Any]]  # the cells of each feature that has unseen labels
    domain: Domain

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> "Checked":
        labels = {at: cells[rows] for at, cells in self.labels.items()}
        return Checked(self.values[rows], labels, self.domain)

    def unseen(self, row: int) -> dict[int, Any]:
        """A row's labels that the model does not know, by feature."""
        return {
            at: native(cells[row])
            for at, cells in self.labels.items()
            if _is_unseen(self.values[row, at], self.domain.features[at])
        }


def read_rows(table: Table, domain: Domain) -> Checked:
    """Check a table against what the model accepts. A long one is laid out by column."""
    positions = _find_features(table, domain)
    (values, unread), labels = _read_plain_cells(table, positions, domain), {}
    for at in unread:
        feature, position = domain.features[at], positions[at]
        cells = np.full(table.height, np.nan) if position is None else table.column(position)
        cells = _as_timestamps(cells) if _holds_timestamps(feature) else cells
        values[:, at] = read_column(cells, feature)
        if np.any(_is_unseen(values[:, at], feature)):
            labels[at] = cells
    return Checked(values, labels, domain)


def _read_plain_cells(
    table: Table, positions: Sequence[int | None], domain: Domain
) -> tuple[NDArray[np.float64], Sequence[int]]:
    """The codes of a few rows, and the features that are left for `read_column` to judge."""
    places = sorted(at for at in positions if at is not None)
    if table.lines is not None and places and 0 < table.height <= _FEW_ROWS:
        if len(places) < table.width:  # The other columns may hold what Python cannot.
            ranks = {at: rank for rank, at in enumerate(places)}
            positions = [None if at is None else ranks[at] for at in positions]
        with suppress(OverflowError, ValueError):  # A date beyond the year 9999, say.
            pairs = list(zip(positions, domain.features, strict=True))
            codes = [
                [_UNREAD if at is None else _plain_code(line[at], own) for at, own in pairs]
                for line in table.lines(places)
            ]
            values = np.array(codes, np.float64)
            if not any(_UNREAD in line for line in codes):
                return values, ()
            return values, (values == _UNREAD).any(axis=0).nonzero()[0].tolist()
    return np.empty((table.height, len(positions)), order="F"), range(len(positions))


def _plain_code(cell: Any, feature: Feature) -> float:
    """The code of a known label, or of an ordinary number that the feature takes."""
    kind = type(cell)
    if isinstance(feature, Categorical):
        is_plain = kind is str or kind in _PLAIN_NUMBERS
        return feature.codes.get(cell, _UNREAD) if is_plain else _UNREAD
    if kind not in _PLAIN_NUMBERS or abs(code := float(cell)) >= _LARGEST_EXACT_INTEGER:
        return _UNREAD
    return code if feature.holds(code) else _UNREAD


def as_label(cell: Any) -> Any:
    """A cell as a category: a Python value, and a Timestamp for NumPy's dates."""
    return pd.Timestamp(cell) if isinstance(cell, np.datetime64) else native(cell)


def _holds_timestamps(feature: Feature) -> bool:
    return isinstance(feature, Categorical) and any(
        isinstance(label, pd.Timestamp) for label in feature.categories[:1]
    )


def _as_timestamps(cells: NDArray[Any]) -> NDArray[Any]:
    """The cells with each date as a Timestamp. Polars and NumPy have types of their own."""
    own = (pd.Timestamp(c) if isinstance(c, date | np.datetime64) else c for c in cells)
    return np.fromiter(own, object, len(cells))


def _is_unseen(codes: Any, feature: Feature) -> Any:
    return isinstance(feature, Categorical) and codes == len(feature.categories)


def boolean_columns(table: Table, domain: Domain) -> list[bool]:
    """For each feature, whether its column holds booleans and nothing else but missing values."""

    def is_boolean(cells: NDArray[Any]) -> bool:
        if cells.dtype.kind != "O":
            return cells.dtype.kind == "b"
        are_boolean = (type(cell) in (bool, np.bool_) for cell in cells if not is_missing(cell))
        return next(are_boolean, False) and all(are_boolean)

    positions = _find_features(table, domain)
    return [at is not None and is_boolean(table.column(at)) for at in positions]


def category_orders(table: Table, domain: Domain) -> dict[int, tuple[Any, ...]]:
    """By feature, the labels of a column whose dtype puts them in order."""
    given, positions = table.orders(), _find_features(table, domain)
    return {feature: given[at] for feature, at in enumerate(positions) if at in given}


def _find_features(table: Table, domain: Domain) -> Sequence[int | None]:
    """Where each feature's column is. A table with names may lack those that the model ignores."""
    if table.names in (None, domain.names) and table.width == len(domain.names):
        return range(table.width)
    given = set(table.names or domain.names)
    needed = [f.name for f in domain.features if f.name in given or not is_ignored(f)]
    positions = dict(zip(needed, match_columns(table, needed), strict=True))
    return [positions.get(name) for name in domain.names]


def match_columns(table: Table, names: Sequence[str]) -> list[int]:
    """Where each of the model's columns is: by name, or by position in a table without names."""
    if table.names is None:
        if table.width != len(names):
            raise InputError(
                f"The model takes {counted(len(names), 'feature')}, but got "
                f"{counted(table.width, 'column')}. Pass these, in order: {listing(names)}."
            )
        return list(range(table.width))
    positions = {name: position for position, name in enumerate(table.names)}
    if absent := [name for name in names if name not in positions]:
        unknown = [name for name in table.names if name not in names]
        raise InputError(
            f"These columns are missing: {listing(absent)}. Add them"
            + (f", or rename them if they are among {listing(unknown)}." if unknown else ".")
        )
    return [positions[name] for name in names]


def respelled(names: Sequence[str], given: Sequence[str] | None) -> tuple[str, ...]:
    """The names as a table spells them, for a library that turns spaces into underscores."""
    if given is None or given == names:
        return tuple(names)
    spellings = {name.replace(" ", "_"): name for name in given}
    own = set(given)
    return tuple(n if n in own else spellings.get(n.replace(" ", "_"), n) for n in names)


def read_column(cells: NDArray[Any], feature: Feature) -> NDArray[np.float64]:
    """Check one feature's cells."""
    if isinstance(feature, Categorical):
        codes = _read_categories(cells, feature)
    else:
        codes = _read_numbers(cells, feature)
    if not feature.missing and (is_missing := np.isnan(codes)).any():
        problem = "the value is missing, and the model accepts no missing values here. Fill it in."
        raise CellError(int(is_missing.argmax()), feature.name, problem)
    return codes


def _read_categories(cells: NDArray[Any], feature: Categorical) -> NDArray[np.float64]:
    places, codes = feature.codes, np.full(len(cells), np.nan)
    with suppress(TypeError):  # A cell has no hash, so the loop below looks at each.
        plain = cells.tolist() if cells.dtype.kind in "biufO" else cells
        codes = np.fromiter(map(places.get, plain, repeat(math.nan)), np.float64, len(cells))
    for row in np.flatnonzero(np.isnan(codes)).tolist():
        cell = cells[row]
        if places and isinstance(cell, Hashable) and cell in places:
            codes[row] = places[cell]
        elif not is_missing(cell):
            if places and not may_be_unseen(native(cell), feature):
                known = listing(feature.categories)
                problem = f"the model takes no category {native(cell)!r:.80}. Use one of {known}."
                raise CellError(row, feature.name, problem)
            codes[row] = len(places)
    return codes


def may_be_unseen(label: Any, feature: Categorical) -> bool:
    """Whether the model treats a label that it does not know as it treats the made-up one."""
    if isinstance(label, np.timedelta64) or (type(label) is int and label.bit_length() > 1023):
        return False  # Both count as Real, but float() can fail on them.
    if isinstance(feature.unseen, int):  # Libraries cut a fraction down to a known code.
        return isinstance(label, Real) and float(label) % 1 == 0 and abs(float(label)) < 2**53
    if isinstance(feature.unseen, float):
        return isinstance(label, Real) and math.isfinite(label)
    if isinstance(feature.unseen, date):  # Text that spells a known date would pass for a new one.
        aware = {getattr(own, "tzinfo", None) is not None for own in (label, feature.unseen)}
        return type(label) is type(feature.unseen) and len(aware) == 1
    return feature.unseen is not None and isinstance(label, str)


def _read_numbers(cells: NDArray[Any], feature: Numeric) -> NDArray[np.float64]:
    if cells.dtype.kind in "biuf":
        numbers = cells.astype(np.float64)
    else:
        numbers = np.array([_number(cell, row, feature) for row, cell in enumerate(cells)])
    if (outside := (numbers < feature.low) | (numbers > feature.high)).any():
        row = int(outside.argmax())
        # A logarithm's least number is the next float above a round one, such as 0.
        is_floor = numbers[row] < feature.low and feature.low > -1e3
        kind = "too small for the model" if is_floor else "too large for the model"
        kind = "infinite" if math.isinf(numbers[row]) else kind
        start = f"{0 if abs(feature.low) < 1e-37 else feature.low:.3g}"
        is_open = is_floor and float(start) < feature.low
        raise CellError(
            row,
            feature.name,
            f"{numbers[row]} is {kind}. Use a finite number "
            + (f"above {start} and up" if is_open else f"from {start}")
            + f" to {feature.high:.3g}"
            + (", or leave the value missing." if feature.missing else "."),
        )
    if feature.whole and (broken := numbers % 1 > 0).any():
        row = int(broken.argmax())
        problem = f"{numbers[row]} is not whole, and this column reaches the model as integers."
        raise CellError(row, feature.name, problem + " Round it, or pass data with floats here.")
    if (unsure := _rounds_twice(cells, numbers)).any():
        row = int(unsure.argmax())
        raise CellError(
            row,
            feature.name,
            f"the model rounds {cells[row]} differently in this dtype and in float64. "
            "Convert the column to float64, both here and where the model is called.",
        )
    return numbers


def _rounds_twice(cells: NDArray[Any], numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the rare huge integers and long doubles that float64 moves to another float32."""
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
        direct = cells.astype(np.float32) if cells.dtype.kind in "iuf" else single.copy()
        if cells.dtype.kind == "O":
            for row in np.flatnonzero(np.abs(numbers) >= _LARGEST_EXACT_INTEGER).tolist():
                direct[row] = np.asarray(cells[row]).astype(np.float32)
    return np.asarray((direct != single) & ~np.isnan(single))


def _number(cell: Any, row: int, feature: Numeric) -> float:
    if is_missing(cell):
        return math.nan
    if not isinstance(cell, Real | Decimal | np.bool_) or isinstance(cell, np.timedelta64):
        kind = "text" if isinstance(cell, str | bytes) else f"a {type(cell).__name__}"
        raise CellError(
            row,
            feature.name,
            f"{native(cell)!r:.80} is {kind}, but the model takes a number. "
            "Convert the column to numbers as it was for training.",
        )
    try:
        return float(cell)
    except OverflowError:
        return math.inf


def is_missing(cell: Any) -> bool:
    """Whether a cell is None, NaN, or pandas' NA or NaT."""
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return True
    return isinstance(cell, float | np.floating) and math.isnan(cell)
