"""Proofs and models as files: NumPy archives that hold only arrays of numbers and text."""

import hashlib
import io
import struct
import zipfile
from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.checker.ranges import InvalidProofError, TooLargeError, limit, require
from whycert.checker.refutation import ProofStep, Refutation
from whycert.checker.statement import Model, Statement

VERSION = 2
MOST_BYTES = 1 << 29  # of a file's arrays, and of a proof's models together
_FLOATS = {"cuts", "divisor", "tolerance", "lows", "highs", "scores", "base", "charges"}
_TEXTS = {"models", "names", "claim"}

Arrays = Mapping[str, NDArray[Any]]


def arrays_of(value: Model | Statement) -> Arrays:
    """A model's or a statement's arrays, by name."""
    return {field.name: getattr(value, field.name) for field in fields(value)}


def digest(arrays: Arrays) -> str:
    """A name that depends on all of some arrays."""
    found = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        found.update(repr((name, array.dtype.str, array.shape)).encode() + array.tobytes())
    return found.hexdigest()[:32]


def check(path: Path) -> tuple[Statement, Arrays]:
    """Return a proof file's statement and arrays if it is valid, and otherwise raise."""
    try:
        saved = _read(path)
        remedy = "Run `whycert verify --proofs` again, with an empty folder"
        require(saved["version"].item() == VERSION, f"another version wrote it. {remedy}")
        statement = Statement(**{field.name: saved[field.name] for field in fields(Statement)})
        models, size = [], 0
        for name in saved["models"][:1000].tolist():  # No statement has more goals.
            require(name.isalnum(), "a model's name is no digest")
            models.append(_model(path.parent, name))
            size += sum(array.nbytes for array in arrays_of(models[-1]).values())
            limit(size, MOST_BYTES, "bytes of models")
        refutation, numbers = Refutation(statement, models), saved["numbers"]
        for cut, upper_first, keys in saved["steps"]:  # Each step's other numbers lie end to end.
            ends = np.cumsum([len(statement.goals), len(statement.costs), keys, keys - 1])
            weights, prices, gaps, values, numbers = np.split(numbers, ends)
            refutation.apply(
                ProofStep(weights, prices, gaps.cumsum(), values, cut, upper_first > 0)
            )
        require(refutation.box is None, "it ends while a box is still open")
    except (InvalidProofError, TooLargeError):
        raise
    except Exception as error:  # Damage to an archive or an array can surface as almost any error.
        raise InvalidProofError(f"it cannot be read ({error!r:.200})") from error
    return statement, saved


@lru_cache(maxsize=2)
def _model(folder: Path, name: str) -> Model:
    saved = _read(folder / f"model-{name}.npz")
    require(digest(saved) == name, "its model has been changed")
    return Model(**saved)


def _read(path: Path) -> Arrays:
    require(path.is_file(), f"there is no file {path.name!a}")
    limit(path.stat().st_size, MOST_BYTES, "bytes")
    with path.open("rb") as raw:  # zipfile would load a list of members of any length.
        raw.seek(-42, io.SEEK_END)
        zip64, mark, size, comment = struct.unpack("<4s16x4s8xI4xH", raw.read())
    require(mark == b"PK\5\6" and not comment, "it is cut short")
    require(zip64 != b"PK\6\7" and size < 10_000, "it has too many members")
    saved = {}
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        limit(sum(member.file_size + 10_000_000 for member in members), MOST_BYTES, "bytes")
        for member in members:
            require(member.compress_type in (0, zipfile.ZIP_DEFLATED), "it is packed oddly")
            with archive.open(member) as file:
                content = io.BytesIO(file.read(member.file_size))  # Reading it all checks its CRC.
            np.lib.format.read_magic(content)
            shape, by_column, dtype = np.lib.format.read_array_header_1_0(content)
            name = member.filename.removesuffix(".npy")
            kinds = ["<f8", *["<f4"] * (name in ("scores", "base"))] if name in _FLOATS else ["<i8"]
            require(dtype.kind == "U" if name in _TEXTS else dtype.str in kinds, "a type is wrong")
            limit(max(shape, default=0), MOST_BYTES // 8, "items")
            array = np.frombuffer(content.read(), dtype)
            saved[name] = array.reshape(shape, order="F" if by_column else "C")
    return saved
