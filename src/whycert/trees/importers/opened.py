"""A model that has been read, and the options that supply what it does not record."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.display import listing, native
from whycert.errors import InputError
from whycert.features.tables import Table
from whycert.trees.importers.bands import as_scored, in_bands, is_number, read_thresholds
from whycert.trees.importers.ensemble import Unrecorded
from whycert.trees.importers.libraries.wrappers import relabelled
from whycert.trees.importers.reading import Reading, blaming, read_model
from whycert.trees.importers.steps import trace_columns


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
            reading = as_scored(read_model(model))
        return cls(kind, reading, reading.ensemble.unrecorded | lost)

    @property
    def underscored(self) -> bool:
        """Whether the model's names have underscores where the user's may have spaces."""
        return self.reading.ensemble.underscores_names and not self.reading.steps

    def columns(self) -> dict[str, bool]:
        """For each of the model's columns, whether it is ever read."""
        with blaming(self.kind):
            lineage = trace_columns(self.reading)
        names = self.reading.names or [f"x{at}" for at in range(self.reading.width)]
        read = lineage.read | {trace.source for trace in lineage.traces}
        return {name: at in read for at, name in enumerate(names)}

    def completed(self, *, missing: Any, labels: Any, threshold: Any) -> "Opened":
        """The model that decides as the user says it does, where an option is not None."""
        reading, unrecorded = self.reading, self.unrecorded
        if missing is not None:
            reading = self._with_missing(missing)
            unrecorded &= ~Unrecorded.MISSING
        regresses = reading.ensemble.regresses
        if threshold is not None:
            cutoffs = read_thresholds(threshold, regresses=regresses)
            reading.require_one_score()
            if labels is None and is_number(threshold) and not regresses:
                names = reading.labels
            else:
                count = len(cutoffs) + 1
                given = range(count) if labels is None else labels
                names = _named(given, count, f"threshold makes {count} bands", "the lowest first")
                unrecorded &= ~Unrecorded.LABELS
            reading = in_bands(reading, cutoffs, names)
        elif labels is not None:
            if regresses:
                raise InputError(
                    f"This {self.kind} predicts numbers, so labels= names its bands. Pass their "
                    "cut-offs too, as threshold= or --threshold."
                )
            reading = _with_labels(reading, labels)
            unrecorded &= ~Unrecorded.LABELS
        return replace(self, reading=reading, unrecorded=unrecorded)

    def _with_missing(self, marker: Any) -> Reading:
        if not is_number(marker) or math.isinf(marker):
            raise InputError(f"missing must be a finite number, or NaN; got {marker!r:.80}.")
        if Unrecorded.MISSING in self.unrecorded:
            return as_scored(Reading.of(self.reading.ensemble.with_missing(float(marker))))
        own = self.reading.ensemble.missing
        if marker != own and not (math.isnan(marker) and math.isnan(own)):
            raise InputError(
                f"This {self.kind} has its own rule for missing values, so leave out missing= or "
                "--missing. That is for an XGBoost Booster or file, which records none."
            )
        return self.reading


def _with_labels(reading: Reading, given: Any) -> Reading:
    labels, own = _listed(given), reading.labels.tolist()
    if labels == own:
        return reading
    if own != list(range(len(own))):
        raise InputError(
            f"The model has labels of its own, {listing(own)}, so leave out labels= or --labels."
        )
    names = _named(labels, len(own), f"The model has {len(own)} labels", "in its order")
    return relabelled(reading, names)


def _listed(given: Any) -> list[Any]:
    if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Iterable):
        raise InputError(f"labels takes a list, in the model's order; got {given!r:.80}.")
    return [native(label) for label in given]


def _named(given: Any, count: int, cause: str, order: str) -> NDArray[Any]:
    labels = _listed(given)
    plain = all(isinstance(label, str | int | float) and label == label for label in labels)
    if not plain or len(labels) != count or len(set(labels)) != count:
        raise InputError(
            f"{cause}. Give {count} different texts or numbers as labels, {order}; got "
            f"{listing(labels)}."
        )
    return np.array(labels, None if len(set(map(type, labels))) == 1 else object)
