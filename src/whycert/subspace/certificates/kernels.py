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

DEPTH, FLIPPED = 0, 1  # the entries of SearchState.status
FINISHED = -1

_STEP_WORK = 24  # what a turn of any loop costs besides its words
_FILTER_MARGIN = 1.00001  # far more than float32 rounds by, so that the filter misses no rival


class SearchArrays(NamedTuple):
    """The search's inputs. `Challenger` explains its terms."""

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


class SearchState(NamedTuple):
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
def advance(arrays: SearchArrays, state: SearchState, allowance: int) -> int:
    """Go on through the sets of edits until the allowance is spent. Returns the work done."""
    depth, work = state.status[DEPTH], 0
    while depth != FINISHED and work < allowance:
        work += _STEP_WORK // 4
        state.members[depth] += 1
        feature, to_come = state.members[depth], len(state.members) - depth - 1
        if feature + to_come >= len(arrays.appearances):
            depth -= 1
            continue
        state.gained[depth + 1] = state.gained[depth] + state.gains[depth, feature]
        state.minor_gained[depth + 1] = (
            state.minor_gained[depth] + state.minor_gains[depth, feature]
        )
        most = state.gained[depth + 1] + to_come * state.best_gain[depth]  # Gains only shrink.
        needed = max(arrays.least_win, arrays.to_beat - most + state.minor_gained[depth + 1])
        slack = (
            arrays.total - (arrays.open - most) - needed
        )  # a bound, which minor opponents may cut
        if slack < 0:
            continue
        if to_come:
            depth += 1
            state.members[depth] = feature
            work += _update_gains(arrays, state, depth)
            continue
        if len(arrays.opponents) > 1 and arrays.opponents[1, 3] > needed:
            slack, work = _slack(arrays, state), work + 2 * len(arrays.voters) + _STEP_WORK
        if slack >= 0:
            work += _update_rivals(arrays, state, slack)
            if _last_open_rank(state) < 0:
                depth = FINISHED
    state.status[DEPTH] = depth
    return work


@subroutine
def _update_gains(arrays: SearchArrays, state: SearchState, depth: int) -> int:
    """Find what each feature would add to the first `depth` members."""
    _close(arrays, state, depth)
    gains = state.gains[depth]
    count_among(arrays.by_word, state.open[depth], arrays.voters, gains)
    count_among(arrays.by_word, state.open[depth], arrays.minor, state.minor_gains[depth])
    least, best, start = np.int32(arrays.most_appearances), np.int32(0), 0
    for at in range(depth):
        for gain in gains[start : state.members[at]]:
            least = min(least, gain)
        start = state.members[at] + 1
    for gain in gains[start:]:
        least, best = min(least, gain), max(best, gain)
    state.least_gain[depth], state.best_gain[depth] = least, best
    return int(arrays.by_word.size // 2 + len(gains) + _STEP_WORK)


@inlined
def _close(arrays: SearchArrays, state: SearchState, depth: int) -> None:
    """Find the subsets that the first `depth` members leave open."""
    member = state.members[depth - 1]
    for word in range(len(arrays.voters)):
        state.open[depth, word] = state.open[depth - 1, word] & ~arrays.opposing[member, word]


@inlined
def _update_rivals(arrays: SearchArrays, state: SearchState, slack: int) -> int:
    """Raise the counts of rivals to what this set of edits can achieve.

    Each test is cheaper than the next, and most sets fail an early one.
    """
    edits, features, words = len(state.members), len(arrays.appearances), len(arrays.voters)
    state.status[FLIPPED], work = 1, _STEP_WORK
    fewest_misses = state.least_gain[edits - 1] - arrays.most_shared[state.members[edits - 1]]
    for rank in range(_last_open_rank(state), -1, -1):
        lost, chances, effort = _weakest_group(arrays, state, edits - rank, slack)
        work += effort
        if fewest_misses * chances > lost * arrays.most_appearances:
            break
        limit = np.float32(_FILTER_MARGIN * lost / chances)
        rivals, work = _rivals_bound(arrays, state, limit), work + _STEP_WORK + features // 4
        if rivals > state.rivals[rank]:
            work += (rivals + edits) * (words + _STEP_WORK) + features
            rivals = _rivals(arrays, state, limit, lost, chances)
            state.rivals[rank] = max(state.rivals[rank], rivals)
        if rivals <= state.rivals[0]:  # A better rank has no more rivals than this one.
            break
    return int(work)


@inlined
def _last_open_rank(state: SearchState) -> int:
    """The last rank whose count can still matter, or -1."""
    rank = len(state.rivals) - 1
    while rank >= 0 and state.rivals[rank] >= state.ceilings[rank]:
        rank -= 1
    return rank


@inlined
def _slack(arrays: SearchArrays, state: SearchState) -> int:
    """How many votes the attacker can spare and still beat every opponent."""
    edits, needed = len(state.members), arrays.least_win
    _close(arrays, state, edits)
    for other in range(len(arrays.opponents)):
        if arrays.opponents[other, 3] <= needed:
            break
        first, end = np.uint64(arrays.opponents[other, 0]), np.uint64(arrays.opponents[other, 1])
        votes = arrays.opponents[other, 2]
        for word in range(first, end):
            votes += np.int64(popcount(state.open[edits, word]))
        needed = max(needed, votes)
    return int(arrays.total - (arrays.open - state.gained[edits]) - needed)


@inlined
def _weakest_group(
    arrays: SearchArrays, state: SearchState, size: int, slack: int
) -> tuple[int, int, int]:
    """The group of `size` members that can lose the greatest share of its hits.

    Returns the hits that it can lose, the hits that it could have, and the work done.
    """
    edits, words = len(state.members), arrays.columns.shape[1]
    most_lost, its_chances, work = 0, 1, 0
    for group in range(1, 1 << edits):  # A group is a bit for each member.
        work += 1
        if popcount(group) != size:
            continue
        chances = first = second = third = 0
        for at in range(edits):
            if group >> at & 1:
                first, second, third = state.members[at], first, second
                chances += arrays.appearances[first]
        if chances == 0:  # No subset keeps these, so they score 0.
            return 1, 1, work
        if size <= 3:
            twice, thrice = _overlaps(arrays, size, first, second, third)
            lost = min(chances - twice - thrice, slack) + min(twice, slack) + min(thrice, slack)
            work += 2 * edits + (words + _STEP_WORK) * (size == 3)
        else:
            lost = _hits_lost(arrays, state, group, slack)
            work += size * size * (words + _STEP_WORK) // 2
        if lost * its_chances > most_lost * chances:
            most_lost, its_chances = lost, chances
    return most_lost, its_chances, work


@inlined
def _overlaps(
    arrays: SearchArrays, size: int, first: int, second: int, third: int
) -> tuple[int, int]:
    """The subsets that hold at least two, and all three, of a group of up to three features."""
    columns, together = arrays.columns, arrays.together
    if size < 3:
        return (int(together[first, second]) if size == 2 else 0), 0
    thrice = np.int64(0)
    for word in range(columns.shape[1]):
        all_three = columns[first, word] & columns[second, word] & columns[third, word]
        thrice += np.int64(popcount(all_three))
    pairs = together[first, second] + together[first, third] + together[second, third]
    return int(pairs - 2 * thrice), int(thrice)


@subroutine
def _hits_lost(arrays: SearchArrays, state: SearchState, group: int, slack: int) -> int:
    """The hits that a group loses when the spare votes go to the subsets that hold most of it."""
    holding, words, size = state.holding, arrays.columns.shape[1], 0
    for at in range(len(state.members)):
        if group >> at & 1:
            member, size = state.members[at], size + 1
            for word in range(words):
                holding[size, word] = holding[size - 1, word] & arrays.columns[member, word]
            for held in range(size - 1, 0, -1):
                for word in range(words):
                    holding[held, word] |= holding[held - 1, word] & arrays.columns[member, word]
    lost = 0
    for held in range(1, size + 1):
        subsets = np.int64(0)
        for word in range(words):
            subsets += np.int64(popcount(holding[held, word]))
        lost += min(int(subsets), slack)
    return lost


@inlined
def _may_be_rival(
    arrays: SearchArrays, state: SearchState, last: int, feature: int, limit: np.float32
) -> bool:
    """Whether a feature could be a rival, if all that it shares with the last member were open."""
    misses = np.int32(state.gains[last, feature] - arrays.shared[state.members[last], feature])
    return bool(np.float32(misses) <= limit * np.float32(arrays.appearances[feature]))


@inlined
def _rivals_bound(arrays: SearchArrays, state: SearchState, limit: np.float32) -> int:
    """A quick upper bound on the rivals. The members always pass, and are taken off."""
    edits, count = len(state.members), np.int32(0)
    for feature in range(len(arrays.appearances)):
        count = np.int32(count + _may_be_rival(arrays, state, edits - 1, feature, limit))
    return int(count - edits)


@subroutine
def _rivals(
    arrays: SearchArrays, state: SearchState, limit: np.float32, lost: int, chances: int
) -> int:
    """Count the unedited features that miss no greater share of their hits than the group can."""
    edits, rivals = len(state.members), 0
    _close(arrays, state, edits)
    for feature in range(len(arrays.appearances)):
        if _may_be_rival(arrays, state, edits - 1, feature, limit):
            misses = np.int64(0)
            for word in range(arrays.opposing.shape[1]):
                misses += np.int64(
                    popcount(state.open[edits, word] & arrays.opposing[feature, word])
                )
            rivals += misses * chances <= lost * arrays.appearances[feature]
    return rivals - edits
