"""The Shapley and mixture kernels, against enumeration and against each other."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from support.made_forests import _scores, made_forest
from support.twin_factors import by_enumeration

from whycert import TreeExplainer
from whycert.trees.audit.shapley import shapley_by_walk
from whycert.trees.factors import shapley
from whycert.trees.factors.mixtures import Mixtures
from whycert.trees.factors.shapley import Shapley
from whycert.trees.kernels.evaluation import decide, locate

PLAYERS = [[0, 1, 2, 3], [0, 1, 0, 2], [1, 0, 0, 1]]


def values_of(forest, players, rows, references, **options):
    players, points = np.array(players, np.int32), locate(forest.grid, references)
    game = Shapley(forest, forest.scores[:, -1].copy(), players, points, **options)
    return game.of(locate(forest.grid, rows))


def forest_of(model):
    return TreeExplainer(model)._models.reference.imported.forest


@pytest.mark.parametrize("seed", range(42))
def test_values_equal_enumeration_on_made_forests(seed, monkeypatch):
    made, random, players = made_forest(seed), np.random.default_rng(seed), PLAYERS[seed % 3]
    rows, references = (made.rows[random.integers(len(made.rows), size=n)] for n in (60, 70))
    precision = made.arithmetic.precision

    def score(table):
        own = (_scores(tree, made.sets, table)[:, -1].astype(precision) for tree in made.trees)
        return sum(column.astype(float) for column in own)

    groups = [np.flatnonzero(np.equal(players, at)) for at in range(max(players) + 1)]
    expected = [by_enumeration(score, row, references, groups) for row in rows[:3]]
    found = values_of(made.forest, players, rows, references)
    np.testing.assert_allclose(found[:3], expected, atol=1e-9)
    point, *points = locate(made.forest.grid, np.vstack([rows[0], references]))
    given = made.forest, made.forest.scores[:, -1], np.array(players), point, points
    np.testing.assert_allclose(shapley_by_walk(*given), expected[0], atol=1e-9)

    # One row takes the method of pairs, and without room the references are counted afresh.
    for room in (0, 10, 10**6):
        alone = values_of(made.forest, players, rows[:1], references, room=room)
        np.testing.assert_array_equal(alone, found[:1])
    monkeypatch.setattr(shapley, "MOST_POINTS", 32)
    np.testing.assert_allclose(values_of(made.forest, players, rows, references), found, atol=1e-9)
    monkeypatch.setattr(shapley, "MOST_PLAYERS", 0)
    np.testing.assert_allclose(values_of(made.forest, players, rows, references), found, atol=1e-9)


@pytest.mark.parametrize(("width", "least_depth"), [(12, 20), (45, 40), (90, 80)])
def test_deep_trees_with_many_players_on_a_path(width, least_depth, monkeypatch):
    """Sparse columns make paths too long for a table, and then for a pattern."""
    random = np.random.default_rng(width)
    X = (random.random((900, width)) < 1.5 / width) * random.integers(1, 9, (900, width)) * 1.0
    model = ExtraTreesClassifier(2, max_features=1, random_state=0)
    forest = forest_of(model.fit(X, random.integers(2, size=900)))
    assert forest.trees.depth >= least_depth

    def score(table):
        return 2 * model.predict_proba(table)[:, 1]

    found = values_of(forest, range(width), X[:300], X[300:])
    np.testing.assert_allclose(found.sum(axis=1), score(X[:300]) - score(X[300:]).mean(), atol=1e-9)
    alone = values_of(forest, range(width), X[7:8], X[300:], room=0)
    np.testing.assert_array_equal(alone, found[7:8])

    # Against two rows, only the few columns in which some row differs can matter.
    playing = np.flatnonzero(X[:3].any(axis=0))
    expected = np.zeros(width)
    expected[playing] = by_enumeration(score, X[0], X[1:3], playing[:, None])
    np.testing.assert_allclose(
        values_of(forest, range(width), X[:1], X[1:3])[0], expected, atol=1e-9
    )
    monkeypatch.setattr(shapley, "MOST_PLAYERS", 0)
    np.testing.assert_allclose(
        values_of(forest, range(width), X[:3], X[300:]), found[:3], atol=1e-9
    )


@pytest.mark.parametrize("seed", range(42))
def test_mixtures_get_the_librarys_labels_even_at_ties(seed):
    made, random = made_forest(seed), np.random.default_rng(seed)
    labels = dict(zip(map(bytes, made.points), made.labels, strict=True))
    sample = made.points[random.integers(len(made.points), size=[1, 65, 1000][seed % 3])]
    points, own = (
        made.points[random.integers(len(made.points), size=4)],
        random.random((4, 4)) < 0.5,
    )
    expected = np.array(
        [
            [labels[bytes(mixture)] for mixture in np.where(kept, point, sample)]
            for point, kept in zip(points, own, strict=True)
        ]
    )
    mixtures = Mixtures(made.forest, sample)
    for label in range(len(made.forest.trees.base)):
        np.testing.assert_array_equal(mixtures.have_label(points, own, label), expected == label)


def test_mixtures_that_reach_more_leaves_than_a_byte_can_number():
    random = np.random.default_rng(0)
    X = random.random((4000, 6))
    model = RandomForestClassifier(3, random_state=0).fit(X, random.integers(3, size=4000))
    forest, own = forest_of(model), np.arange(6) == np.array([[0], [9]])
    points = locate(forest.grid, X)
    assert len(np.unique(model.apply(X[:1000])[:, 0])) > 2 * 256
    found = Mixtures(forest, points[:1000]).have_label(points[-2:], own, 1)
    for point, kept, line in zip(points[-2:], own, found, strict=True):
        np.testing.assert_array_equal(
            line, decide(forest, np.where(kept, point, points[:1000])) == 1
        )
