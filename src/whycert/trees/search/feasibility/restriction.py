"""Restricts a forest to a box, so that a search there never tests a split that the box decides.

Invariant: a point of the box reaches the same leaf of each tree in the copy as in the forest. No
tree is dropped or moved, so the library's sums are the same there, bit for bit.
"""

import numpy as np

from whycert.compiler import inlined, kernel
from whycert.trees.kernels.boxes import BOTH, LEFT, RIGHT, goes_left, open_sides
from whycert.trees.kernels.subforests import write_split
from whycert.trees.model.arrays import LEAF, Ints, Records, Trees
from whycert.trees.search.feasibility import tuning


class Restriction:
    """A copy of a forest, `trees`, for the points whose every cell is the box's or the origin's."""

    def __init__(self, whole: Trees, origin: Ints) -> None:
        nodes, roots = np.empty_like(whole.nodes), np.empty_like(whole.roots)
        self.trees = whole._replace(nodes=nodes.view(), roots=roots.view())
        # A forest's arrays are read-only. Numba would compile each search again for writable ones.
        self.trees.nodes.flags.writeable = self.trees.roots.flags.writeable = False
        self._arguments = whole, origin, nodes, roots, np.empty(whole.depth + 2, np.int32)

    def move_to(self, box: Ints) -> int:
        """Overwrite the copy with that for a box. Return the work done."""
        return tuning.WORK_A_FOREST_NODE * _restrict(box, *self._arguments)


@inlined
def _next_open(trees: Trees, box: Ints, origin: Ints, at: int) -> tuple[int, int]:
    """The first node from `at` on that is a leaf or has both sides open, and the work done."""
    node, work = trees.nodes[at], 1
    while node.feature != LEAF:
        sides = open_sides(trees, box, node)
        sides |= LEFT if goes_left(trees, node, origin[node.feature]) else RIGHT
        if sides == BOTH:
            break
        at = node.left if sides == LEFT else node.right
        node, work = trees.nodes[at], work + 1
    return at, work


@kernel
def _restrict(
    box: Ints, trees: Trees, origin: Ints, nodes: Records, roots: Ints, pending: Ints
) -> int:
    """Copy the trees in preorder. A split that is `pending` still has the forest's right child."""
    end, work = 0, 0
    for tree, root in enumerate(trees.roots):
        roots[tree], at, waiting = end, int(root), 0
        while True:
            at, visits = _next_open(trees, box, origin, at)
            node, copy = trees.nodes[at], nodes[end]
            write_split(copy, node)
            copy.left, copy.right, copy.leaf = end + 1, node.right, node.leaf
            end, work = end + 1, work + visits
            if node.feature != LEAF:
                pending[waiting], waiting, at = end - 1, waiting + 1, node.left
            elif waiting:
                waiting -= 1
                parent = nodes[pending[waiting]]
                at, parent.right = parent.right, end
            else:
                break
    return work
