"""Puts a stored result's rows to the real model, and its regions to the checker."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whycert.display import json_value, listing, show
from whycert.features.domain import Categorical, Domain, Feature, Numeric, is_ignored
from whycert.trees.audit.errors import RefutedError, UnsettledError, require
from whycert.trees.audit.proofs import Beats, Prover
from whycert.trees.audit.regions import Options, Range, Region
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.prepared import PreparedModel, Rows
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.cache import cached
from whycert.trees.results.base import RowResult


class Given(NamedTuple):
    """What a result may rest on and does not store."""

    other: PreparedModel | None  # the second model of a claim about two
    also: Callable[[Rows], list[Imported]]  # the further models, copied for rows in some form
    plausible: Any  # an isolation forest
    against: Floats | None  # a checked table of reference rows


class Verifier:
    """A model, the domain that a stored result claims for it, and the claims left unsettled."""

    def __init__(
        self,
        model: PreparedModel,
        domain: Domain,
        prover: Prover,
        given: Given,
    ) -> None:
        self.given, self.other = given, given.other
        self.further: list[Imported] | None = None  # once `also` is copied
        self.domain, self.model, self.prover = domain, model, prover
        self.original, self.forest = model.imported.original, model.imported.forest
        self.labels = [json_value(label) for label in model.imported.labels]
        self.doubts: list[str] = []
        self.caveats: list[str] = []  # beyond the `assumptions`
        self.cited: list[Floats] = []  # tables of the result's rows, with its own row first
        self._places = {name: at for at, name in enumerate(domain.names)}
        self._free: dict[Hashable, Options] = cached(model, "free options", dict)
        accepted = model.schema.accepted
        sizes = {len(domain.features), len(self._places), len(accepted.features)}
        require(len(sizes) == 1, "it has other features.")
        for claimed, own in zip(domain.features, accepted.features, strict=True):
            if claimed == own:
                continue
            renamed = claimed.name.replace(" ", "_") != own.name.replace(" ", "_")
            require(not (renamed and model.schema.named), f"the model has no {claimed.name!r}.")
            require(_is_usual(claimed, own), f"its domain for {claimed.name!r} is not the model's.")

    @contextmanager
    def claim(self, what: str) -> Iterator[None]:
        """Check one claim. If it stays unsettled, note that and go on: another may be false."""
        try:
            yield
        except UnsettledError as doubt:
            self.doubts.append(f"{what}: {doubt}")

    def data(self) -> Floats:
        """The explainer's data, which counted statements are about."""
        if self.model.data is None:
            raise UnsettledError("that needs the data that it was made with.")
        return self.model.data

    def assumptions(self) -> list[str]:
        """What the domain says and the model does not. Data shows if it may be narrower."""
        pairs = list(zip(self.domain.features, self.model.schema.free.features, strict=True))
        filled = [
            own.name
            for own, free in pairs
            if free.missing and not own.missing and not is_ignored(own)
        ]
        flags = [
            own.name for own, free in pairs if getattr(own, "whole", 0) > getattr(free, "whole", 0)
        ]
        require(
            self.model.data is None or not (filled or flags),
            f"its domain for {listing(filled + flags)} is narrower than the data's.",
        )
        notes = [f"It assumes that {listing(filled)} cannot be missing."] * bool(filled)
        notes += [f"It assumes that {listing(flags)} can be only 0 or 1."] * bool(flags)
        names, schema = self.domain.names, self.model.schema
        if not schema.named and names != schema.free.names:
            require(set(names) != set(schema.free.names), "its features are out of order.")
            notes.append(f"It assumes that the model's unnamed columns are {listing(names)}.")
        return notes

    def checked(self, cells: Mapping[str, Any], what: str) -> Floats:
        """A stored row as numbers. It must lie in the domain."""
        changes = ((name, cells[name]) for name in self.domain.names)
        return self.changed(np.empty(len(self._places)), changes, what)

    def changed(self, row: Floats, changes: Iterable[tuple[str, Any]], what: str) -> Floats:
        """A checked row with some stored values, which must lie in the domain."""
        row = row.copy()
        for name, value in changes:
            at = self._places[name]
            row[at] = code = self.code(at, value)
            if not self.domain.features[at].holds(code):
                raise RefutedError(f"{what} has {name!r} outside the domain.")
        return row

    def code(self, at: int, value: Any) -> float:
        """One stored value as a number."""
        return code_of(self.domain.features[at], value)

    def position(self, label: Any) -> int:
        """Where a stored label stands among the model's."""
        require(label in self.labels, f"the model has no label {label!r}.")
        return self.labels.index(label)

    def replay(self, rows: Sequence[Floats]) -> list[Any]:
        """The real model's labels, as they are stored."""
        return [json_value(label) for label in self.original.predict(np.stack(rows))]

    def require_labels(self, claims: Sequence[tuple[str, Floats, Any]]) -> None:
        """Refute the result unless the real model gives each named row its label."""
        labels = self.replay(rows := [row for _, row, _ in claims])
        self.cited.append(np.stack(rows))
        for (what, _, claimed), label in zip(claims, labels, strict=True):
            require(
                label == claimed,
                f"the model predicts {show(label)} for {what}, not {show(claimed)}.",
            )

    def row(self, result: RowResult) -> Floats:
        """A result's own row, to which the real model must give its label."""
        row = self.checked(dict(zip(self.domain.names, result.values, strict=True)), "the row")
        self.require_labels([("the row", row, result.prediction)])
        return row

    def options(self, at: int, ranges: Iterable[Range], missing: bool) -> Options:
        """A feature's values of the domain within some ranges. A category counts as its code."""
        feature = self.domain.features[at]
        own = Options.within(
            feature, self.forest.grid.cuts[at], ranges, missing and feature.missing
        )
        require(len(own), f"it leaves {feature.name!r} no value.")
        return own

    def free(self, at: int) -> Options:
        """Any value of the domain."""
        if is_ignored(feature := self.domain.features[at]):
            return Options.exactly([math.nan])
        key = at, feature if isinstance(feature, Numeric) else (feature.missing, feature.size)
        if key not in self._free:
            self._free[key] = self.options(at, [(-math.inf, math.inf)], missing=True)
        return self._free[key]

    def holding(self, row: Floats, held: Iterable[bool]) -> list[Options]:
        """The rows that share some of a row's values."""
        pairs = enumerate(zip(row.tolist(), held, strict=True))
        return [Options.exactly([code]) if own else self.free(at) for at, (code, own) in pairs]

    def other_label(self, claim: str, region: Region, label: Any) -> Floats | None:
        """A row of a region that the real model labels otherwise, or None if provably none."""
        own = self.position(label)
        for rival in (at for at in range(len(self.labels)) if at != own):
            goals = [Beats(self.forest, rival, own)]
            row = self.prover.find(claim, region, goals, lambda row: self.replay([row]) != [label])
            if row is not None:
                return row
        return None

    def require_sufficient(self, region: Region, label: Any, what: str) -> None:
        """Refute the result unless every row of a region gets the label."""
        if (row := self.other_label(f"{what} is enough", region, label)) is not None:
            raise RefutedError(f"{what} is not enough: {self.decision(row)}.")

    def decision(self, row: Floats) -> str:
        """What the real model makes of a row, in words."""
        return f"the model predicts {show(self.replay([row])[0])} for {self.in_words(row)}"

    def in_words(self, row: Floats) -> str:
        """A row in words."""
        pairs = zip(self.domain.features, row.tolist(), strict=True)
        return ", ".join(
            f"{f.name} = {show(f.decode(code))}" for f, code in pairs if not is_ignored(f)
        )


def code_of(feature: Feature, value: Any) -> float:
    """A feature's stored value as a number."""
    if value is None:
        return math.nan
    if isinstance(feature, Numeric):
        require(isinstance(value, int | float), f"{feature.name!r} is not a number.")
        return float(value)
    labels = [*feature.categories, feature.unseen]
    require(value in labels, f"{show(value)!r} is no category of {feature.name!r}.")
    return labels.index(value)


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
        return claimed == own or claimed == replace(own, low=0.0, high=1.0, whole=True)
    return False
