"""Reads a table file by a model's features, a chunk of rows at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whycert.cli.cells import holds_text, reader_of, shown_mark, text_of
from whycert.cli.headers import best_line, find_header, is_filled, match_names
from whycert.cli.options import TableOptions
from whycert.cli.sources import Line, Source, open_sources
from whycert.display import counted, listing
from whycert.errors import InputError
from whycert.features.domain import Domain, is_ignored
from whycert.features.rows import respelled
from whycert.features.tables import Table, as_table


@dataclass(frozen=True)
class Chunk:
    """Some rows of the model's columns, each with its line in the file and its identifier."""

    first: int  # the first row's number, counting from 1
    rows: pd.DataFrame
    lines: list[int]
    ids: list[str] | None

    @property
    def table(self) -> Table:
        """The rows for an explainer. We made this frame, so it shows nothing of the user's own."""
        return replace(as_table(self.rows), native=None)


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
    ) -> None:
        """Find the columns. `underscored` names may have spaces; `verbatim` cells stay text."""
        names = domain.names
        labels = (str(label) for f in domain.features for label in getattr(f, "categories", ()))
        sources = open_sources(
            path, options.delimiter, options.encoding, "".join([*names, *labels])
        )
        self._source = source = _choose(path, sources, names, options.sheet)
        optional = [
            feature.name for feature in domain.features if is_ignored(feature) and not verbatim
        ]
        named = any(name != f"x{at}" for at, name in enumerate(names))
        self._header = header = find_header(source, names, optional, options, named=named)
        own = names if header.columns.keys() <= set(names) else header.columns
        self._features = {
            name: f for name, f in zip(own, domain.features, strict=True) if name in header.columns
        }
        self._id = None if options.id_column is None else self._find_id(options.id_column)
        titles = respelled(list(self._features), header.cells if underscored else None)
        self._titles = dict(zip(self._features, titles, strict=True))
        self.notes = [header.note] if header.note else []
        if guess := source.guessed_encoding:
            self.notes.append(f"Read as {guess}. If letters look wrong, pass --encoding.")
        self.count, mark = self._survey()
        mark = options.decimal or mark or (None if source.delimiter == ";" else ".")
        self._readers = {
            name: text_of
            if verbatim
            else reader_of(
                feature, mark, stated=options.decimal is not None, guessed_encoding=guess
            )
            for name, feature in self._features.items()
        }

    def chunks(self, size: int) -> Iterator[Chunk]:
        """The rows, converted."""
        body = (line for line in self._body() if self._is_row(line))
        for first in range(1, self.count + 1, size):
            lines = list(islice(body, size))
            columns = {title: self._column(name, lines) for name, title in self._titles.items()}
            ids = (
                None
                if self._id is None
                else [text_of(cells[self._id]).strip() for _, cells in lines]
            )
            yield Chunk(first, pd.DataFrame(columns), [number for number, _ in lines], ids)

    def cell_error(self, line: int, column: str, problem: str) -> InputError:
        """An error that says where in the file a cell is."""
        unit = "row" if self._source.delimiter is None else "line"
        return InputError(f"{self._source.title}, {unit} {line}, column {column!r}: {problem}")

    def _find_id(self, name: str) -> int:
        if not (found := match_names(self._source, self._header.cells, [name])):
            raise InputError(
                f"{self._source.title} has no column {name!r} for --id. Use one of "
                f"{listing(self._header.cells)}."
            )
        return found[name]

    def _body(self) -> Iterator[Line]:
        width = len(self._header.cells)
        for number, cells in islice(self._source.lines(), self._header.skipped, None):
            # A sheet's line ends at its last value.
            yield number, cells if self._source.delimiter else (cells + [None] * width)[:width]

    def _is_row(self, line: Line) -> bool:
        # Parquet has no empty lines, and in one column of text, a quoted empty cell is a gap.
        return is_filled(line) or (self._source.keeps_empty_rows or len(self._header.cells) == 1)

    def _survey(self) -> tuple[int, str | None]:
        """Count and check the rows, and find the decimal mark if any cell shows it."""
        title, width = self._source.title, len(self._header.cells)
        numeric = [self._header.columns[n] for n, f in self._features.items() if not holds_text(f)]
        count, empty, mark = 0, 0, None
        for line in self._body():
            number, cells = line
            if not self._is_row(line):
                empty += 1
                continue
            if len(cells) < width or is_filled((number, cells[width:])):
                raise InputError(
                    f"{title}, line {number}: {counted(len(cells), 'cell')}, but the table has "
                    f"{width}. Check the line for a stray or missing {self._source.delimiter!r}."
                )
            count += 1
            mark = mark or next(filter(None, (shown_mark(cells[at]) for at in numeric)), None)
        if not count:
            raise InputError(f"{title} has a header but no rows. Add the rows to explain.")
        if empty:
            self.notes.append(f"Skipped {counted(empty, 'line')} in which every cell is empty.")
        return count, mark

    def _column(self, name: str, lines: Sequence[Line]) -> "pd.Series[Any]":
        at, read, values = self._header.columns[name], self._readers[name], []
        for number, cells in lines:
            try:
                values.append(read(cells[at]))
            except InputError as error:
                raise self.cell_error(number, name, str(error)) from None
        if holds_text(self._features[name]) or any(isinstance(value, bool) for value in values):
            return pd.Series(values, dtype=object)
        return pd.Series(values, dtype=np.float32 if at in self._source.float32 else np.float64)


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
