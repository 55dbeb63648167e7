"""A model beside our copy of it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from whycert.display import json_value, native
from whycert.features.domain import Categorical
from whycert.trees.importers.cutoffs import with_cutoff
from whycert.trees.importers.libraries.wrappers import at_threshold
from whycert.trees.importers.original import Original
from whycert.trees.model.forest import Forest


@dataclass(frozen=True, eq=False)
class Imported:
    """One forest over the user's features, and the real model that it copies."""

    forest: Forest
    original: Original
    labels_are_positions: bool = False  # the model does not record its own

    @property
    def labels(self) -> NDArray[Any]:
        """The model's labels."""
        return self.original.reading.labels

    def label(self, position: int) -> Any:
        """One of the model's labels."""
        return self._native_labels[position]

    @cached_property
    def _native_labels(self) -> tuple[Any, ...]:
        return tuple(map(native, self.labels))

    def at_probability(self, label: int, probability: float) -> Forest:
        """The forest that gives one of two labels exactly when its probability is at least this."""
        return with_cutoff(self.forest, at_threshold(self.original.reading, probability, label))

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of everything that decides a label."""
        features = self.forest.grid.domain.features
        lists = [
            tuple(self.labels),
            *(f.categories for f in features if isinstance(f, Categorical)),
        ]
        parts = [self.forest.fingerprint, *([json_value(one) for one in own] for own in lists)]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
