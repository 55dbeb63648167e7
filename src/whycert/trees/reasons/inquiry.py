"""One row under question, and the running of many, with the real model's confirmation."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from threading import Event
from typing import TypeVar

import numpy as np

from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.queries.oracle import Solver
from whycert.trees.queries.runner import on_threads
from whycert.trees.queries.subject import Case, Forests, Subject
from whycert.trees.queries.witnesses import replay, witness_row
from whycert.trees.search.budget import Budget
from whycert.trees.search.sensitivity import sensitivities

Result = TypeVar("Result")

QUESTION_WORK = 10_000  # Putting a question costs about as much as visiting this many nodes.
_CELLS_A_REPLAY = 4_000_000


@dataclass(frozen=True)
class Effort:
    """How hard to try for each row, and with what."""

    solver: type[Solver]
    budget: int
    timeout: float = math.inf
    widen: bool = False


class Inquiry:
    """A row on the forest over its free domain, and the rows that claims about it rest on."""

    def __init__(self, forests: Forests, case: Case, effort: Effort, cancelled: Event) -> None:
        self.forests, self.effort = forests, effort
        self.row, self.schema, self.domain = case.row, case.schema, case.schema.free
        self.budget = Budget(effort.budget, effort.timeout, cancelled)  # renewed for each stage
        self.forest, self.point, self.label = forests.place(self.row, self.domain)
        self.solver = effort.solver(self.forest, self.domain, self.point, self.label)
        self.evidence, self.labels = [self.row[None, :]], [self.label]

    def by_sensitivity(self) -> list[int]:
        """The features that the model splits on, those that this row needs least first."""
        slopes = sensitivities(self.forest.trees, self.point, self.label).tolist()
        return sorted(self.forests.accepted.by_weight, key=slopes.__getitem__)

    def row_at(self, point: Ints) -> Floats:
        """A plain row in the cells of a point, or one for each of a table of points."""
        return witness_row(self.forest.grid, self.row, self.point, point)

    def cite(self, witnesses: list[Floats] | Floats) -> list[int]:
        """Put rows with another label before the real model, and return their labels."""
        if not len(witnesses):
            return []
        rows = np.asarray(witnesses)
        labels: list[int] = decide(self.forest, locate(self.forest.grid, rows)).tolist()
        if self.label in labels:
            raise AssertionError("A witness does not change the label. Please report this fault.")
        self.evidence.append(rows)
        self.labels += labels
        return labels


def inquire(
    subject: Subject,
    cases: Iterable[Case],
    task: Callable[[Inquiry], Result],
    effort: Effort,
    n_jobs: int | None,
) -> Iterator[Result]:
    """Each row's result, in order, once the real model has confirmed the row and its witnesses."""
    forests, cancelled = subject.forests, Event()
    # One call of the real model costs more than a typical reason, so rows share calls.
    cells = len(subject.schema.free.features) * (3 * len(forests.accepted.by_weight) + 1)
    size = max(1, min(256, _CELLS_A_REPLAY // cells))
    run = partial(_run, task, forests, effort, cancelled)
    try:
        outcomes = on_threads(run, cases, n_jobs)
        while done := list(islice(outcomes, size)):
            results, rows, labels = zip(*done, strict=True)
            replay(subject.imported, np.concatenate(rows), list(chain(*labels)))
            yield from results
    finally:
        cancelled.set()


def _run(
    task: Callable[[Inquiry], Result],
    forests: Forests,
    effort: Effort,
    cancelled: Event,
    case: Case,
) -> tuple[Result, Floats, list[int]]:
    inquiry = Inquiry(forests, case, effort, cancelled)
    return task(inquiry), np.concatenate(inquiry.evidence), inquiry.labels
