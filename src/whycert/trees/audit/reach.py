"""The rows that some constraints let a row become, worked out apart from the search's candidates.

Invariant: each allowed row has a row among the options that lies in the same cells, keeps every
limit between features, and is no farther in any. So what holds for those holds for all of them.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from whycert.features.domain import Numeric
from whycert.trees.audit.errors import UnsettledError, require
from whycert.trees.audit.proofs import RowLimits
from whycert.trees.audit.regions import Options
from whycert.trees.audit.relations import RELATIONS, Linear, Relation
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats
from whycert.trees.model.forest import round_down
from whycert.trees.model.precision import PRECISIONS, decimal, in_precision
from whycert.trees.results.constraints import RANGES, Constraint
from whycert.trees.results.metric import Metric, differs

_STEP_SLACK = 1e-6  # of a step, beyond the rounding of the values themselves
_KNOWN = {
    *("immutable", "stays_missing", "increase_only", "decrease_only", "bounds", "data_range"),
    *("whole", "step", "allowed", "order", "max_changes", "probability"),
    *("usual_range", "up_to", "trend", "margin", "linear", "implies", "also", "plausible"),
}
_OTHER_MODELS = (
    "also",
    "plausible",
)  # These are not stored, so no row is known to keep such a limit.


class Reach:
    """A row under some constraints. With `erases`, its values may also go missing."""

    def __init__(
        self, verifier: Verifier, row: Floats, constraints: Iterable[Constraint], erases: bool
    ) -> None:
        self._verifier, self._row, self._erases = verifier, row, erases
        self.constraints, self._features = tuple(constraints), verifier.domain.features
        self._places = {name: at for at, name in enumerate(verifier.domain.names)}
        self._own: list[dict[str, tuple[Any, ...]]] = [{} for _ in row]
        self.orders: list[tuple[int, int]] = []
        self.relations: list[Relation] = []
        for limit in self.constraints:
            places = [self._places[name] for name in limit.features]
            if limit.kind not in _KNOWN:
                raise UnsettledError(f"the checker is not given limits such as: {limit}.")
            require(
                _is_read_whole(limit), f"a limit of the kind {limit.kind!r} has parts to spare."
            )
            if limit.kind == "order":
                self.orders.append((places[0], places[1]))
            elif limit.kind in RELATIONS:
                if limit.kind != "linear" or not np.isnan(row[places]).any():
                    self.relations.append(RELATIONS[limit.kind](limit, verifier))
            elif places:  # Of two of a kind, one is left out here. That only adds rows.
                self._own[places[0]][limit.kind] = limit.values

    def values_of(self, kind: str) -> list[Any]:
        """The value of each limit of a kind that binds no one feature."""
        return [limit.values[0] for limit in self.constraints if limit.kind == kind]

    def margins_of(self, label: Any) -> list[float]:
        """The margins by which a row must have a label."""
        own = (limit.values for limit in self.constraints if limit.kind == "margin")
        return [margin for named, margin in own if named == label]

    def broken(self, row: Floats, kinds: Iterable[str] = _KNOWN) -> Constraint | None:
        """A limit on values that a changed row breaks, if any."""
        changed, kinds = differs(self._row, row), set(kinds) - {"probability", "margin"}
        for limit in (
            c for c in self.constraints if c.kind in kinds - {*RELATIONS, *_OTHER_MODELS}
        ):
            places = [self._places[name] for name in limit.features]
            if limit.kind == "max_changes":
                obeys = changed.sum() <= limit.values[0]
            elif limit.kind == "order":
                obeys = not row[places[0]] > row[places[1]]
            else:
                at = places[0]
                obeys = not changed[at] or self._may_change(at, float(row[at]), limit)
            if not obeys:
                return limit
        for relation in self.relations:
            if relation.limit.kind in kinds and not relation.holds(row):
                return relation.limit
        for limit in (c for c in self.constraints if c.kind in kinds & {*_OTHER_MODELS}):
            raise UnsettledError(f"the checker is not given limits such as: {limit}.")
        return None

    def nearer_than(self, bound: float, metric: Metric) -> tuple[list[Options], RowLimits]:
        """The options and limits of the allowed rows that are nearer than a positive bound."""
        cuts = list(self._verifier.forest.grid.cuts)
        region = [self._options(at, own, bound, metric) for at, own in enumerate(cuts)]
        for relation in self.relations:
            for at in (at for at in relation.places if isinstance(self._features[at], Numeric)):
                more = relation.cuts(at, region[at])
                cuts[at] = np.union1d(cuts[at], more[np.isfinite(more)])
                region[at] = self._options(at, cuts[at], bound, metric)
        for _ in self.orders:  # One feature can push another to any of its own values.
            for lesser, greater in self.orders:
                below = np.nextafter(region[lesser].values, -np.inf)
                for at, more in ((greater, below), (lesser, region[greater].values)):
                    cuts[at] = np.union1d(cuts[at], more[np.isfinite(more)])
                    region[at] = self._options(at, cuts[at], bound, metric)
                    self._verifier.prover.budget.charge(1000 * len(cuts[at]))
                self._verifier.prover.require_budget()
        sizes = np.concatenate([self._sizes(at, own, metric) for at, own in enumerate(region)])
        shares = []
        if metric.norm != "linf" and bound < math.inf and sizes.any():
            if metric.norm != "l2" and not (sizes % 1).any():
                bound = math.ceil(bound) - 1  # A whole distance under the bound is at most this.
            shares.append((sizes / bound) ** (2 if metric.norm == "l2" else 1))
        changed = differs(self._row.repeat(list(map(len, region))), Options.joined(region).values)
        shares += [changed / max(most, 0.5) for most in self.values_of("max_changes")]
        shares += [line for relation in self.relations for line in relation.shares(region)]
        return region, RowLimits(sizes + np.finfo(float).tiny * changed, shares, self.orders)

    def _sizes(self, at: int, options: Options, metric: Metric) -> Floats:
        """The least size of a change to each option."""
        own = float(self._row[at])
        values = options.lows if math.isnan(own) else np.clip(own, options.lows, options.highs)
        if metric.norm == "l0":
            return np.asarray(differs(own, values) * metric.weights[at], float)
        return metric.sizes(at, own, values)

    def _options(self, at: int, cuts: Floats, bound: float, metric: Metric) -> Options:
        feature, own, limits = self._features[at], float(self._row[at]), self._own[at]
        stay, is_linked = Options.exactly([own]), any(at in pair for pair in self.orders)
        if "immutable" in limits or (math.isnan(own) and (is_linked or "stays_missing" in limits)):
            return stay
        erased = [math.nan] * (self._erases and feature.missing)
        if not isinstance(feature, Numeric):
            labels = limits.get("allowed", feature.categories)
            codes = [code for code, label in enumerate(feature.categories) if label in labels]
            found = Options.exactly([own, *codes, *erased])
            return found[self._sizes(at, found, metric) < bound]

        is_term = any(isinstance(each, Linear) and at in each.places for each in self.relations)
        ranges = [self._range(at, kind, values) for kind, values in limits.items()]
        low = max((least for least, _ in ranges), default=-math.inf)
        high = min((most for _, most in ranges), default=math.inf)

        def side(first: float, last: float, sign: int) -> Options:
            beyond = cuts[:1] < own if sign < 0 else cuts[-1:] >= own
            if not (
                is_linked or is_term or math.isnan(own) or beyond.any()
            ):  # It has no other cell there.
                return stay[:0]
            found = Options.within(feature, cuts, [(max(low, first), min(high, last))])
            found = self._entered(at, found[self._sizes(at, found, metric) < bound], sign)
            if is_term:  # A sum may gain from the far end too.
                back = self._entered(at, found, -sign)
                found = Options(back.lows, back.highs, back.lows if sign > 0 else back.highs)
            if is_linked or is_term or math.isnan(own):
                return found
            return found[cuts.searchsorted(found.values) != cuts.searchsorted(own)]

        if math.isnan(own):
            parts = [stay, side(low, high, 1)]
        else:
            parts = [Options.exactly(erased)]
            parts += (
                [] if "increase_only" in limits else [side(low, math.nextafter(own, -math.inf), -1)]
            )
            parts += [stay]
            parts += (
                [] if "decrease_only" in limits else [side(math.nextafter(own, math.inf), high, 1)]
            )
        found = Options.joined(parts)
        return found[self._sizes(at, found, metric) < bound]

    def _entered(self, at: int, options: Options, sign: int) -> Options:
        """Each option from its first allowed value on, going up or down. Those with none go."""
        limits, bits = self._own[at], getattr(self._features[at], "bits", 64)
        # Going down is going up among the negated numbers.
        first, last = (options.lows, options.highs) if sign > 0 else (-options.highs, -options.lows)
        first = -round_down(-first, PRECISIONS[bits])
        is_whole = "whole" in limits or getattr(self._features[at], "whole", False)
        if "allowed" in limits:
            listed = np.append(
                sign * in_precision(np.array(limits["allowed"], float), bits), np.inf
            )
            listed = np.sort(listed[(listed == np.floor(listed)) | (not is_whole)])
            first = listed[listed.searchsorted(first)]
        elif "step" in limits and (start := self._start(at)) is not None:
            self._verifier.prover.budget.charge(2000 * len(first))
            origin, step = (
                sign * Fraction(decimal(start, bits)),
                Fraction(decimal(limits["step"][0], 64)),
            )
            first = np.array([_next_step(edge, origin, step, bits) for edge in first.tolist()])
            if is_whole and step.denominator == 1 != origin.denominator:
                first = np.full_like(first, np.inf)
        first = np.ceil(first) if is_whole else first
        near, far = sign * first + 0.0, sign * last
        return Options(*((near, far) if sign > 0 else (far, near)), near)[first <= last]

    def _range(self, at: int, kind: str, values: tuple[Any, ...]) -> tuple[float, float]:
        """The values to which one limit lets a number change."""
        own, bits = float(self._row[at]), getattr(self._features[at], "bits", 64)
        if kind in RANGES:
            return values[0], values[1]
        if kind == "up_to" and not math.isnan(own):
            start, most = Fraction(decimal(own, bits)), Fraction(decimal(values[0], 64))
            most *= abs(start) / 100 if values[1:] == ("%",) else 1
            low, high = in_precision(np.array([float(start - most), float(start + most)]), bits)
            return float(low), float(high)
        if kind == "trend" and not math.isnan(own):
            best = {"up": math.inf, "down": -math.inf, "none": own, "towards": values[-1]}[
                values[0]
            ]
            return -math.inf if best < own else own, math.inf if best > own else own
        return -math.inf, math.inf

    def _start(self, at: int) -> float | None:
        """Where steps start: at the row's value, or else at the data's median if that is known."""
        if not math.isnan(own := float(self._row[at])):
            return own
        if (data := self._verifier.model.data) is None:
            return None
        known = np.sort(data[~np.isnan(data[:, at]), at])
        return float(known[(len(known) - 1) // 2]) if len(known) else 0.0

    def _may_change(self, at: int, new: float, limit: Constraint) -> bool:
        old, values, bits = (
            float(self._row[at]),
            limit.values,
            getattr(self._features[at], "bits", 64),
        )
        match limit.kind:
            case "increase_only" | "decrease_only":
                return not (new < old if limit.kind == "increase_only" else new > old)
            case "bounds" | "data_range" | "usual_range" | "up_to" | "trend":
                low, high = self._range(at, limit.kind, values)
                return low <= new <= high
            case "whole":
                return new.is_integer()
            case "allowed":
                codes = [self._verifier.code(at, value) for value in values]
                return new in (*codes, *in_precision(np.array(codes, float), bits).tolist())
            case "step":
                if (start := self._start(at)) is None:
                    raise UnsettledError("a filled-in value steps from the median of the data.")
                rounding = 2 * float(np.finfo(f"float{bits}").eps) * max(abs(new), abs(start))
                step = float(values[0])
                return abs(math.remainder(new - start, step)) <= rounding + _STEP_SLACK * step
            case "stays_missing":
                return not math.isnan(old)
        return False


def _is_read_whole(limit: Constraint) -> bool:
    """Whether a limit has no further feature or value, which would be printed and not checked."""
    if limit.kind in (*RELATIONS, *_OTHER_MODELS):
        return True
    features = {"order": 2, "max_changes": 0, "probability": 0, "margin": 0}.get(limit.kind, 1)
    values = {"step": 1, "max_changes": 1, "probability": 1, "trend": 2}
    values["up_to"] = 1 + (limit.values[1:] == ("%",))
    most = values.get(limit.kind, math.inf)
    return len(limit.features) == features and len(limit.values) <= most


def _next_step(edge: float, origin: Fraction, step: Fraction, bits: int) -> float:
    """The least float, from one of so many bits on, that a whole number of steps rounds to."""
    if math.isinf(edge):
        return edge
    after = origin + math.ceil((Fraction(edge) - origin) / step) * step
    before, after_rounded = in_precision(
        np.array([float(after - step), float(after)]), bits
    ).tolist()
    return float(edge if before >= edge else after_rounded)
