"""attribute: the model's own label, explained from its labels, probabilities or margins."""

import json
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import whycert
from whycert import InputError, ModelAttribution, ModelError, attribute

TEXTS = ["good fine film", "bad awful film", "good plot", "bad plot", "fine cast", "awful cast"]
MOODS = ["up", "down"] * 3
REVIEW = "the bad plot and awful cast spoil a fine film"


def words(count):
    return " ".join(f"w{at}" for at in range(count))


def fitted(classifier, labels=MOODS):
    return make_pipeline(CountVectorizer(), classifier).fit(TEXTS, labels)


def keyed(rule, sent=None):
    def model(texts):
        (sent if sent is not None else []).extend(texts)
        return [rule(set(text.split())) for text in texts]

    return model


def test_it_explains_the_label_that_an_ensemble_loses():
    model = keyed(lambda kept: "down" if {"not", "good"} <= kept else "up")
    text = "The food was not good and I would never come back."
    found = attribute(model, text)
    assert (found.prediction, found.scale, found.probability) == ("down", "label", None)
    assert {found.features[at] for at in found.significant()} == {"not", "good"}
    assert whycert.SubspaceEnsemble(model).predict(text) == "up"


@pytest.mark.parametrize(
    ("classifier", "scale"), [(LogisticRegression(), "log-odds"), (LinearSVC(), "margin")]
)
def test_a_linear_models_scores_are_its_weights_and_sampling_stops_early(classifier, scale):
    model = fitted(classifier)
    found = attribute(model, REVIEW)
    weights = model[0].transform(REVIEW.split()) @ model[-1].coef_[0]
    assert (found.prediction, found.scale, found.stable) == ("down", scale, True)
    assert found.scores == pytest.approx(-weights, abs=1e-5)
    assert found.queries < 80


def test_the_label_is_that_of_predict_and_not_the_likeliest():
    class Cautious:
        classes_ = ("down", "up")

        def predict_proba(self, texts):
            return np.array([[0.3, 0.7] if "awful" in each else [0.1, 0.9] for each in texts])

        def predict(self, texts):
            return ["down" if row[0] > 0.2 else "up" for row in self.predict_proba(texts)]

    found = attribute(Cautious(), REVIEW)
    assert (found.prediction, found.probability, found.top(1)) == ("down", 0.3, [4])


def test_other_outputs_have_their_own_scales():
    assert attribute(fitted(DecisionTreeClassifier(random_state=0)), REVIEW).scale == "probability"
    pairwise = fitted(SVC(decision_function_shape="ovo"), list("abcabc"))
    assert attribute(pairwise, REVIEW).scale == "label"


def test_a_function_may_give_probabilities():
    model = fitted(LogisticRegression())
    found = attribute(lambda texts: model.predict_proba(texts).tolist(), REVIEW, labels=["d", "u"])
    assert (found.prediction, attribute(model.predict_proba, REVIEW).prediction) == ("d", 0)
    assert found.scores.tolist() == attribute(model, REVIEW).scores.tolist()


def test_few_features_get_their_exact_mean_effects():
    table = {
        kept: np.random.default_rng(kept).uniform(0.1, 0.4) for kept in product([0, 1], repeat=4)
    }

    def model(batch):
        chances = [table[tuple(int(name in own) for name in "abcd")] for own in batch]
        return [[chance, 1 - chance] for chance in chances]

    found = attribute(model, list("abcd"), features=whycert.Passages())
    odds = {kept: np.log((1 - chance) / chance) for kept, chance in table.items()}
    effects = [sum(own * (2 * kept[at] - 1) for kept, own in odds.items()) / 8 for at in range(4)]
    assert found.scores == pytest.approx(effects, abs=1e-5)
    assert not found.errors.any()


@pytest.mark.parametrize(
    ("rule", "is_suited"),
    [
        (lambda kept: any(f"w{at}" in kept for at in range(8)), lambda rate: rate > 0.7),
        (lambda kept: all(f"w{at}" in kept for at in range(8)), lambda rate: rate < 0.3),
    ],
)
def test_the_drop_rate_suits_a_robust_or_a_fragile_label(rule, is_suited):
    found = attribute(keyed(rule), words(40), top=8)
    assert is_suited(found.drop_rate)
    assert sorted(found.top(8)) == list(range(8))


def test_a_trigger_is_found_with_fewer_queries_than_words():
    sent = []
    found = attribute(keyed(lambda kept: "w123" in kept, sent), words(300), max_queries=100)
    assert found.top(1) == [123]
    assert found.queries == len(sent) <= 100
    assert all(sent)


def test_noise_is_called_sampling_error():
    def noise(texts):
        return [np.random.default_rng(list(text.encode())).integers(2) for text in texts]

    found = [attribute(noise, words(30), seed=seed, max_queries=150) for seed in range(10)]
    assert not any(each.significant() for each in found)
    assert all("within its sampling error" in str(each) for each in found if each.scores.any())
    assert all(np.abs(each.lifts()[0]).max() < 0.7 * each.lifts()[1] for each in found)


@pytest.mark.parametrize("text", ["one", words(12)])
def test_a_label_that_never_changes_has_no_words(text):
    found = attribute(keyed(lambda _: "same"), text)
    assert not found.scores.any()
    assert "No word was found to speak for it." in str(found)


def test_images_and_lists_of_inputs():
    image = np.full((28, 28), 40, np.uint8)
    image[25, 9] = 255
    patches = whycert.Patches(size=7)
    (found,) = attribute(lambda batch: batch.max(axis=(1, 2)) == 255, [image], features=patches)
    assert (found.prediction, found.features[found.top(1)[0]]) == (True, "row 3, column 1")


def test_it_is_repeatable_stored_and_shown_as_text():
    model, text = fitted(LogisticRegression()), f"<b>bad</b>\x1b[2J {REVIEW}"
    found = attribute(model, text)
    saved = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    copies = ModelAttribution.from_dict(saved), pickle.loads(pickle.dumps(found))
    assert {found, attribute(model, text), *copies} == {found}
    assert not copies[1].scores.flags.writeable
    assert "\x1b" not in str(found) + found._repr_html_()
    assert "<b>" not in found._repr_html_()
    assert found.to_frame().significant.sum() == 3
    with pytest.raises(InputError, match="damaged"):
        ModelAttribution.from_dict(saved | {"scores": [1.0]})


def test_soft_scores_have_no_certificate_and_no_other_label():
    found = attribute(fitted(LogisticRegression()), REVIEW)
    assert "Nothing is certified" in str(found)
    with pytest.raises(InputError, match=r"estimates.*SubspaceEnsemble"):
        found.certify(edits=1)
    with pytest.raises(InputError, match=r"estimates.*SubspaceEnsemble"):
        whycert.detection_rates([found])
    with pytest.raises(InputError, match="for the model's label"):
        found.top(label="up")


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (0.93, "not scores"),
        ([2.0, -1.0], "not probabilities"),
        ([np.nan, 1.0], "finite number"),
        ({"label": 1}, "not a label"),
    ],
)
def test_bad_outputs_are_named(output, message):
    with pytest.raises(ModelError, match=message):
        attribute(lambda texts: [output] * len(texts), REVIEW)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (" ", {}, "is empty"),
        ("a", {"top": 0}, "top must be"),
        ("a", {"max_queries": 5}, "max_queries must be"),
        ("a b", {"max_queries": 10**8}, "past the limit"),
    ],
)
def test_bad_input_is_named(text, options, message):
    with pytest.raises(InputError, match=message):
        attribute(keyed(bool), text, **options)


def test_later_subsets_focus_on_the_best_words():
    sent = []

    def model(texts):
        sent.extend(map(str.split, texts))
        noise = [np.random.default_rng(list(text.encode())).normal() for text in texts]
        odds = np.exp(np.array([3 * ("w3" in text.split()) - 1 for text in texts]) + noise)
        return np.column_stack([1 / (1 + odds), odds / (1 + odds)])

    assert attribute(model, words(20), max_queries=200).top(1) == [3]
    assert (
        np.mean(["w3" in each for each in sent[-50:]])
        < 0.4
        < 0.55
        < np.mean(list(map(len, sent[-50:]))) / 20
    )


@pytest.mark.parametrize("labels", [None, ["ham", "spam"], ["spam", "ham"]])
def test_a_frame_of_probabilities_names_its_own_labels(labels):
    def spam_filter(texts):
        spam = np.array([0.9 if "prize" in text else 0.2 for text in texts])
        return pd.DataFrame({"ham": 1 - spam, "spam": spam})

    found = attribute(spam_filter, "claim your prize today", labels=labels)
    assert (found.prediction, found.probability, found.top(1)) == ("spam", 0.9, [2])
