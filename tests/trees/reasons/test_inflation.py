"""Rules stay true and widest when probes miss witnesses and proofs fail, against brute force."""

import numpy as np
import pytest
from support.made_explainers import MadeCase

from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.search.budget import Budget
from whycert.trees.search.outcome import Outcome


def unreliable(seed, misses, failures):
    """An oracle whose probes give no answer by chance, and whose first whole proofs give none."""
    random = np.random.default_rng(seed)

    class Unreliable(SearchOracle):
        is_probing, failed, missed = False, 0, 0

        def probe(self, box, budget):
            self.is_probing, found = True, super().probe(box, budget)
            if random.random() >= misses:
                return found
            Unreliable.missed += found.witness is not None
            return Outcome()

        def search(self, box, budget):
            if self.is_probing and self.failed < failures:
                self.failed += 1
                return Outcome()
            return super().search(box, budget)

    return Unreliable


def test_a_rule_is_true_and_widest_whatever_the_probes_miss():
    missed = 0
    for seed in range(60):
        solver = unreliable(seed, [0.3, 0.7, 1][seed % 3], 0)
        MadeCase(seed, solver).assert_widest_rules(3)
        missed += solver.missed
    assert missed > 100


@pytest.mark.parametrize("seed", range(30))
def test_a_box_that_cannot_be_proved_at_once_shrinks_and_grows_by_slabs(seed):
    MadeCase(seed, unreliable(seed, 0.7, 1 + seed % 3)).assert_widest_rules(3, may_stick=True)


def test_a_portion_of_a_budget_ends_before_its_deadline():
    whole = Budget(100, timeout=1e9)
    portion = whole.portion(1 / 4)
    portion.charge(25)
    assert (portion.spent, whole.left) == (True, 75)
    assert portion.timeout == pytest.approx(1e9 / 4, rel=0.01)
    assert Budget(100).portion(1 / 4).timeout == np.inf
