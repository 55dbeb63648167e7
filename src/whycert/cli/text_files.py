"""Opens text files, gzipped or not, and splits the delimited ones into cells."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import chardet

from whycert.cli.sources import (
    MOST_CELL_CHARACTERS,
    TOO_LONG,
    Line,
    Source,
    check_size,
    require_file,
)
from whycert.errors import InputError

MOST_COLUMNS = 1_000_000
_SAMPLE_CHARACTERS = 1 << 16
_LONG_RUN = re.compile(r'([^,;\t|"\r\n]{50})[^,;\t|"\r\n]+')
# In a table with a few accents, other single-byte code pages cannot be told from Windows-1252.
_WESTERN = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp932", "cp949", "gb18030"),
)
# A terminal's escapes and the like are text, but chardet takes a short file with one for binary.
_BLANK_CONTROLS = bytes.maketrans(bytes([*range(1, 9), *range(14, 32)]), b" " * 26)


def encoding_of(path: Path, stated: str | None, words: str = "") -> str:
    """The stated or detected encoding of a file that may hold `words`, checked on all of it."""
    is_western = words.encode("cp1252", "ignore").decode("cp1252") == words
    return _encoding(path, _unpacked(path), stated, _WESTERN if is_western else None)


def encoding_of_prose(path: Path, stated: str | None) -> str:
    """The encoding of a file of free text. No known label could expose a wrong guess at it."""
    require_file(path)
    encoding = _encoding(path, saved := _unpacked(path), stated, None)
    if not guessed(encoding, stated):
        return encoding
    # Lines of plain English would outvote the others.
    saved = b"\n".join(line for line in saved.splitlines() if not line.isascii())
    encoding = _encoding(path, saved, None, None)
    if (text := saved.decode(encoding)) == saved.decode("cp1252", "replace"):
        return "cp1252"
    start = max(0, len(re.split(r"[^\0-\x7f]", text)[0]) - 20)
    raise InputError(
        f"{path} is not in Unicode, so its letters can be read in several ways. If it says "
        f"{text[start : start + 60]!r}, pass --encoding {encoding}. If not, name its own "
        "code page, such as cp1252, or save it as UTF-8."
    )


def _encoding(path: Path, saved: bytes, stated: str | None, among: tuple[str, ...] | None) -> str:
    encoding = (
        stated
        or chardet.detect(
            saved.translate(_BLANK_CONTROLS),
            max_bytes=len(saved) + 1,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            include_encodings=among,
        )["encoding"]
    )
    with suppress(UnicodeError):
        if encoding and "\0" not in saved.decode(encoding):
            return codecs.lookup(encoding).name
    raise InputError(
        f"{path} is not a text file in {encoding or 'a known encoding'}, or holds NUL bytes. "
        "Save it as plain text in UTF-8, or pass --encoding."
    )


def is_delimited(path: Path) -> bool:
    """Whether a table's name says that it is a text file."""
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def guessed(encoding: str, stated: str | None) -> str | None:
    """The encoding, if the file does not prove it and the user did not state it."""
    return None if stated or encoding.startswith(("ascii", "utf")) else encoding


def encoding_note(guess: str) -> str:
    """What the user is told about a guessed encoding."""
    return f"Read as {guess}. If letters look wrong, pass --encoding."


def open_text(path: Path, encoding: str) -> TextIO:
    """A text file without any byte-order mark."""
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    file: TextIO = _opener(path)(path, "rt", encoding=encoding, newline="")
    return file


def open_delimited(path: Path, delimiter: str | None, stated: str | None, words: str) -> Source:
    """The table of a CSV file or the like."""
    from whycert.cli.regular_lines import regular_blocks  # A plain text needs no pandas or Arrow.

    encoding = encoding_of(path, stated, words)
    delimiter = delimiter or _delimiter_of(path, encoding)

    def lines() -> Iterator[Line]:
        csv.field_size_limit(MOST_CELL_CHARACTERS)
        with open_text(path, encoding) as file:
            spaced = delimiter in " ,;|"
            reader = csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=spaced)
            try:
                for cells in filter(None, reader):
                    if len(cells) > MOST_COLUMNS:
                        raise csv.Error(f"it has over {MOST_COLUMNS:,} cells, which is the limit")
                    yield reader.line_num, cells
            except csv.Error as error:
                is_long = "field limit" in str(error)
                problem = f"{TOO_LONG} Or" if is_long else f"{error}."
                remedy = "check for an unclosed quote" if is_long else "Check its quotes"
                raise InputError(f"{path}, line {reader.line_num}: {problem} {remedy}.") from None

    blocks = partial(regular_blocks, partial(open_text, path, encoding), delimiter)
    guess = guessed(encoding, stated)
    return Source(str(path), lines, delimiter, guessed_encoding=guess, blocks=blocks)


def _delimiter_of(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        sample = file.read(_SAMPLE_CHARACTERS)
    if len(sample) == _SAMPLE_CHARACTERS:  # A line that is cut in two shows nothing.
        sample = sample.rpartition("\n")[0] or sample
    if not any(other in sample for other in ";\t|"):
        return ","
    import clevercsv  # It is slow to load.

    sample = _LONG_RUN.sub(r"\1", sample)  # The sniffer's time is quadratic in a cell's length.
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t|"))
    return (dialect and dialect.delimiter) or ","


def _opener(path: Path) -> Any:
    return gzip.open if path.suffix.lower() == ".gz" else open


def _unpacked(path: Path) -> bytes:
    check_size(path, path.stat().st_size)
    saved = bytearray()
    try:
        with _opener(path)(path, "rb") as file:
            while block := file.read(1 << 20):
                saved += block
                check_size(path, len(saved))
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} will not unpack ({error}). Save it again.") from None
    return bytes(saved)
