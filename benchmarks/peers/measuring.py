"""Timing one tool on one case, and judging its answers."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from peers.checks import judge_counterfactual, refutes_reason
from peers.problem import Problem
from peers.processes import NoReplyError, OverrunError, Worker
from peers.records import Row, Run
from peers.tools import OURS, Answer

_GRACE = 0.2  # the share of the limit that a tool gets beyond it, to hand in its best answer
_LONG = 300.0  # seconds for whycert to compile its kernels, or to finish a batch
_QUICK = 5.0  # Rows that take this many seconds in all are timed again as a batch.


@dataclass(frozen=True)
class Limits:
    """The rows to explain; and seconds on the clock for each, and for each step of starting."""

    rows: int
    row_seconds: float
    setup_seconds: float


@dataclass(frozen=True)
class Job:
    """A run to fill in, with its problem's file, its interpreter and its log."""

    run: Run
    path: Path
    python: Path
    log: Path


def measure(job: Job, limits: Limits, allowance: float) -> Run:
    """Make a run. Answers are judged afterwards, so that the judge does not disturb the timing."""
    run, start, problem = job.run, time.monotonic(), Problem.load(job.path)
    replies: list[Answer] = []
    try:
        if run.drawn_rows:
            with _started(job, limits) as worker:
                _time_batch(worker, run, run.drawn_rows)
        else:
            labels = problem.model.predict(problem.test[: limits.rows]).tolist()
            _explain_rows(job, limits, allowance, labels, replies)
    except NoReplyError as error:
        run.refusal = str(error)
    run.rows = [judged(reply, problem, at, limits.row_seconds) for at, reply in enumerate(replies)]
    run.spent = time.monotonic() - start
    return run


def judged(reply: Answer, problem: Problem, at: int, limit: float) -> Row:
    """A worker's reply about a test row, with the real model's verdict."""
    row, size, refuted = problem.test[at], None, False
    if (features := reply.get("features")) is not None:
        size, refuted = float(len(features)), refutes_reason(problem, row, features, reply["label"])
    elif (new := reply.get("row")) is not None:
        size, refuted = judge_counterfactual(problem, row, np.array(new))
    timed_out, proved = reply["wall"] >= limit, reply.get("proved", False)
    seconds = limit if timed_out else reply["seconds"]
    return Row(seconds, reply["wall"], timed_out, size, proved, refuted, reply.get("error"))


@contextmanager
def _started(job: Job, limits: Limits) -> Iterator[Worker]:
    """A worker that is set up and warm. Its set-up time and peak memory go into the run."""
    run, within = job.run, limits.setup_seconds
    with Worker(job.python, job.log) as worker:
        run.setup_seconds = worker.ask("set_up", run.tool, str(job.path), within=within)["seconds"]
        worker.ask("warm_up", within=_LONG if run.tool in OURS.values() else within)
        yield worker
        run.peak_megabytes = max(run.peak_megabytes, worker.peak_megabytes())


def _explain_rows(
    job: Job, limits: Limits, allowance: float, labels: list[int], replies: list[Answer]
) -> None:
    """Add a reply for one row after another, until they are done or have spent the allowance.

    The first row is always given. After a kill or an error, the next row gets a new process.
    """
    end, limit = math.inf, limits.row_seconds

    def wants_row() -> bool:
        return not replies or (len(replies) < len(labels) and time.monotonic() < end)

    while wants_row():
        with _started(job, limits) as worker:
            end = min(end, time.monotonic() + allowance)
            while wants_row():
                at, start = len(replies), time.monotonic()
                try:
                    within = limit * (1 + _GRACE)
                    replies.append(worker.ask("explain", at, labels[at], limit, within=within))
                except NoReplyError as error:
                    spent = time.monotonic() - start
                    cause = None if isinstance(error, OverrunError) else str(error)
                    replies.append({"seconds": spent, "wall": spent, "error": cause})
                    break
            else:
                if job.run.tool in OURS.values():
                    _time_floors(worker, job.run, replies)


def _time_floors(worker: Worker, run: Run, replies: list[Answer]) -> None:
    """What a row costs in the model's own `predict`, and in a batch call."""
    run.predict_seconds = worker.ask("predict", within=_LONG)["seconds"]
    if sum(reply["seconds"] for reply in replies) <= _QUICK:
        _time_batch(worker, run, len(replies))


def _time_batch(worker: Worker, run: Run, count: int) -> None:
    reply = worker.ask("batch", count, bool(run.drawn_rows), within=_LONG)
    run.batch_seconds = reply["seconds"] / count
