"""Finds the reasons of checked rows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from joblib import Parallel, delayed

from whycert.features.domain import Domain
from whycert.trees.deadline import Batch, Deadline
from whycert.trees.importers.imported import Imported
from whycert.trees.reasons.cores import shrink_core
from whycert.trees.reasons.results import Flip, Reason
from whycert.trees.search.arrays import Floats
from whycert.trees.solvers import SearchSolver, Solver
from whycert.trees.subject import Case, Forests, Rows
from whycert.trees.witnesses import replay, witness_row

_CELLS_A_REPLAY = 2_000_000
_BUDGET_PER_TIDYING = 10  # a further tenth of the budget may go to finding usual witnesses


@dataclass(frozen=True)
class Effort:
    """How hard to try for each row, and with what."""

    solver: type[Solver]
    budget: int
    timeout: float


@dataclass(frozen=True)
class _Finding:
    domain: Domain
    kept: list[int]
    witnessed: list[int]
    rows: Floats  # the row, then a witness for each of `witnessed`
    labels: list[int]  # of those rows


def find_reasons(rows: Rows, effort: Effort, n_jobs: int | None) -> Iterator[Reason]:
    """Each row's reason, in order, once the real model has confirmed its row and witnesses."""
    imported, forests, batch = rows.subject.imported, rows.subject.forests, Batch()
    # One call of the real model costs more than a typical reason, so rows share calls.
    cells = len(rows.schema.free.features) * (len(forests.accepted.by_weight) + 1)
    size = max(1, min(256, _CELLS_A_REPLAY // cells))
    tasks = (delayed(_find)(forests, case, effort, batch) for case in rows.cases())
    try:
        findings = Parallel(n_jobs, prefer="threads", return_as="generator")(tasks)
        while found := list(islice(findings, size)):
            labels = [label for finding in found for label in finding.labels]
            replay(imported, np.concatenate([finding.rows for finding in found]), labels)
            yield from (_report(imported, finding) for finding in found)
    finally:
        batch.abandoned = True


def _find(forests: Forests, case: Case, effort: Effort, batch: Batch) -> _Finding:
    row, schema = case.row, case.schema
    deadline = Deadline(time.monotonic() + effort.timeout, batch)
    forest, point, label = forests.place(row, schema.free)
    solver = effort.solver(forest, schema.free, point, label)
    order = forests.accepted.by_weight  # Freeing the least important first makes cores short.
    core = shrink_core(solver, order, len(row), budget=effort.budget, deadline=deadline)
    witnessed = sorted(core.witnesses)
    witnesses = {at: witness_row(forest.grid, row, point, core.witnesses[at]) for at in witnessed}

    # A witness with a fraction or a gap where the data has none gives way to one without, if any.
    if odd := [at for at in witnessed if not schema.usual.holds(witnesses[at].tolist())]:
        usual, start, _ = forests.place(row, schema.usual)
        search = SearchSolver(usual, schema.usual, start, label)
        budget = effort.budget // (_BUDGET_PER_TIDYING * len(odd))
        for at in odd:
            answer = search.ask(core.kept & (np.arange(len(row)) != at), budget, deadline)
            if answer.witness is not None:
                witnesses[at] = witness_row(usual.grid, row, start, answer.witness)

    rows = np.stack([row, *witnesses.values()])
    labels = forest.decide(forest.grid.points(rows)).tolist()
    if label in labels[1:]:
        raise AssertionError("A witness does not change the label. Please report this fault.")
    return _Finding(schema.free, np.flatnonzero(core.kept).tolist(), witnessed, rows, labels)


def _report(imported: Imported, finding: _Finding) -> Reason:
    features, (row, *witnesses) = finding.domain.features, finding.rows
    flips = []
    for at, witness, label in zip(finding.witnessed, witnesses, finding.labels[1:], strict=True):
        changed = np.flatnonzero((witness != row) & ~(np.isnan(witness) & np.isnan(row)))
        changes = ((features[c].name, features[c].decode(float(witness[c]))) for c in changed)
        flips.append(Flip(features[at].name, tuple(changes), imported.label(label)))
    return Reason(
        prediction=imported.label(finding.labels[0]),
        features=tuple(features[at].name for at in finding.kept),
        flips=tuple(flips),
        values=tuple(f.decode(value) for f, value in zip(features, row.tolist(), strict=True)),
        domain=finding.domain,
        model_fingerprint=imported.fingerprint,
    )
