"""Blends made from forests: the tables of their curves, and sums of several models' raw scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from whycert.errors import ModelError
from whycert.trees.model.arrays import AS_SUMMED, Floats, Mask
from whycert.trees.model.blends import PIECES, Blend, CurveTables, Indices, Member
from whycert.trees.model.forest import Arithmetic, Forest
from whycert.trees.model.leaf_sums import raw_score, scores_of
from whycert.trees.model.operations import concatenate

Curve = Callable[[Floats], Floats]


def curve_tables(members: Sequence[Forest], curves: Sequence[Curve], rising: Mask) -> CurveTables:
    """The tables of some monotone curves, each over every last output that its member can have."""
    signs, knots, heights, errors = np.where(rising, 1.0, -1.0), [], [], []
    for member, curve, sign in zip(members, curves, signs.tolist(), strict=True):
        ends = sign * np.array(member.sum_ranges())[:, -1] / member.arithmetic.divisor
        room = 1e-6 * np.abs(ends).max() + 1e-30  # for the division, and for a constant member
        knots.append(np.linspace(ends.min() - room, ends.max() + room, PIECES + 1))
        heights.append(np.maximum.accumulate(curve(sign * knots[-1])))
        errors.append(raw_score(member, 1).error + 1e-3 * room)  # with that of a weighted sum
    return CurveTables(signs, *map(np.array, (knots, heights, errors)))


class Term(NamedTuple):
    """`sign` times the raw score of a forest's label."""

    forest: Forest
    label: int
    sign: int


class ScoreSum:
    """A sum of the raw scores of some forests on one grid, as a blend of all their members."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms, forests = terms, [each for term in terms for each in _members(term)]
        parts = [_curves(term) for term in terms]
        curves = [curve for own, _ in parts for curve in own]
        ends = [np.array(own.sum_ranges())[:, -1] / own.arithmetic.divisor for own in forests]
        rising = [np.diff(curve(own))[0] >= 0 for curve, own in zip(curves, ends, strict=True)]
        self.tables = curve_tables(forests, curves, np.array(rising))
        self.offset = sum(offset for _, offset in parts)

        members, trees, outputs = [], 0, 0
        for own in forests:
            rule, stop = own.arithmetic, outputs + len(own.arithmetic.base)
            span = slice(trees, trees + len(own.roots))
            members.append(Member(span, slice(outputs, stop), rule.divisor, rule.precision))
            trees, outputs = span.stop, stop
        scores = np.vstack(
            [
                np.pad(own.scores, ((0, 0), (member.outputs.start, outputs - member.outputs.stop)))
                for own, member in zip(forests, members, strict=True)
            ]
        )
        joined = concatenate(forests, scores, [base for f in forests for base in f.arithmetic.base])
        self._blend = blend = Blend(
            members=tuple(members),
            curves=tuple(curves),
            tables=self.tables,
            judge=partial(self._exceeds, np.inf),
            divisor=1.0,
            offset=self.offset,
            is_probability=False,
            levels=np.full((1, 2), np.inf),
            kind="sum of scores",
            digest=(),
        )
        self.forest = replace(joined, arithmetic=replace(joined.arithmetic, blend=blend))

    def exceeding(self, level: float) -> Forest:
        """The forest whose second label wins exactly where the sum exceeds a level."""
        blend = self._blend.cut_at(np.array([level]))
        return self.forest.with_blend(replace(blend, judge=partial(self._exceeds, level)))

    def _exceeds(self, level: float, outputs: Floats) -> Indices:
        total, start = np.zeros(len(outputs)), 0
        for forest, label, sign in self._terms:
            own = outputs[:, start : (start := start + len(forest.arithmetic.base))]
            total += sign * scores_of(forest, own, label)
        return (total > level).astype(np.intp)


def _members(term: Term) -> Sequence[Forest]:
    rule = term.forest.arithmetic
    if rule.blend:
        return term.forest.members
    if rule.link != AS_SUMMED or len(rule.base) > (2 if term.label else 1):
        raise ModelError(
            "A model that combines several others can be compared only with one that has a single "
            "score. Fit the other with a binary objective, and the same order of labels."
        )
    return [replace(term.forest, arithmetic=Arithmetic(rule.base, rule.divisor, rule.precision))]


def _curves(term: Term) -> tuple[list[Curve], float]:
    """A term as a curve for each member, and a constant."""
    forest, label, sign = term
    if not (blend := forest.arithmetic.blend):
        return [partial(_plain_score, term)], 0.0
    is_second = label > 0 or forest.has_bands
    factor = (sign if is_second else -sign) / blend.divisor
    offset = blend.offset if is_second else blend.is_probability - blend.offset
    return [partial(_scaled, curve, factor) for curve in blend.curves], sign * offset


def _scaled(curve: Curve, factor: float, last: Floats) -> Floats:
    return factor * curve(last)


def _plain_score(term: Term, last: Floats) -> Floats:
    outputs = np.pad(last[:, None], ((0, 0), (len(term.forest.arithmetic.base) - 1, 0)))
    return term.sign * scores_of(term.forest, outputs, term.label)
