"""A label's *lead*: how far its raw score is inside its cut-offs, or ahead of every other's."""

from dataclasses import replace

import numpy as np

from whycert.trees.model.arrays import AS_SUMMED, Floats
from whycert.trees.model.forest import Cutoff, Forest


def leads(forest: Forest, raw_scores: Floats, label: int) -> Floats:
    """The lead of a label at each of some rows, given their outputs before any link."""
    rule = forest.arithmetic
    if rule.cutoff or rule.blend:
        (low, high), output = forest.band(label), rule.cutoff.output if rule.cutoff else -1
        scores = raw_scores[:, output] * (rule.scale or 1) + rule.bias
        scores = rule.blend.score(raw_scores) if rule.blend else scores
        return np.asarray(np.minimum(scores - low, high - scores))
    others = np.delete(raw_scores, label, axis=1).max(axis=1, initial=-np.inf)
    return np.asarray((raw_scores[:, label] - others) / _gap_per_lead(forest))


def with_margin(forest: Forest, label: int, margin: float) -> Forest:
    """The forest that gives a label only where its lead is at least the margin, up to rounding."""
    rule = forest.arithmetic
    extra = margin * rule.divisor / abs(rule.scale or 1)
    if (blend := rule.blend) is not None:
        # The label is certain only beyond the levels, however small the margin.
        cutoffs, gaps = blend.cutoffs, np.diff(blend.levels)[:, 0] / 2 + blend.tables.slack
        shifts = np.maximum(margin, np.where(np.isfinite(gaps), gaps, 0) / blend.divisor)
        if label:
            cutoffs[label - 1] += shifts[label - 1]
        cutoffs[label : label + 1] -= shifts[label : label + 1]
        return forest.with_blend(blend.cut_at(np.maximum.accumulate(cutoffs)))
    if (cutoff := rule.cutoff) is not None:
        lines = cutoff.switches
        low = max(lines[label - 1]) + extra if label else -np.inf
        high = max(low, lines[label][0] - extra) if label < len(lines) else np.inf
        # The neighbouring bands grow by what the label's own band gives up.
        values = [line[0] for line in lines[: max(label - 1, 0)]] + [low] * bool(label)
        values += [high if not at else max(line[0], high) for at, line in enumerate(lines[label:])]
        first, *further = (Cutoff(value, cutoff.output, cutoff.sign) for value in values)
        rule = replace(rule, cutoff=replace(first, further=tuple(further)))
    else:
        base = list(rule.base)
        base[label] = float(rule.precision(base[label] - extra * _gap_per_lead(forest)))
        rule = replace(rule, base=tuple(base), link=AS_SUMMED)
    return replace(forest, arithmetic=rule)


def _gap_per_lead(forest: Forest) -> int:
    """Two probabilities that sum to 1 are twice as far apart as either is from a half."""
    return 2 if len(forest.arithmetic.base) == 2 and forest.arithmetic.link == AS_SUMMED else 1
