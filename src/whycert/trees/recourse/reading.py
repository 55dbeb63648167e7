"""Checks the names and numbers in a user's options."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Domain, Numeric


def as_list(option: str, given: Any) -> list[Any]:
    """An option's entries. A lone text is one entry, and None is none."""
    if given is None:
        return []
    if isinstance(given, str):
        return [given]
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{option} must be a list; got {given!r:.80}.")
    return list(given)


def feature_names(option: str, given: Any, domain: Domain, *, numeric: bool = False) -> list[str]:
    """The features that an option lists, each once."""
    names = list(dict.fromkeys(str(name) for name in as_list(option, given)))
    features = dict(zip(domain.names, domain.features, strict=True)) if names else {}
    if unknown := [name for name in names if name not in features]:
        raise InputError(
            f"{option} names features that the model does not have: {listing(unknown)}. "
            f"Its features are {listing(domain.names, most=30)}."
        )
    if numeric and (others := [n for n in names if not isinstance(features[n], Numeric)]):
        raise InputError(
            f"{option} is for numbers, but the model reads no number from {listing(others)}. "
            "Limit a category with allowed= or immutable=."
        )
    return names


def by_feature(option: str, given: Any, domain: Domain, *, numeric: bool = False) -> dict[str, Any]:
    """An option that maps features to settings, as a dict or a Series does."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise InputError(f"{option} must map each feature's name to a value; got {given!r:.80}.")
    settings = {str(name): setting for name, setting in given.items()}
    feature_names(option, list(settings), domain, numeric=numeric)
    return settings


def number(what: str, given: Any) -> float:
    """A number, which may be infinite."""
    try:
        if isinstance(given, Real | Decimal | np.bool_) and not math.isnan(value := float(given)):
            return value + 0.0
    except OverflowError:
        pass
    raise InputError(f"{what} must be a number; got {given!r:.80}.")


def positive(what: str, given: Any) -> float:
    """A finite number above zero."""
    if not 0 < (value := number(what, given)) < math.inf:
        raise InputError(f"{what} must be finite and above 0; got {given!r}.")
    return value
