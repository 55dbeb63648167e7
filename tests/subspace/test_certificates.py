"""Both certificates: worked examples, an exhaustive attacker, and a twin in plain loops."""

import json
import math
import pickle
import subprocess
import sys
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from support.attackers import best_attack, plain_rivals

from whycert import Attribution, InputError, SubspaceEnsemble
from whycert.subspace import designs
from whycert.subspace.certificates import counts, exact
from whycert.subspace.certificates.challengers import Challenger, VoteBitsets
from whycert.subspace.certificates.results import Certificate
from whycert.subspace.certificates.statistical import IdealEnsemble
from whycert.subspace.detection import DetectionRates, detection_rates


def every_subset(features, size):
    return designs.balanced(features, size, math.comb(features, size), 0)


def cast(masks, votes, labels=2, threshold=None, design="fixed"):
    votes = np.broadcast_to(np.asarray(votes, int), len(masks))
    return Attribution.from_votes(
        masks, votes, labels=range(labels), threshold=threshold, design=design
    )


def sizes(attribution, edits, tops):
    return [attribution.certify(edits=edits, top=top).detected[edits] for top in tops]


def random_votes(random, masks):
    """Votes for two to four labels that lean one way and partly follow the features."""
    labels = int(random.integers(2, 5))
    has_threshold = labels == 2 and random.random() < 0.5
    threshold = Fraction(int(random.integers(1, 11)), 10) if has_threshold else None
    pull = masks @ random.normal(size=(masks.shape[1], labels)) / np.sqrt(masks.sum(axis=1).max())
    pull += random.normal(size=pull.shape) * random.random()
    pull[:, random.integers(labels)] += random.uniform(0, 5)
    return pull.argmax(axis=1), labels, threshold


def small_ensemble(seed):
    random = np.random.default_rng(seed)
    features, size = [(5, 1), (5, 2), (6, 2), (7, 1), (7, 2), (8, 1)][random.integers(6)]
    samples = int(random.integers(4, 15))
    masks = [
        every_subset(min(features, 6), size),
        designs.balanced(features, size, samples, seed),
        designs.independent(features, size, samples, seed),
        np.eye(samples, features, dtype=bool) | (random.random((samples, features)) < 0.1),
    ][seed % 4]
    return masks, *random_votes(random, masks)


def larger_ensemble(seed):
    random = np.random.default_rng(seed)
    draw = designs.balanced if seed % 2 else designs.independent
    masks = draw(11, int(random.integers(1, 4)), int(random.integers(60, 400)), seed)
    return masks, *random_votes(random, masks)


def test_example_shapley_values():
    masks = every_subset(4, 2)
    attribution = cast(masks, masks[:, 0])
    assert attribution.shapley_values(label=1) == pytest.approx([13 / 24] + [-1 / 72] * 3)


def test_example_unanimous_votes():
    attribution = cast(every_subset(6, 2), 0)
    certificate = attribution.certify(edits=3, top=6)
    assert (certificate.radius, certificate.rivals) == (1, (None, (0, 0), (3, 3, 3)))
    assert sizes(attribution, 2, range(1, 6)) == [1, 2, 2, 2, 2]
    assert sizes(attribution, 3, range(1, 6)) == [0, 0, 0, 1, 2]


def test_example_two_thirds_of_the_votes_are_not_robust():
    masks = every_subset(10, 2)
    attribution = cast(masks, masks[:, :4].any(axis=1))
    certificate = attribution.certify(edits=2, top=10)
    assert (certificate.radius, certificate.rivals) == (0, ((0,), (6, 8)))
    assert sizes(attribution, 1, [1]) == [1]
    assert sizes(attribution, 2, range(1, 8)) == [0] * 6 + [1]


def test_example_an_unused_label_absorbs_votes():
    masks = every_subset(7, 2)
    attribution = cast(masks, ~masks[:, :3].any(axis=1), labels=3)
    assert attribution.certify(edits=1, top=7).rivals == ((4,),)
    assert sizes(attribution, 1, range(1, 6)) == [0, 0, 0, 0, 1]


def test_example_threshold():
    attribution = cast(every_subset(8, 2), 0, threshold=0.2)
    assert attribution.certify(edits=2, top=8).rivals == ((0,), (0, 6))
    certificate = attribution.certify(edits=2, top=3)
    assert (certificate.detection_size, certificate.detection_rate) == (1, 0.5)


def test_example_statistical():
    attribution = cast(designs.balanced(20, 4, 1000, 0), 0, design="independent")
    ideal = IdealEnsemble(attribution.masks, attribution.votes, attribution.rule, 0.01)
    slack = ideal.slack(1, 3)
    figures = [ideal.bounds[0].low, *ideal.bounds[1].feature_high[:1], slack]
    figures += [ideal.least_share(members, slack) for members in (3, 2, 1)]
    expected = [0.991005, 0.044175, 0.017767, 0.934928, 0.911164, 0.911164]
    assert figures == pytest.approx(expected, abs=1e-6)
    assert attribution.certify(edits=4, top=20).rivals == (None, None, (0, 0, 0), (0, 0, 0, 16))
    certificate = attribution.certify(edits=4, top=5)
    assert (certificate.method, certificate.radius) == ("statistical", 2)
    assert certificate.detected == {1: None, 2: None, 3: 3, 4: 3}


def assert_unbeaten(certificate, attacks):
    """Returns how many claims of detection were at stake."""
    claims = 0
    for top in range(1, certificate.top + 1):
        for edits, detected in certificate.within(top=top).detected.items():
            caught = attacks[edits - 1]
            assert caught is None or (detected is not None and detected <= caught[top - 1])
            claims += bool(caught and detected and top + edits <= certificate.n_features)
    return claims


def test_no_attacker_beats_the_exact_certificate_or_its_looser_bounds():
    claims, robust, loose = np.zeros(3, int), 0, 0
    for seed in range(160):
        masks, *voting = small_ensemble(seed)
        attacks = [best_attack(masks, *voting, edits) for edits in (1, 2, 3)]
        for at, budget in enumerate((10**9, 150, 0)):
            certificate = cast(masks, *voting).certify(3, masks.shape[1], budget=budget)
            claims[at] += assert_unbeaten(certificate, attacks)
            loose += bool(certificate.loose)
            if not certificate.loose:  # The radius is exact.
                assert [w is None for w in certificate.rivals] == [a is None for a in attacks]
        robust += attacks[0] is None
    assert claims.min() > 30
    assert min(robust, loose) > 30


def test_no_attacker_beats_the_statistical_certificate():
    claims = abstentions = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        masks = every_subset(*[(5, 2), (6, 2), (8, 1)][seed % 3])
        votes, *rule = random_votes(random, masks)
        drawn = random.integers(len(masks), size=[40, 5000][seed % 5 > 0])
        sample = cast(masks[drawn], votes[drawn], *rule, design="independent")
        certificate = sample.certify(3, masks.shape[1], beta=0.001)
        abstentions += certificate.abstained
        assert certificate.abstained or sample.prediction == cast(masks, votes, *rule).prediction
        attacks = [best_attack(masks, votes, *rule, edits) for edits in (1, 2, 3)]
        claims += assert_unbeaten(certificate, attacks)
    assert claims > 50
    assert abstentions > 0


@pytest.mark.parametrize("seed", range(40))
def test_the_search_equals_plain_loops_and_counts_bound_it(seed, monkeypatch):
    monkeypatch.setattr(exact, "_SLICE", 3000)
    masks, *voting = larger_ensemble(seed)
    attribution, edits = cast(masks, *voting), 4 if seed < 8 else 3
    expected = tuple(plain_rivals(masks, *voting, count) for count in range(1, edits + 1))
    certificate = attribution.certify(edits, 11)
    assert (certificate.rivals, certificate.loose) == (expected, ())
    for top in (1, 2, 5):  # A shorter top stops the search early.
        assert attribution.certify(edits, top) == certificate.within(top=top)

    votes, rule = attribution.votes, attribution.rule
    losers = [
        Challenger(VoteBitsets(masks, votes), votes, rule, c) for c in rule.challengers(votes)
    ]
    for bound in (counts.from_features, counts.from_pairs):
        for count, rivals in enumerate(expected, 1):
            bounds = [found for each in losers if (found := bound(each, count))]
            assert rivals is None or (np.max(bounds, axis=0) >= rivals).all()


def test_a_real_edit_shows_as_certified():
    def model(texts):
        return [int("cf" in text.split()) for text in texts]

    words = [f"w{at}" for at in range(20)]
    ensemble = SubspaceEnsemble(model, labels=[0, 1])
    assert ensemble.explain(" ".join(words)).certify(3, 3).detected == {1: None, 2: None, 3: 3}
    flips = 0
    for edited in list(combinations(range(20), 3))[::60]:
        attacked = ensemble.explain(" ".join("cf" if at in edited else "x" for at in range(20)))
        flips += attacked.prediction
        assert not attacked.prediction or set(attacked.top(3)) == set(edited)
    assert flips


def test_a_long_text_gets_a_looser_bound_and_says_so():
    attribution = cast(designs.balanced(300, 60, 4000, 0), np.arange(4000) % 50 == 0)
    certificate = attribution.certify(edits=3, top=5, budget=10**4)
    assert (certificate.radius, certificate.loose) == (2, (3,))
    assert 0 < certificate.detected[3] <= attribution.certify(edits=3, top=5).detected[3]
    assert "cut short at 3 edits" in str(certificate)
    assert certificate.to_frame().loose.tolist() == [False, False, True]


def test_very_long_texts_and_many_edits_are_bounded_from_counts():
    huge = cast(designs.balanced(20_000, 2000, 200, 0), 0).certify(edits=6)
    assert (huge.radius, huge.loose) == (5, (6,))
    many = cast(np.eye(60), 0).certify(edits=40, top=40, budget=10**6)
    assert (many.radius, many.loose[0]) == (30, 31)


def test_a_thousand_labels_without_votes_count_as_one():
    attribution = cast(every_subset(10, 2), 500, labels=1000)
    assert attribution.rule.challengers(attribution.votes) == [0]
    assert attribution.certify().rivals == cast(every_subset(10, 2), 1).certify().rivals


def test_a_certificate_reads_plainly():
    assert str(cast(every_subset(6, 2), 0).certify(edits=3, top=3)).splitlines() == [
        "The label 0 has a certified radius of 1, among 6 features.",
        "  1 edit: The label cannot change.",
        "  2 edits: If the label changes, at least 2 of them will rank in the top 3.",
        "  3 edits: If the label changes, no edit is sure to rank in the top 3.",
        "The certified detection size is 0, and the rate 0%.",
        "This holds for the 15 subsets that voted, even if the attacker knows them.",
        "An edit replaces one feature, in its place.",
        "If this input was received, no attack of up to 1 edit gave it its label.",
        "What is said of the ranking takes this input to be the original.",
    ]


def test_a_robust_input_has_no_detection_size():
    certificate = cast(np.eye(9), 0).certify()
    assert (certificate.robust, certificate.radius, certificate.top) == (True, 3, 5)
    assert certificate.detection_size is certificate.detection_rate is None


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_close_votes_abstain_and_claim_nothing(threshold):
    votes = np.arange(100) < 55
    close = cast(designs.independent(8, 2, 100, 0), votes, 2, threshold, "independent")
    certificate = close.certify(edits=2, top=8)
    assert (certificate.abstained, certificate.radius) == (True, 0)
    assert certificate.detected == {1: 0, 2: 0}
    assert str(certificate).startswith("No certificate: 100 votes")


def test_our_own_independent_subsets_allow_both_methods():
    ensemble = SubspaceEnsemble(lambda ts: [0] * len(ts), labels=[0, 1], subsets="independent")
    attribution = Attribution.from_dict(ensemble.explain("a b c d e f g h i j").to_dict())
    assert attribution.certify().method == "exact-votes"
    assert "ideal ensemble" in str(attribution.certify(method="statistical"))


@pytest.mark.parametrize(
    ("masks", "design", "options", "message"),
    [
        (np.eye(6), None, {}, "design='fixed'"),
        (np.eye(6), None, {"method": "statistical"}, "design='fixed'"),
        (np.eye(6), "fixed", {"method": "statistical"}, "fail on balanced"),
        (np.eye(6), "independent", {"method": "exact-votes"}, "meet fresh ones"),
        (np.tri(6), "independent", {}, "same number"),
        (np.eye(6), "fixed", {"method": "A"}, "method must be"),
        (np.eye(6), "fixed", {"beta": 0.05}, "takes no beta"),
        (np.eye(6), "independent", {"beta": 0}, "between 0 and 1"),
        (np.eye(6), "fixed", {"edits": 0}, "edits must be"),
        (np.eye(6), "fixed", {"edits": 6}, "edits can be at most 5"),
        (np.eye(6), "fixed", {"top": 7}, "top at most 6"),
        (np.eye(6), "fixed", {"budget": -1}, "budget must be"),
        (np.eye(200), "fixed", {"edits": 101}, "at most 100"),
        (np.ones((1, 4)), "fixed", {}, "nothing to certify"),
    ],
)
def test_what_cannot_be_certified_is_refused(masks, design, options, message):
    with pytest.raises(InputError, match=message):
        cast(masks, 0, design=design).certify(**options)


def data_set():
    pairs = every_subset(10, 2)
    flippable = cast(pairs, pairs[:, :4].any(axis=1))
    return [cast(np.eye(9), 0), cast(every_subset(6, 2), 0), flippable, cast(np.eye(2), 0)]


def test_rates_count_robust_inputs_apart():
    rates = detection_rates(iter(data_set()), edits=2, top=3)
    assert rates.too_short == 1
    assert rates.at(edits=1) == (1, 3, 2, 1, 0, 0, 1.0)
    assert rates.at() == (2, 3, 1, 2, 0, 0, 0.5)
    assert rates.to_frame().rate.tolist() == [1, 1, 1, 0.25, 0.5, 0.5]
    assert "Up to 2 edits: 1 robust, 2 exposed, rate 50.0%" in str(rates)
    assert detection_rates(data_set()[:1]).at().rate is None
    with pytest.raises(InputError, match="Certify again"):
        rates.at(top=4)
    with pytest.raises(InputError, match="None of the 1 input"):
        detection_rates(data_set()[3:])
    with pytest.raises(InputError, match="got a str"):
        detection_rates(["a text"])


def test_certificates_survive_json_and_pickle():
    statistical = cast(designs.independent(8, 2, 500, 0), 0, design="independent").certify()
    for result in (data_set()[1].certify(), statistical, detection_rates(data_set())):
        saved = json.loads(json.dumps(result.to_dict(), allow_nan=False))
        assert type(result).from_dict(saved) == result == pickle.loads(pickle.dumps(result))
        assert hash(type(result).from_dict(saved)) == hash(result)
        assert "<table>" in result._repr_html_()
    with pytest.raises(InputError, match="contradict"):
        Certificate.from_dict(statistical.to_dict() | {"radius": 3})
    with pytest.raises(InputError, match="not a stored"):
        DetectionRates.from_dict(statistical.to_dict())


def test_a_label_stays_text():
    labels = ["<b>\x1b", "b"]
    found = Attribution.from_votes(np.eye(4), labels[:1] * 4, labels=labels, design="fixed")
    assert "\x1b" not in str(found.certify())
    assert "<b>" not in found.certify()._repr_html_()


@pytest.mark.parametrize(("features", "size"), [(5, 1), (6, 2), (7, 4), (3, 3)])
def test_shapley_values_equal_the_definition(features, size):
    masks = every_subset(features, size)
    votes = np.random.default_rng(size).integers(3, size=len(masks))

    def worth(coalition):
        inside = masks[:, list(coalition)].sum(axis=1) == size
        return np.mean(votes[inside] == 2) if inside.any() else 0.25

    expected = [
        sum(
            (worth({*others, at}) - worth(others)) / (features * math.comb(features - 1, count))
            for count in range(features)
            for others in combinations(set(range(features)) - {at}, count)
        )
        for at in range(features)
    ]
    attribution = cast(masks, votes, labels=3)
    assert attribution.shapley_values(label=2, empty_value=0.25) == pytest.approx(expected)
    assert not attribution.standard_errors().any()


@pytest.mark.parametrize("draw", [designs.balanced, designs.independent])
def test_standard_errors_match_the_spread_over_seeds(draw):
    weights = np.random.default_rng(0).normal(size=20) / 3
    weights -= weights.mean()
    runs = [cast(masks, masks @ weights > 0) for masks in (draw(20, 4, 200, s) for s in range(80))]
    spread = np.std([run.scores_for(1) for run in runs], axis=0)
    errors = np.mean([run.standard_errors(label=1) for run in runs], axis=0)
    assert errors.mean() / spread.mean() == pytest.approx(1, abs=0.1)


def test_estimates_say_what_they_cannot_know():
    attribution = cast(np.eye(3, 4), 0)
    assert np.isnan(attribution.standard_errors()).tolist() == [False] * 3 + [True]
    assert np.isnan(attribution.shapley_values()).tolist() == [False] * 3 + [True]
    assert attribution.standard_errors()[:3].all()
    with pytest.raises(InputError, match="same number"):
        cast(np.tri(3), 0).shapley_values()


def test_only_the_exact_certificate_loads_numba():
    program = (
        "import sys, whycert;"
        "e = whycert.SubspaceEnsemble(lambda t: [0]*len(t), labels=[0, 1], subsets='independent');"
        "a = e.explain('a b c d e'); a._repr_html_(); a.certify(method='statistical');"
        "print({'numba', 'torch', 'transformers', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
