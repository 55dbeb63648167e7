"""Notices signs that a number stands for "missing", where the model does not record that.

The signs only ever lead to a refusal, which the option `missing` lifts. None of them sets a marker.
"""

import numpy as np

from whycert.display import show
from whycert.errors import InputError
from whycert.features.domain import Categorical
from whycert.features.rows import Checked
from whycert.trees.importers.imported import Imported
from whycert.trees.model.arrays import LEAF, Floats

_NINES = [10.0**digits - 1 for digits in range(3, 11)]
_CONVENTIONAL = np.array(
    [
        *_NINES,
        *(-nines for nines in _NINES),
        *(-99, -99.9, -99.99, -999.9, -999.25, -9999.9, -777, -888, -998, -8888, -9998),
        *(-(2**15), -(2**31)),
    ],
    np.float32,
)
_HUGE = 1e30  # Fill values lie beyond it.
_PLAUSIBLE = np.array([-9, -1, 99], np.float32)  # as measurements too, so only a table shows them
_LEAST_DISTINCT = 3  # other values in such a table


def check_rows(imported: Imported, rows: Checked, data: Floats | None) -> None:
    """Refuse a conventional marker that lies far from the data, or else from the model's splits."""
    _check_codes(imported, rows)
    grid = imported.forest.grid
    for row, at in np.argwhere(_is_conventional(rows.values)).tolist():
        if len(grid.cuts[at]) and not isinstance(grid.domain.features[at], Categorical):
            known = grid.cuts[at] if data is None else data[~np.isnan(data[:, at]), at]
            if len(known) and _lies_apart(rows.values[row, at], known, repeated=False):
                raise _refusal(rows.domain.names[at], rows.values[row, at])


def check_table(imported: Imported, rows: Checked) -> None:
    """Refuse a column whose least or greatest value looks like a marker beside the others."""
    _check_codes(imported, rows)
    grid = imported.forest.grid
    for at, column in enumerate(rows.values.T):
        if not len(grid.cuts[at]) or isinstance(grid.domain.features[at], Categorical):
            continue
        ends = np.array([np.fmin.reduce(column), np.fmax.reduce(column)])
        for value, conventional in zip(ends, _is_conventional(ends), strict=True):
            if conventional or value in _PLAUSIBLE:
                others = np.unique(column[(column != value) & ~np.isnan(column)])
                repeated = bool(np.count_nonzero(column == value) > 1)
                enough = len(others) >= (1 if conventional else _LEAST_DISTINCT)
                if (
                    enough
                    and (conventional or repeated)
                    and _lies_apart(value, others, repeated=repeated and conventional)
                ):
                    raise _refusal(rows.domain.names[at], value)


def check_training_data(imported: Imported, data: Checked) -> None:
    """Refuse also if the trees have learnt where missing values go, though the data has none.

    Where training meets none, XGBoost gives each split on a number the same default direction.
    """
    check_table(imported, data)
    nodes = imported.forest.nodes
    splits = nodes[(nodes["feature"] != LEAF) & ~nodes["categorical"].astype(bool)]
    if len(np.unique(splits["missing_left"])) > 1 and not np.isnan(data.values).any():
        raise InputError(
            "The model was trained with missing values, and the data has none, so a number may "
            "mark them. XGBoost does not record which. Name it with missing= or --missing: 0 if "
            "the model is given sparse matrices, or nan if no number marks them."
        )


def _check_codes(imported: Imported, rows: Checked) -> None:
    """XGBoost trains on no negative code, unless that is its marker."""
    for column in imported.original.layout.delicate:
        if column.as_codes:
            known = getattr(rows.domain.features[column.feature], "categories", ())
            for code in [*known, *rows.labels.get(column.feature, ())]:
                if isinstance(code, int | float | np.number) and code < 0:
                    raise _refusal(column.name, float(code))


def _is_conventional(values: Floats) -> Floats:
    single = values.clip(-_HUGE, _HUGE).astype(np.float32)
    return np.asarray(np.isin(single, _CONVENTIONAL) | (np.abs(values) >= _HUGE))


def _lies_apart(value: float, others: Floats, *, repeated: bool) -> bool:
    """Whether a value is the only negative one, twice any other, or often met and well beyond."""
    low, high = others.min(), others.max()
    beyond = low - value if value < 0 else value - high
    # A split between a column's 0 and its missing values lies just below 0.
    return bool(
        value < -0.5 < low or beyond >= abs(value) / 2 or (repeated and beyond > (high - low) / 10)
    )


def _refusal(name: str, value: float) -> InputError:
    shown = show(float(value))
    return InputError(
        f"Column {name!r} holds {shown}, which looks like a marker for a missing value. XGBoost "
        f"does not record its missing=. Pass --missing {shown} if it is the model's marker, or "
        "--missing nan if the model has none; in Python, missing=."
    )
