"""Timing one tool on one case, and judging its answers."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from peers import checks
from peers.caller import Answer
from peers.cases import SHARED
from peers.problem import Problem
from peers.processes import NoReplyError, OverrunError, Worker
from peers.records import Check, Row, Run
from peers.tools import OURS, TOOLS

_GRACE = 0.2  # the share of the limit that a tool gets beyond it, to hand in its best answer
_LONG = 300.0  # seconds for whycert to compile its kernels, or to finish a batch
_TABLE_ROWS, _TABLE_SECONDS = 500, 2.0  # A table has as many test rows as fit in both.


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
                run.peak_megabytes = worker.peak_megabytes()
        else:
            labels = problem.model.predict(problem.test[: limits.rows]).tolist()
            _explain_rows(job, limits, allowance, labels, replies, len(problem.test))
            if run.case in SHARED.get(TOOLS[run.tool].work, [])[:1]:
                _time_cold_start(job, limits, labels[0])
    except NoReplyError as error:
        run.refusal = str(error)
    run.rows = [judged(reply, problem, at, limits.row_seconds) for at, reply in enumerate(replies)]
    run.spent = time.monotonic() - start
    return run


def judged(reply: Answer, problem: Problem, at: int, limit: float) -> Row:
    """A worker's reply about a test row, with the real model's verdict."""
    row, size, refuted, agreeing = problem.test[at], None, False, None
    if (features := reply.get("features")) is not None:
        size, refuted = len(features), checks.refutes_reason(problem, row, features, reply["label"])
    elif (new := reply.get("row")) is not None:
        size, refuted = checks.judge_counterfactual(problem, row, np.array(new))
    elif (witness := reply.get("witness")) is not None:
        size, refuted = checks.judge_radius(problem, row, np.array(witness))
    elif (values := reply.get("values")) is not None:
        size, refuted = checks.judge_shapley_values(problem, row, np.array(values))
    elif (covered := reply.get("covered")) is not None:
        size, agreeing = checks.judge_short_rule(problem, at, covered)
    timed_out, proved = reply["wall"] >= limit, reply.get("proved", False)
    seconds = limit if timed_out else reply["seconds"]
    check = Check(**reply["check"]) if "check" in reply else None
    outcome = timed_out, size, proved, refuted, reply.get("error"), agreeing, check
    return Row(seconds, reply["wall"], *outcome)


@contextmanager
def _started(job: Job, limits: Limits) -> Iterator[Worker]:
    """A worker that is set up and warm. Its set-up time goes into the run."""
    run, within = job.run, limits.setup_seconds
    with Worker(job.python, job.log) as worker:
        run.setup_seconds = worker.ask("set_up", run.tool, str(job.path), within=within)["seconds"]
        worker.ask("warm_up", within=_LONG if run.tool in OURS.values() else within)
        yield worker


def _explain_rows(
    job: Job, limits: Limits, allowance: float, labels: list[int], replies: list[Answer], most: int
) -> None:
    """Add a reply for one row after another, until they are done or have spent the allowance.

    The first row is always given. After a kill or an error, the next row gets a new process.
    """
    end, limit = math.inf, limits.row_seconds

    def wants_row() -> bool:
        return not replies or (len(replies) < len(labels) and time.monotonic() < end)

    while wants_row():
        with _started(job, limits) as worker:
            end, first = min(end, time.monotonic() + allowance), len(replies)
            while wants_row():
                at, start = len(replies), time.monotonic()
                try:
                    within = limit * (1 + _GRACE)
                    replies.append(worker.ask("explain", at, labels[at], limit, within=within))
                except NoReplyError as error:
                    cause = None if isinstance(error, OverrunError) else str(error)
                    spent = time.monotonic() - start if cause else within
                    replies.append({"seconds": spent, "wall": spent, "error": cause})
                    break
            job.run.peak_megabytes = max(job.run.peak_megabytes, worker.peak_megabytes())
            if job.run.tool in OURS.values() and "error" not in replies[-1]:
                _time_floors(worker, job.run, replies, most)
                for at in range(first, len(replies)):
                    if replies[at].get("proved"):
                        replies[at]["check"] = worker.ask("verify", at, limit, within=_LONG)


def _time_floors(worker: Worker, run: Run, replies: list[Answer], most: int) -> None:
    """What a row costs in the model's own `predict`, and in a table if that is quick."""
    run.predict_seconds = worker.ask("predict", within=_LONG)["seconds"]
    fitting = int(_TABLE_SECONDS / fmean(reply["seconds"] for reply in replies))
    if fitting >= len(replies):
        _time_batch(worker, run, min(fitting, _TABLE_ROWS, most))


def _time_cold_start(job: Job, limits: Limits, label: int) -> None:
    with Worker(job.python, job.log.with_suffix(".cold.txt")) as worker:
        worker.ask("set_up", job.run.tool, str(job.path), within=limits.setup_seconds)
        worker.ask("explain", 0, label, limits.row_seconds, within=limits.setup_seconds)
        job.run.cold_seconds = worker.ask("age", within=limits.setup_seconds)["seconds"]


def _time_batch(worker: Worker, run: Run, count: int) -> None:
    reply = worker.ask("batch", count, bool(run.drawn_rows), within=_LONG)
    run.batch_seconds = reply["seconds"] / count
