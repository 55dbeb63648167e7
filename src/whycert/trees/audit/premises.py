"""Compares the limits that a result stores with the data, and with what was passed beside it."""

from collections.abc import Sequence

import numpy as np

from whycert.display import listing
from whycert.features.derived import Derived
from whycert.trees.audit.errors import RefutedError, UnsettledError
from whycert.trees.audit.reach import Reach
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats
from whycert.trees.recourse.columns import columns_of
from whycert.trees.results.constraints import Constraint


def check_premises(reach: Reach, verifier: Verifier) -> None:
    """Check the limits that speak of the data, and note what was passed and is not among them."""
    with verifier.claim("its formulas"):
        _require_formulas(reach.derived, reach.row, verifier)
    with verifier.claim("its ranges from the data"):
        _require_ranges(reach.constraints, verifier)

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


def _require_ranges(constraints: Sequence[Constraint], verifier: Verifier) -> None:
    limits = [each for each in constraints if each.kind in ("data_range", "usual_range")]
    if limits and verifier.model.data is None:
        verifier.caveats.append("It assumes that the ranges that it took from data are right.")
        return
    places = {name: at for at, name in enumerate(verifier.domain.names)}
    for limit in limits:
        column = columns_of(verifier.model)[at := places[name := limit.features[0]]]
        if column is not None:
            own = (column.low, column.high) if limit.kind == "data_range" else column.usual_range
            # A range is stored in its column's precision, and data may have passed through text.
            bits = min(getattr(verifier.domain.features[at], "bits", 32), 32)
            if np.allclose(limit.values, own, 2 * float(np.finfo(f"float{bits}").eps), 0):
                continue
        raise UnsettledError(f"this data gives {name!r} another. Pass the data it was made with.")
