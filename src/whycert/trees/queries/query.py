"""One row under question, with the evidence that the real model has yet to confirm."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from whycert.features.domain import FEW_CELLS
from whycert.features.schema import Schema
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.kernels.evaluation import decide, locate, totals_of
from whycert.trees.model.arrays import Floats, Ints, Trees
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import Grid
from whycert.trees.queries.properties import HasLabel, Property
from whycert.trees.results.base import Changes
from whycert.trees.results.caveats import Caveat
from whycert.trees.results.metric import differs
from whycert.trees.search.budget import Budget
from whycert.trees.search.sensitivity import sensitivities


class Placement(NamedTuple):
    """Where a checked row stands on one of the model's forests."""

    schema: Schema
    forest: Forest
    point: Ints
    totals: Floats
    label: int


def place(schema: Schema, forest: Forest, rows: Floats) -> Iterator[Placement]:
    """The placement of each of some rows."""
    totals = totals_of(forest, points := locate(forest.grid, rows))
    return map(partial(Placement, schema, forest), points, totals, totals.argmax(axis=1).tolist())


class Query:
    """A checked row, its place on one of the model's forests, and its budget.

    Attributes
    ----------
    schema, domain
        In the user's names, and wide enough to hold the row. `domain` is the schema's free one.
    point, totals, label
        The row's cells on `forest`, its total for each label, and the position of its label.
    evidence, labels
        The row and all that were cited, with the labels that the real model must give them.
    claims
        Rows with a further property that the real model must confirm.
    """

    def __init__(
        self, model: PreparedModel, row: Floats, placed: Placement, budget: Budget
    ) -> None:
        self.model, self.row, self.budget, self.domain = model, row, budget, placed.schema.free
        self.schema, self.forest, self.point, self.totals, self.label = placed
        self.evidence, self.labels = [row[None, :]], [self.label]
        self.claims: list[tuple[Property, Floats]] = []

    @cached_property
    def weakest_first(self) -> list[int]:
        """The features that the model splits on, by how much of the row's margin rests on each."""
        trees, label = self.margin_view
        own = sensitivities(trees, self.point, label).tolist()
        return sorted(self.model.forests.accepted.by_weight, key=own.__getitem__)

    @property
    def margin_view(self) -> tuple[Trees, int]:
        """Trees, and the label whose lead in them stands for the row's margin in estimates."""
        if not self.forest.arithmetic.blend:
            return self.forest.trees, self.label
        return self.forest.routing, min(self.label, 1)

    def label_changes(self, forest: Forest | None = None) -> Property:
        """The property of having another label than the row's, on this forest or another copy."""
        return HasLabel(self.model.imported, forest or self.forest, self.label, negated=True)

    def fresh_budget(self, parts: int = 1) -> Budget:
        """As much work again as `budget` has, or one of so many parts of it, by its deadline."""
        return self.budget.renewed(self.budget.left // parts)

    def cite(self, witnesses: list[Floats] | Floats, *properties: Property) -> list[int]:
        """Have the real model confirm that rows have some properties. Return the rows' labels."""
        if not len(witnesses):
            return []
        rows, labels = np.asarray(witnesses), list[int]()
        for each in properties:
            if each.forest is not self.forest:
                require_true(each.holds(locate(each.forest.grid, rows)).all())
                self.claims.append((each, rows))
            else:  # If one label will do, the replay of that label is all the test that it needs.
                allowed = each.labels
                labels = labels or (self.labels_of(rows) if allowed[1:] else allowed * len(rows))
                require_true(set(labels) <= set(allowed))
        labels = labels or self.labels_of(rows)
        self.evidence.append(rows)
        self.labels += labels
        return labels

    def labels_of(self, rows: Floats) -> list[int]:
        """The labels that our copy gives some checked rows."""
        labels: list[int] = decide(self.forest, locate(self.forest.grid, rows)).tolist()
        return labels

    def row_at(self, point: Ints) -> Floats:
        """A plain row in the cells of a point, or one for each of a table of points."""
        return witness_row(self.forest.grid, self.row, self.point, point)

    def changes(self, rows: Floats) -> list[Changes]:
        """Where each of some checked rows differs from the row, in the user's names and values."""
        if rows.size <= FEW_CELLS:
            cells = list(zip(self.domain.features, self.row.tolist(), strict=True))
            return [
                tuple(
                    (feature.name, feature.decode(new))
                    for (feature, old), new in zip(cells, line, strict=True)
                    if new != old and not (math.isnan(old) and math.isnan(new))
                )
                for line in rows.tolist()
            ]
        lines, features = differs(self.row, rows).nonzero()
        names = map(self.domain.names.__getitem__, features.tolist())
        pairs = zip(names, self.domain.decode(features, rows[lines, features]), strict=True)
        counts = np.bincount(lines, minlength=len(rows)).tolist()
        return [tuple(islice(pairs, count)) for count in counts]

    def result_fields(self) -> dict[str, Any]:
        """The fields of `RowResult`."""
        imported = self.model.imported
        return {
            "prediction": imported.predictions(self.row[None, :], [self.label])[0],
            "interval": imported.interval,
            "values": self.domain.decode_row(self.row),
            "domain": self.domain,
            "model_fingerprint": imported.fingerprint,
            "model_caveats": model_caveats(self.model) + marker_caveats(self.model, self.evidence),
        }


def marker_caveats(model: PreparedModel, tables: list[Floats]) -> tuple[Caveat, ...]:
    """About a row, which comes first, and those that its result cites."""
    possible, forest = model.possible_markers, model.imported.forest
    cells = possible.in_rows(np.concatenate(tables), forest) if possible and tables else ()
    return (Caveat("marker", cells),) * bool(cells)


def model_caveats(model: PreparedModel) -> tuple[Caveat, ...]:
    """The caveats that hold for every row."""
    found = (Caveat("label_positions"),) if model.imported.labels_are_positions else ()
    formulas = tuple((column.feature.name, column.text) for column in model.derived)
    return (*found, Caveat("derived", formulas)) if formulas else found


def require_true(holds: object) -> None:
    """Fail if our own copy of the model rejects a witness, which is no fault of the model's."""
    if not holds:
        raise AssertionError("A search gave a false witness. Please report this fault.")


def witness_row(grid: Grid, row: Floats, point: Ints, witness: Ints) -> Floats:
    """The row, with plain values wherever the witness's cell differs from the row's `point`.

    A table of witnesses gives a table of rows.
    """
    values, changed = np.empty(witness.shape), (witness != point).nonzero()
    values[...], features = row, changed[-1]
    values[changed] = grid.plain_values(features, witness[changed], row[features])
    return values
