"""What a proof is about: some models, the rows in question, and a goal that none of them meets."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from whycert.checker.ranges import Floats, Longs, Mask, complement, is_first, limit, require

COST_LIMIT = 1 << 44  # Costs are whole shares of this.
MOST_TESTS = 5_000_000  # on the paths to all the leaves that a statement's rows reach
MOST_DEPTH, MOST_PARTS, MOST_TERMS = 1_000, 10_000_000, 1 << 17  # the last: trees and features


@dataclass(frozen=True, eq=False)
class Model:
    """Trees, end to end, and the arithmetic with which their library compares two labels.

    A feature's cell 0 is the missing value. Its cell k + 1 holds the values up to its k-th cut and
    above the one before. Cells are numbered on through all the features. A category is its code.

    A label's total is its `base` plus one score from each tree, added in order and then divided by
    `divisor`, all in the precision of `scores`. A label can beat a later one only if its total is
    at most `tolerance` behind, and an earlier one only if its total is greater.
    """

    cuts: Floats
    cut_starts: Longs  # by feature, and then the number of cuts
    roots: Longs
    features: Longs  # by node: the one that it splits on, or -1 for a leaf
    children: Longs  # by split: the left and the right
    lefts: Longs  # the rows (split's node, start, stop): ranges of cells that go left
    scores: Floats  # by leaf and label, in float32 or float64
    base: Floats
    divisor: Floats
    tolerance: Floats

    def __post_init__(self) -> None:
        splits, nodes = np.flatnonzero(self.features >= 0), len(self.features)
        limit(nodes + self.lefts.size // 3 + len(self.cuts), MOST_PARTS, "nodes, ranges and cuts")
        each_once = np.sort(np.append(self.roots, self.children))
        trees = self.roots.searchsorted(np.column_stack([splits, self.children]), "right")
        require(np.array_equal(each_once, np.arange(nodes)), "the nodes do not form trees")
        require(self.children > splits[:, None], "a node comes before its parent")
        require(np.diff(self.roots) > 0, "the trees are out of order")
        require(trees == trees[:, :1], "the trees overlap")
        require(self.scores.shape == (nodes - len(splits), len(self.base)), "scores are missing")
        require(self.scores.dtype == self.base.dtype, "the precisions differ")
        require(np.isfinite(np.append(self.scores, self.base)), "a score is not finite")
        require(self.divisor.item() > 0 <= self.tolerance.item(), "the arithmetic is impossible")
        require(self.cut_starts[1:] >= self.cut_starts[:-1], "the features are out of order")
        require(self.cut_starts[[0, -1]] == [0, len(self.cuts)], "cuts are missing")
        require(~np.isnan(self.cuts), "a cut is no number")
        require(self.keys[1:] > self.keys[:-1], "the cuts are out of order")

    @cached_property
    def keys(self) -> NDArray[np.complex128]:
        """The cuts of all the features, as one sorted list."""
        counts = np.diff(self.cut_starts)
        return _keys(np.arange(len(counts)).repeat(counts), self.cuts)

    @cached_property
    def cell_starts(self) -> Longs:
        """Each feature's first cell, and then the number of cells."""
        return self.cut_starts + 2 * np.arange(len(self.cut_starts))

    @cached_property
    def links(self) -> tuple[Longs, Longs, Longs]:
        """By node: its place among the splits or leaves, and its parent. Then the barred cells.

        Those have the rows (node, start, stop): the cells that its parent sends the other way.
        """
        is_split = self.features >= 0
        places = np.where(is_split, is_split.cumsum(), (~is_split).cumsum()) - 1
        splits, parents = np.flatnonzero(is_split), np.full(len(is_split), -1)
        parents[self.children] = splits[:, None]

        def spans(ranges: Longs) -> tuple[Longs, Longs]:
            features = self.features[ranges[0]]
            return self.cell_starts[features], self.cell_starts[features + 1]

        (nodes, starts, stops), (floors, ceilings) = self.lefts, spans(self.lefts)
        is_inside = (floors <= starts) & (starts <= stops) & (stops <= ceilings)
        require(is_inside & (nodes >= 0) & is_split[nodes], "a split names another's cells")
        empty = self.cell_starts[self.features[splits]]
        lefts = np.hstack([self.lefts, [splits, empty, empty]])
        rights = complement(lefts, *spans(lefts))[:3]
        lefts = complement(rights, *spans(rights))[:3]
        rights[0] = self.children[places[rights[0]], 0]  # These cells do not reach the left child.
        lefts[0] = self.children[places[lefts[0]], 1]
        barred = np.hstack([rights, lefts])
        barred = barred[:, barred[1] < barred[2]]
        return places, parents, barred.take(np.argsort(barred[0], kind="stable"), axis=1)

    @cached_property
    def _barred_starts(self) -> Longs:
        return np.asarray(self.links[2][0].searchsorted(np.arange(len(self.features) + 1)))

    @cached_property
    def first_leaves(self) -> Longs:
        """By tree, the place of its first leaf among all the leaves."""
        return np.asarray(np.flatnonzero(self.features < 0).searchsorted(self.roots))

    @cached_property
    def _scoring(self) -> Mask:
        return np.logical_or.reduceat(self.scores != 0, self.first_leaves)

    def reached(self, statement: "Statement", labels: Longs) -> tuple[Longs, Floats, Longs]:
        """The leaves that the rows may reach, in the trees that score either of two labels.

        Returns each leaf's tree, its two scores, and the rows (leaf, start, stop, pair). A row
        reaches a leaf only if, for each of its pairs, it takes an option in one of those ranges.
        """
        places, parents, spans = self.links
        ranks = statement.cells(self).searchsorted(np.arange(self.cell_starts[-1] + 1))

        def barred(nodes: Longs) -> Longs:
            """The rows (place in `nodes`, start, stop) of the options that cannot go to them."""
            counts = (ends := self._barred_starts[nodes + 1]) - self._barred_starts[nodes]
            limit(int(counts.sum()), MOST_PARTS, "tests on paths")
            at = (ends - counts.cumsum()).repeat(counts) + np.arange(counts.sum())
            own = np.vstack([np.arange(len(nodes)).repeat(counts), ranks[spans[1:].take(at, 1)]])
            return own.compress(own[1] < own[2], axis=1)

        level = self.roots[np.union1d(0, np.nonzero(self._scoring[:, labels])[0])]
        found, sizes = list[Longs](), np.diff(statement.starts)
        while len(level):
            limit(len(found), MOST_DEPTH, "levels in a tree")
            found.append(level[self.features[level] < 0])
            splits = level[self.features[level] >= 0]
            owners, starts, stops = barred(children := self.children[places[splits]].ravel())
            lost = np.bincount(owners, stops - starts, len(children))
            level = children[lost < sizes[self.features[splits]].repeat(2)]
        leaves = np.sort(np.concatenate(found))

        # Go up from each leaf, and collect the options that its path bars.
        owners, level, paths, size = np.arange(len(leaves)), leaves, [], 0
        while len(level):
            paths.append(own := barred(level))
            limit(size := size + own.shape[1], MOST_TESTS, "tests on paths")
            own[0] = owners[own[0]]
            owners, level = owners[parents[level] >= 0], parents[level][parents[level] >= 0]
        ranges = np.hstack(paths)
        features = statement.features[ranges[1]]
        allowed = complement(ranges, statement.starts[features], statement.starts[features + 1])
        trees = self.roots.searchsorted(leaves, "right")
        return trees, self.scores[np.ix_(places[leaves], labels)], allowed

    def extreme_sums(self, base: Floats, scores: Floats, firsts: Longs) -> tuple[Floats, Floats]:
        """The least and greatest sums after each tree. Rounding is monotone, so these bound all."""
        with np.errstate(over="ignore"):
            least, most = (
                np.vstack([base, way.reduceat(scores, firsts)]).cumsum(axis=0, dtype=base.dtype)
                for way in (np.minimum, np.maximum)
            )
        return least.astype(np.float64), most.astype(np.float64)

    def margins(self, labels: Longs, scores: Floats, firsts: Longs) -> tuple[Longs, int, int]:
        """Each leaf's margin in whole units, the sum that the winner needs, and rounding's share.

        Each addition or division errs by at most half an epsilon of its result. Scores are rounded
        in the winner's favour, with a unit to spare unless they are whole. If the errors come to
        less than a unit, one spare unit covers them, and without any the library's sums are exact.
        Then the rule on ties applies as it stands. Otherwise the errors are taken off the need.
        """
        base, precision = self.base[labels], np.finfo(self.base.dtype)
        sizes = np.maximum(*np.abs(self.extreme_sums(base, scores, firsts)))
        adds = np.maximum.reduceat(np.abs(scores), firsts) > 0  # Adding 0 is exact.
        error = float(precision.eps) / 2 * float(sizes[1:][adds].sum() + sizes[-1].sum())
        error += self.divisor.item() * (self.tolerance.item() + float(precision.smallest_normal))
        signed = np.vstack([scores, base]).astype(np.float64) * [1, -1]
        require(error < 1e200, "the sums overflow")
        largest = np.maximum.reduceat(np.abs(signed).max(axis=1), np.append(firsts, len(scores)))
        unit = math.ldexp(1.0, max(math.frexp(largest.sum() / len(firsts))[1] - 24, -100))
        units = np.ceil(signed / unit)
        units = (units + (units * unit != signed)).sum(axis=1).astype(np.int64)
        error *= 1.001  # for its own rounding
        spread = min(math.ceil(error / unit), 1 << 48)
        need = int(labels[0] > labels[1]) if error < unit else -spread
        return units[:-1], need - int(units[-1]), spread + 4 * (len(firsts) + 1)

    def may_win(self, labels: Longs, scores: Floats, firsts: Longs) -> bool:
        """Whether the winner's greatest total, in the library's arithmetic, beats the least."""
        least, most = self.extreme_sums(self.base[labels], scores, firsts)
        totals = np.array([most[-1, 0], least[-1, 1]]) / self.divisor.item()
        ahead, behind = totals.astype(self.base.dtype).tolist()
        if labels[0] > labels[1]:
            return bool(ahead > behind)
        return not behind - ahead > self.tolerance.item()


@dataclass(frozen=True, eq=False)
class Statement:
    """No row that takes one option for each feature, and keeps the limits, meets all the `goals`.

    An option holds a feature's values from a low to a high, within one cell of each model. Both are
    NaN for the missing value. Options are in order of feature and cell. A model ignores the
    features that come after its own.

    A *table* is a list of entries, of which a row must fit one. It fits if it takes an option in
    each of the entry's ranges. The entry's `charge` is added to the loser's total in the table's
    goal, as if by a last tree.
    """

    features: Longs  # by option, as are the next two
    lows: Floats
    highs: Floats
    costs: Longs  # by limit and option: in each line, a row's costs add up to at most COST_LIMIT
    orders: Longs  # pairs of features: the first may not exceed the second
    goals: Longs  # triples (model, winner, loser): in that model, one label beats another
    entries: Longs  # the rows (goal, table), both in ascending order
    charges: Floats  # by entry
    ranges: Longs  # the rows (entry, start, stop), in order of entry and feature

    def __post_init__(self) -> None:
        require(self.features[0] == 0, "a feature has no option")
        require(np.isin(np.diff(self.features), [0, 1]), "the options are out of order")
        require(self.lows.shape == self.highs.shape == self.features.shape, "ends are missing")
        require(self.costs.shape[1:] == self.features.shape, "costs are missing")
        require((self.costs >= 0) & (self.costs <= 2 * COST_LIMIT), "a cost is out of range")
        require(self.orders.shape[1:] == (2,) and self.goals.shape[1:] == (3,), "a shape is wrong")
        require((self.orders >= 0) & (self.orders <= self.features[-1]), "an order is out of range")
        require(len(self.goals) and (self.goals >= 0).all(), "a goal is out of range")
        limit(len(self.costs) + len(self.orders) + len(self.goals), 1000, "limits and goals")
        size = len(self.features) + self.costs.size + self.entries.size + self.ranges.size
        limit(size, MOST_PARTS, "options, costs and entries")
        limit(int(self.features[-1]), MOST_TERMS, "features")
        require(self.entries.shape == (2, *self.charges.shape), "charges are missing")
        require(self.entries[:, 1:] >= self.entries[:, :-1], "the tables are out of order")
        require((self.entries[0] >= 0) & (self.entries[0] < len(self.goals)), "a table has no goal")
        require(is_first(self.entries[0]) <= is_first(self.entries[1]), "a table has two goals")
        owners, starts, stops = self.ranges
        require((owners >= 0) & (owners < len(self.charges)), "a range has no entry")
        require((starts >= 0) & (starts < stops), "an entry's range is empty")
        require(self.features[starts] == self.features[stops - 1], "a range spans two features")
        keys = owners * len(self.starts) + self.features[starts]
        require(keys[1:] > keys[:-1], "the entries' ranges are out of order")

    @cached_property
    def starts(self) -> Longs:
        """Each feature's first option, and then the number of options."""
        return self.features.searchsorted(np.arange(self.features[-1] + 2))

    def reached(self, goal: int, model: Model) -> tuple[Longs, Floats, Longs]:
        """A goal's `Model.reached`, and then its tables as trees whose leaves are their entries."""
        trees, scores, ranges = model.reached(self, self.goals[goal, 1:])
        first, stop = self.entries[0].searchsorted([goal, goal + 1])
        own = self.ranges[:, slice(*self.ranges[0].searchsorted([first, stop]))]
        pairs = ranges.shape[1] + 1 + np.arange(own.shape[1])
        own = np.vstack([own[0] - first + len(trees), own[1:], pairs])
        tables = trees[-1] + is_first(self.entries[1, first:stop]).cumsum()
        charges = np.outer(self.charges[first:stop], [0, 1]).astype(scores.dtype)
        require(charges[:, 1] == self.charges[first:stop], "a charge is in another precision")
        return np.append(trees, tables), np.vstack([scores, charges]), np.hstack([ranges, own])

    def cells(self, model: Model) -> Longs:
        """The model's cell for each option of its features."""
        require(len(self.starts) >= len(model.cut_starts), "the model has other features")
        own = slice(self.starts[len(model.cut_starts) - 1])
        features, ends = self.features[own], np.stack([self.lows[own], self.highs[own]])
        found = 2 * features + 1 + model.keys.searchsorted(_keys(features, ends))
        cells, others = np.where(np.isnan(ends), model.cell_starts[features], found)
        require(cells == others, "an option spans two cells")
        require(np.diff(cells) >= 0, "the options are out of order")
        return np.asarray(cells)


def _keys(features: Longs, values: Floats) -> NDArray[np.complex128]:
    """Keys that sort by feature and then by value, as complex numbers do by their two parts."""
    keys = np.empty(values.shape, np.complex128)
    keys.real, keys.imag = features, values
    return keys
