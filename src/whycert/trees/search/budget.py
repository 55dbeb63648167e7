"""Counts the work of a row's searches."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Meter:
    """The work that a row's searches may still do, and the other reason to stop."""

    left: int
    stop: Callable[[], bool] = lambda: False
    parent: "Meter | None" = None

    @property
    def spent(self) -> bool:
        """Whether to stop now."""
        return self.left <= 0 or self.stop()

    def charge(self, work: int) -> None:
        """Count work that was done."""
        self.left -= work
        if self.parent:
            self.parent.charge(work)

    def share(self, parts: int) -> "Meter":
        """A meter for one of so many equal parts of what is left."""
        return Meter(-(-self.left // parts), self.stop, self)
