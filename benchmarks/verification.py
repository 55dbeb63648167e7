"""`verify` on the side-by-side cases and a booster of 1,000 trees: verdicts, times and proofs."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from common import parser, report
from peers.cases import MANY_TREES, MODELS, SETS, Case, fitted
from peers.problem import Floats, Problem

import whycert
from whycert.checker import files

SECONDS, WORK = 10, 1_500_000_000  # That work takes longer, so only a late result is cut short.
LARGE_SETS = "bank_loan", "credit"  # also get a booster of 1,000 trees


class Timing(NamedTuple):
    """One proved result, and its check. Times are CPU seconds."""

    status: str
    finding: float
    checking: float
    size: int  # of its proof files, in bytes

    @property
    def is_in_time(self) -> bool:
        """Whether it was wholly confirmed within the time."""
        return self.status == "confirmed" and self.checking <= SECONDS


def timings(
    explainer: whycert.TreeExplainer, question: str, rows: Floats, folder: Path
) -> list[Timing]:
    """Ask about each row, and verify the answer if it is proved minimal or nearest."""
    found = []
    for row in rows:
        start = time.process_time()
        result = getattr(explainer, question)(row)
        answered = time.process_time()
        if result.minimal if question == "reason" else result.status in ("optimal", "impossible"):
            verdict = explainer.verify(result.to_dict(), budget=WORK, proofs=folder)
            seconds = answered - start, time.process_time() - answered
            size = sum((folder / name).stat().st_size for name in verdict.proofs)
            found.append(Timing(verdict.status, *seconds, size))
    return found


def line(title: str, question: str, found: list[Timing]) -> list[object]:
    """A line of the table."""
    counts = [len(found), sum(each.is_in_time for each in found)]
    counts += [Counter(each.status for each in found)["refuted"]]
    if not found:
        return [title, question, *counts, *[""] * 5]
    _, finding, checking, sizes = zip(*found, strict=True)
    seconds = (f"{value:.2f}" for value in (median(finding), median(checking), max(checking)))
    return [
        title,
        question,
        *counts,
        *seconds,
        f"{median(sizes) / 1e3:,.0f}",
        f"{max(sizes) / 1e3:,.0f}",
    ]


def lines(
    data: Path, models: Path, cases: list[Case], count: int, folder: Path
) -> Iterator[list[object]]:
    """A line for each case and question, and then one for each question."""
    every: dict[str, list[Timing]] = {"reason": [], "counterfactual": []}
    for case in cases:
        problem = Problem.load(fitted(case, data, models))
        explainer = whycert.TreeExplainer(problem.model, data=problem.train)
        # This loads the kernels, and writes the model's copy.
        explainer.verify(explainer.reason(problem.test[-1], budget=10**6), proofs=folder)
        explainer.counterfactual(problem.test[-1], budget=10**6)
        for question, found in every.items():
            found += (own := timings(explainer, question, problem.test[:count], folder))
            yield line(str(case), question, own)
    for question, found in every.items():
        yield line("All", question, found)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=6, help="test rows for each case")
    arguments.add_argument("--sets", nargs="+", default=SETS)
    arguments.add_argument(
        "--models", type=Path, default=Path("build/peers/models"), help="a cache"
    )
    given = arguments.parse_args()
    chosen = [Case(name, model) for name in given.sets for model in MODELS]
    chosen += [Case(name, "xgboost", MANY_TREES) for name in given.sets if name in LARGE_SETS]
    header = ["Case", "Result", "Proved", f"Confirmed in {SECONDS} s", "Refuted", "Search s"]
    header += ["`verify` s", "Slowest s", "Proof kB", "Largest kB"]
    with tempfile.TemporaryDirectory() as scratch:
        report(header, lines(given.data, given.models, chosen, given.rows, Path(scratch)))
        paths, start = (
            sorted(Path(scratch).glob("proof-*"), key=lambda path: path.stat().st_mtime),
            time.process_time(),
        )
        for path in paths:
            files.check(path)  # It raises if a proof fails.
        print(
            f"\nAll {len(paths)} proof files passed again, in {time.process_time() - start:.0f} s."
        )
