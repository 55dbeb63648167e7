"""Checks the options that several kinds of question take."""

import math
import tomllib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from whycert.display import listing, native
from whycert.errors import InputError, require_count, require_seconds
from whycert.features.domain import Domain, Numeric
from whycert.features.rows import is_missing
from whycert.trees.search.budget import UNLIMITED, Budget

DEFAULT_WORK = 500_000_000  # a few seconds of search for a row


def read_budget(work: Any, timeout: Any, default: int = DEFAULT_WORK) -> Budget:
    """Each row's budget, from the options `budget` and `timeout`."""
    seconds = math.inf if timeout is None else require_seconds(timeout)
    work = default if work is None else require_count("budget", work, least=0)
    return Budget(min(work, UNLIMITED), seconds)


def read_jobs(n_jobs: Any) -> int | None:
    """The option `n_jobs`."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of cores, or -1 for all; got {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)


def label_position(labels: Sequence[Any], target: Any, option: str = "target") -> int | None:
    """Where an option's label stands among a model's labels, or None if it is not given."""
    if target is None:
        return None
    if not isinstance(target, Hashable) or is_missing(target) or target not in labels:
        raise InputError(
            f"The model has no label {native(target)!r:.80}. "
            f"Set {option} to one of {listing(labels, most=30)}."
        )
    return labels.index(target)


def read_toml(option: str, path: Any) -> dict[str, Any]:
    """The TOML file that an option names."""
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the {option} in {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Correct the file.") from None


def flag(option: str, value: object) -> bool:
    """An option that must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{option} must be True or False; got {value!r}.")
    return bool(value)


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
    names = list(dict.fromkeys(domain.name_of(name) for name in as_list(option, given)))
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


def feature_positions(option: str, given: Any, domain: Domain) -> frozenset[int]:
    """Where the features that an option lists stand in the model's order."""
    if type(given) is tuple and not given:  # the default, on every call
        return frozenset()
    return frozenset(map(domain.names.index, feature_names(option, given, domain)))


def by_feature(option: str, given: Any, domain: Domain, *, numeric: bool = False) -> dict[str, Any]:
    """An option that maps features to settings, as a dict or a Series does."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise InputError(f"{option} must map each feature's name to a value; got {given!r:.80}.")
    settings = {domain.name_of(name): setting for name, setting in given.items()}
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
