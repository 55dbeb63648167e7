"""From the files that a command is given to an explainer and checked rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from whycert.cli.model_files import load_model
from whycert.cli.options import ModelOptions, TableOptions
from whycert.cli.runs import say
from whycert.cli.table_files import Chunk, TableFile
from whycert.errors import InputError
from whycert.features.rows import CellError
from whycert.trees.explainer import TreeExplainer
from whycert.trees.importers.importer import Importer

_ROWS_A_CHECK = 4096


def open_explainer(
    options: ModelOptions, reading: TableOptions, labels: Mapping[int, Any] | None = None
) -> TreeExplainer:
    """The explainer of a model file. `labels` has categories that the model may not list itself."""
    model = load_model(options.path, trust_pickle=options.trust_pickle)
    if options.data is None and options.categorical:
        raise InputError("--categorical takes the codes from the training table. Pass --data.")
    importer = Importer(model)
    if options.data is None:
        labelled = importer.labelled
        listed = {at: own for at, own in (labels or {}).items() if at in labelled}
        return TreeExplainer(importer, threshold=options.threshold, categorical=listed)

    try:
        file = TableFile(options.data, importer.outline(), TableOptions(), importer.underscored)
        (data,) = file.chunks(file.count)
    except InputError:
        if (reading := replace(reading, id_column=None)) == TableOptions():
            raise
        # The options are about TABLE, so they apply here only where this file needs them.
        file = TableFile(options.data, importer.outline(), reading, importer.underscored)
        (data,) = file.chunks(file.count)
    for note in file.notes:
        say(f"{options.data}: {note}")
    coded = column_names(options.categorical, data.table.names or ())
    with _locating(file, data):
        return TreeExplainer(
            importer, data=data.table, threshold=options.threshold, categorical=coded
        )


def open_table(
    path: Path, explainer: TreeExplainer, options: TableOptions, check: Callable[[Chunk], object]
) -> TableFile:
    """A table in which every cell has passed a check, so that no bad one stops a run midway."""
    file = TableFile(path, explainer.domain, options, explainer._models.underscored)
    for note in file.notes:
        say(f"{path}: {note}")
    for chunk in file.chunks(_ROWS_A_CHECK):
        with _locating(file, chunk):
            check(chunk)
    return file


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


def label_named(text: str | None, explainer: TreeExplainer) -> Any:
    """The model's label that a text spells, or else the text."""
    spellings = {str(label).removesuffix(".0").casefold(): label for label in explainer.labels}
    spellings |= {str(label): label for label in explainer.labels}
    return None if text is None else spellings.get(text, spellings.get(text.casefold(), text))


@contextmanager
def _locating(file: TableFile, chunk: Chunk) -> Iterator[None]:
    """Report a bad cell by its place in the file."""
    try:
        yield
    except CellError as error:
        raise file.cell_error(chunk.lines[error.row], error.column, error.problem) from None
