"""Where to cut a box in two. These choices affect speed, never the answer."""

from whycert.compiler import inlined, subroutine
from whycert.trees.kernels.status import WORK
from whycert.trees.model.arrays import LEAF
from whycert.trees.search.feasibility.propagation import Stack, right_child

_FADE = 0.5  # how much of a split's reach each child inherits


@inlined
def _weight(stack: Stack, at: int, start: int) -> float:
    node = stack.nodes[at]
    return stack.reach[at - start] * (node.best - node.worst)  # type: ignore[no-any-return]


@subroutine
def _heaviest_feature(stack: Stack, level: int) -> int:
    """The feature with the most at stake near the roots. Tight margins count for more."""
    nodes, reach, weights = stack.nodes, stack.reach, stack.weights
    start = stack.starts[level, 0]
    for feature in range(len(weights)):
        weights[feature] = 0.0
    for margin in range(stack.slack.shape[1]):
        next_root = stack.starts[level, margin]
        for at in range(next_root, stack.starts[level, margin + 1]):
            if at == next_root:
                reach[at - start] = 1.0 / (1 + stack.slack[level, margin])
                next_root += nodes[at].span
            if nodes[at].feature != LEAF:
                weights[nodes[at].feature] += _weight(stack, at, start)
                inherited = reach[at - start] * _FADE
                reach[at + 1 - start] = reach[right_child(nodes, at) - start] = inherited
    heaviest = 0
    for feature in range(len(weights)):
        if weights[feature] > weights[heaviest]:
            heaviest = feature
    return heaviest


@subroutine
def choose_split(stack: Stack, level: int) -> tuple[int, bool]:
    """Pick a split of a frame that has some, and say whether its left side is the likelier."""
    nodes = stack.nodes
    start, end = stack.starts[level, 0], stack.starts[level, stack.slack.shape[1]]
    feature = _heaviest_feature(stack, level)
    stack.state[WORK] += end - start
    centre = 0.0
    for at in range(start, end):
        if nodes[at].feature == feature:
            centre += _weight(stack, at, start) * nodes[at].cut
    centre /= stack.weights[feature]
    chosen, nearest, leaning = start, 1e300, 0.0
    for at in range(start, end):
        if nodes[at].feature == feature:
            left, right = nodes[at + 1], nodes[right_child(nodes, at)]
            lean = left.best + left.worst - right.best - right.worst
            leaning += stack.reach[at - start] * lean
            distance = abs(nodes[at].cut - centre)
            if distance < nearest:
                chosen, nearest = at, distance
    return chosen, leaning > 0
