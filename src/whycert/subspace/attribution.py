"""EnsembleSHAP scores, from the votes that an ensemble has cast."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whycert import stored
from whycert.display import counted, html_card, json_value, show
from whycert.errors import InputError, require_count
from whycert.subspace.designs import Masks, read_masks
from whycert.subspace.voting import Rule, Votes

if TYPE_CHECKING:
    import pandas as pd

Design = Literal["fixed", "independent"]

_FEATURES_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Attribution:
    """How much each feature had to do with a random-subspace ensemble's label.

    A feature's score for a label is the share of its subsets that voted for that label, divided
    by the number of features. `SubspaceEnsemble.explain` and `from_votes` make one.

    Attributes
    ----------
    features
        The words, or other features, in input order.
    masks
        One row for each subset, True where a feature was kept.
    votes
        Each subset's vote, as a position in `labels`.
    design
        "fixed" if every input of this length gets these masks, "independent" if each subset is
        an independent uniform draw, and None if that is not known.
    """

    features: tuple[str, ...]
    masks: Masks
    votes: Votes
    rule: Rule
    design: Design | None

    def __post_init__(self) -> None:
        self.masks.flags.writeable = self.votes.flags.writeable = False

    @classmethod
    def from_votes(
        cls,
        masks: ArrayLike,
        votes: Iterable[Any],
        *,
        labels: Iterable[Any],
        threshold: float | None = None,
        design: Design | None = None,
        features: Iterable[str] | None = None,
    ) -> Self:
        """Score the votes that a deployed ensemble already cast. No model is queried.

        Parameters
        ----------
        masks
            N by d, True where a feature was kept.
        votes
            The N labels that the base model gave.
        labels
            Every label that it can give. Earlier ones win ties.
        threshold
            With two labels, the share of votes at which `labels[1]` wins.
        design
            How the masks were chosen, if known; see the attribute.
        features
            The d features' names; by default a frame's columns, or x0, x1, ...

        Examples
        --------
        >>> masks = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0]]
        >>> attribution = Attribution.from_votes(masks, [1, 1, 0], labels=[0, 1])
        >>> attribution.scores.tolist(), attribution.unsampled
        ([0.25, 0.125, 0.125, 0.0], [3])
        """
        rule, kept = Rule.checked(labels, threshold), read_masks(masks)
        if design not in (None, "fixed", "independent"):
            raise InputError(f"design must be 'fixed', 'independent' or None; got {design!r}.")
        if features is None:
            columns = getattr(masks, "columns", range(kept.shape[1]))
            features = [
                name if isinstance(name, str) else f"x{at}" for at, name in enumerate(columns)
            ]
        names = tuple(map(str, features))
        if isinstance(features, str) or len(names) != kept.shape[1]:
            raise InputError(f"features must list {kept.shape[1]:,} names, one a column of masks.")
        return cls(names, kept, rule.read(votes, len(kept)), rule, design)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels, in the order that breaks ties."""
        return self.rule.labels

    @cached_property
    def prediction(self) -> Any:
        """The ensemble's label."""
        return self.labels[self.rule.winner(self.votes)]

    @property
    def vote_counts(self) -> dict[Any, int]:
        """The votes for each label."""
        return dict(zip(self.labels, self.rule.count(self.votes), strict=True))

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """Each feature's score for the predicted label, in input order: the paper's alpha."""
        return self.scores_for(self.prediction)

    @property
    def unsampled(self) -> list[int]:
        """The positions of features that no subset kept. They score 0 for want of evidence."""
        return np.flatnonzero(self._appearances == 0).tolist()

    def scores_for(self, label: Any) -> NDArray[np.float64]:
        """Each feature's score for any label."""
        hits = self.masks[self.votes == self.rule.position(label)].sum(axis=0)
        # One division of whole numbers, so that equal shares give equal scores.
        scores: NDArray[np.float64] = hits / (np.maximum(self._appearances, 1) * len(self.features))
        scores.flags.writeable = False
        return scores

    def top(self, count: int = _FEATURES_SHOWN, *, label: Any = None) -> list[int]:
        """The positions of the best features, best first. Tied scores go by position."""
        count = require_count("count", count, least=0)
        return [int(at) for at in np.argsort(-self._scores(label), kind="stable")[:count]]

    def tied_at_cut(self, count: int = _FEATURES_SHOWN, *, label: Any = None) -> list[int]:
        """The positions that `top(count)` leaves out although they tie with its last."""
        top, scores = self.top(count, label=label), self._scores(label)
        if not top:
            return []
        return [at for at in np.flatnonzero(scores == scores[top[-1]]).tolist() if at > top[-1]]

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame of each feature, its score and how many subsets kept it."""
        import pandas as pd

        columns = {"feature": self.features, "score": self.scores, "subsets": self._appearances}
        return pd.DataFrame(columns)

    def to_dict(self) -> dict[str, Any]:
        """The attribution as strict JSON, with the masks packed eight to a byte, in base64."""
        threshold = self.rule.threshold
        return stored.header("attribution") | {
            "prediction": json_value(self.prediction),
            "features": list(self.features),
            "scores": self.scores.tolist(),
            "unsampled": self.unsampled,
            "labels": [json_value(label) for label in self.labels],
            "threshold": None if threshold is None else str(threshold),
            "design": self.design,
            "votes": self.votes.tolist(),
            "masks": base64.b64encode(np.packbits(self.masks, axis=1).tobytes()).decode(),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The attribution that `to_dict` stored."""
        with stored.opening(saved, "attribution"):
            features, labels = saved["features"], dict(enumerate(saved["labels"]))
            shape = len(saved["votes"]), -(-len(features) // 8)
            packed = np.frombuffer(base64.b64decode(saved["masks"]), np.uint8).reshape(shape)
            return cls.from_votes(
                np.unpackbits(packed, axis=1, count=len(features)),
                [labels[vote] for vote in saved["votes"]],
                labels=saved["labels"],
                threshold=saved["threshold"],
                design=saved["design"],
                features=features,
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attribution) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.features, self.votes.tobytes()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.features, self.masks, self.votes, self.rule, self.design)

    def __repr__(self) -> str:
        return f"<Attribution: {self.prediction!r}, {counted(len(self.features), 'feature')}>"

    def __str__(self) -> str:
        lines = [f"  {score}  {feature} (position {at})" for feature, at, score in self._best()]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        header = ("Feature", "Position", "Score")
        return html_card(self._headline(), header, self._best(), self._notes())

    @cached_property
    def _appearances(self) -> NDArray[np.intp]:
        return np.asarray(self.masks.sum(axis=0))

    def _scores(self, label: Any) -> NDArray[np.float64]:
        return self.scores if label is None else self.scores_for(label)

    def _best(self) -> list[tuple[str, str, str]]:
        return [(show(self.features[at]), str(at), f"{self.scores[at]:#.3g}") for at in self.top()]

    def _headline(self) -> str:
        votes = f"{self.vote_counts[self.prediction]:,} of {counted(len(self.votes), 'vote')}"
        return f"The ensemble predicts {show(self.prediction)}, with {votes}. The best scores:"

    def _notes(self) -> list[str]:
        notes = []
        if self.rule.threshold is not None:
            share = f"{show(float(self.rule.threshold))} of the votes"
            notes.append(f"The label is {show(self.labels[1])} when that has at least {share}.")
        if tied := self.tied_at_cut():
            notes.append(f"The last of these ties with {counted(len(tied), 'later feature')}.")
        if self.unsampled:
            notes.append(
                f"Never sampled, and so scored 0: {counted(len(self.unsampled), 'feature')}."
            )
        return notes
