"""Finds the sums at which one score changes a model's label, by running its real last steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError
from whycert.trees.importers.bands import in_bands
from whycert.trees.importers.blends import Blended
from whycert.trees.importers.floats import from_ranks, to_ranks
from whycert.trees.importers.reading import Reading, quietly
from whycert.trees.model.arrays import Longs
from whycert.trees.model.forest import Cutoff, Forest

_PROBES = 64
_MOST_SWITCHES = 33
_OFFSETS = {sign * step << scale for sign in (-1, 1) for scale in range(60) for step in range(32)}
_WAVERS = (
    "This model's output wavers around its threshold as the score rises, so no cut-off copies it. "
    "Move the threshold slightly; or, if it is calibrated, use method='sigmoid'."
)

Test = Callable[[Longs], NDArray[Any]]  # on the ranks of sums


def with_cutoff(forest: Forest, reading: Reading) -> Forest:
    """The forest that decides as the model does, if that is by one output and not the greatest."""
    if reading.target_transformed:
        _require_predictions(forest, reading)
    if isinstance(reading.ensemble, Blended):
        with quietly():
            return reading.ensemble.with_levels(forest, reading)
    rule = replace(forest.arithmetic, cutoff=None)
    if not reading.wrapped and (len(rule.base) > 1 or len(reading.ensemble.labels) == 1):
        return forest
    parts = [in_bands(reading, [one], np.arange(2)) for one in reading.cutoffs] or [reading]
    with quietly():
        # The label depends on just one output, so that it is constant along any other.
        found = [[_along(at, forest, part) for part in parts] for at in range(len(rule.base))]
    cutoffs = min(found, key=lambda own: min(abs(cutoff.value) for cutoff in own))
    signs = {cutoff.sign for cutoff in cutoffs if math.isfinite(cutoff.value)} or {1}
    if len(signs) > 1 or any(low.value > high.value for low, high in pairwise(cutoffs)):
        raise ModelError(_WAVERS)
    cutoff = replace(cutoffs[0], sign=signs.pop(), further=tuple(cutoffs[1:]))
    return replace(forest, arithmetic=replace(rule, cutoff=cutoff))


def _require_predictions(forest: Forest, reading: Reading) -> None:
    """Refuse a power whose inverse is undefined for some sums, where no order holds."""
    with quietly():
        if isinstance(reading.ensemble, Blended):
            outputs = reading.ensemble.extremes(forest)
        else:
            plain = replace(forest, arithmetic=replace(forest.arithmetic, cutoff=None))
            outputs = np.array(plain.sum_ranges()) / plain.arithmetic.divisor
        ends = reading.head.predict_proba(outputs)
    if np.isnan(ends).any():
        raise ModelError(
            "This TransformedTargetRegressor may predict NaN: its trees' leaves can add up to more "
            "than its transformer inverts. Use func=np.log1p and inverse_func=np.expm1, or a "
            "QuantileTransformer."
        )


def _along(output: int, forest: Forest, reading: Reading) -> Cutoff:
    rule, dtype = forest.arithmetic, forest.arithmetic.precision
    ends = [int(to_ranks(sums[output], dtype)) for sums in forest.sum_ranges()]

    def outputs(ranks: Longs) -> NDArray[Any]:
        table = np.zeros((len(ranks), len(rule.base)))
        table[:, output] = np.divide(from_ranks(ranks, dtype), rule.divisor, dtype=dtype)
        return table

    def second_wins(ranks: Longs) -> NDArray[Any]:
        return np.asarray(reading.head.predict(outputs(ranks)) == reading.labels[1])

    def probability(ranks: Longs) -> NDArray[Any]:
        return np.asarray(reading.head.predict_proba(outputs(ranks)))[:, 1]

    first, last = second_wins(np.array(ends))
    may_waver = not reading.predicts_its_sum
    switches = _switches(second_wins, ends, ends) if may_waver else _refined(second_wins, ends)
    if switches and may_waver:
        # Rounding can make the label waver where the probability is level with its value at the
        # switch. On a calibrator's plateau, that reaches to both of the plateau's ends.
        centres = [switches[0]]
        for level in probability(np.array([switches[0], switches[0] + 1])):
            for passes in (np.greater, np.greater_equal):
                centres += _refined(lambda r, p=passes, v=level: p(probability(r), v), ends)[:1]  # type: ignore[misc]
        switches = _switches(second_wins, ends, [*centres, *switches])
    if len(switches) > _MOST_SWITCHES or (switches and first == last):
        raise ModelError(_WAVERS)
    if not switches:
        return Cutoff(-np.inf if first else np.inf, output)
    # A falling label rises in the negated sum, which exceeds a switch from the next rank on.
    ranks = np.array(switches) if last else -(np.array(switches[::-1]) + 1)
    value, *reversals = from_ranks(ranks, dtype).tolist()
    return Cutoff(value, output, 1 if last else -1, tuple(reversals))


def _switches(test: Test, ends: Sequence[int], centres: Sequence[int]) -> list[int]:
    """The ranks after which a test changes, looked for on every scale around some centres."""
    ranks = {centre + offset for centre in set(centres) for offset in _OFFSETS}
    return _refined(test, sorted({*ends, *(rank for rank in ranks if ends[0] < rank < ends[1])}))


def _refined(test: Test, ranks: Sequence[int]) -> list[int]:
    """The ranks after which a test changes, between those neighbours on which it differs."""
    results, found = test(np.array(ranks)), []
    for at in np.flatnonzero(results[1:] != results[:-1]).tolist():
        low, high = ranks[at], ranks[at + 1]
        between = sorted({low + (high - low) * step // _PROBES for step in range(_PROBES + 1)})
        found += [low] if high - low == 1 else _refined(test, between)
        if len(found) > _MOST_SWITCHES:
            break
    return found
