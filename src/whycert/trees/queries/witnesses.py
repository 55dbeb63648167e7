"""Turns the cells of a witness into a row that a person could meet, and replays it."""

import numpy as np

from whycert.errors import ModelError
from whycert.trees.importers.imported import Imported
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.grid import Grid


def witness_row(grid: Grid, row: Floats, point: Ints, witness: Ints) -> Floats:
    """The row, with plain values wherever the witness's cell differs from the row's `point`.

    A table of witnesses gives a table of rows.
    """
    values, changed = np.empty(witness.shape), (witness != point).nonzero()
    values[...], features = row, changed[-1]
    values[changed] = grid.plain_values(features, witness[changed], row[features])
    return values


def replay(imported: Imported, rows: Floats, labels: list[int]) -> None:
    """Raise ModelError unless the real model gives the rows the labels at these positions."""
    if not np.array_equal(imported.original.predict(rows), imported.labels[labels]):
        raise ModelError(
            "The model's own predict() contradicts whycert's copy, so no answer is given. If the "
            "model was edited in place, make a new TreeExplainer; if not, please report this."
        )
