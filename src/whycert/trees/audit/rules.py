"""Checks a rule: that it is enough, that it is widest, and how many rows it covers."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from whycert.features.domain import Categorical, Numeric
from whycert.trees.audit.errors import UnsettledError, require
from whycert.trees.audit.regions import Options
from whycert.trees.audit.verifier import Verifier
from whycert.trees.audit.witnesses import Witnesses
from whycert.trees.model.arrays import Floats, Mask
from whycert.trees.results.reasons import Reason
from whycert.trees.results.rules import Condition, Rule

# A printed bound is rounded inward by at most 1% of its scale, or by a float32's last digits.
_ROUNDING, _NOISE, _ZERO = 0.0102, 2.0**-20, 1e-30


class _Side(NamedTuple):
    """One way in which a condition could grow, by the places of its feature's options."""

    feature: int
    rounded: list[int]  # those that its bound may have lost to rounding, nearest first
    beyond: int | None  # the next one after those


_Grown = tuple[list[Options], list[tuple[int, int]]]  # a box, and the options that must be stopped


def region_of(conditions: Sequence[Condition], row: Floats, verifier: Verifier) -> list[Options]:
    """The rows that meet some conditions, of which the result's own must be one."""
    named = {condition.feature: condition for condition in conditions}
    require(len(named) == len(conditions), "the rule has two conditions on one feature.")
    require(named.keys() <= set(verifier.domain.names), "the rule names an unknown feature.")
    require(covers(conditions, row[None, :], verifier)[0], "the rule does not cover its own row.")
    return [
        _allowed(named[name], at, verifier) if name in named else verifier.free(at)
        for at, name in enumerate(verifier.domain.names)
    ]


def covers(conditions: Sequence[Condition], rows: Floats, verifier: Verifier) -> Mask:
    """Which checked rows meet some conditions."""
    inside = np.ones(len(rows), bool)
    for condition in conditions:
        column = rows[:, at := verifier.domain.names.index(condition.feature)]
        if condition.bounds is None:
            own = np.isin(column, _codes(condition, at, verifier))
        else:
            own = (column >= condition.bounds[0]) & (column <= condition.bounds[1])
        inside &= own | (np.isnan(column) & condition.missing)
    return inside


def check_rule(reason: Reason, rule: Rule, row: Floats, verifier: Verifier) -> None:
    """Check all that a widened reason's rule says. It then covers all that the reason does."""
    for condition in rule.conditions:
        fault = f"the rule's condition on {condition.feature!r} does not fit the reason."
        require(condition.feature in reason.features, fault)
    region = region_of(rule.conditions, row, verifier)
    if rule.covered is not None or rule.data_rows is not None:
        with verifier.claim("how many rows the rule covers"):
            _recount(rule, verifier)
    with verifier.claim("that the rule is enough"):
        is_proved = False
        with verifier.claim("that the rule is widest"):
            is_proved = _require_widest(reason, rule, row, region, verifier)
        if not is_proved:
            verifier.require_sufficient(region, reason.prediction, "the rule")


def _codes(condition: Condition, at: int, verifier: Verifier) -> list[float]:
    codes = [verifier.code(at, label) for label in (*condition.categories, condition.unseen)]
    return sorted(code for code in codes if not math.isnan(code))


def _allowed(condition: Condition, at: int, verifier: Verifier) -> Options:
    feature = verifier.domain.features[at]
    require(
        feature.missing or not condition.missing,
        f"the rule lets {feature.name!r} be missing, and its domain does not.",
    )
    if isinstance(feature, Numeric):
        require(not _codes(condition, at, verifier), f"{feature.name!r} has no categories.")
        return verifier.options(
            at, [condition.bounds] if condition.bounds else [], condition.missing
        )
    listed = sorted(
        verifier.code(at, label) for label in (*condition.categories, *condition.excluded)
    )
    complete = condition.bounds is None and listed == list(range(len(feature.categories)))
    require(complete, f"the rule's condition on {feature.name!r} does not list its categories.")
    return Options.exactly([*_codes(condition, at, verifier), *[math.nan] * condition.missing])


def _data_of(rule: Rule, verifier: Verifier) -> Floats:
    if len(data := verifier.data()) != rule.data_rows:
        raise UnsettledError(f"it counted {rule.data_rows} rows, and this data has {len(data)}.")
    return data


def _recount(rule: Rule, verifier: Verifier) -> None:
    data = _data_of(rule, verifier)
    inside = covers(rule.conditions, data, verifier)
    for column, feature in zip(data.T, verifier.domain.features, strict=True):
        if isinstance(feature, Categorical) and feature.categories:  # Unseen labels never count.
            inside &= column != len(feature.categories)
    count = int(inside.sum())
    require(rule.covered in (None, count), f"the rule covers {count:,} rows of the data.")


def _require_widest(
    reason: Reason, rule: Rule, row: Floats, region: list[Options], verifier: Verifier
) -> bool:
    """Find a box that is enough, that witnesses stop on every side, and that rounds to the rule.

    Return whether that took a proof, which then covers the rule too: the box holds its region.
    """
    if not set(reason.features) - set(rule.unproved):
        return False
    if rule.data_rows is not None:  # Its bounds were rounded to suit the data.
        _data_of(rule, verifier)
    held, every, sides = {}, {}, []
    for condition in rule.conditions:
        at = verifier.domain.names.index(condition.feature)
        every[at], own = verifier.free(at), region[at].lows
        held[at] = np.isnan(every[at].lows) & np.isnan(own).any()
        numbers = np.flatnonzero(~np.isnan(every[at].lows))
        held[at][numbers[every[at].highs[numbers].searchsorted(own[~np.isnan(own)])]] = True
        sides += _sides(condition, rule, every[at], held[at], float(row[at]), verifier)
    witnesses = Witnesses(verifier, reason, row)

    def slab(box: list[Options], at: int, option: int) -> list[Options]:
        return [*box[:at], every[at][option : option + 1], *box[at + 1 :]]

    def is_enough(claim: str, box: list[Options]) -> bool:
        return verifier.other_label(claim, box, reason.prediction) is None

    def unrounded(first: list[_Side]) -> _Grown:
        """Let sides take back what rounding may have cost them: some at once, the others in turn.

        A witness stops a side for good, since the box only grows. Return the box, and the next
        option of each side that no witness stopped.
        """
        box, taken, ends = list(region), {at: own.copy() for at, own in held.items()}, []
        others = deque(side for side in sides if side not in first)
        for waiting in (*(deque([side]) for side in first), others):
            while waiting:
                at, rounded, _ = side = waiting.popleft()
                if rounded and not witnesses.changes(at, slab(box, at, rounded[0])):
                    taken[at][rounded[0]] = True
                    box[at] = every[at][taken[at]]
                    waiting.append(side._replace(rounded=rounded[1:]))
                elif not rounded and side.beyond is not None:
                    ends.append((at, side.beyond))
        return box, ends

    # One side's gain can stop another too early, so each rounded side gets a turn at going first.
    firsts = [[], *([side] for side in sides if side.rounded)]
    hinted = [_hinted(rule, region, every, held, sides, verifier)] if rule.hints else []
    for grown, ends in chain(hinted, map(unrounded, firsts)):
        unstopped = [
            (at, end) for at, end in ends if not witnesses.changes(at, slab(grown, at, end))
        ]
        witnesses.replay()
        if not unstopped and grown == region:
            return False
        if not unstopped and is_enough("the unrounded rule is enough", grown):
            return True
    for at, rounded, _ in sides:  # Refute it only if a side could grow however the others were cut.
        held[at][rounded] = True
        grown[at] = every[at][held[at]]
    for at, end in unstopped:
        fault = f"the rule is not widest: {verifier.domain.names[at]!r} can take more values."
        require(not is_enough("a wider rule is enough", slab(grown, at, end)), fault)
    raise UnsettledError("no widest box was found that its bounds could be rounded from.")


def _hinted(
    rule: Rule,
    region: list[Options],
    every: dict[int, Options],
    held: dict[int, Mask],
    sides: list[_Side],
    verifier: Verifier,
) -> _Grown:
    """Let each side take back what its hint says, as far as rounding may have cost it that."""
    box, taken, ends = list(region), {at: own.copy() for at, own in held.items()}, []
    hints = dict(rule.hints)
    for at, rounded, beyond in sides:
        low, high = hints.get(name := verifier.domain.names[at], (math.inf, -math.inf))
        stop = beyond
        for option in rounded:
            if not (low <= every[at].highs[option] and every[at].lows[option] <= high):
                stop = option
                break
            taken[at][option] = True
            box[at] = every[at][taken[at]]
        if stop is not None and name not in rule.unproved:
            ends.append((at, stop))
    return box, ends


def _sides(
    condition: Condition, rule: Rule, every: Options, held: Mask, own: float, verifier: Verifier
) -> list[_Side]:
    at, is_missing = verifier.domain.names.index(condition.feature), np.isnan(every.lows)
    numbers, inside = np.flatnonzero(~is_missing), np.flatnonzero(held & ~is_missing)
    is_claimed = condition.feature not in rule.unproved
    if isinstance(verifier.domain.features[at], Categorical):
        return [_Side(at, [], option) for option in np.flatnonzero(~held & is_claimed).tolist()]
    sides = [_Side(at, [], 0)] * bool(is_claimed and is_missing[0] and not held[0])
    if condition.bounds is None or not len(inside):
        return sides + [_Side(at, [], int(end)) for end in {numbers[0], numbers[-1]} if is_claimed]
    marks = [*verifier.forest.grid.cuts[at], *[own] * (not math.isnan(own))]
    spread = max(marks, default=0.0) - min(marks, default=0.0)
    usual = verifier.model.schema.usual.features[at]
    is_whole = rule.data_rows is not None and getattr(usual, "whole", False) and not own % 1 > 0
    # Each way has its last option in the rule and then those beyond. Going down, all is negated.
    for bound, way, edges in (
        (-condition.bounds[0], numbers[numbers <= inside[0]][::-1], -every.lows),
        (condition.bounds[1], numbers[numbers >= inside[-1]], every.highs),
    ):
        reach, room = edges[way], _ROUNDING * min(float(np.fmax(abs(bound), abs(own))), spread)
        if is_whole:
            reach, room = np.floor(reach), float(bound % 1 > 0)
        elif -_ROUNDING <= bound <= 0 and (np.abs(reach) < _ZERO).any():
            room = max(room, -bound)  # A threshold at 0 has no scale of its own.
        near = int((reach <= bound + max(room, _NOISE * abs(bound)) + _ZERO).sum())
        fault = f"the rule is not widest: {condition.feature!r} can take more values."
        require(near or not is_claimed, fault)
        beyond = int(way[near]) if is_claimed and near < len(way) else None
        sides.append(_Side(at, way[1:near].tolist(), beyond))
    return sides
