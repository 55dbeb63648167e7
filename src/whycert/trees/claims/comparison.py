"""A claim as questions of one form: whether a region holds a point that meets some margins.

A point of a claim's grid stands for a row; or, with a second copy of the features that may differ,
for a pair of rows. The margins allow for rounding, so every point that breaks the claim meets them,
and a few others may. `candidates` goes through those.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np

from whycert.display import json_value, listing
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain, is_ignored
from whycert.trees.claims.scope import cell_flags, matched_features, narrowed, shared_domain
from whycert.trees.claims.sides import Placed, common_grid, side_of
from whycert.trees.importers.imported import Imported
from whycert.trees.model.arrays import MISSING_CELL, Floats, Ints, Mask
from whycert.trees.model.differences import Difference, difference
from whycert.trees.model.leaf_sums import LeafSum, lead, no_tree_falls, raw_score, some_rise
from whycert.trees.model.regions import Region
from whycert.trees.results.claims import Claim

_MOST_SINGLE_CELLS = 6  # A feature with no more gets a case for each pair of its cells.


class Objective(NamedTuple):
    """`sign` times a label's raw score; with two sides, times the second's less the first's."""

    label: int
    sign: int


@dataclass(frozen=True, eq=False)
class Case:
    """Some of a claim's points: those of a region, with one restriction if there is a `chain`.

    A chain lists a varied feature's cells in order, and the first row's cell must come before the
    second's, or with `ties` may equal it. That is no box, so the case is searched by its `parts`.
    """

    region: Region
    chain: Ints | None = None
    pair: tuple[int, ...] = ()  # the feature, and its copy
    ties: bool = False

    def parts(self) -> list["Case"]:
        """The pairs that straddle the chain's middle, which are a box, and those in each half."""
        if self.chain is None:
            return [self]
        lower, upper = np.array_split(self.chain, 2)
        halves = [
            replace(self, region=self._between(own, own), chain=own if len(own) > 1 else None)
            for own in (lower, upper)
            if len(own) > 1 or self.ties
        ]
        return [Case(self._between(lower, upper)), *halves]

    def _between(self, first: Ints, second: Ints) -> Region:
        return self.region.narrowed(self.pair[0], first).narrowed(self.pair[1], second)


class AlignedClaim:
    """A claim, with its one or two sides on one grid.

    Attributes
    ----------
    domain
        The features of one row, before the conditions narrow them.
    refused
        Values that are left out of it, because one of two models refuses them.
    varied
        The features in which two rows may differ. Their copies follow the others on the grid.
    order
        The cells of a monotone claim's feature, from least to greatest.
    scored
        The positions of the labels whose raw scores the claim is about.
    """

    def __init__(
        self, claim: Claim, model: Imported, free: Domain, other: Imported | None = None
    ) -> None:
        self.claim, self.domain, self.refused = claim, free, tuple[tuple[str, object], ...]()
        self.labels = [json_value(label) for label in model.labels]
        own, width = list(range(len(self.labels))), len(free.features)
        models: list[Placed] = [(model, range(width))]
        positions = [own, own]
        if other is not None:
            theirs = other.forest.grid.domain
            self.domain, self.refused = shared_domain(free, model.forest.grid.domain, theirs)
            models.append((other, matched_features(free, theirs)))
            positions[1] = self._positions_in(other)
        domain, given = narrowed(self.domain, claim.conditions)
        self.varied = [domain.names.index(name) for name in claim.features]
        sources = [*range(width), *self.varied]
        if self.varied:
            copies = {at: width + place for place, at in enumerate(self.varied)}
            models.append((model, [copies.get(at, at) for at in range(width)]))
        self.grid = grid = common_grid(Domain(tuple(domain.features[at] for at in sources)), models)
        self.sides = [side_of(one, grid, own) for one, own in zip(models, positions, strict=False)]
        flags = [cell_flags(domain.features[at], grid.sizes[at], given, at) for at in sources]
        self.region, self.order = Region.of(grid, flags), np.empty(0, np.int32)
        if claim.kind == "monotone":
            self.order = self._cells_in_order(self.varied[0])
            for at in (self.varied[0], width):
                self.region = self.region.narrowed(at, self.order)
        is_asked = claim.label is not None and (claim.kind != "rule" or len(own) > 2)
        self.scored = [self.position(claim.label)] if is_asked else own
        if len(self.scored) == 2 or model.forest.has_bands:
            self.scored = [min(1, len(own) - 1)]
        self._sums: dict[Objective, LeafSum] = {}

    def position(self, label: object) -> int:
        """Where a label stands among the first model's."""
        return self.labels.index(json_value(label))

    @property
    def has_blend(self) -> bool:
        """Whether either side is a blend, whose questions `BlendClaim` states."""
        return any(side.forest.arithmetic.blend for side in self.sides)

    @property
    def objectives(self) -> list[Objective]:
        """Those whose greatest value is the claim's worst case."""
        is_monotone = self.claim.kind == "monotone"
        signs = [-1 if self.claim.increasing else 1] if is_monotone else [1, -1]
        return [Objective(*own) for own in product(self.scored, signs)]

    def changes(self, points: Ints) -> Floats:
        """By point and scored label, the true change, fall or difference of the raw score."""
        first, second = (side.scores(points, self.scored) for side in self.sides)
        if self.claim.kind == "monotone":
            return first - second if self.claim.increasing else second - first
        return np.abs(second - first)

    def greatest_changes(self, points: Ints) -> Floats:
        """By point, the greatest of those."""
        return np.asarray(self.changes(points).max(axis=1))

    def breaks(self, points: Ints) -> Mask:
        """For each of the claim's points, whether it breaks the claim."""
        if (limit := self.claim.limit) is not None:
            return np.asarray(self.greatest_changes(points) > limit)
        labels = self.sides[0].labels(points)
        if self.claim.kind == "rule":
            return np.asarray(labels != self.position(self.claim.label))
        return np.asarray(labels != self.sides[1].labels(points))

    @cached_property
    def score_cases(self) -> list[Case]:
        """Cases that hold every point with a change or fall, up to swapping a pair's rows."""
        if not self.varied:
            return [Case(self.region)]
        whole, chain = self._all_pairs()
        if self.claim.kind == "monotone":
            return [] if self._is_monotone_by_tree() else [replace(whole, chain=self.order)]
        if len(chain) == 1:
            return []
        return [replace(whole, chain=chain, ties=len(self.varied) > 1)]

    def decision_regions(self) -> list[Region]:
        """Regions that hold every point at which the two sides can decide differently."""
        if not self.varied:
            return [self.region]
        whole, cells = self._all_pairs()
        groups = np.array_split(cells, len(cells) if len(cells) <= _MOST_SINGLE_CELLS else 2)
        return [
            whole._between(first, second)
            for first, second in product(groups, groups)
            if first is not second or len(first) > 1 or (len(self.varied) > 1 and len(cells) > 1)
        ]

    def leaf_sum(self, objective: Objective) -> LeafSum:
        """The sum of leaves that stands in for an objective."""
        if objective not in self._sums:
            sums = [raw_score(side.forest, side.positions[objective.label]) for side in self.sides]
            total = sums[0] if len(sums) == 1 else sums[1].less(sums[0], self._difference)
            self._sums[objective] = total if objective.sign > 0 else -total
        return self._sums[objective]

    def exceeding(self, objective: Objective, level: float) -> list[LeafSum]:
        """Margins that are met wherever an objective truly exceeds a level."""
        total = self.leaf_sum(objective)
        margins = [total.reaching(level)]
        return margins + self.rising(objective) if 0 <= level <= 2 * total.error else margins

    def rising(self, objective: Objective) -> list[LeafSum]:
        """If the sides add alike, a margin that is met wherever some tree adds to an objective."""
        if not self._add_alike(deciding=False):
            return []
        weights = objective.sign * self.sides[0].weights(objective.label)
        used = weights != 0
        leaves = (side.forest.scores[:, used] * weights[used] for side in self.sides)
        return [some_rise(self._difference, *leaves)]

    def changing(self) -> list[LeafSum]:
        """If the sides decide alike, a margin that is met wherever some tree's scores differ."""
        if not self._add_alike(deciding=True):
            return []
        leaves = (np.hstack([side.forest.scores, -side.forest.scores]) for side in self.sides)
        return [some_rise(self._difference, *leaves)]

    def of_member(self, at: int) -> "AlignedClaim":
        """The same claim about pairs of rows, on the raw score of one of a blend's members."""
        own, (first, _) = copy.copy(self), self.sides
        for name in ("score_cases", "_difference"):
            vars(own).pop(name, None)
        last = sum(len(member.arithmetic.base) for member in first.forest.members[: at + 1]) - 1
        if self.claim.kind == "monotone" and first.weights(self.scored[0])[last] < 0:
            own.claim = replace(self.claim, increasing=not self.claim.increasing)
        own.sides = [replace(s, forest=s.forest.members[at], positions=[0, 1]) for s in self.sides]
        own.scored, own._sums = [1], {}
        return own

    def deciding_otherwise(self) -> Iterator[list[LeafSum]]:
        """For each two labels, margins that are met wherever the first side's gives way to another.

        Influence needs only one order of the two, since its pairs of rows can be swapped.
        """
        (first, second), labels = self.sides, range(len(self.labels))
        for old, new in (combinations if self.varied else permutations)(labels, 2):
            before = {
                rival: lead(first.forest, first.positions[old], first.positions[rival])
                for rival in labels
                if rival != old
            }
            after = lead(second.forest, second.positions[new], second.positions[old])
            # Two margins that are met have a sum that is met, and in that sum most leaves cancel.
            margins = [after.less(-before[new], self._difference).reaching(0), after]
            margins += before.values()
            if self._add_alike(deciding=True):
                tables = [side.forest.trees.scores for side in self.sides]
                if first.forest.trees.link_error:  # Any change at all may tip a near tie.
                    leaves = (np.hstack([table, -table]) for table in tables)
                else:
                    leaves = (table[:, [new, old]] * [1, -1] for table in tables)
                margins.insert(0, some_rise(self._difference, *leaves))
            yield margins

    def candidates(self, region: Region, find: Callable[[Region], Ints | None]) -> Iterator[Ints]:
        """Points of a region that meet some margins, given a way to find one or prove none.

        Once they run out, every such point reaches the same leaves on each side as one of them.
        """
        pending = [region]
        while pending:
            if (point := find(region := pending.pop())) is not None:
                yield point
                pending += region.apart_from(point, [side.forest for side in self.sides])

    def holds_rows(self, rows: Floats, points: Ints) -> Mask:
        """For rows of the grid's domain with their points, whether each meets the conditions."""
        ignored = [is_ignored(feature) for feature in self.grid.domain.features]
        low, high, whole, _, _ = self.grid.domain.limits
        outside = (rows < low) | (rows > high) | (whole & (np.floor(rows) < rows))
        inside = self.region.holds(np.where(ignored, MISSING_CELL, points))
        return np.asarray(inside & ~(outside & np.logical_not(ignored)).any(axis=1))

    @cached_property
    def _difference(self) -> Difference:
        # Equal leaves count for different amounts under another divisor, sign or order of labels.
        readings = []
        for side in self.sides:
            rule = side.forest.arithmetic
            cutoff = rule.cutoff and (rule.cutoff.output, rule.cutoff.sign)
            readings.append((side.positions, rule.divisor, rule.scale, rule.link, cutoff))
        first, second = (side.forest for side in self.sides)
        return difference(first, second, cancel=readings[0] == readings[1])

    def _all_pairs(self) -> tuple[Case, Ints]:
        """The whole region, to be cut along the varied feature with the most cells; and those."""
        cells = [self.region.cells(at) for at in self.varied]
        place = max(range(len(cells)), key=lambda at: len(cells[at]))
        pair = self.varied[place], len(self.domain.features) + place
        return Case(self.region, pair=pair), cells[place]

    def _add_alike(self, *, deciding: bool) -> bool:
        """Whether two sides make the same of the same leaves, tree by tree."""
        if len(self.sides) == 1:
            return False
        rules = [side.forest.arithmetic for side in self.sides]
        rules = rules if deciding else [replace(rule, cutoff=None) for rule in rules]
        first, second = ((len(side.forest.roots), side.positions) for side in self.sides)
        return first == second and rules[0] == rules[1]

    def _is_monotone_by_tree(self) -> bool:
        side, (objective,) = self.sides[0], self.objectives
        weights = -objective.sign * side.weights(objective.label)
        return no_tree_falls(side.forest, weights, self.varied[0], self.order)

    def _cells_in_order(self, at: int) -> Ints:
        feature, cells = self.domain.features[at], self.region.cells(at)
        if isinstance(feature, Categorical):
            cells = np.array([feature.codes[label] for label in self.claim.order], np.int32)
        cells = cells[(cells != MISSING_CELL) & self.region.flags[at][cells]]
        if not len(cells):
            raise InputError(f"The region leaves {feature.name!r} no value to rise from.")
        return np.asarray(cells)

    def _positions_in(self, other: Imported) -> list[int]:
        theirs = [json_value(label) for label in other.labels]
        if set(theirs) != set(self.labels):
            raise InputError(
                f"The two models have different labels: {listing(self.labels)}, and "
                f"{listing(theirs)}. Name those of a model that records none with labels=, and "
                "give regressors or bands the same threshold=."
            )
        return [theirs.index(label) for label in self.labels]
