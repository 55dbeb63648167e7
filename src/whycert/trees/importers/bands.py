"""Labels made by cutting a probability, or a regressor's prediction, at some thresholds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.display import listing
from whycert.errors import InputError
from whycert.trees.importers.reading import Reading
from whycert.trees.model.arrays import Floats

MOST_CUTOFFS = 100  # Each one adds a column to the table of leaves.


def read_thresholds(given: Any, *, regresses: bool) -> tuple[Any, ...]:
    """Check the option `threshold`: one cut-off, or a list of them."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | set)
    cutoffs = tuple(given) if is_list and getattr(given, "shape", None) != () else (given,)
    low, high = (-math.inf, math.inf) if regresses else (0, 1)
    if not cutoffs or not all(
        is_number(one) and math.isfinite(one) and low <= one <= high for one in cutoffs
    ):
        kind = "a finite number" if regresses else "a probability from 0 to 1"
        raise InputError(f"threshold must be {kind}, or a list of them; got {given!r:.80}.")
    if any(first >= second for first, second in pairwise(cutoffs)):
        raise InputError(
            f"The cut-offs in threshold must rise, with none repeated; got {listing(cutoffs)}. "
            f"Pass {listing(sorted(set(cutoffs)))}, and any labels from the lowest band up."
        )
    if len(cutoffs) > MOST_CUTOFFS:
        raise InputError(f"threshold has {len(cutoffs)} cut-offs. Pass at most {MOST_CUTOFFS}.")
    return cutoffs


def is_number(value: Any) -> bool:
    """Whether a value is a real number, and no boolean."""
    return isinstance(value, Real) and not isinstance(value, bool)


def in_bands(reading: Reading, cutoffs: Sequence[Any], labels: NDArray[Any]) -> Reading:
    """The model whose label's position is the number of cut-offs that its value reaches."""
    reading.require_one_score()
    model, head = (_Bands(one, tuple(cutoffs), labels) for one in (reading.model, reading.head))
    return replace(
        reading, model=model, head=head, labels=labels, wrapped=True, cutoffs=tuple(cutoffs)
    )


@dataclass(frozen=True, eq=False)
class _Bands:
    inner: Any
    cutoffs: tuple[Any, ...]
    labels: NDArray[Any]

    def predict_proba(self, table: Any) -> Floats:
        return np.asarray(self.inner.predict_proba(table))

    def predict(self, table: Any) -> NDArray[Any]:
        # One by one, a Python float is rounded to meet a float32 value, as in the user's own test.
        values = self.predict_proba(table)[:, 1]
        return np.asarray(self.labels[np.sum([values >= cut for cut in self.cutoffs], axis=0)])


def as_scored(reading: Reading) -> Reading:
    """A regressor behind a classifier's two methods. Any other model is returned as it is."""
    if not reading.ensemble.regresses:
        return reading
    return replace(reading, model=_Scored(reading.model), head=_Scored(reading.head))


@dataclass(frozen=True, eq=False)
class _Scored:
    """It has one label. Its prediction stands where a second label's probability would."""

    regressor: Any

    def predict_proba(self, table: Any) -> Floats:
        values = np.ravel(self.regressor.predict(table))
        return np.column_stack([-values, values])

    def predict(self, table: Any) -> NDArray[Any]:
        return np.zeros(len(self.predict_proba(table)), np.intp)
