"""The form in which rows reach a model. A model can decide the same numbers differently in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from whycert.features.tables import Table

FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True)
class Form:
    """Sparse or dense, and each column's dtype. With no `dtypes`, every number is a float64."""

    sparse: bool = False
    dtypes: tuple[np.dtype[Any], ...] = ()

    @classmethod
    def of(cls, table: Table, columns: Sequence[str], *, integers_as_float32: bool) -> Self:
        """The form of a table that holds a model's columns, by name or else by position."""
        own = list(table.dtypes())
        if table.names is not None and set(columns) & set(table.names):
            by_name = dict(zip(table.names, own, strict=False))
            own = [by_name.get(name, FLOAT64) for name in columns]
        if len(own) != len(columns):
            return cls(table.sparse)
        if integers_as_float32 and table.is_array and own[0].kind in "iu":
            return cls(table.sparse, (np.dtype(np.float32),) * len(own))
        if not any(dtype.kind == "f" and dtype.itemsize < 8 for dtype in own):
            return cls(table.sparse)
        # Beside a narrow float, a small integer is computed in float32, and a large one is not.
        narrow = (d if d.kind in "biuf" and np.can_cast(d, np.float32) else FLOAT64 for d in own)
        return cls(table.sparse, tuple(narrow))

    def narrowed_by(self, other: "Form") -> "Form":
        """The form with the other's sparsity or dtypes, where it has none of its own."""
        return Form(self.sparse or other.sparse, self.dtypes or other.dtypes)
