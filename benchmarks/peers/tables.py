"""The results as Markdown tables."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, median

import numpy as np

from peers.cases import MANY_TREES, MODELS, SETS, TREES, Case
from peers.comparisons import Comparison
from peers.records import Results, Run
from peers.schedule import FEW_ROWS, MANY_ROWS
from peers.tools import OURS, TOOLS, Work

CASES = [Case(name, model) for name in SETS for model in MODELS]


def figure(number: float | None) -> str:
    """Three digits, or the whole part if that is longer."""
    if number is None:
        return ""
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """A Markdown table, or nothing if it has no lines."""
    body = [f"| {' | '.join(line)} |" for line in lines]
    head = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    return "\n".join(head + body) if body else ""


def tools_of(work: Work) -> list[str]:
    """The tools for some work, whycert first."""
    return [name for name, tool in TOOLS.items() if tool.work == work]


def runs_of(results: Results, work: Work) -> Iterator[Run]:
    """The runs with 100 trees, by case and then by tool."""
    found = (results.find(case, tool) for case in CASES for tool in tools_of(work))
    return (run for run in found if run is not None)


def overview(results: Results, work: Work) -> str:
    """A line a case: whycert's figures, and how many times as long each peer takes."""
    ours, *peers = tools_of(work)
    header = ["Case", "whycert median ms", "Batch ms", "`predict` ms", _size_title(work), "Proved"]
    header += [f"{TOOLS[peer].title} / whycert" for peer in peers]
    lines = []
    for run in runs_of(results, work):
        if run.tool == ours and run.times:
            seconds = (median(run.times), run.batch_seconds, run.predict_seconds)
            line = [str(run.case), *map(_milliseconds, seconds), _mean_size(run), _proved(run)]
            lines.append(line + [_ratio(run, results.find(run.case, peer)) for peer in peers])
    return table(header, lines)


def details(results: Results, work: Work) -> str:
    """A line for each tool on each case."""
    header = ["Case", "Tool", "Rows", "Time-outs", "Median ms", "95th percentile ms"]
    header += [
        _size_title(work),
        "whycert's, same rows",
        "Proved",
        "Refuted",
        "Set-up s",
        "Peak MB",
    ]
    lines = []
    for run in runs_of(results, work):
        if not run.times:
            continue
        ours = None if run.tool == OURS[work] else results.find(run.case, OURS[work])
        sizes = Comparison.of(ours, run).sizes if ours else []
        answers = [row for row in run.rows if row.size is not None]
        line = [str(run.case), TOOLS[run.tool].title, str(len(run.rows))]
        line += [str(sum(row.timed_out for row in run.rows))]
        line += map(_milliseconds, np.percentile(run.times, [50, 95]).tolist())
        line += [_mean_size(run), figure(fmean(own for own, _ in sizes) if sizes else None)]
        line += [_proved(run), f"{sum(row.refuted for row in answers)} of {len(answers)}"]
        lines.append([*line, figure(run.setup_seconds), figure(run.peak_megabytes or None)])
    return table(header, lines)


def refusals(results: Results) -> str:
    """What each tool could not do, in its own words."""
    cases: dict[tuple[str, str], list[str]] = {}
    for run in results.runs:
        for cause in {run.refusal, *(row.error for row in run.rows)}:
            if cause is not None:
                cases.setdefault((TOOLS[run.tool].title, cause), []).append(str(run.case))
    lines = ([tool, "; ".join(own), cause] for (tool, cause), own in sorted(cases.items()))
    return table(["Tool", "Cases", "Cause"], lines)


def growth_in_trees(results: Results) -> str:
    """Median time and peak memory for ten times the trees, on the rows that both runs have."""
    header = ["Case", "Work", "Tool", "Rows", f"{TREES} trees, ms", f"{MANY_TREES:,} trees, ms"]
    header += ["Time ratio", "Set-up ratio", "Peak memory ratio"]
    lines = []
    for case in CASES:
        for name, tool in TOOLS.items():
            small = results.find(case, name)
            large = results.find(Case(case.data_set, case.model, MANY_TREES), name)
            if small is None or large is None or not (pairs := Comparison.of(small, large).pairs):
                continue
            before, after = (median(row.seconds for row in own) for own in zip(*pairs, strict=True))
            over = "over " * any(row.timed_out for _, row in pairs)
            line = [str(case), tool.work, tool.title, str(len(pairs)), _milliseconds(before)]
            line += [over + _milliseconds(after), over + figure(after / before)]
            line += [_quotient(large.setup_seconds, small.setup_seconds)]
            lines.append([*line, _quotient(large.peak_megabytes, small.peak_megabytes)])
    return table(header, lines)


def growth_in_rows(results: Results) -> str:
    """The time and peak memory of one batch call, for ten times the rows."""
    header = ["Case", "Work", f"{FEW_ROWS:,} rows, s", f"{MANY_ROWS:,} rows, s", "Time ratio"]
    header += [f"{FEW_ROWS:,} rows, MB", f"{MANY_ROWS:,} rows, MB", "Peak memory ratio"]
    lines = []
    for case in CASES:
        for work, tool in OURS.items():
            few, many = (results.find(case, tool, count) for count in (FEW_ROWS, MANY_ROWS))
            if few and many and few.batch_seconds and many.batch_seconds:
                times = few.batch_seconds * FEW_ROWS, many.batch_seconds * MANY_ROWS
                line = [str(case), work]
                for before, after in (times, (few.peak_megabytes, many.peak_megabytes)):
                    line += [figure(before), figure(after), _quotient(after, before)]
                lines.append(line)
    return table(header, lines)


def _size_title(work: Work) -> str:
    return "Mean features" if work == "reasons" else "Mean distance"


def _milliseconds(seconds: float | None) -> str:
    return figure(None if seconds is None else 1000 * seconds)


def _quotient(top: float | None, bottom: float | None) -> str:
    return figure(top / bottom if top and bottom else None)


def _mean_size(run: Run) -> str:
    sizes = [row.size for row in run.rows if row.size is not None and row.is_valid]
    return figure(fmean(sizes) if sizes else None)


def _proved(run: Run) -> str:
    return f"{sum(row.proved and row.is_valid for row in run.rows)} of {len(run.rows)}"


def _ratio(ours: Run, theirs: Run | None) -> str:
    if theirs is None:
        return ""
    compared = Comparison.of(ours, theirs)
    if not compared.pairs:
        return "cannot"
    return "over " * compared.is_bound + figure(compared.speed_up)
