"""Asks a question about labels of a regressor, whose labels are then an interval's bands."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from whycert.errors import InputError
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.intervals import within
from whycert.trees.model.intervals import Interval
from whycert.trees.queries.options import number
from whycert.trees.queries.query import Query, place

Item = TypeVar("Item")


@dataclass(frozen=True)
class WithinTolerance(Generic[Item]):
    """A task for which each row's label is that the prediction is near the row's own."""

    task: Callable[[Query], Item]
    tolerance: float

    def __call__(self, query: Query) -> Item:
        """The task's result for what `query` returned."""
        return self.task(query)

    def query(self, plain: Query) -> Query:
        """The query to put to the task, in place of the regressor's own."""
        (value,) = plain.model.imported.predictions(plain.row[None, :], [plain.label])
        if not math.isfinite(abs(value) + self.tolerance):
            raise InputError(f"The model predicts {value}, so there is no range around that.")
        model = within(plain.model, Interval(value - self.tolerance, value + self.tolerance))
        forest = replace(plain.forest, arithmetic=model.imported.forest.arithmetic)
        (placed,) = place(plain.schema, forest, plain.row[None, :])
        return Query(model, plain.row, placed, plain.budget)


def read_tolerance(imported: Imported, tolerance: Any) -> float:
    """Check the option `tolerance`."""
    _require_regressor(imported, "tolerance")
    if isinstance(tolerance, bool) or not 0 <= number("tolerance", tolerance) < math.inf:
        raise InputError(f"tolerance must be finite and at least 0; got {tolerance!r}.")
    return float(tolerance)


def read_interval(imported: Imported, at_least: Any, at_most: Any, target: Any) -> Interval:
    """Check the options `at_least` and `at_most`, of which one or both were given."""
    _require_regressor(imported, "at_least or at_most")
    if target is not None:
        raise InputError("at_least and at_most stand in place of a target. Leave target out.")
    low, high = (
        default if given is None else number(name, given)
        for name, given, default in (
            ("at_least", at_least, -math.inf),
            ("at_most", at_most, math.inf),
        )
    )
    if not (low <= high and low < math.inf and high > -math.inf and Interval(low, high).cutoffs):
        raise InputError(
            f"at_least and at_most must be finite, and in that order; got {at_least} and {at_most}."
        )
    return Interval(low, high)


def _require_regressor(imported: Imported, option: str) -> None:
    if imported.has_labels:
        raise InputError(
            f"{option} is for a regressor without bands, and this model has labels. Leave it out"
            + (", or else threshold=." if imported.regresses else ".")
        )
