"""The project's speed targets, each with what was measured."""

from collections.abc import Iterator, Sequence
from statistics import fmean, geometric_mean, median

from peers.cases import Case
from peers.comparisons import Comparison
from peers.records import Results, Row
from peers.tables import CASES, figure, table
from peers.tools import OURS, TOOLS

Verdict = tuple[str, bool] | None  # the figure and whether it meets the target; None if not run

_FORESTS = [case for case in CASES if case.model != "xgboost"]
_BOOSTERS = [case for case in CASES if case.model == "xgboost"]
_CREDIT = [case for case in CASES if case.data_set == "credit"]
_CREDIT_6, _MNIST_6 = [Case("credit", "depth6")], [Case("mnist", "depth6")]


class Against:
    """whycert and one peer, on those of some cases where both ran."""

    def __init__(self, results: Results, peer: str, cases: Sequence[Case]) -> None:
        self.by_case: dict[Case, Comparison] = {}
        for case in cases:
            ours, theirs = results.find(case, OURS[TOOLS[peer].work]), results.find(case, peer)
            if ours and theirs and (compared := Comparison.of(ours, theirs)).pairs:
                self.by_case[case] = compared
        self.pooled = Comparison([pair for own in self.by_case.values() for pair in own.pairs])

    def times_as_fast(self, least: float) -> Verdict:
        """The geometric mean over cases of each case's speed-up."""
        if not self.by_case:
            return None
        ratios = {case: own.speed_up for case, own in self.by_case.items()}
        mean, worst = geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
        text = f"{'over ' * self.pooled.is_bound}{figure(mean)} times"
        if len(ratios) > 1:
            lowest = "over " * self.by_case[worst].is_bound + figure(ratios[worst])
            text += f" on {len(ratios)} cases; least {lowest} ({worst})"
        return text, mean >= least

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
    """The rows of whycert's tools on some cases."""

    def __init__(self, results: Results, tools: Sequence[str], cases: Sequence[Case]) -> None:
        self.runs = [run for case in cases for tool in tools if (run := results.find(case, tool))]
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

    def median_seconds(self, most: float) -> Verdict:
        """Over the rows."""
        if not self.rows:
            return None
        seconds = median(row.seconds for row in self.rows)
        return f"{figure(seconds)} s", seconds <= most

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
        return (f"{sum(passes)} of {len(passes)}", fmean(passes) >= least) if passes else None


def verdicts(results: Results) -> Iterator[tuple[str, str, Verdict]]:
    """Each target's work, its wording and its verdict."""
    work, peer = "Reasons for forests, against PyXAI", Against(results, "pyxai", _FORESTS)
    yield work, "100 times as fast", peer.times_as_fast(100)
    yield work, "never slower", peer.never_slower()
    yield work, "no longer on average, in any case", peer.no_longer()

    work, peer = "Reasons, against the Z3 encoding", Against(results, "z3", CASES)
    yield work, "1,000 times as fast", peer.times_as_fast(1000)

    work, peer = "Reasons for XGBoost, against PyXAI", Against(results, "pyxai", _BOOSTERS)
    yield work, "10 times as fast", peer.times_as_fast(10)
    yield work, "all proved minimal", Alone(results, ["reason"], _BOOSTERS).proved(1)

    work, ours = "Reasons for credit, depth 6", Alone(results, ["reason"], _CREDIT_6)
    yield work, "at most 6 features on average", ours.mean_size(6)
    yield work, "80% proved minimal", ours.proved(0.8)
    yield work, "median within 2 s", ours.median_seconds(2)

    work, peer = "Reasons for MNIST, depth 6, against PyXAI", Against(results, "pyxai", _MNIST_6)
    yield work, "10 times as fast", peer.times_as_fast(10)
    yield work, "no more pixels", peer.no_longer()

    work, peer = "Counterfactuals, against treecf exact", Against(results, "treecf-exact", CASES)
    yield work, "100 times as fast", peer.times_as_fast(100)
    yield work, "never farther", peer.never_farther()

    work, peer = "Counterfactuals for credit", Against(results, "treecf-genetic", _CREDIT)
    yield work, "always a valid row", Alone(results, ["counterfactual"], _CREDIT).valid()
    yield work, "never farther than treecf genetic", peer.never_farther()
    ours = Alone(results, ["counterfactual"], _CREDIT_6)
    yield work, "80% proved nearest at depth 6", ours.proved(0.8)
    yield work, "median within 2 s at depth 6", ours.median_seconds(2)

    work, ours = "Any row of any case", Alone(results, list(OURS.values()), CASES)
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
