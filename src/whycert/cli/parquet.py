"""Opens a Parquet file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from whycert.cli.sources import Line, Source, Unusable
from whycert.errors import InputError

_ROWS_A_BATCH = 1024
_NESTED = Unusable("it holds a list or a record. Give each value a column of its own.")
_NOT_TEXT = Unusable("its bytes are not text in UTF-8. Decode the column, and save it as text.")
_OUT_OF_RANGE = Unusable("the column holds a date or text that cannot be read. Save it again.")


def open_parquet(path: Path) -> Source:
    """The table of a Parquet file, with its column names as line 0."""

    def damaged(error: Exception) -> InputError:
        return InputError(f"{path} will not open as Parquet ({error!s:.200}). Save it again.")

    def lines() -> Iterator[Line]:
        yield 0, list(schema.names)
        number = 0
        try:
            with ParquetFile(path) as file:
                for batch in file.iter_batches(_ROWS_A_BATCH, use_threads=False):
                    for cells in zip(*map(_cells, batch), strict=True):
                        number += 1
                        yield number, list(cells)
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from None

    try:
        with ParquetFile(path) as file:
            schema = file.schema_arrow
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None
    single = frozenset(at for at, kind in enumerate(schema.types) if kind == pa.float32())
    return Source(str(path), lines, float32=single, typed=True)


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
        return cell.rstrip(b"\0").decode()  # A column of fixed width is padded.
    except UnicodeError:
        return _NOT_TEXT
