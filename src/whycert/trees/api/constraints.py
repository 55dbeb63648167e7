"""A user's constraints, from keywords and a TOML file, as checked statements."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from whycert.display import listing, native, show
from whycert.errors import InputError, require_count
from whycert.features.derived import Derived
from whycert.features.domain import Categorical, Domain, Feature, Numeric
from whycert.trees.api.relations import as_held, read_implications, read_linear, read_links
from whycert.trees.queries.options import (
    as_list,
    by_feature,
    feature_names,
    number,
    positive,
    read_toml,
)
from whycert.trees.recourse.columns import Columns, ColumnSummary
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
    up_to: Mapping[str, float | str] | None
    either_way: Names | bool
    margin: float | bool | None
    linear: Iterable[str] | None
    implies: Iterable[Any] | None
    also: Any
    plausible: Any


_KEYS = tuple(ConstraintOptions.__annotations__)
_OPPOSITES = [
    ("mutable", "immutable"),
    ("increase_only", "decrease_only"),
    ("whole", "fractional"),
    ("fill", "immutable"),
    ("either_way", "increase_only"),
    ("either_way", "decrease_only"),
]


def merged(
    source: Source, keywords: Mapping[str, Any], name: str = "constraints"
) -> dict[str, Any]:
    """The options of a TOML file or a dict, with the keywords. None is the same as leaving out."""
    stored = {} if source is None else source if isinstance(source, Mapping) else _load(source)
    where = name if isinstance(source, Mapping) else f"{source}"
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
    options: Mapping[str, Any],
    domain: Domain,
    columns: Columns,
    derived: Sequence[Derived] = (),
    *,
    for_advice: bool = False,
) -> tuple[Constraint, ...]:
    """Every limit on values that the options give or the data implies, feature by feature."""
    if isinstance(options.get("either_way"), bool | np.bool_):
        options = {**options, "either_way": None}
    lists = {
        key: set(feature_names(key, options.get(key), domain, numeric=numeric))
        for numeric, keys in (
            (False, ("mutable", "immutable", "fill", "either_way")),
            (True, ("increase_only", "decrease_only", "whole", "fractional")),
        )
        for key in keys
    }
    for one, other in _OPPOSITES:
        if both := sorted(lists[one] & lists[other]):
            raise InputError(f"{listing(both)} cannot be in both {one} and {other}. Choose one.")
    named_immutable = lists["immutable"]
    if "mutable" in options:
        lists["immutable"] = set(domain.names) - lists["mutable"]
    maps = {
        key: by_feature(key, options.get(key), domain, numeric=key != "allowed")
        for key in ("bounds", "steps", "allowed", "up_to")
    }
    found: list[Constraint] = []
    following = {column.at: column for column in derived}
    for at, (feature, column) in enumerate(zip(domain.features, columns, strict=True)):
        listed = {key for key, names in lists.items() if feature.name in names}
        given = {key: each[feature.name] for key, each in maps.items() if feature.name in each}
        if at in following:
            listed -= set() if feature.name in named_immutable else {"immutable"}
            found.append(_of_derived(following[at], domain, listed | set(given), lists))
        else:
            found += _of_feature(feature, column, listed, given, for_advice)
    found += [
        *read_links(options.get("order"), domain),
        *read_linear(options.get("linear"), domain),
    ]
    for each in (each for each in found if each.kind in ("order", "linear", "derived")):
        if both := sorted(lists["fill"].intersection(each.features)):
            raise InputError(f"{listing(both)} cannot be in both {each.kind} and fill. Choose one.")
        read = [domain.names[at] for at in following if domain.names[at] in each.features]
        if read and each.kind != "derived":
            raise InputError(
                f"{each.kind} names {listing(read)}, which is derived. Write the limit in the "
                "columns that it follows from, or give it a range in implies."
            )
    found += read_implications(options.get("implies"), domain)
    if "max_changes" in options:
        most = require_count("max_changes", options["max_changes"], least=0)
        found.append(Constraint("max_changes", (), (most,)))
    if "probability" in options:
        if not 0 < (probability := number("probability", options["probability"])) <= 1:
            raise InputError(f"probability must be above 0 and at most 1; got {probability}.")
        found.append(Constraint("probability", (), (probability,)))
    return tuple(found)


def _of_derived(
    column: Derived, domain: Domain, options: set[str], lists: Mapping[str, set[str]]
) -> Constraint:
    """A derived column's formula, given the options that name it."""
    name, sources = domain.names[column.at], [domain.names[at] for at in column.formula.columns]
    is_fixed = lists["immutable"].issuperset(sources)
    if wrong := sorted(options - {"immutable" if is_fixed else "mutable"}):
        raise InputError(
            f"{name!r} is derived, so it changes just when {listing(sources)} do. Take it out of "
            f"{' and '.join(wrong)}, and name those there instead."
        )
    return Constraint("derived", (name, *sources), (column.text,))


def _of_feature(
    feature: Feature,
    column: ColumnSummary | None,
    listed: set[str],
    given: dict[str, Any],
    for_advice: bool,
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
    elif for_advice and column and isinstance(feature, Categorical) and "immutable" not in listed:
        usual = column.usual_categories(feature)
        if len(usual) < len(feature.categories):
            found.append(Constraint("allowed", name, usual))
    if isinstance(feature, Numeric):
        # A list of values says all that the data would.
        found += _of_number(
            feature, None if "allowed" in given else column, listed, given, for_advice
        )
        if given and NumberSet.of(feature, found).is_empty():
            limits = [str(each) for each in found if each.values or each.kind == "whole"]
            raise InputError(
                f"These constraints leave no value that the model accepts: {'; '.join(limits)}. "
                "Widen one; fractional= lifts the rule on whole numbers."
            )
    return found


def _of_number(
    feature: Numeric,
    column: ColumnSummary | None,
    listed: set[str],
    given: dict[str, Any],
    for_advice: bool,
) -> Iterator[Constraint]:
    name = (feature.name,)
    seen = (-math.inf, math.inf) if column is None else (column.low, column.high)
    seen = column.usual_range if column and for_advice else seen
    if "bounds" in given:
        yield Constraint("bounds", name, _bounds(feature, given["bounds"], seen))
    elif column is not None:
        yield Constraint(
            "usual_range" if for_advice else "data_range", name, as_held(*seen, feature.bits)
        )
    if "up_to" in given:
        yield Constraint("up_to", name, _reach(feature, given["up_to"]))
    is_free = not {*listed, *given} & {"immutable", "decrease_only", "up_to", "bounds"}
    if for_advice and is_free and column and column.usual_rise:
        yield Constraint("usual_rise", name, (column.usual_rise,))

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
    elif for_advice and column and not feature.whole and (column.whole or "whole" not in listed):
        # Whole steps from a fraction would never reach a whole number.
        step = float(math.ceil(column.round_step)) if "whole" in listed else column.round_step
        yield Constraint("step", name, (step,))
    elif column and column.whole and not (listed & {"whole", "fractional"} or feature.whole):
        yield Constraint("whole", name)


def _reach(feature: Numeric, given: Any) -> tuple[Any, ...]:
    what = f"up_to for {feature.name!r}"
    if not isinstance(given, str):
        return (positive(what, given),)
    if not (share := re.fullmatch(r"\s*(\d*\.?\d+)\s*%\s*", given)):
        raise InputError(
            f"{what} must be a number, or a percentage such as '20%'; got {given!r:.80}."
        )
    return positive(what, float(share[1])), "%"


def trending(options: Mapping[str, Any], domain: Domain, found: Iterable[Constraint]) -> list[int]:
    """The features that advice moves only with their trend: those of which nothing else is said."""
    if isinstance(free := options.get("either_way", False), bool | np.bool_):
        free = domain.names if free else ()
    kinds = "immutable", "increase_only", "decrease_only", "derived"
    said = {each.features[0] for each in found if each.kind in kinds}
    said |= {*feature_names("either_way", free, domain)}
    said |= {*by_feature("allowed", options.get("allowed"), domain)}
    return [at for at, name in enumerate(domain.names) if name not in said]


def read_margin(given: Any, *, by_default: bool) -> float | None:
    """The option `margin`, as 0 for none, or None to take it from the data."""
    if isinstance(given := by_default if given is None else given, bool | np.bool_):
        return None if given else 0.0
    if not 0 <= (margin := number("margin", given)) < 1e30:
        raise InputError(f"margin must be 0 or more, and finite; got {margin}.")
    return margin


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
            "one first. None stands for that end of the default range."
        )
    return as_held(low, high, feature.bits)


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
