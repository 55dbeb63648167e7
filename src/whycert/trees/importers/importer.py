"""From a user's model to a checked copy of it, for rows in a given form."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whycert.display import listing
from whycert.errors import InputError, ModelError
from whycert.features.declarations import Categoricals, Declarations, Groups
from whycert.features.domain import Domain
from whycert.features.forms import FLOAT64, Form, dtypes_of, narrow
from whycert.features.layout import NO_MEMBER
from whycert.features.rows import as_label, is_missing, respelled
from whycert.features.tables import Table
from whycert.trees.importers.blends import Tables
from whycert.trees.importers.cutoffs import with_cutoff
from whycert.trees.importers.ensemble import Coding, Unrecorded
from whycert.trees.importers.fidelity import check_copy
from whycert.trees.importers.floats import LARGEST_FLOAT32
from whycert.trees.importers.folding import fold
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.inference import Evidence, widest_layout
from whycert.trees.importers.lineage import Shape
from whycert.trees.importers.measuring import above_floors
from whycert.trees.importers.opened import Opened
from whycert.trees.importers.original import Original, as_accepted
from whycert.trees.importers.reading import blaming, quietly
from whycert.trees.importers.steps import trace_columns


class Importer:
    """Reads a model once, and copies it for each form of rows. The options are TreeExplainer's."""

    def __init__(
        self,
        model: Any,
        data: Table | None = None,
        *,
        threshold: float | Iterable[float] | None = None,
        labels: Iterable[Any] | None = None,
        missing: float | None = None,
        categorical: Categoricals | None = None,
        categories: Categoricals | None = None,
        groups: Groups | None = None,
    ) -> None:
        opened = Opened.of(model).completed(missing=missing, labels=labels, threshold=threshold)
        self._opened, self._reading = opened, opened.reading
        with blaming(opened.kind):
            self._lineage = lineage = trace_columns(self._reading)

        self.underscored = opened.underscored
        self.names, self.named = self._name_columns(opened.text if data is None else data)
        members = groups.values() if isinstance(groups, Mapping) else ()
        for given in (*members, categorical, categories):
            if self.underscored and isinstance(given, Iterable):
                self.names = respelled(self.names, list(map(str, given)))
        data = None if data is None else self.aligned(data)
        declared = Declarations.of(categorical, groups, categories, self.names)
        with blaming(opened.kind):
            self._columns = self._reading.ensemble.columns(self._coding(data, declared))
            lineage.end_in(self._columns)
        self._check_coding(declared)

        places = _places(data, self.names)
        labelled = {*lineage.labels, *declared.categorical} & places.keys()
        seen = {at: _distinct(data.column(places[at])) for at in labelled} if data else {}
        full = frozenset(
            name
            for name, members in declared.groups.items()
            if _is_full(data, name, map(places.get, members))
        )
        framed, largest = self._reading.names is not None, self._reading.ensemble.largest
        self._evidence = Evidence(self.names, framed, lineage, declared, seen, full, largest)

    @property
    def absent_is_missing(self) -> bool:
        """Whether the trees tell a sparse matrix's stored zeros from its absent ones."""
        return self._reading.ensemble.absent_is_missing

    @property
    def may_have_marker(self) -> bool:
        """Whether a number could mark a missing value without our knowing."""
        return Unrecorded.MISSING in self._opened.unrecorded

    @property
    def labelled(self) -> set[int]:
        """The columns whose values the model looks up, which data can add categories to."""
        return set(self._lineage.labels)

    def outline(self) -> Domain:
        """The features as far as the model alone tells them: enough to read the training table."""
        # Where the model lists no labels, any text is one, though it may read "None" or "NA".
        cells = self._cells(self._opened.text)
        unlisted = {
            at: [text for text in cells(at) if text.strip()] or ["?"]
            for at, labels in self._lineage.labels.items()
            if not labels or at in self._lineage.partial
        }
        declared = replace(self._evidence.declared, categorical={})  # Data will list their codes.
        evidence = replace(self._evidence, seen=unlisted, declared=declared)
        return widest_layout(evidence, Form()).domain

    def aligned(self, table: Table) -> Table:
        """The table, with columns that integers label under the names that the model gives them."""
        if table.numbered and self.named and all(name.isdigit() for name in self.names):
            names = tuple(map(str, range(table.width)))
            return replace(table, names=names) if set(names) & set(self.names) else table
        if table.names and not (self.named or table.ordered) and all(map(str.isdigit, table.names)):
            return replace(table, names=tuple(f"x{name}" for name in table.names))
        return table

    def form_for(self, table: Table, usual: Form) -> Form:
        """The form in which the model gets a table: its own, or else the data's `usual` one."""
        own = self.form_of(table, all_dtypes=False)
        if not table.typed or usual == Form():
            return usual.narrowed_by(own)
        if not usual.dtypes:
            return own
        if table.one_dtype:
            dtype = next(iter(table.dtypes()), np.dtype(object))
            is_usual = dtype.kind == "O" or dtype == np.result_type(*usual.dtypes)
        else:
            is_usual = replace(self.form_of(table, all_dtypes=True), sparse=usual.sparse) == usual
        # Trees that cast to float32 decide alike whether or not their input was cast before.
        casts = not self._reading.steps and self._reading.ensemble.largest == LARGEST_FLOAT32
        if is_usual or (casts and np.dtype(np.float16) not in usual.dtypes):
            return replace(usual, sparse=own.sparse)
        return own

    def form_of(self, table: Table, *, all_dtypes: bool) -> Form:
        """As much of a table's form as can change a decision, or else with `all_dtypes`."""
        computed, ensemble = bool(self._lineage.computed), self._reading.ensemble
        minds_sparsity = computed or ensemble.minds_sparsity
        if minds_sparsity and self._reading.steps and table.has_sparse_columns():
            raise InputError(
                "The frame has sparse columns, which some steps keep and others fill in. Give "
                "the model and whycert frame.sparse.to_dense(), or frame.sparse.to_coo()."
            )
        sparse = table.sparse and minds_sparsity
        if not (all_dtypes or computed or ensemble.integers_as_float32):
            return Form(sparse)
        dtypes = dtypes_of(
            table, respelled(self.names, table.names) if self.underscored else self.names
        )
        if ensemble.integers_as_float32 and not computed and self._ends_in_integers(table, dtypes):
            return Form(sparse, (np.dtype(np.float32),) * len(dtypes))
        own = narrow(dtypes, beside_narrow_floats=computed and self._lineage.makes_narrow_floats)
        if not own or not (all_dtypes or computed):
            return Form(sparse)
        return Form(sparse, own, table.library if computed else "pandas")

    def _ends_in_integers(self, table: Table, dtypes: Sequence[np.dtype[Any]]) -> bool:
        """Whether the trees get an array of integers from a table."""
        if not dtypes or not (table.is_array or self._reading.steps):
            return False
        try:
            with quietly():
                last = self._reading.transform(table.excerpt(1, self.names))
        except Exception:  # The model does not take the table as it is.
            return False
        last = np.asarray(last) if type(last) is list else last
        tables = last if isinstance(last, Tables) else [last]
        return any(getattr(own, "dtype", FLOAT64).kind in "iu" for own in tables)

    def copy(self, form: Form) -> Imported:
        """Copy the model, and raise ModelError unless the copy agrees with it."""
        self._require_all_labels()
        layout = widest_layout(self._evidence, form)
        with blaming(self._opened.kind):
            original = above_floors(Original(self._reading, layout), self._lineage)
            original = as_accepted(original, self._lineage)
            forest = with_cutoff(fold(original, self._lineage, self._columns), self._reading)
            imported = Imported(forest, original, Unrecorded.LABELS in self._opened.unrecorded)
            check_copy(imported)
        return imported

    def _require_all_labels(self) -> None:
        given = self._evidence.seen.keys() | self._evidence.declared.categorical.keys()
        if names := [self.names[at] for at in sorted(self._lineage.partial - given)]:
            raise InputError(
                f"The model's steps list only some of the categories of {listing(names)}. Pass the "
                "training rows as data= or --data, or list the categories in categorical=."
            )

    def _coding(self, data: Table | None, declared: Declarations) -> Coding:
        """What is known of the columns that reach the trees as the user gives them."""
        traces, places = self._lineage.traces, _places(data, self.names)
        sources = {at: own.source for at, own in enumerate(traces) if own.shape is Shape.SAME}
        by_place = {} if data is None else data.categories()
        in_data = {source: by_place[at] for source, at in places.items() if at in by_place}
        # Only the user's own table shows, by a dtype other than category, that it holds codes.
        is_own = data is not None and data.native is not None
        codes = {*declared.categorical, *(places.keys() - in_data.keys() if is_own else ())}
        table = data if self._opened.text is None else self._opened.text
        cells = self._cells(table)

        def by_column(by_source: Mapping[int, Any]) -> dict[int, Any]:
            return {at: by_source[source] for at, source in sources.items() if source in by_source}

        return Coding(
            name=lambda at: self.names[traces[at].source],
            listed=by_column(declared.categories),
            in_data=by_column(in_data),
            codes={at for at in range(len(traces)) if at not in sources or sources[at] in codes},
            cells=None if table is None else lambda at: cells(sources[at]) if at in sources else (),
        )

    def _cells(self, table: Table | None) -> Callable[[int], list[Any]]:
        """What gives a table's distinct cells in one of the model's columns."""
        places = _places(table, respelled(self.names, table.names if table else None))
        return lambda at: _distinct(table.column(places[at])) if table and at in places else []

    def _check_coding(self, declared: Declarations) -> None:
        """Refuse labels that the model would not get, and codes that a file may have mislaid."""
        native = self._lineage.native
        takers = {
            at
            for at, own in native.items()
            if own.as_category or own.labels == declared.categories.get(at)
        }
        if unused := [self.names[at] for at in declared.categories if at not in takers]:
            raise InputError(
                f"The model needs no labels for {listing(unused)}. Leave them out of categories= "
                "or --categories. To declare columns of codes, use categorical= or --categorical."
            )
        unsure = [self.names[at] for at in sorted(native.keys() - declared.categorical.keys())]
        if unsure and Unrecorded.CODES in self._opened.unrecorded:
            raise ModelError(
                f"The model's file does not record whether {listing(unsure)} held labels or codes. "
                "If Python saved it, it is truncated. If the table holds the codes themselves, "
                "name those columns in --categorical."
            )

    def _name_columns(self, data: Table | None) -> tuple[tuple[str, ...], bool]:
        """The names of the model's columns, and whether they are more than x0, x1, ..."""
        given, width = None if data is None else data.names, self._reading.width
        if (names := self._reading.names) is not None:
            return (respelled(names, given) if self.underscored else names), True
        if data is not None and given is not None and data.ordered and len(given) == width:
            return given, True
        return tuple(f"x{at}" for at in range(width)), False


def _places(data: Table | None, names: tuple[str, ...]) -> Mapping[int, int]:
    """Where the data has each of the model's columns."""
    if data is None:
        return {}
    own = {name: place for place, name in enumerate(data.names or names[: data.width])}
    return {at: own[name] for at, name in enumerate(names) if name in own}


def _distinct(cells: NDArray[Any]) -> list[Any]:
    values = list(map(as_label, pd.unique(cells))) if cells.dtype.kind == "M" else cells.tolist()
    try:
        distinct = dict.fromkeys(values)
    except TypeError:
        distinct = dict.fromkeys(cell for cell in values if isinstance(cell, Hashable))
    return [cell for cell in distinct if not is_missing(cell)]


def _is_full(data: Table | None, group: str, places: Iterable[int | None]) -> bool:
    """Whether each row of the data has one of a group's categories, as a 1 or as a label."""
    if data is None:
        return False
    if flags := [data.column(place).astype(bool) for place in places if place is not None]:
        return bool(np.any(flags, axis=0).all())
    names = data.names or ()
    return group in names and NO_MEMBER not in data.column(names.index(group)).tolist()
