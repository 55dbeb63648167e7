"""When a search must stop: its work is spent, its deadline has passed, or it is cancelled."""

import math
import time
from dataclasses import dataclass, field
from threading import Event

UNLIMITED = 2**62  # More work than can be done, and still far from overflow in a kernel.


@dataclass(slots=True)
class Budget:
    """The work that searches may still do, and the time in which to do it.

    Work is counted in visits to nodes, so a result that the timeout did not cut short is the same
    on every machine. A search may overspend by a little, which leaves `left` negative.
    """

    left: int = UNLIMITED
    timeout: float = math.inf  # seconds from `started`
    cancelled: Event | None = None  # Worker threads get no Ctrl-C, so they watch this.
    started: float = field(default_factory=time.monotonic)
    parent: "Budget | None" = None  # is charged with all that this one is

    @property
    def interrupted(self) -> bool:
        """Whether the deadline has passed, or the caller has cancelled."""
        if self.cancelled is not None and self.cancelled.is_set():
            return True
        return time.monotonic() - self.started >= self.timeout

    @property
    def spent(self) -> bool:
        """Whether to stop now, for any reason."""
        return self.left <= 0 or self.interrupted

    def charge(self, work: int) -> None:
        """Count work that was done."""
        self.left -= work
        if self.parent:
            self.parent.charge(work)

    def part(self, work: int) -> "Budget":
        """At most so much of the work that is left."""
        return Budget(min(work, self.left), self.timeout, self.cancelled, self.started, self)

    def share(self, parts: int) -> "Budget":
        """One of so many equal parts of the work that is left."""
        return self.part(-(-self.left // parts))

    def portion(self, fraction: float) -> "Budget":
        """A fraction of the work that is left, and of the time too."""
        elapsed, part = time.monotonic() - self.started, self.part(int(fraction * self.left))
        part.timeout = min(self.timeout, elapsed + fraction * (self.timeout - elapsed))
        return part

    def renewed(self, work: int) -> "Budget":
        """Further work, which is not charged to this budget but has the same deadline."""
        return Budget(work, self.timeout, self.cancelled, self.started)

    def restarted(self, cancelled: Event | None) -> "Budget":
        """A copy for one row, whose clock starts now."""
        return Budget(self.left, self.timeout, cancelled)
