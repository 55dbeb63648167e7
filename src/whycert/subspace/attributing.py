"""attribute: the features behind a model's own label, from its outputs on random subsets."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from whycert.errors import InputError, require_count
from whycert.subspace import regression
from whycert.subspace.designs import Masks
from whycert.subspace.inputs.pieces import Features, SplitInput
from whycert.subspace.model_attribution import ModelAttribution
from whycert.subspace.models.adapters import BaseModel, adapt
from whycert.subspace.models.hugging_face import TooLongError
from whycert.subspace.models.outputs import LabelOutput
from whycert.subspace.origin import PLURALS
from whycert.subspace.probes import QueryCache
from whycert.subspace.regression import Effects, Values

QUERIES = 1000
NEURAL_WORDS = 6000  # sent to a Hugging Face model for one text, whose time grows with them
MOST_MASK_CELLS = 50_000_000

_NEURAL_SUBSET_WORDS = 24  # on average, so that those words pay for enough subsets
_FEWEST_NEURAL_QUERIES = 100
_ALL_SUBSETS_UP_TO = 6  # features
_PILOT = 16  # subsets at each drop rate that is tried
# The first drop rate, and the share of subsets that should keep the label. Probabilities vary even
# where the label does not, so they are taken nearer to the whole input.
_FOR_LABELS, _FOR_SOFT_OUTPUTS = (0.5, 0.15, 0.85), (0.4, 0.05, 0.95)
_FOCUSED_RATES = 0.7, 0.05  # of the best feature so far and of the worst, after the first fit
_FIRST_SHARE = 0.4  # the most of the queries that go into that fit, if later ones are focused
_ODDS_STEP = 2.5  # the factor between the odds of two drop rates that are tried in turn
_GROWTH = 1.5  # of the number of subsets, from one fit to the next
_TOLERANCE = 0.1  # of the best score: features closer than this may swap places in a stable top


def attribute(
    model: Any,
    x: Any,
    /,
    *,
    features: Features | None = None,
    labels: Iterable[Any] | None = None,
    top: int = 5,
    max_queries: int | None = None,
    seed: int = 0,
    mask_token: str | bool | None = None,
    batch_size: int | None = None,
) -> Any:
    """Estimate what each word, passage, patch or column adds to the label that a model gives.

    The model's output on random subsets of the features is regressed on which were kept. The drop
    rate is chosen so that some subsets lose the label, and sampling stops once the top is stable.
    Nothing is certified; for that, see `SubspaceEnsemble`.

    Parameters
    ----------
    model
        A fitted scikit-learn classifier, a Hugging Face classifier, or a function from a batch of
        inputs to their labels or to a column of probabilities for each label.
    x
        A text, or whatever `features` reads; or a list of them.
    features, mask_token, batch_size
        As for `SubspaceEnsemble`.
    labels
        Names for a function's columns of probabilities.
    top
        How many of the best features must be stable.
    max_queries
        The most inputs sent to the model for each of `x`. By default 1,000; or, for a Hugging Face
        text model, as many as hold about 6,000 words.

    Returns
    -------
    A `ModelAttribution`, or a list of them.

    Examples
    --------
    >>> def spam_filter(texts):
    ...     return ["spam" if "prize" in text else "ham" for text in texts]
    >>> attribution = attribute(spam_filter, "claim your prize today")
    >>> attribution.prediction, attribution.top(1)
    ('spam', [2])
    """
    top, seed = require_count("top", top, least=1), require_count("seed", seed, least=0)
    if max_queries is not None:
        max_queries = require_count("max_queries", max_queries, least=2 * _PILOT)
    base = adapt(model, features, mask_token, labels, batch_size)
    noun = base.features.noun
    if (several := base.features.several(x)) is None:
        return explain(base, x, f"The {noun}", top, max_queries, seed)
    return [
        explain(base, each, f"{noun.capitalize()} {at}", top, max_queries, seed)
        for at, each in enumerate(several)
    ]


def explain(
    model: BaseModel, x: Any, name: str, top: int, max_queries: int | None, seed: int
) -> ModelAttribution:
    """One input's attribution, for checked options. `name` starts any message about the input."""
    pieces = _visible(model, x, name)
    count = len(pieces.names)
    least_rate = _least_drop_rate(model, pieces)
    if count * (max_queries or QUERIES) > MOST_MASK_CELLS:
        raise InputError(
            f"{count:,} {PLURALS[pieces.origin.kind]} times {max_queries or QUERIES:,} queries is "
            f"past the limit of {MOST_MASK_CELLS:,}. Split the input, or lower max_queries."
        )
    try:
        # The start that a model reads may be tokenized otherwise without the rest.
        output = LabelOutput(model, [x] if isinstance(x, str) and model.neural else pieces.whole())
    except TooLongError:
        raise TooLongError(
            f"{name} is longer than the model reads, so it has no label. Shorten it, or let its "
            "end be cut: pass HuggingFaceModel(model, truncate=True), or --truncate to the command."
        ) from None
    sampler = _Sampler(QueryCache(pieces=pieces, batch_size=model.batch_size, query=output), seed)
    limit = (max_queries or QUERIES) - output.queries
    if count <= _ALL_SUBSETS_UP_TO and 2**count <= limit:
        sampler.add(np.array(list(product([False, True], repeat=count))))
        values = output.values(sampler.answers)
        effects, stable = regression.fit(sampler.masks, values, exhaustive=True), True
    else:
        rate = _drop_rate(sampler, output, least_rate, limit)
        focused = output.is_soft and least_rate <= _FOR_SOFT_OUTPUTS[0]
        if max_queries is None and model.neural and pieces.origin.text is not None:
            kept = 1 - (sum(_FOCUSED_RATES) / 2 if focused else rate)
            words = len(pieces.origin.spans or ()) * (kept if model.features.shrinks else 1)
            left = NEURAL_WORDS - int(sampler.masks[:, list(_words(pieces))].sum())
            limit = min(limit, max(_FEWEST_NEURAL_QUERIES, len(sampler.masks) + int(left / words)))
        effects, stable = _until_stable(sampler, output, rate, limit, top, focused=focused)
    return ModelAttribution(
        prediction=output.label,
        probability=output.probability,
        features=pieces.names,
        scores=effects.values,
        errors=effects.errors,
        scale=output.scale(sampler.answers),
        drop_rate=round(1 - float(sampler.masks.mean()), 2),
        queries=output.queries,
        stable=stable,
        n_top=top,
        origin=pieces.origin,
    )


class _Sampler:
    """The subsets of one input so far, and the model's answer for each."""

    def __init__(self, cache: QueryCache, seed: int) -> None:
        self._cache, self._random = cache, np.random.default_rng(seed)
        self.masks: Masks = np.zeros((0, cache.n_features), bool)
        self.answers: list[Any] = []

    def draw(self, count: int, drop_rate: float | Values) -> list[Any]:
        """Ask about more subsets. Each feature is kept in equally many, chosen independently."""
        random, features = self._random, self._cache.n_features
        kept = np.floor(count * (1 - drop_rate) + random.random(features))
        masks = random.permuted(np.arange(count)[:, None] < kept, axis=0)
        empty = np.flatnonzero(~masks.any(axis=1) & (self._cache.pieces.origin.text is not None))
        masks[empty, random.integers(features, size=len(empty))] = True
        return self.add(masks)

    def add(self, masks: Masks) -> list[Any]:
        """Ask about these subsets. A text without words is never sent."""
        if self._cache.pieces.origin.text is not None:
            masks = masks[masks.any(axis=1)]
        answers = self._cache.answers(masks)
        self.masks, self.answers = np.vstack([self.masks, masks]), self.answers + answers
        return answers


def _drop_rate(sampler: _Sampler, output: LabelOutput, least: float, limit: int) -> float:
    """A drop rate at which some subsets keep the label and some lose it, if there is one."""
    features = sampler.masks.shape[1]
    extreme = 1 - min(0.5, max(2 / features, 0.2 if output.is_soft else 0))
    lowest, highest = max(least, 1 - extreme), max(least, extreme)
    first, fewest, most = _FOR_SOFT_OUTPUTS if output.is_soft else _FOR_LABELS
    rate, direction = max(first, least), 0
    while len(sampler.masks) + _PILOT <= limit // 2:
        share = np.mean([output.keeps_label(each) for each in sampler.draw(_PILOT, rate)])
        step = int(share > most) - int(share < fewest)
        if not step:
            break
        turned, direction = step == -direction, step
        odds = rate / (1 - rate) * _ODDS_STEP ** (step / 2 if turned else step)
        rate = min(highest, max(lowest, odds / (1 + odds)))
        if turned or rate in (lowest, highest):
            break
    return rate


def _until_stable(
    sampler: _Sampler, output: LabelOutput, rate: float, limit: int, top: int, *, focused: bool
) -> tuple[Effects, bool]:
    """Fit ever more subsets, until the top is stable or the queries run out.

    Later subsets may be `focused`: they drop the best features often and the others seldom, which
    shows what the best add to the rest of this very input.
    """
    features = sampler.masks.shape[1]
    rates: float | Values = rate
    wanted = max(len(sampler.masks) + _PILOT, 3 * features // 2 + _PILOT)
    wanted = (
        min(wanted, max(len(sampler.masks), _PILOT, int(_FIRST_SHARE * limit)))
        if focused
        else wanted
    )
    while True:
        wanted = limit if wanted * math.sqrt(_GROWTH) > limit else wanted
        sampler.draw(max(0, wanted - len(sampler.masks)), rates)
        effects = regression.fit(sampler.masks, output.values(sampler.answers))
        stable = _is_stable(effects, top)
        # Answers that never varied show nothing yet: a rare subset may still differ.
        if wanted >= limit or (stable and effects.values.any()):
            return effects, stable
        wanted = math.ceil(wanted * _GROWTH)
        if focused and effects.values.any():
            ranks = np.argsort(-effects.values, kind="stable").argsort()
            rates = np.linspace(*_FOCUSED_RATES, features)[ranks]


def _is_stable(effects: Effects, top: int) -> bool:
    """Whether no feature outside the top may well beat one inside by more than the tolerance.

    That is at two standard errors of the difference.
    """
    order = np.argsort(-effects.values, kind="stable")
    top = min(top, len(order) - 1)
    (values, errors), inside, outside = effects, order[:top, None], order[top:]
    gaps = values[outside] - values[inside] + 2 * np.hypot(errors[outside], errors[inside])
    return bool((gaps <= _TOLERANCE * np.abs(values).max()).all())


def _least_drop_rate(model: BaseModel, pieces: SplitInput) -> float:
    """A network's time grows with the words that it reads, so a long text gets short subsets."""
    if not (model.neural and pieces.origin.spans and model.features.shrinks):
        return 0
    return max(0, 1 - _NEURAL_SUBSET_WORDS / len(pieces.origin.spans))


def _words(pieces: SplitInput) -> Iterable[int]:
    return pieces.origin.groups or range(len(pieces.names))


def _visible(model: BaseModel, x: Any, name: str) -> SplitInput:
    """The input, split; without any end of a text that the model cuts off and so never reads."""
    pieces = model.features.split(x, name)
    if model.neural and isinstance(x, str) and (start := model.neural.visible(x)) != x:
        pieces = model.features.split(start, name)
        note = f"The model reads only the first {len(start):,} of {len(x):,} characters."
        pieces.origin = replace(pieces.origin, notes=(note,))
    elif model.remark and (remark := model.remark(pieces.whole())):
        pieces.origin = replace(pieces.origin, notes=(remark,))
    return pieces
