"""The `attribute` command."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from whycert.cli.delivery import deliver
from whycert.cli.headers import HeaderError
from whycert.cli.model_files import load_model
from whycert.cli.options import ModelOptions, RunOptions, TableOptions
from whycert.cli.outputs import check_destination
from whycert.cli.runs import Record, Run, say
from whycert.cli.sources import TABLE_ENDINGS
from whycert.cli.table_files import TableFile
from whycert.cli.text_files import encoding_note, encoding_of, guessed, open_text
from whycert.display import show
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain
from whycert.subspace.ensemble import SubspaceEnsemble
from whycert.subspace.inputs.patches import Patches

MOST_CHARACTERS = 1_000_000  # of one text

_IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_MODELS = (".joblib", ".pickle", ".pkl", ".skops")


@dataclass(frozen=True)
class Voting:
    """How the ensemble votes, and what is certified."""

    drop_rate: float
    samples: int
    seed: int
    mask_token: str | None
    edits: int
    top: int


@dataclass(frozen=True)
class _Inputs:
    first: int
    items: list[Any]
    ids: list[str] | None = None


@dataclass(frozen=True)
class Job:
    """Explains and certifies each input."""

    ensemble: SubspaceEnsemble
    edits: int
    top: int

    def __call__(self, part: _Inputs) -> Iterator[Record]:
        """Each input's record."""
        return map(self.record, part.items)

    def record(self, item: Any) -> Record:
        """An input's attribution, with its certificate unless every subset keeps all of it."""
        attribution, certificate = self.ensemble.explain(item), None
        if not attribution.masks.all():
            count = len(attribution.features)
            certificate = attribution.certify(
                min(self.edits, count - 1), min(self.top, count)
            ).to_dict()
        return attribution.to_dict() | {"certificate": certificate}


def run_attribute(
    model: ModelOptions,
    text: str,
    column: str | None,
    reading: TableOptions,
    running: RunOptions,
    voting: Voting,
) -> None:
    """Explain a text, a file's texts, or an image. With no `column`, it is always a text."""
    path = None if column is None else _as_file(text)
    is_image = path is not None and path.suffix.lower() in _IMAGES
    files = {"the model": model.path if model.path.exists() else None, "the input": path}
    check_destination(running.out, files.values())
    parts: Callable[[int], Iterator[_Inputs]]
    if path is None or is_image:
        item = path or _checked(text, "The text")
        count, parts = 1, lambda _: iter([_Inputs(1, [item])])
    else:
        parts = _texts_of(path, column or "", reading)
        count = sum(len(part.items) for part in parts(1024))
    if not count:
        raise InputError(f"{path} holds no text. Put one on each line.")

    # Anything that is not a model file is a Hugging Face folder or name.
    is_file = model.path.is_file() or model.path.suffix.lower() in _MODELS
    ensemble = SubspaceEnsemble(
        load_model(model.path, trust_pickle=model.trust_pickle)
        if is_file
        else model.path.as_posix(),
        features=Patches() if is_image else None,
        drop_rate=voting.drop_rate,
        n_samples=voting.samples,
        seed=voting.seed,
        mask_token=voting.mask_token,
    )
    facts = [] if files["the model"] else [("Model", show(model.path.as_posix()))]
    facts.append(
        ("Votes", f"{voting.samples:,} subsets, drop rate {voting.drop_rate}, seed {voting.seed}")
    )
    settings = (voting, reading, column, None if path else text, files["the model"] or model.path)
    run = Run(
        Job(ensemble, voting.edits, voting.top),
        parts,
        count,
        files,
        settings,
        facts,
        may_fork=False,
    )
    deliver(run, running, image=path if is_image else None)


def _as_file(text: str) -> Path | None:
    """The file that the argument names. A name with no such file is likelier a slip than a text."""
    name = text.lower().removesuffix(".gz")
    if not name.endswith((".txt", *TABLE_ENDINGS, *_IMAGES)) or len(text) > 4096:
        return None
    if os.path.exists(text):  # noqa: PTH110 (Path.exists raises for a long text)
        return Path(text)
    if len(text.split()) == 1 or os.sep in text:
        raise InputError(f"There is no file {text}. If that is the text itself, pass --literal.")
    return None


def _texts_of(path: Path, column: str, reading: TableOptions) -> Callable[[int], Iterator[_Inputs]]:
    if path.name.lower().removesuffix(".gz").endswith(".txt"):
        if reading.id_column is not None:
            raise InputError(f"{path} has no columns. Leave out --id, or pass a table.")
        encoding = encoding_of(path, reading.encoding)
        if guess := guessed(encoding, reading.encoding):
            say(f"{path}: {encoding_note(guess)}")
        return partial(_lines, path, encoding)
    try:
        file = TableFile(path, Domain((Categorical(column, (), True),)), reading, verbatim=True)
    except HeaderError:
        raise InputError(
            f"{path} has no column {column!r}. Name its texts with --column."
        ) from None

    for note in file.notes:
        say(f"{path}: {note}")

    def parts(size: int) -> Iterator[_Inputs]:
        for chunk in file.chunks(size):
            pairs = zip(chunk.rows[column], chunk.lines, strict=True)
            texts = [
                _checked(text, f"{path}, line {line}, column {column!r},") for text, line in pairs
            ]
            yield _Inputs(chunk.first, texts, chunk.ids)

    return parts


def _lines(path: Path, encoding: str, size: int) -> Iterator[_Inputs]:
    with open_text(path, encoding) as file:
        numbered = ((number, line.strip()) for number, line in enumerate(file, start=1))
        texts, first = (_checked(text, f"{path}, line {n},") for n, text in numbered if text), 1
        while items := list(islice(texts, size)):
            yield _Inputs(first, items)
            first += len(items)


def _checked(text: str, what: str) -> str:
    if not text.strip():
        raise InputError(f"{what} is empty. Give it at least one word.")
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"{what} has over {MOST_CHARACTERS:,} characters, which is the limit. Split it."
        )
    return text
