"""Compares our copy with the real model, on rows that hug its thresholds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError
from whycert.features.domain import Categorical, Domain
from whycert.features.tables import Table
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.reading import quietly
from whycert.trees.kernels.evaluation import decide, locate, outputs_of
from whycert.trees.kernels.paths import NO_PARENT, move_to_nodes
from whycert.trees.model.arrays import LEAF, MISSING_CELL, Floats, Ints
from whycert.trees.model.forest import Forest

_MOST_SPLITS = 1000
_MOST_CELLS = 4_000_000  # in the table of probes
_ROWS_A_SPLIT = 3
_DATA_ROWS = 1000
_PLAIN_ROWS = 300
_MISSING_SHARE = 0.05


def check_copy(imported: Imported) -> None:
    """Raise ModelError if any label, or any bit of a probability, differs."""
    original, probes = imported.original, probe_rows(imported.forest)
    rows = np.concatenate(
        [probes, _with_plain_numbers(probes[:_PLAIN_ROWS], original.layout.domain)]
    )
    # The labels come as in a replay, which may pass an array; the probabilities, from the frame.
    probabilities = np.asarray(original.run(original.reading.model.predict_proba, rows))
    if not _agrees(imported, rows, original.predict(rows), probabilities).all():
        raise ModelError(
            "whycert's copy of the model differs from the model's own predictions, so no proof "
            "about it could be trusted. Pass the model as fit() left it; if you did, please "
            "report this with your library's version."
        )


def check_on_data(imported: Imported, data: Table, rows: Floats) -> None:
    """Raise ModelError if the model decides the user's own table unlike our copy does."""
    original, rows = imported.original, rows[:_DATA_ROWS]
    layout, model = original.layout, original.reading.model
    try:
        with quietly():
            tables = [
                data.excerpt(_DATA_ROWS, layout.names) for _ in range(2)
            ]  # A step may edit one.
            theirs = np.ravel(model.predict(tables[0])), np.asarray(model.predict_proba(tables[1]))
    except Exception:  # The model does not take the table as it is, so it gets ours.
        theirs = original.predict(rows), original.predict_proba(rows)
    same = _agrees(imported, rows, *theirs)
    if data.library != "pandas":  # Its nulls stand for the model's own marker.
        same |= np.isnan(rows[:, [c.feature for c in layout.inputs if c.strict_marker]]).any(axis=1)
    if not same.all():
        raise ModelError(
            f"The model decides row {same.argmin()} (counting from 0) of data unlike whycert's "
            "copy, as unusual dtypes or mixed markers for missing values can cause. Give both "
            "float64 numbers and plain labels, with NaN for missing; if you did, please report "
            "this."
        )


def _agrees(
    imported: Imported, rows: Floats, labels: NDArray[Any], probabilities: Floats
) -> NDArray[np.bool_]:
    forest = imported.forest
    points = locate(forest.grid, rows)
    same = probabilities == imported.original.link(outputs_of(forest, points))
    return np.asarray(same.all(axis=1) & (labels == imported.labels[decide(forest, points)]))


def _with_plain_numbers(rows: Floats, domain: Domain) -> Floats:
    """The rows with half of their numbers at 0 or 1, which a cell's edges do not stand for."""
    random = np.random.default_rng(0)
    numeric = np.array([not isinstance(feature, Categorical) for feature in domain.features])
    chosen = numeric & (random.random(rows.shape) < 0.5)
    plain = random.choice([0.0, 0.0, 1.0], rows.shape)
    return np.where(chosen & (plain >= domain.limits.low), plain, rows)


def probe_rows(forest: Forest) -> Floats:
    """For each split, or a sample of them: rows that reach it just below, just above and missing.

    Every other value lies on the edge of a cell too.
    """
    random = np.random.default_rng(0)
    grid, nodes = forest.grid, forest.nodes
    splits = np.flatnonzero(nodes["feature"] != LEAF)
    most = max(10, min(_MOST_SPLITS, _MOST_CELLS // (_ROWS_A_SPLIT * len(grid.cuts))))
    chosen = random.choice(splits, min(most, len(splits)), replace=False)
    targets = np.concatenate([nodes["left"][chosen], nodes["right"][chosen], chosen, [0]])
    points = _points_reaching(forest, targets.astype(np.int32), random)

    tested = nodes[chosen]
    below, above, absent = np.arange(_ROWS_A_SPLIT * len(chosen)).reshape(_ROWS_A_SPLIT, -1)
    at_top = random.random(points.shape) < 0.5
    last_cells = grid.sizes[tested["feature"]] - 1
    for rows, step in ((below, 0), (above, 1)):
        own = (rows, tested["feature"])
        hugging = (tested["cut"] + step).clip(0, last_cells)
        points[own] = np.where(tested["categorical"], points[own], hugging)
        at_top[own] = step == 0
    may_miss = np.array([feature.missing for feature in grid.domain.features])[tested["feature"]]
    points[absent[may_miss], tested["feature"][may_miss]] = MISSING_CELL

    values = np.empty(points.shape)
    for at, feature in enumerate(grid.domain.features):
        (lows, highs), cells = grid.edges(at), points[:, at]
        if isinstance(feature, Categorical):  # A path that no row takes leaves any cell.
            lows = highs = lows.clip(max=feature.size - 1)
        values[:, at] = np.where(at_top[:, at], highs[cells], lows[cells])
        if feature.missing:
            values[cells == MISSING_CELL, at] = np.nan
    return values


def _points_reaching(forest: Forest, targets: Ints, random: np.random.Generator) -> Ints:
    grid, nodes = forest.grid, forest.nodes
    splits = np.flatnonzero(nodes["feature"] != LEAF)
    parents = np.full(len(nodes), NO_PARENT, np.int32)
    parents[nodes["left"][splits]] = parents[nodes["right"][splits]] = splits
    points = random.integers(grid.sizes, size=(len(targets), len(grid.cuts)), dtype=np.int32)
    points[random.random(points.shape) < _MISSING_SHARE] = MISSING_CELL
    whole = grid.whole_box(grid.domain)
    move_to_nodes(forest.routing, parents, targets, whole, np.empty_like(whole), points)
    return points
