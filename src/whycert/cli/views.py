"""Each kind of record as a person reads it: as text, as lines of a table, and in the report."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from whycert.cli.attribution_views import CERTIFIED, KINDS, attribution_status, attribution_view
from whycert.cli.factor_views import FactorsView, ShortRuleView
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
    if record["kind"] in KINDS:
        return attribution_view(record, image)
    views: dict[str, Any] = {
        "reason": _Reason,
        "advice": _Advice,
        "verdict": _Verdict,
        "factors": FactorsView,
        "short_rule": ShortRuleView,
    }
    view: View = views[record["kind"]](record)
    return view


def status_of(record: Record) -> str:
    """What was or was not proved, in a few words."""
    if record["kind"] == "reason":
        return "minimal" if record["minimal"] else "not proved minimal"
    if record["kind"] in KINDS:
        return attribution_status(record)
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


_SETTLED = (
    "minimal",
    "proved",
    "reached",
    "mostly explained",
    "confirmed",
    "optimal",
    "impossible",
    *CERTIFIED,
)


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
            "narrow",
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
        text = str(self._reason).replace("factors() or short_rule()", "whycert factors or --short")
        return "\n".join([text, *([self._advice.text()] if self._advice else [])])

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
        reason = replace(self._reason, has_data=False)  # Its reader has no calls to make.
        held = reason._lines() or ["any row"]
        witnesses = [f"Without {show(flip.feature)}: {flip}" for flip in reason.flips]
        return [
            Passage(f"Always {show(reason.prediction)} when", items=held, notes=reason._warnings()),
            *(self._advice.passages() if self._advice else ()),
            Passage("Scope and witnesses", notes=reason._notes(), items=witnesses, folded=True),
        ]


@dataclass(frozen=True)
class _Verdict:
    record: Record

    def text(self) -> str:
        from whycert.verdicts import Verdict

        return str(Verdict.from_dict(self.record))

    def lines(self) -> list[dict[str, Any]]:
        caveats = " ".join(self.record["caveats"])
        return [
            {"status": self.record["status"], "detail": self.record["detail"], "caveats": caveats}
        ]

    def passages(self) -> list[Passage]:
        return [Passage("", notes=[self.text()])]
