"""The HTML report: one file that loads nothing, and escapes every text that it is given.

The script lays out one page of rows, from a list of their cells. A row's details and letter stay
unparsed until it is opened, and in a long report compressed too, so that the page opens quickly.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from whycert.report.statuses import Status

ROWS_A_PAGE = 50
_PLAIN_ROWS = 1000  # whose details are not compressed, and so show even without scripts
_ROWS_A_BLOCK = 100  # of compressed details


@dataclass(frozen=True)
class Bar:
    """A named score, which runs to the left if it is negative."""

    name: str
    score: float
    text: str


@dataclass(frozen=True)
class Passage:
    """A part of a row's details, in the order of these fields. The `folded` items open on request.

    `trusted_html` is a piece that whycert itself has escaped.
    """

    heading: str = ""
    status: Status | None = None
    lead: str = ""
    trusted_html: str = ""
    bars: Sequence[Bar] = ()
    items: Sequence[str] = ()
    lists: Sequence[tuple[str, Sequence[str]]] = ()
    notes: Sequence[str] = ()
    folded: tuple[str, Sequence[str]] | None = None


@dataclass(frozen=True)
class Entry:
    """One row of the report. Each of its `factors` is a name to filter by, and a remark."""

    number: int
    name: str = ""
    label: str = ""
    score: float | None = None
    factors: Sequence[tuple[str, str]] = ()
    detail: str = ""
    statuses: Sequence[Status] = ()
    caveats: Sequence[str] = ()
    passages: Sequence[Passage] = ()
    letter: str = ""  # HTML


@dataclass(frozen=True, kw_only=True)
class Section:
    """Results of one kind. The entries are read once, as the page is written.

    `headings` names the columns label, score, factors and detail. One with no name is left out.
    """

    title: str
    about: Sequence[str]
    headings: dict[str, str]
    entries: Iterable[Entry]
    has_ids: bool = False
    caveats: Sequence[str] = ()
    importance: Passage | None = None
    fingerprint: str | None = None


@dataclass
class _Cells:
    """What the script needs of the rows. Each text is listed once, and rows refer to it."""

    texts: dict[str, int] = field(default_factory=dict)
    statuses: dict[Status, int] = field(default_factory=dict)
    rows: list[list[object]] = field(default_factory=list)
    block: list[tuple[str, str]] = field(default_factory=list)  # details and letters

    def add(self, entry: Entry) -> str:
        def place(text: str) -> int:
            return self.texts.setdefault(text, len(self.texts))

        self.rows.append(
            [
                *(entry.number, entry.name, place(entry.label), entry.score, place(entry.detail)),
                [place(name) for name, _ in entry.factors],
                [remark for _, remark in entry.factors if remark],
                [self.statuses.setdefault(own, len(self.statuses)) for own in entry.statuses],
                [place(caveat) for caveat in entry.caveats],
            ]
        )
        for status in filter(None, (own.status for own in entry.passages)):  # for the key
            self.statuses.setdefault(status, len(self.statuses))
        return ""

    def packed(self, details: str, letter: str, is_last: bool) -> str:
        """Add a row to the block. Once that is full, return it compressed and in base 64."""
        self.block.append((str(details), letter))
        if len(self.block) < _ROWS_A_BLOCK and not is_last:
            return ""
        block, self.block = self.block, []
        return base64.b64encode(zlib.compress(json.dumps(block).encode())).decode()

    def to_dict(self) -> dict[str, object]:
        statuses = [[own.name, own.tone] for own in self.statuses]
        return {"texts": list(self.texts), "statuses": statuses, "rows": self.rows}


def render(sections: Sequence[Section], sources: Sequence[tuple[str, str]]) -> Iterator[str]:
    """The page, piece by piece."""
    script = asset("page.js")
    return from_template(
        "page.html",
        sections=sections,
        sources=sources,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        letter_style=asset("letter.css"),
        rows_a_page=ROWS_A_PAGE,
        plain_rows=_PLAIN_ROWS,
        rows_a_block=_ROWS_A_BLOCK,
        new_cells=_Cells,
        placed=_placed,
    )


def from_template(name: str, **values: object) -> Iterator[str]:
    """Fill one of this package's templates, which also gets the common `style`."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.from_string(asset(name)).generate(style=asset("page.css"), **values)


def asset(name: str) -> str:
    """The text of one of this package's files."""
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _placed(bars: Sequence[Bar]) -> Iterator[tuple[Bar, str, str]]:
    """Each bar, with its start and its width as percentages of an axis that holds 0."""
    low, high = min(0, *(bar.score for bar in bars)), max(0, *(bar.score for bar in bars))
    scale = 100 / (high - low or 1)
    for bar in bars:
        yield bar, f"{scale * (min(bar.score, 0) - low):.1f}", f"{scale * abs(bar.score):.1f}"
