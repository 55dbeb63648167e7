"""A call's checked options, and each row's problem under them."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from whycert.display import show
from whycert.errors import InputError
from whycert.features.derived import Derived
from whycert.features.domain import Categorical, is_ignored
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.model.forest import Forest
from whycert.trees.model.margins import with_margin
from whycert.trees.queries.properties import HasLabel, ProbabilityAtLeast, Property
from whycert.trees.queries.query import Query
from whycert.trees.recourse.action_set import ActionSet
from whycert.trees.recourse.defaults import CategoryTrend, NumberTrend, margins_of, rounded_margin
from whycert.trees.recourse.problem import Problem, Requirement
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.metric import Metric

_RowTrends = dict[int, NumberTrend | CategoryTrend]  # by feature


class _Margin(NamedTuple):
    """How far a model is to pass the cut-off, in a row that gets a label."""

    label: int
    wanted: Property  # that the model gives the label
    size: float
    number: tuple[int, ...] = ()  # of the model in `also`, unless it is the explained one


class _Limits(NamedTuple):
    """All the limits on rows that want the same labels."""

    actions: ActionSet
    requirements: tuple[Requirement, ...]
    margins: tuple[_Margin, ...]
    trends: _RowTrends  # those that depend on the row's own value
    always_binding: tuple[Constraint, ...]  # those of `actions`, but for those on missing values
    by_share: dict[float, tuple[Requirement, ...]]  # with that share of the margins, once used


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
    trending: tuple[int, ...] = ()  # the features that must follow their trend
    margin: float | None = 0.0  # or None to take it from the data
    _limits: dict[Hashable, _Limits] = field(default_factory=dict)  # made on first use
    _forests: dict[Hashable, Forest] = field(default_factory=dict)

    def problem(self, query: Query) -> Problem:
        """A row's problem, as the methods take it."""
        limits = self._limits_for(query, wanted := self._wanted(query))
        actions, row = limits.actions, query.row
        if own := [c for at, trend in limits.trends.items() if (c := trend.limit(row.item(at)))]:
            listed = {("allowed", each.features) for each in own}  # Each trend lists fewer.
            kept = [c for c in actions.constraints if (c.kind, c.features) not in listed]
            actions = actions.under([*kept, *own])
        return Problem(
            *((wanted,), query.row, query.point, query.totals),
            *(actions.for_row(query.row, query.domain), self.metric),
            *(query.model.data, self.seed),
            requirements=_requirements(limits, query, 1),
            derived=self.derived,
            shared=self._forests,
        )

    def with_share(self, query: Query, problem: Problem, share: float) -> Problem:
        """A row's problem with only a share of each margin."""
        limits = self._limits_for(query, self._wanted(query))
        return replace(problem, requirements=_requirements(limits, query, share))

    def question_fields(self, query: Query, problem: Problem) -> dict[str, Any]:
        """The fields of `RecourseQuestion`."""
        fields, limits = query.result_fields(), self._limits_for(query, self._wanted(query))
        if self.derived:  # Here they are not free.
            caveats = fields["model_caveats"]
            fields["model_caveats"] = tuple(each for each in caveats if each.kind != "derived")
        return fields | {
            "target": None if self.target is None else query.model.imported.label(self.target),
            "method": self.method,
            "metric": self.metric,
            "constraints": _binding(limits, query, problem.actions) + problem.margins,
        }

    def _wanted(self, query: Query) -> Property:
        if self.target is None:
            return query.label_changes()
        return HasLabel(query.model.imported, query.forest, self.target)

    def _limits_for(self, query: Query, wanted: Property) -> _Limits:
        helped = trend_goal(wanted, query.label) if self.trending else None
        if (key := (wanted.label, wanted.negated, helped and helped.label)) not in self._limits:
            model = query.model
            actions, trends = self._trends(model, helped) if helped else (self.actions, {})
            required = (*self._probabilities(model.imported, wanted), *self.requirements)
            margins = tuple(self._margins(model, wanted))
            binding = tuple(each for each in actions.constraints if each.kind != "stays_missing")
            self._limits[key] = _Limits(actions, required, margins, trends, binding, {})
        return self._limits[key]

    def _trends(self, model: PreparedModel, helped: Property) -> tuple[ActionSet, _RowTrends]:
        """The action set with the trends that all rows share, and the other trends."""
        actions, shared, by_row = self.actions, [], _RowTrends()
        for at in self.trending:
            feature, column = actions.domain.features[at], actions.columns[at]
            if column and not isinstance(feature, Categorical):
                if (trend := NumberTrend(model, helped, at, feature.name, column)).varies:
                    by_row[at] = trend
                else:
                    shared.append(trend.overall)
            elif column and isinstance(feature, Categorical) and not is_ignored(feature):
                by_row[at] = CategoryTrend(model, helped, at, feature, actions.by_feature[at].codes)
        return actions.under([*actions.constraints, *shared]), by_row

    def _margins(self, model: PreparedModel, wanted: Property) -> Iterator[_Margin]:
        """A given margin is in the explained model's units, so it binds no other model."""
        counted = cache(partial(margins_of, model))
        for label in wanted.labels:
            size = counted(model.forests.accepted)(label) if self.margin is None else self.margin
            yield _Margin(label, HasLabel(wanted.imported, wanted.forest, label), size)
            for limit, own, other in self.requirements if self.margin is None else ():
                if limit.kind == "also" and own == label:
                    size = counted(other.forest)(other.label)
                    yield _Margin(label, other, size, limit.values[:1])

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


def _binding(limits: _Limits, query: Query, actions: ActionSet) -> tuple[Constraint, ...]:
    """The constraints, less those that keep a value missing where the row has one."""
    domain, missing = query.domain, np.isnan(query.row).nonzero()[0].tolist()
    held = {(domain.names[at],) for at in missing if not is_ignored(domain.features[at])}
    if not held and actions is limits.actions:
        return limits.always_binding
    return tuple(c for c in actions.constraints if c.kind != "stays_missing" or c.features in held)


def trend_goal(wanted: Property, own: int) -> Property | None:
    """The property that a trend must help. For bands, that is to move towards the wanted one."""
    if not wanted.forest.has_bands:
        return wanted
    top, rises = wanted.forest.label_count - 1, {label > own for label in wanted.labels}
    if len(rises) > 1:  # Either way leads to another band.
        return None
    return replace(wanted, label=top if rises.pop() else 0, negated=False)


def _requirements(limits: _Limits, query: Query, share: float) -> tuple[Requirement, ...]:
    """A share of each margin, and then the other requirements."""
    if share not in limits.by_share:
        found = []
        for label, wanted, full, number in limits.margins:
            if margin := full if share == 1 else rounded_margin(share * full):
                values = (query.model.imported.label(label), margin, *number)
                stricter = replace(wanted, forest=with_margin(wanted.forest, wanted.label, margin))
                found.append(Requirement(Constraint("margin", (), values), label, stricter))
        limits.by_share[share] = (*found, *limits.requirements)
    return limits.by_share[share]


def _probability_at_cutoff(imported: Imported, label: int) -> float:
    """The least probability with which one of two labels wins."""
    rule = imported.forest.arithmetic
    if blend := rule.blend:
        cut = blend.cutoffs.item(0)
        least = cut if blend.is_probability else (1 + math.tanh(cut / 2)) / 2  # the sigmoid
        return round(least if label else 1 - least, 6)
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
