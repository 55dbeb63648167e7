"""The limits that are forests of their own: further models, implications and plausibility."""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from whycert.errors import InputError, WhycertError
from whycert.features.domain import Domain
from whycert.features.tables import Table, as_table
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.importer import Importer
from whycert.trees.importers.prepared import PreparedModels, Rows
from whycert.trees.recourse.limit_trees import KeepsLimit, implication_forest
from whycert.trees.recourse.other_models import agreement, narrower_ranges
from whycert.trees.recourse.plausibility import plausibility
from whycert.trees.recourse.problem import Requirement
from whycert.trees.results.constraints import Constraint

_MOST_KEPT = 32


class OtherModels:
    """Copies the models of `also` with the explainer's own options, and keeps the latest copies."""

    def __init__(self, importer: Callable[[Any, Table | None], Importer]) -> None:
        self._importer = importer
        self._kept: list[tuple[Any, object, Imported]] = []

    def copies(self, given: Any, rows: Rows) -> list[Imported]:
        """Each model's copy, for rows in the form of these."""
        models = given if isinstance(given, list | tuple) else [given]
        return [self._copy(model, rows, number) for number, model in enumerate(models, start=1)]

    def _copy(self, model: Any, rows: Rows, number: int) -> Imported:
        own, prepared = rows.model, getattr(model, "_models", None)
        state = model if isinstance(prepared, PreparedModels) else _digest(model)
        for known, explained, copy in self._kept:
            if known == state and explained is own.imported:
                return copy
        layout = own.imported.original.layout
        sample = rows.checked.values if len(rows.checked.values) or own.data is None else own.data
        try:
            if not isinstance(prepared, PreparedModels):
                table = None if own.data is None else as_table(layout.table(own.data, {}))
                prepared = PreparedModels(self._importer(model, table), table)
            copy = prepared.read(as_table(layout.table(sample[:1], {}))).model.imported
        except WhycertError as error:
            raise InputError(
                f"{_name(number)} cannot stand beside the explained model: {error} If it needs "
                "options of its own, pass its TreeExplainer."
            ) from error
        self._kept = [*self._kept, (state, own.imported, copy)][-_MOST_KEPT:]
        return copy


def _digest(model: Any) -> object:
    """A key that changes when a model is fitted again in place."""
    try:
        return hashlib.sha256(pickle.dumps(model)).hexdigest()
    except (pickle.PicklingError, AttributeError, TypeError):  # It may hold a lambda.
        return object()


def keyed(limits: Mapping[str, Any], others: Iterable[Imported]) -> dict[str, Any]:
    """The options with plain data in place of models, as the key of a cache."""
    key = dict(limits)
    if "also" in key:
        key["also"] = [id(copy) for copy in others]  # The cached value keeps them alive.
    if hasattr(detector := key.get("plausible"), "offset_"):
        key["plausible"] = _digest(detector)
    return key


def read_requirements(
    rows: Rows, constraints: Iterable[Constraint], others: list[Imported], plausible: Any, seed: int
) -> tuple[Requirement, ...]:
    """The requirements of some constraints, and of the options `also` and `plausible`."""
    imported, domain, found = rows.model.imported, rows.schema.free, []
    for each in (each for each in constraints if each.kind == "implies"):
        found.append(Requirement(each, None, _kept_limit(imported, domain, each)))
    for number, other in enumerate(others, start=1):
        constraint = Constraint("also", (), (number, other.fingerprint))
        for label, wanted in enumerate(agreement(imported, domain, other, _name(number))):
            found.append(Requirement(constraint, label, wanted))
        for each in narrower_ranges(imported, domain, wanted.translation):
            found.append(Requirement(constraint, None, _kept_limit(imported, domain, each)))
    if plausible is not False and plausible is not np.False_:
        inlier = plausibility(rows.model, domain, plausible, seed)
        share = inlier.detector.contamination
        fitting = () if hasattr(plausible, "offset_") else (share, seed)  # so `verify` can refit it
        constraint = Constraint("plausible", (), (inlier.forest.fingerprint, *fitting))
        found.append(Requirement(constraint, None, inlier))
    return tuple(found)


def _kept_limit(imported: Imported, domain: Domain, limit: Constraint) -> KeepsLimit:
    forest = implication_forest(imported.forest.grid.domain.renamed(domain.names), limit)
    return KeepsLimit(imported, forest, 0)


def _name(number: int) -> str:
    return f"Model {number} of also"
