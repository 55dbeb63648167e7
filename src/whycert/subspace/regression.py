"""Each feature's effect on a model's output, by ridge regression on the masks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.subspace.designs import Masks

Values = NDArray[np.float64]

_PENALTIES = np.geomspace(1e-10, 100, 49)  # as multiples of the mean squared singular value
_DIGITS = 6  # kept of the greatest effect, so that rounding does not rank equal features


class Effects(NamedTuple):
    """What keeping each feature adds to the output, and the standard error of that."""

    values: Values
    errors: Values


def fit(masks: Masks, outputs: Values, *, exhaustive: bool = False) -> Effects:
    """Bayesian ridge regression, with the penalty that gives the greatest marginal likelihood.

    There may be fewer subsets than features. If they are `exhaustive`, nothing was sampled: the
    fit is by least squares, and has no error.
    """
    samples, features = masks.shape
    X, y = masks - masks.mean(axis=0), outputs - outputs.mean()
    if not np.ptp(outputs) or not X.any():
        return Effects(np.zeros(features), np.zeros(features))
    squares, directions = _spectrum(X)
    correlations = directions.T @ (X.T @ y)
    explained = correlations**2 / squares
    penalties = _PENALTIES[:, None] * squares.mean()
    kept = penalties / (squares + penalties)  # the share of each component left as residual
    residuals = max(0.0, y @ y - explained.sum()) + kept @ explained
    deviances = (samples - 1) * np.log(residuals) - np.log(kept).sum(axis=1)
    best = 0 if exhaustive else int(deviances.argmin())
    penalty, noise = penalties[best, 0], residuals[best] / (samples - 1)
    values = directions @ (correlations / (squares + penalty))
    # A direction that no subset explored keeps its prior variance.
    unexplored = np.maximum(0, 1 - (directions**2).sum(axis=1)) * (len(squares) < features)
    variances = noise * (directions**2 @ (1 / (squares + penalty)) + unexplored / penalty)
    digits = _DIGITS - int(np.log10(np.abs(y).max()))
    errors = np.zeros(features) if exhaustive else np.sqrt(variances)
    return Effects(values.round(digits) + 0.0, errors.round(digits))


def _spectrum(X: Values) -> tuple[Values, Values]:
    """Non-zero squared singular values and right singular vectors, by the smaller Gram matrix."""
    is_tall = X.shape[0] >= X.shape[1]
    squares, vectors = np.linalg.eigh(X.T @ X if is_tall else X @ X.T)
    nonzero = squares > 1e-9 * squares[-1]
    squares, vectors = squares[nonzero], vectors[:, nonzero]
    return squares, vectors if is_tall else X.T @ vectors / np.sqrt(squares)
