"""The Shapley values of one leaf's game, for rows' patterns against reference rows' patterns.

Take a row that fails the players B of the path, and a reference row that fails the players A. If
the two are disjoint, a coalition reaches the leaf exactly when it holds all of A and none of B.
Each member of A then gains `weights[|A|, |B|]`, and each member of B loses `weights[|B|, |A|]`.

Invariant: the two methods here give the same bits. Weights are scaled by `SCALE`, which makes them
whole numbers on paths that are short enough for a table, so that no sum is ever rounded there.
A row's values thus never depend on the other rows, though the choice of method does.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from whycert.compiler import inlined, popcount, subroutine
from whycert.trees.factors.patterns import MOST_PLAYERS
from whycert.trees.kernels.bits import lowest_bit
from whycert.trees.model.arrays import Floats, Ints, Longs

_MOST_TABULATED = 18  # players; the tables then fill 4 MB
SCALE = math.lcm(*range(1, _MOST_TABULATED + 1))
_FULL_WORD = 2**MOST_PLAYERS - 1
_PAIRS_AN_ENTRY = 1.5  # A table's entry, for each player, costs about as much as this many pairs.


class LeafGame(NamedTuple):
    """What the methods read and write."""

    weights: Floats
    gains: Floats  # by coalition
    totals: Floats  # by coalition
    failing: Longs  # word by player: a bitset of the reference patterns that fail it
    shares: Floats  # the result: row pattern by player


@cache
def shapley_weights(most: int) -> Floats:
    """The table of SCALE * (a - 1)! b! / (a + b)! for a and b up to `most`, with 0 where a is 0."""
    weights = np.zeros((most + 1, most + 1))
    for a in range(1, most + 1):
        ways = a  # (a + b)! / ((a - 1)! b!)
        for b in range(most + 1 - a):
            weights[a, b], ways = SCALE / ways, ways * (a + b + 1) // (b + 1)
    return weights


def new_leaf_game(rows: int, references: int) -> LeafGame:
    """Room for the games of so many rows and reference rows."""
    gains, totals = np.empty((2, 2**_MOST_TABULATED))
    failing = np.empty((references // MOST_PLAYERS + 1, MOST_PLAYERS), np.int64)
    shares = np.empty((rows, MOST_PLAYERS))
    return LeafGame(shapley_weights(MOST_PLAYERS), gains, totals, failing, shares)


@subroutine
def solve_leaf(game: LeafGame, width: int, rows: Longs, references: Longs, counts: Ints) -> None:
    """Write each row pattern's `shares`, summed over the references, for `width` players."""
    pairs = (len(rows) - 1) * len(references)
    if width <= _MOST_TABULATED and pairs > _PAIRS_AN_ENTRY * (width << width):
        _by_table(game, width, rows, references, counts)
    else:
        _by_pairs(game, width, rows, references, counts)


@subroutine
def _by_pairs(game: LeafGame, width: int, rows: Longs, references: Longs, counts: Ints) -> None:
    """Visit the disjoint pairs, which an index of the references by player finds 63 at a time."""
    words = -(-len(references) // MOST_PLAYERS)
    for word in range(words):
        block = references[word * MOST_PLAYERS : (word + 1) * MOST_PLAYERS]
        for player in range(width):
            failing = 0
            for at in range(len(block)):
                failing |= (block[at] >> player & 1) << at
            game.failing[word, player] = failing
    for row in range(len(rows)):
        shares, own, loss = game.shares[row], popcount(rows[row]), 0.0
        for player in range(width):
            shares[player] = 0.0
        for word in range(words):
            first = word * MOST_PLAYERS
            disjoint = _FULL_WORD >> max(0, first + MOST_PLAYERS - len(references))
            failed = rows[row]
            while failed:
                disjoint &= ~game.failing[word, lowest_bit(failed)]
                failed &= failed - 1
            while disjoint:
                at, disjoint = first + lowest_bit(disjoint), disjoint & disjoint - 1
                other = popcount(references[at])
                _add_to_each(shares, references[at], counts[at] * game.weights[other, own])
                loss += counts[at] * game.weights[own, other]
        _add_to_each(shares, rows[row], -loss)


@inlined
def _add_to_each(shares: Floats, players: int, amount: float) -> None:
    while players:
        shares[np.uint32(lowest_bit(players))] += amount
        players &= players - 1


@subroutine
def _by_table(game: LeafGame, width: int, rows: Longs, references: Longs, counts: Ints) -> None:
    """Tabulate the game with three subset-sum (zeta) transforms, and look each row up.

    Let n(S) count the references that fail only players of S, and let T be the players that the row
    meets. Coalition S is worth n(S) if it lies within T, and else nothing. In Shapley's formula it
    counts for its members with the weight `gain(|S|)`, and against the others with `loss(|S|)`.
    """
    size = 1 << width
    gains, totals = game.gains[:size], game.totals[:size]
    for coalition in range(size):
        gains[coalition] = 0.0
    for at in range(len(references)):
        gains[references[at]] = counts[at]
    _sum_over_subsets(gains)
    for coalition in range(size):
        members, count = popcount(coalition), gains[coalition]
        gains[coalition] = count * game.weights[members, width - members]
        loss = game.weights[width - members, members]
        totals[coalition] = gains[coalition] + count * loss
    _sum_over_subsets(gains)
    _sum_over_subsets(totals)
    for row in range(len(rows)):
        met, shares = size - 1 - rows[row], game.shares[row]
        for player in range(width):
            # For a player that the row fails, the set stays T, and only the losses are left.
            shares[player] = gains[met] - totals[met & ~(1 << player)]


@subroutine
def _sum_over_subsets(table: Floats) -> None:
    """Replace each set's entry by the sum of its subsets' entries."""
    half = 1
    if len(table) >= 8:  # Loops over fewer than eight entries would not be vectorised.
        half = 8
        for start in range(0, len(table), 8):
            block = table[start : start + 8]
            for bit in (1, 2, 4):
                for at in range(8):
                    if at & bit:
                        block[at] += block[at - bit]
    while half < len(table):
        for start in range(0, len(table), 2 * half):
            without, with_it = table[start : start + half], table[start + half : start + 2 * half]
            for at in range(half):
                with_it[at] += without[at]
        half *= 2
