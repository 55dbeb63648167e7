"""The kernels and Z3 against brute force, on forests of every kind that the internal form holds."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core import event
from support.made_forests import made_forest
from support.search_cases import assert_answers, box_of, label_changes, questions, stumps

from whycert.trees.kernels.arithmetic import fill_totals
from whycert.trees.kernels.evaluation import decide, outputs_of
from whycert.trees.kernels.status import FOUND, OPEN
from whycert.trees.model.arrays import AS_SUMMED, Goal
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.queries.z3_oracle import Z3Oracle
from whycert.trees.search import workspace
from whycert.trees.search.budget import UNLIMITED, Budget
from whycert.trees.search.feasibility import tuning
from whycert.trees.search.feasibility.coordinate_ascent import LOCAL_MAXIMA, ascend, new_ascent
from whycert.trees.search.feasibility.driver import GoalSearch, find_point


@pytest.mark.parametrize("seed", range(280))
def test_search_agrees_with_brute_force(seed):
    made = made_forest(seed)
    np.testing.assert_array_equal(outputs_of(made.forest, made.points), made.outputs)
    np.testing.assert_array_equal(decide(made.forest, made.points), made.labels)
    assert_answers(made, SearchOracle, questions(made, seed, 40))


@pytest.mark.parametrize("seed", range(70))
def test_z3_agrees_with_brute_force(seed):
    made = made_forest(seed)
    assert_answers(made, Z3Oracle, questions(made, seed, 6))


@pytest.mark.parametrize("seed", range(70))
def test_a_search_survives_pausing_and_growing_at_every_step(seed, monkeypatch):
    for name in ("FIRST_SLICE", "FIRST_NODES"):
        monkeypatch.setattr(tuning, name, 1)
    for name in ("LONGEST_SLICE", "FIRST_LEVELS"):
        monkeypatch.setattr(workspace, name, 1)
    made = made_forest(seed)
    assert_answers(made, SearchOracle, questions(made, seed, 15))


@pytest.mark.parametrize("seed", range(140))
def test_one_label_can_be_asked_to_beat_all_others_at_once(seed):
    made = made_forest(seed)
    labels = len(made.forest.trees.base)
    for at, fixed in questions(made, seed, 10):
        inside, box = made.matching(at, fixed), box_of(made, at, fixed)
        for target in range(labels):
            goal = Goal(target, np.delete(np.arange(labels, dtype=np.int32), target))
            found = find_point(
                [GoalSearch(made.forest.trees, goal, made.points[at])], box, Budget()
            )
            assert found.settled
            assert (found.witness is not None) == (made.labels[inside] == target).any()
            if found.witness is not None:
                assert inside[made.row_of(found.witness)]
                assert made.labels[made.row_of(found.witness)] == target


def test_ascent_alone_finds_most_witnesses_and_only_true_ones():
    found = possible = 0
    for seed in range(70):
        made = made_forest(seed)
        trees = made.forest.trees
        for at, fixed in questions(made, seed, 5):
            target = (made.labels[at] + 1) % len(trees.base)
            goal = Goal(int(target), np.delete(np.arange(len(trees.base), dtype=np.int32), target))
            inside, box = made.matching(at, fixed), box_of(made, at, fixed)
            ascent = new_ascent(trees, goal)
            possible += (made.labels[inside] == target).any()
            if ascend(trees, goal, box, made.points[at], UNLIMITED, ascent, 20_000) == FOUND:
                found += 1
                assert inside[made.row_of(ascent.point)]
                assert made.labels[made.row_of(ascent.point)] == target
    assert found > 0.8 * possible > 50


@pytest.mark.parametrize("seed", range(30))
def test_an_ascent_stops_where_no_one_feature_can_raise_the_margin(seed):
    """It skips the trees whose paths a move keeps to, and must not skip any other."""
    made = made_forest(seed)
    trees = made.forest.trees._replace(link=AS_SUMMED, float32=False, divisor=1.0)
    sums = np.empty((len(made.points), len(trees.base)))
    trees = trees._replace(base=np.append(1e4, np.zeros(len(trees.base) - 1)))
    trees.base.flags.writeable = False
    fill_totals(trees, made.points, sums)
    margins, goal = sums[:, 1] - sums[:, 0], Goal(1, np.array([0], np.int32))
    for at, fixed in questions(made, seed, 4):
        ascent, box = new_ascent(trees, goal), box_of(made, at, fixed)
        assert ascend(trees, goal, box, made.points[at], 3, ascent, 10**7) == OPEN
        assert ascent.state[LOCAL_MAXIMA] < 3
        near = made.matching(at, fixed) & ((made.points != ascent.point).sum(axis=1) <= 1)
        heights = [margins[made.row_of(ascent.point)], margins[near].max()]
        np.testing.assert_allclose(heights, ascent.margins[0], atol=1e-7, rtol=0)


def test_a_search_without_memory_is_unsettled_and_never_a_proof(monkeypatch):
    monkeypatch.setattr(tuning, "FIRST_NODES", 1)
    monkeypatch.setattr(workspace, "MOST_BYTES", 0)
    made = stumps([(0, [0, 1], [1, 0]), (0, [1, 0], [0, 1])])
    answer = SearchOracle(label_changes(made.forest, 0), made.domain, made.points[0]).search_fixed(
        np.zeros(3, bool), Budget(100_000)
    )
    assert answer.core is None
    assert answer.witness is None


@pytest.mark.parametrize("solver", [SearchOracle, Z3Oracle])
@pytest.mark.parametrize(
    ("splits", "precision", "flips"),
    [
        # Equal in exact arithmetic, but 0.1 + 0.2 + 0.3 exceeds 0.3 + 0.2 + 0.1 in floats.
        (
            [(0, [1, 0], [0.3, 0.1]), (1, [0.2, 0.2], [0.2, 0.2]), (2, [1, 0], [0.1, 0.3])],
            np.float64,
            True,
        ),
        # Ahead in exact arithmetic, but the lead is rounded away.
        ([(0, [1, 0], [1, 1]), (1, [0, 0], [0, 1e-17])], np.float64, False),
        ([(0, [1, 0], [1, 1]), (1, [0, 0], [0, 1e-9])], np.float32, False),
        ([(0, [1, 0], [1, 1]), (1, [0, 0], [0, 1e-9])], np.float64, True),
        # Every margin is the same, yet one side of the box rounds to a win.
        ([(0, [0, 2**-53], [0, 2**-53]), (1, [1, 1], [0.25, 0.25])], np.float64, True),
    ],
)
def test_the_librarys_rounding_decides_near_ties(solver, splits, precision, flips):
    made = stumps(splits, precision)
    assert (made.labels[0], made.labels.any()) == (0, flips)
    assert_answers(made, solver, [(0, np.zeros(3, bool))])


def test_ctrl_c_in_a_callback_of_the_compiler_is_not_lost():
    @ctypes.CFUNCTYPE(None)
    def callback():
        raise KeyboardInterrupt

    hook, compiling = sys.unraisablehook, {"dispatcher": SimpleNamespace(py_func=len)}
    with pytest.raises(KeyboardInterrupt), event.trigger_event("numba:compile", compiling):
        callback()
    assert sys.unraisablehook is hook
