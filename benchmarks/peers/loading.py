"""The time that Numba takes to compile a kernel, or to read it from its cache, once a process."""

import time

from numba.core.event import Event, Listener, register


class LoadingClock(Listener):  # type: ignore[misc]
    """Adds up the CPU `seconds` for which Numba holds its compiler's lock, from now on."""

    def __init__(self) -> None:
        self.seconds, self._since, self._depth = 0.0, 0.0, 0
        register("numba:compiler_lock", self)

    def on_start(self, event: Event) -> None:
        """The lock is taken. One kernel may need others, so it may be held already."""
        if not self._depth:
            self._since = time.process_time()
        self._depth += 1

    def on_end(self, event: Event) -> None:
        """The lock is released."""
        self._depth -= 1
        if not self._depth:
            self.seconds += time.process_time() - self._since
