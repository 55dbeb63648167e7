"""Global importance: two Shapley values over the rows' reasons, both in closed form."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from whycert.display import json_value, listing
from whycert.errors import InputError
from whycert.trees.queries.options import label_position
from whycert.trees.results.caveats import CaveatCounter
from whycert.trees.results.importance import Importance, ImportanceMethod
from whycert.trees.results.reasons import Reason


@dataclass
class _Tally:
    """Whole counts by size of reason, so that zeros are exact and row order cannot matter."""

    rows: Counter[int] = field(default_factory=Counter)
    uses: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unproved: int = 0
    caveats: CaveatCounter = field(default_factory=CaveatCounter)


def target_position(labels: Sequence[Any], method: ImportanceMethod, target: Any) -> int | None:
    """Check a user's method and target, and return where the target stands among the labels."""
    if method not in get_args(ImportanceMethod):
        raise InputError(f"Unknown method {method!r}. Use 'factors', 'share' or 'm-shapley'.")
    if target is None and method == "m-shapley":
        raise InputError(f"M-Shapley is for one label. Set target to one of {listing(labels)}.")
    return label_position(labels, target)


def importance_of(
    reasons: Iterable[Reason], labels: Sequence[Any], method: ImportanceMethod, target: int | None
) -> Importance:
    """The importance of one model's reasons. `target` is a position in its `labels`."""
    places = {json_value(label): at for at, label in enumerate(labels)}  # as stored reasons have it
    tallies: defaultdict[int, _Tally] = defaultdict(_Tally)
    first = None
    for reason in reasons:
        first = first or reason
        tally, size = tallies[places[json_value(reason.prediction)]], len(reason.features)
        tally.rows[size] += 1
        tally.uses[size].update(reason.features)
        tally.unproved += not reason.minimal
        tally.caveats.update(reason.caveats)
    if method == "share" and target is not None and target not in tallies:
        raise InputError(
            f"No row is predicted {labels[target]!r}, so that label has no shares. "
            "Pass rows that get it, or leave target out."
        )
    if first is None:
        raise InputError("There are no rows to take importance over. Pass at least one.")

    names = first.domain.names
    used = {name for tally in tallies.values() for uses in tally.uses.values() for name in uses}
    if unknown := sorted(used - set(names)):
        raise InputError(
            f"The reasons name their features differently, such as {listing(unknown)}. "
            "Find them all from tables with the same column names."
        )
    counting = (
        [tallies[target]] if method == "share" and target is not None else [*tallies.values()]
    )
    by_label = [] if target is not None else sorted(tallies.items())
    return Importance(
        method=method,
        target=None if target is None else labels[target],
        features=names,
        values=_share(counting, names) if method == "share" else _m_shapley(tallies, target, names),
        label_values=tuple((labels[at], _share([tally], names)) for at, tally in by_label),
        n_rows=sum(tally.rows.total() for tally in counting),
        n_unproved=sum(tally.unproved for tally in counting),
        model_fingerprint=first.model_fingerprint,
        caveats=CaveatCounter(c for tally in counting for c in tally.caveats.merged()).merged(),
    )


def _share(tallies: list[_Tally], names: tuple[str, ...]) -> tuple[float, ...]:
    """In the game "S holds the reason", its members split 1 evenly, and the others get nothing."""
    rows, uses = _counts([(tally, 1) for tally in tallies], names)
    shares = sum((uses[size] / size for size in sorted(uses) if size), np.zeros(len(names)))
    return tuple((shares / rows.total()).tolist())


def _m_shapley(
    tallies: Mapping[int, _Tally], target: int | None, names: tuple[str, ...]
) -> tuple[float, ...]:
    """Formulas 9 and 10. In the game "S is within the reason", the first outsider ends a gain."""
    rows, uses = _counts(
        [(tally, 1 if at == target else -1) for at, tally in tallies.items()], names
    )
    width = len(names)
    terms = ((uses[size] - rows[size]) / (width - size) for size in sorted(uses) if size < width)
    return tuple(sum(terms, np.zeros(width)).tolist())


def _counts(
    signed: list[tuple[_Tally, int]], names: tuple[str, ...]
) -> tuple[Counter[int], dict[int, Any]]:
    """By size of reason, the signed count of rows, and of each feature's uses."""
    places = {name: at for at, name in enumerate(names)}
    rows: Counter[int] = Counter()
    uses: defaultdict[int, Any] = defaultdict(lambda: np.zeros(len(names), np.int64))
    for tally, sign in signed:
        for size, own in tally.uses.items():
            rows[size] += sign * tally.rows[size]
            uses[size][[places[name] for name in own]] += sign * np.fromiter(own.values(), np.int64)
    return rows, uses
