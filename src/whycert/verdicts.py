"""What checking a stored result again shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from whycert import stored
from whycert.display import html_card, printable

VerdictStatus = Literal["confirmed", "refuted", "not settled"]


@dataclass(frozen=True)
class Verdict:
    """The outcome for one result.

    Attributes
    ----------
    status
        "confirmed": the real model agrees with each of its rows, and all else was checked.
        "refuted": something in it is false for this model. "not settled": neither was shown.
    detail
        What was confirmed, what is false, or what is open.
    caveats
        What the result took from data that is not there to show it, what was passed beside it
        that it was not made with, and any doubt about a marker or a blend's rounding.
    proofs
        The names of the files in which the proofs of a confirmed result were kept, if any were.
    """

    status: VerdictStatus
    detail: str
    caveats: tuple[str, ...] = ()
    proofs: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The verdict as strict JSON."""
        own = {"status": self.status, "detail": self.detail, "caveats": list(self.caveats)}
        return stored.header("verdict") | own | ({"proofs": [*self.proofs]} if self.proofs else {})

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The verdict that `to_dict` stored."""
        with stored.opening(saved, "verdict"):
            lists = tuple(saved["caveats"]), tuple(saved.get("proofs", ()))
            return cls(saved["status"], saved["detail"], *lists)

    def __str__(self) -> str:
        return printable(" ".join([f"{self.status.capitalize()}: {self.detail}", *self.caveats]))

    def _repr_html_(self) -> str:
        return html_card(f"{self.status.capitalize()}: {self.detail}", (), (), self.caveats)
