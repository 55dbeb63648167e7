"""Factors with ten times the reference rows, and their importance by remove and retrain."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from common import parser, read_set, report
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

import whycert
from whycert.evaluation import remove_and_retrain

SETS = ("lending", "credit", "german", "adult")
MODELS = {
    "XGBoost": partial(XGBClassifier, n_estimators=100, max_depth=4, learning_rate=0.1),
    "LightGBM": partial(LGBMClassifier, n_estimators=300, verbose=-1),
    "grown forest": partial(RandomForestClassifier, n_estimators=10),
}
REFERENCES, TABLE_ROWS = 1000, 1000


@dataclass(frozen=True)
class Split:
    """A set as float32 values, with words as codes and no missing cells."""

    train: np.ndarray
    test: np.ndarray
    labels: np.ndarray
    categories: dict[int, list[str]]


@cache
def split_of(data: Path, name: str) -> Split:
    """80% of a set for training."""
    X = read_set(data / "tabular", name)
    y, categories = X.pop("label").to_numpy(), {}
    for column in X.select_dtypes(exclude="number"):
        X[column], words = X[column].fillna("unknown").factorize(sort=True)
        categories[X.columns.get_loc(column)] = list(words)
    values = X.fillna(X.median()).to_numpy(np.float32).astype(float, order="C")
    train, test, labels, _ = train_test_split(values, y, test_size=0.2, random_state=0)
    return Split(train, test, labels, categories)


@cache
def fitted(data: Path, name: str, kind: str) -> tuple[Any, whycert.TreeExplainer]:
    """A model, and its explainer."""
    split = split_of(data, name)
    model = MODELS[kind](n_jobs=1, random_state=0).fit(split.train, split.labels)
    return model, whycert.TreeExplainer(model, data=split.train, categorical=list(split.categories))


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """A call's result, and its CPU seconds."""
    start = time.process_time()
    return call(), time.process_time() - start


def time_table(
    explainer: whycert.TreeExplainer, rows: np.ndarray, references: np.ndarray
) -> tuple[Any, float, float]:
    """A table of factors, the seconds of a first call with a row of each label, and the table's."""
    firsts = np.unique(explainer.predict(rows), return_index=True)[1]
    _, set_up = timed(lambda: explainer.factors_table(rows[firsts], against=references))
    table, seconds = timed(lambda: explainer.factors_table(rows, against=references))
    return table, set_up, seconds


def growth(data: Path, name: str) -> Iterator[list[object]]:
    """For each model, the cost of ten times the reference rows."""
    split = split_of(data, name)
    count, rows = min(REFERENCES, len(split.train) // 10), split.test[:TABLE_ROWS]
    for kind in MODELS:
        explainer = fitted(data, name, kind)[1]
        explainer.factors_table(rows[:50], top=1, against=split.train[:50])  # loads the kernels
        few, many = (time_table(explainer, rows, split.train[-n:]) for n in (count, 10 * count))
        set_ups = (f"{own[1]:.2f}" for own in (few, many))
        each = (f"{1000 * own[2] / len(rows):.2f}" for own in (few, many))
        yield [name, kind, f"{count:,}", " to ".join(set_ups), " to ".join(each)]


def retrained(data: Path, names: list[str]) -> Iterator[list[object]]:
    """For each set, the accuracy after each ranking's top features are removed."""
    for name in names:
        split, (model, explainer) = split_of(data, name), fitted(data, name, "XGBoost")
        found = {m: explainer.importance(split.test[:100], method=m) for m in ("share", "factors")}
        result = remove_and_retrain(
            model,
            split.train[:3000],
            split.labels[:3000],
            rankings={method: importance.ranking for method, importance in found.items()},
            counts=[0, 2, 4, 8],
            shuffles=5,
        )
        tops = (sorted(importance.values, reverse=True) for importance in found.values())
        yield [
            name,
            f"{result.means['random'][0]:.3f}",
            *(f"{np.mean(accuracies[1:]):.3f}" for accuracies in result.means.values()),
            " / ".join(f"{top[0] / top[4]:.2f}" for top in tops),
        ]


def main() -> None:
    """Print each table."""
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    options = arguments.parse_args()
    data, names = options.data, options.sets
    report(["Set", "Model", "Reference rows", "Set-up, s", "Each row, ms"], growth(data, "credit"))
    header = ["Set", "None removed", "Share", "Factors", "Random", "First over fifth"]
    report(header, retrained(data, names))


if __name__ == "__main__":
    main()
