"""Notices signs that a number stands for "missing", where the model does not record that.

The signs only ever lead to a refusal, which the option `missing` lifts. None of them sets a marker.
Where they leave a usual marker possible, results that it could change say so.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.display import show
from whycert.errors import InputError
from whycert.features.domain import Categorical
from whycert.features.rows import Checked
from whycert.trees.importers.imported import Imported
from whycert.trees.kernels.evaluation import decide, locate, outputs_of
from whycert.trees.model.arrays import LEAF, Floats, Mask
from whycert.trees.model.forest import Forest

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
_USUAL = np.array([0, *_PLAUSIBLE, 255, *_CONVENTIONAL], np.float32)
# The covers are compared on so many rows, for the usual markers and so many commonest values.
_MOST_ROWS, _COMMONEST = 5000, 3
# One reading of a value wins if it has at most a share of the other's misfit, and the gap in some
# tree's chi-squared statistic is beyond chance. A wrong win for the number would go unseen.
_MARKER_SHARE, _NUMBER_SHARE, _LEAST_GAP = 0.5, 0.15, 12

Cells = tuple[tuple[str, float], ...]


@dataclass(frozen=True, eq=False)
class PossibleMarkers:
    """The usual markers that the copy takes for numbers, though nothing shows that they are."""

    forest: Forest
    ruled_out: tuple[float, ...]  # by the data
    expected: tuple[float, ...]  # Rows are known, or likely, to hold these.
    _features: dict[float, list[int]] = field(default_factory=dict, init=False)

    def in_rows(self, rows: Floats, deciding: Forest) -> Cells:
        """The cells that, if missing, would change the first row's score or another's label.

        `deciding` is the forest, or that with the bands of one question.
        """
        single, found = _single(rows), list[tuple[int, float]]()
        is_stray = (single < 0) & (single % 1 == 0) & self._is_unsigned
        held = (np.isin(single, (*_USUAL, *self.expected)) | is_stray) & self._is_number
        for value in set(single[held].tolist()).difference(self.ruled_out):
            marked = held & (single == value)
            if features := [at for at in self._misread(value) if marked[:, at].any()]:
                marked[:, np.setdiff1d(np.arange(rows.shape[1]), features)] = False
                changed = _changes(deciding, rows, np.where(marked, np.nan, rows))
                found += [(at, value) for at in features if marked[changed, at].any()]
        return self._named(found)

    def in_model(self) -> Cells:
        """The expected markers, in each feature where a split would send them elsewhere."""
        return self._named([(at, value) for value in self.expected for at in self._misread(value)])

    def _misread(self, value: float) -> list[int]:
        """The numbers that training may not have met a value in, and whose splits mind that."""
        if value not in self._features:
            grid, splits = self.forest.grid, _number_splits(self.forest)
            cells = locate(grid, np.where(self._is_number, value, 0.0)[None, :])[0]
            differs = (cells[splits["feature"]] <= splits["cut"]) != splits["missing_left"]
            found = np.unique(splits["feature"][differs]).tolist()
            is_likely = value in (0, -1, *self.expected)  # Another is a number among the splits.
            self._features[value] = [
                at
                for at in found
                if not _is_threshold(value, cuts := grid.cuts[at])
                and (is_likely or not 0 < cuts.searchsorted(value) < len(cuts))
            ]
        return self._features[value]

    @cached_property
    def _is_number(self) -> Mask:
        return _split_numbers(self.forest)

    @cached_property
    def _is_unsigned(self) -> Mask:
        """For each feature, whether no split tells negative whole numbers apart."""
        return np.array([(cuts > -0.5).all() for cuts in self.forest.grid.cuts])

    def _named(self, cells: list[tuple[int, float]]) -> Cells:
        names = self.forest.grid.domain.names
        return tuple(
            (names[at], float(str(np.float32(value))) + 0.0) for at, value in sorted(cells)
        )


def possible_markers(imported: Imported, data: Floats | None) -> PossibleMarkers:
    """Refuse if the trees' covers show a marker in the data. Keep those that they leave open."""
    forest, original = imported.forest, imported.original
    if data is None:
        return PossibleMarkers(forest, (), (0.0,))
    rows, is_number = data[:: -(-len(data) // _MOST_ROWS)], _split_numbers(forest)
    values, counts = np.unique(cells := _single(rows[:, is_number]), return_counts=True)
    commonest = values[np.argsort(-counts * ~np.isnan(values), kind="stable")[:_COMMONEST]]
    present = [own for own in np.intersect1d(values, _USUAL) if _stands_out(own, cells)]

    def misfits(marker: float, *, tilted: bool = False) -> Floats:
        measure = partial(original.reading.ensemble.misfits, marker=marker, tilted=tilted)
        return np.asarray(2 * len(rows) * original.run(measure, rows))

    def may_be_number(value: float) -> bool:
        """Whether training split at it, or it fits better as a number once rows have weights."""
        if any(_is_threshold(value, forest.grid.cuts[at]) for at in np.flatnonzero(is_number)):
            return True
        return _wins(misfits(math.nan, tilted=True), misfits(value, tilted=True), _MARKER_SHARE)

    plain, numbers, doubted = misfits(math.nan), [], []
    for value in np.union1d(present, commonest[~np.isnan(commonest)]).tolist():
        fits = _wins(marked := misfits(value), plain, _MARKER_SHARE)
        if fits and not may_be_number(value):
            shown = show(float(str(np.float32(value))))
            raise InputError(
                f"The data fills the trees as training did only if {shown} marks a missing "
                f"value. XGBoost does not record its missing=. Pass --missing {shown} if it is the "
                "model's marker, or --missing nan if the model has none; in Python, missing=."
            )
        numbers += [value] * _wins(plain, marked, _NUMBER_SHARE)
        doubted += [value] * fits
    expected = np.setdiff1d(present + doubted, numbers).tolist()
    return PossibleMarkers(forest, tuple(numbers), tuple(expected))


def _stands_out(value: float, cells: NDArray[np.float32]) -> bool:
    """Whether a value is common in some column, or at its end. Any may turn up by chance."""
    is_end = (np.fmin.reduce(cells) == value) | (np.fmax.reduce(cells) == value)
    return bool((is_end | ((cells == value).mean(axis=0) >= _LEAST_SHARE)).any())


def _changes(forest: Forest, rows: Floats, others: Floats) -> Mask:
    points = [locate(forest.grid, own) for own in (rows, others)]
    changed: Mask = decide(forest, points[0]) != decide(forest, points[1])
    changed[0] = (outputs_of(forest, points[0][:1]) != outputs_of(forest, points[1][:1])).any()
    return changed


def _wins(own: Floats, other: Floats, share: float) -> bool:
    """Whether one reading's misfits are clearly less than another's, where they differ."""
    differs = own != other
    is_less = own[differs].sum() < share * other[differs].sum()
    return bool(is_less and (other - own).max() > _LEAST_GAP)


def _split_numbers(forest: Forest) -> Mask:
    """Which features are numbers that some tree splits."""
    return np.isin(np.arange(len(forest.grid.cuts)), _number_splits(forest)["feature"])


def _number_splits(forest: Forest) -> Any:
    nodes = forest.nodes
    return nodes[(nodes["feature"] != LEAF) & ~nodes["categorical"].astype(bool)]


def _single(values: Floats) -> NDArray[np.float32]:
    return values.clip(-_HUGE, _HUGE).astype(np.float32)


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
    splits = _number_splits(imported.forest)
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
    return np.asarray(np.isin(_single(values), _CONVENTIONAL) | (np.abs(values) >= _HUGE))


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
