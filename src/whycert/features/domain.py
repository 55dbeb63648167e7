"""The values that each feature may take."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

from whycert.display import json_value, show


@dataclass(frozen=True)
class Numeric:
    """A feature that takes any number from `low` to `high`, and may be missing if so marked."""

    name: str
    low: float
    high: float
    missing: bool

    def decode(self, code: float) -> float | None:
        """The user's value for an entry of a checked table, or None if it is missing."""
        return None if math.isnan(code) else code


@dataclass(frozen=True)
class Categorical:
    """A feature that takes one of `categories`, and may be missing if so marked."""

    name: str
    categories: tuple[Any, ...]
    missing: bool

    def decode(self, code: float) -> Any:
        """The user's value for an entry of a checked table, which holds the category's position."""
        return None if math.isnan(code) else self.categories[int(code)]


Feature = Numeric | Categorical


@dataclass(frozen=True)
class Domain:
    """What values each feature may take: the set of rows that a proof ranges over."""

    features: tuple[Feature, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The features' names, in the model's order."""
        return tuple(feature.name for feature in self.features)

    def renamed(self, names: Sequence[str]) -> "Domain":
        """The same domain under other names."""
        if tuple(names) == self.names:
            return self
        pairs = zip(self.features, names, strict=True)
        return Domain(tuple(replace(feature, name=name) for feature, name in pairs))

    def with_missing(self, missing: Iterable[bool]) -> "Domain":
        """The domain in which exactly the marked features may be missing."""
        features = tuple(
            feature if feature.missing == flag else replace(feature, missing=bool(flag))
            for feature, flag in zip(self.features, missing, strict=True)
        )
        return self if features == self.features else Domain(features)

    def to_list(self) -> list[dict[str, Any]]:
        """The domain as JSON."""
        return [_store(feature) for feature in self.features]

    @classmethod
    def from_list(cls, stored: Iterable[Mapping[str, Any]]) -> Self:
        """The domain that `to_list` stored."""
        return cls(tuple(_restore(entry) for entry in stored))

    def __str__(self) -> str:
        missing = [show(feature.name) for feature in self.features if feature.missing]
        if not missing:
            return "any value that the model accepts, except missing"
        if len(missing) == len(self.features):
            return "any value that the model accepts, or missing"
        return f"any value that the model accepts; missing only in {', '.join(missing)}"


def _store(feature: Feature) -> dict[str, Any]:
    if isinstance(feature, Numeric):
        return {"kind": "numeric", **asdict(feature)}
    categories = [json_value(category) for category in feature.categories]
    return {"kind": "categorical", **asdict(feature), "categories": categories}


def _restore(entry: Mapping[str, Any]) -> Feature:
    if entry["kind"] == "numeric":
        return Numeric(entry["name"], entry["low"], entry["high"], entry["missing"])
    return Categorical(entry["name"], tuple(entry["categories"]), entry["missing"])
