"""Lays out a row's menu from the values that all rows share."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.model.arrays import HIGH, LOW, Floats, Ints
from whycert.trees.search.nearest.candidates import Candidates

_GREATEST_SIZE = 1e140  # No change counts as larger, so that sums of costs stay finite.


class SharedValues(NamedTuple):
    """Two runs of values for each feature, each in the order of their cells.

    A row is offered those of the first run that lie in a cell below its own, and those of the
    second that lie in one above.
    """

    starts: Ints  # feature f's runs begin at starts[2 * f] and starts[2 * f + 1]
    values: Floats
    cells: Ints
    is_number: NDArray[np.bool_]  # by feature: whether the row's own value goes between the runs


class RowValues(NamedTuple):
    """Whole lines of options, for the features whose line the stock cannot give this row."""

    starts: Ints  # by feature. Most lines are empty.
    values: Floats
    cells: Ints


class CostFunction(NamedTuple):
    """A change costs `(weight * abs(new - old) / scale) ** power`; or `weight ** power`."""

    scales: Floats  # NaN where every change has the same size
    weights: Floats
    power: int  # 1 or 2


@inlined
def _cost(tariff: CostFunction, feature: int, old: float, new: float) -> float:
    size = abs(new - old) / tariff.scales[feature] * tariff.weights[feature]
    size = min(tariff.weights[feature] if math.isnan(size) else size, _GREATEST_SIZE)
    return size * size if tariff.power == 2 else size


@inlined
def _append(candidates: Candidates, end: int, value: float, cell: int) -> int:
    candidates.values[end], candidates.cells[end] = value, cell
    return end + 1


@subroutine
def _take(
    stock: SharedValues, feature: int, own: float, cell: int, candidates: Candidates, end: int
) -> int:
    """Append a feature's options from the stock, and return where they end."""
    if not stock.is_number[feature]:
        end = _append(candidates, end, own, cell)
    for at in range(stock.starts[2 * feature], stock.starts[2 * feature + 1]):
        if stock.cells[at] >= cell:
            break
        end = _append(candidates, end, stock.values[at], stock.cells[at])
    if stock.is_number[feature]:
        end = _append(candidates, end, own, cell)
    for at in range(stock.starts[2 * feature + 1], stock.starts[2 * feature + 2]):
        if stock.cells[at] > cell:
            end = _append(candidates, end, stock.values[at], stock.cells[at])
    return end


@kernel
def fill_candidates(
    stock: SharedValues,
    extras: RowValues,
    tariff: CostFunction,
    row: Floats,
    point: Ints,
    candidates: Candidates,
) -> tuple[int, bool]:
    """Fill a menu that has room enough, and in which `ordered` is set.

    Returns how many options it has, and whether all their costs are whole.
    """
    end, whole = 0, True
    for feature, own in enumerate(row):
        first = end
        for at in range(extras.starts[feature], extras.starts[feature + 1]):
            end = _append(candidates, end, extras.values[at], extras.cells[at])
        if end == first:
            end = _take(stock, feature, own, point[feature], candidates, end)
        candidates.domains[feature, LOW], candidates.domains[feature, HIGH] = first, end - 1
        home = first  # also for a missing value, which equals nothing
        for option in range(first, end):
            candidates.costs[option] = _cost(tariff, feature, own, candidates.values[option])
            whole &= candidates.costs[option] == np.floor(candidates.costs[option])
            home = option if candidates.values[option] == own else home
        candidates.originals[feature], candidates.costs[home] = home, 0.0
        if candidates.ordered[feature]:
            start, last = candidates.cell_starts[feature], first - 1
            for cell in range(candidates.cell_starts[feature + 1] - start):
                while last + 1 < end and candidates.cells[last + 1] < cell:
                    last += 1
                candidates.lasts[start + cell] = last
    return end, whole
