"""Whatever a user passes as a base model, with the features that it reads."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from whycert.errors import InputError, ModelError
from whycert.subspace.inputs.patches import Patches
from whycert.subspace.inputs.pieces import Features
from whycert.subspace.inputs.words import Words
from whycert.subspace.models import estimators
from whycert.subspace.models.hugging_face import HuggingFaceModel

_WANTED = (
    "a fitted scikit-learn classifier, a Hugging Face classifier, "
    "or a function from a batch of inputs to their labels"
)


@dataclass(frozen=True)
class BaseModel:
    """A base model, and what is known of it."""

    classify: Callable[[Any], Any]
    features: Features
    labels: Any = None
    batch_size: int = 256
    is_local: bool = False  # whether it surely runs here, so that a query costs nothing but time
    remark: Callable[[Any], str | None] | None = None  # what to tell the user of an input


def adapt(model: Any, features: Any, mask_token: Any, labels: tuple[Any, ...] | None) -> BaseModel:
    """Wrap a Hugging Face model, an estimator, a callable, or anything with a `predict` method."""
    if isinstance(model, type):
        raise ModelError(f"Got the class {model.__name__}, not a model. Pass {_WANTED}.")
    if is_hugging_face(model):
        neural = model if isinstance(model, HuggingFaceModel) else HuggingFaceModel(model)
        neural = neural if labels is None else neural.answering(labels)
        features = choose_features(features, mask_token, neural)
        # It sorts a batch by length and cuts it up itself, so it is best given many at once.
        return BaseModel(neural, features, neural.labels, 4096, True, neural.remark)
    features = choose_features(features, mask_token, None)
    if hasattr(model, "__sklearn_tags__"):
        classify = estimators.classifier(model, features.kind)
        return BaseModel(classify, features, getattr(model, "classes_", None), is_local=True)
    function = model if callable(model) else getattr(model, "predict", None)
    if not callable(function):
        raise ModelError(f"A {type(model).__name__} cannot classify inputs. Pass {_WANTED}.")
    return BaseModel(function, features, getattr(model, "classes_", None))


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
            f"features must be Words(...), Patches(...) or Columns(data); got {features!r:.80}."
        )
    if neural and neural.reads != features.kind:
        wanted = "Words" if neural.reads == "word" else "Patches"
        raise InputError(f"This model cannot read {features.noun}s. Pass features={wanted}().")
    if neural and isinstance(features, Patches) and features.channels == "first":
        raise InputError("Give a Hugging Face model arrays with their channels last, or tensors.")
    if mask_token is None or mask_token is False:
        return features
    if not isinstance(features, Words):
        raise InputError(f"mask_token stands in for words. Leave it out for {features.noun}s.")
    if mask_token is True and not (mask_token := neural and neural.mask_token):
        raise InputError(
            "mask_token=True takes a Hugging Face tokenizer's own token, and this model has none. "
            "Pass the token as a str, or leave it out to drop words."
        )
    return replace(features, mask_token=mask_token)
