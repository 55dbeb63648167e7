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
        "confirmed": the real model agrees with each of its rows, and its proofs were made again.
        "refuted": something in it is false for this model. "not settled": neither was shown.
    detail
        What was confirmed, what is false, or what is open.
    caveats
        Claims that are not checked again, and assumptions that a confirmed proof rests on.
    """

    status: VerdictStatus
    detail: str
    caveats: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The verdict as strict JSON."""
        return stored.header("verdict") | vars(self) | {"caveats": list(self.caveats)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The verdict that `to_dict` stored."""
        with stored.opening(saved, "verdict"):
            return cls(saved["status"], saved["detail"], tuple(saved["caveats"]))

    def __str__(self) -> str:
        return printable(" ".join([f"{self.status.capitalize()}: {self.detail}", *self.caveats]))

    def _repr_html_(self) -> str:
        return html_card(f"{self.status.capitalize()}: {self.detail}", (), (), self.caveats)
