"""The counterfactual search's bounds, node by node, against every choice of a menu."""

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
from whycert.trees.search.nearest import branch_and_bound as nearest
from whycert.trees.search.nearest import driver as approach
from whycert.trees.search.nearest.driver import NearestSearch, Scout
from whycert.trees.search.nearest.propagation import BARRED, STAGE, TOP
from whycert.trees.search.nearest.prover import Prover


@pytest.fixture
def searches(monkeypatch):
    """The forest, menu and goals of each search that a call would run. None is run."""
    seen = []
    monkeypatch.setattr(
        NearestSearch,
        "run",
        lambda search, _: seen.append((search.trees, search.candidates, search.goals)),
    )
    return seen


def choices_of(candidates):
    """Every allowed choice, and its cost."""
    choices = np.array(
        list(product(*(range(low, high + 1) for low, high in candidates.domains))), np.int32
    )
    choices = choices[(choices != candidates.originals).sum(axis=1) <= candidates.max_changes]
    for lesser, greater in candidates.links:
        choices = choices[
            candidates.values[choices[:, lesser]] <= candidates.values[choices[:, greater]]
        ]
    return choices, (np.sum if candidates.additive else np.max)(candidates.costs[choices], axis=1)


def solutions(trees, candidates, goal):
    """Every choice that meets a goal, and its cost."""
    choices, costs = choices_of(candidates)
    totals, labels = np.empty((len(choices), len(trees.base))), np.sort([goal.winner, *goal.losers])
    fill_totals(trees, candidates.cells[choices], totals)
    is_met = labels[totals[:, labels].argmax(axis=1)] == goal.winner
    return choices[is_met], costs[is_met]


def check_every_node(trees, candidates, goal, slack=1.0):
    """Under a limit of `slack` times the optimum, no node may lose a cheaper solution.

    Returns the number of nodes.
    """
    choices, costs = solutions(trees, candidates, goal)
    ceiling = costs.min(initial=math.inf) * slack * (1 + 1e-9) + 1e-300
    prover, nodes, best = Prover(trees, candidates, goal), 0, math.inf
    while not prover.exhausted:
        if (found := prover.advance(ceiling, 1, Budget(1))) is not None:
            best = approach.cost_of(candidates, found)
            assert (choices == found).all(axis=1).any()
            ceiling = best * (1 - 1e-12)
        quest, nodes = prover._quest, nodes + 1
        open_spans = quest.spans[1 : quest.state[TOP] + 1, None]
        wanted = choices[costs < min(prover.limit, ceiling) * (1 - 1e-12)]
        is_held = (open_spans[..., 0] <= wanted) & (wanted <= open_spans[..., 1])
        assert is_held.all(axis=2).any(axis=0).all()
        assert prover.proved <= costs.min(initial=math.inf) * (1 + 1e-12)
    assert best == pytest.approx(costs.min(initial=math.inf), rel=1e-11)
    return nodes


def noisy_model(seed):
    """Many trees that split each feature again and again, and disagree."""
    random = np.random.default_rng(seed)
    X = random.integers(0, 6, (300, 5)).astype(float)
    score = X @ random.normal(size=5) + 2 * np.sin(X[:, 0] * X[:, 1]) + random.normal(0, 2, 300)
    y = np.digitize(score, np.quantile(score, [0.7] if seed % 2 else [0.4, 0.6, 0.8]))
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


@pytest.mark.parametrize("seed", range(6))
def test_no_node_loses_a_solution_where_trees_disagree(seed, searches, monkeypatch):
    ask_noisy_model(seed, 8)
    priced = sum(
        check_every_node(trees, candidates, *goals, slack)
        for trees, candidates, goals in searches
        for slack in (1, 2)
    )
    # Frames that are too large for prices still come out right, from many more nodes.
    monkeypatch.setattr("whycert.trees.search.nearest.prover._FIRST_NODES", 2)
    monkeypatch.setattr("whycert.trees.search.nearest.prover._MOST_NODES_PRICED", 2)
    plain = sum(
        check_every_node(trees, candidates, *goals) for trees, candidates, goals in searches
    )
    assert priced < 2 * plain


def reaches_barred(nodes, at, choices):
    """Whether any of the choices goes from a frame's node into a barred subtree."""
    node = nodes[at]
    if not len(choices) or node["best"] == BARRED or node["feature"] == LEAF:
        return len(choices) and node["best"] == BARRED
    left, right = choices[:, node["feature"]] <= node["cut"], at + 1 + nodes[at + 1]["size"]
    return reaches_barred(nodes, at + 1, choices[left]) or reaches_barred(
        nodes, right, choices[~left]
    )


@pytest.mark.parametrize("seed", range(6))
def test_no_node_bars_a_solution_that_has_nothing_to_spare(seed, searches):
    """The goal is moved until only the best choices of a span under a limit just meet it."""
    ask_noisy_model(seed, 8)
    random, barring = np.random.default_rng(seed), 0
    for trees, candidates, (goal,) in searches:
        choices, costs = choices_of(candidates)
        sums = np.empty((len(choices), len(trees.base)))
        fill_totals(trees._replace(divisor=1.0, link=0), candidates.cells[choices], sums)
        for at, middle in enumerate(random.choice(choices, 100)):
            domains = middle[:, None] + random.integers(0, 3, (5, 2)) * [-1, 1]
            domains = domains.clip(candidates.domains[:, :1], candidates.domains[:, 1:])
            inside = ((domains[:, 0] <= choices) & (choices <= domains[:, 1])).all(axis=1)
            limit, losers = random.choice(costs[inside]) + 1e-9, goal.losers[: 1 + at % 3]
            margins = sums[:, goal.winner] - sums[:, losers].max(axis=1)
            margins[~inside | (costs >= limit)] = -np.inf
            base = trees.base.copy()
            base[goal.winner] -= margins.max() - 2**-20
            base.flags.writeable = False
            # With this divisor no choice is accepted, so that the limit stays as it is.
            prover = Prover(trees._replace(base=base, divisor=math.nan), candidates, goal)
            prover._heed(losers)
            prover.begin(domains)
            prover.advance(limit, 1, Budget(1))
            quest, wanted = (
                prover._quest,
                choices[(margins == margins.max()) & (costs < prover.limit)],
            )
            if quest.state[STAGE] == nearest.PRUNED:
                continue
            spans = quest.spans[1 : quest.state[TOP] + 1, None]
            assert ((spans[..., 0] <= wanted) & (wanted <= spans[..., 1])).all(2).any(0).all()
            root, end = quest.starts[1, [0, -1]]
            barring += (quest.nodes["best"][root:end] == BARRED).any()
            while root < end:
                assert not reaches_barred(quest.nodes, root, wanted)
                root += quest.nodes[root]["size"]
    assert barring > 50


def test_no_node_loses_a_solution_among_categories_gaps_and_links(searches):
    for seed in range(42):
        case = made_case(seed)
        for row, target, random in case.questions(seed, 4):
            options = random_options(random, case.twin, row) if seed % 2 else {}
            case.explainer.counterfactual(case.given(row), target, **options)
        case.explainer.radius(case.given(row), missing=True)
    for trees, candidates, goals in searches:
        for goal in goals:
            check_every_node(trees, candidates, goal)


def test_a_scout_improves_the_dearest_solution_with_true_ones(searches):
    ask_noisy_model(0, 8)
    for trees, candidates, (goal,) in searches:
        choices, costs = solutions(trees, candidates, goal)
        scout, choice = Scout(trees, candidates, goal), choices[costs.argmax()]
        for _ in range(40):
            found = scout.look(choice, approach.cost_of(candidates, choice) - 1e-9, Budget(10**6))
            choice = choice if found is None else found
            assert (choices == choice).all(axis=1).any()
        assert approach.cost_of(candidates, choice) == pytest.approx(costs.min())


def test_the_allowance_covers_a_boosted_models_rounding():
    xgboost = pytest.importorskip("xgboost")
    random = np.random.default_rng(0)
    X = random.integers(0, 4, (600, 6)).astype(float)
    model = xgboost.XGBClassifier(n_estimators=40, max_depth=3, n_jobs=1)
    explainer = whycert.TreeExplainer(model.fit(X, X.sum(axis=1) % 6), data=X)
    forest = explainer._subjects.reference.forests.accepted
    trees, points = forest.trees, locate(forest.grid, X)
    rounded, exact = np.empty((2, len(X), 6))
    fill_totals(trees._replace(link=0), points, rounded)
    fill_totals(trees._replace(link=0, single=False), points, exact)
    error = np.ptp(rounded - exact, axis=1).max()
    assert trees.blur / 100 < error < trees.allowance * trees.unit - trees.blur


def test_trees_that_score_other_labels_are_entered_at_a_leaf(searches):
    ask_noisy_model(2, 1)  # boosted, with a tree for each of four labels in turn
    ((trees, candidates, (goal,)),) = searches
    prover = Prover(trees, candidates, goal)
    prover._heed(goal.losers)
    prover.begin(candidates.domains)
    prover.advance(math.inf, 0, Budget(0))
    for loser, entries in zip(goal.losers, prover._quest.roots, strict=True):
        matters = np.isin(np.arange(len(entries)) % 4, [goal.winner, loser])
        assert (entries[matters] == trees.roots[matters]).all()
        assert (trees.nodes["feature"][entries[~matters]] == LEAF).all()
        assert not trees.scores[trees.nodes["leaf"][entries[~matters]]][
            :, [goal.winner, loser]
        ].any()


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
