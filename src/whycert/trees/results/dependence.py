"""Whether a decision depends on some features, as frozen values."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from whycert import stored
from whycert.display import counted, html_card, json_value, show
from whycert.features.domain import with_nan
from whycert.trees.results.base import Changes, HtmlTable, RowResult, stored_changes
from whycert.trees.results.reasons import Reason, in_short, in_words
from whycert.trees.results.tables import ResultTable

DependenceStatus = Literal["independent", "dependent", "unknown"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Dependence(RowResult):
    """Whether one row has a reason that uses none of `features`.

    It says nothing of other features that stand in for them.

    Attributes
    ----------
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
    """

    features: tuple[str, ...]
    reason: Reason | None = None
    flip: Changes = ()
    witness_prediction: Any = None
    outside_data: tuple[str, ...] = ()
    within_data: bool | None = None

    @property
    def status(self) -> DependenceStatus:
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
        return with_nan(self._cells(self.flip)) if self.flip else None

    @property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """The old and the new value of each feature that the witness changes."""
        old, new = self.row, with_nan(dict(self.flip))
        return self._as_booleans({name: (old[name], new[name]) for name in new})

    def to_dict(self) -> dict[str, Any]:
        """The answer as strict JSON, with null for missing."""
        return stored.header("dependence") | {
            "status": self.status,
            "prediction": json_value(self.prediction),
            "features": list(self.features),
            "reason": self.reason and self.reason.to_dict(),
            "row": self._stored_row(),
            "witness": self._stored_row(self.flip) if self.flip else None,
            "witness_prediction": json_value(self.witness_prediction),
            "outside_data": list(self.outside_data),
            "within_data": self.within_data,
            **self._stored_model(),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The answer that `to_dict` stored. Nothing is proved again."""
        with stored.opening(saved, "dependence"):
            shared = cls._restored(saved, row := saved["row"])
            return cls(
                **shared,
                features=tuple(saved["features"]),
                reason=saved["reason"] and Reason.from_dict(saved["reason"]),
                flip=stored_changes(shared["domain"], row, saved["witness"] or row),
                witness_prediction=saved["witness_prediction"],
                outside_data=tuple(saved["outside_data"]),
                within_data=saved["within_data"],
            )

    def __bool__(self) -> bool:
        raise TypeError("A Dependence has three outcomes, so it is not true or false. Use .status.")

    def __repr__(self) -> str:
        return f"<Dependence: {self._headline()}>"

    def __str__(self) -> str:
        return super().__str__() if self.reason is None else f"{self._headline()}\n{self.reason}"

    def _repr_html_(self) -> str:
        if self.reason is None:
            return super()._repr_html_()
        return html_card(self._headline(), (), ()) + self.reason._repr_html_()

    def _records(self) -> list[dict[str, Any]]:
        record = {name: getattr(self, name) for name in Dependences.columns}
        return [record | {"reason": self.reason and in_short(self.reason)}]

    def _brief(self) -> tuple[str, str]:
        if self.reason is not None:
            return self.status, f"{show(self.prediction)} whenever {in_short(self.reason)}"
        if not self.flip:
            return self.status, "the budget ran out"
        ending = " (not seen in data)" if self.outside_data else ""
        changes = in_words(self.flip, self.wording)
        return self.status, f"{show(self.witness_prediction)} if {changes}{ending}"

    def _lines(self) -> list[str]:
        return [f"{name} goes from {old} to {new}" for name, old, new in self._table()[1]]

    def _table(self) -> HtmlTable:
        cells, text = self._cells(), self.wording.value
        moves = [(show(name), text(name, cells[name]), text(name, new)) for name, new in self.flip]
        return ("Feature", "This row", "Witness"), moves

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


class Dependences(ResultTable[Dependence]):
    """The `Dependence` of each row of a table, in row order."""

    kind, item_type, _key = "dependences", Dependence, "dependences"
    columns = ("prediction", "status", "within_data", "changes", "witness_prediction", "reason")
    _header, _line = ("Row", "Status", "Evidence"), "{}: {}; {}"

    def _headline(self) -> str:
        counts = Counter(answer.status for answer in self)
        real = sum(bool(answer.within_data) for answer in self)
        return (
            f"{counted(len(self), 'decision')}: {counts['dependent']:,} dependent ({real:,} on "
            f"values seen in data), {counts['independent']:,} independent, "
            f"{counts['unknown']:,} unknown."
        )
