"""A user's constraints, from keywords and a TOML file, as checked statements."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypedDict

import numpy as np

from whycert.display import listing, native, show
from whycert.errors import InputError, require_count
from whycert.features.domain import Categorical, Domain, Feature, Numeric
from whycert.features.rows import CellError
from whycert.trees.importers.prepared import Rows
from whycert.trees.model.precision import decimal, in_precision
from whycert.trees.queries.options import (
    as_list,
    by_feature,
    feature_names,
    number,
    positive,
    read_toml,
)
from whycert.trees.recourse.columns import Column, Columns
from whycert.trees.recourse.number_set import NumberSet
from whycert.trees.results.constraints import Constraint

Names = Iterable[str] | None
Source = str | os.PathLike[str] | Mapping[str, Any] | None


class ConstraintOptions(TypedDict, total=False):
    """The keywords that limit how a row may change. See `TreeExplainer.counterfactuals`."""

    mutable: Names
    immutable: Names
    increase_only: Names
    decrease_only: Names
    bounds: Mapping[str, tuple[float | None, float | None]] | None
    whole: Names
    fractional: Names
    fill: Names
    steps: Mapping[str, float] | None
    allowed: Mapping[str, Iterable[Any]] | None
    max_changes: int | None
    order: Iterable[str | tuple[str, str]] | None
    probability: float | None


_KEYS = tuple(ConstraintOptions.__annotations__)
_OPPOSITES = [
    ("mutable", "immutable"),
    ("increase_only", "decrease_only"),
    ("whole", "fractional"),
    ("fill", "immutable"),
]


def merged(source: Source, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a TOML file or a dict, with the keywords. None is the same as leaving out."""
    stored = {} if source is None else source if isinstance(source, Mapping) else _load(source)
    where = "constraints" if isinstance(source, Mapping) else f"{source}"
    for options, place in ((stored, where), (keywords, "The call")):
        if unknown := [key for key in options if key not in _KEYS]:
            raise InputError(
                f"{place} has the unknown options {listing(unknown)}. "
                f"The constraints are {listing(_KEYS, most=len(_KEYS))}."
            )
    stored, given = (
        {k: v for k, v in each.items() if v is not None} for each in (stored, keywords)
    )
    if twice := [key for key in given if key in stored]:
        raise InputError(f"{listing(twice)} is given both in {where} and beside it. Keep one.")
    return stored | given


def _load(path: Any) -> dict[str, Any]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"constraints must be a TOML file's path or a dict; got {path!r:.80}.")
    return read_toml("constraints", path)


def read_constraints(
    options: Mapping[str, Any], domain: Domain, columns: Columns, *, round_steps: bool = False
) -> tuple[Constraint, ...]:
    """Every limit that the options give or the data implies, feature by feature."""
    lists = {
        key: set(feature_names(key, options.get(key), domain, numeric=numeric))
        for numeric, keys in (
            (False, ("mutable", "immutable", "fill")),
            (True, ("increase_only", "decrease_only", "whole", "fractional")),
        )
        for key in keys
    }
    for one, other in _OPPOSITES:
        if both := sorted(lists[one] & lists[other]):
            raise InputError(f"{listing(both)} cannot be in both {one} and {other}. Choose one.")
    if "mutable" in options:
        lists["immutable"] = set(domain.names) - lists["mutable"]
    maps = {
        key: by_feature(key, options.get(key), domain, numeric=key != "allowed")
        for key in ("bounds", "steps", "allowed")
    }
    found: list[Constraint] = []
    for feature, column in zip(domain.features, columns, strict=True):
        listed = {key for key, names in lists.items() if feature.name in names}
        given = {key: each[feature.name] for key, each in maps.items() if feature.name in each}
        found += _of_feature(feature, column, listed, given, round_steps)
    found += (links := read_links(options.get("order"), domain))
    if both := sorted(lists["fill"] & {name for link in links for name in link.features}):
        raise InputError(f"{listing(both)} cannot be in both order and fill. Choose one.")
    if "max_changes" in options:
        most = require_count("max_changes", options["max_changes"], least=0)
        found.append(Constraint("max_changes", (), (most,)))
    if "probability" in options:
        if not 0 < (probability := number("probability", options["probability"])) <= 1:
            raise InputError(f"probability must be above 0 and at most 1; got {probability}.")
        found.append(Constraint("probability", (), (probability,)))
    return tuple(found)


def _of_feature(
    feature: Feature, column: Column | None, listed: set[str], given: dict[str, Any], rounded: bool
) -> list[Constraint]:
    name = (feature.name,)
    found = [
        Constraint(kind, name)
        for kind in ("immutable", "increase_only", "decrease_only")
        if kind in listed
    ]
    if "fill" not in listed:
        found.append(Constraint("stays_missing", name))
    if "allowed" in given:
        found.append(Constraint("allowed", name, _allowed(feature, given["allowed"])))
    if isinstance(feature, Numeric):
        # A list of values says all that the data would.
        found += _of_number(feature, None if "allowed" in given else column, listed, given, rounded)
        if given and NumberSet.of(feature, found).is_empty():
            limits = [str(each) for each in found if each.values or each.kind == "whole"]
            raise InputError(
                f"These constraints leave no value that the model accepts: {'; '.join(limits)}. "
                "Widen one; fractional= lifts the rule on whole numbers."
            )
    return found


def _of_number(
    feature: Numeric, column: Column | None, listed: set[str], given: dict[str, Any], rounded: bool
) -> Iterator[Constraint]:
    name = (feature.name,)
    seen = (-math.inf, math.inf) if column is None else (column.low, column.high)
    if "bounds" in given:
        yield Constraint("bounds", name, _bounds(feature, given["bounds"], seen))
    elif column is not None:
        yield Constraint("data_range", name, seen)

    if "fractional" in listed and feature.whole:
        raise InputError(f"{feature.name!r} takes only whole numbers. Take it out of fractional.")
    if "whole" in listed:
        yield Constraint("whole", name)
    if "steps" in given:
        step = positive(f"The step of {feature.name!r}", given["steps"])
        if "allowed" in given:
            raise InputError(f"{feature.name!r} has both steps and allowed values. Keep one.")
        if (feature.whole or "whole" in listed) and not step.is_integer():
            raise InputError(f"{feature.name!r} is whole, so its step cannot be {show(step)}.")
        yield Constraint("step", name, (step,))
    elif rounded and column and not feature.whole and (column.whole or "whole" not in listed):
        # Whole steps from a fraction would never reach a whole number.
        step = float(math.ceil(column.round_step)) if "whole" in listed else column.round_step
        yield Constraint("step", name, (step,))
    elif column and column.whole and not (listed & {"whole", "fractional"} or feature.whole):
        yield Constraint("whole", name)


def _bounds(feature: Numeric, given: Any, seen: tuple[float, float]) -> tuple[float, float]:
    name = feature.name
    if len(ends := as_list(f"The bounds of {name!r}", given)) != 2:
        raise InputError(f"The bounds of {name!r} must be (low, high); got {given!r:.80}.")
    low, high = (
        default if end is None else number(f"Each bound of {name!r}", end)
        for end, default in zip(ends, seen, strict=True)
    )
    if low > high:
        raise InputError(
            f"The bounds of {name!r} run from {show(low)} down to {show(high)}. Give the lower "
            "one first. None stands for that end of the data's range."
        )
    return min(low, _as_held(low, feature.bits)), max(high, _as_held(high, feature.bits))


def _as_held(bound: float, bits: int) -> float:
    """A bound as its column holds it, since 0.3 in float32 is a little above 0.3."""
    held = float(in_precision(np.array(bound), bits))
    return held if math.isfinite(held) and float(decimal(held, bits)) == bound else bound


def _allowed(feature: Feature, given: Any) -> tuple[Any, ...]:
    what = f"allowed for {feature.name!r}"
    if not (values := [native(value) for value in as_list(what, given)]):
        raise InputError(f"{what} is empty. List some values, or make the feature immutable.")
    if not isinstance(feature, Categorical):
        return tuple(sorted({number(f"Each value {what}", value) for value in values}))
    if unknown := [value for value in values if value not in feature.categories]:
        raise InputError(
            f"{what} has categories that the model does not know: {listing(unknown)}. "
            f"It knows {listing(feature.categories, most=30) or 'none'}."
        )
    return tuple(category for category in feature.categories if category in values)


def read_links(given: Any, domain: Domain) -> list[Constraint]:
    """The links of the `order` option."""
    pairs = []
    for entry in as_list("order", given):
        if isinstance(entry, str):
            sign = ">=" if ">=" in entry and "<=" not in entry else "<="
            pair = [name.strip() for name in entry.split(sign)][:: 1 if sign == "<=" else -1]
        else:
            pair = [domain.name_of(name) for name in as_list("Each link of order", entry)]
        if len(pair) != 2:
            raise InputError(f"Write each link of order as 'a <= b' or (a, b); got {entry!r:.80}.")
        feature_names("order", pair, domain, numeric=True)
        pairs.append(tuple(pair))
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for lesser, greater in pairs:
        sorter.add(greater, lesser)
    try:
        sorter.prepare()
    except CycleError as error:
        loop = " <= ".join(map(show, error.args[1]))
        raise InputError(f"The links of order form a loop: {loop}. Drop one of them.") from None
    return [Constraint("order", pair) for pair in dict.fromkeys(pairs)]


def check_links(rows: Rows, constraints: Iterable[Constraint]) -> None:
    """Refuse a table in which a row already breaks a link."""
    for link in (each for each in constraints if each.kind == "order"):
        names = rows.schema.free.names
        lesser, greater = (rows.checked.values[:, names.index(name)] for name in link.features)
        if (broken := lesser > greater).any():
            row = int(broken.argmax())
            raise CellError(
                row,
                link.features[0],
                f"{show(lesser[row].item())} exceeds {link.features[1]!r}, which is "
                f"{show(greater[row].item())}, so the row already breaks a link of order. "
                "Correct the row, or drop the link.",
            )
