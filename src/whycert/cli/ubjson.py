"""Reads the part of Universal Binary JSON that XGBoost writes. Its own reader checks no bounds."""

import io
from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): np.dtype(f">{kind}")
    for marker, kind in zip(
        "iUIulmLMdD", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"], strict=True
    )
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(saved: bytes) -> Any:
    """The document. Raises EOFError if it ends early, and ValueError if it is malformed."""
    file = io.BytesIO(saved)

    def take(count: int) -> bytes:
        if count > len(saved) - file.tell():
            raise EOFError
        return file.read(count)

    def length(marker: bytes) -> int:
        if marker != b"L":
            raise ValueError("a length is not a 64-bit integer")
        return int.from_bytes(take(8))

    def value(marker: bytes) -> Any:
        if marker == b"{":
            members = {}
            while (marker := take(1)) != b"}":
                key = take(length(marker)).decode()
                members[key] = value(take(1))
            return members
        if marker == b"[":
            return array(take(1))
        if marker == b"S":
            return take(length(take(1))).decode(errors="surrogateescape")
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        return numbers(marker, 1)[0]

    def array(marker: bytes) -> list[Any]:
        kind = None
        if marker == b"$":
            kind, marker = take(1), take(1)
        if marker == b"#":
            count = length(take(1))
            return numbers(kind, count) if kind else [value(take(1)) for _ in range(count)]
        items = []
        while marker != b"]":
            items.append(value(marker))
            marker = take(1)
        return items

    def numbers(marker: bytes, count: int) -> list[Any]:
        if (dtype := _NUMBERS.get(marker)) is None:
            raise ValueError(f"{marker!r} marks no known type")
        return list(np.frombuffer(take(count * dtype.itemsize), dtype).tolist())

    return value(take(1))
