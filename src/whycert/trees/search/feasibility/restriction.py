"""Restricts a forest to a box, so that a search there never tests a split that the box decides.

Invariant: a point of the box reaches the same leaf of each tree in the copy as in the forest. No
tree is dropped or moved, so the library's sums are the same there, bit for bit.

One question's box differs from the last in a feature or two, so the copy is updated in place. Each
of its nodes stands for a *chain* in the forest: decided splits, and then a leaf or an open split.
Only the chains that test a changed feature are followed again.
"""

from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, kernel
from whycert.trees.kernels.boxes import BOTH, LEFT, RIGHT, copy_words, goes_left, open_sides
from whycert.trees.kernels.status import NEEDS_NODES, OPEN, WORK
from whycert.trees.kernels.subforests import write_split
from whycert.trees.model.arrays import LEAF, NODE, RANGE_WORDS, Ints, Longs, Record, Records, Trees
from whycert.trees.search.feasibility import tuning

# Its first and last nodes in the forest, and the `_bit` of each feature that it tests.
_CHAIN = np.dtype([("features", "i8"), ("first", "i4"), ("last", "i4")])
_NO_NODE = -1  # the `last` of a new chain, and the `first` of one that no root leads to any more
_PENDING = 1 << 62  # in `features`: the update must visit this chain, whatever has changed
_END, _UNUSED = 1, 2  # in the state, after WORK: the number of nodes, and of those cut off


class _Copy(NamedTuple):
    nodes: Records  # The roots come first, and a child comes after its parent.
    chains: Records  # by node
    box: Ints
    state: Longs


class Restriction:
    """A copy of a forest, `trees`, for the points whose every cell is the box's or the origin's."""

    def __init__(self, whole: Trees, origin: Ints) -> None:
        self._whole, self._origin = whole, origin
        self._allocate(max(tuning.FIRST_NODES, len(whole.roots)))

    def move_to(self, box: Ints) -> int:
        """Make `trees` the copy for a box, in place of the last one. Return the work done."""
        work = 0
        while _restrict(self._whole, box, self._origin, self._copy) == NEEDS_NODES:
            work += self._copy.state.item(WORK)
            self._allocate(4 * len(self._copy.nodes))
        return tuning.WORK_A_FOREST_NODE * (work + self._copy.state.item(WORK))

    def _allocate(self, size: int) -> None:
        whole = self._whole
        nodes = np.empty(min(size, 2 * len(whole.nodes)), NODE)
        box, state = np.zeros(whole.set_starts[-1], np.int32), np.zeros(_UNUSED + 1, np.int64)
        self._copy = _Copy(nodes, np.empty(len(nodes), _CHAIN), box, state)
        roots = np.arange(len(whole.roots), dtype=np.int32)
        self.trees = whole._replace(nodes=nodes.view(), roots=roots)
        # A forest's arrays are read-only. Numba would compile each search again for writable ones.
        self.trees.nodes.flags.writeable = roots.flags.writeable = False


@inlined
def _bit(feature: int) -> int:
    """Features that share a bit only cause needless visits."""
    return 1 << feature % 62


@inlined
def _changed_features(trees: Trees, old: Ints, new: Ints) -> int:
    changed = 0
    for feature in range(len(trees.set_starts) - 1):
        for word in range(RANGE_WORDS * feature, RANGE_WORDS * (feature + 1)):
            changed |= _bit(feature) * (old[word] != new[word])
        for word in range(trees.set_starts[feature], trees.set_starts[feature + 1]):
            changed |= _bit(feature) * (old[word] != new[word])
    return changed


@inlined
def _follow(trees: Trees, box: Ints, origin: Ints, chain: Record) -> int:
    """Find a chain's last node and its features. Return the work done."""
    at, features, work = chain.first, 0, 1
    node = trees.nodes[at]
    while node.feature != LEAF:
        features |= _bit(node.feature)
        sides = open_sides(trees, box, node)
        sides |= LEFT if goes_left(trees, node, origin[node.feature]) else RIGHT
        if sides == BOTH:
            break
        at = node.left if sides == LEFT else node.right
        node, work = trees.nodes[at], work + 1
    chain.features, chain.last = features, at
    return work


@inlined
def _begin_chain(chain: Record, first: int) -> None:
    chain.features, chain.first, chain.last = _PENDING, first, _NO_NODE


@kernel
def _restrict(trees: Trees, box: Ints, origin: Ints, copy: _Copy) -> int:
    """Update the copy, parents first. Return OPEN, or NEEDS_NODES if it is left unfinished.

    A chain that now ends elsewhere gets new children at the end, and its old ones are cut off. The
    copy begins afresh once half of its nodes are.
    """
    nodes, chains, state = copy.nodes, copy.chains, copy.state
    changed = _changed_features(trees, copy.box, box) | _PENDING
    copy_words(box, copy.box)
    if 2 * state[_UNUSED] >= state[_END]:
        for tree, root in enumerate(trees.roots):
            _begin_chain(chains[tree], root)
        state[_END], state[_UNUSED] = len(trees.roots), 0
    at, end, work = 0, state[_END], 0
    while at < end:
        chain, own, at = chains[at], nodes[at], at + 1
        if not chain.features & changed:
            continue
        last = chain.last
        if chain.first == _NO_NODE:
            chain.features, state[_UNUSED] = 0, state[_UNUSED] + 1
        else:
            work += _follow(trees, box, origin, chain)
            if chain.last == last:
                continue
        if last != _NO_NODE and own.feature != LEAF:
            for child in chains[own.left : own.right + 1]:
                child.features, child.first = _PENDING, _NO_NODE
        if chain.first == _NO_NODE:
            continue
        node = trees.nodes[chain.last]
        write_split(own, node)
        own.left, own.right, own.leaf = end, end + 1, node.leaf
        if node.feature != LEAF:
            if end + 2 > len(nodes):
                state[WORK] = work
                return NEEDS_NODES
            _begin_chain(chains[end], node.left)
            _begin_chain(chains[end + 1], node.right)
            end += 2
    state[WORK], state[_END] = work + end // 16, end
    return OPEN
