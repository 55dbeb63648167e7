"""Advice, as frozen values, and its letter."""

import html
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self, get_args

from whycert import stored
from whycert.display import html_card, json_value, show
from whycert.trees.results.base import Changes
from whycert.trees.results.constraints import Constraint, clauses
from whycert.trees.results.plans import Plan, Step, StepWording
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
_NO_FURTHER = "Going beyond the values given may not work."
_NARROW = "{} little to spare, so a small change elsewhere could undo it."
_UNFINISHED = "The search was not finished."


@dataclass(frozen=True, kw_only=True)
class Advice(RecourseQuestion):
    """Plans that a person can follow to get another decision.

    Its `letter` is for that person, and its `str` also names any limits that are in the way.
    Without a target, another decision may be a worse one. So the plans then read as cases, which
    ask nothing of anyone.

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
        if not self.plans:
            return "no change" if self.status == "optimal" else "no plan"
        if self.target is None:
            return self._case(self.plans[0])
        return "; ".join(map(StepWording(self).instruction, self.plans[0].steps))

    def letter(self, to: str | None = None) -> str:
        """The advice as a letter in plain text, addressed `to` someone if given.

        It names no obstacle, since that can be a person's age or the sender's own setting.
        """
        return self._letter(to).text()

    def letter_html(self, to: str | None = None) -> str:
        """The letter as a piece of HTML, in which the user's names and values are escaped."""
        return self._letter(to).html()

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
        return self._account().text()

    def _repr_html_(self) -> str:
        return self._account().html()

    def _account(self) -> "_Text":
        """For the analyst."""
        return _Text([self._headline()], self._sections(), self._warnings(), self._closing())

    def _letter(self, to: str | None = None) -> "_Text":
        """For the applicant."""
        opening = [] if to is None else [f"Dear {show(to)},"]
        if self.status != "impossible":
            return self._account()._replace(opening=[*opening, self._headline()])
        opening.append(self._headline(in_letter=True))
        return _Text(opening, [], self._stated_caveats(), self._closing())

    def _records(self) -> list[dict[str, Any]]:
        own = {"prediction": self.prediction, "status": self.status, "narrow": self.narrow}
        doubt = "" if self.obstacles_proved else "perhaps some of these: "
        own["obstacles"] = doubt + "; ".join(clauses(self.obstacles, words=self.wording))
        return [
            own
            | {"plan": number, "new_prediction": plan.prediction, "distance": plan.distance}
            | {"advice": self._in_full(plan)}
            | {"changes": self._as_booleans(plan.changes), "ranges": self._as_booleans(plan.ranges)}
            for number, plan in enumerate(self.plans, start=1)
        ] or [own | {"plan": 0, "advice": self._headline(), "changes": {}, "ranges": {}}]

    @property
    def _has_margin(self) -> bool:
        """Advice does without a "margin" where it must, so only a probability is required."""
        return any(each.kind == "probability" for each in self.constraints)

    def _brief(self) -> tuple[str, str]:
        return self.summary, self.status

    def _headline(self, *, in_letter: bool = False) -> str:
        decision = self._label if self.needs_change else f"already {self._label}"
        return f"The model's decision is {decision}. {self._outlook(in_letter=in_letter)}"

    def _outlook(self, *, in_letter: bool = False) -> str:
        """What a change would do, in a sentence."""
        wanted = "another decision" if self.target is None else self.wording.label(self.target)
        wanted += " by the required margin" * self._has_margin
        if self.status == "impossible":
            if in_letter and self.target is not None:
                return f"No change that we can advise would make it {wanted}."
            is_limited = self.obstacles or not self.obstacles_proved
            cause = "No allowed change" if is_limited else "No change to any known value"
            return f"{cause} would lead to {wanted}."
        if self.status == "unknown":
            return f"No change that leads to {wanted} was found, though one may exist."
        if not self.plans:
            return "Nothing needs to change."
        if self.target is None:
            cases = "this case" if len(self.plans) == 1 else "each of these cases"
            return f"It would be different in {cases}."
        plans = "this plan" if len(self.plans) == 1 else "any one of these plans"
        wanted = self.wording.label(self.target)
        if self.target == self.prediction:
            wanted += " by the required margin" if self._has_margin else " within all the limits"
        return f"It would be {wanted} after {plans}."

    def _sections(self) -> list[tuple[str, list[str]]]:
        if not self.obstacles_proved:
            return [(_UNSURE, clauses(self.obstacles, brief=True, words=self.wording))]
        if self.obstacles and not self.plans:
            return [("These limits are in the way:", clauses(self.obstacles, words=self.wording))]
        words, numbered = StepWording(self), enumerate(self.plans, start=1)
        if self.target is not None:
            return [(f"Plan {at}", [*map(words.sentence, plan.steps)]) for at, plan in numbered]
        return [
            (f"Case {at}: {self._outcome(plan)}", [*map(words.supposition, plan.steps)])
            for at, plan in numbered
        ]

    def _outcome(self, plan: Plan) -> str:
        return f"it would be {self.wording.label(plan.prediction)} if"

    def _case(self, plan: Plan) -> str:
        conditions = "; and ".join(map(StepWording(self).supposition, plan.steps))
        return f"{self._outcome(plan)} {conditions}"

    def _in_full(self, plan: Plan) -> str:
        """A plan with its ranges, on one line."""
        if self.target is None:
            return f"I{self._case(plan)[1:]}."
        return " ".join(map(StepWording(self).sentence, plan.steps))

    def _unfinished(self) -> list[str]:
        if self.status == "feasible":
            return [f"{_UNFINISHED} A smaller change may also work."]
        if self.status == "unknown":
            return [f"{_UNFINISHED} There may be a plan."]
        return [] if self.obstacles_proved else [f"{_UNFINISHED} Fewer limits may be in the way."]

    def _stated_caveats(self) -> list[str]:
        noun = "case" if self.target is None else "plan"
        one, many = f"This {noun} is narrow: it leaves", f"These {noun}s are narrow: each leaves"
        narrow = _NARROW.format(one if len(self.plans) == 1 else many)
        return [narrow] * self.narrow + super()._stated_caveats()

    def _closing(self) -> list[str]:
        has_steps = any(len(plan.steps) > 1 for plan in self.plans)
        if self.target is None:
            notes = ["All the lines of a case must hold together."] * has_steps
        else:
            steps = (step for plan in self.plans for step in plan.steps)
            notes = ["Take all the steps of a plan together."] * has_steps
            notes += [_NO_FURTHER] * any(map(StepWording(self).has_end, steps))
        return notes + [_DISCLAIMER] * bool(self.plans)


class _Text(NamedTuple):
    """The parts of a letter, or of the analyst's account."""

    opening: list[str]
    sections: list[tuple[str, list[str]]]  # headings, each with its list
    warnings: list[str]
    closing: list[str]

    def text(self) -> str:
        blocks = [[heading, *(f"  - {own}" for own in items)] for heading, items in self.sections]
        blocks = [self.opening, *blocks, self.warnings + self.closing]
        return "\n\n".join("\n".join(lines) for lines in blocks if lines)

    def html(self) -> str:
        card, parts = html_card(" ".join(self.opening), (), ()), []
        for heading, sentences in self.sections:
            items = "".join(f"<li>{html.escape(sentence)}</li>" for sentence in sentences)
            parts.append(f"<p><strong>{html.escape(heading)}</strong></p><ul>{items}</ul>")
        parts += (f"<p>{html.escape(line)}</p>" for line in self.warnings + self.closing)
        return card.removesuffix("</div>") + "".join(parts) + "</div>"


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
