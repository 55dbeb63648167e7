"""The exact-votes certificate: the very subsets that voted, in whole numbers."""

import numpy as np

from whycert.subspace.certificates import counts, kernels
from whycert.subspace.certificates.bounds import AttackBound, Rivals, ceilings, worst
from whycert.subspace.certificates.contests import Ballots, Contest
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
        ballots = Ballots(masks, votes)
        self._contests = [Contest(ballots, votes, rule, label) for label in rule.challengers(votes)]
        self._features, self._top, self._budget = masks.shape[1], top, budget
        cells, words = (1 + len(self._contests)) * self._features**2, len(ballots.voters)
        self._has_pairs = cells <= _MOST_PAIR_CELLS and cells * words <= _MOST_PAIR_WORK

    def bound(self, edits: int) -> AttackBound:
        """The most that this many edits can do."""
        limits = ceilings(self._features, edits, self._top)
        found: Rivals | None = None
        bounds = []
        for contest in self._contests:
            bound = self._from_counts(contest, edits, limits)
            if worst([found, bound]) != found:
                found, finished = self._search(contest, found, limits)
                bounds += [] if finished else [bound]
        sound = worst([found, *bounds])
        return AttackBound(sound, loose=sound != found)

    def _from_counts(self, contest: Contest, edits: int, limits: Rivals) -> Rivals | None:
        bound = counts.from_features(contest, edits)
        if bound is not None and self._has_pairs:
            bound = counts.from_pairs(contest, edits)
        return None if bound is None else tuple(map(min, bound, limits))

    def _search(
        self, contest: Contest, found: Rivals | None, limits: Rivals
    ) -> tuple[Rivals | None, bool]:
        """Raise what has been found by this contest's attacks, and say if all were tried."""
        if not self._has_pairs or self._budget <= 0 or len(limits) > _MOST_SEARCHED_EDITS:
            return found, False
        board = contest.arrays()
        walk = _start(board, found, limits)
        while walk.status[kernels.DEPTH] != kernels.FINISHED and self._budget > 0:
            self._budget -= kernels.advance(board, walk, min(_SLICE, self._budget))
        if walk.status[kernels.FLIPPED]:
            found = tuple(map(min, walk.rivals.tolist(), limits))
        return found, walk.status[kernels.DEPTH] == kernels.FINISHED


def _start(board: kernels.Board, found: Rivals | None, limits: Rivals) -> kernels.Walk:
    edits, (features, words) = len(limits), board.opposing.shape
    walk = kernels.Walk(
        members=np.full(edits, -1, np.int64),
        open=np.zeros((edits + 1, words), np.uint64),
        gained=np.zeros(edits + 1, np.int64),
        gains=np.zeros((edits, features), np.int32),
        minor_gained=np.zeros(edits + 1, np.int64),
        minor_gains=np.zeros((edits, features), np.int32),
        best_gain=np.zeros(edits, np.int64),
        least_gain=np.zeros(edits, np.int64),
        holding=~np.zeros((edits + 1, board.columns.shape[1]), np.uint64),
        rivals=np.array(found or (0,) * edits, np.int64),
        ceilings=np.array(limits, np.int64),
        status=np.array([0, found is not None], np.int64),
    )
    walk.open[0], walk.gains[0] = board.voters, board.shared.diagonal()
    walk.least_gain[0], walk.best_gain[0] = walk.gains[0].min(), walk.gains[0].max()
    kernels.count_among(board.by_word, board.voters, board.minor, walk.minor_gains[0])
    return walk
