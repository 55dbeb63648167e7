"""The `advice` command."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.progress import Progress

from whycert.cli.model_files import load_model
from whycert.cli.outputs import _inert, check_destination, replacing
from whycert.cli.reasons import _say
from whycert.cli.table_files import Sheet, cell_error, has_names, read_sheet
from whycert.display import counted, native
from whycert.errors import InputError
from whycert.features.domain import Domain
from whycert.features.rows import CellError
from whycert.features.tables import as_table
from whycert.trees.explainer import TreeExplainer
from whycert.trees.recourse.advice import Advice
from whycert.trees.recourse.asking import check_links
from whycert.trees.recourse.options import merged, read_links

_ROWS_A_CHUNK = 16
_CSV_COLUMNS = ("prediction", "status", "plan", "new_prediction", "distance", "advice", "obstacles")


def run_advice(
    model_path: Path,
    table_path: Path,
    data_path: Path,
    *,
    target: str | None,
    columns: Mapping[str, list[str] | None],
    constraints: Path | None,
    out: Path | None,
    **options: Any,
) -> None:
    """Advise each row of a table, to the terminal or to a file."""
    if out is not None:
        check_destination(out, filter(None, (model_path, table_path, data_path, constraints)))
    if not {"mutable", "immutable"} & merged(constraints, columns).keys():
        raise InputError(
            "Say which columns may change: give --mutable or --immutable, or one of those keys "
            "in the --constraints file."
        )
    model = load_model(model_path)
    domain = TreeExplainer(model).domain
    with _reading(data_path, domain, has_names(domain)) as data:
        explainer = TreeExplainer(model, data=data.rows)
    names = {key: _names(given, explainer.domain) for key, given in columns.items()}
    options |= merged(constraints, names) | {"target": _label(target, explainer)}
    with _reading(table_path, explainer.domain, has_names(domain)) as sheet:
        # Any bad cell or broken link stops the run before the first letter.
        rows = explainer._subjects.read(as_table(sheet.rows))
        check_links(rows, read_links(options.get("order"), rows.schema.free))

    chunks = (
        sheet.rows[at : at + _ROWS_A_CHUNK] for at in range(0, len(sheet.rows), _ROWS_A_CHUNK)
    )
    found = (each for chunk in chunks for each in explainer.advice_table(chunk, **options))
    if out is None:
        for number, advice in enumerate(found, start=1):
            print(f"Row {number}. {advice}\n", flush=True)
        return
    console, write = (
        Console(stderr=True),
        _write_csv if out.suffix.lower() == ".csv" else _write_jsonl,
    )
    with (
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
        replacing(out) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        write(file, progress.track(found, len(sheet.rows), description="Advising"))
    _say(f"Wrote advice for {counted(len(sheet.rows), 'row')} to {out}.")


@contextmanager
def _reading(path: Path, domain: Domain, named: bool) -> Iterator[Sheet]:
    """A file's rows. A bad cell that is met within the block is reported by its line."""
    sheet = read_sheet(path, domain, named)
    for note in sheet.notes:
        _say(f"{path}: {note}")
    try:
        yield sheet
    except CellError as error:
        raise cell_error(path, sheet.lines[error.row], error.column, error.problem) from None


def _names(given: list[str] | None, domain: Domain) -> list[str] | None:
    """The columns of a repeated option. Commas part them, except within a column's own name."""
    if given is None:
        return None
    parts = ([text] if text in domain.names else text.split(",") for text in given)
    names = (name if name in domain.names else name.strip() for part in parts for name in part)
    return [name for name in names if name]


def _label(text: str | None, explainer: TreeExplainer) -> Any:
    """The model's label that a text spells, or else the text."""
    labels = [native(label) for label in explainer._subjects.reference.imported.labels]
    spellings = {str(label).removesuffix(".0").casefold(): label for label in labels}
    spellings |= {str(label): label for label in labels}
    return None if text is None else spellings.get(text, spellings.get(text.casefold(), text))


def _write_jsonl(file: TextIO, found: Iterable[Advice]) -> None:
    file.writelines(json.dumps(advice.to_dict(), allow_nan=False) + "\n" for advice in found)


def _write_csv(file: TextIO, found: Iterable[Advice]) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["row", *_CSV_COLUMNS])
    for number, advice in enumerate(found, start=1):
        for record in advice._records():
            writer.writerow([number, *(_inert(record.get(name, "")) for name in _CSV_COLUMNS)])
