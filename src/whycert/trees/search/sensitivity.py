"""How much of a point's margin rests on each feature. It orders questions, and proves nothing.

Imagine that each split on the way is free with some chance, and then goes to the side that is worse
for the label. A feature's stake is how fast the expected margin falls as its own chance rises.
"""

import numpy as np

from whycert.compiler import inlined, kernel
from whycert.trees.kernels.boxes import goes_left
from whycert.trees.model.arrays import LEAF, Floats, Ints, Records, Trees

_CHANCE = 1 / 3
_MOST_DETOURS = 2  # from the point's own path. Nodes beyond that are many, and count for little.

# A split's child on the point's side is visited at `own`, and its other child, if at all, next.
_VISIT = np.dtype(
    [("margin", "f8"), ("reach", "f8"), ("node", "i4"), ("detours", "i4"), ("own", "i8")]
)


def sensitivities(trees: Trees, point: Ints, label: int) -> Floats:
    """Each feature's stake."""
    stakes = np.zeros(len(point))
    room = min(len(trees.nodes), (trees.depth + 1) ** (_MOST_DETOURS + 1))
    _add_stakes(trees, point, label, np.empty(room, _VISIT), stakes)
    return stakes


@inlined
def _list_visits(trees: Trees, root: int, point: Ints, visits: Records) -> int:
    """List a tree's nodes near the point's path, parents first. Return their number."""
    visits[0].node, visits[0].detours, visits[0].reach = root, 0, 1.0
    at, count = 0, 1
    while at < count:
        visit, at = visits[at], at + 1
        node = trees.nodes[visit.node]
        if node.feature != LEAF:
            left, visit.own = goes_left(trees, node, point[node.feature]), count
            for detour in range(1 + (visit.detours < _MOST_DETOURS)):
                child, count = visits[count], count + 1
                child.node = node.left if left != detour else node.right
                child.detours, child.reach = visit.detours + detour, 0.0
    return count


@inlined
def _loss(visits: Records, at: int) -> float:
    """What the label stands to lose at a split."""
    own = visits[at].own
    if visits[at].detours == _MOST_DETOURS:
        return 0.0
    return max(0.0, visits[own].margin - visits[own + 1].margin)


@kernel
def _add_stakes(trees: Trees, point: Ints, label: int, visits: Records, stakes: Floats) -> None:
    for root in trees.roots:
        count = _list_visits(trees, root, point, visits)
        for at in range(count - 1, -1, -1):
            visit, node = visits[at], trees.nodes[visits[at].node]
            if node.feature == LEAF:
                visit.margin = 0.0
                for score in trees.scores[node.leaf]:
                    visit.margin += trees.scores[node.leaf, label] - score
            else:
                visit.margin = visits[visit.own].margin - _CHANCE * _loss(visits, at)
        for at in range(count):
            visit, feature = visits[at], trees.nodes[visits[at].node].feature
            if feature != LEAF:
                loss = _loss(visits, at)
                stakes[feature] += visit.reach * loss
                visits[visit.own].reach = visit.reach * (1 - _CHANCE * (loss > 0))
                if loss > 0:
                    visits[visit.own + 1].reach = visit.reach * _CHANCE
