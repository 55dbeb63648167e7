"""Applies conditions to a user's table. Its readers load on first use, since they need pandas."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.features.domain import Domain, Numeric
from whycert.trees.results.rules import Condition

OneHot = tuple[tuple[str, int, int | None], ...]  # each column's name, feature and category


def rows_meeting(
    conditions: Sequence[Condition], X: Any, domain: Domain, one_hot: OneHot
) -> NDArray[np.bool_]:
    """For each row, whether it meets all the conditions. Other named columns may be absent."""
    from whycert.features.layout import Input, Layout
    from whycert.features.rows import match_columns
    from whycert.features.tables import as_table

    table, names = as_table(X), domain.names
    unnamed = names == tuple(f"x{at}" for at in range(len(names)))
    if unnamed and table.ordered and not {*names} & {*(table.names or ())}:
        table = replace(table, names=None)  # The model itself takes such a frame by position.
    if one_hot:
        inputs = tuple(Input(name, at, member=member) for name, at, member in one_hot)
        table = Layout(inputs, domain, named=True).features_of(table)
    needed = names if table.names is None else [condition.feature for condition in conditions]
    places = dict(zip(needed, match_columns(table, needed), strict=True))
    met = np.ones(table.height, bool)
    for condition in conditions:
        is_numeric = isinstance(domain.features[names.index(condition.feature)], Numeric)
        meet = _numbers_meet if is_numeric else _labels_meet
        met &= meet(condition, table.column(places[condition.feature]))
    return met


def _numbers_meet(condition: Condition, cells: NDArray[Any]) -> NDArray[np.bool_]:
    from whycert.features.rows import read_column

    numbers = read_column(cells, Numeric(condition.feature, -math.inf, math.inf, missing=True))
    low, high = condition.bounds or (math.inf, -math.inf)
    return np.where(np.isnan(numbers), condition.missing, (numbers >= low) & (numbers <= high))


def _labels_meet(condition: Condition, cells: NDArray[Any]) -> NDArray[np.bool_]:
    from whycert.features.rows import is_missing

    return np.array([condition.allows(None if is_missing(cell) else cell) for cell in cells], bool)
