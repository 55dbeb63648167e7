"""How much of a point's margin rests on each feature. It orders questions, and proves nothing.

Suppose that each split is free with some probability, and then goes to the side that is worse for
the label. A feature's *sensitivity* is the slope at which the expected margin falls as that
probability rises for its own splits. `moved_margins` measures it another way, for printing.
"""

import numpy as np

from whycert.compiler import inlined, kernel
from whycert.trees.kernels.arithmetic import leaf_of
from whycert.trees.kernels.boxes import goes_left
from whycert.trees.model.arrays import LEAF, Floats, Ints, Records, Trees

_FREE_PROBABILITY = 1 / 3  # under a half, so that the point's own path counts most
_MOST_DETOURS = 2  # from the point's own path. Nodes beyond that are many, and count for little.
_NOT_ASKED = -1

# `margin` is expected below the node, and `probability` is that of reaching it. The child on the
# point's side is visited at `children`, and the other child, if at all, just after.
_VISIT = np.dtype(
    [("margin", "f8"), ("probability", "f8"), ("node", "i4"), ("detours", "i4"), ("children", "i8")]
)


def sensitivities(trees: Trees, point: Ints, label: int) -> Floats:
    """Each feature's sensitivity."""
    slopes = np.zeros(len(point))
    room = min(len(trees.nodes), (trees.depth + 1) ** (_MOST_DETOURS + 1))
    _add_slopes(trees, point, label, np.empty(room, _VISIT), slopes)
    return slopes


def moved_margins(
    trees: Trees, point: Ints, label: int, features: list[int], tries: Ints
) -> Floats:
    """For each feature, the sum of the label's margins when it alone takes each of its `tries`.

    `tries` has a line of cells for every feature of the point. Margins are before any link.
    """
    margins, lines = np.zeros(len(features)), np.full(len(point), _NOT_ASKED, np.int32)
    lines[features] = range(len(features))
    shape = len(features), tries.shape[1]
    scratch = np.zeros((*shape, len(trees.base))), np.full(shape, -1, np.int32), trees.base.copy()
    _add_moved_margins(trees, point.copy(), label, lines, tries, *scratch, margins)
    return margins


@kernel
def _add_moved_margins(
    trees: Trees,
    point: Ints,
    label: int,
    lines: Ints,
    tries: Ints,
    shifts: Floats,  # by line, try and label: how far the sum is from the point's own
    left_path_in: Ints,  # by line and try: the root of the last tree in which it did
    sums: Floats,
    margins: Floats,
) -> None:
    """A try changes a tree's leaf only from the split at which it leaves the point's own path."""
    for root in trees.roots:
        own, node = trees.scores[leaf_of(trees, root, point)], trees.nodes[root]
        for each in range(len(sums)):
            sums[each] += own[each]
        while node.feature != LEAF:
            line, cell = lines[node.feature], point[node.feature]
            left = goes_left(trees, node, cell)
            for at in range(tries.shape[1] * (line != _NOT_ASKED)):
                point[node.feature] = tries[node.feature, at]
                turns = goes_left(trees, node, point[node.feature]) != left
                if turns and left_path_in[line, at] != root:
                    left_path_in[line, at] = root
                    leaf = leaf_of(trees, node.right if left else node.left, point)
                    for each in range(len(sums)):
                        shifts[line, at, each] += trees.scores[leaf, each] - own[each]
            point[node.feature] = cell
            node = trees.nodes[node.left if left else node.right]
    for line in range(len(margins)):
        for at in range(tries.shape[1]):
            rival = -np.inf
            for each in range(len(sums)):
                if each != label:
                    rival = max(rival, sums[each] + shifts[line, at, each])
            margins[line] += sums[label] + shifts[line, at, label] - rival


@inlined
def _list_visits(trees: Trees, root: int, point: Ints, visits: Records) -> int:
    """List a tree's nodes near the point's path, parents first. Return their number."""
    visits[0].node, visits[0].detours, visits[0].probability = root, 0, 1.0
    at, count = 0, 1
    while at < count:
        visit, at = visits[at], at + 1
        node = trees.nodes[visit.node]
        if node.feature != LEAF:
            left, visit.children = goes_left(trees, node, point[node.feature]), count
            for detour in range(1 + (visit.detours < _MOST_DETOURS)):
                child, count = visits[count], count + 1
                child.node = node.left if left != detour else node.right
                child.detours, child.probability = visit.detours + detour, 0.0
    return count


@inlined
def _loss(visits: Records, at: int) -> float:
    """How much lower the expected margin is on a split's other side, if it is lower."""
    children = visits[at].children
    if visits[at].detours == _MOST_DETOURS:
        return 0.0
    return max(0.0, visits[children].margin - visits[children + 1].margin)


@kernel
def _add_slopes(trees: Trees, point: Ints, label: int, visits: Records, slopes: Floats) -> None:
    for root in trees.roots:
        count = _list_visits(trees, root, point, visits)
        for at in range(count - 1, -1, -1):
            visit, node = visits[at], trees.nodes[visits[at].node]
            if node.feature == LEAF:
                visit.margin = 0.0
                for score in trees.scores[node.leaf]:
                    visit.margin += trees.scores[node.leaf, label] - score
            else:
                visit.margin = visits[visit.children].margin - _FREE_PROBABILITY * _loss(visits, at)
        for at in range(count):
            visit, feature = visits[at], trees.nodes[visits[at].node].feature
            if feature != LEAF:
                loss = _loss(visits, at)
                slopes[feature] += visit.probability * loss
                visits[visit.children].probability = visit.probability * (
                    1 - _FREE_PROBABILITY * (loss > 0)
                )
                if loss > 0:
                    visits[visit.children + 1].probability = visit.probability * _FREE_PROBABILITY
