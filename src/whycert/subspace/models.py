"""Base models, as one kind of function: a list of texts in, their labels out."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from whycert.errors import ModelError

_WANTED = "a fitted scikit-learn text pipeline, or a function from a list of texts to their labels"


@dataclass(frozen=True)
class BaseModel:
    """A base model, and its labels if it knows them."""

    classify: Callable[[list[str]], Any]
    labels: Any = None


def adapt(model: Any) -> BaseModel:
    """Wrap a callable, or anything with a `predict` method."""
    if isinstance(model, type):
        raise ModelError(f"Got the class {model.__name__}, not a model. Pass {_WANTED}.")
    if hasattr(model, "__sklearn_tags__"):
        return _adapt_estimator(model)
    classify = model if callable(model) else getattr(model, "predict", None)
    if not callable(classify):
        raise ModelError(f"A {type(model).__name__} cannot classify texts. Pass {_WANTED}.")
    return BaseModel(classify, getattr(model, "classes_", None))


def _adapt_estimator(model: Any) -> BaseModel:
    from sklearn.base import is_regressor
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(model).__name__
    if is_regressor(model) or not hasattr(model, "predict"):
        cause = "is a regressor" if is_regressor(model) else "has no predict()"
        raise ModelError(f"This {name} {cause}, and votes must be labels. Pass {_WANTED}.")
    try:
        if type(model).__module__.startswith("sklearn."):  # A user's own may have no state.
            check_is_fitted(model)
    except NotFittedError:
        raise ModelError(f"This {name} is not fitted. Call its fit() first.") from None

    labels, columns = getattr(model, "classes_", None), getattr(model, "n_features_in_", None)
    if not columns:
        return BaseModel(partial(_predict_texts, model), labels)
    if columns == 1:
        return BaseModel(partial(_predict_one_column, model), labels)
    raise ModelError(
        f"This {name} takes {columns:,} columns, not texts. Pass a Pipeline that starts with "
        "its vectoriser, or a function that builds the columns from a list of texts."
    )


def _predict_texts(model: Any, texts: list[str]) -> Any:
    """Call a pipeline, whose first step may only take the container that it was fitted on."""
    try:
        return model.predict(texts)
    except (AttributeError, TypeError) as error:
        import pandas as pd

        for container in (pd.Series(texts), np.array(texts, dtype=object)):
            with suppress(AttributeError, TypeError):
                return model.predict(container)
        raise ModelError(
            f"This {type(model).__name__} fails on a list of texts ({error!r:.200}). "
            "Wrap it in a function that takes such a list and returns the labels."
        ) from error


def _predict_one_column(model: Any, texts: list[str]) -> Any:
    """Call a pipeline that was fitted on a table whose one column is the text."""
    import pandas as pd

    names = getattr(model, "feature_names_in_", None)
    frame = pd.DataFrame([[text] for text in texts], columns=names)
    return model.predict(frame.to_numpy() if names is None else frame)
