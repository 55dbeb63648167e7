"""How a run's records are put into words: the wording, and whom each letter is for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whycert.display import show
from whycert.wording import FOR_READERS, VERBATIM, Wording

if TYPE_CHECKING:
    from whycert.report.letters import LetterTemplate

# A table has these beside the raw score. A page has them in its place, under these headings.
DECIDING_NUMBERS = {"probability": "Probability", "predicted_value": "Prediction"}


@dataclass(frozen=True)
class Presentation:
    """Nothing here changes a result, so a stopped run may be resumed under another.

    `names` has a cell for each row, and so has each column of `addresses`. `score` says what the
    score is. An attribution may be of an `image`.
    """

    wording: Wording = VERBATIM
    template: "LetterTemplate | None" = None
    names: Sequence[str] = ()
    addresses: Sequence[Sequence[str]] = ()
    sender: str = ""
    score: str = ""
    image: Path | None = None
    files: Mapping[str, Path | None] = field(default_factory=dict)

    @property
    def for_readers(self) -> Wording:
        """The wording of pages and letters."""
        return FOR_READERS if self.wording is VERBATIM else self.wording

    def heading(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The variables of a letter that say whom it is for, and from."""
        at = record["row_number"] - 1
        lines = (line for column in self.addresses for line in column[at].splitlines())
        return {
            "id": show(record.get("id", "")),
            "row_number": at + 1,
            "to": show(self.names[at]) if self.names else "",
            "address": [show(line) for line in lines if line.strip()],
            "sender": "\n".join(map(show, self.sender.splitlines())),
        }
