"""A model beside our copy of it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from whycert.display import json_value, native
from whycert.errors import InputError
from whycert.features.domain import Categorical
from whycert.trees.importers.cutoffs import with_cutoff
from whycert.trees.importers.libraries.wrappers import at_threshold
from whycert.trees.importers.original import Original
from whycert.trees.kernels.evaluation import locate, outputs_of
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.model.intervals import Interval


@dataclass(frozen=True, eq=False)
class Imported:
    """One forest over the user's features, and the real model that it copies."""

    forest: Forest
    original: Original
    labels_are_positions: bool = False  # the model does not record its own
    # Where one question makes a regressor's labels the bands of an interval:
    interval: Interval | None = None
    unbanded: "Imported | None" = None

    @property
    def labels(self) -> NDArray[Any]:
        """The model's labels."""
        return self.original.reading.labels

    @property
    def regresses(self) -> bool:
        """Whether the model predicts numbers. Its labels are then bands, or else just one."""
        return self.original.reading.ensemble.regresses

    @property
    def has_labels(self) -> bool:
        """Whether the model is a classifier, or has bands."""
        return not self.regresses or len(self.labels) > 1

    @property
    def scale(self) -> str:
        """What the raw score is: a "probability", the "prediction", or a "margin" before a link."""
        reading = self.original.reading
        if self.regresses:
            return "prediction" if reading.predicts_its_sum else "margin"
        return "probability" if reading.ensemble.averages else "margin"

    @property
    def has_link(self) -> bool:
        """Whether it is a regressor of one sum that it does not predict as it is."""
        return self.regresses and self.scale == "margin" and not self.forest.arithmetic.blend

    def require_labels(self) -> None:
        """Refuse a question about labels, if the model has none."""
        if not self.has_labels:
            raise InputError(
                "The model is a regressor, and this question is about a label. Cut its prediction "
                "into bands: TreeExplainer(model, threshold=[...]), or --threshold. Without bands, "
                "a reason takes tolerance=, a counterfactual at_least= or at_most=, and a check "
                "at_most=."
            )

    def require_own_scores(self) -> None:
        """Refuse to tell the labels' raw scores apart, if they are all one."""
        if self.regresses or self.forest.has_bands:
            raise InputError("A regressor, or a model with bands, has one score. Leave out label.")

    def label(self, position: int) -> Any:
        """One of the model's labels."""
        return self._native_labels[position]

    def numbers(self, points: Ints) -> Floats:
        """A regressor's prediction at each point of the forest, from our copy."""
        return self.original.link(outputs_of(self.forest, points))[:, 1]

    def predictions(self, rows: Floats, labels: Iterable[int]) -> list[Any]:
        """What a result says that the model predicts, for checked rows and their labels' places."""
        if self.has_labels and not self.interval:
            return list(map(self.label, labels))
        return list(self.numbers(locate(self.forest.grid, rows)).tolist())

    def score_name(self, position: int) -> Any:
        """The label that a raw score is of. Bands share the classifier's; a regressor has None."""
        if self.regresses:
            return None
        own = self.original.reading.ensemble.labels
        return native(own[1]) if self.forest.has_bands else self.label(position)

    def score_column(self, position: int) -> int:
        """The column of `original.predict_proba` that goes with a label's raw score."""
        return 1 if self.regresses or self.forest.has_bands else position

    @cached_property
    def _native_labels(self) -> tuple[Any, ...]:
        return tuple(map(native, self.labels))

    def at_probability(self, label: int, probability: float) -> Forest:
        """The forest that gives one of two labels exactly when its probability is at least this."""
        return with_cutoff(self.forest, at_threshold(self.original.reading, probability, label))

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of everything that decides a label."""
        if self.unbanded is not None:
            return self.unbanded.fingerprint
        features = self.forest.grid.domain.features
        lists = [
            tuple(self.labels),
            *(f.categories for f in features if isinstance(f, Categorical)),
        ]
        parts = [self._identity.fingerprint, *([json_value(one) for one in own] for own in lists)]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    @property
    def _identity(self) -> Forest:
        """The forest that stored results know the model by. It has a bias in its cut-offs."""
        forest, reading = self.forest, self.original.reading
        if not reading.ensemble.ends_in_bias:
            return forest
        parts = {
            name: getattr(forest, name)[:-1] for name in ("nodes", "roots", "depths", "scores")
        }
        head = _AfterBias(reading.head, forest.scores[-1])
        return with_cutoff(replace(forest, **parts), replace(reading, head=head))


@dataclass(frozen=True, eq=False)
class _AfterBias:
    head: Any
    bias: Floats

    def predict(self, outputs: Floats) -> Any:
        return self.head.predict(outputs + self.bias)

    def predict_proba(self, outputs: Floats) -> Any:
        return self.head.predict_proba(outputs + self.bias)
