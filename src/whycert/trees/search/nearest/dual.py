"""The arrays of a subproblem's Lagrangian dual.

Each cut of a tree has a Boolean *variable*, which says whether its feature's candidate is above it.
Variables are numbered by feature and then by cut, and a feature's variables are its *block*. Each
has two *literals*, BELOW and ABOVE. A block's cuts divide its feature's domain into *intervals*.

A tree's *top* is its root, if that splits an ordered feature, and the splits on the same feature
that follow directly. That feature alone chooses among the *subtrees* that hang from the top. A
tree with no top is one subtree. Under one margin, a *stump* (a top with two leaves) is not listed
as a tree: it only adds a fixed gain to its cut.

Invariant: an assignment satisfies every literal on its path through a tree, and every literal that
those imply. A literal's `implied` one is the next weaker of the same tree, feature and side.
"""

from functools import lru_cache
from threading import get_ident
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.trees.model.arrays import Floats, Ints, Record, Records, Trees
from whycert.trees.search.nearest import tuning
from whycert.trees.search.nearest.candidates import Candidates

Indices = NDArray[np.uint32]  # Unsigned, so that Numba need not check for counting from the end.

BELOW, ABOVE = 0, 1
NO_VAR = 0  # a variable whose multipliers are always 0
NOWHERE = 2**31 - 1  # in place of a node or a cut

COUNTS = np.dtype(
    [
        ("stumps_loss", "f8"),  # in all, below their cuts
        ("stumps_size", "f8"),  # the sum of all their losses
        *[(name, "i4") for name in ("splits", "tops", "subtrees", "vars", "trees", "blocks")],
    ]
)
DUAL_NODE = np.dtype(
    [
        ("reduced", "f8"),  # of the best leaf below it: its value, less the multipliers on the way
        ("loss", "f8"),  # of a leaf, against its tree's best
        *[(name, "u4") for name in ("below", "above")],  # children. A leaf has NOWHERE below.
        ("end", "u4"),  # of the subtree
        ("ancestor", "u4"),  # the nearest one that splits the same feature
        ("var", "u4"),
        *[(name, "u4") for name in ("last_below", "last_above")],  # that feature's, on the way here
        ("takes_above", "u2"),  # whether the way to that best leaf does
        ("is_top", "?"),
    ],
    align=True,
)
TREE = np.dtype(  # One more after the last stands in for stumps.
    [("step_scale", "f8"), *[(name, "u4") for name in ("root", "margin", "latest_var")]], align=True
)
# A subtree is reached exactly when two literals hold: one var's BELOW, and one var's ABOVE.
SUBTREE = np.dtype([(name, "u4") for name in ("root", "below", "above")], align=True)
BLOCK = np.dtype(
    [
        ("cost", "f8"),  # of the interval below all of its cuts, as in `Dual.costs`
        ("best", "f8"),  # the best interval's value, up to a constant
        *[(name, "u4") for name in ("feature", "first", "stop")],  # variables first to stop - 1
        ("chosen", "u4"),  # The best interval is above the cuts of the variables before this one.
    ],
    align=True,
)
# A feature, while its variables are numbered: its least and greatest cut.
FEATURE = np.dtype([(name, "i4") for name in ("low", "high", "latest_split")], align=True)


class Dual(NamedTuple):
    """The Lagrangian dual of one subproblem at a time. Nodes count from the subforest's start."""

    counts: Record
    nodes: Records
    splits: Indices  # of the subtrees, in preorder
    tops: Indices  # the other splits
    subtrees: Records
    trees: Records
    blocks: Records
    features: Records  # scratch space for numbering the variables
    buckets: Ints  # by candidate: for sorting them by counting, and 0 between uses
    stamps: (
        Ints  # by candidate: the last tree that cut there, counting from 1; negated between uses
    )
    stump_gains: Floats  # by candidate: what going up past that cut adds to stumps; 0 between uses
    queue: Indices
    slack: Floats  # by margin
    slack_left: Floats  # by margin, after the losses of the trees' best leaves
    least_bounds: Floats  # by subgradient step
    tree_of: Indices  # by variable, from here on
    cuts: Ints
    costs: Floats  # of the interval above its cut: its least share of the headroom
    fixed_gains: Floats  # its cut's `stump_gains`, if it is the first variable there
    gains: Floats  # that, and if it is of a top, what going up past its cut adds to its tree
    step_scales: Floats  # the relative length of its subgradient steps
    is_above: Floats  # 1 if its block's best interval is above its cut
    average: Floats  # of `is_above`, over the steps
    implied: Indices  # by side and variable, from here on
    multipliers: Floats
    cumulative: Floats  # the sum of the multipliers of a literal and of all that it implies
    is_needed: Floats  # 1 if the path to its tree's best leaf implies it
    direction: Floats  # of the last subgradient step


def dual_for(trees: Trees, candidates: Candidates, margins: int, room: int) -> Dual:
    """Arrays for the dual of any subforest of at most `room` nodes, for this thread alone.

    Small ones are kept for later rows, since making them costs more than an easy row's search.
    """
    buckets = 1 << len(candidates.costs).bit_length()  # rounded up, so that it suits most rows
    sizes = len(trees.roots), len(candidates.originals), buckets, margins, room
    return _kept_dual(get_ident(), *sizes) if room <= tuning.FIRST_NODES else _new_dual(*sizes)


@lru_cache(tuning.KEPT_DUALS)
def _kept_dual(thread: int, *sizes: int) -> Dual:
    return _new_dual(*sizes)


def _new_dual(trees: int, width: int, buckets: int, margins: int, room: int) -> Dual:
    most_vars = room // 2 + 2
    floats, indices = np.empty((14, most_vars)), np.empty((5, most_vars), np.uint32)
    return Dual(
        counts=np.empty(1, COUNTS)[0],
        nodes=np.empty(room, DUAL_NODE),
        splits=indices[0],
        tops=indices[4],
        subtrees=np.empty(room, SUBTREE),
        trees=np.empty(margins * trees + 1, TREE),
        blocks=np.empty(width, BLOCK),
        features=np.empty(width, FEATURE),
        buckets=np.zeros(buckets, np.int32),
        stamps=np.zeros(buckets, np.int32),
        stump_gains=np.zeros(buckets),
        queue=np.empty(4 * most_vars, np.uint32),
        slack=np.empty(margins),
        slack_left=np.empty(margins),
        least_bounds=np.empty(tuning.MOST_STEPS),
        tree_of=indices[1],
        cuts=np.empty(most_vars, np.int32),
        costs=floats[0],
        is_above=floats[1],
        average=floats[2],
        implied=indices[2:4],
        gains=floats[5],
        multipliers=floats[3:5],
        cumulative=floats[6:8],
        is_needed=floats[8:10],
        direction=floats[10:12],
        fixed_gains=floats[12],
        step_scales=floats[13],
    )
