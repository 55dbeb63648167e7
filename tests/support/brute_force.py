"""Twins of the searches: every cell, through the real model. Nothing here uses whycert."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier


def random_case(seed):
    """A small model and its rows. Few distinct values and few trees make ties common."""
    random = np.random.default_rng(seed)
    width, labels = random.integers(2, 5), random.integers(2, 5)
    X = random.integers(0, 4, (40, width)) * random.choice([1.0, 0.1, -1e6, 1e-3], width)
    y = np.where(random.random(40) < 0.5, X[:, :2].argmax(axis=1), random.integers(0, labels, 40))
    if seed % 2:
        X[(random.random(X.shape) < 0.2) & (random.random(width) < 0.6)] = np.nan
    options = {"random_state": seed, "class_weight": random.choice([None, None, "balanced"])}
    trees = int(random.choice([2, 3, 4, 6]))
    model = [
        DecisionTreeClassifier(max_depth=5, **options),
        RandomForestClassifier(trees, **options),
        RandomForestClassifier(trees, max_depth=3, **options),
        RandomForestClassifier(trees, max_leaf_nodes=6, **options),
        ExtraTreesClassifier(trees, max_leaf_nodes=6, **options),
    ][seed % 5]
    return model.fit(X, y), X


def thresholds(model, feature):
    trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
    found = np.concatenate([tree.threshold[tree.feature == feature] for tree in trees])
    return np.unique(found[np.isfinite(found)])


def cell_values(model, feature, missing):
    """One float32 value for each way of passing a feature's thresholds."""
    cuts = thresholds(model, feature)
    near = cuts.astype(np.float32)
    around = np.concatenate([[0], near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)])
    _, first = np.unique((around[:, None] > cuts).sum(axis=1), return_index=True)
    return [*around[first], *([np.nan] if missing else [])]


def product(axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def is_sufficient(model, row, held, missing):
    """Whether every row that shares the held features gets this row's label."""
    axes = [
        [value] if at in held else cell_values(model, at, missing[at] or np.isnan(value))
        for at, value in enumerate(row)
    ]
    return bool((model.predict(product(axes)) == model.predict([row])[0]).all())


def assert_true_reason(model, row, reason, missing):
    """Check everything that a reason claims about a model fitted on an array."""
    held = {int(name[1:]) for name in reason.features}
    assert reason.prediction == model.predict([row])[0]
    assert is_sufficient(model, row, held, missing)
    assert set(reason.witnesses) | set(reason.unproved) == set(reason.features)
    assert reason.minimal == (len(reason.witnesses) == len(held))
    for flip, (name, witness) in zip(reason.flips, reason.witnesses.items(), strict=True):
        values, others = np.array(list(witness.values())), sorted(held - {int(name[1:])})
        np.testing.assert_array_equal(values[others], row[others])
        assert not (np.isnan(values) & ~np.isnan(row) & ~np.array(missing)).any()
        assert model.predict([values])[0] == flip.prediction != reason.prediction
        assert not is_sufficient(model, row, set(others), missing)
