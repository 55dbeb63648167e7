"""The project's speed targets, each with what was measured."""

from collections.abc import Iterator, Sequence
from statistics import fmean, geometric_mean, median

import numpy as np

from peers.cases import CASES, LARGE_BOOSTERS, LARGE_FOREST, Case
from peers.comparisons import Comparison, by_case
from peers.records import Results, Row
from peers.tables import figure, table
from peers.tools import OURS

Verdict = tuple[str, bool] | None  # the figure and whether it meets the target; None if not run

_FORESTS = [case for case in CASES if case.model != "xgboost"]
_BOOSTERS = [case for case in CASES if case.model == "xgboost"]
_CREDIT = [case for case in CASES if case.data_set == "credit"]
_CREDIT_6, _MNIST_6 = [Case("credit", "depth6")], [Case("mnist", "depth6")]


class Against:
    """whycert and one peer, on those of some cases where both ran."""

    def __init__(self, results: Results, peer: str, cases: Sequence[Case] = ()) -> None:
        self.by_case = by_case(results, peer, cases)
        self.pooled = Comparison([pair for own in self.by_case.values() for pair in own.pairs])

    def times_as_fast(self, least: float) -> Verdict:
        """The geometric mean over all the cases, after that over those with no time-out."""
        if not self.by_case:
            return None
        mean = geometric_mean(own.speed_up for own in self.by_case.values())
        text = f"{'over ' * self.pooled.is_bound}{figure(mean)} times"
        whole = [own.speed_up for own in self.by_case.values() if not own.has_time_out]
        if 0 < len(whole) < len(self.by_case):
            text = f"{figure(geometric_mean(whole))} times without time-outs, {text} with them"
        return text, mean >= least

    def in_every_case(self, least: float) -> Verdict:
        """The lowest speed-up of any case."""
        if not self.by_case:
            return None
        case, worst = min(self.by_case.items(), key=lambda item: item[1].speed_up)
        reached = sum(own.speed_up >= least for own in self.by_case.values())
        text = f"{reached} of {len(self.by_case)} cases; least {figure(worst.speed_up)} ({case})"
        return text, worst.speed_up >= least

    def on_tables(self, least: float) -> Verdict:
        """The geometric mean over the cases with no time-out."""
        whole = (own for own in self.by_case.values() if not own.has_time_out)
        if not (ratios := [own.table_speed_up for own in whole if own.table_speed_up]):
            return None
        mean = geometric_mean(ratios)
        return f"{figure(mean)} times on {len(ratios)} cases", mean >= least

    def times_the_coverage(self, least: float) -> Verdict:
        """The geometric mean over cases of the rows that our rules cover, over theirs."""
        totals = [np.sum(own.sizes, axis=0) for own in self.by_case.values() if own.sizes]
        if not (ratios := [ours / theirs for ours, theirs in totals if ours and theirs]):
            return None
        mean = geometric_mean(ratios)
        return f"{figure(mean)} times; least {figure(min(ratios))}", mean >= least

    def never_slower(self) -> Verdict:
        """Row by row."""
        if not (ratios := self.pooled.ratios):
            return None
        slower = sum(ratio < 1 for ratio in ratios)
        text = f"slower on {slower} of {len(ratios)} rows; least ratio {figure(min(ratios))}"
        return text, not slower

    def no_longer(self) -> Verdict:
        """The mean size in every case."""
        means = {
            case: [fmean(side) for side in zip(*own.sizes, strict=True)]
            for case, own in self.by_case.items()
            if own.sizes
        }
        if not means:
            return None
        ours, theirs = (fmean(side) for side in zip(*means.values(), strict=True))
        worse = self.pooled.worse
        text = (
            f"{figure(ours)} against {figure(theirs)}; longer on {sum(worse)} of {len(worse)} rows"
        )
        longer = [
            f"{case}: {figure(a)} against {figure(b)}" for case, (a, b) in means.items() if a > b
        ]
        return "; ".join([text, *longer] if len(means) > 1 else [text]), not longer

    def never_farther(self) -> Verdict:
        """Row by row."""
        if not (worse := self.pooled.worse):
            return None
        where = [str(case) for case, own in self.by_case.items() if any(own.worse)]
        text = f"farther on {sum(worse)} of {len(worse)} rows"
        return text + (f" ({'; '.join(where)})" if where else ""), not any(worse)


class Alone:
    """The rows of whycert's tools on some cases, or on all."""

    def __init__(self, results: Results, tools: Sequence[str], cases: Sequence[Case] = ()) -> None:
        self.runs = [
            run for run in results.runs if run.tool in tools and (run.case in cases or not cases)
        ]
        self.rows: list[Row] = [row for run in self.runs for row in run.rows]

    def proved(self, least: float) -> Verdict:
        """The share of rows with a proof."""
        return self._share([row.proved and row.is_valid for row in self.rows], least)

    def valid(self) -> Verdict:
        """Every row must have an answer that stands, and no case may be refused."""
        if refused := [str(run.case) for run in self.runs if run.refusal]:
            return f"failed on {'; '.join(refused)}", False
        return self._share([row.is_valid for row in self.rows], 1)

    def mean_size(self, most: float) -> Verdict:
        """Over the answers."""
        sizes = [row.size for row in self.rows if row.size is not None]
        return (figure(fmean(sizes)), fmean(sizes) <= most) if sizes else None

    def seconds(self, most: float, percentile: int = 50) -> Verdict:
        """Over the rows."""
        if not self.rows:
            return None
        seconds = float(np.percentile([row.seconds for row in self.rows], percentile))
        return f"{figure(seconds)} s", seconds <= most

    def precision(self, least: float) -> Verdict:
        """Of the rows that short rules cover, the share with their label, in the worst case."""
        shares = [run.precision for run in self.runs if run.precision is not None]
        return (f"{min(shares):.1%} at the least", min(shares) >= least) if shares else None

    def confirmed(self, least: float, seconds: float) -> Verdict:
        """The share of the proved rows that the checker confirmed in time."""
        checks = [row.check for row in self.rows if row.proved]
        passes = [bool(c and c.status == "confirmed" and c.seconds <= seconds) for c in checks]
        return self._share(passes, least)

    def none_refuted(self) -> Verdict:
        """By the checker."""
        statuses = [row.check.status for row in self.rows if row.check]
        counts = (f"{statuses.count(s):,} {s}" for s in ("confirmed", "not settled", "refuted"))
        return (", ".join(counts), "refuted" not in statuses) if statuses else None

    def checked_quickly(self) -> Verdict:
        """The cases whose median check takes at most 0.2 s, or ten times the median search."""
        passes = []
        for run in self.runs:
            if times := [(row.seconds, row.check.seconds) for row in run.rows if row.check]:
                finding, checking = map(median, zip(*times, strict=True))
                passes.append(checking <= max(0.2, 10 * finding))
        return self._share(passes, 1)

    def slowest(self, most: float) -> Verdict:
        """The slowest row, and where it is."""
        if not self.rows:
            return None
        row, run = max(
            ((r, run) for run in self.runs for r in run.rows), key=lambda p: p[0].seconds
        )
        text = f"{'over ' * row.timed_out}{figure(row.seconds)} s ({run.tool}: {run.case})"
        return text, row.seconds <= most and not row.timed_out

    @staticmethod
    def _share(passes: Sequence[bool], least: float) -> Verdict:
        return (f"{sum(passes):,} of {len(passes):,}", fmean(passes) >= least) if passes else None


def verdicts(results: Results) -> Iterator[tuple[str, str, Verdict]]:
    """Each target's work, its wording and its verdict."""
    work, peer = "Reasons for forests, against PyXAI", Against(results, "pyxai", _FORESTS)
    yield work, "100 times as fast", peer.times_as_fast(100)
    yield work, "never slower", peer.never_slower()
    yield work, "no longer on average, in any case", peer.no_longer()

    yield (
        "Tables of reasons, against PyXAI",
        "100 times as fast",
        Against(results, "pyxai").on_tables(100),
    )

    work, peer = "Reasons, against the Z3 encoding", Against(results, "z3", CASES)
    yield work, "1,000 times as fast", peer.times_as_fast(1000)

    work, peer = "Reasons for XGBoost, against PyXAI", Against(results, "pyxai", _BOOSTERS)
    yield work, "10 times as fast", peer.times_as_fast(10)
    work = "Reasons for XGBoost"
    yield work, "all proved minimal", Alone(results, ["reason"], _BOOSTERS).proved(1)

    work, ours = "Reasons for credit, depth 6", Alone(results, ["reason"], _CREDIT_6)
    yield work, "at most 6 features on average", ours.mean_size(6)
    yield work, "80% proved minimal", ours.proved(0.8)
    yield work, "median within 2 s", ours.seconds(2)

    work, peer = "Reasons for MNIST, depth 6, against PyXAI", Against(results, "pyxai", _MNIST_6)
    yield work, "10 times as fast", peer.times_as_fast(10)
    yield work, "no more pixels", peer.no_longer()

    for case in (Case("mnist", "grown"), LARGE_FOREST):
        work, ours = f"Reasons for {case}", Alone(results, ["reason"], [case])
        yield work, "90% proved minimal", ours.proved(0.9)
        yield work, "median within 2 s", ours.seconds(2)

    work, peer = "Counterfactuals, against treecf exact", Against(results, "treecf-exact", CASES)
    yield work, "100 times as fast", peer.times_as_fast(100)
    yield work, "never farther", peer.never_farther()
    yield (
        "Tables of counterfactuals, against treecf exact",
        "100 times as fast",
        peer.on_tables(100),
    )

    work, peer = "Counterfactuals for credit", Against(results, "treecf-genetic", _CREDIT)
    yield work, "always a valid row", Alone(results, ["counterfactual"], _CREDIT).valid()
    yield work, "never farther than treecf genetic", peer.never_farther()
    ours = Alone(results, ["counterfactual"], _CREDIT_6)
    yield work, "80% proved nearest at depth 6", ours.proved(0.8)
    yield work, "median within 2 s at depth 6", ours.seconds(2)

    for name in ("counterfactuals", "widened rules"):
        work = f"{name.capitalize()} for boosters of 1,000 trees"
        ours = Alone(results, [OURS[name]], LARGE_BOOSTERS)
        yield work, "95% proved", ours.proved(0.95)
        yield work, "median within 0.1 s", ours.seconds(0.1)
        yield work, "95th percentile within 1 s", ours.seconds(1, 95)

    work, peer = "Radii, against Veritas", Against(results, "veritas")
    yield work, "10 times as fast in every case", peer.in_every_case(10)
    yield work, "never farther", peer.never_farther()

    work, peer = "Short rules, against Anchors", Against(results, "anchors")
    yield work, "50 times as fast", peer.times_as_fast(50)
    yield work, "2.5 times the coverage", peer.times_the_coverage(2.5)
    yield work, "right on 93% in every case", Alone(results, ["short-rule"]).precision(0.93)

    for name, least in (("reasons", 0.99), ("counterfactuals", 0.95)):
        work, ours = f"`verify` on proved {name}", Alone(results, [OURS[name]])
        yield work, f"{least:.0%} confirmed within 10 s", ours.confirmed(least, 10)
        yield work, "each case's median within 0.2 s or 10 times the search", ours.checked_quickly()

    work, ours = "Any row of any case", Alone(results, list(OURS.values()))
    yield work, "no proof refuted by the checker", ours.none_refuted()
    yield work, "back within 10 s", ours.slowest(10)
    yield work, "with an answer that the model confirms", ours.valid()


def targets(results: Results) -> str:
    """A line for each target that the results bear on."""
    lines = (
        [work, target, verdict[0], "met" if verdict[1] else "missed"]
        for work, target, verdict in verdicts(results)
        if verdict is not None
    )
    return table(["Work", "Target", "Measured", "Verdict"], lines)
