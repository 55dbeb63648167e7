"""A table row as features: its columns, rebuilt with stand-ins for the dropped ones."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from whycert.display import counted, listing, native
from whycert.errors import InputError
from whycert.subspace.designs import Masks
from whycert.subspace.inputs.frames import as_frame, in_order, is_table, one_row
from whycert.subspace.origin import Kind, Origin

if TYPE_CHECKING:
    import pandas as pd


class Columns:
    """The features of a table row are its columns.

    The base model gets a pandas frame with the columns and dtypes of `data`, or a 2-D array if
    `data` has no names.

    Parameters
    ----------
    data
        The training table. A dropped column holds its lower median there, or its commonest value
        if it is not numeric. Pass one row to choose the stand-ins yourself; they may be missing.

    Examples
    --------
    >>> Columns([{"age": 30, "job": "cook"}, {"age": 70, "job": "cook"}]).stand_ins
    {'age': 30, 'job': 'cook'}
    """

    kind: ClassVar[Kind] = "column"
    noun: ClassVar[str] = "row"

    def __init__(self, data: Any) -> None:
        frame, self._names = as_frame(data) if is_table(data) else one_row(data, "data")
        if frame.empty:
            raise InputError("data is empty. Pass the training table, or one row of stand-ins.")
        self._labels = frame.columns
        self._stand_ins = [_typical(frame.iloc[:, at]) for at in range(frame.shape[1])]

    @property
    def stand_ins(self) -> dict[str, Any]:
        """What each column holds when it is dropped."""
        values = (native(column.iloc[0]) for column in self._stand_ins)
        return dict(zip(self._feature_names(), values, strict=True))

    def split(self, given: Any, name: str = "The row") -> "SplitRow":
        """Check a row, and pair each of its values with a stand-in."""
        row, names = one_row(given, name)
        if names is not None and self._names is None:
            raise InputError(
                f"{name} names its columns, but the data given to Columns does not. "
                "Give both names, or neither."
            )
        row = in_order(row, names, self._names, len(self._stand_ins))
        pairs = [
            _pair(stand_in, row.iloc[0, at], feature)
            for at, (stand_in, feature) in enumerate(
                zip(self._stand_ins, self._feature_names(), strict=True)
            )
        ]
        return SplitRow(pairs, self._feature_names(), self._labels if self._names else None)

    def several(self, given: Any) -> Iterable[Any] | None:
        """The rows of a table, or None if this is a single row."""
        if not is_table(given):
            return None
        frame, _ = as_frame(given)
        return (frame.iloc[at : at + 1] for at in range(len(frame)))

    def __repr__(self) -> str:
        return f"<Columns: {counted(len(self._stand_ins), 'column')}>"

    def _feature_names(self) -> tuple[str, ...]:
        return self._names or tuple(f"x{at}" for at in range(len(self._stand_ins)))


class SplitRow:
    """A row's values, each after its stand-in."""

    def __init__(self, pairs: list["pd.Series[Any]"], names: tuple[str, ...], labels: Any) -> None:
        self.names, self.origin, self.copy_bytes = names, Origin("column"), 16 * len(names)
        self._pairs, self._labels = pairs, labels

    def key(self, mask: Masks) -> bytes:
        """The mask itself."""
        return np.packbits(mask).tobytes()

    def rebuild(self, masks: Masks) -> Any:
        """A table with one row for each mask."""
        import pandas as pd

        columns = [
            pair.take(kept).reset_index(drop=True)
            for pair, kept in zip(self._pairs, masks.T.astype(np.intp), strict=True)
        ]
        frame = pd.concat(columns, axis=1, ignore_index=True)
        return frame.to_numpy() if self._labels is None else frame.set_axis(self._labels, axis=1)

    def whole(self) -> Any:
        """The row with every value kept."""
        return self.rebuild(np.ones((1, len(self.names)), bool))


def _typical(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column's lower median or commonest value, as a column of one, so that its dtype stays."""
    known = column.dropna()
    if known.empty:
        return column.iloc[:1]
    if column.dtype.kind in "iufmM":
        return known.sort_values().iloc[[(len(known) - 1) // 2]]
    codes, _ = known.factorize()
    return known.iloc[[int(np.argmax(codes == np.bincount(codes).argmax()))]]


def _pair(stand_in: "pd.Series[Any]", value: Any, name: str) -> "pd.Series[Any]":
    """The stand-in and the row's value as one column, in the stand-in's dtype where that fits."""
    import pandas as pd

    dtype, missing = stand_in.dtype, pd.isna(value) is True
    if isinstance(dtype, pd.CategoricalDtype) and not missing and value not in dtype.categories:
        raise InputError(
            f"Column {name!r} has no category {native(value)!r:.80}. "
            f"Use one of {listing(dtype.categories)}."
        )
    is_number = isinstance(native(value), int | float)
    if dtype.kind in "biuf" and not (missing or is_number) and stand_in.notna().all():
        raise InputError(
            f"Column {name!r} holds numbers, but got {value!r:.80}. Convert it as for training."
        )
    cells = pd.Series([stand_in.iloc[0], np.nan if missing else value], dtype=object)
    try:
        with np.errstate(invalid="ignore"):
            pair = cells.astype(dtype)
        # A cast must not turn 1.5 into 1, nor a gap into True.
        if dtype.kind not in "biu" or (pair.isna()[1] if missing else pair[1] == value):
            return pair
    except (OverflowError, TypeError, ValueError):
        pass
    return cells.astype(float) if missing or is_number else cells
