"""Runs a task on each row of a table, for every kind of question.

The runner owns the workers, each row's deadline, and the replay of evidence through the real model.
No result is released before its replay, and none depends on the workers or on the other rows.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from threading import Event
from typing import Generic, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from whycert.errors import ModelError
from whycert.features.rows import Checked
from whycert.features.schema import Schema
from whycert.trees.importers.prepared import PreparedModel, Rows
from whycert.trees.queries.options import read_jobs
from whycert.trees.queries.query import Query
from whycert.trees.search.budget import Budget
from whycert.workers import processes, spread

Item = TypeVar("Item")

LEAST_ROWS_FOR_PROCESSES = 2000  # Threads share Python's lock, but processes take seconds to start.
_MOST_ROWS_A_PART = 128  # A process returns its results a part at a time.
_PARTS_A_WORKER = 8  # so that one slow part does not leave the other workers idle
_MOST_ROWS_A_REPLAY = 256  # One call of the real model costs more than a typical search.
_MOST_CELLS_A_REPLAY = 4_000_000  # bounds the memory of a wide model's witnesses


def run(
    task: Callable[[Query], Item],
    rows: Rows,
    budget: Budget,
    n_jobs: int | None = 1,
    *,
    restricted: bool = True,
) -> Iterator[Item]:
    """Each row's result, in order, once the real model has confirmed the row and its evidence.

    Parameters
    ----------
    task
        Finds one row's result. Threads share it, and processes get it pickled.
    budget
        For each row.
    n_jobs
        As the user gave it.
    restricted
        Whether a query's forest is restricted to its row's free domain. If not, it is the forest
        over all that the model accepts.
    """
    n_jobs, checked = read_jobs(n_jobs), rows.checked
    job, height = _TableJob(task, rows.model, rows.schema, budget, restricted), len(checked.values)
    if n_jobs == 1 or height <= 1:
        yield from job.results(checked, 1)
        return
    backend, _ = get_active_backend(prefer="threads")  # The user may have set one in joblib.
    client, count = getattr(backend, "client", None), effective_n_jobs(n_jobs)
    is_short = height < LEAST_ROWS_FOR_PROCESSES
    if client is None and (count == 1 or (is_short and getattr(backend, "uses_threads", False))):
        yield from job.results(checked, count)
        return

    size = max(1, min(_MOST_ROWS_A_PART, height // (_PARTS_A_WORKER * count)))
    parts = (checked[start : start + size] for start in range(0, height, size))
    if client is not None:
        from whycert.cluster import on_cluster

        done = spread(on_cluster(client, job), parts, ordered=True)
    elif is_short:  # joblib's processes outlive a call, but get the job anew with each part.
        done = Parallel(count)(map(delayed(job), parts))
    else:
        done = spread(processes(job, count), parts, ordered=True)
    yield from chain.from_iterable(done)


@dataclass(frozen=True)
class _TableJob(Generic[Item]):
    """All that a worker needs apart from the rows."""

    task: Callable[[Query], Item]
    model: PreparedModel
    schema: Schema
    budget: Budget
    restricted: bool

    def __call__(self, part: Checked) -> list[Item]:
        return list(self.results(part, 1))

    def results(self, part: Checked, threads: int) -> Iterator[Item]:
        cancelled = Event()  # Only the main thread gets Ctrl-C, so the others watch this.
        answer, places = partial(self._answer, part, cancelled), range(len(part.values))
        try:
            if threads > 1:
                pool = Parallel(threads, prefer="threads", return_as="generator")
                answers = pool(map(delayed(answer), places))
            else:  # without joblib's costly pool
                answers = map(answer, places)
            for batch in _batches(answers):
                queries, results = zip(*batch, strict=True)
                replay(queries)
                yield from results
        finally:
            cancelled.set()

    def _answer(self, part: Checked, cancelled: Event, at: int) -> tuple[Query, Item]:
        row, forests = part.values[at], self.model.forests
        schema = self.schema.including(row, part.unseen(at))
        forest = forests.over(schema.free) if self.restricted else forests.accepted
        query = Query(self.model, forest, row, schema, self.budget.restarted(cancelled))
        return query, self.task(query)


def _batches(answers: Iterator[tuple[Query, Item]]) -> Iterator[list[tuple[Query, Item]]]:
    batch, cells = [], 0
    for query, result in answers:
        batch.append((query, result))
        cells += len(query.labels) * len(query.row)
        if len(batch) == _MOST_ROWS_A_REPLAY or cells >= _MOST_CELLS_A_REPLAY:
            yield batch
            batch, cells = [], 0
    if batch:
        yield batch


def replay(queries: Sequence[Query]) -> None:
    """Raise ModelError unless the real model confirms all the evidence of some queries."""
    imported, claimed = queries[0].model.imported, defaultdict(list)
    for query in queries:
        for claim, own in query.claims:
            claimed[claim].append(own)
    rows = np.concatenate([own for query in queries for own in query.evidence])
    labels = imported.labels[[label for query in queries for label in query.labels]]
    if not np.array_equal(imported.original.predict(rows), labels) or not all(
        claim.holds_on_model(np.concatenate(own)).all() for claim, own in claimed.items()
    ):
        raise ModelError(
            "The model's own prediction contradicts whycert's copy, so no answer is given. If the "
            "model was edited in place, make a new TreeExplainer; if not, please report this."
        )
