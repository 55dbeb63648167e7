"""Rules stay true and widest when probes miss witnesses and proofs fail, against brute force."""

import numpy as np
import pytest
from support.made_explainers import MadeCase

from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.reasons import inflation
from whycert.trees.reasons.cores import shrink_core
from whycert.trees.search.budget import Budget
from whycert.trees.search.outcome import Outcome


def unreliable(seed, misses, failures):
    """An oracle whose probes give no answer by chance, and whose first whole proofs give none."""
    random = np.random.default_rng(seed)

    class Unreliable(SearchOracle):
        is_probing, failed, missed = False, 0, 0

        def probe(self, box, budget, maxima):
            self.is_probing, found = True, super().probe(box, budget, maxima)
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


@pytest.mark.parametrize("seed", range(12))
def test_the_full_search_takes_over_from_probes_that_keep_missing(seed, monkeypatch):
    monkeypatch.setattr(inflation, "_MOST_PROBES", 1)
    MadeCase(seed, unreliable(seed, 1, 0)).assert_widest_rules(3)


@pytest.mark.parametrize("seed", range(12))
def test_assumed_steps_are_undone_if_their_proof_spends_the_budget(seed):
    class Spendthrift(unreliable(seed, 1, 0)):
        def search(self, box, budget):
            if not self.is_probing:
                return super().search(box, budget)
            budget.charge(10**12)
            return Outcome()

    MadeCase(seed, Spendthrift).assert_widest_rules(3, may_stick=True)


def test_a_core_gets_the_work_that_easier_questions_left():
    """Even shares of the second pass are too small for the first question, but much is left."""
    costs = [500, 100, 100] + [0] * 9

    def search_fixed(fixed, budget):
        cost = costs[fixed.argmin()]
        is_enough = cost <= budget.left
        budget.charge(min(cost, budget.left))
        return Outcome(np.zeros(12, np.int32) if is_enough else None)

    assert len(shrink_core(search_fixed, range(12), 12, Budget(1400)).witnesses) == 12
