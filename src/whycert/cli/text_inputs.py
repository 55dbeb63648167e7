"""What the commands on texts and images read: the inputs, and the model."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from whycert.cli.headers import HeaderError
from whycert.cli.model_files import load_model
from whycert.cli.options import ModelOptions, TableOptions
from whycert.cli.runs import say
from whycert.cli.sources import TABLE_ENDINGS
from whycert.cli.table_files import TableFile
from whycert.cli.text_files import encoding_of_prose, is_delimited, open_text
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain
from whycert.subspace.models.hugging_face import HuggingFaceModel

MOST_CHARACTERS = 1_000_000  # of one text
IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")

_MODELS = (".joblib", ".pickle", ".pkl", ".skops")


@dataclass(frozen=True)
class Inputs:
    """Consecutive texts or images. The first has this number, counting from 1."""

    first: int
    items: list[Any]
    ids: list[str] | None = None


def open_model(model: ModelOptions, *, truncate: bool) -> Any:
    """The model in a file. Anything else is a Hugging Face folder or name."""
    if not (model.path.is_file() or model.path.suffix.lower() in _MODELS):
        return HuggingFaceModel(model.path.as_posix(), truncate=truncate)
    if truncate:
        raise InputError("--truncate is for a Hugging Face model. Leave it out.")
    return load_model(model.path, trust_pickle=model.trust_pickle)


def as_file(text: str) -> Path | None:
    """The file that the argument names. A name with no such file is likelier a slip than a text."""
    name = text.lower().removesuffix(".gz")
    if not name.endswith((".txt", *TABLE_ENDINGS, *IMAGES)) or len(text) > 4096:
        return None
    if os.path.exists(text):  # noqa: PTH110 (Path.exists raises for a long text)
        return Path(text)
    if len(text.split()) == 1 or os.sep in text:
        raise InputError(f"There is no file {text}. If that is the text itself, pass --literal.")
    return None


def texts_of(
    path: Path, column: str, reading: TableOptions, *, allow_empty: bool = False
) -> Callable[[int], Iterator[Inputs]]:
    """A function from a size to a file's texts, in parts of that size."""
    if path.name.lower().removesuffix(".gz").endswith(".txt"):
        if reading.id_column is not None:
            raise InputError(f"{path} has no columns. Leave out --id, or pass a table.")
        return partial(_lines, path, encoding_of_prose(path, reading.encoding))
    if is_delimited(path):
        reading = replace(reading, encoding=encoding_of_prose(path, reading.encoding))
    try:
        file = TableFile(path, Domain((Categorical(column, (), True),)), reading, verbatim=True)
    except HeaderError:
        raise InputError(
            f"{path} has no column {column!r}. Name its texts with --column."
        ) from None

    for note in file.notes:
        say(f"{path}: {note}")

    def parts(size: int) -> Iterator[Inputs]:
        for chunk in file.chunks(size):
            pairs = zip(chunk.rows[column], chunk.lines, strict=True)
            texts = [
                checked(text, f"{path}, line {line}, column {column!r},", allow_empty=allow_empty)
                for text, line in pairs
            ]
            yield Inputs(chunk.first, texts, chunk.ids)

    return parts


def _lines(path: Path, encoding: str, size: int) -> Iterator[Inputs]:
    with open_text(path, encoding) as file:
        numbered = ((number, line.strip()) for number, line in enumerate(file, start=1))
        texts, first = (checked(text, f"{path}, line {n},") for n, text in numbered if text), 1
        while items := list(islice(texts, size)):
            yield Inputs(first, items)
            first += len(items)


def checked(text: str, what: str, *, allow_empty: bool = False) -> str:
    """A text that is within the limits. `what` starts any message about it."""
    if not (allow_empty or text.strip()):
        raise InputError(f"{what} is empty. Give it at least one word.")
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"{what} has over {MOST_CHARACTERS:,} characters, which is the limit. Split it."
        )
    return text
