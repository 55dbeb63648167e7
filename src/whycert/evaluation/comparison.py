"""EnsembleSHAP against other ways to rank an input's features, under stated query caps."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from whycert.display import counted, listing
from whycert.errors import InputError, require_count
from whycert.evaluation import baselines, metrics
from whycert.evaluation.baselines import Scores
from whycert.evaluation.trials import Comparison, Trial
from whycert.subspace.chat.adapters import as_chat
from whycert.subspace.chat.replies import Chat
from whycert.subspace.probes import Probe

METHODS = "ensembleshap", "shapley", "lime", "icl", "random", "unnormalised"

_OWN = {"ensembleshap": baselines.ensembleshap, "unnormalised": baselines.unnormalised}
_CAPPED = {"shapley": baselines.shapley, "lime": baselines.lime}


def compare_attributions(
    ensemble: metrics.Voter,
    inputs: Iterable[Any],
    *,
    methods: Iterable[str] | None = None,
    caps: Iterable[int] = (1, 100),
    deletions: Iterable[float] = (0.1, 0.2),
    keywords: Iterable[Iterable[int]] | None = None,
    top: int = 5,
    chat: Any = None,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> Comparison:
    """Rank each input's features by each method, and measure the rankings and their cost.

    Every method explains the label that the ensemble gives the input. Tied scores go by position.

    Parameters
    ----------
    ensemble
        A `SubspaceEnsemble` or a `ChatGuard`.
    methods
        Any of "ensembleshap", "shapley", "lime", "icl", "random" and "unnormalised", which is
        EnsembleSHAP without frequency normalisation. By default all but the last, with "icl" only
        if there is a `chat`.
    caps
        The base-model queries that "shapley" and "lime" may spend on an input, as multiples of the
        ensemble's `n_samples`.
    deletions
        The shares of features to delete; see `faithfulness`.
    keywords, top
        For each input, the positions known to matter; see `keyword_scores`.
    chat
        The language model that "icl" asks, in any form that `ChatGuard` takes.
    progress
        Called after each input, with the number done.
    """
    given, names = metrics.listed(ensemble, inputs), _methods(methods, chat)
    multiples = sorted({require_count("A cap", cap, least=1) for cap in _several(caps, "caps")})
    rates = sorted(set(map(metrics.deletion_rate, _several(deletions, "deletions"))))
    top, seed = require_count("top", top, least=1), require_count("seed", seed, least=0)
    sizes = [ensemble.probe(x).n_features for x in given]  # Bad input is refused before any query.
    known = None if keywords is None else _keywords(list(keywords), sizes)
    asker = as_chat(chat) if "icl" in names else None
    runs = [(name, cap) for name in names for cap in (multiples if name in _CAPPED else [None])]
    trials = []
    for at, x in enumerate(given):
        reference = ensemble.probe(x)  # What it asks is charged to no method.
        label, wanted = reference.label(), max(top, math.ceil(rates[-1] * sizes[at]))
        for name, cap in runs:
            probe = replace(reference)
            random = np.random.default_rng([seed, at, METHODS.index(name), cap or 0])
            if (scores := _scores(name, probe, label, cap, asker, wanted, random)) is None:
                continue
            ranking = np.argsort(-scores, kind="stable").tolist()
            flipped = tuple(metrics.flips(reference, ranking, rate) for rate in rates)
            found = metrics.keyword_scores(ranking, known[at], top=top) if known else (None, None)
            trials.append(Trial(at, name, cap, probe.queries, flipped, *found))
        if progress:
            progress(at + 1)
    return Comparison(tuple(trials), tuple(runs), tuple(map(float, rates)), top, len(given))


def _scores(
    name: str,
    probe: Probe,
    label: int,
    cap: int | None,
    chat: Chat | None,
    wanted: int,
    random: np.random.Generator,
) -> Scores | None:
    if name in _OWN:
        return _OWN[name](probe, label)
    if cap is not None:
        return _CAPPED[name](probe, label, cap * probe.n_samples, random)
    if name == "icl" and chat is not None:
        return baselines.icl(probe, label, chat, min(wanted, probe.n_features), random)
    return random.random(probe.n_features)


def _several(values: Any, name: str) -> list[Any]:
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    if not (found := [values] if is_one else list(values)):
        raise InputError(f"{name} is empty. Give at least one, or leave it out.")
    return found


def _methods(methods: Iterable[str] | None, chat: Any) -> list[str]:
    if methods is None:
        methods = [name for name in METHODS[:-1] if name != "icl" or chat is not None]
    names = _several(methods, "methods")
    for name in names:
        if name not in METHODS:
            raise InputError(f"{name!r:.80} is not a method. Choose from {listing(METHODS)}.")
        baselines.require_library(name)
    if "icl" in names and chat is None:
        raise InputError("'icl' asks a language model. Pass one as chat=.")
    return list(dict.fromkeys(names))


def _keywords(keywords: list[Any], sizes: list[int]) -> list[list[int]]:
    if len(keywords) != len(sizes):
        raise InputError(
            f"keywords must hold one list for each of the {counted(len(sizes), 'input')}."
        )
    return [metrics.positions("keywords", *each) for each in zip(keywords, sizes, strict=True)]
