"""Further models that a new row must satisfy, as forests over the explained model's features."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whycert.display import listing, native
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain, Feature, Numeric, is_ignored
from whycert.features.rows import CellError
from whycert.trees.importers.imported import Imported
from whycert.trees.model.arrays import Floats, Mask
from whycert.trees.model.assembly import cuts_within
from whycert.trees.model.grid import Grid
from whycert.trees.model.operations import regrid
from whycert.trees.queries.properties import Property
from whycert.trees.results.constraints import Constraint

_REFUSED = 2**30  # in place of the code of a category that the other model cannot be given
_HUGE = 1e30  # An end from this size on only keeps a float from overflowing.


@dataclass(frozen=True, eq=False)
class Translation:
    """From the explained model's checked rows to another's."""

    name: str  # of the other model, for errors
    domain: Domain  # that it accepts
    places: list[int]  # by its feature: the explained model's
    codes: Mapping[int, NDArray[np.intp]]  # by its categorical feature: its code for each of those

    def __call__(self, rows: Floats) -> Floats:
        """The other model's rows."""
        rows = rows[:, self.places]
        for at, codes in self.codes.items():
            if is_ignored(self.domain.features[at]):
                rows[:, at] = 0
            else:
                known = ~np.isnan(rows[:, at])
                rows[known, at] = codes[rows[known, at].astype(np.intp)]
        return rows

    def check(self, rows: Floats) -> None:
        """Refuse a table with a value that the other model cannot be given."""
        own = self(rows)
        if not (held := self.domain.holds_each(own)).all():
            row, cells = int(held.argmin()), own[held.argmin()].tolist()
            name = next(
                f.name for f, c in zip(self.domain.features, cells, strict=True) if not f.holds(c)
            )
            raise CellError(row, name, f"{self.name} cannot be given this value. Correct the row.")


@dataclass(frozen=True, eq=False, kw_only=True)
class OtherHasLabel(Property):
    """The model `imported`, which is not the explained one, predicts its `label`."""

    translation: Translation

    def _test_model(self, rows: Floats) -> Mask:
        predicted = self.imported.original.predict(self.translation(rows))
        return np.asarray(predicted == self.imported.labels[self.label])


def agreement(own: Imported, domain: Domain, other: Imported, name: str) -> list[OtherHasLabel]:
    """For each label of the explained model, the property that another model gives it too.

    `domain` has the explained model's features, in the user's names.
    """
    labels, theirs = ([native(label) for label in each.labels] for each in (own, other))
    if set(labels) != set(theirs):
        raise InputError(
            f"{name} has the labels {listing(theirs)}, but the explained model has "
            f"{listing(labels)}. Pass a model with the same labels."
        )
    accepted, grid = own.forest.grid.domain, other.forest.grid
    places = _places(name, (domain.names, accepted.names), grid.domain.names)
    cuts, by_sets, cells, codes = list(own.forest.grid.cuts), set(), [], {}
    for at, place in enumerate(places):
        mine, its = accepted.features[place], grid.domain.features[at]
        if isinstance(its, Categorical):
            cells.append(_codes(name, mine, its, own.forest.grid.sizes[place]))
            codes[at], cells[at] = cells[at], np.minimum(cells[at], len(its.categories))
        elif isinstance(mine, Categorical):
            raise _read_differently(name, mine)
        else:
            cuts[place] = cuts_within(grid.cuts[at], mine)
            cells.append(grid.cuts[at].searchsorted(np.append(cuts[place], mine.high)))
        if isinstance(mine, Categorical) or (at in grid.by_sets and not is_ignored(its)):
            by_sets.add(place)
    forest = regrid(other.forest, Grid(accepted, tuple(cuts), frozenset(by_sets)), places, cells)
    translation = Translation(name, grid.domain, places, codes)
    return [
        OtherHasLabel(other, forest, theirs.index(label), translation=translation)
        for label in labels
    ]


def narrower_ranges(own: Imported, domain: Domain, other: Translation) -> Iterator[Constraint]:
    """A limit for each number of which another model takes less, as under a logarithm."""
    for its, place in zip(other.domain.features, other.places, strict=True):
        mine = own.forest.grid.domain.features[place]
        if isinstance(its, Numeric) and isinstance(mine, Numeric):
            low = its.low if its.low > max(mine.low, -_HUGE) else -math.inf
            high = its.high if its.high < min(mine.high, _HUGE) else math.inf
            if math.isfinite(low) or math.isfinite(high):
                yield Constraint("implies", (domain.names[place],), (("then", "range", low, high),))


def _places(
    name: str, spellings: tuple[tuple[str, ...], ...], theirs: tuple[str, ...]
) -> list[int]:
    for names in spellings:
        if set(names) == set(theirs):
            return [names.index(each) for each in theirs]
    raise InputError(
        f"{name} and the explained model have different features. Only one of them has "
        f"{listing(sorted(set(spellings[0]) ^ set(theirs)))}. Pass a model with the same columns."
    )


def _codes(name: str, mine: Feature, its: Categorical, cells: int) -> NDArray[np.intp]:
    """The other model's code for each of a feature's cells."""
    if is_ignored(its):
        return np.zeros(cells, np.intp)
    if not isinstance(mine, Categorical) or is_ignored(mine):
        raise _read_differently(name, mine)
    unknown = [label for label in mine.categories if label not in its.codes]
    if unknown and its.unseen is None:
        raise InputError(f"{name} does not accept {listing(unknown)} in {mine.name!r}. Refit it.")
    # A checked row does not say which unseen label it has, and the other model might know that one.
    unseen = len(its.categories)
    last = unseen if its.codes.keys() <= mine.codes.keys() else _REFUSED
    return np.array([*(its.codes.get(label, unseen) for label in mine.categories), last], np.intp)


def _read_differently(name: str, feature: Feature) -> InputError:
    return InputError(
        f"{name} and the explained model read the feature {feature.name!r} differently: as a "
        "number, as a category, or not at all. Pass a model that reads it in the same way."
    )
