"""Rules, as frozen values: a reason's features, each with all the values that it may take."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from whycert.display import counted, json_value, show
from whycert.features.domain import Categorical
from whycert.trees.model.precision import is_sentinel
from whycert.wording import VERBATIM, Wording

Bounds = tuple[float, float]

_EXTREMES = "An open end leaves out the most extreme floats, which the model takes for missing."


@dataclass(frozen=True)
class Condition:
    """The values that a rule lets one feature take.

    Attributes
    ----------
    feature
        The feature's name.
    bounds
        The least and the greatest number allowed, and infinite at an open end. None for a
        categorical feature, and for one that must be missing.
    categories, excluded
        The categories allowed, and the other ones that the model knows.
    missing
        Whether the value may be missing.
    unseen
        The row's own label, if the model does not know it. It is allowed too.
    """

    feature: str
    bounds: tuple[float, float] | None = None
    categories: tuple[Any, ...] = ()
    excluded: tuple[Any, ...] = ()
    missing: bool = False
    unseen: Any = None
    wording: Wording = field(default=VERBATIM, repr=False, compare=False)

    @classmethod
    def of_categories(cls, feature: Categorical, codes: Collection[int], missing: bool) -> Self:
        """The condition that allows the categories at these positions."""
        known, allowed = list(enumerate(feature.categories)), set(codes)
        return cls(
            feature.name,
            categories=tuple(label for code, label in known if code in allowed),
            excluded=tuple(label for code, label in known if code not in allowed),
            missing=missing,
            unseen=feature.unseen if len(known) in allowed else None,
        )

    def allows(self, value: Any) -> bool:
        """Whether a value meets the condition. None and NaN are missing."""
        if value is None or value != value:
            return self.missing
        if self.bounds is None:
            return value in (*self.categories, self.unseen)
        return bool(self.bounds[0] <= float(value) <= self.bounds[1])

    @property
    def allowed(self) -> str:
        """The values in words, such as 'at most 92.5 or missing'."""
        return self._allowed(self.wording)

    def said(self, words: Wording) -> str:
        """The condition in the user's words."""
        return f"{words.name(self.feature)} is {self._allowed(words)}"

    def beside(self, value: Any, words: Wording = VERBATIM) -> str:
        """The condition in words, with a row's own value unless that is all it allows."""
        rounded = words.rounded(self.feature, value)
        own = words.value(self.feature, rounded if self.allows(rounded) else value)
        return f"{self.said(words)}{'' if own == self._allowed(words) else f' (here {own})'}"

    def _allowed(self, words: Wording) -> str:
        def written(value: Any) -> str:
            return words.value(self.feature, value)

        label = written if words.reader else _label
        if self.bounds is not None and words.plain(self.feature, 1.0) is True:
            choices = [written(number) for number in (0.0, 1.0) if self.allows(number)]
        elif self.bounds is not None:
            choices = [_range(*self._ends, written)] if self._ends else []
        elif len(self.categories) > max(3, 2 * len(self.excluded)):
            others = f" (except {', '.join(map(label, self.excluded))})" if self.excluded else ""
            choices = [f"any known category{others}"]
        else:
            choices = [label(category) for category in self.categories]
        choices += [] if self.unseen is None else [label(self.unseen)]
        return " or ".join(choices + ["missing"] * self.missing)

    @property
    def _ends(self) -> tuple[float, float] | None:
        """The bounds as they print. A library's sentinel stands for no bound, or for no number."""
        if self.bounds is None:
            return None
        low, high = self.bounds
        if self.missing and (is_sentinel(low) or is_sentinel(-high)):
            return None
        if low == high:  # a row's own value
            return low, high
        return -math.inf if is_sentinel(-low) else low, math.inf if is_sentinel(high) else high

    def to_entry(self) -> dict[str, Any]:
        """The condition as it stands in a stored rule."""
        return {
            "feature": self.feature,
            "bounds": self.bounds and _stored(self.bounds),
            "categories": [json_value(category) for category in self.categories],
            "excluded": [json_value(category) for category in self.excluded],
            "missing": self.missing,
            "unseen": json_value(self.unseen),
        }

    @classmethod
    def from_entry(cls, entry: Mapping[str, Any]) -> Self:
        """The condition that `to_entry` stored."""
        bounds = None if entry["bounds"] is None else _restored(*entry["bounds"])
        categories, excluded = tuple(entry["categories"]), tuple(entry["excluded"])
        return cls(
            entry["feature"], bounds, categories, excluded, entry["missing"], entry["unseen"]
        )

    def __str__(self) -> str:
        return self.said(self.wording)


@dataclass(frozen=True)
class Rule:
    """Every row of the reason's domain that meets all of `conditions` gets the label `prediction`.

    Attributes
    ----------
    prediction
        The model's label.
    conditions
        One for each of the reason's features, unless it turned out to need none.
    unproved
        The features whose conditions were not proved to be as wide as they can be.
    covered, data_rows
        How many rows of the explainer's `data` the rule covers, and how many there are. None
        without `data`, or if the rule was not widened. `covered` is also None if `data` is too
        large to go through within the budget.
    strongest_first
        The features in the order in which their conditions print, if not the model's.
    hints
        Features with their bounds before rounding. They claim nothing: `verify` tries them first.
    """

    prediction: Any
    conditions: tuple[Condition, ...]
    unproved: tuple[str, ...]
    covered: int | None
    data_rows: int | None
    strongest_first: tuple[str, ...] = field(default=(), repr=False, compare=False)
    hints: tuple[tuple[str, Bounds], ...] = field(default=(), repr=False, compare=False)

    @property
    def widest(self) -> bool:
        """True only when a witness stops each condition from taking the next value."""
        return not self.unproved

    @property
    def printed(self) -> list[Condition]:
        """The conditions, strongest first."""
        ranks = {name: rank for rank, name in enumerate(self.strongest_first)}
        return sorted(self.conditions, key=lambda condition: ranks.get(condition.feature, 0))

    @property
    def premise(self) -> str:
        """The conditions on one line."""
        return premise_of(self.printed)

    def notes(self) -> list[str]:
        """Sentences on what the rule covers, and on what might be wider."""
        return [*self._coverage(), *open_ends(self.conditions), *self._unfinished(VERBATIM)]

    def _coverage(self) -> list[str]:
        if self.covered is None or self.data_rows is None:
            return []
        return [f"This covers {self.covered:,} of {counted(self.data_rows, 'row')} in data."]

    def _unfinished(self, words: Wording) -> list[str]:
        notes = []
        if self.covered is None and self.data_rows is not None:
            notes.append(
                "The budget ran out before the rows of data that this covers were counted."
            )
        if self.unproved:
            names = ", ".join(map(words.name, self.unproved))
            notes.append(f"The budget ran out, so these might be wider: {names}.")
        return notes

    def to_entry(self) -> dict[str, Any]:
        """The rule as it stands in a stored reason."""
        return {
            "conditions": [condition.to_entry() for condition in self.conditions],
            "unproved": list(self.unproved),
            "covered": self.covered,
            "data_rows": self.data_rows,
        } | ({"hints": {name: _stored(own) for name, own in self.hints}} if self.hints else {})

    @classmethod
    def from_entry(
        cls, entry: Mapping[str, Any], prediction: Any, order: tuple[str, ...] = ()
    ) -> Self:
        """The rule that `to_entry` stored."""
        conditions = tuple(map(Condition.from_entry, entry["conditions"]))
        unproved = tuple(entry["unproved"])
        hints = tuple((name, _restored(*own)) for name, own in entry.get("hints", {}).items())
        counts = entry["covered"], entry["data_rows"]
        return cls(prediction, conditions, unproved, *counts, order, hints)

    def __str__(self) -> str:
        return f"{self.premise}: always {show(self.prediction)}"


def premise_of(conditions: Sequence[Condition], words: Wording | None = None) -> str:
    """Some conditions on one line."""

    def text(own: Condition) -> str:
        said = own.said(words or own.wording)
        return f"({said})" if len(conditions) > 1 and " or " in own.allowed else said

    return " and ".join(map(text, conditions)) or "any row"


def reworded(conditions: Sequence[Condition], words: Wording) -> tuple[Condition, ...]:
    """The same conditions, which print in other words."""
    return tuple(replace(condition, wording=words) for condition in conditions)


def open_ends(conditions: Sequence[Condition]) -> list[str]:
    """A sentence, if any of the conditions prints a sentinel as an open end."""
    return [_EXTREMES] * any(own._ends not in (None, own.bounds) for own in conditions)


def _stored(bounds: Bounds) -> list[float | None]:
    return [None if math.isinf(end) else end for end in bounds]


def _restored(low: float | None, high: float | None) -> Bounds:
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


def _label(category: Any) -> str:
    """A category, in quotes if it could be read as several, or as a missing value."""
    text = show(category)
    return f'"{text}"' if re.search(r" or | and |,|^missing$|^\s*$", text) else text


def _range(low: float, high: float, text: Callable[[float], str] = show) -> str:
    if low == high:
        return text(low)
    if math.isinf(low):
        return "any number" if math.isinf(high) else f"at most {text(high)}"
    return f"at least {text(low)}" if math.isinf(high) else f"from {text(low)} to {text(high)}"
