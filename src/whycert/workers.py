"""Runs one job over many parts of a table: here, in other processes, or on a Dask cluster.

The job, which holds the model, goes to each worker once. Only a few parts are in flight at a time.
"""

import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from whycert.errors import WhycertError

_IN_FLIGHT = 4  # parts for each worker
_POLL_SECONDS = 0.1
_DIED = "A worker process died, which most often means that memory ran out. Use fewer jobs."


@dataclass(frozen=True)
class Pool:
    """Workers that hold a job. `submit` gives one of them a part, and returns a future.

    `watch` is called during each wait for a result, and raises if none can come.
    """

    submit: Callable[[Any], Any]
    size: int
    watch: Callable[[], None] = lambda: None


def spread(
    pool: AbstractContextManager[Pool], parts: Iterable[Any], *, ordered: bool
) -> Iterator[Any]:
    """Each part's result: in order, or else as soon as it is ready."""
    done: queue.SimpleQueue[Any] = queue.SimpleQueue()
    waiting, running = iter(parts), list[Any]()
    with pool as workers:
        while True:
            for part in islice(waiting, _IN_FLIGHT * workers.size - len(running)):
                running.append(future := workers.submit(part))
                future.add_done_callback(lambda _: done.put(None))
            if not running:
                return
            ready = [own for own in running[: 1 if ordered else None] if own.done()]
            if not ready:
                workers.watch()
                with suppress(queue.Empty):  # With no timeout, Windows would not see Ctrl-C.
                    done.get(timeout=_POLL_SECONDS)
            for future in ready:
                running.remove(future)
                yield future.result()


@contextmanager
def processes(job: Callable[[Any], Any], count: int, *, may_fork: bool = False) -> Iterator[Pool]:
    """Processes on this machine. They end with the block, or with this process.

    A fork starts at once, but is safe only in a program that has started no pools of threads.
    Each worker has a pipe of its own: executors share one, and hang if a worker dies writing to it.
    """
    from joblib.externals.loky.backend import get_context

    forks = may_fork and sys.platform == "linux" and "polars" not in sys.modules
    context = multiprocessing.get_context("fork") if forks else get_context("loky")
    tasks: queue.SimpleQueue[tuple[Future[Any], Any] | None] = queue.SimpleQueue()
    workers, pipes = [], []

    def submit(part: Any) -> Future[Any]:
        tasks.put((future := Future[Any](), part))
        return future

    try:
        for _ in range(count):
            ours, theirs = context.Pipe()
            worker = context.Process(
                target=_serve, args=(theirs, os.getpid(), job if forks else None), daemon=True
            )
            worker.start()
            theirs.close()
            workers.append(worker)
            pipes.append(ours)
        pickled = None if forks else cloudpickle.dumps(job)  # which takes a notebook's classes too
        for pipe in pipes:
            threading.Thread(target=_feed, args=(pipe, tasks, pickled), daemon=True).start()
        yield Pool(submit, count)
    finally:
        for worker in workers:
            worker.terminate()
            tasks.put(None)
        for worker in workers:
            worker.join()


def _feed(pipe: Any, tasks: "queue.SimpleQueue[Any]", job: bytes | None) -> None:
    """Hand one worker its job if it has none, and then parts."""
    with pipe:
        while (task := tasks.get()) is not None:
            future, part = task
            try:
                if job is not None:
                    pipe.send_bytes(job)
                    job = None
                pipe.send(part)
                worked, outcome = pipe.recv()
            except (EOFError, OSError):
                worked, outcome = False, WhycertError(_DIED)
            except Exception as error:
                worked, outcome = False, error
            (future.set_result if worked else future.set_exception)(outcome)


def _serve(pipe: Any, parent: int, job: Callable[[Any], Any] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops its workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    with suppress(EOFError, OSError):
        work = job or pipe.recv()
        with threadpool_limits(1):  # A fork cannot use its parent's OpenMP threads.
            while True:
                pipe.send(_outcome(work, pipe.recv()))


def _outcome(job: Callable[[Any], Any], part: Any) -> tuple[bool, Any]:
    try:
        return True, job(part)
    except Exception as error:
        if not isinstance(error, WhycertError):
            error.add_note(traceback.format_exc())
        return False, error


def _end_with(parent: int) -> None:
    while os.getppid() == parent or sys.platform == "win32":
        time.sleep(5 * _POLL_SECONDS)
    os._exit(1)
