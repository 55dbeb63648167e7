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
MODELS = {
    "depth6": "forest, depth 6",
    "grown": "forest, fully grown",
    "xgboost": "XGBoost",
    "smooth": "XGBoost, depth 4",
    "lightgbm": "LightGBM",
    "catboost": "CatBoost",
}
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


_USUAL, _BINARY = ("depth6", "grown", "xgboost"), [name for name in SETS if name != "mnist"]
CASES = [Case(name, model) for name in SETS for model in _USUAL]
GROWTH = [Case("bank_loan", model, MANY_TREES) for model in ("depth6", "xgboost")]
LARGE_FOREST = Case("credit", "depth6", MANY_TREES)
LARGE_BOOSTERS = [
    Case(name, model, MANY_TREES)
    for name in ("credit", "lending")
    for model in ("xgboost", "lightgbm", "catboost")
]
# For each work, the cases that every tool gets, and the large ones that only whycert does.
SHARED = {
    "reasons": CASES,
    "counterfactuals": CASES,
    "radii": CASES,
    "factors": [Case(name, model) for name in _BINARY for model in ("depth6", "xgboost")],
    "short rules": [Case(name, "smooth") for name in _BINARY],
}
LARGE = {
    "reasons": [*GROWTH, LARGE_FOREST, LARGE_BOOSTERS[0]],
    "counterfactuals": [*GROWTH, *LARGE_BOOSTERS],
    "widened rules": LARGE_BOOSTERS,
}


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
    if case.model in ("xgboost", "smooth"):
        from xgboost import XGBClassifier

        shape = {"max_depth": 4, "learning_rate": 0.1} if case.model == "smooth" else {}
        return XGBClassifier(n_estimators=case.trees, n_jobs=1, random_state=0, **shape)
    if case.model == "lightgbm":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_estimators=case.trees, n_jobs=1, random_state=0, verbose=-1)
    if case.model == "catboost":
        from catboost import CatBoostClassifier

        return CatBoostClassifier(case.trees, thread_count=1, verbose=0, allow_writing_files=False)
    from sklearn.ensemble import RandomForestClassifier

    depth = 6 if case.model == "depth6" else None
    return RandomForestClassifier(case.trees, max_depth=depth, random_state=0)
