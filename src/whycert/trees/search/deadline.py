"""When a search must stop, apart from its budget."""

import math
import time
from dataclasses import dataclass, field


@dataclass
class Batch:
    """Rows that are explained together. Worker threads get no Ctrl-C, so they watch this."""

    abandoned: bool = False


@dataclass(frozen=True)
class Deadline:
    """A moment on the monotonic clock, brought forward if the batch is abandoned."""

    moment: float = math.inf
    batch: Batch = field(default_factory=Batch)

    def passed(self) -> bool:
        """Whether to stop now."""
        return self.batch.abandoned or time.monotonic() >= self.moment
