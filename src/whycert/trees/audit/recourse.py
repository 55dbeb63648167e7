"""Checks a counterfactual, a radius or advice: its rows, ranges, lower bound and obstacles."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from whycert.display import counted
from whycert.features.domain import Numeric
from whycert.trees.audit.errors import RefutedError, require
from whycert.trees.audit.proofs import Beats
from whycert.trees.audit.reach import Reach
from whycert.trees.audit.regions import Options
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats
from whycert.trees.results.advice import Advice, Plan
from whycert.trees.results.constraints import RANGES, Constraint
from whycert.trees.results.counterfactuals import Counterfactual, Radius
from whycert.trees.results.question import RecourseQuestion

_TOLERANCE, _UNDERFLOW = 1e-9, 1e-149  # how much nearer than an optimum a row may be
_ENDLESS = 1e30  # a bound past this counts as none


def check_counterfactual(found: Counterfactual, verifier: Verifier) -> str:
    """Check a counterfactual, and say what that confirms."""
    check = _RecourseCheck(found, verifier)
    check.require_none_nearer(check.bound_of(found))
    if found.distance is None:
        return (
            "no change within the limits gets the label."
            if found.status == "impossible"
            else ("the row gets its label, and no row within the lower bound gets the other.")
        )
    proved = "none is nearer" if found.status == "optimal" else "none is within the lower bound"
    return f"the new row gets its label, within the limits and at that distance, and {proved}."


def check_radius(radius: Radius, verifier: Verifier) -> str:
    """Check a radius, and say what that confirms."""
    found, names = radius.nearest, () if radius.missing else verifier.domain.names
    kept = tuple(Constraint("stays_missing", (name,)) for name in names)
    is_plain = found.target is None and set(found.constraints) <= set(kept)
    require(is_plain, "it was found under limits, or for one label.")
    require(radius.missing or None not in dict(found.new_values).values(), "a value goes missing.")
    check = _RecourseCheck(replace(found, constraints=kept), verifier, erases=radius.missing)
    bound = check.bound_of(found)
    require(radius.radius >= bound or not radius.exact, "it is exact, but a larger radius holds.")
    require(radius.radius <= radius.upper_bound, "it exceeds the distance of its own nearest row.")
    check.require_none_nearer(max(bound, radius.radius))
    return f"every nearer row keeps the label{', and no larger radius holds' * radius.exact}."


def check_advice(advice: Advice, verifier: Verifier) -> str:
    """Check advice, and say what that confirms."""
    check, plans = _RecourseCheck(advice, verifier), advice.plans
    unmet = [each for each in advice.obstacles if not (plans and each.kind == "margin")]
    require(advice.status == "impossible" or not unmet, "it is possible, with obstacles.")
    if advice.status == "impossible":  # Its letter says that no change at all gets the label.
        has_margin = any(each.kind == "margin" for each in advice.constraints)
        require(not has_margin, "it is impossible only with a margin, which advice does without.")
    else:
        require(advice.obstacles_proved, "it is possible, with obstacles.")
    if not plans and advice.status == "optimal":
        check.require_answer({}, advice.prediction, 0.0, "the row")
        return "the row already gets the label."
    has_plans = advice.status in ("optimal", "feasible")
    require(bool(plans) == has_plans, "its status does not fit its plans.")
    if advice.status == "unknown":
        return "the row gets its label, and no other is claimed."
    if not plans:
        check.require_none_nearer(math.inf)
        with verifier.claim("which limits are in the way"):
            check.require_obstacles(advice)
        return "no change within the limits gets the label."
    for number, plan in enumerate(plans, start=1):
        changes, what = {step.feature: step.new for step in plan.steps}, f"plan {number}"
        row = check.require_answer(changes, plan.prediction, plan.distance, what)
        with verifier.claim(f"the ranges of {what}"):
            check.require_ranges(plan, row, what)
    for cheaper, plan in combinations(plans, 2):
        require(cheaper.distance <= plan.distance, "its plans are out of order.")
        require(not cheaper.changes.keys() <= plan.changes.keys(), "a plan repeats a cheaper one.")
    if advice.status == "optimal":
        check.require_none_nearer(_short_of(plans[0].distance))
    cheapest = " No plan is cheaper." * (advice.status == "optimal")
    return f"{counted(len(plans), 'plan')} within the limits, proved over every range.{cheapest}"


def _short_of(distance: float) -> float:
    return distance * (1 - _TOLERANCE) - _UNDERFLOW


class _RecourseCheck:
    def __init__(
        self, question: RecourseQuestion, verifier: Verifier, erases: bool = False
    ) -> None:
        self._question, self._verifier, self._erases = question, verifier, erases
        self._names, self._row = question.domain.names, verifier.row(question)
        self._reach = self._under(question.constraints)
        metric, features = question.metric, question.domain.features
        for feature, scale, weight in zip(features, metric.scales, metric.weights, strict=True):
            fits = (scale is not None) == isinstance(feature, Numeric)
            sizes = (weight, 1 if scale is None else scale)
            require(fits and all(0 < size < math.inf for size in sizes), "its metric is none.")
        require(not self._reach.broken(self._row, ["order"]), "the row itself breaks a limit.")

    def bound_of(self, found: Counterfactual) -> float:
        """Check a counterfactual's row. Return the distance within which it says there is none."""
        require(found.lower_bound >= 0, "its lower bound is no distance.")
        if found.distance is None:
            require(found.new_prediction is None, "it has a new label, and no new row.")
            return math.inf if found.status == "impossible" else found.lower_bound
        changes = dict(found.new_values)
        self.require_answer(changes, found.new_prediction, found.distance, "the new row")
        require(found.lower_bound <= found.distance, "its lower bound exceeds its distance.")
        return _short_of(found.distance) if found.status == "optimal" else found.lower_bound

    def require_answer(
        self, changes: Mapping[str, Any], label: Any, distance: float, what: str
    ) -> Floats:
        """Check a changed row, and return it."""
        question, verifier = self._question, self._verifier
        cells = dict(zip(self._names, question.values, strict=True))
        row = verifier.checked(cells | dict(changes), what)
        verifier.require_labels([(what, row, label)])
        require(self._is_wanted(label), f"{what} does not get the label that was asked for.")
        with verifier.claim(f"that {what} keeps the limits"):
            limit = self._reach.broken(row)
            require(limit is None, f"{what} breaks the limit that {limit}.")
        for least in self._reach.values_of("probability"):
            reached = verifier.probability(row, label)
            require(reached >= least, f"{what} breaks the limit on its probability: {reached}.")
        for margin in self._reach.margins_of(label):
            require(verifier.has_margin(row, label, margin), f"{what} lacks the margin {margin}.")
        measured = question.metric.distance(self._row, row)
        is_same = math.isclose(measured, distance, rel_tol=1e-12)
        require(is_same, f"{what} is at distance {measured}.")
        return row

    def require_ranges(self, plan: Plan, row: Floats, what: str) -> None:
        """Check that a plan's ranges keep the label, the bounds, the links and the margin."""
        verifier, far = self._verifier, row.copy()
        region = [Options.exactly([code]) for code in row.tolist()]
        for step in (step for step in plan.steps if step.far != step.new):
            feature = verifier.domain.features[at := self._names.index(step.feature)]
            if not isinstance(feature, Numeric):
                raise RefutedError("a category has a range.")
            is_whole = Constraint("whole", (step.feature,)) in self._question.constraints
            feature, far[at] = replace(feature, whole=feature.whole or is_whole), step.far
            ends = min(step.new, step.far), max(step.new, step.far)
            region[at] = Options.within(feature, verifier.forest.grid.cuts[at], [ends])
            require(len(region[at]) and not math.isnan(step.far), f"{what} has an empty range.")
        verifier.require_sufficient(region, plan.prediction, what)
        for least in self._reach.values_of("probability"):
            verifier.require_margin(region, plan.prediction, least, what)
        for margin in self._reach.margins_of(plan.prediction):
            verifier.require_lead(region, plan.prediction, margin, what)
        lows, highs = np.minimum(row, far), np.maximum(row, far)
        for lesser, greater in self._reach.orders:
            link = Constraint("order", (self._names[lesser], self._names[greater]))
            require(
                not highs[lesser] > lows[greater],
                f"a range of {what} breaks the limit that {link}.",
            )
        farthest = np.where(np.isinf(far), np.sign(far) * _ENDLESS, far)
        kinds = (*RANGES, "up_to", "trend", "increase_only", "decrease_only")
        broken = (each.limit for each in self._reach.relations if not each.holds_within(region))
        limit = self._reach.broken(farthest, kinds) or next(broken, None)
        require(limit is None, f"a range of {what} breaks the limit that {limit}.")

    def require_none_nearer(self, bound: float) -> None:
        """Refute the result unless no allowed row that is nearer than a bound gets the label."""
        claim = "no allowed row gets the label" if bound == math.inf else "no allowed row is nearer"
        with self._verifier.claim(f"that {claim}"):
            if bound > 0 and (row := self._solution(claim, self._reach, bound)) is not None:
                distance = self._question.metric.distance(self._row, row)
                fault = "it is possible" if bound == math.inf else f"a row is only {distance} away"
                raise RefutedError(f"{fault}: {self._verifier.decision(row)}.")

    def require_obstacles(self, advice: Advice) -> None:
        """Check that there is a plan without all the obstacles, and none while any one stays."""
        require(set(advice.obstacles) <= set(advice.constraints), "an obstacle is not a limit.")
        if not advice.obstacles_proved:
            return  # It says only that any of them may be in the way.
        if not advice.obstacles:
            row = self._solution("no row at all gets the label", self._under(()), math.inf)
            require(row is None, "it names no obstacle, though the model can give the label.")
            return
        others = [each for each in advice.constraints if each not in advice.obstacles]
        row = self._solution("other limits are in the way", self._under(others), math.inf)
        require(row is not None, "there is no plan even without its obstacles.")
        for each in advice.obstacles:
            row = self._solution(
                f"it is an obstacle that {each}", self._under([*others, each]), math.inf
            )
            require(row is None, f"it is no obstacle that {each}.")

    def _under(self, constraints: Iterable[Constraint]) -> Reach:
        return Reach(self._verifier, self._row, constraints, self._erases)

    def _is_wanted(self, label: Any) -> bool:
        own, target = self._question.prediction, self._question.target
        return bool(label != own if target is None else label == target)

    def _solution(self, claim: str, reach: Reach, bound: float) -> Floats | None:
        """An allowed row under a bound that gets a wanted label, or None if provably none."""
        question, verifier = self._question, self._verifier
        region, limits = reach.nearer_than(bound, question.metric)
        own, probabilities = verifier.position(question.prediction), reach.values_of("probability")
        if question.target is not None:
            verifier.position(question.target)

        def unmet(row: Floats) -> Beats | None:
            """A goal of the winner that a row misses, by the real model or by a margin."""
            if (found := verifier.position(verifier.replay([row])[0])) != winner:
                return Beats(verifier.forest, winner, found)
            for forest in stricter:
                if (found := verifier.label_on(forest, row)) != winner:
                    return Beats(forest, winner, found)
            return None

        def accepts(row: Floats) -> bool:
            if question.metric.distance(self._row, row) >= bound or reach.broken(row):
                return False
            if (goal := unmet(row)) is not None:
                return goal not in goals
            return all(verifier.probability(row, label) >= least for least in probabilities)

        for winner, label in (
            each for each in enumerate(verifier.labels) if self._is_wanted(each[1])
        ):
            # A label must beat all others. Each joins the goals once a row fails against it.
            loser = own if winner != own else int(own == 0)
            stricter = [verifier.at_margin(label, margin) for margin in reach.margins_of(label)]
            goals = [
                Beats(verifier.at_probability(winner, p), winner, loser) for p in probabilities
            ]
            goals += [Beats(forest, winner, loser) for forest in stricter or [verifier.forest]]
            while (row := verifier.prover.find(claim, region, goals, accepts, limits)) is not None:
                if (goal := unmet(row)) is None:
                    return row
                if (
                    question.target is None
                    and not reach.values_of("margin")
                    and self._is_wanted(verifier.replay([row])[0])
                ):
                    return row
                goals.append(goal)
        return None
