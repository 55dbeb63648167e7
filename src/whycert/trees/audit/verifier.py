"""Puts a stored result's rows and regions to the real model and to the solver."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whycert.display import json_value, listing, show
from whycert.features.domain import Categorical, Domain, Feature, Numeric, is_ignored
from whycert.trees.audit.cp_sat import Choices, possible_counterexamples
from whycert.trees.audit.errors import require
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.model.arrays import Floats

Range = tuple[float, float]


class Verifier:
    """A model, and the domain that a stored result claims for it."""

    def __init__(self, model: PreparedModel, domain: Domain, deadline: float) -> None:
        self.domain, self._model, self._deadline = domain, model, deadline
        self.original, self._forest = model.imported.original, model.imported.forest
        self._labels = [json_value(label) for label in model.imported.labels]
        accepted = model.schema.accepted
        require(len(domain.features) == len(accepted.features), "it has other features.")
        for claimed, own in zip(domain.features, accepted.features, strict=True):
            renamed = claimed.name.replace(" ", "_") != own.name.replace(" ", "_")
            require(not (renamed and model.schema.named), f"the model has no {claimed.name!r}.")
            require(_is_usual(claimed, own), f"its domain for {claimed.name!r} is not the model's.")

    def assumptions(self) -> list[str]:
        """How the domain is narrower than the model's. With data, that it may be is checked."""
        pairs = list(zip(self.domain.features, self._model.schema.free.features, strict=True))
        filled = [
            own.name
            for own, free in pairs
            if free.missing and not own.missing and not is_ignored(own)
        ]
        flags = [
            own.name for own, free in pairs if getattr(own, "whole", 0) > getattr(free, "whole", 0)
        ]
        require(
            self._model.data is None or not (filled or flags),
            f"its domain for {listing(filled + flags)} is narrower than the data's.",
        )
        notes = [f"It assumes that {listing(filled)} cannot be missing."] * bool(filled)
        return notes + [f"It assumes that {listing(flags)} can be only 0 or 1."] * bool(flags)

    def checked(self, cells: Mapping[str, Any], what: str) -> Floats:
        """A stored row as numbers. It must lie in the domain."""
        features = self.domain.features
        row = np.array([self.code(at, cells[feature.name]) for at, feature in enumerate(features)])
        for feature, code in zip(features, row.tolist(), strict=True):
            require(feature.holds(code), f"{what} has {feature.name!r} outside the domain.")
        return row

    def code(self, at: int, value: Any) -> float:
        """One stored value as a number."""
        feature = self.domain.features[at]
        if value is None:
            return math.nan
        if isinstance(feature, Numeric):
            require(isinstance(value, int | float), f"{feature.name!r} is not a number.")
            return float(value)
        labels = [*feature.categories, feature.unseen]
        require(value in labels, f"{show(value)!r} is no category of {feature.name!r}.")
        return labels.index(value)

    def position(self, label: Any) -> int:
        """Where a stored label stands among the model's."""
        require(label in self._labels, f"the model has no label {label!r}.")
        return self._labels.index(label)

    def replay(self, rows: Sequence[Floats]) -> list[Any]:
        """The real model's labels, as they are stored."""
        return [json_value(label) for label in self.original.predict(np.stack(rows))]

    def require_labels(self, claims: Sequence[tuple[str, Floats, Any]]) -> None:
        """Refute the result unless the real model gives each named row its label."""
        labels = self.replay([row for _, row, _ in claims])
        for (what, _, claimed), label in zip(claims, labels, strict=True):
            require(
                label == claimed,
                f"the model predicts {show(label)} for {what}, not {show(claimed)}.",
            )

    def choices(
        self,
        at: int,
        ranges: Iterable[Range],
        missing: bool,
        *,
        whole: bool = False,
        may_be_empty: bool = False,
    ) -> Choices:
        """A feature's values of the domain within some ranges. A category counts as its code."""
        feature, (lows, highs) = self.domain.features[at], self._forest.grid.edges(at)
        least, most = (
            (feature.low, feature.high) if isinstance(feature, Numeric) else (0, feature.size - 1)
        )
        values = np.full(len(lows), np.nan)
        for low, high in ranges:
            starts, ends = np.maximum(lows, max(low, least)), np.minimum(highs, min(high, most))
            if whole or getattr(feature, "whole", False):
                starts, ends = np.ceil(starts), np.floor(ends)
            values = np.where(
                starts <= ends, np.where(ends < 0, ends, np.maximum(starts, 0)), values
            )
        cells = np.flatnonzero(~np.isnan(values))
        own = Choices(cells, values[cells], missing and feature.missing)
        require(may_be_empty or len(cells) or own.missing, f"it leaves {feature.name!r} no value.")
        return own

    def only(self, at: int, code: float) -> Choices:
        """The choice of one value."""
        return self.choices(at, [] if math.isnan(code) else [(code, code)], math.isnan(code))

    def free(self, at: int) -> Choices:
        """The choice of any value of the domain."""
        if is_ignored(self.domain.features[at]):
            return Choices(np.empty(0, np.intp), np.empty(0), missing=True)
        return self.choices(at, [(-math.inf, math.inf)], missing=True)

    def others(
        self, region: Sequence[Choices], label: Any, wanted: Collection[Any] | None = None
    ) -> Iterator[tuple[Floats, Any]]:
        """Rows of a region to which the real model gives a wanted label, by default any other.

        They run out only once it is proved that there are no more kinds of them.
        """
        rivals = [one for one in self._labels if one != label] if wanted is None else wanted
        places = [self.position(rival) for rival in rivals]
        for row in possible_counterexamples(
            self._forest, region, self.position(label), places, self._deadline
        ):
            if (found := self.replay([row])[0]) in rivals:
                yield row, found

    def require_sufficient(self, region: Sequence[Choices], label: Any, what: str) -> None:
        """Refute the result unless every row of a region gets the label."""
        for row, other in self.others(region, label):
            require(
                False,
                f"{what} is not enough: the model predicts {show(other)} for {self.in_words(row)}.",
            )

    def require_margin(
        self, region: Sequence[Choices], label: Any, least: float, what: str
    ) -> None:
        """Refute the result unless every row of a region gives the label this probability."""
        at = self.position(label)
        stricter = self._model.imported.at_probability(at, np.float64(least))
        for row in possible_counterexamples(stricter, region, at, [1 - at], self._deadline):
            reached = float(self.original.predict_proba(row[None, :])[0, at])
            require(reached >= least, f"{what} has probability {reached} for {self.in_words(row)}.")

    def in_words(self, row: Floats) -> str:
        """A row in words."""
        pairs = zip(self.domain.features, row.tolist(), strict=True)
        return ", ".join(
            f"{f.name} = {show(f.decode(code))}" for f, code in pairs if not is_ignored(f)
        )


def _is_usual(claimed: Feature, own: Feature) -> bool:
    """Whether a feature's domain is the model's, or narrower only as data can make it."""
    if claimed.missing and not own.missing:
        return False
    if isinstance(claimed, Categorical) and isinstance(own, Categorical):
        known = tuple(map(json_value, own.categories))
        takes_it = claimed.unseen is None or (
            own.unseen is not None and claimed.unseen not in known
        )
        return (claimed.categories, claimed.extra) == (known, own.extra) and takes_it
    if isinstance(claimed, Numeric) and isinstance(own, Numeric):
        own = replace(own, name=claimed.name, missing=claimed.missing)
        return claimed in (own, replace(own, low=0.0, high=1.0, whole=True))
    return False
