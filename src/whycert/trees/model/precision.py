"""Numbers at the precision of the column that holds them."""

from decimal import Decimal
from typing import Any

import numpy as np

from whycert.trees.model.arrays import Floats

PRECISIONS: dict[int, type[np.floating[Any]]] = {16: np.float16, 32: np.float32, 64: np.float64}
EXACT_DECIMALS = 2.0**50  # below this, a value times a power of ten rounds safely to a whole number


def in_precision(values: Floats, bits: int) -> Floats:
    """The nearest floats of so many bits."""
    with np.errstate(over="ignore"):
        return values.astype(PRECISIONS[bits]).astype(np.float64)


def decimal(value: float, bits: int) -> Decimal:
    """The shortest decimal that is the value, as a float of so many bits if it is one."""
    is_short = in_precision(np.array(value), bits) == value and not float(value).is_integer()
    return Decimal(str(PRECISIONS[bits if is_short else 64](value)))
