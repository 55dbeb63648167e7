"""The data sets and models, each fitted once and kept on disk."""

import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import find_set

from peers.environments import model_libraries
from peers.problem import Floats, Problem

SETS = ("heart", "breast", "bank_loan", "credit", "lending", "mnist")
MODELS = {"depth6": "forest, depth 6", "grown": "forest, fully grown", "xgboost": "XGBoost"}
TREES, MANY_TREES = 100, 1000
_RECIPE = 1  # Raise it when the columns or the models change, so that old files are not used.


@dataclass(frozen=True)
class Case:
    """A kind of model on a data set."""

    data_set: str
    model: str
    trees: int = TREES

    def __str__(self) -> str:
        size = "" if self.trees == TREES else f", {self.trees:,} trees"
        return f"{self.data_set}, {MODELS[self.model]}{size}"


def fitted(case: Case, data: Path, folder: Path) -> Path:
    """The file that holds a case's problem. The model is fitted unless the file is there."""
    source = find_set(data / "tabular", case.data_set)
    digest = hashlib.sha256(source.read_bytes() + repr((_RECIPE, model_libraries())).encode())
    path = folder / f"{case.data_set}-{case.model}-{case.trees}-{digest.hexdigest()[:8]}.pickle"
    if not path.exists():
        from sklearn.model_selection import train_test_split

        print(f"Fitting {case}", file=sys.stderr)
        X = pd.read_csv(source)
        y = X.pop("label").to_numpy()
        train, test, labels, _ = train_test_split(coded(X), y, test_size=0.2, random_state=0)
        train, test = on_unit_range(train, test)
        folder.mkdir(parents=True, exist_ok=True)
        Problem(_unfitted(case).fit(train, labels), train, test).save(path)
    return path


def coded(X: pd.DataFrame) -> Floats:
    """The table as numbers. A word becomes its place in its column's alphabetical order."""
    words = X.select_dtypes(exclude="number")
    codes = {name: words[name].rank(method="dense") for name in words.columns}
    return X.assign(**codes).to_numpy(float, na_value=np.nan)


def on_unit_range(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    """Fill missing values with training medians, and map each column's training range onto 0 to 1.

    Plain L1 is then the range-scaled distance. Test values are clipped, because the tools disagree
    on rows that start out of range. Every value is a float32, which is what the models compare.
    """
    middle = np.nanquantile(train, 0.5, axis=0, method="lower")
    low, high = np.nanmin(train, axis=0), np.nanmax(train, axis=0)

    def scaled(rows: Floats) -> Floats:
        filled = np.clip(np.where(np.isnan(rows), middle, rows), low, high)
        unit = (filled - low) / np.where(high > low, high - low, 1)
        return np.ascontiguousarray(unit.astype(np.float32), dtype=np.float64)

    return scaled(train), scaled(test)


def _unfitted(case: Case) -> Any:
    if case.model == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(n_estimators=case.trees, max_depth=6, n_jobs=1, random_state=0)
    from sklearn.ensemble import RandomForestClassifier

    depth = 6 if case.model == "depth6" else None
    return RandomForestClassifier(case.trees, max_depth=depth, random_state=0)
