"""Reasons, as frozen values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, overload

from whycert import stored
from whycert.display import counted, html_card, json_value, show
from whycert.features.domain import Domain

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 20


@dataclass(frozen=True)
class Flip:
    """A witness in short: the changes to the row, with None for missing, and the label it gets."""

    feature: str
    changes: tuple[tuple[str, Any], ...]
    prediction: Any


@dataclass(frozen=True)
class Reason:
    """Some of a row's values, proved enough for the model's decision.

    Every row of `domain` that shares the values of `features` gets the label `prediction`. That
    holds whether or not the reason is `minimal`.

    Attributes
    ----------
    prediction
        The model's own label for the row.
    features
        The names of the features that are held, in the model's order.
    flips
        The `witnesses` in short, each with the label that it gets.
    values
        The row's values in the model's order, with None for missing.
    domain
        The values that the other features may take.
    model_fingerprint
        A digest of the model's trees, arithmetic and labels.
    """

    prediction: Any
    features: tuple[str, ...]
    flips: tuple[Flip, ...] = field(repr=False)
    values: tuple[Any, ...] = field(repr=False)
    domain: Domain = field(repr=False)
    model_fingerprint: str = field(repr=False)

    @property
    def row(self) -> dict[str, Any]:
        """The row that was explained, with NaN for missing."""
        return _with_nan(self._cells())

    @property
    def witnesses(self) -> dict[str, dict[str, Any]]:
        """For each feature proved needed, a whole row that the model decides differently.

        It equals `row` on the reason's other features.
        """
        return {flip.feature: _with_nan(self._cells(flip)) for flip in self.flips}

    @property
    def unproved(self) -> tuple[str, ...]:
        """The features that the budget left without a witness. They may be unnecessary."""
        proved = {flip.feature for flip in self.flips}
        return tuple(name for name in self.features if name not in proved)

    @property
    def minimal(self) -> bool:
        """True only when every feature has its witness, so that none can be left out."""
        return not self.unproved

    @property
    def unseen(self) -> dict[str, Any]:
        """The row's categories that the model does not know, by feature."""
        return self.domain.unseen

    @property
    def conditions(self) -> str:
        """The held values on one line, such as 'age = 61 and income is missing'."""
        return " and ".join(self._conditions()) or "any row"

    def to_dict(self) -> dict[str, Any]:
        """The reason as strict JSON, with null for missing."""

        def whole_row(flip: Flip | None = None) -> dict[str, Any]:
            return {name: json_value(value) for name, value in self._cells(flip).items()}

        return stored.header("reason") | {
            "prediction": json_value(self.prediction),
            "features": list(self.features),
            "minimal": self.minimal,
            "unproved": list(self.unproved),
            "row": whole_row(),
            "witnesses": {flip.feature: whole_row(flip) for flip in self.flips},
            "witness_predictions": {f.feature: json_value(f.prediction) for f in self.flips},
            "domain": self.domain.to_list(),
            "model_fingerprint": self.model_fingerprint,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The reason that `to_dict` stored. Nothing is proved again."""
        with stored.opening(saved, "reason"):
            domain, row = Domain.from_list(saved["domain"]), saved["row"]
            if unknown := set(saved["features"]) - set(domain.names):
                raise KeyError(*unknown)
            flips = []
            for name in domain.names:
                if (witness := saved["witnesses"].get(name)) is not None:
                    changes = ((c, witness[c]) for c in domain.names if witness[c] != row[c])
                    flips.append(Flip(name, tuple(changes), saved["witness_predictions"][name]))
            return cls(
                prediction=saved["prediction"],
                features=tuple(saved["features"]),
                flips=tuple(flips),
                values=tuple(row[name] for name in domain.names),
                domain=domain,
                model_fingerprint=saved["model_fingerprint"],
            )

    def __str__(self) -> str:
        held = [f"  {condition}" for condition in self._conditions()]
        return "\n".join([self._headline(), *held, *self._notes()])

    def _repr_html_(self) -> str:
        cells, examples = self._cells(), {flip.feature: _example(flip) for flip in self.flips}
        rows = [
            (show(name), show(cells[name]), examples.get(name, "not proved needed"))
            for name in self.features
        ]
        return html_card(self._headline(), ("Feature", "Value", "Witness"), rows, self._notes())

    def _cells(self, flip: Flip | None = None) -> dict[str, Any]:
        cells = dict(zip(self.domain.names, self.values, strict=True))
        return cells | dict(flip.changes) if flip else cells

    def _conditions(self) -> list[str]:
        cells = self._cells()
        return [_condition(name, cells[name]) for name in self.features]

    def _headline(self) -> str:
        ending = "whenever:" if self.features else "for every row."
        return f"The model predicts {show(self.prediction)} {ending}"

    def _notes(self) -> list[str]:
        notes = []
        if free := len(self.values) - len(self.features):
            others = counted(free, "other feature" if self.features else "feature")
            notes.append(f"The {others} may take {self.domain}.")
        if self.unseen:
            names = ", ".join(
                f"{show(name)} = {show(value)}" for name, value in self.unseen.items()
            )
            notes.append(f"Unseen in training, and treated as the model treats that: {names}.")
        if self.unproved:
            names = ", ".join(map(show, self.unproved))
            notes.append(f"Proved enough, but the budget ran out. Not proved needed: {names}.")
        elif self.features:
            notes.append("Proved enough, and minimal: without any one of these it no longer holds.")
        return notes


@dataclass(frozen=True)
class Reasons(Sequence[Reason]):
    """The reasons of a table's rows, in row order, with a pandas table's index or else 0, 1, ..."""

    items: tuple[Reason, ...]
    row_labels: tuple[Any, ...] = field(compare=False)

    @overload
    def __getitem__(self, index: int) -> Reason: ...
    @overload
    def __getitem__(self, index: slice) -> "Reasons": ...
    def __getitem__(self, index: int | slice) -> "Reason | Reasons":
        if isinstance(index, slice):
            return Reasons(self.items[index], self.row_labels[index])
        return self.items[index]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Reason]:
        return iter(self.items)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a line for each row, under the row's own label."""
        import pandas as pd

        columns = ("prediction", "features", "conditions", "minimal", "unproved")
        cells = {name: [getattr(item, name) for item in self] for name in columns}
        return pd.DataFrame(cells, index=pd.Index(self.row_labels))

    def to_dict(self) -> dict[str, Any]:
        """The reasons as strict JSON."""
        return stored.header("reasons") | {
            "reasons": [reason.to_dict() for reason in self],
            "row_labels": [json_value(label) for label in self.row_labels],
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The reasons that `to_dict` stored."""
        with stored.opening(saved, "reasons"):
            return cls(tuple(map(Reason.from_dict, saved["reasons"])), tuple(saved["row_labels"]))

    def __repr__(self) -> str:
        return f"<Reasons: {self._headline()}>"

    def __str__(self) -> str:
        lines = [f"  {at}: {label} whenever {held}" for at, label, held in self._first_lines()]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        header = ("Row", "Prediction", "Whenever")
        return html_card(self._headline(), header, self._first_lines(), self._notes())

    def _headline(self) -> str:
        minimal = sum(reason.minimal for reason in self)
        return f"{counted(len(self), 'reason')}, all proved enough; {minimal:,} proved minimal."

    def _first_lines(self) -> Iterator[tuple[str, str, str]]:
        for at, reason in zip(self.row_labels, self.items[:_ROWS_SHOWN], strict=False):
            caveat = "" if reason.minimal else " (not proved minimal)"
            yield show(at), show(reason.prediction), reason.conditions + caveat

    def _notes(self) -> list[str]:
        hidden = len(self) - _ROWS_SHOWN
        return [f"{hidden:,} more are not shown."] if hidden > 0 else []


def _with_nan(cells: dict[str, Any]) -> dict[str, Any]:
    return {name: math.nan if value is None else value for name, value in cells.items()}


def _condition(name: str, value: Any) -> str:
    return f"{show(name)} {'is' if value is None else '='} {show(value)}"


def _example(flip: Flip) -> str:
    changes = " and ".join(_condition(name, value) for name, value in flip.changes)
    return f"{show(flip.prediction)} if {changes}"
