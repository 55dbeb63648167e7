"""Settles one claim: first on the data, then by search, and then measures its worst case."""

from typing import Any

import numpy as np

from whycert.features.domain import Domain
from whycert.trees.checks.blends import BlendMaximum, BlendQuestion
from whycert.trees.checks.data_rows import DataCounts, DataRows, count_rows, row_scores
from whycert.trees.checks.examples import Examples
from whycert.trees.checks.maximum import Maximum
from whycert.trees.checks.prover import Question, find_other_decision
from whycert.trees.claims.blends import BlendClaim
from whycert.trees.claims.comparison import AlignedClaim, Objective
from whycert.trees.importers.prepared import PreparedModel
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.queries.data_scans import scan_work
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.queries.properties import HasLabel
from whycert.trees.results.caveats import Caveat
from whycert.trees.results.checks import Check, Count, ScoreRange
from whycert.trees.results.claims import Claim
from whycert.trees.search.budget import Budget


def run_check(
    claim: Claim,
    model: PreparedModel,
    domain: Domain,
    budget: Budget,
    other: PreparedModel | None = None,
) -> Check:
    """Settle a claim over a domain, as far as the budget allows."""
    comparison = AlignedClaim(claim, model.imported, domain, other.imported if other else None)
    data = DataRows.of(comparison, model)
    examples = Examples(comparison, data)
    tally = count_rows(comparison, data, _scan_budget(budget))
    start = tally.worst[1] if tally.worst else _some_point(comparison, data)
    witness, proved, maximum = tally.breaking[1] if tally.breaking else None, False, None
    if claim.kind == "rule":
        if witness is None:
            witness, proved = _find_other_label(comparison, start, budget)
    else:
        maximum = _maximum(
            comparison, comparison.objectives, comparison.greatest_changes, start, budget
        )
        # The claim comes before its worst case, and may have most of the budget.
        first = budget.part(7 * budget.left // 8)
        if claim.limit is not None:
            maximum.settle(claim.limit, first)
        elif witness is None:
            witness, proved = _find_other_decision(comparison, start, first)
        maximum.close(budget)
        if witness is None and comparison.breaks(maximum.point[None, :])[0]:
            witness = maximum.point
        proved = proved or (claim.limit is not None and maximum.bound <= claim.limit)
    if proved and witness is not None:
        raise AssertionError("A claim was both proved and broken. Please report this fault.")

    points: dict[str, tuple[int | None, Ints]] = {}
    if witness is not None:
        near = tally.breaking or (examples.near_data(witness) if len(data.rows) else None)
        points["example"] = near or (None, witness)
    if maximum is not None:
        points["worst_example"] = None, maximum.point
        points |= {"data_worst_example": tally.worst} if tally.worst else {}
    found: dict[str, Any] = examples.made(points)
    if maximum is not None:
        found |= {"worst": maximum.worst + 0.0, "bound": maximum.bound + 0.0}
    if witness is not None and len(comparison.varied) == 1:
        scored = comparison.scored
        label = comparison.position(found["example"].label) if scored[1:] else scored[0]
        found["curve"] = examples.curve(points["example"][1], label)
    return Check(
        status="fails" if witness is not None else "holds" if proved else "unknown",
        count=_count(model, data, tally),
        other_fingerprint=other.imported.fingerprint if other else None,
        left_out=comparison.refused,
        **_about(comparison, model, domain, other),
        **found,
    )


def find_range(claim: Claim, model: PreparedModel, domain: Domain, budget: Budget) -> ScoreRange:
    """The least and greatest raw score in a region."""
    comparison = AlignedClaim(claim, model.imported, domain)
    data, (side,), (label,) = DataRows.of(comparison, model), comparison.sides, comparison.scored
    scores = row_scores(comparison, data, _scan_budget(budget))
    points, fields = dict[str, tuple[int | None, Ints]](), dict[str, Any]()
    for sign, end, parts in ((-1, "least", 2), (1, "greatest", 1)):
        start, share = _some_point(comparison, data), budget.share(parts)
        if len(scores):
            start = data.points[place := int((sign * scores).argmax())]
            points[f"data_{end}_example"] = place, start

        def values(points: Ints, sign: int = sign) -> Floats:
            return sign * side.scores(points, [label])[:, 0]

        maximum = _maximum(comparison, [Objective(label, sign)], values, start, share)
        maximum.close(share)
        points[f"{end}_example"] = None, maximum.point
        fields["lower_bound" if sign < 0 else "upper_bound"] = sign * maximum.bound + 0.0
    fields |= Examples(comparison, data).made(points)
    count = _count(model, data, DataCounts(counted=len(scores)))
    return ScoreRange(count=count, **_about(comparison, model, domain), **fields)


def _scan_budget(budget: Budget) -> Budget:
    """Counting has as much work again as the searches, so that it takes none of theirs."""
    return budget.renewed(2 * scan_work(budget))


def _some_point(comparison: AlignedClaim, data: DataRows) -> Ints:
    """A point of the region. If it stands for two rows, they are equal."""
    return np.asarray(data.points[0]) if len(data.points) else comparison.region.some_point()


def _maximum(comparison: AlignedClaim, *given: Any) -> Maximum:
    return (BlendMaximum if comparison.has_blend else Maximum)(comparison, *given)


def _find_other_decision(
    comparison: AlignedClaim, start: Ints, budget: Budget
) -> tuple[Ints | None, bool]:
    given = comparison, start, budget
    if comparison.has_blend:
        return find_other_decision(*given, BlendClaim(comparison).deciding_otherwise, BlendQuestion)
    return find_other_decision(*given, comparison.deciding_otherwise, Question)


def _find_other_label(
    comparison: AlignedClaim, start: Ints, budget: Budget
) -> tuple[Ints | None, bool]:
    (side,), label = comparison.sides, comparison.position(comparison.claim.label)
    wanted = HasLabel(side.imported, side.forest, label, negated=True)
    outcome = SearchOracle(wanted, comparison.grid.domain, start).search(
        comparison.region.box, budget
    )
    return outcome.witness, outcome.refuted


def _count(model: PreparedModel, data: DataRows, tally: DataCounts) -> Count | None:
    if model.data is None:
        return None
    return Count(len(model.data), len(data.rows), tally.counted, tally.broken)


def _about(
    comparison: AlignedClaim,
    model: PreparedModel,
    domain: Domain,
    other: PreparedModel | None = None,
) -> dict[str, Any]:
    """The fields that say what a result is about."""
    scales = {side.imported.scale for side in comparison.sides}
    is_unnamed = any(side.imported.labels_are_positions for side in comparison.sides)
    return {
        "claim": comparison.claim,
        "scale": "mixed" if len(scales) > 1 else scales.pop(),
        "domain": domain,
        "model_fingerprint": model.imported.fingerprint,
        "model_caveats": (Caveat("label_positions"),) * is_unnamed
        + claim_caveats(comparison, model, other),
    }


def claim_caveats(
    comparison: AlignedClaim, model: PreparedModel, other: PreparedModel | None = None
) -> tuple[Caveat, ...]:
    """The caveats that limit what is proved of a claim."""
    is_rounded = comparison.has_blend and comparison.claim.kind != "rule"  # A rule has no scores.
    possible = [own.possible_markers for own in (model, other) if own and own.possible_markers]
    cells = tuple(dict.fromkeys(cell for own in possible for cell in own.in_model()))
    return (Caveat("marker", cells),) * bool(cells) + (Caveat("rounding"),) * is_rounded
