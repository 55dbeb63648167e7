"""SubspaceEnsemble: a base model behind random masking and voting."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from whycert.errors import InputError, ModelError, require_count
from whycert.subspace import designs
from whycert.subspace.attribution import Attribution
from whycert.subspace.designs import Design, Masks
from whycert.subspace.inputs.pieces import Features, Pieces
from whycert.subspace.models.adapters import adapt
from whycert.subspace.models.hugging_face import TooLongError
from whycert.subspace.origin import PLURALS, Origin
from whycert.subspace.probes import Probe
from whycert.subspace.rates import exact_rate
from whycert.subspace.voting import Rule, Votes

MOST_MASK_CELLS = 500_000_000  # features times subsets
MOST_SAMPLES = 1_000_000


class SubspaceEnsemble:
    """Classifies a text, image or table row by letting a base model vote on random parts of it.

    Parameters
    ----------
    model
        A function from a batch of inputs to their labels, a fitted scikit-learn classifier, or a
        Hugging Face classifier by name, folder or object. It must give one input the same label
        every time.
    labels
        Every label that the model can give; by default those it lists. Earlier ones win ties.
    features
        `Words(...)`, `Patches(...)` or `Columns(data)`. By default a text's whitespace-separated
        words, or patches for a Hugging Face image classifier.
    drop_rate
        A subset of d features keeps max(1, d - floor(drop_rate * d)).
    n_samples
        The number of subsets that vote.
    seed
        With the number of features and the options, this fixes the subsets.
    subsets
        "balanced" uses every feature about equally often, or takes every subset once if there are
        at most `n_samples`. "independent" draws each subset without regard to the others.
    threshold
        With two labels, the share of votes at which `labels[1]` wins. By default the most win.
    mask_token
        What stands in for a dropped word; True for a Hugging Face tokenizer's own token.
        By default nothing does.
    batch_size
        The most inputs in one call of the model; by default 256, unless it batches for itself.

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
        features: Features | None = None,
        drop_rate: float = 0.8,
        n_samples: int = 1000,
        seed: int = 0,
        subsets: Literal["balanced", "independent"] = "balanced",
        threshold: float | None = None,
        mask_token: str | bool | None = None,
        batch_size: int | None = None,
    ) -> None:
        self._drop_rate = exact_rate("drop_rate", drop_rate)
        self._n_samples = require_count("n_samples", n_samples, least=1)
        self._seed = require_count("seed", seed, least=0)
        if self._n_samples > MOST_SAMPLES:
            raise InputError(f"n_samples can be at most {MOST_SAMPLES:,}; got {n_samples:,}.")
        if subsets not in ("balanced", "independent"):
            raise InputError(f"subsets must be 'balanced' or 'independent'; got {subsets!r}.")
        self._design: Design = "fixed" if subsets == "balanced" else "independent"
        given = None if labels is None else Rule.checked(labels, None).labels
        self._model = adapt(model, features, mask_token, given)
        if given is None and self._model.labels is None:
            raise InputError("This model does not list its labels. Pass them: labels=[0, 1], say.")
        self._rule = Rule.checked(given or self._model.labels, threshold)
        batch_size = self._model.batch_size if batch_size is None else batch_size
        self._batch_size = require_count("batch_size", batch_size, least=1)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels, in the order that breaks ties."""
        return self._rule.labels

    def predict(self, x: Any, /) -> Any:
        """The ensemble's label for one input, or a list of labels for a list or table of them.

        To get a label and its explanation from one set of queries, call `explain` alone.
        """
        features = self._model.features
        if (several := features.several(x)) is None:
            return self._label(features.split(x, f"The {features.noun}"))
        name = features.noun.capitalize()
        return [
            self._label(features.split(each, f"{name} {at}")) for at, each in enumerate(several)
        ]

    def explain(self, x: Any, /, *, compare: bool | None = None) -> Attribution:
        """Predict an input's label, and score its features from the same votes.

        Parameters
        ----------
        compare
            Whether to ask the base model about the whole input too, so that the attribution can
            say if the two differ. That is one more query. By default scikit-learn and Hugging Face
            models are asked, and a function, whose queries may be paid for or counted, is not.
        """
        features = self._model.features
        pieces = features.split(x, f"The {features.noun}")
        probe = self._probe(pieces)
        masks = probe.subsets()
        votes = probe.votes(masks)
        origin = replace(pieces.origin, seeded=self._design == "independent")
        if self._model.remark and (remark := self._model.remark(pieces.whole())):
            origin = replace(origin, notes=(remark,))
        if self._model.is_local if compare is None else compare:
            origin = self._compared(pieces, origin)
        return Attribution(pieces.names, masks, votes, self._rule, self._design, origin)

    def probe(self, x: Any, /) -> Probe:
        """For `whycert.evaluation`: an input, ready to be voted on with features deleted."""
        features = self._model.features
        return self._probe(features.split(x, f"The {features.noun}"))

    def _probe(self, pieces: Pieces) -> Probe:
        features = self._model.features
        return Probe(
            pieces=pieces,
            rule=self._rule,
            drop_rate=self._drop_rate,
            n_samples=self._n_samples,
            batch_size=self._batch_size,
            draw=lru_cache(maxsize=4)(self._masks),
            query=self._query,
            shrinks=features.kind == "word" and getattr(features, "mask_token", None) is None,
        )

    def _label(self, pieces: Pieces) -> Any:
        return self.labels[self._probe(pieces).label()]

    def _compared(self, pieces: Pieces, origin: Origin) -> Origin:
        try:
            return replace(origin, base_vote=int(self._query(pieces.whole(), 1)[0]))
        except TooLongError:
            note = "The whole text is too long for the base model, which saw only the subsets."
            return replace(origin, notes=(*origin.notes, note))

    def _masks(self, features: int) -> Masks:
        if features * self._n_samples > MOST_MASK_CELLS:
            plural = PLURALS[self._model.features.kind]
            raise InputError(
                f"{features:,} {plural} times {self._n_samples:,} subsets is "
                f"past the limit of {MOST_MASK_CELLS:,}. Use fewer of either."
            )
        draw = designs.balanced if self._design == "fixed" else designs.independent
        size = designs.subset_size(features, self._drop_rate)
        return draw(features, size, self._n_samples, self._seed)

    def _query(self, batch: Any, expected: int) -> Votes:
        answer = self._model.classify(batch)
        if getattr(answer, "shape", None) == (expected, 1) and isinstance(answer, np.ndarray):
            answer = answer[:, 0]  # as CatBoost gives them
        try:
            return self._rule.read(answer, expected)
        except InputError as error:
            raise ModelError(
                "The base model must return one known label for each "
                f"{self._model.features.noun}. {error}"
            ) from None
