"""Whether a ranking of an input's features moves the label, and finds those known to matter."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from statistics import fmean
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from whycert.display import counted, listing
from whycert.errors import InputError, require_count
from whycert.subspace.probes import Probe
from whycert.subspace.rates import exact_rate


@runtime_checkable
class Voter(Protocol):
    """A `SubspaceEnsemble` or a `ChatGuard`."""

    def probe(self, x: Any, /) -> Probe:
        """An input, ready to be voted on with features deleted."""


class KeywordScores(NamedTuple):
    """How the top of a ranking compares with features that are known to matter."""

    precision: float  # the share of the top that is known
    recall: float  # the share of the known that is in the top


def faithfulness(
    ensemble: Voter,
    inputs: Iterable[Any],
    rankings: Iterable[Sequence[int]],
    *,
    deletion: float = 0.1,
) -> float:
    """The share of inputs whose label changes when their best-ranked features are deleted.

    Parameters
    ----------
    ensemble
        A `SubspaceEnsemble` or a `ChatGuard`, which decides again after the deletion.
    rankings
        For each input, positions from best to worst, as `Attribution.top` gives them.
    deletion
        The share of features to delete. It is rounded up, and at least one feature stays.
    """
    rate, given, orders = deletion_rate(deletion), listed(ensemble, inputs), list(rankings)
    if len(orders) != len(given):
        raise InputError(
            f"Got {counted(len(given), 'input')}, but {counted(len(orders), 'ranking')}."
        )
    probes = map(ensemble.probe, given)
    return fmean(flips(probe, order, rate) for probe, order in zip(probes, orders, strict=True))


def keyword_scores(
    ranking: Sequence[int], keywords: Iterable[int], *, top: int = 5
) -> KeywordScores:
    """The precision and recall of known positions in the top of a ranking.

    Examples
    --------
    >>> keyword_scores([3, 0, 1, 2, 4], [3, 4], top=4)
    KeywordScores(precision=0.25, recall=0.5)
    """
    best = positions("ranking", ranking)[: require_count("top", top, least=1)]
    known = positions("keywords", keywords)
    hits = len(set(best) & set(known))
    return KeywordScores(hits / len(best), hits / len(known))


def flips(probe: Probe, ranking: Sequence[int], deletion: Fraction) -> bool:
    """Whether deleting the top of a ranking changes one input's label."""
    count = min(math.ceil(deletion * probe.n_features), probe.n_features - 1)
    if len(order := positions("A ranking", ranking, probe.n_features)) < count:
        raise InputError(
            f"A ranking holds {counted(len(order), 'position')}, but {count:,} are to be deleted. "
            "Rank every feature."
        )
    kept = np.ones(probe.n_features, bool)
    kept[order[:count]] = False
    return probe.label(kept) != probe.label()


def deletion_rate(deletion: object) -> Fraction:
    """A share of features to delete, checked."""
    if not (rate := exact_rate("deletion", deletion)):
        raise InputError("A deletion of 0 changes nothing. Give a share such as 0.1.")
    return rate


def listed(ensemble: object, inputs: Any) -> list[Any]:
    """A user's inputs as a list, with a table's rows as dicts. It checks their ensemble too."""
    if isinstance(ensemble, type) or not isinstance(ensemble, Voter):
        raise InputError(f"Pass a SubspaceEnsemble or ChatGuard, not a {type(ensemble).__name__}.")
    if hasattr(inputs, "columns"):
        import narwhals as nw

        inputs = nw.from_native(inputs, eager_only=True).rows(named=True)
    if isinstance(inputs, str) or not isinstance(inputs, Iterable) or not (given := list(inputs)):
        raise InputError("inputs must be a list of texts, images or rows, with at least one.")
    return given


def positions(name: str, given: Any, features: float = math.inf) -> list[int]:
    """Distinct positions among an input's features, at least one."""
    found = list(given) if isinstance(given, Iterable) else [given]
    are_whole = all(isinstance(at, int | np.integer) and not isinstance(at, bool) for at in found)
    if (
        not (found and are_whole)
        or len(set(found)) < len(found)
        or not 0 <= min(found) <= max(found) < features
    ):
        raise InputError(
            f"{name} must list distinct positions of the input's features, counted from 0; "
            f"got [{listing(found)}]."
        )
    return [int(at) for at in found]
