"""A tool's own process. It answers each line of JSON on its input with one on its output."""

import importlib
import json
import os
import re
import resource
import statistics
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from peers.caller import Answer
from peers.problem import Problem
from peers.tools import TOOLS


def cpu_seconds() -> float:
    """The CPU time so far, with that of any solver programs that have finished."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """A call's result and its CPU time."""
    start = cpu_seconds()
    result = work(*arguments)
    return result, cpu_seconds() - start


class Requests:
    """Each method answers the request of its name."""

    def set_up(self, tool: str, path: str) -> Answer:
        """Import the tool, load the model, and build the explainer."""
        caller = TOOLS[tool].caller
        for module in caller.modules:
            importlib.import_module(module)
        warnings.simplefilter("ignore")  # Printing them would be timed.
        self.problem = Problem.load(Path(path))
        self.caller, seconds = timed(caller, self.problem)
        self.found: dict[int, Any] = {}
        return {"seconds": seconds}

    def warm_up(self) -> Answer:
        """Explain a training row."""
        rows = self.problem.train[:1]
        self.caller.warm_up(rows[0], int(self.problem.model.predict(rows)[0]))
        return {}

    def explain(self, at: int, label: int, limit: float) -> Answer:
        """Explain a test row."""
        row, start = self.problem.test[at].copy(), time.perf_counter()
        found, seconds = self._timed(self.caller.call, row, label, limit)
        wall = time.perf_counter() - start
        self.found[at] = found
        return {"seconds": seconds, "wall": wall, **self.caller.read(found)}

    def age(self) -> Answer:
        """The CPU time since the process began."""
        return {"seconds": cpu_seconds()}

    def verify(self, at: int, limit: float) -> Answer:
        """Check whycert's answer for a row that it has explained."""
        verdict, seconds = self._timed(self.caller.verify, self.found[at], limit)
        return {"seconds": seconds, **verdict}

    def batch(self, count: int, drawn: bool) -> Answer:
        """Give whycert the first test rows, or rows drawn from them, in one call."""
        rows = self.problem.many_rows(count) if drawn else self.problem.test[:count]
        return {"seconds": self._timed(self.caller.call_batch, rows)[1]}

    def predict(self) -> Answer:
        """Time the model's own `predict` on one row."""
        times = [timed(self.problem.model.predict, self.problem.test[:1])[1] for _ in range(11)]
        return {"seconds": statistics.median(times)}

    def _timed(self, call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
        loaded = self.caller.loading_seconds()
        found, seconds = timed(call, *arguments)
        return found, seconds - (self.caller.loading_seconds() - loaded)


def serve() -> None:
    """Answer until the input ends. What the tool prints goes to the error stream."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    requests = Requests()
    for line in sys.stdin:
        name, arguments = json.loads(line)
        try:
            reply = getattr(requests, name)(*arguments)
        except Exception as error:
            traceback.print_exc()
            without_folders = re.sub(r"(?<!\w)/(?:[\w.-]+/)+", "", " ".join(str(error).split()))
            reply = {"error": f"{type(error).__name__}: {without_folders:.200}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
