"""Points that reach chosen nodes, for testing a copy against the real model."""

from whycert.compiler import kernel
from whycert.trees.kernels.boxes import copy_words, narrow, project
from whycert.trees.model.arrays import Ints, Trees

NO_PARENT = -1


@kernel
def move_to_nodes(
    trees: Trees, parents: Ints, targets: Ints, whole: Ints, box: Ints, points: Ints
) -> None:
    """Move each point as little as it takes to reach its target node. `box` is scratch space."""
    for row, target in enumerate(targets):
        copy_words(whole, box)
        at = target
        while parents[at] != NO_PARENT:
            parent = trees.nodes[parents[at]]
            narrow(trees, box, parent, parent.left == at)
            at = parents[at]
        project(trees, box, points[row], points[row])
