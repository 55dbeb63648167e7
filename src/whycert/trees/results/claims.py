"""Claims about a whole model, and the rows that are shown for them, as frozen values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from whycert.display import json_value, ordinal, show
from whycert.features.domain import with_nan
from whycert.trees.results.rules import Condition
from whycert.wording import VERBATIM, Wording

ClaimKind = Literal["influence", "monotone", "rule", "agreement", "range"]
_KINDS = ("influence", "monotone", "rule", "agreement", "range")


@dataclass(frozen=True)
class Claim:
    """A statement about every row that meets some conditions. Its `str` is a sentence.

    Attributes
    ----------
    kind
        "influence", "monotone", "rule" or "agreement"; or "range", which only asks.
    conditions
        What `where` said.
    features
        Those in which two rows may differ, for influence and monotonicity.
    label
        The label of a rule. Otherwise the one whose raw score is meant, if one was given.
    at_most
        For influence and agreement, the most that a raw score may differ by; or None for a claim
        about decisions.
    increasing, order
        For monotonicity, the direction; and a categorical feature's values from least to greatest.
    """

    kind: ClaimKind
    conditions: tuple[Condition, ...] = ()
    features: tuple[str, ...] = ()
    label: Any = None
    at_most: float | None = None
    increasing: bool = True
    order: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        """Refuse a field that the kind lacks: it would change the proof, and not the sentence."""
        count, conditioned = len(self.features), [own.feature for own in self.conditions]
        expected = {"influence": max(count, 1), "monotone": 1}.get(self.kind, 0)
        takes_limit = self.kind in ("influence", "agreement")
        faults = {
            "features": count != expected or len(set(self.features)) < count,
            "conditions": len(set(conditioned)) < len(conditioned),
            "at_most": self.at_most is not None and not (takes_limit and self.at_most >= 0),
            "order": len(set(self.order)) < len(self.order)
            or (self.kind != "monotone" and (self.order or not self.increasing)),
        }
        for name in (name for name, is_wrong in faults.items() if is_wrong):
            raise ValueError(f"a claim of the kind {self.kind!r} cannot have this {name!r}")

    @property
    def limit(self) -> float | None:
        """The greatest change, fall or difference that it allows, if it is about raw scores."""
        return 0.0 if self.kind == "monotone" else self.at_most

    @property
    def premise(self) -> str:
        """The conditions, as the end of a sentence."""
        return " where " + " and ".join(map(str, self.conditions)) if self.conditions else ""

    def to_dict(self) -> dict[str, Any]:
        """The claim as strict JSON."""
        return vars(self) | {
            "conditions": [_stored(condition) for condition in self.conditions],
            "features": list(self.features),
            "label": json_value(self.label),
            "order": list(map(json_value, self.order)),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The claim that `to_dict` stored."""
        if saved["kind"] not in _KINDS:
            raise KeyError(saved["kind"])
        return cls(
            saved["kind"],
            tuple(map(_restored, saved["conditions"])),
            tuple(saved["features"]),
            saved["label"],
            saved["at_most"],
            saved["increasing"],
            tuple(saved["order"]),
        )

    def __str__(self) -> str:
        names = " and ".join(map(show, self.features))
        score = "the raw score" + ("" if self.label is None else f" of {show(self.label)}")
        limit, ending = show(self.at_most), "s" * (len(self.features) == 1)
        if self.kind == "rule":
            return f"every row{self.premise} gets {show(self.label)}"
        if self.kind == "monotone":
            order = f" ({' < '.join(map(show, self.order))})" if self.order else ""
            text = (
                f"{score} never {'falls' if self.increasing else 'rises'} as {names} rises{order}"
            )
        elif self.kind == "influence":
            effect = f"move{ending} {score} by more than {limit}"
            effect = f"change{ending} a decision" if self.at_most is None else effect
            text = f"{names} alone never {effect}"
        elif self.kind == "agreement":
            effect = f"differ by more than {limit} in {score}"
            text = (
                f"the two models never {'decide differently' if self.at_most is None else effect}"
            )
        else:
            text = score
        return text + "," * bool(self.conditions and self.kind != "range") + self.premise


@dataclass(frozen=True, kw_only=True)
class Example:
    """A row, or a pair of rows, with what the real model makes of it.

    Attributes
    ----------
    predictions, scores, probabilities
        One for each row of a pair, or for each of two models. The last two are those of `label`.
        For a regressor that is None, and its predictions stand in place of probabilities.
    data_row
        The position in `data` of the row that it is made from, if any.
    changed
        The features in which it leaves that row. If none, it is the real row, or holds it.
    """

    names: tuple[str, ...] = field(repr=False)
    values: tuple[tuple[Any, ...], ...] = field(repr=False)  # by row; None is missing
    predictions: tuple[Any, ...]
    label: Any
    scores: tuple[float, ...]
    probabilities: tuple[float, ...]
    data_row: int | None = None
    changed: tuple[str, ...] = ()
    wording: Wording = field(default=VERBATIM, repr=False, compare=False)

    @property
    def rows(self) -> tuple[dict[str, Any], ...]:
        """The rows as dicts, with NaN for missing."""
        return tuple(with_nan(dict(zip(self.names, own, strict=True))) for own in self.values)

    @property
    def texts(self) -> list[list[str]]:
        """The `values` as they print."""
        return [list(map(self.wording.value, self.names, row)) for row in self.values]

    @property
    def change(self) -> float:
        """How far apart the scores are."""
        return abs(self.scores[-1] - self.scores[0])

    @property
    def has_decisions(self) -> bool:
        """Whether the `predictions` are labels. A regressor without bands has none."""
        return self.label is not None or self.predictions != self.probabilities

    @property
    def source(self) -> str:
        """Where it comes from, in words."""
        if self.data_row is None:
            return "a made-up row"
        own = dict(zip(self.names, self.texts[0], strict=True))
        changes = ", ".join(f"{show(name)} = {own[name]}" for name in self.changed)
        return f"the {ordinal(self.data_row)} row of data" + f", but with {changes}" * bool(changes)

    @property
    def move(self) -> str:
        """How the second row of a pair differs from the first, in words."""
        pairs, text = (
            zip(self.names, self.values[0], self.values[-1], strict=True),
            self.wording.value,
        )
        return ", ".join(
            f"{show(n)} from {text(n, a)} to {text(n, b)}" for n, a, b in pairs if a != b
        )

    @property
    def measure(self) -> str:
        """What the `probabilities` are, in words."""
        return "prediction" if self.label is None else f"probability of {show(self.label)}"

    def to_dict(self) -> dict[str, Any]:
        """The example as strict JSON."""
        return {
            "rows": [dict(zip(self.names, map(json_value, v), strict=True)) for v in self.values],
            "predictions": list(map(json_value, self.predictions)),
            "label": json_value(self.label),
            "scores": list(self.scores),
            "probabilities": list(self.probabilities),
            "data_row": self.data_row,
            "changed": list(self.changed),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], names: tuple[str, ...]) -> Self:
        """The example that `to_dict` stored."""
        keys = ("predictions", "scores", "probabilities", "changed")
        lists: dict[str, Any] = {key: tuple(saved[key]) for key in keys}
        return cls(
            names=names,
            values=tuple(tuple(row[name] for name in names) for row in saved["rows"]),
            label=saved["label"],
            data_row=saved["data_row"],
            **lists,
        )


def _stored(condition: Condition) -> dict[str, Any]:
    bounds = condition.bounds and [end if math.isfinite(end) else None for end in condition.bounds]
    return {
        "feature": condition.feature,
        "bounds": bounds,
        "categories": list(map(json_value, condition.categories)),
        "excluded": list(map(json_value, condition.excluded)),
        "missing": condition.missing,
    }


def _restored(saved: Mapping[str, Any]) -> Condition:
    bounds = None
    if saved["bounds"] is not None:
        low, high = saved["bounds"]
        bounds = (-math.inf if low is None else low, math.inf if high is None else high)
    lists = tuple(saved["categories"]), tuple(saved["excluded"])
    return Condition(saved["feature"], bounds, *lists, saved["missing"])
