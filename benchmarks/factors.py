"""Importance by factors and by share, judged by remove and retrain."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from common import parser, read_set, report
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

import whycert
from whycert.evaluation import remove_and_retrain

SETS = ("lending", "credit", "german", "adult")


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
def fitted(data: Path, name: str) -> tuple[Any, whycert.TreeExplainer]:
    """A model, and its explainer."""
    split = split_of(data, name)
    model = XGBClassifier(max_depth=4, learning_rate=0.1, n_jobs=1, random_state=0)
    model.fit(split.train, split.labels)
    return model, whycert.TreeExplainer(model, data=split.train, categorical=list(split.categories))


def retrained(data: Path, names: list[str]) -> Iterator[list[object]]:
    """For each set, the accuracy after each ranking's top features are removed."""
    for name in names:
        split, (model, explainer) = split_of(data, name), fitted(data, name)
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
    header = ["Set", "None removed", "Share", "Factors", "Random", "First over fifth"]
    report(header, retrained(data, names))


if __name__ == "__main__":
    main()
