"""Questions for the feasibility search, with their answers by brute force."""

import numpy as np

from support.made_forests import Made
from whycert.features.domain import Domain, Numeric
from whycert.trees.model.assembly import Tree
from whycert.trees.model.forest import Arithmetic
from whycert.trees.queries.properties import HasLabel
from whycert.trees.search.budget import Budget


def questions(made, seed, count):
    random = np.random.default_rng(seed)
    for at in random.integers(len(made.rows), size=count):
        yield at, random.random(4) < random.choice([0.2, 0.6])


def box_of(made, at, fixed):
    grid = made.forest.grid
    return np.where(
        fixed[grid.owners], grid.point_box(made.points[at]), grid.whole_box(made.domain)
    )


def label_changes(forest, label):
    return ~HasLabel(None, forest, int(label))


def assert_answers(made, oracle_type, asked):
    for at, fixed in asked:
        label = int(made.labels[at])
        oracle = oracle_type(label_changes(made.forest, label), made.domain, made.points[at])
        answer = oracle.search_fixed(fixed, Budget(10**9))
        if (made.labels[made.matching(at, fixed)] == label).all():
            assert not (answer.core & ~fixed).any()
            assert (made.labels[made.matching(at, answer.core)] == label).all()
        else:
            witness = made.row_of(answer.witness)
            assert made.matching(at, fixed)[witness]
            assert made.labels[witness] != label


def stumps(splits, precision=np.float64):
    """A forest of (feature, left scores, right scores) stumps."""
    trees = [
        Tree(
            np.array([1, -1, -1]),
            np.array([2, -1, -1]),
            np.full(3, feature),
            np.full(3, 0.5),
            np.zeros(3, bool),
            np.array([[0, 0], left, right], float),
        )
        for feature, left, right in splits
    ]
    domain = Domain(tuple(Numeric(f"n{at}", -9.0, 9.0, False) for at in range(3)))
    return Made(trees, domain, Arithmetic((0.0, 0.0), precision=precision))
