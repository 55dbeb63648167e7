"""Users' tables in the form that their models are fitted on, with columns that can be replaced."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from whycert.errors import InputError
from whycert.features.tables import as_table


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows and their labels. Columns keep their dtypes."""

    frame: pd.DataFrame
    labels: Any
    names: tuple[str, ...]
    as_array: bool
    is_sparse: bool = False  # XGBoost takes absent entries for missing, so this must be kept

    @classmethod
    def of(cls, X: Any, y: Any) -> Self:
        """Check a table and its labels."""
        table, labels = as_table(X), np.asarray(y)
        if labels.shape != (table.height,) or not table.height:
            raise InputError(
                f"X has {table.height:,} rows and y has shape {labels.shape}. "
                "Pass some rows, with one label for each."
            )
        names = table.names or tuple(f"x{at}" for at in range(table.width))
        if isinstance(X, pd.DataFrame):
            return cls(X, labels, names, as_array=False)
        frame = pd.DataFrame({name: table.column(at) for at, name in enumerate(names)})
        return cls(frame.infer_objects(), labels, names, table.names is None, sparse.issparse(X))

    @property
    def rows(self) -> Any:
        """The rows as the model takes them."""
        if self.is_sparse:
            return sparse.csr_matrix(self.frame.to_numpy())
        return self.frame.to_numpy() if self.as_array else self.frame

    def take(self, places: Any) -> Self:
        """The rows at these positions."""
        return replace(self, frame=self.frame.iloc[places], labels=self.labels[places])

    def replacing(self, columns: dict[int, Any]) -> Self:
        """The sample with new cells, or one value throughout, in the columns at these positions."""
        frame = self.frame.copy()
        for at, cells in columns.items():
            frame.isetitem(at, pd.Series(cells, frame.index, dtype=frame.dtypes.iloc[at]).array)
        return replace(self, frame=frame)

    def permuting(self, at: int, order: Any) -> Self:
        """The sample with one column's cells in another order."""
        return self.replacing({at: self.frame.iloc[:, at].array.take(order)})

    def typical(self, at: int) -> Any:
        """A column's mean, rounded if it holds integers; or its commonest value if not numbers."""
        column = self.frame.iloc[:, at].dropna()
        if column.empty:
            return None
        if column.dtype.kind == "f":
            return column.mean()
        return round(column.mean()) if column.dtype.kind in "iu" else column.value_counts().idxmax()
