"""A blend: a model whose label follows a sum of monotone functions of several members' sums."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from whycert.trees.model.arrays import Floats

PIECES = 2**16  # of the table of a member's curve
# A slope is that of a chord which spans this share of a curve's rise on each side. An isotonic
# curve is a staircase, whose own slopes say nothing.
_CHORD = 0.05
_ROUNDING = 1e-5  # of the curves' sizes: far more than a few float32 operations can lose
_TABLE_ROUNDING = 1e-13  # likewise, for the float64 sums and differences of their heights

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Member:
    """One model in a blend. Its trees and outputs follow those of the one before."""

    trees: slice
    outputs: slice  # Its curve depends only on the last.
    divisor: float
    precision: type[np.float32] | type[np.float64]


@dataclass(frozen=True, eq=False)
class CurveTables:
    """By member, its curve as a rising function of its *position*: its last output times a sign.

    The knots span every position. Piece k lies between knots k and k + 1, so the curve is between
    `heights[k]` and `heights[k + 1]` on it.
    """

    signs: Floats
    knots: Floats
    heights: Floats
    errors: Floats  # how far the library's position can be from the exact sum of its leaves

    @property
    def slack(self) -> float:
        """More than the rounding of the curves and of their sum can change a value."""
        return _ROUNDING * float(np.abs(self.heights[:, [0, -1]]).max(axis=1).sum())

    def slack_near(self, value: float) -> float:
        """As `slack`, for points with about some value. Under a log link, that is far less.

        The sizes of their heights add up to at most the value's, and twice what can cancel.
        """
        cancelled = min(-self.heights[:, 0].clip(max=0).sum(), self.heights[:, -1].clip(0).sum())
        size = abs(value) + 2 * cancelled + 1  # A link's own rounding does not vanish at 0.
        return min(self.slack, 2 * _ROUNDING * size + self.slack / _ROUNDING * _TABLE_ROUNDING)

    @cached_property
    def mirrored(self) -> "CurveTables":
        """The tables of the negated curves."""
        return CurveTables(-self.signs, -self.knots[:, ::-1], -self.heights[:, ::-1], self.errors)

    def pieces(self, positions: Floats) -> Indices:
        """The piece of each position, given the members along the last axis."""
        found = [own.searchsorted(at) for own, at in zip(self.knots, positions.T, strict=True)]
        return np.asarray(np.clip(np.transpose(found) - 1, 0, PIECES - 1))

    def knots_at(self, indices: Indices) -> Floats:
        """One knot of each member."""
        return self.knots[np.arange(len(self.signs)), indices]

    def heights_at(self, indices: Indices) -> Floats:
        """Each member's height at one knot."""
        return self.heights[np.arange(len(self.signs)), indices]

    def reaching(self, heights: Floats) -> Indices:
        """For each member, the first piece on which it can be so high."""
        found = [own.searchsorted(at) for own, at in zip(self.heights, heights, strict=True)]
        return np.asarray(np.clip(np.array(found) - 1, 0, PIECES - 1))

    def on_level(self, level: float, start: Indices, lows: Indices, highs: Indices) -> Indices:
        """Pieces within some ranges at which the heights add up to about a level.

        From `start`, every member moves by the same share of its whole rise, as far as it can.
        """
        rises = np.maximum(self.heights[:, -1] - self.heights[:, 0], 1e-300)
        own, least, most = map(self.heights_at, (start, lows, highs + 1))
        shares = np.sort(np.ravel([(least - own) / rises, (most - own) / rises]))
        totals = np.clip(own + np.outer(shares, rises), least, most).sum(axis=1)
        return self.reaching(own + np.interp(level, totals, shares) * rises).clip(lows, highs)

    def greatest_rise(self, member: int, distance: float) -> float:
        """A bound on how far a member's curve rises over some distance."""
        knots, heights = self.knots[member], self.heights[member]
        pieces = math.ceil(min(distance / (knots[-1] - knots[0]) * PIECES + 2, PIECES))
        return float((heights[pieces:] - heights[:-pieces]).max())

    def slopes(self, pieces: Indices) -> Floats:
        """How steeply each curve rises around one of its pieces."""
        own, reach = self.heights_at(pieces), _CHORD * (self.heights[:, -1] - self.heights[:, 0])
        lows = np.minimum(self.reaching(own - reach), pieces)
        highs = np.maximum(self.reaching(own + reach), pieces) + 1
        rises = self.heights_at(highs) - self.heights_at(lows)
        return rises / (self.knots_at(highs) - self.knots_at(lows))


@dataclass(frozen=True, eq=False)
class Blend:
    """How a blend's outputs become a label. Its *value* is the sum of its members' curves.

    Its raw score is that over `divisor`, plus `offset`: a probability for calibrated folds and for
    votes, log-odds for a stack, and the prediction for regressors.
    """

    members: tuple[Member, ...]
    curves: tuple[Callable[[Floats], Floats], ...]  # from a member's last output
    tables: CurveTables
    judge: Callable[[Floats], Indices]  # the model's own last steps, on all the outputs
    divisor: float
    offset: float
    is_probability: bool
    # For each cut-off: every value past it is above the first number, and every other is below the
    # second. They are about the tables' `slack`, or `slack_near`, from the cut-off.
    levels: Floats
    kind: str  # the model's class, for messages
    digest: tuple[float, ...]  # numbers that tell it from another blend of the same trees

    @property
    def rising(self) -> tuple[bool, ...]:
        """By member, whether its curve rises with its output."""
        return tuple((self.tables.signs > 0).tolist())

    @cached_property
    def last_outputs(self) -> list[int]:
        """By member, the output that its curve reads."""
        return [member.outputs.stop - 1 for member in self.members]

    @property
    def cutoffs(self) -> Floats:
        """The raw scores at which the label changes, up to rounding."""
        return np.asarray(self.levels.mean(axis=1) / self.divisor + self.offset)

    @cached_property
    def weights(self) -> Floats:
        """How strongly each member's output moves the value at the cut-off, as signed shares.

        With bands, that is halfway between the outer cut-offs; with none, between the ends.
        """
        tables, lows = self.tables, np.zeros(len(self.members), np.intp)
        ends = tables.heights[:, [0, -1]].sum(axis=0)
        level = (np.clip(self.levels, *ends)[[0, -1]] if len(self.levels) else ends).mean()
        slopes = tables.slopes(tables.on_level(level, lows, lows, lows + PIECES - 1))
        return np.asarray(tables.signs * slopes / (slopes.sum() or 1))

    def score(self, outputs: Floats) -> Floats:
        """Each raw score. Those of the model's own last steps may round differently."""
        value = np.zeros(len(outputs))
        for curve, at in zip(self.curves, self.last_outputs, strict=True) if len(outputs) else ():
            value += curve(outputs[:, at])
        return value / self.divisor + self.offset

    def greatest_change(self, changes: Iterable[float]) -> float:
        """A bound on the change in the raw score, from one on that in each member's output."""
        rises = [self.tables.greatest_rise(at, own) for at, own in enumerate(changes) if own > 0]
        return (sum(rises) + 2 * self.tables.slack * bool(rises)) / self.divisor

    def decide(self, outputs: Floats) -> Indices:
        """The position of each label. The model's own steps are slow, and get only close calls."""
        tables = self.tables
        pieces = tables.pieces(outputs[:, self.last_outputs] * tables.signs)
        least, most = (tables.heights_at(pieces + end).sum(axis=1, keepdims=True) for end in (0, 1))
        labels = (least >= self.levels[:, 1]).sum(axis=1)
        if (is_close := labels != (most > self.levels[:, 0]).sum(axis=1)).any():
            labels[is_close] = self.judge(outputs[is_close])
        return np.asarray(labels)

    def cut_at(self, cutoffs: Floats) -> "Blend":
        """The blend whose label is how many of some rising cut-offs its raw score reaches."""
        values = (cutoffs - self.offset) * self.divisor
        return replace(
            self,
            judge=partial(_bands, self.score, cutoffs),
            levels=np.add.outer(values, [-self.tables.slack, self.tables.slack]),
            digest=(*self.digest, *cutoffs.clip(-1e300, 1e300)),
        )


def _bands(score: Callable[[Floats], Floats], cutoffs: Floats, outputs: Floats) -> Indices:
    return cutoffs.searchsorted(score(outputs), "right")
