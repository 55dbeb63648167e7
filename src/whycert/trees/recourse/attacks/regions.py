"""The MUC paper's adversarial region: lines 2 to 6 of its Algorithm 3."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whycert.trees.kernels.evaluation import decide
from whycert.trees.model.arrays import HIGH, LOW, Floats, Ints
from whycert.trees.recourse.problem import Problem
from whycert.trees.results.metric import differs
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.driver import SolutionFinder

STEPS_ACROSS = 100  # kappa is a feature's range over this, and a category opens after as many steps
_QUESTIONS = 16  # one question may use one part in this many of the budget that is left

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Region:
    """A box around a row, and a choice in it that gets a wanted label, if one was found."""

    domains: Ints
    reaches: Floats  # tau, as a share of each feature's range; above 0 if it was ever in a core
    witness: Ints | None
    bound: float  # no choice that gets a wanted label costs less


def ranges_of(problem: Problem, candidates: Candidates) -> Floats:
    """Each number's range in the data, or else across its options; and 1 for each category."""
    ranges = np.ones(len(problem.row))
    for at, (column, feature) in enumerate(
        zip(problem.actions.columns, problem.actions.by_feature, strict=True)
    ):
        if feature.numbers is not None:
            low, high = candidates.values[candidates.domains[at]].tolist()
            spread = high - low if high > low else 1.0
            ranges[at] = min(spread, 1e300) if column is None else column.scale
    return ranges


def grow_region(problem: Problem, candidates: Candidates, ranges: Floats, budget: Budget) -> Region:
    """Widen the features of a minimal unsatisfiable core, until the box holds a wanted label."""
    finder = SolutionFinder(problem.forest.trees, candidates, problem.goals())
    needs = [_steps_to_options(problem, candidates, at, ranges[at]) for at in range(len(ranges))]
    domains, steps = (
        np.column_stack([candidates.originals, candidates.originals]),
        np.zeros(len(ranges)),
    )
    core, bound = None, 0.0
    while not budget.spent:
        # A core that still holds is still minimal: each witness of need lies in the larger box too.
        if core is None or not _is_core(
            finder, candidates, domains, core, budget.share(_QUESTIONS)
        ):
            witness, settled = finder.find(domains, budget.share(_QUESTIONS))
            if witness is not None:
                return Region(
                    domains, steps / STEPS_ACROSS, _plain(problem, candidates, witness), bound
                )
            core = _minimal_core(problem, finder, candidates, domains, budget) if settled else None
        growing = (domains != candidates.domains).any(axis=1) & (True if core is None else core)
        edges = {
            at: _just_outside(candidates, domains, at) for at in np.flatnonzero(growing).tolist()
        }
        if core is not None:  # Every solution leaves the box in a feature of the core.
            exits = (candidates.costs[options].min() for options in edges.values())
            bound = max(bound, float(min(exits, default=math.inf)))
        if not edges:
            break
        # Skip the steps of kappa that bring in no new cell, and so change no answer.
        due = {
            at: needs[at][options - candidates.domains[at, LOW]].min()
            for at, options in edges.items()
        }
        jump = min(due[at] - steps[at] for at in due)
        for at in due:
            steps[at] = due[at] if due[at] - steps[at] <= jump else steps[at] + jump
            within = candidates.domains[at, LOW] + np.flatnonzero(needs[at] <= steps[at])
            domains[at] = within[0], within[-1]
        budget.charge(len(candidates.costs))
    return Region(domains, steps / STEPS_ACROSS, None, bound)


def _steps_to_options(problem: Problem, candidates: Candidates, at: int, spread: float) -> Floats:
    """How many steps of kappa it takes to reach each of a feature's options."""
    values, own = (
        candidates.values[candidates.domains[at, LOW] : candidates.domains[at, HIGH] + 1],
        problem.row[at],
    )
    if problem.actions.by_feature[at].numbers is None or math.isnan(own):
        return np.asarray(STEPS_ACROSS * differs(own, values), float)
    with np.errstate(over="ignore"):
        steps = np.ceil(abs(values - own) / spread * STEPS_ACROSS)
    return np.asarray(steps.clip(values != own, 1e300))


def _plain(problem: Problem, candidates: Candidates, witness: Ints) -> Ints:
    """A witness without the changes that it does not need."""
    for at in np.flatnonzero(witness != candidates.originals).tolist():
        undone = np.where(np.arange(len(witness)) == at, candidates.originals, witness)
        if decide(problem.forest, candidates.cells[undone][None, :])[0] in problem.wanted:
            witness = undone
    return witness


def _just_outside(candidates: Candidates, domains: Ints, at: int) -> Ints:
    options = domains[at] + np.array([-1, 1], np.int32)
    return options[
        (candidates.domains[at, LOW] <= options) & (options <= candidates.domains[at, HIGH])
    ]  # type: ignore[no-any-return]


def _is_core(
    finder: SolutionFinder, candidates: Candidates, domains: Ints, held: Mask, budget: Budget
) -> bool:
    """Whether keeping just some features in the box is proved to rule out every wanted label."""
    witness, settled = finder.find(np.where(held[:, None], domains, candidates.domains), budget)
    return settled and witness is None


def _minimal_core(
    problem: Problem, finder: SolutionFinder, candidates: Candidates, domains: Ints, budget: Budget
) -> Mask:
    """Free features, least important first and in blocks while that works. It needs a proof."""
    core: Mask = np.any(domains != candidates.domains, axis=1)
    waiting, size = [at for at in problem.forest.by_weight if core[at]], 1
    core &= np.isin(np.arange(len(core)), waiting)
    budget = budget.share(_QUESTIONS)
    while waiting and not budget.spent:
        held = core.copy()
        held[waiting[:size]] = False
        if _is_core(finder, candidates, domains, held, budget.share(len(waiting))):
            core, waiting, size = held, waiting[size:], 2 * size
        elif size > 1:
            size = 1
        else:
            del waiting[0]
    return core
