"""Reads a table file by a model's features, a chunk of rows at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from whycert.cli.cells import (
    first_shown_mark,
    holds_text,
    may_show_mark,
    plain_numbers,
    reader_of,
    usable_text,
)
from whycert.cli.headers import best_line, find_header, is_filled, match_names
from whycert.cli.options import TableOptions
from whycert.cli.sources import Block, Covered, Line, NotInBlocksError, Source, require_file
from whycert.cli.text_files import encoding_note, open_delimited
from whycert.display import counted, listing
from whycert.errors import InputError
from whycert.features.domain import Domain, is_ignored
from whycert.features.rows import respelled
from whycert.features.tables import Table, as_table

_CELLS_A_BLOCK = 50_000  # A long chunk is converted in blocks, as text takes ten times the memory.
_LEAST_QUICK_ROWS = 1000  # A shorter table is quicker by its lines, as Arrow's calls cost more.


@dataclass(frozen=True)
class Chunk:
    """Some rows of the model's columns, each with its line in the file and its identifier."""

    first: int  # the first row's number, counting from 1
    rows: pd.DataFrame
    lines: list[int]
    ids: list[str] | None
    decisions: list[str] | None = None
    typed: bool = False  # whether the file gives each column's type

    @property
    def table(self) -> Table:
        """The rows for an explainer. We made this frame, so it shows nothing of the user's own."""
        return replace(as_table(self.rows), native=None, typed=self.typed)


class TableFile:
    """A file in which a model's columns have been found."""

    def __init__(
        self,
        path: Path,
        domain: Domain,
        options: TableOptions,
        underscored: bool = False,
        *,
        verbatim: bool = False,
        optional: Sequence[str] = (),
        decision: str | None = None,
    ) -> None:
        """Find the columns, of which the `optional` may be absent, and that of a `decision`.

        `underscored` names may have spaces, and `verbatim` cells stay text.
        """
        names = domain.names
        labels = (str(label) for f in domain.features for label in getattr(f, "categories", ()))
        words = "".join([*names, *labels])
        source = _choose(path, _open(path, options, words), names, options.sheet)
        if verbatim and _is_one_column(source, names, options):
            source = _open(path, replace(options, delimiter=","), words)[""]
        self._source = source
        optional = [*optional, *(f.name for f in domain.features if is_ignored(f) and not verbatim)]
        named = any(name != f"x{at}" for at, name in enumerate(names))
        self._header = header = find_header(source, names, optional, options, named=named)
        own = names if header.columns.keys() <= set(names) else header.columns
        self._features = {
            name: f for name, f in zip(own, domain.features, strict=True) if name in header.columns
        }
        self._id = self._find(options.id_column, "--id")
        self._decision = self._find(decision, "--decision")
        titles = respelled(list(self._features), header.cells if underscored else None)
        self._titles = dict(zip(self._features, titles, strict=True))
        self.notes = [header.note] if header.note else []
        if guess := source.guessed_encoding:
            self.notes.append(encoding_note(guess))
        numeric = [header.columns[n] for n, f in self._features.items() if not holds_text(f)]
        numeric = [at for at in numeric if at not in source.dtypes]
        quick = self._quick_survey(numeric)
        self._is_quick, (self.count, mark) = bool(quick), quick or self._survey(numeric)
        mark = options.decimal or mark or (None if source.delimiter == ";" else ".")
        self._mark = mark
        self._readers = {
            name: usable_text
            if verbatim
            else reader_of(
                feature, mark, stated=options.decimal is not None, guessed_encoding=guess
            )
            for name, feature in self._features.items()
        }

    def chunks(self, size: int) -> Iterator[Chunk]:
        """The rows, converted."""
        blocks = self._quick_blocks() if self._is_quick else self._blocks_of_lines()
        chunks = groupby(_cut(blocks, size), itemgetter(0))
        try:
            for first in range(1, self.count + 1, size):
                yield self._chunk(first, map(itemgetter(1), next(chunks, (0, ()))[1]))
        except NotInBlocksError:
            raise InputError(f"{self._source.title} changed during the run. Start again.") from None

    def cell_error(self, line: int, column: str, problem: str) -> InputError:
        """An error that says where in the file a cell is."""
        unit = "row" if self._source.delimiter is None else "line"
        return InputError(f"{self._source.title}, {unit} {line}, column {column!r}: {problem}")

    def _find(self, name: str | None, option: str) -> int | None:
        if name is None:
            return None
        if not (found := match_names(self._source, self._header.cells, [name])):
            raise InputError(
                f"{self._source.title} has no column {name!r} for {option}. Use one of "
                f"{listing(self._header.cells)}."
            )
        return found[name]

    def _body(self) -> Iterator[Line]:
        width, lines = len(self._header.cells), self._source.lines()
        lines = islice(lines, self._header.skipped, None)
        if self._source.delimiter or self._source.typed:
            return lines
        # A sheet's line ends at its last value.
        return ((number, (cells + [None] * width)[:width]) for number, cells in lines)

    def _is_row(self, line: Line) -> bool:
        # Parquet has no empty lines, and in one column of text, a quoted empty cell is missing.
        return self._source.typed or is_filled(line) or len(self._header.cells) == 1

    def _survey(self, numeric: list[int]) -> tuple[int, str | None]:
        """Count and check the rows, and find the decimal mark if any cell shows it."""
        title, width = self._source.title, len(self._header.cells)
        count, empty, mark = 0, 0, None
        for line in self._body():
            number, cells = line
            if not self._is_row(line):
                empty += 1
                continue
            if len(cells) != width and (len(cells) < width or is_filled((number, cells[width:]))):
                raise InputError(
                    f"{title}, line {number}: {counted(len(cells), 'cell')}, but the table has "
                    f"{width}. Check the line for a stray or missing {self._source.delimiter!r}, "
                    "and quote any cell that holds one."
                )
            count += 1
            mark = mark or first_shown_mark(map(cells.__getitem__, numeric))
        if not count:
            raise InputError(f"{title} has a header but no rows. Add the rows to explain.")
        if empty:
            self.notes.append(f"Skipped {counted(empty, 'line')} in which every cell is empty.")
        return count, mark

    def _quick_survey(self, numeric: list[int]) -> tuple[int, str | None] | None:
        """The same from the source's own blocks; or None if they do not serve, or do not pay."""
        count, has_marks = 0, False
        try:
            for numbers, columns in self._quick_blocks():
                count += len(numbers)
                has_marks = has_marks or any(may_show_mark(columns[at]) for at in numeric)
        except NotInBlocksError:
            return None
        if count < _LEAST_QUICK_ROWS:
            return None
        marks = (first_shown_mark(map(cells.__getitem__, numeric)) for _, cells in self._body())
        return count, next(filter(None, marks), None) if has_marks else None

    def _quick_blocks(self) -> Iterator[Block]:
        source, skipped = self._source, self._header.skipped
        if not source.blocks or (source.typed and skipped != 1):  # Its names are not the header.
            raise NotInBlocksError
        after = max((number for number, _ in islice(source.lines(), skipped)), default=0)
        return source.blocks(after, len(self._header.cells))

    def _blocks_of_lines(self) -> Iterator[Block]:
        body: Iterator[Line] = filter(self._is_row, self._body())
        if not (self._source.delimiter or self._source.typed):
            body = map(_uncovered, body)
        while lines := list(islice(body, max(1, _CELLS_A_BLOCK // len(self._header.cells)))):
            numbers, rows = zip(*lines, strict=True)
            yield numbers, list(zip(*rows, strict=False))  # A line may end in empty cells.

    def _chunk(self, first: int, body: Iterator[Block]) -> Chunk:
        numbers: list[int] = []
        blocks: dict[str, list[NDArray[Any]]] = {name: [] for name in self._titles}
        texts: dict[int, list[str]] = {n: [] for n in (self._id, self._decision) if n is not None}
        for own, columns in body:
            numbers += own
            for name, found in blocks.items():
                found.append(self._column(name, own, columns[self._header.columns[name]]))
            for at, cells in texts.items():
                read, places = self._read(self._header.cells[at], usable_text, own, columns[at])
                cells += (read[place].strip() for place in places.tolist())
        joined = {title: _joined(blocks.pop(name)) for name, title in self._titles.items()}
        ids, decisions = (None if at is None else texts[at] for at in (self._id, self._decision))
        frame = pd.DataFrame(joined, copy=False)
        return Chunk(first, frame, numbers, ids, decisions, self._source.typed)

    def _read(
        self, name: str, read: Callable[[Any], Any], numbers: Sequence[int], cells: Sequence[Any]
    ) -> tuple[list[Any], NDArray[np.integer]]:
        """Convert each distinct cell of some lines. Return those values, and each cell's place."""
        (distinct, places), values = _factorized(cells), []
        for at, cell in enumerate(distinct):
            try:
                values.append(read(cell))
            except InputError as error:
                raise self.cell_error(numbers[(places == at).argmax()], name, str(error)) from None
        return values, places

    def _column(self, name: str, numbers: Sequence[int], cells: Sequence[Any]) -> NDArray[Any]:
        if not holds_text(self._features[name]):
            if dtype := self._source.dtypes.get(self._header.columns[name]):
                return np.array(cells, dtype)
            if (plain := plain_numbers(cells, self._mark)) is not None:
                return plain
        values, places = self._read(name, self._readers[name], numbers, cells)
        if holds_text(self._features[name]) or bool in map(type, values):
            return np.fromiter(values, object, len(values)).take(places)
        return np.array(values, np.float64).take(places)


def _cut(blocks: Iterator[Block], size: int) -> Iterator[tuple[int, Block]]:
    """Blocks, cut wherever a chunk of so many rows ends. Each comes with its chunk's position."""
    done = 0
    for numbers, columns in blocks:
        for start in range(-(done % size), len(numbers), size):
            part = slice(max(start, 0), start + size)
            yield (done + start) // size, (numbers[part], [cells[part] for cells in columns])
        done += len(numbers)


def _factorized(cells: Sequence[Any]) -> tuple[Sequence[Any], NDArray[np.integer]]:
    """A column's distinct cells in order of appearance, and the place of each cell among them."""
    if isinstance(array := cast(Any, cells), pa.Array):
        if array.type == pa.string():
            coded = array.dictionary_encode(null_encoding="encode")
            return coded.dictionary.to_pylist(), coded.indices.to_numpy()
        cells = array.to_pylist()
    if not set(map(type, cells)) <= {str, type(None)}:  # 1, 1.0 and True would count as one.
        return cells, np.arange(len(cells))
    places = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
    return list(places), np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))


def _uncovered(line: Line) -> Line:
    return line[0], [cell.value if isinstance(cell, Covered) else cell for cell in line[1]]


def _joined(blocks: list[NDArray[Any]]) -> Any:
    """A frame's column. pandas would guess at the dtype of bare objects."""
    cells = np.concatenate(blocks or [np.empty(0)])  # none, if the file has shrunk meanwhile
    return pd.Series(cells, dtype=object, copy=False) if cells.dtype == object else cells


def _open(path: Path, options: TableOptions, words: str) -> dict[str, Source]:
    """A file's tables, by the name of their sheet if it has any. They may hold `words`."""
    require_file(path)
    ending = path.suffix.lower()
    if ending in (".parquet", ".pq"):
        from whycert.cli.parquet import open_parquet

        return {"": open_parquet(path)}
    if ending in (".xlsx", ".xlsm"):
        from whycert.cli.workbooks import open_workbook

        return open_workbook(path)
    if ending in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path} is not a format that whycert reads. Save it as .xlsx or CSV.")
    return {"": open_delimited(path, options.delimiter, options.encoding, words)}


def _is_one_column(source: Source, names: Sequence[str], options: TableOptions) -> bool:
    """Whether the header has one cell, so that what looks like a delimiter belongs to the texts."""
    if options.delimiter or source.delimiter in (None, ","):
        return False
    named, at = best_line(source, names)
    return named > 0 and len(next(islice(source.lines(), at, None))[1]) == 1


def _choose(
    path: Path, sources: Mapping[str, Source], names: Sequence[str], sheet: str | None
) -> Source:
    """The sheet that was asked for, or else the only one that names the most of the columns."""
    if sheet is not None and "" not in sources:
        if sheet not in sources:
            raise InputError(f"{path} has no sheet {sheet!r}. Use one of {listing(sources)}.")
        return sources[sheet]
    if len(sources) == 1:
        return next(iter(sources.values()))
    counts = {title: best_line(source, names)[0] for title, source in sources.items()}
    best = [title for title, count in counts.items() if count == max(counts.values())]
    if len(best) != 1:
        raise InputError(f"The rows could be in any of {listing(best)} in {path}. Pass --sheet.")
    return sources[best[0]]
