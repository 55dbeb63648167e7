"""Checks a proof, one step at a time. Every bound is a sum of integers that cannot overflow.

A *solution* is a row that the statement says does not exist. Invariant: each solution takes only
the options, and reaches only the leaves, of some open box. The proof is whole when none is left.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from whycert.checker.ranges import Floats, Longs, Mask, is_first, limit, minima, require
from whycert.checker.statement import COST_LIMIT, MOST_TERMS, MOST_TESTS, Model, Statement

COARSE = 22  # A cost loses so many bits before it is multiplied.
# These keep every sum below 2**63, for up to MOST_TERMS trees and features. A goal's largest
# margins come to under 2**26 units a tree.
MOST_WEIGHT, MOST_PRICE, MOST_MULTIPLIER = 1 << 12, 1 << 28, 1 << 43
MOST_HELD = 20_000_000  # options, leaves and ranges in the open boxes
MOST_WORK = 3_000_000_000  # those of every box that is looked at, and _BOX_WORK for each
_BOX_WORK = 3_000


class ProofStep(NamedTuple):
    """A Lagrangian bound on the next box, and where to cut what that leaves.

    The multipliers are a step function of `tree * len(box.options) + option`: each holds from its
    key up to the next. Here, and in `cut`, an option is counted by its place in the box.
    """

    weights: Longs  # by goal
    prices: Longs  # by limit on cost
    keys: Longs
    multipliers: Longs
    cut: int  # This option's feature is cut just below it.
    upper_first: bool


class Box(NamedTuple):
    """Some options and leaves. A range's leaf, start and stop are places in these two lists."""

    options: Longs
    leaves: Longs
    ranges: Longs  # the rows (leaf, start, stop, pair), as in `Model.reached`
    needs: tuple[int, ...]  # by goal: the least sum of margins that a solution can have

    def paid(self, values: Longs, starts: Longs, stops: Longs) -> Longs:
        """For each leaf, the sum over its features of the least value in their ranges."""
        firsts, paid = is_first(self.ranges[3]).nonzero()[0], np.zeros_like(self.leaves)
        least = np.minimum.reduceat(minima(values, starts, stops), firsts)
        np.add.at(paid, self.ranges[0, firsts], least)
        return paid

    def with_leaves(self, kept: Mask) -> "Box":
        """The box with only some of its leaves."""
        ranges = self.ranges.compress(kept[self.ranges[0]], axis=1)
        ranges[0] = (kept.cumsum() - 1)[ranges[0]]
        return self._replace(leaves=self.leaves[kept], ranges=ranges)

    def size(self) -> int:
        """A measure of the memory and time that it takes."""
        return len(self.options) + len(self.leaves) + len(self.ranges[0]) + _BOX_WORK


class Refutation:
    """The open boxes of one statement. `box` is the next one, and None once the proof is whole."""

    def __init__(self, statement: Statement, models: Sequence[Model]) -> None:
        self.statement, self.depth, self.work, self._models = statement, 0, 0, models
        self._scores: list[Floats] = []  # by goal, and then by leaf
        self._leaf_starts, self._tree_starts, self._rounding = [0], [0], []  # by goal
        trees, margins, needs, ranges, size = [], [], [], [], 0
        features = len(statement.starts)
        for goal, (at, *labels) in enumerate(statement.goals.tolist()):
            own_trees, scores, own = statement.reached(goal, models[at])
            first = is_first(own_trees)
            units, need, rounding = models[at].margins(np.array(labels), scores, first.nonzero()[0])
            ranges.append(own + np.array([[self._leaf_starts[-1]], [0], [0], [size]]))
            limit(size := size + own.shape[1] + len(units), 3 * MOST_TESTS, "ranges")
            parts = len(models[at].features) + len(models[at].cuts) + len(statement.features)
            self._spend(parts // 4 + 4 * own.shape[1] + 40 * features)
            trees.append(self._tree_starts[-1] + first.cumsum() - 1)
            margins.append(units)
            needs.append(need)
            self._scores.append(scores)
            self._rounding.append(rounding)
            self._leaf_starts.append(self._leaf_starts[-1] + len(units))
            self._tree_starts.append(int(trees[-1][-1]) + 1)
        limit(self._tree_starts[-1] + features, MOST_TERMS, "trees and features")
        self.trees, self.margins = np.concatenate(trees), np.concatenate(margins)  # by leaf
        self.goals = np.arange(len(needs)).repeat(np.diff(self._tree_starts))  # by tree
        options, leaves = np.arange(len(statement.features)), np.arange(len(self.trees))
        root = Box(options, leaves, np.hstack(ranges), tuple(needs))
        # Each is a box, the options that it keeps, its depth, and the size of it and its ancestors.
        self._open = [(root, options >= 0, 0, root.size())]
        self._advance()

    def apply(self, step: ProofStep) -> None:
        """Close the next box by the step's bound, or else narrow it and cut it in two.

        A solution's option for a feature lies in its leaf's ranges, in each tree. So its options
        gain at least the multipliers that its leaves pay, and it has cost and margin to spare.
        Adding those inequalities, and taking each tree's and feature's best, bounds it above.
        """
        require(self.box is not None, "it goes on after its last box")
        box, keys, multipliers = cast(Box, self.box), step.keys, step.multipliers
        width, trees = len(box.options), self.trees[box.leaves]
        features = self.statement.features[box.options]
        limit(len(keys), 4 * box.size(), "multipliers for one box")
        for values, count, most in (
            (step.weights, len(box.needs), MOST_WEIGHT),
            (step.prices, len(self.statement.costs), MOST_PRICE),
            (multipliers, len(keys) - 1, MOST_MULTIPLIER),
        ):
            fits = values.shape == (count,) and ((values >= 0) & (values <= most)).all()
            require(fits, "a multiplier is missing or out of range")
        require(keys[0] == 0 and keys[-1] == len(self.goals) * width, "a step is for another box")
        require((keys[1:] > keys[:-1]) & (0 <= step.cut < width), "a step is out of order")
        starts = keys[:-1] % width
        stops = starts + (keys[1:] - keys[:-1])
        require((stops <= width) | (multipliers == 0), "a multiplier spans two trees")

        changes = np.zeros(width + 1, np.int64)
        np.add.at(changes, starts, multipliers)
        np.subtract.at(changes, np.minimum(stops, width), multipliers)
        costs = self.statement.costs[:, box.options] >> COARSE
        gains = changes.cumsum()[:-1] - step.prices @ costs
        offsets = trees[box.ranges[0]] * width
        first_pieces = keys.searchsorted(offsets + box.ranges[1], "right") - 1
        paid = box.paid(multipliers, first_pieces, keys.searchsorted(offsets + box.ranges[2]))
        reduced = step.weights[self.goals[trees]] * self.margins[box.leaves] - paid
        tops = np.maximum.reduceat(gains, is_first(features).nonzero()[0])
        bests = np.maximum.reduceat(reduced, is_first(trees).nonzero()[0])
        slack = sum(tops.tolist()) + sum(bests.tolist())
        slack += sum(step.prices.tolist()) * (COST_LIMIT >> COARSE)
        slack -= sum(w * need for w, need in zip(step.weights.tolist(), box.needs, strict=True))

        if slack >= 0:  # No solution takes a leaf or an option that loses more than the slack.
            slack = min(slack, 1 << 62)
            box = box.with_leaves(bests[trees] - reduced <= slack)
            kept, own = tops[features] - gains <= slack, features == features[step.cut]
            upper = np.arange(width) >= step.cut
            limit(held := self._held + box.size(), MOST_HELD, "entries in its open boxes")
            for half in (upper != step.upper_first, upper == step.upper_first):
                self._open.append((box, kept & (half | ~own), self.depth + 1, held))
        self._advance()

    def _advance(self) -> None:
        self.box: Box | None = None
        while self._open and self.box is None:
            box, kept, self.depth, self._held = self._open.pop()
            self._spend(box.size() * (1 + len(self.statement.costs)) + _BOX_WORK * len(box.needs))
            self.box = self._narrowed(box, kept)

    def _spend(self, work: int) -> None:
        self.work += work
        limit(self.work, MOST_WORK, "units of work")

    def _narrowed(self, box: Box, kept: Mask) -> Box | None:
        """The box with only some options, less what the limits rule out; or None if empty."""
        statement, features = self.statement, self.statement.features[box.options]
        firsts = is_first(features).nonzero()[0]
        self._keep_orders(box.options, features, kept)
        if not np.logical_or.reduceat(kept, firsts).all():
            return None
        # An option's extra cost, above its feature's cheapest, must fit in the headroom.
        costs = statement.costs[:, box.options]
        least = np.minimum.reduceat(np.where(kept, costs, 2 * COST_LIMIT), firsts, axis=1)
        extras, headrooms = costs - least[:, features], COST_LIMIT - least.sum(axis=1)
        kept = kept & (extras <= headrooms[:, None]).all(axis=0)
        sizes = np.bincount(features[kept], minlength=len(firsts))
        if not sizes.all():
            return None

        # A leaf goes if a pair holds no option. A pair that holds all of its feature's can go.
        ranges, first = box.ranges.copy(), is_first(box.ranges[3])
        ranges[1:3] = np.append(0, kept.cumsum())[ranges[1:3]]
        lengths, pairs = ranges[2] - ranges[1], first.nonzero()[0]
        held, reached = np.add.reduceat(lengths, pairs), np.ones(len(box.leaves), bool)
        reached[ranges[0, pairs[held == 0]]] = False
        # An empty range may start past its feature, but then its pair is empty, or starts earlier.
        binds = held < sizes[features.take(box.ranges[1, pairs], mode="clip")]
        wanted = (lengths > 0) & binds[first.cumsum() - 1] & reached[ranges[0]]
        box = box._replace(options=box.options[kept], ranges=ranges.compress(wanted, axis=1))
        for extra, headroom in zip(extras[:, kept], headrooms.tolist(), strict=True):
            reached &= box.paid(extra, box.ranges[1], box.ranges[2]) <= headroom
        return self._within_reach(box.with_leaves(reached))

    def _keep_orders(self, options: Longs, features: Longs, kept: Mask) -> None:
        """Drop options that break an order whatever the other feature takes. NaN breaks none."""
        for _ in self.statement.orders:
            self._spend(len(self.statement.orders) * (len(options) + _BOX_WORK // 10))
            lows, highs = self.statement.lows[options], self.statement.highs[options]
            count = kept.sum()
            for first, second in self.statement.orders:
                lesser, greater = features == first, features == second
                kept &= ~(greater & (highs < lows[lesser & kept].min(initial=np.inf)))
                kept &= ~(lesser & (lows > highs[greater & kept].max(initial=-np.inf)))
            if kept.sum() == count:
                break

    def _within_reach(self, box: Box) -> Box | None:
        """The box, unless a tree has no leaf, or a goal fails even with each tree's best one."""
        trees, margins = self.trees[box.leaves], self.margins[box.leaves]
        firsts = is_first(trees).nonzero()[0]
        if len(firsts) < len(self.goals):
            return None
        bests, needs = np.maximum.reduceat(margins, firsts), []
        losses, ends = bests[trees] - margins, box.leaves.searchsorted(self._leaf_starts)
        for goal, (at, *labels) in enumerate(self.statement.goals.tolist()):
            own, leaves = slice(*self._tree_starts[goal : goal + 2]), slice(*ends[goal : goal + 2])
            most = int(bests[own].sum())
            if (slack := most - box.needs[goal]) < 0:
                return None
            if slack <= self._rounding[goal]:  # Rounding decides, so add as the library does.
                scores = self._scores[goal][box.leaves[leaves] - self._leaf_starts[goal]]
                if not self._models[at].may_win(np.array(labels), scores, firsts[own] - ends[goal]):
                    return None
            # Every sum falls short of the best by a multiple of the losses' common divisor.
            divisor = int(np.gcd.reduce(losses[leaves]))
            needs.append(most - slack + slack % (divisor or 1))
        return box._replace(needs=tuple(needs))
