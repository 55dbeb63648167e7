"""Votes that stop once decided, shared batches, the choice of a drop rate, and two labels."""

import hashlib
import json
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest

import whycert
from whycert import Attribution, DropRateChoice, InputError, SubspaceEnsemble, choose_drop_rate
from whycert.subspace.voting import VotingRule


def words(count, stem="w"):
    return " ".join(f"{stem}{at}" for at in range(count))


class Recording:
    def __init__(self, rule):
        self.rule, self.batches = rule, []

    def __call__(self, batch):
        self.batches.append(batch)
        return self.rule(batch)


def triggered(texts):
    return ["safe" if "zq" in text.split() else "scam" for text in texts]


@pytest.mark.parametrize(
    ("labels", "threshold"), [(2, None), (3, None), (2, 0.2), (2, 0.5), (2, 1)]
)
def test_a_vote_is_called_decided_only_if_every_ending_agrees(labels, threshold):
    rule, total = VotingRule.checked(range(labels), threshold), 5
    endings = {}
    for votes in product(range(labels), repeat=total):
        for cast in range(total + 1):
            endings.setdefault(votes[:cast], set()).add(rule.winner(np.array(votes)))
    for votes, winners in endings.items():
        more = rule.votes_to_decide(np.array(votes, np.intp), total)
        assert 0 <= more <= total - len(votes)
        assert more or len(winners) == 1


@pytest.mark.parametrize(
    "options", [{"labels": [2, 0, 1]}, {}, {"labels": [0, 1], "threshold": 0.4}, {"labels": [1, 0]}]
)
def test_stopping_early_gives_the_label_of_all_the_votes(options):
    count = len(options.get("labels", "abcd"))

    def model(texts):
        return [hashlib.sha256(text.encode()).digest()[0] % count for text in texts]

    ensemble = SubspaceEnsemble(model, n_samples=12, drop_rate=0.5, batch_size=7, **options)
    texts = [words(1 + at % 9, f"t{at}_") for at in range(120)]
    found = list(ensemble.explain_each(texts))
    assert found == [ensemble.explain(text) for text in texts]
    assert ensemble.predict(texts) == [each.prediction for each in found]
    assert ensemble.predict(texts[:20]) == list(map(ensemble.predict, texts[:20]))


def test_a_unanimous_vote_stops_just_past_half_and_inputs_share_batches():
    model = Recording(triggered)
    ensemble = SubspaceEnsemble(model, labels=["safe", "scam"], n_samples=20, batch_size=100)
    assert ensemble.predict([words(30, f"t{at}_") for at in range(25)]) == ["scam"] * 25
    assert list(map(len, model.batches)) == [100, 100, 75]


def test_images_and_rows_share_batches_only_where_they_stack():
    images = [np.full((4, 4), 9), np.zeros((4, 4), int), np.full((6, 6), 9)]
    model = Recording(lambda batch: batch.max(axis=(1, 2)) > 0)
    ensemble = SubspaceEnsemble(model, features=whycert.Patches(size=2))
    assert ensemble.predict(images) == [True, False, True]
    assert [batch.shape[:2] for batch in model.batches] == [(6, 4), (19, 6)]

    table = pd.DataFrame({"a": [1, 5, 9], "b": [1, 5, 9], "job": list("xyx")})
    model = Recording(lambda rows: (rows.a + rows.b > 10).tolist())
    ensemble = SubspaceEnsemble(model, features=whycert.Columns(table), drop_rate=0.5)
    assert ensemble.predict(table) == [False, False, True]
    assert [batch.dtypes.tolist() for batch in model.batches] == [table.dtypes.tolist()]
    assert choose_drop_rate(model, table, features=whycert.Columns(table)).drop_rate == 0.95


def test_the_highest_drop_rate_that_keeps_the_accuracy_is_chosen():
    texts = [f"zq {words(9)}", f"zq zq zq {words(7)}", words(10), words(8)]
    truth = ["safe", "safe", "scam", "safe"]
    assert choose_drop_rate(triggered, texts, accuracy=1).drop_rate == 0.5
    choice = choose_drop_rate(triggered, texts, truth, accuracy=0.5, rates=[0.5, 0.8, 0.9])
    assert (choice.tried, choice.base_accuracy) == (((0.9, 0.25), (0.8, 0.5)), 0.75)
    assert DropRateChoice.from_dict(json.loads(json.dumps(choice.to_dict()))) == choice
    assert "right on 50.0% of 4 inputs" in str(choice)
    with pytest.raises(InputError, match=r"best was 0\.750, at 0\.5.*fine_tune"):
        choose_drop_rate(triggered, texts, truth, accuracy=0.9)
    for X, y, message in (([], None, "at least one"), (texts, [0], "1 label"), ("a", None, "list")):
        with pytest.raises(InputError, match=message):
            choose_drop_rate(triggered, X, y)


def test_every_output_shows_a_resisted_trigger():
    ensemble = SubspaceEnsemble(triggered, labels=["safe", "scam"])
    found = ensemble.explain(f"{words(14)} zq", compare=True)
    assert (found.prediction, found.differs, found.other_prediction) == ("scam", True, "safe")
    assert found.top(15)[-1] == 14
    assert "predicts safe instead. The best scores for that label:\n  0.0667  zq" in str(found)
    assert "predicts safe instead" in found._repr_html_()
    assert found.to_frame().other_score.argmax() == np.argmax(found.to_dict()["other_scores"]) == 14
    assert "The model itself gives another" in str(found.certify(edits=1))
    rates = whycert.detection_rates([found, ensemble.explain(words(15), compare=True)], edits=1)
    assert rates.differing == 1
    assert "by the model itself: 1 input" in str(rates)


def test_a_ranking_of_random_votes_is_within_its_sampling_error():
    masks, random = SubspaceEnsemble(triggered).explain(words(60)).masks, np.random.default_rng(0)

    def scored(votes):
        return Attribution.from_votes(masks, votes, labels=[False, True])

    noise = [scored(random.random(1000) < share) for share in (0.5, 0.8, 0.98) for _ in range(20)]
    assert Counter(each.within_sampling_error for each in noise)[False] <= 6
    assert "within its sampling error" in str(next(e for e in noise if e.within_sampling_error))
    planted = scored(masks[:, 7] | (random.random(1000) < 0.6))
    assert planted.significant() == [7]
    assert "Within sampling error: 4 scores" in str(planted)
    alike = scored(masks[:, :5].any(axis=1) & (random.random(1000) < 0.95))
    assert sorted(alike.significant()) == list(range(5))
    assert "The order of the best is within its sampling error." in str(alike)


def test_one_vote_in_252_is_shaded_faintly():
    masks = SubspaceEnsemble(triggered, drop_rate=0.5).explain(words(10)).masks
    lifts, scale = Attribution.from_votes(masks, [0] + [1] * 251, labels=[0, 1]).lifts()
    assert 0 < np.abs(lifts).max() / scale < 0.05
    lifts, scale = Attribution.from_votes(masks, masks[:, 0] * 1, labels=[1, 0]).lifts()
    assert lifts[0] == scale


def test_a_top_that_holds_every_word_detects_nothing():
    found = SubspaceEnsemble(triggered, labels=["scam", "safe"], drop_rate=0.4).explain(words(5))
    vacuous = found.certify(edits=1, top=5)
    assert (vacuous.detected, vacuous.detects, found.certify(1, 1).detects) == ({1: 1}, False, True)
    assert "Nothing is proved" in str(vacuous)
    assert "100%" not in str(vacuous)
