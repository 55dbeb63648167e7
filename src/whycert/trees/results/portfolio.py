"""Advice for many rows, counted by group."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from whycert.display import counted, listing
from whycert.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class AdviceOutcome(NamedTuple):
    """What a summary needs of one row's advice."""

    status: str
    distance: float  # of the first plan, or NaN
    narrow: bool


def outcome_of(advice: Any) -> AdviceOutcome:
    """The outcome of an `Advice`."""
    distance = advice.plans[0].distance if advice.plans else math.nan
    return AdviceOutcome(advice.status, distance, advice.narrow)


def groups_of(table: Any, by: Any) -> list[Any]:
    """The group of each row of an `AdviceTable`. A pandas Series is matched by its index."""
    if by is None:
        return ["all"] * len(table)
    if isinstance(by, str):
        if len(table) and by not in (names := table[0].domain.names):
            raise InputError(
                f"by names {by!r}, but the model's features are {listing(names, most=30)}. For "
                f"another column, pass its values: by=X[{by!r}]."
            )
        return [advice.original[by] for advice in table]
    if hasattr(by, "loc") and tuple(by.index) != table.row_labels:
        if not by.index.is_unique or not set(table.row_labels) <= set(by.index):
            raise InputError("The index of by must hold each row's label once. Or pass a list.")
        by = by.loc[list(table.row_labels)]
    if getattr(by, "ndim", 1) != 1 or not isinstance(by, Iterable):
        raise InputError(f"by must be a feature's name, or a value for each row; got {by!r:.80}.")
    if len(groups := list(by)) != len(table):
        raise InputError(
            f"by has {counted(len(groups), 'value')} for {counted(len(table), 'row')}. "
            "Give one for each row."
        )
    return groups


def portfolio(
    outcomes: Iterable[AdviceOutcome], groups: Sequence[Any], name: Any
) -> "pd.DataFrame":
    """See `AdviceTable.summary`."""
    import pandas as pd

    rows = pd.DataFrame(list(outcomes), columns=AdviceOutcome._fields).assign(group=groups)
    rows = rows[rows.distance.notna() | (rows.status != "optimal")]
    rows = rows.assign(
        has_plan=rows.distance.notna(),
        impossible=rows.status == "impossible",
        unknown=rows.status == "unknown",
    )
    summary = rows.groupby("group", dropna=False).agg(
        rows=("status", "size"),
        with_plan=("has_plan", "mean"),
        median_distance=("distance", "median"),
        **{column: (column, "sum") for column in ("narrow", "impossible", "unknown")},
    )
    return summary.rename_axis(name if isinstance(name, str) else None)
