"""The raw results, and their JSON file."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from peers.cases import Case
from peers.environments import PEERS, model_libraries


@dataclass(frozen=True)
class Check:
    """What `verify` made of a proved result: its verdict, its CPU time, and its proofs' bytes."""

    status: str
    seconds: float
    size: int


@dataclass(frozen=True)
class Row:
    """What a tool did with one test row.

    Attributes
    ----------
    seconds
        CPU time; or the limit, if the row `timed_out`.
    wall
        Time on the clock, by which the limit is kept.
    size
        A reason's features, a distance, the total size of Shapley values, or the test rows that a
        short rule covers. None if there was no answer.
    proved
        Whether the tool claims that its answer is minimal, widest or nearest.
    error
        What the tool raised. Such a row has no meaningful time.
    agreeing
        How many of the rows that a short rule covers get its label.
    """

    seconds: float
    wall: float
    timed_out: bool = False
    size: float | None = None
    proved: bool = False
    refuted: bool = False
    error: str | None = None
    agreeing: int | None = None
    check: Check | None = None

    @property
    def is_valid(self) -> bool:
        """Whether there is an answer, and the real model lets it stand."""
        return self.size is not None and not self.refuted


@dataclass
class Run:
    """One tool on one case. Its `rows` are the first test rows, in order.

    A run with `drawn_rows` is instead one batch call on so many rows. `refusal` says why a tool
    could not start. `batch_seconds` is for each row of a batch call. `cold_seconds` is the CPU time
    of a new process up to its first answer.
    """

    case: Case
    tool: str
    drawn_rows: int = 0
    rows: list[Row] = field(default_factory=list)
    refusal: str | None = None
    cold_seconds: float | None = None
    setup_seconds: float | None = None
    batch_seconds: float | None = None
    predict_seconds: float | None = None
    peak_megabytes: float = 0.0
    spent: float = 0.0  # seconds on the clock, with start-up and checks

    @property
    def key(self) -> tuple[Case, str, int]:
        """What was run."""
        return self.case, self.tool, self.drawn_rows

    @property
    def times(self) -> list[float]:
        """The seconds of each row that raised no error."""
        return [row.seconds for row in self.rows if row.error is None]

    @property
    def precision(self) -> float | None:
        """Of the rows that its short rules cover, the share with their label."""
        covered = sum(row.size or 0 for row in self.rows)
        return sum(row.agreeing or 0 for row in self.rows) / covered if covered else None


@dataclass
class Results:
    """Every run, with the machine and the settings. `sittings` counts the commands behind them."""

    machine: str
    limit: float
    sittings: int = 1
    runs: list[Run] = field(default_factory=list)

    def find(self, case: Case, tool: str, drawn_rows: int = 0) -> Run | None:
        """A run, if it was made."""
        return next((run for run in self.runs if run.key == (case, tool, drawn_rows)), None)

    def add(self, run: Run) -> None:
        """Keep a run, in place of any earlier one like it."""
        self.runs = [*(old for old in self.runs if old.key != run.key), run]

    def save(self, path: Path) -> None:
        """Write the file whole or not at all."""
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self), separators=(",", ":")) + "\n")
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        saved = json.loads(path.read_text())
        return cls(**saved | {"runs": [_restored(run) for run in saved["runs"]]})


def _restored(run: dict[str, Any]) -> Run:
    case, rows = Case(**run.pop("case")), run.pop("rows")
    rows = [Row(**row | {"check": row["check"] and Check(**row["check"])}) for row in rows]
    return Run(case, rows=rows, **run)


def this_machine() -> str:
    """The processor, and the versions of everything that is timed."""
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", about.read_text()) if about.exists() else None
    packages = {name: version(name) for name in ("whycert", "numba", "z3-solver")}
    releases = [f"{name} {number}" for name, number in (packages | model_libraries()).items()]
    releases += [peer.release.replace("==", " ") for peer in PEERS.values()]
    processor = f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores"
    return f"{processor}; Python {platform.python_version()}, {', '.join(releases)}"
