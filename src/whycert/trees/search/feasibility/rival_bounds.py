"""One pass over a box that bounds every rival of a label at once, by each tree's best leaf.

Invariant: a rival whose bound is negative wins nowhere in the box. The bounds are sums of floats,
so each has room for the library's rounding, and as much again for its own.
"""

import numpy as np

from whycert.compiler import kernel
from whycert.trees.kernels.boxes import BOTH, LEFT, open_sides
from whycert.trees.model.arrays import LEAF, Floats, Ints, Trees


def bound_rivals(trees: Trees, label: int, box: Ints) -> tuple[list[float], int]:
    """The most by which each label can lead `label` in the box, and the work done."""
    best, leads = np.empty((2, len(trees.base)))
    work = _fill_leads(trees, label, box, np.empty(trees.depth + 2, np.int32), best, leads)
    return leads.tolist(), work


@kernel
def _fill_leads(
    trees: Trees, label: int, box: Ints, pending: Ints, best: Floats, leads: Floats
) -> int:
    work, room = 0, 2 * trees.unit * (trees.allowance + 1)
    for rival in range(len(leads)):
        leads[rival] = trees.base[rival] - trees.base[label] + room
    for root in trees.roots:
        for rival in range(len(best)):
            best[rival] = -np.inf
        pending[0], waiting = root, 1
        while waiting:
            waiting -= 1
            node = trees.nodes[pending[waiting]]
            while node.feature != LEAF:
                sides, work = open_sides(trees, box, node), work + 1
                if sides == BOTH:
                    pending[waiting], waiting = node.right, waiting + 1
                node = trees.nodes[node.left if sides & LEFT else node.right]
            scores, work = trees.scores[node.leaf], work + len(best) // 4
            for rival in range(len(best)):
                best[rival] = max(best[rival], scores[rival] - scores[label])
        for rival in range(len(leads)):
            leads[rival] += best[rival]
    return work
