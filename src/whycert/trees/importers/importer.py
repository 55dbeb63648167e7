"""From a user's model to a checked copy of it, for rows in a given form."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import InputError
from whycert.features.declarations import Categoricals, Declarations, Groups
from whycert.features.domain import Domain
from whycert.features.forms import FLOAT64, Form, dtypes_of, narrow
from whycert.features.layout import NO_MEMBER
from whycert.features.rows import is_missing, respelled
from whycert.features.tables import Table
from whycert.trees.importers.cutoffs import with_cutoff
from whycert.trees.importers.fidelity import check_copy
from whycert.trees.importers.folding import fold
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.inference import Evidence, widest_layout
from whycert.trees.importers.libraries.wrappers import at_threshold
from whycert.trees.importers.lineage import Shape, trace
from whycert.trees.importers.original import Original, as_accepted
from whycert.trees.importers.reading import Reading, blaming, quietly, read_model


class Importer:
    """Reads a model once, and copies it for each form of rows.

    In place of the model it takes another Importer of it, and then does not read it again.
    """

    def __init__(
        self,
        model: Any,
        data: Table | None = None,
        threshold: float | None = None,
        categorical: Categoricals | None = None,
        groups: Groups | None = None,
    ) -> None:
        earlier = model if isinstance(model, Importer) else None
        self._kind: str = earlier._kind if earlier else type(model).__name__
        with blaming(self._kind):
            self._as_read: Reading = earlier._as_read if earlier else read_model(model)
            reading = self._as_read
            if threshold is not None:
                reading = at_threshold(reading, _checked_threshold(threshold))
            self._reading, ensemble = reading, reading.ensemble
            self._lineage = lineage = trace(reading.steps, reading.width)

        self.underscored = ensemble.underscores_names and not reading.steps
        self.names, self.named = self._name_columns(data)
        if self.underscored and isinstance(groups, Mapping):
            given = (name for own in groups.values() if isinstance(own, Iterable) for name in own)
            self.names = respelled(self.names, list(map(str, given)))
        if self.underscored and isinstance(categorical, Iterable):
            self.names = respelled(self.names, list(map(str, categorical)))
        places = _places(data, self.names)
        in_data = {} if data is None else data.categories()
        categories = {
            at: in_data[places[strand.source]]
            for at, strand in enumerate(lineage.strands)
            if strand.shape is Shape.SAME and places.get(strand.source) in in_data
        }
        with blaming(self._kind):
            self._columns = ensemble.columns(categories)
            lineage.end_in(self._columns)

        declared = Declarations.of(categorical, groups, self.names)
        labelled = {*lineage.labels, *declared.categorical} & places.keys()
        seen = {at: _distinct(data.column(places[at])) for at in labelled} if data else {}
        full = frozenset(
            name
            for name, members in declared.groups.items()
            if _is_full(data, name, map(places.get, members))
        )
        framed = reading.names is not None
        self._evidence = Evidence(
            self.names, framed, lineage, declared, seen, full, ensemble.largest
        )

    @property
    def absent_is_missing(self) -> bool:
        """Whether the trees tell a sparse matrix's stored zeros from its absent ones."""
        return self._reading.ensemble.absent_is_missing

    @property
    def labelled(self) -> set[int]:
        """The columns whose values the model looks up, which data can add categories to."""
        return set(self._lineage.labels)

    def outline(self) -> Domain:
        """The features as far as the model alone tells them: enough to read the training table."""
        unlisted = {at: ["?"] for at, labels in self._lineage.labels.items() if not labels}
        return widest_layout(replace(self._evidence, seen=unlisted), Form()).domain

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
        return getattr(last, "dtype", FLOAT64).kind in "iu"

    def copy(self, form: Form) -> Imported:
        """Copy the model, and raise ModelError unless the copy agrees with it."""
        layout = widest_layout(self._evidence, form)
        with blaming(self._kind):
            original = as_accepted(Original(self._reading, layout), self._lineage)
            forest = with_cutoff(fold(original, self._lineage, self._columns), self._reading)
            imported = Imported(forest, original)
            check_copy(imported)
        return imported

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
    return list(
        dict.fromkeys(
            cell for cell in cells.tolist() if isinstance(cell, Hashable) and not is_missing(cell)
        )
    )


def _is_full(data: Table | None, group: str, places: Iterable[int | None]) -> bool:
    """Whether each row of the data has one of a group's categories, as a 1 or as a label."""
    if data is None:
        return False
    if flags := [data.column(place).astype(bool) for place in places if place is not None]:
        return bool(np.any(flags, axis=0).all())
    names = data.names or ()
    return group in names and NO_MEMBER not in data.column(names.index(group)).tolist()


def _checked_threshold(threshold: Any) -> float:
    is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
    if not (is_number and 0 <= float(threshold) <= 1):
        raise InputError(f"threshold must be a probability from 0 to 1; got {threshold!r}.")
    return threshold  # type: ignore[no-any-return]
