"""A model that has been read, and the options that supply what it does not record."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from whycert.display import listing, native
from whycert.errors import InputError
from whycert.features.tables import Table
from whycert.trees.importers.ensemble import Unrecorded
from whycert.trees.importers.libraries.wrappers import at_threshold, relabelled
from whycert.trees.importers.lineage import trace
from whycert.trees.importers.reading import Reading, blaming, read_model


@dataclass(frozen=True, eq=False)
class Opened:
    """A model's reading. An Importer takes it in place of the model, and does not read again."""

    kind: str  # the name of the model's class
    reading: Reading
    unrecorded: Unrecorded
    text: Table | None = None  # the training table's cells, where they are not yet converted

    @classmethod
    def of(cls, model: Any, lost: Unrecorded = Unrecorded.NOTHING) -> "Opened":
        """Read a model, whose file may have `lost` something."""
        if isinstance(model, Opened):
            return model
        with blaming(kind := type(model).__name__):
            reading = read_model(model)
        return cls(kind, reading, reading.ensemble.unrecorded | lost)

    @property
    def underscored(self) -> bool:
        """Whether the model's names have underscores where the user's may have spaces."""
        return self.reading.ensemble.underscores_names and not self.reading.steps

    def columns(self) -> dict[str, bool]:
        """For each of the model's columns, whether it is ever read."""
        with blaming(self.kind):
            lineage = trace(self.reading)
        names = self.reading.names or [f"x{at}" for at in range(self.reading.width)]
        read = lineage.read | {strand.source for strand in lineage.strands}
        return {name: at in read for at, name in enumerate(names)}

    def completed(self, *, missing: Any, labels: Any, threshold: Any) -> "Opened":
        """The model that decides as the user says it does, where an option is not None."""
        reading, unrecorded = self.reading, self.unrecorded
        if missing is not None:
            reading = self._with_missing(missing)
            unrecorded &= ~Unrecorded.MISSING
        if labels is not None:
            reading = _with_labels(reading, labels)
            unrecorded &= ~Unrecorded.LABELS
        if threshold is not None:
            if not (_is_number(threshold) and 0 <= float(threshold) <= 1):
                raise InputError(f"threshold must be a probability from 0 to 1; got {threshold!r}.")
            reading = at_threshold(reading, threshold)
        return replace(self, reading=reading, unrecorded=unrecorded)

    def _with_missing(self, marker: Any) -> Reading:
        if not _is_number(marker) or math.isinf(marker):
            raise InputError(f"missing must be a finite number, or NaN; got {marker!r:.80}.")
        if Unrecorded.MISSING in self.unrecorded:
            return Reading.of(self.reading.ensemble.with_missing(float(marker)))
        own = self.reading.ensemble.missing
        if marker != own and not (math.isnan(marker) and math.isnan(own)):
            raise InputError(
                f"This {self.kind} has its own rule for missing values, so leave out missing= or "
                "--missing. That is for an XGBoost Booster or file, which records none."
            )
        return self.reading


def _with_labels(reading: Reading, given: Any) -> Reading:
    if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Iterable):
        raise InputError(f"labels takes a list, in the model's order; got {given!r:.80}.")
    labels, own = [native(label) for label in given], reading.labels.tolist()
    if labels == own:
        return reading
    if own != list(range(len(own))):
        raise InputError(
            f"The model has labels of its own, {listing(own)}, so leave out labels= or --labels."
        )
    plain = all(isinstance(label, str | int | float) and label == label for label in labels)
    if not plain or len(labels) != len(own) or len(set(labels)) != len(own):
        raise InputError(
            f"The model has {len(own)} labels. Give {len(own)} different texts or numbers, in its "
            f"order; got {listing(labels)}."
        )
    alike = len(set(map(type, labels))) == 1
    return relabelled(reading, np.array(labels, None if alike else object))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
