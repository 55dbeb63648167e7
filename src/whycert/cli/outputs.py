"""Writes results to files: whole, or not at all."""

import csv
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from whycert.display import show
from whycert.errors import InputError
from whycert.trees.reasons.results import Reason


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, a file that cannot or must not be written."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"Cannot tell what to write to {path}. End its name in .jsonl or .csv.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out the name of a file.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it first.")
    if path.exists() and any(path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this run. Give --out another name.")


def write_reasons(path: Path, reasons: Iterable[Reason]) -> None:
    """Write reasons in the format that the file's ending names."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        _WRITERS[path.suffix.lower()](file, reasons)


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


def _write_jsonl(file: TextIO, reasons: Iterable[Reason]) -> None:
    for reason in reasons:
        file.write(json.dumps(reason.to_dict(), allow_nan=False) + "\n")


def _write_csv(file: TextIO, reasons: Iterable[Reason]) -> None:
    # With every text quoted, a spreadsheet that splits at semicolons cannot start a new cell.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["row", "prediction", "features", "conditions", "minimal", "unproved"])
    for number, reason in enumerate(reasons, start=1):
        features, unproved = ", ".join(reason.features), ", ".join(reason.unproved)
        cells = [number, reason.prediction, features, reason.conditions, reason.minimal, unproved]
        writer.writerow(map(_inert, cells))


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running a text as a formula."""
    if isinstance(cell, int | float):
        return cell
    text = show(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


_WRITERS = {".jsonl": _write_jsonl, ".csv": _write_csv}
