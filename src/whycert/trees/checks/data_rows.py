"""Counts the rows of the data that break a claim, and finds the worst of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from numpy.typing import NDArray

from whycert.features.domain import Categorical, is_ignored
from whycert.trees.claims.comparison import AlignedClaim
from whycert.trees.claims.scope import own_code
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.kernels.evaluation import locate
from whycert.trees.kernels.sweeps import block_height, labels_from, scores_from, sweep
from whycert.trees.model.arrays import MISSING_CELL, Floats, Ints, Mask
from whycert.trees.queries.oracle import QUESTION_WORK
from whycert.trees.search.budget import Budget

_CELLS_A_BLOCK = 100_000  # of the table of sums, which should stay in the cache
_MOST_COMBINATIONS = 2000  # of the cells of all varied features but one

Found = tuple[int, Ints]  # a position in `DataRows`, and a point made from that row


@dataclass(frozen=True, eq=False)
class DataRows:
    """The rows of the data that meet a claim's conditions, on its grid."""

    numbers: NDArray[np.intp]  # their positions in the user's table
    rows: Floats
    points: Ints

    @classmethod
    def of(cls, comparison: AlignedClaim, model: PreparedModel) -> "DataRows":
        """Select them. Each copy of a feature has the row's own value."""
        own, shared = model.schema.free.features, comparison.domain.features
        data = np.empty((0, len(own))) if model.data is None else model.data
        rows = np.ascontiguousarray(data[:, [*range(len(own)), *comparison.varied]])
        for at, (feature, new) in enumerate(zip(own, shared, strict=True)):
            if isinstance(new, Categorical) and comparison.claim.kind == "agreement":
                values, places = np.unique(rows[:, at], return_inverse=True)
                codes = [math.nan if v != v else own_code(feature.decode(v), new) for v in values]
                unseen = len(new.categories)
                rows[:, at] = np.array([unseen if c is None else c for c in codes], float)[places]
            if is_ignored(feature) and not is_ignored(new):  # Only the other model's data has it.
                rows = rows[:0]
        rows[:, [is_ignored(feature) for feature in comparison.grid.domain.features]] = np.nan
        points = locate(comparison.grid, rows)
        inside = np.flatnonzero(comparison.holds_rows(rows, points))
        numbers = inside if model.data_positions is None else model.data_positions[inside]
        return cls(numbers, rows[inside], points[inside])


@dataclass
class DataCounts:
    """What the rows that were gone through showed."""

    counted: int = 0
    broken: int = 0
    worst: Found | None = None  # the greatest change
    breaking: Found | None = None  # the greatest change among those that break the claim
    _values: list[float] = field(default_factory=lambda: [-math.inf, -math.inf])

    def note(self, start: int, points: Ints, values: Floats, *, breaks: bool) -> None:
        """Keep the best of a block's points, one for each row."""
        if values[at := int(values.argmax())] > self._values[breaks]:
            self._values[breaks], found = values[at], (start + at, points[at].copy())
            self.worst, self.breaking = (self.worst, found) if breaks else (found, self.breaking)


def count_rows(comparison: AlignedClaim, data: DataRows, budget: Budget) -> DataCounts:
    """Go through the rows in order, for as long as the budget lasts.

    A row breaks a claim about pairs if some other values of the varied features make it one half
    of a pair that does.
    """
    tally, region, forest = DataCounts(), comparison.region, comparison.sides[0].forest
    if len(data.points) and not comparison.score_cases:  # The trees show that no row can break it.
        return DataCounts(len(data.points), worst=(0, data.points[0]))
    varied = sorted(comparison.varied, key=lambda at: -len(region.cells(at)))
    passes = math.prod(len(region.cells(at)) for at in varied[1:])
    if passes > _MOST_COMBINATIONS:
        return tally
    cells = max(forest.label_count, len(forest.members)) * (
        forest.grid.sizes[varied[0]] + 1 if varied else 1
    )
    height = max(1, min(_CELLS_A_BLOCK // cells, block_height(forest) // passes))
    while (start := tally.counted) < len(data.points) and not budget.spent:
        block = data.points[start : start + height]
        broken = np.zeros(len(block), bool)
        if varied:
            outcomes = _alternatives(comparison, block, varied, budget)
        else:
            outcomes = _as_they_are(comparison, block, budget)
        for points, values, breaks in outcomes:
            tally.note(start, points, values, breaks=breaks)
            broken |= breaks & (values > -np.inf)
        tally.counted, tally.broken = start + len(block), tally.broken + int(broken.sum())
    return tally


def row_scores(comparison: AlignedClaim, data: DataRows, budget: Budget) -> Floats:
    """The raw scores of the rows in order, for as long as the budget lasts."""
    (side,), (label,), scores = comparison.sides, comparison.scored, [np.empty(0)]
    for start in range(0, len(data.points), height := block_height(side.forest)):
        if budget.spent:
            break
        sums, work = sweep(side.forest, data.points[start : start + height])
        budget.charge(work)
        scores.append(scores_from(side.forest, sums, [side.positions[label]])[0][:, 0])
    return np.concatenate(scores)


def _as_they_are(
    comparison: AlignedClaim, block: Ints, budget: Budget
) -> Iterator[tuple[Ints, Floats, bool]]:
    """Points with their changes; then the same with minus infinity where the claim is kept."""
    claim, scores, labels = comparison.claim, [], []
    for side in comparison.sides:
        sums, work = sweep(side.forest, block)
        budget.charge(work + QUESTION_WORK)
        own = scores_from(side.forest, sums, (side.positions[at] for at in comparison.scored))
        scores.append(np.hstack(own))
        labels.append(np.argsort(side.positions)[labels_from(side.forest, sums)[:, 0]])
    values = np.abs(scores[-1] - scores[0]).max(axis=1)
    if claim.kind == "rule":
        broken = labels[0] != comparison.position(claim.label)
    else:
        yield block, values, False
        broken = labels[0] != labels[1] if claim.limit is None else values > claim.limit
    yield block, np.where(broken, values, -np.inf), True


def _alternatives(
    comparison: AlignedClaim, block: Ints, varied: list[int], budget: Budget
) -> Iterator[tuple[Ints, Floats, bool]]:
    """The same for each row's worst other cell of one feature, at each choice of the others."""
    side, region, claim = comparison.sides[0], comparison.region, comparison.claim
    forest, (swept, *others) = side.forest, varied
    allowed = region.cells(swept)
    cells = np.arange(MISSING_CELL if region.flags[swept][-1] else allowed.min(), allowed.max() + 1)
    own, lines = block[:, swept] - cells[0], np.arange(len(block))
    copies = {at: len(comparison.domain.features) + comparison.varied.index(at) for at in varied}
    scored = [side.positions[label] for label in comparison.scored]

    def outcomes(points: Ints) -> tuple[list[Floats], NDArray[np.intp] | None]:
        sums, work = sweep(forest, points, swept, int(cells[0]), int(cells[-1]))
        budget.charge(work + sums.size + QUESTION_WORK)
        scores = scores_from(forest, sums, scored)
        return scores, labels_from(forest, sums) if claim.limit is None else None

    scores, labels = outcomes(block)
    own_scores = [table[lines, own][:, None] for table in scores]
    own_labels = None if labels is None else labels[lines, own][:, None]
    for choice in product(*map(region.cells, others)):
        points, pairs = block.copy(), block.copy()
        points[:, others] = pairs[:, [copies[at] for at in others]] = choice
        if others:
            scores, labels = outcomes(points)
        if claim.kind == "monotone":
            ranks = np.zeros(len(cells))
            ranks[comparison.order - cells[0]] = np.arange(len(comparison.order))
            steps = np.sign(ranks - ranks[own][:, None])
            values = (own_scores[0] - scores[0]) * (steps if claim.increasing else -steps)
        else:
            values = np.max(
                [np.abs(a - b) for a, b in zip(scores, own_scores, strict=True)], axis=0
            )
        values[:, ~region.flags[swept][cells]] = -np.inf
        broken: Mask = values > claim.limit if labels is None else labels != own_labels
        for table, breaks in ((values, False), (np.where(broken, values, -np.inf), True)):
            best = table.argmax(axis=1)
            pairs[:, swept], pairs[:, copies[swept]] = block[:, swept], cells[best]
            if claim.kind == "monotone":  # The row with the lesser value comes first.
                falls, both = steps[lines, best] < 0, [swept, copies[swept]]
                pairs[np.ix_(falls, both)] = pairs[np.ix_(falls, both[::-1])]
            yield pairs, table[lines, best], breaks
