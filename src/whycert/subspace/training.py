"""Training a base model on masked inputs, so that it votes well on them."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from whycert.display import counted, listing
from whycert.errors import InputError, ModelError, require_count
from whycert.subspace import designs
from whycert.subspace.inputs.columns import Columns
from whycert.subspace.inputs.pieces import Features, SplitInput, plural
from whycert.subspace.models import estimators, loading
from whycert.subspace.models.adapters import choose_features, is_hugging_face
from whycert.subspace.models.hugging_face import HuggingFaceModel
from whycert.subspace.rates import exact_rate
from whycert.subspace.voting import distinct_labels, in_order

Batches = Iterator[tuple[list[Any], list[Any]]]  # of inputs and their labels
Progress = Callable[[int, float], object]


def fine_tune(
    model: Any,
    X: Any,
    y: Iterable[Any],
    *,
    features: Features | None = None,
    drop_rate: float = 0.8,
    mask_token: str | bool | None = None,
    epochs: int = 10,
    learning_rate: float = 1e-5,
    batch_size: int = 16,
    seed: int = 0,
    device: Any = None,
    truncate: bool = False,
    progress: Progress | None = None,
) -> Any:
    """Train a copy of a base model on inputs that are masked as an ensemble will mask them.

    Each epoch shows every input once, under a fresh mask. The defaults are the paper's: AdamW at
    a rate of 1e-5 for 10 epochs. A scikit-learn classifier is instead fitted anew, on all the
    epochs' samples at once.

    Parameters
    ----------
    model
        Whatever `HuggingFaceModel` takes, or a scikit-learn classifier. Given by name or folder,
        it gets a new head if it has none for these labels.
    X, y
        The texts, images or table, and each one's label.
    features, drop_rate, mask_token
        As for `SubspaceEnsemble`. Give the ensemble the same.
    device, truncate
        As for `HuggingFaceModel`.
    progress
        Called after each epoch of a Hugging Face model, with its number and mean loss.

    Returns
    -------
    A `HuggingFaceModel` or a fitted estimator, which answers with the labels of `y`.
    """
    targets, rate = in_order(y, "y"), exact_rate("drop_rate", drop_rate)
    labels = distinct_labels(targets)
    epochs, seed = require_count("epochs", epochs, least=1), require_count("seed", seed, least=0)
    batch_size = require_count("batch_size", batch_size, least=1)
    if not isinstance(learning_rate, Real) or not 0 < float(learning_rate) < math.inf:
        raise InputError(f"learning_rate must be above 0, such as 1e-5; got {learning_rate!r}.")

    masking = _Masking(rate, epochs, seed)
    if not is_hugging_face(model):
        return _refit(model, choose_features(features, mask_token, None), X, targets, masking)
    loading.require_extra()
    import torch

    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        neural = _trainable(model, labels, device, truncate)
        pieces = _split(choose_features(features, mask_token, neural), X, len(targets))
        batches = partial(masking.batches, pieces, targets, batch_size)
        _descend(neural, batches, epochs, learning_rate, progress)
    return neural


@dataclass(frozen=True)
class _Masking:
    """How samples are masked. They are the same each time that they are asked for."""

    drop_rate: Fraction
    epochs: int
    seed: int

    def batches(
        self, pieces: list[SplitInput], targets: list[Any], size: int, epoch: int
    ) -> Batches:
        """One epoch's inputs and labels, shuffled."""
        random = np.random.default_rng([self.seed, epoch])
        order = random.permutation(len(pieces)).tolist()
        for start in range(0, len(order), size):
            places = order[start : start + size]
            inputs = [self.copies(pieces[at], 1, random)[0] for at in places]
            yield inputs, [targets[at] for at in places]

    def copies(self, pieces: SplitInput, count: int, random: np.random.Generator) -> Any:
        """A batch of copies, each under its own mask."""
        features = len(pieces.names)
        kept = np.arange(features) < designs.subset_size(features, self.drop_rate)
        return pieces.rebuild(random.permuted(np.tile(kept, (count, 1)), axis=1))


def _split(features: Features, X: Any, expected: int) -> list[SplitInput]:
    if (several := features.several(X)) is None:
        raise InputError(
            f"X must be a list of {plural(features.noun)}, not one {type(X).__name__}."
        )
    name = features.noun.capitalize()
    pieces = [features.split(each, f"{name} {at}") for at, each in enumerate(several)]
    _require_one_each(len(pieces), features, expected)
    return pieces


def _require_one_each(inputs: int, features: Features, labels: int) -> None:
    if inputs != labels:
        raise InputError(
            f"X has {counted(inputs, features.noun)}, but y has {counted(labels, 'label')}."
        )


def _refit(model: Any, features: Features, X: Any, targets: list[Any], masking: _Masking) -> Any:
    from sklearn.base import clone, is_classifier

    is_estimator = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
    if not is_estimator or not is_classifier(model):
        raise ModelError(
            f"Cannot train a {type(model).__name__}. "
            "Pass a Hugging Face model or a scikit-learn classifier."
        )
    random, count = np.random.default_rng(masking.seed), masking.epochs
    if isinstance(features, Columns):
        rows = features.split_table(X)
        _require_one_each(rows.height, features, len(targets))
        samples = masking.copies(rows, count * rows.height, random)
    else:
        split = _split(features, X, len(targets))
        samples = [copy for pieces in split for copy in masking.copies(pieces, count, random)]
        samples = estimators.flatten(samples) if features.kind == "patch" else samples
    return clone(model).fit(samples, [target for target in targets for _ in range(count)])


def _trainable(model: Any, labels: Sequence[Any], device: Any, truncate: bool) -> HuggingFaceModel:
    """A float32 copy of the model that answers with these labels."""
    if isinstance(model, str | os.PathLike):
        own = loading.label_names(loading.load_config(model))
        # Its own order is kept where it fits, so that a trained head starts out right.
        names = _answers(own, labels) or labels
        network = loading.load_network(model, own if set(labels) <= set(own) else names)
        return HuggingFaceModel(network.float(), labels=names, device=device, truncate=truncate)
    if not isinstance(model, HuggingFaceModel):
        model = HuggingFaceModel(model, device=device)
    if (answers := _answers(model.labels, labels)) is None:
        raise InputError(
            f"This model's labels are {listing(model.labels)}, but y holds {listing(labels)}. Use "
            "its labels or their ids, or pass the model by name or folder to give it a new head."
        )
    return HuggingFaceModel(
        (deepcopy(model.network).float(), model.preprocessor),
        labels=answers,
        device=model.network.device if device is None else device,
        truncate=truncate or model.truncate,
    )


def _answers(own: Sequence[Any], labels: Sequence[Any]) -> Sequence[Any] | None:
    """What to call a model's outputs, if these labels are its names or all of its ids."""
    if set(labels) <= set(own):
        return own
    return labels if list(labels) == list(range(len(own))) else None


def _descend(
    neural: HuggingFaceModel,
    batches: Callable[[int], Batches],
    epochs: int,
    learning_rate: float,
    progress: Progress | None,
) -> None:
    import torch

    options: dict[str, Any] = {}
    if neural.reads == "word":
        _provide_padding(neural)
        options = {"padding": True, "return_tensors": "pt"}
        for epoch in range(epochs):  # Refuse a text that is too long now, not hours in.
            for texts, _ in batches(epoch):
                neural.encode(texts)
    network, ids = neural.network.train(), {label: at for at, label in enumerate(neural.labels)}
    optimiser = torch.optim.AdamW(network.parameters(), lr=learning_rate, fused=True)
    for epoch in range(epochs):
        total, seen = 0.0, 0
        for inputs, targets in batches(epoch):
            logits = neural.logits(neural.encode(inputs, **options))
            wanted = torch.tensor([ids[target] for target in targets], device=logits.device)
            loss = torch.nn.functional.cross_entropy(logits, wanted)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            total, seen = total + loss.item() * len(targets), seen + len(targets)
            if not math.isfinite(total):
                raise ModelError(f"Training diverged in epoch {epoch + 1}. Lower learning_rate.")
        if progress:
            progress(epoch + 1, total / seen)
    network.eval()


def _provide_padding(neural: HuggingFaceModel) -> None:
    """Let a decoder, which comes without a padding token, pad with its end token."""
    tokenizer = neural.preprocessor = deepcopy(neural.preprocessor)
    if tokenizer.pad_token is None:
        if tokenizer.eos_token is None:
            raise ModelError("Training pads its batches. Set the tokenizer's pad_token first.")
        tokenizer.pad_token = tokenizer.eos_token
    if getattr(neural.network.config, "pad_token_id", None) is None:
        neural.network.config.pad_token_id = tokenizer.pad_token_id
