"""Finds one row's sufficient reasons: one, a smallest one, or several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import Floats
from whycert.trees.model.sentinels import with_missing_for_sentinels
from whycert.trees.queries.oracle import Oracle, SearchOracle
from whycert.trees.queries.query import Query, witness_row
from whycert.trees.reasons.cores import Core, shrink_core
from whycert.trees.reasons.hitting_sets import list_cores
from whycert.trees.reasons.inflation import inflate
from whycert.trees.reasons.rules import rule_of
from whycert.trees.reasons.strength import strongest_first
from whycert.trees.results.reasons import Alternatives, Flip, Reason
from whycert.trees.search.budget import Budget

_USUAL_WITNESS_PARTS = (
    10  # Witnesses like the data only read better, so they get a tenth more work.
)


@dataclass(frozen=True)
class ReasonOptions:
    """Which of a row's reasons is wanted, and what proves it. Features are given by position."""

    oracle_type: type[Oracle] = SearchOracle
    widen: bool = False
    smallest: bool = False
    prefer: frozenset[int] = frozenset()
    avoid: frozenset[int] = frozenset()

    def oracle(self, query: Query) -> Oracle:
        """The oracle that looks for another label than the row's."""
        return self.oracle_type(query.label_changes(), query.domain, query.point)

    def order(self, query: Query) -> list[int]:
        """The features that the model splits on, in the order in which to free them.

        Avoided ones go first and preferred ones last. Otherwise those that the row's margin rests
        on least go first, which makes for short reasons.
        """
        return sorted(query.weakest_first, key=lambda at: (at in self.prefer) - (at in self.avoid))

    def costs(self, order: Sequence[int]) -> list[int]:
        """Costs that rank reasons by avoided features, then by size, then by preferred features."""
        step = len(order) + 1
        return [(step**3 * (at in self.avoid) + step - (at in self.prefer)) for at in order]


def find_reason(options: ReasonOptions, query: Query) -> Reason:
    """One reason of a row."""
    oracle, order, budget = options.oracle(query), options.order(query), query.fresh_budget()
    if options.smallest:
        found = list_cores(oracle, order, options.costs(order), budget, count=1, cheapest=True)
        return reason_of(query, oracle, found.cores[0], options, smallest=found.settled)
    core = shrink_core(oracle.search_fixed, order, len(query.row), budget)
    return reason_of(query, oracle, core, options)


def find_alternatives(options: ReasonOptions, limit: int, query: Query) -> Alternatives:
    """Up to `limit` reasons of a row."""
    oracle, order, budget = options.oracle(query), options.order(query), query.fresh_budget()
    # Only by looking for one more can a list of exactly `limit` be called complete.
    found = list_cores(
        oracle, order, options.costs(order), budget, count=limit + 1, cheapest=options.smallest
    )
    cores = found.cores[:limit]
    reasons = tuple(reason_of(query, oracle, core, options, one_of=len(cores)) for core in cores)
    return Alternatives(reasons, found.settled and len(found.cores) <= limit, found.settled)


def reason_of(
    query: Query,
    oracle: Oracle,
    core: Core,
    options: ReasonOptions,
    *,
    smallest: bool | None = None,
    one_of: int = 1,
) -> Reason:
    """A core in the user's terms, with its witnesses and its rule.

    If it is `one_of` several, it gets an equal part of the budgets for those.
    """
    names, needed, rule = query.domain.names, sorted(core.witnesses), None
    rows = _witness_rows(query, core, needed, query.fresh_budget(_USUAL_WITNESS_PARTS * one_of))
    labels = query.model.imported.predictions(rows, query.cite(rows, oracle.wanted))
    kept = [at for at in reversed(query.weakest_first) if core.kept[at]]
    order = tuple(names[at] for at in strongest_first(query, kept))
    if options.widen:
        rule = rule_of(query, inflate(query, oracle, core, query.fresh_budget(one_of)))
        rule = replace(rule, strongest_first=order)
    return Reason(
        **query.result_fields(),
        features=tuple(names[at] for at in core.kept.nonzero()[0].tolist()),
        flips=tuple(map(Flip, (names[at] for at in needed), query.changes(rows), labels)),
        widened=rule,
        smallest=smallest,
        avoid=tuple(names[at] for at in sorted(options.avoid)),
        strongest_first=order,
        has_data=query.model.data is not None,
    )


def _witness_rows(query: Query, core: Core, needed: list[int], budget: Budget) -> Floats:
    """A witness with a fraction or a NaN where the data has none gives way to one without."""
    row, usual = query.row, query.schema.usual
    missing = usual.limits.missing
    points = [
        with_missing_for_sentinels([query.forest], core.witnesses[at], missing) for at in needed
    ]
    rows = query.row_at(np.array(points, np.int32).reshape(-1, len(row)))
    if unusual := (~usual.holds_each(rows)).nonzero()[0].tolist():
        forest = query.model.forests.over(usual)
        origin = locate(forest.grid, row[None, :])[0]
        oracle = SearchOracle(query.label_changes(forest), usual, origin)
        for at in unusual:
            others = core.kept & (np.arange(len(row)) != needed[at])
            found = oracle.search_fixed(others, budget.renewed(budget.left // len(unusual)))
            if found.witness is not None:
                point = with_missing_for_sentinels([forest], found.witness, missing)
                rows[at] = witness_row(forest.grid, row, origin, point)
    return rows
