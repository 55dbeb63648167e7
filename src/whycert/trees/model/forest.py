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
from whycert.trees.model.blends import Blend, Member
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
    # The library's raw score is a lone output times `scale`, plus `bias`. Cut-offs allow for both.
    scale: float = 1.0
    bias: float = 0.0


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
                f"This {rule.blend.kind} combines {len(rule.blend.members)} models, so it is not "
                "one sum of trees, which this method needs. Use the default method or solver, "
                "calibrate with ensemble=False, or explain one member."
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
        """A view of any forest, for following its splits and for heuristics."""
        return (self.weighted_mean if self.arithmetic.blend else self).trees

    @property
    def label_count(self) -> int:
        """How many labels it decides among."""
        return len(blend.levels) + 1 if (blend := self.arithmetic.blend) else len(self.trees.base)

    @cached_property
    def members(self) -> tuple["Forest", ...]:
        """A blend's members. Any other forest is its own only one."""
        blend = self.arithmetic.blend
        return tuple(map(self.member, blend.members)) if blend else (self,)

    def member(self, member: Member) -> "Forest":
        """One member's trees, with its own outputs and arithmetic."""
        (start, stop), (first, end) = (
            np.append(starts, size)[[member.trees.start, member.trees.stop]].tolist()
            for starts, size in (
                (self.roots, len(self.nodes)),
                (self._first_leaves, len(self.scores)),
            )
        )
        nodes = self.nodes[start:stop].copy()
        is_leaf = nodes["feature"] == LEAF
        nodes["left"] -= start * ~is_leaf
        nodes["right"] -= start * ~is_leaf
        nodes["leaf"] -= first * is_leaf
        rule = Arithmetic(self.arithmetic.base[member.outputs], member.divisor, member.precision)
        roots, scores = self.roots[member.trees] - start, self.scores[first:end, member.outputs]
        return Forest(
            self.grid, nodes, roots, self.depths[start:stop], self.left_sets, scores, rule
        )

    def with_blend(self, blend: Blend) -> "Forest":
        """A blend's forest with other cut-offs. It shares the views that those do not change."""
        other = replace(self, arithmetic=replace(self.arithmetic, blend=blend))
        vars(other).update(members=self.members, member_leads=self.member_leads)
        return other

    def weighted(self, weights: Floats) -> tuple[Floats, float]:
        """The leaves and base of a weighted sum of a blend's members' last outputs."""
        blend: Any = self.arithmetic.blend
        by_output = np.zeros(len(self.arithmetic.base))
        by_output[blend.last_outputs] = weights / [member.divisor for member in blend.members]
        return self.scores @ by_output, float(by_output @ self.arithmetic.base)

    @cached_property
    def weighted_mean(self) -> "Forest":
        """One sum that follows a blend closely: see `Blend.weights`. Its labels mean nothing."""
        blend: Any = self.arithmetic.blend
        leaves, base = self.weighted(blend.weights)
        rule = Arithmetic((base,), cutoff=Cutoff(0.0))
        return replace(self, scores=leaves[:, None], arithmetic=rule)

    @cached_property
    def member_leads(self) -> Trees:
        """A view whose labels total 0, then each member's last output, and then minus each."""
        leaves, bases = zip(*map(self.weighted, np.eye(len(self.members))), strict=True)
        scores = np.column_stack([np.zeros(len(self.scores)), *leaves, *np.negative(leaves)])
        rule = Arithmetic((0.0, *bases, *np.negative(bases)))
        return replace(self, scores=scores, arithmetic=rule).trees

    @property
    def has_bands(self) -> bool:
        """Whether several cut-offs divide one raw score. A blend with none is a single band."""
        if blend := self.arithmetic.blend:
            return len(blend.levels) != 1
        return self.arithmetic.cutoff is not None and bool(self.arithmetic.cutoff.further)

    @property
    def has_one_score(self) -> bool:
        """Whether all labels share one raw score, as two labels and bands do."""
        rule = self.arithmetic
        return bool(rule.cutoff or rule.blend or len(rule.base) <= 2)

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
        """The least and greatest raw score that has a label, up to rounding, under any cut-offs."""
        if blend := self.arithmetic.blend:
            return np.concatenate([[-np.inf], blend.cutoffs, [np.inf]])[label : label + 2]
        rule, edges = self.arithmetic, np.concatenate([[-np.inf], self.cutoff_levels, [np.inf]])
        sign = rule.cutoff.sign if rule.cutoff else 1
        return np.sort(
            sign * edges[label : label + 2] / rule.divisor * (rule.scale or 1) + rule.bias
        )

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

    @property
    def leaf_counts(self) -> NDArray[np.intp]:
        """By tree, how many leaves it has."""
        return np.diff(self._first_leaves, append=len(self.scores))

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
        views = ("trees", "members", "weighted_mean", "member_leads")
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
