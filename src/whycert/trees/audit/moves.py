"""What the limits on single features let a row's values become, for all the features at once."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from whycert.features.domain import Categorical, Numeric
from whycert.trees.audit.errors import UnsettledError, require
from whycert.trees.audit.regions import Options
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats, Longs, Mask
from whycert.trees.model.forest import round_down
from whycert.trees.model.precision import PRECISIONS, decimal, in_precision
from whycert.trees.results.constraints import RANGES
from whycert.trees.results.metric import Metric, differs

BOUNDING = (*RANGES, "up_to", "usual_rise", "trend")  # the kinds that give a number a range
_STEP_SLACK = 1e-6  # of a step, beyond the rounding of the values themselves


class Ball(NamedTuple):
    """The rows that are nearer to one than a positive bound."""

    row: Floats
    metric: Metric
    bound: float

    def sizes(self, owners: Longs, lows: Floats, highs: Floats) -> Floats:
        """The least size of a change to each range of values, of the feature that owns it."""
        scales, weights, _ = self.metric.cost_terms
        own, scales, weights = self.row[owners], scales[owners], weights[owners]
        values = np.where(np.isnan(own), lows, np.clip(own, lows, highs))
        with np.errstate(over="ignore", invalid="ignore"):
            moved = np.abs(values - own) / scales * weights
        sizes = np.where(np.isnan(moved), differs(own, values) * weights, moved)
        return np.asarray(np.minimum(sizes, np.finfo(float).max / 2))

    def may_meet(self, places: list[int], lows: Floats, highs: Floats) -> Mask:
        """For some boxes, given by feature and box, False only if one lies outside it."""
        sizes = self.sizes(np.array(places)[:, None], lows, highs)
        total: Any = {"l2": np.hypot, "linf": np.maximum}.get(self.metric.norm, np.add)
        with np.errstate(over="ignore"):
            return np.asarray(total.reduce(sizes) * 0.999 <= self.bound)

    def ends(self, at: int) -> Floats:
        """About where a number leaves it, if it alone changes."""
        scales, weights, _ = self.metric.cost_terms
        with np.errstate(all="ignore"):
            return np.asarray(
                self.row[at] + self.bound * scales[at] / weights[at] * np.array([-1, 1])
            )


class Moves:
    """A row, and by feature and kind the values of its limits. With `erases`, it may lose values.

    Usually a cell needs only its nearest allowed value, and the row's own stands for its cell. The
    `linked` features need every value, and the `terms` also need each option's last allowed one.
    """

    def __init__(self, verifier: Verifier, row: Floats, erases: bool) -> None:
        self._verifier, self._row, self._erases = verifier, row, erases
        self._features = verifier.domain.features
        self.limits: list[dict[str, tuple[Any, ...]]] = [{} for _ in row]
        self.linked, self.terms = np.zeros((2, len(row)), bool)
        self._bits = np.array([getattr(feature, "bits", 64) for feature in self._features])

    def options(self, places: Sequence[int], cuts: Sequence[Floats], ball: Ball) -> list[Options]:
        """The options of some features within a ball, in ascending order. `cuts` are by feature."""
        singles, numbers = [(at, self._row.item(at)) for at in places], []
        for at, own in singles[:]:
            feature, limits = self._features[at], self.limits[at]
            stays = math.isnan(own) and (self.linked[at] or "stays_missing" in limits)
            if stays or "immutable" in limits:
                continue
            if self._erases and feature.missing and not math.isnan(own):
                singles.append((at, math.nan))
            if isinstance(feature, Categorical):
                singles += [(at, code) for code in self._codes(at, feature) if code != own]
            else:
                numbers.append(at)
        found = [np.array(singles).T[[0, 1, 1, 1]]]
        found += self._sides(numbers, cuts, ball) if numbers else []
        joined = np.hstack(found)
        joined = joined[:, ball.sizes(joined[0].astype(np.int64), *joined[1:3]) < ball.bound]
        order = np.lexsort((joined[3], ~np.isnan(joined[3]), joined[0]))
        owners, lows, highs, values = joined[:, order]
        spans = map(
            slice, *(owners.searchsorted(places, side).tolist() for side in ("left", "right"))
        )
        return [Options(lows[own], highs[own], values[own]) for own in spans]

    def allows(self, at: int, new: float, kind: str, values: tuple[Any, ...]) -> bool:
        """Whether one limit lets a feature change to a value."""
        old, bits = self._row.item(at), self._bits.item(at)
        if kind == "trend" and values[0] == "among":
            kind, values = "allowed", values[1:]
        if kind in BOUNDING:
            low, high = self._range(at, kind, values)
            return low <= new <= high
        match kind:
            case "increase_only" | "decrease_only":
                return not (new < old if kind == "increase_only" else new > old)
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

    def rounded(self, at: int, value: float) -> float:
        """A value as its column holds it."""
        held = float(in_precision(np.array(value), self._bits.item(at)))
        return float(round(held)) if getattr(self._features[at], "whole", False) else held

    def _codes(self, at: int, feature: Categorical) -> list[int]:
        lists = [self.limits[at].get("allowed", feature.categories)]
        lists += [trend[1:]] if (trend := self.limits[at].get("trend", ("",)))[0] == "among" else []
        # A label of another type, as "1" is for 1, would print as a category and allow none.
        is_known = all(label in feature.codes for own in lists for label in own)
        require(is_known, f"a limit lists what is no category of {feature.name!r}.")
        pairs = enumerate(feature.categories)
        return [code for code, label in pairs if all(label in own for own in lists)]

    def _sides(self, numbers: list[int], cuts: Sequence[Floats], ball: Ball) -> list[Floats]:
        """The rows (feature, low, high, value) of some numbers' options below, and above."""
        counts = np.array([len(cuts[at]) for at in numbers])
        edges, stops = np.concatenate([cuts[at] for at in numbers]), counts.cumsum()
        lows = np.insert(np.nextafter(edges, np.inf), stops - counts, -np.inf)
        highs, owners = np.insert(edges, stops, np.inf), np.repeat(numbers, counts + 1)
        is_own = (lows <= self._row[owners]) & (self._row[owners] <= highs)
        wanted = (self.linked | self.terms)[owners] | ~is_own
        spans = np.array([self._spans(at) for at in numbers]).repeat(counts + 1, axis=0).T
        found = []
        for sign, least, most in ((-1, *spans[:2]), (1, *spans[2:])):
            first, last = np.maximum(lows, least), np.minimum(highs, most)
            kept = wanted & (first <= last) & (ball.sizes(owners, first, last) < ball.bound)
            own, (near, far) = owners[kept], np.stack([first[kept], last[kept]])[::sign]
            near = self._entered(own, near, sign)
            both = self.terms[own]  # A sum or a formula may gain from the far end too.
            far[both] = self._entered(own[both], far[both], -sign)
            ends = (near, far)[::sign]
            found.append(np.stack([own, *ends, near])[:, ends[0] <= ends[1]])
        return found

    def _spans(self, at: int) -> tuple[float, float, float, float]:
        """The range to which a number may fall, and that to which it may rise or be filled in."""
        feature: Any = self._features[at]
        own, limits, low, high = self._row.item(at), self.limits[at], feature.low, feature.high
        for kind, values in limits.items():
            if kind in BOUNDING:
                least, most = self._range(at, kind, values)
                low, high = max(low, least), min(high, most)
        if math.isnan(own):
            return math.inf, -math.inf, low, high
        below = -math.inf if "increase_only" in limits else math.nextafter(own, -math.inf)
        above = math.inf if "decrease_only" in limits else math.nextafter(own, math.inf)
        return low, min(high, below), max(low, above), high

    def _entered(self, owners: Longs, edges: Floats, sign: int) -> Floats:
        """The first allowed value from each edge on, going up or down; or else an infinity."""
        first = sign * edges  # Going down is going up among the negated numbers.
        for bits in np.unique(self._bits[owners]).tolist():
            own: Mask | slice = self._bits[owners] == bits
            first[own] = -round_down(-first[own], PRECISIONS[bits])
        is_whole = np.zeros(len(self._row), bool)
        for at in np.unique(owners).tolist():
            feature, limits = self._features[at], self.limits[at]
            is_whole[at] = "whole" in limits or (isinstance(feature, Numeric) and feature.whole)
            if "allowed" in limits or "step" in limits:
                own = slice(*owners.searchsorted([at, at + 1]))
                first[own] = self._listed(at, first[own], sign, is_whole[at])
        return np.asarray(sign * np.where(is_whole[owners], np.ceil(first), first) + 0.0)

    def _listed(self, at: int, first: Floats, sign: int, is_whole: bool) -> Floats:
        """The least listed value or step from each on, among a number's values times a sign."""
        limits, bits = self.limits[at], self._bits.item(at)
        if "allowed" in limits:
            listed = sign * in_precision(np.array(limits["allowed"], float), bits)
            listed = np.sort(
                np.append(listed[(listed == np.floor(listed)) | (not is_whole)], np.inf)
            )
            return np.asarray(listed[listed.searchsorted(first)])
        if (start := self._start(at)) is None:
            return first
        self._verifier.prover.budget.charge(2000 * len(first))
        origin = sign * Fraction(decimal(start, bits))
        step = Fraction(decimal(limits["step"][0], 64))
        if is_whole and step.denominator == 1 != origin.denominator:
            return np.full_like(first, np.inf)
        return np.array([_next_step(edge, origin, step, bits) for edge in first.tolist()])

    def _range(self, at: int, kind: str, values: tuple[Any, ...]) -> tuple[float, float]:
        """The values to which one limit lets a number change."""
        if kind in RANGES:
            return values[0], values[1]
        own, bits = self._row.item(at), self._bits.item(at)
        if math.isnan(own):
            return -math.inf, math.inf
        if kind == "trend" and values[0] == "down_to":
            return values[1], own
        if kind == "trend":
            bests = {"up": math.inf, "down": -math.inf, "none": own, "towards": values[-1]}
            best = bests[values[0]]
            return -math.inf if best < own else own, math.inf if best > own else own
        start, most = Fraction(decimal(own, bits)), Fraction(decimal(values[0], 64))
        most *= abs(start) / 100 if values[1:] == ("%",) else 1
        most = max(most, abs(start)) if kind == "usual_rise" else most
        low, high = in_precision(np.array([float(start - most), float(start + most)]), bits)
        return float(low) if kind == "up_to" else -math.inf, float(high)

    def _start(self, at: int) -> float | None:
        """Where steps start: at the row's value, or else at the data's median if that is known."""
        if not math.isnan(own := self._row.item(at)):
            return own
        if (data := self._verifier.model.data) is None:
            return None
        known = np.sort(data[~np.isnan(data[:, at]), at])
        return float(known[(len(known) - 1) // 2]) if len(known) else 0.0


def _next_step(edge: float, origin: Fraction, step: Fraction, bits: int) -> float:
    """The least float, from one of so many bits on, that a whole number of steps rounds to."""
    if math.isinf(edge):
        return edge
    after = origin + math.ceil((Fraction(edge) - origin) / step) * step
    before, after_rounded = in_precision(
        np.array([float(after - step), float(after)]), bits
    ).tolist()
    return float(edge if before >= edge else after_rounded)
