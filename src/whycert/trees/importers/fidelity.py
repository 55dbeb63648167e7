"""Compares our copy with the real model, on rows that hug its thresholds."""

import numpy as np

from whycert.errors import ModelError
from whycert.features.domain import Categorical
from whycert.features.tables import Table
from whycert.trees.forest import Forest
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.reading import quietly
from whycert.trees.search.arrays import LEAF, MISSING_CELL, Floats, Ints
from whycert.trees.search.paths import NO_PARENT, steer

_MOST_SPLITS = 1000
_MOST_CELLS = 4_000_000  # in the table of probes
_ROWS_A_SPLIT = 3
_DATA_ROWS = 1000
_MISSING_SHARE = 0.05


def check_copy(imported: Imported) -> None:
    """Raise ModelError if any label, or any bit of a probability, differs."""
    forest, original = imported.forest, imported.original
    rows = probe_rows(forest)
    points = forest.grid.points(rows)
    labels, probabilities = original.predict(rows), original.predict_proba(rows)
    if not (
        np.array_equal(labels, imported.labels[forest.decide(points)])
        and np.array_equal(probabilities, original.link(forest.outputs(points)))
    ):
        raise ModelError(
            "whycert's copy of the model differs from the model's own predictions, so no proof "
            "about it could be trusted. Pass the model as fit() left it; if you did, please "
            "report this with your library's version."
        )


def check_on_data(imported: Imported, data: Table, rows: Floats) -> None:
    """Raise ModelError if the model decides the user's own table unlike our checked rows of it."""
    original = imported.original
    if data.first_rows is None or data.names not in (None, original.layout.names):
        return
    try:
        with quietly():
            theirs = original.reading.model.predict_proba(data.first_rows(_DATA_ROWS))
    except Exception:  # The table is not one that the model takes, so nothing follows.
        return
    if not np.array_equal(theirs, original.predict_proba(rows[:_DATA_ROWS])):
        raise ModelError(
            "The model reads data in a way that whycert cannot copy, as unusual dtypes or mixed "
            "markers for missing values can cause. Give the model and whycert plain numbers and "
            "labels, with NaN for missing."
        )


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
    steer(forest.trees, parents, targets, whole, np.empty_like(whole), points)
    return points
