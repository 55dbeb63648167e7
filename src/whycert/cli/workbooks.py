"""Opens an xlsx workbook. openpyxl streams the values, and the XML says which are to be trusted."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.xml.constants import SHEET_MAIN_NS

from whycert.cli.sources import Covered, Line, Source, Unusable, check_size, unpacked_size
from whycert.errors import InputError

_ROW, _FORMULA, _VALUE, _MERGED, _CALCULATION = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "f", "v", "mergeCell", "calcPr")
)
_TRUE, _FALSE = ("1", "true"), ("0", "false")


class _Range(NamedTuple):
    """A rectangle of cells, counted from 1 with both ends included."""

    left: int
    top: int
    right: int
    bottom: int
    formula: Unusable | None = None  # what they are, unless they are merged


def open_workbook(path: Path) -> dict[str, Source]:
    """A workbook's tables, by the name of their sheet."""
    with _reading(path) as reader:
        book = fromstring(reader.archive.read(reader.parser.workbook_part_name))
        # Read here, because openpyxl fills in defaults of its own.
        calculation = next((dict(own.attrib) for own in book.iter(_CALCULATION)), {})
        parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        names = [sheet.title for sheet in reader.wb.worksheets]
    sheets = (_Sheet(path, name, parts[name], calculation) for name in names)
    return {own.name: Source(f"{path}, sheet {own.name!r}", own.lines) for own in sheets}


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    # It warns of styles and extensions that it would drop if it saved the file.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        check_size(path, unpacked_size(path))
        reader = ExcelReader(path, read_only=True, data_only=True, keep_links=False)
        with closing(reader.archive):
            reader.read()
            yield reader
    except InputError:
        raise
    except Exception as error:  # Its parsers raise many kinds.
        raise InputError(
            f"{path} will not open ({error!r:.200}). Save it again as .xlsx."
        ) from None


@dataclass(frozen=True)
class _Sheet:
    path: Path
    name: str
    part: str  # its file in the archive
    calculation: dict[str, str]

    def lines(self) -> Iterator[Line]:
        with _reading(self.path) as reader:
            sheet, starting = reader.wb[self.name], self._ranges
            sheet.reset_dimensions()  # Some programs record a size that is too small.
            active: dict[_Range, Any] = {}  # each with the value of its first cell
            with closing(sheet.iter_rows()) as rows:
                for number, row in enumerate(rows, start=1):
                    cells = [_error(c.value) if c.data_type == "e" else c.value for c in row]
                    active = {own: first for own, first in active.items() if own.bottom >= number}
                    active |= dict.fromkeys(starting.get(number, ()))
                    _overlay(cells, number, active)
                    if cells:
                        yield number, cells

    @cached_property
    def _ranges(self) -> dict[int, list[_Range]]:
        """By their first row: formulas that were not calculated, and then merged cells."""
        found: dict[int, list[_Range]] = {}
        number = 0
        with _reading(self.path) as reader, reader.archive.open(self.part) as xml:
            for _, element in iterparse(xml):
                if element.tag == _ROW:
                    number = int(float(element.get("r", number + 1)))
                    if next(element.iter(_FORMULA), None) is not None:
                        found.setdefault(number, []).extend(self._uncalculated(element, number))
                    element.clear()
                elif element.tag == _MERGED:
                    merged = _Range(*range_boundaries(element.attrib["ref"]))
                    found.setdefault(merged.top, []).append(merged)
        return found

    def _uncalculated(self, row: Element, number: int) -> Iterator[_Range]:
        column = 0
        for cell in row:
            column = coordinate_to_tuple(place)[1] if (place := cell.get("r")) else column + 1
            if (formula := cell.find(_FORMULA)) is None or self._is_calculated(cell):
                continue
            text = repr(f"={formula.text}"[:80]) if formula.text else "this"
            problem = Unusable(
                f"{text} is a formula that was not calculated. Open the file in a spreadsheet "
                "program, recalculate it, and save it again."
            )
            if formula.get("t") == "array":  # Its results fill a range.
                yield _Range(*range_boundaries(formula.attrib["ref"]))._replace(formula=problem)
            else:
                yield _Range(column, number, column, number, problem)

    def _is_calculated(self, formula: Element) -> bool:
        saved, kind = formula.findtext(_VALUE), formula.get("t", "n")
        if self.calculation.get("calcCompleted") in _FALSE:
            return False
        # A writer that cannot calculate stores 0 or nothing, and asks the next program to.
        if (
            self.calculation.get("fullCalcOnLoad") in _TRUE
            or self.calculation.get("calcOnSave") in _FALSE
        ):
            return kind == "inlineStr" or (bool(saved) and (kind, saved) != ("n", "0"))
        return bool(saved) or kind in ("str", "inlineStr")


def _error(code: str) -> str | Unusable:
    """#N/A is a spreadsheet's own word for a missing value."""
    return code if code == "#N/A" else Unusable(f"{code} is a spreadsheet's error. Mend the cell.")


def _overlay(cells: list[Any], number: int, active: dict[_Range, Any]) -> None:
    """Replace the cells of a row that lie in a range."""
    for own in active:
        cells += [None] * (own.right - len(cells))
        if number == own.top:
            active[own] = cells[own.left - 1]
        start = own.left - 1 + (number == own.top and not own.formula)
        cells[start : own.right] = [own.formula or Covered(active[own])] * (own.right - start)
