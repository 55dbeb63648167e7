"""A user's limits that bind several features at once, as checked statements."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from whycert.display import listing, native, show
from whycert.errors import InputError
from whycert.features.derived import Derived
from whycert.features.domain import Categorical, Domain, Feature
from whycert.features.formulas import parse_comparison
from whycert.features.rows import CellError
from whycert.trees.importers.prepared import Rows
from whycert.trees.model.precision import decimal, in_precision
from whycert.trees.queries.options import as_list, by_feature, feature_names, number
from whycert.trees.results.constraints import Constraint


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


def read_linear(given: Any, domain: Domain) -> Iterator[Constraint]:
    """The limits of the `linear` option, each as a sum of terms that may not exceed a bound."""
    for text in as_list("linear", given):
        for formula in parse_comparison("A limit of linear", text, domain):
            if (terms := formula.linear_terms()) is None:
                raise InputError(
                    f"The limit {text!r} is not linear. Multiply a ratio out, as in "
                    "'loan <= 0.4 * income'."
                )
            factors = {domain.names[at]: own for at, own in terms.items() if at is not None and own}
            if not factors or not all(abs(own) < 1e100 for own in terms.values()):
                raise InputError(f"The limit {text!r} needs a feature, and finite numbers.")
            yield Constraint("linear", (*factors,), (*factors.values(), 0.0 - terms.get(None, 0.0)))


def read_implications(given: Any, domain: Domain) -> Iterator[Constraint]:
    """The limits of the `implies` option."""
    for entry in [given] if isinstance(given, Mapping) else as_list("implies", given):
        is_named = isinstance(entry, Mapping) and entry.keys() == {"if", "then"}
        sides = (entry["if"], entry["then"]) if is_named else entry
        if not (
            isinstance(sides, list | tuple)
            and len(sides) == 2
            and all(isinstance(side, Mapping) and side for side in sides)
        ):
            raise InputError(
                "Write each entry of implies as {'if': {'grade': 'A'}, 'then': {'rate': (5, 9)}}, "
                f"or as a pair of such dicts; got {entry!r:.80}."
            )
        conditions = [
            (name, (side, *_condition(domain.features[domain.names.index(name)], own)))
            for side, each in zip(("if", "then"), sides, strict=True)
            for name, own in by_feature("implies", each, domain).items()
        ]
        yield Constraint("implies", *zip(*conditions, strict=True))


def _condition(feature: Feature, given: Any) -> tuple[Any, ...]:
    what = f"condition on {feature.name!r} in implies"
    if isinstance(given, Mapping) and given and given.keys() <= {"min", "max"}:
        given = given.get("min"), given.get("max")  # TOML has no None.
    is_single = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    values = [native(value) for value in ([given] if is_single else given)]
    if isinstance(feature, Categorical):
        if not values or not all(isinstance(v, Hashable) and v in feature.codes for v in values):
            raise InputError(
                f"The {what} is {given!r:.80}, but must list some of "
                f"{listing(feature.categories, most=30)}."
            )
        return "in", *(label for label in feature.categories if label in values)
    if not 0 < len(values) <= 2 or isinstance(given, set | frozenset):
        raise InputError(
            f"The {what} must be a range (low, high) or one number; got {given!r:.80}. If its "
            "numbers are codes, declare the column with categorical=."
        )
    low, high = (
        default if end is None else number(f"Each end of the {what}", end)
        for end, default in ((values[0], -math.inf), (values[-1], math.inf))
    )
    if low > high:
        raise InputError(f"The {what} runs from {show(low)} down to {show(high)}. Swap the ends.")
    return "range", *as_held(low, high, feature.bits)


def as_held(low: float, high: float, bits: int) -> tuple[float, float]:
    """A range that has its ends as its column holds them, since 0.3 in float32 is above 0.3."""

    def held(end: float) -> float:
        own = float(in_precision(np.array(end), bits))
        return own if math.isfinite(own) and float(decimal(own, bits)) == end else end

    return min(low, held(low)), max(high, held(high))


def check_derived(rows: Rows, derived: Sequence[Derived]) -> None:
    """Refuse a table in which a derived column is not what its formula gives."""
    for column in derived:
        if (wrong := column.disagrees(values := rows.checked.values)).any():
            row = int(wrong.argmax())
            fault = f"{column.mismatch(values[row])}. Correct the row."
            raise CellError(row, rows.schema.free.names[column.at], fault)
