"""Finds the reasons of checked rows."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from joblib import Parallel, delayed

from whycert.features.domain import Domain
from whycert.trees.cores import shrink_core
from whycert.trees.forest import Forest
from whycert.trees.importers.imported import Imported
from whycert.trees.results import Flip, Reason
from whycert.trees.search.arrays import Floats
from whycert.trees.solvers import Mask, Solver
from whycert.trees.witnesses import replay, witness_row

_CELLS_A_REPLAY = 2_000_000


@dataclass(frozen=True)
class Method:
    """How hard to try for each row, and with what."""

    solver: type[Solver]
    budget: int
    timeout: float
    order: tuple[int, ...]
    whole: Mask  # the columns not known to hold fractions


@dataclass(frozen=True)
class _Finding:
    domain: Domain
    kept: list[int]
    witnessed: list[int]
    rows: Floats  # the row, then a witness for each of `witnessed`
    labels: list[int]  # of those rows


def find_reasons(
    imported: Imported, domain: Domain, rows: Floats, method: Method, n_jobs: int | None
) -> Iterator[Reason]:
    """Each row's reason, in order, once the real model has confirmed its row and witnesses."""
    # One call of the real model costs more than a typical reason, so rows share calls.
    batch = max(1, min(256, _CELLS_A_REPLAY // (rows.shape[1] * (len(method.order) + 1))))
    tasks = (delayed(_find)(imported.forest, domain, row, method) for row in rows)
    findings = Parallel(n_jobs, prefer="threads", return_as="generator")(tasks)
    while found := list(islice(findings, batch)):
        replay(imported, np.concatenate([finding.rows for finding in found]))
        yield from (_report(imported, finding) for finding in found)


def _find(forest: Forest, domain: Domain, row: Floats, method: Method) -> _Finding:
    deadline = time.monotonic() + method.timeout
    domain = domain.with_missing(
        feature.missing or math.isnan(value)
        for feature, value in zip(domain.features, row.tolist(), strict=True)
    )
    points = forest.grid.points(row[None, :])
    point, label = points[0], int(forest.decide(points)[0])
    solver = method.solver(forest, domain, point, label)
    core = shrink_core(solver, method.order, len(row), budget=method.budget, deadline=deadline)

    whole, witnessed = method.whole & ~(row % 1 > 0), sorted(core.witnesses)
    witnesses = [witness_row(forest, row, point, core.witnesses[at], whole) for at in witnessed]
    rows = np.stack([row, *witnesses])
    labels = forest.decide(forest.grid.points(rows)).tolist()
    if label in labels[1:]:
        raise AssertionError("A witness does not change the label. Please report this fault.")
    return _Finding(domain, np.flatnonzero(core.kept).tolist(), witnessed, rows, labels)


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
