"""SubspaceEnsemble: a base model behind random masking and voting."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, overload

import numpy as np

from whycert.errors import InputError, ModelError, require_count
from whycert.subspace import designs
from whycert.subspace.attribution import Attribution
from whycert.subspace.designs import Masks
from whycert.subspace.models import adapt
from whycert.subspace.rates import exact_rate
from whycert.subspace.voting import Rule, Votes
from whycert.subspace.words import rebuild, split_words

MOST_MASK_CELLS = 500_000_000  # words times subsets
MOST_SAMPLES = 1_000_000


class SubspaceEnsemble:
    """Classifies a text by letting a base model vote on random subsets of its words.

    Parameters
    ----------
    model
        A fitted scikit-learn text pipeline, or a function from a list of texts to their labels.
        It must give one text the same label every time.
    labels
        Every label that the model can give; by default its `classes_`. Earlier ones win ties.
    drop_rate
        A subset of d words keeps max(1, d - floor(drop_rate * d)).
    n_samples
        The number of subsets that vote.
    seed
        With the number of words and the options, this fixes the subsets.
    subsets
        "balanced" uses every word about equally often, or takes every subset once if there are
        at most `n_samples`. "independent" draws each subset without regard to the others.
    threshold
        With two labels, the share of votes at which `labels[1]` wins. By default the most win.
    mask_token
        What stands in for a dropped word. By default nothing does.
    batch_size
        The most texts in one call of the model.

    Examples
    --------
    >>> def spam_filter(texts):
    ...     return ["spam" if "prize" in text else "ham" for text in texts]
    >>> ensemble = SubspaceEnsemble(spam_filter, labels=["ham", "spam"], drop_rate=0.25)
    >>> attribution = ensemble.explain("claim your prize today")
    >>> attribution.prediction, attribution.top(1)
    ('spam', [2])
    """

    def __init__(
        self,
        model: Any,
        *,
        labels: Iterable[Any] | None = None,
        drop_rate: float = 0.8,
        n_samples: int = 1000,
        seed: int = 0,
        subsets: Literal["balanced", "independent"] = "balanced",
        threshold: float | None = None,
        mask_token: str | None = None,
        batch_size: int = 256,
    ) -> None:
        self._model = adapt(model)
        if labels is None and self._model.labels is None:
            raise InputError("This model does not list its labels. Pass them: labels=[0, 1], say.")
        self._rule = Rule.checked(self._model.labels if labels is None else labels, threshold)
        self._drop_rate = exact_rate("drop_rate", drop_rate)
        self._n_samples = require_count("n_samples", n_samples, least=1)
        self._seed = require_count("seed", seed, least=0)
        self._batch_size = require_count("batch_size", batch_size, least=1)
        if self._n_samples > MOST_SAMPLES:
            raise InputError(f"n_samples can be at most {MOST_SAMPLES:,}; got {n_samples:,}.")
        if subsets not in ("balanced", "independent"):
            raise InputError(f"subsets must be 'balanced' or 'independent'; got {subsets!r}.")
        if not isinstance(mask_token, str | None):
            raise InputError(f"mask_token must be a str such as '[MASK]'; got {mask_token!r}.")
        self._balanced, self._mask_token = subsets == "balanced", mask_token

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels, in the order that breaks ties."""
        return self._rule.labels

    @overload
    def predict(self, text: str) -> Any: ...
    @overload
    def predict(self, text: Iterable[str]) -> list[Any]: ...
    def predict(self, text: str | Iterable[str]) -> Any:
        """The ensemble's label for a text, or a list of labels for several.

        To get a label and its explanation from one set of queries, call `explain` alone.
        """
        # Iterating over a dict or a frame would give its keys or column names.
        keyed = isinstance(text, Mapping) or hasattr(text, "columns")
        if isinstance(text, str | bytes) or keyed or not isinstance(text, Iterable):
            return self._label(split_words(text))
        split = [split_words(each, f"Text {at}") for at, each in enumerate(text)]
        return [self._label(words) for words in split]

    def explain(self, text: str) -> Attribution:
        """Predict a text's label, and score its words from the same votes, at no further query."""
        words = split_words(text)
        masks = self._masks(len(words))
        design: Literal["fixed", "independent"] = "fixed" if self._balanced else "independent"
        return Attribution(words, masks, self._vote(words, masks), self._rule, design)

    def _label(self, words: Sequence[str]) -> Any:
        return self.labels[self._rule.winner(self._vote(words, self._masks(len(words))))]

    def _masks(self, features: int) -> Masks:
        if features * self._n_samples > MOST_MASK_CELLS:
            raise InputError(
                f"{features:,} words times {self._n_samples:,} subsets is past the limit of "
                f"{MOST_MASK_CELLS:,}. Split the text, or lower n_samples."
            )
        design = designs.balanced if self._balanced else designs.independent
        size = designs.subset_size(features, self._drop_rate)
        return design(features, size, self._n_samples, self._seed)

    def _vote(self, words: Sequence[str], masks: Masks) -> Votes:
        """Each subset's vote. The model sees each distinct text once."""
        places: dict[bytes, int] = {}  # by digest, so that only one batch of texts is ever held
        asked = []

        def distinct_texts() -> Iterator[str]:
            for mask in masks:
                text = rebuild(words, mask.tolist(), self._mask_token)
                digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
                is_new = digest not in places
                asked.append(places.setdefault(digest, len(places)))
                if is_new:
                    yield text

        texts, answers = distinct_texts(), []
        while batch := list(islice(texts, self._batch_size)):
            answers.append(self._query(batch))
        return np.concatenate(answers)[asked]

    def _query(self, texts: list[str]) -> Votes:
        expected = len(texts)
        answer = self._model.classify(texts)
        try:
            return self._rule.read(answer, expected)
        except InputError as error:
            raise ModelError(
                f"The base model must return one known label for each text. {error}"
            ) from None
