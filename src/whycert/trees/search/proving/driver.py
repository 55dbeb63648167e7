"""Branch and bound that hands each step to the checker, and takes its next box from there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whycert.checker.files import MOST_BYTES
from whycert.checker.ranges import is_first, limit
from whycert.checker.refutation import COARSE, Box, ProofStep, Refutation
from whycert.checker.statement import COST_LIMIT
from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.search.budget import Budget
from whycert.trees.search.proving import tuning
from whycert.trees.search.proving.floors import Floors
from whycert.trees.search.proving.relaxation import Relaxation, choose_cut, minimise


@dataclass(frozen=True)
class Attempt:
    """The steps that the checker was given, and a solution's options if one turned up."""

    steps: list[ProofStep]
    solution: Longs | None = None


class _Inherited(NamedTuple):
    """What the halves of a box start from. Keys count options as the statement does."""

    keys: Longs
    multipliers: Floats
    factors: Floats
    feature: int
    spare: Floats | None = None  # see `Floors.spare`


def prove(
    refutation: Refutation, distances: Floats, accepts: Callable[[Longs], bool], budget: Budget
) -> Attempt:
    """Close every box, or find options that `accepts` takes. Small `distances` are preferred.

    It is offered only options that keep the limits on cost, and meet the goals up to rounding.
    """
    steps: list[ProofStep] = []
    floors = Floors(refutation)

    def is_solution(options: Longs) -> bool:
        costs = refutation.statement.costs[:, options].sum(axis=1)
        return bool((costs <= COST_LIMIT).all()) and accepts(options)

    path, charged, size = [_first(refutation)], 0, 0
    while (box := refutation.box) is not None:
        budget.charge(tuning.CHECKER_WORK * (refutation.work - charged))
        charged = refutation.work
        if budget.spent:
            return Attempt(steps)
        features = refutation.statement.features[box.options]
        del path[refutation.depth + 1 :]
        if not box.ranges.size:  # The trees tell none of its rows apart.
            nearest = np.lexsort((distances[box.options], features))[is_first(features)]
            if is_solution(box.options[nearest]):
                return Attempt(steps, box.options[nearest])
            if (step := _cut_by_cost(refutation, box, nearest)) is None:
                return Attempt(steps)
            path.append(path[-1])
            steps.append(step)
            refutation.apply(step)
            continue
        own, keys, lasting = _laid_out(refutation, box, distances, path[-1])
        if floors.first < len(own.point):
            floors.set_weights(own, box, path[-1].spare)
        slack, rounds = minimise(
            own, path[-1].feature, 0 if refutation.depth else tuning.FIRST_ROUNDS
        )
        budget.charge((rounds + 2) * (2 * len(own.ranges) + len(features)))
        cut, spare = 0, None
        if slack >= 0:
            cut = choose_cut(own, slack, floors.first)
            if (chosen := floors.completed(own, box)) is not None and is_solution(chosen):
                return Attempt(steps, chosen)
            if floors.first < len(own.point):
                spare = floors.spare(own, 1)
                cut = floors.cut(own, box, slack) or cut or choose_cut(own, slack, len(own.point))

        multipliers, factors = own.multipliers[0].astype(np.int64), own.factors[:, 0].copy()
        changes, goals = is_first(multipliers), len(box.needs)
        changes |= own.run_starts == 0
        weights, prices = factors[:goals].astype(np.int64), factors[goals:].astype(np.int64)
        merged = np.append(keys[:-1][changes], keys[-1]), multipliers[changes]
        steps.append(ProofStep(weights, prices, *merged, cut, own.point[features[cut]] >= cut))
        limit(size := size + 16 * len(merged[0]) + 500, MOST_BYTES // 2, "bytes")
        path.append(_Inherited(lasting, own.multipliers[0], factors, int(features[cut]), spare))
        refutation.apply(steps[-1])
    budget.charge(tuning.CHECKER_WORK * (refutation.work - charged))
    return Attempt(steps)


def _cut_by_cost(refutation: Refutation, box: Box, point: Longs) -> ProofStep | None:
    """A step that parts a point from a cheaper option, in a line of costs that it exceeds."""
    statement = refutation.statement
    features = statement.features[box.options]
    for costs in statement.costs[:, box.options]:
        if costs[point].sum() > COST_LIMIT:
            cheapest = np.lexsort((costs, features))[is_first(features)]
            at = (costs[point] - costs[cheapest]).argmax()
            cut, keys = (point[at] + cheapest[at] + 1) // 2, [0, len(refutation.goals) * len(costs)]
            sizes = len(statement.goals), len(statement.costs), 1
            weights, prices, multipliers = (np.zeros(size, np.int64) for size in sizes)
            return ProofStep(
                weights, prices, np.array(keys), multipliers, int(cut), point[at] >= cut
            )
    return None


def _first(refutation: Refutation) -> _Inherited:
    """No multipliers, and a price at which a whole limit is worth a quarter of all the margins."""
    statement, firsts = refutation.statement, is_first(refutation.trees).nonzero()[0]
    most, least = (way.reduceat(refutation.margins, firsts) for way in (np.maximum, np.minimum))
    price = min(
        max(1.0, tuning.FIRST_WEIGHT * float((most - least).sum()) / 4 / 2**COARSE), 2.0**26
    )
    factors = [tuning.FIRST_WEIGHT] * len(statement.goals) + [price] * len(statement.costs)
    return _Inherited(np.zeros(1, np.int64), np.zeros(1), np.array(factors), 0)


def _laid_out(
    refutation: Refutation, box: Box, distances: Floats, parent: _Inherited
) -> tuple[Relaxation, Longs, Longs]:
    """A box's relaxation, and its runs' keys: for the checker, and for the box's halves."""
    statement, width, count = refutation.statement, len(box.options), len(refutation.goals)
    features, trees = statement.features[box.options], refutation.trees[box.leaves]
    every = np.arange(len(statement.starts))
    option_starts = features.searchsorted(every)
    tested = features[box.ranges[1]]
    order = np.argsort(tested.astype(np.min_scalar_type(len(every))), kind="stable")
    ranges, tested = box.ranges.take(order, axis=1), tested[order]
    offsets = trees[ranges[0]] * width
    firsts = is_first(tested * count + trees[ranges[0]]).nonzero()[0]
    spans = offsets[firsts] + option_starts[[tested[firsts], tested[firsts] + 1]]
    ends = offsets + ranges[1:3]
    keys = np.sort(np.concatenate([ends.ravel(), spans.ravel(), np.arange(count + 1) * width]))
    keys = keys[is_first(keys)]
    ranges[1:3], ranges[3] = keys.searchsorted(ends), is_first(ranges[3])
    runs = keys.searchsorted(spans)
    blocks = [trees[ranges[0, firsts]], *runs, firsts, np.append(firsts[1:], len(tested))]

    run_trees, run_starts = np.divmod(keys[:-1], width)
    lasting = run_trees * len(statement.features) + box.options[run_starts]
    in_block = np.bincount(runs[0], minlength=len(keys)) - np.bincount(runs[1], minlength=len(keys))
    multipliers = np.empty((2, len(lasting)))
    multipliers[0] = parent.multipliers[parent.keys.searchsorted(lasting, "right") - 1]
    multipliers[0] *= in_block.cumsum()[:-1]
    factors = np.zeros((len(parent.factors), 4))
    factors[:, 0], factors[:, 1] = (
        parent.factors,
        tuning.STRIDE if refutation.depth else tuning.FIRST_STRIDE,
    )
    own = Relaxation(
        margins=refutation.margins[box.leaves].astype(np.float64),
        tree_starts=trees.searchsorted(np.arange(count + 1)),
        goals=refutation.goals,
        needs=np.array(box.needs, np.float64),
        costs=np.ascontiguousarray(statement.costs[:, box.options] >> COARSE, np.float64),
        distances=distances[box.options],
        option_starts=option_starts,
        block_starts=tested[firsts].searchsorted(every),
        blocks=np.stack(blocks, axis=1),
        ranges=np.ascontiguousarray(ranges.T),
        run_starts=run_starts,
        run_stops=run_starts + (keys[1:] - keys[:-1]),
        multipliers=multipliers,
        factors=factors,
        point=np.empty(len(every) - 1, np.int64),
        tops=np.empty(len(every) - 1),
        payments=np.empty(len(tested)),
        margins_reached=np.empty((2, count)),
        leaves=np.zeros((4, len(trees))),
        options=np.empty((3, width + 1)),
    )
    return own, keys, lasting
