"""Restates a regressor's result as one about labels: the bands below, in and above its interval."""

from dataclasses import replace
from typing import Any

from whycert.display import show
from whycert.trees.audit.errors import RefutedError, require
from whycert.trees.audit.verifier import Verifier
from whycert.trees.importers.intervals import within
from whycert.trees.model.intervals import Interval
from whycert.trees.results.base import Changes, RowResult
from whycert.trees.results.counterfactuals import Counterfactual
from whycert.trees.results.reasons import Alternatives, Reason


def in_bands(result: Any, interval: Interval | None, verifier: Verifier) -> tuple[Any, Verifier]:
    """The result and verifier to check, once the real model has confirmed each stored number."""
    if verifier.model.imported.has_labels or interval is None:
        is_sound = verifier.model.imported.has_labels and interval is None
        require(is_sound, "an interval goes with a regressor without bands, and only with that.")
        return result, verifier
    model = within(verifier.model, interval)
    banded = Verifier(model, verifier.domain, verifier.prover, verifier.given)
    return _restated(result, interval, verifier), banded


def _restated(result: Any, interval: Interval, verifier: Verifier) -> Any:
    if isinstance(result, Alternatives):
        return replace(result, items=tuple(_restated(own, interval, verifier) for own in result))
    if not isinstance(result, Reason | Counterfactual) or result.interval != interval:
        raise RefutedError("its interval does not go with the rest of it.")

    def band(changes: Changes, claimed: Any) -> str:
        return interval.band_of(_confirmed(result, changes, claimed, verifier))

    own = band((), result.prediction)
    if isinstance(result, Counterfactual):
        require(result.target == str(interval), "its target is not its interval.")
        new = None if result.distance is None else band(result.new_values, result.new_prediction)
        return replace(result, prediction=own, new_prediction=new)
    require(own == str(interval), "the row's own prediction is outside its interval.")
    flips = (replace(f, prediction=band(f.changes, f.prediction)) for f in result.flips)
    return replace(result, prediction=own, flips=tuple(flips))


def _confirmed(result: RowResult, changes: Changes, claimed: Any, verifier: Verifier) -> float:
    row = verifier.checked(result._cells(changes), "a row")
    value = float(verifier.original.predict_proba(row[None, :])[0, 1])
    where = verifier.in_words(row)
    require(value == claimed, f"the model predicts {show(value)} for {where}, not {show(claimed)}.")
    return value
