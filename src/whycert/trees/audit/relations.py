"""Linear limits and implications: on a row, on a plan's ranges, and as the checker's costs."""

import math
from abc import ABC, abstractmethod
from itertools import product

import numpy as np

from whycert.features.domain import Numeric
from whycert.trees.audit.errors import require
from whycert.trees.audit.regions import Options, Region
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats, Mask
from whycert.trees.results.constraints import LINEAR_TOLERANCE, Constraint

_PIECES = 600  # of a term's values: each of up to half as many steps gets one to itself
_NEARBY, _FINER = 2, 16  # So many options on each side of a row's are each cut in so many.
_LADDER = 4.0 ** np.arange(-4, 16)  # distances from a row's value, as shares of its size
_ROUNDING = 1e-13  # of the terms' sizes: more than adding them up can lose


class Relation(ABC):
    """A limit between features."""

    def __init__(self, limit: Constraint, verifier: Verifier) -> None:
        self.limit, self._verifier = limit, verifier
        self.places = [verifier.domain.names.index(name) for name in limit.features]

    @abstractmethod
    def holds(self, row: Floats) -> bool:
        """Whether a row keeps it."""

    @abstractmethod
    def cuts(self, at: int, options: Options) -> Floats:
        """Where to divide a number's options, so that `shares` can tell them apart."""

    @abstractmethod
    def shares(self, region: Region) -> list[Floats]:
        """Lines of costs by option, which add up to at most 1 for every row that keeps it."""

    def is_loose(self, row: Floats, region: Region) -> bool:
        """Whether a row of a region breaks it, in a way that `refined` can help to show."""
        return False

    def refined(self, row: Floats, region: Region) -> dict[int, Floats]:
        """By feature, cuts that make the options around such a row narrower."""
        return {}

    def holds_within(self, region: Region) -> bool:
        """Whether every row keeps it, in a region with one unbroken range for each feature."""
        row, tried = np.array([own.values[0] for own in region]), []
        for at in (places := sorted(set(self.places))):
            own, feature = region[at], self._verifier.domain.features[at]
            ends = [float(own.lows[0]), float(own.highs[-1])]
            if ends[0] < ends[1] and isinstance(self, Implication):
                ends += Options.within(
                    feature, self.cuts(at, own), [(ends[0], ends[1])]
                ).lows.tolist()
            tried.append(Options.exactly(ends).values)
        for values in product(*tried):
            row[places] = values
            self._verifier.prover.budget.charge(1000)
            self._verifier.prover.require_budget()
            if not self.holds(row):
                return False
        return True

    def _line(self, region: Region, costs: list[Floats]) -> Floats:
        """One line, from the costs of the options of each of its features."""
        line = [np.zeros(len(own)) for own in region]
        for at, own in zip(self.places, costs, strict=True):
            line[at] += own
        return np.concatenate(line)


class NumericRelation(Relation):
    """A limit that calculates with some numbers. It holds on options if it could within them."""

    def __init__(self, limit: Constraint, verifier: Verifier) -> None:
        super().__init__(limit, verifier)
        self.terms = self.places

    def refined(self, row: Floats, region: Region) -> dict[int, Floats]:
        """See `Relation.refined`."""
        found = {}
        for at in self.terms:
            place = region[at].place(value := row.item(at))
            near = region[at][max(place - _NEARBY, 0) : place + _NEARBY + 1]
            cuts = [2 * np.linspace(near.lows / 2, near.highs / 2, _FINER + 1).ravel()]
            low, high = region[at].lows[place], region[at].highs[place]
            if high / 2 - low / 2 > (size := abs(value) + 1) * _FINER:  # It has no bound.
                cuts += [
                    (value + way * min(size, 1e290) * _LADDER).clip(low, high) for way in (-1, 1)
                ]
            found[at] = np.concatenate(cuts)
        return found

    def _has_width(self, row: Floats, region: Region) -> bool:
        options = (region[at][region[at].place(row[at])] for at in self.terms)
        return any(own.lows < own.highs for own in options)


class Linear(NumericRelation):
    """A weighted sum may not exceed a bound. It does not bind a row that lacks a value."""

    def holds(self, row: Floats) -> bool:
        """See `Relation.holds`."""
        *factors, bound = self.limit.values
        terms = [
            factor * value for factor, value in zip(factors, row[self.places].tolist(), strict=True)
        ]
        return not sum(terms) > bound + (LINEAR_TOLERANCE + _ROUNDING) * sum(map(abs, terms))

    def cuts(self, at: int, options: Options) -> Floats:
        """See `Relation.cuts`."""
        return options.evenly(_PIECES)

    def is_loose(self, row: Floats, region: Region) -> bool:
        """See `Relation.is_loose`."""
        return not self.holds(row) and self._has_width(row, region)

    def shares(self, region: Region) -> list[Floats]:
        """Each option costs the least that its term can be, above the least of its feature's."""
        *factors, bound = self.limit.values
        with np.errstate(over="ignore", invalid="ignore"):
            ends = [
                f * np.stack([region[at].lows, region[at].highs])
                for f, at in zip(factors, self.places, strict=True)
            ]
            terms = [
                (own - (LINEAR_TOLERANCE + 2 * _ROUNDING) * abs(own)).min(axis=0) for own in ends
            ]
            least = [float(own.min()) for own in terms]
            room = bound - sum(least) + _ROUNDING * sum(map(abs, [bound, *least]))
            if not math.isfinite(room):
                return []
            costs = [(own - own.min()) / max(room, 1e-300) + 2 * (room < 0) for own in terms]
        return [self._line(region, costs)]


class Implication(Relation):
    """A missing value meets no condition of the premise, and breaks none of the conclusion."""

    def holds(self, row: Floats) -> bool:
        """See `Relation.holds`."""
        against = [bool(self._against(n, row[[at]])[0]) for n, at in enumerate(self.places)]
        premise, conclusion = ([against[n] for n in self._side(side)] for side in ("if", "then"))
        return not (all(premise) and any(conclusion))

    def cuts(self, at: int, options: Options) -> Floats:
        """Each option then lies wholly inside or outside each range."""
        pairs = zip(self.places, self.limit.values, strict=True)
        ranges = [own[2:] for place, own in pairs if place == at and own[1] == "range"]
        return np.unique(
            [end for low, high in ranges for end in (math.nextafter(low, -math.inf), high)]
        )

    def shares(self, region: Region) -> list[Floats]:
        """A row cannot meet the whole premise, and also break a condition of the conclusion."""
        against = [self._against(n, region[at].lows) for n, at in enumerate(self.places)]
        premise, lines = self._side("if"), []
        for due in self._side("then"):
            costs = [
                own * (n in (*premise, due)) / (len(premise) + 0.5) for n, own in enumerate(against)
            ]
            lines.append(self._line(region, costs))
        return lines

    def _side(self, side: str) -> list[int]:
        return [n for n, own in enumerate(self.limit.values) if own[0] == side]

    def _against(self, condition: int, values: Floats) -> Mask:
        """Which values meet a condition of the premise, or break one of the conclusion."""
        side, form, *given = self.limit.values[condition]
        is_number = isinstance(self._verifier.domain.features[self.places[condition]], Numeric)
        require(side in ("if", "then") and is_number == (form == "range"), "a condition is none.")
        if is_number:
            inside = (values >= given[0]) & (values <= given[1])
        else:
            codes = [self._verifier.code(self.places[condition], label) for label in given]
            inside = np.isin(values, codes)
        return np.asarray((inside == (side == "if")) & ~np.isnan(values))
