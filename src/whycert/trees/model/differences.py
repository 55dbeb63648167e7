"""The difference of two forests on one grid, as a forest in which what they share cancels.

Each tree is walked together with the other forest's tree of the same number. A leaf of the result
stands for one leaf of each, so that its value is their difference. Equal subtrees give a single 0.

Where the two walks part, the result is the product of two subtrees. If that is too large, one of
the second subtree's leaves is a *pivot*, and two trees carry `pivot - first` and `second - pivot`.
That takes less room and has the same sum, but bounds it less tightly.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError
from whycert.trees.model.arrays import LEAF, NODE, Floats, Ints, Mask, Records
from whycert.trees.model.assembly import NO_CHILD
from whycert.trees.model.forest import Arithmetic, Forest
from whycert.trees.model.operations import bottom_up, concatenate

MOST_NODES = 10_000_000
# Each try gives the most leaves of one product, and the most nodes in all. Larger products slow the
# search by more than their tighter bound gains.
_TRIES = ((16, 500_000), (0, MOST_NODES))
_NO_PARTNER = -1

Positions = NDArray[np.intp]
# The new nodes of one depth: each one's tree, its node on each side, whether it is a split, and
# which of the two walks step there.
_Level = tuple[Positions, Positions, Positions, Mask, tuple[Mask, Mask]]


@dataclass(frozen=True, eq=False)
class Difference:
    """Trees whose leaves each add one leaf of two forests, and take away another.

    Those are numbered through the first forest, then the second, and then one that scores 0.
    """

    forest: Forest  # whose own scores are 0
    added: Ints
    taken: Ints

    def of(self, first: Floats, second: Floats) -> Floats:
        """Values by leaf whose sum at any point is the second forest's less the first's."""
        values = np.concatenate([first, second, np.zeros_like(first[:1])])
        return np.asarray(values[self.added] - values[self.taken])


def difference(first: Forest, second: Forest, *, cancel: bool) -> Difference:
    """Subtract the first forest from the second.

    With `cancel`, the result is only for values that are equal wherever the leaves' scores are.
    """
    pairs = _Pairs(first, second, cancel)
    for most_leaves, most_nodes in _TRIES:
        if (found := pairs.walk(most_leaves, most_nodes)) is not None:
            return found
    raise ModelError(
        f"The difference that this check needs has over {MOST_NODES:,} nodes, which is the limit. "
        "Check fewer features at once, or a smaller model."
    )


class _Pairs:
    """Two forests' nodes end to end, then a leaf of 0, and what is known of each subtree."""

    def __init__(self, first: Forest, second: Forest, cancel: bool) -> None:
        lone = np.array([(LEAF, 0, False, False, NO_CHILD, NO_CHILD, 0)], NODE)
        start = np.zeros(1, np.int32)
        zero = Forest(first.grid, lone, start, start, start[:0], np.zeros((1, 1)), first.arithmetic)
        # One number for each leaf, to choose typical pivots by.
        values = [f.scores @ np.arange(1, 1 + f.scores.shape[1]) for f in (first, second, zero)]
        self.both = both = concatenate([first, second, zero], np.concatenate(values)[:, None], [0])
        self.nodes, self.zero = both.nodes, len(both.nodes) - 1
        self.is_leaf, self.tests = both.nodes["feature"] == LEAF, _tests(both)
        count = len(first.roots)
        self.roots = np.full((2, max(count, len(second.roots))), self.zero, np.intp)
        self.roots[0, :count], self.roots[1, : len(second.roots)] = np.split(
            both.roots[:-1], [count]
        )

        self.partners = np.full(len(both.nodes), _NO_PARTNER, np.intp)
        self.equal = np.zeros(len(both.nodes), bool)  # the subtree, to its partner's
        if first.scores.shape[1] == second.scores.shape[1]:
            self._match(first, second)
        self.equal &= cancel
        self.leaves, self.pivots = np.ones(len(both.nodes)), np.arange(len(both.nodes))
        own = both.scores[both.nodes["leaf"], 0]
        means = own.copy()
        for splits, left, right in bottom_up(both):
            self.equal[splits] &= self.equal[left] & self.equal[right]
            self.leaves[splits] = self.leaves[left] + self.leaves[right]
            means[splits] = mean = (means[left] + means[right]) / 2
            one, other = self.pivots[left], self.pivots[right]
            self.pivots[splits] = np.where(
                abs(own[one] - mean) < abs(own[other] - mean), one, other
            )

    def _match(self, first: Forest, second: Forest) -> None:
        """Give partners to the nodes of trees with the same shape, and compare those nodes."""
        count = min(len(first.roots), len(second.roots))
        sizes, others = (np.diff(f.roots, append=len(f.nodes))[:count] for f in (first, second))
        trees = np.arange(count).repeat(sizes)
        own = np.flatnonzero((sizes == others)[trees])
        trees = trees[own]
        shifts = (self.roots[1] - self.roots[0])[trees]
        alike = np.ones(len(own), bool)
        for side in (self.nodes["left"], self.nodes["right"]):
            alike &= side[own] + shifts * ~self.is_leaf[own] == side[own + shifts]
        kept = np.bincount(trees[~alike], minlength=count)[trees] == 0
        own, partners = own[kept], (own + shifts)[kept]
        self.partners[own], self.equal[own] = partners, self.tests[own] == self.tests[partners]
        ends = own[self.is_leaf[own]]
        leaves, other_leaves = self.nodes["leaf"][ends], self.nodes["leaf"][self.partners[ends]]
        same = first.scores[leaves] == second.scores[other_leaves - len(first.scores)]
        self.equal[ends] = same.all(axis=1)

    def walk(self, most_leaves: int, most_nodes: int) -> Difference | None:
        """The difference, a depth at a time, unless it gets too large."""
        count, depths, is_leaf = self.roots.shape[1], self.both.depths, self.is_leaf
        # Tree 2t has the products and the `pivot - first` parts, and tree 2t + 1 the others.
        (first, second), trees = self.roots.repeat(2, axis=1), np.arange(2 * count)
        parted, levels, size = np.zeros(2 * count, bool), list[_Level](), 0
        while len(trees):
            if (size := size + len(trees)) > most_nodes:
                return None
            together, is_extra = self.partners[first] == second, trees % 2 == 1
            parts = ~parted & ~together & (depths[first] == depths[second])
            parts |= ~parted & ~together & (is_leaf[first] | is_leaf[second])
            # Nothing cancels in the product of two unrelated trees.
            limit = most_leaves if levels else 0
            large = parts & ~is_leaf[first] & ~is_leaf[second]
            large &= self.leaves[first] * self.leaves[second] > limit
            cancels = together & self.equal[first]
            cancels |= is_extra & ((parts & ~large) | (together & is_leaf[first]))
            pivots, parted = self.pivots[second], parted | parts
            first = np.where(cancels, self.zero, np.where(large & is_extra, pivots, first))
            second = np.where(cancels, self.zero, np.where(large & ~is_extra, pivots, second))

            splits = ~(is_leaf[first] & is_leaf[second])
            levels.append((trees, first, second, splits, moves := self._movers(first, second)))
            first, second = (
                self._children(nodes[splits], moved[splits])
                for nodes, moved in zip((first, second), moves, strict=True)
            )
            trees, parted = trees[splits].repeat(2), parted[splits].repeat(2)
        return self._assembled(levels)

    def _movers(self, first: Positions, second: Positions) -> tuple[Mask, Mask]:
        """Which walks take a step: both at equal splits, and otherwise the one that is behind."""
        is_leaf, depths = self.is_leaf, self.both.depths
        is_behind = ~is_leaf[second] & (is_leaf[first] | (depths[second] < depths[first]))
        alike = self.tests[first] == self.tests[second]
        return alike | ~is_behind, alike | is_behind

    def _children(self, nodes: Positions, moved: Mask) -> Positions:
        sides = [np.where(moved, self.nodes[side][nodes], nodes) for side in ("left", "right")]
        return np.column_stack(sides).ravel()

    def _assembled(self, levels: list[_Level]) -> Difference:
        """Lay the levels out tree by tree, and leave out the trees that are 0 throughout."""
        trees, first, second, splits, first_moves = (
            np.concatenate(own) for own in zip(*((*rest, m[0]) for *rest, m in levels), strict=True)
        )
        depths = np.arange(len(levels), dtype=np.int32).repeat([len(own[0]) for own in levels])
        count = len(levels[0][0])
        lefts = count + 2 * (splits.cumsum() - 1)  # Children come in the order of their parents.
        matters = np.bincount(trees[~splits & (first != second)], minlength=count) > 0
        matters[0] |= not matters.any()
        order = np.flatnonzero(matters[trees])
        order = order[np.argsort(trees[order].astype(np.min_scalar_type(count)), kind="stable")]
        places = np.empty(len(trees), np.int32)
        places[order] = np.arange(len(order))
        nodes, splits = self.nodes.take(np.where(first_moves, first, second)[order]), splits[order]
        nodes["left"][splits] = places[lefts[order[splits]]]
        nodes["right"][splits] = nodes["left"][splits] + 1
        nodes["leaf"][~splits] = np.arange(len(leaves := order[~splits]))
        forest = replace(
            self.both,
            nodes=nodes,
            roots=places[:count][matters],
            depths=depths[order],
            scores=np.zeros((len(leaves), 1)),
            arithmetic=Arithmetic((0.0,)),
        )
        return Difference(forest, *(self.nodes["leaf"][own[leaves]] for own in (second, first)))


def _tests(forest: Forest) -> NDArray[np.int64]:
    """A number for each node, which two splits share exactly when they send all points alike."""
    nodes: Records = forest.nodes
    features, cuts, starts = nodes["feature"], nodes["cut"].astype(np.int64), forest.grid.set_starts
    for at in forest.grid.by_sets:
        own = np.flatnonzero(features == at)
        distinct, chosen = np.unique(cuts[own], return_inverse=True)
        words = forest.left_sets[distinct[:, None] + np.arange(starts[at + 1] - starts[at])]
        cuts[own] = np.unique(words, axis=0, return_inverse=True)[1].ravel()[chosen]
    tests = (features.astype(np.int64) << 33) + 2 * (cuts + 1) + nodes["missing_left"]
    return np.where(features == LEAF, LEAF, tests)
