"""Reads the training rows, which may hold infinities although no proof ranges over one."""

import math
from dataclasses import replace

import numpy as np

from whycert.features.domain import Domain, Numeric
from whycert.features.rows import CellError, Checked
from whycert.features.schema import Schema
from whycert.features.tables import Table
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.original import Original
from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import Floats, Longs


def read_training_rows(imported: Imported, schema: Schema, table: Table) -> Checked:
    """Check the rows. They may hold infinities if the model takes those."""
    try:
        return schema.read(table)[0]
    except CellError:
        unbounded = tuple(
            replace(feature, low=-math.inf, high=math.inf)
            if isinstance(feature, Numeric)
            else feature
            for feature in schema.accepted.features
        )
        rows = replace(schema, accepted=Domain(unbounded)).read(table)[0]
        infinite = np.isinf(rows.values)
        limits = schema.accepted.limits
        finite = np.where(infinite, 0, rows.values)
        if ((finite < limits.low) | (finite > limits.high)).any():
            raise
        if not _takes(imported.original, rows.values[infinite.any(axis=1)]):
            raise
        return rows


def with_finite_values(rows: Floats) -> Floats:
    """The rows with each infinity at its column's least or greatest finite value, or else at 0."""
    if not (infinite := np.isinf(rows)).any():
        return rows
    finite = np.where(infinite, np.nan, rows)
    low, high = (np.nan_to_num(extreme.reduce(finite)) for extreme in (np.fmin, np.fmax))
    return np.where(infinite, rows.clip(low, high), rows)


def decided_alike(imported: Imported, rows: Floats, finite: Floats) -> Longs | None:
    """Which `finite` rows no split tells from the rows that they stand for; None to keep all."""
    if finite is rows:
        return None
    grid = imported.forest.grid
    alike = (locate(grid, rows) == locate(grid, finite)).all(axis=1)
    return np.flatnonzero(alike) if alike.any() else None


def _takes(original: Original, rows: Floats) -> bool:
    try:
        original.predict(rows)
    except Exception:  # Each library has its own.
        return False
    return True
