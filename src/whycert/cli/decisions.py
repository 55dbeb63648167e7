"""Compares the model's labels with the decisions that a table says were made in production."""

from collections.abc import Sequence
from typing import Any

from whycert.cli.table_files import Chunk, TableFile
from whycert.display import counted, listing, native, show
from whycert.errors import InputError

_MOST_NAMED = 10


def label_spelled(text: str, labels: Sequence[Any]) -> Any:
    """The label that a text spells, or else the text."""
    for spelling in (str, _loosely):
        if len(found := [label for label in labels if spelling(label) == spelling(text)]) == 1:
            return found[0]
    return text


def _loosely(label: Any) -> str:
    text = str(label).strip().casefold().removesuffix(".0")
    return {"false": "0", "true": "1"}.get(text, text)


class DecisionCheck:
    """The rows of a file whose recorded decision is not the model's label."""

    def __init__(self, file: TableFile, column: str, labels: Sequence[Any]) -> None:
        self._file, self._column, self._labels = file, column, labels
        self._named: list[str] = []
        self._count = 0

    def add(self, chunk: Chunk, predictions: Sequence[Any]) -> None:
        """Compare some rows. Refuse a decision that is no label at all."""
        texts = chunk.decisions or []
        spelled = {text: label_spelled(text, self._labels) for text in set(texts)}
        for at, (text, label) in enumerate(zip(texts, map(native, predictions), strict=True)):
            if spelled[text] not in self._labels:
                raise self._file.cell_error(
                    chunk.lines[at],
                    self._column,
                    f"{text!r:.80} is none of the model's labels, {listing(self._labels)}. Correct "
                    "it; or, if the model has only positions, name its labels with --labels.",
                )
            if spelled[text] != label:
                self._count += 1
                if self._count <= _MOST_NAMED:
                    name = f"{show(chunk.ids[at])}, " if chunk.ids else ""
                    self._named.append(
                        f"row {chunk.first + at} ({name}line {chunk.lines[at]}) has {show(text)}, "
                        f"and the model gives {show(label)}"
                    )

    def require_agreement(self) -> None:
        """Refuse to go on if any row differed."""
        if self._count:
            more = f"; and {self._count - _MOST_NAMED:,} more" * (self._count > _MOST_NAMED)
            raise InputError(
                f"Column {self._column!r} differs from the model's decision in {self._count:,} of "
                f"{counted(self._file.count, 'row')}, so nothing was explained: "
                f"{'; '.join(self._named)}{more}. Check that the model and rows are those of "
                "production, and check --threshold, --labels, --missing and --categories."
            )
