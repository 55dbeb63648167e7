"""Finds again the witnesses that a result rests on and does not store."""

import numpy as np

from whycert.trees.audit.errors import UnsettledError
from whycert.trees.audit.regions import Options, Region
from whycert.trees.audit.verifier import Verifier
from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import MISSING_CELL, Floats, Ints
from whycert.trees.queries.oracle import QUESTION_WORK, SearchOracle
from whycert.trees.queries.properties import HasLabel
from whycert.trees.reasons.boxes import with_cells
from whycert.trees.results.base import RowResult
from whycert.trees.results.metric import differs


class Witnesses:
    """Rows with another label than a result's own, from the ordinary search.

    Nothing rests on that search. Its rows count only once `replay` has put them to the real model,
    and where it finds none, the caller must still ask the checker.
    """

    def __init__(self, verifier: Verifier, result: RowResult, row: Floats) -> None:
        self._verifier, self._label, self._row = verifier, result.prediction, row
        forest, own = verifier.forest, verifier.position(result.prediction)
        self._grid, self._origin = forest.grid, locate(forest.grid, row[None, :])[0]
        wanted = HasLabel(verifier.model.imported, forest, own, negated=True)
        self._oracle = SearchOracle(wanted, verifier.domain, self._origin)
        self._parts: dict[tuple[int, Options], tuple[Ints, Ints]] = {}
        self._rows: list[Floats] = []

    def find(self, region: Region) -> Floats | None:
        """A row whose every value is the region's or the result's own, if there seems to be one."""
        prover, parts = self._verifier.prover, [self._part(*each) for each in enumerate(region)]
        box = self._grid.point_box(self._origin)
        box[np.argsort(self._grid.owners, kind="stable")] = np.concatenate([w for _, w in parts])
        prover.budget.charge(QUESTION_WORK + 200 * len(region))
        prover.require_budget()
        found = self._oracle.search(box, prover.budget)
        if found.witness is None:
            if not found.refuted:
                prover.require_budget()
            return None
        row = self._row.copy()
        for at in np.flatnonzero(found.witness != self._origin).tolist():
            row[at] = next(iter(region[at].values[parts[at][0] == found.witness[at]]), row[at])
        self._rows.append(row)
        return row

    def changes(self, at: int, region: Region) -> bool:
        """Whether there is a row in a region whose feature `at` lacks the result's own value."""
        if (found := self.find(region)) is not None and not differs(self._row[at], found[at]):
            raise UnsettledError("the search contradicts the checker.")
        return found is not None

    def replay(self) -> None:
        """Give up unless the real model gives every row found so far another label."""
        if self._rows and self._label in self._verifier.replay(self._rows):
            raise UnsettledError("the real model does not confirm the search's witness.")

    def _part(self, at: int, options: Options) -> tuple[Ints, Ints]:
        """The options' cells, and the feature's words of a box that holds them."""
        if (at, options) not in self._parts:
            values, is_number = options.values, hasattr(self._grid.domain.features[at], "bits")
            places = self._grid.cuts[at].searchsorted(values) if is_number else values
            cells = np.where(np.isnan(values), MISSING_CELL, places).astype(np.int32)
            box = with_cells(self._grid, np.zeros_like(self._grid.owners), at, cells)
            self._parts[at, options] = cells, box[self._grid.owners == at]
        return self._parts[at, options]
