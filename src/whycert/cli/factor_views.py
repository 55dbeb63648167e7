"""Factors and short rules as a person reads them: as text, in a table, and in the report."""

from typing import Any

from whycert.cli.runs import Record
from whycert.report.page import Passage
from whycert.trees.results.factors import Factors
from whycert.trees.results.short_rules import ShortRule


class FactorsView:
    """One row's factors."""

    def __init__(self, record: Record) -> None:
        self._factors = Factors.from_dict(record)

    def text(self) -> str:
        """One line."""
        factors = self._factors
        names, shares = factors._brief()
        return " ".join([f"{names} (score {factors.score:.3g}, {shares}).", *factors._warnings()])

    def lines(self) -> list[dict[str, Any]]:
        """One line, with an empty name in each place that no factor fills."""
        (line,) = self._factors._records()
        names = {key: "" for key in line if key.startswith("factor_") and line[key] is None}
        return [line | names | {"caveats": " ".join(self._factors._warnings())}]

    def passages(self) -> list[Passage]:
        """The factors, and their shares."""
        return [_passage(self._factors)]


class ShortRuleView:
    """One row's short rule."""

    def __init__(self, record: Record) -> None:
        self._rule = ShortRule.from_dict(record)

    def text(self) -> str:
        """As in Python."""
        return str(self._rule)

    def lines(self) -> list[dict[str, Any]]:
        """One line, with no precision if no held-out row meets the rule."""
        (line,) = self._rule._records()
        line |= {} if self._rule.covered or self._rule.proved else {"precision": None}
        return [line | {"caveats": " ".join(self._rule._warnings())}]

    def passages(self) -> list[Passage]:
        """The conditions, and their counts."""
        return [_passage(self._rule)]


def _passage(result: Factors | ShortRule) -> Passage:
    notes = [*result._notes(), *result._warnings()]
    return Passage(result._headline(), items=result._lines(), notes=notes)
