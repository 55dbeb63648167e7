"""The dual search, the bounds on rivals and the sensitivities, each against brute force."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from support.made_forests import SETS, Made, _made_tree, made_forest
from support.search_cases import assert_answers, box_of, label_changes, questions, stumps

from whycert.features.domain import Categorical, Domain, Numeric
from whycert.trees.kernels.arithmetic import fill_totals
from whycert.trees.kernels.boxes import holds
from whycert.trees.kernels.evaluation import totals_of
from whycert.trees.kernels.status import (
    FOUND,
    OPEN,
    PAUSED,
    REFUTED,
    WORK,
)
from whycert.trees.model.arrays import LEAF, Goal
from whycert.trees.model.assembly import CellSets, Tree
from whycert.trees.model.forest import Arithmetic, Cutoff
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.reasons.boxes import all_cells, with_cells
from whycert.trees.search import workspace
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility import branch_and_bound, tuning
from whycert.trees.search.feasibility.driver import DualSearch
from whycert.trees.search.feasibility.restriction import Restriction
from whycert.trees.search.feasibility.rival_bounds import bound_rivals
from whycert.trees.search.feasibility.tabulation import tabulate, write_box
from whycert.trees.search.sensitivity import sensitivities

SECOND_WINS = Goal(1, np.array([0], np.int32))
FIRST_WINS = Goal(0, np.array([1], np.int32))  # A tie is enough.
ROOMY = SimpleNamespace(FIRST_LEVELS=64, Workspace=workspace.Workspace)


def dual_search(made, goal, box, origin):
    """The dual search alone, with no ascent to find its points. None if there is no need."""
    trees, point = made.forest.trees, origin.copy()
    stack = branch_and_bound.new_stack(trees, goal).arrays
    branch_and_bound.reset(stack, box)
    if branch_and_bound.propagate_root(trees, goal, origin, point, stack) == REFUTED:
        return None
    return DualSearch(trees, goal, tabulate(trees, stack), point)


def status_of(search, length=10**9):
    while search and (status := search.advance(length, Budget())) == PAUSED:
        pass
    return status if search else REFUTED


def crowded_forest(seed):
    """Many trees that pull a few features different ways."""
    random = np.random.default_rng(seed)
    numbers = [Numeric(f"n{at}", -9.0, 9.0, bool(random.integers(2))) for at in range(3)]
    size = random.choice([3, 7, 35])
    kind = Categorical("kind", tuple(map(str, range(size))), bool(seed % 2), None)
    sets = {3: CellSets(np.empty(0), random.random((SETS, size + 1)) < 0.5)}
    if seed % 3 == 0:
        sets[1] = CellSets(np.array([0.5, 1.5, 2, 3.5]), random.random((SETS, 5)) < 0.5)
    palette = [0.0, 1.0] if seed % 4 == 0 else np.round(64 * random.normal(size=50)) / 64
    trees = [_made_tree(random, sets, palette, 1) for _ in range(60)]
    rule = Arithmetic((0.0,), cutoff=Cutoff(0.0))
    return Made(trees, Domain((*numbers, kind)), rule, sets)


def with_cutoff(made, value):
    return replace(made, arithmetic=replace(made.arithmetic, cutoff=Cutoff(value)))


@pytest.mark.parametrize("seed", range(150))
def test_the_dual_agrees_with_brute_force_on_every_kind_of_forest(seed):
    made = made_forest(seed)
    totals = totals_of(made.forest, made.points)
    for at, fixed in questions(made, seed, 12):
        label, inside = int(made.labels[at]), made.matching(at, fixed)
        for rival in set(range(totals.shape[1])) - {label}:
            lead = totals[:, rival] - totals[:, label]
            beats = inside & (lead >= 0 if rival < label else lead > 0)
            goal = Goal(rival, np.array([label], np.int32))
            search = dual_search(made, goal, box_of(made, at, fixed), made.points[at])
            status = status_of(search)
            if status == FOUND:
                assert beats[made.row_of(search.point)]
            elif status == OPEN:  # It may leave a question open only where rounding decides.
                assert lead[inside].max() > -0.01 or made.forest.trees.link_error
            else:
                assert not (inside & (made.labels == rival)).any()


@pytest.mark.parametrize("seed", range(120))
def test_the_dual_finds_the_best_point_and_proves_that_none_is_better(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(workspace, "FIRST_LEVELS", 1)
        monkeypatch.setattr(tuning, "ENTRIES_A_NODE", 0)
    made = crowded_forest(seed)
    for at, fixed in [(0, np.zeros(4, bool)), *questions(made, seed, 2)]:
        inside, length = made.matching(at, fixed), 1 if seed % 2 else 10**9
        best, box = made.outputs[inside, 0].max(), box_of(made, at, fixed)
        search = dual_search(with_cutoff(made, best - 1 / 128), SECOND_WINS, box, made.points[at])
        assert status_of(search, length) == FOUND
        assert inside[made.row_of(search.point)]
        assert made.outputs[made.row_of(search.point), 0] == best
        search = dual_search(with_cutoff(made, best), SECOND_WINS, box, made.points[at])
        assert status_of(search, length) == REFUTED


def slab_of(made, random):
    """A box with only some of some features' cells, as when a rule is widened; and its rows."""
    grid = made.forest.grid
    box, inside = grid.whole_box(made.domain), np.ones(len(made.points), bool)
    for at in np.flatnonzero(random.random(4) < 0.4):
        cells = all_cells(grid, made.domain, at)
        start, stop = sorted(random.choice(len(cells) + 1, 2, replace=False))
        cells = np.union1d(cells[start:stop], cells[cells < 0][: random.integers(2)])
        box, inside = with_cells(grid, box, at, cells), inside & np.isin(made.points[:, at], cells)
    return box, inside


@pytest.mark.parametrize("seed", range(60))
def test_the_dual_keeps_a_point_that_wins_with_nothing_to_spare(seed):
    made, random = crowded_forest(seed), np.random.default_rng(seed)
    for _ in range(8):
        box, inside = slab_of(made, random)
        least = made.outputs[inside, 0].min()
        rule = replace(made.forest.arithmetic, cutoff=Cutoff(least))
        tied = SimpleNamespace(forest=replace(made.forest, arithmetic=rule))
        search = dual_search(tied, FIRST_WINS, box, made.points[0])
        assert status_of(search) == FOUND
        assert inside[made.row_of(search.point)]
        assert made.outputs[made.row_of(search.point), 0] == least


@pytest.mark.parametrize("seed", range(40))
def test_a_restriction_adds_up_as_the_forest_does_bit_for_bit(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(tuning, "FIRST_NODES", 1)
    made, random = made_forest(seed), np.random.default_rng(seed)
    origin, totals = random.choice(made.points), totals_of(made.forest, made.points)
    local = Restriction(made.forest.trees, origin)
    for _ in range(4):
        box, inside = slab_of(made, random)
        local.move_to(box)
        points = made.points[inside]
        points = np.where(random.random(points.shape) < 0.2, origin, points)[:50]
        own = np.empty((len(points), totals.shape[1]))
        fill_totals(local.trees, points, own)
        np.testing.assert_array_equal(own, totals[[made.row_of(point) for point in points]])
    local.move_to(made.forest.grid.point_box(origin))
    assert (local.trees.nodes["feature"][local.trees.roots] == LEAF).all()


def open_part(trees, at, box, origin):
    """A tree as nested tuples, without the splits that a box and the origin decide."""
    node = trees.nodes[at]
    if (feature := node["feature"]) == LEAF:
        return node["leaf"]
    cells = np.append(box[feature], origin[feature]) if box else np.empty(0, int)
    words = trees.left_sets[node["cut"] + cells // 31] if node["categorical"] else 0
    left = words >> cells % 31 & 1 if node["categorical"] else cells <= node["cut"]
    sides = set(np.where(cells < 0, node["missing_left"], left)) or {0, 1}
    children = [open_part(trees, node[["right", "left"][int(own)]], box, origin) for own in sides]
    return (*node.item()[:4], *children) if len(sides) == 2 else children[0]


@pytest.mark.parametrize("seed", range(16))
def test_a_restriction_follows_a_box_that_changes_in_one_feature_at_a_time(seed, monkeypatch):
    monkeypatch.setattr(tuning, "FIRST_NODES", 1 if seed % 2 else 1000)
    made, random = made_forest(seed), np.random.default_rng(seed)
    grid, trees, origin = made.forest.grid, made.forest.trees, random.choice(made.points)
    local, box, held = Restriction(trees, origin), grid.point_box(origin), list(origin[:, None])
    for at in random.integers(4, size=30).tolist():
        cells = all_cells(grid, made.domain, at)
        start, stop = sorted(random.choice(len(cells) + 1, 2, replace=False))
        held[at] = np.union1d(cells[start:stop], cells[cells < 0][: random.integers(2)])
        if at in grid.by_sets and random.integers(2):  # Only the set's own words tell these apart.
            held[at] = np.union1d(cells[[0, -1]], cells[random.random(len(cells)) < 0.3])
        local.move_to(box := with_cells(grid, box, at, held[at]))
        copies = [open_part(local.trees, root, None, None) for root in local.trees.roots]
        assert copies == [open_part(trees, root, held, origin) for root in trees.roots]


def test_a_restriction_takes_room_for_what_the_box_reaches_and_not_for_the_forest(monkeypatch):
    monkeypatch.setattr(tuning, "FIRST_NODES", 1)
    made = crowded_forest(0)
    local = Restriction(made.forest.trees, made.points[0])
    local.move_to(made.forest.grid.point_box(made.points[0]))
    assert len(local.trees.nodes) == len(made.trees)


@pytest.mark.parametrize("seed", range(20))
def test_no_points_multipliers_exceed_a_columns_term(seed):
    made = crowded_forest(seed)
    made = replace(made, trees=made.trees[: 4 + seed])  # Among many trees, an error can hide.
    made = with_cutoff(made, made.outputs.max() - 1 / 128)
    search = dual_search(made, SECOND_WINS, made.forest.grid.whole_box(made.domain), made.points[0])
    assert search.advance(1, Budget()) != REFUTED
    stack = search.space.arrays
    trees, columns = stack.trees[0], stack.columns[0]
    leaves = stack.leaves[: trees["leaves"][-1]]
    assert (leaves["reduced"] <= trees["best"][leaves["tree"]]).all()
    for column, following in pairwise(columns):
        entries = stack.entries[column["entries"] : following["entries"]]
        runs = stack.runs[entries["run"]]
        for position in range(column["first"], column["last"] + 1):
            elsewhere = (position < runs["first"]) | (position > runs["last"])
            reached = np.ones(len(leaves), bool)
            reached[entries["leaf"]] = False
            reached[entries["leaf"][~elsewhere]] = True
            most = np.zeros(len(trees) - 1, np.int64)
            np.maximum.at(most, runs["tree"][~elsewhere], entries["multiplier"][~elsewhere])
            is_possible = len(set(leaves["tree"][reached])) == len(most)
            assert most.sum() <= column["term"] or not is_possible


def test_work_counts_the_positions_of_a_feature_with_thousands_of_categories():
    """Two runs span them all, so entries and runs alone would let a turn go on far too long."""
    size, ways = 4000, np.array([[0.0], [1], [0]])
    lower = np.arange(size + 1) < size // 2
    sets = {0: CellSets(np.empty(0), np.array([lower, ~lower]))}
    kind = Categorical("kind", tuple(map(str, range(size))), False, None)
    left, right, zeros = np.array([1, -1, -1]), np.array([2, -1, -1]), np.zeros(3, int)
    trees = [Tree(left, right, zeros, zeros + float(at), zeros > 0, ways) for at in (0, 1, 0, 1)]
    made = Made(trees, Domain((kind,)), Arithmetic((0.0,), cutoff=Cutoff(2.0)), sets)
    search = dual_search(made, SECOND_WINS, box_of(made, 0, np.zeros(1, bool)), made.points[0])
    assert search.advance(1, Budget()) == REFUTED
    assert search.space.arrays.state[WORK] > size // 8


def test_the_dual_refutes_at_once_what_no_tree_alone_can():
    """Each pair of trees wants one feature both ways, so only half of them can have their way."""
    ways = [([0, 1], [0, 0]), ([0, 0], [0, 1])]
    made = stumps([(at, *way) for at in range(3) for way in ways] + [(0, [3, 0], [3, 0])])
    search = dual_search(made, SECOND_WINS, box_of(made, 0, np.zeros(3, bool)), made.points[0])
    assert search.advance(1, Budget()) == REFUTED


def test_the_dual_leaves_a_near_tie_to_the_librarys_arithmetic():
    made = stumps([(0, [0, 2**-53], [0, 2**-53]), (1, [0.25, 0.25], [1, 1])])
    at = int(np.flatnonzero(made.labels == 0)[0])
    search = dual_search(made, SECOND_WINS, box_of(made, at, np.zeros(3, bool)), made.points[at])
    assert made.labels.any()
    assert status_of(search) == OPEN


@pytest.mark.parametrize("limit", [None, "MOST_ENTRIES", "WORK_AN_ENTRY", "MOST_BYTES"])
@pytest.mark.parametrize("seed", range(20))
def test_the_answer_is_right_whether_the_dual_settles_it_or_gives_up(seed, limit, monkeypatch):
    monkeypatch.setattr(tuning, "FIRST_SLICE", 1)
    monkeypatch.setattr(tuning, "PASSES_BEFORE_DUAL", 0)
    monkeypatch.setattr(workspace, "FIRST_LEVELS", 1)
    if limit == "MOST_BYTES":  # The dual search cannot branch, and the plain one need not grow.
        monkeypatch.setattr(workspace, "MOST_BYTES", 0)
        monkeypatch.setattr(branch_and_bound, "workspace", ROOMY)
    elif limit:
        monkeypatch.setattr(tuning, limit, 0)
    made = crowded_forest(seed)
    made = with_cutoff(made, np.quantile(made.outputs, 0.995))
    assert_answers(made, SearchOracle, questions(made, seed, 10))
    assert_answers(made := made_forest(seed), SearchOracle, questions(made, seed, 10))


@pytest.mark.parametrize("seed", range(40))
def test_one_solver_answers_many_questions_from_its_earlier_witnesses(seed):
    made = made_forest(seed)
    label = int(made.labels[0])
    solver = SearchOracle(label_changes(made.forest, label), made.domain, made.points[0])
    for _, fixed in questions(made, seed, 20):
        flipped = made.matching(0, fixed) & (made.labels != label)
        witness = solver.search_fixed(fixed, Budget(10**9)).witness
        assert flipped[made.row_of(witness)] if flipped.any() else witness is None


def test_rival_bounds_drop_many_rivals_and_never_one_that_can_win():
    dropped = 0
    for seed in range(140):
        made = made_forest(seed)
        trees = made.forest.trees
        for at, fixed in questions(made, seed, 10):
            leads = np.array(bound_rivals(trees, made.labels[at], box_of(made, at, fixed))[0])
            own = made.labels[made.matching(at, fixed)]
            assert (leads[own] >= 0).all()
            dropped += (leads < 0).sum()
    assert dropped > 200


def test_a_sensitivity_is_what_the_label_stands_to_lose():
    made = stumps([(0, [5, 0], [2, 0]), (0, [1, 0], [0, 1]), (1, [1, 0], [4, 0])])
    np.testing.assert_allclose(sensitivities(made.forest.trees, made.points[0], 0), [3 + 2, 0, 0])


@pytest.mark.parametrize("seed", range(30))
def test_trees_that_each_score_one_label_round_within_the_bound(seed):
    random, made = np.random.default_rng(seed), made_forest(seed)
    palette = [1e-4, 1 / 3, -0.7, 1000.1, -1000.1]
    trees = [_made_tree(random, made.sets, palette, 4) for _ in range(24)]
    trees = [
        replace(tree, scores=tree.scores * (np.arange(4) == at % 4))
        for at, tree in enumerate(trees)
    ]
    made = Made(
        trees, made.domain, Arithmetic((0.1, 0.2, 0.3, 0.4), precision=np.float32), made.sets
    )
    exact = replace(made, arithmetic=replace(made.arithmetic, precision=np.float64)).outputs
    worst = np.ptp(made.outputs - exact, axis=1).max()
    assert worst <= made.forest.rounding_error < 200 * worst
    assert_answers(made, SearchOracle, questions(made, seed, 20))


@pytest.mark.parametrize("seed", [seed for seed in range(60) if seed % 4])
def test_the_dual_settles_a_best_point_that_loses_by_less_than_float32_can_round(seed):
    made = crowded_forest(seed)
    made = replace(made, arithmetic=replace(made.arithmetic, precision=np.float32))
    best, box = float(made.outputs.max()), box_of(made, 0, np.zeros(4, bool))
    for cutoff, status in ((best, REFUTED), (best - 1e-5, FOUND)):
        search = dual_search(with_cutoff(made, cutoff), SECOND_WINS, box, made.points[0])
        assert status_of(search) == status


@pytest.mark.parametrize("seed", range(40))
def test_a_tables_box_holds_just_the_points_at_its_positions(seed):
    made, random = crowded_forest(seed), np.random.default_rng(seed)
    made = with_cutoff(made, -99.0)
    trees, box = made.forest.trees, box_of(made, 0, np.zeros(4, bool))
    tables = dual_search(made, SECOND_WINS, box, made.points[0]).space.arrays
    expected, inside = np.ones((2, len(made.points)), bool)
    for at, feature in enumerate(tables.features):
        cells = tables.cells[tables.cell_starts[at] : tables.cell_starts[at + 1]].tolist()
        low, high = np.sort(random.integers(len(cells), size=2))
        tables.columns["low"][0, at], tables.columns["high"][0, at] = low, high
        own = [c if c < 0 else min(o for o in cells if o >= c) for c in made.points[:, feature]]
        expected &= np.isin(own, cells[low : high + 1])
    box_and_members(trees, tables, box, made.points, inside)
    np.testing.assert_array_equal(inside, expected)


@numba.njit
def box_and_members(trees, tables, box, points, inside):
    write_box(trees, tables, 0, box)
    for at, point in enumerate(points):
        for feature, cell in enumerate(point):
            inside[at] &= holds(trees, box, feature, cell)
