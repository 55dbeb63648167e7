"""Writes results to files: whole, or not at all."""

import csv
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from whycert.display import show
from whycert.errors import InputError
from whycert.report.page import Section, render

_ENDINGS = (".csv", ".jsonl", ".parquet", ".html")
_LINES_A_GROUP = 10_000

Line = Mapping[str, Any]


def check_destination(path: Path | None, inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, a file that cannot or must not be written."""
    if path is None:
        return
    if path.suffix.lower() not in _ENDINGS:
        raise InputError(
            f"Cannot tell what to write to {path}. End its name in .csv, .jsonl, .parquet or .html."
        )
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Give --out another name.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it first.")
    if path.exists() and any(
        source and source.exists() and path.samefile(source) for source in inputs
    ):
        raise InputError(f"{path} is an input of this run. Give --out another name.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to draft a file, which replaces `path` only if the block finishes."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".whycert-") as folder:
        draft = Path(folder, path.name)
        yield draft
        if path.exists():
            shutil.copymode(path, draft)  # A private file stays private.
        draft.replace(path)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write one text a line."""
    write_text(path, (f"{line}\n" for line in lines))


def write_page(path: Path, sections: Sequence[Section], sources: Sequence[tuple[str, str]]) -> None:
    """Write a report."""
    write_text(path, render(sections, sources))


def write_table(path: Path, lines: Iterable[Line]) -> None:
    """Write Parquet or CSV, by the file's ending. The first line names the columns."""
    lines = iter(lines)
    first = next(lines)
    write = _write_parquet if path.suffix.lower() == ".parquet" else _write_csv
    with replacing(path) as draft:
        write(draft, first, chain([first], lines))


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """Write pieces of text end to end."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def _write_csv(path: Path, first: Line, lines: Iterator[Line]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        # With every text quoted, a spreadsheet that splits at semicolons cannot start a new cell.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_inert, first))
        writer.writerows([_inert(line.get(name)) for name in first] for line in lines)


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running a text as a formula."""
    if isinstance(cell, int | float | None):
        return cell
    text = show(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _write_parquet(path: Path, first: Line, lines: Iterator[Line]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    # An empty cell shows no type. Its column holds numbers, unless it is one of these.
    examples = {"new_prediction": first.get("prediction"), "reversible": True}
    typical = {key: examples.get(key, 0.0) if cell is None else cell for key, cell in first.items()}
    schema = pa.Table.from_pylist([typical]).schema
    with ParquetWriter(path, schema) as writer:
        while group := list(islice(lines, _LINES_A_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))
