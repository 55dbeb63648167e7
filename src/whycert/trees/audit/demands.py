"""What a new row must get from each model: its label, a margin, and further models' agreement."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from whycert.errors import InputError
from whycert.features.rows import Checked
from whycert.trees.audit.errors import UnsettledError, require
from whycert.trees.audit.proofs import Beats
from whycert.trees.audit.relations import Implication
from whycert.trees.audit.verifier import Verifier
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.prepared import Rows
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import Floats
from whycert.trees.model.forest import Forest
from whycert.trees.model.margins import with_margin
from whycert.trees.queries.cache import cached
from whycert.trees.queries.properties import HasLabel, ProbabilityAtLeast, Property
from whycert.trees.recourse.limit_trees import implication_forest
from whycert.trees.recourse.other_models import OtherHasLabel, agreement, narrower_ranges
from whycert.trees.recourse.plausibility import plausibility
from whycert.trees.results.constraints import Constraint

DEMANDS = ("probability", "margin", "also", "plausible")
_MOST_KEPT = 64  # forests, for each model
Value = TypeVar("Value")


class Demand(NamedTuple):
    """That a forest gives a label. `holds` asks the real model, where there is one to ask."""

    limit: Constraint | None  # None for the label itself
    forest: Forest
    label: int
    holds: Callable[[Floats], bool]

    @property
    def is_stricter(self) -> bool:
        """Whether it asks more of a model than a label."""
        return self.limit is not None and self.limit.kind in ("probability", "margin")

    def fault(self, row: Floats, verifier: Verifier) -> str:
        """What is wrong with a row for which it does not hold, as a predicate."""
        if self.limit is None:
            return "is not enough"
        if self.limit.kind != "probability":
            return f"breaks the limit that {self.limit}"
        reached = verifier.original.predict_proba(row[None, :])[0, self.label]
        return f"has probability {reached}, and breaks the limit that {self.limit}"

    def missed(self, row: Floats) -> Beats | None:
        """A goal that a row misses, on the forest."""
        found = _label_on(self.forest, row)
        return None if found == self.label else Beats(self.forest, self.label, found)

    def rivals(self) -> Iterator[Beats]:
        """Goals of which a row meets one if it misses the label."""
        others = (at for at in range(self.forest.label_count) if at != self.label)
        return (Beats(self.forest, rival, self.label) for rival in others)


class Demands:
    """Those of some stored constraints. Further models are not stored, but known by fingerprint."""

    def __init__(self, verifier: Verifier, constraints: Sequence[Constraint]) -> None:
        self._verifier = verifier
        limits = [each for each in constraints if each.kind in DEMANDS]
        self._limits = sorted(limits, key=lambda c: c.kind in DEMANDS[2:] or len(c.values) > 2)
        self._made: dict[Hashable, Any] = cached(verifier.model, "demands", dict)

    def of(self, label: Any, row: Floats) -> Iterator[Demand]:
        """A label's, those on the explained model first. `row` is one that the models accept."""
        verifier, at = self._verifier, self._verifier.position(label)
        imported = verifier.model.imported
        yield _asking(None, own := HasLabel(imported, verifier.forest, at))
        for limit in self._limits:
            match limit.kind, limit.values:
                case "probability", (least,):
                    require(len(verifier.labels) == 2, "it sets a probability among many labels.")
                    make = partial(ProbabilityAtLeast.of, imported, at, least)
                    yield _asking(limit, self._kept((limit, at), make))
                case "margin", (named, margin, *further):
                    require(0 < margin < math.inf, "its margin is none.")
                    if verifier.position(named) == at:
                        base = self._further(self._numbered(*further), row)[at] if further else own
                        yield self._with_margin(limit, base, margin)
                case "also", (_, _):
                    yield from self._agreeing(limit, self._further(limit, row)[at])
                case "plausible", (fingerprint, *fitting):
                    yield _asking(limit, self._inlier(fingerprint, fitting))
                case _:
                    require(False, f"a limit of the kind {limit.kind!r} lacks a part.")

    def further_models(self, row: Floats) -> list[Imported]:
        """The copies of those that were passed. `row` is one that they accept."""
        if (verifier := self._verifier).further is None:
            model = verifier.model
            rows = Rows(model, model.schema, Checked(row[None, :], {}, verifier.domain))
            with _given():
                verifier.further = verifier.given.also(rows)
        return verifier.further

    def _with_margin(self, limit: Constraint, base: Property, margin: float) -> Demand:
        key = base.forest, base.label, margin
        forest = self._kept(key, partial(with_margin, *key))
        return Demand(limit, forest, base.label, lambda row: _label_on(forest, row) == base.label)

    def _numbered(self, number: Any) -> Constraint:
        found = [c for c in self._limits if c.kind == "also" and c.values[0] == number]
        require(len(found) == 1, "it has a margin for a further model that it does not list.")
        return found[0]

    def _further(self, limit: Constraint, row: Floats) -> list[OtherHasLabel]:
        """By label, that a further model gives it."""
        (number, fingerprint), verifier = limit.values, self._verifier
        model, domain = verifier.model, verifier.domain
        others = (own for own in self.further_models(row) if own.fingerprint == fingerprint)
        if (other := next(others, None)) is None:
            raise UnsettledError(f"that needs further model {number}: pass it in also=, or --also.")
        make = partial(agreement, model.imported, domain, other, f"Model {number} of also")
        return self._kept((other, domain.names), make)  # A fingerprint leaves out the names.

    def _agreeing(self, limit: Constraint, wanted: OtherHasLabel) -> Iterator[Demand]:
        """The further model must accept the row's values, and then give it the label."""
        verifier, domain = self._verifier, self._verifier.domain
        ranges = list(narrower_ranges(verifier.model.imported, domain, wanted.translation))
        tests = [Implication(each, verifier).holds for each in ranges]
        for each, test in zip(ranges, tests, strict=True):
            accepted = verifier.forest.grid.domain.renamed(domain.names)
            yield Demand(limit, implication_forest(accepted, each), 0, test)
        agrees = (own := _asking(limit, wanted)).holds
        yield own._replace(holds=lambda row: all(test(row) for test in tests) and agrees(row))

    def _inlier(self, fingerprint: str, fitting: list[Any]) -> Property:
        model, domain = self._verifier.model, self._verifier.domain
        if fitting:
            self._verifier.data()
            share, seed = fitting
            make = partial(plausibility, model, domain, float(share), seed)
            found: Property | None = self._kept(("plausible", share, seed), make)
            remedy = "the data and the version of scikit-learn that it was made with"
        else:
            given, remedy = self._verifier.given.plausible, "its isolation forest, as plausible="
            with _given():
                found = None if given is None else plausibility(model, domain, given, 0)
        if found is None or found.forest.fingerprint != fingerprint:
            raise UnsettledError(f"that needs {remedy}.")
        return found

    def _kept(self, key: Hashable, make: Callable[[], Value]) -> Value:
        found: Value | None = self._made.get(key)
        if found is None:
            if len(self._made) >= _MOST_KEPT:
                self._made.clear()
            found = self._made[key] = make()
        return found


@contextmanager
def _given() -> Iterator[None]:
    """A fault in what was passed beside a result says nothing against the result."""
    try:
        yield
    except InputError as error:
        raise UnsettledError(str(error)) from error


def _asking(limit: Constraint | None, wanted: Property) -> Demand:
    def holds(row: Floats) -> bool:
        return bool(wanted.holds_on_model(row[None, :])[0])

    return Demand(limit, wanted.forest, wanted.label, holds)


def _label_on(forest: Forest, row: Floats) -> int:
    return int(decide(forest, locate(forest.grid, row[None, :]))[0])


def shared_cuts(demands: Sequence[Demand]) -> list[Floats]:
    """By feature, the cuts of all their forests."""
    first, *others = dict.fromkeys(each.forest.grid for each in demands)
    if not others:
        return list(first.cuts)
    by_feature = zip(first.cuts, *(grid.cuts for grid in others), strict=True)
    return [np.unique(np.concatenate(own)) for own in by_feature]
