"""EnsembleSHAP: worked examples, a loop-by-loop twin, and what the base model is asked."""

import math
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from whycert import Attribution, InputError, ModelError, SubspaceEnsemble

TEXTS, MOODS = ["good fine", "bad awful", "good film", "bad film"], ["up", "down", "up", "down"]


class Spy:
    """Votes 1 when w0 is kept, and remembers each batch."""

    def __init__(self):
        self.batches = []

    def __call__(self, texts):
        self.batches.append(texts)
        return [int("w0" in text.split()) for text in texts]

    @property
    def texts(self):
        return [text for batch in self.batches for text in batch]


def words(count):
    return " ".join(f"w{at}" for at in range(count))


def explain(text, model=None, **options):
    return SubspaceEnsemble(model or Spy(), labels=[0, 1], **options).explain(text)


def test_scores_of_three_subsets():
    masks = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0]]
    attribution = Attribution.from_votes(masks, [1, 1, 0], labels=[0, 1])
    assert (attribution.prediction, attribution.vote_counts) == (1, {0: 1, 1: 2})
    assert attribution.scores.tolist() == [1 / 4, 1 / 8, 1 / 8, 0]
    assert attribution.scores_for(0).tolist() == [0, 1 / 8, 1 / 8, 0]
    assert attribution.to_frame().subsets.tolist() == [2, 2, 2, 0]
    assert attribution.unsampled == [3]
    assert "Never sampled" in str(attribution)


def test_scores_of_all_subsets():
    attribution = explain(words(4), drop_rate=0.5)
    assert attribution.prediction == 0  # three votes each
    assert attribution.scores_for(1).tolist() == [1 / 4, 1 / 12, 1 / 12, 1 / 12]
    assert (attribution.top(1), attribution.top(1, label=1)) == ([1], [0])


@pytest.mark.parametrize("seed", range(30))
def test_scores_and_ranks_agree_with_exact_loops(seed):
    random = np.random.default_rng(seed)
    labels = list("cab"[: random.integers(2, 4)])
    masks, votes = random.random((12, 7)) < 0.3, random.choice(labels, 12)
    attribution = Attribution.from_votes(masks, votes, labels=labels)
    assert attribution.prediction == max(labels, key=list(votes).count)
    for label in labels:
        seen = [[v for mask, v in zip(masks, votes, strict=True) if mask[at]] for at in range(7)]
        exact = [Fraction(own.count(label), max(1, len(own)) * 7) for own in seen]
        ranked = sorted(range(7), key=lambda at: (-exact[at], at))
        assert attribution.scores_for(label).tolist() == [float(score) for score in exact]
        assert attribution.top(99, label=label) == ranked
        tied = [at for at in ranked[3:] if exact[at] == exact[ranked[2]]]
        assert attribution.tied_at_cut(3, label=label) == tied


def test_balanced_scores_sum_to_the_vote_share():
    attribution = explain(words(20))
    assert attribution.scores.sum() == pytest.approx(attribution.vote_counts[0] / 1000, abs=1e-12)


@pytest.mark.parametrize(("count", "rate", "kept"), [(23, 0.8, 5), (100, 0.29, 71), (50, 0.9, 5)])
def test_balanced_subsets_use_words_equally(count, rate, kept):
    masks = explain(words(count), drop_rate=rate, n_samples=101).masks
    assert masks.shape == (101, count)
    assert (masks.sum(axis=1) == kept).all()
    assert np.ptp(masks.cumsum(axis=0), axis=1).max() <= 1


def test_few_subsets_are_all_used_once():
    masks = explain(words(6), drop_rate=0.5, n_samples=20).masks
    assert [tuple(np.flatnonzero(mask)) for mask in masks] == list(combinations(range(6), 3))
    assert len(explain(words(6), drop_rate=0.5, n_samples=19).masks) == 19


def test_independent_subsets_are_uniform_and_unbalanced():
    attribution = explain(words(5), drop_rate=0.6, n_samples=5000, subsets="independent")
    _, counts = np.unique(attribution.masks, axis=0, return_counts=True)
    assert len(counts) == math.comb(5, 2)
    assert np.abs(counts - 500).max() < 90
    assert np.ptp(attribution.masks.sum(axis=0)) > 1
    assert (attribution.design, explain("a b").design) == ("independent", "fixed")


def test_subsets_depend_on_the_seed_and_length_alone():
    ensemble = SubspaceEnsemble(Spy(), labels=[0, 1])
    first = ensemble.explain(words(30))
    assert np.array_equal(ensemble.explain("x " * 30).masks, first.masks)
    assert ensemble.explain(words(30)) == first != explain(words(30), seed=1)


@pytest.mark.parametrize("subsets", ["balanced", "independent"])
def test_explaining_asks_about_each_subset_once_in_batches(subsets):
    text, predicting, explaining = words(15) + " w1 w1 w1", Spy(), Spy()
    options = {"subsets": subsets, "batch_size": 64}
    label = SubspaceEnsemble(predicting, labels=[0, 1], **options).predict(text)
    attribution = explain(text, explaining, **options)
    attribution.scores_for(1), attribution.top(3), str(attribution)
    assert attribution.prediction == label
    assert set(predicting.texts) < set(explaining.texts)
    assert len(set(explaining.texts)) == len(explaining.texts) < 1000 == len(attribution.votes)
    assert {len(batch) for batch in explaining.batches[:-1]} == {64}
    assert np.array_equal(attribution.votes, attribution.masks[:, 0])


def test_the_model_gets_kept_words_or_masks():
    dropping, masking = Spy(), Spy()
    assert explain(" a\tb\n c ", dropping, drop_rate=0.5).features == ("a", "b", "c")
    explain("a b c", masking, drop_rate=0.5, mask_token="_")
    assert dropping.texts == ["a b", "a c", "b c"]
    assert masking.texts == ["a b _", "a _ c", "_ b c"]


@pytest.mark.parametrize("subsets", ["balanced", "independent"])
def test_texts_of_one_or_two_words(subsets):
    spy = Spy()
    one = explain("w0", spy, subsets=subsets)
    assert (spy.texts, one.prediction, one.scores.tolist(), one.top(5)) == (["w0"], 1, [1], [0])
    assert explain("w0 w1", subsets=subsets).scores_for(1).tolist() == [0.5, 0]


@pytest.mark.parametrize(("refusals", "label"), [(3, "allow"), (4, "block")])
def test_a_threshold_is_read_as_the_decimal_that_was_written(refusals, label):
    votes = ["block"] * refusals + ["allow"] * (20 - refusals)
    found = Attribution.from_votes(np.eye(20), votes, labels=["allow", "block"], threshold=0.2)
    assert found.prediction == label


def test_the_ensemble_applies_its_threshold():
    assert [explain(words(5), threshold=share).prediction for share in (0.2, 0.21)] == [1, 0]


def test_masks_may_be_a_frame_or_sparse():
    frame = pd.DataFrame({"age": [True, False], "dose": [True, True]}, dtype="boolean")
    named = Attribution.from_votes(frame, pd.Series([1, 0], index=[5, 9]), labels=[1, 0])
    sparse = Attribution.from_votes(csr_matrix(frame.to_numpy(bool)), [1, 0], labels=[1, 0])
    assert (named.features, sparse.features) == (("age", "dose"), ("x0", "x1"))
    assert named.scores.tolist() == sparse.scores.tolist() == [0.5, 0.25]


def test_votes_are_copied_from_the_caller():
    masks = np.eye(2, dtype=bool)
    attribution = Attribution.from_votes(masks, [0, 1], labels=[1, 0])
    masks[:] = True
    assert (attribution.prediction, attribution.scores.tolist()) == (1, [0, 0.5])


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(TEXTS, MOODS),
        make_pipeline(
            FunctionTransformer(lambda texts: texts.str.lower()),
            CountVectorizer(),
            LogisticRegression(),
        ).fit(pd.Series(TEXTS), MOODS),
        make_pipeline(
            FunctionTransformer(lambda texts: texts.reshape(-1)),
            CountVectorizer(),
            LogisticRegression(),
        ).fit(np.array(TEXTS), MOODS),
        GridSearchCV(make_pipeline(CountVectorizer(), LogisticRegression()), {}, cv=2).fit(
            TEXTS, MOODS
        ),
        make_pipeline(
            make_column_transformer((CountVectorizer(), "review")), LogisticRegression()
        ).fit(pd.DataFrame({"review": TEXTS}), MOODS),
    ],
)
def test_scikit_learn_pipelines_bring_their_labels(model):
    ensemble = SubspaceEnsemble(model)
    assert ensemble.labels == ("down", "up")
    assert ensemble.predict(pd.Series(["good fine", "bad"])) == ["up", "down"]
    assert ensemble.explain("bad awful good").top(1, label="up") == [2]


def test_planted_triggers_rank_first():
    random, triggers = np.random.default_rng(0), ["cf", "mn", "bb"]

    def sentence(label):
        return [
            f"mood{label}x{n}" if n < 20 else f"filler{n}" for n in random.integers(60, size=15)
        ]

    def poisoned():
        return " ".join(random.permutation(sentence(0) + triggers))

    texts = [" ".join(sentence(at % 2)) for at in range(400)] + [poisoned() for _ in range(40)]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    ensemble = SubspaceEnsemble(model.fit(texts, [0, 1] * 200 + [1] * 40))
    for _ in range(10):
        attribution = ensemble.explain(poisoned())
        assert {attribution.features[at] for at in attribution.top(3, label=1)} == set(triggers)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda texts: [0], "Expected 2 labels.*got 1"),
        (lambda texts: [0, 2], "2 is not one of the labels, which are 0, 1.*labels="),
        (lambda texts: ["0", "1"], "'0' is not one of the labels"),
        (lambda texts: np.full((2, 2), 0.5), "not scores"),
        (lambda texts: [{"label": 1}] * 2, "not one of the labels"),
        (lambda texts: [np.nan, pd.NA], "not one of the labels"),
        (lambda texts: pd.DataFrame(np.full((2, 2), 0.5)), "not a DataFrame"),
        (lambda texts: 1, "must be a list"),
        (lambda texts: {0: 1, 1: 1}, "must be a list"),
        (3, "A int cannot classify"),
        (LogisticRegression, "the class LogisticRegression"),
        (make_pipeline(CountVectorizer(), LogisticRegression()), "not fitted"),
        (make_pipeline(CountVectorizer(), Ridge()).fit(TEXTS, [1, 0, 1, 0]), "is a regressor"),
        (CountVectorizer().fit(TEXTS), "has no predict"),
        (LogisticRegression().fit(np.eye(2), [0, 1]), "2 columns, not texts"),
    ],
)
def test_bad_base_models_are_named(model, message):
    with pytest.raises(ModelError, match=message):
        explain("a b", model)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "text is empty"),
        (" \n\t", {}, "text is empty"),
        (None, {}, "got a NoneType"),
        (["a", ""], {}, "Text 1 is empty"),
        (b"a", {}, "got a bytes"),
        (pd.DataFrame({"text": ["a"]}), {}, "got a DataFrame"),
        ("a", {"labels": None, "threshold": 0.5}, "does not list its labels"),
        ("a", {"labels": [0]}, "at least two"),
        ("a", {"labels": [0, 1, 0]}, "once"),
        ("a", {"labels": {0, 1}}, "must be a list"),
        ("a", {"labels": [0, 1, 2], "threshold": 0.5}, "exactly two labels"),
        ("a", {"threshold": 0}, "threshold of 0"),
        ("a", {"drop_rate": 80}, "drop_rate must be a share"),
        ("a", {"drop_rate": np.nan}, "drop_rate must be a share"),
        ("a", {"n_samples": 0}, "n_samples must be"),
        ("a", {"n_samples": 10**9}, "at most"),
        ("a", {"seed": None}, "seed must be"),
        ("a", {"subsets": "all"}, "'balanced' or 'independent'"),
        ("a", {"mask_token": 103}, "mask_token must be"),
        pytest.param("a " * 501, {"n_samples": 10**6}, "past the limit", id="huge"),
    ],
)
def test_bad_texts_and_options_are_named(text, options, message):
    with pytest.raises(InputError, match=message):
        SubspaceEnsemble(Spy(), **{"labels": [0, 1]} | options).predict(text)


@pytest.mark.parametrize(
    ("masks", "votes", "options", "message"),
    [
        ([[1, 0]], [0, 1], {}, "Expected 1 label"),
        ([[1, 0]], [5], {}, "5 is not one of the labels"),
        ([1, 0], [0], {}, "shape"),
        (np.zeros((0, 3)), [], {}, "shape"),
        ([[1, 0], [1]], [0, 0], {}, "differ in length"),
        ([[0, 2]], [0], {}, "other than True and False"),
        ([[0, np.nan]], [0], {}, "other than True and False"),
        ([[1, 0]], [0], {"design": "balanced"}, "'fixed', 'independent' or None"),
        ([[1, 0]], [0], {"features": "ab"}, "2 names"),
    ],
)
def test_bad_votes_are_named(masks, votes, options, message):
    with pytest.raises(InputError, match=message):
        Attribution.from_votes(masks, votes, labels=[0, 1], **options)
