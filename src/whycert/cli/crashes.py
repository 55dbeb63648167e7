"""Tries a library's reading of a file in another process, where a crash does no harm."""

import faulthandler
import multiprocessing
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def require_survival(read: Callable[..., object], *arguments: object) -> None:
    """Raise ValueError if a call ends its process. It is forked, so it must use one thread."""
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    trial = context.Process(target=_attempt, args=(read, *arguments), daemon=True)
    trial.start()
    trial.join()
    if trial.exitcode:
        raise ValueError("its library crashes on it")


def _attempt(read: Callable[..., object], *arguments: object) -> None:
    faulthandler.disable()
    with suppress(Exception):  # It will come again in the caller's process, and be reported there.
        read(*arguments)
