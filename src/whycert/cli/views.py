"""Each kind of record as a person reads it: as text, as lines of a table, and in the report."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

from whycert.cli.attribution_views import KINDS, attribution_status, attribution_view
from whycert.cli.runs import Record
from whycert.display import counted, show
from whycert.report.page import Entry, Passage
from whycert.report.statuses import STATUSES
from whycert.trees.results.caveats import CaveatCounter, restored_caveats
from whycert.verdicts import Verdict
from whycert.wording import Wording


class View(Protocol):
    """One record, opened."""

    def text(self) -> str:
        """For the terminal."""

    def lines(self) -> list[dict[str, Any]]:
        """For a table, by column."""

    def entry(self, number: int, name: str) -> Entry:
        """For the report."""


def view_of(record: Record, wording: Wording, image: Path | None = None) -> View:
    """Open a record by its kind. An attribution may be of an `image`."""
    if record["kind"] in KINDS:
        return attribution_view(record, image)
    if record["kind"] == "verdict":
        return _VerdictView(record)
    from whycert.cli.tree_views import TreeView

    return TreeView(record, wording)


class RunCounts:
    """Counts the statuses, labels and caveats of a run's records."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.statuses: Counter[str] = Counter()
        self.labels: Counter[Any] = Counter()
        self._unfinished: Counter[str] = Counter()  # rows, by what was searched for
        self._caveats = CaveatCounter()
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        """Count one more."""
        self.statuses[_status_of(record)] += 1
        if "domain" in record:  # A verdict's caveats, and an attribution's, are of another kind.
            self.labels[record["prediction"]] += 1
            self._caveats.update(restored_caveats(record))
        self._unfinished.update(_unfinished_searches(record))

    def warnings(self, wording: Wording) -> list[str]:
        """The caveats, merged into one of each kind."""
        unfinished = [
            f"The search for {sought} was not finished in {counted(rows, 'row')}."
            for sought, rows in sorted(self._unfinished.items())
        ]
        return unfinished + [own.said(wording) for own in self._caveats.merged()]

    def summary(self, wording: Wording) -> str:
        """One line."""
        counts = ", ".join(f"{count:,} {status}" for status, count in self.statuses.most_common())
        opening = f"{counted(self.statuses.total(), 'row')}: {counts}."
        return " ".join([opening, *self.warnings(wording)])


def _unfinished_searches(record: Record) -> Iterator[str]:
    """What a row's searches left open, though the count of statuses may not show it."""
    if record["kind"] == "reason":
        if (rule := record.get("rule")) and rule["unproved"]:
            yield "the widest rule"
        if record.get("smallest") is False:
            yield "the smallest reason"
    advice = record if record["kind"] == "advice" else record.get("advice")
    if advice and (
        advice["status"] in ("feasible", "unknown") or not advice.get("obstacles_proved", True)
    ):
        yield "advice"


def _status_of(record: Record) -> str:
    """What was or was not proved, in a few words."""
    if record["kind"] == "reason":
        return "minimal" if record["minimal"] else "not proved minimal"
    if record["kind"] in KINDS:
        return attribution_status(record)
    return str(record["status"])


class _VerdictView:
    def __init__(self, record: Record) -> None:
        self._verdict = Verdict.from_dict(record)

    def text(self) -> str:
        return str(self._verdict)

    def lines(self) -> list[dict[str, Any]]:
        own = self._verdict
        return [{"status": own.status, "detail": own.detail, "caveats": " ".join(own.caveats)}]

    def entry(self, number: int, name: str) -> Entry:
        own = self._verdict
        status, detail = STATUSES[own.status], show(own.detail[:1].upper() + own.detail[1:])
        return Entry(
            number,
            name,
            detail=detail,
            statuses=[status] + [STATUSES["caveat"]] * bool(own.caveats),
            caveats=list(map(show, own.caveats)),
            passages=[Passage("Verdict", status, detail)],
        )
