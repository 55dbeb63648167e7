"""Checks factors and short rules: their counts are made again on the data, by the real model."""

import math
from typing import Any

import numpy as np

from whycert.display import json_value
from whycert.trees.audit.dependence import check_witness, outside_data
from whycert.trees.audit.errors import UnsettledError, require
from whycert.trees.audit.rules import covers, region_of
from whycert.trees.audit.shapley import shapley_by_walk
from whycert.trees.audit.verifier import Verifier
from whycert.trees.factors.codes import read_players
from whycert.trees.factors.principal import FactorOptions
from whycert.trees.factors.references import Against
from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import Floats
from whycert.trees.results.factors import Factors
from whycert.trees.results.metric import differs
from whycert.trees.results.short_rules import ShortRule
from whycert.trees.short_rules.samples import halves


def check_short_rule(rule: ShortRule, verifier: Verifier) -> str:
    """Check a short rule, and say what that confirms."""
    row, inputs = verifier.row(rule), verifier.original.layout.inputs
    region = region_of(rule.conditions, row, verifier)
    columns = [(own.feature, own.member) for own in inputs]
    require(
        not rule.one_hot or [own[1:] for own in rule.one_hot] == columns, "it has other columns."
    )
    with verifier.claim("its counts"):
        data = verifier.data()
        held = data[halves(len(data))[1]]
        # The row chose its rule, so one copy of it does not count.
        held = np.delete(held, np.flatnonzero(~differs(row, held).any(axis=1))[:1], axis=0)
        if len(held) != rule.held_out:
            raise UnsettledError(
                f"it held out {rule.held_out} rows, and this data has {len(held)}."
            )
        covered = held[covers(rule.conditions, held, verifier)]
        counts = len(covered), _count(covered, rule.prediction, verifier)
        fault = "it covers {:,} held-out rows, of which {:,} get its label.".format(*counts)
        require((rule.covered, rule.agreeing) == counts, fault)
    if rule.proved:
        with verifier.claim("that the rule is enough"):
            verifier.require_sufficient(region, rule.prediction, "the rule")
    return f"the rule's counts are right{', and it is enough' * rule.proved}."


def check_factors(found: Factors, verifier: Verifier) -> str:
    """Check factors, and say what that confirms."""
    row, scores = verifier.row(found), found.scores
    ranked = sorted((name for name in scores if scores[name] > 0), key=lambda name: -scores[name])
    require(
        list(found.principal) == ranked[: found.top], "its principal factors are not the greatest."
    )
    require(bool(found.reversible) == bool(found.flip), "its witness does not fit what it says.")
    if found.reversible:
        witness = check_witness(found, verifier)
    elif found.reversible is not None:
        with verifier.claim("that its factors never reverse the decision"):
            region = verifier.holding(row, ~np.isin(verifier.domain.names, found.features))
            verifier.require_sufficient(region, found.prediction, "the rest of the row")
    is_apart = False
    with verifier.claim("its scores and shares"):
        table = verifier.given.against if found.reference.kind == "table" else None
        if found.reference.kind == "table" and table is None:
            raise UnsettledError("that needs its reference rows: pass against=, or --against.")
        is_apart = _recount(found, row, table, verifier)
        if found.reversible:  # A value of a reference row need not be named, even if data lacks it.
            sources = [own for own in (verifier.model.data, table) if own is not None]
            outside = [set(outside_data(found, witness, verifier, own)) for own in sources]
            # Without data, it was the reference rows that lacked a value.
            is_right = set.intersection(*outside) <= set(found.outside_data) <= set.union(*outside)
            if not is_right:
                verifier.data()
            require(is_right, "it misstates which values the data has.")
    shared = " Its scores were too slow to recount apart from the code that gave them."
    return (
        f"its scores, shares and word on reversing the decision are right.{shared * (not is_apart)}"
    )


def _recount(found: Factors, row: Floats, table: Floats | None, verifier: Verifier) -> bool:
    """Check the scores and shares. Return whether separate code worked out the scores."""
    if table is None:
        verifier.data()
    players = read_players({code: list(own) for code, own in found.codes} or None, verifier.domain)
    imported = verifier.model.imported
    if imported.regresses or imported.forest.has_bands:  # All the labels share one score.
        scored = 1
        require(found.score_label == json_value(imported.score_name(1)), "it misnames its score.")
    else:
        scored = verifier.position(found.score_label)
    asked = FactorOptions(Against(found.reference.kind, table), players, scored)
    pool, label = asked.pool(verifier.model), verifier.position(found.prediction)
    if (pool.labels == label).all() or (
        own := pool.of_label(label)
    ).reference.rows != found.reference.rows:
        raise UnsettledError("it was counted on another number of reference rows.")
    point = locate(verifier.forest.grid, row[None, :])
    leaves = own.raw.direction(label, own.reference.score) * own.raw.leaf_values
    references = pool.points[pool.chosen_for(label, own.raw)]
    walked = shapley_by_walk(own.raw.summed, leaves, players.of_features, point[0], references)
    values = own.shapley.of(point)[0] if walked is None else walked
    scores = dict(zip(players.names, values.tolist(), strict=True))
    noise = 1e-9 * max(map(abs, [*scores.values(), own.reference.score, np.abs(leaves).max()]))
    weights, given = own.raw.member_weights, found.member_weights
    is_close = len(given) == len(weights) and np.allclose(given, weights, rtol=0, atol=1e-9)
    require(is_close, "it misstates the weights of the model's members.")
    require(imported.has_link or not found.before_link, "the model has no link.")
    require(scores.keys() == found.scores.keys(), "it scores other factors.")
    for name, stated, value in (
        *((f"score for {name!r}", found.scores[name], scores[name]) for name in scores),
        ("raw score", found.score, float(own.raw.at(point)[0])),
        ("references' score", found.reference.score, own.reference.score),
    ):
        require(math.isclose(stated, value, abs_tol=noise), f"its {name} should be {value}.")
    require(np.array_equal(found.reference.sample, own.reference.sample), "its sample is another.")
    principal, count = np.isin(verifier.domain.names, found.features), len(own.rows)
    alike, alone, kept = (
        _count(np.where(mask, row, own.rows), found.prediction, verifier)
        for mask in (False, principal, ~principal)
    )
    for name, stated, value in (
        ("alike", found.reference.alike, alike),
        ("alone", found.alone, alone / count),
        ("without", found.without, (count - kept) / count),
    ):
        require(math.isclose(stated, value), f"its {name} should be {value}.")
    return walked is not None


def _count(rows: Floats, label: Any, verifier: Verifier) -> int:
    return verifier.replay(list(rows)).count(label) if len(rows) else 0
