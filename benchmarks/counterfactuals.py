"""Counterfactuals for 100-tree forests: the MUC paper's table 2, or the exact method's defaults.

Every row that comes back is checked against the model and its constraints. Times are CPU seconds.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import parser, read_set, report
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whycert

SETS = ("lending", "bank_loan", "credit", "heart", "breast", "mnist")


class Case:
    """A forest fitted on 80% of a data set, and a sample of the other rows."""

    def __init__(self, data: Path, name: str, depth: int | None, rows: int) -> None:
        X = read_set(data / "tabular", name)
        y = X.pop("label")
        self.train, test, labels, _ = train_test_split(X, y, test_size=0.2, random_state=0)
        self.test, self.numbers = test[:rows], self.train.select_dtypes("number")
        self.model: Any = RandomForestClassifier(100, max_depth=depth, random_state=0)
        if self.numbers.shape[1] < X.shape[1]:
            words = make_column_selector(dtype_exclude="number")
            encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
            columns = make_column_transformer((encoder, words), remainder="passthrough")
            self.model = make_pipeline(columns, self.model)
        self.train_labels = self.model.fit(self.train, labels).predict(self.train)
        self.explainer = whycert.TreeExplainer(self.model, data=self.train)

    def run(self, **options: Any) -> tuple[list[Any], list[float]]:
        """Each row's checked counterfactual, and the time of the whole call."""
        self.explainer.counterfactual(self.test[:1], budget=10**7, **options)  # loads the kernels
        results, seconds = [], []
        for at in range(len(self.test)):
            row, start = self.test.iloc[[at]], time.process_time()
            results.append(self.explainer.counterfactual(row, **options))
            seconds.append(time.process_time() - start)
            self.check(row.iloc[0], results[-1], options)
        return results, seconds

    def check(self, row: pd.Series, found: Any, options: dict[str, Any]) -> None:
        """Stop unless the row flips the model within its limits, or no training row would."""
        if found.row is None:
            serving = self.train[self.train_labels != found.prediction]
            if self.keep_limits(row, serving, options).any():
                raise SystemExit(f"A training row would have served, yet:\n{found}")
            return
        new = pd.DataFrame([found.row]).astype(self.train.select_dtypes(exclude="number").dtypes)
        if self.model.predict(new)[0] == found.prediction:
            raise SystemExit(f"The model refutes:\n{found}")
        if not self.keep_limits(row, new, options)[0]:
            raise SystemExit(f"A constraint is broken by:\n{found}")

    def keep_limits(self, row: pd.Series, rows: pd.DataFrame, options: dict[str, Any]) -> Any:
        """Which rows are allowed changes of a row."""
        numbers, rising = self.numbers, options.get("increase_only", [])
        same = (rows == row) | (rows.isna() & row.isna())
        fits = rows.notna() & row.notna()
        own = rows[numbers.columns]
        is_whole = (own % 1 == 0) | (numbers % 1 > 0).any()
        fits[numbers.columns] &= (own >= numbers.min()) & (own <= numbers.max()) & is_whole
        for name in rising:
            fits[name] &= rows[name] > row[name]
        fits[options.get("immutable", [])] = False
        return (same | fits).all(axis=1).to_numpy()


def attack_lines(name: str, case: Case, scale: str | None) -> Iterator[list[str]]:
    """Table 2: means over the rows, in L2."""
    distances = {}
    for method in ("opt", "muc", "exact"):
        results, _ = case.run(method=method, norm="l2", scale=scale)
        search, optimisation = np.mean([found.seconds for found in results], axis=0)
        own = distances[method] = np.array([found.distance for found in results], float)
        nearer = (own < distances["opt"]).sum()
        yield [
            *(name, method, f"{search:.3f}", f"{optimisation:.3f}"),
            *(f"{average(own):,.4g}" for average in (np.nanmean, np.nanmedian)),
            f"{np.isfinite(own).sum()}",
            "" if method == "opt" else f"{nearer}",
            f"{sum(found.status == 'optimal' for found in results)}",
        ]


def exact_lines(name: str, case: Case, scale: str | None) -> Iterator[list[str]]:
    """The exact method in L1: free, then with a third of the numbers fixed and a third one-way."""
    names = list(case.numbers)
    limited = {"immutable": names[::3], "increase_only": names[1::3]}
    for kind, options in (("none", {}), ("fixed and one-way", limited)):
        results, seconds = case.run(scale=scale, **options)
        found = [each for each in results if each.row is not None]
        yield [
            *(name, kind, f"{1000 * np.median(seconds):,.1f}"),
            f"{1000 * np.median([sum(each.seconds) for each in results]):,.1f}",
            f"{max(seconds):.2f}",
            f"{np.mean([each.distance for each in found]):.3g}",
            f"{np.mean([each.lower_bound / each.distance for each in found]):.2f}",
            f"{len(found)}",
            f"{sum(each.status in ('optimal', 'impossible') for each in results)}",
        ]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--table", choices=("attacks", "exact"), default="attacks")
    arguments.add_argument("--rows", type=int, default=30, help="test rows for each set")
    arguments.add_argument("--depth", type=int, default=6, help="of each tree; 0 grows it fully")
    arguments.add_argument("--scale", choices=("raw", "range"), help="default: raw for attacks")
    arguments.add_argument("--sets", nargs="+", default=SETS)
    given = arguments.parse_args()
    if given.table == "attacks":
        lines, scale = attack_lines, "range" if given.scale == "range" else None
        header = ["Set", "Method", "Search s", "Optimisation s", "Mean distance", "Median distance"]
        header += ["Found", "Nearer than opt", "Proved"]
    else:
        lines, scale = exact_lines, None if given.scale == "raw" else "range"
        header = ["Set", "Constraints", "Median ms", "Of which search", "Slowest s"]
        header += ["Mean distance", "Bound / distance", "Found", "Proved"]
    print(f"The first {given.rows} rows of each shuffled test set.")
    cases = ((name, Case(given.data, name, given.depth or None, given.rows)) for name in given.sets)
    report(header, (line for name, case in cases for line in lines(name, case, scale)))
