"""Finds one row's short rule, counts its precision on held-out rows, and tries to prove it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from whycert.features.domain import Categorical, is_boolean
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.model.arrays import MISSING_CELL, Ints
from whycert.trees.queries.cache import cached
from whycert.trees.queries.oracle import Oracle
from whycert.trees.queries.query import Query
from whycert.trees.reasons.boxes import all_cells, with_cells
from whycert.trees.reasons.cores import shrink_core
from whycert.trees.reasons.rules import ValueRange
from whycert.trees.reasons.strength import strongest_first
from whycert.trees.reasons.sufficient import ReasonOptions
from whycert.trees.results.rules import Condition
from whycert.trees.results.short_rules import ShortRule
from whycert.trees.short_rules.beam import RuleTarget, best_conjunction
from whycert.trees.short_rules.literals import Catalogue, packed
from whycert.trees.short_rules.samples import HeldOut, split

_PROOF_PARTS = 50  # A proof is a bonus, so it gets one such part of the reason's budget.


@dataclass(frozen=True)
class ShortRuleOptions:
    """What was asked for."""

    precision: float
    max_conditions: int


def find_short_rule(options: ShortRuleOptions, query: Query) -> ShortRule:
    """A rule on the features of the reason that `reason` gives for the same budget."""
    model, plain = query.model, ReasonOptions()
    oracle, order = plain.oracle(query), plain.order(query)
    core = shrink_core(oracle.search_fixed, order, len(query.row), query.fresh_budget())
    features = [at for at in reversed(order) if core.kept[at]]

    catalogue, held_out = cached(model, "short rules", lambda: _prepared(model))
    ranges = _chosen(catalogue, features, query, options)
    met = np.ones(len(held_out.labels), bool)
    for at, allowed in ranges.items():
        met &= allowed.holds(held_out.columns[at])
    own = held_out.holds(query.row)  # The row chose its rule, so it does not count for it.
    covered, agreeing = int(met.sum()) - own, int((held_out.labels[met] == query.label).sum()) - own

    printed = strongest_first(query, list(ranges))
    inputs = model.imported.original.layout.inputs
    has_groups = any(column.member is not None for column in inputs)
    return ShortRule(
        **query.result_fields(),
        conditions=tuple(_condition(query, at, ranges[at]) for at in printed),
        target=options.precision,
        held_out=len(met) - own,
        covered=covered,
        agreeing=agreeing,
        proved=agreeing == covered and _is_proved(query, oracle, ranges),
        one_hot=tuple((c.name, c.feature, c.member) for c in inputs if has_groups),
    )


def _prepared(model: PreparedModel) -> tuple[Catalogue, HeldOut]:
    data: Any = model.data
    choosing, held_out = split(model.imported.forest, data)
    return Catalogue(model.imported.forest, choosing), held_out


def _chosen(
    catalogue: Catalogue, features: list[int], query: Query, options: ShortRuleOptions
) -> dict[int, ValueRange]:
    """The values that the best rule allows, for those of `features` that it uses, in order."""
    values, label, choosing = query.row.tolist(), query.label, catalogue.choosing
    if not features or not len(choosing.everyone):
        return {}
    chains = [chain for at in features for chain in catalogue.chains(at, values[at], label)]
    first, last = choosing.first_words[label : label + 2]
    most = min(options.max_conditions, len(features))
    literals = packed(chains)
    target = RuleTarget(choosing.everyone, first, last, options.precision, most)
    ranges: dict[int, ValueRange] = {}
    for place, literal in best_conjunction(literals, target):
        at, allowed = chains[place].feature, chains[place].allowed(literal - literals.starts[place])
        ranges[at] = _common(ranges[at], allowed) if at in ranges else allowed
    return {at: ranges[at] for at in features if at in ranges}


def _common(one: ValueRange, other: ValueRange) -> ValueRange:
    """The values that two conditions on a number both allow."""
    missing = one.missing and other.missing
    if one.bounds is None or other.bounds is None:
        return ValueRange(missing)
    low, high = max(one.bounds[0], other.bounds[0]), min(one.bounds[1], other.bounds[1])
    return ValueRange(missing, (low, high) if low <= high else None)


def _condition(query: Query, at: int, allowed: ValueRange) -> Condition:
    feature, bounds = query.domain.features[at], allowed.bounds
    if isinstance(feature, Categorical):
        return Condition.of_categories(feature, allowed.codes, allowed.missing)
    if bounds is not None and is_boolean(feature) and (bounds[0] > 0) != (bounds[1] < 1):
        bounds = (float(bounds[0] > 0),) * 2
    return Condition(feature.name, bounds, missing=allowed.missing)


def _is_proved(query: Query, oracle: Oracle, ranges: dict[int, ValueRange]) -> bool:
    """Whether no row of the domain that meets the conditions gets another label."""
    grid = query.forest.grid
    box = grid.whole_box(query.domain)
    for at, allowed in ranges.items():
        box = with_cells(grid, box, at, _cells_touched(query, at, allowed))
    return oracle.search(box, query.fresh_budget(_PROOF_PARTS)).refuted


def _cells_touched(query: Query, at: int, allowed: ValueRange) -> Ints:
    """The domain's cells that hold an allowed value."""
    grid = query.forest.grid
    cells = all_cells(grid, query.domain, at)
    if allowed.bounds is None:
        touched = np.isin(cells, allowed.codes)
    else:
        low, high = grid.cuts[at].searchsorted(allowed.bounds)
        touched = (cells >= low) & (cells <= high)
    return cells[np.where(cells == MISSING_CELL, allowed.missing, touched)]
