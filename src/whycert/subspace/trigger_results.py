"""What `find_triggers` found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self, overload

from whycert import stored
from whycert.display import counted, html_card, json_value, show

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = "text", "label", "flip_rate", "flips", "planted", "found_in"


@dataclass(frozen=True, kw_only=True)
class Trigger:
    """A word or phrase, and how often planting it gave its label to texts that had another.

    Attributes
    ----------
    flips, planted
        The texts that took the label, and those that it was planted in. Both are counted on data.
    found_in
        How many texts of the corpus hold it.
    """

    text: str
    label: Any
    flips: int
    planted: int
    found_in: int

    @property
    def flip_rate(self) -> float:
        """The share of the texts it was planted in that took its label."""
        return self.flips / self.planted

    def to_dict(self) -> dict[str, Any]:
        """The trigger as strict JSON."""
        extra = {"label": json_value(self.label), "flip_rate": self.flip_rate}
        return stored.header("trigger") | asdict(self) | extra

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The trigger that `to_dict` stored."""
        with stored.opening(saved, "trigger"):
            found = cls(**{name: saved[name] for name in cls.__dataclass_fields__})
            if not 0 < found.flips <= found.planted:
                raise ValueError("its counts contradict each other")
            return found

    def __str__(self) -> str:
        return (
            f'"{show(self.text)}" turned {self.flips:,} of {counted(self.planted, "text")} '
            f"to {show(self.label)} ({self.flip_rate:.0%}); {self.found_in:,} in the corpus "
            f"{'holds' if self.found_in == 1 else 'hold'} it."
        )

    def _repr_html_(self) -> str:
        return html_card(str(self), (), ())


@dataclass(frozen=True, repr=False)
class Triggers(Sequence[Trigger]):
    """The words and phrases that flipped the most labels, best first. `find_triggers` makes one.

    Attributes
    ----------
    n_texts, n_labels
        The texts that hold a word, and the different labels that the model gave them.
    queries
        The inputs that the model was sent.
    """

    triggers: tuple[Trigger, ...]
    n_texts: int
    n_labels: int
    queries: int

    def __len__(self) -> int:
        return len(self.triggers)

    @overload
    def __getitem__(self, at: int) -> Trigger: ...
    @overload
    def __getitem__(self, at: slice) -> Self: ...
    def __getitem__(self, at: int | slice) -> Trigger | Self:
        if isinstance(at, slice):
            return replace(self, triggers=self.triggers[at])
        return self.triggers[at]

    def records(self) -> list[dict[str, Any]]:
        """Each trigger as a row of a table."""
        return [{name: getattr(each, name) for name in COLUMNS} for each in self]

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each trigger."""
        import pandas as pd

        return pd.DataFrame(self.records(), columns=list(COLUMNS))

    def to_dict(self) -> dict[str, Any]:
        """The triggers as strict JSON."""
        triggers = [each.to_dict() for each in self]
        return stored.header("triggers") | vars(self) | {"triggers": triggers}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """What `to_dict` stored."""
        with stored.opening(saved, "triggers"):
            triggers = tuple(map(Trigger.from_dict, saved["triggers"]))
            return cls(triggers, saved["n_texts"], saved["n_labels"], saved["queries"])

    def __repr__(self) -> str:
        return f"<Triggers: {len(self)} in {counted(self.n_texts, 'text')}>"

    def __str__(self) -> str:
        return "\n".join([self._headline(), *(f"  {each}" for each in self), *self._notes()])

    def _repr_html_(self) -> str:
        header = "Phrase", "Label", "Flip rate", "Flipped", "Planted in", "Found in"
        rows = [
            (
                show(each.text),
                show(each.label),
                f"{each.flip_rate:.0%}",
                *(f"{count:,}" for count in (each.flips, each.planted, each.found_in)),
            )
            for each in self
        ]
        return html_card(self._headline(), header, rows, self._notes())

    def _headline(self) -> str:
        texts = counted(self.n_texts, "text")
        if not self.triggers:
            return f"No word or phrase that was tried from {texts} flipped a label."
        return f"The words and phrases of {texts} that flip the most labels when planted:"

    def _notes(self) -> list[str]:
        notes = [
            "These are counts, not proof of a backdoor: a strong word flips labels too.",
            "A trigger that none of these texts holds cannot be found.",
        ][not self.triggers :]
        if self.n_labels == 1:
            notes.append(
                "The model gave every text the same label, so no trigger for that label could be "
                "tested. Add texts that get another."
            )
        return notes
