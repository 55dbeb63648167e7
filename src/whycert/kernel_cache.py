"""Keeps kernels' machine code on disk, and finds the code that was compiled into a wheel.

Each file holds one compiled form. Its name is a digest of all that the code depends on, so no
other source, toolchain or processor opens it. The files are pickles, and are looked for only in the
package and in the folders from which Numba itself would load pickles.
"""

import hashlib
import pickle
import platform
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import llvmlite
import numba
from llvmlite.binding import llvm_version_info
from numba.core import caching, serialize
from numba.core.compiler import CompileResult

from whycert.errors import WhycertError
from whycert.processors import usable_baselines

SHIPPED = Path(__file__).with_name("compiled")  # Only a built wheel has it.

_TOOLCHAIN = (
    *(numba.__version__, llvmlite.__version__, llvm_version_info),
    *(EXTENSION_SUFFIXES[0], platform.machine()),  # The first names Python's binary interface.
)
_COMPILING = "whycert: compiling the search for this machine. This takes some seconds."
_KEPT = "Later runs reuse the result."
_NOT_KEPT = (
    "No folder can keep the result. Set NUMBA_CACHE_DIR to a writable one, or run "
    "`whycert compile` before the install becomes read-only."
)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Stands in for Numba's cache, which cannot be moved to another machine or be read-only."""

    announced = False  # whether the first pause has been explained
    ahead = False  # whether the user asked for compiling, which is then of no use unless it is kept

    def __init__(self, function: Callable[..., Any], digest: str) -> None:
        self._stem = f"{function.__module__}.{function.__name__}".removeprefix("whycert.")
        self._digest = digest  # of the sources

    def load_overload(self, signature: Any, context: Any) -> Any:
        """A compiled form from disk, or None."""
        for path in self._candidates(signature, context):
            try:
                saved = zlib.decompress(path.read_bytes())  # Its checksum shows any damage.
            except (OSError, zlib.error):
                continue
            # Numba would first load its whole compiler, which is slow. Only code that allocates
            # needs that.
            return CompileResult._rebuild(context, *pickle.loads(saved))
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Keep a compiled form, if there is a folder for it."""
        if not (folder := _writable_folder()) or compiled.library.has_dynamic_globals:
            return
        saved = serialize.dumps(compiled._replace(type_annotation="")._reduce())
        partial = folder / f"{uuid.uuid4().hex}.partial"  # Another process may be reading.
        try:
            partial.write_bytes(zlib.compress(saved, 1))
            partial.replace(folder / self._name(signature, *_processor(compiled.target_context)))
        except OSError:
            with suppress(OSError):
                partial.unlink()
            if KernelCache.ahead:
                raise

    def _candidates(self, signature: Any, context: Any) -> Iterator[Path]:
        for baseline in usable_baselines():
            yield SHIPPED / self._name(signature, baseline.name, baseline.features)
        name = self._name(signature, *_processor(context))
        for find in (_first_folder, _writable_folder):
            if folder := find():
                yield folder / name

    def _name(self, signature: Any, processor: str, features: str) -> str:
        kinds = list(map(str, signature))
        key = repr((self._stem, self._digest, kinds, _TOOLCHAIN, processor, features))
        stem = ".".join(self._stem.split(".")[-2:])  # Windows limits the length of a path.
        return f"{stem}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"


def _processor(context: Any) -> tuple[str, str]:
    """The name and features of the processor that Numba compiles for."""
    _, name, features = context.codegen().magic_tuple()
    return name, features


def _announce() -> None:
    if KernelCache.ahead and not _writable_folder():
        raise WhycertError(_NOT_KEPT)
    if KernelCache.announced or KernelCache.ahead:
        return
    KernelCache.announced = True
    sentences = [_COMPILING, _KEPT if _writable_folder() else _NOT_KEPT]
    with suppress(OSError):
        built_for = (SHIPPED / "built-for.txt").read_text("utf-8").strip()
        sentences.append(f"The code that came with whycert is for {built_for}.")
    print(*sentences, file=sys.stderr, flush=True)


class _Unchecked(caching.FunctionCache):  # type: ignore[misc]
    """Numba's choice of folder, without its check that the folder can be written."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]  # noqa: N801
        _locator_classes = tuple(
            type(locator.__name__, (locator,), {"ensure_cache_path": lambda _: None})
            for locator in caching.CompileResultCacheImpl._locator_classes
        )


@cache
def _first_folder() -> Path | None:
    """That in NUMBA_CACHE_DIR if it is set, or else the one in the package, writable or not."""
    return _folder_of(_Unchecked)


@cache
def _writable_folder() -> Path | None:
    """The first that can be written of those two and the user's own cache folder, if any."""
    return _folder_of(caching.FunctionCache)


def _folder_of(numba_cache: Any) -> Path | None:
    try:
        return Path(numba_cache(_folder_of).cache_path)
    except RuntimeError:
        return None
