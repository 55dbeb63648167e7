"""The MUC paper's adversarial region: lines 2 to 6 of its Algorithm 3."""

import math
from dataclasses import dataclass

import numpy as np

from whycert.trees.kernels.evaluation import decide
from whycert.trees.model.arrays import HIGH, LOW, Floats, Ints, Mask
from whycert.trees.recourse.problem import Problem
from whycert.trees.search.budget import Budget
from whycert.trees.search.nearest.candidates import Candidates
from whycert.trees.search.nearest.driver import SolutionFinder

# Kappa, as a share of the greatest reach in the core. A step also always brings in a new cell.
_KAPPA = 0.02
_QUESTIONS = 16  # one question may use one part in this many of the budget that is left


@dataclass(frozen=True, eq=False)
class AdversarialRegion:
    """Domains around a row, and an assignment in them with a wanted label, if one was found."""

    domains: Ints
    reaches: Floats  # tau, in units of distance; above 0 if it was ever in a core
    witness: Ints | None
    bound: float  # no assignment that gets a wanted label costs less


def grow_region(problem: Problem, candidates: Candidates, budget: Budget) -> AdversarialRegion:
    """Widen the features of a minimal unsatisfiable core, until the region holds a wanted label."""
    finder = SolutionFinder(problem.forest.trees, candidates, problem.goals())
    sizes = [
        problem.metric.sizes(at, problem.row[at], candidates.values[first : last + 1]).clip(
            0, 1e300
        )
        for at, (first, last) in enumerate(candidates.domains.tolist())
    ]
    domains, reaches = np.column_stack([candidates.originals] * 2), np.zeros(len(sizes))
    full, core, witness, bound = candidates.domains, None, None, 0.0
    while not budget.spent:
        # A core that still holds is still minimal: its witnesses are in the larger region too.
        if core is None or not _is_core(finder, full, domains, core, budget.share(_QUESTIONS)):
            outcome = finder.find(domains, budget.share(_QUESTIONS))
            if outcome.witness is not None:
                witness = _without_needless_changes(problem, candidates, outcome.witness)
                break
            core = _shrink_core(problem, finder, full, domains, budget) if outcome.refuted else None
        growing = (domains != full).any(axis=1) & (True if core is None else core)
        beyond = {at: _beyond(full[at], domains[at]) for at in np.flatnonzero(growing).tolist()}
        if core is not None:  # Every solution leaves the region in a feature of the core.
            exits = (candidates.costs[each].min() for each in beyond.values())
            bound = max(bound, float(min(exits, default=math.inf)))
        if not beyond:
            break
        due = {at: sizes[at][each - full[at, LOW]].min() for at, each in beyond.items()}
        step = max(min(due[at] - reaches[at] for at in due), _KAPPA * reaches[[*due]].max())
        for at in due:
            # The sum rounds, and must not fall short of the cell that the step was sized for.
            is_due = due[at] - reaches[at] <= step
            reaches[at] = max(reaches[at] + step, due[at] * is_due, 1e-300)
            within = full[at, LOW] + np.flatnonzero(sizes[at] <= reaches[at])
            domains[at] = within[0], within[-1]
        budget.charge(len(candidates.costs))
    return AdversarialRegion(domains, reaches, witness, bound)


def _without_needless_changes(problem: Problem, candidates: Candidates, witness: Ints) -> Ints:
    for at in np.flatnonzero(witness != candidates.originals).tolist():
        undone = np.where(np.arange(len(witness)) == at, candidates.originals, witness)
        if decide(problem.forest, candidates.cells[undone][None, :])[0] in problem.wanted:
            witness = undone
    return witness


def _beyond(full: Ints, domain: Ints) -> Ints:
    """The candidates of a feature's full domain that lie just outside a part of it."""
    outside = domain + np.array([-1, 1], np.int32)
    return np.extract((full[LOW] <= outside) & (outside <= full[HIGH]), outside)


def _is_core(finder: SolutionFinder, full: Ints, domains: Ints, held: Mask, budget: Budget) -> bool:
    """Whether holding just some features in the region is proved to rule out every wanted label."""
    return finder.find(np.where(held[:, None], domains, full), budget).refuted


def _shrink_core(
    problem: Problem, finder: SolutionFinder, full: Ints, domains: Ints, budget: Budget
) -> Mask:
    """A core of refuted domains. Frees the least important features first, in growing blocks."""
    core: Mask = np.any(domains != full, axis=1)
    waiting, size = [at for at in problem.forest.by_weight if core[at]], 1
    core &= np.isin(np.arange(len(core)), waiting)
    budget = budget.share(_QUESTIONS)
    while waiting and not budget.spent:
        held = core.copy()
        held[waiting[:size]] = False
        if _is_core(finder, full, domains, held, budget.share(len(waiting))):
            core, waiting, size = held, waiting[size:], 2 * size
        elif size > 1:
            size = 1
        else:
            del waiting[0]
    return core
