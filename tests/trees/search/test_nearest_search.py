"""The nearest search's bounds, node by node, against every assignment of a row's candidates."""

import math
from itertools import product

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from support.recourse_cases import made_case
from support.twin_recourse import random_options

import whycert
from whycert.trees.kernels.evaluation import fill_totals, locate
from whycert.trees.model.arrays import LEAF
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest import branch_and_bound, tuning
from whycert.trees.search.nearest.branch_and_bound import BranchAndBound
from whycert.trees.search.nearest.driver import NearestSearch
from whycert.trees.search.nearest.heuristics import NeighbourhoodSearch
from whycert.trees.search.nearest.stack import EXCLUDED, PROPAGATED, ROOT, take_stack


@pytest.fixture
def searches(monkeypatch):
    """The forest, candidates and goals of each search that a call would run. None is run."""
    seen = []
    monkeypatch.setattr(
        NearestSearch,
        "run",
        lambda search, **_: seen.append((search.trees, search.candidates, search.goals)),
    )
    return seen


def assignments_of(candidates):
    """Every allowed assignment, and its cost."""
    assignments = np.array(
        list(product(*(range(low, high + 1) for low, high in candidates.domains))), np.int32
    )
    assignments = assignments[
        (assignments != candidates.originals).sum(axis=1) <= candidates.max_changes
    ]
    for lesser, greater in candidates.links:
        assignments = assignments[
            candidates.values[assignments[:, lesser]] <= candidates.values[assignments[:, greater]]
        ]
    return assignments, (np.sum if candidates.additive else np.max)(
        candidates.costs[assignments], axis=1
    )


def solutions(trees, candidates, goal):
    """Every assignment that meets a goal, and its cost."""
    assignments, costs = assignments_of(candidates)
    totals, labels = (
        np.empty((len(assignments), len(trees.base))),
        np.sort([goal.winner, *goal.losers]),
    )
    fill_totals(trees, candidates.cells[assignments], totals)
    is_met = labels[totals[:, labels].argmax(axis=1)] == goal.winner
    return assignments[is_met], costs[is_met]


def check_every_node(trees, candidates, goal, ratio=1.0):
    """Under a limit of `ratio` times the optimum, no node may lose a cheaper solution.

    Returns the number of nodes.
    """
    assignments, costs = solutions(trees, candidates, goal)
    ceiling = costs.min(initial=math.inf) * ratio * (1 + 1e-9) + 1e-300
    search, nodes, best = BranchAndBound(trees, candidates, goal), 0, math.inf
    while not search.finished:
        if (found := search.advance(ceiling, 1, Budget(1))) is not None:
            best = candidates.cost(found)
            assert (assignments == found).all(axis=1).any()
            ceiling = best * (1 - 1e-12)
        stack, nodes = search._workspace.arrays, nodes + 1
        open_domains = stack.domains[ROOT : stack.round["top"] + 1, None]
        wanted = assignments[costs < min(search.limit, ceiling) * (1 - 1e-12)]
        is_held = (open_domains[..., 0] <= wanted) & (wanted <= open_domains[..., 1])
        assert is_held.all(axis=2).any(axis=0).all()
        assert search.lower_bound <= costs.min(initial=math.inf) * (1 + 1e-12)
    assert best == pytest.approx(costs.min(initial=math.inf), rel=1e-11)
    return nodes


def noisy_model(seed):
    """Many trees that split each feature again and again, and disagree."""
    random = np.random.default_rng(seed)
    X = random.integers(0, 6, (300, 5)).astype(float)
    score = X @ random.normal(size=5) + 2 * np.sin(X[:, 0] * X[:, 1]) + random.normal(0, 2, 300)
    y = np.digitize(score, np.quantile(score, [0.7] if seed % 2 else [0.4, 0.6, 0.8]))
    if seed >= 6:  # Oblivious trees repeat each split, even where its path has decided it.
        options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
        return pytest.importorskip("catboost").CatBoostClassifier(12, **options).fit(X, y), X
    if seed % 3 == 2:
        return GradientBoostingClassifier(n_estimators=12, max_depth=4, random_state=0).fit(X, y), X
    depth = [None, 5][seed % 3]
    return RandomForestClassifier(20, max_depth=depth, random_state=0).fit(X, y), X


def ask_noisy_model(seed, rows):
    model, X = noisy_model(seed)
    explainer, random = whycert.TreeExplainer(model, data=X), np.random.default_rng(seed)
    for at, row in enumerate(X[:rows]):
        target = random.choice(model.classes_[model.classes_ != explainer.predict([row])[0]])
        norm, scale = [("l1", "range"), ("l2", "range"), ("l1", None), ("l0", None)][at % 4]
        weights = {f"x{k}": random.integers(1, 4) if at % 8 < 4 else 0.3 + k for k in range(5)}
        explainer.counterfactual(row, target, norm=norm, scale=scale, weights=weights)


@pytest.mark.parametrize("seed", range(8))
def test_no_node_loses_a_solution_where_trees_disagree(seed, searches, monkeypatch):
    ask_noisy_model(seed, 8)
    with_dual = sum(
        check_every_node(trees, candidates, *goals, ratio)
        for trees, candidates, goals in searches
        for ratio in (1, 2)
    )
    # Subforests that are too large for a dual still come out right, from many more nodes.
    monkeypatch.setattr(tuning, "FIRST_NODES", 2)
    monkeypatch.setattr(tuning, "MOST_DUAL_NODES", 2)
    plain = sum(
        check_every_node(trees, candidates, *goals) for trees, candidates, goals in searches
    )
    assert with_dual < 2 * plain


def reaches_excluded(nodes, at, assignments):
    """Whether any of the assignments goes from a subforest's node into an excluded subtree."""
    node = nodes[at]
    if not len(assignments) or node["best"] == EXCLUDED or node["feature"] == LEAF:
        return len(assignments) and node["best"] == EXCLUDED
    left, right = assignments[:, node["feature"]] <= node["cut"], at + 1 + nodes[at + 1]["size"]
    return reaches_excluded(nodes, at + 1, assignments[left]) or reaches_excluded(
        nodes, right, assignments[~left]
    )


@pytest.mark.parametrize("seed", [*range(6), 7])
def test_reduced_cost_fixing_keeps_a_solution_that_has_no_slack(seed, searches):
    """The goal is moved until only the best assignments in some domains just meet it."""
    ask_noisy_model(seed, 8)
    random, excluding = np.random.default_rng(seed), 0
    for trees, candidates, (goal,) in searches:
        assignments, costs = assignments_of(candidates)
        sums = np.empty((len(assignments), len(trees.base)))
        fill_totals(trees._replace(divisor=1.0, link=0), candidates.cells[assignments], sums)
        for at, middle in enumerate(random.choice(assignments, 100)):
            domains = middle[:, None] + random.integers(0, 3, (5, 2)) * [-1, 1]
            domains = domains.clip(candidates.domains[:, :1], candidates.domains[:, 1:])
            inside = ((domains[:, 0] <= assignments) & (assignments <= domains[:, 1])).all(axis=1)
            limit, losers = random.choice(costs[inside]) + 1e-9, goal.losers[: 1 + at % 3]
            margins = sums[:, goal.winner] - sums[:, losers].max(axis=1)
            margins[~inside | (costs >= limit)] = -np.inf
            base = trees.base.copy()
            base[goal.winner] -= margins.max() - 2**-20
            base.flags.writeable = False
            # With this divisor no assignment is accepted, so that the limit stays as it is.
            search = BranchAndBound(trees._replace(base=base, divisor=math.nan), candidates, goal)
            search._impose(losers)
            search.start(domains)
            search.advance(limit, 1, Budget(1))
            stack, wanted = (
                search._workspace.arrays,
                assignments[(margins == margins.max()) & (costs < search.limit)],
            )
            if stack.round["stage"] == PROPAGATED:
                continue
            spans = stack.domains[ROOT : stack.round["top"] + 1, None]
            assert ((spans[..., 0] <= wanted) & (wanted <= spans[..., 1])).all(2).any(0).all()
            root, end = stack.starts[ROOT, [0, -1]]
            excluding += (stack.nodes["best"][root:end] == EXCLUDED).any()
            while root < end:
                assert not reaches_excluded(stack.nodes, root, wanted)
                root += stack.nodes[root]["size"]
    assert excluding > 50


def test_no_node_loses_a_solution_among_categories_missing_values_and_links(searches):
    for seed in range(42):
        case = made_case(seed)
        for row, target, random in case.questions(seed, 4):
            options = random_options(random, case.twin, row) if seed % 2 else {}
            case.explainer.counterfactual(case.given(row), target, **options)
        case.explainer.radius(case.given(row), missing=True)
    for trees, candidates, goals in searches:
        for goal in goals:
            check_every_node(trees, candidates, goal)


def test_neighbourhood_search_improves_the_dearest_solution_with_true_ones(searches):
    ask_noisy_model(0, 8)
    for trees, candidates, (goal,) in searches:
        assignments, costs = solutions(trees, candidates, goal)
        search, assignment = (
            NeighbourhoodSearch(trees, candidates, goal),
            assignments[costs.argmax()],
        )
        for _ in range(40):
            found = search.improve(assignment, candidates.cost(assignment) - 1e-9, Budget(10**6))
            assignment = assignment if found is None else found
            assert (assignments == assignment).all(axis=1).any()
        assert candidates.cost(assignment) == pytest.approx(costs.min())


def test_the_allowance_covers_a_boosted_models_rounding():
    xgboost = pytest.importorskip("xgboost")
    random = np.random.default_rng(0)
    X = random.integers(0, 4, (600, 6)).astype(float)
    model = xgboost.XGBClassifier(n_estimators=40, max_depth=3, n_jobs=1)
    explainer = whycert.TreeExplainer(model.fit(X, X.sum(axis=1) % 6), data=X)
    forest = explainer._models.reference.forests.accepted
    trees, points = forest.trees, locate(forest.grid, X)
    rounded, exact = np.empty((2, len(X), 6))
    fill_totals(trees._replace(link=0), points, rounded)
    fill_totals(trees._replace(link=0, float32=False), points, exact)
    error = np.ptp(rounded - exact, axis=1).max()
    assert trees.link_error / 100 < error < trees.allowance * trees.unit - trees.link_error


@pytest.mark.parametrize("large", ["base", "leaves"])
def test_no_node_loses_a_solution_that_only_rounding_makes_one(large, searches):
    """Both labels' sums are large, and every addition rounds far in the winner's favour."""
    ask_noisy_model(1, 8)
    nearer = 0
    for (trees, candidates, (goal,)), spacing in product(searches, [2**-8, 2**-4, 2**-2]):
        size, favour = 1.25 * 2**23 * spacing, np.where(np.arange(2) == goal.winner, 0.49, -0.49)
        base = trees.base + size * (large == "base")
        scores = (np.floor(trees.scores / spacing) - favour) * spacing
        first_tree = trees.nodes[: trees.roots[1]]
        scores[first_tree["leaf"][first_tree["feature"] == LEAF]] += size * (large == "leaves")
        base.flags.writeable = scores.flags.writeable = False
        exact = trees._replace(base=base, scores=scores, divisor=1.0, allowance=2**40)
        rounded = exact._replace(float32=True)
        check_every_node(rounded, candidates, goal)
        costs = [
            solutions(each, candidates, goal)[1].min(initial=math.inf) for each in (rounded, exact)
        ]
        nearer += costs[0] < costs[1]
    assert nearer > 3


def test_the_allowance_for_rounding_follows_the_leaves_within_reach(searches):
    ask_noisy_model(1, 4)
    for trees, candidates, goals in searches:
        work = []
        for allowance in (2**14, 2**40):  # more than is needed, and more than any margin
            given = trees._replace(float32=True, allowance=allowance), candidates, *goals
            work.append(check_every_node(*given))
        assert work[0] == work[1]


def test_a_tree_that_scores_only_other_labels_is_not_searched(searches):
    ask_noisy_model(2, 1)  # boosted, with a tree for each of four labels in turn
    ((trees, candidates, (goal,)),) = searches
    matters = np.isin(np.arange(len(trees.roots)) % 4, [goal.winner, goal.losers[0]])
    work = []
    for kept in (slice(None), matters):
        part = trees._replace(roots=trees.roots[kept].copy(), scored=trees.scored[kept].copy())
        part.roots.flags.writeable = trees.roots.flags.writeable  # or Numba would compile anew
        part.scored.flags.writeable = trees.scored.flags.writeable
        budget = Budget(0)
        BranchAndBound(part, candidates, goal).advance(1e-300, 1, budget)
        work.append(-budget.left)
    assert work[0] - work[1] == (~matters).sum()


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_an_optimum_among_many_thresholds_stays_when_unused_features_are_fixed(norm):
    """Brute force cannot reach so many cells, but a bound that cuts too much shows up here."""
    X, y = load_breast_cancer(return_X_y=True)
    model = GradientBoostingClassifier(n_estimators=40, max_features=8, random_state=0).fit(X, y)
    explainer = whycert.TreeExplainer(model, data=X)
    for row in X[::12]:
        free = explainer.counterfactual(row, norm=norm)
        fixed = explainer.counterfactual(row, norm=norm, mutable=list(free.changes))
        assert free.status == fixed.status == "optimal"
        assert free.distance == pytest.approx(fixed.distance, rel=1e-9)


def test_a_spare_stack_serves_one_search_and_leaves_no_trace(monkeypatch):
    model, X = noisy_model(0)
    explainer, taken = whycert.TreeExplainer(model, data=X), []
    expected = explainer.counterfactuals(X[:8])

    def scrambled(sizes):
        taken.append(stack := take_stack(sizes))
        for array in stack[2:]:
            array.view(np.uint8)[...] = 0x55
        stack.round["frontier"] = stack.round["ceiling"] = 1e-9
        return stack

    monkeypatch.setattr(branch_and_bound, "take_stack", scrambled)
    assert explainer.counterfactual(X[0]) == expected[0]
    assert len(set(map(id, taken))) == len(taken) == 3  # one for each rival
    assert explainer.counterfactuals(X[:8]) == expected
    assert len(set(map(id, taken))) == 3
