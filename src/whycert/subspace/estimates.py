"""What the votes say of the ideal ensemble, in which every subset of one size votes once."""

import math

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.intp]


def standard_errors(hits: Counts, appearances: Counts) -> NDArray[np.float64]:
    """The binomial standard error of each score, or NaN for a feature that was never kept."""
    # Half a vote for each side, so that a few unanimous votes do not pass for certainty.
    shares = (hits + 0.5) / (appearances + 1)
    return np.asarray(np.sqrt(shares * (1 - shares) / _or_nan(appearances)) / len(hits))


def p_values(hits: Counts, appearances: Counts, votes: int, total: int) -> NDArray[np.float64]:
    """Fisher's exact test: the chance of so many hits if a label's votes fell at random."""
    from scipy.stats import hypergeom

    pairs, places = np.unique([hits, appearances], axis=1, return_inverse=True)
    return np.asarray(hypergeom.sf(pairs[0] - 1, total, votes, pairs[1])[places.ravel()])


def shapley_values(
    hits: Counts, appearances: Counts, *, share: float, size: int, empty_value: float
) -> NDArray[np.float64]:
    """The Shapley values of the game in which a coalition is worth its subsets' share of votes.

    A coalition too small to hold a subset is worth `empty_value`.
    """
    features = len(hits)
    harmonic = math.fsum(1 / count for count in range(size, features))
    weight = size * harmonic / max(1, features - size)
    return (share - empty_value) / features + weight * (hits / _or_nan(appearances) - share)


def _or_nan(appearances: Counts) -> NDArray[np.float64]:
    return np.where(appearances > 0, appearances, np.nan)
