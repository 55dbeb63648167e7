"""Checks a counterfactual, a radius or advice: its rows, ranges, lower bound and obstacles."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

from whycert.display import counted
from whycert.features.domain import Numeric
from whycert.trees.audit.errors import RefutedError, require
from whycert.trees.audit.moves import Ball
from whycert.trees.audit.plans import require_ranges
from whycert.trees.audit.premises import check_premises
from whycert.trees.audit.proofs import Beats
from whycert.trees.audit.reach import Reach
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats
from whycert.trees.results.advice import Advice
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.counterfactuals import Counterfactual, Radius
from whycert.trees.results.question import RecourseQuestion

_TOLERANCE, _UNDERFLOW = 1e-9, 1e-149  # how much nearer than an optimum a row may be


def check_counterfactual(found: Counterfactual, verifier: Verifier) -> str:
    """Check a counterfactual, and say what that confirms."""
    check = _RecourseCheck(found, verifier)
    check_premises(found, check.reach, verifier)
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
    check_premises(advice, check.reach, verifier)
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
        changes = dict(plan.derived) | {step.feature: step.new for step in plan.steps}
        what = f"plan {number}"
        row = check.require_answer(changes, plan.prediction, plan.distance, what)
        with verifier.claim(f"the ranges of {what}"):
            require_ranges(plan, row, what, check.reach, verifier)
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
        self.reach = self._under(question.constraints)
        metric, features = question.metric, question.domain.features
        derived = {column.at for column in self.reach.derived}
        terms = zip(features, metric.scales, metric.weights, strict=True)
        for at, (feature, scale, weight) in enumerate(terms):
            fits = (scale is not None) == isinstance(feature, Numeric)
            fits &= weight == 0 if at in derived else 0 < weight < math.inf
            require(fits and (scale is None or 0 < scale < math.inf), "its metric is none.")
        require(not self.reach.broken(self._row, ["order"]), "the row itself breaks a limit.")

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
            limit = self.reach.broken(row)
            require(limit is None, f"{what} breaks the limit that {limit}.")
            for demand in self.reach.demands.of(label, self._row):
                if demand.limit is not None and not demand.holds(row):
                    raise RefutedError(f"{what} {demand.fault(row, verifier)}.")
        measured = question.metric.distance(self._row, row)
        is_same = math.isclose(measured, distance, rel_tol=1e-12)
        require(is_same, f"{what} is at distance {measured}.")
        return row

    def require_none_nearer(self, bound: float) -> None:
        """Refute the result unless no allowed row that is nearer than a bound gets the label."""
        claim = "no allowed row gets the label" if bound == math.inf else "no allowed row is nearer"
        with self._verifier.claim(f"that {claim}"):
            if bound > 0 and (row := self._solution(claim, self.reach, bound)) is not None:
                distance = self._question.metric.distance(self._row, row)
                fault = "it is possible" if bound == math.inf else f"a row is only {distance} away"
                raise RefutedError(f"{fault}: {self._verifier.decision(row)}.")

    def require_obstacles(self, advice: Advice) -> None:
        """Check that there is a plan without all the obstacles, and none while any one stays."""
        require(set(advice.obstacles) <= set(advice.constraints), "an obstacle is not a limit.")
        if not advice.obstacles_proved:
            return  # It says only that any of them may be in the way.
        if not advice.obstacles:
            # No one can lift a formula, nor fill in one of its sources.
            firm = [each for each in advice.constraints if each.kind == "derived"]
            filled = {Constraint("stays_missing", (n,)) for c in firm for n in c.features[1:]}
            firm += filled.intersection(advice.constraints)
            row = self._solution("no row at all gets the label", self._under(firm), math.inf)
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
        if question.target is not None:
            verifier.position(question.target)
        ball = Ball(self._row, question.metric, bound)
        for label in filter(self._is_wanted, verifier.labels):
            if (row := self._solution_with(label, claim, reach, ball)) is not None:
                return row
        return None

    def _solution_with(self, label: Any, claim: str, reach: Reach, ball: Ball) -> Floats | None:
        """Such a row, or None if provably none has this label.

        The statement starts loose, and each row that shows it to be so makes it tighter.
        """
        verifier, demands = self._verifier, list(reach.demands.of(label, self._row))
        # Each model starts with one goal, its strictest. Others join once a row misses them.
        by_strictness = sorted(demands, key=lambda each: each.is_stricter)
        goals = [
            each.missed(self._row) or Beats(each.forest, each.label, int(each.label == 0))
            for each in {id(each.forest.nodes): each for each in by_strictness}.values()
        ]
        region, limits = reach.within(ball, demands)

        def solves(row: Floats) -> bool:
            if ball.metric.distance(self._row, row) >= ball.bound or reach.broken(row):
                return False
            found = verifier.replay([row])[0]
            return self._is_wanted(found) and all(
                each.limit is None or each.holds(row) for each in reach.demands.of(found, self._row)
            )

        def new_goals(row: Floats) -> list[Beats]:
            return [own for each in demands if (own := each.missed(row)) and own not in goals]

        def stops(row: Floats) -> bool:
            return bool(reach.is_loose(row, region) or new_goals(row)) or solves(
                reach.completed(row)
            )

        while (row := verifier.prover.find(claim, region, goals, stops, limits)) is not None:
            if (found := next(filter(solves, reach.around(row, region)), None)) is not None:
                return found
            goals += new_goals(row)
            if reach.is_loose(row, region):
                reach.refine(row, region)
                region, limits = reach.within(ball, demands)
        return None
