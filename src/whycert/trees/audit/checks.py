"""Checks a claim about a whole model: its examples, its counts, and the proofs of its bounds.

The claim becomes the same questions as in the search, and the checker must accept a refutation of
each. So the checker vouches for the search, and not for `claims/`, which states the questions.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from whycert.features.domain import Categorical
from whycert.trees.audit.errors import RefutedError, UnsettledError, require
from whycert.trees.audit.proofs import Beats
from whycert.trees.audit.regions import Options
from whycert.trees.audit.verifier import Verifier, code_of
from whycert.trees.checks.blends import member_maxima
from whycert.trees.checks.checking import claim_caveats
from whycert.trees.checks.data_rows import DataRows, count_rows, row_scores
from whycert.trees.checks.examples import Examples
from whycert.trees.checks.maximum import Maximum
from whycert.trees.claims.blends import BlendClaim, BlendDemand
from whycert.trees.claims.comparison import AlignedClaim, Case, Objective
from whycert.trees.claims.replay import replayed
from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.blends import Blend
from whycert.trees.model.leaf_sums import LeafSum, conjunction
from whycert.trees.model.regions import Region
from whycert.trees.results.checks import Check, Count, ModelResult, ScoreRange
from whycert.trees.results.claims import Claim, Example
from whycert.trees.search.budget import Budget

_MEMBER_WORK = 20_000_000  # on the search for the rows that change a blend's members most


def check_claim(check: Check, verifier: Verifier) -> str:
    """Check a check, and say what that confirms."""
    claim, other = check.claim, None
    require(claim.kind != "range", "it claims nothing.")
    if claim.kind == "agreement":
        other = verifier.other.imported if verifier.other else None
        if other is None or other.fingerprint != check.other_fingerprint:
            raise UnsettledError("that needs the other model: pass it as other=, or --other.")
    comparison = AlignedClaim(claim, verifier.model.imported, verifier.domain, other)
    require(comparison.refused == check.left_out, "it leaves out other values than it says.")
    points = _replay(check, comparison, verifier)
    require(("example" in points) == (check.status == "fails"), "its status and example disagree.")
    if check.example is not None:
        require(comparison.breaks(points["example"][None, :])[0], "its example keeps the claim.")
    if check.curve:
        examples = Examples(comparison, DataRows.of(comparison, verifier.model))
        label = comparison.scored[int(comparison.changes(points["example"][None, :]).argmax())]
        require(check.curve == examples.curve(points["example"], label), "its curve is false.")

    if claim.kind == "rule":
        require(check.worst is None and check.bound is None, "a rule has no worst case.")
    else:
        worst, bound = check.examples["worst_example"].change, check.bound
        require(check.worst == worst, "its worst rows do not show its worst case.")
        if bound is None or not bound >= worst:
            raise RefutedError("its bound is below its worst case.")
        if check.status == "holds" and claim.limit is not None:
            require(bound <= claim.limit, "its bound is above the claim's limit.")
        with verifier.claim("its bound"):
            if not _holds_by_members(comparison, bound, points["worst_example"], verifier):
                for objective in comparison.objectives:
                    _prove_bound(comparison, objective, bound, comparison.changes, verifier)
    if check.status == "holds" and claim.limit is None:
        with verifier.claim("that it holds"):
            _prove_decisions(comparison, verifier)

    with verifier.claim("its counts"):
        if (data := _counted_rows(check, comparison, verifier)) is not None:
            tally = count_rows(comparison, data, Budget())
            require(check.count and tally.broken == check.count.broken, "its count is wrong.")
            most = tally.worst and float(comparison.changes(tally.worst[1][None, :]).max())
            require(most == check.data_worst, "its worst case in the data is not the worst.")
    said = {"holds": "the claim holds", "fails": "the claim fails on its example"}
    bounded = "" if check.bound is None else ", with the worst case and bound stated"
    return f"{said.get(check.status, 'the claim is left open')}{bounded}."


def check_range(found: ScoreRange, verifier: Verifier) -> str:
    """Check a score range, and say what that confirms."""
    require(found.claim.kind == "range", "it is not about a range.")
    comparison = AlignedClaim(found.claim, verifier.model.imported, verifier.domain)
    _replay(found, comparison, verifier)
    (side,), (label,) = comparison.sides, comparison.scored
    inside = found.lower_bound <= found.least <= found.greatest <= found.upper_bound
    require(inside, "its scores lie outside its bounds.")
    for sign, bound in ((-1, -found.lower_bound), (1, found.upper_bound)):

        def values(points: Ints, sign: int = sign) -> Floats:
            return sign * side.scores(points, [label])

        with verifier.claim("its bounds"):
            _prove_bound(comparison, Objective(label, sign), bound, values, verifier)
    with verifier.claim("its counts"):
        if (data := _counted_rows(found, comparison, verifier)) is not None:
            scores = row_scores(comparison, data, Budget())
            ends = [found.data_least_example, found.data_greatest_example]
            stated = [example.scores[0] for example in ends if example]
            own = [scores.min(), scores.max()] if len(scores) else []
            require(stated == own, "its range in the data is not the data's.")
    return "every score lies within the bounds."


def _replay(result: ModelResult, comparison: AlignedClaim, verifier: Verifier) -> dict[str, Ints]:
    """The point of each example, which must be one of the claim's and be as the real model says."""
    domain = comparison.domain
    _require_as_worded(result.claim, comparison, verifier)
    other = verifier.other if result.claim.kind == "agreement" else None
    verifier.caveats += map(str, claim_caveats(comparison, verifier.model, other))
    scales = {side.imported.scale for side in comparison.sides}
    require(result.scale == ("mixed" if len(scales) > 1 else scales.pop()), "its scale is false.")
    if not result.examples:
        return {}
    rows = np.array([_row(comparison, example) for example in result.examples.values()])
    points = locate(comparison.grid, rows)
    require(comparison.holds_rows(rows, points).all(), "an example lies outside the region.")
    if result.claim.kind == "monotone":
        rank = comparison.order.tolist().index
        pairs = points[:, [comparison.varied[0], len(domain.features)]].tolist()
        require(all(rank(a) <= rank(b) for a, b in pairs), "an example's rows are out of order.")
    if (real := replayed(comparison, rows)) is None:
        raise RefutedError("the real model contradicts whycert's copy on an example.")
    for example, own in zip(result.examples.values(), real, strict=True):
        bare = replace(example, data_row=None, changed=())
        require(bare.to_dict() == own.to_dict(), "an example is not as the real model has it.")
    if result.claim.kind == "monotone":  # An example's `change` has no sign.
        require((comparison.changes(points) >= 0).all(), "an example's score goes the other way.")
    return dict(zip(result.examples, points, strict=True))


def _require_as_worded(claim: Claim, comparison: AlignedClaim, verifier: Verifier) -> None:
    """Refute a claim whose sentence names rows that its region does not hold."""
    domain, accepted = comparison.domain, verifier.model.schema.accepted
    is_about_labels = claim.limit is None and claim.kind != "range"
    require(verifier.model.imported.has_labels or not is_about_labels, "the model has no labels.")
    require(
        all(getattr(feature, "unseen", None) is None for feature in verifier.domain.features),
        "its domain has an unseen category.",
    )
    for condition in claim.conditions:
        feature = domain.features[at := domain.names.index(condition.feature)]
        listed = [*condition.categories, *condition.excluded]
        if isinstance(feature, Categorical):
            is_whole = sorted(map(feature.codes.__getitem__, listed)) == [*range(feature.size)]
            fault = f"its condition on {feature.name!r} does not list its categories."
            require(is_whole and condition.bounds is None, fault)
        else:
            require(not listed, f"{feature.name!r} has no categories.")
        is_filled = verifier.domain.features[at].missing < accepted.features[at].missing
        require(
            not (condition.missing and is_filled),
            f"its condition lets {feature.name!r} be missing, and its domain does not.",
        )
    for feature in (domain.features[at] for at in comparison.varied if claim.order):
        require(isinstance(feature, Categorical), f"{feature.name!r} has no categories.")


def _row(comparison: AlignedClaim, example: Example) -> Floats:
    """The first row, and the second's varied features. The replay shows if more of them differ."""
    values = [*example.values[0], *(example.values[-1][at] for at in comparison.varied)]
    return np.array([*map(code_of, comparison.grid.domain.features, values)])


def _counted_rows(
    result: ModelResult, comparison: AlignedClaim, verifier: Verifier
) -> DataRows | None:
    """The rows that a result counted, once those that its examples cite are checked."""
    cited = {name: own for name, own in result.examples.items() if own.data_row is not None}
    if (count := result.count) is None:
        require(
            not any("data" in name for name in result.examples) and not cited, "it has no data."
        )
        return None
    if len(verifier.data()) != count.data_rows:
        raise UnsettledError(f"it was made with {count.data_rows:,} rows, and this data is other.")
    data = DataRows.of(comparison, verifier.model)
    counted = min(max(count.counted, 0), len(data.rows))
    expected = Count(count.data_rows, len(data.rows), counted, count.broken)
    require(count == expected, "another number of rows meets its conditions.")
    for name, example in result.examples.items():
        is_real = example.data_row is not None and not example.changed
        require(is_real or "data" not in name, "its worst case in the data holds no real row.")
    places = {number: place for place, number in enumerate(data.numbers.tolist())}
    found = {
        name: (places[own.data_row], locate(comparison.grid, _row(comparison, own)[None, :])[0])
        for name, own in cited.items()
    }
    for name, own in Examples(comparison, data).made(found).items():
        require(own.to_dict() == cited[name].to_dict(), "an example is not from the row it cites.")
    return DataRows(data.numbers[:counted], data.rows[:counted], data.points[:counted])


def _prove_bound(
    comparison: AlignedClaim,
    objective: Objective,
    bound: float,
    values: Callable[[Ints], Floats],
    verifier: Verifier,
) -> None:
    """Refute the result unless an objective never exceeds a bound."""
    if (point := _beyond(comparison, objective, bound, values, verifier)) is not None:
        value = abs(float(values(point[None, :]).max()))
        raise RefutedError(f"its bound is false: some row reaches {value}.")


def _holds_by_members(
    comparison: AlignedClaim, bound: float, start: Ints, verifier: Verifier
) -> bool:
    """Whether a bound on a blend's change follows from proved bounds on its members' changes.

    Two rows' trees cancel in a member, so these proofs are far smaller than the whole blend's. The
    ordinary search only suggests how to share the bound among the members.
    """
    blend = comparison.sides[0].forest.arithmetic.blend
    if not (blend and comparison.varied and comparison.score_cases):
        return False
    maxima = member_maxima(comparison, start, verifier.prover.budget.part(_MEMBER_WORK))
    members = [comparison.of_member(at) for at in range(len(maxima))]
    proved = np.full(len(members), np.inf)
    while (levels := _shared_out(blend, maxima, bound)) is not None:
        for at in np.flatnonzero(levels < proved).tolist():
            own, level = members[at], levels.item(at)
            found = (_beyond(own, each, level, own.changes, verifier) for each in own.objectives)
            if (point := next((each for each in found if each is not None), None)) is not None:
                maxima[at].offer(point)
                break
            proved[at] = level
        else:
            break
    return blend.greatest_change(proved) <= bound


def _shared_out(blend: Blend, maxima: Sequence[Maximum], bound: float) -> Floats | None:
    """By member, a change as far above its worst known as keeps the blend's within a bound."""
    worsts = np.array([own.worst for own in maxima]).clip(0)
    if blend.greatest_change(worsts) > bound:
        return None
    levels, step = worsts, np.array([own.worst or own.bound for own in maxima]).clip(0) * 8
    for _ in range(20):
        levels = levels + step if blend.greatest_change(levels + step) <= bound else levels
        step /= 2
    return levels


def _beyond(
    comparison: AlignedClaim,
    objective: Objective,
    bound: float,
    values: Callable[[Ints], Floats],
    verifier: Verifier,
) -> Ints | None:
    """A point whose value exceeds a bound, or None if an objective provably never does."""
    cases = comparison.score_cases
    if not cases:
        return None
    if comparison.has_blend:
        goals = _demanded(BlendClaim(comparison).exceeding(objective, bound))
    else:
        goals = _goals(comparison.exceeding(objective, bound))
    for region in _regions(cases):
        for point in _candidates(comparison, region, goals, "the bound is never passed", verifier):
            if not values(point[None, :]).max() <= bound:
                return point
    return None


def _prove_decisions(comparison: AlignedClaim, verifier: Verifier) -> None:
    """Refute the result unless no point breaks a claim about labels."""
    regions = comparison.decision_regions()
    if comparison.claim.kind == "rule":
        forest, own = comparison.sides[0].forest, comparison.position(comparison.claim.label)
        rivals = (at for at in range(len(comparison.labels)) if at != own)
        questions: Iterator[list[Beats]] = ([Beats(forest, rival, own)] for rival in rivals)
    elif comparison.has_blend:
        questions = map(_demanded, BlendClaim(comparison).deciding_otherwise() if regions else ())
    else:
        questions = map(_goals, comparison.deciding_otherwise() if regions else ())
    for goals in questions:
        for region in regions:
            for point in _candidates(comparison, region, goals, "the claim holds", verifier):
                require(not comparison.breaks(point[None, :])[0], "some row breaks the claim.")


def _regions(cases: Sequence[Case]) -> Iterator[Region]:
    for case in cases:
        yield from [case.region] if case.chain is None else _regions(case.parts())


def _goals(margins: Sequence[LeafSum]) -> list[Beats]:
    return [Beats(conjunction([margin])[0], 0, 1) for margin in margins]


def _demanded(demand: BlendDemand) -> list[Beats]:
    return _goals(demand.margins) + [
        Beats(forest, label, rival)
        for forest, label in demand.labels
        for rival in (label - 1, label + 1)
        if 0 <= rival < forest.label_count
    ]


def _candidates(
    comparison: AlignedClaim, region: Region, goals: list[Beats], claim: str, verifier: Verifier
) -> Iterator[Ints]:
    """See `Comparison.candidates`. That they have run out is on the checker's word."""
    grid = comparison.grid

    def find(part: Region) -> Ints | None:
        options = [Options.of_cells(grid, at, part.cells(at)) for at in range(len(grid.cuts))]
        row = verifier.prover.find(claim, options, goals, lambda _: True)
        return None if row is None else locate(grid, row[None, :])[0]

    return comparison.candidates(region, find)
