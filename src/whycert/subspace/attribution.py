"""EnsembleSHAP scores, from the votes that an ensemble has cast."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whycert import stored
from whycert.display import counted, json_value, printable, show
from whycert.errors import InputError
from whycert.subspace import designs, estimates, highlights
from whycert.subspace.cast_votes import CastVotes
from whycert.subspace.designs import Design, read_masks
from whycert.subspace.feature_scores import FeatureScores, Row
from whycert.subspace.origin import Origin
from whycert.subspace.rates import exact_rate
from whycert.subspace.voting import VotingRule

if TYPE_CHECKING:
    import pandas as pd


class _AnswerNone:
    """Asks for the label None of an open set, since `label=None` asks for the prediction."""

    def __str__(self) -> str:
        return show(None)


@dataclass(frozen=True, eq=False, repr=False)
class Attribution(CastVotes, FeatureScores):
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

    @classmethod
    def from_votes(
        cls,
        masks: ArrayLike,
        votes: Iterable[Any],
        *,
        labels: Iterable[Any] | None,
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
            Every label that it can give. Earlier ones win ties. None if it can give any text or
            whole number.
        threshold
            With two labels, the share of votes at which `labels[1]` wins.
        design
            How the masks were chosen; see the attribute. `certify` needs it.
        features
            The d features' names; by default a frame's columns, or x0, x1, ...

        Examples
        --------
        >>> masks = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0]]
        >>> attribution = Attribution.from_votes(masks, [1, 1, 0], labels=[0, 1])
        >>> attribution.scores.tolist(), attribution.unsampled
        ([0.25, 0.125, 0.125, 0.0], [3])
        """
        rule, kept = VotingRule.checked(labels, threshold), read_masks(masks)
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
        answers = rule.answers(votes, len(kept))
        rule = rule.including(answers)
        return cls(names, kept, rule.read(answers, len(kept)), rule, design)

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
        hits = self._hits(label)
        # One division of whole numbers, so that equal shares give equal scores.
        scores: NDArray[np.float64] = hits / (np.maximum(self._appearances, 1) * len(self.features))
        scores.flags.writeable = False
        return scores

    def standard_errors(self, *, label: Any = None) -> NDArray[np.float64]:
        """How far each score may lie from the ideal ensemble's, in which every subset votes.

        They are 0 if every subset did vote, and NaN for a feature that no subset kept.
        """
        errors = estimates.standard_errors(self._hits(self._label(label)), self._appearances)
        return np.zeros_like(errors) if self._is_complete else errors

    def shapley_values(self, *, label: Any = None, empty_value: float = 0) -> NDArray[np.float64]:
        """Each feature's Shapley value for the ideal ensemble's share of votes for a label.

        A coalition of features is worth the label's share among the subsets that it holds, or
        `empty_value` if it is too small to hold one. The values are exact if every subset voted,
        and otherwise estimates, with NaN for a feature that no subset kept. They rank the
        features as the scores do.
        """
        if not (size := designs.common_size(self.masks)):
            raise InputError(
                "Shapley values need subsets that all keep the same number of features, and at "
                "least one. Use the scores, which do not."
            )
        label = self._label(label)
        return estimates.shapley_values(
            self._hits(label),
            self._appearances,
            share=self._share(label),
            size=size,
            empty_value=float(exact_rate("empty_value", empty_value)),
        )

    def lifts(self, *, label: Any = None) -> tuple[NDArray[np.float64], float]:
        """For pictures: how much keeping each feature raises a label's share of the votes.

        The second value is the lift that gets a full shade.
        """
        count = len(self.features)
        shares, errors = self._scores(label) * count, self.standard_errors(label=label) * count
        lifts = np.where(self._appearances > 0, shares - self._share(self._label(label)), 0)
        return lifts, highlights.full_shade(lifts, errors)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame of each feature, its score and error, and how many subsets kept it.

        Where the user's own model `differs`, its label and that label's scores follow.
        """
        import pandas as pd

        columns: dict[str, Any] = {
            "feature": self.features,
            "score": self.scores,
            "standard_error": self.standard_errors(),
            "subsets": self._appearances,
        }
        if self.differs:
            other = self.other_prediction
            columns["other_prediction"] = [other] * len(self.features)
            columns["other_score"] = self.scores_for(other)
        return pd.DataFrame(columns)

    def to_dict(self) -> dict[str, Any]:
        """The attribution as strict JSON, with the masks packed eight to a byte, in base64."""
        threshold = self.rule.threshold
        optional: dict[str, Any] = {"open_labels": True} if self.rule.is_open else {}
        if self.within_sampling_error:
            optional["within_sampling_error"] = True
        if self.differs:
            other = self.other_prediction
            optional["other_prediction"] = json_value(other)
            optional["other_scores"] = self.scores_for(other).tolist()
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
            "origin": self.origin.to_dict(),
            **optional,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The attribution that `to_dict` stored."""
        with stored.opening(saved, "attribution"):
            features, labels = saved["features"], dict(enumerate(saved["labels"]))
            shape = len(saved["votes"]), -(-len(features) // 8)
            packed = np.frombuffer(base64.b64decode(saved["masks"]), np.uint8).reshape(shape)
            found = cls.from_votes(
                np.unpackbits(packed, axis=1, count=len(features)),
                [labels[vote] for vote in saved["votes"]],
                labels=None if saved.get("open_labels") else saved["labels"],
                threshold=saved["threshold"],
                design=saved["design"],
                features=features,
            )
            sizes = {"features": len(features), "labels": len(labels)}
            # An open set also holds the base model's label, which may have no vote.
            rule = found.rule.including(saved["labels"])
            if list(rule.labels) != saved["labels"]:
                raise ValueError("its labels are out of order")
            return replace(
                found,
                votes=np.array(saved["votes"], np.intp),
                rule=rule,
                origin=Origin.from_dict(saved.get("origin", {}), **sizes),
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attribution) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.features, self.votes.tobytes()))

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.features, self.masks, self.votes, self.rule, self.design, self.origin
        return type(self), fields

    def __repr__(self) -> str:
        features = counted(len(self.features), "feature")
        own = f" (the model's own is {self.other_prediction!r})" * self.differs
        return f"<Attribution: {self.prediction!r}{own}, {features}>"

    @property
    def _other_label(self) -> Any:
        return _AnswerNone() if self.other_prediction is None else self.other_prediction

    @cached_property
    def _appearances(self) -> NDArray[np.intp]:
        return np.asarray(self.masks.sum(axis=0))

    @cached_property
    def _is_complete(self) -> bool:
        return designs.is_complete(self.masks)

    def _label(self, label: Any) -> Any:
        if isinstance(label, _AnswerNone):
            return None
        return self.prediction if label is None else label

    def _hits(self, label: Any) -> NDArray[np.intp]:
        return np.asarray(self.masks[self.votes == self.rule.position(label)].sum(axis=0))

    def _share(self, label: Any) -> float:
        return self.rule.count(self.votes)[self.rule.position(label)] / len(self.votes)

    def _scores(self, label: Any) -> NDArray[np.float64]:
        return self.scores if label is None else self.scores_for(self._label(label))

    def _p_values(self, label: Any) -> NDArray[np.float64]:
        label = self._label(label)
        hits, votes = self._hits(label), self.rule.count(self.votes)[self.rule.position(label)]
        if self._is_complete:  # Nothing was sampled.
            return np.where(hits * len(self.votes) > votes * self._appearances, 0.0, 1.0)
        return estimates.p_values(hits, self._appearances, votes, len(self.votes))

    def _sections(self) -> list[tuple[str, list[Row]]]:
        votes = f"{self.vote_counts[self.prediction]:,} of {counted(len(self.votes), 'vote')}"
        heading = f"The ensemble predicts {show(self.prediction)}, with {votes}. The best scores:"
        if not self.differs:
            return [(heading, self._best())]
        other, source = self.other_prediction, "On the whole input, the base model predicts"
        if self._other_vote != self.origin.base_vote:
            source = "The model's own soft vote gives"
        instead = f"{source} {show(other)} instead."
        if not self.vote_counts[other]:
            return [(heading, self._best()), (f"{instead} No subset voted for that label.", [])]
        others = self._best(self._other_label)
        return [(heading, self._best()), (f"{instead} The best scores for that label:", others)]

    def _notes(self) -> list[str]:
        notes = self._sampling_note()
        if self.differs:
            notes += self._sampling_note(self._other_label)
        if self.rule.threshold is not None:
            share = f"{show(float(self.rule.threshold))} of the votes"
            notes.append(f"The label is {show(self.labels[1])} when that has at least {share}.")
        if tied := self.tied_at_cut():
            notes.append(f"The last of these ties with {counted(len(tied), 'later feature')}.")
        if self.unsampled:
            notes.append(
                f"Never sampled, and so scored 0: {counted(len(self.unsampled), 'feature')}."
            )
        if self.origin.groups:
            empty = np.count_nonzero(~self.masks[:, list(set(self.origin.groups))].any(axis=1))
            if 2 * empty >= len(self.votes):
                notes.append(
                    f"{empty:,} of the subsets held no word, so the base model's label for an "
                    "empty text has half the votes or more. Use fewer groups or a lower drop rate."
                )
        return [*notes, *map(printable, self.origin.notes)]
