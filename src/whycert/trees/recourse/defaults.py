"""The limits of advice that are counted on the training data: each number's trend, and a margin."""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context

import numpy as np

from whycert.features.derived import recomputed
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.kernels.evaluation import decide, locate, sums_of
from whycert.trees.model.arrays import Floats
from whycert.trees.model.margins import leads
from whycert.trees.queries.properties import Property
from whycert.trees.recourse.columns import ColumnSummary
from whycert.trees.results.constraints import Constraint

_TREND_ROWS, _MARGIN_ROWS = 400, 4000  # of the data, at most
# A mean change is clear if it is this share of the changes' mean size: with so many rows, about
# four standard errors.
_CLEAR = 0.3
# The change from end to end of a column, as a share of the greatest between any two of its values:
# at least this much makes a trend, and at most that much a peak.
_TREND, _PEAK = 0.5, 0.25
# A boosted model has slight peaks everywhere. One counts from this many standard deviations of the
# rows' own leads.
_PEAK_HEIGHT = 0.5
# Where many rows lie near the cut-off, as under a weak model, a low percentile of their leads is
# less than a refit moves them by. So the margin is this many standard deviations of the leads,
_MARGIN_DEVIATIONS = 1.2
_MARGIN_QUANTILES = 0.1, 0.5  # but between these quantiles of them.


def trend_of(
    model: PreparedModel, wanted: Property, at: int, name: str, column: ColumnSummary
) -> Constraint:
    """Which way a number helps rows of the data towards a property, all else staying the same.

    That is the sign of the mean change in lead, from the column's 10th percentile to its 90th.
    """
    rows = _sample(model, _TREND_ROWS)

    def lead_at(value: Floats | float) -> Floats:
        moved = rows.copy()
        moved[:, at] = value
        moved = recomputed(model.derived, rows, moved)
        raw_scores = sums_of(wanted.forest, locate(wanted.forest.grid, moved))
        return leads(wanted.forest, raw_scores, wanted.label) * (-1 if wanted.negated else 1)

    # A column that is mostly one value, or matters only in a tail, shows its trend farther out.
    for ends in (column.quantiles(0.1, 0.9), column.usual_range, (column.low, column.high)):
        low, high = map(lead_at, ends)
        middles = {value: lead_at(value) for value in set(column.quantiles(0.3, 0.5, 0.7))}
        best = max(sorted(middles), key=lambda value: middles[value].mean())
        net = abs((high - low).mean())
        greatest = np.ptp([each.mean() for each in (low, high, *middles.values())])
        if (way := _clear_sign(high - low)) and net >= _TREND * greatest:
            return Constraint("trend", (name,), ("up" if way > 0 else "down",))
        is_peak = _clear_sign(middles[best] - low) > 0 < _clear_sign(middles[best] - high)
        is_peak = is_peak and net <= _PEAK * greatest
        if is_peak and greatest >= _PEAK_HEIGHT * lead_at(rows[:, at]).std():
            return Constraint("trend", (name,), ("towards", best))
        if (high != low).any():
            break
    return Constraint("trend", (name,), ("none",))


def margins_of(model: PreparedModel, labels: Sequence[int]) -> dict[int, float]:
    """For each label, a lead that at least half of its rows in the data have; or else 0."""
    forest = model.forests.accepted
    points = locate(forest.grid, _sample(model, _MARGIN_ROWS))
    raw_scores, decided, margins = sums_of(forest, points), decide(forest, points), {}
    for label in labels:
        own = leads(forest, raw_scores[decided == label], label)
        lead = 0.0
        if len(own) and np.isfinite(own).all():
            limits = np.quantile(own, _MARGIN_QUANTILES, method="lower")
            lead = float(np.clip(_MARGIN_DEVIATIONS * own.std(), *limits))
        # Many rows can share that very lead, as in a single tree. Rounding must not exclude them.
        margins[label] = rounded_margin(lead * (1 - 1e-4))
    return margins


def rounded_margin(margin: float) -> float:
    """A margin rounded down to three digits."""
    return max(float(Context(3, ROUND_FLOOR).create_decimal(margin)), 0.0)


def _sample(model: PreparedModel, count: int) -> Floats:
    data = np.asarray(model.data)
    if len(data) <= count:
        return data
    return data[np.random.default_rng(0).choice(len(data), count, replace=False)]


def _clear_sign(changes: Floats) -> int:
    return int(np.sign(changes.mean())) * bool(abs(changes.mean()) >= _CLEAR * abs(changes).mean())
