"""Which of a Pipeline's original columns each transformed column is made from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError

Sources = NDArray[np.intp]  # for each output column, the input column that alone decides it

_ONE_FOR_ONE = {
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
}


def sources(step: Any, width: int) -> Sources:
    """Trace a fitted transformer of `width` columns, or refuse one that might mix them."""
    columns, name = np.arange(width), type(step).__name__
    if step is None or isinstance(step, str):  # "passthrough"
        return columns
    if hasattr(step, "steps"):
        return through([inner for _, inner in step.steps], width)
    # By exact class, since a subclass may do anything.
    if type(step).__module__.startswith("sklearn."):
        if name in _ONE_FOR_ONE or (name == "FunctionTransformer" and step.func is None):
            return columns
        if name == "ColumnTransformer":
            return _side_by_side(step, width)
        if hasattr(step, "get_support"):
            return np.flatnonzero(step.get_support())
        if name in ("OneHotEncoder", "KBinsDiscretizer", "TargetEncoder"):
            return np.repeat(columns, _widths(step))
        if name == "SimpleImputer":
            filled = columns[step.keep_empty_features | (step.statistics_ == step.statistics_)]
            return np.append(filled, step.indicator_.features_) if step.add_indicator else filled
    raise ModelError(
        f"A {name} may mix columns, so it is not known which ones each member sees. Pass the "
        "BaggingClassifier alone with transformed rows, or explain the whole Pipeline with "
        "SubspaceEnsemble."
    )


def through(steps: list[Any], width: int) -> Sources:
    """Trace transformers that run one after another."""
    traced = np.arange(width)
    for step in steps:
        if not hasattr(step, "fit_resample"):  # A sampler acts only in training.
            traced = traced[sources(step, len(traced))]
    return traced


def _side_by_side(step: Any, width: int) -> Sources:
    import pandas as pd

    names = getattr(step, "feature_names_in_", None)
    positions = pd.Series(np.arange(width), index=names)
    parts = []
    for name, inner, chosen in step.transformers_:
        if (outputs := step.output_indices_[name]).start == outputs.stop:
            continue
        ends = [chosen.start, chosen.stop] if isinstance(chosen, slice) else np.atleast_1d(chosen)
        by_name = any(isinstance(end, str) for end in ends)
        chosen = chosen if isinstance(chosen, slice) else list(ends)
        own = (positions.loc if by_name else positions.iloc)[chosen].to_numpy()
        # Whatever is made from one column alone comes from that column.
        one = np.zeros(outputs.stop - outputs.start, np.intp)
        parts.append(own[one if len(own) == 1 else sources(inner, len(own))])
    return np.concatenate(parts)


def _widths(encoder: Any) -> list[int]:
    """How many columns an encoder makes of each."""
    count = encoder.n_features_in_
    if hasattr(encoder, "n_bins_"):
        return [1] * count if encoder.encode == "ordinal" else list(encoder.n_bins_)
    if hasattr(encoder, "encodings_"):
        return [len(encoder.encodings_) // count] * count
    rare = getattr(encoder, "infrequent_categories_", [None] * count)
    dropped = [None] * count if encoder.drop_idx_ is None else encoder.drop_idx_
    return [
        len(known) - (0 if merged is None else len(merged) - 1) - (drop is not None)
        for known, merged, drop in zip(encoder.categories_, rare, dropped, strict=True)
    ]
