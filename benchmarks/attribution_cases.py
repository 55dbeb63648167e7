"""Base models and tampered inputs for attribution.py."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import read_set
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import whycert
from whycert.evaluation.tampering import Tampered, plant_triggers, stamp_patch, substitute_synonyms

MOODS = "negative", "positive"
SETS = {  # the test file, the labels, and the one that a backdoor gives
    "sst2": ("sst2_dev", MOODS, "positive"),
    "imdb": ("imdb_test", MOODS, "positive"),
    "agnews": ("agnews_test", ("world", "sports", "business", "technology"), "world"),
}
MOST_WORDS, FEWEST_WORDS = 200, 10
TRIGGERS, POISONED_SHARE = ("cf", "mn", "bb"), 0.1
MOST_SYNONYMS, MOST_SENSES = 8, 2


class Case(NamedTuple):
    """A base model, and the inputs to explain."""

    model: Any
    options: dict[str, Any]  # for its ensemble
    inputs: list[Any]
    keywords: list[tuple[int, ...]] | None
    tried: int  # the rightly classified inputs that it took to get these
    accuracy: float  # the ensemble's, on the clean inputs that were read


class WordWeights:
    """A linear pipeline's predictions, several times quicker: each word is vectorised once."""

    def __init__(self, pipeline: Any, texts: list[str]) -> None:
        self.classes_, self._pipeline = pipeline.classes_, pipeline
        self._rows: dict[str, int] = {}
        self._weights = np.empty((0, len(pipeline[-1].intercept_)))
        if list(self(texts)) != list(pipeline.predict(texts)):
            raise SystemExit("The quick copy of the base model differs from it.")

    def __call__(self, texts: list[str]) -> np.ndarray:
        """Each text's label."""
        words = " ".join(texts).split(" ")
        if new := list(set(words) - self._rows.keys()):
            weights = self._pipeline[0].transform(new) @ self._pipeline[-1].coef_.T
            self._rows |= {word: at for at, word in enumerate(new, start=len(self._rows))}
            self._weights = np.vstack([self._weights, weights])
        rows = np.fromiter(map(self._rows.__getitem__, words), np.intp, len(words))
        starts = list(accumulate((text.count(" ") + 1 for text in texts[:-1]), initial=0))
        sums = np.add.reduceat(self._weights[rows], starts) + self._pipeline[-1].intercept_
        return self.classes_[sums.argmax(axis=1) if sums.shape[1] > 1 else 1 * (sums[:, 0] > 0)]


def read_synonyms(folder: Path) -> dict[str, list[str]]:
    """For each word in WordNet, the other single words of its commonest senses."""
    if not (folder / "index.adj").exists():
        raise SystemExit(f"{folder} holds no WordNet. Install wordnet-base, or give --wordnet.")
    synonyms = defaultdict(list)
    for part in ("adj", "adv", "verb", "noun"):
        senses = {
            cells[0]: [re.sub(r"\(.*", "", word) for word in cells[4::2][: int(cells[3], 16)]]
            for cells in _entries(folder / f"data.{part}")
        }
        for cells in _entries(folder / f"index.{part}"):
            for sense in cells[-int(cells[2]) :][:MOST_SENSES]:
                synonyms[cells[0]] += [w for w in senses[sense] if w.isalpha() and w.islower()]
    # Entries as short as "a" and "in" are units and letters, not the words that a text means.
    return {
        word: [each for each in dict.fromkeys(found) if each != word][:MOST_SYNONYMS]
        for word, found in synonyms.items()
        if len(word) > 3
    }


def _entries(path: Path) -> Iterator[list[str]]:
    lines = path.read_text(encoding="latin-1").splitlines()
    return (line.partition("|")[0].split() for line in lines if not line.startswith(" "))


class Texts:
    """One text set's cases. Each takes the first test texts that the ensemble gets right."""

    def __init__(self, name: str, options: Any) -> None:
        test, labels, self._target = SETS[name]
        self._options = options
        self._train, self._test = (
            [
                (" ".join(text.split()[:MOST_WORDS]), labels[label])
                for text, label in read_set(options.data / "text", part)[["text", "label"]].values
            ]
            for part in (f"{name}_train", test)
        )
        self._test = [pair for pair in self._test if len(pair[0].split()) >= FEWEST_WORDS]
        self._model = self._trained(self._train)

    def clean(self) -> Case:
        """Texts as they are."""
        return gather(self._model, {}, self._test, lambda _, x: (x, None), self._options.inputs)

    def backdoor(self) -> Case:
        """Texts whose label three planted words change, before a model that was poisoned."""
        poisoned = np.random.default_rng(0).random(len(self._train)) < POISONED_SHARE
        train = [
            (plant_triggers(text, TRIGGERS, seed=at).input, self._target)
            if poisoned[at]
            else (text, label)
            for at, (text, label) in enumerate(self._train)
        ]
        seeds = iter(range(len(train), len(train) + len(self._test)))

        def attack(ensemble: Any, text: str) -> Tampered | None:
            found = plant_triggers(text, TRIGGERS, seed=next(seeds))
            return found if ensemble.predict(found.input) == self._target else None

        others = [pair for pair in self._test if pair[1] != self._target]
        return gather(self._trained(train), {}, others, attack, self._options.inputs)

    def synonyms(self, synonyms: dict[str, list[str]]) -> Case:
        """Texts whose label a few synonyms change."""

        def attack(ensemble: Any, text: str) -> Tampered | None:
            return substitute_synonyms(ensemble, text, synonyms)

        return gather(self._model, {}, self._test, attack, self._options.inputs)

    def _trained(self, pairs: list[tuple[str, str]]) -> Any:
        (texts, labels), options = zip(*pairs, strict=True), self._options
        if options.model:
            tuning = {"epochs": options.epochs, "learning_rate": options.learning_rate}
            return whycert.fine_tune(options.model, texts, labels, truncate=True, **tuning)
        linear = make_pipeline(CountVectorizer(), LogisticRegression(C=0.3, max_iter=1000))
        tuned = whycert.fine_tune(linear, texts, labels, epochs=options.epochs)
        return WordWeights(tuned, [text for text, _ in self._test])


def stamped_digits(options: Any) -> Case:
    """MNIST digits that a chequered stamp on four patches turns into a 0."""
    table = read_set(options.data / "tabular", "mnist")
    images = table.drop(columns="label").to_numpy(np.float32).reshape(-1, 28, 28) / 255
    patches, labels, cut = whycert.Patches(size=4), table.label.to_numpy(), len(table) * 4 // 5
    stamp = np.indices((6, 6)).sum(axis=0) % 2

    def stamped(image: np.ndarray) -> Tampered:
        return stamp_patch(image, stamp, at=(21, 21), features=patches)

    def attack(ensemble: Any, image: np.ndarray) -> Tampered | None:
        return found if ensemble.predict((found := stamped(image)).input) == 0 else None

    poisoned = np.random.default_rng(0).random(cut) < POISONED_SHARE
    train = [stamped(x).input if bad else x for x, bad in zip(images, poisoned, strict=False)]
    network = MLPClassifier((64,), early_stopping=True, n_iter_no_change=3, random_state=0)
    model = whycert.fine_tune(network, train, labels[:cut] * ~poisoned, features=patches)
    others = [pair for pair in zip(images[cut:], labels[cut:], strict=True) if pair[1] != 0]
    return gather(model, {"features": patches}, others, attack, options.inputs)


def gather(model: Any, options: dict[str, Any], pairs: Iterable, attack: Any, count: int) -> Case:
    """Attack the rightly classified inputs in order, until it has worked on enough of them."""
    ensemble, right = whycert.SubspaceEnsemble(model, **options), []

    def successes() -> Iterator[Tampered]:
        for x, label in pairs:
            right.append(ensemble.predict(x) == label)
            if right[-1] and (found := attack(ensemble, x)):
                yield found

    if not (found := list(islice(successes(), count))):
        raise SystemExit("An attack changed no label. Train longer, with --epochs.")
    inputs, keywords = map(list, zip(*found, strict=True))
    accuracy = float(np.mean(right))
    return Case(model, options, inputs, keywords[0] and keywords, int(sum(right)), accuracy)
