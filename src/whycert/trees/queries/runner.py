"""Runs a task on each row of a table, for every kind of question.

The runner owns the workers, each row's deadline, and the replay of evidence through the real model.
No result is released before its replay, and none depends on the workers or on the other rows.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from threading import Event
from typing import Generic, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from whycert.errors import ModelError
from whycert.features.rows import Checked
from whycert.features.schema import Schema
from whycert.trees.importers.prepared import PreparedModel, Rows
from whycert.trees.model.arrays import Floats
from whycert.trees.model.forest import Forest
from whycert.trees.queries.intervals import WithinTolerance
from whycert.trees.queries.options import read_jobs
from whycert.trees.queries.query import Placement, Query, place, require_true
from whycert.trees.search.budget import Budget
from whycert.workers import processes, spread

Item = TypeVar("Item")

CONTRADICTED = (
    "The model's own prediction contradicts whycert's copy, so no answer is given. If the "
    "model was edited in place, make a new TreeExplainer; if not, please report this."
)
LEAST_ROWS_FOR_PROCESSES = 2000  # Threads share Python's lock, but processes take seconds to start.
_MOST_ROWS_A_PART = 128  # A process returns its results a part at a time.
_PARTS_A_WORKER = 8  # so that one slow part does not leave the other workers idle
_MOST_ROWS_A_REPLAY = 256  # One call of the real model costs more than a typical search.
_MOST_CELLS_A_REPLAY = 4_000_000  # bounds the memory of a wide model's witnesses
_MOST_ROWS_A_BLOCK = 2048  # Larger blocks share more work, but are slower to answer Ctrl-C.


@dataclass(frozen=True)
class InBlocks(Generic[Item]):
    """A task that starts with work which a block of rows can share."""

    tasks: Callable[[PreparedModel, Floats], Sequence[Callable[[Query], Item]]]  # one for each row


def run(
    task: Callable[[Query], Item] | InBlocks[Item] | WithinTolerance[Item],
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
    if not isinstance(task, WithinTolerance):
        rows.model.imported.require_labels()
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
    size = max(size, job.block_size(height, count))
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

    task: Callable[[Query], Item] | InBlocks[Item] | WithinTolerance[Item]
    model: PreparedModel
    schema: Schema
    budget: Budget
    restricted: bool

    def __call__(self, part: Checked) -> list[Item]:
        return list(self.results(part, 1))

    def block_size(self, height: int, workers: int) -> int:
        """How many of a table's rows a worker takes together."""
        is_shared = isinstance(self.task, InBlocks)
        return max(1, min(_MOST_ROWS_A_BLOCK, -(-height // workers))) if is_shared else 1

    def results(self, part: Checked, threads: int) -> Iterator[Item]:
        cancelled = Event()  # Only the main thread gets Ctrl-C, so the others watch this.
        size = self.block_size(height := len(part.values), threads)
        placed, starts = self._placements(part), range(0, height, size)
        blocks = ((part.values[at : at + size], list(islice(placed, size))) for at in starts)
        answer = partial(self._answer, cancelled)
        try:
            if threads > 1:
                pool = Parallel(threads, prefer="threads", return_as="generator")
                answers = pool(map(delayed(answer), blocks))
            else:  # without joblib's costly pool
                answers = map(answer, blocks)
            for batch in _batches(chain.from_iterable(answers)):
                queries, results = zip(*batch, strict=True)
                for _, alike in groupby(queries, lambda query: query.model):
                    replay(list(alike))
                yield from results
        finally:
            cancelled.set()

    def _placements(self, part: Checked) -> Iterator[Placement]:
        """Rows like the data are placed together. Any other needs a wider schema of its own."""
        forest = self._forest(self.schema)
        for start in range(0, len(part.values), _MOST_ROWS_A_BLOCK):
            rows = part.values[start : start + _MOST_ROWS_A_BLOCK]
            are_usual = self.schema.usual.holds_each(rows).tolist()
            usual = place(self.schema, forest, rows if all(are_usual) else rows[are_usual])
            for at, is_usual in enumerate(are_usual):
                if is_usual:
                    yield next(usual)
                else:
                    schema = self.schema.including(rows[at], part.unseen(start + at))
                    yield from place(schema, self._forest(schema), rows[at : at + 1])

    def _forest(self, schema: Schema) -> Forest:
        forests = self.model.forests
        return forests.over(schema.free) if self.restricted else forests.accepted

    def _answer(
        self, cancelled: Event, block: tuple[Floats, list[Placement]]
    ) -> list[tuple[Query, Item]]:
        (rows, placements), answers = block, []
        tasks = (
            self.task.tasks(self.model, rows) if isinstance(self.task, InBlocks) else [self.task]
        )
        for at, task in enumerate(tasks):
            query = Query(self.model, rows[at], placements[at], self.budget.restarted(cancelled))
            query = task.query(query) if isinstance(task, WithinTolerance) else query
            answers.append((query, task(query)))
        return answers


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
        for query in queries:
            require_true(query.labels_of(np.concatenate(query.evidence)) == query.labels)
        raise ModelError(CONTRADICTED)
