"""Global importance as the mean size of the rows' factors."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from whycert.display import json_value
from whycert.errors import InputError
from whycert.trees.factors.principal import FactorOptions, by_label
from whycert.trees.importers.prepared import PreparedModel, Rows
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.query import Query
from whycert.trees.queries.runner import InBlocks, run
from whycert.trees.results.base import RowResult
from whycert.trees.results.caveats import Caveat, CaveatCounter
from whycert.trees.results.factors import Factors
from whycert.trees.results.importance import Importance
from whycert.trees.search.budget import Budget

Scored = tuple[int, Floats, tuple[Caveat, ...]]  # a row's label by position, scores and caveats


def importance_of_rows(
    options: FactorOptions, rows: Rows, labels: Sequence[Any], target: int | None, n_jobs: Any
) -> Importance:
    """The importance over a table. It needs the scores alone, and no shares or searches."""
    scored = run(InBlocks(partial(_score_tasks, options)), rows, Budget(), n_jobs, restricted=False)
    names, imported = options.players.names, rows.model.imported
    members = len(blend.members) if (blend := imported.forest.arithmetic.blend) else 0
    return _mean_sizes(scored, names, imported.fingerprint, members, labels, target)


def importance_of_factors(
    found: Iterable[Factors], labels: Sequence[Any], target: int | None
) -> Importance:
    """The importance of one model's factors. `target` is a position in its `labels`."""
    places = {json_value(label): at for at, label in enumerate(labels)}  # as stored factors have it
    scored, kinds = [], set()
    for own in found:
        scored.append(
            (places[json_value(own.prediction)], np.array(own.shapley_values), own.caveats)
        )
        kinds.add((own.names, own.model_fingerprint, len(own.member_weights)))
    if len({names for names, *_ in kinds}) > 1:
        raise InputError(
            "The factors have different names. Find them all with the same codes and column names."
        )
    return _mean_sizes(scored, *min(kinds, default=((), "", 0)), labels, target)


def _score_tasks(
    options: FactorOptions, model: PreparedModel, rows: Floats
) -> list[Callable[[Query], Scored]]:
    scores = np.empty((len(rows), len(options.players.names)))
    for _, references, places, points in by_label(options, model, rows):
        scores[places] = references.shapley.of(points)
    return [partial(_labelled, own) for own in scores]


def _labelled(scores: Floats, query: Query) -> Scored:
    return query.label, scores, RowResult(**query.result_fields()).caveats


def _mean_sizes(
    scored: Iterable[Scored],
    names: tuple[str, ...],
    fingerprint: str,
    members: int,
    labels: Sequence[Any],
    target: int | None,
) -> Importance:
    counting = [own for own in scored if target in (None, own[0])]
    if not counting and target is not None:
        raise InputError(
            f"No row is predicted {labels[target]!r}, so that label has no factors. "
            "Pass rows that get it, or leave target out."
        )
    if not counting:
        raise InputError("There are no rows to take importance over. Pass at least one.")
    places, scores, caveats = zip(*counting, strict=True)
    predicted, sizes = np.array(places), np.abs(scores)

    def means(table: Floats) -> tuple[float, ...]:
        # Sorted, so that the order of the rows cannot change a bit.
        return tuple(np.sort(table, axis=0).mean(axis=0).tolist())

    shown = np.unique(predicted).tolist() if target is None else []
    return Importance(
        method="factors",
        target=None if target is None else labels[target],
        features=names,
        values=means(sizes),
        label_values=tuple((labels[at], means(sizes[predicted == at])) for at in shown),
        n_rows=len(sizes),
        n_unproved=0,
        model_fingerprint=fingerprint,
        caveats=CaveatCounter(chain.from_iterable(caveats)).merged(),
        members=members,
    )
