"""The cells beyond a library's sentinel, whose numbers it takes for missing values."""

from collections.abc import Sequence

import numpy as np

from whycert.trees.model.arrays import MISSING_CELL, Ints, Mask
from whycert.trees.model.forest import Forest
from whycert.trees.model.regions import leaves_of


def with_missing_for_sentinels(forests: Sequence[Forest], point: Ints, allowed: Mask) -> Ints:
    """A point with such cells made missing, where that is allowed and reaches the same leaves."""
    for at, cell in forests[0].grid.sentinel_cells:
        if point[at] == cell and allowed[at]:
            missing = point.copy()
            missing[at] = MISSING_CELL
            if all(np.array_equal(leaves_of(f, point), leaves_of(f, missing)) for f in forests):
                point = missing
    return point
