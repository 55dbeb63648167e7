"""Orders a row's conditions for reading. It proves nothing."""

import numpy as np

from whycert.trees.kernels.evaluation import totals_of
from whycert.trees.queries.query import Query

_PLACES = (np.arange(8) + 0.5) / 8  # the cells at which a feature is tried, as shares of them all


def strongest_first(query: Query, features: list[int]) -> list[int]:
    """Features by how far the row's margin falls, on average, when one alone takes other cells.

    Thresholds follow the data, so evenly spaced cells stand in for its quantiles. Ties keep their
    order.
    """
    if len(features) < 2:
        return features
    own, tries = np.array(features), len(_PLACES)
    points = np.tile(query.point, (len(own) * tries, 1))
    cells = query.forest.grid.sizes[own, None] * _PLACES
    points[np.arange(len(points)), own.repeat(tries)] = cells.ravel()
    totals = totals_of(query.forest, points)
    kept = totals[:, query.label].copy()
    totals[:, query.label] = -np.inf
    margins = (kept - totals.max(axis=1)).reshape(len(own), tries).sum(axis=1)
    ordered: list[int] = own[margins.argsort(kind="stable")].tolist()
    return ordered
