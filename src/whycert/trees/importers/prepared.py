"""A model made ready for questions, and a user's rows read for it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from whycert.errors import InputError, WhycertError
from whycert.features.derived import Derived, check_against, read_derived
from whycert.features.domain import Domain
from whycert.features.forms import Form
from whycert.features.rows import Checked, boolean_columns, category_orders, respelled
from whycert.features.schema import Schema
from whycert.features.tables import Table
from whycert.trees.importers import markers
from whycert.trees.importers.as_passed import check_as_passed
from whycert.trees.importers.fidelity import check_on_data
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.importer import Importer
from whycert.trees.importers.training import decided_alike, read_training_rows, with_finite_values
from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.model.assembly import restrict
from whycert.trees.model.forest import Forest


@dataclass(frozen=True)
class Forests:
    """A model's forest over each of a schema's domains. It holds nothing of the real model."""

    accepted: Forest
    free: Forest
    usual: Forest
    # The last one made for a row beyond those. Rows like it tend to follow.
    _last: list[Forest] = field(default_factory=list, init=False, repr=False, compare=False)

    def over(self, domain: Domain) -> Forest:
        """The forest whose cells each hold a value of a domain, within the accepted one."""
        for forest in (self.free, self.usual, *self._last):
            if forest.grid.domain.has_numbers_of(domain):
                return forest
        self._last[:] = [forest := restrict(self.accepted, domain)]
        return forest


@dataclass(frozen=True, eq=False)
class PreparedModel:
    """A model and our copy of it, with what the training data says of its features."""

    imported: Imported
    schema: Schema
    forests: Forests
    data: Floats | None  # checked, and laid out by column, as most scans read it
    derived: tuple[Derived, ...] = ()
    data_positions: Longs | None = None  # in the user's table, if `data` may lack some of its rows
    orders: dict[int, tuple[Any, ...]] = field(default_factory=dict)  # of its ordered categories
    possible_markers: markers.PossibleMarkers | None = None  # if the model may have one


@dataclass(frozen=True, eq=False)
class Rows:
    """A user's table, checked for the copy of the model that takes rows in its form."""

    model: PreparedModel
    schema: Schema
    checked: Checked


class PreparedModels:
    """Reads rows for a model, and copies it anew for rows in a form that it decides differently."""

    def __init__(self, importer: Importer, data: Table | None, derived: Any = None) -> None:
        self._importer, self._derived = importer, derived
        data = None if data is None else importer.aligned(data)
        self._form = Form() if data is None else importer.form_of(data, all_dtypes=True)
        self._data: Floats | None = None
        self._positions: Longs | None = None
        self._orders: dict[int, tuple[Any, ...]] = {}
        imported = importer.copy(self._form)
        if data is not None:
            self._read_data(imported, data)
        self.reference = self._prepare(imported)
        if self._data is not None:
            check_against(self.reference.derived, self._data)
        self._by_form = {self._form: self.reference}
        self._tried: dict[Form, PreparedModel | None] = {}

    @property
    def underscored(self) -> bool:
        """Whether the model's names have underscores where the user's may have spaces."""
        return self._importer.underscored

    @property
    def fingerprints(self) -> set[str]:
        """Those of the model's copies so far."""
        return {model.imported.fingerprint for model in self._by_form.values()}

    def read(self, table: Table) -> Rows:
        """Check a table."""
        table = self._importer.aligned(table)
        rows = self._read(table, self._importer.form_for(table, self._form))
        check_as_passed(rows.model.imported.original, table, rows.checked)
        if self._importer.may_have_marker:
            markers.check_rows(rows.model.imported, rows.checked, self._data)
        return rows

    def check_for_markers(self, table: Table) -> None:
        """Where there is no data to show a marker of missing values, look for one in a table."""
        if self._importer.may_have_marker and self._data is None:
            rows = self.read(table)
            markers.check_table(rows.model.imported, rows.checked)

    def read_to_replay(self, table: Table, like: Table | None) -> Rows:
        """Check witnesses, which keep no trace of the form of the rows that they were found for."""
        importer = self._importer
        table = importer.aligned(table)
        if like is not None:
            return self._read(table, importer.form_for(importer.aligned(like), self._form))
        form = self._form.narrowed_by(importer.form_of(table, all_dtypes=False))
        if len(self._by_form) > 1 and form == self._form:
            raise InputError(
                "This explainer has been given rows in several forms (sparse, or float32), which "
                "the model can decide differently. Name one: model_input(rows, like=X)."
            )
        return self._read(table, form)

    def with_fingerprint(self, fingerprint: str, forms: Iterable[Form]) -> PreparedModel | None:
        """The copy that has a fingerprint, among those for rows read so far or in some forms."""
        for form in chain(list(self._by_form), forms):
            if form not in self._by_form and form not in self._tried:
                self._tried[form] = None
                with suppress(WhycertError, ImportError):  # The model does not take such rows.
                    self._tried[form] = self._prepare(self._importer.copy(form))
            model = self._by_form.get(form) or self._tried[form]
            if model and model.imported.fingerprint == fingerprint:
                return model
        return None

    def _read_data(self, imported: Imported, data: Table) -> None:
        if not data.height:
            raise InputError("data has no rows. Pass the training rows, or leave it out.")
        table, schema = self._features_of(data, imported), self._schema_of(imported)
        rows = read_training_rows(imported, schema, table)
        imported.original.layout.check_markers(data, rows.values)
        if self._importer.may_have_marker:
            markers.check_training_data(imported, rows)
        check_on_data(imported, data, rows.values)
        self._booleans = boolean_columns(table, schema.accepted)
        self._orders = category_orders(table, schema.accepted)
        self._finite = with_finite_values(rows.values)
        self._positions = decided_alike(imported, rows.values, self._finite)
        kept = self._finite if self._positions is None else self._finite[self._positions]
        self._data = np.asfortranarray(kept)

    def _read(self, table: Table, form: Form) -> Rows:
        if form not in self._by_form:
            self._by_form[form] = self._prepare(self._importer.copy(form))
        model = self._by_form[form]
        schema = model.schema
        if self.underscored and schema.named:
            names = respelled(schema.accepted.names, table.names)
            schema = schema if names == schema.accepted.names else schema.renamed(names)
        checked, schema = schema.read(self._features_of(table, model.imported))
        model.imported.original.layout.check_markers(table, checked.values)
        if not checked.values.flags.c_contiguous:  # Questions go through it a row at a time.
            checked = replace(checked, values=np.ascontiguousarray(checked.values))
        return Rows(model, schema, checked)

    def _prepare(self, imported: Imported) -> PreparedModel:
        forest, schema = imported.forest, self._schema_of(imported)
        forests = Forests(forest, restrict(forest, schema.free), restrict(forest, schema.usual))
        derived = read_derived(self._derived, schema.free)
        is_open = self._importer.may_have_marker
        possible = markers.possible_markers(imported, self._data) if is_open else None
        return PreparedModel(
            imported, schema, forests, self._data, derived, self._positions, self._orders, possible
        )

    def _schema_of(self, imported: Imported) -> Schema:
        schema = Schema.of_model(imported.forest.grid.domain, self._importer.named)
        return schema if self._data is None else schema.like(self._finite, self._booleans)

    def _features_of(self, table: Table, imported: Imported) -> Table:
        if table.stores_zeros and self._importer.absent_is_missing:
            raise InputError(
                "The sparse matrix stores zeros, which the model tells from absent entries. Call "
                "its eliminate_zeros(), both here and where the model is called."
            )
        return imported.original.layout.features_of(table)
