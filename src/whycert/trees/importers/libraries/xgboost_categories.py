"""The labels of XGBoost's categorical features, which a model may hold whole, in part or not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from whycert.trees.importers.ensemble import Labels

_WHOLE_NAMES_SINCE = [3, 4]
# By XGBoost's number for each kind of JSON array
_INTEGER_TYPES = dict(
    enumerate(["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"], start=9)
)


@dataclass(frozen=True)
class Stored:
    """One column's labels as the model holds them.

    Releases before 3.4 measure names in characters, but keep only so many bytes of their UTF-8.
    Of names beyond ASCII, that leaves all the `lengths`, and the `start` of the joined text.
    """

    labels: Labels | None = None
    dtype: str | None = None  # of integer labels. The model takes them in no other.
    lengths: tuple[int, ...] = ()
    start: bytes = b""

    @classmethod
    def of(cls, saved: Mapping[str, Any], version: list[int]) -> "Stored":
        """Read a column's entry in the model's JSON."""
        if not saved["values"] or "offsets" not in saved:
            return cls(tuple(saved["values"]) or None, _INTEGER_TYPES.get(saved.get("type", 0)))
        text, spans = bytes(value % 256 for value in saved["values"]), pairwise(saved["offsets"])
        if text.isascii() or version >= _WHOLE_NAMES_SINCE:
            return cls(tuple(text[start:end].decode() for start, end in spans))
        return cls(lengths=tuple(end - start for start, end in spans), start=text)

    def agrees_with(self, labels: Labels) -> bool:
        """Whether these labels, in this order, would have left what is stored of cut names."""
        names = list(map(str, labels))
        joined = "".join(names).encode()
        return tuple(map(len, names)) == self.lengths and joined.startswith(self.start)

    def completed_by(self, cells: Iterable[Any]) -> Labels | None:
        """The cut names, if a column's cells complete them in just one way."""
        unused, labels, rest = {cell for cell in cells if isinstance(cell, str)}, [], self.start
        for length in self.lengths:
            name = rest[: 4 * length].decode(errors="ignore")[:length]
            if len(name) < length:
                names = [n for n in unused if len(n) == length and n.encode().startswith(rest)]
                if len(names) != 1:
                    return None
                name = names[0]
            labels.append(name)
            unused.discard(name)
            rest = rest[len(name.encode()) :]
        return tuple(labels)
