"""Limits between features, written as trees so that the search treats them as it does a model.

Each forest here gives the label 0 exactly where its limit holds. A limit that does arithmetic sees
a number only as one of some `Pieces`, and holds on a piece if it could anywhere in it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.features.derived import Derived
from whycert.features.domain import Categorical, Domain
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import MISSING_CELL, Floats, Mask
from whycert.trees.model.assembly import NO_CHILD, CellSets, Tree, assemble, join, scoring_one
from whycert.trees.model.forest import Arithmetic, Forest
from whycert.trees.queries.properties import Property
from whycert.trees.results.constraints import LINEAR_TOLERANCE, Constraint

Indices = NDArray[np.intp]


class Pieces(NamedTuple):
    """Disjoint ranges of a number, in rising order. The row's value is alone in piece `own`."""

    lows: Floats
    highs: Floats
    own: int

    @property
    def cuts(self) -> Floats:
        """Thresholds between the pieces, each just before the farther piece from the row's."""
        above = np.nextafter(self.lows[self.own + 1 :], -np.inf)
        return np.concatenate([self.highs[: self.own], above])


class KeepsLimit(Property):
    """A limit between features holds. Its forest is its definition, and copies no model."""

    def _test_model(self, rows: Floats) -> Mask:
        return np.asarray(decide(self.forest, locate(self.forest.grid, rows)) == self.label)


class _Builder:
    """Grows trees from their leaves up. A subtree is the index of its top node."""

    def __init__(self, domain: Domain) -> None:
        self._domain, self._trees = domain, list[Tree]()
        self._nodes: list[Sequence[NDArray[np.generic]]] = []
        self._count = 0
        self._sets: dict[int, list[Mask]] = {
            at: [] for at, f in enumerate(domain.features) if isinstance(f, Categorical)
        }

    def leaves(self, scores: Floats | float) -> Indices:
        return self._add(NO_CHILD, NO_CHILD, 0, 0.0, False, scores)

    def splits(
        self, at: object, cuts: object, left: Indices, right: Indices, missing_left: object = False
    ) -> Indices:
        return self._add(left, right, at, cuts, missing_left, 0.0)

    def in_range(
        self, at: int, above: object, up_to: object, inside: Indices, score: float, missing: Any
    ) -> Indices:
        """Subtrees that go on `inside` above one cut and up to another, and else give a score."""
        below, beyond = (self.leaves(np.full(len(inside), score)) for _ in range(2))
        upper = self.splits(at, up_to, inside, beyond, True)
        return self.splits(at, above, below, upper, np.logical_not(missing))

    def in_set(
        self, at: int, codes: Sequence[int], inside: Indices, score: float, missing: bool
    ) -> Indices:
        """A subtree that goes on `inside` for some categories, or else scores."""
        self._sets[at].append(np.isin(np.arange(self._cells(at)), codes))
        return self.splits(at, len(self._sets[at]) - 1, inside, self.leaves(score), missing)

    def finish_tree(self) -> None:
        """End a tree, whose root is the node that was added last."""
        left, right, *rest, scores = (
            np.concatenate(own)[::-1] for own in zip(*self._nodes, strict=True)
        )
        children = (np.where(c == NO_CHILD, c, self._count - 1 - c) for c in (left, right))
        self._trees.append(Tree(*children, *rest, scoring_one(scores, 0, 2)))  # type: ignore[call-arg]
        self._nodes, self._count = [], 0

    def forest(self, base: float) -> Forest:
        """The forest whose first label wins where the base and the scores sum to at least 0."""
        sets = {
            at: CellSets(np.empty(0), np.array(own, bool).reshape(-1, self._cells(at)))
            for at, own in self._sets.items()
        }
        joined = join(self._trees, len(self._domain.features), 2)
        return assemble(joined, self._domain, Arithmetic((base, 0.0)), sets)

    def _cells(self, at: int) -> int:
        return len(getattr(self._domain.features[at], "categories", ())) + 1

    def _add(self, *fields: object) -> Indices:
        self._nodes.append(arrays := np.broadcast_arrays(*map(np.atleast_1d, fields)))  # type: ignore[arg-type]
        self._count += len(arrays[0])
        return np.arange(self._count - len(arrays[0]), self._count)


def implication_forest(domain: Domain, limit: Constraint) -> Forest:
    """A missing value meets no condition of the premise, and breaks none of the conclusion."""
    builder = _Builder(domain)
    top = builder.leaves(0.0)
    for name, (side, _, *values) in zip(limit.features[::-1], limit.values[::-1], strict=True):
        feature, is_due = domain.features[at := domain.names.index(name)], side == "then"
        if isinstance(feature, Categorical):
            codes = [feature.codes[label] for label in values]
            top = builder.in_set(at, codes, top, -float(is_due), is_due)
        else:
            above = np.nextafter(values[0], -np.inf)
            top = builder.in_range(at, above, values[1], top, -float(is_due), is_due)
    builder.finish_tree()
    return builder.forest(0.0)


def count_forest(domain: Domain, row: Floats, features: Sequence[int], most: int) -> Forest:
    """At most so many of some features differ from a row's."""
    builder = _Builder(domain)
    for at in features:
        same, is_missing = builder.leaves(0.0), bool(np.isnan(row[at]))
        if isinstance(domain.features[at], Categorical):
            builder.in_set(at, [] if is_missing else [int(row[at])], same, -1.0, is_missing)
        else:
            own = -np.inf if is_missing else row[at]
            builder.in_range(at, np.nextafter(own, -np.inf), own, same, -1.0, is_missing)
        builder.finish_tree()
    return builder.forest(float(most))


def linear_slack(factors: Floats | float, values: Floats) -> Floats:
    """What each term leaves of a linear limit's bound. The limit holds if they leave 0 in all."""
    with np.errstate(over="ignore"):
        terms = factors * values
        return np.asarray(-terms * (1 - LINEAR_TOLERANCE * np.sign(terms)))


def linear_forest(
    domain: Domain, factors: Mapping[int, float], bound: float, pieces: Mapping[int, Pieces]
) -> Forest:
    """One tree for each term, which is a step function of its feature."""
    builder = _Builder(domain)
    slacks = {
        at: linear_slack(factor, pieces[at].lows if factor > 0 else pieces[at].highs)
        for at, factor in factors.items()
    }
    # A term that leaves this much settles the limit, whatever the others take.
    plenty = 2 * (abs(bound) + sum(max(-own.min(), 0.0) for own in slacks.values())) + 1e-300
    scale = 2.0 ** -np.frexp(min(plenty, 1e300))[1]
    for at, own in slacks.items():
        tops, cuts = builder.leaves(scale * own.clip(-1e300, min(plenty, 1e300))), pieces[at].cuts
        while (pairs := len(tops) // 2 * 2) > 0:
            joined = builder.splits(at, cuts[:pairs:2], tops[:pairs:2], tops[1:pairs:2])
            tops, cuts = np.append(joined, tops[pairs:]), cuts[1::2]
        builder.finish_tree()
    return builder.forest(scale * bound)


def derived_forest(
    domain: Domain, column: Derived, cuts: Floats, own: float, pieces: Mapping[int, Pieces]
) -> Forest:
    """A derived column lies in a cell, among some cuts, that its sources' pieces can give it.

    The tree bisects the pieces until they give just one cell, and then tests the column.
    """
    builder, sources, levels = _Builder(domain), np.array(column.formula.columns), []
    own_cell = MISSING_CELL if np.isnan(own) else cuts.searchsorted(own)
    firsts = np.zeros((1, len(sources)), np.intp)  # by node of a level, and source: its pieces
    lasts = np.array([[len(pieces[at].lows) - 1 for at in sources]])
    while len(firsts):
        least, most = _cells_given(column, cuts, own_cell, pieces, firsts, lasts)
        is_split = (least < most) & (firsts < lasts).any(axis=1)
        firsts, lasts = firsts[is_split], lasts[is_split]
        widest = np.arange(len(firsts)), (lasts - firsts).argmax(axis=1)
        middles = (firsts[widest] + lasts[widest]) // 2
        levels.append((is_split, least[~is_split], most[~is_split], sources[widest[1]], middles))
        left_lasts, right_firsts = lasts.copy(), firsts.copy()
        left_lasts[widest], right_firsts[widest] = middles, middles + 1
        firsts, lasts = np.vstack([firsts, right_firsts]), np.vstack([left_lasts, lasts])

    edges, below = np.concatenate([[-np.inf, -np.inf], cuts, [np.inf]]), np.empty(0, np.intp)
    for is_split, least, most, features, middles in reversed(levels):
        tops, thresholds = np.empty(len(is_split), np.intp), np.empty(len(middles))
        for at in sources:
            thresholds[features == at] = pieces[at].cuts[middles[features == at]]
        tops[is_split] = builder.splits(features, thresholds, *np.split(below, 2))
        fits, missing = builder.leaves(np.zeros(len(least))), least == MISSING_CELL
        tops[~is_split] = builder.in_range(
            column.at, edges[least + 1], edges[most + 2], fits, -1.0, missing
        )
        below = tops
    builder.finish_tree()
    return builder.forest(0.0)


def _cells_given(
    column: Derived,
    cuts: Floats,
    own_cell: int | np.intp,
    pieces: Mapping[int, Pieces],
    firsts: Indices,
    lasts: Indices,
) -> tuple[Indices, Indices]:
    """For each box of pieces, the column's least and greatest cell; reversed if it has none."""
    sources = column.formula.columns
    lows = {at: pieces[at].lows[firsts[:, place]] for place, at in enumerate(sources)}
    highs = {at: pieces[at].highs[lasts[:, place]] for place, at in enumerate(sources)}
    low, high = map(column.rounded, column.formula.over(lows, highs))
    is_point = np.all([lows[at] == highs[at] for at in sources], axis=0)
    exact = column.values(lows)
    low, high = np.where(is_point, exact, low), np.where(is_point, exact, high)
    is_sure = (
        (column.feature.low <= low) & (high <= column.feature.high) & (not column.feature.whole)
    )
    least = np.where(np.isnan(low), 0, cuts.searchsorted(low))
    most = np.where(is_point & np.isnan(high), MISSING_CELL, cuts.searchsorted(high))
    # A box in which the column may have no value must be bisected further, if it can be.
    least = np.where(is_sure | is_point | (firsts == lasts).all(axis=1), least, MISSING_CELL)

    # With its sources unchanged the column keeps its value, which may have been rounded.
    owns = np.array([pieces[at].own for at in sources])
    has_own = ((firsts <= owns) & (owns <= lasts)).all(axis=1)
    least = np.where(has_own, np.where(is_point, own_cell, np.minimum(least, own_cell)), least)
    most = np.where(has_own, np.where(is_point, own_cell, np.maximum(most, own_cell)), most)
    return least, most
