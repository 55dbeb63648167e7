"""What a user says of columns that they encoded themselves."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from whycert.display import listing, native
from whycert.errors import InputError
from whycert.features.rows import as_label, is_missing

Categoricals = Iterable[str | int] | Mapping[Any, Iterable[Any] | None]
Groups = Mapping[str, Iterable[str | int]]


@dataclass(frozen=True)
class Declarations:
    """What the options say of some columns, which go by position."""

    categorical: dict[int, tuple[Any, ...] | None]  # columns of codes, with their values if given
    groups: dict[str, tuple[int, ...]]  # one-hot columns
    categories: dict[int, tuple[Any, ...] | None]  # columns whose labels the model has lost

    @classmethod
    def of(
        cls,
        categorical: Categoricals | None,
        groups: Groups | None,
        categories: Categoricals | None,
        names: Sequence[str],
    ) -> Self:
        """Check the options against the names of the model's columns."""
        values = _by_column(categorical, "categorical", names)
        if not isinstance(groups, Mapping | None):
            raise InputError("groups must be a dict from a feature's name to its one-hot columns.")
        members = {
            str(name): tuple(_position(column, names) for column in _listed(own, f"Group {name!r}"))
            for name, own in (groups or {}).items()
        }
        grouped = [at for own in members.values() for at in own]
        if twice := [names[at] for at, count in Counter([*values, *grouped]).items() if count > 1]:
            raise InputError(
                f"These columns are declared twice: {listing(twice)}. Keep one of each."
            )
        if empty := [name for name, own in members.items() if not own]:
            raise InputError(f"These groups have no columns: {listing(empty)}. List their columns.")
        if taken := [
            names[at] for at in range(len(names)) if names[at] in members and at not in grouped
        ]:
            raise InputError(
                f"These groups have the name of a column: {listing(taken)}. Rename them."
            )
        return cls(values, members, _by_column(categories, "categories", names))


def _listed(values: Any, option: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{option} takes a list; got {values!r:.80}.")
    return [as_label(value) for value in values]


def _by_column(
    given: Categoricals | None, option: str, names: Sequence[str]
) -> dict[int, tuple[Any, ...] | None]:
    if not isinstance(given, Mapping):
        given = dict.fromkeys(_listed(() if given is None else given, option))
    return {
        _position(column, names): None if own is None else _categories(own, f"{option}[{column!r}]")
        for column, own in given.items()
    }


def _categories(values: Iterable[Any], option: str) -> tuple[Any, ...]:
    if not (own := [value for value in _listed(values, option) if not is_missing(value)]):
        raise InputError(f"{option} has no values. List the column's categories.")
    return tuple(dict.fromkeys(own))


def _position(column: Any, names: Sequence[str]) -> int:
    if isinstance(column, str | Integral) and str(column) in names:
        return names.index(str(column))
    if type(native(column)) is int and 0 <= column < len(names):
        return int(column)
    raise InputError(
        f"The model has no column {column!r}. Use a position, or one of {listing(names)}."
    )
