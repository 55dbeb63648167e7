"""Between the user's features and the table that the model itself takes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Domain, Numeric
from whycert.features.forms import FLOAT64
from whycert.features.rows import CellError, match_columns, read_column
from whycert.features.tables import Table

NO_MEMBER = "none of these"  # the category of a one-hot group whose columns are all 0


@dataclass(frozen=True)
class Input:
    """One column of the model's table."""

    name: str
    feature: int
    dtype: np.dtype[Any] = FLOAT64
    member: int | None = None  # in a one-hot group, the category for which this column is 1
    as_category: bool = False  # the model needs pandas' category dtype
    category_dtype: str | None = None  # and the labels in this dtype
    as_codes: bool = False  # given that dtype, the model would read its codes, not its labels
    marker: float | None = math.nan  # how the model's table marks a missing label
    strict_marker: bool = False  # the model takes the other of None and NaN for something else


@dataclass(frozen=True, eq=False)
class Layout:
    """How checked rows become the model's table, and how such a table gives the features."""

    inputs: tuple[Input, ...]
    domain: Domain
    named: bool  # the model takes a frame with its columns' names
    sparse: bool = False
    library: str = "pandas"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the model's columns."""
        return tuple(column.name for column in self.inputs)

    def table(self, rows: NDArray[np.float64], labels: Mapping[int, NDArray[Any]]) -> Any:
        """The table to give the model. `labels` has cells to use in place of the unseen label."""
        if self.library != "pandas":
            return self._other_frame([self._column(one, rows, labels) for one in self.inputs])
        if self._plain:
            numbers = rows.astype(self.inputs[0].dtype)
            if self.named:
                return pd.DataFrame(numbers, columns=self._header.view())
            return self._stored(numbers)
        columns = [self._column(column, rows, labels) for column in self.inputs]
        if self.named or self._mixed:
            # Series keep their dtype. pandas would guess at bare objects, and turn None to NaN.
            index = pd.RangeIndex(len(rows))
            kept = [
                pd.Series(c, index, object, copy=False) if c.dtype == object else c for c in columns
            ]
            frame = pd.DataFrame(dict(enumerate(kept)), index, copy=False)
            frame.columns = self._header.view()
            return frame
        return self._stored(np.column_stack(columns))

    def without_names(self) -> "Layout":
        """The layout of an array, if the frame would be just such an array with a header."""
        is_array = self._plain and self.library == "pandas" and not self.sparse
        return replace(self, named=False) if is_array and self.inputs[0].dtype != "f2" else self

    def features_of(self, table: Table) -> Table:
        """A user's table, with each one-hot group as one column."""
        if self.delicate:
            self._check_codes(table)
        if not self._groups or {self.domain.names[at] for at in self._groups} <= (
            set(table.names or ()) - set(self.names)
        ):
            return table
        places = match_columns(table, self.names)
        own = {column.feature: place for column, place in zip(self.inputs, places, strict=True)}

        def column(at: int) -> NDArray[Any]:
            if at not in self._groups:
                return table.column(own[at])
            return self._collapse(at, [table.column(places[one]) for one in self._groups[at]])

        def orders() -> dict[int, tuple[Any, ...]]:
            given = table.orders()
            return {at: given[place] for at, place in own.items() if place in given}

        names = self.domain.names
        collapsed = replace(table, names=names, width=len(names), column=column, orders=orders)
        return replace(collapsed, lines=None, dtypes=tuple)

    @cached_property
    def _header(self) -> "pd.Index[Any]":
        return pd.Index(self.names if self.named else list(range(len(self.inputs))))

    @cached_property
    def delicate(self) -> list[Input]:
        """The columns that the model can read otherwise than the user means them."""
        return [one for one in self.inputs if one.as_category or one.as_codes or one.strict_marker]

    @cached_property
    def _plain(self) -> bool:
        numeric = all(isinstance(f, Numeric) and not f.whole for f in self.domain.features)
        return numeric and not self._mixed

    @cached_property
    def _mixed(self) -> bool:
        """Whether only a frame can hold the columns as the model needs them."""
        dtypes = {column.dtype for column in self.inputs}
        return len(dtypes) > 1 or any(column.as_category for column in self.inputs)

    @cached_property
    def _groups(self) -> dict[int, list[int]]:
        groups: dict[int, list[int]] = {}
        for at, column in enumerate(self.inputs):
            if column.member is not None:
                groups.setdefault(column.feature, []).append(at)
        return groups

    @cached_property
    def _choices(self) -> dict[str, NDArray[Any]]:
        """For each column of labels: the cell of each code, and last that of a missing value."""
        return {
            column.name: np.fromiter([*feature.categories, feature.unseen, column.marker], object)
            for column in self.inputs
            if column.member is None
            and not isinstance(feature := self.domain.features[column.feature], Numeric)
        }

    @cached_property
    def _category_dtypes(self) -> dict[str, pd.CategoricalDtype]:
        """Those of the columns that need one, for rows with no unseen label."""
        return {
            column.name: _category_dtype(column, self._choices[column.name][:-2].tolist())
            for column in self.inputs
            if column.as_category and column.name in self._choices
        }

    def _other_frame(self, columns: list[Any]) -> Any:
        cells = {
            name: own if own.dtype.kind in "biuf" else [None if pd.isna(c) else c for c in own]
            for name, own in zip(self.names, columns, strict=True)
        }
        backend: Any = self.library
        return nw.from_dict(cells, backend=backend).to_native()

    def _stored(self, numbers: NDArray[Any]) -> Any:
        return csr_matrix(numbers) if self.sparse else numbers

    def _column(
        self, column: Input, rows: NDArray[np.float64], labels: Mapping[int, NDArray[Any]]
    ) -> Any:
        feature, codes = self.domain.features[column.feature], rows[:, column.feature]
        if column.member is not None:
            return (codes == column.member).astype(column.dtype)
        if isinstance(feature, Numeric):
            return (np.floor(codes) if feature.whole else codes).astype(column.dtype)
        is_missing, known = np.isnan(codes), len(feature.categories)
        unseen = codes == known
        if column.as_category and not unseen.any():
            places = np.where(is_missing, -1, codes).astype(np.intp)
            return pd.Categorical.from_codes(places, dtype=self._category_dtypes[column.name])
        cells = self._choices[column.name][np.where(is_missing, known + 1, codes).astype(np.intp)]
        if column.feature in labels:
            cells[unseen] = labels[column.feature][unseen]
        if column.as_category:
            listed = [*feature.categories, *dict.fromkeys(cells[unseen])]
            return pd.Categorical(cells, dtype=_category_dtype(column, listed))
        return _typed(cells, column.dtype)

    def _collapse(self, at: int, members: list[NDArray[Any]]) -> NDArray[Any]:
        names = [self.inputs[one].name for one in self._groups[at]]
        flags = np.column_stack(
            [
                read_column(cells, Numeric(name, -1e38, 1e38, missing=False))
                for name, cells in zip(names, members, strict=True)
            ]
        )
        feature = self.domain.features[at]
        if (bad := ~np.isin(flags, (0, 1)).all(axis=1) | (flags.sum(axis=1) > 1)).any():
            problem = f"at most one of {listing(names)} may be 1, and the others must be 0."
            raise CellError(int(bad.argmax()), feature.name, problem)
        own = [feature.decode(self.inputs[one].member or 0) for one in self._groups[at]]
        choices = np.fromiter([*own, NO_MEMBER], object)
        return choices[np.where(flags.any(axis=1), flags.argmax(axis=1), -1)]

    def _check_codes(self, table: Table) -> None:
        """Refuse a table in which the model would take labels for codes, or codes for labels."""
        if table.is_array and any(dtype.kind in "iuf" for dtype in table.dtypes()[:1]):
            for column in self.inputs:
                labels = getattr(self.domain.features[column.feature], "categories", ())
                if column.as_category and labels != tuple(range(len(labels))):
                    raise InputError(
                        f"In an array, the model reads column {column.name!r} as codes, not "
                        "labels. Pass a frame or a dict."
                    )
        if coded := {column.name for column in self.inputs if column.as_codes}:
            names = table.names or self.names
            if found := [names[at] for at in table.categories() if coded & set(names[at : at + 1])]:
                raise InputError(
                    f"The model keeps no labels for {listing(found)}, only codes. Pass the "
                    "training frame, with its category dtypes, as data=; or give categories=."
                )

    def check_markers(self, table: Table, rows: NDArray[np.float64]) -> None:
        """Refuse a table whose checked `rows` have a missing label that the model would misread."""
        if (
            table.native is None
            or isinstance(table.native, list | tuple)  # Few models take one. Those are run on it.
            or table.library != "pandas"
            or not (strict := [c for c in self.delicate if c.strict_marker])
        ):
            return
        has_missing = set(np.flatnonzero(np.isnan(rows).any(axis=0)).tolist())
        places = {name: at for at, name in enumerate(table.names or self.names[: table.width])}
        for column in (own for own in strict if own.feature in has_missing):
            cells = table.column(places[column.name]) if column.name in places else np.empty(0)
            for row in np.flatnonzero(pd.isna(cells)).tolist():
                if cells[row] is not pd.NA and (cells[row] is None) != (column.marker is None):
                    raise CellError(
                        row,
                        column.name,
                        f"the model was fitted with {column.marker} for a missing label, and "
                        f"treats {cells[row]} differently. Use {column.marker}, here and for the "
                        "model.",
                    )


def _category_dtype(column: Input, labels: list[Any]) -> pd.CategoricalDtype:
    dtype: Any = column.category_dtype
    return pd.CategoricalDtype(pd.Index(labels, dtype))


def _typed(cells: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Labels in their column's dtype, or in a wider one if missing values or text need that."""
    if dtype.kind == "M":
        return pd.DatetimeIndex(cells).to_numpy()
    if dtype.kind == "O" or not set(map(type, cells)) <= {bool, int, float}:
        return cells
    return cells.astype(FLOAT64 if dtype.kind != "f" and pd.isna(cells).any() else dtype)
