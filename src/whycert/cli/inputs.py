"""From the files that a command is given to an explainer and checked rows."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from whycert.cli.decisions import DecisionCheck, label_spelled
from whycert.cli.model_files import load_with_losses
from whycert.cli.options import ModelOptions, TableOptions
from whycert.cli.runs import say
from whycert.cli.table_files import Chunk, TableFile
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain
from whycert.features.rows import CellError
from whycert.trees.api.factors import read_against
from whycert.trees.explainer import TreeExplainer
from whycert.trees.importers.importer import Importer
from whycert.trees.importers.opened import Opened

_ROWS_A_CHECK = 4096


def open_explainer(
    options: ModelOptions,
    reading: TableOptions,
    labels: Mapping[int, Any] | None = None,
    *,
    derived: Any = None,
) -> TreeExplainer:
    """The explainer of a model file. `labels` has categories that the model may not list itself."""
    model, lost = load_with_losses(
        options.path, trust_pickle=options.trust_pickle, rounds=options.rounds
    )
    if options.data is None and options.categorical:
        raise InputError("--categorical takes the codes from the training table. Pass --data.")
    opened = Opened.of(model, lost)
    columns = opened.columns()
    if options.data is not None and opened.reading.ensemble.needs_cells():
        # The cells decide how the model reads some columns, so they come first, as text.
        words = Domain(tuple(Categorical(name, (), missing=True) for name in columns))
        unread = [name for name, is_read in columns.items() if not is_read]
        _, text = _read_data(
            options.data, words, reading, opened.underscored, verbatim=True, optional=unread
        )
        opened = replace(opened, text=text.table)

    names = (opened.text and opened.text.names) or list(columns)
    coded = [name for name in column_names(options.categorical, names) or () if name in names]
    importer = Importer(opened, categorical=coded, **_stated(options, names))
    if options.data is None:
        listed = {
            importer.names[at]: own for at, own in (labels or {}).items() if at in importer.labelled
        }
        return TreeExplainer(opened, categorical=listed, **_stated(options, names))

    file, data = _read_data(options.data, importer.outline(), reading, opened.underscored)
    for note in file.notes:
        say(f"{options.data}: {note}")
    names = data.table.names or ()
    with _locating(file, data):
        coded_columns = column_names(options.categorical, names)
        return TreeExplainer(
            opened,
            data=data.table,
            categorical=coded_columns,
            derived=derived,
            **_stated(options, names),
        )


def read_references(path: Path, explainer: TreeExplainer, reading: TableOptions) -> Any:
    """A file of reference rows, checked, in a form that can go to another process."""
    models = explainer._models
    file, rows = _read_data(path, explainer.domain, reading, models.underscored)
    for note in file.notes:
        say(f"{path}: {note}")
    with _locating(file, rows):
        return read_against(models, rows.table)


def _read_data(
    path: Path, domain: Domain, reading: TableOptions, underscored: bool, **how: Any
) -> tuple[TableFile, Chunk]:
    try:
        file = TableFile(path, domain, TableOptions(), underscored, **how)
        return file, next(file.chunks(file.count))
    except InputError:
        if (reading := replace(reading, id_column=None)) == TableOptions():
            raise
    # The options are about TABLE, so they apply here only where this file needs them.
    file = TableFile(path, domain, reading, underscored, **how)
    return file, next(file.chunks(file.count))


def _stated(options: ModelOptions, names: Sequence[str]) -> dict[str, Any]:
    """The options that say what a model file does not, as TreeExplainer takes them."""
    categories: dict[str, list[Any] | None] = {}
    for given in options.categories or ():
        columns, equals, values = given.partition("=")
        listed = _values(values) if equals else None
        categories |= dict.fromkeys(column_names([columns], names) or (), listed)
    return {
        "threshold": None if options.threshold is None else _cutoffs(options.threshold),
        "labels": None if options.labels is None else _values(options.labels),
        "missing": options.missing,
        "categories": categories,
    }


def _cutoffs(text: str) -> float | list[float]:
    try:
        first, *others = map(float, text.split(","))
    except ValueError:
        raise InputError(
            f"--threshold takes a number, or rising numbers such as 0.3,0.6; got {text!r:.80}."
        ) from None
    return [first, *others] if others else first


def _values(text: str) -> list[Any]:
    """A list parted by commas, with quotes as in CSV: all numbers, all booleans, or else texts."""
    texts = [own for line in csv.reader(text.splitlines(), skipinitialspace=True) for own in line]
    if all(re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", own) for own in texts):
        return list(map(float if any("." in own for own in texts) else int, texts))
    if {own.casefold() for own in texts} == {"false", "true"}:
        return [own.casefold() == "true" for own in texts]
    return texts


def open_table(
    path: Path,
    explainer: TreeExplainer,
    options: TableOptions,
    check: Callable[[Chunk], object],
    decision: str | None = None,
) -> TableFile:
    """A table in which every cell has passed a check, so that no bad one stops a run midway.

    The column `decision` must hold the model's label for each row.
    """
    models = explainer._models
    file = TableFile(path, explainer.domain, options, models.underscored, decision=decision)
    for note in file.notes:
        say(f"{path}: {note}")
    comparison = DecisionCheck(file, decision or "", explainer.labels)
    for chunk in file.chunks(_ROWS_A_CHECK):
        with _locating(file, chunk):
            check(chunk)
            models.check_for_markers(chunk.table)
        if decision is not None:
            comparison.add(chunk, explainer.predict(chunk.table).tolist())
    comparison.require_agreement()
    return file


def read_column(
    path: Path, explainer: TreeExplainer, options: TableOptions, column: str, option: str
) -> list[str]:
    """The column that an option names, as identifiers are read. It need not be the model's."""
    options, underscored = replace(options, id_column=column), explainer._models.underscored
    try:
        file = TableFile(path, explainer.domain, options, underscored)
    except InputError as error:
        raise InputError(str(error).replace(" for --id.", f" for {option}.")) from None
    return [own for chunk in file.chunks(_ROWS_A_CHECK) for own in chunk.ids or ()]


def column_names(given: list[str] | None, known: Sequence[str]) -> list[str] | None:
    """The columns of a repeated option. Commas part them, except within a column's own name."""
    if given is None:
        return None
    spellings = {name.replace("_", " ").casefold(): name for name in known}
    parts = (name for text in given for name in ([text] if text in known else text.split(",")))
    return [
        name if name in known else spellings.get(name.strip().replace("_", " ").casefold(), name)
        for name in parts
        if name.strip()
    ]


def label_named(text: str | None, explainer: TreeExplainer, option: str = "--target") -> Any:
    """The model's label that an option spells, or else the text."""
    if text is None:
        return None
    if explainer._models.reference.imported.labels_are_positions:
        raise InputError(
            f"The model's file does not record its labels, so {option} could mean the wrong one. "
            "Name them with --labels, in the order of the model's classes_: for example "
            "--labels 0,1 or --labels approved,declined."
        )
    return label_spelled(text, explainer.labels)


@contextmanager
def _locating(file: TableFile, chunk: Chunk) -> Iterator[None]:
    """Report a bad cell by its place in the file."""
    try:
        yield
    except CellError as error:
        raise file.cell_error(chunk.lines[error.row], error.column, error.problem) from None
