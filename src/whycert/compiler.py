"""How kernels are compiled. With NUMBA_DISABLE_JIT=1, they run as plain Python."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event, types
from numba.extending import intrinsic

from whycert import uncompiled
from whycert.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, which are costly in inner loops.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^ *from whycert\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _source(path: Path) -> str:
    return path.read_text("utf-8")


@cache
def _imported(path: Path) -> frozenset[Path]:
    """The files of this package that a file imports from."""
    found = set()
    for module, names in _IMPORT.findall(_source(path)):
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
    sources = "".join(sorted(map(_source, files))) + repr(numba.config.BOUNDSCHECK)
    return hashlib.sha256(sources.encode()).hexdigest()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, uncompiled.with_numba_types(function))
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function, _digest(Path(function.__code__.co_filename)))
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _callee(function, forceinline=False)


def inlined(function: Function) -> Function:
    """Compile a small function into the inner loops that call it."""
    return _callee(function, forceinline=True)


def _callee(function: Function, *, forceinline: bool) -> Function:
    """Numba would compile it again for each constant argument, and for each width of integer."""
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(no_cpython_wrapper=True, forceinline=forceinline, **_OPTIONS)(function)
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: resolve(tuple(map(_general, given)), named)
    return cast(Function, dispatcher)


def _general(kind: Any) -> Any:
    """An argument's type, with no constants and with signed integers in 64 bits."""
    if type(kind) in (types.Tuple, types.UniTuple):  # type: ignore[attr-defined]
        return types.Tuple([_general(item) for item in kind])  # type: ignore[attr-defined]
    kind = kind.literal_type if isinstance(kind, types.Literal) else kind
    return types.int64 if kind in types.signed_domain else kind


def _popcount(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


# For kernels: the number of set bits in a word, and the C library's exp or expf.
popcount: Any = uncompiled.popcount if numba.config.DISABLE_JIT else intrinsic(_popcount)
exp: Any = uncompiled.exp if numba.config.DISABLE_JIT else np.exp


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


event.register("numba:compile", _InterruptKeeper())
