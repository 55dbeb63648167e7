"""Notices signs that a number stands for "missing", where the model does not record that.

The signs only ever lead to a refusal, which the option `missing` lifts. None of them sets a marker.
"""

import numpy as np
from numpy.typing import NDArray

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
# A whole number in neither list counts if it fills this share of a column, and lies this far out.
_LEAST_SHARE, _LEAST_DISTANCE = 0.01, 50


def check_rows(imported: Imported, rows: Checked, data: Floats | None) -> None:
    """Refuse a conventional marker that lies far from the data, or else from the model's splits."""
    _check_codes(imported, rows)
    grid = imported.forest.grid
    lines, features = _is_conventional(rows.values).nonzero()
    cells = zip(features.tolist(), rows.values[lines, features].tolist(), strict=True)
    for at, value in dict.fromkeys(cells):  # Each takes a pass over its column of the data.
        if len(grid.cuts[at]) and not isinstance(grid.domain.features[at], Categorical):
            known = grid.cuts[at] if data is None else data[~np.isnan(data[:, at]), at]
            apart = len(known) and _lies_apart(value, known, repeated=False)
            if apart and not _is_threshold(value, grid.cuts[at]):
                raise _refusal(rows.domain.names[at], value)


def check_table(imported: Imported, rows: Checked) -> None:
    """Refuse a column whose least or greatest value looks like a marker beside the others."""
    _check_codes(imported, rows)
    grid, learnt = imported.forest.grid, _default_directions(imported)
    for at, column in enumerate(rows.values.T):
        if len(grid.cuts[at]) and not isinstance(grid.domain.features[at], Categorical):
            for value in (np.fmin.reduce(column), np.fmax.reduce(column)):
                looks = _looks_like_marker(value, column, had_missing=bool(learnt[at].all()))
                if looks and not _is_threshold(value, grid.cuts[at]):
                    raise _refusal(rows.domain.names[at], value)


def check_training_data(imported: Imported, data: Checked) -> None:
    """Refuse also if the trees have learnt where missing values go, though the data has none."""
    check_table(imported, data)
    directions, complete = _default_directions(imported), ~np.isnan(data.values).any(axis=0)
    in_column = (directions.all(axis=1) & complete).any()
    if in_column or (directions.any(axis=0).all() and complete.all()):
        raise InputError(
            "The model was trained with missing values where the data has none, so a number may "
            "mark them. XGBoost does not record which. Name it with missing= or --missing: 0 if "
            "the model is given sparse matrices, or nan if no number marks them."
        )


def _default_directions(imported: Imported) -> NDArray[np.bool_]:
    """For each number, whether any split sends its missing values right, and whether any left.

    Where training meets none, XGBoost gives every split on a number the same direction.
    """
    nodes = imported.forest.nodes
    splits = nodes[(nodes["feature"] != LEAF) & ~nodes["categorical"].astype(bool)]
    directions = np.zeros((len(imported.forest.grid.cuts), 2), bool)
    directions[splits["feature"], splits["missing_left"].astype(np.intp)] = True
    return directions


def _looks_like_marker(value: float, column: Floats, *, had_missing: bool) -> bool:
    """Whether the value at one end of a column does. `had_missing` is about training."""
    conventional = bool(_is_conventional(np.array(value)))
    count = int(np.count_nonzero(column == value))
    repeated = count > 1
    if not (conventional or repeated) or (value == 0 and not had_missing):
        return False
    others = np.unique(column[(column != value) & ~np.isnan(column)])
    if conventional:
        return len(others) > 0 and _lies_apart(value, others, repeated=repeated)
    if len(others) < _LEAST_DISTINCT:
        return False
    if value == 0:  # It must stand in for the missing values, and not just start a count.
        return not np.isnan(column).any() and others[0] > max(1, (others[-1] - others[0]) / 10)
    if value not in _PLAUSIBLE:  # such as -7, 255 or 88888
        beyond = max(others[0] - value, value - others[-1])
        is_far = value < 0 <= others[0] or beyond > max(_LEAST_DISTANCE, others[-1] - others[0])
        if value % 1 or count < _LEAST_SHARE * len(column) or not is_far:
            return False
    return _lies_apart(value, others, repeated=False)


def _is_threshold(value: float, cuts: Floats) -> bool:
    """Whether a split starts at a value. Training then met it as a number, and not as a marker."""
    single = np.float32(np.clip(value, -_HUGE, _HUGE))
    below = np.nextafter(single, np.float32(-np.inf))
    return bool(value != 0 and ((cuts >= float(below)) & (cuts < float(single))).any())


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
