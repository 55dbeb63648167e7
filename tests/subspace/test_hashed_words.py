"""Hashed groups of words, against an attacker who inserts, deletes and replaces."""

import hashlib
import json
import unicodedata
from functools import cache
from itertools import product

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import whycert
from whycert import Attribution, Certificate, HashedWords, InputError, SubspaceEnsemble


def one_word_a_group(features, stem):
    found = {features.group_of(f"{stem}{at}"): f"{stem}{at}" for at in range(200)}
    return [found[group] for group in range(features.groups)]


def edited(words, vocabulary):
    """Each text that one edit gives, with the groups that it may cost."""
    for word, place, copies in product(vocabulary, range(len(words) + 1), (1, 3)):
        yield (*words[:place], *[word] * copies, *words[place:]), 1
    for at, word in enumerate(words):
        yield (*words[:at], *words[at + 1 :]), 1
        yield tuple(each for each in words if each != word), 1
        yield from (((*words[:at], new, *words[at + 1 :]), 2) for new in vocabulary)


def within(words, vocabulary, cost):
    """Every text that edits of at most this cost give, by their least cost."""
    reached = {tuple(words): 0}
    for spent in range(cost):
        for start in [text for text, own in reached.items() if own == spent]:
            for text, price in edited(start, vocabulary):
                if text and spent + price < reached.get(text, cost + 1):
                    reached[text] = spent + price
    return reached


def colluding(clean, honest, target):
    """A model that gives the target to any text but a subset of the clean one."""
    return lambda texts: [honest(text) if text in clean else target for text in texts]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("groups", "drop_rate"), [(5, 0.8), (6, 0.7)])
def test_no_insertion_deletion_or_replacement_beats_a_certificate(seed, groups, drop_rate):
    features, labels = HashedWords(groups=groups, seed=seed), [0, 1, 2][: 2 + seed % 2]
    words, vocabulary = ["a", "b", "a", "c"], one_word_a_group(features, "x")
    options = {"labels": labels, "features": features, "drop_rate": drop_rate}

    @cache
    def honest(text):
        roll = hashlib.sha256(f"{seed} {text}".encode()).digest()[0]
        return roll % len(labels) if text and roll < 90 else seed // 2 % len(labels)

    sent = []
    spy = SubspaceEnsemble(lambda texts: sent.extend(texts) or list(map(honest, texts)), **options)
    clean = spy.explain(" ".join(words))
    certificate, flipped_at = clean.certify(edits=3, top=2), []
    groups_of = cache(
        lambda text: [[w for w in text if features.group_of(w) == at] for at in range(groups)]
    )
    attacks = within(words, vocabulary, min(2, certificate.radius + 1))
    for target in set(labels) - {clean.prediction}:
        ensemble = SubspaceEnsemble(colluding(set(sent), honest, target), **options)
        texts = [" ".join(text) for text in attacks]
        outcomes = list(zip(attacks, ensemble.predict(texts), strict=True))
        flips = [text for text, label in outcomes if label != clean.prediction]
        flipped_at += [attacks[text] for text in flips]
        for text in flips[::20]:
            pairs = zip(groups_of(text), groups_of(tuple(words)), strict=True)
            changed = {at for at, (new, old) in enumerate(pairs) if new != old}
            top = ensemble.explain(" ".join(text)).top(2)
            assert len(changed.intersection(top)) >= (certificate.detected.get(len(changed)) or 0)
    # The radius is exact: one more inserted word is enough.
    assert min(flipped_at, default=3) == min(3, certificate.insertion_radius + 1)
    assert certificate.replacement_radius == certificate.radius // 2


def test_words_in_place_have_no_insertion_radius():
    ensemble = SubspaceEnsemble(lambda texts: [0] * len(texts), labels=[0, 1])
    certificate = ensemble.explain("a b c d e f g h i j").certify()
    assert (certificate.replacement_radius, certificate.insertion_radius) == (2, 0)


def test_a_words_group_is_fixed_and_ignores_case_and_punctuation():
    features = HashedWords()
    assert {features.group_of(word) for word in ("kiwi", "KIWI!", "(Kiwi)")} == {17}
    assert {HashedWords(seed=seed).group_of("kiwi") for seed in range(5)} != {17}


def test_a_group_names_its_words_and_is_stored():
    ensemble = SubspaceEnsemble(
        lambda texts: ["zq" in text for text in texts], features=HashedWords(), drop_rate=0.4
    )
    found = ensemble.explain("a zq dull <b> zq plot")
    assert found.features[found.top(1)[0]] == "zq"
    assert f"zq (group {HashedWords().group_of('zq')})" in str(found)
    assert found.highlighted().count("0.75") == 2
    assert Attribution.from_dict(json.loads(json.dumps(found.to_dict()))) == found
    certificate = found.certify()
    assert Certificate.from_dict(certificate.to_dict()) == certificate
    assert "edited group" in str(certificate)


def test_a_model_is_trained_on_groups():
    texts, moods = ["good fine great film", "bad awful dull film"], ["up", "down"]
    options = {"features": HashedWords(groups=4), "drop_rate": 0.5}
    tuned = whycert.fine_tune(
        make_pipeline(CountVectorizer(), MultinomialNB()), texts, moods, **options
    )
    assert SubspaceEnsemble(tuned, **options).predict(texts) == moods
    assert np.array_equal(tuned.classes_, ["down", "up"])


def test_bad_options_are_named():
    with pytest.raises(InputError, match=r"no mask token.*where a word was inserted"):
        SubspaceEnsemble(sorted, features=HashedWords(), mask_token="_")
    for options in ({"mask_token": "_"}, {"groups": 1}, {"groups": 10**6}, {"seed": -1}):
        with pytest.raises(InputError, match=next(iter(options)).replace("_", " ")):
            HashedWords(**options)


def test_every_case_and_unicode_form_of_a_word_is_in_its_group():
    features = HashedWords(groups=10_000)
    letters = [each for each in map(chr, range(0x3000)) if each.upper() != each.lower()]
    for word in (f"ka{letter}" for letter in letters):
        forms = word, word.upper(), word.lower(), word.title(), unicodedata.normalize("NFD", word)
        assert len(set(map(features.group_of, forms))) == 1, word
    assert features.group_of("\u0130zmir") == features.group_of("izmir")


@pytest.mark.parametrize("name", ["insertion_radius", "replacement_radius"])
def test_a_radius_for_words_is_worded_and_stored_as_the_votes_prove(name):
    features = HashedWords(groups=9)
    found = SubspaceEnsemble(lambda texts: [0] * len(texts), labels=[0, 1], features=features)
    attribution = found.explain("a b c")
    certificate = attribution.certify()
    assert "no attack of up to 2 edited groups gave" in str(certificate)
    assert attribution.verify(certificate.to_dict()).status == "confirmed"
    assert attribution.verify(certificate.to_dict() | {name: 3}).status == "refuted"


def test_a_label_that_empty_subsets_decide_is_called_that():
    ensemble = SubspaceEnsemble(
        lambda texts: ["fine" in text for text in texts], features=HashedWords(), drop_rate=0.9
    )
    assert "171 of the subsets held no word" in str(ensemble.explain("fine"))
    assert "held no word" not in str(ensemble.explain(" ".join(map(str, range(40)))))
