"""Turns the cells of a witness into a row that a person could meet, and replays it."""

import math
from collections.abc import Iterator

import numpy as np

from whycert.errors import ModelError
from whycert.features.domain import Numeric
from whycert.trees.forest import Forest
from whycert.trees.importers.imported import Imported
from whycert.trees.search.arrays import Floats, Ints
from whycert.trees.solvers import Mask


def witness_row(forest: Forest, row: Floats, point: Ints, witness: Ints, whole: Mask) -> Floats:
    """The row with plain values in the witness's cells. Other values stay exactly as they were.

    Where the label allows, a gap gives way to a number, and a fraction in a `whole` column to a
    whole number.
    """
    grid, changed = forest.grid, np.flatnonzero(witness != point).tolist()
    values, witness = row.copy(), witness.copy()
    for at in changed:
        values[at] = grid.plain_value(at, int(witness[at]), row[at])
        for value in _plainer(forest, at, values[at], whole[at]):
            trial = witness.copy()
            trial[at] = grid.cuts[at].searchsorted(value)
            label, other = forest.decide(np.stack([point, trial]))
            if other != label:
                values[at], witness = value, trial
                break
    return values


def _plainer(forest: Forest, at: int, value: float, whole: bool) -> Iterator[float]:
    grid = forest.grid
    if not isinstance(grid.domain.features[at], Numeric):
        return
    if math.isnan(value):  # A gap often goes the way of one extreme.
        yield from (grid.plain_value(at, cell, value) for cell in (0, int(grid.sizes[at]) - 1))
    elif whole and not value.is_integer():
        yield from (float(math.floor(value)), float(math.ceil(value)))


def replay(imported: Imported, rows: Floats) -> None:
    """Raise ModelError unless the real model gives these rows the labels that our copy does."""
    ours = imported.labels[imported.forest.decide(imported.forest.grid.points(rows))]
    if not np.array_equal(imported.original.predict(rows), ours):
        raise ModelError(
            "The model's own predict() contradicts whycert's copy, so no reason is given. If the "
            "model was edited in place, make a new TreeExplainer; if not, please report this."
        )
