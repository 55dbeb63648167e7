"""Turns constraints into a row's menu: in each cell, the nearest value that they allow."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from whycert.features.domain import Categorical, Domain, Numeric
from whycert.trees.model.arrays import HIGH, LOW, MISSING_CELL, Floats, Ints
from whycert.trees.model.grid import Grid
from whycert.trees.recourse.columns import Columns
from whycert.trees.recourse.number_set import DOWN, UP, NumberSet
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.metric import Metric
from whycert.trees.search.nearest.candidate_layout import (
    CostFunction,
    RowValues,
    SharedValues,
    fill_candidates,
)
from whycert.trees.search.nearest.candidates import Candidates

_NOTHING = np.empty(0)


@dataclass(frozen=True)
class FeatureActions:
    """One feature's own constraints."""

    directions: tuple[int, ...]  # UP and DOWN; none if it is immutable
    fills: bool
    numbers: NumberSet | None  # of a number
    codes: tuple[int, ...]  # of the categories that it may change to


class ActionSet:
    """What some constraints let each feature of a domain become. Rows share it.

    With `may_go_missing`, a value may also go missing wherever the domain allows.
    """

    def __init__(
        self,
        grid: Grid,
        domain: Domain,
        columns: Columns,
        constraints: Iterable[Constraint],
        may_go_missing: bool = False,
    ) -> None:
        self.grid, self.domain, self.columns = grid, domain, columns
        self.may_go_missing = may_go_missing
        self.constraints = tuple(constraints)
        own, position = defaultdict(list), {name: at for at, name in enumerate(domain.names)}
        self.links: list[tuple[int, int]] = []
        self.max_changes = len(position)
        for each in self.constraints:
            if each.kind == "order":
                self.links.append((position[each.features[0]], position[each.features[1]]))
            elif each.kind == "max_changes":
                self.max_changes = min(self.max_changes, each.values[0])
            elif each.features:
                own[each.features[0]].append(each)
        self.by_feature = [
            _feature_actions(feature, own[feature.name]) for feature in domain.features
        ]
        self._entries: dict[tuple[int, int], Floats] = {}
        linked = {at for pair in self.links for at in pair}
        # The features whose options depend on more of a row than its cell.
        self._unstocked = [
            at
            for at, allowed in enumerate(self.by_feature)
            if at in linked
            or self._may_vanish(at)
            or (allowed.directions and allowed.numbers and allowed.numbers.step)
        ]
        self._ordered = np.array(
            [self._is_sorted(at, 0.0) and at not in grid.by_sets for at in range(len(position))]
        )
        self._most_options = int(grid.sizes.sum())
        self._cell_starts = np.cumsum([0, *(grid.sizes + 1).tolist()], dtype=np.int32)
        self._no_extras = RowValues(
            np.zeros(len(position) + 1, np.int32), _NOTHING, np.empty(0, np.int32)
        )

    def under(self, constraints: Iterable[Constraint]) -> "ActionSet":
        """The offers of other constraints."""
        return ActionSet(self.grid, self.domain, self.columns, constraints, self.may_go_missing)

    def links_of(self, row: Floats) -> list[tuple[int, int]]:
        """The links that bind a row, which are those between values that it has."""
        return [pair for pair in self.links if not np.isnan(row[list(pair)]).any()]

    def candidates(self, row: Floats, point: Ints, metric: Metric) -> Candidates:
        """The menu of a checked row that keeps its links, given its cells."""
        stock, links, ordered = self._stock, self.links_of(row), self._ordered
        own, extras, width = self._unstocked, self._no_extras, len(row)
        if point.min() == MISSING_CELL:
            gaps = point == MISSING_CELL
            own, ordered = sorted({*own, *np.flatnonzero(gaps).tolist()}), ordered & ~gaps
        if own:
            extras = self._extras(own, row.tolist(), links, metric)
        room = self._most_options + len(extras.values)
        candidates = Candidates(
            domains=np.empty((width, 2), np.int32),
            originals=np.empty(width, np.int32),
            ordered=ordered,
            cells=np.empty(room, np.int32),
            values=np.empty(room),
            costs=np.empty(room),
            cell_starts=self._cell_starts,
            lasts=np.empty(self._cell_starts[-1], np.int32),
            links=np.array(links, np.int32).reshape(-1, 2),
            additive=metric.norm != "linf",
            whole=False,
            max_changes=self.max_changes,
        )
        cost = CostFunction(*metric.cost_terms)
        end, whole = fill_candidates(stock, extras, cost, np.array(row), point, candidates)
        return candidates._replace(
            cells=candidates.cells[:end],
            values=candidates.values[:end],
            costs=candidates.costs[:end],
            whole=whole,
        )

    @cached_property
    def _stock(self) -> SharedValues:
        runs, unstocked = [], set(self._unstocked)
        for at, allowed in enumerate(self.by_feature):
            for way in (DOWN, UP):
                values = _NOTHING
                if allowed.numbers is None:
                    values = np.array(allowed.codes, float)
                elif way in allowed.directions and at not in unstocked and len(self.grid.cuts[at]):
                    values = self._entries_of(at, allowed.numbers, 0.0, way)
                cells = np.flatnonzero(np.isfinite(values))
                runs.append((values[cells], cells if allowed.numbers else values))
        return SharedValues(
            starts=np.cumsum([0, *(len(values) for values, _ in runs)], dtype=np.int32),
            values=np.concatenate([values for values, _ in runs]),
            cells=np.concatenate([cells for _, cells in runs]).astype(np.int32),
            is_number=np.array([allowed.numbers is not None for allowed in self.by_feature]),
        )

    def _extras(
        self, features: list[int], owns: list[float], links: list[tuple[int, int]], metric: Metric
    ) -> RowValues:
        lines = {at: self._options(at, owns[at]) for at in features}
        self._add_pushed_values(lines, owns, links)
        sizes = np.zeros(len(owns) + 1, np.int32)
        for at, values in lines.items():
            sizes[at + 1] = len(values)
            if len(values) > 2 and not self._is_sorted(at, owns[at]):
                order = np.argsort(metric.sizes(at, owns[at], values[1:]), kind="stable")
                values[1:] = values[1:][order]
        return RowValues(
            starts=sizes.cumsum(dtype=np.int32),
            values=np.concatenate(list(lines.values())),
            cells=np.concatenate([self._cells(*each) for each in lines.items()], dtype=np.int32),
        )

    def project(self, candidates: Candidates, rows: Floats) -> Ints:
        """For each checked row, a choice like it, which has its cells if the row is allowed."""
        choices = np.tile(candidates.originals, (len(rows), 1))
        for at in np.flatnonzero(candidates.domains[:, LOW] < candidates.domains[:, HIGH]).tolist():
            (first, last), home, column = (
                candidates.domains[at],
                candidates.originals[at],
                rows[:, at],
            )
            values, own = candidates.values[first : last + 1], candidates.values[home]
            if self._is_sorted(at, own):  # Rounding towards home keeps the cell, and every link.
                above, below = column > own, column < own
                choices[above, at] = first + values.searchsorted(column[above], "right") - 1
                choices[below, at] = first + values.searchsorted(column[below])
            else:
                by_cell = np.full(self.grid.sizes[at] + 1, home)  # The last is the missing cell.
                by_cell[candidates.cells[first : last + 1]] = np.arange(first, last + 1)
                choices[:, at] = by_cell[self._cells(at, column)]
        return choices

    def _is_sorted(self, at: int, own: float) -> bool:
        """Whether a feature's options are numbers in their own order, and not by size of change."""
        return self.by_feature[at].numbers is not None and not (
            math.isnan(own) or self._may_vanish(at)
        )

    def _may_vanish(self, at: int) -> bool:
        return self.may_go_missing and self.domain.features[at].missing

    def _cells(self, at: int, values: Floats) -> NDArray[np.intp]:
        cells = (
            values
            if self.by_feature[at].numbers is None
            else self.grid.cuts[at].searchsorted(values)
        )
        return np.where(np.isnan(values), MISSING_CELL, cells).astype(np.intp)

    def _options(self, at: int, own: float) -> Floats:
        """A feature's own value among its others if they are sorted, and else before them."""
        allowed, is_gap = self.by_feature[at], math.isnan(own)
        if is_gap and (not allowed.fills or any(at in pair for pair in self.links)):
            return np.array([own])
        gap = [math.nan] if self._may_vanish(at) and not is_gap else []
        if allowed.numbers is None:
            return np.array([own, *(code for code in allowed.codes if code != own), *gap], float)
        if is_gap:
            return np.append(own, self._fillings(at, allowed.numbers))
        below, above = (
            self._beyond(at, allowed.numbers, own, way) if way in allowed.directions else _NOTHING
            for way in (DOWN, UP)
        )
        return np.concatenate([[own], below, above, gap] if gap else [below, [own], above])

    def _beyond(self, at: int, numbers: NumberSet, own: float, way: int) -> Floats:
        """The nearest allowed value of each cell on one side of the row's, in ascending order."""
        cell = self.grid.cuts[at].searchsorted(own)
        entries = self._entries_of(at, numbers, own, way)
        entries = entries[cell + 1 :] if way == UP else entries[:cell]
        return entries[np.isfinite(entries)]

    def _entries_of(self, at: int, numbers: NumberSet, own: float, way: int) -> Floats:
        """For each cell, the first allowed value met on entering it, or else infinity."""
        if (known := self._entries.get((at, way))) is None:
            cuts = self.grid.cuts[at]
            lows, highs = np.append(-np.inf, np.nextafter(cuts, np.inf)), np.append(cuts, np.inf)
            known = numbers.first_from(lows if way == UP else highs, way, own)
            known = np.where((lows <= known) & (known <= highs), known, np.inf)
            if numbers.step is None:  # Only steps depend on the row.
                self._entries[at, way] = known
        return known

    def _fillings(self, at: int, numbers: NumberSet) -> Floats:
        """For each cell, the allowed value that is nearest to the column's median."""
        middle = 0.0 if (column := self.columns[at]) is None else column.middle
        around = [numbers.first_from(np.array([middle]), way, middle) for way in (DOWN, UP)]
        beyond = [self._beyond(at, numbers, middle, way) for way in (DOWN, UP)]
        values: Floats = np.concatenate([*around, *beyond])
        values = values[np.isfinite(values)]
        values = values[np.argsort(abs(values / 2 - middle / 2), kind="stable")]
        firsts: NDArray[np.intp] = np.unique(self._cells(at, values), return_index=True)[1]
        return values[np.sort(firsts)]

    def _add_pushed_values(
        self, lines: dict[int, Floats], owns: list[float], links: Collection[tuple[int, int]]
    ) -> None:
        """Add each value to which a link can push a feature when its partner moves."""
        for way in (UP, DOWN) if links else ():
            pushers = defaultdict(list)
            for pusher, partner in (pair[::way] for pair in links):
                pushers[partner].append(pusher)
            for at in TopologicalSorter(pushers).static_order():
                allowed = self.by_feature[at]
                for pusher in pushers[at] if way in allowed.directions else ():
                    edges = lines[pusher][way * lines[pusher] > way * owns[at]]
                    pushed = (
                        allowed.numbers.first_from(edges, way, owns[at])
                        if allowed.numbers
                        else _NOTHING
                    )
                    lines[at] = np.union1d(lines[at], pushed[np.isfinite(pushed)])


def _feature_actions(
    feature: Numeric | Categorical, constraints: list[Constraint]
) -> FeatureActions:
    given = {each.kind: each.values for each in constraints}
    barred = {UP: "decrease_only", DOWN: "increase_only"}
    directions = tuple(way for way in barred if not given.keys() & {"immutable", barred[way]})
    fills = not given.keys() & {"immutable", "stays_missing"}
    if isinstance(feature, Numeric):
        return FeatureActions(directions, fills, NumberSet.of(feature, constraints), ())
    labels = given.get("allowed")
    codes = (at for at, label in enumerate(feature.categories) if not labels or label in labels)
    return FeatureActions(directions, fills, None, tuple(codes) if directions else ())
