"""A guard's decision on one prompt, and the words behind it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from whycert import stored
from whycert.display import counted, html_card, printable
from whycert.errors import require_count
from whycert.subspace.attribution import Attribution

if TYPE_CHECKING:
    import pandas as pd

ALLOW, BLOCK = LABELS = "allow", "block"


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
        """The prompt as it was given."""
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
        """The prompt's words, in order."""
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
        masks, refused = self.attribution.masks, self.attribution.votes == 1
        drew = masks[refused].sum(axis=0) * self.copies > masks.sum(axis=0) * self.refusals
        ranked = self.attribution.top(len(self.words), label=BLOCK)
        return [at for at in ranked if drew[at]][: require_count("count", count, least=0)]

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
        lines = [f"  {word} (position {at}): {tally}" for word, at, tally in self._best()]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        header = ("Word", "Position", "Copies that kept it")
        card = html_card(self._headline(), header, self._best(), self._notes())
        return self.attribution.highlighted(label=BLOCK) + card

    def _headline(self) -> str:
        whole = "refused" if self.whole_refused else "answered"
        enough = self.attribution.rule.least_win(1, self.copies)
        return (
            f"{'Blocked' if self.blocked else 'Allowed'}. The model {whole} the whole prompt. "
            f"Copies refused: {self.refusals:,} of {self.copies:,}, with a block at {enough:,}."
        )

    def _best(self) -> list[tuple[str, str, str]]:
        masks, votes = self.attribution.masks, self.attribution.votes
        return [
            (
                printable(self.words[at]),
                str(at),
                f"refused in {votes[masks[:, at]].sum():,} of {masks[:, at].sum():,}",
            )
            for at in (self.top() if self.blocked else ())
        ]

    def _notes(self) -> list[str]:
        if self.attribution.masks.all():
            return [f"Nothing was dropped from its {counted(len(self.words), 'word')}."]
        if not self.blocked or self.top():
            return []
        remedy = "Raise" if self.refusals else "Lower"
        return [f"No word stands out. {remedy} the drop rate to tell them apart."]
