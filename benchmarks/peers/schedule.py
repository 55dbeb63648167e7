"""Which runs to make, in what order, and how to fit them into the time."""

import math
import sys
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

# The tools in running order, with the shares of time that each run may take. Time left unspent goes
# to later runs, so quick tools come first, and the closest rivals last.
_SHARES = dict.fromkeys(OURS.values(), math.inf) | {"treecf-genetic": 3, "dice": 3}
_SHARES |= dict.fromkeys(("z3", "pyxai-plain", "treecf-exact", "pyxai"), 1)
_MODEL_ORDER = ("grown", "xgboost", "depth6")  # More time for grown forests buys only time-outs.
_LEAST_RUN = 8.0  # typical seconds for a peer's start-up and the row that passes its allowance


def planned(
    sets: Sequence[str], models: Sequence[str], tools: Sequence[str], growth: bool
) -> list[Run]:
    """The empty runs, whycert's first."""
    runs = []
    for tool in sorted(set(tools), key=list(_SHARES).index):
        if growth and tool in (*OURS.values(), *GROWTH_PEERS) and GROWTH_SET in sets:
            for model in (model for model in GROWTH_MODELS if model in models):
                runs.append(Run(Case(GROWTH_SET, model, MANY_TREES), tool))
                if tool in OURS.values() and model == GROWTH_MODELS[0]:
                    runs += [Run(Case(GROWTH_SET, model), tool, n) for n in (FEW_ROWS, MANY_ROWS)]
        for model in (model for model in _MODEL_ORDER if model in models):
            runs += [Run(Case(name, model), tool) for name in dict.fromkeys(sets)]
    return runs


def allowance(tool: str, seconds_left: float, workers: int, runs_left: int) -> float:
    """The seconds that the next run may spend on rows, out of an even share of the time left."""
    if math.isinf(_SHARES[tool]):
        return math.inf
    return max(0.0, seconds_left * min(_SHARES[tool] * workers / runs_left, 1) - _LEAST_RUN)


def run_all(
    jobs: Sequence[Job], limits: Limits, workers: int, seconds: float, keep: Callable[[Run], None]
) -> None:
    """Make the runs in about so many seconds. whycert gets all its rows; peers share the rest."""
    end = time.monotonic() + seconds

    def work(at: int) -> Run:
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
