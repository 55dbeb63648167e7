"""Compiles every kernel ahead of its use, by asking each kind of question of a tiny model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from joblib import effective_n_jobs
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.tree import DecisionTreeClassifier

from whycert.kernel_cache import KernelCache
from whycert.subspace.ensemble import SubspaceEnsemble
from whycert.trees.explainer import TreeExplainer
from whycert.trees.factors.patterns import MOST_PLAYERS
from whycert.trees.importers.diagrams import Diagrams
from whycert.trees.kernels.evaluation import locate
from whycert.trees.kernels.sweeps import sweep
from whycert.trees.model.arrays import Goal
from whycert.trees.queries.options import read_jobs
from whycert.trees.search.budget import Budget
from whycert.trees.search.feasibility import branch_and_bound
from whycert.trees.search.feasibility.driver import DualSearch
from whycert.trees.search.feasibility.tabulation import tabulate
from whycert.workers import processes, spread

_ROWS = np.random.default_rng(0).integers(0, 10, (200, 4)).astype(float)


def compile_kernels(*, n_jobs: int | None = -1) -> None:
    """Compile all of whycert's kernels now, so that no later call or process has to.

    An install from a wheel comes compiled, and then this only confirms it. Call it while building
    an image, before the install becomes read-only.

    Parameters
    ----------
    n_jobs
        The number of processes that compile side by side, or -1 for one on each core.

    Raises
    ------
    WhycertError
        If something needs compiling, and no folder can keep the result.
    """
    count = min(effective_n_jobs(read_jobs(n_jobs)), len(_QUESTIONS))
    _ask(lambda _: None)  # Every process needs the kernels that copy a model.
    if count == 1:
        for question in _QUESTIONS:
            _ask(question)
    else:
        list(spread(processes(_ask, count), _QUESTIONS, ordered=False))


def _ask(question: Callable[[TreeExplainer], None]) -> None:
    labels = np.digitize(_ROWS.sum(axis=1), [15, 21])
    model = RandomForestClassifier(10, max_depth=4, random_state=0).fit(_ROWS, labels)
    KernelCache.ahead = True
    try:
        question(TreeExplainer(model, data=_ROWS))
    finally:
        KernelCache.ahead = False


def _counterfactuals(explainer: TreeExplainer) -> None:
    for power in range(4, 16):  # The greedy search runs only if a proof outlasts half its budget.
        explainer.counterfactual(_ROWS[0], budget=2**power)
    explainer.counterfactual(_ROWS[0], method="opt")
    explainer.radius(_ROWS[0], norm="linf")
    for found in explainer.counterfactuals(_ROWS[:10]):  # Only some proofs need the dual bound.
        explainer.verify(found)


def _reasons_and_checks(explainer: TreeExplainer) -> None:
    explainer.reason(_ROWS[0])
    explainer.check_influence("x0")
    forest = explainer._models.reference.forests.free
    in_float32 = replace(forest, arithmetic=replace(forest.arithmetic, precision=np.float32))
    for each in (forest, in_float32):
        sweep(each, locate(forest.grid, _ROWS))


def _dual_search(explainer: TreeExplainer) -> None:
    """Only a hard row reaches it through the explainer."""
    forest, goal = explainer._models.reference.forests.free, Goal(1, np.zeros(1, np.int32))
    origin, point = locate(forest.grid, _ROWS[:2])
    stack = branch_and_bound.new_stack(forest.trees, goal).arrays
    branch_and_bound.reset(stack, forest.grid.whole_box(explainer.domain))
    branch_and_bound.propagate_root(forest.trees, goal, origin, point, stack)
    if tables := tabulate(forest.trees, stack):
        DualSearch(forest.trees, goal, tables, point).advance(1, Budget())


def _other_models(explainer: TreeExplainer) -> None:
    """The search of a blend, and the rewriting of CatBoost's statistics."""
    blend = VotingClassifier([("tree", DecisionTreeClassifier(max_depth=2))], voting="soft")
    TreeExplainer(blend.fit(_ROWS, _ROWS[:, 0] > 4)).reason(_ROWS[0])
    forest, diagrams = explainer._models.reference.forests.free, Diagrams()
    entries = np.full(len(forest.nodes), diagrams.add([0], np.array([False, True])), np.int32)
    diagrams.unfold(forest.nodes, forest.roots, entries, len(forest.nodes))


def _factors(explainer: TreeExplainer) -> None:
    explainer.factors(_ROWS[0])
    explainer.short_rule(_ROWS[0])
    rows = np.eye(2 * MOST_PLAYERS + 4)  # Each split parts one row from the rest: a long path.
    chain = DecisionTreeClassifier(random_state=0).fit(rows, np.arange(len(rows)) % 2)
    TreeExplainer(chain, data=rows).factors(rows[0])


def _certificates(_: TreeExplainer) -> None:
    ensemble = SubspaceEnsemble(lambda texts: ["a" in text for text in texts], labels=[False, True])
    ensemble.explain("a b c d e f g h i j").certify(edits=3)


# The slowest to compile go first.
_QUESTIONS = (
    _counterfactuals,
    _reasons_and_checks,
    _dual_search,
    _other_models,
    _factors,
    _certificates,
)
