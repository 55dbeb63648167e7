"""Advice, as frozen values, and its letter."""

import html
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Context, Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, Self, get_args

from whycert import stored
from whycert.display import html_card, json_value, show
from whycert.features.domain import Numeric, is_boolean, with_nan
from whycert.trees.model.precision import decimal
from whycert.trees.results.base import Changes
from whycert.trees.results.constraints import Constraint, clauses
from whycert.trees.results.portfolio import groups_of, outcome_of, portfolio
from whycert.trees.results.question import RecourseQuestion, Status
from whycert.trees.results.tables import ResultTable
from whycert.wording import FOR_READERS, Wording

if TYPE_CHECKING:
    import pandas as pd

_UNSURE = "The search ended before it could tell which of these limits, if any, are in the way:"
_DISCLAIMER = (
    "This is what the model would decide if all else stayed the same. It is not a promise."
)
_NARROW = "{} little to spare, so a small change elsewhere could undo it."
_UNFINISHED = "The search was not finished."
_EXACT = Context(prec=700)


@dataclass(frozen=True)
class Step:
    """One feature's change in a plan, with None for missing.

    Every value from `new` to `far` works too. `far` is `new` for a category, and is infinite where
    every greater, or every lesser, value works.
    """

    feature: str
    old: Any
    new: Any
    far: Any


@dataclass(frozen=True)
class Plan:
    """Steps that together get the label `prediction`, anywhere within all their ranges at once.

    `derived` has the new values of the columns that follow from the steps.
    """

    steps: tuple[Step, ...]
    distance: float
    prediction: Any
    original: Changes = field(repr=False)
    derived: Changes = ()

    @property
    def row(self) -> dict[str, Any]:
        """The whole row once the plan is followed, with NaN for missing."""
        return with_nan(self._cells)

    @property
    def _cells(self) -> dict[str, Any]:
        return dict(self.original + self.derived) | {step.feature: step.new for step in self.steps}

    @property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """Each changed feature's old and new value."""
        old = with_nan(dict(self.original))
        return {step.feature: (old[step.feature], step.new) for step in self.steps}

    @property
    def ranges(self) -> dict[str, tuple[Any, Any]]:
        """Each changed feature's least and greatest value that is proved to work."""
        ends = {step.feature: (step.new, step.far) for step in self.steps}
        return {name: (a, b) if a == b or a < b else (b, a) for name, (a, b) in ends.items()}


@dataclass(frozen=True, kw_only=True)
class Advice(RecourseQuestion):
    """Plans that a person can follow to get another decision. Its `str` is a letter.

    Attributes
    ----------
    status
        "optimal": the first plan is proved cheapest in these steps, or nothing needs to change.
        "feasible": the plans work, but a cheaper one may exist. "impossible": no plan exists
        within `constraints`. "unknown": none was found, and none was ruled out.
    plans
        Cheapest first. None changes all the features of a cheaper one.
    obstacles
        If it is impossible, constraints without which there would be a plan. There are none if the
        model never gives the label. Beside plans, it is the margin with which none was found.
    obstacles_proved
        False if the budget ran out first, so that some of the obstacles may be none.
    """

    status: Status
    plans: tuple[Plan, ...]
    obstacles: tuple[Constraint, ...] = ()
    obstacles_proved: bool = True
    wording: Wording = field(default=FOR_READERS, repr=False, compare=False)

    @property
    def narrow(self) -> bool:
        """Whether the plans lack the wanted margin. `constraints` has the one that they keep."""
        return bool(self.plans and self.obstacles)

    @property
    def needs_change(self) -> bool:
        """False if the row already has the decision that was asked for."""
        return bool(self.plans) or self.status != "optimal"

    @property
    def summary(self) -> str:
        """The cheapest plan on one line."""
        if self.plans:
            return "; ".join(self._instruction(step) for step in self.plans[0].steps)
        return "no change" if self.status == "optimal" else "no plan"

    def letter(self, to: str | None = None) -> str:
        """The advice as a letter in plain text, addressed `to` someone if given."""
        lines = [*self._greeting(to), self._headline()]
        for heading, sentences in self._sections():
            lines += ["", heading, *(f"  - {sentence}" for sentence in sentences)]
        return "\n".join([*lines, "", *self._warnings(), *self._closing()])

    def letter_html(self, to: str | None = None) -> str:
        """The letter as a piece of HTML, in which the user's names and values are escaped."""
        card = html_card(" ".join([*self._greeting(to), self._headline()]), (), ())
        parts = []
        for heading, sentences in self._sections():
            items = "".join(f"<li>{html.escape(sentence)}</li>" for sentence in sentences)
            parts.append(f"<p><strong>{html.escape(heading)}</strong></p><ul>{items}</ul>")
        parts += (f"<p>{html.escape(line)}</p>" for line in self._warnings() + self._closing())
        return card.removesuffix("</div>") + "".join(parts) + "</div>"

    def to_dict(self) -> dict[str, Any]:
        """The advice as strict JSON, with null for missing and for a range's open end."""
        plans = [
            {
                "row": self._stored_row(tuple(plan._cells.items())),
                "ranges": {
                    name: [
                        None if end in (-math.inf, math.inf) else json_value(end) for end in ends
                    ]
                    for name, ends in plan.ranges.items()
                },
                "distance": plan.distance,
                "prediction": json_value(plan.prediction),
            }
            for plan in self.plans
        ]
        obstacles = [each.to_dict() for each in self.obstacles]
        answer: dict[str, Any] = {"status": self.status, "plans": plans, "obstacles": obstacles}
        answer |= {} if self.obstacles_proved else {"obstacles_proved": False}
        return stored.header("advice") | answer | self._stored_question()

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The advice that `to_dict` stored. Nothing is proved again."""
        with stored.opening(saved, "advice"):
            question = cls._restored_question(saved)
            if saved["status"] not in get_args(Status):
                raise ValueError(saved["status"])
            original = tuple(zip(question["domain"].names, question["values"], strict=True))
            following = {c.features[0] for c in question["constraints"] if c.kind == "derived"}
            plans = tuple(_restored_plan(plan, original, following) for plan in saved["plans"])
            obstacles = tuple(map(Constraint.from_dict, saved["obstacles"]))
            proved = bool(saved.get("obstacles_proved", True))
            return cls(
                **question,
                status=saved["status"],
                plans=plans,
                obstacles=obstacles,
                obstacles_proved=proved,
            )

    def __str__(self) -> str:
        return self.letter()

    def _repr_html_(self) -> str:
        return self.letter_html()

    def _records(self) -> list[dict[str, Any]]:
        own = {"prediction": self.prediction, "status": self.status, "narrow": self.narrow}
        doubt = "" if self.obstacles_proved else "perhaps some of these: "
        own["obstacles"] = doubt + "; ".join(clauses(self.obstacles, words=self.wording))
        return [
            own
            | {"plan": number, "new_prediction": plan.prediction, "distance": plan.distance}
            | {"advice": " ".join(map(self._sentence, plan.steps))}
            | {"changes": plan.changes, "ranges": plan.ranges}
            for number, plan in enumerate(self.plans, start=1)
        ] or [own | {"plan": 0, "advice": self._headline(), "changes": {}, "ranges": {}}]

    @property
    def _has_margin(self) -> bool:
        """Advice does without a "margin" where it must, so only a probability is required."""
        return any(each.kind == "probability" for each in self.constraints)

    def _brief(self) -> tuple[str, str]:
        return self.summary, self.status

    def _greeting(self, to: str | None) -> list[str]:
        return [] if to is None else [f"Dear {show(to)},"]

    def _headline(self) -> str:
        already = "" if self.needs_change else "already "
        return f"The model's decision is {already}{self._label}. {self._outlook()}"

    def _outlook(self) -> str:
        """What a change would do, in a sentence."""
        wanted = "another decision" if self.target is None else self.wording.label(self.target)
        wanted += " by the required margin" * self._has_margin
        if self.status == "impossible":
            cause = (
                "No allowed change"
                if self.obstacles or not self.obstacles_proved
                else "No change to any known value"
            )
            return f"{cause} would lead to {wanted}."
        if self.status == "unknown":
            return f"No plan that leads to {wanted} was found, though one may exist."
        if not self.plans:
            return "Nothing needs to change."
        plans = "this plan" if len(self.plans) == 1 else "any one of these plans"
        labels = {plan.prediction for plan in self.plans}
        wanted = self.wording.label(self.plans[0].prediction) if len(labels) == 1 else "different"
        if self.plans[0].prediction == self.prediction:
            wanted += " by the required margin" if self._has_margin else " within all the limits"
        return f"It would be {wanted} after {plans}."

    def _sections(self) -> list[tuple[str, list[str]]]:
        if not self.obstacles_proved:
            return [(_UNSURE, clauses(self.obstacles, brief=True, words=self.wording))]
        if self.obstacles and not self.plans:
            return [("These limits are in the way:", clauses(self.obstacles, words=self.wording))]
        is_mixed = len({plan.prediction for plan in self.plans}) > 1
        return [
            (
                f"Plan {number}" + f", for {self.wording.label(plan.prediction)}" * is_mixed,
                [self._sentence(step) for step in plan.steps],
            )
            for number, plan in enumerate(self.plans, start=1)
        ]

    def _suppositions(self) -> list[tuple[str, list[str]]]:
        """The plans as facts about the model, which ask nothing of anyone."""
        return [
            (
                f"Plan {number}: it would be {self.wording.label(plan.prediction)} if",
                [self._supposition(step) for step in plan.steps],
            )
            for number, plan in enumerate(self.plans, start=1)
        ]

    def _supposition(self, step: Step) -> str:
        (old, new, far), amount = self._rounded(step), partial(self._amount, step.feature)
        if far == new:
            values = amount(new)
        elif math.isinf(far):
            values = f"{amount(new)} or {'more' if far > 0 else 'less'}"
        else:
            values = f"from {amount(min(new, far))} to {amount(max(new, far))}"
        own = "missing" if old is None else amount(old)
        return f"{self.wording.name(step.feature)} were {values}, instead of {own}"

    def _unfinished(self) -> list[str]:
        if self.status == "feasible":
            return [f"{_UNFINISHED} A smaller change may also work."]
        if self.status == "unknown":
            return [f"{_UNFINISHED} There may be a plan."]
        return [] if self.obstacles_proved else [f"{_UNFINISHED} Fewer limits may be in the way."]

    def _stated_caveats(self) -> list[str]:
        one, many = "This plan is narrow: it leaves", "These plans are narrow: each leaves"
        narrow = _NARROW.format(one if len(self.plans) == 1 else many)
        return [narrow] * self.narrow + super()._stated_caveats()

    def _closing(self) -> list[str]:
        has_steps = any(len(plan.steps) > 1 for plan in self.plans)
        return ["Take all the steps of a plan together."] * has_steps + [_DISCLAIMER]

    def _sentence(self, step: Step) -> str:
        text = self._instruction(step)
        text = f"{text[0].upper()}{text[1:]}."
        _, new, far = self._rounded(step)
        if far == new:
            return text
        if math.isinf(far):
            start = self._amount(step.feature, new)
            return f"{text} Any value of {start} or {'more' if far > 0 else 'less'} works."
        low, high = (self._amount(step.feature, end) for end in sorted([new, far]))
        return f"{text} Any value from {low} to {high} works."

    def _instruction(self, step: Step) -> str:
        (old, new, _), column = self._rounded(step), step.feature
        name = self.wording.name(column)
        if old is None:
            return f"give {name}, which is missing, as {self._amount(column, new)}"
        path = f"from {self._amount(column, old)} to {self._amount(column, new)}"
        if (feature := self._number(column)) is None:
            return f"change {name} {path}"
        before = Decimal(repr(old))
        size = _EXACT.subtract(Decimal(repr(new)), before).copy_abs()
        # A percentage means nothing on a scale that goes below 0, as codes and balances do.
        share = f" ({_percentage(100 * size / before)})" if before > 0 <= new else ""
        about = "" if old == float(decimal(step.old, feature.bits)) else "about "
        amount = self._amount(column, float(f"{size:.12g}"))
        if amount.endswith("%"):
            amount, share = f"{amount[:-1]} percentage points", ""
        return f"{'increase' if new > old else 'reduce'} {name} by {about}{amount}{share}, {path}"

    def _rounded(self, step: Step) -> tuple[Any, Any, Any]:
        """A step's three values as they print. The ends of its range are only rounded inwards."""
        if (feature := self._number(step.feature)) is None:
            return step.old, step.new, step.far
        old, new, far = (
            own if own is None or math.isinf(own) else float(decimal(own, feature.bits))
            for own in (step.old, step.new, step.far)
        )
        new = self.wording.rounded(step.feature, new, towards=far)
        near = self.wording.rounded(step.feature, old)
        is_on_its_side = old is not None and (new - near) * (new - old) > 0
        far = self.wording.rounded(step.feature, far, towards=new)
        return near if is_on_its_side else old, new, far

    def _number(self, name: str) -> Numeric | None:
        """A feature, if it is a quantity."""
        feature = self.domain.features[self.domain.names.index(name)]
        return feature if isinstance(feature, Numeric) and not is_boolean(feature) else None

    def _amount(self, name: str, value: Any) -> str:
        column = self.wording.columns.get(name)
        is_plain = self._number(name) is None and not (
            isinstance(value, str) or (column and column.values)
        )
        return (
            self.shown(name, value) if is_plain else self.wording.value(name, value, grouping=True)
        )


class AdviceTable(ResultTable[Advice]):
    """The advice for a table's rows, in row order.

    Its frame has a line for each plan, numbered from 1, and a line with plan 0 for a row with none.
    """

    kind, item_type = "advice table", Advice
    columns = (
        *("prediction", "status", "plan", "new_prediction", "distance"),
        *("advice", "changes", "ranges", "obstacles", "narrow"),
    )

    def summary(self, by: Any = None) -> "pd.DataFrame":
        """Count who has a plan, and what the first costs, in a frame with a line for each group.

        `by` is a feature's name, or a value for each row, such as a column that the model does not
        read. Rows that need no change are left out. The columns are `rows`, `with_plan` (a share),
        `median_distance`, and the counts `narrow`, `impossible` and `unknown`.
        """
        return portfolio(map(outcome_of, self), groups_of(self, by), getattr(by, "name", by))


def _restored_plan(saved: Mapping[str, Any], original: Changes, following: set[str]) -> Plan:
    steps, derived = [], []
    for name, old in original:
        if (new := saved["row"][name]) != old and name in following:
            derived.append((name, new))
        elif new != old:
            low, high = saved["ranges"][name]
            far = high if low == new else low
            if far is None:
                far = math.inf if low == new else -math.inf
            steps.append(Step(name, old, new, far))
    return Plan(tuple(steps), saved["distance"], saved["prediction"], original, tuple(derived))


def _percentage(share: Decimal) -> str:
    if share >= 100:
        return f"{share:,.0f}%" if share < 10**9 else f"{share:.1e}%"
    # Below 100, rounding must not suggest that the whole value goes.
    return f"{min(Context(3).plus(share), Decimal('99.9')).normalize():f}%"
