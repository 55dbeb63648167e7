"""The model under explanation, and a user's rows read for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from whycert.features.domain import Domain
from whycert.features.rows import Checked
from whycert.features.schema import Schema
from whycert.features.tables import Table
from whycert.trees.assembly import restrict
from whycert.trees.forest import Forest
from whycert.trees.importers import import_model
from whycert.trees.importers.imported import Imported
from whycert.trees.search.arrays import Floats, Ints


@dataclass(frozen=True)
class Forests:
    """A model's forest over each of a schema's domains. It holds nothing of the real model."""

    accepted: Forest
    free: Forest
    usual: Forest

    def over(self, domain: Domain) -> Forest:
        """The forest whose cells each hold a value of a domain, within the accepted one."""
        for forest in (self.free, self.usual):
            if forest.grid.domain.has_numbers_of(domain):
                return forest
        return restrict(self.accepted, domain)

    def place(self, row: Floats, domain: Domain) -> tuple[Forest, Ints, int]:
        """The forest over a domain that holds a checked row, and the row's cells and label."""
        forest = self.over(domain)
        points = forest.grid.points(row[None, :])
        return forest, points[0], int(forest.decide(points)[0])


@dataclass(frozen=True, eq=False)
class Subject:
    """A model and our copy of it, with what the training data says of its features."""

    imported: Imported
    schema: Schema
    forests: Forests
    data: Floats | None  # checked


@dataclass(frozen=True, eq=False)
class Case:
    """One checked row, and a schema in the user's names whose domains all hold it."""

    row: Floats
    schema: Schema


@dataclass(frozen=True, eq=False)
class Rows:
    """A user's table, checked for the subject that takes rows in its form."""

    subject: Subject
    schema: Schema
    checked: Checked

    def cases(self) -> Iterator[Case]:
        """Each row in turn. No case depends on another row."""
        for at, row in enumerate(self.checked.values):
            yield Case(row, self.schema.including(row, self.checked.unseen(at)))


class Subjects:
    """Reads rows for a model."""

    def __init__(self, model: Any, data: Table | None) -> None:
        imported, rows = import_model(model), None
        schema = Schema.of_model(imported.forest.grid.domain, imported.named)
        if data is not None:
            rows, schema = schema.with_data(data)
        forest = imported.forest
        forests = Forests(forest, restrict(forest, schema.free), restrict(forest, schema.usual))
        self.reference = Subject(imported, schema, forests, rows)

    def read(self, table: Table) -> Rows:
        """Check a table."""
        checked, schema = self.reference.schema.read(table)
        return Rows(self.reference, schema, checked)
