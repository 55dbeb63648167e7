"""SubspaceEnsemble: a base model behind random masking and voting."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

from whycert.errors import InputError, require_count
from whycert.subspace import designs
from whycert.subspace.attribution import Attribution
from whycert.subspace.designs import Design, Masks
from whycert.subspace.inputs.pieces import Features, SplitInput
from whycert.subspace.models.adapters import adapt
from whycert.subspace.models.hugging_face import TooLongError
from whycert.subspace.origin import PLURALS
from whycert.subspace.probes import Probe, ask_together, decide
from whycert.subspace.rates import exact_rate
from whycert.subspace.voting import VotingRule

SAMPLES = 1000
MOST_MASK_CELLS = 500_000_000  # features times subsets
MOST_SAMPLES = 1_000_000

_WINDOW_BYTES = 2**25  # of masks and cached answers, for inputs that share batches
_KEY_BYTES = 150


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
        If it lists none, any text or whole number is a label, and the one that sorts first wins.
    features
        `Words`, `HashedWords`, `Passages`, `Patches` or `Columns`. By default a text's
        whitespace-separated words, or patches for a Hugging Face image classifier.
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
        n_samples: int = SAMPLES,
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
        self._model = adapt(model, features, mask_token, labels, batch_size)
        self._rule = VotingRule.checked(self._model.labels, threshold)

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """The labels, in the order that breaks ties; None if their set is open."""
        return None if self._rule.is_open else self._rule.labels

    def predict(self, x: Any, /) -> Any:
        """The ensemble's label for one input, or a list of labels for a list or table of them.

        Voting stops once the other votes cannot change the label, and inputs share batches. To
        get a label and its explanation from one set of queries, call `explain` alone.
        """
        if (several := self._model.features.several(x)) is None:
            probe = self.probe(x)
            winner = probe.label()
            return probe.labels[winner]
        labels = []
        for probes in self._windows(several):
            winners = decide(probes)
            labels += [probe.labels[own] for probe, own in zip(probes, winners, strict=True)]
        return labels

    def explain(self, x: Any, /, *, compare: bool | None = None) -> Attribution:
        """Predict an input's label, and score its features from the same votes.

        Parameters
        ----------
        compare
            Whether to ask the base model about the whole input too, so that the attribution can
            say if the two differ. That is one more query. By default scikit-learn and Hugging Face
            models are asked, and a function, whose queries may be paid for or counted, is not.
        """
        return self._explain([self.probe(x)], compare)[0]

    def explain_each(self, inputs: Any, /, *, compare: bool | None = None) -> Iterator[Attribution]:
        """Each input's attribution in turn, as `explain` gives it, from batches that they share."""
        features = self._model.features
        if (several := features.several(inputs)) is None:
            raise InputError(f"Pass a list of inputs. For one {features.noun}, call explain().")
        return (each for own in self._windows(several) for each in self._explain(own, compare))

    def probe(self, x: Any, /) -> Probe:
        """For `whycert.evaluation`: an input, ready to be voted on with features deleted."""
        features = self._model.features
        return self._probe(features.split(x, f"The {features.noun}"))

    def _probe(self, pieces: SplitInput) -> Probe:
        return Probe(
            pieces=pieces,
            rule=self._rule,
            codes={label: at for at, label in enumerate(self._rule.labels)},
            drop_rate=self._drop_rate,
            n_samples=self._n_samples,
            batch_size=self._model.batch_size,
            draw=lru_cache(maxsize=4)(self._masks),
            query=self._model.answers,
            shrinks=self._model.features.shrinks,
        )

    def _windows(self, inputs: Iterable[Any]) -> Iterator[list[Probe]]:
        """The inputs, as many at a time as can be held together."""
        features, probes, size = self._model.features, [], 0
        for at, each in enumerate(inputs):
            pieces = features.split(each, f"{features.noun.capitalize()} {at}")
            probes.append(self._probe(pieces))
            size += pieces.copy_bytes + self._n_samples * (len(pieces.names) + _KEY_BYTES)
            if size > _WINDOW_BYTES or len(probes) >= self._model.batch_size:
                yield probes
                probes, size = [], 0
        if probes:
            yield probes

    def _explain(self, probes: list[Probe], compare: bool | None) -> list[Attribution]:
        requests = [(probe, probe.subsets()) for probe in probes]
        compare = self._model.is_local if compare is None else compare
        found = []
        for (probe, masks), answers in zip(requests, ask_together(requests), strict=True):
            pieces, whole, notes = probe.pieces, [], []
            if self._model.remark and (remark := self._model.remark(pieces.whole())):
                notes.append(remark)
            try:
                whole = self._model.answers(pieces.whole()) if compare else []
            except TooLongError:
                notes.append(
                    "The whole text is too long for the base model, which saw only the subsets."
                )
            rule = self._rule.including([*answers, *whole])
            origin = replace(
                pieces.origin,
                seeded=self._design == "independent",
                base_vote=rule.position(whole[0]) if whole else None,
                notes=tuple(notes),
            )
            votes = rule.read(answers, len(masks))
            found.append(Attribution(pieces.names, masks, votes, rule, self._design, origin))
        return found

    def _masks(self, features: int) -> Masks:
        if features * self._n_samples > MOST_MASK_CELLS:
            plural = PLURALS[self._model.features.kind]
            raise InputError(
                f"{features:,} {plural} times {self._n_samples:,} subsets is "
                f"past the limit of {MOST_MASK_CELLS:,}. Use fewer of either."
            )
        size = designs.subset_size(features, self._drop_rate)
        return designs.draw(self._design, features, size, self._n_samples, self._seed)
