"""What every result about another label says of its question: enough to ask it again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from whycert.display import json_value, show
from whycert.features.domain import Domain, Numeric, is_boolean, with_nan
from whycert.trees.model.arrays import Floats
from whycert.trees.model.precision import decimal
from whycert.trees.recourse.constraints import Constraint
from whycert.trees.results.metric import Metric, differs

NewValues = tuple[tuple[str, Any], ...]  # by name, in the model's order, with None for missing


@dataclass(frozen=True, kw_only=True)
class Question:
    """A row, the label that it is to get, and the limits under which the answer holds.

    Attributes
    ----------
    prediction
        The model's own label for the row as it is.
    target
        The label that was asked for, or None for any other.
    method
        "exact", "muc" or "opt".
    values
        The row's values in the model's order, with None for missing.
    metric
        How distances are measured.
    constraints
        Every limit on changes, whether given or taken from the data.
    domain
        The values that the model accepts.
    model_fingerprint
        A digest of the model's trees, arithmetic and labels.
    """

    prediction: Any
    target: Any
    method: str
    values: tuple[Any, ...] = field(repr=False)
    metric: Metric = field(repr=False)
    constraints: tuple[Constraint, ...] = field(repr=False)
    domain: Domain = field(repr=False)
    model_fingerprint: str = field(repr=False)

    @property
    def original(self) -> dict[str, Any]:
        """The row that was asked about, with NaN for missing."""
        return with_nan(self._cells())

    def _cells(self, new_values: NewValues = ()) -> dict[str, Any]:
        return dict(zip(self.domain.names, self.values, strict=True)) | dict(new_values)

    def _stored_row(self, new_values: NewValues = ()) -> dict[str, Any]:
        return {name: json_value(value) for name, value in self._cells(new_values).items()}

    def _stored_question(self) -> dict[str, Any]:
        return {
            "prediction": json_value(self.prediction),
            "target": json_value(self.target),
            "method": self.method,
            "original": self._stored_row(),
            "metric": self.metric.to_dict(),
            "constraints": [each.to_dict() for each in self.constraints],
            "domain": self.domain.to_list(),
            "model_fingerprint": self.model_fingerprint,
        }

    def shown(self, name: str, value: Any) -> str:
        """A value as its column holds it: True or False, or a number of the column's precision."""
        feature = self.domain.features[self.domain.names.index(name)]
        if value is None or not isinstance(feature, Numeric):
            return show(value)
        return (
            str(bool(value)) if is_boolean(feature) else show(float(decimal(value, feature.bits)))
        )

    @property
    def _has_margin(self) -> bool:
        return any(each.kind == "probability" for each in self.constraints)

    def _wanted(self) -> str:
        label = "another label" if self.target is None else show(self.target)
        return label + " by the required margin" * self._has_margin


def restored_question(saved: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a stored result's question."""
    domain = Domain.from_list(saved["domain"])
    return {key: saved[key] for key in ("prediction", "target", "method", "model_fingerprint")} | {
        "values": tuple(saved["original"][name] for name in domain.names),
        "metric": Metric.from_dict(saved["metric"]),
        "constraints": tuple(map(Constraint.from_dict, saved["constraints"])),
        "domain": domain,
    }


def restored_changes(row: Mapping[str, Any], saved: Mapping[str, Any]) -> NewValues:
    """Where a stored row differs from a stored result's original."""
    names: Iterable[str] = (feature["name"] for feature in saved["domain"])
    return tuple((name, row[name]) for name in names if row[name] != saved["original"][name])


def new_values_of(domain: Domain, old: Floats, new: Floats) -> NewValues:
    """The user's values wherever two checked rows differ."""
    changed = differs(old, new).nonzero()[0].tolist()
    return tuple((domain.names[at], domain.features[at].decode(float(new[at]))) for at in changed)
