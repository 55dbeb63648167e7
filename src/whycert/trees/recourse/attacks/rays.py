"""The MUC paper's Algorithms 2 and 3: searches along rays from a row. They prove nothing.

A direction has one entry for each *axis*, a feature that may move, in units of distance. A
categorical axis runs from 0, the row's own category, to 1, another that is fixed for each ray.

Invariant: every point is snapped to the allowed values before the model sees it, and `nearest` is
the nearest of those that got a wanted label.
"""

import math
from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, kernel, subroutine
from whycert.trees.kernels.arithmetic import evaluate
from whycert.trees.kernels.boxes import copy_first
from whycert.trees.model.arrays import Floats, Ints, Mask, Record, Records, Trees
from whycert.trees.model.precision import EXACT_DECIMALS

ALPHA = 0.05  # the ratio by which the fine-grained search shortens or lengthens a ray
EPSILON = 1e-4  # the binary search's tolerance, as a share of the ray's length
BETA = 0.1  # how far a direction is perturbed, as a share of its length
_FARTHEST = 3.0  # a perturbed ray that has not crossed at this many times the length is dropped
_MOST_SHORTENINGS = 30_000  # enough to pass from the largest float to the least
_LEAST_STEP, _FIRST_STEP, _GREATEST_STEP = 1 / 16, 1.0, 16.0  # the ends of the step size's cycle

AXIS = np.dtype(
    [
        *[(name, "i4") for name in ("feature", "original_cell", "first_cut", "last_cut")],
        ("is_category", "?"),
        *[(name, "f8") for name in ("original", "low", "high")],
        ("unit", "f8"),  # the change that makes one unit of distance
        ("mu", "f8"),  # the distance across the feature's range
        # Unless `step` is 0, values are `start` plus its multiples, rounded to whole 1/`scale`s.
        *[(name, "f8") for name in ("step", "start", "scale")],
    ],
    align=True,
)

PROGRESS = np.dtype(
    [
        ("queries", "i8"),  # of the model, since the driver last charged for them
        ("is_wanted", "?"),  # the label at `point`
        ("nearest_distance", "f8"),
        ("length", "f8"),  # at which the best ray gets a wanted label
        ("distance", "f8"),  # of the snapped point there: the paper's g
        ("step_size", "f8"),
    ],
    align=True,
)


class Attack(NamedTuple):
    """Everything that a paused attack needs in order to go on."""

    axes: Records
    cuts: Floats
    wanted: Mask  # by label
    progress: Record
    theta: Floats  # the best ray so far, of length 1
    categories: Ints  # by axis: that ray's other category
    nearest: Floats  # the best point seen
    nearest_categories: Ints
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
        if abs(allowed) * axis.scale < EXACT_DECIMALS:
            allowed = np.rint(allowed * axis.scale) / axis.scale
    allowed = min(max(allowed, axis.low), axis.high)
    return allowed if abs(allowed - value) < abs(axis.original - value) else axis.original


@subroutine
def _query(trees: Trees, attack: Attack, categories: Ints) -> float:
    """Snap `values` and ask the model. Their distance if the label is wanted, or else infinity."""
    point, values, moved, squares = attack.point, attack.values, False, 0.0
    for at in range(len(values)):
        axis = attack.axes[at]
        values[at] = _snapped(attack, at, values[at])
        squares += ((values[at] - axis.original) / axis.unit) ** 2
        if values[at] == axis.original:
            cell = axis.original_cell
        elif axis.is_category:
            cell = categories[at]
        else:
            low, high = axis.first_cut, axis.last_cut
            while low < high:
                mid = (low + high) // 2
                low, high = (mid + 1, high) if attack.cuts[mid] < values[at] else (low, mid)
            cell = low - axis.first_cut
        moved |= cell != point[axis.feature]
        point[axis.feature] = cell
    attack.progress.queries += 1
    if moved:
        evaluate(trees, point, attack.sums)
        label = 0
        for other in range(len(attack.sums)):
            label = other if attack.sums[other] > attack.sums[label] else label
        attack.progress.is_wanted = attack.wanted[label]
    if not attack.progress.is_wanted:
        return np.inf
    distance = min(math.sqrt(squares), 1e300)
    if distance < attack.progress.nearest_distance:
        attack.progress.nearest_distance = distance
        for at in range(len(values)):
            attack.nearest[at], attack.nearest_categories[at] = values[at], categories[at]
    return distance


@subroutine
def _query_along(trees: Trees, attack: Attack, categories: Ints, length: float) -> float:
    """Query the point at a length along the `trial` direction."""
    for at in range(len(attack.trial)):
        axis = attack.axes[at]
        attack.values[at] = axis.original + length * attack.trial[at] * axis.unit
    return _query(trees, attack, categories)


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
def _find_boundary(
    trees: Trees, attack: Attack, categories: Ints, length: float
) -> tuple[float, float]:
    """Algorithm 2: the length and distance at which the `trial` ray gets a wanted label.

    It starts at `length`, and looks outward first if the label there is not wanted.
    """
    outer = inner = length
    distance = _query_along(trees, attack, categories, outer)
    while distance == np.inf:
        inner, outer = outer, outer * (1 + ALPHA)
        if not inner < outer < _FARTHEST * length:
            return length, np.inf
        distance = _query_along(trees, attack, categories, outer)
    for _ in range(_MOST_SHORTENINGS if inner == outer else 0):
        inner = outer * (1 - ALPHA)
        closer = _query_along(trees, attack, categories, inner)
        if closer == np.inf:
            break
        outer, distance = inner, closer
    middle = (inner + outer) / 2
    while outer - inner > EPSILON * outer and inner < middle < outer:
        closer = _query_along(trees, attack, categories, middle)
        if closer == np.inf:
            inner = middle
        else:
            outer, distance = middle, closer
        middle = (inner + outer) / 2
    return outer, distance


@subroutine
def _try_ray(trees: Trees, attack: Attack, categories: Ints, length: float) -> float:
    """The distance g of the `trial` ray, which becomes the best ray if it is no worse."""
    length, distance = _find_boundary(trees, attack, categories, length)
    if distance < np.inf and distance <= attack.progress.distance:
        attack.progress.length, attack.progress.distance = length, distance
        for at in range(len(categories)):
            attack.theta[at], attack.categories[at] = attack.trial[at], categories[at]
    return distance


@kernel
def try_starts(trees: Trees, attack: Attack, starts: Floats, categories: Ints, most: int) -> int:
    """Lines 9 to 14 of Algorithm 3, on up to `most` starts with a wanted label. Count them."""
    count = 0
    for row in range(len(starts)):
        copy_first(starts[row], attack.values, len(attack.values))
        if count < most and _query(trees, attack, categories[row]) < np.inf:
            count += 1
            for at in range(len(attack.values)):
                axis = attack.axes[at]
                attack.trial[at] = (attack.values[at] - axis.original) / axis.unit
            # A start can lie on a threshold, so rounding must not leave the ray short of it.
            _try_ray(trees, attack, categories[row], _normalise(attack.trial) * (1 + 1e-9))
    return count


@kernel
def optimise(trees: Trees, attack: Attack, gaussians: Floats) -> None:
    """Lines 15 to 19 of Algorithm 3, once for each Gaussian vector.

    The step size doubles after a step that helps. A step that does not is undone, and halves it.
    """
    theta, trial, progress = attack.theta, attack.trial, attack.progress
    for u in gaussians:  # Each is scaled in place, to give the perturbation.
        squares = 0.0
        for at in range(len(theta)):
            squares += (theta[at] / attack.axes[at].mu) ** 2
        beta = BETA * math.sqrt(squares / len(theta))
        for at in range(len(theta)):
            u[at] = beta * u[at] * attack.axes[at].mu
            trial[at] = theta[at] + u[at]
        before = progress.distance
        _normalise(trial)
        _, perturbed = _find_boundary(trees, attack, attack.categories, progress.length)
        slope = (min(perturbed, _FARTHEST * before) - before) / (BETA * before)
        if not abs(slope) > 0:
            continue
        for at in range(len(theta)):
            trial[at] = theta[at] - progress.step_size * slope * u[at]
        _normalise(trial)
        helped = _try_ray(trees, attack, attack.categories, progress.length) < before
        step_size = min(progress.step_size * (2.0 if helped else 0.5), _GREATEST_STEP)
        progress.step_size = _GREATEST_STEP if step_size < _LEAST_STEP else step_size


def new_attack(trees: Trees, axes: Records, cuts: Floats, wanted: Ints, point: Ints) -> Attack:
    """An attack on a point whose own label is not among the `wanted` ones."""
    return Attack(
        axes=axes,
        cuts=cuts,
        wanted=np.isin(np.arange(len(trees.base)), wanted),
        progress=np.array([(0, False, np.inf, np.inf, np.inf, _FIRST_STEP)], PROGRESS)[0],
        theta=np.empty(len(axes)),
        categories=np.empty(len(axes), np.int32),
        nearest=np.empty(len(axes)),
        nearest_categories=np.empty(len(axes), np.int32),
        trial=np.empty(len(axes)),
        values=np.empty(len(axes)),
        point=point.copy(),
        sums=np.empty(len(trees.base)),
    )
