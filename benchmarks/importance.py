"""The MUC paper's table 1 and figure 6, on its six data sets. It needs the shap package."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import parser, read_set, report
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whycert
from whycert.evaluation import Retraining, rank_features, remove_and_retrain
from whycert.report.importance_plots import plot_importance, plot_retraining
from whycert.report.reason_plots import plot_pixels, plot_sizes

MOST_ROWS_RETRAINED = 3000
MOST_ROWS_RANKED = 500


@dataclass(frozen=True)
class Plan:
    """How much of a set to use, and the paper's table 1 for it."""

    rows: int
    counts: tuple[int, ...]
    shuffles: int
    paper: str


PLANS = {
    "lending": Plan(100, (0, 3, 6, 12, 20), 4, "16.23 / 12 / 12 of 30"),
    "bank_loan": Plan(1000, (0, 1, 2, 3, 5), 6, "1.98 / 3 / 3 of 11"),
    "credit": Plan(40, (0, 2, 6, 12, 18), 4, "14.37 / 12 / 13 of 23"),
    "heart": Plan(61, (0, 2, 4, 7, 10), 10, "0.68 / 8 / 7 of 13"),
    "breast": Plan(140, (0, 2, 4, 6, 8), 10, "0.53 / 3 / 4 of 9"),
    "mnist": Plan(150, (0, 100, 200, 400), 3, "70.41 / 104 / 105 of 784"),
}


@dataclass(frozen=True)
class Run:
    """What one set gave."""

    explainer: whycert.TreeExplainer
    reasons: whycert.Reasons
    seconds: list[float]
    retraining: Retraining


def new_model(X: pd.DataFrame) -> object:
    """A forest of 100 trees of depth 6, behind one-hot columns if there is text."""
    forest = RandomForestClassifier(100, max_depth=6, random_state=0)
    if not (text := list(X.select_dtypes(exclude="number"))):
        return forest
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, text), remainder="passthrough"), forest)


def run(data: Path, name: str) -> Run:
    """Explain held-out rows, rank the features, and retrain without the top ones."""
    X, plan = read_set(data / "tabular", name), PLANS[name]
    y = X.pop("label")
    train, test, train_labels, test_labels = train_test_split(X, y, test_size=0.2, random_state=0)
    model = new_model(X).fit(train, train_labels)
    explainer = whycert.TreeExplainer(model, data=train)
    explainer.reason(train.iloc[[0]], budget=10**6)  # loads the kernels
    found, seconds = [], []
    for at in range(plan.rows):
        start = time.process_time()
        found.append(explainer.reason(test.iloc[[at]]))
        seconds.append(time.process_time() - start)
    reasons = whycert.Reasons(tuple(found), tuple(test.index[: plan.rows]))

    rankings = {"share": explainer.importance(reasons).ranking}
    for label in (0, 1):
        importance = explainer.importance(reasons, target=label, method="m-shapley")
        rankings[f"m-shapley, label {label}"] = importance.ranking
    held_out = test[:MOST_ROWS_RANKED], test_labels[:MOST_ROWS_RANKED]
    rankings |= rank_features(model, *held_out, methods=["impurity", "permutation", "shap"])
    some = X.sample(min(len(X), MOST_ROWS_RETRAINED), random_state=0)
    retraining = remove_and_retrain(
        model, some, y[some.index], rankings=rankings, counts=plan.counts, shuffles=plan.shuffles
    )
    return Run(explainer, reasons, seconds, retraining)


def table_1(data: Path, names: list[str], runs: dict[str, Run]) -> Iterator[list[object]]:
    """A line for each set, as soon as it has run."""
    for name in names:
        runs[name] = done = run(data, name)
        sizes, width = [len(r.features) for r in done.reasons], len(done.explainer.domain.names)
        yield [
            name,
            f"{np.mean(done.seconds):.3f}",
            Counter(sorted(sizes)).most_common(1)[0][0],
            f"{np.mean(sizes):.1f} of {width}",
            f"{np.mean(sizes) / width:.0%}",
            f"{sum(reason.minimal for reason in done.reasons):,} of {len(sizes):,}",
            PLANS[name].paper,
        ]


def figure_6(runs: dict[str, Run]) -> Iterator[list[object]]:
    """For each set, each method's accuracy, averaged over the steps that remove something."""
    for name, done in runs.items():
        means, counts = done.retraining.means, ", ".join(map(str, done.retraining.counts[1:]))
        accuracies = [f"{np.mean(own[1:]):.3f}" for own in means.values()]
        yield [name, counts, done.retraining.shuffles, f"{means['random'][0]:.3f}", *accuracies]


def draw(runs: dict[str, Run], folder: Path) -> None:
    """Save our versions of the paper's figures 3 to 6."""

    def panels(name: str, titles: list[str], size: tuple[float, float]) -> Iterator[plt.Axes]:
        columns = min(3, len(titles))
        rows = -(-len(titles) // columns)
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        for at, title in enumerate(titles, start=1):
            yield (ax := figure.add_subplot(rows, columns, at))
            ax.set_title(title.format(ax.get_title()), fontsize=11)
        figure.savefig(folder / f"{name}.png", dpi=80)

    folder.mkdir(parents=True, exist_ok=True)
    titles = [f"{name}, {{}}" for name in runs]
    for done, ax in zip(runs.values(), panels("sizes", titles, (4.4, 3)), strict=True):
        plot_sizes(done.reasons, ax=ax)
    for done, ax in zip(runs.values(), panels("retraining", [*runs], (4.4, 4.1)), strict=True):
        plot_retraining(done.retraining, ax=ax)
    if "mnist" in runs:
        for reason, ax in zip(
            runs["mnist"].reasons[:3], panels("pixels", ["{}"] * 3, (3.8, 4.2)), strict=True
        ):
            plot_pixels(reason, ax=ax)
    if medical := [name for name in ("heart", "breast") if name in runs]:
        titles = [f"{name}: {{}}" for name in medical]
        for name, ax in zip(medical, panels("m-shapley", titles, (6.6, 4)), strict=True):
            done = runs[name]
            plot_importance(
                done.explainer.importance(done.reasons, target=0, method="m-shapley"), ax=ax
            )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=PLANS, default=list(PLANS))
    arguments.add_argument("--out", type=Path, help="a folder for the pictures")
    options, runs = arguments.parse_args(), {}
    header = ["Set", "Mean s", "Mode", "Mean features", "Used", "Proved minimal"]
    report([*header, "Paper: s / mode / mean"], table_1(options.data, options.sets, runs))
    print()
    methods = next(iter(runs.values())).retraining.methods
    report(["Set", "Removed", "Shuffles", "None removed", *methods], figure_6(runs))
    if options.out:
        draw(runs, options.out)
    print(f"\n{time.process_time() / 60:.1f} minutes of CPU")
