"""Which runs to make, in what order, and how to fit them into the time."""

import itertools
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from peers.cases import MANY_TREES, Case
from peers.measuring import Job, Limits, measure
from peers.processes import Worker
from peers.records import Run
from peers.tools import OURS

GROWTH_SET, GROWTH_MODELS = "bank_loan", ("depth6", "xgboost")
GROWTH_PEERS = ("pyxai", "treecf-exact")
FEW_ROWS, MANY_ROWS = 1_000, 10_000

# Time that a run leaves unspent goes to later ones, so the closest rivals come last.
ORDER = (*OURS.values(), "z3", "dice", "treecf-genetic", "treecf-exact", "pyxai")
_LEAST_RUN = 8.0  # typical seconds for a peer's start-up and the row that passes its allowance


def planned(
    sets: Sequence[str], models: Sequence[str], tools: Sequence[str], growth: bool
) -> list[Run]:
    """The empty runs, whycert's first."""
    runs = []
    for tool in sorted(set(tools), key=ORDER.index):
        if growth and tool in (*OURS.values(), *GROWTH_PEERS) and GROWTH_SET in sets:
            for model in (model for model in GROWTH_MODELS if model in models):
                runs.append(Run(Case(GROWTH_SET, model, MANY_TREES), tool))
                if tool in OURS.values() and model == GROWTH_MODELS[0]:
                    runs += [Run(Case(GROWTH_SET, model), tool, n) for n in (FEW_ROWS, MANY_ROWS)]
        runs += [Run(Case(*names), tool) for names in itertools.product(sets, models)]
    return runs


def fair_share(seconds_left: float, workers: int, runs_left: int) -> float:
    """The allowance of the next run: an even share of the time left, less what it will overrun."""
    return max(0.0, seconds_left * min(workers / runs_left, 1) - _LEAST_RUN)


def run_all(
    jobs: Sequence[Job], limits: Limits, workers: int, seconds: float, keep: Callable[[Run], None]
) -> None:
    """Make the runs in about so many seconds. whycert gets all its rows; peers share the rest."""
    end, runs_left, lock = (
        time.monotonic() + seconds,
        itertools.count(len(jobs), -1),
        threading.Lock(),
    )

    def work(job: Job) -> Run:
        with lock:
            share = fair_share(end - time.monotonic(), workers, next(runs_left))
        return measure(job, limits, float("inf") if job.run.tool in OURS.values() else share)

    with ThreadPoolExecutor(workers) as pool:
        try:
            for count, done in enumerate(as_completed([pool.submit(work, j) for j in jobs]), 1):
                keep(done.result())
                print(f"{count}/{len(jobs)} {_progress(done.result())}", file=sys.stderr)
        except BaseException:
            Worker.interrupt_all()
            pool.shutdown(cancel_futures=True)
            raise


def _progress(run: Run) -> str:
    outcome = run.refusal or f"{run.drawn_rows or len(run.rows):,} rows"
    return f"{run.tool} on {run.case} ({run.spent:.0f} s): {outcome}"
