"""The arrays that kernels read.

A feature's values are cut into *cells* that no split tells apart: ranges between thresholds, or
single categories. A *point* holds one cell for each feature, and a *box* a set of cells for each.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Records = Any  # Numba reads the fields of a record as attributes, which NumPy's types do not know.
Record = Any

MISSING_CELL = -1
LEAF = -1  # in place of a feature

# A split sends a cell left when it is at most `cut`; or, if `categorical`, when it is in the set
# that starts at `left_sets[cut]`. All of a feature's splits are of one kind.
SPLIT_FIELDS = [("feature", "i4"), ("cut", "i4"), ("missing_left", "?"), ("categorical", "?")]
NODE = np.dtype([*SPLIT_FIELDS, ("left", "i4"), ("right", "i4"), ("leaf", "i4")], align=True)

# A box starts with three words a feature. The sets of the categorical features follow.
LOW, HIGH, MISSING, RANGE_WORDS = 0, 1, 2, 3
CATEGORIES_PER_WORD = 31

# What a library makes of its sums before it compares them. Under SWITCHES, the label is the number
# of cut-offs passed. Label 1's sum passes one when it exceeds an odd number of its switches.
AS_SUMMED, SOFTMAX, SIGMOID, SWITCHES = range(4)


class Trees(NamedTuple):
    """A forest as the kernels see it.

    A label's total is its `base` plus one leaf score from each tree, added in order, divided by
    `divisor` and put through `link`. The greatest total wins, and the earliest wins a tie.
    """

    nodes: Records
    roots: Ints
    left_sets: Ints
    set_starts: Ints  # feature f's category set is box[set_starts[f] : set_starts[f + 1]]
    scores: Floats  # leaf by label
    scored: Mask  # tree by label: whether any leaf has a score
    base: Floats
    divisor: float
    link: int
    slope: float  # of the sigmoid
    switches: Floats  # cut-off by switch, padded with infinity
    link_error: float  # The link's rounding lets a label win from at most this far behind.
    float32: bool  # whether the library computes in it
    unit: float  # the search counts margins in whole multiples of this power of two
    allowance: int  # units that the library's rounding may add, beyond the spare unit of each leaf
    depth: int  # the most splits on any path
    most_cells: int  # of any feature


class Goal(NamedTuple):
    """What a search looks for: a point where `winner` beats each of the `losers`."""

    winner: int
    losers: Ints
