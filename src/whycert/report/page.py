"""The HTML report: one file that loads nothing, and escapes every text that it is given."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING

from whycert.display import show

if TYPE_CHECKING:
    from whycert.trees.results.importance import Importance

ROWS_A_PAGE = 100
_MOST_BARS = 20


@dataclass(frozen=True)
class Passage:
    """A heading with its items and notes, or a piece of HTML that whycert itself has escaped."""

    heading: str
    items: Sequence[str] = ()
    notes: Sequence[str] = ()
    folded: bool = False
    trusted_html: str = ""


@dataclass(frozen=True)
class Entry:
    """One row of the report."""

    number: int
    name: str
    label: str
    status: str
    settled: bool
    passages: Sequence[Passage]


@dataclass(frozen=True)
class Section:
    """Results of one kind. The entries are read once, as the page is written."""

    kind: str
    counts: Sequence[tuple[str, int]]
    total: int
    entries: Iterable[Entry]
    has_ids: bool
    has_advice: bool
    importance: "Importance | None"
    fingerprint: str | None

    @property
    def bars(self) -> list[tuple[str, float, float]]:
        """The features of greatest importance: each one's name, score, and share of the longest."""
        scores = self.importance.scores if self.importance else {}
        chosen = sorted(scores, key=lambda name: -abs(scores[name]))[:_MOST_BARS]
        longest = max(map(abs, scores.values()), default=0) or 1
        ranked = sorted(chosen, key=lambda name: -scores[name])
        return [(show(name), scores[name], abs(scores[name]) / longest) for name in ranked]


def render(sections: Sequence[Section], sources: Sequence[tuple[str, str]]) -> Iterator[str]:
    """The page, piece by piece."""
    script = _asset("page.js")
    return from_template(
        "page.html",
        sections=sections,
        sources=sources,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        rows_a_page=ROWS_A_PAGE,
    )


def from_template(name: str, **values: object) -> Iterator[str]:
    """Fill one of this package's templates, which also gets the common `style`."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(_asset(name)).generate(style=_asset("page.css"), **values)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
