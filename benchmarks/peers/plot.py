"""The results as one picture."""

from pathlib import Path
from statistics import median

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from peers.cases import CASES, Case
from peers.records import Results
from peers.tables import runs_of
from peers.tools import OURS, TOOLS, peers_for

_WORKS = ("reasons", "counterfactuals", "radii")
_STYLES = (("#0072b2", "o"), ("#d55e00", "s"), ("#009e73", "D"), ("#cc79a7", "^"))
_TICKS = {1e-4: "0.1 ms", 1e-3: "1 ms", 1e-2: "10 ms", 0.1: "0.1 s", 1: "1 s", 10: "10 s"}
_NUDGE = 0.13  # between the tools of one case, so that equal times do not hide each other


def draw(results: Results, path: Path) -> None:
    """A dot for each tool's median time on each case, in a panel for each kind of work."""
    cases = [case for case in CASES if any(run.case == case for run in results.runs)]
    picture = Figure(figsize=(14, 1.7 + 0.27 * len(cases)), layout="constrained")
    panels = picture.subplots(1, len(_WORKS), sharex=True, sharey=True)
    for panel, work in zip(panels, _WORKS, strict=True):
        _draw_panel(panel, results, work, cases)
    panels[0].set_yticks(range(len(cases)), [str(case) for case in cases])
    panels[0].set_ylim(len(cases) - 0.5, -0.5)
    picture.supxlabel(
        f"Median CPU time for a row. Hollow: some rows reached the limit of {results.limit:g} s, "
        "and count as that. No dot: the tool could not run.",
        fontsize="medium",
    )
    picture.savefig(path, dpi=110)


def _draw_panel(panel: Axes, results: Results, work: str, cases: list[Case]) -> None:
    tools = [OURS[work], *peers_for(work)]
    panel.set_xscale("log")
    for run in runs_of(results, work):
        if run.case in cases:
            place = tools.index(run.tool)
            colour, marker = _STYLES[place]
            height = cases.index(run.case) + _NUDGE * (place - (len(tools) - 1) / 2)
            fill = "white" if any(row.timed_out for row in run.rows) else colour
            panel.plot(median(run.times), height, marker, color=colour, markerfacecolor=fill)
    for at, case in enumerate(cases):
        if at and case.data_set != cases[at - 1].data_set:
            panel.axhline(at - 0.5, color="0.6", linewidth=0.6)
    panel.axvline(results.limit, color="0.4", linestyle=":", linewidth=1, zorder=1)
    least = min((median(run.times) for run in results.runs if run.times), default=1e-3)
    panel.set_xticks(list(_TICKS), list(_TICKS.values()))
    panel.set_xlim(least / 2, results.limit * 2)
    panel.xaxis.set_minor_locator(NullLocator())
    panel.grid(color="0.92")
    panel.set_title(work.capitalize(), pad=26)
    keys = [
        Line2D([], [], color=colour, marker=marker, linestyle="", label=TOOLS[tool].title)
        for tool, (colour, marker) in zip(tools, _STYLES, strict=False)
    ]
    panel.legend(
        handles=keys,
        loc="lower center",
        bbox_to_anchor=(0.5, 0.99),
        ncols=len(keys),
        frameon=False,
        handletextpad=0,
        columnspacing=0.4,
        fontsize="small",
    )
