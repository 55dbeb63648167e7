"""Compares the limits that a result stores with the data, and with what was passed beside it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whycert.display import json_value, listing
from whycert.features.derived import Derived
from whycert.features.domain import Categorical
from whycert.trees.audit.errors import RefutedError, UnsettledError
from whycert.trees.audit.reach import Reach
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.cache import cached
from whycert.trees.queries.properties import HasLabel
from whycert.trees.recourse.columns import ColumnSummary, columns_of
from whycert.trees.recourse.defaults import CategoryTrend, NumberTrend
from whycert.trees.recourse.options import trend_goal
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.question import RecourseQuestion

_FROM_DATA = dict.fromkeys(("data_range", "usual_range", "usual_rise"), "ranges")
_FROM_DATA["trend"] = "trends"


def check_premises(question: RecourseQuestion, reach: Reach, verifier: Verifier) -> None:
    """Check the limits that speak of the data, and note what was passed and is not among them."""
    with verifier.claim("its formulas"):
        _require_formulas(reach.derived, reach.row, verifier)
    limits = [each for each in reach.constraints if each.kind in _FROM_DATA]
    if limits and verifier.model.data is None:
        kinds = " and ".join(dict.fromkeys(_FROM_DATA[each.kind] for each in limits))
        verifier.caveats.append(f"It assumes that the {kinds} that it took from data are right.")
    elif limits:
        with verifier.claim("its limits from the data"):
            _recount(limits, question, reach, verifier)

    names, stored = verifier.domain.names, {own.at: own.formula for own in reach.derived}
    if free := [names[c.at] for c in verifier.model.derived if stored.get(c.at) != c.formula]:
        verifier.caveats.append(f"It was not made with the formula given for {listing(free)}.")
    fingerprints = {each.values[1] for each in reach.constraints if each.kind == "also"}
    with verifier.claim("its further models"):
        verifier.caveats += [
            f"It was not made with further model {number} of those given."
            for number, other in enumerate(reach.demands.further_models(reach.row), start=1)
            if other.fingerprint not in fingerprints
        ]
    uses_one = any(c.kind == "plausible" and len(c.values) == 1 for c in reach.constraints)
    if verifier.given.plausible is not None and not uses_one:
        verifier.caveats.append("It was not made with the isolation forest given.")


def _require_formulas(derived: Sequence[Derived], row: Floats, verifier: Verifier) -> None:
    data = verifier.model.data
    for column in derived:
        if column.disagrees(row[None, :]).any():
            name = column.feature.name
            raise RefutedError(f"the row's {name!r} breaks its formula: {column.mismatch(row)}.")
    for column in derived if data is not None else ():
        rows = verifier.data()
        if column.disagrees(rows).any() or np.isnan(column.values(rows.T)).all():
            raise UnsettledError(f"that of {column.feature.name!r} does not fit this data.")


def _recount(
    limits: Sequence[Constraint], question: RecourseQuestion, reach: Reach, verifier: Verifier
) -> None:
    """Count each limit again, by the code that defines it. Other data refutes nothing."""
    places = {name: at for at, name in enumerate(verifier.domain.names)}
    columns = columns_of(verifier.model)
    for limit in limits:
        own: tuple[Any, ...] = ()
        if (column := columns[at := places[name := limit.features[0]]]) is not None:
            match limit.kind:
                case "data_range":
                    own = column.low, column.high
                case "usual_range":
                    own = column.usual_range
                case "usual_rise":
                    own = (column.usual_rise,)
                case _:
                    verifier.prover.require_budget()
                    own = _trend(at, column, question, reach, verifier)
        # A number is stored in its column's precision, and data may have passed through text.
        bits = min(getattr(verifier.domain.features[at], "bits", 32), 32)
        if not _are_close(limit.values, own, 2 * float(np.finfo(f"float{bits}").eps)):
            raise UnsettledError(
                f"this data gives {name!r} another {limit.kind.replace('_', ' ')}. Pass the data "
                "it was made with, to the version of whycert that made it."
            )


def _trend(
    at: int, column: ColumnSummary, question: RecourseQuestion, reach: Reach, verifier: Verifier
) -> tuple[Any, ...]:
    """The values of the row's trend in a feature, if it has one."""
    model, feature = verifier.model, verifier.domain.features[at]
    own, is_any = verifier.position(question.prediction), question.target is None
    label = own if is_any else verifier.position(question.target)
    if (goal := trend_goal(HasLabel(model.imported, verifier.forest, label, is_any), own)) is None:
        return ()
    key = at, goal.label, goal.negated, *((each.at, each.text) for each in reach.derived)
    known: dict[Any, NumberTrend | CategoryTrend] = cached(model, "trends", dict)
    if key not in known:
        model = replace(model, derived=tuple(reach.derived))
        if isinstance(feature, Categorical):
            codes = [feature.codes[each] for each in column.usual_categories(feature)]
            known[key] = CategoryTrend(model, goal, at, feature, codes)
        else:
            known[key] = NumberTrend(model, goal, at, feature.name, column)
    limit = known[key].limit(reach.row.item(at))
    return limit.values if limit else ()


def _are_close(stated: Sequence[Any], own: Sequence[Any], tolerance: float) -> bool:
    def is_close(one: Any, other: Any) -> bool:
        if isinstance(one, float) and isinstance(other, float):
            return math.isclose(one, other, rel_tol=tolerance)
        return bool(json_value(one) == json_value(other))

    return len(stated) == len(own) and all(map(is_close, stated, own))
