"""The values that each feature may take."""

import math
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from whycert.display import json_value, show

FEW_CELLS = 64  # up to which a loop over them costs less than a dozen NumPy calls
_COUNTLESS = 2**31 - 1  # the labels of a number


@dataclass(frozen=True)
class Numeric:
    """A feature that takes any number, or any `whole` one, from `low` to `high`.

    It may be missing if so marked. The model gets it as a float of so many `bits`.
    """

    name: str
    low: float
    high: float
    missing: bool
    whole: bool = False
    bits: int = 64

    def holds(self, code: float) -> bool:
        """Whether the feature may take an entry of a checked table."""
        if math.isnan(code):
            return self.missing
        return self.low <= code <= self.high and (code.is_integer() or not self.whole)

    def decode(self, code: float) -> float | None:
        """The user's value for an entry of a checked table, or None if it is missing."""
        return None if math.isnan(code) else code


@dataclass(frozen=True)
class Categorical:
    """A feature that takes one of `categories`, and may be missing if so marked.

    It may also take `unseen`, a label that the model does not know. In a checked table, a category
    is its position, and every unseen label is the position after the last. A column that the model
    ignores has no categories.
    """

    name: str
    categories: tuple[Any, ...]
    missing: bool
    unseen: Any = None
    extra: int = (
        0  # how many of the last categories the model treats as unseen, though data has them
    )

    @property
    def size(self) -> int:
        """How many labels the feature may take."""
        return len(self.categories) + (self.unseen is not None)

    @cached_property
    def codes(self) -> dict[Any, int]:
        """Each category's position."""
        return {label: at for at, label in enumerate(self.categories)}

    def knows(self, label: Any) -> bool:
        """Whether the model tells a label from those that it has not seen."""
        known = len(self.categories) - self.extra
        return isinstance(label, Hashable) and self.codes.get(label, known) < known

    def holds(self, code: float) -> bool:
        """Whether the feature may take an entry of a checked table."""
        return self.missing if math.isnan(code) else code < self.size

    def decode(self, code: float) -> Any:
        """The user's value for an entry of a checked table, or None if it is missing."""
        if math.isnan(code):
            return None
        return self.categories[int(code)] if code < len(self.categories) else self.unseen


Feature = Numeric | Categorical


def is_boolean(feature: Numeric) -> bool:
    """Whether a feature takes only 0 and 1."""
    return feature.whole and (feature.low, feature.high) == (0, 1)


def with_nan(cells: Mapping[str, Any]) -> dict[str, Any]:
    """Decoded cells with NaN in place of None, as a model takes them."""
    return {name: math.nan if value is None else value for name, value in cells.items()}


def is_ignored(feature: Feature) -> bool:
    """Whether the model never looks at a feature's column, so that it may hold anything."""
    return isinstance(feature, Categorical) and not feature.categories


class Limits(NamedTuple):
    """A domain's bounds on the entries of checked rows, as arrays by feature."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    whole: NDArray[np.bool_]
    missing: NDArray[np.bool_]
    labels: NDArray[np.int32]  # how many


@dataclass(frozen=True)
class Domain:
    """What values each feature may take: the set of rows that a proof ranges over."""

    features: tuple[Feature, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The features' names, in the model's order."""
        return tuple(feature.name for feature in self.features)

    @cached_property
    def narrow(self) -> dict[str, Numeric]:
        """By name, the features whose columns hold booleans, or floats of under 64 bits."""
        numbers = (feature for feature in self.features if isinstance(feature, Numeric))
        return {own.name: own for own in numbers if own.bits < 64 or is_boolean(own)}

    def name_of(self, key: Any) -> str:
        """The name that an option means. Of a frame with the columns 0, 1, ..., 3 means x3."""
        name = str(key)
        return (
            f"x{name}"
            if name not in self.names and f"x{name}" in self.names and name.isdigit()
            else name
        )

    @cached_property
    def limits(self) -> Limits:
        """The features' bounds, for work on whole rows."""
        low, high, whole, missing, labels = np.array([_limits(f) for f in self.features]).T.copy()
        return Limits(low, high, whole > 0, missing > 0, labels.astype(np.int32))

    def decode(self, features: NDArray[np.intp], codes: NDArray[np.float64]) -> list[Any]:
        """The user's value for each entry of a checked table, given its feature's position."""
        values: list[Any] = codes.tolist()
        coded = np.isnan(codes) | (self.limits.labels[features] < _COUNTLESS)
        for at in coded.nonzero()[0].tolist():
            values[at] = self.features[features[at]].decode(values[at])
        return values

    def decode_row(self, row: NDArray[np.float64]) -> tuple[Any, ...]:
        """The user's values for a checked row."""
        values: list[Any] = row.tolist()
        for at in range(len(values)) if math.isnan(sum(values)) else self._categorical:
            values[at] = self.features[at].decode(values[at])
        return tuple(values)

    @cached_property
    def _categorical(self) -> list[int]:
        return [at for at, own in enumerate(self.features) if isinstance(own, Categorical)]

    def unseen_in(self, values: Sequence[Any]) -> dict[str, Any]:
        """A row's labels that the model does not know, in the features that it reads."""
        return {
            feature.name: value
            for at in self._categorical
            if isinstance(feature := self.features[at], Categorical)
            and feature.categories
            and (value := values[at]) is not None
            and not feature.knows(value)
        }

    def renamed(self, names: Sequence[str]) -> "Domain":
        """The same domain under other names."""
        pairs = zip(self.features, names, strict=True)
        return Domain(tuple(replace(feature, name=name) for feature, name in pairs))

    def holds(self, row: Sequence[float]) -> bool:
        """Whether a checked row lies in the domain."""
        return all(feature.holds(code) for feature, code in zip(self.features, row, strict=True))

    def holds_each(self, rows: NDArray[np.float64]) -> NDArray[np.bool_]:
        """For each of many checked rows, whether the domain `holds` it."""
        if rows.size <= FEW_CELLS:
            return np.array([self.holds(row) for row in rows.tolist()], bool)
        low, high, whole, missing, _ = self.limits
        outside = (rows < low) | (rows > high) | (whole & (np.floor(rows) < rows))
        return np.asarray(~(outside | (np.isnan(rows) > missing)).any(axis=1))

    def including(self, row: Sequence[float], widest: "Domain") -> "Domain":
        """The domain that also holds a row. A value outside it brings in all of `widest`'s."""
        if self.holds(row):
            return self
        return Domain(tuple(map(_including, self.features, row, widest.features)))

    def has_numbers_of(self, other: "Domain") -> bool:
        """Whether two domains differ at most in names, unseen labels and what may be missing."""
        return self is other or self._numbers == other._numbers

    @cached_property
    def _numbers(self) -> list[tuple[float, float, bool] | None]:
        return [(f.low, f.high, f.whole) if isinstance(f, Numeric) else None for f in self.features]

    def to_list(self) -> list[dict[str, Any]]:
        """The domain as JSON."""
        return [_store(feature) for feature in self.features]

    @classmethod
    def from_list(cls, stored: Iterable[Mapping[str, Any]]) -> Self:
        """The domain that `to_list` stored."""
        return cls(tuple(_restore(entry) for entry in stored))

    def __str__(self) -> str:
        return self._in_words()

    def _in_words(self, held: Container[int] = ()) -> str:
        """What the features may take. Those at the `held` positions are named only if whole."""
        read = [own for at, own in enumerate(self.features) if not (is_ignored(own) or at in held)]
        text = "any value that the model accepts"
        if any(isinstance(feature, Categorical) for feature in read):
            text = "any number that the model accepts, or any known category"
        missing = [show(feature.name) for feature in read if feature.missing]
        if len(missing) == len(read):
            text += ", or missing"
        else:
            text += f"; missing only in {', '.join(missing)}" if missing else ", except missing"
        if any(isinstance(feature, Numeric) and feature.whole for feature in self.features):
            whole = [f for f in self.features if isinstance(f, Numeric) and f.whole]
            if all(map(is_boolean, whole)):
                return f"{text}; only False or True in boolean columns"
            text += f"; only whole numbers in {', '.join(show(own.name) for own in whole)}"
        return text


def _limits(feature: Feature) -> tuple[float, ...]:
    if isinstance(feature, Numeric):
        return feature.low, feature.high, feature.whole, feature.missing, _COUNTLESS
    return 0.0, feature.size - 1, False, feature.missing, feature.size


def _including(feature: Feature, code: float, widest: Feature) -> Feature:
    if feature.holds(code):
        return feature
    if math.isnan(code):
        return replace(feature, missing=True)
    return replace(widest, missing=feature.missing)


def _store(feature: Feature) -> dict[str, Any]:
    if isinstance(feature, Numeric):
        stored: dict[str, Any] = {"kind": "numeric", **vars(feature)}
        if feature.bits == 64:
            del stored["bits"]
        return stored
    categories = [json_value(category) for category in feature.categories]
    stored = {"categories": categories, "unseen": json_value(feature.unseen)}
    stored |= {"extra": feature.extra} if feature.extra else {}
    return {"kind": "categorical", "name": feature.name, "missing": feature.missing, **stored}


def _restore(entry: Mapping[str, Any]) -> Feature:
    if entry["kind"] == "numeric":
        return Numeric(**{key: value for key, value in entry.items() if key != "kind"})
    return Categorical(
        entry["name"],
        tuple(entry["categories"]),
        entry["missing"],
        entry["unseen"],
        entry.get("extra", 0),
    )
