"""Whatever a user passes as a base model, with the features that it reads."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, NamedTuple

from whycert.errors import InputError, ModelError, require_count
from whycert.subspace.inputs.passages import Passages
from whycert.subspace.inputs.patches import Patches
from whycert.subspace.inputs.pieces import Features, plural
from whycert.subspace.inputs.words import Words
from whycert.subspace.models import estimators
from whycert.subspace.models.hugging_face import HuggingFaceModel
from whycert.subspace.voting import VotingRule, in_order

_WANTED = (
    "a fitted scikit-learn classifier, a Hugging Face classifier, "
    "or a function from a batch of inputs to their labels"
)
_SOFT_METHODS = "predict_proba", "decision_function"


class SoftOutput(NamedTuple):
    """A model's probabilities or margins: a function from a batch to a column for each label."""

    function: Callable[[Any], Any]
    labels: tuple[Any, ...]
    are_probabilities: bool


@dataclass(frozen=True, kw_only=True)
class BaseModel:
    """A base model, and what is known of it."""

    classify: Callable[[Any], Any]
    features: Features
    labels: tuple[Any, ...] | None  # None if their set is open
    batch_size: int = 256
    is_local: bool = False  # whether it surely runs here, so that a query costs nothing but time
    remark: Callable[[Any], str | None] | None = None  # what to tell the user of an input
    soft: SoftOutput | None = None
    neural: HuggingFaceModel | None = None

    def answers(self, batch: Any) -> list[Any]:
        """The checked label of each input in a batch."""
        return self.checked(self.classify(batch), len(batch))

    def checked(self, given: Any, expected: int) -> list[Any]:
        """What the model returned, as one label for each input."""
        try:
            return VotingRule(self.labels or (), None, self.labels is None).answers(given, expected)
        except InputError as error:
            raise ModelError(
                f"The base model must return one known label for each {self.features.noun}. {error}"
            ) from None


def adapt(
    model: Any, features: Any, mask_token: Any, labels: Iterable[Any] | None, batch_size: int | None
) -> BaseModel:
    """Wrap a Hugging Face model, an estimator, a callable, or anything with a `predict` method."""
    given = None if labels is None else VotingRule.checked(labels, None).labels
    if batch_size is not None:
        batch_size = require_count("batch_size", batch_size, least=1)
    found = _wrapped(model, features, mask_token, given)
    if given is None and found.labels is not None:
        given = VotingRule.checked(found.labels, None).labels
    return replace(found, labels=given, batch_size=batch_size or found.batch_size)


def _wrapped(model: Any, features: Any, mask_token: Any, labels: Any) -> BaseModel:
    if isinstance(model, type):
        raise ModelError(f"Got the class {model.__name__}, not a model. Pass {_WANTED}.")
    if is_hugging_face(model):
        neural = model if isinstance(model, HuggingFaceModel) else HuggingFaceModel(model)
        neural = neural if labels is None else neural.answering(labels)
        return BaseModel(
            classify=neural,
            features=choose_features(features, mask_token, neural),
            labels=neural.labels,
            batch_size=4096,  # It sorts a batch by length and cuts it up itself.
            is_local=True,
            remark=neural.remark,
            soft=SoftOutput(neural.probabilities, neural.labels, are_probabilities=True),
            neural=neural,
        )
    features, classes = (
        choose_features(features, mask_token, None),
        getattr(model, "classes_", None),
    )
    is_estimator = hasattr(model, "__sklearn_tags__")

    def method(name: str) -> Any:
        if is_estimator:
            return estimators.classifier(model, features.kind, name)
        return getattr(model, name, None)

    function = model if callable(model) and not is_estimator else method("predict")
    if not callable(function):
        raise ModelError(f"A {type(model).__name__} cannot classify inputs. Pass {_WANTED}.")
    soft, columns = None, labels if classes is None else classes
    name = next((name for name in _SOFT_METHODS if hasattr(model, name)), None)
    # One-against-one margins have a column for each pair of labels.
    if name and columns is not None and (name == "predict_proba" or not _is_pairwise(model)):
        soft = SoftOutput(method(name), tuple(in_order(columns, "labels")), name == "predict_proba")
    return BaseModel(
        classify=function, features=features, labels=classes, is_local=is_estimator, soft=soft
    )


def _is_pairwise(model: Any) -> bool:
    options = model.get_params() if hasattr(model, "get_params") else {}
    return any(
        name.endswith("decision_function_shape") and own == "ovo" for name, own in options.items()
    )


def is_hugging_face(model: Any) -> bool:
    """Whether this is a model's name or folder, or an object from transformers."""
    if isinstance(model, str | PathLike | HuggingFaceModel):
        return True
    first = model[0] if isinstance(model, tuple) and model else model
    packages = {kind.__module__.partition(".")[0] for kind in type(first).__mro__}
    return "transformers" in sys.modules and bool(packages & {"transformers", "peft"})


def choose_features(features: Any, mask_token: Any, neural: HuggingFaceModel | None) -> Features:
    """The user's features, or those that the model reads, with any mask token."""
    if features is None:
        features = Patches() if neural and neural.reads == "patch" else Words()
    if isinstance(features, type) or not isinstance(features, Features):
        raise InputError(
            "features must be Words(...), HashedWords(...), Passages(...), Patches(...) or "
            f"Columns(data); got {features!r:.80}."
        )
    is_prompt = isinstance(features, Passages) and features.question is not None
    if neural and neural.reads != ("word" if is_prompt else features.kind):
        wanted = "Words" if neural.reads == "word" else "Patches"
        raise InputError(
            f"This model cannot read {plural(features.noun)}. Pass features={wanted}()."
        )
    if neural and isinstance(features, Patches) and features.channels == "first":
        raise InputError("Give a Hugging Face model arrays with their channels last, or tensors.")
    if mask_token is None or mask_token is False:
        return features
    if not isinstance(features, Words):
        raise InputError(
            f"mask_token stands in for words. Leave it out for {plural(features.noun)}."
        )
    if mask_token is True and not (mask_token := neural and neural.mask_token):
        raise InputError(
            "mask_token=True takes a Hugging Face tokenizer's own token, and this model has none. "
            "Pass the token as a str, or leave it out to drop words."
        )
    return replace(features, mask_token=mask_token)
