"""Asks whether some features alone can change a label, with values from the data if possible."""

from collections.abc import Collection

import numpy as np

from whycert.features.domain import Categorical
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.model.arrays import MISSING_CELL, Floats, Ints
from whycert.trees.queries.oracle import QUESTION_WORK, Oracle
from whycert.trees.queries.query import Query
from whycert.trees.reasons.boxes import all_cells, moved, with_cells
from whycert.trees.reasons.cores import shrink_core
from whycert.trees.reasons.sufficient import ReasonOptions, reason_of
from whycert.trees.results.dependence import Dependence
from whycert.trees.search.outcome import Outcome

_QUESTION_PARTS = 2  # One question gets one such part of the work left, since more may follow.


def seen_values(model: PreparedModel, data: Floats, features: Collection[int]) -> dict[int, Floats]:
    """The distinct values that the data has for some features, in the model's order."""
    seen = {at: np.unique(data[:, at]) for at in sorted(features)}
    for at, values in seen.items():
        if isinstance(feature := model.schema.free.features[at], Categorical):
            seen[at] = values[values != len(feature.categories)]  # Unseen labels have no name.
    return seen


def find_dependence(options: ReasonOptions, seen: dict[int, Floats], query: Query) -> Dependence:
    """A reason without the features of `seen`, or else a witness that changes only them."""
    oracle, names, width = options.oracle(query), query.domain.names, len(query.row)
    features = tuple(names[at] for at in seen)
    found = oracle.search_fixed(~np.isin(np.arange(width), list(seen)), query.fresh_budget())
    if found.refuted:
        others = [at for at in options.order(query) if at not in seen]
        core = shrink_core(oracle.search_fixed, others, width, query.fresh_budget())
        reason = reason_of(query, oracle, core, options)
        return Dependence(
            **query.result_fields(), features=features, reason=reason, within_data=False
        )
    if found.witness is None:
        return Dependence(**query.result_fields(), features=features)
    witness, outside, within_data = witness_like_data(query, oracle, seen, found.witness)
    (label,) = query.cite([witness], oracle.wanted)
    return Dependence(
        **query.result_fields(),
        features=features,
        flip=query.changes(witness[None, :])[0],
        witness_prediction=query.model.imported.label(label),
        outside_data=tuple(names[at] for at in outside),
        within_data=within_data if outside else True,
    )


def witness_like_data(
    query: Query, oracle: Oracle, seen: dict[int, Floats], witness: Ints
) -> tuple[Floats, tuple[int, ...], bool | None]:
    """Turn a witness into a row with seen values, as far as one exists.

    Also returns the features at which it has other values, and whether seen values alone can change
    the label, or None if that was not settled.
    """
    search = _WitnessSearch(query, oracle, seen, witness)
    within_data = search.keep_to_data()
    return *search.nearest_row(), within_data


class _WitnessSearch:
    """Improves a witness: values from the data first, then few changes, then small ones."""

    def __init__(
        self, query: Query, oracle: Oracle, seen: dict[int, Floats], witness: Ints
    ) -> None:
        self._query, self._oracle, self._witness = query, oracle, witness
        self._grid, self._budget = query.forest.grid, query.fresh_budget()
        self._seen = {
            at: _ends_of_cells(values, self._grid.cuts[at]) if self._is_number(at) else values
            for at, values in seen.items()
        }
        self._seen_cells = {at: self._cells_of(at, values) for at, values in self._seen.items()}
        self._allowed = {at: all_cells(self._grid, query.domain, at) for at in seen}

    def keep_to_data(self) -> bool | None:
        """Hold features to seen values, then to the row's own. Say whether all could be seen."""
        point = self._query.point
        real = {at: np.union1d(cells, point[at]) for at, cells in self._seen_cells.items()}
        possible = self._narrow(real)
        if not possible:
            for at, cells in real.items():
                self._narrow({at: cells})
        for at in real:
            self._narrow({at: point[at : at + 1]})
        return possible

    def nearest_row(self) -> tuple[Floats, tuple[int, ...]]:
        """The witness with the nearest seen values that work, and the features that have none."""
        query, point = self._query, self._witness.copy()
        values = {}
        for at in np.flatnonzero(point != query.point).tolist():
            cells = np.unique(self._seen_cells[at])
            works = cells[self._oracle.wanted.holds(moved(point, at, cells))]
            choices = np.flatnonzero(np.isin(self._seen_cells[at], works))
            if len(choices):
                # Halves cannot overflow. NaN sorts last, so it is chosen only if nothing else is.
                distances = np.abs(self._seen[at][choices] / 2 - query.row[at] / 2)
                best = choices[np.argsort(distances, kind="stable")[0]]
                point[at], values[at] = self._seen_cells[at][best], self._seen[at][best]
        row, changed = query.row_at(point), np.flatnonzero(point != query.point).tolist()
        for at in set(changed) & set(values):
            row[at] = values[at]
        return row, tuple(at for at in changed if at not in values)

    def _narrow(self, limits: dict[int, Ints]) -> bool | None:
        """Adopt further limits if a witness meets them. None means that the budget ran out."""
        allowed = self._allowed | limits
        if not all(self._witness[at] in cells for at, cells in limits.items()):
            found = self._find(allowed)
            if found.witness is None:
                return False if found.settled else None
            self._witness = found.witness
        self._allowed = allowed
        return True

    def _find(self, allowed: dict[int, Ints]) -> Outcome:
        """Look for a witness in these cells.

        A box cannot skip a number's cells, so it is split whenever a witness falls between them.
        """
        query, waiting, settled = self._query, [allowed], True
        while waiting:
            if self._budget.spent:
                return Outcome()
            part, box = waiting.pop(), self._grid.point_box(query.point)
            for at, cells in part.items():
                box = with_cells(self._grid, box, at, cells)
            found = self._oracle.search(
                box, self._budget.part(self._budget.left // _QUESTION_PARTS)
            )
            self._budget.charge(QUESTION_WORK)
            settled &= found.settled
            if found.witness is None:
                continue
            strays = [at for at, cells in allowed.items() if found.witness[at] not in cells]
            if not strays:
                return found
            cells = part[strays[0]]
            below = cells < found.witness[strays[0]]
            waiting += [part | {strays[0]: half} for half in (cells[below], cells[~below])]
        return Outcome(refuted=settled)

    def _cells_of(self, at: int, values: Floats) -> Ints:
        cells = self._grid.cuts[at].searchsorted(values) if self._is_number(at) else values
        return np.where(np.isnan(values), MISSING_CELL, cells).astype(np.int32)

    def _is_number(self, at: int) -> bool:
        return not isinstance(self._query.domain.features[at], Categorical)


def _ends_of_cells(values: Floats, cuts: Floats) -> Floats:
    """Of sorted distinct numbers, the least and the greatest in each cell, and NaN if it is last.

    No other can be the nearest to a row in another cell, so a row's work does not grow with `data`.
    """
    starts = np.concatenate([[0], values.searchsorted(np.append(cuts, np.inf), "right")])
    ends = np.union1d(starts, starts - 1)
    return np.asarray(values[ends[(ends >= 0) & (ends < len(values))]])
