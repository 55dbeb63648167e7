"""The limits on how a row may change, one statement each."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from whycert.display import counted, json_value, show

Kind = Literal[
    "immutable",
    "stays_missing",
    "increase_only",
    "decrease_only",
    "bounds",
    "data_range",
    "whole",
    "step",
    "allowed",
    "order",
    "max_changes",
    "probability",
]

_SENTENCES: dict[str, str] = {
    "immutable": "{0} may not change",
    "stays_missing": "{0} may not be filled in",
    "increase_only": "{0} may only increase",
    "decrease_only": "{0} may only decrease",
    "bounds": "{0} may change only to a value {range}",
    "data_range": "{0} may change only to a value {range}, as in the data",
    "whole": "{0} may change only to a whole number",
    "step": "{0} may change only in steps of {values}",
    "allowed": "{0} may change only to {values}",
    "order": "{0} may not exceed {1}",
    "max_changes": "at most {features} may change",
    "probability": "the target's probability must reach {values}",
}
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Constraint:
    """One limit, which the user gave or the data implies. Its `str` is a clause.

    Attributes
    ----------
    kind
        What it limits.
    features
        The names that it binds: one, or two for "order", or none.
    values
        The least and greatest value, the allowed ones, or the one step, count or probability.
    """

    kind: Kind
    features: tuple[str, ...] = ()
    values: tuple[Any, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The constraint as strict JSON, with null for an open end of a range."""
        values = [None if value in (-math.inf, math.inf) else value for value in self.values]
        return {
            "kind": self.kind,
            "features": list(self.features),
            "values": [json_value(value) for value in values],
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The constraint that `to_dict` stored."""
        kind, values = saved["kind"], tuple(saved["values"])
        if kind not in _SENTENCES:
            raise KeyError(kind)
        if kind in ("bounds", "data_range"):
            low, high = values
            values = (-math.inf if low is None else low, math.inf if high is None else high)
        return cls(kind, tuple(saved["features"]), values)

    def __str__(self) -> str:
        return _SENTENCES[self.kind].format(
            *map(show, self.features),
            range=_range(*self.values) if self.kind in ("bounds", "data_range") else "",
            values=" or ".join(map(show, self.values)),
            features=counted(self.values[0], "feature") if self.kind == "max_changes" else "",
        )


def _range(low: float, high: float) -> str:
    if high == math.inf:
        return "of any size" if low == -math.inf else f"of at least {show(low)}"
    return f"of at most {show(high)}" if low == -math.inf else f"from {show(low)} to {show(high)}"


def clauses(constraints: Iterable[Constraint], *, brief: bool = False) -> list[str]:
    """Constraints in words, with those that differ only in their feature said once.

    If `brief`, the data's ranges are not spelt out, nor the limits of a feature that cannot change.
    """
    constraints = list(constraints)
    fixed = {c.features for c in constraints if brief and c.kind == "immutable"}
    groups: dict[tuple[Any, ...], list[Constraint]] = {}
    for each in constraints:
        if each.kind == "immutable" or each.features not in fixed:
            values = () if brief and each.kind == "data_range" else each.values
            apart = each.features if each.kind == "order" else ()
            groups.setdefault((each.kind, values, apart), []).append(each)
    said = []
    for (kind, values, _), members in groups.items():
        names = [name for member in members for name in member.features]
        if kind == "data_range" and not values:
            said.append(f"{_joined(names)} may change only within the data's range")
        elif len(members) > 1:
            said.append(str(Constraint(kind, (_joined(names),), values)))
        else:
            said.append(str(members[0]))
    return said


def _joined(names: list[str]) -> str:
    if len(names) > _NAMES_SHOWN:
        names = [*names[: _NAMES_SHOWN - 1], f"{len(names) - _NAMES_SHOWN + 1:,} more features"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
