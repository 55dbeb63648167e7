"""The limits on how a row may change, one statement each."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self, get_args

from whycert.display import counted, json_value, show
from whycert.wording import VERBATIM, Wording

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
    "trend",
    "usual_range",
    "usual_rise",
    "up_to",
    "margin",
    "also",
    "linear",
    "implies",
    "derived",
    "plausible",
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
    "usual_range": "{0} may change only to a value {range}, as is usual in the data",
    "usual_rise": "{0} may rise by at most {values} or 100%, whichever is more",
    "up_to": "{0} may change by at most {values}",
    "plausible": "the new values must be plausible together, by an isolation forest",
}
_TRENDS = {
    "up": "{0} may only increase, since that is what helps on the whole",
    "down": "{0} may only decrease, since that is what helps on the whole",
    "towards": "{0} may move only towards {1}, since values near that do best on the whole",
    "down_to": "{0} may only decrease, as far as {1}, since values near that do best on the whole",
    "none": "{0} may not change, since neither its high nor its low values clearly do better",
    "among": "{0} may change only to {1}, since that helps on the whole",
    "best": "{0} may not change, since no value that could be advised helps on the whole",
}
RANGES = ("bounds", "data_range", "usual_range")
LINEAR_TOLERANCE = 1e-9  # of the sizes of a limit's terms, so that 0.1 + 0.2 <= 0.3 holds
_DATA_RANGES = {"data_range": "the data's range", "usual_range": "what is usual in the data"}
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Constraint:
    """One limit, which the user gave or the data implies. Its `str` is a clause.

    Attributes
    ----------
    kind
        What it limits.
    features
        The names that it binds.
    values
        The least and greatest value, the allowed ones, or the one step, count or probability. The
        reference page on stored formats has those of each kind.
    """

    kind: Kind
    features: tuple[str, ...] = ()
    values: tuple[Any, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The constraint as strict JSON, with null for an open end of a range."""
        return {"kind": self.kind, "features": list(self.features), "values": _stored(self.values)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The constraint that `to_dict` stored."""
        kind, values = saved["kind"], tuple(saved["values"])
        if kind not in get_args(Kind):
            raise KeyError(kind)
        if kind in RANGES:
            values = _restored_range(*values)
        elif kind == "implies":
            values = tuple(
                (side, form, *(_restored_range(*rest) if form == "range" else rest))
                for side, form, *rest in values
            )
        return cls(kind, tuple(saved["features"]), values)

    def __str__(self) -> str:
        return self.said(VERBATIM)

    def said(self, words: Wording, subject: str | None = None) -> str:
        """The clause in the user's words. It may have several features as its `subject`."""
        names, values = [subject] if subject else list(map(words.name, self.features)), self.values
        has_units = self.kind in (*RANGES, "allowed", "step", "usual_rise", "trend")
        has_units |= self.kind == "up_to" and "%" not in values
        text = partial(words.value, self.features[0], grouping=True) if has_units else show
        match self.kind:
            case "trend" if values[0] == "among":
                better = " or ".join(map(text, values[1:]))
                return _TRENDS["among" if better else "best"].format(*names, better)
            case "trend" if values[0] != "none" and words.plain(self.features[0], 1.0) is True:
                return _TRENDS["among"].format(*names, text(float(values[0] == "up")))
            case "trend":
                return _TRENDS[values[0]].format(*names, *map(text, values[1:]))
            case "margin":
                label = words.label(values[0])
                whose = f"further model {values[2]}'s" if values[2:] else "the"
                return f"{whose} raw score for {label} must have {show(values[1])} to spare"
            case "also":
                return f"further model {values[0]} must give the same decision"
            case "linear":
                return _inequality(names, values[:-1], values[-1])
            case "implies":
                return _implication(self.features, values, words)
            case "derived":
                return f"{names[0]} follows from {show(values[0])}"
        return _SENTENCES[self.kind].format(
            *names,
            range=_range(values, text) if self.kind in RANGES else "",
            values=("" if self.kind == "up_to" else " or ").join(map(text, values)),
            features=counted(values[0], "feature") if self.kind == "max_changes" else "",
        )


def _stored(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_stored(each) for each in value]
    return None if value in (-math.inf, math.inf) else json_value(value)


def _restored_range(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high


def _inequality(names: list[str], factors: tuple[float, ...], bound: float) -> str:
    """A limit `sum(factors * names) <= bound`, with no minus sign before a term."""
    sides: tuple[list[str], list[str]] = [], []
    for name, factor in zip(names, factors, strict=True):
        sides[factor < 0].append(name if abs(factor) == 1 else f"{show(abs(factor))} * {name}")
    if bound:
        sides[bound > 0].append(show(abs(bound)))
    lesser, greater = (" + ".join(side) or "0" for side in sides)
    if not sides[0] or all(factor < 0 for factor in factors):
        return f"{greater} must be at least {lesser}"
    return f"{lesser} may not exceed {greater}"


def _implication(names: Iterable[str], conditions: tuple[Any, ...], words: Wording) -> str:
    said: dict[str, list[str]] = {"if": [], "then": []}
    for name, (side, form, *values) in zip(names, conditions, strict=True):
        text = partial(words.value, name, grouping=True)
        what = (
            f"a value {_range(values, text)}" if form == "range" else " or ".join(map(text, values))
        )
        said[side].append(f"{words.name(name)} {'is' if side == 'if' else 'must be'} {what}")
    return f"if {' and '.join(said['if'])}, {' and '.join(said['then'])}"


def _range(ends: Iterable[float], text: Callable[[float], str]) -> str:
    low, high = ends
    if high == math.inf:
        return "of any size" if low == -math.inf else f"of at least {text(low)}"
    return f"of at most {text(high)}" if low == -math.inf else f"from {text(low)} to {text(high)}"


def clauses(
    constraints: Iterable[Constraint], *, brief: bool = False, words: Wording = VERBATIM
) -> list[str]:
    """Constraints in words, with those that differ only in their feature said once.

    If `brief`, the data's ranges are not spelt out, nor the limits of a feature that cannot change.
    """
    constraints = list(constraints)
    fixed = {c.features for c in constraints if brief and c.kind == "immutable"}
    groups: dict[tuple[Any, ...], list[Constraint]] = {}
    for each in constraints:
        if each.kind == "immutable" or each.features not in fixed:
            values = () if brief and each.kind in _DATA_RANGES else each.values
            has_units = values and any(
                name in words.columns or words.plain(name, 1.0) is True for name in each.features
            )
            is_own = len(each.features) > 1 or each.kind == "linear" or has_units
            apart = each.features if is_own else ()
            groups.setdefault((each.kind, values, apart), []).append(each)
    said = []
    for (kind, values, _), members in groups.items():
        names = [words.name(name) for member in members for name in member.features]
        if kind in _DATA_RANGES and not values:
            said.append(f"{_joined(names)} may change only within {_DATA_RANGES[kind]}")
        else:
            said.append(members[0].said(words, _joined(names) if len(members) > 1 else None))
    return said


def _joined(names: list[str]) -> str:
    if len(names) > _NAMES_SHOWN:
        names = [*names[: _NAMES_SHOWN - 1], f"{len(names) - _NAMES_SHOWN + 1:,} more features"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
