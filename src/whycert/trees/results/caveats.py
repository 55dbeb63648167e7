"""What a reader must know before trusting a result. Every view of a result shows its caveats."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from whycert.display import counted, json_value
from whycert.wording import VERBATIM, Wording

CaveatKind = Literal["unseen", "label_positions", "marker", "derived", "rounding"]

_SENTENCES: dict[CaveatKind, str] = {
    "unseen": "Unseen in training{rows}, and treated as the model treats that: {cells}.",
    "label_positions": "Labels are positions (0, 1, ...), because the model does not record its "
    "own. Name them with labels= or --labels.",
    "marker": "Taken for a number{rows}, though it may mark a missing value, which could change "
    "this result: {cells}. XGBoost does not record its marker. Name it with missing= or --missing, "
    "or pass nan if there is none.",
    "derived": "Derived columns are treated as free here, whatever their formulas say: {cells}.",
    "rounding": "Scores that combine several models are compared and bounded only up to rounding "
    "in the steps that combine them, which can move their last digits.",
}
_CELLS_SHOWN = 8  # A column of identifiers has an unseen value in every row.


@dataclass(frozen=True)
class Caveat:
    """One warning. Its `str` is a sentence.

    Attributes
    ----------
    kind
        "unseen": a row has a category that the model does not know, such as a misspelt one.
        "label_positions": the model does not record its labels, so their positions stand for them.
        "marker": the result rests on a number that the model may take for a missing value.
        "derived": columns that follow others were left free to take any value.
        "rounding": a check of a blend's raw score leaves out the rounding of its last steps.
    cells
        The features and values that it is about.
    rows
        In a result about many rows, how many it holds for.
    """

    kind: CaveatKind
    cells: tuple[tuple[str, Any], ...] = ()
    rows: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """The caveat as strict JSON."""
        cells = [[name, json_value(value)] for name, value in self.cells]
        return {"kind": self.kind, "cells": cells, "rows": self.rows}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The caveat that `to_dict` stored."""
        if saved["kind"] not in _SENTENCES:
            raise KeyError(saved["kind"])
        return cls(saved["kind"], tuple((name, own) for name, own in saved["cells"]), saved["rows"])

    def __str__(self) -> str:
        return self.said(VERBATIM)

    def said(self, words: Wording) -> str:
        """The sentence, in the user's words. Without those, it is the same in every view."""
        words = replace(words, reader=False)
        shown = self.cells if self.rows is None else self.cells[:_CELLS_SHOWN]
        cells = ", ".join(
            f"{words.name(name)} = {words.value(name, value)}" for name, value in shown
        )
        if hidden := len(self.cells) - len(shown):
            cells += f" and {hidden:,} more"
        rows = "" if self.rows is None else f" in {counted(self.rows, 'row')}"
        return _SENTENCES[self.kind].format(rows=rows, cells=cells)


class CaveatCounter:
    """Merges the caveats of many rows into one of each kind. The rows' order does not matter."""

    def __init__(self, caveats: Iterable[Caveat] = ()) -> None:
        self._rows: Counter[CaveatKind] = Counter()
        self._cells: defaultdict[CaveatKind, set[tuple[str, Any]]] = defaultdict(set)
        self.update(caveats)

    def update(self, caveats: Iterable[Caveat]) -> None:
        """Count more caveats, of one row or of many."""
        for caveat in caveats:
            self._rows[caveat.kind] += caveat.rows or 1
            self._cells[caveat.kind].update(caveat.cells)

    def merged(self) -> tuple[Caveat, ...]:
        """A caveat for each kind that was met."""
        return tuple(
            Caveat(kind, tuple(sorted(self._cells[kind], key=str)), self._rows[kind])
            for kind in _SENTENCES
            if self._rows[kind]
        )


def restored_caveats(saved: Mapping[str, Any]) -> tuple[Caveat, ...]:
    """The caveats of a stored result."""
    return tuple(map(Caveat.from_dict, saved.get("caveats", ())))
