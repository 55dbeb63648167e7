"""With NUMBA_DISABLE_JIT=1, every kernel runs as plain Python and gives the same results."""

import os
import subprocess
import sys

import pytest
from sklearn.tree import DecisionTreeClassifier

import whycert
from whycert.trees.kernels import evaluation

SCRIPT = """
import numpy as np
import whycert
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility import tuning

charge = Budget.charge
Budget.charge = lambda budget, work: print(work) or charge(budget, work)
tuning.FIRST_SLICE, tuning.PASSES_BEFORE_DUAL = 1, 0  # so that small models reach every method

random = np.random.default_rng(0)
X = random.integers(9, size=(80, 4)) / 2
y = np.digitize(X.sum(axis=1) + random.normal(size=80), [7, 9])
forest = RandomForestClassifier(6, max_depth=3, random_state=0).fit(X, y)
booster = GradientBoostingClassifier(n_estimators=8, max_depth=2, random_state=0).fit(X, y > 0)
for model in (forest, booster):
    explainer = whycert.TreeExplainer(model, data=X)
    print(explainer.reason(X[0], widen=True).to_dict())
    print(explainer.counterfactual(X[1]).to_dict())

ensemble = whycert.SubspaceEnsemble(lambda texts: ["g" in t for t in texts], labels=[False, True])
print(ensemble.explain("a b c d e f h i j k").certify(edits=3, top=5))
"""


def test_results_and_work_counts_are_those_of_the_compiled_kernels():
    compiled, plain = (
        subprocess.run(
            [sys.executable, "-c", SCRIPT],
            env=os.environ | {"NUMBA_DISABLE_JIT": disabled},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout.splitlines()
        for disabled in "01"
    )
    assert len(compiled) > 50
    assert plain == compiled


def test_a_fault_in_a_kernel_is_not_blamed_on_the_model(monkeypatch):
    monkeypatch.setattr(evaluation, "fill_totals", None)
    with pytest.raises(TypeError, match="not callable"):
        whycert.TreeExplainer(DecisionTreeClassifier().fit([[0], [1]], [0, 1]))
