"""Splits the lines of a delimited file with Arrow, which makes no Python object for a cell.

Arrow only gets *regular* lines, which it splits just as the `csv` module does. Such a line is one
whole row with a letter or digit, and no cell of it starts with a space or has a stray quote.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TextIO

import pyarrow as pa
from pyarrow import csv

from whycert.cli.cells import any_matches
from whycert.cli.sources import MOST_CELL_CHARACTERS, Block, NotInBlocksError

_CHARACTERS_A_BLOCK = 1 << 22
_LINE_WITHOUT_VALUE = r"(?m)^[^[:alnum:]\n]*$"


def regular_blocks(
    open_text: Callable[[], TextIO], delimiter: str, after: int, width: int
) -> Iterator[Block]:
    """See `Source.blocks`. Empty lines may follow the last row."""
    with open_text() as file:
        passed = last = sum(1 for _ in islice(file, after))
        while lines := file.readlines(_CHARACTERS_A_BLOCK):
            if text := "".join(lines).rstrip("\r\n"):
                if last < passed or max(map(len, lines)) > MOST_CELL_CHARACTERS:
                    raise NotInBlocksError
                try:
                    columns = _split(text, delimiter, width)
                except ValueError:  # a line of another width, or half of a surrogate pair
                    raise NotInBlocksError from None
                last += len(columns[0])
                yield range(passed + 1, last + 1), columns
            passed += len(lines)


def _split(text: str, delimiter: str, width: int) -> list[Any]:
    saved, names = text.encode(), list(map(str, range(width)))
    if delimiter not in ",;|\t" or not _is_regular(pa.array([saved], pa.string()), delimiter):
        raise NotInBlocksError
    table = csv.read_csv(
        pa.BufferReader(saved),
        csv.ReadOptions(use_threads=False, block_size=len(saved) + 1, column_names=names),
        csv.ParseOptions(delimiter=delimiter),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return [column.combine_chunks() for column in table.columns]


def _is_regular(text: Any, delimiter: str) -> bool:
    # Arrow would drop a byte-order mark at the start of any block.
    cell = rf'("([^"\r\n]|"")*"|[^ \x{{feff}}"\r\n{delimiter}][^"\r\n{delimiter}]*|)'
    lines = rf"^{cell}(([{delimiter}]|\r?\n){cell})*$"
    return any_matches(text, lines) and not any_matches(text, _LINE_WITHOUT_VALUE)
