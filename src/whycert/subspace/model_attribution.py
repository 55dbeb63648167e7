"""Estimated effects of an input's features on the label that the user's own model gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from whycert import stored
from whycert.display import counted, json_value, printable, show
from whycert.errors import InputError
from whycert.subspace import highlights
from whycert.subspace.feature_scores import SIGNIFICANCE, FeatureScores, Row
from whycert.subspace.origin import Origin

if TYPE_CHECKING:
    import pandas as pd

Scale = Literal["log-odds", "probability", "margin", "label"]

# What each scale measures, and its slope where a probability is one half.
SCALES: dict[Scale, tuple[str, int]] = {
    "log-odds": ("the log-odds of", 4),
    "probability": ("the probability of", 1),
    "margin": ("the margin for", 2),
    "label": ("the chance of getting", 1),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelAttribution(FeatureScores):
    """How much each feature adds to the model's own label. It is an estimate, and proves nothing.

    `attribute` makes one.

    Attributes
    ----------
    prediction
        The model's label for the whole input.
    probability
        The model's probability of that label, if it gives one.
    scores, errors
        What keeping each feature adds to the model's output for that label, on average over
        random subsets of the others; and the standard error of each. Negative is against it.
    scale
        That output: "log-odds", "probability", "margin", or "label" where there are only labels.
    drop_rate
        The mean share of features that a subset dropped.
    queries
        The distinct inputs that the model was sent.
    stable
        Whether the best `n_top` features stopped changing before the queries ran out.
    """

    prediction: Any
    probability: float | None
    features: tuple[str, ...]
    scores: NDArray[np.float64]
    errors: NDArray[np.float64]
    scale: Scale
    drop_rate: float
    queries: int
    stable: bool
    n_top: int
    origin: Origin

    def __post_init__(self) -> None:
        self.scores.flags.writeable = self.errors.flags.writeable = False

    def standard_errors(self, *, label: Any = None) -> NDArray[np.float64]:
        """Each score's sampling error. They are 0 if every subset was tried."""
        self._scores(label)
        return self.errors

    def lifts(self, *, label: Any = None) -> tuple[NDArray[np.float64], float]:
        """For pictures: the scores, and the score that gets a full shade."""
        scores = self._scores(label)
        return scores, highlights.full_shade(scores, self.errors, SCALES[self.scale][1])

    def certify(self, *_: Any, **__: Any) -> NoReturn:
        """Raise an `InputError`: only an ensemble's votes can be certified."""
        raise InputError(
            "These scores are estimates from the model's own outputs, which one edit can change "
            "without bound. A certificate needs an ensemble's votes: "
            "call SubspaceEnsemble(model).explain(x).certify()."
        )

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame of each feature, its score and error, and whether it stands out."""
        import pandas as pd

        significant = np.isin(np.arange(len(self.features)), self.significant())
        columns = {"score": self.scores, "standard_error": self.errors, "significant": significant}
        return pd.DataFrame({"feature": self.features} | columns)

    def to_dict(self) -> dict[str, Any]:
        """The attribution as strict JSON."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "prediction": json_value(self.prediction),
            "features": list(self.features),
            "scores": self.scores.tolist(),
            "errors": self.errors.tolist(),
            "origin": self.origin.to_dict(),
            "within_sampling_error": self.within_sampling_error,
        }
        return stored.header("model attribution") | fields

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The attribution that `to_dict` stored."""
        with stored.opening(saved, "model attribution"):
            features = tuple(map(str, saved["features"]))
            fields: dict[str, Any] = {name: saved[name] for name in cls.__dataclass_fields__}
            fields |= {
                "features": features,
                "scores": np.array(saved["scores"], float).reshape(len(features)),
                "errors": np.array(saved["errors"], float).reshape(len(features)),
                "origin": Origin.from_dict(saved["origin"], features=len(features), labels=0),
            }
            if saved["scale"] not in SCALES:
                raise ValueError("its scale is unknown")
            return cls(**fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelAttribution) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.features, self.scores.tobytes()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        return f"<ModelAttribution: {self.prediction!r}, {counted(len(self.features), 'feature')}>"

    def _scores(self, label: Any) -> NDArray[np.float64]:
        if label is not None and label != self.prediction:
            raise InputError(
                f"These scores are for the model's label, {self.prediction!r}, and not {label!r}. "
                "The lowest ones speak against it."
            )
        return self.scores

    def _p_values(self, label: Any) -> NDArray[np.float64]:
        ratios = self._scores(label) / np.maximum(self.errors, 1e-12)
        return np.array([NormalDist().cdf(-ratio) for ratio in ratios.tolist()])

    def _sections(self) -> list[tuple[str, list[Row]]]:
        opening = f"The model predicts {show(self.prediction)}"
        if self.probability is not None:
            opening += f", with probability {self.probability:.3f}"
        count = min(self.n_top, int((self.scores > 0).sum()))
        adds = f"What each {self.origin.kind} adds to {SCALES[self.scale][0]} that label:"
        if not count:
            adds = f"No {self.origin.kind} was found to speak for it."
        sections = [(f"{opening}. {adds}", self._best(count=count))]
        worst = int(self.scores.argmin())
        if 1 - self._p_values(None)[worst] <= SIGNIFICANCE / len(self.features):
            sections.append(("Most against it:", self._rows([worst])))
        return sections

    def _notes(self) -> list[str]:
        notes = self._sampling_note(count=self.n_top) if self.scores.max() > 0 else []
        if not self.stable:
            notes.append(
                "The order was still changing when the queries ran out. Raise max_queries, or "
                "--samples in the command."
            )
        queries = f"{self.queries:,} {'query' if self.queries == 1 else 'queries'}"
        notes.append(
            f"Estimated from {queries} at drop rate {self.drop_rate:.2g}. Nothing is certified."
        )
        return [*notes, *map(printable, self.origin.notes)]
