"""Which of a row's reasons the user would rather have."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Domain


@dataclass(frozen=True)
class Wishes:
    """Features by position."""

    smallest: bool = False
    prefer: frozenset[int] = frozenset()
    avoid: frozenset[int] = frozenset()

    @classmethod
    def checked(cls, domain: Domain, smallest: object, prefer: Any, avoid: Any) -> Self:
        """The wishes of a user's options."""
        liked, disliked = positions(domain, "prefer", prefer), positions(domain, "avoid", avoid)
        if both := liked & disliked:
            names = listing(domain.names[at] for at in sorted(both))
            raise InputError(f"Both prefer and avoid name {names}. Keep each feature in just one.")
        return cls(flag("smallest", smallest), liked, disliked)

    def order(self, by_sensitivity: Sequence[int]) -> list[int]:
        """The order in which to free features. The least important go early, for short reasons."""
        return sorted(by_sensitivity, key=lambda at: (at in self.prefer) - (at in self.avoid))

    def costs(self, order: Sequence[int]) -> list[int]:
        """Costs that rank reasons by avoided features, then by size, then by preferred features."""
        step = len(order) + 1
        return [(step**3 * (at in self.avoid) + step - (at in self.prefer)) for at in order]


def flag(option: str, value: object) -> bool:
    """An option that must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{option} must be True or False; got {value!r}.")
    return bool(value)


def positions(domain: Domain, option: str, names: Any) -> frozenset[int]:
    """The positions of the features that an option names. One name needs no list."""
    if names is None or isinstance(names, str):
        names = [] if names is None else [names]
    if not isinstance(names, Iterable):
        raise InputError(f"{option} must be a list of feature names; got {names!r}.")
    wanted = [str(name) for name in names]
    if unknown := [name for name in wanted if name not in domain.names]:
        raise InputError(
            f"{option} names {listing(unknown)}, which the model does not have. "
            f"Its features are {listing(domain.names)}."
        )
    return frozenset(map(domain.names.index, wanted))
