"""Opens table files. Libraries decode and split them; every cell comes out as it was saved."""

import codecs
import csv
import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import chardet
import clevercsv

from whycert.errors import InputError

MOST_TABLE_BYTES = 2**30  # of a text table or workbook, once unpacked
_SAMPLE_CHARACTERS = 1 << 16
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (
    "cp1252",
    "cp1250",
    "cp1254",
    "cp1257",
    "cp1251",
    "cp1253",
    "cp1255",
    "cp1256",
    "cp932",
)

Line = tuple[int, list[Any]]  # its number in the file, and its cells


@dataclass(frozen=True)
class Source:
    """One table of a file. Its lines can be read any number of times."""

    title: str
    lines: Callable[[], Iterator[Line]]
    delimiter: str | None = None
    float32: frozenset[int] = frozenset()  # the columns that are stored so
    keeps_empty_rows: bool = False
    guessed_encoding: str | None = None


def open_sources(
    path: Path, delimiter: str | None, encoding: str | None, words: str
) -> dict[str, Source]:
    """A file's tables, by the name of their sheet if it has any. It may hold some `words`."""
    require_file(path)
    ending = path.suffix.lower()
    if ending in (".parquet", ".pq"):
        return {"": _parquet(path)}
    if ending in (".xlsx", ".xlsm"):
        return _workbook(path)
    if ending in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is not a format that whycert reads. Save it as .xlsx or CSV.")
    return {"": _delimited(path, delimiter, encoding, words)}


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


def encoding_of(path: Path, stated: str | None, words: str = "") -> str:
    """A text file's encoding: Unicode, or else the first Windows one that can spell `words`."""
    _check_size(path, path.stat().st_size)
    try:
        with _opener(path)(path, "rb") as file:
            saved = _read_bounded(file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} will not unpack ({error}). Save it again.") from None
    _check_size(path, len(saved))
    able = (page for page in _CODE_PAGES if words.encode(page, "ignore").decode(page) == words)
    page = next(able, _CODE_PAGES[0])
    allowed = [*_UNICODE, page]
    found = (
        stated
        or chardet.detect(
            saved, max_bytes=len(saved) + 1, include_encodings=allowed, no_match_encoding=page
        )["encoding"]
    )
    encoding = codecs.lookup(found or "ascii").name.replace("ascii", "utf-8")
    with suppress(UnicodeError):
        if "\0" not in saved.decode(encoding):
            return encoding
    raise InputError(
        f"{path} is not a text file in {encoding}, or holds NUL bytes. "
        "Save it as plain text in UTF-8, or pass --encoding."
    )


def open_text(path: Path, encoding: str) -> TextIO:
    """A text file, gzipped or not, without any byte-order mark."""
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    file: TextIO = _opener(path)(path, "rt", encoding=encoding, newline="")
    return file


def _opener(path: Path) -> Any:
    return gzip.open if path.suffix.lower() == ".gz" else open


def _read_bounded(file: BinaryIO) -> bytearray:
    saved = bytearray()
    while len(saved) <= MOST_TABLE_BYTES and (block := file.read(1 << 20)):
        saved += block
    return saved


def _check_size(path: Path, size: int) -> None:
    if size > MOST_TABLE_BYTES:
        raise InputError(
            f"{path} holds over {MOST_TABLE_BYTES:,} bytes, which is the limit. Split it, or "
            "save it as Parquet."
        )


def _delimited(path: Path, delimiter: str | None, stated: str | None, words: str) -> Source:
    encoding = encoding_of(path, stated, words)
    if delimiter is None:
        with open_text(path, encoding) as file:
            sample = file.read(_SAMPLE_CHARACTERS)
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t|"))
        delimiter = (dialect and dialect.delimiter) or ","
    csv.field_size_limit(MOST_TABLE_BYTES)

    def lines() -> Iterator[Line]:
        with open_text(path, encoding) as file:
            spaced = delimiter in " ,;|"
            reader = csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=spaced)
            try:
                yield from ((reader.line_num, cells) for cells in reader if cells)
            except csv.Error as error:
                where = f"{path}, line {reader.line_num}"
                raise InputError(f"{where}: {error}. Check its quotes.") from None

    guess = None if stated or encoding.startswith("utf") else encoding
    return Source(str(path), lines, delimiter, guessed_encoding=guess)


def _parquet(path: Path) -> Source:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    def damaged(error: Exception) -> InputError:
        return InputError(f"{path} will not open as Parquet ({error!s:.200}). Save it again.")

    def lines() -> Iterator[Line]:
        yield 0, list(schema.names)
        number = 0
        try:
            with ParquetFile(path) as file:
                for batch in file.iter_batches(1024, use_threads=False):
                    for cells in zip(*(column.to_pylist() for column in batch), strict=True):
                        number += 1
                        yield number, list(cells)
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from None

    try:
        with ParquetFile(path) as file:
            schema = file.schema_arrow
    except pa.ArrowException as error:
        raise damaged(error) from None
    single = frozenset(at for at, kind in enumerate(schema.types) if kind == pa.float32())
    return Source(str(path), lines, float32=single, keeps_empty_rows=True)


def _workbook(path: Path) -> dict[str, Source]:
    _check_size(path, unpacked_size(path))
    book = _open_book(path, values=True)
    names = [sheet.title for sheet in book.worksheets]
    book.close()
    return {
        name: Source(f"{path}, sheet {name!r}", partial(_sheet_lines, path, name)) for name in names
    }


def _open_book(path: Path, *, values: bool) -> Any:
    import openpyxl

    try:
        return openpyxl.load_workbook(path, read_only=True, data_only=values)
    except Exception as error:  # Its parsers raise many kinds.
        raise InputError(
            f"{path} will not open ({error!r:.200}). Save it again as .xlsx."
        ) from None


def _sheet_lines(path: Path, name: str) -> Iterator[Line]:
    """A sheet's saved values, with the text of any formula that was never calculated."""
    books = [_open_book(path, values=values) for values in (True, False)]
    try:
        for book in books:
            book[name].reset_dimensions()  # Some programs record a size that is too small.
        saved, written = books[0][name].iter_rows(), books[1][name].iter_rows(values_only=True)
        for number, (cells, formulas) in enumerate(zip(saved, written, strict=True), start=1):
            pairs = zip(cells, formulas, strict=True)
            if own := [
                text if cell.value is None and cell.data_type == "n" else cell.value
                for cell, text in pairs
            ]:
                yield number, own
    finally:
        for book in books:
            book.close()
