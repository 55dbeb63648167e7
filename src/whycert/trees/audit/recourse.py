"""Checks a stored counterfactual or piece of advice: its rows, limits, distances and ranges."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from whycert.display import counted, show
from whycert.features.domain import Numeric
from whycert.trees.audit.cp_sat import Choices
from whycert.trees.audit.errors import UnsettledError, require
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats
from whycert.trees.results.advice import Advice, Plan
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.counterfactuals import Counterfactual
from whycert.trees.results.question import RecourseQuestion
from whycert.trees.results.verdicts import Verdict

_STEP_SLACK = 1e-6  # of a step, beyond the rounding of the values themselves
_ENDLESS = 1e30  # a bound past this counts as none
_BOUND = "Not checked: the lower bound on the distance."


def check_counterfactual(found: Counterfactual, verifier: Verifier) -> Verdict:
    """Confirm a counterfactual, or raise."""
    check = _RecourseCheck(found, verifier)
    if found.distance is None:
        return check.without_answer(found.status)
    check.require_answer(
        dict(found.new_values), found.new_prediction, found.distance, "the new row"
    )
    require(found.lower_bound <= found.distance, "its lower bound exceeds its distance.")
    detail = "the new row gets its label, within the limits and at that distance."
    return Verdict("confirmed", detail, (*check.caveats, _BOUND))


def check_advice(advice: Advice, verifier: Verifier) -> Verdict:
    """Confirm advice, or raise."""
    check = _RecourseCheck(advice, verifier)
    if not advice.plans and advice.status == "optimal":
        check.require_answer({}, advice.prediction, 0.0, "the row")
        return Verdict("confirmed", "the row already gets the label.")
    require(
        bool(advice.plans) == (advice.status in ("optimal", "feasible")),
        "its status does not fit its plans.",
    )
    if not advice.plans:
        return check.without_answer(advice.status)
    for number, plan in enumerate(advice.plans, start=1):
        changes = {step.feature: step.new for step in plan.steps}
        row = check.require_answer(changes, plan.prediction, plan.distance, f"plan {number}")
        check.require_ranges(plan, row, f"plan {number}")
    detail = f"{counted(len(advice.plans), 'plan')} within the limits, proved over every range."
    caveats = ("Not checked: that no plan is cheaper.",) * (advice.status == "optimal")
    return Verdict("confirmed", detail, (*check.caveats, *caveats))


class _RecourseCheck:
    def __init__(self, question: RecourseQuestion, verifier: Verifier) -> None:
        self._question, self._verifier, self._names = question, verifier, question.domain.names
        self._cells = dict(zip(self._names, question.values, strict=True))
        self._row = verifier.checked(self._cells, "the row")
        verifier.require_labels([("the row", self._row, question.prediction)])
        self._limits: dict[tuple[str, ...], dict[str, tuple[Any, ...]]] = {}
        for limit in question.constraints:
            self._limits.setdefault(limit.features, {})[limit.kind] = limit.values
        self.caveats = verifier.assumptions()
        # A filled-in value steps from the data's median, which is not stored.
        self._unanchored = any(
            "step" in own and not own.keys() & {"immutable", "stays_missing"}
            for name, value in self._cells.items()
            if value is None and (own := self._limits.get((name,), {}))
        )
        self.caveats += ["Not checked: the steps of a value that is filled in."] * self._unanchored

    def require_answer(
        self, changes: Mapping[str, Any], label: Any, distance: float, what: str
    ) -> Floats:
        """Check a changed row, and return it."""
        question, verifier = self._question, self._verifier
        row = verifier.checked(self._cells | dict(changes), what)
        verifier.require_labels([(what, row, label)])
        wanted = (
            label != question.prediction if question.target is None else label == question.target
        )
        require(wanted, f"{what} does not get the label that was asked for.")
        for limit in question.constraints:
            require(self._obeys(row, label, limit), f"{what} breaks the limit that {limit}.")
        measured = question.metric.distance(self._row, row)
        require(
            math.isclose(measured, distance, rel_tol=1e-9), f"{what} is at distance {measured}."
        )
        return row

    def require_ranges(self, plan: Plan, row: Floats, what: str) -> None:
        """Check that a plan's ranges keep the label, the bounds, the links and the margin."""
        region, far = self.ranges_of(plan, row), row.copy()
        for step in plan.steps:
            if step.far != step.new:
                far[self._names.index(step.feature)] = step.far
        self._verifier.require_sufficient(region, plan.prediction, what)
        lows, highs = np.minimum(row, far), np.maximum(row, far)
        for limit in self._question.constraints:
            fault = f"a range of {what} breaks the limit that {limit}."
            if limit.kind == "probability":
                self._verifier.require_margin(region, plan.prediction, limit.values[0], what)
            elif limit.kind == "order":
                lesser, greater = map(self._names.index, limit.features)
                require(not highs[lesser] > lows[greater], fault)
            elif limit.kind in ("bounds", "data_range", "increase_only", "decrease_only"):
                is_open = limit.kind in ("bounds", "data_range") and np.isinf(far).any()
                ends = np.clip(far, -_ENDLESS, _ENDLESS) if is_open else far
                require(self._obeys(ends, plan.prediction, limit), fault)

    def ranges_of(self, plan: Plan, row: Floats) -> list[Choices]:
        """The rows that a plan says will work."""
        region = [self._verifier.only(at, code) for at, code in enumerate(row.tolist())]
        for step in plan.steps:
            at = self._names.index(step.feature)
            if step.far != step.new:
                require(
                    isinstance(self._question.domain.features[at], Numeric),
                    "a category has a range.",
                )
                whole = "whole" in self._limits.get((step.feature,), {})
                ends = min(step.new, step.far), max(step.new, step.far)
                region[at] = self._verifier.choices(at, [ends], missing=False, whole=whole)
        return region

    def without_answer(self, status: str) -> Verdict:
        """Prove again that nothing allowed gets the label, over a region that holds all of it."""
        question = self._question
        if status == "unknown":
            caveats = (_BOUND,) * bool(getattr(question, "lower_bound", 0))
            return Verdict("confirmed", "the row gets its label, and no other is claimed.", caveats)
        region = [self._reach(at) for at in range(len(self._names))]
        wanted = None if question.target is None else [question.target]
        if question.target != question.prediction:
            found = next(self._verifier.others(region, question.prediction, wanted), None)
            if found is None:
                if isinstance(question, Advice):
                    self.caveats += ["Not checked: which limits, if any, are in the way."]
                detail = "no change within the limits gets the label."
                return Verdict("confirmed", detail, tuple(self.caveats))
            row, label = found
            example = self._verifier.in_words(row)
            allowed = all(self._obeys(row, label, limit) for limit in question.constraints)
            # Advice also rounds its steps, so a row that works need not be a plan.
            require(
                not allowed or self._unanchored or isinstance(question, Advice),
                f"it is possible: the model predicts {show(label)} for {example}.",
            )
        raise UnsettledError(
            "its proof rests on steps, links, counts or margins, which the solver is not given."
        )

    def _reach(self, at: int) -> Choices:
        """The values that one feature may take, by its own limits apart from steps."""
        verifier, own = self._verifier, float(self._row[at])
        limits = self._limits.get((self._names[at],), {})
        if "immutable" in limits or (math.isnan(own) and "stays_missing" in limits):
            return verifier.only(at, own)
        low, high = limits.get("bounds") or limits.get("data_range") or (-math.inf, math.inf)
        low = max(low, own) if "increase_only" in limits else low
        high = min(high, own) if "decrease_only" in limits else high
        ranges = [(low, high)]
        if "allowed" in limits:
            ranges = [(code, code) for code in self._codes(at, limits["allowed"])]
        others = verifier.choices(
            at, ranges, missing=False, whole="whole" in limits, may_be_empty=True
        )
        stay = verifier.only(at, own)
        cells, firsts = np.unique(np.append(stay.cells, others.cells), return_index=True)
        return Choices(cells, np.append(stay.values, others.values)[firsts], stay.missing)

    def _codes(self, at: int, values: tuple[Any, ...]) -> list[float]:
        feature, codes = (
            self._question.domain.features[at],
            [self._verifier.code(at, v) for v in values],
        )
        bits = feature.bits if isinstance(feature, Numeric) else 64
        return [*codes, *np.array(codes, f"float{bits}").tolist()]

    def _obeys(self, row: Floats, label: Any, limit: Constraint) -> bool:
        changed = (row != self._row) & ~(np.isnan(row) & np.isnan(self._row))
        places, values = [self._names.index(name) for name in limit.features], limit.values
        if limit.kind == "max_changes":
            return bool(changed.sum() <= values[0])
        if limit.kind == "probability":
            probabilities = self._verifier.original.predict_proba(row[None, :])[0]
            return bool(float(probabilities[self._verifier.position(label)]) >= values[0])
        if limit.kind == "order":
            return not row[places[0]] > row[places[1]]
        return not changed[places[0]] or self._may_change(places[0], float(row[places[0]]), limit)

    def _may_change(self, at: int, new: float, limit: Constraint) -> bool:
        old, values = float(self._row[at]), limit.values
        match limit.kind:
            case "increase_only" | "decrease_only":
                return not (new < old if limit.kind == "increase_only" else new > old)
            case "bounds" | "data_range":
                return bool(values[0] <= new <= values[1])
            case "whole":
                return new.is_integer()
            case "allowed":
                return new in self._codes(at, values)
            case "step" if math.isnan(old):
                return True
            case "step":
                start, bits = old, getattr(self._question.domain.features[at], "bits", 64)
                rounding = 2 * float(np.finfo(f"float{bits}").eps) * max(abs(new), abs(start))
                step = float(values[0])
                return abs(math.remainder(new - start, step)) <= rounding + _STEP_SLACK * step
            case "stays_missing":
                return not math.isnan(old)
        return False
