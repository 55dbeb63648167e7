"""The results as Markdown tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from statistics import fmean, geometric_mean, median

import numpy as np

from peers.cases import CASES, GROWTH, LARGE, MANY_TREES, SHARED, TREES, Case
from peers.comparisons import Comparison, by_case
from peers.records import Results, Run
from peers.schedule import FEW_ROWS, MANY_ROWS
from peers.tools import OURS, TOOLS, peers_for

_SIZES = dict.fromkeys(("reasons", "widened rules"), "Mean features")
_SIZES |= dict.fromkeys(("counterfactuals", "radii"), "Mean distance")
_SIZES |= {"factors": "Mean total size", "short rules": "Mean rows covered"}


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


def runs_of(results: Results, work: str) -> Iterator[Run]:
    """The runs of single rows that have times, by case and then by tool."""
    cases, tools = SHARED.get(work, []) + LARGE.get(work, []), [OURS[work], *peers_for(work)]
    found = (results.find(case, tool) for case in cases for tool in tools)
    return (run for run in found if run and run.times)


def summary(results: Results) -> str:
    """A line for each peer: how many times as long it takes as whycert."""
    header = ["Work", "Peer", "Cases with no time-out", "One row", "Least", "A table", "Least"]
    lines = []
    for peer in chain.from_iterable(map(peers_for, SHARED)):
        work = TOOLS[peer].work
        if not (compared := by_case(results, peer)):
            continue
        whole = [own for own in compared.values() if not own.has_time_out]
        line = [work.capitalize(), TOOLS[peer].title, f"{len(whole)} of {len(compared)}"]
        line += _mean_and_least([own.speed_up for own in whole])
        line += _mean_and_least([own.table_speed_up for own in whole if own.table_speed_up])
        over = "over " * Comparison([p for own in compared.values() for p in own.pairs]).is_bound
        line += [over + figure(geometric_mean(own.speed_up for own in compared.values()))]
        cold = (results.find(SHARED[work][0], tool) for tool in (peer, OURS[work]))
        lines.append([*line, _quotient(*(run and run.cold_seconds for run in cold))])
    return table([*header, "One row, time-outs included", "A new process"], lines)


def large_models(results: Results) -> str:
    """A line for each work on each model of 1,000 trees."""
    lines = []
    for work in LARGE:
        for run in runs_of(results, work):
            if run.case.trees == MANY_TREES:
                times = map(_milliseconds, np.percentile(run.times, [50, 95]).tolist())
                case = Case(run.case.data_set, run.case.model)
                lines.append([work.capitalize(), str(case), *times, _proved(run)])
    return table(["Work", "Case", "Median ms", "95th percentile ms", "Proved"], lines)


def overview(results: Results, work: str) -> str:
    """A line a case: whycert's figures, and how many times as long each peer takes."""
    peers = peers_for(work)
    header = ["Case", "whycert median ms", "In a table, ms", "`predict` ms"]
    header += [f"{TOOLS[peer].title} / whycert" for peer in peers]
    lines = []
    for run in runs_of(results, work):
        if run.tool == OURS[work] and run.case in SHARED[work]:
            seconds = (median(run.times), run.batch_seconds, run.predict_seconds)
            ratios = (_ratio(run, results.find(run.case, peer)) for peer in peers)
            lines.append([str(run.case), *map(_milliseconds, seconds), *ratios])
    return table(header, lines)


def verification(results: Results) -> str:
    """A line for each case: what the checker made of whycert's proved answers."""
    header = ["Work", "Case", "Checked", "Confirmed", "Refuted", "Search ms", "`verify` ms"]
    lines = []
    for work in OURS:
        for run in runs_of(results, work):
            if checked := [row for row in run.rows if row.check]:
                checks = [row.check for row in checked if row.check]
                statuses, sizes = [own.status for own in checks], [own.size / 1e3 for own in checks]
                counts = len(checks), statuses.count("confirmed"), statuses.count("refuted")
                times = (median(own.seconds for own in timed) for timed in (checked, checks))
                line = [work.capitalize(), str(run.case), *map(str, counts)]
                lines.append(
                    [*line, *map(_milliseconds, times), *map(figure, (median(sizes), max(sizes)))]
                )
    return table([*header, "Median proof, kB", "Largest, kB"], lines)


def details(results: Results, work: str) -> str:
    """A line for each tool on each case."""
    header = ["Case", "Tool", "Rows", "Time-outs", "Median ms", "95th percentile ms"]
    header += [_SIZES[work], "whycert's, same rows"]
    qualities = {"factors": {}, "short rules": {"Precision": _precision}}.get(
        work, {"Proved": _proved}
    )
    header += [*qualities, "Refuted", "Set-up s", "Peak MB"]
    lines = []
    for run in runs_of(results, work):
        ours = None if run.tool == OURS[work] else results.find(run.case, OURS[work])
        sizes = Comparison.of(ours, run).sizes if ours else []
        answers = [row for row in run.rows if row.size is not None]
        line = [str(run.case), TOOLS[run.tool].title, str(len(run.rows))]
        line += [str(sum(row.timed_out for row in run.rows))]
        line += map(_milliseconds, np.percentile(run.times, [50, 95]).tolist())
        line += [_mean_size(run), figure(fmean(own for own, _ in sizes) if sizes else None)]
        line += [quality(run) for quality in qualities.values()]
        line += [f"{sum(row.refuted for row in answers)} of {len(answers)}"]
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
    """Median time, set-up and peak memory for ten times the trees."""
    header = ["Case", "Work", f"{TREES} trees, ms", f"{MANY_TREES:,} trees, ms"]
    lines = []
    for case, (work, tool) in product(GROWTH, OURS.items()):
        small, large = results.find(Case(case.data_set, case.model), tool), results.find(case, tool)
        if small and large and small.times and large.times:
            before, after = median(small.times), median(large.times)
            line = [str(small.case), work, *map(_milliseconds, (before, after))]
            line += [_quotient(after, before), _quotient(large.setup_seconds, small.setup_seconds)]
            lines.append([*line, _quotient(large.peak_megabytes, small.peak_megabytes)])
    return table([*header, "Time ratio", "Set-up ratio", "Peak memory ratio"], lines)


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


def _mean_and_least(ratios: Sequence[float]) -> list[str]:
    return [figure(geometric_mean(ratios)), figure(min(ratios))] if ratios else ["", ""]


def _precision(run: Run) -> str:
    return "" if run.precision is None else f"{run.precision:.1%}"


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
