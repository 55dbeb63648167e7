"""What an attribution knows besides its votes: what was split, and how the whole was judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

Kind = Literal["word", "group", "passage", "patch", "column", "feature"]

PLURALS: dict[Kind, str] = {
    "word": "words",
    "group": "groups",
    "passage": "passages",
    "patch": "patches",
    "column": "columns",
    "feature": "features",
}


class PatchGrid(NamedTuple):
    """An image's size and its patches' size, in pixels. Patches are counted row by row."""

    height: int
    width: int
    patch_height: int
    patch_width: int

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of patches. Those at the bottom and right may be smaller."""
        return -(-self.height // self.patch_height), -(-self.width // self.patch_width)


@dataclass(frozen=True)
class Origin:
    """Where an attribution's votes came from. Votes are positions in the labels."""

    kind: Kind = "feature"
    text: str | None = None
    spans: tuple[tuple[int, int], ...] | None = None
    grid: PatchGrid | None = None
    seeded: bool = False  # whether independent draws are made once, and serve every input
    base_vote: int | None = None  # the base model's, on the whole input
    soft_vote: int | None = None  # a Bagging model's own, where it averages probabilities
    notes: tuple[str, ...] = ()
    groups: tuple[int, ...] | None = None  # each word's feature, where words are hashed
    question: str | None = None  # what was asked of passages

    @property
    def place(self) -> str:
        """What a feature's number is called. A group's is no position in the text."""
        return "group" if self.kind == "group" else "position"

    def to_dict(self) -> dict[str, Any]:
        """The origin as strict JSON."""
        fields = vars(self) | {
            "groups": self.groups and list(self.groups),
            "spans": self.spans and [list(span) for span in self.spans],
            "grid": self.grid and self.grid._asdict(),
            "notes": list(self.notes),
        }
        optional = "groups", "question"
        return {key: own for key, own in fields.items() if own is not None or key not in optional}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], *, features: int, labels: int) -> Self:
        """What `to_dict` stored, checked against the numbers of features and labels."""
        fields = dict(saved)
        fields["notes"] = tuple(map(str, saved.get("notes", ())))
        if spans := saved.get("spans"):
            fields["spans"] = tuple((int(start), int(end)) for start, end in spans)
        if grid := saved.get("grid"):
            fields["grid"] = PatchGrid(**grid)
        if groups := saved.get("groups"):
            fields["groups"] = tuple(map(int, groups))
        origin = cls(**fields)
        words = features if origin.groups is None else len(origin.groups)
        if (
            origin.kind not in PLURALS
            or not {origin.base_vote, origin.soft_vote} <= {None, *range(labels)}
            or (origin.spans is None) != (origin.text is None)
            or (origin.spans is not None and len(origin.spans) != words)
            or (origin.kind == "group") != (origin.groups is not None)
            or not all(0 <= group < features for group in origin.groups or ())
            or (origin.grid and min(origin.grid) < 1)
            or (origin.grid and origin.grid.shape[0] * origin.grid.shape[1] != features)
        ):
            raise ValueError("its origin does not fit its features and labels")
        return origin
