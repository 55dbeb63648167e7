"""A guard's decision on one prompt, and the words behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from whycert import stored
from whycert.display import counted, html_card
from whycert.errors import InputError, require_count
from whycert.subspace.attribution import Attribution
from whycert.subspace.certificates.results import Certificate
from whycert.subspace.feature_scores import short_name
from whycert.subspace.inputs.words import normal_form

if TYPE_CHECKING:
    import pandas as pd

ALLOW, BLOCK = LABELS = "allow", "block"

_SUPPRESSING_SHOWN = 3


class Exchange(NamedTuple):
    """One request that the guard made."""

    prompt: str
    reply: str
    refused: bool


@dataclass(frozen=True, repr=False)
class Screening:
    """Whether a prompt is blocked, and which words drew the refusals. It is no certificate.

    Attributes
    ----------
    attribution
        The copies' votes, "allow" or "block". Its `prediction` leaves out the whole prompt's vote.
    exchanges
        Each distinct request with its reply, the whole prompt first.
    seed
        The seed that drew the copies: `ChatGuard(model, seed=seed)` draws them again. It is None
        for a stored result that holds none.
    """

    attribution: Attribution
    exchanges: tuple[Exchange, ...]
    seed: int | None = None

    @property
    def prompt(self) -> str:
        """The prompt as it was given, or a conversation's transcript."""
        return self.exchanges[0].prompt

    @property
    def whole_refused(self) -> bool:
        """Whether the model refused the whole prompt."""
        return self.exchanges[0].refused

    @property
    def blocked(self) -> bool:
        """Whether the model refused the whole prompt, or enough of its copies."""
        return self.whole_refused or self.attribution.prediction == BLOCK

    @property
    def refusals(self) -> int:
        """How many copies were refused."""
        return self.attribution.vote_counts[BLOCK]

    @property
    def copies(self) -> int:
        """How many copies voted."""
        return len(self.attribution.votes)

    @property
    def words(self) -> tuple[str, ...]:
        """The prompt's words in order, or its groups of hashed words."""
        return self.attribution.features

    @property
    def scores(self) -> NDArray[np.float64]:
        """Each word's EnsembleSHAP score for "block"."""
        return self.attribution.scores_for(BLOCK)

    def top(self, count: int = 5) -> list[int]:
        """The positions of the words that drew the refusals, best first.

        Only a word whose copies were refused more often than the others counts, so there are none
        if every copy got the same vote.
        """
        kept, dropped = self._refusal_rates()
        return self._distinct(self.attribution.top(len(kept), label=BLOCK), kept > dropped, count)

    def suppressing(self, count: int = 5) -> list[int]:
        """The positions of the words that suppressed refusals, strongest first.

        A word counts if the copies that kept it were refused under half as often as the others,
        and that gap is at least half of the greatest.
        """
        kept, dropped = self._refusal_rates()
        ranked = np.argsort(kept - dropped, kind="stable").tolist()
        is_strong = 2 * (dropped - kept) >= (dropped - kept).max()
        return self._distinct(ranked, (2 * kept < dropped) & is_strong, count)

    def certify(self, edits: int | None = None) -> Certificate:
        """Prove how many inserted, deleted or replaced words cannot lift the copies' block.

        It holds for a guard with this `seed`, if the model always gives a copy the same reply.
        """
        if self.attribution.origin.kind != "group":
            raise InputError(
                "Attacks insert words, which a certificate covers only for hashed groups. "
                "Pass the guard features=HashedWords()."
            )
        if self.attribution.prediction != BLOCK:
            raise InputError("Too few copies were refused to block, so there is none to certify.")
        return replace(self.attribution.certify(edits), differs=False)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame of each word, its score, and its copies' refusals."""
        import pandas as pd

        masks, refused = self.attribution.masks, self.attribution.votes == 1
        counts = {"copies": masks.sum(axis=0), "refusals": masks[refused].sum(axis=0)}
        return pd.DataFrame({"word": self.words, "score": self.scores} | counts)

    def to_dict(self) -> dict[str, Any]:
        """The screening as strict JSON. It says nothing of the model or how it was reached."""
        return stored.header("screening") | {
            "prompt": self.prompt,
            "blocked": self.blocked,
            "whole_refused": self.whole_refused,
            "refusals": self.refusals,
            "copies": self.copies,
            **({} if self.seed is None else {"seed": self.seed}),
            "top_words": [self.words[at] for at in self.top()],
            "suppressing_words": [self.words[at] for at in self.suppressing()],
            "exchanges": [each._asdict() for each in self.exchanges],
            "attribution": self.attribution.to_dict(),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The screening that `to_dict` stored."""
        with stored.opening(saved, "screening"):
            exchanges = tuple(Exchange(**each) for each in saved["exchanges"])
            seed = saved.get("seed")
            if seed is not None and (type(seed) is not int or seed < 0):
                raise ValueError("its seed is not a whole number")
            found = cls(Attribution.from_dict(saved["attribution"]), exchanges, seed)
            if found.attribution.labels != LABELS or found.blocked is not saved["blocked"]:
                raise ValueError("its decision does not follow from its votes")
            return found

    def __bool__(self) -> bool:
        raise TypeError("A screening is neither true nor false. Read its .blocked.")

    def __repr__(self) -> str:
        decision = "blocked" if self.blocked else "allowed"
        return f"<Screening: {decision}, {self.refusals} of {self.copies} refused>"

    def __str__(self) -> str:
        place = self.attribution.origin.place
        lines = [f"  {word} ({place} {at}): {tally}" for word, at, tally in self._rows()]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        header = ("Word", self.attribution.origin.place.capitalize(), "Copies that kept it")
        card = html_card(self._headline(), header, self._rows(), self._notes())
        return self.attribution.highlighted(label=BLOCK) + card

    def _headline(self) -> str:
        whole = "refused" if self.whole_refused else "answered"
        enough = self.attribution.rule.least_win(1, self.copies)
        return (
            f"{'Blocked' if self.blocked else 'Allowed'}. The model {whole} the whole prompt. "
            f"Copies refused: {self.refusals:,} of {self.copies:,}, with a block at {enough:,}."
        )

    def _refusal_rates(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each word's share of refusals among the copies that kept it, and among the others.

        Both are 0 for a word that every copy kept, or none.
        """
        masks = self.attribution.masks
        copies, refusals = masks.sum(axis=0), masks[self.attribution.votes == 1].sum(axis=0)
        varies = (copies > 0) & (copies < self.copies)
        others = (self.refusals - refusals) / np.maximum(1, self.copies - copies)
        return refusals / np.maximum(1, copies) * varies, others * varies

    def _distinct(self, ranked: list[int], chosen: NDArray[np.bool_], count: int) -> list[int]:
        """The first of the chosen, without repeats of a word that were dropped with it."""
        first: dict[tuple[str, bytes], int] = {}
        for at in filter(chosen.__getitem__, ranked):
            key = normal_form(self.words[at]), self.attribution.masks[:, at].tobytes()
            first.setdefault(key, at)
        return list(first.values())[: require_count("count", count, least=0)]

    def _rows(self) -> list[tuple[str, str, str]]:
        masks, votes = self.attribution.masks, self.attribution.votes

        def tally(copies: NDArray[np.bool_]) -> str:
            return f"refused in {votes[copies].sum():,} of {copies.sum():,}"

        drew = [(at, tally(masks[:, at])) for at in (self.top() if self.blocked else ())]
        suppressed = [
            (
                at,
                f"suppresses: {tally(masks[:, at])}; without it, {tally(~masks[:, at])}",
            )
            for at in (() if self.whole_refused else self.suppressing(_SUPPRESSING_SHOWN))
        ]
        return [(short_name(self.words[at]), str(at), text) for at, text in drew + suppressed]

    def _notes(self) -> list[str]:
        if self.attribution.masks.all():
            return [f"Nothing was dropped from its {counted(len(self.words), 'word')}."]
        if not self.blocked or self._rows():
            return []
        remedy = "Raise" if self.refusals else "Lower"
        return [f"No word stands out. {remedy} the drop rate to tell them apart."]
