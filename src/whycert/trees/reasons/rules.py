"""From a proved box to a rule in the user's values, with bounds that are short and still true."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.features.domain import Categorical, Domain, Numeric
from whycert.trees.model.arrays import MISSING_CELL, Floats
from whycert.trees.model.forest import round_down
from whycert.trees.model.grid import Grid
from whycert.trees.model.precision import NOISE, ZERO
from whycert.trees.queries.data_scans import scan_work
from whycert.trees.queries.query import Query
from whycert.trees.reasons.boxes import all_cells
from whycert.trees.reasons.inflation import InflatedBox
from whycert.trees.results.rules import Condition, Rule
from whycert.trees.search.budget import UNLIMITED

_LOSS = 0.01  # of the feature's scale: how far rounding may move a bound inward
_MOST_DIGITS = 17  # tell any two float64 apart
_CONTEXT = Context(prec=2 * _MOST_DIGITS)


@dataclass(frozen=True)
class ValueRange:
    """Exactly the values that a feature may take, in the numbers of a checked row."""

    missing: bool
    bounds: tuple[float, float] | None = None
    codes: tuple[int, ...] = ()  # of categories
    spread: float = math.inf  # of the feature's thresholds and the row's value

    def holds(self, column: Floats) -> NDArray[np.bool_]:
        """Which entries of a checked column lie in the range."""
        if self.bounds is None:
            inside = _is_among(column, self.codes)
        else:
            inside = (column >= self.bounds[0]) & (column <= self.bounds[1])
        return inside | np.isnan(column) if self.missing else inside


def _is_among(column: Floats, codes: tuple[int, ...]) -> NDArray[np.bool_]:
    """`np.isin`, by a look-up. Greater codes and NaN fall on the table's last entry."""
    if not codes:
        return np.zeros(len(column), bool)
    table = np.zeros(max(codes) + 2, bool)
    table[list(codes)] = True
    return table.take(np.fmin(column, len(table) - 1).astype(np.intp))


def rule_of(query: Query, box: InflatedBox) -> Rule:
    """The rule of a row's inflated box."""
    imported = query.model.imported
    return rounded_rule(
        _ranges_of(box, query.forest.grid, query.domain, query.row),
        box.unproved,
        prediction=imported.interval.in_short()
        if imported.interval
        else imported.label(query.label),
        row=query.row,
        domains=(query.domain, query.schema.usual),
        data=query.model.data,
        work=scan_work(query.budget),
    )


def _ranges_of(box: InflatedBox, grid: Grid, domain: Domain, row: Floats) -> dict[int, ValueRange]:
    """The values in each feature's cells. A feature that may take them all needs no range."""
    ranges = {}
    for at, held in box.cells.items():
        if len(held) == len(all_cells(grid, domain, at)):
            continue
        missing, cells, cuts = bool(held[0] == MISSING_CELL), held[held >= 0], grid.cuts[at]
        if isinstance(domain.features[at], Categorical) or not len(cells):
            ranges[at] = ValueRange(missing, codes=tuple(cells.tolist()))
            continue
        low = math.nextafter(cuts[cells[0] - 1], math.inf) if cells[0] else -math.inf
        high = float(cuts[cells[-1]]) if cells[-1] < len(cuts) else math.inf
        marks = [mark for mark in (*cuts[:1], *cuts[-1:], row[at]) if not math.isnan(mark)]
        spread = float(max(marks, default=0)) - float(min(marks, default=0))
        ranges[at] = ValueRange(missing, (low, high), spread=spread)
    return ranges


def rounded_rule(
    ranges: dict[int, ValueRange],
    unproved: list[int],
    *,
    prediction: Any,
    row: Floats,
    domains: tuple[Domain, Domain],
    data: Floats | None,
    work: int = UNLIMITED,
) -> Rule:
    """The rule of some ranges, over a free and a usual domain.

    Rounding never drops the row itself, nor a row of `data` that the exact ranges cover. Those
    rows are not looked for if that takes more than so much `work`.
    """
    free, usual = domains
    covered = None if data is None else _covered(ranges, free, data, work)
    conditions, hints = [], []
    for at, proved in ranges.items():
        feature, like_data = free.features[at], usual.features[at]
        if isinstance(feature, Categorical):
            conditions.append(Condition.of_categories(feature, proved.codes, proved.missing))
            continue
        inside = row[at : at + 1]
        if data is not None and covered is not None:
            inside = np.append(inside, data[covered, at])
        whole = isinstance(like_data, Numeric) and like_data.whole
        bounds = _printed(proved, feature, float(row[at]), inside[~np.isnan(inside)], whole)
        conditions.append(Condition(feature.name, bounds, missing=proved.missing))
        if proved.bounds is not None and proved.bounds != bounds:
            hints.append((feature.name, proved.bounds))
    return Rule(
        prediction,
        tuple(conditions),
        unproved=tuple(free.names[at] for at in unproved),
        covered=None if covered is None else len(covered),
        data_rows=None if data is None else len(data),
        hints=tuple(hints),
    )


def _covered(
    ranges: dict[int, ValueRange], domain: Domain, data: Floats, work: int
) -> NDArray[np.intp] | None:
    """The rows of the data within the ranges, or None if `work` is too little: a unit a cell."""
    tests: list[tuple[int, Callable[[Floats], Any]]] = [
        (at, proved.holds) for at, proved in ranges.items()
    ]
    for at, feature in enumerate(domain.features):
        if (
            isinstance(feature, Categorical) and feature.categories
        ):  # The proof omits unseen labels.
            tests.append((at, partial(np.not_equal, len(feature.categories))))
    if work < len(data):
        return None
    rows = None  # all of them
    for at, test in tests:
        cells = data[:, at] if rows is None else data[:, at].take(rows)
        if (work := work - len(cells)) < 0:
            return None
        passed = np.flatnonzero(test(cells))
        rows = passed if rows is None else rows.take(passed)
    return np.arange(len(data)) if rows is None else rows


def _printed(
    proved: ValueRange, feature: Numeric, own: float, inside: Floats, whole: bool
) -> tuple[float, float] | None:
    """A range's bounds, rounded inward but not past any value `inside`, nor out of the domain."""
    if proved.bounds is None:
        return None
    low, high = proved.bounds
    if feature.bits < 64:  # A bound that holds only once it is cast would fail as it is typed.
        ends = round_down(np.array([-low, high]), np.dtype(f"float{feature.bits}").type)
        low, high = (-ends[0].item(), ends[1].item()) if -ends[0] <= ends[1] else (low, high)
    if whole and np.ceil(low) <= high:  # This cuts off neither the row nor any row of the data.
        low, high = np.ceil(low).item(), np.floor(high).item()
    if feature.whole:
        least, most = math.ceil(max(low, feature.low)), math.floor(min(high, feature.high))
        if least == most:  # such as one of a boolean's two values
            return float(least), float(least)

    def room(bound: float) -> float:
        scale = min(float(np.fmax(abs(bound), abs(own))), proved.spread)
        if abs(bound) < ZERO:  # Its size says nothing of the feature's scale.
            scale = max(scale, min(1.0, proved.spread) if proved.spread > ZERO else 1.0)
        return max(1.0 if whole else _LOSS * scale, NOISE * abs(bound))

    if math.isfinite(high):
        kept = float(inside.max(initial=max(low, feature.low)))
        high = _round_down(high, max(high - room(high), kept))
    if math.isfinite(low):
        kept = float(inside.min(initial=min(high, feature.high)))
        low = -_round_down(-low, -min(low + room(low), kept))
    return low + 0.0, high + 0.0  # never -0.0


def _round_down(bound: float, least: float) -> float:
    """A short number from `least` to `bound`. One more digit is worth it if it reaches `bound`."""
    exact = Decimal(bound)

    def rounded(decimals: int) -> float:
        # A decimal just above the bound can still read back as the bound itself.
        nearest, below = (
            float(exact.quantize(Decimal(1).scaleb(-decimals), way, _CONTEXT))
            for way in (ROUND_HALF_EVEN, ROUND_FLOOR)
        )
        return nearest if nearest <= bound else below

    digits = exact.adjusted()
    first = 0 if digits < 15 else 2 - digits
    for decimals in range(first, _MOST_DIGITS - digits):
        if (short := rounded(decimals)) >= least:
            longer = rounded(decimals + 1)
            return longer if bound - longer <= NOISE * abs(bound) < bound - short else short
    return bound
