"""What the two searches' subforests share.

A *subforest* is a copy of the nodes that a subproblem reaches, with one group of trees for each
margin (the winner's total less a loser's). Trees lie end to end in preorder.

Invariant: leaves are whole numbers of `Trees.unit`, rounded in the winner's favour. So every bound
is exact integer arithmetic.
"""

from whycert.compiler import inlined
from whycert.trees.kernels.arithmetic import margin_units
from whycert.trees.model.arrays import SPLIT_FIELDS, Record, Records, Trees

# `size` counts a subtree's nodes, and `best` is its greatest leaf.
SUBFOREST_FIELDS = [*SPLIT_FIELDS, ("size", "i4"), ("best", "i4")]


@inlined
def right_child(nodes: Records, at: int) -> int:
    """Where a split's right child lies. The left one follows the split."""
    return at + 1 + nodes[at + 1].size  # type: ignore[no-any-return]


@inlined
def write_split(copy: Record, split: Record) -> None:
    """Copy what a split tests."""
    copy.feature, copy.cut = split.feature, split.cut
    copy.missing_left, copy.categorical = split.missing_left, split.categorical


@inlined
def base_slack(trees: Trees, winner: int, loser: int) -> int:
    """A margin's slack before any tree is added. The earlier label wins a tie."""
    needed = (winner > loser) - trees.allowance
    return margin_units(trees, trees.base[winner], trees.base[loser]) - needed
