"""Time of rules, smallest reasons, alternatives and fairness answers; and of importance."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, read_set, report
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import whycert

CASES = [
    ("heart", 6),
    ("breast", 6),
    ("bank_loan", 6),
    ("bank_loan", None),
    ("credit", 6),
    ("credit", None),
]
ASKED = {"breast": ["mitoses"], "bank_loan": ["age", "family_size"]}
REASONS_WEIGHED = 10_000


def fitted(data: Path, name: str, depth: int | None) -> tuple[whycert.TreeExplainer, pd.DataFrame]:
    """An explainer of 100 trees, with its kernels loaded, and held-out rows."""
    X = read_set(data / "tabular", name)
    y = X.pop("label")
    train, test, labels, _ = train_test_split(X, y, test_size=0.2, random_state=0)
    model = RandomForestClassifier(100, max_depth=depth, random_state=0).fit(train, labels)
    explainer = whycert.TreeExplainer(model, data=train)
    explainer.reason(train.iloc[0], budget=10**6)
    return explainer, test


def timed(call: Callable, rows: pd.DataFrame, **options: object) -> tuple[float, list]:
    """The median CPU milliseconds of a call on each row, and the results."""
    seconds, results = [], []
    for at in range(len(rows)):
        start = time.process_time()
        results.append(call(rows.iloc[[at]], **options))
        seconds.append(time.process_time() - start)
    return 1000 * float(np.median(seconds)), results


def lines(data: Path, count: int) -> Iterator[list[str]]:
    """For each case, a line for each kind of question."""
    for name, depth in CASES:
        explainer, test = fitted(data, name, depth)
        rows = test[: count // 5 if name == "credit" else count]
        case = f"{name}, {f'depth {depth}' if depth else 'fully grown'}"
        base, plain = timed(explainer.reason, rows)
        widened = timed(explainer.reason, rows, widen=True)
        smallest = timed(explainer.reason, rows, smallest=True)
        listed = timed(explainer.alternatives, rows)
        asked = timed(explainer.dependence, rows, on=ASKED.get(name, ["age", "sex"]))
        covered = np.median([reason.rule.covered for reason in widened[1]])
        sizes = [np.mean([len(r.features) for r in found]) for found in (plain, smallest[1])]
        proved = [
            [reason.rule.widest for reason in widened[1]],
            [reason.smallest for reason in smallest[1]],
            [reasons.settled for reasons in listed[1]],
            [answer.status != "unknown" for answer in asked[1]],
        ]
        cells = [
            f"{ms:,.0f} ({ms / base:.1f}×), {sum(own)} of {len(own)}"  # noqa: RUF001
            for (ms, _), own in zip((widened, smallest, listed, asked), proved, strict=True)
        ]
        yield [case, f"{base:,.0f}", *cells, f"{covered:,.0f}", f"{sizes[0]:.1f}, {sizes[1]:.1f}"]


def weighing(data: Path) -> Iterator[list[str]]:
    """Importance over many finished reasons: a few real ones, each copied with other pixels."""
    explainer, test = fitted(data, "mnist", 6)
    real, random = explainer.reasons(test[:10], budget=10**7), np.random.default_rng(0)
    names, reasons = np.array(explainer.domain.names), []
    for at in range(REASONS_WEIGHED):
        reason = real[at % len(real)]
        features = names[np.sort(random.choice(len(names), len(reason.features), replace=False))]
        reasons.append(replace(reason, features=tuple(features.tolist())))
    size = np.mean([len(reason.features) for reason in reasons])
    for method, target in (("share", None), ("m-shapley", 3)):
        start = time.process_time()
        explainer.importance(reasons, method=method, target=target)
        seconds = time.process_time() - start
        yield [method, f"{len(reasons):,}", f"{size:.0f} of {len(names)}", f"{seconds:.2f}"]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=50, help="test rows; a fifth on credit")
    options = arguments.parse_args()
    header = ["Case", "`reason`", "`widen`", "`smallest`", "10 `alternatives`", "`dependence`"]
    header += ["Median rows covered", "Mean features, then smallest"]
    report(header, lines(options.data, options.rows))
    print()
    report(["Method", "Reasons", "Mean features", "Seconds"], weighing(options.data))
