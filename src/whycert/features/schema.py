"""What a model and its training data say about the features, and so how rows are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain, Feature, Numeric
from whycert.features.rows import Checked, read_rows
from whycert.features.tables import Table


@dataclass(frozen=True)
class Schema:
    """Three domains, each within the one before."""

    accepted: Domain  # by the model; rows are checked against it
    free: Domain  # what proofs range over
    usual: Domain  # like the data; witnesses come from it where they can
    named: bool  # False while the features are only x0, x1, ...

    @classmethod
    def of_model(cls, accepted: Domain, named: bool) -> Self:
        """The schema when there is no data."""
        free = Domain(tuple(_with_unseen(feature, None) for feature in accepted.features))
        usual = Domain(tuple(replace(feature, missing=False) for feature in free.features))
        return cls(accepted, free, usual, named)

    def like(self, rows: NDArray[np.float64], booleans: Sequence[bool]) -> "Schema":
        """The schema of a model's checked training rows, some of whose columns were boolean."""
        free, usual = zip(*map(_observed, self.free.features, rows.T, booleans), strict=True)
        return replace(self, free=Domain(free), usual=Domain(usual))

    def read(self, table: Table) -> tuple[Checked, "Schema"]:
        """The checked rows, and the schema under the names that the user knows them by."""
        schema, own = self, self.accepted.names
        if table.names is not None and not self.named:
            given = tuple(filter(set(own).__contains__, table.names))
            if len(given) < len(own) and table.ordered:
                schema = self._named_by(table)  # The model itself takes a frame by position.
            elif len(given) < len(own) or (table.ordered and given != own):
                raise InputError(
                    "The model was fitted without column names, so these could mean the wrong "
                    "features. Use x0, x1, ... in order, or name the features with the training "
                    "frame: TreeExplainer(model, data=frame)."
                )
        return read_rows(table, schema.accepted), schema

    def including(self, row: NDArray[np.float64], unseen: Mapping[int, Any]) -> "Schema":
        """The schema whose domains all hold a row's own values, with its `unseen` labels."""
        values, accepted = row.tolist(), self.accepted
        if unseen:
            features = list(accepted.features)
            for at, label in unseen.items():
                features[at] = _with_unseen(features[at], label)
            accepted = Domain(tuple(features))
        free, usual = (domain.including(values, accepted) for domain in (self.free, self.usual))
        return Schema(accepted, free, usual, self.named)

    def renamed(self, names: Sequence[str]) -> "Schema":
        """The same schema under the user's names."""
        if (schema := self._last_renamed.get(key := tuple(names))) is None:
            accepted, free, usual = (d.renamed(key) for d in (self.accepted, self.free, self.usual))
            self._last_renamed.clear()
            self._last_renamed[key] = schema = Schema(accepted, free, usual, named=True)
        return schema

    @cached_property
    def _last_renamed(self) -> dict[tuple[str, ...], "Schema"]:
        return {}

    def _named_by(self, table: Table) -> "Schema":
        if table.names is None or table.width != len(self.accepted.names):
            raise InputError(
                f"The model takes {len(self.accepted.names):,} features, but got {table.width:,} "
                "columns. It was fitted without names, so pass just its columns, in order."
            )
        return self.renamed(table.names)


def _with_unseen(feature: Feature, label: Any) -> Feature:
    return replace(feature, unseen=label) if isinstance(feature, Categorical) else feature


def _observed(
    feature: Feature, column: NDArray[np.float64], boolean: bool
) -> tuple[Feature, Feature]:
    """A feature's free values and its usual ones, given its column of the data."""
    feature = replace(feature, missing=bool(np.isnan(column).any()))
    if not isinstance(feature, Numeric):
        return feature, feature
    if boolean:
        feature = replace(feature, low=0.0, high=1.0, whole=True)
    return feature, replace(feature, whole=not (np.floor(column) < column).any())
