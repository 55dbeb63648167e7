"""Results under linear limits and implications are confirmed, and refuted under other ones."""

from collections import Counter
from dataclasses import replace

from support.recourse_cases import real_case

LIMITS = [
    {"linear": ["x0 + 2 * x1 <= 8"]},
    {"linear": ["x0 - x1 == 1"]},
    {"implies": [{"if": {"x0": (2, 4)}, "then": {"x1": (None, 1)}}]},
]


def test_a_limit_between_features_counts_for_rows_ranges_and_bounds():
    refuted = Counter()
    for seed in range(5):
        case = real_case(seed)
        explainer, steps = case.explainer, {"x0": 1, "x1": 1}
        for (row, target, _), limits in zip(case.questions(seed, 3), LIMITS, strict=True):
            bound, free = (
                explainer.counterfactual(row, target, steps=steps, **own) for own in (limits, {})
            )
            advice = explainer.advice(row, target, mutable=["x0", "x1"], steps=steps, **limits)
            for result in (bound, advice):
                assert (verdict := explainer.verify(result)).status == "confirmed", (seed, verdict)
            if free.lower_bound < bound.lower_bound * (1 - 1e-8):
                for forged in (
                    replace(bound, constraints=free.constraints),
                    replace(free, constraints=bound.constraints),
                ):
                    assert explainer.verify(forged).status == "refuted"
                    refuted[next(iter(limits))] += 1
    assert len(refuted) == 2


def test_a_limit_by_a_model_that_is_not_stored_is_not_settled():
    case = real_case(2)
    found = case.explainer.counterfactual(case.twin.data[0], plausible=True)
    assert "not given limits such as" in case.explainer.verify(found).detail
    assert case.explainer.verify(replace(found, distance=found.distance * 2)).status == "refuted"
