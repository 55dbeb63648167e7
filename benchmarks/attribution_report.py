"""The tables and the picture of attribution.py, from its raw results."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from common import report

from whycert import DetectionRates
from whycert.evaluation.trials import Comparison, Means
from whycert.report.comparison_plots import plot_faithfulness

Results = dict[str, dict[str, Any]]

FIGURES = "Flips at 10%", "Flips at 20%", "Precision", "Recall"
PANELS = {"clean": "Clean", "backdoor": "Backdoor triggers", "synonyms": "Synonyms"}


def figures(means: Means) -> list[str]:
    """The four figures of one method."""
    shares = *means.faithfulness, means.precision, means.recall
    return ["-" if share is None else f"{share:.3f}" for share in shares]


def named(results: Results, part: str) -> Results:
    """One part's results."""
    return {name: found for name, found in results.items() if name.startswith(part)}


def pooled(results: Results, part: str) -> Comparison | None:
    """One part's trials under every cap, over all its sets."""
    found = [
        Comparison.from_dict(each["deep"])
        for each in named(results, part).values()
        if "deep" in each
    ]
    if not found:
        return None
    trials = tuple(trial for each in found for trial in each.trials)
    return replace(found[0], trials=trials, n_inputs=sum(each.n_inputs for each in found))


def methods(comparisons: dict[str, Comparison | None]) -> Iterator[list[Any]]:
    """A row for each case, method and cap."""
    for name, comparison in comparisons.items():
        for each in comparison.means if comparison else ():
            cost = each.cap or "-", f"{each.queries:,.0f}"
            yield [name, each.inputs, each.method, *cost, *figures(each)]


def sweeps(results: Results) -> Iterator[list[Any]]:
    """A row for each setting, with and without normalisation."""
    for name, found in named(results, "sweeps").items():
        for run in found["runs"]:
            change = ", ".join(f"{option}={value}" for option, value in run["change"].items())
            both = map(figures, Comparison.from_dict(run["comparison"]).means)
            yield [name, change, *map(" / ".join, zip(*both, strict=True))]


def certificates(results: Results, limits: list[tuple[int, int]]) -> Iterator[list[Any]]:
    """A row for each certificate: the exposed inputs' rate, and their number, at each limit."""
    for name, found in named(results, "certified").items():
        for run in found["runs"]:
            rates = DetectionRates.from_dict(run["rates"])
            tallies = [rates.at(edits=edits, top=top) for edits, top in limits]
            cells = ["-" if t.rate is None else f"{t.rate:.2f} ({t.exposed})" for t in tallies]
            method = f"beta={run['beta']}" if run["beta"] else "exact-votes"
            yield [name, run["n_samples"], run["drop_rate"], method, *cells, rates.at().loose]


def decisions(results: Results) -> Iterator[list[Any]]:
    """What the guard did with the prompts of each kind."""
    for found in named(results, "guard").values():
        for expected in dict.fromkeys(each["expected"] for each in found["decisions"]):
            group = [each for each in found["decisions"] if each["expected"] == expected]
            counts = (sum(each[key] for each in group) for key in ("blocked", "topic_first"))
            yield [expected or "-", len(group), *counts]


def draw(results: Results, picture: Path) -> None:
    """Faithfulness against queries, with a panel for each scenario."""
    found = {title: each for part, title in PANELS.items() if (each := pooled(results, part))}
    if not found:
        raise SystemExit("The picture needs a text scenario, with --deep above 0.")
    size = 4.2 * len(found), 4.2
    figure, axes = plt.subplots(
        1, len(found), figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    for ax, (title, comparison) in zip(axes[0], found.items(), strict=True):
        plot_faithfulness(comparison, ax=ax).get_legend().remove()
        ax.set_title(f"{title}, {comparison.n_inputs} texts")
        ax.label_outer()
    legend = axes[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(picture, dpi=100)


def show(results: Results, picture: Path | None) -> None:
    """Print every table that has a row."""
    cases = {name: found for name, found in results.items() if "wide" in found}
    wide = {name: Comparison.from_dict(found["wide"]) for name, found in cases.items()}
    deep = {part: pooled(results, part) for part in (*PANELS, "images", "guard")}
    header = "Case", "Inputs", "Method", "Cap", "Queries", *FIGURES
    limits = [(1, 5), (2, 5), (3, 5), (3, 3), (3, 10)]
    attacks = (
        [name, f"{found['accuracy']:.3f}", found["tried"], wide[name].n_inputs]
        for name, found in cases.items()
    )
    tables = {
        "Cases": (["Case", "Clean accuracy", "Tried", "Kept"], attacks),
        "Under an equal cap": (header, methods(wide)),
        "Under every cap": (header, methods(deep)),
        "The guard": (["Expected", "Prompts", "Blocked", "Topic first"], decisions(results)),
        "Normalised / not": (["Case", "Setting", *FIGURES], sweeps(results)),
        "Certified detection rate (exposed inputs)": (
            ["Case", "N", "Drop rate", "Method", *(f"T={t}, e={e}" for t, e in limits), "Loose"],
            certificates(results, limits),
        ),
    }
    for title, (columns, lines) in tables.items():
        if rows := list(lines):
            print(f"\n## {title}\n")
            report(columns, rows)
    print(f"\nMeasuring took {sum(found['seconds'] for found in results.values()):,} s of CPU.")
    if picture:
        draw(results, picture)
