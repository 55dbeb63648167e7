"""The one internal form of a tree ensemble."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError
from whycert.trees.model.arrays import (
    AS_SUMMED,
    LEAF,
    SOFTMAX,
    SWITCHES,
    Floats,
    Ints,
    Records,
    Trees,
)
from whycert.trees.model.blends import STEPS, Blend, BlendViews, DirectedBlend
from whycert.trees.model.grid import Grid

_UNIT_BITS = 24  # the largest leaf is about 2**24 units, so that a margin fits in 32 bits


@dataclass(frozen=True)
class Cutoff:
    """The second of two labels wins exactly when one output's sum, times `sign`, exceeds `value`.

    That expresses any monotone link, calibration and probability threshold. Rounding can make one
    non-monotone just above `value`: the label then changes again past each of the `reversals`.

    With `further` cut-offs on the same signed sum, in ascending order, the labels are *bands*: the
    label's position is the number of cut-offs that the sum has passed.
    """

    value: float
    output: int = -1
    sign: int = 1
    reversals: tuple[float, ...] = ()
    further: tuple["Cutoff", ...] = ()

    @property
    def switches(self) -> list[tuple[float, ...]]:
        """For this cut-off and each further one, the sums past which the label changes."""
        return [(one.value, *one.reversals) for one in (self, *self.further)]


@dataclass(frozen=True)
class Arithmetic:
    """How a library turns leaves into a label.

    Each output starts at its `base` and gains one leaf score from each tree, in tree order and in
    the given precision. It is then divided by `divisor`, and put through `link`. The greatest
    output wins and the earliest wins a tie, unless there is a `cutoff` or a `blend`.
    """

    base: tuple[float, ...]
    divisor: float = 1.0
    precision: type[np.float32] | type[np.float64] = np.float64
    link: int = AS_SUMMED
    slope: float = 1.0  # of a SIGMOID link
    cutoff: Cutoff | None = None
    blend: Blend | None = None
    is_rescaled: bool = False  # the library's raw score is not the output, but a line in it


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

    @property
    def output_trees(self) -> Trees:
        """The kernels' view whose totals are the library's outputs, with no cut-off."""
        rule = self.arithmetic
        base = _frozen(np.array(rule.base, np.float64))
        return self.trees._replace(
            scores=_frozen(self.scores), base=base, divisor=float(rule.divisor), link=rule.link
        )

    @cached_property
    def trees(self) -> Trees:
        """The kernels' view, in which cut-offs become labels whose totals are lines in the sum.

        Label 0 totals the first cut-off, and label 1 the sum. Each later label adds the sum less
        its own cut-off to the one before, so the greatest total is that of the sum's band.
        """
        rule = self.arithmetic
        if rule.blend is not None:
            raise ModelError(
                f"This {rule.blend.kind} combines {len(rule.blend.members)} models, so it has no "
                "single score, which this question needs. Reasons, rules, dependence and plain "
                "counterfactuals work. For the rest, calibrate with ensemble=False, or explain "
                "one member."
            )
        scores, base, divisor = self.scores, np.array(rule.base, np.float64), float(rule.divisor)
        link, switches = rule.link, np.empty((0, 1))
        if rule.cutoff is not None:
            output, sign = rule.cutoff.output, rule.cutoff.sign
            levels, lines = self.cutoff_levels, rule.cutoff.switches
            slopes = sign * np.arange(len(levels) + 1.0)
            scores = scores[:, [output]] * slopes + 0.0  # never -0.0
            base = slopes * base[output] - np.cumsum([-levels[0], *levels])
            base[1], divisor = sign * rule.base[output], 1.0
            switches = np.full((len(lines), max(map(len, lines))), np.inf)
            for line, level, (_, *reversals) in zip(switches, levels, lines, strict=True):
                line[: 1 + len(reversals)] = level, *reversals
            link = SWITCHES if switches.size > 1 else AS_SUMMED
        unit, allowance = self._rounding(scores, base)
        return Trees(
            nodes=_frozen(self.nodes),
            roots=_frozen(self.roots),
            left_sets=_frozen(self.left_sets),
            set_starts=_frozen(self.grid.set_starts),
            scores=_frozen(scores),
            scored=_frozen(self._largest(scores) > 0),
            base=_frozen(base),
            divisor=divisor,
            link=link,
            slope=float(rule.slope),
            switches=_frozen(switches),
            link_error=self._link_error,
            float32=rule.precision is np.float32,
            unit=unit,
            allowance=allowance,
            depth=int(self.depths.max()),
            most_cells=int(self.grid.sizes.max()),
        )

    @property
    def routing(self) -> Trees:
        """A view of any forest, for following its splits."""
        return self.blend_views.upwards.trees if self.arithmetic.blend else self.trees

    @property
    def label_count(self) -> int:
        """How many labels it decides among."""
        return len(blend.levels) + 1 if (blend := self.arithmetic.blend) else len(self.trees.base)

    @cached_property
    def blend_views(self) -> BlendViews:
        """The kernels' views of a blend."""
        blend: Any = self.arithmetic.blend
        upwards, downwards = (self._blend_view(blend, way) for way in (1, -1))
        members = [
            upwards.trees._replace(
                roots=_frozen(self.roots[member.trees]),
                scores=_frozen(self.scores[:, member.outputs]),
                base=_frozen(np.array(self.arithmetic.base[member.outputs])),
                divisor=float(member.divisor),
                float32=member.precision is np.float32,
            )
            for member in blend.members
        ]
        return BlendViews(members, upwards, downwards)

    def _blend_view(self, blend: Blend, way: int) -> DirectedBlend:
        last = [member.outputs.stop - 1 for member in blend.members]
        signs, base = way * np.where(blend.rising, 1, -1), np.array(self.arithmetic.base)[last]
        gains = self.scores[:, last] * signs
        worst, best = (
            f.reduceat(gains, self._first_leaves).sum(axis=0) for f in (np.minimum, np.maximum)
        )
        sizes = np.abs(base) + self._largest(gains).sum(axis=0)
        worst -= 1e-9 * sizes  # so that no sum is below it, however this one was rounded
        scores, rule = np.pad(-gains, ((0, 0), (1, 0))), Arithmetic((0.0, *worst.tolist()))
        trees = replace(self, scores=scores, arithmetic=rule).trees
        step = int((best - worst).max() / trees.unit / (STEPS - 1)) + 1
        curves = np.empty((len(last), STEPS))
        for at, (member, curve) in enumerate(zip(blend.members, blend.curves, strict=True)):
            # The library's own sum may be higher than the exact one by this much.
            error = (len(self.roots[member.trees]) + 2) * np.finfo(member.precision).eps * sizes[at]
            tops = (
                np.minimum(worst[at] + (np.arange(STEPS) + 1.0) * step * trees.unit, best[at])
                + error
            )
            outputs = (base[at] + signs[at] * tops) / member.divisor
            curves[at] = np.maximum.accumulate(way * curve(outputs))
        return DirectedBlend(trees, curves, step, (way * blend.levels[:, int(way < 0)]).tolist())

    @property
    def has_bands(self) -> bool:
        """Whether several cut-offs divide one sum."""
        return self.arithmetic.cutoff is not None and bool(self.arithmetic.cutoff.further)

    @property
    def has_one_score(self) -> bool:
        """Whether all labels share one raw score, as two labels and bands do."""
        return self.arithmetic.cutoff is not None or len(self.arithmetic.base) <= 2

    @cached_property
    def cutoff_levels(self) -> Floats:
        """The cut-offs on the signed sum, in ascending order, and finite."""
        if (cutoff := self.arithmetic.cutoff) is None:
            return np.empty(0)
        largest = np.abs(self.scores[:, cutoff.output]).max()
        beyond = 1 + 2 * (abs(self.arithmetic.base[cutoff.output]) + len(self.roots) * largest)
        levels = np.clip([line[0] for line in cutoff.switches], -beyond, beyond)
        return round_down(levels, self.arithmetic.precision)

    def band(self, label: int) -> Floats:
        """The least and greatest output that has a label, up to rounding, under any cut-offs."""
        rule, edges = self.arithmetic, np.concatenate([[-np.inf], self.cutoff_levels, [np.inf]])
        sign = rule.cutoff.sign if rule.cutoff else 1
        return np.sort(sign * edges[label : label + 2] / rule.divisor)

    @cached_property
    def rounding_error(self) -> float:
        """A bound on how far the library's rounding can move the margin between two labels."""
        return self._error(self.trees.scores, self.trees.base)

    @cached_property
    def by_weight(self) -> list[int]:
        """The features that the forest splits on, least used near the roots first."""
        splits = self.nodes["feature"] != LEAF
        features = self.nodes["feature"][splits]
        weights, used = np.bincount(features, 0.5 ** self.depths[splits]), np.unique(features)
        return used[np.argsort(weights[used], kind="stable")].tolist()  # type: ignore[no-any-return]

    def sum_ranges(self) -> tuple[Floats, Floats]:
        """Bounds on each output's sum: those of its extreme leaves, added as the library adds."""
        least, most = (
            np.vstack([self.arithmetic.base, way.reduceat(self.scores, self._first_leaves)])
            .cumsum(axis=0, dtype=self.arithmetic.precision)[-1]
            .astype(np.float64)
            for way in (np.minimum, np.maximum)
        )
        return least, most

    @cached_property
    def _first_leaves(self) -> NDArray[np.intp]:
        is_leaf = self.nodes["feature"] == LEAF
        return np.asarray(np.cumsum(is_leaf)[self.roots] - is_leaf[self.roots])

    @cached_property
    def _link_error(self) -> float:
        """How far behind in the sums a label can be, and still win."""
        rule = self.arithmetic
        if (cutoff := rule.cutoff) is not None:
            spans = [line[-1] - line[0] for line in cutoff.switches if line[1:]]
            count, wavering = len(cutoff.switches), 2 * max(spans, default=0.0)
            if count == 1:
                return wavering
            # The band follows the rounded sum, whose error a margin holds once for each cut-off.
            # This also covers the rounding of the lines' own leaves and totals.
            largest = self._largest(self.scores[:, [cutoff.output]]).sum()
            size = count * (abs(rule.base[cutoff.output]) + largest)
            size += np.abs(self.cutoff_levels).sum()
            rounding = 2 * (len(self.roots) + count + 2) * float(np.finfo(rule.precision).eps)
            return float(count * wavering + rounding * size)
        if rule.link == AS_SUMMED:
            return 0.0
        ties = 16 * float(np.finfo(rule.precision).eps)  # A link rounds three or four times.
        if rule.link == SOFTMAX:
            return ties
        # A sigmoid flattens as it nears 1, and underflows far below 0.
        least, most = (rule.slope * ends / rule.divisor for ends in self.sum_ranges())
        if least.min() < -700 or most.max() > 30:
            return float(2 * (most.max() - least.min()) / rule.slope)
        return ties * (float(np.abs(least).max()) + 1 + math.exp(most.max())) / rule.slope

    def _largest(self, scores: Floats) -> Floats:
        """By tree and label, the size of the largest score."""
        return np.maximum.reduceat(np.abs(scores), self._first_leaves)

    def _error(self, scores: Floats, base: Floats) -> float:
        largest = self._largest(scores)
        size = (np.abs(base) + largest.sum(axis=0)).max()
        additions = np.count_nonzero(largest, axis=0).max()
        # Each of two sums is rounded once for each tree that scores its label, and once in the
        # division, by at most eps / 2 of its size. The bound is doubled for the errors' own errors.
        limits = np.finfo(self.arithmetic.precision)
        afterwards = (float(limits.smallest_normal) + self._link_error) * self.arithmetic.divisor
        return float(2 * (additions + 2) * float(limits.eps) * size + afterwards)

    def _rounding(self, scores: Floats, base: Floats) -> tuple[float, int]:
        """The search's unit, and the allowance for rounding in units.

        Where rounding stays under one unit, sums of whole units are exact and the spare unit on
        every other leaf covers the rest. Then there is no allowance, and ties cost nothing.
        That fails for bands, whose totals are rounded before the search gets them.
        """
        largest = max(np.abs(scores).max(), np.abs(base).max() / len(self.roots))
        unit = math.ldexp(1.0, max(math.frexp(largest)[1] - _UNIT_BITS, -100))
        error = self._error(scores, base)
        return unit, 0 if error < unit and not self.has_bands else math.ceil(error / unit) + 1

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the splits, thresholds, leaves and arithmetic."""
        rule = self.arithmetic
        link = () if rule.link == AS_SUMMED else (rule.link, rule.slope)
        cut = rule.cutoff
        ending = link + ((cut.value, cut.output, cut.sign, *cut.reversals) if cut else ())
        for line in cut.switches[1:] if cut else ():
            ending += (len(line), *line)
        ending += rule.blend.digest if rule.blend else ()
        parts: list[Any] = [
            *(self.nodes[field] for field in self.nodes.dtype.names),
            *(self.roots, self.left_sets, self.scores, *self.grid.cuts),
            *(rule.base, [rule.divisor, np.finfo(rule.precision).bits], ending),
        ]
        digest = hashlib.sha256()
        for part in parts:
            digest.update(np.append(np.size(part), part).astype("<f8").tobytes())
        return digest.hexdigest()

    def __getstate__(self) -> dict[str, Any]:
        # Unpickled arrays are writable again, which Numba would compile for anew.
        views = ("trees", "blend_views")
        return {name: value for name, value in vars(self).items() if name not in views}


def round_down(values: Floats | float, precision: type[np.floating[Any]]) -> Floats:
    """The greatest number of the precision that is at most each value."""
    with np.errstate(over="ignore"):
        nearest = np.asarray(values).astype(precision)
        below = np.nextafter(nearest, precision(-np.inf))
    return np.where(nearest.astype(np.float64) > values, below, nearest).astype(np.float64)


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. Every forest's arrays then have one Numba type, however they arrived."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view
