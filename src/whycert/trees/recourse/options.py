"""A call's checked options, and each row's problem under them."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from whycert.display import show
from whycert.errors import InputError
from whycert.features.derived import Derived
from whycert.features.domain import is_ignored
from whycert.trees.importers.imported import Imported
from whycert.trees.model.forest import Forest
from whycert.trees.model.margins import with_margin
from whycert.trees.queries.properties import HasLabel, ProbabilityAtLeast, Property
from whycert.trees.queries.query import Query
from whycert.trees.recourse.action_set import ActionSet
from whycert.trees.recourse.defaults import margins_of, rounded_margin, trend_of
from whycert.trees.recourse.problem import Problem, Requirement
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.metric import Metric


class _Limits(NamedTuple):
    """All the limits on rows that want the same labels."""

    actions: ActionSet
    requirements: tuple[Requirement, ...]
    margins: dict[int, float]  # by label
    always_binding: tuple[Constraint, ...]  # all but those on missing values
    margins_by_share: dict[float, tuple[Requirement, ...]]  # made on first use


@dataclass(eq=False)
class RecourseOptions:
    """A call's checked options. Its rows share them, and so do later calls with the same ones."""

    target: int | None  # the position of a label, or None for any but the row's own
    method: str
    metric: Metric
    actions: ActionSet
    seed: int
    requirements: tuple[Requirement, ...] = ()
    derived: tuple[Derived, ...] = ()
    trending: tuple[int, ...] = ()  # the numbers that must follow their trend
    margin: float | None = 0.0  # or None to take it from the data
    _limits: dict[Hashable, _Limits] = field(default_factory=dict)  # made on first use
    _forests: dict[Hashable, Forest] = field(default_factory=dict)

    def problem(self, query: Query, share: float = 1) -> Problem:
        """A row's problem, as the methods take it, with a share of any margin."""
        limits = self._limits_for(query, wanted := self._wanted(query))
        if share not in limits.margins_by_share:
            limits.margins_by_share[share] = tuple(_margins(wanted, limits.margins, share))
        return Problem(
            *((wanted,), query.row, query.point, query.totals),
            *(limits.actions.for_row(query.row, query.domain), self.metric),
            *(query.model.data, self.seed),
            requirements=limits.margins_by_share[share] + limits.requirements,
            derived=self.derived,
            shared=self._forests,
        )

    def question_fields(self, query: Query, problem: Problem) -> dict[str, Any]:
        """The fields of `RecourseQuestion`."""
        fields = query.result_fields()
        if self.derived:  # Here they are not free.
            caveats = fields["model_caveats"]
            fields["model_caveats"] = tuple(each for each in caveats if each.kind != "derived")
        return fields | {
            "target": None if self.target is None else query.model.imported.label(self.target),
            "method": self.method,
            "metric": self.metric,
            "constraints": self._binding(query) + problem.margins,
        }

    def _wanted(self, query: Query) -> Property:
        if self.target is None:
            return query.label_changes()
        return HasLabel(query.model.imported, query.forest, self.target)

    def _limits_for(self, query: Query, wanted: Property) -> _Limits:
        helped = _helped(wanted, query.label) if self.trending else None
        if (key := (wanted.label, wanted.negated, helped and helped.label)) not in self._limits:
            model, actions, columns = query.model, self.actions, self.actions.columns
            inferred = [
                trend_of(model, helped, at, actions.domain.names[at], column)
                for at in self.trending
                if helped and (column := columns[at])
            ]
            actions = actions.under([*actions.constraints, *inferred]) if inferred else actions
            self._limits[key] = _Limits(
                actions,
                (*self._probabilities(model.imported, wanted), *self.requirements),
                margins_of(model, wanted.labels)
                if self.margin is None
                else dict.fromkeys(wanted.labels, self.margin),
                tuple(each for each in actions.constraints if each.kind != "stays_missing"),
                {},
            )
        return self._limits[key]

    def _probabilities(self, imported: Imported, wanted: Property) -> list[Requirement]:
        found = []
        for each in (c for c in self.actions.constraints if c.kind == "probability"):
            (label,), (least,) = wanted.labels, each.values
            if least <= (implied := _probability_at_cutoff(imported, label)):
                raise InputError(
                    f"probability={show(least)} would do nothing: a row that gets "
                    f"{imported.label(label)!r} already gives it {implied:.4g} or more. It is the "
                    "target's own probability. Raise it, or leave it out."
                )
            found.append(Requirement(each, label, ProbabilityAtLeast.of(imported, label, least)))
        return found

    def _binding(self, query: Query) -> tuple[Constraint, ...]:
        """The constraints, less those that keep a value missing where the row has one."""
        limits = self._limits_for(query, self._wanted(query))
        domain, missing = query.domain, np.isnan(query.row).nonzero()[0].tolist()
        if not (
            held := {(domain.names[at],) for at in missing if not is_ignored(domain.features[at])}
        ):
            return limits.always_binding
        every = limits.actions.constraints
        return tuple(c for c in every if c.kind != "stays_missing" or c.features in held)


def _helped(wanted: Property, own: int) -> Property | None:
    """The property that a trend must help. For bands, that is to move towards the wanted one."""
    if not wanted.forest.has_bands:
        return wanted
    top, rises = len(wanted.forest.cutoff_levels), {label > own for label in wanted.labels}
    if len(rises) > 1:  # Either way leads to another band.
        return None
    return replace(wanted, label=top if rises.pop() else 0, negated=False)


def _margins(wanted: Property, margins: dict[int, float], share: float) -> Iterator[Requirement]:
    for label, full in margins.items():
        if margin := full if share == 1 else rounded_margin(share * full):
            constraint = Constraint("margin", (), (wanted.imported.label(label), margin))
            forest = with_margin(wanted.forest, label, margin)
            yield Requirement(constraint, label, HasLabel(wanted.imported, forest, label))


def _probability_at_cutoff(imported: Imported, label: int) -> float:
    """The least probability with which one of two labels wins."""
    rule = imported.forest.arithmetic
    if (cutoff := rule.cutoff) is None:
        return 0.5
    if not np.isfinite(cutoff.value):
        return 0.0
    total = rule.precision(cutoff.value)
    total = np.nextafter(total, rule.precision(np.inf)) if label else total
    outputs = np.zeros((1, len(rule.base)))
    outputs[0, cutoff.output] = cutoff.sign * total / rule.precision(rule.divisor)
    if len(rule.base) == 2:  # A forest's two probabilities sum to 1.
        outputs[0, cutoff.output - 1] = 1 - outputs[0, cutoff.output]
    return float(imported.original.link(outputs)[0, label])
