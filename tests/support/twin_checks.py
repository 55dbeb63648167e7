"""Twins of the checks: every row of a small grid, and every pair of them, with no search."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whycert.trees.results.checks import TOLERANCE


@dataclass
class Grid:
    """Rows that take every way through some models, with each model's labels and raw scores."""

    rows: pd.DataFrame
    labels: list  # by model
    scores: list  # by model, row and label

    def within(self, kept):
        kept = np.asarray(kept)
        rows = self.rows[kept].reset_index(drop=True)
        return Grid(rows, [own[kept] for own in self.labels], [own[kept] for own in self.scores])

    def influence(self, features):
        """For each row, whether the features can change its label, and the most that they move."""
        groups = self._groups(features)
        flips = pd.Series(self.labels[0]).groupby(groups).transform("nunique").to_numpy() > 1
        scores = pd.DataFrame(self.scores[0])
        least, most = (scores.groupby(groups).transform(way) for way in ("min", "max"))
        return flips, np.maximum(most - scores, scores - least).max(axis=1).to_numpy()

    def falls(self, feature, ranks, sign):
        """For each row, the greatest fall to a higher value of the feature, or from a lower one."""
        order = np.argsort(ranks, kind="stable")
        scores, groups = pd.Series(sign * self.scores[0][order, 0]), self._groups([feature])[order]
        before = scores.groupby(groups).cummax()
        after = scores[::-1].groupby(groups[::-1]).cummin()[::-1]
        return np.maximum(before - scores, scores - after).to_numpy()[np.argsort(order)]

    def disagreement(self):
        """For each row, whether two models' labels differ, and the most that their scores do."""
        return self.labels[0] != self.labels[1], np.abs(self.scores[0] - self.scores[1]).max(axis=1)

    def _groups(self, features):
        others = [name for name in self.rows if name not in features]
        return self.rows.groupby(others, dropna=False, observed=True).ngroup().to_numpy()


def assert_as_twin(check, broken, changes=None, data=None):
    """Compare a check with the twin's answer for each row. `data` marks the explainer's rows."""
    assert check.status == ("fails" if broken.any() else "holds")
    assert bool(check.rows) == broken.any()
    if changes is not None:
        assert check.worst <= changes.max() <= check.bound <= check.worst * (1 + TOLERANCE)
        assert check.worst_example.change == check.worst
    if data is not None:
        assert (check.count.counted, check.count.broken) == (data.sum(), broken[data].sum())
        if check.rows and data.any():
            assert (not check.example.changed) == broken[data].any()
        if changes is not None and data.any():
            assert check.data_worst == changes[data].max()
