"""The votes as one challenging label sees them: sets of subsets, one bit for each."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from whycert.subspace.certificates import kernels
from whycert.subspace.designs import Masks
from whycert.subspace.voting import Votes, VotingRule


class VoteBitsets:
    """Each feature's subsets as bits, with each label's votes in whole words of their own."""

    def __init__(self, masks: Masks, votes: Votes) -> None:
        self.labels = np.unique(votes)
        groups = [masks[votes == label] for label in self.labels]
        self.columns = np.hstack([_pack(group) for group in groups])
        self.voters = np.hstack([_pack(np.ones((len(group), 1), bool))[0] for group in groups])
        self.label_of_word = np.repeat(self.labels, [-(-len(group) // 64) for group in groups])
        self.appearances = _count(self.columns)

    @cached_property
    def together(self) -> NDArray[np.int32]:
        """For each pair of features, the subsets that keep both."""
        return _pairs(self.columns)


class Challenger:
    """An attacker's aim: to make `label` win.

    A subset is *open* while it votes for another label and holds no edited feature. The attacker
    chooses the vote of every subset that holds one.
    """

    def __init__(self, bitsets: VoteBitsets, votes: Votes, rule: VotingRule, label: int) -> None:
        self.bitsets, self.total = bitsets, len(votes)
        self._against = bitsets.label_of_word != label
        self._label, self.least_win = label, rule.least_win(label, self.total)
        self.open = int(np.count_nonzero(votes != label))
        self.gains = _count(self._columns())
        # The votes that beat each opponent, most first. Under a threshold there are no opponents.
        counts = rule.count(votes) if rule.threshold is None else []
        self._opponents = sorted(
            (
                (n + (other < label), other)
                for other, n in enumerate(counts)
                if n and other != label
            ),
            reverse=True,
        )
        # Edits lower the greatest of them by at most their gain.
        self.to_beat, self._leader = self._opponents[0] if self._opponents else (0, label)

    @cached_property
    def shared(self) -> NDArray[np.int32]:
        """For each pair of features, the open subsets that keep both."""
        return _pairs(self._columns())

    def slack(self, gain: int) -> int:
        """The most votes that the attacker can spare, if the edits reach `gain` open subsets."""
        return self.total - (self.open - gain) - max(self.least_win, self.to_beat - gain)

    def arrays(self) -> kernels.SearchArrays:
        """What the search reads. Features that gain most come first, so attacks show early."""
        order = np.argsort(-self.gains, kind="stable")
        label_of_word = self.bitsets.label_of_word[self._against]
        spans = [
            (*np.searchsorted(label_of_word, [other, other + 1]), other < self._label, to_beat)
            for to_beat, other in self._opponents
        ]
        opposing, voters = self._columns()[order], self.bitsets.voters[self._against]
        return kernels.SearchArrays(
            columns=np.ascontiguousarray(self.bitsets.columns[order]),
            opposing=np.ascontiguousarray(opposing),
            by_word=np.ascontiguousarray(opposing.T),
            voters=voters,
            minor=voters * (label_of_word != self._leader) * bool(self._opponents),
            opponents=np.array(spans, np.int64).reshape(-1, 4),
            appearances=self.bitsets.appearances[order].astype(np.int32),
            most_appearances=int(self.bitsets.appearances.max()),
            together=self.bitsets.together[np.ix_(order, order)],
            shared=self.shared[np.ix_(order, order)],
            most_shared=off_diagonal(self.shared).max(axis=1)[order],
            total=self.total,
            least_win=self.least_win,
            to_beat=self.to_beat,
            open=self.open,
        )

    def _columns(self) -> kernels.Bits:
        return self.bitsets.columns[:, self._against]


def off_diagonal(pairs: NDArray[np.int32]) -> NDArray[np.int32]:
    """Counts for pairs, with 0 where a feature meets itself."""
    pairs = pairs.copy()
    np.fill_diagonal(pairs, 0)
    return pairs


def _pack(masks: Masks) -> kernels.Bits:
    packed = np.zeros((masks.shape[1], -(-len(masks) // 64) * 8), np.uint8)
    packed[:, : -(-len(masks) // 8)] = np.packbits(masks, axis=0).T
    return packed.view(np.uint64)


def _count(columns: kernels.Bits) -> NDArray[np.int64]:
    return np.asarray(np.bitwise_count(columns).sum(axis=1, dtype=np.int64))


def _pairs(columns: kernels.Bits) -> NDArray[np.int32]:
    by_word, pairs = np.ascontiguousarray(columns.T), np.empty((len(columns),) * 2, np.int32)
    for rows, counts in zip(np.ascontiguousarray(columns), pairs, strict=True):
        kernels.count_among(by_word, rows, rows, counts)
    return pairs
