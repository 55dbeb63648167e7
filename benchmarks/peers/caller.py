"""What the benchmark asks of a tool. Each imports its package only in its own process.

A tool is built once for a problem, which is its set-up. Only `call` is timed for a row: it gets
the row, the model's label for it, and the seconds that it may take. `read` then turns what it
returned into an answer for `checks.py` to judge, and says whether the tool claims a proof.
"""

from typing import Any, ClassVar

from peers.problem import Floats, Problem

Answer = dict[str, Any]


class Caller:
    """One tool, ready to explain one model."""

    modules: ClassVar[tuple[str, ...]]  # imported before set-up is timed

    def __init__(self, problem: Problem) -> None:
        raise NotImplementedError

    def call(self, row: Floats, label: int, seconds: float) -> Any:
        """Explain a row."""
        raise NotImplementedError

    def read(self, found: Any) -> Answer:
        """What `call` returned, as JSON."""
        raise NotImplementedError

    def warm_up(self, row: Floats, label: int) -> None:
        """Pay for whatever the tool loads or builds on its first call."""
        self.call(row, label, 0.5)

    def loading_seconds(self) -> float:
        """The CPU time so far spent on loading code just in time, which no row is charged."""
        return 0.0
