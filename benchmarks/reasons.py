"""Time, size and memory of reasons for 100-tree forests. Each case runs in its own process."""

import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, read_set, report
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import whycert

CASES = [
    (name, depth) for name in ("heart", "breast", "bank_loan", "credit") for depth in (6, None)
]
Z3_SECONDS = 30


def measure(data: Path, name: str, depth: int | None, rows: int, z3_rows: int) -> list[str]:
    """One line of the table."""
    X = read_set(data / "tabular", name)
    y = X.pop("label")
    train, test, train_labels, _ = train_test_split(X, y, test_size=0.2, random_state=0)
    model = RandomForestClassifier(100, max_depth=depth, random_state=0).fit(train, train_labels)
    explainer = whycert.TreeExplainer(model, data=train)
    explainer.reason(train.iloc[0], budget=10**6)  # loads the kernels

    seconds, calls, reasons = [], [], []
    for at in range(min(rows, len(test))):
        row = test.iloc[[at]]
        start = time.perf_counter()
        reasons.append(explainer.reason(row))
        middle = time.perf_counter()
        model.predict(row)
        seconds.append(middle - start)
        calls.append(time.perf_counter() - middle)
        check_witnesses(model, reasons[-1])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return [
        f"{name}, {f'depth {depth}' if depth else 'fully grown'}",
        f"{sum(tree.tree_.node_count for tree in model.estimators_):,}",
        f"{1000 * np.median(seconds):,.1f}",
        f"{1000 * np.percentile(seconds, 95):,.0f}",
        f"{np.median(seconds) / np.median(calls):,.1f}",
        against_z3(explainer, test, seconds[:z3_rows]),
        f"{np.mean([len(reason.features) for reason in reasons]):.1f} of {X.shape[1]}",
        f"{sum(reason.minimal for reason in reasons)} of {len(reasons)}",
        f"{peak * (1 if sys.platform == 'darwin' else 1024) / 1e6:,.0f}",
    ]


def check_witnesses(model: RandomForestClassifier, reason: whycert.Reason) -> None:
    """Stop if the model does not decide every witness differently."""
    witnesses = pd.DataFrame(list(reason.witnesses.values()))
    if len(witnesses) and (model.predict(witnesses) == reason.prediction).any():
        raise SystemExit(f"The model refutes a witness of:\n{reason}")


def against_z3(explainer: whycert.TreeExplainer, test: pd.DataFrame, ours: list[float]) -> str:
    """Z3's time over ours on the first rows. A row that Z3 leaves unfinished makes it a bound."""
    if not ours:
        return "not run"
    start = time.perf_counter()
    try:
        reasons = explainer.reasons(test[: len(ours)], solver="z3", timeout=Z3_SECONDS)
    except whycert.ModelError:
        return "too large"
    ratio = (time.perf_counter() - start) / sum(ours)
    return f"{'' if all(reason.minimal for reason in reasons) else 'over '}{ratio:,.0f}"


def lines(data: Path, rows: int, z3_rows: int) -> Iterator[list[str]]:
    """Every case, one after another."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, depth in CASES:
            yield pool.submit(measure, data, name, depth, rows, z3_rows).result()


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=50, help="test rows for each case")
    arguments.add_argument("--z3-rows", type=int, default=0, help="rows to give to Z3 as well")
    options = arguments.parse_args()
    header = ["Case", "Nodes", "Median ms", "95th percentile ms", "Median / one `predict`"]
    header += ["Z3 / search", "Mean features", "Proved minimal", "Peak MB"]
    report(header, lines(options.data, options.rows, options.z3_rows))
