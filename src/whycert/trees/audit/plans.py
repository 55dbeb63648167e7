"""Checks that a plan of advice works anywhere within its ranges."""

import math
from dataclasses import replace

import numpy as np

from whycert.features.domain import Numeric
from whycert.trees.audit.demands import Demand, shared_cuts
from whycert.trees.audit.derived import Follows
from whycert.trees.audit.errors import RefutedError, UnsettledError, require
from whycert.trees.audit.moves import BOUNDING
from whycert.trees.audit.reach import Reach
from whycert.trees.audit.regions import Options, Region
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.plans import Plan

_ENDLESS = 1e30  # a bound past this counts as none


def require_ranges(plan: Plan, row: Floats, what: str, reach: Reach, verifier: Verifier) -> None:
    """Check that a plan's ranges keep the label and every limit. `row` has its nearest ends."""
    demands, names = list(reach.demands.of(plan.prediction, row)), verifier.domain.names
    cuts, far = shared_cuts(demands), row.copy()
    region = [Options.exactly([code]) for code in row.tolist()]
    for step in (step for step in plan.steps if step.far != step.new):
        feature = verifier.domain.features[at := names.index(step.feature)]
        if not isinstance(feature, Numeric):
            raise RefutedError("a category has a range.")
        is_whole = Constraint("whole", (step.feature,)) in reach.constraints
        feature, far[at] = replace(feature, whole=feature.whole or is_whole), step.far
        ends = min(step.new, step.far), max(step.new, step.far)
        region[at] = Options.within(feature, cuts[at], [ends])
        require(len(region[at]) and not math.isnan(step.far), f"{what} has an empty range.")

    lows, highs = np.minimum(row, far), np.maximum(row, far)
    for lesser, greater in reach.orders:
        link = Constraint("order", (names[lesser], names[greater]))
        is_kept = not highs[lesser] > lows[greater]
        require(is_kept, f"a range of {what} breaks the limit that {link}.")
    farthest = np.where(np.isinf(far), np.sign(far) * _ENDLESS, far)
    kinds = {*BOUNDING, "increase_only", "decrease_only"} - {"usual_rise"}  # A range asks no rise.
    limit = reach.broken(farthest, kinds)
    require(limit is None, f"a range of {what} breaks the limit that {limit}.")

    widened = _widen_derived(region, cuts, reach, what)
    for demand in demands:
        _require_met(demand, region, what, reach, verifier)
    for relation in reach.relations:
        if not (isinstance(relation, Follows) or relation.holds_within(region)):
            fault = f"a range of {what} breaks the limit that {relation.limit}"
            require(widened.intersection(relation.places), f"{fault}.")
            raise UnsettledError(f"bounds on a derived column do not show whether {fault}.")


def _widen_derived(region: list[Options], cuts: list[Floats], reach: Reach, what: str) -> set[int]:
    """Give each derived column all that its sources' ranges may give it. Return those columns."""
    lows, highs = [own.lows[0] for own in region], [own.highs[-1] for own in region]
    widened = set()
    for column in reach.derived:
        sources, feature = column.formula.columns, column.feature
        if np.isnan(reach.row[sources]).any() or all(lows[at] == highs[at] for at in sources):
            continue
        has_ends = not np.isnan([column.values(lows), column.values(highs)]).any()
        require(has_ends, f"{feature.name!r} has no value at an end of a range of {what}.")
        low, high = column.rounded(np.array(column.formula.over(lows, highs))).tolist()
        if feature.whole or not feature.low <= low <= high <= feature.high:
            raise UnsettledError(f"{feature.name!r} may have no value somewhere within them.")
        own = reach.row.item(column.at)  # which it keeps if its sources do
        if not all(lows[at] <= reach.row[at] <= highs[at] for at in sources):
            own = low
        ends = np.fmin(low, own), np.fmax(high, own)
        region[column.at] = Options.within(feature, cuts[column.at], [ends], math.isnan(own))
        widened.add(column.at)
    return widened


def _require_met(
    demand: Demand, region: Region, what: str, reach: Reach, verifier: Verifier
) -> None:
    limit = demand.limit
    claim = f"{what} is enough" if limit is None else f"{what} keeps the limit that {limit}"
    for goal in demand.rivals():
        row = verifier.prover.find(
            claim, region, [goal], lambda row: not demand.holds(reach.completed(row))
        )
        if row is not None:
            fault = demand.fault(row := reach.completed(row), verifier)
            raise RefutedError(f"{what} {fault}: {verifier.decision(row)}.")
