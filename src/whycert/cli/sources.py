"""What every table format gives: lines of cells, each as it was saved. And the limits on them."""

import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whycert.errors import InputError

TABLE_ENDINGS = (".csv", ".tsv", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
MOST_TABLE_BYTES = 2**30  # of a text table or workbook, once unpacked
MOST_CELL_CHARACTERS = 1_000_000
TOO_LONG = f"a cell has over {MOST_CELL_CHARACTERS:,} characters, which is the limit. Shorten it."

Line = tuple[int, list[Any]]  # its number in the file, and its cells
Block = tuple[Sequence[int], Sequence[Any]]  # the numbers of some lines, and their cells by column


class NotInBlocksError(Exception):
    """A table has a line that can only be read as one of its `lines`."""


@dataclass(frozen=True)
class Source:
    """One table of a file. Its lines can be read any number of times."""

    title: str
    lines: Callable[[], Iterator[Line]]
    delimiter: str | None = None
    dtypes: Mapping[int, str] = field(default_factory=dict)  # NumPy's, where a column has one
    typed: bool = False  # whether it has a schema, and so no titles or empty lines
    guessed_encoding: str | None = None
    # A quick way to the rows after a line, given their width. A column may be an array of Arrow's,
    # if it is of text or is in `dtypes`. It may raise NotInBlocksError.
    blocks: Callable[[int, int], Iterator[Block]] | None = None


@dataclass(frozen=True)
class Unusable:
    """A cell that holds no value, such as a formula's error. It matters only if it is read."""

    problem: str

    def __str__(self) -> str:
        return "(no value)"


@dataclass(frozen=True)
class Covered:
    """A cell under a merged one. It looks empty, and in a row of data it has that one's value."""

    value: Any

    def __str__(self) -> str:
        return ""


def require_file(path: Path) -> None:
    """Refuse a folder, or a pipe, which could be read only once."""
    path.stat()
    if not path.is_file():
        raise InputError(f"{path} is not a plain file. Save it as one first.")


def unpacked_size(path: Path) -> int:
    """How many bytes a file holds, once any zip archive is unpacked."""
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def check_size(path: Path, size: int) -> None:
    """Refuse a text table or workbook that is past the limit."""
    if size > MOST_TABLE_BYTES:
        raise InputError(
            f"{path} holds over {MOST_TABLE_BYTES:,} bytes, which is the limit. Split it, or "
            "save it as Parquet."
        )
