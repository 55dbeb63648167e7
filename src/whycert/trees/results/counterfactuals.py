"""Counterfactuals and robustness radii, as frozen values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import ROUND_FLOOR, Context
from typing import Any, Self, get_args

from whycert import stored
from whycert.display import figures, json_value, show
from whycert.features.domain import Categorical, is_ignored, with_nan
from whycert.trees.model.precision import NOISE, ZERO
from whycert.trees.results.base import Changes, HtmlTable, Result, stored_changes
from whycert.trees.results.caveats import Caveat
from whycert.trees.results.constraints import clauses
from whycert.trees.results.question import RecourseQuestion, Status
from whycert.trees.results.tables import ResultTable
from whycert.wording import is_computed

_CHANGES_SHOWN = 30
_MOST_LEFT_OUT = 0.005  # of a new value as it prints, however large: under half a cent


@dataclass(frozen=True, kw_only=True)
class Counterfactual(RecourseQuestion):
    """A row near the original that the model labels differently, and what is proved about it.

    Attributes
    ----------
    status
        "optimal": no allowed row is nearer. "feasible": the row works, but a nearer one may exist.
        "impossible": no row within `constraints` gets the label. "unknown": none was found, and
        none was ruled out.
    distance
        From the original to `row`, or None if there is no row.
    lower_bound
        No allowed row that is nearer than this gets the label. Infinite if it is impossible.
    new_prediction
        The real model's label for `row`, or None.
    new_values
        The changed features' names and values.
    seconds
        The CPU time taken to find a first row, and to improve on it. It is not stored or compared.
    """

    status: Status
    distance: float | None
    lower_bound: float
    new_prediction: Any
    new_values: Changes
    seconds: tuple[float, float] = field(default=(0.0, 0.0), compare=False, repr=False)

    @property
    def row(self) -> dict[str, Any] | None:
        """The whole changed row, with NaN for missing; or None if none was found."""
        return None if self.distance is None else with_nan(self._cells(self.new_values))

    @property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """Each changed feature's old and new value."""
        old = self.original
        new = with_nan(dict(self.new_values))
        return self._as_booleans({name: (old[name], new[name]) for name in new})

    @property
    def summary(self) -> str:
        """The changes on one line, such as 'income from 40 to 56'."""
        if self.distance is None:
            return "no row"
        changes = (f"{name} from {old} to {new}" for name, old, new in self._table()[1])
        return ", ".join([*changes, *self._hidden()]) or "no change"

    def to_dict(self) -> dict[str, Any]:
        """The counterfactual as strict JSON, with null for missing and for an infinite bound."""
        answer = {
            "status": self.status,
            "row": None if self.distance is None else self._stored_row(self.new_values),
            "new_prediction": json_value(self.new_prediction),
            "distance": self.distance,
            "lower_bound": _finite(self.lower_bound),
        }
        return stored.header("counterfactual") | answer | self._stored_question()

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The counterfactual that `to_dict` stored. Nothing is proved again."""
        with stored.opening(saved, "counterfactual"):
            row, has_row = saved["row"], saved["status"] in ("optimal", "feasible")
            if saved["status"] not in get_args(Status) or has_row == (row is None):
                raise ValueError(saved["status"])
            question = cls._restored_question(saved)
            changes = stored_changes(question["domain"], saved["original"], row) if has_row else ()
            return cls(
                **question,
                status=saved["status"],
                distance=float(saved["distance"]) if has_row else None,
                lower_bound=_unbounded(saved["lower_bound"]),
                new_prediction=saved["new_prediction"],
                new_values=changes,
            )

    def _records(self) -> list[dict[str, Any]]:
        return [{name: getattr(self, name) for name in Counterfactuals.columns}]

    def _brief(self) -> tuple[str, str]:
        return self.summary, self.status

    def _lines(self) -> list[str]:
        return [f"{name}: {old} -> {new}" for name, old, new in self._table()[1]]

    def _table(self) -> HtmlTable:
        old = self._cells()
        return ("Feature", "From", "To"), [
            (show(name), self.shown(name, old[name]), self._new(name, old[name], new))
            for name, new in self.new_values[:_CHANGES_SHOWN]
        ]

    def _new(self, name: str, old: Any, value: Any) -> str:
        """A new value, without the noise of a round threshold.

        It is "just above" that only after a rise, since the floats on the row's side do not work.
        """
        value = self.wording.plain(name, value)
        if isinstance(value, float) and is_computed(value):
            for near in (0.0, *(float(figures(value, count)) for count in range(1, 8))):
                if abs(value - near) <= min(max(NOISE * abs(value), ZERO), _MOST_LEFT_OUT):
                    if old is None or not min(old, value) <= near <= max(old, value):
                        return f"about {show(near)}"
                    return f"just {'above' if value > near else 'below'} {show(near)}"
        return show(value)

    def _hidden(self) -> list[str]:
        hidden = len(self.new_values) - _CHANGES_SHOWN
        return [f"and {hidden:,} more"] * (hidden > 0)

    def _headline(self) -> str:
        now = self._label
        if self.status == "impossible":
            return f"The model predicts {now}, and no allowed change gives {self._wanted()}."
        if self.status == "unknown":
            return f"The model predicts {now}. No change that gives {self._wanted()} was found."
        if not self.new_values:
            return f"The model already predicts {now}, so nothing needs to change."
        new = self.wording.label(self.new_prediction)
        return f"The model predicts {now}, and would predict {new} with:"

    def _notes(self) -> list[str]:
        limits = "; ".join(clauses(self.constraints, brief=True, words=self.wording))
        if self.status == "impossible":
            return [f"Proved under these limits: {limits}." if limits else "Proved."]
        if self.distance is None:
            return []
        proof = " Proved nearest." * (self.status == "optimal")
        note = f"The {self.metric} distance is {_size(self.distance)}.{proof}"
        return [*self._hidden(), note] if self.new_values else []

    def _unfinished(self) -> list[str]:
        if self.status in ("optimal", "impossible"):
            return []
        bound = f"none is nearer than {_rounded_down(self.lower_bound)}"
        if self.distance is None:
            return [f"One may still exist, but {bound} in {self.metric} distance."]
        return [f"Not proved nearest; {bound}."]


class Counterfactuals(ResultTable[Counterfactual]):
    """The counterfactuals of a table's rows, in row order."""

    kind, item_type = "counterfactuals", Counterfactual
    columns = ("prediction", "new_prediction", "status", "distance", "lower_bound", "changes")


@dataclass(frozen=True)
class Radius(Result):
    """How far a row is from every other label.

    Attributes
    ----------
    radius
        Every row of the domain that is nearer than this has the row's label. That is proved,
        whether or not the radius is `exact`. It is infinite if no row has another label.
    missing
        Whether that covers values that go missing or are filled in, each as a change of size 1.
    nearest
        The nearest row found that has another label.
    """

    radius: float
    missing: bool
    nearest: Counterfactual

    @property
    def prediction(self) -> Any:
        """The model's own label for the row."""
        return self.nearest.prediction

    @property
    def status(self) -> Status:
        """The status of the search for another label."""
        return self.nearest.status

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """Those of the row."""
        return self.nearest.caveats

    @property
    def exact(self) -> bool:
        """Whether no larger radius holds, apart from rounding."""
        return self.status in ("optimal", "impossible")

    @property
    def upper_bound(self) -> float:
        """The distance of a row that has another label, or infinity if none was found."""
        return _unbounded(self.nearest.distance)

    @property
    def summary(self) -> str:
        """The radius on one line."""
        return f"{'' if self.exact else 'at least '}{_rounded_down(self.radius)}"

    def to_dict(self) -> dict[str, Any]:
        """The radius as strict JSON, with null for infinity."""
        own = {"radius": _finite(self.radius), "exact": self.exact, "missing": self.missing}
        return (
            stored.header("radius")
            | own
            | {"nearest": self.nearest.to_dict()}
            | self._stored_caveats()
        )

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The radius that `to_dict` stored. Nothing is proved again."""
        with stored.opening(saved, "radius"):
            nearest = Counterfactual.from_dict(saved["nearest"])
            return cls(_unbounded(saved["radius"]), saved["missing"], nearest)

    def _records(self) -> list[dict[str, Any]]:
        return [{name: getattr(self, name) for name in Radii.columns}]

    def _brief(self) -> tuple[str, str]:
        return self.summary, self.status

    def _headline(self) -> str:
        if self.upper_bound < ZERO:
            return f"The model predicts {show(self.prediction)}, but the row lies on a threshold."
        distance = f"{_rounded_down(self.radius)} in {self.nearest.metric} distance"
        rows = "every row" if self.radius == math.inf else f"every row nearer than {distance}"
        which = "the same values" if None in self.nearest.values else "no value"
        proviso = "" if self.missing else f", with {which} missing"
        return f"The model predicts {show(self.prediction)} for {rows}{proviso}."

    def _notes(self) -> list[str]:
        near, notes = self.nearest, []
        if near.distance is not None:
            label = show(near.new_prediction)
            notes.append(f"At {_size(near.distance)} it predicts {label}: {near.summary}.")
        features = [f for f in near.domain.features if not is_ignored(f)]
        if (self.missing and not all(f.missing for f in features)) or any(
            isinstance(f, Categorical) for f in features
        ):
            notes.append(f"The features may take {near.domain}.")
        return notes

    def _unfinished(self) -> list[str]:
        return ["The search was cut short, so the radius may be larger."] * (not self.exact)


class Radii(ResultTable[Radius]):
    """The robustness radii of a table's rows, in row order."""

    kind, item_type = "radii", Radius
    columns = ("prediction", "radius", "upper_bound", "exact")


def _finite(value: float) -> float | None:
    return None if value == math.inf else value


def _unbounded(value: float | None) -> float:
    return math.inf if value is None else float(value)


def _size(distance: float) -> str:
    """A distance in four digits. That from 0 to a library's threshold of 0 is only noise."""
    return "almost 0" if 0 < distance < ZERO else figures(distance, 4)


def _rounded_down(bound: float) -> str:
    """A lower bound in four digits, which is still one."""
    return "0" if bound < ZERO else show(float(Context(4, ROUND_FLOOR).create_decimal(repr(bound))))
