"""Reasons, as frozen values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, overload

from whycert import stored
from whycert.display import counted, json_value, show
from whycert.features.domain import Categorical, with_nan
from whycert.trees.results.base import (
    Changes,
    HtmlTable,
    Result,
    RowResult,
    stored_changes,
    wording_over,
)
from whycert.trees.results.caveats import Caveat
from whycert.trees.results.rules import Condition, Rule, open_ends, premise_of, reworded
from whycert.trees.results.tables import ResultTable
from whycert.wording import VERBATIM, Wording

if TYPE_CHECKING:
    import pandas as pd

SHORTER_ANSWERS = "For a shorter answer, counted on data, use factors() or short_rule()."
_MOST_AT_A_GLANCE = 5  # conditions; a longer reason points to the shorter answers


@dataclass(frozen=True)
class Flip:
    """A witness in short: the changes to the row, with None for missing, and the label it gets."""

    feature: str
    changes: Changes
    prediction: Any
    wording: Wording = field(default=VERBATIM, repr=False, compare=False)

    def __str__(self) -> str:
        return self.said(self.wording)

    def said(self, words: Wording) -> str:
        """The witness in the user's words."""
        return f"{words.label(self.prediction)} if {in_words(self.changes, words)}"


@dataclass(frozen=True, kw_only=True)
class Reason(RowResult):
    """Some of a row's values, proved enough for the model's decision.

    Every row of `domain` that shares the values of `features` gets the label `prediction`, or
    from a regressor a number in `interval`. That holds whether or not the reason is `minimal`.

    Attributes
    ----------
    features
        The names of the features that are held, in the model's order.
    flips
        The `witnesses` in short, each with the label that it gets.
    widened
        The `rule`, if the reason was widened.
    smallest
        Whether it was proved that no reason has fewer features. None unless that was asked for.
    avoid
        The features that were to be avoided. `smallest` then means that no reason uses fewer of
        them, and none that uses as few is shorter.
    strongest_first
        The `features` as they print: first those on which the row's margin rests most, by an
        estimate. If it is empty, they print in the model's order.
    has_data
        Whether the explainer had `data`, which factors and short rules need.
    """

    features: tuple[str, ...]
    flips: tuple[Flip, ...] = field(repr=False)
    widened: Rule | None = field(default=None, repr=False)
    smallest: bool | None = field(default=None, repr=False)
    avoid: tuple[str, ...] = field(default=(), repr=False)
    strongest_first: tuple[str, ...] = field(default=(), repr=False, compare=False)
    has_data: bool = field(default=False, repr=False, compare=False)

    @property
    def row(self) -> dict[str, Any]:
        """The row that was explained, with NaN for missing."""
        return with_nan(self._cells())

    @property
    def witnesses(self) -> dict[str, dict[str, Any]]:
        """For each feature proved needed, a whole row that the model decides differently.

        It equals `row` on the reason's other features.
        """
        row = self.row
        return {flip.feature: row | with_nan(dict(flip.changes)) for flip in self.flips}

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
    def outcome(self) -> Any:
        """What is proved of the prediction: its label, or its `interval` in words."""
        return self.interval.in_short() if self.interval else self.prediction

    @property
    def conditions(self) -> str:
        """The held values on one line, such as 'age = 61 and income is missing'."""
        return " and ".join(self._conditions()) or "any row"

    @property
    def rule(self) -> Rule:
        """The reason as conditions: as wide as was proved under `widen=True`, else exact values."""
        if self.widened is not None:
            return self.widened
        conditions = []
        for feature, value in zip(self.domain.features, self.values, strict=True):
            if feature.name not in self.features:
                continue
            if isinstance(feature, Categorical):
                codes = [code for code in range(feature.size) if feature.decode(code) == value]
                conditions.append(Condition.of_categories(feature, codes, value is None))
            else:
                bounds = None if value is None else (value, value)
                conditions.append(Condition(feature.name, bounds, missing=value is None))
        held = reworded(conditions, wording_over(self.domain))
        return Rule(self.outcome, held, self.features, None, None, self.strongest_first)

    def to_dict(self) -> dict[str, Any]:
        """The reason as strict JSON, with null for missing."""
        row = self._stored_row()
        return stored.header("reason") | {
            "prediction": json_value(self.prediction),
            "features": list(self.features),
            "minimal": self.minimal,
            "unproved": list(self.unproved),
            "row": row,
            "witnesses": {
                flip.feature: row | {name: json_value(new) for name, new in flip.changes}
                for flip in self.flips
            },
            "witness_predictions": {f.feature: json_value(f.prediction) for f in self.flips},
            **self._stored_model(),
            "rule": self.widened and self.widened.to_entry(),
            "smallest": self.smallest,
            "avoid": list(self.avoid),
            **({"strongest_first": list(self.strongest_first)} if self.strongest_first else {}),
            **({"has_data": True} if self.has_data else {}),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The reason that `to_dict` stored. Nothing is proved again."""
        with stored.opening(saved, "reason"):
            shared = cls._restored(saved, row := saved["row"])
            domain = shared["domain"]
            order = tuple(saved.get("strongest_first", ()))
            if sorted(order) != sorted(
                saved["features"]
            ):  # They print, so they must be the proved.
                order = ()
            outcome = shared["interval"].in_short() if shared["interval"] else saved["prediction"]
            rule = saved.get("rule") and Rule.from_entry(saved["rule"], outcome, order)
            named = {*saved["features"], *(c.feature for c in (rule.conditions if rule else ()))}
            if unknown := named - set(domain.names):
                raise KeyError(*unknown)
            flips = []
            for name in domain.names:
                if (witness := saved["witnesses"].get(name)) is not None:
                    changes = stored_changes(domain, row, witness)
                    flips.append(Flip(name, changes, saved["witness_predictions"][name]))
            return cls(
                **shared,
                features=tuple(saved["features"]),
                flips=tuple(flips),
                widened=rule,
                smallest=saved.get("smallest"),
                avoid=tuple(saved.get("avoid", ())),
                strongest_first=order,
                has_data=bool(saved.get("has_data")),
            )

    def _reword(self, words: Wording) -> None:
        self._set(flips=tuple(replace(flip, wording=words) for flip in self.flips))
        if rule := self.widened:
            self._set(widened=replace(rule, conditions=reworded(rule.conditions, words)))

    def _records(self) -> list[dict[str, Any]]:
        record = {name: getattr(self, name) for name in (*Reasons.columns, "smallest")}
        if self.interval:
            record |= self.interval._asdict()
        if rule := self.widened:
            record |= {"rule": rule.premise, "widest": rule.widest, "covered": rule.covered}
        return [record]

    def _brief(self) -> tuple[str, str]:
        return show(self.outcome), in_short(self)

    def _lines(self) -> list[str]:
        if self.widened is None:
            return self._conditions()
        cells = self._cells()
        return [own.beside(cells[own.feature], self.wording) for own in self.widened.printed]

    def _premise(self) -> str:
        return premise_of(self.rule.printed, self.wording)

    def _table(self) -> HtmlTable:
        cells, examples = self._cells(), {flip.feature: str(flip) for flip in self.flips}
        allowed = {condition.feature: condition.allowed for condition in self.rule.printed}
        own = {name: self.wording.value(name, cells[name]) for name in allowed}
        rows = [
            (show(name), text, own[name], examples.get(name, "not proved needed"))
            for name, text in allowed.items()
        ]
        return ("Feature", "Is", "This row", "Witness"), rows

    def _conditions(self) -> list[str]:
        cells = self._cells()
        names = self.strongest_first or self.features
        return [_condition(name, cells[name], self.wording) for name in names]

    def _headline(self) -> str:
        ending = "whenever:" if self.rule.conditions else "for every row."
        return f"{self._opening()} {ending}"

    def _opening(self) -> str:
        stays = f" here, and {self.outcome}" if self.interval else ""
        return f"The model predicts {self._label}{stays}"

    def _notes(self) -> list[str]:
        rule = self.widened
        notes = [*rule._coverage(), *open_ends(rule.conditions)] if rule else []
        if free := len(self.values) - len(self.features):
            others = counted(free, "other feature" if self.features else "feature")
            notes.append(f"The {others} may take {self._scope(self.features)}.")
        if self.smallest:
            notes.append(self._note_on_size())
        if self.features and self.minimal:
            notes.append("Proved enough, and minimal: without any one of these it no longer holds.")
        if self.has_data and len(self.features) > _MOST_AT_A_GLANCE:
            notes.append(SHORTER_ANSWERS)
        return notes

    def _unfinished(self) -> list[str]:
        notes = self.widened._unfinished(self.wording) if self.widened else []
        if self.smallest is False:
            notes.append("The budget ran out before this was proved to be a smallest reason.")
        if self.unproved:
            names = ", ".join(map(self.wording.name, self.unproved))
            notes.append(f"Proved enough, but the budget ran out. Not proved needed: {names}.")
        return notes

    def _note_on_size(self) -> str:
        if not self.avoid:
            return "Proved smallest: no reason has fewer features."
        names = ", ".join(map(show, self.avoid))
        return f"Proved smallest among the reasons that use the fewest of: {names}."


class Reasons(ResultTable[Reason]):
    """The reasons of a table's rows, in row order, with a pandas table's index or else 0, 1, ..."""

    kind, item_type, _key = "reasons", Reason, "reasons"
    columns = ("prediction", "features", "conditions", "minimal", "unproved")
    _header, _line = ("Row", "Prediction", "Whenever"), "{}: {} whenever {}"

    def _columns(self) -> list[str]:
        rules = [reason.widened for reason in self if reason.widened]
        return [
            *self.columns,
            *["low", "high"] * any(reason.interval for reason in self),
            *["smallest"] * any(reason.smallest is not None for reason in self),
            *["rule", "widest"] * bool(rules),
            *["covered"] * any(rule.covered is not None for rule in rules),
        ]

    def _headline(self) -> str:
        proved = f"{sum(reason.minimal for reason in self):,} proved minimal"
        if any(reason.smallest is not None for reason in self):
            proved += f", and {sum(bool(reason.smallest) for reason in self):,} smallest"
        return f"{counted(len(self), 'reason')}, all proved enough; {proved}."


@dataclass(frozen=True, repr=False)
class Alternatives(Result, Sequence[Reason]):
    """Different reasons for one row's decision, shortest first unless some avoid more.

    Attributes
    ----------
    complete
        True only when it was proved that the row has no other minimal reason.
    settled
        False if the budget cut the search short. When `smallest` was asked for, True means that no
        reason left out ranks before one that is listed.
    """

    items: tuple[Reason, ...]
    complete: bool
    settled: bool

    @overload
    def __getitem__(self, index: int) -> Reason: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Reason, ...]: ...
    def __getitem__(self, index: int | slice) -> Reason | tuple[Reason, ...]:
        return self.items[index]

    def __len__(self) -> int:
        return len(self.items)

    @property
    def shared(self) -> tuple[str, ...]:
        """The features in every listed reason. If `complete`, no reason does without them."""
        return tuple(name for name in self[0].features if all(name in r.features for r in self))

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """Those of the row, which all its reasons share."""
        return self[0].caveats

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a line for each reason."""
        return Reasons(self.items, tuple(range(len(self)))).to_frame().reset_index(drop=True)

    def to_dict(self) -> dict[str, Any]:
        """The reasons as strict JSON."""
        return stored.header("alternatives") | {
            "reasons": [reason.to_dict() for reason in self],
            "complete": self.complete,
            "settled": self.settled,
            **self._stored_caveats(),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The reasons that `to_dict` stored."""
        with stored.opening(saved, "alternatives"):
            first, *others = map(Reason.from_dict, saved["reasons"])
            return cls((first, *others), saved["complete"], saved["settled"])

    def __repr__(self) -> str:
        return f"<Alternatives: {counted(len(self), 'reason')}. {self._note_on_others()}>"

    def _headline(self) -> str:
        return f"{self[0]._opening()} whenever any of these holds:"

    def _lines(self) -> Iterable[str]:
        return (f"{number}. {text}" for number, text in self._table()[1])

    def _table(self) -> HtmlTable:
        numbered = enumerate(self, start=1)
        return ("Reason", "Whenever"), [(str(number), in_short(own)) for number, own in numbered]

    def _notes(self) -> list[str]:
        return [self._note_on_others()]

    def _note_on_others(self) -> str:
        if self.complete:
            return "Proved complete: this row has no other minimal reason."
        if self.settled:
            return "This row has more reasons. Raise limit to list them."
        return "The budget ran out, so this row may have other reasons, and shorter ones."


def in_short(reason: Reason) -> str:
    """A reason's conditions on one line."""
    caveat = "" if reason.minimal else " (not proved minimal)"
    return (reason.widened.premise if reason.widened else reason.conditions) + caveat


def in_words(changes: Iterable[tuple[str, Any]], words: Wording = VERBATIM) -> str:
    """Features and their values on one line."""
    return " and ".join(_condition(name, value, words) for name, value in changes)


def _condition(name: str, value: Any, words: Wording) -> str:
    verb = "is" if value is None or words.reader else "="
    return f"{words.name(name)} {verb} {words.value(name, value)}"
