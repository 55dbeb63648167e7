"""The one internal form of a tree ensemble."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.trees.grid import Grid
from whycert.trees.search.arithmetic import fill_totals
from whycert.trees.search.arrays import LEAF, Floats, Ints, Records, Trees

_UNIT_BITS = 24  # the largest leaf is about 2**24 units, so that a margin fits in 32 bits


@dataclass(frozen=True)
class Arithmetic:
    """How a library turns leaves into a label.

    Each output starts at its `base` and gains one leaf score from each tree, in tree order and in
    the given precision, and is then divided by `divisor`. The greatest output wins, and the
    earliest wins a tie.

    With a `cutoff` there are two labels, and the second wins exactly when the last output, before
    division, exceeds it. That expresses any monotone link and any probability threshold.
    """

    base: tuple[float, ...]
    divisor: float = 1.0
    precision: type[np.float32] | type[np.float64] = np.float64
    cutoff: float | None = None


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees over a grid of cells. `assemble` builds one."""

    grid: Grid
    nodes: Records
    roots: Ints
    depths: Ints  # by node
    left_sets: Ints
    scores: Floats  # leaf by output
    arithmetic: Arithmetic

    def outputs(self, points: Ints) -> Floats:
        """Each point's outputs, as the library computes them."""
        base = np.array(self.arithmetic.base, np.float64)
        raw = self.trees._replace(
            scores=_frozen(self.scores), base=_frozen(base), divisor=float(self.arithmetic.divisor)
        )
        return _totals(raw, points)

    def totals(self, points: Ints) -> Floats:
        """Each point's total for each label. They differ from the outputs under a cut-off."""
        return _totals(self.trees, points)

    def decide(self, points: Ints) -> NDArray[np.intp]:
        """The position of each point's label."""
        return np.asarray(self.totals(points).argmax(axis=1))

    @cached_property
    def trees(self) -> Trees:
        """The kernels' view, in which a cut-off is a label whose total never moves."""
        rule = self.arithmetic
        scores, base, divisor = self.scores, np.array(rule.base, np.float64), float(rule.divisor)
        if rule.cutoff is not None:
            scores = np.column_stack([np.zeros(len(scores)), scores[:, -1]])
            beyond = 1 + 2 * (abs(base[-1]) + len(self.roots) * np.abs(scores).max())  # any sum
            cutoff = round_down(min(max(rule.cutoff, -beyond), beyond), rule.precision)
            base, divisor = np.array([cutoff, base[-1]]), 1.0
        unit, allowance = self._rounding(scores, base)
        return Trees(
            nodes=_frozen(self.nodes),
            roots=_frozen(self.roots),
            left_sets=_frozen(self.left_sets),
            set_starts=_frozen(self.grid.set_starts),
            scores=_frozen(scores),
            base=_frozen(base),
            divisor=divisor,
            single=rule.precision is np.float32,
            unit=unit,
            allowance=allowance,
            depth=int(self.depths.max()),
            most_cells=int(self.grid.sizes.max()),
        )

    @cached_property
    def rounding_error(self) -> float:
        """A bound on how far the library's rounding can move the gap between two labels' sums."""
        return self._error(self.trees.scores, self.trees.base)

    def _error(self, scores: Floats, base: Floats) -> float:
        first_leaves = np.cumsum(self.nodes["feature"] == LEAF)[self.roots]
        first_leaves -= self.nodes["feature"][self.roots] == LEAF
        largest = np.maximum.reduceat(np.abs(scores).max(axis=1), first_leaves)
        size = np.abs(base).max() + largest.sum()
        # Each of two sums is rounded once a tree and once in the division, by at most eps / 2 of
        # its size. The bound is doubled to cover the errors' own errors.
        limits = np.finfo(self.arithmetic.precision)
        underflow = float(limits.smallest_normal) * self.arithmetic.divisor
        return float(2 * (len(self.roots) + 2) * float(limits.eps) * size + underflow)

    def _rounding(self, scores: Floats, base: Floats) -> tuple[float, int]:
        """The search's unit, and the allowance for rounding in units.

        Where rounding stays under one unit, sums of whole units are exact and the spare unit on
        every other leaf covers the rest. Then there is no allowance, and ties cost nothing.
        """
        largest = max(np.abs(scores).max(), np.abs(base).max() / len(self.roots))
        unit = math.ldexp(1.0, max(math.frexp(largest)[1] - _UNIT_BITS, -100))
        error = self._error(scores, base)
        return unit, 0 if error < unit else math.ceil(error / unit) + 1

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the splits, thresholds, leaves and arithmetic."""
        rule = self.arithmetic
        cutoff = [] if rule.cutoff is None else [rule.cutoff]
        parts: list[Any] = [
            *(self.nodes[field] for field in self.nodes.dtype.names),
            *(self.roots, self.left_sets, self.scores, *self.grid.cuts),
            *(rule.base, [rule.divisor, np.finfo(rule.precision).bits], cutoff),
        ]
        digest = hashlib.sha256()
        for part in parts:
            digest.update(np.append(np.size(part), part).astype("<f8").tobytes())
        return digest.hexdigest()

    def __getstate__(self) -> dict[str, Any]:
        # Unpickled arrays are writable again, which Numba would compile for anew.
        return {name: value for name, value in vars(self).items() if name != "trees"}


def round_down(values: Floats | float, precision: type[np.floating[Any]]) -> Floats:
    """The greatest number of the precision that is at most each value."""
    with np.errstate(over="ignore"):
        nearest = np.asarray(values).astype(precision)
        below = np.nextafter(nearest, precision(-np.inf))
    return np.where(nearest.astype(np.float64) > values, below, nearest).astype(np.float64)


def _totals(trees: Trees, points: Ints) -> Floats:
    totals = np.empty((len(points), len(trees.base)))
    rows = max(1, 2**23 // (len(trees.roots) * (trees.depth + 1)))  # few enough for Ctrl-C
    for start in range(0, len(points), rows):
        fill_totals(trees, points[start : start + rows], totals[start : start + rows])
    return totals


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. Every forest's arrays then have one Numba type, however they arrived."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view
