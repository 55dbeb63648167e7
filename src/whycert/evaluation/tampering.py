"""Inputs with known tampering, to test whether an attribution of your own classifier finds it."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.errors import InputError, require_count
from whycert.subspace.ensemble import SubspaceEnsemble
from whycert.subspace.inputs.patches import Patches
from whycert.subspace.inputs.words import Words
from whycert.subspace.rates import exact_rate

_CORE = re.compile(r"(\W*)(.*?)(\W*)", re.DOTALL)  # a word inside its punctuation


class Tampered(NamedTuple):
    """An input, and the positions of the features that were put there."""

    input: Any
    keywords: tuple[int, ...]


def plant_triggers(text: str, triggers: Iterable[str], *, seed: int = 0) -> Tampered:
    """Insert each trigger word at a random place among a text's whitespace-separated words.

    A classifier that is trained on such texts, all with one label, learns a backdoor.
    """
    given = [triggers] if isinstance(triggers, str) else list(triggers)
    if not given or not all(isinstance(word, str) and word.split() == [word] for word in given):
        raise InputError("triggers must list at least one word, and none may hold a space.")
    words = list(Words().split(text).names)
    random = np.random.default_rng(require_count("seed", seed, least=0))
    places = random.choice(len(words) + len(given), len(given), replace=False).tolist()
    for at, trigger in sorted(zip(places, given, strict=True)):
        words.insert(at, trigger)
    return Tampered(" ".join(words), tuple(sorted(places)))


def stamp_patch(
    image: NDArray[Any], stamp: NDArray[Any], *, at: tuple[int, int], features: Patches
) -> Tampered:
    """Paste a stamp with its top left corner `at` a (row, column), and name the patches it meets.

    Both are arrays with any channels last.
    """
    grid, stamp = features.split(image).origin.grid, np.asarray(stamp)
    if grid is None or not isinstance(image, np.ndarray) or features.channels == "first":
        raise InputError("Pass the image as a NumPy array, with any channels last.")
    top, left = (require_count("at", side, least=0) for side in at)
    stamped = image.copy()
    area = stamped[top:, left:][tuple(map(slice, stamp.shape[:2]))]
    if area.shape != stamp.shape or not stamp.size:
        raise InputError(
            f"A stamp of shape {stamp.shape} does not fit an image of shape {image.shape} at {at}."
        )
    area[:] = stamp
    rows = np.arange(top, top + stamp.shape[0]) // grid.patch_height
    columns = np.arange(left, left + stamp.shape[1]) // grid.patch_width
    return Tampered(stamped, tuple(np.unique(rows[:, None] * grid.shape[1] + columns).tolist()))


def substitute_synonyms(
    ensemble: SubspaceEnsemble,
    text: str,
    synonyms: Mapping[str, Iterable[str]],
    *,
    most: float = 0.25,
) -> Tampered | None:
    """Replace words by synonyms until a classifier's label changes; or None if it does not.

    Words are visited once, those that most support the label first. Each takes the synonym that
    costs the label the most votes, if any does.

    Parameters
    ----------
    synonyms
        From a word in lower case, without punctuation, to its replacements.
    most
        The greatest share of the words to replace, rounded up.
    """
    if not isinstance(ensemble, SubspaceEnsemble) or not isinstance(text, str):
        raise InputError("Synonyms test a classifier. Pass a SubspaceEnsemble and a text.")
    rate, clean = exact_rate("most", most), ensemble.explain(text, compare=False)
    if clean.origin.kind != "word" or clean.rule.is_open:
        raise InputError("Synonyms replace words in place. Use features=Words(), and list labels=.")
    label, votes = clean.rule.winner(clean.votes), clean.votes.copy()
    edited: list[int] = []
    for at in clean.top(len(clean.features)):
        if len(edited) >= math.ceil(rate * len(clean.features)):
            break
        touched, before = clean.masks[:, at], text
        for candidate in _rewordings(ensemble, before, at, synonyms):
            probe = ensemble.probe(candidate)
            if probe.n_features != len(clean.features):  # The synonym is no single word.
                continue
            found = probe.votes(clean.masks[touched])
            if (found == label).sum() < (votes[touched] == label).sum():
                text, votes[touched] = candidate, found
        edited += [at] if text != before else []
        if clean.rule.winner(votes) != label and ensemble.predict(text) != clean.prediction:
            return Tampered(text, tuple(sorted(edited)))
    return None


def _rewordings(
    ensemble: SubspaceEnsemble, text: str, at: int, synonyms: Mapping[str, Iterable[str]]
) -> list[str]:
    start, end = (ensemble.probe(text).pieces.origin.spans or ())[at]
    match = _CORE.fullmatch(text, start, end)
    start, end = match.span(2) if match else (start, end)
    word = text[start:end]
    cased = str.capitalize if word.istitle() else str
    return [text[:start] + cased(each) + text[end:] for each in synonyms.get(word.lower(), ())]
