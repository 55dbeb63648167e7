"""A table row as features: its columns, rebuilt with stand-ins for the dropped ones."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from whycert.display import counted, listing, native
from whycert.errors import InputError
from whycert.subspace.designs import Masks
from whycert.subspace.inputs.frames import Names, as_frame, in_order, is_table, one_row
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
    shrinks: ClassVar[bool] = False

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

    def split(self, given: Any, name: str = "The row") -> "SplitRows":
        """Check a row, and put each of its values after a stand-in."""
        return self._split(*one_row(given, name), name)

    def split_table(self, given: Any) -> "SplitRows":
        """The same for a whole table at once, which is far quicker than row by row."""
        return self._split(*as_frame(given), "X")

    def several(self, given: Any) -> Iterable[Any] | None:
        """The rows of a table, or None if this is a single row."""
        if not is_table(given):
            return None
        frame, _ = as_frame(given)
        return (frame.iloc[at : at + 1] for at in range(len(frame)))

    def __repr__(self) -> str:
        return f"<Columns: {counted(len(self._stand_ins), 'column')}>"

    def _split(self, rows: "pd.DataFrame", names: Names, name: str) -> "SplitRows":
        if names is not None and self._names is None:
            raise InputError(
                f"{name} names its columns, but the data given to Columns does not. "
                "Give both names, or neither."
            )
        rows, features = (
            in_order(rows, names, self._names, len(self._stand_ins)),
            self._feature_names(),
        )
        columns = [
            _after(self._stand_ins[at], rows.iloc[:, at], feature)
            for at, feature in enumerate(features)
        ]
        return SplitRows(columns, features, self._labels if self._names else None)

    def _feature_names(self) -> tuple[str, ...]:
        return self._names or tuple(f"x{at}" for at in range(len(self._stand_ins)))


class SplitRows:
    """Columns that start with their stand-ins, and go on with the values of one or more rows."""

    def __init__(
        self, columns: list["pd.Series[Any]"], names: tuple[str, ...], labels: Any
    ) -> None:
        self.names, self.origin, self.copy_bytes = names, Origin("column"), 16 * len(names)
        self._columns, self._labels, self.height = columns, labels, len(columns[0]) - 1

    def key(self, mask: Masks) -> bytes:
        """The mask itself."""
        return np.packbits(mask).tobytes()

    def rebuild(self, masks: Masks) -> Any:
        """A table with one row for each mask. The rows take equal runs of the masks, in order."""
        import pandas as pd

        places = np.arange(1, self.height + 1).repeat(len(masks) // self.height)
        columns = [
            column.take(places * kept).reset_index(drop=True)
            for column, kept in zip(self._columns, masks.T, strict=True)
        ]
        frame = pd.concat(columns, axis=1, ignore_index=True)
        return frame.to_numpy() if self._labels is None else frame.set_axis(self._labels, axis=1)

    def whole(self) -> Any:
        """The rows with every value kept."""
        return self.rebuild(np.ones((self.height, len(self.names)), bool))


def _typical(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column's lower median or commonest value, as a column of one, so that its dtype stays."""
    known = column.dropna()
    if known.empty:
        return column.iloc[:1]
    if column.dtype.kind in "iufmM":
        return known.sort_values().iloc[[(len(known) - 1) // 2]]
    codes, _ = known.factorize()
    return known.iloc[[int(np.argmax(codes == np.bincount(codes).argmax()))]]


def _after(stand_in: "pd.Series[Any]", values: "pd.Series[Any]", name: str) -> "pd.Series[Any]":
    """The stand-in and then the values as one column, in the stand-in's dtype where they fit it."""
    import pandas as pd

    dtype, given = stand_in.dtype, pd.Series([*stand_in, *values], dtype=object)
    missing = given.isna()
    cells, known = given.mask(missing, np.nan), given[~missing]
    if isinstance(dtype, pd.CategoricalDtype) and len(odd := known[~known.isin(dtype.categories)]):
        raise InputError(
            f"Column {name!r} has no category {native(odd.iloc[0])!r:.80}. "
            f"Use one of {listing(dtype.categories)}."
        )
    others = [value for value in known if not isinstance(native(value), int | float)]
    if others and dtype.kind in "biuf" and not missing[0]:
        raise InputError(
            f"Column {name!r} holds numbers, but got {others[0]!r:.80}. Convert it as for training."
        )
    with suppress(OverflowError, TypeError, ValueError), np.errstate(invalid="ignore"):
        cast = cells.astype(dtype)
        # A cast must not turn 1.5 into 1, nor a missing value into True.
        if dtype.kind not in "biu" or (
            cast.isna().equals(missing) and list(cast[~missing]) == list(known)
        ):
            return cast
    return cells if others else cells.astype(float)
