"""Starting a worker on one thread, asking it things within a time limit, and ending it."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, ClassVar, Self

from peers.caller import Answer

_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")
_BENCHMARKS = Path(__file__).resolve().parent.parent


class NoReplyError(Exception):
    """The worker raised an error, or died."""


class OverrunError(NoReplyError):
    """The worker was still busy at its time limit."""


class Worker:
    """A process that runs worker.py. Leaving the `with` block kills it, and any that it started."""

    _alive: ClassVar[set["Worker"]] = set()
    _interrupted: ClassVar[threading.Event] = threading.Event()

    def __init__(self, python: Path, log: Path) -> None:
        if self._interrupted.is_set():
            raise KeyboardInterrupt
        paths = [_BENCHMARKS]
        if python == Path(sys.executable):  # It must find the same whycert as this process does.
            paths += [Path(p).resolve() for p in os.getenv("PYTHONPATH", "").split(os.pathsep) if p]
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        variables = {f"{pool}_NUM_THREADS": "1" for pool in _THREAD_POOLS}
        variables |= {"PYTHONPATH": os.pathsep.join(map(str, paths)), "TMPDIR": self._scratch.name}
        variables["PYTHONHASHSEED"] = "0"
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("w") as errors:
            self._process = subprocess.Popen(
                [python, "-m", "peers.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                cwd=self._scratch.name,
                env=os.environ | variables,
                start_new_session=True,
            )
        self._alive.add(self)

    def ask(self, request: str, *arguments: Any, within: float) -> Answer:
        """The reply of a method of `Requests`, if it comes within so many seconds."""
        requests, replies = self._process.stdin, self._process.stdout
        if requests is None or replies is None:
            raise NoReplyError("Its process has no pipes.")
        with contextlib.suppress(BrokenPipeError):  # The missing reply reports it.
            requests.write(json.dumps([request, arguments]).encode() + b"\n")
        if not select.select([replies], [], [], within)[0]:
            raise OverrunError(f"Its {request.replace('_', '-')} took over {within:g} s.")
        line = b""
        while not line.endswith(b"\n") and (chunk := replies.read(1 << 16)):
            line += chunk
        if self._interrupted.is_set():
            raise KeyboardInterrupt
        if not line.endswith(b"\n"):
            raise NoReplyError("Its process died.")
        reply: Answer = json.loads(line)
        if "error" in reply:
            raise NoReplyError(reply["error"])
        return reply

    def peak_megabytes(self) -> float:
        """The most memory that the process has held, or 0 where the system does not say.

        `getrusage` would not do: Linux starts a child's peak at its parent's.
        """
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{self._process.pid}/status").read_text()
            if peak := re.search(r"VmHWM:\s*(\d+) kB", status):
                return int(peak[1]) * 1024 / 1e6
        return 0.0

    @classmethod
    def interrupt_all(cls) -> None:
        """Kill every worker, and stop the threads that wait for them."""
        cls._interrupted.set()
        for worker in list(cls._alive):
            worker._kill()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._alive.discard(self)
        with self._process, self._scratch:
            self._kill()
