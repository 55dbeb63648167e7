"""The `reasons` command."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from rich.console import Console
from rich.progress import Progress

from whycert.cli.model_files import load_model
from whycert.cli.outputs import check_destination, write_reasons
from whycert.cli.table_files import cell_error, has_names, read_sheet
from whycert.display import counted, printable
from whycert.features.rows import CellError
from whycert.trees.explainer import TreeExplainer
from whycert.trees.reasons.results import Reason

_ROWS_A_CHUNK = 16


def run_reasons(model_path: Path, table_path: Path, out: Path | None, budget: int | None) -> None:
    """Explain each row of a table, to the terminal or to a file."""
    if out is not None:
        check_destination(out, inputs=(model_path, table_path))
    model = load_model(model_path)
    explainer = TreeExplainer(model)
    sheet = read_sheet(table_path, explainer.domain, has_names(explainer.domain))
    for note in sheet.notes:
        _say(note)
    try:
        explainer.predict(sheet.rows)  # Any bad cell stops the run before the first reason.
    except CellError as error:
        raise cell_error(table_path, sheet.lines[error.row], error.column, error.problem) from None

    found = _in_chunks(explainer, sheet.rows, budget)
    if out is None:
        for number, reason in enumerate(found, start=1):
            print(f"Row {number}. {reason}\n", flush=True)
        return
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        write_reasons(out, progress.track(found, len(sheet.rows), description="Proving"))
    _say(f"Wrote {counted(len(sheet.rows), 'reason')} to {out}.")


def _in_chunks(
    explainer: TreeExplainer, rows: pd.DataFrame, budget: int | None
) -> Iterator[Reason]:
    for start in range(0, len(rows), _ROWS_A_CHUNK):
        yield from explainer.reasons(rows.iloc[start : start + _ROWS_A_CHUNK], budget=budget)


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)
