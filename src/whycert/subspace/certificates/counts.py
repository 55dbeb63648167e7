"""Bounds that hold for every set of edits at once, from counts alone. Sound, but looser."""

import math

import numpy as np
from numpy.typing import NDArray

from whycert.subspace.certificates.bounds import Rivals
from whycert.subspace.certificates.challengers import Challenger, off_diagonal


def from_features(challenger: Challenger, edits: int) -> Rivals | None:
    """The bound from each feature's own counts."""
    gain = min(challenger.open, int(_sum_of_greatest(challenger.gains, edits)))
    overlap = int(challenger.bitsets.appearances.max())
    return _rivals(challenger, edits, gain, np.full(len(challenger.gains), gain), overlap)


def from_pairs(challenger: Challenger, edits: int) -> Rivals | None:
    """The bound from the counts of each pair of features, which is tighter."""
    gains, shared = challenger.gains, challenger.shared
    # A set gains at most one member's subsets, and what each other member adds to those alone.
    # That holds for any member, so the smallest of its members' sums bounds it.
    through = gains + _sum_of_greatest(gains.astype(np.int32) - shared, edits - 1)
    gain = min(challenger.open, int(np.sort(through)[-edits]))
    rises = _sum_of_greatest(off_diagonal(shared), edits)
    overlap = int(off_diagonal(challenger.bitsets.together).max())
    return _rivals(challenger, edits, gain, np.minimum(rises, gain), overlap)


def _rivals(
    challenger: Challenger, edits: int, gain: int, rises: NDArray[np.int64], overlap: int
) -> Rivals | None:
    """Bound the rivals of any set of edits.

    Together they reach at most `gain` open subsets, of which at most `rises[u]` keep feature u,
    and no two of them share more than `overlap` subsets.
    """
    if (slack := challenger.slack(gain)) < 0:
        return None
    appearances = challenger.bitsets.appearances
    fewest, misses = np.sort(appearances), np.maximum(0, challenger.gains - rises)
    rivals = []
    for members in range(edits, 0, -1):
        # A spared vote costs one hit, and one more for each further member in its subset.
        lost = min(members * slack, slack + math.comb(members, 2) * overlap)
        outranking = misses * int(fewest[:members].sum()) <= lost * appearances
        rivals.append(min(len(appearances) - edits, int(outranking.sum())))
    return tuple(rivals)


def _sum_of_greatest(values: NDArray[np.integer], count: int) -> NDArray[np.int64]:
    greatest = np.partition(values, -count, axis=-1)[..., values.shape[-1] - count :]
    return np.asarray(greatest.sum(axis=-1, dtype=np.int64))
