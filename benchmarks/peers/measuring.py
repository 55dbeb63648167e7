"""Timing one tool on one case, and judging its answers."""

import time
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
    """Give a tool one row after another, until they are done or have spent the allowance.

    The first row is always given. After a kill or an error, the next row gets a new process.
    """
    run, start = job.run, time.monotonic()
    problem = Problem.load(job.path)
    labels = problem.model.predict(problem.test[: limits.rows]).tolist()
    started: float | None = None

    def wants_row() -> bool:
        has_time = not run.rows or started is None or time.monotonic() - started < allowance
        return len(run.rows) < len(labels) and has_time

    while run.refusal is None and run.batch_seconds is None and wants_row():
        with Worker(job.python, job.log) as worker:
            try:
                _start(worker, job, limits)
                started = started or time.monotonic()
                if run.drawn_rows:
                    _time_batch(worker, run, run.drawn_rows)
                is_well = not run.drawn_rows
                while is_well and wants_row():
                    is_well = _time_row(worker, run, problem, labels, limits.row_seconds)
                if is_well and run.tool in OURS.values():
                    _time_floors(worker, run)
            except NoReplyError as error:
                run.refusal = str(error)
            run.peak_megabytes = max(run.peak_megabytes, worker.peak_megabytes())
    run.spent = time.monotonic() - start
    return run


def judged(reply: Answer, problem: Problem, at: int, limit: float) -> Row:
    """A worker's reply about a test row, with the real model's verdict."""
    row, size, refuted = problem.test[at], None, False
    if (features := reply.get("features")) is not None:
        size, refuted = float(len(features)), refutes_reason(problem, row, features, reply["label"])
    elif (new := reply.get("row")) is not None:
        size, refuted = judge_counterfactual(problem, row, np.array(new))
    timed_out = reply["wall"] >= limit
    seconds = limit if timed_out else reply["seconds"]
    return Row(seconds, reply["wall"], timed_out, size, reply["proved"], refuted)


def _start(worker: Worker, job: Job, limits: Limits) -> None:
    tool, within = job.run.tool, limits.setup_seconds
    job.run.setup_seconds = worker.ask("set_up", tool, str(job.path), within=within)["seconds"]
    worker.ask("warm_up", within=_LONG if tool in OURS.values() else within)


def _time_row(worker: Worker, run: Run, problem: Problem, labels: list[int], limit: float) -> bool:
    """Add the next row to the run. Return whether the worker can go on."""
    at, start = len(run.rows), time.monotonic()
    try:
        reply = worker.ask("explain", at, labels[at], limit, within=limit * (1 + _GRACE))
    except OverrunError:
        run.rows.append(Row(limit, time.monotonic() - start, timed_out=True))
        return False
    except NoReplyError as error:
        spent = time.monotonic() - start
        run.rows.append(Row(spent, spent, error=str(error)))
        return False
    run.rows.append(judged(reply, problem, at, limit))
    return True


def _time_floors(worker: Worker, run: Run) -> None:
    """What a row costs in the model's own `predict`, and in a batch call."""
    run.predict_seconds = worker.ask("predict", within=_LONG)["seconds"]
    if sum(run.times) <= _QUICK:
        _time_batch(worker, run, len(run.rows))


def _time_batch(worker: Worker, run: Run, count: int) -> None:
    reply = worker.ask("batch", count, bool(run.drawn_rows), within=_LONG)
    run.batch_seconds = reply["seconds"] / count
