"""Turns constraints into a row's candidates: in each cell, the nearest value that they allow."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whycert.features.domain import Categorical, Domain, Numeric
from whycert.trees.model.arrays import MISSING_CELL, Floats, Ints
from whycert.trees.model.grid import Grid
from whycert.trees.recourse.columns import Columns
from whycert.trees.recourse.number_set import DOWN, UP, NumberSet
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.metric import Metric
from whycert.trees.search.nearest.candidate_layout import CostFunction, ValueLists, fill_candidates
from whycert.trees.search.nearest.candidates import Candidates

_NOTHING = np.empty(0)


@dataclass(frozen=True)
class FeatureActions:
    """What one feature's own constraints allow."""

    directions: tuple[int, ...]  # UP and DOWN; none if it is immutable
    fills: bool  # whether a missing value may be filled in
    numbers: NumberSet | None  # that it may change to; None for a categorical feature
    codes: tuple[int, ...]  # of the categories that it may change to


class ActionSet:
    """What some constraints let each feature of a domain become.

    Rows share it, unless a constraint is relative to the row: `for_row` then makes the row's own.
    With `may_go_missing`, a value may also go missing wherever the domain allows.
    """

    def __init__(
        self,
        grid: Grid,
        domain: Domain,
        columns: Columns,
        constraints: Iterable[Constraint],
        may_go_missing: bool = False,
        row: Floats | None = None,
    ) -> None:
        self.grid, self.domain, self.columns, self._row = grid, domain, columns, row
        self.constraints, self.may_go_missing = tuple(constraints), may_go_missing
        own, position = defaultdict(list), {name: at for at, name in enumerate(domain.names)}
        self.links: list[tuple[int, int]] = []
        self.linear: list[tuple[dict[int, float], float]] = []  # factors by feature, and a bound
        self.max_changes = width = len(position)
        for each in self.constraints:
            if each.kind == "order":
                self.links.append((position[each.features[0]], position[each.features[1]]))
            elif each.kind == "linear":
                *factors, bound = each.values
                self.linear.append(
                    (
                        dict(zip(map(position.__getitem__, each.features), factors, strict=True)),
                        bound,
                    )
                )
            elif each.kind == "max_changes":
                self.max_changes = min(self.max_changes, each.values[0])
            elif len(each.features) == 1:
                own[each.features[0]].append(each)
        values = [math.nan] * width if row is None else row.tolist()
        self.by_feature = [
            _actions(feature, own[feature.name], value)
            for feature, value in zip(domain.features, values, strict=True)
        ]
        self._is_relative = any(each.kind in ("up_to", "usual_rise") for each in self.constraints)
        # The features whose candidates depend on more of a row than its cell.
        self._unshared = {at for pair in self.links for at in pair} | {
            at
            for at, each in enumerate(self.by_feature)
            if self._is_erasable(at) or (each.directions and each.numbers and each.numbers.step)
        }
        self._known_edges: dict[tuple[int, int], Floats] = {}
        self._is_number = np.array([each.numbers is not None for each in self.by_feature])
        self._ordered = np.array([self._is_sorted(at, 0.0) for at in range(width)])
        self._ordered[list(grid.by_sets)] = False
        self._cell_starts = np.cumsum([0, *(grid.sizes + 1).tolist()], dtype=np.int32)
        self._no_values = ValueLists(np.zeros(width + 1, np.int32), _NOTHING, np.empty(0, np.int32))

    def under(self, constraints: Iterable[Constraint], grid: Grid | None = None) -> "ActionSet":
        """The action set of other constraints, perhaps on a finer grid."""
        given = self.domain, self.columns, constraints, self.may_go_missing, self._row
        return ActionSet(grid or self.grid, *given)

    def for_row(self, row: Floats, domain: Domain) -> "ActionSet":
        """The action set of a checked row, in a domain that holds it."""
        if domain.has_numbers_of(self.domain) and not self._is_relative:
            return self
        return ActionSet(
            self.grid, domain, self.columns, self.constraints, self.may_go_missing, row
        )

    def candidates(self, row: Floats, point: Ints, metric: Metric) -> Candidates:
        """The candidates of a checked row that keeps its links, given its cells."""
        links = [pair for pair in self.links if not np.isnan(row[list(pair)]).any()]
        unshared, ordered, own = self._unshared, self._ordered, self._no_values
        if point.min() == MISSING_CELL:
            missing = point == MISSING_CELL
            unshared, ordered = {*unshared, *np.flatnonzero(missing).tolist()}, ordered & ~missing
        if unshared:
            own = self._own_values(sorted(unshared), row.tolist(), links, metric)
        room = self._cell_starts.item(-1) + len(own.values)
        out = Candidates(
            domains=np.empty((len(row), 2), np.int32),
            originals=np.empty(len(row), np.int32),
            ordered=ordered,
            cells=np.empty(room, np.int32),
            values=np.empty(room),
            costs=np.empty(room),
            cell_starts=self._cell_starts,
            last_by_cell=np.empty(self._cell_starts[-1], np.int32),
            links=np.array(links, np.int32).reshape(-1, 2),
            additive=metric.norm != "linf",
            integral=False,
            max_changes=self.max_changes,
        )
        given = self._shared_values, own, self._is_number, CostFunction(*metric.cost_terms)
        end, integral = fill_candidates(*given, np.array(row), point, out)
        cells, values, costs = out.cells[:end], out.values[:end], out.costs[:end]
        return out._replace(cells=cells, values=values, costs=costs, integral=integral)

    def project(self, candidates: Candidates, rows: Floats) -> Ints:
        """For each checked row, an assignment like it, which has its cells if it is allowed."""
        assignments = np.tile(candidates.originals, (len(rows), 1))
        for at, (first, last) in enumerate(candidates.domains.tolist()):
            if first == last:
                continue
            values, original = candidates.values[first : last + 1], candidates.originals[at]
            column, own = rows[:, at], candidates.values[original]
            if self._is_sorted(at, own):  # Rounding towards the row keeps the cell, and every link.
                above, below = column > own, column < own
                assignments[above, at] = first + values.searchsorted(column[above], "right") - 1
                assignments[below, at] = first + values.searchsorted(column[below])
            else:
                by_cell = np.full(self.grid.sizes[at] + 1, original)  # The last is for missing.
                by_cell[candidates.cells[first : last + 1]] = np.arange(first, last + 1)
                assignments[:, at] = by_cell[self._cells(at, column)]
        return assignments

    @cached_property
    def _shared_values(self) -> ValueLists:
        """Two lists a feature: the values that a row takes on going down, and on going up."""
        lists = []
        for at, each in enumerate(self.by_feature):
            is_shared = at not in self._unshared and len(self.grid.cuts[at])
            for direction in (DOWN, UP):
                values = np.array(each.codes, float)
                if each.numbers and is_shared and direction in each.directions:
                    values = self._edges(at, each.numbers, 0.0, direction)
                cells = np.flatnonzero(np.isfinite(values))
                lists.append((values[cells], cells if each.numbers else values))
        return _joined([0, *(len(values) for values, _ in lists)], lists)

    def _own_values(
        self, features: list[int], row: list[float], links: list[tuple[int, int]], metric: Metric
    ) -> ValueLists:
        """One list a feature, which is empty but for the given features."""
        lists = {at: self._values(at, row[at]) for at in features}
        self._add_forced_values(lists, row, links)
        sizes = np.zeros(len(row) + 1, np.int32)
        for at, values in lists.items():
            sizes[at + 1] = len(values)
            if len(values) > 2 and not self._is_sorted(at, row[at]):
                order = np.argsort(metric.sizes(at, row[at], values[1:]), kind="stable")
                values[1:] = values[1:][order]
        return _joined(sizes, [(values, self._cells(at, values)) for at, values in lists.items()])

    def _is_sorted(self, at: int, own: float) -> bool:
        """Whether a feature's candidates are in order of value, and not of size of change."""
        return bool(self.by_feature[at].numbers) and not (math.isnan(own) or self._is_erasable(at))

    def _is_erasable(self, at: int) -> bool:
        return self.may_go_missing and self.domain.features[at].missing

    def _cells(self, at: int, values: Floats) -> NDArray[np.intp]:
        cells = self.grid.cuts[at].searchsorted(values) if self._is_number[at] else values
        return np.where(np.isnan(values), MISSING_CELL, cells).astype(np.intp)

    def _values(self, at: int, own: float) -> Floats:
        """A feature's own value among its others if they are sorted, and else before them."""
        each, is_missing = self.by_feature[at], math.isnan(own)
        if is_missing and (not each.fills or any(at in pair for pair in self.links)):
            return np.array([own])
        erased = [math.nan] if self._is_erasable(at) and not is_missing else []
        if each.numbers is None:
            return np.array([own, *(code for code in each.codes if code != own), *erased], float)
        if is_missing:
            return np.append(own, self._fillings(at, each.numbers))
        below, above = (
            self._beyond(at, each.numbers, own, sign) if sign in each.directions else _NOTHING
            for sign in (DOWN, UP)
        )
        return np.concatenate([[own], below, above, erased] if erased else [below, [own], above])

    def _beyond(self, at: int, numbers: NumberSet, own: float, direction: int) -> Floats:
        """The nearest allowed value of each cell on one side of the row's, in ascending order."""
        cell, edges = self.grid.cuts[at].searchsorted(own), self._edges(at, numbers, own, direction)
        edges = edges[cell + 1 :] if direction == UP else edges[:cell]
        return edges[np.isfinite(edges)]

    def _edges(self, at: int, numbers: NumberSet, own: float, direction: int) -> Floats:
        """For each cell, the first allowed value met on entering it, or else infinity."""
        if (edges := self._known_edges.get((at, direction))) is None:
            cuts = self.grid.cuts[at]
            lows, highs = np.append(-np.inf, np.nextafter(cuts, np.inf)), np.append(cuts, np.inf)
            edges = numbers.first_from(lows if direction == UP else highs, direction, own)
            edges = np.where((lows <= edges) & (edges <= highs), edges, np.inf)
            if numbers.step is None:  # Only steps depend on the row.
                self._known_edges[at, direction] = edges
        return edges

    def _fillings(self, at: int, numbers: NumberSet) -> Floats:
        """For each cell, the allowed value that is nearest to the column's median."""
        middle = 0.0 if (column := self.columns[at]) is None else column.middle
        around = [numbers.first_from(np.array([middle]), sign, middle) for sign in (DOWN, UP)]
        beyond = [self._beyond(at, numbers, middle, sign) for sign in (DOWN, UP)]
        values: Floats = np.concatenate([*around, *beyond])
        values = values[np.isfinite(values)]
        values = values[np.argsort(abs(values / 2 - middle / 2), kind="stable")]
        firsts: NDArray[np.intp] = np.unique(self._cells(at, values), return_index=True)[1]
        return values[np.sort(firsts)]

    def _add_forced_values(
        self, lists: dict[int, Floats], row: list[float], links: Collection[tuple[int, int]]
    ) -> None:
        """Add each value to which a link can force a feature, when the other feature moves."""
        for direction in (UP, DOWN) if links else ():
            causes = defaultdict(list)
            for cause, effect in (pair[::direction] for pair in links):
                causes[effect].append(cause)
            for at in TopologicalSorter(causes).static_order():
                each = self.by_feature[at]
                if each.numbers and direction in each.directions:
                    for cause in causes[at]:
                        passing = lists[cause][direction * lists[cause] > direction * row[at]]
                        forced = each.numbers.first_from(passing, direction, row[at])
                        lists[at] = np.union1d(lists[at], forced[np.isfinite(forced)])


def _joined(sizes: Sequence[int] | Ints, lists: Sequence[tuple[Floats, ArrayLike]]) -> ValueLists:
    values, cells = map(np.concatenate, zip(*lists, strict=True))
    return ValueLists(np.cumsum(sizes, dtype=np.int32), values, cells.astype(np.int32))


def _actions(
    feature: Numeric | Categorical, constraints: list[Constraint], own: float
) -> FeatureActions:
    """Limits that are relative to the `own` value do not bind one that is missing."""
    given = {each.kind: each.values for each in constraints}
    against = {UP: "decrease_only", DOWN: "increase_only"}
    directions = tuple(sign for sign in against if not given.keys() & {"immutable", against[sign]})
    fills = not given.keys() & {"immutable", "stays_missing"}
    if (trend := given.get("trend")) and isinstance(feature, Numeric):
        way = {"up": UP, "down": DOWN, "down_to": DOWN, "none": 0}[trend[0]]
        directions = tuple(sign for sign in directions if sign == way)
    if isinstance(feature, Numeric):
        numbers = NumberSet.of(feature, constraints)
        if trend and trend[0] == "down_to":
            numbers = replace(numbers, low=max(numbers.low, trend[1]))
        if "up_to" in given and not math.isnan(own):
            numbers = numbers.within(own, *given["up_to"])
        if "usual_rise" in given and not math.isnan(own):
            numbers = numbers.risen_from(own, *given["usual_rise"])
        return FeatureActions(directions, fills, numbers, ())
    lists = [each for each in (given.get("allowed"), trend and trend[1:]) if each is not None]
    codes = (
        at for at, label in enumerate(feature.categories) if all(label in own for own in lists)
    )
    return FeatureActions(directions, fills, None, tuple(codes) if directions else ())
