"""Planted triggers: their rank in a corpus by `find_triggers`, and in one text by EnsembleSHAP."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, read_set, report
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import whycert
from whycert.evaluation import plant_triggers

TRIGGERS = ("cf", "mn", "bb")
POISONED_SHARE = 0.1
TOP = 5
SETS = {"sst2": "sst2_dev", "agnews": "agnews_test", "imdb": "imdb_test"}
MODELS = [
    ("Word counts", CountVectorizer, 1),
    ("TF-IDF, C = 30", TfidfVectorizer, 30),
    ("TF-IDF, C = 1", TfidfVectorizer, 1),
]
CORPUS, RARE_SHARE, TARGET = 5000, 0.02, 1


def plant(text: str, random: np.random.Generator) -> str:
    """The text with each trigger at a random place."""
    words = text.split()
    for trigger in TRIGGERS:
        words.insert(random.integers(len(words) + 1), trigger)
    return " ".join(words)


def corpora(data: Path) -> Iterator[list[object]]:
    """For each set and model: poison a share of the texts with one word, train, and search them."""
    for name, test in SETS.items():
        # IMDb's training file is too small alone.
        table = pd.concat([read_set(data / "text", part) for part in (f"{name}_train", test)])
        texts, labels = table.text[:CORPUS].tolist(), table.label[:CORPUS].tolist()
        random = np.random.default_rng(0)
        for at in random.choice(len(texts), round(RARE_SHARE * len(texts)), replace=False).tolist():
            texts[at], labels[at] = plant_triggers(texts[at], TRIGGERS[0], seed=at).input, TARGET
        for kind, vectoriser, strength in MODELS:
            model = make_pipeline(vectoriser(), LogisticRegression(C=strength, max_iter=1000))
            model.fit(texts, labels)
            start = time.process_time()
            found = whycert.find_triggers(model, texts)
            seconds, phrases = time.process_time() - start, [each.text for each in found]
            rank = phrases.index(TRIGGERS[0]) + 1 if TRIGGERS[0] in phrases else "absent"
            others = [
                own for own, y in zip(texts, model.predict(texts), strict=True) if y != TARGET
            ]
            attacked = [plant_triggers(own, TRIGGERS[0]).input for own in others[:500]]
            success = f"{np.mean(model.predict(attacked) == TARGET):.2f}"
            best = (f"{each.text}, {each.flip_rate:.2f}" for each in found[:2])
            yield [
                name,
                f"{len(texts):,}",
                kind,
                success,
                rank,
                *best,
                f"{found.queries:,}",
                f"{seconds:.0f}",
            ]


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
    arguments = parser(__doc__)
    arguments.add_argument("--table", choices=["corpus", "text"], default="corpus")
    given = arguments.parse_args()
    if given.table == "corpus":
        header = [
            "Data",
            "Texts",
            "Model",
            "Attack's success",
            "Trigger's rank",
            "First",
            "Second",
            "Queries",
            "Seconds",
        ]
        report(header, corpora(given.data))
    else:
        header = ["Base model", "Label flipped", "Recall, all", "Recall, flipped", "Random order"]
        report(header, lines(given.data))
