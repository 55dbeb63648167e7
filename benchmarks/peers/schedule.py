"""Which runs to make, in what order, and how to fit them into the time."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from peers.cases import LARGE, SHARED, Case
from peers.measuring import Job, Limits, measure
from peers.processes import Worker
from peers.records import Run
from peers.tools import OURS, TOOLS

FEW_ROWS, MANY_ROWS = 1_000, 10_000
_MANY_ROWS_CASE = Case("bank_loan", "depth6")

# The tools in running order, with the shares of time that each run may take. Time left unspent goes
# to later runs, so quick tools come first, and the closest rivals last.
_SHARES = dict.fromkeys(OURS.values(), math.inf)
_SHARES |= {"shap": 3, "anchors": 3, "treecf-genetic": 2, "dice": 1.5}
_SHARES |= dict.fromkeys(("z3", "pyxai-plain", "veritas", "treecf-exact", "pyxai"), 1)
_LEAST_RUN = 5.0  # typical seconds for a peer's start-up and the row that passes its allowance


def planned(
    sets: Sequence[str], models: Sequence[str], tools: Sequence[str], large: bool
) -> list[Run]:
    """The empty runs, whycert's first."""
    runs = []
    for tool in sorted(set(tools), key=list(_SHARES).index):
        work = TOOLS[tool].work
        if large and tool == OURS[work]:
            runs += [Run(case, tool) for case in LARGE.get(work, [])]
        if large and tool in ("reason", "counterfactual"):
            runs += [Run(_MANY_ROWS_CASE, tool, count) for count in (FEW_ROWS, MANY_ROWS)]
        # More time for grown forests buys only time-outs, so they go first.
        shared = sorted(SHARED.get(work, []), key=lambda case: case.model != "grown")
        runs += [Run(case, tool) for case in shared]
    return [run for run in runs if run.case.data_set in sets and run.case.model in models]


def allowance(tool: str, seconds_left: float, workers: int, runs_left: int) -> float:
    """The seconds that the next run may spend on rows, out of an even share of the time left."""
    if math.isinf(_SHARES[tool]):
        return math.inf
    return max(0.0, seconds_left * min(_SHARES[tool] * workers / runs_left, 1) - _LEAST_RUN)


def run_all(
    jobs: Sequence[Job], limits: Limits, workers: int, seconds: float, keep: Callable[[Run], None]
) -> None:
    """Make the runs. whycert gets all its rows; the peers then share about so many seconds."""
    end = math.inf

    def work(at: int) -> Run:
        nonlocal end
        if jobs[at].run.tool not in OURS.values():
            end = min(end, time.monotonic() + seconds)
        share = allowance(jobs[at].run.tool, end - time.monotonic(), workers, len(jobs) - at)
        return measure(jobs[at], limits, share)

    with ThreadPoolExecutor(workers) as pool:
        try:
            pending = [pool.submit(work, at) for at in range(len(jobs))]
            for count, done in enumerate(as_completed(pending), 1):
                keep(done.result())
                print(f"{count}/{len(jobs)} {_progress(done.result())}", file=sys.stderr)
        except BaseException:
            Worker.interrupt_all()
            pool.shutdown(cancel_futures=True)
            raise


def _progress(run: Run) -> str:
    outcome = run.refusal or f"{run.drawn_rows or len(run.rows):,} rows"
    return f"{run.tool} on {run.case} ({run.spent:.0f} s): {outcome}"
