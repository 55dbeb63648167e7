"""Labels the mixtures of one row with a sample of reference rows, in the library's arithmetic.

A *mixture* takes some features from the row, and the others from a reference row. All the mixtures
go down a tree together as a bitset, so a split costs a few words and not a step for each of them.

Invariant: each mixture's sums gain one leaf's scores for each tree, in tree order, or an exact 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, kernel
from whycert.trees.factors.pattern_bitsets import fill_left
from whycert.trees.kernels.arithmetic import finish_totals, rounded
from whycert.trees.kernels.bits import WORD_BITS, lowest_bit, pack_bits
from whycert.trees.kernels.boxes import copy_first, goes_left
from whycert.trees.model.arrays import AS_SUMMED, LEAF, Floats, Ints, Longs, Trees
from whycert.trees.model.blends import Blend
from whycert.trees.model.forest import Forest

WORDS = 16  # in a bitset. Loops run to an array's length: the compiler vectorises only those.
MOST_SAMPLED = WORDS * WORD_BITS
_PLANES = 8  # A leaf's code is a byte, and code 0 stands for no leaf.
_CODES = 2**_PLANES
_WORK_A_CALL = 2**21  # nodes times rows: few enough for Ctrl-C to act promptly

# Each byte's eight bits, one to a byte.
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view("<i8")


class _SampleBits(NamedTuple):
    """The reference rows, as the splits see them."""

    sets: Ints  # by node: its line of `left`
    left: Longs  # the bitsets of the rows that splits send left
    everyone: Longs


class _MixtureScratch(NamedTuple):
    pending: Ints  # a stack of nodes,
    arrivals: Longs  # and the bitset that reaches each
    leaves: Ints  # by code
    planes: Longs  # by bit of a code: the bitset of the mixtures whose code has it
    plane_bytes: NDArray[np.uint8]  # the same memory
    code_words: Longs
    codes: NDArray[np.uint8]  # the same memory, by mixture
    values: Floats  # by code
    addends: Floats  # by mixture
    sums: Floats  # label by mixture
    totals: Floats  # by label


class Mixtures:
    """A forest and up to `MOST_SAMPLED` points to mix with."""

    def __init__(self, forest: Forest, sample: Ints) -> None:
        self._trees, self._count = forest.trees, len(sample)
        splits = np.flatnonzero(forest.nodes["feature"] != LEAF)
        nodes = forest.nodes[splits]
        # Thresholds with no sampled cell between them split the sample alike.
        features, by_set = nodes["feature"].astype(np.int64), nodes["categorical"]
        cells = np.sort((np.arange(sample.shape[1]) << 32) + sample, axis=None)
        ranks = cells.searchsorted((features << 32) + nodes["cut"], side="right")
        ranks = np.where(by_set, nodes["cut"], ranks - features * len(sample))
        keys = (features << 33) + (ranks << 1) + nodes["missing_left"]
        _, firsts, lines = np.unique(keys, return_index=True, return_inverse=True)

        sets, left = np.zeros(len(forest.nodes), np.int32), np.zeros((len(firsts), WORDS), np.int64)
        sets[splits] = lines
        _fill_left(self._trees, splits[firsts], np.ascontiguousarray(sample.T), left)
        self._sample = _SampleBits(sets, left, pack_bits(np.arange(MOST_SAMPLED) < len(sample)))

    def have_label(self, points: Ints, own: NDArray[np.bool_], label: int) -> NDArray[np.bool_]:
        """Point by sampled point: whether the mixture that keeps its `own` features has a label."""
        trees, found = self._trees, np.empty((len(points), self._count), bool)
        size, scratch = max(1, _WORK_A_CALL // len(trees.nodes)), self._scratch()
        for start in range(0, len(points), size):
            part = slice(start, start + size)
            _label(trees, self._sample, points[part], own[part], label, scratch, found[part])
        return found

    def outputs(self, point: Ints, own: NDArray[np.bool_]) -> Floats:
        """By sampled point, the outputs of one point's mixture, for a forest with no cut-off."""
        trees, scratch, found = self._trees, self._scratch(), np.empty((1, self._count), bool)
        _label(trees, self._sample, point[None, :], own[None, :], 0, scratch, found)
        outputs = scratch.sums.T / trees.divisor
        return outputs.astype(np.float32).astype(np.float64) if trees.float32 else outputs

    def _scratch(self) -> _MixtureScratch:
        trees = self._trees
        planes, codes = np.zeros((_PLANES, WORDS), np.int64), np.empty(MOST_SAMPLED, np.uint8)
        return _MixtureScratch(
            pending=np.empty(trees.depth + 2, np.int32),
            arrivals=np.empty((trees.depth + 2, WORDS), np.int64),
            leaves=np.zeros(_CODES, np.int32),
            planes=planes,
            plane_bytes=planes.view(np.uint8),
            code_words=codes.view(np.int64),
            codes=codes,
            values=np.zeros(_CODES),
            addends=np.empty(self._count),
            sums=np.empty((len(trees.base), self._count)),
            totals=np.empty(len(trees.base)),
        )


class BlendMixtures:
    """The same for a blend."""

    def __init__(self, forest: Forest, blend: Blend, sample: Ints) -> None:
        self._blend, self._members = blend, [Mixtures(each, sample) for each in forest.members]

    def have_label(self, points: Ints, own: NDArray[np.bool_], label: int) -> NDArray[np.bool_]:
        """See `Mixtures.have_label`."""
        found = []
        for row in zip(points, own, strict=True):
            outputs = np.hstack([member.outputs(*row) for member in self._members])
            found.append(self._blend.decide(outputs) == label)
        return np.array(found)


def mixtures_of(forest: Forest, sample: Ints) -> Mixtures | BlendMixtures:
    """The mixtures of any forest with a sample."""
    blend = forest.arithmetic.blend
    return BlendMixtures(forest, blend, sample) if blend else Mixtures(forest, sample)


@kernel
def _fill_left(trees: Trees, splits: Longs, cells: Ints, left: Longs) -> None:
    for line in range(len(splits)):
        split = trees.nodes[splits[line]]
        fill_left(trees, split, cells[split.feature], left[line])


@kernel
def _label(
    trees: Trees,
    sample: _SampleBits,
    points: Ints,
    own: NDArray[np.bool_],
    label: int,
    scratch: _MixtureScratch,
    found: NDArray[np.bool_],
) -> None:
    sums, totals = scratch.sums, scratch.totals
    for row in range(len(points)):
        for output in range(len(totals)):
            for mixture in range(found.shape[1]):
                sums[output, mixture] = trees.base[output]
        for tree in range(len(trees.roots)):
            _add_tree(trees, tree, sample, points[row], own[row], scratch)
        for mixture in range(found.shape[1]):
            for output in range(len(totals)):
                totals[output] = sums[output, mixture]
            if trees.link != AS_SUMMED or trees.divisor != 1:  # The call costs more than the rest.
                finish_totals(trees, totals)
            best = 0
            for output in range(1, len(totals)):
                best = output if totals[output] > totals[best] else best
            found[row, mixture] = best == label


@inlined
def _add_tree(
    trees: Trees,
    tree: int,
    sample: _SampleBits,
    point: Ints,
    own: NDArray[np.bool_],
    scratch: _MixtureScratch,
) -> None:
    """Give each leaf that is reached a code, and spell the mixtures' codes out in bit planes."""
    pending, arrivals = scratch.pending, scratch.arrivals
    pending[0], waiting, codes, has_split = trees.roots[tree], 1, 0, False
    for word in range(WORDS):
        arrivals[0, word] = sample.everyone[word]
    while waiting:
        at, here = pending[waiting - 1], arrivals[waiting - 1]
        node = trees.nodes[at]
        if node.feature == LEAF and not has_split:
            _add_to_all(trees, tree, node.leaf, scratch.sums)
            return
        if node.feature == LEAF:
            waiting, codes = waiting - 1, codes + 1
            scratch.leaves[codes] = node.leaf
            _mark(scratch.planes, codes, here)
            if codes == _CODES - 1 or not waiting:
                _add_leaves(trees, tree, codes, scratch)
                codes = 0
        elif own[node.feature]:
            left = goes_left(trees, node, point[node.feature])
            pending[waiting - 1] = node.left if left else node.right
        else:
            goes, lefts = sample.left[sample.sets[at]], arrivals[waiting]
            any_left = any_right = 0
            for word in range(len(here)):
                to_left, to_right = here[word] & goes[word], here[word] & ~goes[word]
                lefts[word], here[word] = to_left, to_right
                any_left, any_right = any_left | to_left, any_right | to_right
            if not any_right:
                pending[waiting - 1] = node.left
                copy_first(lefts, here, len(here))
            else:
                pending[waiting - 1], pending[waiting] = node.right, node.left
                waiting += any_left != 0
                has_split |= any_left != 0


@inlined
def _add_to_all(trees: Trees, tree: int, leaf: int, sums: Floats) -> None:
    for output in range(len(sums)):
        if trees.scored[tree, output]:
            own, value = sums[output], trees.scores[leaf, output]
            for mixture in range(len(own)):
                own[mixture] = rounded(trees, own[mixture] + value)


@inlined
def _mark(planes: Longs, code: int, mixtures: Longs) -> None:
    while code:
        plane, code = planes[lowest_bit(code)], code & code - 1
        for word in range(len(plane)):
            plane[word] |= mixtures[word]


@inlined
def _add_leaves(trees: Trees, tree: int, codes: int, scratch: _MixtureScratch) -> None:
    """Transpose the bit planes into a byte for each mixture, and add its leaf's scores."""
    words, plane = scratch.code_words, 0
    for group in range(len(words)):
        words[group] = 0
    while codes >> plane:
        bits, marked = scratch.plane_bytes[plane], scratch.planes[plane]
        for group in range(len(words)):
            words[group] |= _SPREAD[bits[group]] << plane
        for word in range(len(marked)):
            marked[word] = 0
        plane += 1
    values, addends, own = scratch.values, scratch.addends, scratch.codes
    for output in range(len(scratch.sums)):
        if trees.scored[tree, output]:
            for code in range(1, codes + 1):
                values[code] = trees.scores[scratch.leaves[code], output]
            for mixture in range(len(addends)):  # Apart from the look-up, the sum is vectorised.
                addends[mixture] = values[own[mixture]]
            sums = scratch.sums[output]
            for mixture in range(len(addends)):
                sums[mixture] = rounded(trees, sums[mixture] + addends[mixture])
