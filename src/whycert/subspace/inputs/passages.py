"""A list of passages as features, such as those retrieved for one question."""

import hashlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from itertools import compress
from string import Formatter
from typing import Any, ClassVar

from whycert.errors import InputError
from whycert.subspace.designs import Masks
from whycert.subspace.origin import Kind, Origin


@dataclass(frozen=True)
class Passages:
    r"""The features of a list of passages are its passages. The question is never dropped.

    Parameters
    ----------
    question
        With one, the base model gets prompts, each with the kept passages and the question.
        Without, it gets lists of the kept passages, and must know the question itself.
    template
        The prompt, with the fields `{passages}` and `{question}`.
    separator
        What joins the kept passages.

    Examples
    --------
    >>> Passages("Who wrote it?").split(["Ada wrote it.", "It rained."]).whole()
    ['Ada wrote it.\n\nIt rained.\n\nQuestion: Who wrote it?\nAnswer:']
    """

    question: str | None = None
    template: str = "{passages}\n\nQuestion: {question}\nAnswer:"
    separator: str = "\n\n"

    kind: ClassVar[Kind] = "passage"
    noun: ClassVar[str] = "list of passages"
    shrinks: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.question, str | None) or not isinstance(self.separator, str):
            raise InputError("The question and the separator must each be a str.")
        try:
            fields = {name for _, name, _, _ in Formatter().parse(self.template)} - {None}
            is_valid = fields == {"passages", "question"} and bool(self.prompt(["passage"]))
        except (LookupError, TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError(
                "template must hold the fields {passages} and {question}, and no other; "
                f"got {self.template!r:.80}. Double any other brace."
            )

    def split(self, given: Any, name: str = "The list of passages") -> "SplitPassages":
        """Check a list of passages."""
        if not _is_list(given) or not (passages := tuple(given)):
            raise InputError(
                f"{name} must hold at least one str; got {given!r:.80}. Pass a list of passages."
            )
        for at, passage in enumerate(passages):
            if not isinstance(passage, str) or not passage.strip():
                raise InputError(f"{name} has no text at position {at}; got {passage!r:.80}.")
        return SplitPassages(tuple(map(str, passages)), self)

    def several(self, given: Any) -> Iterable[Any] | None:
        """The lists in a list of them, or None if this is one list of passages."""
        is_nested = isinstance(given, list | tuple) and given and _is_list(given[0])
        return given if is_nested else None

    def prompt(self, passages: Iterable[str]) -> str:
        """The prompt that holds these passages."""
        joined = self.separator.join(passages)
        return self.template.format(passages=joined, question=self.question or "")


class SplitPassages:
    """One list of passages. A batch is a list of prompts, or of lists of passages."""

    def __init__(self, passages: tuple[str, ...], features: Passages) -> None:
        self.names, self._features = passages, features
        self.origin = Origin("passage", question=features.question)
        self.copy_bytes = 4 * len(features.prompt(passages))

    def key(self, mask: Masks) -> bytes:
        """A digest of the kept passages, so that repeated ones cost no further query."""
        return hashlib.sha256(ascii(list(compress(self.names, mask))).encode()).digest()

    def rebuild(self, masks: Masks) -> list[Any]:
        """For each mask, the kept passages in order."""
        return [self._input(list(compress(self.names, mask))) for mask in masks]

    def whole(self) -> list[Any]:
        """Every passage."""
        return [self._input(list(self.names))]

    def _input(self, passages: list[str]) -> Any:
        return passages if self._features.question is None else self._features.prompt(passages)


def _is_list(given: Any) -> bool:
    is_other = isinstance(given, str | bytes | Mapping | Set) or hasattr(given, "columns")
    return isinstance(given, Iterable) and not is_other
