"""The compiled search over sets of edited features. It sees arrays and nothing else.

A set of subsets is a row of bits. For each set of edits that can make the challenger win, the
search counts the unedited features that could outrank the edited ones, and keeps the greatest
counts. Work is counted in 64-bit words read.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, kernel, popcount, subroutine

Bits = NDArray[np.uint64]

DEPTH, FLIPPED = 0, 1  # the entries of Walk.status
FINISHED = -1

_STEP_WORK = 24  # what a turn of any loop costs besides its words
_FILTER_MARGIN = 1.00001  # far more than float32 rounds by, so that the filter misses no rival


class Board(NamedTuple):
    """A contest. `Contest` explains its terms."""

    columns: Bits  # feature by word: the subsets that keep it
    opposing: Bits  # the same, for the subsets that vote against the challenger
    by_word: Bits  # `opposing`, transposed
    voters: Bits  # all of those subsets
    minor: Bits  # those that vote for an opponent other than the strongest
    opponents: NDArray[np.int64]  # strongest first: its words' start and end, its tie, `to_beat`
    appearances: NDArray[np.int32]
    most_appearances: int
    together: NDArray[np.int32]
    shared: NDArray[np.int32]
    most_shared: NDArray[np.int32]  # for each feature, the most that it shares with another
    total: int
    least_win: int
    to_beat: int
    open: int


class Walk(NamedTuple):
    """Where the search stands. Row i of an array describes the first i members."""

    members: NDArray[np.int64]  # the edited features, in increasing order
    open: Bits  # the subsets still open
    gained: NDArray[np.int64]  # how many no longer are
    gains: NDArray[np.int32]  # for each feature, the open subsets that keep it
    minor_gained: NDArray[np.int64]  # the same two, among the minor opponents' subsets
    minor_gains: NDArray[np.int32]
    best_gain: NDArray[np.int64]  # the greatest gain after the last member
    least_gain: NDArray[np.int64]  # the least gain outside the members
    holding: Bits  # scratch: the subsets that hold more than 0, 1, ... of some members
    rivals: NDArray[np.int64]  # the result so far
    ceilings: NDArray[np.int64]
    status: NDArray[np.int64]


@kernel
def count_among(by_word: Bits, rows: Bits, among: Bits, counts: NDArray[np.int32]) -> None:
    """Count, for each feature, the subsets in both `rows` and `among` that keep it."""
    for feature in range(len(counts)):
        counts[feature] = 0
    for word in range(len(rows)):
        chosen = rows[word] & among[word]
        for feature in range(len(counts) if chosen else 0):
            counts[feature] += np.int32(popcount(by_word[word, feature] & chosen))


@kernel
def advance(board: Board, walk: Walk, allowance: int) -> int:
    """Go on through the sets of edits until the allowance is spent. Returns the work done."""
    depth, work = walk.status[DEPTH], 0
    while depth != FINISHED and work < allowance:
        work += _STEP_WORK // 4
        walk.members[depth] += 1
        feature, to_come = walk.members[depth], len(walk.members) - depth - 1
        if feature + to_come >= len(board.appearances):
            depth -= 1
            continue
        walk.gained[depth + 1] = walk.gained[depth] + walk.gains[depth, feature]
        walk.minor_gained[depth + 1] = walk.minor_gained[depth] + walk.minor_gains[depth, feature]
        most = walk.gained[depth + 1] + to_come * walk.best_gain[depth]  # Gains only shrink.
        needed = max(board.least_win, board.to_beat - most + walk.minor_gained[depth + 1])
        slack = board.total - (board.open - most) - needed  # a bound, which minor opponents may cut
        if slack < 0:
            continue
        if to_come:
            depth += 1
            walk.members[depth] = feature
            work += _survey(board, walk, depth)
            continue
        if len(board.opponents) > 1 and board.opponents[1, 3] > needed:
            slack, work = _slack(board, walk), work + 2 * len(board.voters) + _STEP_WORK
        if slack >= 0:
            work += _judge(board, walk, slack)
            if _last_contested(walk) < 0:
                depth = FINISHED
    walk.status[DEPTH] = depth
    return work


@subroutine
def _survey(board: Board, walk: Walk, depth: int) -> int:
    """Find what each feature would add to the first `depth` members."""
    _close(board, walk, depth)
    gains = walk.gains[depth]
    count_among(board.by_word, walk.open[depth], board.voters, gains)
    count_among(board.by_word, walk.open[depth], board.minor, walk.minor_gains[depth])
    least, best, start = np.int32(board.most_appearances), np.int32(0), 0
    for at in range(depth):
        for gain in gains[start : walk.members[at]]:
            least = min(least, gain)
        start = walk.members[at] + 1
    for gain in gains[start:]:
        least, best = min(least, gain), max(best, gain)
    walk.least_gain[depth], walk.best_gain[depth] = least, best
    return int(board.by_word.size // 2 + len(gains) + _STEP_WORK)


@inlined
def _close(board: Board, walk: Walk, depth: int) -> None:
    """Find the subsets that the first `depth` members leave open."""
    member = walk.members[depth - 1]
    for word in range(len(board.voters)):
        walk.open[depth, word] = walk.open[depth - 1, word] & ~board.opposing[member, word]


@inlined
def _judge(board: Board, walk: Walk, slack: int) -> int:
    """Raise the counts of rivals to what this set of edits can achieve.

    Each test is cheaper than the next, and most sets fail an early one.
    """
    edits, features, words = len(walk.members), len(board.appearances), len(board.voters)
    walk.status[FLIPPED], work = 1, _STEP_WORK
    fewest_misses = walk.least_gain[edits - 1] - board.most_shared[walk.members[edits - 1]]
    for rank in range(_last_contested(walk), -1, -1):
        lost, chances, effort = _weakest_group(board, walk, edits - rank, slack)
        work += effort
        if fewest_misses * chances > lost * board.most_appearances:
            break
        limit = np.float32(_FILTER_MARGIN * lost / chances)
        rivals, work = _suspects(board, walk, limit), work + _STEP_WORK + features // 4
        if rivals > walk.rivals[rank]:
            work += (rivals + edits) * (words + _STEP_WORK) + features
            rivals = _rivals(board, walk, limit, lost, chances)
            walk.rivals[rank] = max(walk.rivals[rank], rivals)
        if rivals <= walk.rivals[0]:  # A better rank has no more rivals than this one.
            break
    return int(work)


@inlined
def _last_contested(walk: Walk) -> int:
    """The last rank whose count can still matter, or -1."""
    rank = len(walk.rivals) - 1
    while rank >= 0 and walk.rivals[rank] >= walk.ceilings[rank]:
        rank -= 1
    return rank


@inlined
def _slack(board: Board, walk: Walk) -> int:
    """How many votes the attacker can spare and still beat every opponent."""
    edits, needed = len(walk.members), board.least_win
    _close(board, walk, edits)
    for other in range(len(board.opponents)):
        if board.opponents[other, 3] <= needed:
            break
        first, end = np.uint64(board.opponents[other, 0]), np.uint64(board.opponents[other, 1])
        votes = board.opponents[other, 2]
        for word in range(first, end):
            votes += np.int64(popcount(walk.open[edits, word]))
        needed = max(needed, votes)
    return int(board.total - (board.open - walk.gained[edits]) - needed)


@inlined
def _weakest_group(board: Board, walk: Walk, size: int, slack: int) -> tuple[int, int, int]:
    """The group of `size` members that can lose the greatest share of its hits.

    Returns the hits that it can lose, the hits that it could have, and the work done.
    """
    edits, words = len(walk.members), board.columns.shape[1]
    most_lost, its_chances, work = 0, 1, 0
    for group in range(1, 1 << edits):  # A group is a bit for each member.
        work += 1
        if popcount(group) != size:
            continue
        chances = first = second = third = 0
        for at in range(edits):
            if group >> at & 1:
                first, second, third = walk.members[at], first, second
                chances += board.appearances[first]
        if chances == 0:  # No subset keeps these, so they score 0.
            return 1, 1, work
        if size <= 3:
            twice, thrice = _overlaps(board, size, first, second, third)
            lost = min(chances - twice - thrice, slack) + min(twice, slack) + min(thrice, slack)
            work += 2 * edits + (words + _STEP_WORK) * (size == 3)
        else:
            lost = _hits_lost(board, walk, group, slack)
            work += size * size * (words + _STEP_WORK) // 2
        if lost * its_chances > most_lost * chances:
            most_lost, its_chances = lost, chances
    return most_lost, its_chances, work


@inlined
def _overlaps(board: Board, size: int, first: int, second: int, third: int) -> tuple[int, int]:
    """The subsets that hold at least two, and all three, of a group of up to three features."""
    columns, together = board.columns, board.together
    if size < 3:
        return (int(together[first, second]) if size == 2 else 0), 0
    thrice = np.int64(0)
    for word in range(columns.shape[1]):
        all_three = columns[first, word] & columns[second, word] & columns[third, word]
        thrice += np.int64(popcount(all_three))
    pairs = together[first, second] + together[first, third] + together[second, third]
    return int(pairs - 2 * thrice), int(thrice)


@subroutine
def _hits_lost(board: Board, walk: Walk, group: int, slack: int) -> int:
    """The hits that a group loses when the spare votes go to the subsets that hold most of it."""
    holding, words, size = walk.holding, board.columns.shape[1], 0
    for at in range(len(walk.members)):
        if group >> at & 1:
            member, size = walk.members[at], size + 1
            for word in range(words):
                holding[size, word] = holding[size - 1, word] & board.columns[member, word]
            for held in range(size - 1, 0, -1):
                for word in range(words):
                    holding[held, word] |= holding[held - 1, word] & board.columns[member, word]
    lost = 0
    for held in range(1, size + 1):
        subsets = np.int64(0)
        for word in range(words):
            subsets += np.int64(popcount(holding[held, word]))
        lost += min(int(subsets), slack)
    return lost


@inlined
def _is_suspect(board: Board, walk: Walk, last: int, feature: int, limit: np.float32) -> bool:
    """Whether a feature could be a rival, if all that it shares with the last member were open."""
    misses = np.int32(walk.gains[last, feature] - board.shared[walk.members[last], feature])
    return bool(np.float32(misses) <= limit * np.float32(board.appearances[feature]))


@inlined
def _suspects(board: Board, walk: Walk, limit: np.float32) -> int:
    """A quick upper bound on the rivals. The members always pass, and are taken off."""
    edits, suspects = len(walk.members), np.int32(0)
    for feature in range(len(board.appearances)):
        suspects = np.int32(suspects + _is_suspect(board, walk, edits - 1, feature, limit))
    return int(suspects - edits)


@subroutine
def _rivals(board: Board, walk: Walk, limit: np.float32, lost: int, chances: int) -> int:
    """Count the unedited features that miss no greater share of their hits than the group can."""
    edits, rivals = len(walk.members), 0
    _close(board, walk, edits)
    for feature in range(len(board.appearances)):
        if _is_suspect(board, walk, edits - 1, feature, limit):
            misses = np.int64(0)
            for word in range(board.opposing.shape[1]):
                misses += np.int64(popcount(walk.open[edits, word] & board.opposing[feature, word]))
            rivals += misses * chances <= lost * board.appearances[feature]
    return rivals - edits
