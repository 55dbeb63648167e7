"""The plain search's branching rule.

Invariant: the chosen split is one of the subforest's, so both of its sides hold points of the box.
Beyond that, the choice affects only the speed.
"""

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.status import WORK
from whycert.trees.kernels.subforests import right_child
from whycert.trees.model.arrays import LEAF
from whycert.trees.search.feasibility import tuning
from whycert.trees.search.feasibility.propagation import Stack


@inlined
def _weight(stack: Stack, at: int, start: int) -> float:
    """The spread of a split's leaves, discounted for its depth and for its margin's slack."""
    node = stack.nodes[at]
    return stack.discounts[at - start] * (node.best - node.worst)  # type: ignore[no-any-return]


@subroutine
def _heaviest_feature(stack: Stack, level: int) -> int:
    """The feature whose splits weigh most in all. Also writes each node's discount."""
    nodes, discounts, weights = stack.nodes, stack.discounts, stack.weights
    start = stack.starts[level, 0]
    for feature in range(len(weights)):
        weights[feature] = 0.0
    for margin in range(stack.slack.shape[1]):
        next_root = stack.starts[level, margin]
        for at in range(next_root, stack.starts[level, margin + 1]):
            if at == next_root:
                discounts[at - start] = 1.0 / (1 + stack.slack[level, margin])
                next_root += nodes[at].size
            if nodes[at].feature != LEAF:
                weights[nodes[at].feature] += _weight(stack, at, start)
                inherited = discounts[at - start] * tuning.DEPTH_DISCOUNT
                discounts[at + 1 - start] = discounts[right_child(nodes, at) - start] = inherited
    heaviest = 0
    for feature in range(len(weights)):
        if weights[feature] > weights[heaviest]:
            heaviest = feature
    return heaviest


@subroutine
def choose_split(stack: Stack, level: int) -> tuple[int, bool]:
    """The heaviest feature's split nearest to its weighted mean cut, and whether to go left first.

    The first side is the one on which that feature's splits have the better leaves.
    """
    nodes = stack.nodes
    start, end = stack.starts[level, 0], stack.starts[level, stack.slack.shape[1]]
    feature = _heaviest_feature(stack, level)
    stack.state[WORK] += end - start
    mean = 0.0
    for at in range(start, end):
        if nodes[at].feature == feature:
            mean += _weight(stack, at, start) * nodes[at].cut
    mean /= stack.weights[feature]
    chosen, nearest, left_lead = start, 1e300, 0.0
    for at in range(start, end):
        if nodes[at].feature == feature:
            left, right = nodes[at + 1], nodes[right_child(nodes, at)]
            lead = left.best + left.worst - right.best - right.worst
            left_lead += stack.discounts[at - start] * lead
            distance = abs(nodes[at].cut - mean)
            if distance < nearest:
                chosen, nearest = at, distance
    return chosen, left_lead > 0
