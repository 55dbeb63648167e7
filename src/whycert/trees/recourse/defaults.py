"""The limits of advice that are counted on the training data: trends, and a margin."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from functools import cache

import numpy as np

from whycert.features.derived import recomputed
from whycert.features.domain import Categorical, Numeric
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.kernels.evaluation import decide, locate, sums_of
from whycert.trees.model.arrays import Floats
from whycert.trees.model.forest import Forest
from whycert.trees.model.margins import leads
from whycert.trees.queries.properties import Property
from whycert.trees.recourse.band_labels import band_ranks
from whycert.trees.recourse.columns import ColumnSummary
from whycert.trees.results.constraints import Constraint

_TREND_ROWS, _MARGIN_ROWS = 400, 4000  # of the data, at most
# A mean change is clear if it is this share of the changes' mean size: with so many rows, about
# four standard errors.
_CLEAR = 0.3
# The change from end to end of a column makes a trend from this share of the greatest between any
# two of its values.
_TREND = 0.5
# A number with no trend is judged from the nearest of these quantiles below it.
_HIGH_QUANTILES = (*(at / 20 for at in range(7, 20)), 0.99)
# A margin is at least the first of these quantiles of the leads.
_MARGIN_QUANTILES = 0.1, 0.5, 0.75
# Where many rows lie near the cut-off, as under a weak model, that is less than a refit moves them
# by. So up to the second quantile, it is this many standard deviations of the leads.
_MARGIN_DEVIATIONS = 1.2
# A refit moves a lead by about as much as a jitter of the row does, and the cheapest plan tends to
# sit on such noise. So up to the third quantile, it is this many times that roughness.
_MARGIN_ROUGHNESSES = 6.0
_JITTER = 0.03  # the standard deviation of a move, as a share of the column's rows


class NumberTrend:
    """Which way a number helps rows of the data towards a property, all else staying the same.

    Where no way does from end to end, a high value may still fall to the best middle one. Such a
    number never rises: a loan is often safest at a middling size, and no one should borrow more.
    """

    def __init__(
        self, model: PreparedModel, wanted: Property, at: int, name: str, column: ColumnSummary
    ) -> None:
        self._leads = leads_at = cache(_leads_with(model, wanted, at))
        self._best = max(column.quantiles(0.3, 0.5, 0.7), key=lambda own: leads_at(own).mean())
        self.overall = Constraint("trend", (name,), (_overall(leads_at, column),))
        highs = column.quantiles(*_HIGH_QUANTILES) if self.overall.values == ("none",) else []
        self._highs = [value for value in highs if value > self._best]

    @property
    def varies(self) -> bool:
        """Whether some rows may have another limit than the `overall` one."""
        return bool(self._highs)

    def limit(self, own: float) -> Constraint:
        """The limit on a row with a value."""
        below = [value for value in self._highs if value <= own]
        if below and _clear_sign(self._leads(self._best) - self._leads(below[-1])) > 0:
            return replace(self.overall, values=("down_to", self._best))
        return self.overall


def _overall(lead_at: Callable[[float], Floats], column: ColumnSummary) -> str:
    """The sign of the mean change in lead, from the column's 10th percentile to its 90th."""
    middles = [lead_at(value) for value in column.quantiles(0.3, 0.5, 0.7)]
    # A column that is mostly one value, or matters only in a tail, shows its trend farther out.
    for ends in (column.quantiles(0.1, 0.9), column.usual_range, (column.low, column.high)):
        low, high = map(lead_at, ends)
        net = abs((high - low).mean())
        greatest = np.ptp([each.mean() for each in (low, high, *middles)])
        if (way := _clear_sign(high - low)) and net >= _TREND * greatest:
            return "up" if way > 0 else "down"
        if (high != low).any():
            break
    return "none"


class CategoryTrend:
    """To which categories a row may go from its own: those that help rows of the data on the whole.

    Ordered categories, and bands of a quantity such as savings, change only in one direction.
    """

    def __init__(
        self,
        model: PreparedModel,
        wanted: Property,
        at: int,
        feature: Categorical,
        codes: Sequence[int],
    ) -> None:
        self._feature, self._leads = feature, cache(_leads_with(model, wanted, at))
        order = [feature.codes[own] for own in model.orders.get(at, ()) if own in feature.codes]
        stated = {code: rank for rank, code in enumerate(order)}
        self._ranks = ranks = stated or band_ranks(feature.categories)
        self._codes = [code for code in codes if code in ranks or not ranks]
        self._known: dict[int, Constraint] = {}
        self._way = 0
        if ranks and len(self._codes) > 1:  # the sign of the mean lead's slope, by least squares
            own = [ranks[code] for code in self._codes]
            cells = np.asarray(model.data)[:, at]
            counts = np.bincount(cells[cells >= 0].astype(np.intp), minlength=max(self._codes) + 1)
            counts = np.maximum(counts[self._codes], 1)
            means = [self._leads(code).mean() for code in self._codes]
            self._way = int(np.sign(np.cov(own, means, fweights=counts, ddof=0)[0, 1]))

    def limit(self, own: float) -> Constraint | None:
        """The limit on a row with a category's code. A missing value has none."""
        if not own >= 0:
            return None
        if (code := int(own)) not in self._known:
            better = (self._feature.categories[c] for c in self._codes if self._helps(code, c))
            self._known[code] = Constraint("trend", (self._feature.name,), ("among", *better))
        return self._known[code]

    def _helps(self, own: int, new: int) -> bool:
        if own in self._ranks and self._way * (self._ranks[new] - self._ranks[own]) < 0:
            return False
        return _clear_sign(self._leads(new) - self._leads(own)) > 0


def margins_of(model: PreparedModel, forest: Forest) -> Callable[[int], float]:
    """By label, a lead on a forest that a quarter or more of the data's rows with it have; or 0."""
    rows = _sample(model, _MARGIN_ROWS)
    points, moved = (locate(forest.grid, each) for each in (rows, _jittered(model, rows)))
    labels, sums = decide(forest, points), [sums_of(forest, each) for each in (points, moved)]
    return lambda label: _margin(*(leads(forest, each[labels == label], label) for each in sums))


def _margin(own: Floats, jittered: Floats) -> float:
    if not (len(own) and np.isfinite(own).all()):
        return 0.0
    roughness = abs(jittered - own).mean()
    least, median, most = np.quantile(own, _MARGIN_QUANTILES, method="lower")
    lead = max(
        least,
        min(_MARGIN_DEVIATIONS * own.std(), median),
        min(_MARGIN_ROUGHNESSES * roughness, most),
    )
    # Many rows can share that very lead, as in a single tree. Rounding must not exclude them.
    return rounded_margin(float(lead) * (1 - 1e-4))


def rounded_margin(margin: float) -> float:
    """A margin rounded down to three digits."""
    return max(float(Context(3, ROUND_FLOOR).create_decimal(margin)), 0.0)


def _leads_with(model: PreparedModel, wanted: Property, at: int) -> Callable[[float], Floats]:
    """The leads of some rows of the data, once a feature has a value."""
    rows = _sample(model, _TREND_ROWS)

    def lead_at(value: float) -> Floats:
        moved = rows.copy()
        moved[:, at] = value
        moved = recomputed(model.derived, rows, moved)
        return _leads(wanted.forest, moved, wanted.label) * (-1 if wanted.negated else 1)

    return lead_at


def _leads(forest: Forest, rows: Floats, label: int) -> Floats:
    return leads(forest, sums_of(forest, locate(forest.grid, rows)), label)


def _jittered(model: PreparedModel, rows: Floats) -> Floats:
    """Rows with each number moved by a few percentiles of its column."""
    moved, random = rows.copy(), np.random.default_rng(0)
    for at, feature in enumerate(model.schema.free.features):
        if isinstance(feature, Numeric) and (known := ~np.isnan(rows[:, at])).any():
            rising = np.sort(own := rows[known, at])
            ranks = (rising.searchsorted(own) + rising.searchsorted(own, "right")) / 2
            ranks += random.normal(0, _JITTER * len(own), len(own))
            moved[known, at] = rising[ranks.astype(np.intp).clip(0, len(own) - 1)]
    return moved


def _sample(model: PreparedModel, count: int) -> Floats:
    data = np.asarray(model.data)
    if len(data) <= count:
        return data
    return data[np.random.default_rng(0).choice(len(data), count, replace=False)]


def _clear_sign(changes: Floats) -> int:
    return int(np.sign(changes.mean())) * bool(abs(changes.mean()) >= _CLEAR * abs(changes).mean())
