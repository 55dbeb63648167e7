"""Certified detection rates over a data set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from whycert import stored
from whycert.display import counted, html_card, show
from whycert.errors import InputError, require_count
from whycert.subspace.attribution import Attribution
from whycert.subspace.certificates.certify import BUDGET, EDITS, TOP, TooFewFeaturesError
from whycert.subspace.certificates.results import Certificate, Method, edit_model
from whycert.subspace.model_attribution import ModelAttribution

if TYPE_CHECKING:
    import pandas as pd


class Tally(NamedTuple):
    """A data set's certificates at one limit on the edits and one top."""

    edits: int
    top: int
    robust: int  # inputs whose label cannot change
    exposed: int  # the others
    abstained: int  # exposed inputs with no statistical certificate, which count as rate 0
    loose: int  # exposed inputs whose search was cut short
    rate: float | None  # the mean detection rate of the exposed inputs, if there are any


@dataclass(frozen=True, repr=False)
class DetectionRates:
    """A data set's certificates. `detection_rates` makes one.

    An input whose label cannot change is counted as robust, and never as detected.

    Attributes
    ----------
    certificates
        One for each input in order, or None where an input had too few features.
    """

    certificates: tuple[Certificate | None, ...]
    edits: int
    top: int

    @property
    def too_short(self) -> int:
        """How many inputs had too few features to certify. No tally includes them."""
        return self.certificates.count(None)

    @property
    def differing(self) -> int:
        """How many certified inputs get another label from the user's own model."""
        return sum(each.differs for each in self.certificates if each)

    def at(self, *, edits: int | None = None, top: int | None = None) -> Tally:
        """The tally for up to this many edits and this top; by default the greatest of each."""
        within = [each.within(edits=edits, top=top) for each in self.certificates if each]
        exposed = [each for each in within if not each.robust]
        return Tally(
            edits=self.edits if edits is None else edits,
            top=self.top if top is None else top,
            robust=len(within) - len(exposed),
            exposed=len(exposed),
            abstained=sum(each.abstained for each in exposed),
            loose=sum(bool(each.loose) for each in exposed),
            rate=fmean(each.detection_rate or 0 for each in exposed) if exposed else None,
        )

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame of the tallies for every number of edits and every top."""
        import pandas as pd

        sizes = [(e, t) for e in range(1, self.edits + 1) for t in range(1, self.top + 1)]
        frame = pd.DataFrame([self.at(edits=edits, top=top) for edits, top in sizes])
        return frame.astype({"rate": float})

    def to_dict(self) -> dict[str, Any]:
        """The certificates as strict JSON."""
        certificates = [each and each.to_dict() for each in self.certificates]
        return stored.header("detection rates") | vars(self) | {"certificates": certificates}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """What `to_dict` stored."""
        with stored.opening(saved, "detection rates"):
            found = tuple(each and Certificate.from_dict(each) for each in saved["certificates"])
            return cls(found, saved["edits"], saved["top"])

    def __repr__(self) -> str:
        inputs = counted(len(self.certificates), "input")
        return f"<DetectionRates: {inputs}, edits={self.edits}, top={self.top}>"

    def __str__(self) -> str:
        lines = [
            f"  Up to {edits}: {robust} robust, {exposed} exposed, rate {rate}"
            for edits, robust, exposed, rate in self._rows()
        ]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        header = ("Up to", "Robust", "Exposed", "Rate")
        return html_card(self._headline(), header, self._rows(), self._notes())

    def _headline(self) -> str:
        inputs = counted(len(self.certificates) - self.too_short, "input")
        return f"Certified detection in the top {self.top}, over {inputs}:"

    def _rows(self) -> list[tuple[str, str, str, str]]:
        return [
            (
                counted(tally.edits, "edit"),
                f"{tally.robust:,}",
                f"{tally.exposed:,}",
                "undefined" if tally.rate is None else f"{tally.rate:.1%}",
            )
            for tally in (self.at(edits=edits) for edits in range(1, self.edits + 1))
        ]

    def _notes(self) -> list[str]:
        tally, found = self.at(), [each for each in self.certificates if each]
        notes = ["A robust input's label cannot change. The rate is a mean over the others alone."]
        for count, remark in (
            (self.too_short, "Left out, with too few features"),
            (tally.abstained, "Counted as rate 0, with votes too close to certify"),
            (self.differing, "Labelled otherwise by the model itself"),
            (tally.loose, "Given a sound but looser bound, with the search cut short"),
        ):
            notes += [f"{remark}: {counted(count, 'input')}."] if count else []
        if betas := [each.beta for each in found if each.beta is not None]:
            notes.append(
                "Statistical certificates hold for the ideal ensemble, each except with "
                f"probability {show(max(betas))}."
            )
        if any(each.soft_vote for each in found):
            notes.append("The members' plurality is certified, and the model's soft vote is not.")
        return [*notes, *map(edit_model, dict.fromkeys(each.kind for each in found))]


def detection_rates(
    attributions: Iterable[Attribution],
    *,
    edits: int = EDITS,
    top: int = TOP,
    method: Method | None = None,
    beta: float | None = None,
    budget: int = BUDGET,
) -> DetectionRates:
    """Certify the attributions of many clean inputs. The options are `Attribution.certify`'s.

    The attributions may come from a generator, since only their certificates are kept.
    """
    edits, top = require_count("edits", edits, least=1), require_count("top", top, least=1)
    certificates: list[Certificate | None] = []
    for each in attributions if isinstance(attributions, Iterable) else [attributions]:
        if isinstance(each, ModelAttribution):
            each.certify()  # which says why it cannot
        if not isinstance(each, Attribution):
            raise InputError(
                f"Expected attributions, but got a {type(each).__name__}. "
                "Pass ensemble.explain_each(inputs), say."
            )
        try:
            found = each.certify(edits=edits, top=top, method=method, beta=beta, budget=budget)
        except TooFewFeaturesError:
            found = None
        certificates.append(found)
    if not any(certificates):
        raise InputError(
            f"None of the {counted(len(certificates), 'input')} can be certified with "
            f"edits={edits} and top={top}. Each needs more features than edits, at least as many "
            "as top, and subsets that drop some."
        )
    return DetectionRates(tuple(certificates), edits, top)
