"""How votes become a label."""

import math
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from whycert.display import counted, listing
from whycert.errors import InputError
from whycert.subspace.rates import exact_rate

Votes = NDArray[np.intp]  # positions in the labels

_ANSWERS = str, int, float, type(None)  # what an open set of labels may hold


@dataclass(frozen=True)
class VotingRule:
    """The most votes win, and the earliest label wins a tie.

    With a threshold there are two labels, and the second wins when its share reaches it.

    An open set of labels lists only those seen so far. They are sorted, so that a tie between two
    of them goes the same way for every input.
    """

    labels: tuple[Any, ...]
    threshold: Fraction | None
    is_open: bool = False

    @classmethod
    def checked(cls, labels: Iterable[Any] | None, threshold: object) -> Self:
        """The rule for a user's options. Without labels, their set is open."""
        if labels is None:
            if threshold is not None:
                raise InputError(
                    "A threshold needs two labels, and this model does not list its labels. "
                    "Pass them: labels=[0, 1], say."
                )
            return cls((), None, is_open=True)
        known = tuple(in_order(labels, "labels"))
        if len(known) < 2 or not all(map(_can_be_label, known)) or len(set(known)) < len(known):
            raise InputError(
                "labels must list each label that the model can give, once, and at least two; "
                f"got [{listing(known)}]."
            )
        if threshold is None:
            return cls(known, None)
        if len(known) != 2:
            raise InputError(
                f"A threshold needs exactly two labels, but there are {len(known)}. "
                "Leave it out to decide by plurality."
            )
        if not (share := exact_rate("threshold", threshold)):
            raise InputError("A threshold of 0 gives the second label to every input. Raise it.")
        return cls(known, share)

    def including(self, answers: Iterable[Any]) -> Self:
        """The rule with these answers among its labels, if their set is open."""
        if not self.is_open:
            return self
        return replace(self, labels=tuple(sorted({*self.labels, *answers}, key=_sort_key)))

    def against_any_answer(self, votes: Votes) -> tuple[Votes, Self]:
        """The votes and rule that an attacker meets.

        In an open set, a new first label stands for every unseen answer: it wins every tie.
        """
        if not self.is_open:
            return votes, self
        return votes + 1, replace(self, labels=(object(), *self.labels))

    def position(self, label: Any) -> int:
        """Where a label stands in `labels`."""
        label = _plain(label)
        if not _can_be_label(label) or label not in self.labels:
            raise InputError(
                f"{label!r:.80} is not one of the labels, which are {listing(self.labels)}."
            )
        return self.labels.index(label)

    def answers(self, votes: Any, expected: int) -> list[Any]:
        """One checked label for each subset."""
        if not self.is_open:
            return [self.labels[at] for at in self.read(votes, expected).tolist()]
        given = _one_each(votes, expected)
        for answer in given:
            if not _can_be_label(answer) or not isinstance(answer, _ANSWERS) or _is_score(answer):
                raise InputError(
                    f"{answer!r:.80} is not a label. Give texts or whole numbers, not scores, or "
                    "list every label in labels=."
                )
        return given

    def read(self, votes: Any, expected: int) -> Votes:
        """The positions of one vote for each subset."""
        given = _one_each(votes, expected)
        with suppress(KeyError, TypeError):
            positions = {label: at for at, label in enumerate(self.labels)}
            return np.array([positions[vote] for vote in given], np.intp)
        try:
            return np.array([self.position(vote) for vote in given], np.intp)
        except InputError as error:
            remedy = "Give plain labels, not scores, and list every one in labels=."
            raise InputError(f"{error} {remedy}") from None

    def count(self, votes: Votes) -> list[int]:
        """The votes for each label."""
        return [int(count) for count in np.bincount(votes, minlength=len(self.labels))]

    def winner(self, votes: Votes) -> int:
        """The position of the label that the votes give."""
        counts = self.count(votes)
        if self.threshold is None:
            return counts.index(max(counts))
        return int(counts[1] >= self.least_win(1, len(votes)))

    def least_win(self, label: int, total: int) -> int:
        """The fewest of `total` votes with which the label at this position can win."""
        if self.is_open:  # Every other vote can go to an answer of its own.
            return 1
        if self.threshold is None:  # Earlier labels must get fewer, and later ones no more.
            return -(-(total + label) // len(self.labels))
        reached = math.ceil(self.threshold * total)
        return reached if label else total - reached + 1

    def votes_to_decide(self, votes: Votes, total: int) -> int:
        """The fewest further votes of `total` that could decide; 0 if those cast already do."""
        counts, left = np.bincount(votes, minlength=2).tolist(), total - len(votes)
        if self.threshold is not None:
            return max(0, min(self.least_win(at, total) - counts[at] for at in (0, 1)))
        # Ties wait for the last vote, so the order of the labels plays no part.
        second, first = sorted(counts)[-2:]
        return max(0, min(left, (left - first + second) // 2 + 1))

    def challengers(self, votes: Votes) -> list[int]:
        """The losing labels that an attacker need consider, strongest first.

        Labels without a vote differ only in their ties, so the earliest stands for them all.
        """
        counts, winner = self.count(votes), self.winner(votes)
        losers = sorted(set(range(len(counts))) - {winner}, key=lambda at: (-counts[at], at))
        return losers[: 1 + sum(counts[at] > 0 for at in losers)]


def distinct_labels(given: list[Any]) -> list[Any]:
    """The labels that a training set holds, sorted."""
    with suppress(TypeError):
        if all(map(_can_be_label, given)) and len(labels := sorted(set(given))) > 1:
            return labels
    raise InputError(
        "y must hold plain labels of one type, with none missing, and at least two different "
        f"ones; got {listing(given, most=4) or 'none'}."
    )


def in_order(values: Any, what: str) -> list[Any]:
    """A user's list, array or column of labels, as a list of Python values."""
    if hasattr(values, "columns"):  # Iterating over a frame would give its column names.
        raise InputError(f"{what} must be a list, not a {type(values).__name__}. Pass one column.")
    values = _plain(values)
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list, not {values!r:.80}.")
    return [_plain(value) for value in values]


def _one_each(votes: Any, expected: int) -> list[Any]:
    if isinstance(votes, np.ndarray) and votes.shape == (expected, 1):
        votes = votes[:, 0]  # as CatBoost gives them
    if len(given := in_order(votes, "The votes")) != expected:
        wanted = counted(expected, "label")
        raise InputError(f"Expected {wanted}, one for each subset, but got {len(given):,}.")
    return given


def _is_score(answer: Any) -> bool:
    return isinstance(answer, float) and not answer.is_integer()


def _sort_key(label: Any) -> tuple[int, Any]:
    return (0, 0) if label is None else (2, label) if isinstance(label, str) else (1, label)


def _plain(value: Any) -> Any:
    """An array, tensor or one of their elements, as Python values."""
    is_time = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM"
    return value.tolist() if hasattr(value, "tolist") and not is_time else value


def _can_be_label(value: Any) -> bool:
    try:
        hash(value)
        return bool(value == value)
    except TypeError:
        return False
