"""Fills in a row's `Candidates`, mostly from values that all rows share.

Invariant: each feature gets its values in the order given, which must be that of `candidates.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.model.arrays import HIGH, LOW, MISSING_CELL, Floats, Ints, Mask
from whycert.trees.search.nearest.candidates import Candidates

_GREATEST_SIZE = 1e140  # No change counts as larger, so that sums of costs stay finite.
_ANY_CELL = 2**31 - 1


class ValueLists(NamedTuple):
    """Lists of values with their cells, end to end. List k is `starts[k] : starts[k + 1]`."""

    starts: Ints
    values: Floats
    cells: Ints


class CostFunction(NamedTuple):
    """A change costs `(weight * abs(new - old) / scale) ** power`, or else `weight ** power`."""

    scales: Floats  # NaN where every change has the same size
    weights: Floats
    power: int  # 1 or 2


@inlined
def _cost(function: CostFunction, feature: int, old: float, new: float) -> float:
    size = abs(new - old) / function.scales[feature] * function.weights[feature]
    size = min(function.weights[feature] if math.isnan(size) else size, _GREATEST_SIZE)
    return size * size if function.power == 2 else size


@subroutine
def _append(out: Candidates, end: int, lists: ValueLists, which: int, low: int, high: int) -> int:
    """Append a list's values whose cells lie from `low` to `high`, and return the new end."""
    for at in range(lists.starts[which], lists.starts[which + 1]):
        if low <= lists.cells[at] <= high:
            out.values[end], out.cells[end], end = lists.values[at], lists.cells[at], end + 1
    return end


@kernel
def fill_candidates(
    shared: ValueLists,
    own: ValueLists,
    is_number: Mask,
    function: CostFunction,
    row: Floats,
    point: Ints,
    out: Candidates,
) -> tuple[int, bool]:
    """Fill `out`, which has room enough and its `ordered` set. Return its size and `integral`.

    A feature takes its list in `own` unless that is empty. Otherwise it has two lists in `shared`,
    for the cells below the row's and those above. An original number goes between those, and an
    original category before them.
    """
    end, integral = 0, True
    for feature, value in enumerate(row):
        first, cell = end, point[feature]
        end = _append(out, end, own, feature, MISSING_CELL, _ANY_CELL)
        original = first  # if it is a category, or missing
        if end == first:
            end = _append(out, end + (not is_number[feature]), shared, 2 * feature, 0, cell - 1)
            if is_number[feature]:
                original, end = end, end + 1
            out.values[original], out.cells[original] = value, cell
            end = _append(out, end, shared, 2 * feature + 1, cell + 1, _ANY_CELL)
        for candidate in range(first, end):
            out.costs[candidate] = _cost(function, feature, value, out.values[candidate])
            integral &= out.costs[candidate] == np.floor(out.costs[candidate])
            original = candidate if out.values[candidate] == value else original
        out.domains[feature, LOW], out.domains[feature, HIGH] = first, end - 1
        out.originals[feature], out.costs[original] = original, 0.0
        if out.ordered[feature]:
            start, last = out.cell_starts[feature], first - 1
            for at in range(start, out.cell_starts[feature + 1]):
                while last + 1 < end and out.cells[last + 1] < at - start:
                    last += 1
                out.last_by_cell[at] = last
    return end, integral
