"""The MUC paper's Algorithms 2 and 3: searches along rays from a row. They prove nothing.

A direction has one entry for each feature that may move, in units of distance. Every point of a
ray is snapped to the allowed values before the model sees it. A category is a number from 0, the
row's own, to 1, the ray's *partner*.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import evaluate
from whycert.trees.model.arrays import Floats, Ints, Longs, Records, Trees
from whycert.trees.model.precision import EXACT_DECIMALS

ALPHA = 0.05  # the ratio by which the fine-grained search shortens or lengthens a ray
EPSILON = 1e-4  # the binary search's tolerance, as a share of the ray's length
BETA = 0.1  # how far a direction is perturbed, as a share of its length
_FARTHEST = 3.0  # a perturbed ray that has not crossed at this many times the length is dropped
_MOST_SHORTENINGS = 30_000  # enough to pass from the largest float to the least
_LEAST_RATE, _FIRST_RATE, _GREATEST_RATE = 1 / 16, 1.0, 16.0

AXIS = np.dtype(
    [
        *[(name, "i4") for name in ("feature", "home_cell", "first_cut", "last_cut")],
        ("is_category", "?"),
        *[(name, "f8") for name in ("origin", "low", "high")],
        ("stride", "f8"),  # the change that makes one unit of distance
        ("mu", "f8"),  # the distance across the feature's range
        # Unless `step` is 0, values are `start` plus its multiples, rounded to multiples of 1/ten.
        *[(name, "f8") for name in ("step", "start", "ten")],
    ],
    align=True,
)

QUERIES, WANTED = range(2)  # the places in Attack.state
NEAREST, LENGTH, DISTANCE, RATE = range(4)  # and in Attack.figures


class Attack(NamedTuple):
    """Everything that a paused attack needs in order to go on."""

    axes: Records
    cuts: Floats
    wanted: NDArray[np.bool_]  # by label
    state: Longs  # WANTED is the verdict on `point`
    figures: Floats  # the distance of `nearest`; the ray's length and distance; the step size
    theta: Floats  # the best ray so far, of length 1
    partners: Ints
    nearest: Floats  # the best point seen
    nearest_partners: Ints
    trial: Floats  # scratch space, from here on
    values: Floats
    point: Ints
    sums: Floats


@inlined
def _snapped(attack: Attack, at: int, value: float) -> float:
    """The allowed value that is nearest to a given one."""
    axis, allowed = attack.axes[at], value
    if axis.step:
        allowed = axis.start + np.rint((value - axis.start) / axis.step) * axis.step
        if abs(allowed) * axis.ten < EXACT_DECIMALS:
            allowed = np.rint(allowed * axis.ten) / axis.ten
    allowed = min(max(allowed, axis.low), axis.high)
    return allowed if abs(allowed - value) < abs(axis.origin - value) else axis.origin


@subroutine
def _query(trees: Trees, attack: Attack, partners: Ints) -> float:
    """Snap `values` and ask the model. Their distance if the label is wanted, or else infinity."""
    point, values, moved, squares = attack.point, attack.values, False, 0.0
    for at in range(len(values)):
        axis = attack.axes[at]
        values[at] = _snapped(attack, at, values[at])
        squares += ((values[at] - axis.origin) / axis.stride) ** 2
        if values[at] == axis.origin:
            cell = axis.home_cell
        elif axis.is_category:
            cell = partners[at]
        else:
            low, high = axis.first_cut, axis.last_cut
            while low < high:
                middle = (low + high) // 2
                low, high = (
                    (middle + 1, high) if attack.cuts[middle] < values[at] else (low, middle)
                )
            cell = low - axis.first_cut
        moved |= cell != point[axis.feature]
        point[axis.feature] = cell
    attack.state[QUERIES] += 1
    if moved:
        evaluate(trees, point, attack.sums)
        label = 0
        for other in range(len(attack.sums)):
            label = other if attack.sums[other] > attack.sums[label] else label
        attack.state[WANTED] = attack.wanted[label]
    if not attack.state[WANTED]:
        return np.inf
    distance = min(math.sqrt(squares), 1e300)
    if distance < attack.figures[NEAREST]:
        attack.figures[NEAREST] = distance
        for at in range(len(values)):
            attack.nearest[at], attack.nearest_partners[at] = values[at], partners[at]
    return distance


@subroutine
def _along(trees: Trees, attack: Attack, partners: Ints, length: float) -> float:
    """Query the point at a length along the `trial` direction."""
    for at in range(len(attack.trial)):
        axis = attack.axes[at]
        attack.values[at] = axis.origin + length * attack.trial[at] * axis.stride
    return _query(trees, attack, partners)


@subroutine
def _normalise(direction: Floats) -> float:
    """Give a direction the length 1, and return the length that it had."""
    squares = 0.0
    for entry in direction:
        squares += entry**2
    length = math.sqrt(squares)
    for at in range(len(direction)):
        direction[at] /= length
    return length


@subroutine
def _boundary(trees: Trees, attack: Attack, partners: Ints, length: float) -> tuple[float, float]:
    """Algorithm 2: the length and distance at which the `trial` ray gets a wanted label.

    It starts at `length`, and looks outward first if the label there is not wanted.
    """
    outer = inner = length
    distance = _along(trees, attack, partners, outer)
    while distance == np.inf:
        inner, outer = outer, outer * (1 + ALPHA)
        if not inner < outer < _FARTHEST * length:
            return length, np.inf
        distance = _along(trees, attack, partners, outer)
    for _ in range(_MOST_SHORTENINGS if inner == outer else 0):
        inner = outer * (1 - ALPHA)
        closer = _along(trees, attack, partners, inner)
        if closer == np.inf:
            break
        outer, distance = inner, closer
    middle = (inner + outer) / 2
    while outer - inner > EPSILON * outer and inner < middle < outer:
        closer = _along(trees, attack, partners, middle)
        if closer == np.inf:
            inner = middle
        else:
            outer, distance = middle, closer
        middle = (inner + outer) / 2
    return outer, distance


@subroutine
def _try_ray(trees: Trees, attack: Attack, partners: Ints, length: float) -> float:
    """The distance g of the `trial` ray, which becomes the best ray if it is no worse."""
    length, distance = _boundary(trees, attack, partners, length)
    if distance < np.inf and distance <= attack.figures[DISTANCE]:
        attack.figures[LENGTH], attack.figures[DISTANCE] = length, distance
        for at in range(len(partners)):
            attack.theta[at], attack.partners[at] = attack.trial[at], partners[at]
    return distance


@kernel
def try_starts(trees: Trees, attack: Attack, candidates: Floats, partners: Ints, most: int) -> int:
    """Lines 9 to 14 of Algorithm 3, on up to `most` candidates with a wanted label. Count them."""
    count = 0
    for row in range(len(candidates)):
        for at in range(len(attack.values)):
            attack.values[at] = candidates[row, at]
        if count < most and _query(trees, attack, partners[row]) < np.inf:
            count += 1
            for at in range(len(attack.values)):
                axis = attack.axes[at]
                attack.trial[at] = (attack.values[at] - axis.origin) / axis.stride
            # A candidate can lie on a threshold, so rounding must not leave the ray short of it.
            _try_ray(trees, attack, partners[row], _normalise(attack.trial) * (1 + 1e-9))
    return count


@kernel
def optimise(trees: Trees, attack: Attack, gaussians: Floats, nudge: Floats) -> None:
    """Lines 15 to 19 of Algorithm 3, once for each Gaussian vector. `nudge` is scratch space.

    The step size doubles after a step that helps. A step that does not is undone, and halves it.
    """
    theta, trial, figures = attack.theta, attack.trial, attack.figures
    for gaussian in gaussians:
        squares = 0.0
        for at in range(len(theta)):
            squares += (theta[at] / attack.axes[at].mu) ** 2
        beta = BETA * math.sqrt(squares / len(theta))
        for at in range(len(theta)):
            nudge[at] = beta * gaussian[at] * attack.axes[at].mu
            trial[at] = theta[at] + nudge[at]
        before = figures[DISTANCE]
        _normalise(trial)
        _, perturbed = _boundary(trees, attack, attack.partners, figures[LENGTH])
        slope = (min(perturbed, _FARTHEST * before) - before) / (BETA * before)
        if not abs(slope) > 0:
            continue
        for at in range(len(theta)):
            trial[at] = theta[at] - figures[RATE] * slope * nudge[at]
        _normalise(trial)
        helped = _try_ray(trees, attack, attack.partners, figures[LENGTH]) < before
        rate = min(figures[RATE] * (2.0 if helped else 0.5), _GREATEST_RATE)
        figures[RATE] = _GREATEST_RATE if rate < _LEAST_RATE else rate


def new_attack(trees: Trees, axes: Records, cuts: Floats, wanted: Ints, point: Ints) -> Attack:
    """An attack on a point whose own label is not among the `wanted` ones."""
    return Attack(
        axes=axes,
        cuts=cuts,
        wanted=np.isin(np.arange(len(trees.base)), wanted),
        state=np.zeros(2, np.int64),
        figures=np.array([np.inf, np.inf, np.inf, _FIRST_RATE]),
        theta=np.empty(len(axes)),
        partners=np.empty(len(axes), np.int32),
        nearest=np.empty(len(axes)),
        nearest_partners=np.empty(len(axes), np.int32),
        trial=np.empty(len(axes)),
        values=np.empty(len(axes)),
        point=point.copy(),
        sums=np.empty(len(trees.base)),
    )
