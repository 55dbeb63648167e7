"""The rows that a claim ranges over: a domain that both models take, narrowed by conditions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain, Feature, Numeric, is_ignored
from whycert.features.rows import may_be_unseen
from whycert.trees.model.arrays import Mask
from whycert.trees.model.precision import in_precision
from whycert.trees.results.rules import Condition


def own_code(label: Any, feature: Feature) -> float | None:
    """A category as an entry of a model's checked table, or None if the model refuses it."""
    if isinstance(feature, Numeric):
        return float(label) if isinstance(label, Real) and feature.holds(float(label)) else None
    if label in feature.codes:
        return feature.codes[label]
    return len(feature.categories) if may_be_unseen(label, feature) else None


def matched_features(own: Domain, other: Domain) -> list[int]:
    """Where each of another model's features stands among this one's."""
    # LightGBM turns spaces into underscores.
    exact = set(own.names) == set(other.names)
    ours, theirs = ([n if exact else n.replace(" ", "_") for n in d.names] for d in (own, other))
    if sorted(ours) != sorted(theirs):
        sides = {
            "this one": [name for name in ours if name not in theirs],
            "the other": [name for name in theirs if name not in ours],
        }
        faults = [f"only {side} has {listing(names)}" for side, names in sides.items() if names]
        raise InputError(
            f"The two models have different features: {'; '.join(faults)}. Give each a Pipeline "
            "that takes the same columns, and drops those that it does not use."
        )
    return [ours.index(name) for name in theirs]


def shared_domain(
    free: Domain, accepted: Domain, other: Domain
) -> tuple[Domain, tuple[tuple[str, Any], ...]]:
    """A domain with the categories of another model too, less the values that either refuses.

    Returns it, and those values by feature, with None for missing.
    """
    theirs = dict(zip(matched_features(free, other), other.features, strict=True))
    features, refused = list[Feature](), list[tuple[str, Any]]()
    for at, own in enumerate(free.features):
        readers = [f for f in (accepted.features[at], theirs[at]) if not is_ignored(f)]
        if is_ignored(own):
            own = replace(theirs[at], name=own.name, missing=own.missing)
        missing = own.missing and all(reader.missing for reader in readers)
        refused += [(own.name, None)] * (own.missing > missing)
        numbers = [reader for reader in readers if isinstance(reader, Numeric)]
        if isinstance(own, Numeric) and len(numbers) == len(readers):
            low, high = max(f.low for f in (own, *numbers)), min(f.high for f in (own, *numbers))
            whole = any(f.whole for f in (own, *numbers))
            features.append(replace(own, low=low, high=high, whole=whole, missing=missing))
            continue
        known = dict.fromkeys(c for f in (own, *readers) for c in getattr(f, "categories", ()))
        taken = [c for c in known if all(own_code(c, reader) is not None for reader in readers)]
        if readers and not taken:
            raise InputError(
                f"The two models take no value of {own.name!r} in common. Give each a Pipeline "
                "that takes the column in the same form."
            )
        refused += [(own.name, label) for label in known if label not in taken]
        features.append(Categorical(own.name, tuple(taken), missing))
    return Domain(tuple(features)), tuple(refused)


def narrowed(domain: Domain, conditions: Sequence[Condition]) -> tuple[Domain, dict[int, Mask]]:
    """A domain within the conditions' ranges; and flags for the features that take only some cells.

    Raises InputError if no row is left.
    """
    features, flags = list(domain.features), {}
    for condition in conditions:
        feature = features[at := domain.names.index(condition.feature)]
        missing = condition.missing and feature.missing
        features[at] = feature = replace(feature, missing=missing)
        if isinstance(feature, Categorical):
            held = [label in condition.categories for label in feature.categories]
            flags[at] = np.array([*held, False, missing])
        elif (ends := _ends(feature, condition)) is not None:
            features[at] = replace(feature, low=ends[0], high=ends[1])
        else:
            features[at] = replace(feature, high=feature.low)
            flags[at] = np.array([False, missing])
        if at in flags and not flags[at].any():
            raise InputError(
                f"No row meets the condition on {feature.name!r}, so the region is empty. "
                f"It can be {_values(domain.features[at])}."
            )
    return Domain(tuple(features)), flags


def cell_flags(feature: Feature, size: int, given: Mapping[int, Mask], at: int) -> Mask:
    """The cells that a feature of a narrowed domain may take, with the missing one last."""
    if at in given:
        return given[at]
    flags = np.ones(size + 1, bool)
    flags[-2], flags[-1] = isinstance(feature, Numeric), feature.missing or is_ignored(feature)
    return flags


def _ends(feature: Numeric, condition: Condition) -> tuple[float, float] | None:
    """The least and greatest value that a condition leaves, or None if it leaves no number."""
    if condition.bounds is None or condition.bounds[0] > condition.bounds[1]:
        return None
    # A float32 column holds 0.1 as a slightly different number, which counts as 0.1 too.
    low, high = condition.bounds
    held_low, held_high = in_precision(np.array([low, high]), feature.bits).tolist()
    low, high = max(feature.low, min(low, held_low)), min(feature.high, max(high, held_high))
    if feature.whole and low <= high:
        low, high = float(math.ceil(low)), float(math.floor(high))
    return (low, high) if low <= high else None


def _values(feature: Feature) -> str:
    if isinstance(feature, Categorical):
        return listing(feature.categories) + " or missing" * feature.missing
    kind = "a whole number" if feature.whole else "a number"
    return f"{kind} from {feature.low:.3g} to {feature.high:.3g}" + ", or missing" * feature.missing
