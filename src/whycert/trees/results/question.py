"""What every result about another label says of its question: enough to ask it again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from whycert.display import json_value, show
from whycert.features.domain import with_nan
from whycert.trees.results.base import RowResult
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.metric import Metric

Status = Literal["optimal", "feasible", "impossible", "unknown"]


@dataclass(frozen=True, kw_only=True)
class RecourseQuestion(RowResult):
    """A row, the label that it is to get, and the limits under which the answer holds.

    Attributes
    ----------
    target
        The label that was asked for, or None for any other.
    method
        "exact", "muc" or "opt".
    metric
        How distances are measured.
    constraints
        Every limit on changes, whether given or taken from the data.
    """

    target: Any
    method: str
    metric: Metric = field(repr=False)
    constraints: tuple[Constraint, ...] = field(repr=False)

    @property
    def original(self) -> dict[str, Any]:
        """The row that was asked about, with NaN for missing."""
        return with_nan(self._cells())

    def _stored_question(self) -> dict[str, Any]:
        return {
            "prediction": json_value(self.prediction),
            "target": json_value(self.target),
            "method": self.method,
            "original": self._stored_row(),
            "metric": self.metric.to_dict(),
            "constraints": [each.to_dict() for each in self.constraints],
            **self._stored_model(),
        }

    @classmethod
    def _restored_question(cls, saved: Mapping[str, Any]) -> dict[str, Any]:
        return cls._restored(saved, saved["original"]) | {
            "target": saved["target"],
            "method": saved["method"],
            "metric": Metric.from_dict(saved["metric"]),
            "constraints": tuple(map(Constraint.from_dict, saved["constraints"])),
        }

    def shown(self, name: str, value: Any) -> str:
        """A value as its column holds it: True or False, or a number of the column's precision."""
        return show(self.wording.plain(name, value))

    @property
    def _has_margin(self) -> bool:
        return any(each.kind in ("probability", "margin") for each in self.constraints)

    def _wanted(self) -> str:
        label = "another label" if self.target is None else show(self.target)
        return label + " by the required margin" * self._has_margin
