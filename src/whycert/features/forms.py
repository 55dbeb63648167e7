"""The form in which rows reach a model. A model can decide the same numbers differently in each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whycert.features.tables import Table

FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True)
class Form:
    """Sparse or dense, and each column's dtype. With no `dtypes`, every number is a float64.

    Where there are some, it matters which `library`'s frame holds them.
    """

    sparse: bool = False
    dtypes: tuple[np.dtype[Any], ...] = ()
    library: str = "pandas"

    def narrowed_by(self, other: "Form") -> "Form":
        """The form with the other's sparsity or dtypes, where it has none of its own."""
        return replace(self if self.dtypes else other, sparse=self.sparse or other.sparse)


def dtypes_of(table: Table, columns: Sequence[str]) -> list[np.dtype[Any]]:
    """The dtypes of a model's columns in a table, by name or else by position; or none."""
    own = list(table.dtypes())
    if table.names is not None and set(columns) & set(table.names):
        by_name = dict(zip(table.names, own, strict=False))
        own = [by_name.get(name, FLOAT64) for name in columns]
    return own if len(own) == len(columns) else []


def narrow(
    dtypes: Sequence[np.dtype[Any]], *, beside_narrow_floats: bool
) -> tuple[np.dtype[Any], ...]:
    """The dtypes that a Form needs.

    Beside a narrow float, a small integer is computed in float32, and a large one is not.
    """
    own = tuple(d if d.kind in "biuf" and np.can_cast(d, np.float32) else FLOAT64 for d in dtypes)
    kinds = {dtype.kind for dtype in own if dtype != FLOAT64}
    return own if "f" in kinds or (kinds and beside_narrow_floats) else ()
