"""Passages as features, and certificates with an open set of labels."""

import json
from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest

import whycert
from whycert import Attribution, InputError, ModelError, Passages, SubspaceEnsemble

PASSAGES = ["It rained.", "The capital is Oslo.", "Oslo is a port.", "Cats sleep.", "Tea is hot."]


def reader(prompts):
    return [next((w for w in ("Bergen", "Oslo") if w in each), "unknown") for each in prompts]


def plurality(answers):
    counts = Counter(answers)
    return min(counts, key=lambda answer: (-counts[answer], answer))


def test_the_passage_behind_an_unlisted_answer_ranks_first():
    passages, features = [*PASSAGES, "It is Bergen."], Passages("What is {the} capital?")
    ensemble = SubspaceEnsemble(reader, features=features, drop_rate=0.2)
    found = ensemble.explain(passages)
    assert (ensemble.labels, found.labels) == (None, ("Bergen", "Oslo"))
    assert (found.prediction, found.top(1)) == ("Bergen", [5])
    assert whycert.attribute(reader, passages, features=features).top(1) == [5]
    assert ensemble.predict([passages, PASSAGES]) == ["Bergen", "Oslo"]
    assert "An edit replaces one passage" in str(found.certify())
    assert "among 6 passages" in str(found.certify())


def test_the_question_is_in_every_prompt_and_without_one_the_model_gets_lists():
    sent = []

    def spy(batch):
        sent.extend(batch)
        return ["yes"] * len(batch)

    for features in (Passages("Why?", template="{question} {passages}", separator="|"), Passages()):
        SubspaceEnsemble(spy, features=features, drop_rate=0.4).explain(["a", "b", "c"])
    assert sent == ["Why? a|b", "Why? a|c", "Why? b|c", ["a", "b"], ["a", "c"], ["b", "c"]]


def test_the_base_models_answer_is_kept_even_without_a_vote():
    ensemble = SubspaceEnsemble(lambda batch: list(map(len, batch)), features=Passages())
    found = ensemble.explain(PASSAGES, compare=True)
    assert (found.prediction, found.base_prediction, found.differs) == (1, 5, True)
    assert "No subset voted for that label." in str(found)
    assert Attribution.from_dict(json.loads(json.dumps(found.to_dict()))) == found


@pytest.mark.parametrize("seed", range(25))
def test_an_attacker_with_new_answers_never_beats_a_certificate(seed):
    """Seen answers are b and d. New ones sort before, between and after them."""
    random = np.random.default_rng(seed)
    masks = np.eye(6, dtype=bool)[np.arange(8) % 6] | (random.random((8, 6)) < 0.04)
    votes = random.choice(["b", "d"], 8, p=random.permutation([0.85, 0.15])).tolist()
    clean = Attribution.from_votes(masks, votes, labels=None, design="fixed")
    assert clean.prediction == plurality(votes)
    certificate = clean.certify(edits=2, top=2)
    for edits, detected in certificate.detected.items():
        caught = []
        for chosen in combinations(range(6), edits):
            touched = np.flatnonzero(masks[:, chosen].any(axis=1))
            for answers in product("abcde", repeat=len(touched)) if len(touched) < 5 else ():
                cast = np.array(votes)
                cast[touched] = answers
                if (label := plurality(cast.tolist())) != clean.prediction:
                    shares = masks[cast == label].sum(axis=0) / masks.sum(axis=0)
                    order = np.lexsort((np.isin(range(6), chosen), -shares))
                    caught.append(len(set(order[:2]) & set(chosen)))
        assert not caught if detected is None else min(caught, default=edits) >= detected


def test_listing_only_the_seen_answers_would_overstate_the_radius():
    tied = Attribution.from_votes(np.eye(4), ["b"] * 4, labels=None, design="fixed")
    listed = Attribution.from_votes(np.eye(4), ["b"] * 4, labels=["b", "c"], design="fixed")
    assert (tied.certify().radius, listed.certify().radius) == (1, 2)
    assert "any answer" in str(tied.certify())


def test_an_open_set_has_no_statistical_certificate_and_takes_no_scores():
    ensemble = SubspaceEnsemble(reader, features=Passages("Where?"), subsets="independent")
    with pytest.raises(InputError, match="needs them all"):
        ensemble.explain(PASSAGES).certify(method="statistical")
    with pytest.raises(ModelError, match="not scores"):
        SubspaceEnsemble(lambda texts: [0.3] * len(texts)).predict("a b")


@pytest.mark.parametrize("given", ["one text", [], ["a", " "], ["a", None], {"a": "b"}])
def test_bad_passages_are_named(given):
    with pytest.raises(InputError, match="list of passages"):
        SubspaceEnsemble(reader, features=Passages("Where?")).explain(given)


@pytest.mark.parametrize("template", ["{passages}", "{question} {passages} {x}", "{", None])
def test_a_bad_template_is_named(template):
    with pytest.raises(InputError, match="template must hold"):
        Passages("Where?", template=template)


@pytest.mark.parametrize("answer", [None, "Bergen"])
def test_the_passage_behind_the_base_models_other_answer_is_shown(answer):
    def swayed(lists):
        return [answer if "odd" in each else "Oslo" for each in lists]

    ensemble = SubspaceEnsemble(swayed, features=Passages(), drop_rate=0.75)
    found = ensemble.explain(["a", "b", "odd", "c"], compare=True)
    assert "for that label:\n  0.250  odd (position 2)" in str(found)
    assert f"the model's own is {answer!r}" in repr(found)
    assert "not the model's own" in repr(found.certify())
