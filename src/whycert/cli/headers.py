"""Finds a model's columns in a table, by its features' names."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from whycert.cli.cells import is_value, loosely, text_of
from whycert.cli.options import TableOptions
from whycert.cli.sources import Line, Source
from whycert.display import counted, listing
from whycert.errors import InputError

MOST_TITLE_LINES = 100
_LONGEST_NAME = 10_000


class HeaderError(InputError):
    """No line names any of the wanted columns."""


@dataclass(frozen=True)
class Header:
    """Where a table's rows start, and the position of each wanted column that it has."""

    skipped: int  # lines, the header's own included
    cells: list[str]
    columns: dict[str, int]
    note: str | None = None


def best_line(source: Source, names: Sequence[str]) -> tuple[int, int]:
    """Of a table's first lines: how many of the names the best one has, and its position."""
    wanted = set(map(_loose, names))
    counts = [
        len(wanted & {_loose(text_of(cell)[:_LONGEST_NAME]) for cell in line[1]})
        if is_filled(line)
        else -1
        for line in islice(source.lines(), MOST_TITLE_LINES)
    ]
    most = max(counts, default=-1)
    return most, counts.index(most) if counts else 0


def find_header(
    source: Source,
    names: Sequence[str],
    optional: Sequence[str],
    options: TableOptions,
    *,
    named: bool,
) -> Header:
    """Find the columns of `names`. A model that is not `named` also takes them by position."""
    most, at = best_line(source, names)
    lines = list(islice(source.lines(), MOST_TITLE_LINES))
    if most < 0:
        raise InputError(f"{source.title} is empty. Give it a header and the rows to explain.")
    if options.headless and most > len(names) / 2:
        raise InputError(f"{source.title} has a header. Leave out --no-header.")
    if options.headless:
        return _without_header(source, lines, names, options.first_column)
    cells = [text_of(cell) for cell in lines[at][1]]
    columns = match_names(source, cells, names)
    absent = [name for name in names if name not in columns and name not in optional]
    if not absent:
        return Header(at + 1, cells, columns)
    if not named:
        return _by_position(source, lines, len(names))
    if not most:
        raise HeaderError(
            f"No line of {source.title} names the model's columns, {listing(names)}. Add a "
            "header, or pass --no-header if the columns are in that order."
            + (
                " If its cells are split by spaces, also pass --delimiter space."
                if max(len(line[1]) for line in lines) == 1
                else ""
            )
        )
    raise InputError(
        f"{source.title} lacks the columns {listing(absent)}. Its header needs the names that the "
        f"model was fitted with; line {lines[at][0]} has {listing(cells)}."
        + ("" if "".join(absent).isascii() else " If letters look wrong, pass --encoding.")
    )


def match_names(source: Source, cells: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The position of each name that a header has, exactly or else loosely."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    known = set(names)
    for at, cell in enumerate(cells):
        exact.setdefault(cell, []).append(at)
        if cell not in known:
            loose.setdefault(_loose(cell), []).append(at)
    found = {name: exact.get(name) or loose.get(_loose(name), []) for name in names}
    if repeated := [name for name, places in found.items() if len(places) > 1]:
        raise InputError(
            f"{source.title} repeats the columns {listing(repeated)}. Keep one of each."
        )
    owners = {places[0]: name for name, places in found.items() if places}
    # Names that differ only in case cannot share one loosely matched column.
    return {name: at for at, name in owners.items()}


def is_filled(line: Line) -> bool:
    """Whether any of a line's cells holds something."""
    return any(map(str.strip, map(text_of, line[1])))


def _loose(name: str) -> str:
    return loosely(name).replace(" ", "_")


def _first_wide(source: Source, lines: Sequence[Line], width: int) -> int:
    """The position of the first line that is neither empty nor a title, which is one text."""
    for at, (number, cells) in enumerate(lines):
        if is_filled((number, cells[1:])) or (
            is_filled((number, cells)) and (width == 1 or (len(cells) > 1 and is_value(cells[0])))
        ):
            return at
    raise InputError(
        f"{source.title} has one column, but the model takes {width}. If its cells are split by "
        "spaces, pass --delimiter space."
    )


def _without_header(
    source: Source, lines: Sequence[Line], names: Sequence[str], first_column: int | None
) -> Header:
    start, skipped = _first_wide(source, lines, len(names)), (first_column or 1) - 1
    width = len(lines[start][1])
    sizes = f"{source.title} has {counted(width, 'column')}, and the model takes {len(names)}"
    if width < skipped + len(names):
        raise InputError(f"{sizes} from column {skipped + 1} on: {listing(names)}.")
    if width > len(names) and first_column is None:
        raise InputError(f"{sizes}. Say where they start, as in --first-column 1.")
    columns = {name: at for at, name in enumerate(names, start=skipped)}
    return Header(start, [str(at + 1) for at in range(width)], columns)


def _by_position(source: Source, lines: Sequence[Line], width: int) -> Header:
    at, title = _first_wide(source, lines, width), source.title
    names = [text_of(cell).strip() for cell in lines[at][1]]
    if len(names) != width:
        raise InputError(
            f"{title} has {counted(len(names), 'column')}, but the model takes {width} and was "
            "fitted without names. Keep just its columns, in order, or name them x0, x1, ..."
        )
    if names == [str(place) for place in range(width)]:  # as pandas heads a frame of an array
        return Header(at + 1, names, {f"x{place}": place for place in range(width)})
    if any(is_value(name) for name in names if name):
        raise InputError(
            f"{title} starts with values, not a header. Add a line of names, or pass --no-header."
        )
    if any(not name or name.startswith("Unnamed: ") for name in names):
        raise InputError(
            f"{title} has a column without a name, as when pandas writes its index. Name it, "
            "or save the table with index=False."
        )
    if len(set(names)) < width:
        raise InputError(f"{title} repeats a column name. Give each column its own.")
    note = "The model has no column names, so the columns are taken in the file's order."
    return Header(at + 1, names, {name: place for place, name in enumerate(names)}, note)
