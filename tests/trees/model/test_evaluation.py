"""A long table goes down the trees together, and must get what its rows get one at a time."""

import numpy as np
import pytest
from support.made_forests import made_forest

from whycert.trees.kernels import evaluation, sweeps
from whycert.trees.model.margins import with_margin


@pytest.mark.parametrize("seed", range(40))
def test_a_swept_table_gets_the_same_sums_and_labels(seed, monkeypatch):
    made = made_forest(seed)
    forests = made.forest, with_margin(made.forest, 1, 0.3)
    monkeypatch.setattr(evaluation, "_LEAST_SWEPT", len(made.points) + 1)
    sums = evaluation.sums_of(made.forest, made.points)
    labels = made.labels, evaluation.totals_of(forests[1], made.points).argmax(axis=1)
    monkeypatch.setattr(evaluation, "_LEAST_SWEPT", 1)
    monkeypatch.setattr(evaluation, "_LEAST_SWEPT_WALKS", 1)
    monkeypatch.setattr(sweeps, "_ROWS_A_BLOCK", 100)
    monkeypatch.setattr(evaluation, "fill_totals", None)
    assert np.array_equal(evaluation.sums_of(made.forest, made.points), sums)
    for forest, own in zip(forests, labels, strict=True):
        assert np.array_equal(evaluation.decide(forest, made.points), own)


def test_rows_laid_out_by_column_get_the_same_cells(monkeypatch):
    made = made_forest(0)
    monkeypatch.setattr(evaluation, "_ROWS_A_BLOCK", 7)
    by_column = np.asfortranarray(made.rows)
    assert np.array_equal(evaluation.locate(made.forest.grid, by_column), made.points)
