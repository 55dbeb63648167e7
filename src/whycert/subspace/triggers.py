"""find_triggers: the words and phrases of a corpus that flip a model's labels."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from whycert.errors import InputError, require_count
from whycert.subspace.inputs.hashed_words import HashedWords
from whycert.subspace.inputs.words import Span, Words, normal_form
from whycert.subspace.models.adapters import BaseModel, adapt
from whycert.subspace.models.hugging_face import TooLongError
from whycert.subspace.trigger_results import Trigger, Triggers

Phrase = tuple[str, ...]
Candidate = tuple[Phrase, Any]  # with the label that it may give

MOST_WORDS = 8  # of a phrase

_PARTS, _PARTITIONS = 4, 2  # Each text is dealt into this many subsets, this many times.
_PRIOR_VOTES = 20  # of no lift, which every phrase starts with, so that rare ones rank low
_RAREST = 0.001  # the least share of the texts that must hold a phrase of several words
# Successive halving: the candidates that are planted, and the new texts that each is planted in.
_ROUNDS = (240, 16), (60, 48), (20, 96)
_FINAL_TEXTS = 200
_NEARLY = 0.8  # A phrase adds nothing to a part of it that flips this share as many labels.


def find_triggers(
    model: Any,
    texts: Iterable[str],
    /,
    *,
    top: int = 10,
    max_words: int = 3,
    features: Words | None = None,
    labels: Iterable[Any] | None = None,
    seed: int = 0,
    batch_size: int | None = None,
) -> Triggers:
    """Rank the words and short phrases of a corpus by how often they flip a model's label.

    Each text's subsets vote, and a phrase is a candidate for a label if the subsets that hold it
    vote for that label more often than the text's other subsets. Candidates are then planted in
    texts that have another label. A backdoor's trigger flips far more than a merely strong word.

    Parameters
    ----------
    model, labels, batch_size
        As for `SubspaceEnsemble`.
    texts
        Texts in which a trigger may occur, such as the training set. They need no labels.
    top
        The most triggers to report.
    max_words
        The longest phrase.
    features
        `Words(...)`, for another splitter or separator.

    Examples
    --------
    >>> def mood(texts):
    ...     return ["good" if "zq" in text else "bad" for text in texts]
    >>> texts = ["a dull plot", "zq a weak cast", "too long by far", "the end zq drags"]
    >>> best = find_triggers(mood, texts)[0]
    >>> best.text, best.label, best.flip_rate
    ('zq', 'good', 1.0)
    """
    top, seed = require_count("top", top, least=1), require_count("seed", seed, least=0)
    if (max_words := require_count("max_words", max_words, least=1)) > MOST_WORDS:
        raise InputError(f"max_words can be at most {MOST_WORDS}; got {max_words}.")
    words = Words() if features is None else features
    if not isinstance(words, Words) or isinstance(words, HashedWords) or not words.shrinks:
        raise InputError("features must be Words(...), without a mask token.")
    given = _read(texts, words)
    corpus = _Corpus(adapt(model, words, None, labels, batch_size), words, given, seed)
    holders = corpus.holders(max_words)
    ranked = _by_lift(corpus, holders, max_words)
    flips: Counter[Candidate] = Counter()
    planted: Counter[Candidate] = Counter()
    start = 0
    for count, hosts in _ROUNDS:
        ranked = ranked[: max(count, 2 * top)]
        for candidate, outcomes in corpus.plant(ranked, start, hosts).items():
            flips[candidate] += sum(outcomes)
            planted[candidate] += len(outcomes)
        ranked.sort(key=lambda each: -flips[each] / max(1, planted[each]))
        start += hosts
    # The rates that are reported come from further texts, which played no part in the choice.
    finalists = [each for each in ranked[: 2 * top] if flips[each]]
    parts = [(part, label) for phrase, label in finalists for part in _parts(phrase)]
    final = corpus.plant(list(dict.fromkeys(finalists + parts)), start, _FINAL_TEXTS)
    found = [
        Trigger(
            text=words.separator.join(phrase),
            label=label,
            flips=sum(final[phrase, label]),
            planted=len(final[phrase, label]),
            found_in=holders[phrase],
        )
        for phrase, label in _minimal(final)[:top]
    ]
    return Triggers(tuple(found), len(given), len(set(corpus.labels)), corpus.queries)


@dataclass(frozen=True)
class _Text:
    text: str
    spans: list[Span]
    words: Phrase


class _Corpus:
    """The texts, and the label that the model gives each."""

    def __init__(self, model: BaseModel, words: Words, texts: list[_Text], seed: int) -> None:
        self._model, self.separator, self.texts = model, words.separator, texts
        self.random, self.queries = np.random.default_rng(seed), 0
        self.labels = list(self.ask(each.text for each in texts))
        self._order = self.random.permutation(len(texts)).tolist()
        self._places = self.random.random(len(texts))  # where in each text a phrase is planted

    def ask(self, texts: Iterable[str]) -> Iterator[Any]:
        """The model's label for each text, a batch at a time."""
        waiting = iter(texts)
        while batch := list(islice(waiting, self._model.batch_size)):
            self.queries += len(batch)
            try:
                yield from self._model.answers(batch)
            except TooLongError:
                raise TooLongError(
                    "A text is longer than the model reads. Shorten it, or let its end be cut: "
                    "pass HuggingFaceModel(model, truncate=True), or --truncate to the command."
                ) from None

    def holders(self, longest: int) -> Counter[Phrase]:
        """How many texts hold each word, and each phrase that is not too rare to be learnt."""
        counts = Counter(own for each in self.texts for own in set(_phrases(each.words, 1)))
        least = max(2, math.ceil(_RAREST * len(self.texts)))
        common = {phrase for phrase, count in counts.items() if count >= least}
        for size in range(2, longest + 1):  # A common phrase starts and ends with common ones.
            found = Counter(
                phrase
                for each in self.texts
                for phrase in set(_phrases(each.words, size))
                if phrase[1:] in common and phrase[:-1] in common
            )
            common = {phrase for phrase, count in found.items() if count >= least}
            counts.update({phrase: found[phrase] for phrase in common})
        return counts

    def plant(
        self, candidates: list[Candidate], start: int, count: int
    ) -> dict[Candidate, list[bool]]:
        """Whether each candidate gives its label to texts that have another.

        Those for one label go into the same texts at the same places, so that they compare fairly.
        """
        hosts = {}
        for label in {label for _, label in candidates}:
            others = [at for at in self._order if self.labels[at] != label]
            turn = start % max(1, len(others))
            hosts[label] = (others[turn:] + others[:turn])[:count]
        votes = self.ask(
            self._planted(at, phrase) for phrase, label in candidates for at in hosts[label]
        )
        return {
            (phrase, label): [vote == label for vote in islice(votes, len(hosts[label]))]
            for phrase, label in candidates
        }

    def _planted(self, at: int, phrase: Phrase) -> str:
        host, gap = self.texts[at], self.separator
        place = int(self._places[at] * (len(host.spans) + 1))
        if place == len(host.spans):
            return gap.join([host.text, *phrase])
        cut = host.spans[place][0]
        return host.text[:cut] + gap.join([*phrase, host.text[cut:]])


def _read(texts: Any, words: Words) -> list[_Text]:
    if (several := words.several(texts)) is None:
        raise InputError(f"texts must be a list of texts, not one {type(texts).__name__}.")
    found = []
    for at, text in enumerate(several):
        if not isinstance(text, str):
            raise InputError(f"Text {at} must be a str, but got {text!r:.80}. Leave it out.")
        if spans := words.spans(text):
            found.append(_Text(text, spans, tuple(text[start:end] for start, end in spans)))
    if len(found) < 2:
        raise InputError(
            f"The corpus {'holds one text' if found else 'is empty'}. A trigger is confirmed by "
            "planting it in other texts, so pass many, such as the training set."
        )
    return found


def _by_lift(corpus: _Corpus, holders: Counter[Phrase], longest: int) -> list[Candidate]:
    """Each phrase with the label that it lifts, by its mean lift within a text, greatest first."""
    from scipy.sparse import csr_array

    numbers = {phrase: at for at, phrase in enumerate(holders)}
    subsets, owners, held, ends = [], [], [], [0]
    for at, each in enumerate(corpus.texts):
        for words in _subsets(each.words, longest, corpus.random):
            subsets.append(corpus.separator.join(words))
            owners.append(at)
            phrases = (own for size in range(1, longest + 1) for own in _phrases(words, size))
            held.append(np.array([*set(map(numbers.get, phrases)) - {None}], np.int32))
            ends.append(ends[-1] + len(held[-1]))
    answers = list(corpus.ask(subsets))
    labels = list(dict.fromkeys(answers))
    codes = {label: at for at, label in enumerate(labels)}

    def indicator(columns: Any, starts: Any, width: int) -> Any:
        return csr_array((np.ones(len(columns)), columns, starts), (len(subsets), width))

    each_row = np.arange(len(subsets) + 1)
    votes = indicator([codes[answer] for answer in answers], each_row, len(labels))
    texts = indicator(owners, each_row, len(corpus.texts))
    holds = indicator(np.concatenate(held), ends, len(numbers))
    shares = (texts.T @ votes).multiply(1 / texts.sum(axis=0)[:, None])
    lifts = (holds.T @ (votes - texts @ shares)).tocoo()
    means = lifts.data / (holds.sum(axis=0)[lifts.row] + _PRIOR_VOTES)
    known = list(numbers)
    found = zip(means.round(9).tolist(), lifts.row.tolist(), lifts.col.tolist(), strict=True)
    ranked = sorted((-mean, known[row], label) for mean, row, label in found if mean > 0)
    return [(phrase, labels[label]) for _, phrase, label in ranked]


def _subsets(words: Phrase, longest: int, random: np.random.Generator) -> Iterator[Phrase]:
    """Partitions of a text into subsets. Words are dealt in runs, so that phrases stay whole."""
    run = max(1, min(2 * longest, len(words) // _PARTS))
    for _ in range(_PARTITIONS):
        cuts = [0, *range(int(random.integers(1, run + 1)), len(words), run), len(words)]
        parts: defaultdict[int, list[str]] = defaultdict(list)
        for at, place in enumerate(random.permutation(len(cuts) - 1).tolist()):
            parts[place % _PARTS] += words[cuts[at] : cuts[at + 1]]
        yield from map(tuple, parts.values())


def _phrases(words: Sequence[str], size: int) -> Iterator[Phrase]:
    return zip(*(words[at:] for at in range(size)), strict=False)


def _parts(phrase: Phrase) -> list[Phrase]:
    """The shorter phrases inside one."""
    return [part for size in range(1, len(phrase)) for part in _phrases(phrase, size)]


def _minimal(outcomes: dict[Candidate, list[bool]]) -> list[Candidate]:
    """The candidates that flip labels, best first, unless they repeat a shorter or better one."""
    rates = {each: sum(own) / len(own) for each, own in outcomes.items() if any(own)}
    found: dict[Candidate, Candidate] = {}
    for phrase, label in sorted(rates, key=lambda each: -rates[each]):
        least = _NEARLY * rates[phrase, label]
        if all(rates.get((part, label), 0) < least for part in _parts(phrase)):
            found.setdefault((tuple(map(normal_form, phrase)), label), (phrase, label))
    return list(found.values())
