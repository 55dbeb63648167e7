"""Each kind of record as a person reads it: as text, as lines of a table, and in the report."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from whycert.cli.runs import Record
from whycert.display import show
from whycert.report.page import Entry, Passage
from whycert.trees.results.caveats import Caveat, restored_caveats


class View(Protocol):
    """One record, opened."""

    def text(self) -> str:
        """For the terminal."""

    def lines(self) -> list[dict[str, Any]]:
        """For a table, by column."""

    def passages(self) -> list[Passage]:
        """For the report."""


def view_of(record: Record, image: Path | None = None) -> View:
    """Open a record by its kind. An attribution may be of an `image`."""
    if record["kind"] == "attribution":
        return _Attribution(record, image)
    views: dict[str, Any] = {"reason": _Reason, "advice": _Advice, "verdict": _Verdict}
    view: View = views[record["kind"]](record)
    return view


def status_of(record: Record) -> str:
    """What was or was not proved, in a few words."""
    if record["kind"] == "reason":
        return "minimal" if record["minimal"] else "not proved minimal"
    if record["kind"] == "attribution":
        own = record["certificate"]
        return (
            "certified" if own and (own["radius"] or any(own["detected"])) else "nothing certified"
        )
    return str(record["status"])


def caveats_of(record: Record) -> tuple[Caveat, ...]:
    """The caveats of a result about a row of a tree model. A verdict's are of another kind."""
    return restored_caveats(record) if "domain" in record else ()


def entry_of(record: Record, view: View) -> Entry:
    """A record as a row of the report."""
    label = show(record["prediction"]) if "prediction" in record else ""
    status = status_of(record)
    name = show(record["id"]) if "id" in record else ""
    return Entry(record["row_number"], name, label, status, status in _SETTLED, view.passages())


_SETTLED = ("minimal", "confirmed", "optimal", "impossible", "certified")


class _Advice:
    def __init__(self, record: Record) -> None:
        from whycert.trees.results.advice import Advice

        self._advice = Advice.from_dict(record)

    def text(self) -> str:
        return str(self._advice)

    def lines(self) -> list[dict[str, Any]]:
        columns = (
            "prediction",
            "status",
            "plan",
            "new_prediction",
            "distance",
            "advice",
            "obstacles",
        )
        caveats = {"caveats": " ".join(self._advice._warnings())}
        return [
            {name: own.get(name) for name in columns} | caveats for own in self._advice._records()
        ]

    def passages(self) -> list[Passage]:
        advice = self._advice
        plans = [Passage(heading, items=sentences) for heading, sentences in advice._sections()]
        return [Passage("Advice", notes=[advice._headline(), *advice._warnings()]), *plans]


class _Reason:
    def __init__(self, record: Record) -> None:
        from whycert.trees.results.reasons import Reason

        self._reason = Reason.from_dict(record)
        self._advice = _Advice(record["advice"]) if "advice" in record else None

    def text(self) -> str:
        return "\n".join([str(self._reason), *([self._advice.text()] if self._advice else [])])

    def lines(self) -> list[dict[str, Any]]:
        reason = self._reason
        line = {
            "prediction": reason.prediction,
            "features": ", ".join(reason.features),
            "conditions": reason.conditions,
            "minimal": reason.minimal,
            "unproved": ", ".join(reason.unproved),
            "unseen": ", ".join(reason.unseen),
        }
        line |= {"rule": reason.widened.premise} if reason.widened else {}
        line |= {} if reason.smallest is None else {"smallest": reason.smallest}
        line |= {"advice": self._advice.lines()[0]["advice"]} if self._advice else {}
        return [line | {"caveats": " ".join(reason._warnings())}]

    def passages(self) -> list[Passage]:
        reason = self._reason
        held = reason._lines() or ["any row"]
        witnesses = [f"Without {show(flip.feature)}: {flip}" for flip in reason.flips]
        return [
            Passage(f"Always {show(reason.prediction)} when", items=held, notes=reason._warnings()),
            *(self._advice.passages() if self._advice else ()),
            Passage("Scope and witnesses", notes=reason._notes(), items=witnesses, folded=True),
        ]


class _Attribution:
    def __init__(self, record: Record, image: Path | None) -> None:
        from whycert.subspace.attribution import Attribution
        from whycert.subspace.certificates.results import Certificate

        self._found, self._image = Attribution.from_dict(record), image
        self._certificate = record["certificate"] and Certificate.from_dict(record["certificate"])

    def text(self) -> str:
        return f"{self._found}\n{self._claims()}"

    def lines(self) -> list[dict[str, Any]]:
        found, certificate = self._found, self._certificate
        best = found.top(certificate.top if certificate else len(found.features))
        sizes = certificate.detected.items() if certificate else ()
        line = {
            "prediction": found.prediction,
            "votes": found.vote_counts[found.prediction],
            "top_features": " | ".join(str(found.features[at]) for at in best),
            "top_positions": " ".join(map(str, best)),
            "radius": certificate.radius if certificate else 0,
            "detected": "; ".join(
                f"{size} of {edits}" for edits, size in sizes if size is not None
            ),
        }
        return [line]

    def passages(self) -> list[Passage]:
        found = self._found
        shown = Passage("", trusted_html=self._picture() if self._image else found.highlighted())
        return [shown, _from_text(self._claims()), _from_text(str(found), folded=True)]

    def _claims(self) -> str:
        return str(
            self._certificate or "Every subset keeps the whole input, so nothing is certified."
        )

    def _picture(self) -> str:
        from matplotlib.figure import Figure

        from whycert.report.attribution_plots import plot_patches

        figure, saved = Figure(figsize=(6.4, 5), layout="constrained"), io.BytesIO()
        plot_patches(self._found, self._image, ax=figure.add_subplot())
        figure.savefig(saved, format="png")
        source = base64.b64encode(saved.getvalue()).decode()
        return f'<img alt="The scores of the patches" src="data:image/png;base64,{source}">'


@dataclass(frozen=True)
class _Verdict:
    record: Record

    def text(self) -> str:
        from whycert.trees.results.verdicts import Verdict

        return str(Verdict.from_dict(self.record))

    def lines(self) -> list[dict[str, Any]]:
        caveats = " ".join(self.record["caveats"])
        return [
            {"status": self.record["status"], "detail": self.record["detail"], "caveats": caveats}
        ]

    def passages(self) -> list[Passage]:
        return [Passage("", notes=[self.text()])]


def _from_text(text: str, *, folded: bool = False) -> Passage:
    """A result's own text: a headline, indented items, and notes."""
    heading, *rest = text.split("\n")
    items = [line.strip() for line in rest if line.startswith("  ")]
    notes = [line for line in rest if not line.startswith("  ")]
    return Passage(heading, items=items, notes=notes, folded=folded)
