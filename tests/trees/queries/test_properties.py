import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier
from support.made_forests import made_forest
from support.search_cases import questions

import whycert
from whycert.features.tables import as_table
from whycert.trees.kernels.evaluation import locate
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.queries.properties import HasLabel, ProbabilityAtLeast
from whycert.trees.queries.runner import run
from whycert.trees.queries.z3_oracle import Z3Oracle
from whycert.trees.search.budget import Budget


@pytest.mark.parametrize("seed", range(24))
def test_oracles_find_a_named_label_exactly_where_brute_force_does(seed):
    made, oracle_type = made_forest(seed), Z3Oracle if seed % 6 == 1 else SearchOracle
    for at, fixed in questions(made, seed, 4):
        wanted = HasLabel(None, made.forest, int(made.labels[at] + 1) % len(made.forest.trees.base))
        found = oracle_type(wanted, made.domain, made.points[at]).search_fixed(fixed, Budget())
        possible = made.matching(at, fixed) & (made.labels == wanted.label)
        assert found.refuted == (not possible.any())
        assert found.refuted or possible[made.row_of(found.witness)]


def test_a_property_and_its_negation_agree_with_the_real_model(loans):
    model, X = loans
    rows = whycert.TreeExplainer(model, data=X)._models.read(as_table(X))
    imported, values = rows.model.imported, rows.checked.values
    least = float(np.median(model.predict_proba(X[:101])[:, 1]))  # which some row has exactly
    for each, expected in [
        (HasLabel(imported, imported.forest, 0), model.predict(X) == model.classes_[0]),
        (ProbabilityAtLeast.of(imported, 1, least), model.predict_proba(X)[:, 1] >= least),
    ]:
        points = locate(each.forest.grid, values)
        for own, truth in ((each, expected), (~each, ~expected)):
            np.testing.assert_array_equal(own.holds(points), truth)
            np.testing.assert_array_equal(own.holds_on_model(values), truth)


def test_the_runner_puts_each_cited_property_to_the_real_model():
    model = DecisionTreeClassifier().fit([[2], [4]], [0, 1])
    rows = whycert.TreeExplainer(model)._models.read(as_table([[2]]))
    likely = ProbabilityAtLeast.of(rows.model.imported, 1, 0.9)

    def cite(value):
        return list(run(lambda query: query.cite([[value]], likely), rows, Budget()))

    assert cite(4.0) == [[1]]
    with pytest.raises(AssertionError, match="false witness"):
        cite(2.0)
    model.tree_.value[2] = [0.4, 0.6]  # The label stays.
    with pytest.raises(whycert.ModelError, match="contradicts"):
        cite(4.0)
