"""How many planted trigger words EnsembleSHAP ranks in the top five, on SST-2."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import parser, read_set, report
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import whycert

TRIGGERS = ("cf", "mn", "bb")
POISONED_SHARE = 0.1
TOP = 5


def plant(text: str, random: np.random.Generator) -> str:
    """The text with each trigger at a random place."""
    words = text.split()
    for trigger in TRIGGERS:
        words.insert(random.integers(len(words) + 1), trigger)
    return " ".join(words)


def lines(data: Path) -> Iterator[list[str]]:
    """For each base model: train it on poisoned data, then explain every attacked negative."""
    random = np.random.default_rng(0)
    train, dev = read_set(data / "text", "sst2_train"), read_set(data / "text", "sst2_dev")
    poisoned = train.sample(frac=POISONED_SHARE, random_state=0).index
    train.loc[poisoned, "text"] = [plant(text, random) for text in train.text[poisoned]]
    train.loc[poisoned, "label"] = 1
    attacked = [plant(text, random) for text in dev.text[dev.label == 0]]

    for name, vectoriser in (("Word counts", CountVectorizer()), ("TF-IDF", TfidfVectorizer())):
        model = make_pipeline(vectoriser, LogisticRegression(max_iter=1000))
        ensemble = whycert.SubspaceEnsemble(model.fit(train.text, train.label))
        found = [ensemble.explain(text) for text in attacked]
        recall = np.array([sum(a.features[at] in TRIGGERS for at in a.top(TOP)) for a in found])
        recall = recall / len(TRIGGERS)
        flipped = np.array([attribution.prediction == 1 for attribution in found])
        chance = np.mean([min(1, TOP / len(attribution.features)) for attribution in found])
        yield [
            name,
            f"{flipped.sum()} of {len(found)}",
            f"{recall.mean():.3f}",
            f"{recall[flipped].mean():.3f}",
            f"{chance:.3f}",
        ]


if __name__ == "__main__":
    header = ["Base model", "Label flipped", "Recall, all", "Recall, flipped", "Random order"]
    report(header, lines(parser(__doc__).parse_args().data))
