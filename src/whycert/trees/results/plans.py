"""The plans of advice as frozen values, and their steps in words."""

import math
from dataclasses import dataclass, field
from decimal import Context, Decimal
from functools import partial
from typing import Any

from whycert.features.domain import Numeric, is_boolean, with_nan
from whycert.trees.model.precision import decimal
from whycert.trees.results.base import Changes
from whycert.trees.results.question import RecourseQuestion

_EXACT = Context(prec=700)
_SMALL_COUNT = 10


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


class StepWording:
    """Puts steps into the words and formats of the question that they answer."""

    def __init__(self, question: RecourseQuestion) -> None:
        self._question, self._words = question, question.wording

    def supposition(self, step: Step) -> str:
        """The step as a condition, which asks nothing of anyone."""
        (old, new, far), amount = self.rounded(step), partial(self.amount, step.feature)
        if far == new:
            values = amount(new)
        elif math.isinf(far):
            values = f"{amount(new)} or {'more' if far > 0 else 'less'}"
        else:
            values = f"from {amount(min(new, far))} to {amount(max(new, far))}"
        own = "missing" if old is None else amount(old)
        return f"{self._words.name(step.feature)} were {values}, instead of {own}"

    def sentence(self, step: Step) -> str:
        """The instruction, and the range that works."""
        text = self.instruction(step)
        text = f"{text[0].upper()}{text[1:]}."
        _, new, far = self.rounded(step)
        if far == new:
            return text
        if math.isinf(far):
            start = self.amount(step.feature, new)
            return f"{text} Any value of {start} or {'more' if far > 0 else 'less'} works."
        low, high = (self.amount(step.feature, end) for end in sorted([new, far]))
        return f"{text} Any value from {low} to {high} works."

    def instruction(self, step: Step) -> str:
        """What to do, as a clause."""
        (old, new, _), column = self.rounded(step), step.feature
        name = self._words.name(column)
        if old is None:
            return f"give {name}, which is missing, as {self.amount(column, new)}"
        path = f"from {self.amount(column, old)} to {self.amount(column, new)}"
        if (feature := self._number(column)) is None:
            return f"change {name} {path}"
        before = Decimal(repr(old))
        size = _EXACT.subtract(Decimal(repr(new)), before).copy_abs()
        # A percentage means nothing for a small count or code, or on a scale that goes below 0.
        is_count = max(old, new) <= _SMALL_COUNT and not (old % 1 or new % 1)
        share = (
            "" if is_count or not before > 0 <= new else f" ({_percentage(100 * size / before)})"
        )
        about = "" if old == float(decimal(step.old, feature.bits)) else "about "
        amount = self.amount(column, float(f"{size:.12g}"))
        if amount.endswith("%"):
            amount, share = f"{amount[:-1]} percentage points", ""
        return f"{'increase' if new > old else 'reduce'} {name} by {about}{amount}{share}, {path}"

    def rounded(self, step: Step) -> tuple[Any, Any, Any]:
        """A step's three values as they print. The ends of its range are only rounded inwards."""
        if (feature := self._number(step.feature)) is None:
            return step.old, step.new, step.far
        old, new, far = (
            own if own is None or math.isinf(own) else float(decimal(own, feature.bits))
            for own in (step.old, step.new, step.far)
        )
        new = self._words.rounded(step.feature, new, towards=far)
        near = self._words.rounded(step.feature, old)
        is_on_its_side = old is not None and (new - near) * (new - old) > 0
        far = self._words.rounded(step.feature, far, towards=new)
        return near if is_on_its_side else old, new, far

    def has_end(self, step: Step) -> bool:
        """Whether it moves a number, and is proved to work only so far."""
        return self._number(step.feature) is not None and not math.isinf(step.far)

    def _number(self, name: str) -> Numeric | None:
        """A feature, if it is a quantity."""
        feature = self._question.domain.features[self._question.domain.names.index(name)]
        return feature if isinstance(feature, Numeric) and not is_boolean(feature) else None

    def amount(self, name: str, value: Any) -> str:
        """A feature's value, with its units."""
        column = self._words.columns.get(name)
        is_plain = self._number(name) is None and not (
            isinstance(value, str) or (column and column.values)
        )
        return (
            self._question.shown(name, value)
            if is_plain
            else self._words.value(name, value, grouping=True)
        )


def _percentage(share: Decimal) -> str:
    if share >= 100:
        return f"{share:,.0f}%" if share < 10**9 else f"{share:.1e}%"
    # Below 100, rounding must not suggest that the whole value goes.
    return f"{min(Context(3).plus(share), Decimal('99.9')).normalize():f}%"
