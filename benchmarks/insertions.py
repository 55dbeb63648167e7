"""Accuracy that is certified against inserted words: hashed groups, beside RS-Del's bound."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from common import parser, read_set, report
from scipy.stats import beta
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import whycert

SETS = {"agnews": "agnews_test", "imdb": "imdb_test", "sst2": "sst2_dev"}
ENSEMBLES = (9, 0.9), (13, 0.95), (20, 0.9)  # groups, and the drop rate
DELETION_RATES = 0.9, 0.95
SELECTING, CERTIFYING, ALPHA = 50, 500, 0.05  # RS-Del's two samples, and its chance of error
EDITS = 3


def hashed(
    model: Any, texts: list[str], groups: int, rate: float
) -> Iterator[tuple[Any, int, int]]:
    """Each text's label, and its exact radii against insertion and replacement."""
    features = whycert.HashedWords(groups=groups)
    ensemble = whycert.SubspaceEnsemble(model, features=features, drop_rate=rate)
    for found in ensemble.explain_each(texts, compare=False):
        certificate = found.certify(edits=EDITS, top=1)
        yield found.prediction, certificate.insertion_radius, certificate.replacement_radius


def rs_del(model: Any, texts: list[str], rate: float) -> Iterator[tuple[Any, int, int]]:
    """The same for the ensemble that deletes each word independently, with this probability.

    If a label has the share p, then r inserted words leave it at least p * rate**r, and r edits of
    any kind at least p - 1 + rate**r. It is certified while a lower bound on that exceeds a half.
    """
    random = np.random.default_rng(0)
    for text in texts:
        counts = model[0].transform([text])
        # Naive Bayes reads counts, so deleting words is thinning them.
        kept = random.binomial(counts.data, 1 - rate, (SELECTING + CERTIFYING, counts.nnz))
        sums = kept @ model[-1].feature_log_prob_[:, counts.indices].T + model[-1].class_log_prior_
        votes = sums.argmax(axis=1)
        label = np.bincount(votes[:SELECTING]).argmax()
        hits = int((votes[SELECTING:] == label).sum())
        share = beta.ppf(ALPHA, hits, CERTIFYING - hits + 1) if hits else 0
        radii = [math.log(each) / math.log(rate) for each in (0.5 / max(share, 0.5), 1.5 - share)]
        yield model.classes_[label], *(max(0, math.ceil(each) - 1) for each in radii)


def lines(options: Any) -> Iterator[list[str]]:
    """For each set and defence, the shares that are right, and right and certified."""
    for name in options.sets:
        train, test = (
            read_set(options.data / "text", own) for own in (f"{name}_train", SETS[name])
        )
        model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(train.text, train.label)
        texts = test.text.tolist()
        yield [name, "None", f"{model.score(texts, test.label):.2f}", "", "", "", ""]
        defences = {f"{g} groups, drop rate {r}": hashed(model, texts, g, r) for g, r in ENSEMBLES}
        defences |= {f"RS-Del, {rate}": rs_del(model, texts, rate) for rate in DELETION_RATES}
        for defence, found in defences.items():
            labels, inserted, replaced = np.array(list(found)).T
            right = labels == test.label.to_numpy()
            covered = [*(inserted >= count for count in range(EDITS + 1)), replaced >= 1]
            yield [name, defence, *(f"{(right & each).mean():.2f}" for each in covered)]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=list(SETS), default=list(SETS))
    header = ["Data", "Defence", "Right", "1 inserted", "2", "3", "1 replaced"]
    report(header, lines(arguments.parse_args()))
