"""Numbers at the precision of the column that holds them."""

from decimal import Decimal
from typing import Any

import numpy as np

from whycert.trees.model.arrays import Floats

PRECISIONS: dict[int, type[np.floating[Any]]] = {16: np.float16, 32: np.float32, 64: np.float64}
NOISE = 2.0**-21  # of a bound: how far a float32 cast moves a round threshold
ZERO = 1e-30  # libraries put a threshold of 0 at most this far from it
EXACT_DECIMALS = 2.0**50  # below this, a value times a power of ten rounds safely to a whole number


def is_sentinel(bound: float) -> bool:
    """Whether a threshold, perhaps rounded, is there only to tell missing values from numbers.

    CatBoost puts it at the greatest float32 or at minus that, and LightGBM at 1e300.
    """
    return 3.4e38 <= bound <= 3.41e38 or 1e300 <= bound <= 1.01e300


def in_precision(values: Floats, bits: int) -> Floats:
    """The nearest floats of so many bits."""
    with np.errstate(over="ignore"):
        return values.astype(PRECISIONS[bits]).astype(np.float64)


def decimal(value: float, bits: int) -> Decimal:
    """The shortest decimal that is the value, as a float of so many bits if it is one."""
    is_short = in_precision(np.array(value), bits) == value and not float(value).is_integer()
    return Decimal(str(PRECISIONS[bits if is_short else 64](value)))
