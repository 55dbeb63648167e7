"""Opens a Parquet file."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from whycert.cli.sources import Block, Line, Source, Unusable
from whycert.errors import InputError

_ROWS_A_BATCH = 1024
_CELLS_A_BLOCK, _MOST_ROWS_A_BLOCK = 1_000_000, 16_384  # A row may hold a long text.
_NESTED = Unusable("it holds a list or a record. Give each value a column of its own.")
_NOT_TEXT = Unusable("its bytes are not text in UTF-8. Decode the column, and save it as text.")
_OUT_OF_RANGE = Unusable("the column holds a date or text that cannot be read. Save it again.")


def open_parquet(path: Path) -> Source:
    """The table of a Parquet file, with its column names as line 0."""

    def damaged(error: Exception) -> InputError:
        return InputError(f"{path} will not open as Parquet ({error!s:.200}). Save it again.")

    def batches(height: int) -> Iterator[Any]:
        try:
            with ParquetFile(path) as file:
                yield from file.iter_batches(height, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from None

    def lines() -> Iterator[Line]:
        yield 0, list(schema.names)
        rows = (zip(*map(_cells, batch), strict=True) for batch in batches(_ROWS_A_BATCH))
        yield from enumerate(map(list, chain.from_iterable(rows)), start=1)

    def blocks(after: int, width: int) -> Iterator[Block]:
        for batch in batches(max(_ROWS_A_BATCH, min(_MOST_ROWS_A_BLOCK, _CELLS_A_BLOCK // width))):
            columns = [own if at in dtypes else _texts(own) for at, own in enumerate(batch)]
            yield range(after + 1, after + 1 + len(batch)), columns
            after += len(batch)

    try:
        with ParquetFile(path) as file:
            schema, dtypes = file.schema_arrow, _dtypes(file)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(error) from None
    return Source(str(path), lines, dtypes=dtypes, typed=True, blocks=blocks)


def _dtypes(file: ParquetFile) -> dict[int, str]:
    """The columns that pandas reads as NumPy's numbers or booleans. A scaler computes in those."""
    schema = file.schema_arrow
    saved = (schema.pandas_metadata or {}).get("columns", ())
    restored = {column.get("field_name"): column.get("numpy_type") for column in saved}
    dtypes, integers = {}, set()
    for at, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True)):
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            dtype = np.dtype(kind.to_pandas_dtype())
            if restored.get(name, dtype.name) == dtype.name:  # and not a nullable one, as Float32
                dtypes[at] = dtype.name
                integers |= {name} if dtype.kind != "f" else set()
    # One null turns a whole column of integers or booleans into floats or objects.
    batches = file.iter_batches(columns=sorted(integers), use_threads=False) if integers else ()
    with_nulls = {
        name
        for batch in batches
        for name, column in zip(batch.schema.names, batch, strict=True)
        if column.null_count
    }
    return {at: dtype for at, dtype in dtypes.items() if schema.names[at] not in with_nulls}


def _texts(column: Any) -> Any:
    """A column of valid text as Arrow's array of it, and any other as its cells."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind in (pa.string(), pa.large_string()):
        with suppress(pa.ArrowException):
            (texts := column.cast(pa.string())).validate(full=True)
            return texts
    return _cells(column)


def _cells(column: Any) -> list[Any]:
    if pa.types.is_nested(column.type):
        return [_NESTED] * len(column)
    try:
        cells: list[Any] = column.to_pylist()
    except (OverflowError, ValueError):
        return [_OUT_OF_RANGE] * len(column)
    # Impala, Hive and old Spark store text as bytes, without saying that it is text.
    if isinstance(next((cell for cell in cells if cell is not None), None), bytes):
        return [None if cell is None else _decoded(cell) for cell in cells]
    return cells


def _decoded(cell: bytes) -> str | Unusable:
    try:
        text = cell.rstrip(b"\0").decode()  # A column of fixed width is padded.
    except UnicodeError:
        return _NOT_TEXT
    return _NOT_TEXT if "\0" in text else text  # UTF-16 has zeros between Latin letters.
