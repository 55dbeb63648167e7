"""Beam search for the conjunction of literals that covers most rows at a given precision.

Rows and literals are bitsets. Each of several beams ranks conjunctions by its own trade between
coverage and precision, and one more by the objective itself. A move drops a literal, adds one, or
does both. It is a heuristic, and what it finds is counted on other rows before it is reported.

Invariant: the last beam's best entry is the best conjunction seen so far.
"""

import math
from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, kernel, popcount, subroutine
from whycert.trees.kernels.bits import WORD_BITS
from whycert.trees.kernels.boxes import copy_first
from whycert.trees.model.arrays import Floats, Ints, Longs

# Beam b ranks by log(hits) + _EXPONENTS[b] * log(precision), where hits are covered rows with the
# label. Low exponents find broad conditions, on which the high ones build.
_EXPONENTS = (1.5, 3.0, 6.0, 12.0, 24.0)
_WIDTH = 1  # of each beam
_MOST_ROUNDS = 12
# The precision must clear its target by this many standard errors, for the search flatters it.
_MARGIN = 3.0
_FALLBACK_MARGIN = 1.0  # of the Wilson bound that ranks conjunctions while none reaches the target
_UNREACHED = -100.0  # puts a conjunction that misses the target below all that reach it


class RuleLiterals(NamedTuple):
    """Conditions in *chains*, along which each one's rows are among those of the one before."""

    rows: Longs  # a bitset for each literal
    costs: Floats  # by literal: the share that it must add to the coverage, to be worth reading
    starts: Ints  # by chain, and then the end
    features: Ints  # by chain
    slots: Ints  # by chain; a conjunction has at most one literal of each slot


class RuleTarget(NamedTuple):
    """What is wanted."""

    everyone: Longs
    first: int  # The rows with the label fill the words from this one
    last: int  # up to this one.
    precision: float
    most_features: int


class _BeamTuning(NamedTuple):
    exponents: Floats
    margin: float
    fallback_margin: float
    rounds: int


class _Beams(NamedTuple):
    """Conjunctions by beam and place. One is a size followed by a chain and a literal for each."""

    entries: Ints
    scores: Floats
    keys: Longs  # of the counts, which tell conjunctions apart well enough
    logs: Floats  # by count


class _BeamScratch(NamedTuple):
    parents: Ints
    base: Ints  # a conjunction
    rows: Longs  # its bitset
    expanded: Longs  # keys


def best_conjunction(literals: RuleLiterals, target: RuleTarget) -> list[tuple[int, int]]:
    """The chain and the position of each literal of the best conjunction that was found."""
    shape = (len(_EXPONENTS) + 1, _WIDTH)
    longest, words = 2 * target.most_features, len(target.everyone)
    beams = _Beams(
        entries=np.zeros((*shape, 1 + 2 * longest), np.int32),
        scores=np.full(shape, -np.inf),
        keys=np.full(shape, -1, np.int64),
        logs=np.log(np.arange(WORD_BITS * words + 2).clip(0.5)),
    )
    scratch = _BeamScratch(
        parents=np.zeros((math.prod(shape), 1 + 2 * longest), np.int32),
        base=np.zeros(1 + 2 * longest, np.int32),
        rows=np.empty(words, np.int64),
        expanded=np.empty(_MOST_ROUNDS * math.prod(shape) * (longest + 1), np.int64),
    )
    start = _tightest(literals, target)
    beams.entries[-1, 0, : 1 + len(start)] = len(start) // 2, *start
    tuning = _BeamTuning(np.array(_EXPONENTS), _MARGIN, _FALLBACK_MARGIN, _MOST_ROUNDS)
    _search(literals, target, tuning, beams, scratch)
    size, *pairs = beams.entries[-1, beams.scores[-1].argmax()].tolist()
    return list(zip(pairs[0 : 2 * size : 2], pairs[1 : 2 * size : 2], strict=True))


def _tightest(literals: RuleLiterals, target: RuleTarget) -> list[int]:
    """A second start, beside the empty conjunction: the last literal of the first features' slots.

    From it the search finds features that only help together.
    """
    features, pairs = literals.features.tolist(), dict[int, tuple[int, int]]()
    first = list(dict.fromkeys(features))[: target.most_features]
    lasts = literals.starts[1:] - 1
    cuts_rows = np.count_nonzero(target.everyone & ~literals.rows[lasts], axis=1).tolist()
    for chain, slot in enumerate(literals.slots.tolist()):
        if features[chain] in first and cuts_rows[chain]:
            pairs.setdefault(slot, (chain, int(lasts[chain])))
    return [number for pair in pairs.values() for number in pair]


@kernel
def _search(
    literals: RuleLiterals,
    target: RuleTarget,
    tuning: _BeamTuning,
    beams: _Beams,
    scratch: _BeamScratch,
) -> None:
    expanded, width = 0, beams.scores.shape[1]
    for _ in range(tuning.rounds):
        before = expanded
        for at in range(len(scratch.parents)):
            copy_first(
                beams.entries[at // width, at % width], scratch.parents[at], len(scratch.base)
            )
        for parent in scratch.parents:
            for dropped in range(-1, parent[0]):
                _set_base(literals, target, parent, dropped, scratch)
                hits, covered = _counts(target, scratch.rows, scratch.rows)
                key, new = _key(hits, covered) * 64 + scratch.base[0], True
                for at in range(expanded):
                    new &= scratch.expanded[at] != key
                if new:
                    scratch.expanded[expanded], expanded = key, expanded + 1
                    _expand(literals, target, tuning, beams, scratch, hits, covered)
        if expanded == before:
            return


@subroutine
def _set_base(
    literals: RuleLiterals, target: RuleTarget, parent: Ints, dropped: int, scratch: _BeamScratch
) -> None:
    """Make the base a conjunction without one of its literals, or with all for -1."""
    base, rows, size = scratch.base, scratch.rows, 0
    copy_first(target.everyone, rows, len(rows))
    for at in range(parent[0]):
        if at != dropped:
            base[1 + 2 * size], base[2 + 2 * size] = parent[1 + 2 * at], parent[2 + 2 * at]
            size, own = size + 1, literals.rows[parent[2 + 2 * at]]
            for word in range(len(rows)):
                rows[word] &= own[word]
    base[0] = size


@subroutine
def _expand(
    literals: RuleLiterals,
    target: RuleTarget,
    tuning: _BeamTuning,
    beams: _Beams,
    scratch: _BeamScratch,
    base_hits: int,
    base_covers: int,
) -> None:
    """Offer the base, and the base with each literal that it has room for."""
    base, size = scratch.base, scratch.base[0]
    features, cost = 0, 0.0
    for at in range(size):
        cost += literals.costs[base[2 + 2 * at]]
        features += not _uses(literals.features, base, at, literals.features[base[1 + 2 * at]])
    _offer(target, tuning, beams, base, base_hits, base_covers, cost)
    for chain in range(len(literals.features)):
        fits = features < target.most_features or _uses(
            literals.features, base, size, literals.features[chain]
        )
        if not fits or _uses(literals.slots, base, size, literals.slots[chain]):
            continue
        base[0], base[1 + 2 * size], before = size + 1, chain, base_covers
        for literal in range(literals.starts[chain], literals.starts[chain + 1]):
            hits, covered = _counts(target, scratch.rows, literals.rows[literal])
            if covered < before:
                base[2 + 2 * size], before = literal, covered
                _offer(target, tuning, beams, base, hits, covered, cost + literals.costs[literal])
            if hits == covered or beams.logs[hits] < beams.scores[-1, 0]:
                break  # The rest of the chain has fewer hits than a rule that is already in hand.


@inlined
def _uses(kinds: Ints, conjunction: Ints, count: int, kind: int) -> bool:
    """Whether one of a conjunction's first literals is in a chain of some kind."""
    found = False
    for at in range(count):
        found |= kinds[conjunction[1 + 2 * at]] == kind
    return found


@inlined
def _counts(target: RuleTarget, one: Longs, other: Longs) -> tuple[int, int]:
    """How many rows of both bitsets have the label, and how many there are."""
    first, last = target.first, target.last
    hits = _common(one[first:last], other[first:last])
    return hits, hits + _common(one[:first], other[:first]) + _common(one[last:], other[last:])


@inlined
def _common(one: Longs, other: Longs) -> int:
    count = 0
    for word in range(len(one)):
        count += popcount(one[word] & other[word])
    return count


@inlined
def _key(hits: int, covered: int) -> int:
    return hits << 24 | covered


@subroutine
def _offer(
    target: RuleTarget,
    tuning: _BeamTuning,
    beams: _Beams,
    conjunction: Ints,
    hits: int,
    covered: int,
    cost: float,
) -> None:
    """Put a conjunction in each beam where it beats the worst entry, or its own double."""
    key = _key(hits, covered)
    # One imagined miss keeps a handful of rows from looking perfect.
    size, precision = beams.logs[hits], beams.logs[hits] - beams.logs[covered + 1]
    for beam in range(len(beams.scores)):
        if beam < len(tuning.exponents):
            score = size + tuning.exponents[beam] * precision - cost
        elif _reaches(target.precision, tuning.margin, hits, covered):
            score = size - cost
        else:
            score = _UNREACHED + _wilson_bound(hits, covered, tuning.fallback_margin) - cost / 10
        scores, worst = beams.scores[beam], 0
        for place in range(len(scores)):
            if beams.keys[beam, place] == key:
                worst = place
                break
            worst = place if scores[place] < scores[worst] else worst
        if score > scores[worst]:
            scores[worst], beams.keys[beam, worst] = score, key
            copy_first(conjunction, beams.entries[beam, worst], len(conjunction))


@inlined
def _reaches(precision: float, margin: float, hits: int, covered: int) -> bool:
    """The score test, which a target of 1 passes when there is no miss."""
    spare = hits - precision * covered
    return hits > 0 and spare >= margin * math.sqrt(covered * precision * (1 - precision))


@inlined
def _wilson_bound(hits: int, covered: int, margin: float) -> float:
    spread = margin * math.sqrt(hits * (covered - hits) / max(1, covered) + margin**2 / 4)
    return (hits + margin**2 / 2 - spread) / (covered + margin**2)
