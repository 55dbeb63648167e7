"""The rows that some constraints let a row become, worked out apart from the search's candidates.

Invariant: each allowed row has a row among the options that lies in the same cells, keeps every
limit between features, and is no farther in any. So what holds for those holds for all of them.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice, product
from typing import Any

import numpy as np

from whycert.features.derived import read_derived, recomputed
from whycert.features.domain import Numeric
from whycert.trees.audit.demands import DEMANDS, Demand, Demands, shared_cuts
from whycert.trees.audit.derived import Follows
from whycert.trees.audit.errors import UnsettledError, require
from whycert.trees.audit.moves import BOUNDING, Ball, Moves
from whycert.trees.audit.proofs import RowLimits
from whycert.trees.audit.regions import Options, Region
from whycert.trees.audit.relations import Implication, Linear, Relation
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.metric import differs

_SINGLE = {
    *("immutable", "stays_missing", "increase_only", "decrease_only"),
    *("whole", "step", "allowed", *BOUNDING),
}
_KNOWN = {*_SINGLE, "order", "max_changes", "linear", "implies", "derived", *DEMANDS}
_NOT_ON_DERIVED = {*_SINGLE, "order", "linear"}
_MOST_VALUES = dict.fromkeys(("step", "max_changes", "probability", "up_to", "usual_rise"), 1)
_MOST_VALUES |= {"trend": 2, "margin": 3}
_MOST_TRIED = 81  # rows around one
_FEATURE_WORK = 1_000  # visits to nodes that take as long as setting up a feature


class Reach:
    """A row under some constraints. With `erases`, its values may also go missing."""

    def __init__(
        self, verifier: Verifier, row: Floats, constraints: Iterable[Constraint], erases: bool
    ) -> None:
        self._verifier, self.row, self._moves = verifier, row, Moves(verifier, row, erases)
        self.constraints, self.demands = (own := tuple(constraints)), Demands(verifier, own)
        self._places = {name: at for at, name in enumerate(verifier.domain.names)}
        self.orders: list[tuple[int, int]] = []
        self.relations: list[Relation] = []
        self._finer: dict[int, Floats] = {}  # by feature: the cuts that `refine` added
        self._made: dict[Hashable, tuple[list[Options], RowLimits]] = {}
        for limit in self.constraints:
            places = [self._places[name] for name in limit.features]
            if limit.kind not in _KNOWN:
                raise UnsettledError(f"the checker is not given limits such as: {limit}.")
            if not _is_read_whole(limit):
                require(False, f"a limit of the kind {limit.kind!r} has parts to spare.")
            if limit.kind in _SINGLE:  # Of two of a kind, one is left out. That only adds rows.
                self._moves.limits[places[0]][limit.kind] = limit.values
            elif limit.kind == "order":
                self.orders.append((places[0], places[1]))
                self._moves.linked[places] = True
            elif limit.kind == "implies":
                self.relations.append(Implication(limit, verifier))
            elif limit.kind == "linear" and not np.isnan(row[places]).any():
                self.relations.append(Linear(limit, verifier))
                self._moves.terms[places] = True
        self._add_derived([limit for limit in self.constraints if limit.kind == "derived"])

    def completed(self, row: Floats) -> Floats:
        """A changed row whose derived columns follow their sources."""
        return recomputed(self.derived, self.row, row)

    def broken(self, row: Floats, kinds: Iterable[str] = _KNOWN) -> Constraint | None:
        """A limit on values that a changed row breaks, if any."""
        changed, kinds = differs(self.row, row), set(kinds)
        for limit in (c for c in self.constraints if c.kind in kinds):
            if limit.kind in _SINGLE and changed[at := self._places[limit.features[0]]]:
                if not self._moves.allows(at, row.item(at), limit.kind, limit.values):
                    return limit
            elif limit.kind == "order":
                lesser, greater = (row[self._places[name]] for name in limit.features)
                if lesser > greater:
                    return limit
            elif limit.kind == "max_changes" and changed[self._counted].sum() > limit.values[0]:
                return limit
        broken = (r.limit for r in self.relations if r.limit.kind in kinds and not r.holds(row))
        return next(broken, None)

    def within(self, ball: Ball, demands: Sequence[Demand]) -> tuple[list[Options], RowLimits]:
        """The options and limits of the allowed rows in a ball, in the cells of some forests."""
        if (key := (ball.bound, *(each.forest.grid for each in demands))) not in self._made:
            self._made[key] = self._within(ball, shared_cuts(demands))
        return self._made[key]

    def is_loose(self, row: Floats, region: Region) -> bool:
        """Whether a row of `within` breaks a limit that narrower options could show it to break."""
        return any(relation.is_loose(row, region) for relation in self.relations)

    def around(self, row: Floats, region: Region) -> Iterator[Floats]:
        """A row of `within`, and some with other values of its options. All are completed."""
        yield self.completed(row)
        terms = np.flatnonzero(self._moves.terms & self._counted).tolist()
        own = [region[at][[region[at].place(row[at])]] for at in terms]
        axes = [np.union1d(each.lows, [each.highs, each.lows / 2 + each.highs / 2]) for each in own]
        for values in islice(product(*axes), _MOST_TRIED * self.is_loose(row, region)):
            row = row.copy()
            row[terms] = [self._moves.rounded(*pair) for pair in zip(terms, values, strict=True)]
            yield self.completed(row)

    def refine(self, row: Floats, region: Region) -> None:
        """Make the options around such a row narrower, from the next call of `within` on."""
        self._made.clear()
        for relation in self.relations:
            if relation.is_loose(row, region):
                for at, cuts in relation.refined(row, region).items():
                    self._finer[at] = np.union1d(self._finer.get(at, ()), cuts)

    def _within(self, ball: Ball, cuts: list[Floats]) -> tuple[list[Options], RowLimits]:
        prover = self._verifier.prover
        region = self._moves.options(range(len(cuts)), cuts, ball)
        prover.budget.charge(_FEATURE_WORK * len(cuts))

        def divide(at: int, *more: Floats) -> None:
            added = np.concatenate(more)
            cuts[at] = np.union1d(cuts[at], added[np.isfinite(added)])
            (region[at],) = self._moves.options([at], cuts, ball)
            prover.budget.charge(100 * (_FEATURE_WORK + len(cuts[at])))
            prover.require_budget()

        for at in np.flatnonzero(self._moves.terms & self._counted).tolist():
            divide(at, ball.ends(at), self._finer.get(at, np.empty(0)))
        for relation in self.relations:
            for at in relation.places:
                if isinstance(self._verifier.domain.features[at], Numeric):
                    divide(at, relation.cuts(at, region[at]))
        for _ in self.orders:  # One feature can push another to any of its own values.
            for lesser, greater in self.orders:
                below, above = np.nextafter(region[lesser].values, -np.inf), region[greater].values
                divide(greater, below)
                divide(lesser, above)
        return region, self._limits(region, ball)

    def _limits(self, region: Region, ball: Ball) -> RowLimits:
        options, (_, metric, bound) = Options.joined(region), ball
        owners = np.arange(len(region)).repeat(list(map(len, region)))
        sizes, shares = ball.sizes(owners, options.lows, options.highs), []
        if metric.norm != "linf" and bound < math.inf and sizes.any():
            if metric.norm != "l2" and not (sizes % 1).any():
                bound = math.ceil(bound) - 1  # A whole distance under the bound is at most this.
            shares.append((sizes / bound) ** (2 if metric.norm == "l2" else 1))
        changed = differs(self.row[owners], options.values) & self._counted[owners]
        counts: list[Any] = [c.values[0] for c in self.constraints if c.kind == "max_changes"]
        shares += [changed / max(most, 0.5) for most in counts]
        shares += [line for relation in self.relations for line in relation.shares(region)]
        tables = [r.table(region, ball) for r in self.relations if isinstance(r, Follows)]
        return RowLimits(sizes + np.finfo(float).tiny * changed, shares, self.orders, tables)

    def _add_derived(self, limits: list[Constraint]) -> None:
        domain, by_name = self._verifier.domain, {limit.features[0]: limit for limit in limits}
        require(len(by_name) == len(limits), "a column has two formulas.")
        texts = {name: limit.values[0] for name, limit in by_name.items()}
        self.derived = read_derived(texts or None, domain)
        limited = {n for c in self.constraints if c.kind in _NOT_ON_DERIVED for n in c.features}
        require(limited.isdisjoint(by_name), "it puts a limit on a derived column.")
        self._counted = np.ones(len(self.row), bool)  # Derived columns are no changes.
        for column in self.derived:
            limit, sources = by_name[domain.names[column.at]], column.formula.columns
            named = tuple(domain.names[at] for at in sources)
            require(limit.features[1:] == named, f"{limit.features[0]!r} has other sources.")
            self.relations.append(Follows(limit, self._verifier, column, self.row))
            self._counted[column.at] = False
            if np.isnan(self.row[sources]).any():
                self._moves.limits[column.at]["immutable"] = ()
            else:
                self._moves.terms[[column.at, *sources]] = True


def _is_read_whole(limit: Constraint) -> bool:
    """Whether a limit has no further feature or value, which would be printed and not checked."""
    if limit.kind in ("linear", "implies"):
        return True
    if limit.kind == "derived":
        return len(limit.values) == 1
    most = _MOST_VALUES.get(limit.kind, math.inf)
    most += limit.kind == "up_to" and limit.values[1:] == ("%",)
    features = 1 if limit.kind in _SINGLE else 2 * (limit.kind == "order")
    is_list = limit.kind == "trend" and limit.values[:1] == ("among",)
    return len(limit.features) == features and (is_list or len(limit.values) <= most)
