"""Each check against brute force, on forests whose sums tie within rounding."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.made_forests import Made, _scores, made_forest
from support.twin_checks import Grid, assert_as_twin

from whycert.features.schema import Schema
from whycert.trees.api.checks import CheckMethods
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.prepared import PreparedModels
from whycert.trees.kernels.evaluation import locate
from whycert.trees.model import differences
from whycert.trees.model.arrays import AS_SUMMED

SEEDS = range(14)
PLENTY = {"budget": 10**12}


class Checker(CheckMethods):
    """A made forest, with the tests' own evaluator as its real model."""

    def __init__(self, made, data):
        self.made, rule = made, made.arithmetic
        lines = {bytes(point): line for line, point in enumerate(made.points)}

        def at(rows):
            return [lines[bytes(point)] for point in locate(made.forest.grid, rows)]

        count = 2 if rule.cutoff else len(rule.base)

        def link(outputs):
            return outputs[:, np.arange(count) % outputs.shape[1]]

        ensemble = SimpleNamespace(
            labels=np.arange(count), averages=False, regresses=False, ends_in_bias=False
        )
        original = SimpleNamespace(
            predict=lambda rows: made.labels[at(rows)],
            predict_proba=lambda rows: link(made.outputs[at(rows)].astype(float)),
            link=link,
            reading=SimpleNamespace(labels=ensemble.labels, ensemble=ensemble),
        )
        imported = Imported(made.forest, original)
        schema = Schema.of_model(made.domain, named=True)
        self._models = PreparedModels.__new__(PreparedModels)
        self._models.reference = SimpleNamespace(
            imported=imported,
            schema=schema,
            data_positions=None,
            possible_markers=None,
            data=made.rows[data] if data.any() else None,
        )

    @property
    def raw_scores(self):
        """The second label's; or with over two labels, each one's."""
        made, rule = self.made, self.made.arithmetic
        sums = np.tile(np.array(rule.base, rule.precision), (len(made.rows), 1))
        for tree in made.trees:
            sums += _scores(tree, made.sets, made.rows).astype(rule.precision)
        outputs = (sums / rule.precision(rule.divisor)).astype(float)
        if outputs.shape[1] == 2 and rule.link != AS_SUMMED:
            return outputs[:, 1:] - outputs[:, :1]
        return outputs if outputs.shape[1] > 2 else outputs[:, -1:]


def case(seed, *others):
    """A checker, its twin over a region, the region, and which of the twin's rows are in `data`."""
    made, random = made_forest(seed), np.random.default_rng(seed)
    rows = pd.DataFrame(made.rows, columns=made.domain.names)
    categories = made.domain.features[made.domain.names.index("kind")].categories
    kept, where = rows["kind"] != len(categories), {}
    if seed % 4 == 1:
        where, kept = {"n1": (1, 3)}, kept & rows["n1"].between(1, 3)
    elif seed % 4 == 2:
        where = {"kind": categories[-2:], "n2": (2, None)}
        kept &= (rows["kind"] >= len(categories) - 2) & (rows["n2"] >= 2)
    data = (random.random(len(rows)) < [0, 0.01, 0.3][seed % 3]) & kept.to_numpy()
    checkers = [Checker(one, data) for one in (made, *(other(made, random) for other in others))]
    twin = Grid(rows, [c.made.labels for c in checkers], [c.raw_scores for c in checkers])
    return *checkers, twin.within(kept), where, data[kept] if data.any() else None


def limits(changes):
    """Limits at the greatest change and just under it, which only exact arithmetic tells apart."""
    return {0.0, changes.max(), max(0.0, np.nextafter(changes.max(), 0))}


@pytest.fixture(autouse=True)
def products_of_any_size(request, monkeypatch):
    """Every other seed has no room for products of subtrees."""
    if request.node.callspec.params["seed"] % 2:
        monkeypatch.setattr(differences, "_TRIES", ((256, 3), (0, 10**6)))


@pytest.mark.parametrize("seed", SEEDS)
def test_influence(seed):
    checker, twin, where, data = case(seed)
    features = [["n0"], ["kind"], ["n1"], ["n2", "n0"], ["n1", "kind"]][seed % 5]
    flips, changes = twin.influence(features)
    assert_as_twin(checker.check_influence(features, where=where, **PLENTY), flips, changes, data)
    for limit in limits(changes):
        check = checker.check_influence(features, at_most=limit, where=where, **PLENTY)
        assert_as_twin(check, changes > limit, changes, data)


@pytest.mark.parametrize("seed", SEEDS)
def test_monotone(seed):
    checker, twin, where, data = case(seed)
    label = 0 if twin.scores[0].shape[1] > 1 else None
    for feature in ("n0", "n1", "kind"):
        known = twin.rows[feature].notna().to_numpy()
        own, ranks = twin.within(known), twin.rows[feature][known].to_numpy()
        for sign in (1, -1):
            options = {"increasing": sign > 0, "where": where, "label": label}
            falls = own.falls(feature, ranks, sign)
            check = checker.check_monotone(feature, **options, **PLENTY)
            assert_as_twin(check, falls > 0, falls, None if data is None else data[known])


@pytest.mark.parametrize("seed", SEEDS)
def test_rule_and_range(seed):
    checker, twin, where, data = case(seed)
    for label in {twin.labels[0][0], 0}:
        check = checker.check_rule(label, where=where, **PLENTY)
        assert_as_twin(check, twin.labels[0] != label, data=data)
    scores = twin.scores[0][:, -1]
    found = checker.score_range(where, label=max(1, twin.scores[0].shape[1] - 1), **PLENTY)
    assert found.lower_bound <= scores.min() <= found.least
    assert found.greatest <= scores.max() <= found.upper_bound
    assert found.closed
    if data is not None:
        assert found.data_least_example.scores == (scores[data].min(),)


def _changed(made, random):
    """The same forest, or one with a single thing changed."""
    trees, rule, change = list(made.trees), made.arithmetic, random.integers(7)
    if change == 1:
        trees[-1] = replace(trees[-1], scores=random.permutation(trees[-1].scores))
    elif change == 2:
        trees = trees[::-1]
    elif change == 3:
        trees = [*trees, trees[0]]
    elif change == 4:
        rule = replace(rule, divisor=rule.divisor + 1)
    elif change == 5:
        rule = replace(rule, precision=np.float64)
    elif change == 6:
        trees[0] = replace(trees[0], missing_left=~trees[0].missing_left)
    return Made(trees, made.domain, rule, made.sets)


@pytest.mark.parametrize("seed", SEEDS)
def test_agreement(seed):
    checker, other, twin, where, data = case(seed, _changed)
    differs, changes = twin.disagreement()
    assert_as_twin(checker.check_agreement(other, where=where, **PLENTY), differs, changes, data)
    for limit in limits(changes):
        check = checker.check_agreement(other, at_most=limit, where=where, **PLENTY)
        assert_as_twin(check, changes > limit, changes, data)
