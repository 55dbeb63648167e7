"""Import time and reasons for one-hot Pipelines of 100 trees, each checked against the Pipeline."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, read_set, report
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import whycert

MODELS = {
    "forest, fully grown": lambda: RandomForestClassifier(100, random_state=0),
    "XGBoost, depth 6": lambda: XGBClassifier(n_estimators=100, n_jobs=1, random_state=0),
}


def measure(data: Path, name: str, kind: str, rows: int) -> list[str]:
    """One line of the table."""
    X = read_set(data / "tabular", name)
    y = X.pop("label")
    train, test, labels, _ = train_test_split(X, y, test_size=0.2, random_state=0)
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    start = time.perf_counter()
    model = make_pipeline(columns, MODELS[kind]()).fit(train, labels)
    fitted = time.perf_counter()
    explainer = whycert.TreeExplainer(model, data=train)
    imported = time.perf_counter()
    if not np.array_equal(explainer.predict_proba(X), model.predict_proba(X)):
        raise SystemExit(f"The copy differs from the model on {name}.")

    seconds, reasons = [], []
    for at in range(rows):
        before = time.perf_counter()
        reasons.append(reason := explainer.reason(test.iloc[[at]]))
        seconds.append(time.perf_counter() - before)
        witnesses = pd.DataFrame(reason.witnesses.values(), columns=X.columns)
        witnesses = witnesses.astype(X.select_dtypes(exclude="number").dtypes)
        if len(witnesses) and reason.prediction in model.predict(witnesses):
            raise SystemExit(f"The model refutes a witness of:\n{reason}")
    return [
        f"{name}, {kind}",
        f"{count_nodes(model[-1]):,}",
        f"{imported - fitted:.2f}",
        f"{(imported - fitted) / (fitted - start):.2f}",
        f"{np.median(seconds):.2f}",
        f"{np.mean([len(reason.features) for reason in reasons]):.1f} of {X.shape[1]}",
        f"{sum(reason.minimal for reason in reasons)} of {rows}",
    ]


def count_nodes(model: RandomForestClassifier | XGBClassifier) -> int:
    """The nodes of all trees."""
    if isinstance(model, XGBClassifier):
        return len(model.get_booster().trees_to_dataframe())
    return sum(tree.tree_.node_count for tree in model.estimators_)


def lines(data: Path, rows: int) -> Iterator[list[str]]:
    """Every case, once the kernels and libraries are loaded."""
    measure(data, "german", "XGBoost, depth 6", 1)
    for name in ("german", "adult", "lending"):
        for kind in MODELS:
            yield measure(data, name, kind, rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=20, help="test rows for each case")
    options = arguments.parse_args()
    header = ["Case", "Nodes", "Import s", "Import / `fit`", "Median reason s", "Mean features"]
    report([*header, "Proved minimal"], lines(options.data, options.rows))
