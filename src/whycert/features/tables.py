"""Arrays, frames, Series and dicts, seen in one way: as columns with or without names.

Whatever carries names is read with them or refused, and never read by position in silence.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_like_dataframe, is_pandas_like_series
from numpy.typing import NDArray

from whycert.display import listing
from whycert.errors import InputError

_OBJECT = np.dtype(object)
_BARE = (np.ndarray, list, tuple)  # the types that carry no labels
_SMALL_DTYPES = ("float16", "float32", "int8", "int16", "uint8", "uint16")
_TABLES = "a pandas, Polars or Arrow table, a 2-D array, or a list of equally long rows"

Places = Sequence[int]  # of columns, in rising order


@dataclass(frozen=True)
class Table:
    """A user's table, unchecked. Columns are fetched on demand, so extra ones cost nothing."""

    names: tuple[str, ...] | None
    height: int
    width: int
    column: Callable[[int], NDArray[Any]]
    lines: Callable[[Places], Iterable[Sequence[Any]]] | None = None  # quick for a few rows
    ordered: bool = True  # False for dicts, whose order of keys says nothing
    index: Iterable[Any] | None = None  # the rows' labels, in pandas
    dtypes: Callable[[], Sequence[np.dtype[Any]]] = tuple  # where the table has NumPy's
    categories: Callable[[], dict[int, tuple[Any, ...]]] = dict  # of columns with category dtype
    orders: Callable[[], dict[int, tuple[Any, ...]]] = dict  # of those whose dtype is ordered
    typed: bool = False  # it has a form of its own, as a dict or a text file has not
    one_dtype: bool = False  # as a Series has: its columns may have been cast to their common one
    numbered: bool = False  # it has no `names`, but its columns are labelled 0, 1, ...
    native: Any = None  # the user's own object, if a model could be given it
    library: str = "pandas"  # of a frame
    has_sparse_columns: Callable[[], bool] = bool
    is_array: bool = False
    sparse: bool = False
    stores_zeros: bool = False  # although it is sparse
    is_lone_row: bool = False  # of a call that gives one result, and no table of them

    @property
    def row_labels(self) -> tuple[Any, ...]:
        """A pandas table's index, or else 0, 1, ..."""
        return tuple(range(self.height) if self.index is None else self.index)

    def excerpt(self, count: int, columns: Sequence[str]) -> Any:
        """A copy of the user's own object's first rows, with just these columns if it has names."""
        if isinstance(self.native, list | tuple):
            whole = np.asarray(self.native)  # For a model, a float in any row makes floats of all.
            own = whole if whole.dtype.kind in "iuf" else np.asarray(self.native, object)
            return own[:count].tolist()
        if self.is_array:
            return (self.native.tocsr() if self.sparse else self.native)[:count].copy()
        places = {name: at for at, name in enumerate(self.names or columns)}
        taken = [places[name] for name in columns if name in places]
        if is_pandas_like_dataframe(self.native):
            return self.native.iloc[:count, taken].copy()
        return nw.from_native(self.native, eager_only=True)[:count, taken].clone().to_native()


def as_table(rows: Any) -> Table:
    """View a frame, a 2-D or structured array, or a list of rows, as a table."""
    if isinstance(rows, Table):
        return rows
    if _is_frame(rows):
        return _from_pandas(rows) if is_pandas_like_dataframe(rows) else _from_frame(rows)
    if isinstance(rows, list | tuple) and any(_labels(row) is not None for row in rows):
        return _from_labelled_rows(rows, _labels(rows[0]) or [])
    array = _as_array(rows)
    if (fields := array.dtype.names) and array.ndim == 1:
        return Table(fields, len(array), len(fields), lambda at: array[fields[at]])
    if array.ndim != 2:
        raise InputError(
            f"Expected a table, but got {_shape_of(rows, array)}. Pass {_TABLES}; "
            "put a single row in a list."
        )
    (height, width), sparse = array.shape, _is_sparse(rows)

    def lines(places: Places) -> Any:
        return (array if len(places) == width else array[:, places]).tolist()

    return Table(
        None,
        height,
        width,
        lambda at: array[:, at],
        lines if array.dtype.kind in "biufO" else None,  # Dates would become numbers.
        dtypes=lambda: [array.dtype] * width,
        native=rows if sparse or isinstance(rows, _BARE) else None,
        typed=True,
        is_array=True,
        sparse=sparse,
        stores_zeros=sparse and rows.nnz > np.count_nonzero(array),
    )


def as_one_row(row: Any) -> Table:
    """View a 1-D array, list, dict, Series, named tuple or one-row table as a table of one row."""
    if (labels := _labels(row)) is not None:
        return _from_labelled_rows([row], labels)
    first = row[0] if isinstance(row, list | tuple) and row else None
    if _is_sparse(row):
        row = row.reshape(1, -1) if row.ndim == 1 else row
    elif not _is_frame(row) and _labels(first) is None:
        array = _as_array(row)
        if array.ndim not in (1, 2):
            raise InputError(
                f"Expected one row, but got {_shape_of(row, array)}. "
                "Pass a 1-D array, a dict, a Series or a one-row frame."
            )
        if isinstance(row, list | tuple):
            row = [row] if array.ndim == 1 else row
        else:
            row = array if array.dtype.names else np.atleast_2d(array)
    table = as_table(row)
    if table.height != 1:
        raise InputError(
            f"Expected one row, but got {table.height:,}. For a table, call reasons() instead."
        )
    return table


def _from_pandas(frame: Any) -> Table:
    # Not through narwhals, which cannot look at a frame with repeated names.
    names, (height, width) = _names(frame.columns.tolist()), frame.shape

    def column(at: int) -> NDArray[Any]:
        series = frame.iloc[:, at]
        nullable = not isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu"
        inexact = nullable and series.hasnans  # as floats, which is the default
        return np.asarray(series.to_numpy(dtype=object if inexact else None))

    def lines(places: Places) -> Any:
        own = frame if len(places) == width else frame.take(places, axis=1)
        return own.to_numpy(dtype=object).tolist()

    def pandas_kinds() -> dict[int, Any]:
        """The dtypes that are not NumPy's, whose names are slow to work out."""
        kinds = enumerate(frame.dtypes.tolist())
        return {at: kind for at, kind in kinds if not isinstance(kind, np.dtype)}

    def categories() -> dict[int, tuple[Any, ...]]:
        kinds = pandas_kinds().items()
        return {at: tuple(own.categories.tolist()) for at, own in kinds if own.name == "category"}

    def orders() -> dict[int, tuple[Any, ...]]:
        return {at: own for at, own in categories().items() if frame.dtypes.iloc[at].ordered}

    return Table(
        names,
        height,
        width,
        column,
        lines,
        index=frame.index,
        dtypes=lambda: [kind if isinstance(kind, np.dtype) else _OBJECT for kind in frame.dtypes],
        categories=categories,
        orders=orders,
        has_sparse_columns=lambda: any(
            k.name.startswith("Sparse") for k in pandas_kinds().values()
        ),
        typed=True,
        numbered=names is None,
        native=frame,
    )


def _from_frame(native: Any) -> Table:
    names = _names(native.column_names if hasattr(native, "column_names") else native.columns)
    frame = nw.from_native(native, eager_only=True)

    def column(at: int) -> NDArray[Any]:
        series = frame[:, at]
        if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
            return np.asarray(series.to_numpy())
        return np.fromiter(series.to_list(), dtype=object)

    def dtypes() -> list[np.dtype[Any]]:
        own = (str(kind).lower() for kind in frame.schema.dtypes())
        return [np.dtype(name) if name in _SMALL_DTYPES else _OBJECT for name in own]

    def lines(places: Places) -> Any:
        return (frame if len(places) == width else frame[:, places]).rows()

    (height, width), library = frame.shape, frame.implementation.value
    return Table(
        names,
        height,
        width,
        column,
        lines,
        dtypes=dtypes,
        typed=True,
        native=native,
        library=library,
    )


def _labels(row: Any) -> list[Any] | None:
    """The labels of a dict, Series, named tuple or NumPy record; None for any other row."""
    if row is None or type(row) in _BARE or is_pandas_like_dataframe(row):
        return None
    if isinstance(row, Mapping):
        return list(row)
    if is_pandas_like_series(row):
        return list(row.index.tolist())
    fields = row.dtype.names if isinstance(row, np.void) else getattr(row, "_fields", None)
    return list(fields) if isinstance(fields, tuple) else None


def _from_labelled_rows(rows: Sequence[Any], labels: list[Any]) -> Table:
    """Rows that must all have the first one's `labels`."""
    names, records = _names(labels), []
    for position, row in enumerate(rows):
        keys = (_labels(row) or []) if position else labels
        if keys != labels and (len(keys) != len(labels) or set(keys) != set(labels)):
            raise InputError(
                f"Rows 0 and {position} differ in their names: {listing({*keys} ^ {*labels})}. "
                "Give every row the same names, with None for a missing value."
            )
        records.append(row if isinstance(row, Mapping) else dict(zip(keys, row, strict=True)))
    own, is_series = getattr(rows[0], "dtype", None), is_pandas_like_series(rows[0])
    return Table(
        names,
        len(rows),
        len(labels),
        lambda at: np.fromiter((record[labels[at]] for record in records), dtype=object),
        lambda places: [[record[labels[at]] for at in places] for record in records],
        ordered=not isinstance(rows[0], Mapping),
        dtypes=lambda: [own] * len(labels) if isinstance(own, np.dtype) else (),
        typed=is_series,
        one_dtype=is_series,
        numbered=names is None,
    )


def _is_frame(rows: Any) -> bool:
    """Whether narwhals can read it. The commonest cases are spared its slow search."""
    return type(rows) not in _BARE and (is_pandas_like_dataframe(rows) or is_into_dataframe(rows))


def _is_sparse(rows: Any) -> bool:
    sparse = type(rows) not in _BARE and sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(rows))


def _as_array(rows: Any) -> NDArray[Any]:
    if _is_sparse(rows):
        if rows.format in ("csr", "csc") and rows.tocoo().tocsr().nnz < rows.nnz:
            raise InputError("The sparse matrix repeats entries. Call its sum_duplicates() first.")
        return np.asarray(rows.toarray())
    if type(rows) is np.ndarray:
        return rows
    if any(hasattr(type(rows), name) for name in ("columns", "column_names", "coords")):
        raise InputError(f"Cannot read the columns of a {type(rows).__name__}. Pass {_TABLES}.")
    if np.ma.is_masked(rows):
        raise InputError("A model does not see a masked array's mask. Pass rows.filled(np.nan).")
    try:
        # Lists become objects, so that one stray word does not turn every number into text.
        return np.asarray(rows, dtype=object if isinstance(rows, list | tuple) else None)
    except ValueError:
        raise InputError(f"The rows differ in shape. Pass {_TABLES}.") from None


def _names(labels: Sequence[Any]) -> tuple[str, ...] | None:
    """The column names, or None for the columns 0, 1, ... of a frame made from an array."""
    names = tuple(map(str, labels))
    if not any(isinstance(label, str) or names[at] != str(at) for at, label in enumerate(labels)):
        return None
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(
            f"These column names are repeated: {listing(repeated)}. Drop or rename the copies."
        )
    return names


def _shape_of(rows: Any, array: NDArray[Any]) -> str:
    return f"an array of shape {array.shape}" if array.ndim else f"a {type(rows).__name__}"
