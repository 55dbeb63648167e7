"""A certificate, and what it says in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal, Self

from whycert import stored
from whycert.display import counted, html_card, json_value, show
from whycert.errors import InputError, require_count
from whycert.subspace.certificates.bounds import Rivals, ceilings
from whycert.subspace.origin import PLURALS, Kind

if TYPE_CHECKING:
    import pandas as pd

Method = Literal["exact-votes", "statistical"]

_RADII = "insertion_radius", "replacement_radius"  # stored only for hashed groups


@dataclass(frozen=True, repr=False)
class Certificate:
    """What an attacker who replaces a few features of one input cannot do.

    For each number of edits, either the label cannot change, or some of the edited features are
    sure to rank in the top of the attacked input's scores for its new label, however ties are
    broken. `Attribution.certify` makes one.

    An edit can be undone by an edit. So a radius of r on a received input also proves that no r
    edits produced its label: every input within r edits of it has that label.

    Attributes
    ----------
    method
        "exact-votes" holds for the subsets that voted. "statistical" holds for the ensemble of
        all subsets, with probability at least 1 - `beta`.
    top
        How many of the best-ranked features are inspected.
    rivals
        For 1, 2, ... edits: None if the label cannot change, or else a bound on the unedited
        features that can outrank the best edited one, the second best, and so on. A count stops
        where it pushes that rank out of the top.
    loose
        The numbers of edits for which the work budget ran out. What is said of them is true, but
        a longer search might prove more.
    abstained
        Whether the votes were too close for a statistical certificate, so that it says nothing.
    soft_vote
        Whether the model's own `predict` averages probabilities, which is not what is certified.
    differs
        Whether the user's own model gives the whole input another label than the certified one.
    open_labels
        Whether the attacker may also give answers that no subset gave.
    """

    prediction: Any
    method: Method
    top: int
    rivals: tuple[Rivals | None, ...]
    loose: tuple[int, ...]
    beta: float | None
    abstained: bool
    n_features: int
    n_votes: int
    kind: Kind
    soft_vote: bool
    differs: bool = False
    open_labels: bool = False

    @property
    def edits(self) -> int:
        """The most edits considered: the paper's T."""
        return len(self.rivals)

    @property
    def radius(self) -> int:
        """The most edits, up to `edits`, that are sure not to change the label."""
        return len(list(takewhile(lambda rivals: rivals is None, self.rivals)))

    @property
    def insertion_radius(self) -> int:
        """How many distinct words can be inserted, in any number of copies, and leave the label.

        Only `HashedWords` covers insertions; otherwise it is 0.
        """
        return self.radius if self.kind == "group" else 0

    @property
    def deletion_radius(self) -> int:
        """The same for deleted words. Insertions and deletions together may reach it."""
        return self.insertion_radius

    @property
    def replacement_radius(self) -> int:
        """How many words, or other features, can be replaced. A hashed word may change 2 groups."""
        return self.radius // 2 if self.kind == "group" else self.radius

    @property
    def detects(self) -> bool:
        """Whether some count in `detected` says more than would hold for any ranking at all."""
        return any(self._is_informative(edits, size) for edits, size in self.detected.items())

    @property
    def robust(self) -> bool:
        """Whether no number of edits up to `edits` can change the label."""
        return self.radius == self.edits

    @property
    def detected(self) -> dict[int, int | None]:
        """For each number of edits, the edited features sure to rank in the top.

        None where that many edits cannot change the label.
        """
        return {
            edits: None if rivals is None else self._detected(rivals)
            for edits, rivals in enumerate(self.rivals, 1)
        }

    @property
    def detection_size(self) -> int | None:
        """The paper's D(x, T): the least of `detected`. None if the label cannot change."""
        return min((size for size in self.detected.values() if size is not None), default=None)

    @property
    def detection_rate(self) -> float | None:
        """The least share of the edits sure to rank in the top. None if the label cannot change."""
        shares = (size / edits for edits, size in self.detected.items() if size is not None)
        return min(shares, default=None)

    def within(self, *, edits: int | None = None, top: int | None = None) -> Self:
        """The certificate for fewer edits or a shorter top, which takes no further search."""
        edits = self.edits if edits is None else require_count("edits", edits, least=1)
        top = self.top if top is None else require_count("top", top, least=1)
        if edits > self.edits or top > self.top:
            raise InputError(
                f"This certificate reaches edits={self.edits} and top={self.top}. "
                "Certify again to go further."
            )
        rivals = tuple(
            counts and tuple(map(min, counts, ceilings(self.n_features, len(counts), top)))
            for counts in self.rivals[:edits]
        )
        loose = tuple(count for count in self.loose if count <= edits)
        return replace(self, top=top, rivals=rivals, loose=loose)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with one row for each number of edits."""
        import pandas as pd

        sizes = self.detected
        return pd.DataFrame(
            {
                "edits": list(sizes),
                "robust": [size is None for size in sizes.values()],
                "detected": pd.array(list(sizes.values()), dtype="Int64"),
                "loose": [edits in self.loose for edits in sizes],
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """The certificate as strict JSON."""
        fields = vars(self) | {
            "prediction": json_value(self.prediction),
            "rivals": [counts and list(counts) for counts in self.rivals],
            "loose": list(self.loose),
            "radius": self.radius,
            "detected": list(self.detected.values()),
        }
        if self.kind == "group":
            fields |= {name: getattr(self, name) for name in _RADII}
        for optional in ("differs", "open_labels"):
            if not fields[optional]:
                del fields[optional]
        fields["feature_kind"] = fields.pop("kind")
        return stored.header("certificate") | fields

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The certificate that `to_dict` stored. Opening it proves nothing anew."""
        with stored.opening(saved, "certificate"):
            fields = {name: saved[name] for name in cls.__dataclass_fields__ if name in saved}
            fields |= {
                "kind": saved["feature_kind"],
                "rivals": tuple(counts and tuple(counts) for counts in saved["rivals"]),
                "loose": tuple(saved["loose"]),
            }
            found = cls(**fields)
            if (
                (found.radius, list(found.detected.values()))
                != (saved["radius"], saved["detected"])
                or any(saved[name] != getattr(found, name) for name in _RADII if name in saved)
                or found.kind not in PLURALS
                or found.method != ("exact-votes" if found.beta is None else "statistical")
            ):
                raise ValueError("its entries contradict each other")
            return found

    def __repr__(self) -> str:
        verdict = "abstained" if self.abstained else f"radius {self.radius}, {self.detected}"
        remark = " (not the model's own label)" * self.differs
        return f"<Certificate: {self.prediction!r}{remark}, {verdict}>"

    def __str__(self) -> str:
        lines = [f"  {edits}: {claim}" for edits, claim in self._claims()]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        return html_card(self._headline(), ("Edits", "Proved"), self._claims(), self._notes())

    def _detected(self, rivals: Rivals) -> int:
        ranks = (rank for rank, ahead in enumerate(rivals, 1) if rank + ahead <= self.top)
        return 0 if self.abstained else max(ranks, default=0)

    def _is_informative(self, edits: int, size: int | None) -> bool:
        """Whether more edits are in the top than the features outside it leave no room for."""
        return size is not None and size > max(0, edits - (self.n_features - self.top))

    def _headline(self) -> str:
        if self.abstained:
            return (
                f"No certificate: {counted(self.n_votes, 'vote')} cannot show that the ideal "
                f"ensemble predicts {show(self.prediction)}. More votes may settle it."
            )
        return (
            f"The label {show(self.prediction)} has a certified radius of {self.radius}"
            f"{' or more' if self.robust else ''}, among {self.n_features:,} {PLURALS[self.kind]}."
        )

    def _claims(self) -> list[tuple[str, str]]:
        claims = []
        for edits, size in {} if self.abstained else self.detected.items():
            if size is None:
                claim = "The label cannot change."
            elif size == 0:
                claim = f"If the label changes, no edit is sure to rank in the top {self.top}."
            elif not self._is_informative(edits, size):
                claim = (
                    f"Nothing is proved: any ranking has {size} of them in the top {self.top} "
                    f"of {self.n_features:,}."
                )
            else:
                which = "it ranks" if edits == 1 else f"at least {size} of them will rank"
                claim = f"If the label changes, {which} in the top {self.top}."
            claims.append((self._counted(edits), claim))
        return claims

    def _counted(self, edits: int) -> str:
        return counted(edits, "edited group" if self.kind == "group" else "edit")

    def _notes(self) -> list[str]:
        if self.abstained:
            return []
        notes = []
        if self.differs:
            notes.append("This is the ensemble's label. The model itself gives another.")
        if self.kind == "group" and self.radius:
            notes.append(
                f"Inserting or deleting up to {counted(self.radius, 'distinct word')}, in any "
                "number of copies, cannot change it."
            )
        if not self.robust and self.top < self.n_features:
            size, rate = self.detection_size, self.detection_rate
            notes.append(f"The certified detection size is {size}, and the rate {rate:.0%}.")
        if self.top == self.n_features and not self.robust:
            notes.append(f"Every {self.kind} is in a top of {self.top}. Choose a shorter one.")
        if self.loose:
            notes.append(
                f"The search was cut short at {counted(self.loose[0], 'edit')}, so a looser bound "
                "from counts stands in. It is sound, but a greater budget might prove more."
            )
        if self.beta is None:
            notes.append(
                f"This holds for the {counted(self.n_votes, 'subset')} that voted, "
                "even if the attacker knows them."
            )
        else:
            notes.append(
                "This holds for the ideal ensemble of all subsets, not for any one run, "
                f"except with probability {show(self.beta)}."
            )
        if self.soft_vote:
            notes.append(
                "It covers the members' plurality. The model's own predict() averages their "
                "probabilities, and is not certified."
            )
        if self.open_labels:
            notes.append("The attacker may give any answer, even one that no subset gave.")
        return [*notes, *self._scope()]

    def _scope(self) -> list[str]:
        notes = [edit_model(self.kind)]
        if self.radius:
            edits = self._counted(self.radius)
            notes.append(
                f"If this input was received, no attack of up to {edits} gave it its label."
            )
        if self.detects:
            notes.append("What is said of the ranking takes this input to be the original.")
        return notes


def edit_model(kind: Kind) -> str:
    """What an attacker's edit is, for features of this kind."""
    if kind == "group":
        return "Inserting, deleting or moving a word edits one group; replacing it, up to two."
    shifts = " Insertions and deletions are not covered." if kind in ("word", "passage") else ""
    return f"An edit replaces one {kind}, in its place.{shifts}"
