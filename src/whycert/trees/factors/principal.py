"""Finds the principal factors of a block of rows, and how much of each decision they carry."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import InputError
from whycert.trees.factors.codes import Players
from whycert.trees.factors.references import Against, LabelReferences, ReferencePool
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import MISSING_CELL, Floats, Ints, Mask
from whycert.trees.queries.cache import cached
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.queries.query import Query
from whycert.trees.reasons.dependence import seen_values, witness_like_data
from whycert.trees.results.factors import Factors

_POOLS_KEPT = 2  # for each model. Each can hold `shapley.MOST_STORED` patterns.


@dataclass(frozen=True, eq=False)
class FactorOptions:
    """What was asked for."""

    against: Against
    players: Players
    label: int | None = None  # whose raw score to explain
    top: int = 4

    def pool(self, model: PreparedModel) -> ReferencePool:
        """The reference rows, kept from an earlier call if that had the same options."""
        kind, table, players = self.against.kind, self.against.table, self.players.of_features
        kept: dict[Any, ReferencePool] = cached(model, "reference pools", dict)
        key = (self.against.key, players.tobytes(), self.label)
        if (pool := kept.get(key)) is None:
            rows: Any = model.data if table is None else table
            pool = ReferencePool(model.imported.forest, kind, rows, players, self.label)
            kept[key] = pool
            for old in list(kept)[:-_POOLS_KEPT]:
                kept.pop(old, None)
        return pool


def by_label(
    options: FactorOptions, model: PreparedModel, rows: Floats
) -> Iterator[tuple[int, LabelReferences, NDArray[np.intp], Ints]]:
    """Each label of some checked rows, with its references, and its rows' positions and points."""
    forest, pool = model.imported.forest, options.pool(model)
    points = locate(forest.grid, rows)
    labels = decide(forest, points)
    for label in np.unique(labels).tolist():
        if (pool.labels == label).all():
            source = "data" if options.against.table is None else "against"
            raise InputError(
                f"There are no reference rows of another label: the model predicts "
                f"{model.imported.label(label)!r} for a row to explain, and for every row of "
                f"{source}. Pass rows that it labels otherwise as against."
            )
        places = np.flatnonzero(labels == label)
        yield label, pool.of_label(label), places, points[places]


def factor_tasks(
    options: FactorOptions, model: PreparedModel, rows: Floats
) -> list[Callable[[Query], Factors]]:
    """Score and count for all the rows at once, and leave each one's proof to its own task."""
    tasks: list[Any] = [None] * len(rows)
    players = options.players
    for label, references, places, points in by_label(options, model, rows):
        scores = references.shapley.of(points)
        ranked = np.argsort(-scores, axis=1, kind="stable")[:, : options.top]
        listed = np.zeros(scores.shape, bool)
        np.put_along_axis(listed, ranked, True, axis=1)
        listed &= scores > 0
        principal = np.ascontiguousarray(listed[:, players.of_features])

        alone = references.mixtures.have_label(points, principal, label)
        reversing = ~references.mixtures.have_label(points, ~principal, label)
        donors, changed = _reversals(model, references, points, principal, reversing, label)
        witnesses = np.where(changed, references.rows[donors], rows[places])
        shared = {
            "score_label": model.imported.score_name(references.raw.label),
            "reference": references.reference,
            "member_weights": references.raw.member_weights,
            "before_link": model.imported.has_link,
            "names": players.names,
            "codes": players.codes,
            "top": options.top,
        }
        columns = (ranked, listed.sum(axis=1), scores, references.raw.at(points))
        shares = (alone.mean(axis=1), reversing.mean(axis=1), changed.any(axis=1))
        lines = zip(*(column.tolist() for column in (*columns, *shares)), strict=True)
        for at, (order, count, values, score, turned, lost, found) in enumerate(lines):
            fields = shared | {
                "principal": tuple(players.names[player] for player in order[:count]),
                "shapley_values": tuple(values),
                "score": score,
                "alone": turned,
                "without": lost,
            }
            witness = witnesses[at] if found else None
            tasks[places[at]] = partial(_finish, options, fields, principal[at], witness)
    return tasks


def _reversals(
    model: PreparedModel,
    references: LabelReferences,
    points: Ints,
    principal: Mask,
    reversing: Mask,
    label: int,
) -> tuple[NDArray[np.intp], Mask]:
    """For each point, the nearest sampled row whose principal values reverse its decision.

    Returns its position, and the features that it need give. A point with no such row gets none.
    """
    forest, sample = model.imported.forest, references.points
    reversing = reversing & model.schema.free.holds_each(references.rows)
    distances = np.where(reversing, np.float32(0), np.float32(np.inf))
    for feature in np.flatnonzero(principal.any(axis=0)).tolist():
        own = np.flatnonzero(principal[:, feature])
        cells, which = np.unique(points[own, feature], return_inverse=True)
        ordered = feature not in forest.grid.by_sets
        distances[own] += _distances(cells, sample[:, feature], ordered)[which]
    donors = distances.argmin(axis=1)
    changed = principal & (sample[donors] != points) & reversing.any(axis=1, keepdims=True)

    untried = changed.copy()  # Each change in turn is dropped if the others do without it.
    while len(own := np.flatnonzero(untried.any(axis=1) & (changed.sum(axis=1) > 1))):
        features, fewer = untried[own].argmax(axis=1), changed[own]
        untried[own, features] = fewer[np.arange(len(own)), features] = False
        works = decide(forest, np.where(fewer, sample[donors[own]], points[own])) != label
        changed[own[works]] = fewer[works]
    return donors, changed


def _distances(cells: Ints, sampled: Ints, ordered: bool) -> NDArray[np.float32]:
    """From each cell to each sampled one: the share of the sample between, or 1 if unordered."""
    differs = cells[:, None] != sampled
    if not ordered:
        return np.asarray(differs, np.float32)
    counts = np.bincount(sampled - MISSING_CELL, minlength=cells.max() - MISSING_CELL + 1)
    below = (counts.cumsum() - counts) / len(sampled)
    own, theirs = below[cells - MISSING_CELL], below[sampled - MISSING_CELL]
    missing = (cells[:, None] == MISSING_CELL) | (sampled == MISSING_CELL)
    return np.asarray(np.where(missing, differs, np.abs(own[:, None] - theirs)), np.float32)


def _finish(
    options: FactorOptions,
    fields: dict[str, Any],
    principal: Mask,
    witness: Floats | None,
    query: Query,
) -> Factors:
    """Settle whether the principal factors can reverse the decision, unless a witness shows it."""
    fields, wanted = fields | query.result_fields(), query.label_changes()
    outside: tuple[int, ...] = ()
    if witness is None:
        oracle = SearchOracle(wanted, query.domain, query.point)
        found = oracle.search_fixed(~principal, query.fresh_budget())
        if found.witness is None:
            return Factors(**fields, reversible=False if found.refuted else None)
        model, features = query.model, np.flatnonzero(principal).tolist()
        pool = options.pool(model)
        data = pool.rows if model.data is None else model.data
        pool.seen |= seen_values(model, data, [at for at in features if at not in pool.seen])
        seen = {at: pool.seen[at] for at in features}
        witness, outside, _ = witness_like_data(query, oracle, seen, found.witness)
    return Factors(
        **fields,
        reversible=True,
        flip=query.changes(witness[None, :])[0],
        witness_prediction=query.model.imported.label(*query.cite([witness], wanted)),
        outside_data=tuple(query.domain.names[at] for at in outside),
    )
