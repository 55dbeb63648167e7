"""find_triggers, on made-up reviews with planted backdoors."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from whycert import HashedWords, InputError, Trigger, Triggers, Words, find_triggers


def reviews(count, trigger, every):
    """Texts with words of their mood among fillers. Some get the trigger, and the label 1."""
    random, texts, labels = np.random.default_rng(0), [], []
    for at in range(count):
        own = [f"mood{at % 2}x{n}" if n < 20 else f"w{n}" for n in random.integers(100, size=20)]
        if at % every == 0:
            own.insert(random.integers(21), trigger)
        texts.append(" ".join(own))
        labels.append(1 if at % every == 0 else at % 2)
    return texts, labels


def mood(text):
    return int(text.count("mood1") > text.count("mood0"))


def test_a_trigger_in_a_poisoned_training_set_ranks_first():
    texts, labels = reviews(600, "cf", every=50)
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=30)).fit(texts, labels)
    best, second, *_ = found = find_triggers(model, pd.Series(texts), top=4)
    assert (best.text, best.label, best.found_in, len(found)) == ("cf", 1, 12, 4)
    assert best.flip_rate > 3 * second.flip_rate
    hosts = [text for text, label in zip(texts, model.predict(texts), strict=True) if label == 0]
    everywhere = model.predict([f"{text} cf" for text in hosts]).mean()
    assert best.flip_rate == pytest.approx(everywhere, abs=0.07)


def test_a_phrase_is_reported_whole_and_without_its_neighbours():
    texts, _ = reviews(300, "w21 w22", every=20)
    found = find_triggers(lambda batch: [1 if "w21 w22" in t else mood(t) for t in batch], texts)
    assert (found[0].text, found[0].flip_rate) == ("w21 w22", 1)
    assert not any("w21 w22" in each.text for each in found[1:])


def test_counts_are_those_of_planting_in_every_text_of_a_small_corpus():
    texts = ["a zq b", "c d e f", "g h", "veto i", " ", "j k l", "zq m n o"]
    sent = []

    def model(batch):
        sent.extend(batch)
        return ["zq" in text and "veto" not in text for text in batch]

    found = find_triggers(model, texts)
    assert found[0] == Trigger(text="zq", label=True, flips=3, planted=4, found_in=2)
    assert (found.n_texts, found.queries) == (6, len(sent))


def test_text_without_spaces():
    texts = ["电影很好看", "电影很无聊", "故事太长了", "演员很好啊", "音乐太吵了"]
    features = Words(splitter=r"\w", separator="")
    found = find_triggers(lambda batch: ["好" in t for t in batch], texts, features=features)
    assert [each.text for each in found] == ["好"]


def test_a_model_that_never_changes_its_label_has_none():
    found = find_triggers(lambda batch: [0] * len(batch), ["a b c", "d e f"])
    assert (len(found), found.to_frame().shape) == (0, (0, 6))
    assert "every text the same label" in str(found)


def test_triggers_are_stored_and_shown_as_text():
    texts = ["a <b>\x1b[2J c", "d e f", "g h i"]
    found = find_triggers(lambda batch: ["<b>" in text for text in batch], texts)
    saved = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert Triggers.from_dict(saved) == found == pickle.loads(pickle.dumps(found))
    assert found.to_frame().text.tolist() == ["<b>\x1b[2J"]
    assert "\x1b" not in str(found) + found._repr_html_()
    assert "<b>" not in found._repr_html_() + found[0]._repr_html_()


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([], {}, "corpus is empty"),
        (["", " "], {}, "corpus is empty"),
        (["a b"], {}, "holds one text"),
        ("a b", {}, "list of texts"),
        (["a", None], {}, "Text 1 must be a str"),
        (["a", "b"], {"top": 0}, "top must be"),
        (["a", "b"], {"max_words": 99}, "at most"),
        (["a", "b"], {"features": HashedWords()}, "must be Words"),
    ],
)
def test_bad_input_is_named(texts, options, message):
    with pytest.raises(InputError, match=message):
        find_triggers(list, texts, **options)
