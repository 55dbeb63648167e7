"""Which subsets vote. Ours depend on sizes and the seed, never on what the input says."""

import math
from collections.abc import Hashable, Iterable
from fractions import Fraction
from functools import lru_cache
from itertools import combinations
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from whycert.errors import InputError

Masks = NDArray[np.bool_]  # subset by feature, True where the feature is kept
Design = Literal["fixed", "independent"]

_MOST_CACHED_CELLS = 500_000


def subset_size(features: int, drop_rate: Fraction) -> int:
    """How many features each subset keeps."""
    return max(1, features - math.floor(drop_rate * features))


def draw(design: Design, features: int, size: int, samples: int, seed: int) -> Masks:
    """A design's subsets, read-only. Small ones are kept for the next input of the same length."""
    make = _cached if features * samples <= _MOST_CACHED_CELLS else _make
    return make(design, features, size, samples, seed)


def _make(design: Design, features: int, size: int, samples: int, seed: int) -> Masks:
    masks = (balanced if design == "fixed" else independent)(features, size, samples, seed)
    masks.flags.writeable = False
    return masks


_cached = lru_cache(maxsize=128)(_make)


def by_first_occurrence(values: Iterable[Hashable]) -> NDArray[np.intp]:
    """Number the distinct values from 0, in the order in which they first occur."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.intp)


def balanced(features: int, size: int, samples: int, seed: int) -> Masks:
    """Every subset once, if there are at most `samples`; or else that many balanced ones.

    Each takes the least-used features, so that no feature appears twice more than another.
    """
    # With 0 < size < features there are at least `features` subsets, so long inputs skip comb().
    if size == features or (features <= samples and math.comb(features, size) <= samples):
        every = np.array(list(combinations(range(features), size)))
        masks = np.zeros((len(every), features), bool)
        np.put_along_axis(masks, every, True, axis=1)
        return masks
    return _draw(features, size, samples, seed, balance=True)


def independent(features: int, size: int, samples: int, seed: int) -> Masks:
    """Uniform subsets, drawn independently. When nothing is dropped there is only one."""
    return _draw(features, size, 1 if size == features else samples, seed, balance=False)


def common_size(masks: Masks) -> int | None:
    """How many features each subset keeps, or None if they differ."""
    sizes = np.count_nonzero(masks, axis=1)
    return int(sizes[0]) if (sizes == sizes[0]).all() else None


def is_complete(masks: Masks) -> bool:
    """Whether these are all the subsets of one size, each once."""
    size, (samples, features) = common_size(masks), masks.shape
    if not size or (size < features and features > samples):
        return False
    if math.comb(features, size) != samples:
        return False
    return len({mask.tobytes() for mask in masks}) == len(masks)


def read_masks(masks: Any) -> Masks:
    """A checked copy of the subsets that someone else's ensemble used."""
    remedy = "Pass an N by d array that is True where a feature was kept."
    try:
        given = np.asarray(masks.toarray() if hasattr(masks, "toarray") else masks)
        given = np.array(given.tolist()) if given.dtype == object else given
    except ValueError:
        raise InputError(f"The masks differ in length. {remedy}") from None
    if given.ndim != 2 or not given.size:
        raise InputError(f"masks has shape {given.shape}. {remedy}")
    if given.dtype.kind not in "biuf" or not np.array_equal(kept := given.astype(bool), given):
        raise InputError(f"masks holds values other than True and False. {remedy}")
    return kept


def _draw(features: int, size: int, samples: int, seed: int, *, balance: bool) -> Masks:
    random = np.random.default_rng(seed)
    masks = np.zeros((samples, features), bool)
    uses = np.zeros(features)
    for mask in masks:
        # The random part stays under one use, so it only breaks ties.
        mask[np.argpartition(uses + random.random(features) / 2, size - 1)[:size]] = True
        if balance:
            uses += mask
    return masks
