"""Works out which columns of a LightGBM model had pandas' category dtype.

The model keeps one list of labels for each such column, in the columns' order, but not their
positions. They need not be its categorical features: an ordered category is split as a number, and
a column of integers can be declared categorical. A placing is accepted only if it is the one that
the model's record of each column, and the data, leave possible.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from whycert.trees.importers.ensemble import Coding, Labels

Placing = tuple[int, ...]  # the column of each list of labels


@dataclass(frozen=True)
class Trained:
    """What a model records of one column's values in training."""

    values: tuple[float, ...]  # a number's least and greatest, or the codes that got a bin
    by_sets: bool

    @classmethod
    def of(cls, info: str) -> "Trained":
        """Read an entry of `feature_infos`. A column that no split could use has "none"."""
        if re.fullmatch(r"[-\d:]+", info):
            return cls(tuple(sorted(code for code in map(int, info.split(":")) if code >= 0)), True)
        return cls(() if info == "none" else tuple(map(float, info[1:-1].split(":"))), False)

    def could_be_codes_of(self, labels: Labels) -> bool:
        """Whether each recorded value is the code of one of the labels."""
        return all(value % 1 == 0 and 0 <= value < len(labels) for value in self.values)

    def covers(self, numbers: Collection[float]) -> bool:
        """Whether the record holds all of some numbers."""
        if self.by_sets or not self.values:
            return set(numbers) <= set(self.values)
        return all(self.values[0] <= number <= self.values[1] for number in numbers)


def find_placing(
    lists: Sequence[Labels], trained: Sequence[Trained], declared: Placing, coding: Coding
) -> Placing | None:
    """The column of each list, or None if that is left open.

    `declared` has the categorical features, which by default are the columns of category dtype.
    """
    listed = coding.listed.keys()
    if not listed and len(coding.in_data) == len(lists):
        return tuple(sorted(coding.in_data))
    fits = [{at for at, own in enumerate(lists) if t.could_be_codes_of(own)} for t in trained]
    if (placing := _only_placing(lists, trained, fits, set(listed), declared)) is not None:
        return placing
    if coding.cells is None:
        # If this placing is wrong, some column of words is read as numbers, and rows are refused.
        checks_itself = all(_are_own_codes(own) or _has_words(own) for own in lists)
        possible = listed <= set(declared) and _is_possible(declared, fits, len(lists))
        return declared if checks_itself and possible else None
    required = set(listed)
    for at in [at for at, own in enumerate(fits) if own and at not in listed]:
        cells = set(map(_comparable, coding.cells(at)))
        verdicts = {own: _verdict(cells, lists[own], trained[at]) for own in fits[at]}
        fits[at] = {own for own, verdict in verdicts.items() if verdict is not False}
        required |= {at} if any(verdicts.values()) else set()
    return _only_placing(lists, trained, fits, required, declared)


def _verdict(cells: set[Any], labels: Labels, trained: Trained) -> bool | None:
    """Whether a column's cells show that it has labels (True), not these (False), or neither."""
    known = set(map(_comparable, labels))
    numbers = {cell for cell in cells if isinstance(cell, float)}
    if _has_words(labels):
        if not cells & known:
            return False if cells else None
        return None if numbers and trained.covers(numbers) else True
    as_labels, as_numbers = numbers <= known, trained.covers(numbers)
    return None if as_labels == as_numbers else as_labels


def _only_placing(
    lists: Sequence[Labels],
    trained: Sequence[Trained],
    fits: Sequence[set[int]],
    required: set[int],
    preferred: Placing,
) -> Placing | None:
    """A placing that covers the `required` columns, if all such placings decide every row alike."""
    # By dynamic programming over the columns. For each number of lists placed so far, it keeps up
    # to two placings that differ in effect.
    found: dict[int, dict[tuple[tuple[int, int], ...], Placing]] = {0: {(): ()}}
    for at, possible in enumerate(fits):
        after = {} if at in required else {count: dict(own) for count, own in found.items()}
        for count in possible & found.keys():
            used = bool(trained[at].values) and not _are_own_codes(lists[count])
            matters = used or _has_words(lists[count])
            for effect, placing in found[count].items():
                if len(own := after.setdefault(count + 1, {})) < 2:
                    own.setdefault(effect + ((at, count),) * matters, (*placing, at))
        found = after
    if len(whole := found.get(len(lists), {})) != 1:
        return None
    if required <= set(preferred) and _is_possible(preferred, fits, len(lists)):
        return preferred
    return next(iter(whole.values()))


def _is_possible(placing: Placing, fits: Sequence[set[int]], count: int) -> bool:
    return len(placing) == count and all(own in fits[at] for own, at in enumerate(placing))


def _are_own_codes(labels: Labels) -> bool:
    return labels == tuple(range(len(labels)))


def _has_words(labels: Iterable[Any]) -> bool:
    return any(isinstance(_comparable(label), str) for label in labels)


def _comparable(cell: Any) -> float | str:
    """A label or cell in a form that is the same in a frame and in a text file."""
    text = str(cell).strip().casefold()
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?(e[+-]?\d+)?", text):
        return float(text.replace(",", "."))
    return {"false": 0.0, "true": 1.0}.get(text, text)
