"""Blends made from forests: the tables of their curves, and sums of several models' raw scores."""

from collections.abc import Callable, Sequence

import numpy as np

from whycert.trees.model.arrays import Floats, Mask
from whycert.trees.model.blends import PIECES, CurveTables
from whycert.trees.model.forest import Forest
from whycert.trees.model.leaf_sums import raw_score

Curve = Callable[[Floats], Floats]


def curve_tables(members: Sequence[Forest], curves: Sequence[Curve], rising: Mask) -> CurveTables:
    """The tables of some monotone curves, each over every last output that its member can have."""
    signs, knots, heights, errors = np.where(rising, 1.0, -1.0), [], [], []
    for member, curve, sign in zip(members, curves, signs.tolist(), strict=True):
        ends = sign * np.array(member.sum_ranges())[:, -1] / member.arithmetic.divisor
        room = 1e-6 * np.abs(ends).max() + 1e-30  # for the division, and for a constant member
        knots.append(np.linspace(ends.min() - room, ends.max() + room, PIECES + 1))
        heights.append(np.maximum.accumulate(curve(sign * knots[-1])))
        errors.append(raw_score(member, 1).error + 1e-3 * room)  # with that of a weighted sum
    return CurveTables(signs, *map(np.array, (knots, heights, errors)))
