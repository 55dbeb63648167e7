"""Whether a decision depends on some features, as frozen values."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from whycert import stored
from whycert.display import counted, html_card, json_value, show
from whycert.features.domain import Domain, with_nan
from whycert.trees.results.reasons import Reason, in_short, in_words
from whycert.trees.results.sequences import ByRow

Status = Literal["independent", "dependent", "unknown"]


@dataclass(frozen=True, repr=False)
class Dependence:
    """Whether one row has a reason that uses none of `features`.

    It says nothing of other features that stand in for them.

    Attributes
    ----------
    prediction
        The model's own label for the row.
    features
        The features asked about, in the model's order.
    reason
        A reason that uses none of them, if one was found.
    flip, witness_prediction
        Otherwise the `witness` in short, with None for missing, and the label that it gets.
    outside_data
        The features to which the witness gives a value that their column of `data` never has.
    within_data
        Whether values seen in `data` can change the label. None if that was not settled.
    values, domain, model_fingerprint
        As in a `Reason`.
    """

    prediction: Any
    features: tuple[str, ...]
    reason: Reason | None
    flip: tuple[tuple[str, Any], ...]
    witness_prediction: Any
    outside_data: tuple[str, ...]
    within_data: bool | None
    values: tuple[Any, ...]
    domain: Domain
    model_fingerprint: str

    @property
    def status(self) -> Status:
        """Proved by `reason` or by `witness`; or "unknown" if the budget ran out."""
        if self.reason is not None:
            return "independent"
        return "dependent" if self.flip else "unknown"

    @property
    def row(self) -> dict[str, Any]:
        """The row that was asked about, with NaN for missing."""
        return with_nan(self._cells())

    @property
    def witness(self) -> dict[str, Any] | None:
        """A whole row that differs only in `features`, and that the model decides differently."""
        return with_nan(self._cells() | dict(self.flip)) if self.flip else None

    @property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """The old and the new value of each feature that the witness changes."""
        row = self.row
        return {name: (row[name], new) for name, new in with_nan(dict(self.flip)).items()}

    def to_dict(self) -> dict[str, Any]:
        """The answer as strict JSON, with null for missing."""
        row = {name: json_value(value) for name, value in self._cells().items()}
        changes = {name: json_value(value) for name, value in self.flip}
        return stored.header("dependence") | {
            "status": self.status,
            "prediction": json_value(self.prediction),
            "features": list(self.features),
            "reason": self.reason and self.reason.to_dict(),
            "row": row,
            "witness": row | changes if changes else None,
            "witness_prediction": json_value(self.witness_prediction),
            "outside_data": list(self.outside_data),
            "within_data": self.within_data,
            "domain": self.domain.to_list(),
            "model_fingerprint": self.model_fingerprint,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The answer that `to_dict` stored. Nothing is proved again."""
        with stored.opening(saved, "dependence"):
            domain, row = Domain.from_list(saved["domain"]), saved["row"]
            other = saved["witness"] or row
            return cls(
                prediction=saved["prediction"],
                features=tuple(saved["features"]),
                reason=saved["reason"] and Reason.from_dict(saved["reason"]),
                flip=tuple(
                    (name, other[name]) for name in domain.names if other[name] != row[name]
                ),
                witness_prediction=saved["witness_prediction"],
                outside_data=tuple(saved["outside_data"]),
                within_data=saved["within_data"],
                values=tuple(row[name] for name in domain.names),
                domain=domain,
                model_fingerprint=saved["model_fingerprint"],
            )

    def __bool__(self) -> bool:
        raise TypeError("A Dependence has three outcomes, so it is not true or false. Use .status.")

    def __repr__(self) -> str:
        return f"<Dependence: {self._headline()}>"

    def __str__(self) -> str:
        if self.reason is not None:
            return f"{self._headline()}\n{self.reason}"
        lines = [f"  {name} goes from {old} to {new}" for name, old, new in self._moves()]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        header = ("Feature", "This row", "Witness")
        card = html_card(self._headline(), header, self._moves(), self._notes())
        return card + (self.reason._repr_html_() if self.reason else "")

    def _cells(self) -> dict[str, Any]:
        return dict(zip(self.domain.names, self.values, strict=True))

    def _moves(self) -> list[tuple[str, str, str]]:
        cells = self._cells()
        return [(show(name), show(cells[name]), show(new)) for name, new in self.flip]

    def _headline(self) -> str:
        names, label = " or ".join(map(show, self.features)), show(self.prediction)
        if self.status == "independent":
            return f"This decision does not depend on {names}."
        if self.status == "unknown":
            return f"The budget ran out before it was settled whether {label} depends on {names}."
        other = show(self.witness_prediction)
        return f"Every reason for {label} uses {names}. The model predicts {other} if:"

    def _notes(self) -> list[str]:
        if not self.outside_data:
            return ["Every new value occurs in data."] if self.flip else []
        names = ", ".join(map(show, self.outside_data))
        if self.within_data is None:
            ending = "The budget ran out before values from data were ruled out."
        else:
            ending = "Values from data alone never change this decision."
        return [f"data has no such value of: {names}. {ending}"]


@dataclass(frozen=True, repr=False)
class Dependences(ByRow[Dependence]):
    """The `Dependence` of each row of a table, in row order."""

    _header = ("Row", "Status", "Evidence")
    _line = "  {}: {}; {}"

    def to_dict(self) -> dict[str, Any]:
        """The answers as strict JSON."""
        labels = [json_value(label) for label in self.row_labels]
        answers = [answer.to_dict() for answer in self]
        return stored.header("dependences") | {"dependences": answers, "row_labels": labels}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The answers that `to_dict` stored."""
        with stored.opening(saved, "dependences"):
            answers = map(Dependence.from_dict, saved["dependences"])
            return cls(tuple(answers), tuple(saved["row_labels"]))

    def _columns(self) -> dict[str, list[Any]]:
        names = ("prediction", "status", "within_data", "changes", "witness_prediction")
        columns = {name: [getattr(answer, name) for answer in self] for name in names}
        return columns | {"reason": [answer.reason and in_short(answer.reason) for answer in self]}

    def _headline(self) -> str:
        counts = Counter(answer.status for answer in self)
        real = sum(bool(answer.within_data) for answer in self)
        return (
            f"{counted(len(self), 'decision')}: {counts['dependent']:,} dependent ({real:,} on "
            f"values seen in data), {counts['independent']:,} independent, "
            f"{counts['unknown']:,} unknown."
        )

    def _cells(self, item: Dependence) -> tuple[str, str]:
        if item.reason is not None:
            return item.status, f"{show(item.prediction)} whenever {in_short(item.reason)}"
        if not item.flip:
            return item.status, "the budget ran out"
        caveat = " (not seen in data)" if item.outside_data else ""
        return item.status, f"{show(item.witness_prediction)} if {in_words(item.flip)}{caveat}"
