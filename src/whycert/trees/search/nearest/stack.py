"""The state of a branch and bound: a stack of subproblems, each with its pruned subforest.

A *solution* is an allowed assignment that meets the goal and costs less than the round's limit.

Invariant: every solution lies in the domains of some level from ROOT to `round.top`, and in that
level's subforest it reaches no EXCLUDED leaf.
"""

from collections import deque
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from whycert.trees.kernels.subforests import SUBFOREST_FIELDS
from whycert.trees.model.arrays import Floats, Ints, Longs, Record, Records
from whycert.trees.search.nearest import tuning

FOREST, ROOT = 0, 1  # Level 0 has the question's own domains, and the whole forest.
EXCLUDED = -(2**31) + 1  # the `best` of a subtree that no solution reaches
PROPAGATED, BOUNDED, BRANCHED = range(3)  # stages: the strongest means that a round has needed

# The places in a level's multipliers. HEADROOM is the limit less the cheapest assignment's cost,
# and COST multiplies the share of it that is used. One weight for each margin follows.
COST, HEADROOM, MARGINS = range(3)

ROUND = np.dtype(
    [
        ("limit", "f8"),  # It may fall during a round, but never rise.
        ("lower_bound", "f8"),  # on the cost of meeting the goal: the best finished round's limit
        ("ceiling", "f8"),  # that no limit exceeds. A solution lowers it to under its own cost.
        ("frontier", "f8"),  # the least cost of a path that the limit cut out of the forest
        ("top", "i8"),  # the level to work on; 0 once the round is finished
        ("source", "i8"),  # the level whose subforest must first be pruned to give the top's
        ("stage", "i8"),
    ]
)

SUBFOREST_NODE = np.dtype(
    [
        *SUBFOREST_FIELDS,  # but an ordered feature's `cut` is the last candidate that goes left
        ("left_multiplier", "f4"),  # of the split's two literals, which subproblems inherit
        ("right_multiplier", "f4"),
    ],
    align=True,
)

# A split that is being copied, and both of whose sides are kept.
OPEN_SPLIT = np.dtype(
    [
        ("copy", "i4"),  # where its copy is
        ("required", "i4"),  # what the path down to it requires of its feature,
        *[(name, "i4") for name in ("low", "high")],  # and leaves of that feature's domain
        ("right", "i4"),  # the right child, until the copying enters it
        ("right_required", "i4"),  # the path's state there, as are the next three
        ("right_low", "i4"),
        ("changes", "i4"),
        ("cost", "f8"),
    ],
    align=True,
)


class CostStack(NamedTuple):
    """Everything that a paused branch and bound needs in order to go on."""

    state: Longs  # holds only the WORK
    round: Record
    nodes: Records
    domains: Ints  # by level, as are the next three
    starts: Longs  # a margin's trees are nodes[starts[level, margin] : starts[level, margin + 1]]
    slack: Longs  # by margin: how far the sum of the trees' best leaves exceeds what is needed
    multipliers: Floats
    cheapest: Ints  # the cheapest assignment of the top level
    trial: Ints  # an assignment to be checked
    solution: Ints  # the latest
    required: Ints  # by feature: the dearest candidate that the path being copied needs
    path_domains: Ints  # what that path leaves of the ordered features' domains
    path: Records  # scratch space, from here on
    point: Ints
    box: Ints
    pending: Ints
    totals: Floats


class StackSizes(NamedTuple):
    """All that the shapes of a stack's arrays depend on."""

    depth: int  # of the trees
    box_words: int
    labels: int
    features: int
    margins: int
    nodes: int
    levels: int


def take_stack(sizes: StackSizes) -> CostStack:
    """A stack that no other search has. Making one costs about as much as an easy round."""
    try:
        return spare_stacks(sizes).pop()
    except IndexError:
        return _new_stack(*sizes)


@lru_cache(tuning.KEPT_STACK_SIZES)
def spare_stacks(sizes: StackSizes) -> deque[CostStack]:
    """Those that searches are done with. Threads may share a deque."""
    return deque(maxlen=tuning.KEPT_STACKS)


def _new_stack(
    depth: int, box_words: int, labels: int, width: int, margins: int, nodes: int, levels: int
) -> CostStack:
    cheapest, trial, solution, required, point = np.empty((5, width), np.int32)
    return CostStack(
        state=np.zeros(1, np.int64),
        round=np.zeros(1, ROUND)[0],
        nodes=np.empty(nodes, SUBFOREST_NODE),
        domains=np.empty((levels, width, 2), np.int32),
        starts=np.empty((levels, margins + 1), np.int64),
        slack=np.empty((levels, margins), np.int64),
        multipliers=np.empty((levels, MARGINS + margins)),
        cheapest=cheapest,
        trial=trial,
        solution=solution,
        required=required,
        path_domains=np.empty((width, 2), np.int32),
        path=np.empty(depth + 1, OPEN_SPLIT),
        point=point,
        box=np.empty(box_words, np.int32),
        pending=np.empty(depth + 2, np.int32),
        totals=np.empty(labels),
    )
