"""How kernels are compiled and cached. With NUMBA_DISABLE_JIT=1, they run as plain Python."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic

from whycert import uncompiled

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, which are costly in inner loops.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^ *from whycert\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _imported(path: Path) -> frozenset[Path]:
    """The files of this package that a file imports from."""
    found = set()
    for module, names in _IMPORT.findall(path.read_text("utf-8")):
        stem = Path(__file__).parent.joinpath(*module.split("."))
        found |= {stem.with_suffix(".py"), *(stem / f"{n}.py" for n in re.findall(r"\w+", names))}
    return frozenset(file for file in found if file.is_file())


@cache
def _digest(path: Path) -> str:
    """A digest of a file, and of each file that it imports from, directly or not."""
    files, unread = {path}, [path]
    while unread:
        new = _imported(unread.pop()) - files
        files |= new
        unread += new
    sources = b"".join(file.read_bytes() for file in sorted(files))
    return hashlib.sha256(sources + repr(numba.config.BOUNDSCHECK).encode()).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, uncompiled.with_numba_types(function))
    # Numba's cache misses a change to a callee in another file. It files code by this name.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable, as in a locked-down container.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a small function into the inner loops that call it."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def _popcount(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


# For kernels: the number of set bits in a word, and the C library's exp or expf.
popcount: Any = uncompiled.popcount if numba.config.DISABLE_JIT else intrinsic(_popcount)
exp: Any = uncompiled.exp if numba.config.DISABLE_JIT else np.exp


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause, once, when a kernel was not in the cache."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith(__package__) and not self.announced:
            self.announced = True
            print(
                "whycert: compiling the search for this machine. This takes some seconds, "
                "and later runs reuse the result.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, ended: Any) -> None:
        pass


class _InterruptKeeper(event.Listener):  # type: ignore[misc]
    """Raises a Ctrl-C again if it landed in one of LLVM's callbacks, which cannot raise."""

    depth, lost = 0, False

    def on_start(self, started: Any) -> None:
        if not self.depth:
            self._hook, sys.unraisablehook = sys.unraisablehook, self._keep
        self.depth += 1

    def on_end(self, ended: Any) -> None:
        self.depth -= 1
        if not self.depth:
            sys.unraisablehook = self._hook
        if self.lost:
            self.lost = False
            raise KeyboardInterrupt

    def _keep(self, unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            self.lost = True
        else:
            self._hook(unraisable)


event.register("numba:compile", _Announcer())
event.register("numba:compile", _InterruptKeeper())
