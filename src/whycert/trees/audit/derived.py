"""A derived column's formula, as a table of the boxes of its sources and what each can give it."""

import numpy as np

from whycert.features.derived import Derived, recomputed
from whycert.trees.audit.moves import Ball
from whycert.trees.audit.regions import EntryTable, Options, Region
from whycert.trees.audit.relations import NumericRelation
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats, Longs, Mask
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.metric import differs

_FIRST_PIECES, _MOST_PIECES = 16, 1024  # of a source's values. Each refinement doubles them.
_MOST_BOXES = 20_000  # Past so many, only a box that holds a row that has turned up is halved.
_BOX_WORK = 100  # in visits to nodes


class Follows(NumericRelation):
    """A column has its formula's value if a source changed, and otherwise keeps the row's."""

    def __init__(self, limit: Constraint, verifier: Verifier, column: Derived, row: Floats) -> None:
        super().__init__(limit, verifier)
        self._column, self._row, self.terms = column, row, column.formula.columns
        self._follows = not np.isnan(row[self.terms]).any()
        self._met: list[Floats] = []

    def holds(self, row: Floats) -> bool:
        """See `Relation.holds`. A change for which the formula has no value is not allowed."""
        due = self._due(row)
        is_changed = self._follows and (row != self._row)[self.terms].any()
        return not differs(due, row[self._column.at]) and not (is_changed and np.isnan(due))

    def cuts(self, at: int, options: Options) -> Floats:
        """See `Relation.cuts`."""
        if at == self._column.at or not self._follows:
            return np.empty(0)
        return options.evenly(min(_FIRST_PIECES << len(self._met), _MOST_PIECES))

    def shares(self, region: Region) -> list[Floats]:
        """None: see `table`."""
        return []

    def is_loose(self, row: Floats, region: Region) -> bool:
        """See `Relation.is_loose`."""
        own, due = region[self._column.at], self._due(row)
        at = own.place(row[self._column.at])
        if not self._follows or own.lows[at] <= due <= own.highs[at]:
            return False
        is_new = not any(np.array_equal(row[self.terms], met) for met in self._met)
        is_changed = (row != self._row)[self.terms].any()
        return bool(is_changed) and (is_new or self._has_width(row, region))

    def refined(self, row: Floats, region: Region) -> dict[int, Floats]:
        """See `Relation.refined`."""
        self._met.append(row[self.terms])
        return super().refined(row, region)

    def table(self, region: Region, ball: Ball) -> EntryTable:
        """Each box of the sources' options is halved until it gives the column just one option."""
        places, sources = [self._column.at, *self.terms], [region[at] for at in self.terms]
        stay = np.array([region[at].place(self._row[at]) for at in places])
        if not self._follows:
            return _table(places[:1], stay[None, :1], stay[None, :1], region)
        met = [[own.place(at) for own, at in zip(sources, row, strict=True)] for row in self._met]
        firsts = np.zeros((1, len(sources)), np.int64)  # by box and source, as is the next
        lasts, count = np.array([[len(own) - 1 for own in sources]]), 0
        found = [(stay[None, :], stay[None, :])]
        while len(firsts):
            lows = np.stack([own.lows[at] for own, at in zip(sources, firsts.T, strict=True)])
            highs = np.stack([own.highs[at] for own, at in zip(sources, lasts.T, strict=True)])
            least, most, is_sure = self._given(lows, highs, region[self._column.at])
            is_kept = (least <= most) & ball.may_meet(self.terms, lows, highs)
            is_kept &= (firsts != stay[1:]).any(axis=1) | (lasts != stay[1:]).any(axis=1)
            is_split = is_kept & ((least < most) | ~is_sure) & (firsts < lasts).any(axis=1)
            if (count := count + len(firsts)) > _MOST_BOXES:
                inside = [((firsts <= at) & (at <= lasts)).all(axis=1) for at in met]
                is_split &= np.any(inside, axis=0)
            done = is_kept & ~is_split
            found.append((np.c_[least, firsts][done], np.c_[most, lasts][done]))
            firsts, lasts = _halves(firsts[is_split], lasts[is_split])
        self._verifier.prover.budget.charge(_BOX_WORK * count * self._column.formula.size)
        firsts, lasts = map(np.vstack, zip(*found, strict=True))
        return _table(places, firsts, lasts, region)

    def _due(self, row: Floats) -> float:
        return recomputed([self._column], self._row, row).item(self._column.at)

    def _given(self, lows: Floats, highs: Floats, own: Options) -> tuple[Longs, Longs, Mask]:
        """For boxes of the sources: the column's first and last option, and if it must take one."""
        column, is_point = self._column, (lows == highs).all(axis=0)
        ends = [dict(zip(self.terms, each, strict=True)) for each in (lows, highs)]
        bounds = map(column.rounded, column.formula.over(*ends))
        low, high = (np.where(is_point, column.values(ends[0]), bound) for bound in bounds)
        is_sure = (column.feature.low <= low) & (high <= column.feature.high)
        # NaN stands for no value at a point, and for any value in a box.
        low = np.where(np.isnan(low), np.where(is_point, np.inf, -np.inf), low)
        high = np.where(np.isnan(high), np.where(is_point, -np.inf, np.inf), high)
        skipped = int(np.isnan(own.lows[0]))
        least = skipped + own.highs[skipped:].searchsorted(low)
        most = skipped + own.lows[skipped:].searchsorted(high, "right") - 1
        return least, most, is_sure


def _halves(firsts: Longs, lasts: Longs) -> tuple[Longs, Longs]:
    widest = np.arange(len(firsts)), (lasts - firsts).argmax(axis=1)
    lower_lasts, upper_firsts = lasts.copy(), firsts.copy()
    lower_lasts[widest] = (firsts[widest] + lasts[widest]) // 2
    upper_firsts[widest] = lower_lasts[widest] + 1
    return np.vstack([firsts, upper_firsts]), np.vstack([lower_lasts, lasts])


def _table(places: list[int], firsts: Longs, lasts: Longs, region: Region) -> EntryTable:
    """The table whose entries have a first and a last option of each of some features."""
    order, offsets = np.argsort(places), np.cumsum([0, *map(len, region)])[places]
    starts, stops = ((ends + offsets)[:, order].ravel() for ends in (firsts, lasts + 1))
    entries = np.arange(len(firsts)).repeat(len(places))
    return EntryTable(np.stack([entries, starts, stops]), np.zeros(len(firsts)))
