"""scikit-learn estimators as base models."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from whycert.errors import InputError, ModelError
from whycert.subspace.inputs.frames import in_order
from whycert.subspace.origin import Kind


def require_classifier(model: Any) -> None:
    """Raise unless this is a fitted classifier."""
    from sklearn.base import is_regressor
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(model).__name__
    if is_regressor(model) or not hasattr(model, "predict"):
        cause = "is a regressor" if is_regressor(model) else "has no predict()"
        raise ModelError(f"This {name} {cause}, and votes must be labels. Pass a classifier.")
    try:
        if type(model).__module__.startswith("sklearn."):  # A user's own may have no state.
            check_is_fitted(model)
    except NotFittedError:
        raise ModelError(f"This {name} is not fitted. Call its fit() first.") from None


def classifier(model: Any, kind: Kind, method: str) -> Callable[[Any], Any]:
    """A method of the estimator, as a function of a batch of inputs with this kind of feature."""
    require_classifier(model)
    if kind in ("patch", "column"):
        return partial(_predict_images if kind == "patch" else _predict_rows, model, method)
    if not (columns := getattr(model, "n_features_in_", None)):
        return partial(_predict_texts, model, method)
    if columns == 1:
        return partial(_predict_one_column, model, method)
    own_votes = ", or use BaggingExplainer" if hasattr(model, "estimators_features_") else ""
    raise ModelError(
        f"This {type(model).__name__} takes {columns:,} columns, not texts. For table rows, pass "
        f"features=Columns(data){own_votes}. For texts, pass a Pipeline that starts with its "
        "vectoriser."
    )


def flatten(images: Any) -> Any:
    """A batch of images as a table with one column for each value."""
    rows = [np.asarray(image).ravel() for image in images]
    if len({len(row) for row in rows}) > 1:
        raise InputError("The images differ in size, which this model cannot take. Resize them.")
    return np.stack(rows)


def as_fitted(model: Any, table: Any) -> Any:
    """A frame or array with the columns and names that the estimator was fitted on."""
    import pandas as pd

    wanted, width = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", 0)
    # Boosting libraries check columns in their own ways, and LightGBM respells their names.
    if not width or not type(model).__module__.startswith(("sklearn.", "imblearn.")):
        return table
    names = tuple(map(str, table.columns)) if isinstance(table, pd.DataFrame) else None
    frame = in_order(pd.DataFrame(table), names, wanted, width)
    return frame.to_numpy() if wanted is None else frame.set_axis(list(wanted), axis=1)


def _predict_rows(model: Any, method: str, table: Any) -> Any:
    return getattr(model, method)(as_fitted(model, table))


def _predict_images(model: Any, method: str, images: Any) -> Any:
    takes_table = getattr(model, "n_features_in_", None)
    if takes_table:
        return _predict_rows(model, method, flatten(images))
    return getattr(model, method)(images)


def _predict_texts(model: Any, method: str, texts: list[str]) -> Any:
    """Call a pipeline, whose first step may only take the container that it was fitted on."""
    try:
        return getattr(model, method)(texts)
    except (AttributeError, TypeError) as error:
        import pandas as pd

        for container in (pd.Series(texts), np.array(texts, dtype=object)):
            with suppress(AttributeError, TypeError):
                return getattr(model, method)(container)
        raise ModelError(
            f"This {type(model).__name__} fails on a list of texts ({error!r:.200}). "
            "Wrap it in a function that takes such a list and returns the labels."
        ) from error


def _predict_one_column(model: Any, method: str, texts: list[str]) -> Any:
    """Call a pipeline that was fitted on a table whose one column is the text."""
    import pandas as pd

    names = getattr(model, "feature_names_in_", None)
    frame = pd.DataFrame([[text] for text in texts], columns=names)
    return getattr(model, method)(frame.to_numpy() if names is None else frame)
