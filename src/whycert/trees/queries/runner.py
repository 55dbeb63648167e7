"""Shares a table's rows among threads, processes or a Dask cluster. No result depends on which."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from whycert.errors import InputError
from whycert.features.rows import Checked
from whycert.trees.queries.subject import Rows
from whycert.workers import processes, spread

Result = TypeVar("Result")

# Threads share Python's lock outside the kernels, but processes take seconds to start.
LEAST_ROWS_FOR_PROCESSES = 2000
_MOST_ROWS_A_PART = 128
_PARTS_A_WORKER = 8


def checked_jobs(n_jobs: Any) -> int | None:
    """The user's `n_jobs`."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of cores, or -1 for all; got {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)


def shared(
    find: Callable[[Rows, int | None], Iterable[Result]], rows: Rows, n_jobs: Any
) -> Iterator[Result]:
    """Each row's result, in order. `find` takes rows and a number of threads."""
    n_jobs, height = checked_jobs(n_jobs), len(rows.checked.values)
    if n_jobs == 1:
        yield from find(rows, 1)
        return
    backend, _ = get_active_backend(prefer="threads")
    client = getattr(backend, "client", None)  # of joblib's Dask backend
    count = effective_n_jobs(n_jobs)
    if client is None and (count == 1 or height < LEAST_ROWS_FOR_PROCESSES):
        yield from find(rows, count)
        return

    job = _Job(find, replace(rows, checked=rows.checked[:0]))
    list(job(rows.checked[:0]))  # A bad option is reported from here.
    if client is None:
        pool = processes(job, count)
    else:
        from whycert.cluster import on_cluster

        pool = on_cluster(client, job)
    size = max(1, min(_MOST_ROWS_A_PART, height // (_PARTS_A_WORKER * count)))
    parts = (rows.checked[start : start + size] for start in range(0, height, size))
    for results in spread(pool, parts, ordered=True):
        yield from results


@dataclass(frozen=True)
class _Job:
    find: Callable[[Rows, int | None], Iterable[Any]]
    rows: Rows

    def __call__(self, part: Checked) -> list[Any]:
        return list(self.find(replace(self.rows, checked=part), 1))


def on_threads(
    task: Callable[[Any], Result], items: Iterable[Any], threads: int | None
) -> Iterator[Result]:
    """Each item's result, in order. One thread does without joblib's costly pool."""
    if threads == 1 or effective_n_jobs(threads) == 1:
        return map(task, items)
    pool = Parallel(threads, prefer="threads", return_as="generator")
    results: Iterator[Result] = pool(map(delayed(task), items))
    return results
