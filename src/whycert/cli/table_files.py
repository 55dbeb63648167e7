"""Reads a CSV file by the model's features. Libraries decode and split it."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv
import pandas as pd

from whycert.cli.cells import Labels, decimal_mark, holds_text, is_value, read_number
from whycert.display import counted, listing
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain, Feature, is_ignored

_SAMPLE_CHARACTERS = 1 << 16

Line = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass(frozen=True)
class Sheet:
    """The model's columns of a file, each row's line number, and what the user should know."""

    rows: pd.DataFrame
    lines: list[int]
    notes: list[str]


def read_sheet(path: Path, domain: Domain, named: bool) -> Sheet:
    """Read the columns that a model needs: by name, or by position if it is not `named`."""
    lines, delimiter = _split(path)
    features = domain.names
    start, columns = _find_header(path, lines, features)
    header, notes = lines[start][1], []
    if absent := [f.name for f in domain.features if f.name not in columns and not is_ignored(f)]:
        if named:
            raise InputError(
                f"{path} lacks the columns {listing(absent)}. Its header needs the names "
                f"that the model was fitted with; line {lines[start][0]} has {listing(header)}."
                + ("" if "".join(absent).isascii() else " If letters look wrong, save it as UTF-8.")
            )
        columns = _by_position(path, header, len(features))
        notes.append("The model has no column names, so the columns are taken in the file's order.")
        features = tuple(columns)

    # In a table of one column, a quoted empty cell is a row with a missing value.
    body = [line for line in lines[start + 1 :] if _filled(line) or len(header) == 1]
    if empty := sorted({line[0] for line in lines[start + 1 :]} - {line[0] for line in body}):
        notes.append(f"Skipped these lines, in which every cell is empty: {listing(empty)}.")
    if not body:
        raise InputError(f"{path} has a header but no rows. Add the rows to explain.")
    for number, cells in body:
        if len(cells) != len(header):
            raise InputError(
                f"{path}, line {number}: {counted(len(cells), 'cell')}, but the header has "
                f"{len(header)}. Check the line for a stray or missing {delimiter!r}."
            )
    pairs = zip(features, domain.features, strict=True)
    wanted = {name: (columns[name], feature) for name, feature in pairs if name in columns}
    return Sheet(_convert(path, body, wanted, delimiter), [line[0] for line in body], notes)


def has_names(domain: Domain) -> bool:
    """Whether features have names of their own, and not just x0, x1, ..."""
    return any(name != f"x{at}" for at, name in enumerate(domain.names))


def cell_error(path: Path, line: int, column: str, problem: str) -> InputError:
    """An error that says where in a file a cell is."""
    return InputError(f"{path}, line {line}, column {column!r}: {problem}")


def _split(path: Path) -> tuple[list[Line], str]:
    decoded = charset_normalizer.from_path(path).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError(f"{path} is not a text file, or holds NUL bytes. Save it as plain CSV.")
    dialect = clevercsv.Sniffer().sniff(text[:_SAMPLE_CHARACTERS], delimiters=list(",;\t|"))
    delimiter = (dialect and dialect.delimiter) or ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    try:
        lines = [(reader.line_num, cells) for cells in reader if cells]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    if not any(map(_filled, lines)):
        raise InputError(f"{path} is empty. Give it a header and the rows to explain.")
    return lines, delimiter


def _filled(line: Line) -> bool:
    return any(cell.strip() for cell in line[1])


def _find_header(
    path: Path, lines: list[Line], features: Sequence[str]
) -> tuple[int, dict[str, int]]:
    """The first line that names the most features, and the position of each that it names."""
    wanted = {name.strip().casefold() for name in features}
    best, most = 0, -1
    for at, line in enumerate(lines):
        named = len(wanted & {cell.strip().casefold() for cell in line[1]})
        if named > most and _filled(line):
            best, most = at, named
        if most == len(wanted):
            break

    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for at, cell in enumerate(lines[best][1]):
        exact.setdefault(cell, []).append(at)
        if cell not in features:
            loose.setdefault(cell.strip().casefold(), []).append(at)
    found = {name: exact.get(name) or loose.get(name.strip().casefold(), []) for name in features}
    if repeated := [name for name, places in found.items() if len(places) > 1]:
        raise InputError(f"{path} repeats the columns {listing(repeated)}. Keep one of each.")
    columns = {name: places[0] for name, places in found.items() if places}
    # Features that differ only in case cannot share one loosely matched column.
    return best, {name: at for at, name in {at: name for name, at in columns.items()}.items()}


def _by_position(path: Path, header: list[str], width: int) -> dict[str, int]:
    names = [cell.strip() for cell in header]
    if len(names) != width:
        raise InputError(
            f"{path} has {counted(len(names), 'column')}, but the model takes {width} and was "
            "fitted without names. Keep just its columns, in order, or name them x0, x1, ..."
        )
    if names == [str(at) for at in range(width)]:  # as pandas heads a frame made from an array
        return {f"x{at}": at for at in range(width)}
    if all(map(is_value, names)):
        raise InputError(f"{path} starts with values, not a header. Add a line of column names.")
    if any(not name or name.startswith("Unnamed: ") for name in names):
        raise InputError(
            f"{path} has a column without a name, as when pandas writes its index. Name it, "
            "or save the table with index=False."
        )
    if len(set(names)) < width:
        raise InputError(f"{path} repeats a column name. Give each column its own.")
    return {name: at for at, name in enumerate(names)}


def _convert(
    path: Path, body: list[Line], columns: Mapping[str, tuple[int, Feature]], delimiter: str
) -> pd.DataFrame:
    numeric = [at for at, feature in columns.values() if not holds_text(feature)]
    mark = decimal_mark((cells[at] for _, cells in body for at in numeric), delimiter)
    readers: dict[str, Callable[[str], Any]] = {
        name: Labels(feature).read
        if isinstance(feature, Categorical) and holds_text(feature)
        else partial(read_number, mark=mark)
        for name, (_, feature) in columns.items()
    }
    values: dict[str, list[Any]] = {name: [] for name in columns}
    for number, cells in body:
        for name, (at, _) in columns.items():
            try:
                values[name].append(readers[name](cells[at]))
            except InputError as error:
                raise cell_error(path, number, name, str(error)) from None
    return pd.DataFrame(
        {
            name: pd.Series(values[name], dtype=object if holds_text(feature) else float)
            for name, (_, feature) in columns.items()
        }
    )
