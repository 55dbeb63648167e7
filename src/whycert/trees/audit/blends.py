"""States for the checker that a blend is past one of its cut-offs.

Each member gets a further feature, its *floor*, and a goal: its sum reaches the floor. An option
stands for the sums from its floor up to the next, and costs what the member's curve falls short of
its top at the best of those. A row past the cut-off leaves the costs room enough.

Other rows may too. When one turns up, the floors near its sums are made finer. If it is within the
rounding that the blend's level allows for, a table rules out all rows that reach the same leaves.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from whycert.checker.statement import Model
from whycert.trees.audit.errors import UnsettledError
from whycert.trees.audit.models import member_model
from whycert.trees.audit.regions import EntryTable, Options, Region
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import Floats, Longs, Mask
from whycert.trees.model.blends import Blend
from whycert.trees.model.forest import Forest, round_down

_PROBES, _FIRST_FLOORS = 1 << 14, 256  # of a member's sums; and the floors, at even heights
_NEARBY, _FINER = 8, 8  # So many options on each side of a row's are each cut in so many.


class BlendGoal:
    """That a blend is past a cut-off, upwards or downwards. Sums are signed to rise that way."""

    def __init__(self, forest: Forest, cutoff: int, way: int) -> None:
        blend = cast(Blend, forest.arithmetic.blend)
        self._forest, self._blend, self._cutoff, self._way = forest, blend, cutoff, way
        self._level = way * float(blend.levels[cutoff, int(way < 0)])
        self._signs = [way if rises else -way for rises in blend.rising]
        pairs = zip(blend.members, self._signs, strict=True)
        self.models = [member_model(forest, member, sign) for member, sign in pairs]
        self._excluded: list[Mask] = []  # by row: the cells that lead to other leaves
        self._met: list[list[float]] = []  # the sums of the rows that have turned up
        self._floors, self._tops = [], []
        for at, model in enumerate(self.models):
            ends = model.extreme_sums(model.base, model.scores, model.first_leaves)
            least, most = (own[-1, 0] for own in ends)
            sums = np.linspace(least, most, _PROBES)
            heights = np.maximum.accumulate(self._heights(at, sums))
            even = heights.searchsorted(np.linspace(heights[0], heights[-1], _FIRST_FLOORS))
            self._floors.append(np.array([least]))
            self._tops.append(most)
            self._add_floors(at, sums[even])

    def floors(self) -> list[Options]:
        """By member, the options of its floor."""
        return [Options(own, own, own) for own in self._floors]

    def shares(self) -> list[Floats]:
        """By member and floor, shares that add up to at most 1 for a row past the cut-off."""
        heights = [self._best_heights(at) for at in range(len(self.models))]
        tops = [float(own[-1]) for own in heights]
        room = sum(tops) - self._level + 1e-13 * sum(map(abs, tops))  # for this sum's rounding
        if np.isnan(room) or not np.isfinite(tops).all():
            raise UnsettledError("a member of the model has no finite score.")
        with np.errstate(over="ignore"):
            return [(own[-1] - own) / max(room, 1e-300) + 2 * (room < 0) for own in heights]

    def exclusions(self, region: Region) -> Iterator[EntryTable]:
        """For each row that was ruled out, a table of the ways to reach another leaf."""
        if not self._excluded:
            return
        model, sizes = self.models[0], list(map(len, region))
        cells = np.concatenate([_cells(model, at, own.lows) for at, own in enumerate(region)])
        is_edge = np.isin(np.arange(len(cells) + 1), np.cumsum([0, *sizes]))
        for others in self._excluded:
            marks = others[cells]
            edges = np.flatnonzero(is_edge | np.diff(marks, prepend=False, append=False))
            yield EntryTable.of_ranges(edges[:-1][marks[edges[:-1]]], edges[1:][marks[edges[:-1]]])

    def tighten(self, row: Floats) -> bool:
        """If a row is not past the cut-off, rule it out and return True."""
        label = decide(self._forest, locate(self._forest.grid, row[None, :]))[0]
        if (label > self._cutoff) == (self._way > 0):
            return False
        others, value, totals = np.zeros(self.models[0].cell_starts[-1], bool), 0.0, []
        for at, model in enumerate(self.models):
            total, barred = _followed(model, row)
            value, others = value + self._heights(at, np.array([total])).item(), others | barred
            totals.append(total)
            edges = np.append(self._floors[at], self._tops[at])
            own = int(edges.searchsorted(total, "right"))
            near = edges[max(own - _NEARBY, 0) : own + _NEARBY]
            above = -round_down(-np.nextafter(total, np.inf), self._blend.members[at].precision)
            self._add_floors(at, np.append(np.linspace(near[:-1], near[1:], _FINER + 1), above))
        if value >= self._level or totals in self._met:  # No floor can part it from the level.
            self._excluded.append(others)
        self._met.append(totals)
        return True

    def _add_floors(self, at: int, sums: Floats) -> None:
        own = round_down(sums, self._blend.members[at].precision)
        own = own[(own > self._floors[at][0]) & (own <= self._tops[at])]
        self._floors[at] = np.union1d(self._floors[at], own)
        is_higher = np.append(True, np.diff(self._best_heights(at)) != 0)
        self._floors[at] = self._floors[at][is_higher]  # A flat stretch needs just one.

    def _best_heights(self, at: int) -> Floats:
        """By floor, a member's curve at the greatest sum under the next floor."""
        below = np.nextafter(self._floors[at][1:], -np.inf)
        lasts = np.append(round_down(below, self._blend.members[at].precision), self._tops[at])
        return np.maximum.accumulate(self._heights(at, lasts))

    def _heights(self, at: int, sums: Floats) -> Floats:
        outputs = self._signs[at] * sums / self._blend.members[at].divisor
        return self._way * self._blend.curves[at](outputs)


def _cells(model: Model, at: int, values: Floats) -> Longs:
    """The cells of some values of a feature."""
    cuts = model.cuts[model.cut_starts[at] : model.cut_starts[at + 1]]
    found = np.where(np.isnan(values), 0, 1 + cuts.searchsorted(values))
    return np.asarray(model.cell_starts[at] + found)


def _followed(model: Model, row: Floats) -> tuple[float, Mask]:
    """A row's total for label 0, and the cells that would take it to another leaf."""
    places, _, (nodes, starts, stops) = model.links
    cells = np.array([_cells(model, at, own) for at, own in enumerate(row)])
    is_barred, on_path = np.zeros((2, len(places)), bool)
    is_barred[nodes[cells.searchsorted(starts) < cells.searchsorted(stops)]] = True
    level = model.roots
    while len(level):
        on_path[level] = True
        children = model.children[places[level[model.features[level] >= 0]]]
        level = children[~is_barred[children]]
    scores = model.scores[on_path[model.features < 0], 0]
    total = np.append(model.base[0], scores).cumsum(dtype=model.base.dtype)[-1]
    size, own = model.cell_starts[-1] + 1, on_path[nodes]
    changes = np.bincount(starts[own], minlength=size) - np.bincount(stops[own], minlength=size)
    return float(total), changes.cumsum()[:-1] > 0
