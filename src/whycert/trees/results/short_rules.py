"""Short rules, as frozen values. Their precision is counted on data, which is no proof."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from whycert import stored
from whycert.display import counted, json_value, percent, show
from whycert.features.domain import with_nan
from whycert.trees.results.base import HtmlTable, RowResult
from whycert.trees.results.covering import OneHot, rows_meeting
from whycert.trees.results.rules import Condition, premise_of, reworded
from whycert.trees.results.tables import ResultTable
from whycert.wording import Wording

Status = Literal["proved", "reached", "not reached", "too few rows"]

_CONFIDENCE = 0.95
_FEWEST_ROWS, _ALWAYS_ENOUGH = 10, 100  # to judge a precision by


@dataclass(frozen=True, kw_only=True)
class ShortRule(RowResult):
    """A few conditions that a row meets, under which the model mostly gives the row's label.

    Attributes
    ----------
    conditions
        One for each of `features`, strongest first. With none, the rule covers every row.
    target
        The precision that was asked for.
    held_out
        How many rows of `data` had no part in choosing the rule.
    covered, agreeing
        How many of those meet it, and how many of these the model labels `prediction`.
    proved
        Whether it was also proved that every row of `domain` that meets it gets that label.
    one_hot
        Only for a model with `groups`: each of its columns, with its feature and category.
    """

    conditions: tuple[Condition, ...]
    target: float
    held_out: int = field(repr=False)
    covered: int
    agreeing: int
    proved: bool
    one_hot: OneHot = field(default=(), repr=False)

    @property
    def features(self) -> tuple[str, ...]:
        """The features that the conditions are on. All are in the row's proved reason."""
        return tuple(condition.feature for condition in self.conditions)

    @property
    def premise(self) -> str:
        """The conditions on one line."""
        return premise_of(self.conditions, self.wording)

    @property
    def row(self) -> dict[str, Any]:
        """The row that was explained, with NaN for missing."""
        return with_nan(self._cells())

    @property
    def precision(self) -> float:
        """The share of the `covered` rows that get the label. With none, NaN unless `proved`."""
        if not self.covered:
            return 1.0 if self.proved else math.nan
        return self.agreeing / self.covered

    @property
    def lower_bound(self) -> float:
        """A one-sided 95% Clopper-Pearson bound on the precision, for rows like those of `data`."""
        from scipy.special import betaincinv

        if self.proved or not self.agreeing:
            return float(self.proved)
        return float(betaincinv(self.agreeing, self.covered - self.agreeing + 1, 1 - _CONFIDENCE))

    @property
    def coverage(self) -> float:
        """The share of the held-out rows that meet the rule."""
        return self.covered / max(1, self.held_out)

    @property
    def status(self) -> Status:
        """Whether `precision` reached the `target`, if enough rows were covered to tell."""
        if self.proved:
            return "proved"
        # Among fewer rows than this, a rule that only just misses would mostly show no error.
        enough = round(1 / max(1 - self.target, 1 / _ALWAYS_ENOUGH))
        if self.covered < max(_FEWEST_ROWS, enough):
            return "too few rows"
        return "reached" if self.precision >= self.target else "not reached"

    @property
    def reached(self) -> bool:
        """Whether the rule has the precision that was asked for."""
        return self.status in ("proved", "reached")

    def covers(self, X: Any) -> NDArray[np.bool_]:
        """For each row of a table, whether it meets all the conditions."""
        return rows_meeting(self.conditions, X, self.domain, self.one_hot)

    def to_dict(self) -> dict[str, Any]:
        """The rule as strict JSON, with null for missing."""
        return stored.header("short_rule") | {
            "prediction": json_value(self.prediction),
            "conditions": [condition.to_entry() for condition in self.conditions],
            "status": self.status,
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
            "one_hot": [list(column) for column in self.one_hot],
            "row": self._stored_row(),
            **self._stored_model(),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The rule that `to_dict` stored. Nothing is counted or proved again."""
        with stored.opening(saved, "short_rule"):
            rule = cls(
                **cls._restored(saved, saved["row"]),
                conditions=tuple(map(Condition.from_entry, saved["conditions"])),
                **{name: saved[name] for name in _PLAIN_FIELDS},
                one_hot=tuple((name, at, member) for name, at, member in saved["one_hot"]),
            )
            if unknown := {*rule.features} - {*rule.domain.names}:
                raise KeyError(*unknown)
            return rule

    def _reword(self, words: Wording) -> None:
        self._set(conditions=reworded(self.conditions, words))

    def _records(self) -> list[dict[str, Any]]:
        columns = ShortRules.columns
        return [{name: getattr(self, "premise" if name == "rule" else name) for name in columns}]

    def _brief(self) -> tuple[str, str]:
        count = f"{self.agreeing:,} of {self.covered:,}"
        return f"{self._label} if {self.premise}", f"{count}; {self.status}"

    def _headline(self) -> str:
        label = self._label
        if self.proved:
            return f"The model always predicts {label}{' when:' if self.conditions else '.'}"
        ending = "A short rule for it:" if self.conditions else "Its short rule has no condition."
        return f"The model predicts {label}. {ending}"

    def _lines(self) -> list[str]:
        cells = self._cells()
        return [own.beside(cells[own.feature], self.wording) for own in self.conditions]

    def _table(self) -> HtmlTable:
        cells, text = self._cells(), self.wording.value
        lines = [
            (show(own.feature), own.allowed, text(own.feature, cells[own.feature]))
            for own in self.conditions
        ]
        return ("Feature", "Is", "This row"), lines

    def _notes(self) -> list[str]:
        held_out, rows = counted(self.held_out, "held-out row"), counted(self.covered, "row")
        if self.proved:
            return [
                f"This covers {self.covered:,} of {held_out}.",
                f"Proved, where the other features take {self._scope(self.features)}.",
            ]
        target = f"{100 * self.target:g}%"
        if self.status == "too few rows":
            agree = f", and {self.agreeing:,} get {self._label}" * bool(self.covered)
            return [
                f"Of {held_out}, {self.covered:,} meet this{agree}.",
                f"Not proved, and data is too small to tell whether it reaches {target}.",
            ]
        verdict = "" if self.reached else f" The target of {target} was not reached."
        return [
            f"Of {rows} that meet this, the model predicts {self._label} for "
            f"{percent(self.precision, down=True)} (at least "
            f"{percent(self.lower_bound, down=True)}, with 95% confidence).",
            f"Counted on {held_out}, and not proved.{verdict}",
        ]


_PLAIN_FIELDS = ("target", "held_out", "covered", "agreeing", "proved")


class ShortRules(ResultTable[ShortRule]):
    """The `ShortRule` of each row of a table, in row order."""

    kind, item_type = "short_rules", ShortRule
    columns = ("prediction", "rule", "status", "covered", "coverage", "precision", "lower_bound")
    _header = ("Row", "Rule", "Held-out rows")
