"""Orders a row's conditions for reading. It proves nothing."""

from whycert.trees.queries.query import Query
from whycert.trees.search.sensitivity import moved_margins


def strongest_first(query: Query, features: list[int]) -> list[int]:
    """Features by how far the row's margin falls, on average, when one alone takes other cells.

    Thresholds follow the data, so evenly spaced cells stand in for its quantiles. Ties keep their
    order.
    """
    if len(features) < 2:
        return features
    (trees, label), tries = query.margin_view, query.forest.grid.spaced_cells
    margins = moved_margins(trees, query.point, label, features, tries).tolist()
    return [features[at] for at in sorted(range(len(features)), key=margins.__getitem__)]
