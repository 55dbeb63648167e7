"""A blend: a model whose label follows a sum of monotone functions of several members' sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.trees.model.arrays import Floats, Trees

STEPS = 2**16  # of the table of a member's curve


@dataclass(frozen=True)
class Member:
    """One model in a blend. Its trees and outputs follow those of the one before."""

    trees: slice
    outputs: slice  # Its curve depends only on the last.
    divisor: float
    precision: type[np.float32] | type[np.float64]


@dataclass(frozen=True, eq=False)
class Blend:
    """How a blend's outputs become a label. Its *value* is the sum of its members' curves."""

    members: tuple[Member, ...]
    curves: tuple[Callable[[Floats], Floats], ...]  # from a member's last output
    decide: Callable[[Floats], NDArray[np.intp]]  # the model's own last steps, on all the outputs
    # For each cut-off: every value past it is above the first number, and every other is below the
    # second. They are close, and allow for the rounding of the curves and of their sum.
    levels: Floats
    rising: tuple[bool, ...]  # by member: whether its curve rises with its output
    kind: str  # the model's class, for messages
    digest: tuple[float, ...]  # numbers that tell it from another blend of the same trees


class DirectedBlend(NamedTuple):
    """A blend as its search sees it, in one direction. Downwards, the value is negated.

    In `trees`, label 0 leads label m + 1 by how far member m's sum is from its worst. While that
    lead is under `k + 1` times `step` units, the member adds at most `curves[m, k]` to the value.
    """

    trees: Trees
    curves: Floats
    step: int
    levels: list[float]  # by cut-off: what the value of a point past it must reach


class BlendViews(NamedTuple):
    """The kernels' views of a blend."""

    members: list[Trees]  # whose totals are each one's outputs
    upwards: DirectedBlend
    downwards: DirectedBlend
