"""Small models with their twins: real forests, and made ones of every internal kind."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

import whycert
from support.made_forests import _linked, _scores, made_forest
from support.twin_recourse import Twin
from whycert.features.domain import Categorical
from whycert.features.schema import Schema
from whycert.trees.importers.prepared import Forests, PreparedModel, Rows

HALVES = np.arange(-2, 13) / 2


@dataclass
class Case:
    explainer: Any
    twin: Twin
    predict: Any  # from rows of numbers to labels
    labels: list

    def given(self, row):
        """A row of numbers as a user would pass it."""
        labels = self.twin.categories
        return [
            labels[name][int(value)] if name in labels and value == value else value
            for name, value in zip(self.twin.names, row.tolist(), strict=True)
        ]

    def wanting(self, row, target):
        own = self.predict(row[None, :])[0]
        return lambda rows: (
            self.predict(rows) != own if target is None else self.predict(rows) == target
        )

    def questions(self, seed, count):
        """Rows, targets and a generator. Some rows are fractional, or outside the data's range."""
        random = np.random.default_rng(seed)
        for row in random.choice(self.twin.data, count):
            for at, name in enumerate(self.twin.names):
                if name not in self.twin.categories and random.random() < 0.1:
                    row[at] = random.choice(HALVES)
            others = [label for label in self.labels if label != self.predict(row[None, :])[0]]
            yield row, random.choice(np.array([None, *others], object)), random


def real_case(seed):
    random = np.random.default_rng(seed)
    width, labels = random.integers(2, 5), random.integers(2, 5)
    X = random.integers(0, 6, (60, width)).astype(float)
    y = np.where(random.random(60) < 0.6, X[:, :2].sum(axis=1) // 3, random.integers(0, 4, 60))
    if seed % 2:
        X[(random.random(X.shape) < 0.2) & (random.random(width) < 0.6)] = np.nan
    kind = ExtraTreesClassifier if seed % 3 == 0 else RandomForestClassifier
    model = kind(int(random.choice([1, 2, 4, 7])), max_leaf_nodes=12, random_state=seed)
    model.fit(X, y.astype(int) % labels)
    twin = Twin([f"x{at}" for at in range(width)], X, [HALVES] * width, {})
    return Case(whycert.TreeExplainer(model, data=X), twin, model.predict, model.classes_.tolist())


class MadeModel:
    """Stands in for a library, by the evaluator of the made forests."""

    reading = SimpleNamespace(wrapped=False)

    def __init__(self, made):
        self.made = made

    def predict(self, rows):
        made, rule = self.made, self.made.arithmetic
        sums = np.tile(np.array(rule.base, rule.precision), (len(rows), 1))
        for tree in made.trees:
            sums += _scores(tree, made.sets, rows).astype(rule.precision)
        if (cutoff := rule.cutoff) is None:
            return _linked(sums / rule.precision(rule.divisor), rule).argmax(axis=1)
        edges = np.array([cutoff.value, *cutoff.reversals])
        return (cutoff.sign * sums[:, [cutoff.output]].astype(float) > edges).sum(axis=1) % 2


class MadeSubjects:
    def __init__(self, made, data):
        forest, labels = made.forest, np.arange(len(made.forest.trees.base))
        imported = SimpleNamespace(
            labels=labels,
            label=int,
            fingerprint="",
            labels_are_positions=False,
            forest=forest,
            original=MadeModel(made),
            interval=None,
            regresses=False,
            require_labels=lambda: None,
            predictions=lambda rows, labels: list(map(int, labels)),
        )
        schema = Schema.of_model(made.domain, True)
        self.reference = PreparedModel(imported, schema, Forests(forest, forest, forest), data)

    def read(self, table):
        checked, schema = self.reference.schema.read(table)
        return Rows(self.reference, schema, checked)


def made_case(seed):
    made = made_forest(seed)
    features = made.domain.features
    categories = {f.name: list(f.categories) for f in features if isinstance(f, Categorical)}
    at = made.domain.names.index("kind")
    known = made.rows[~(made.rows[:, at] >= len(categories["kind"]))]
    data = np.random.default_rng(seed).choice(known, 60)
    axes = [
        np.arange(len(categories[f.name])) if f.name in categories else HALVES for f in features
    ]
    explainer = object.__new__(whycert.TreeExplainer)
    explainer._others = None  # No case has a further model.
    explainer._models = MadeSubjects(made, data)
    twin = Twin(list(made.domain.names), data, axes, categories)
    return Case(explainer, twin, MadeModel(made).predict, list(range(len(made.forest.trees.base))))
