"""Arrays, frames, Series and dicts, seen in one way: as columns with or without names."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_like_dataframe, is_pandas_like_series
from numpy.typing import NDArray

from whycert.display import listing
from whycert.errors import InputError


@dataclass(frozen=True)
class Table:
    """A user's table, unchecked. Columns are fetched on demand, so extra ones cost nothing."""

    names: tuple[str, ...] | None
    height: int
    width: int
    column: Callable[[int], NDArray[Any]]
    ordered: bool = True  # False for dicts, whose order of keys says nothing


def as_table(rows: Any) -> Table:
    """View a frame, a 2-D array, or a list of rows or of dicts as a table."""
    if is_pandas_like_dataframe(rows):
        # Not through narwhals, which needs unique names and would turn large integers to floats.
        return Table(
            _names(list(rows.columns)),
            len(rows),
            rows.shape[1],
            lambda at: rows.iloc[:, at].to_numpy(),
        )
    if is_into_dataframe(rows):
        return _from_frame(rows)
    if _is_dicts(rows):
        return _from_dicts(rows)
    array = _as_array(rows)
    if array.ndim != 2:
        raise InputError(
            f"Expected a table, but got {_shape_of(rows, array)}. Pass a frame, a 2-D array "
            "or a list of equally long rows; put a single row in a list."
        )
    return _from_array(array, None)


def as_one_row(row: Any) -> Table:
    """View a 1-D array, list, dict, Series or one-row table as a table of one row."""
    if isinstance(row, Mapping):
        return _from_dicts([row])
    if is_pandas_like_series(row):
        return _from_array(row.to_numpy()[None, :], _names(list(row.index)))
    if not (is_into_dataframe(row) or _is_dicts(row)):
        array = _as_array(row)
        if array.ndim not in (1, 2):
            raise InputError(
                f"Expected one row, but got {_shape_of(row, array)}. "
                "Pass a 1-D array, a dict, a Series or a one-row frame."
            )
        row = np.atleast_2d(array)
    table = as_table(row)
    if table.height != 1:
        raise InputError(
            f"Expected one row, but got {table.height:,}. For a table, call reasons() instead."
        )
    return table


def _is_dicts(rows: Any) -> bool:
    is_list = isinstance(rows, list | tuple) and len(rows) > 0
    return is_list and all(isinstance(row, Mapping) for row in rows)


def _from_array(array: NDArray[Any], names: tuple[str, ...] | None) -> Table:
    return Table(names, array.shape[0], array.shape[1], lambda at: array[:, at])


def _from_frame(native: Any) -> Table:
    names = _names(native.column_names if hasattr(native, "column_names") else native.columns)
    frame = nw.from_native(native, eager_only=True)

    def column(at: int) -> NDArray[Any]:
        series = frame[:, at]
        if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
            return np.asarray(series.to_numpy())
        return np.fromiter(series.to_list(), dtype=object)

    return Table(names, len(frame), len(frame.columns), column)


def _from_dicts(rows: Sequence[Mapping[Any, Any]]) -> Table:
    keys = list(rows[0])
    for position, row in enumerate(rows):
        if odd := row.keys() ^ rows[0].keys():
            raise InputError(
                f"Rows 0 and {position} differ in the keys {listing(odd)}. "
                "Give every row the same keys, with None for a missing value."
            )
    return Table(
        tuple(str(key) for key in keys),
        len(rows),
        len(keys),
        lambda at: np.fromiter((row[keys[at]] for row in rows), dtype=object),
        ordered=False,
    )


def _as_array(rows: Any) -> NDArray[Any]:
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(rows):
        return np.asarray(rows.toarray())
    # Lists become objects, so that one stray word does not turn every number into text.
    return np.asarray(rows, dtype=object if isinstance(rows, list | tuple) else None)


def _names(labels: Sequence[Any]) -> tuple[str, ...] | None:
    """The column names, or None for the numbered columns of a frame made from an array."""
    if not any(isinstance(label, str) for label in labels):
        return None
    names = tuple(str(label) for label in labels)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"These column names are repeated: {listing(repeated)}. Drop or rename the copies."
        )
    return names


def _shape_of(rows: Any, array: NDArray[Any]) -> str:
    return f"an array of shape {array.shape}" if array.ndim else f"a {type(rows).__name__}"
