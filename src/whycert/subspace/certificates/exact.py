"""The exact-votes certificate: the very subsets that voted, in whole numbers."""

import numpy as np

from whycert.subspace.certificates import counts, kernels
from whycert.subspace.certificates.bounds import AttackBound, Rivals, ceilings, worst
from whycert.subspace.certificates.challengers import Challenger, VoteBitsets
from whycert.subspace.designs import Masks
from whycert.subspace.voting import Votes, VotingRule

_MOST_PAIR_CELLS = 50_000_000  # over all challengers' tables: 200 MB
_MOST_PAIR_WORK = 10_000_000_000
_MOST_SEARCHED_EDITS = 12  # One set of t edits has 2**t groups to weigh.
_SLICE = 50_000_000  # the work between looks at Ctrl-C


class VotedEnsemble:
    """The subsets that voted, and a budget of work to spend on sets of edits."""

    def __init__(
        self, masks: Masks, votes: Votes, rule: VotingRule, *, top: int, budget: int
    ) -> None:
        bitsets = VoteBitsets(masks, votes)
        self._challengers = [
            Challenger(bitsets, votes, rule, label) for label in rule.challengers(votes)
        ]
        self._features, self._top, self._budget = masks.shape[1], top, budget
        cells, words = (1 + len(self._challengers)) * self._features**2, len(bitsets.voters)
        self._has_pairs = cells <= _MOST_PAIR_CELLS and cells * words <= _MOST_PAIR_WORK

    def bound(self, edits: int) -> AttackBound:
        """The most that this many edits can do."""
        limits = ceilings(self._features, edits, self._top)
        found: Rivals | None = None
        bounds = []
        for challenger in self._challengers:
            bound = self._from_counts(challenger, edits, limits)
            if worst([found, bound]) != found:
                found, finished = self._search(challenger, found, limits)
                bounds += [] if finished else [bound]
        sound = worst([found, *bounds])
        return AttackBound(sound, loose=sound != found)

    def _from_counts(self, challenger: Challenger, edits: int, limits: Rivals) -> Rivals | None:
        bound = counts.from_features(challenger, edits)
        if bound is not None and self._has_pairs:
            bound = counts.from_pairs(challenger, edits)
        return None if bound is None else tuple(map(min, bound, limits))

    def _search(
        self, challenger: Challenger, found: Rivals | None, limits: Rivals
    ) -> tuple[Rivals | None, bool]:
        """Raise what has been found by this challenger's attacks, and say if all were tried."""
        if not self._has_pairs or self._budget <= 0 or len(limits) > _MOST_SEARCHED_EDITS:
            return found, False
        arrays = challenger.arrays()
        state = _start(arrays, found, limits)
        while state.status[kernels.DEPTH] != kernels.FINISHED and self._budget > 0:
            self._budget -= kernels.advance(arrays, state, min(_SLICE, self._budget))
        if state.status[kernels.FLIPPED]:
            found = tuple(map(min, state.rivals.tolist(), limits))
        return found, state.status[kernels.DEPTH] == kernels.FINISHED


def _start(
    arrays: kernels.SearchArrays, found: Rivals | None, limits: Rivals
) -> kernels.SearchState:
    edits, (features, words) = len(limits), arrays.opposing.shape
    state = kernels.SearchState(
        members=np.full(edits, -1, np.int64),
        open=np.zeros((edits + 1, words), np.uint64),
        gained=np.zeros(edits + 1, np.int64),
        gains=np.zeros((edits, features), np.int32),
        minor_gained=np.zeros(edits + 1, np.int64),
        minor_gains=np.zeros((edits, features), np.int32),
        best_gain=np.zeros(edits, np.int64),
        least_gain=np.zeros(edits, np.int64),
        holding=~np.zeros((edits + 1, arrays.columns.shape[1]), np.uint64),
        rivals=np.array(found or (0,) * edits, np.int64),
        ceilings=np.array(limits, np.int64),
        status=np.array([0, found is not None], np.int64),
    )
    state.open[0], state.gains[0] = arrays.voters, arrays.shared.diagonal()
    state.least_gain[0], state.best_gain[0] = state.gains[0].min(), state.gains[0].max()
    kernels.count_among(arrays.by_word, arrays.voters, arrays.minor, state.minor_gains[0])
    return state
