"""What every importer returns."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from numpy.typing import NDArray

from whycert.display import json_value, native
from whycert.trees.forest import Forest
from whycert.trees.search.arrays import Floats


class Original(Protocol):
    """The user's real model, run on one thread, on checked rows."""

    def predict(self, rows: Floats) -> NDArray[Any]:
        """The model's labels."""

    def predict_proba(self, rows: Floats) -> Floats:
        """The model's probabilities."""

    def link(self, outputs: Floats) -> Floats:
        """The probabilities that the library makes of a forest's outputs."""


@dataclass(frozen=True, eq=False)
class Imported:
    """A model beside our copy of it."""

    forest: Forest
    labels: NDArray[Any]
    named: bool  # whether the model knows its features' names; if not, they are x0, x1, ...
    original: Original

    def label(self, position: int) -> Any:
        """One of the model's labels."""
        return native(self.labels[position])

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of everything that decides a label."""
        labels = [json_value(label) for label in self.labels]
        return hashlib.sha256(json.dumps([self.forest.fingerprint, labels]).encode()).hexdigest()
