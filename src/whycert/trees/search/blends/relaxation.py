"""Linear relaxations of "a blend's value passes a cut-off", and how to tighten them.

A `Subproblem`, or *part*, gives each member a range of pieces of its curve. Over that range a line
bounds the curve from above, and the sum of those lines is a sum of trees. This is the spatial
branch and bound of separable programming, with outer approximation where a curve is concave.

Invariant: a point that passes the cut-off, and whose members are all within a part's ranges, meets
each of the part's `margins`. The parts that replace one hold all of its points that pass.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from whycert.trees.kernels.evaluation import outputs_of
from whycert.trees.model.arrays import Floats, Ints, Mask
from whycert.trees.model.blends import PIECES, Blend, Indices
from whycert.trees.model.forest import Forest
from whycert.trees.model.leaf_sums import LeafSum
from whycert.trees.model.regions import leaves_of

# The pieces, counted from a part's anchor, through which a line's slope is chosen.
_AWAY = np.unique(np.geomspace(1, PIECES, 160).round().astype(np.intp))
_OFFSETS = np.concatenate([-_AWAY[::-1], [0], _AWAY])
_MOST_PIVOTS = 16  # in choosing it. Any slope gives a sound bound.
_BISECTIONS = 3  # of the most that a member can add

Reach = Callable[[LeafSum], bool | None]  # whether some point meets a margin; None if unsettled


@dataclass(frozen=True, eq=False)
class Cut:
    """The inequality `weights @ positions + constant >= 0`, on the members' positions."""

    crossing: "Crossing"
    weights: Floats
    constant: float

    @cached_property
    def error(self) -> float:
        """How far its left side can be from the same sum of the members' leaves."""
        return float(np.abs(self.weights) @ self.crossing.tables.errors)

    @cached_property
    def margin(self) -> LeafSum:
        """A sum of leaves that is at least 0 wherever the inequality holds."""
        forest = self.crossing.forest
        leaves, base = forest.weighted(self.weights * self.crossing.tables.signs)
        return LeafSum(forest, leaves, base + self.constant + self.error).normalised()

    def excess(self, positions: Floats) -> float:
        """By how much a point fails it at least. If that is above 0, it fails the margin too."""
        return -float(self.weights @ positions + self.constant + 2 * self.error)


class Crossing:
    """That a blend's label is past a cut-off: above it if `way` is 1, and below it if -1."""

    def __init__(self, forest: Forest, cutoff: int, way: int) -> None:
        self.forest, self.cutoff, self.way = forest, cutoff, way
        self._blend = blend = cast(Blend, forest.arithmetic.blend)
        self.tables = blend.tables if way > 0 else blend.tables.mirrored
        least, most = self.tables.heights[:, [0, -1]].sum(axis=0)
        # The heights of a point that passes add up to at least this.
        self.level = min(max(way * blend.levels.item(cutoff, int(way < 0)), least - 1), most + 1)

    @classmethod
    def into(cls, forest: Forest, label: int) -> list["Crossing"]:
        """Those that a point passes all of, exactly when it has a label."""
        ways = ((label - 1, 1), (label, -1))
        return [cls(forest, *way) for way in ways if 0 <= way[0] < forest.label_count - 1]

    def opposite(self) -> "Crossing":
        """The one that a point passes exactly when it fails this one."""
        return Crossing(self.forest, self.cutoff, -self.way)

    def implies(self, other: "Crossing") -> bool:
        """Whether it is clearly the stricter of two cut-offs on one blend."""
        is_alike = self.forest.nodes is other.forest.nodes and self.way == other.way
        return is_alike and self.level > -other.opposite().level

    def passes(self, points: Ints) -> Mask:
        """For each point, whether the model itself puts it past the cut-off."""
        labels = self._blend.decide(outputs_of(self.forest, points))
        return np.asarray((labels > self.cutoff) == (self.way > 0))

    def positions(self, point: Ints) -> Floats:
        """Where a point puts each member."""
        outputs = outputs_of(self.forest, point[None, :])[0]
        return np.asarray(outputs[self._blend.last_outputs] * self.tables.signs)

    def shortfall(self, positions: Floats) -> float:
        """How far the value at some positions is below the level, at least."""
        return self.level - float(self.tables.heights_at(self.tables.pieces(positions) + 1).sum())

    def tangent(self, positions: Floats, beyond: float) -> Cut:
        """The tangent, near some positions, to where the value is so far beyond the cut-off."""
        tables, lows = self.tables, np.zeros(len(positions), np.intp)
        level = self.level + beyond + 2 * tables.slack_near(self.level)
        pieces = tables.on_level(level, tables.pieces(positions), lows, lows + PIECES - 1)
        slopes, height = tables.slopes(pieces), tables.heights_at(pieces).sum()
        return Cut(self, slopes, float(height - level - slopes @ tables.knots_at(pieces)))

    def whole(self, positions: Floats) -> "Subproblem | None":
        """The part that holds every point that passes, or None if the tables show that none can."""
        lows = np.zeros(len(positions), np.intp)
        return Subproblem(self, lows, lows + PIECES - 1, self.tables.pieces(positions)).propagated()

    def beyond(self, member: int, knot: int, side: int) -> Cut:
        """That a member is at least at a knot if `side` is 1, and at most there if it is -1."""
        weights = side * np.eye(len(self.tables.signs))[member]
        return Cut(self, weights, -side * self.tables.knots.item(member, knot))

    def unlike(self, point: Ints) -> LeafSum:
        """A margin that is met wherever some tree scores otherwise than at a point."""
        forest = self.forest
        own = forest.scores[leaves_of(forest, point)].repeat(forest.leaf_counts, axis=0)
        return LeafSum(forest, (forest.scores != own).any(axis=1).astype(float), -0.5)


@dataclass(frozen=True, eq=False)
class Guess:
    """Tangents to some cut-offs, `near` some positions. They find points, and prove nothing."""

    crossings: Sequence[Crossing]
    near: Sequence[Floats]
    beyond: Floats | float = 0.0  # how far past each cut-off its tangent lies

    def margins(self) -> list[LeafSum]:
        """One for each cut-off."""
        extras = np.broadcast_to(self.beyond, len(self.near)).tolist()
        given = zip(self.crossings, self.near, extras, strict=True)
        return [crossing.tangent(near, extra).margin for crossing, near, extra in given]

    def after(self, points: Sequence[Ints]) -> "Guess":
        """The next guess, given a false one as a point of each cut-off's grid."""
        near = [each.positions(own) for each, own in zip(self.crossings, points, strict=True)]
        lacks = [each.shortfall(own) for each, own in zip(self.crossings, near, strict=True)]
        return Guess(self.crossings, near, 2 * self.beyond + np.maximum(lacks, 0) / 2)


@dataclass(frozen=True, eq=False)
class Subproblem:
    """The points that pass a cut-off with each member on its pieces `lows` to `highs`."""

    crossing: Crossing
    lows: Indices
    highs: Indices
    near: Indices  # pieces near which its lines are tightest
    kept: tuple[LeafSum, ...] = ()  # margins that shut out earlier points, the latest first
    is_capped: bool = False

    @property
    def margins(self) -> list[LeafSum]:
        """Its relaxation. The first margin does most of the work."""
        return [self._cut.margin, *self.kept]

    def propagated(self) -> "Subproblem | None":
        """The part less the pieces that fall short even if the other members are at their best."""
        tables = self.crossing.tables
        best = tables.heights_at(self.highs + 1)
        if (surplus := best.sum() - self.crossing.level) < 0 or (self.lows > self.highs).any():
            return None
        floors = np.minimum(tables.reaching(best - surplus), self.highs)
        return replace(self, lows=np.maximum(self.lows, floors))

    def without(self, point: Ints, reach: Reach) -> list["Subproblem"]:
        """Tighter parts, given a point that meets the margins but does not pass the cut-off."""
        crossing, positions = self.crossing, self.crossing.positions(point)
        shortfall, pieces = crossing.shortfall(positions), crossing.tables.pieces(positions)
        moved = replace(self, near=pieces)
        if shortfall > 4 * moved._cut.error:
            if moved._cut.excess(positions) > shortfall / 2:
                return [replace(moved, kept=tuple(self.margins))]
            if not self.is_capped:
                return [capped] if (capped := moved._capped(reach)) else []
            slopes, intercepts = moved._lines
            gaps = slopes * positions + intercepts - crossing.tables.heights_at(pieces + 1)
            member = int(gaps.argmax())
            low, high, own = int(self.lows[member]), int(self.highs[member]), int(pieces[member])
            if low <= own <= high and low < high:
                # Split where the curve next rises, so that a plateau is not cut again and again.
                tops = crossing.tables.heights[member, 1:]
                rises_at = int(tops.searchsorted(tops[own], "right"))
                own = rises_at - 1 if rises_at <= high else min(own, high - 1)
                halves = moved._between(member, low, own), moved._between(member, own + 1, high)
                return [half for half in halves if half]
            end = crossing.beyond(member, *((low, 1) if own < low else (high + 1, -1)))
            if end.excess(positions) > 0:
                return [replace(moved, kept=(end.margin, *self.kept))]
        # It is within rounding of the cut-off. Points with the same scores round in the same way.
        return [replace(self, kept=(crossing.unlike(point), *self.kept))]

    def _capped(self, reach: Reach) -> "Subproblem | None":
        """The part less the high pieces that a member is proved not to reach, taken alone.

        That takes only small searches, and raises the other members' floors.
        """
        tables, part = self.crossing.tables, replace(self, is_capped=True)
        reached = tables.heights_at(np.maximum(self.near, self._anchor))
        for member in list(range(len(reached))) * _BISECTIONS:
            middles = (reached + tables.heights_at(part.highs + 1)) / 2
            knot = int(tables.reaching(middles)[member]) + 1
            if not part.lows[member] < knot <= part.highs[member]:
                continue
            if (is_reached := reach(self.crossing.beyond(member, knot, 1).margin)) is None:
                break
            if is_reached:
                reached[member] = middles[member]
            elif lower := part._between(member, 0, knot - 1):
                part = lower
            else:
                return None
        return part

    def _between(self, member: int, low: int, high: int) -> "Subproblem | None":
        lows, highs = self.lows.copy(), self.highs.copy()
        lows[member], highs[member] = max(low, lows[member]), high
        return replace(self, lows=lows, highs=highs).propagated()

    @cached_property
    def _anchor(self) -> Indices:
        return self.crossing.tables.on_level(self.crossing.level, self.near, self.lows, self.highs)

    @cached_property
    def _lines(self) -> tuple[Floats, Floats]:
        """Slopes and intercepts. Each line touches its curve's concave envelope at the anchor."""
        tables, lines = self.crossing.tables, []
        for member, (low, high) in enumerate(zip(self.lows, self.highs, strict=True)):
            starts, tops = (
                tables.knots[member, low : high + 1],
                tables.heights[member, low + 1 : high + 2],
            )
            slope = _envelope_slope(starts, tops, int(self._anchor[member] - low))
            lines.append((slope, (tops - slope * starts).max()))  # The slope is never negative.
        slopes, intercepts = np.transpose(lines)
        return slopes, intercepts

    @cached_property
    def _cut(self) -> Cut:
        slopes, intercepts = self._lines
        return Cut(self.crossing, slopes, float(intercepts.sum()) - self.crossing.level)


def margins_of(parts: Sequence[Subproblem]) -> list[LeafSum]:
    """The relaxation of several parts at once. Each one's first margin comes first."""
    return [part.margins[0] for part in parts] + [own for part in parts for own in part.kept]


def _envelope_slope(xs: Floats, ys: Floats, at: int) -> float:
    """The slope of the upper hull of some points that never fall, near the one numbered `at`."""
    if len(xs) == 1:
        return 0.0
    chosen = np.unique((at + _OFFSETS).clip(0, len(xs) - 1))
    xs, ys, split = xs[chosen], ys[chosen], min(int(chosen.searchsorted(at)) + 1, len(chosen) - 1)
    left = split - 1
    for _ in range(_MOST_PIVOTS):  # Each end of a chord in turn moves to where it is highest.
        right = split + int(((ys[split:] - ys[left]) / (xs[split:] - xs[left])).argmax())
        slopes = (ys[right] - ys[:split]) / (xs[right] - xs[:split])
        if slopes[left] == slopes.min():
            break
        left = int(slopes.argmin())
    return float(slopes.min())
