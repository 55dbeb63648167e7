"""One judge for every tool: the real model."""

from collections.abc import Sequence

import numpy as np

from peers.problem import Floats, Problem

_TRIES, _PARENTS, _ROUNDS = 300, 10, 8


def refutes_reason(problem: Problem, row: Floats, features: Sequence[int], label: int) -> bool:
    """Whether a seeded attack finds values of the other features that change the label.

    It starts from the row itself, training rows and corners of the range. Each round then redraws
    a few values in the tries that came closest. A reason that survives may still be wrong.
    """
    random = np.random.default_rng(0)
    is_free = ~np.isin(np.arange(len(row)), features)
    shape = (_TRIES, len(row))

    def fresh() -> Floats:
        seen = problem.train[random.integers(len(problem.train), size=_TRIES)]
        corners = random.integers(2, size=shape)
        return np.where(random.random(shape) < random.uniform(-0.5, 1, (_TRIES, 1)), corners, seen)

    parents, tries = row[None, :], np.where(is_free, fresh(), row)
    for _ in range(_ROUNDS):
        tries = np.vstack([parents, tries])
        scores = problem.model.predict_proba(tries)
        leads = scores[:, label] - np.delete(scores, label, axis=1).max(axis=1)
        parents = tries[np.argsort(leads, kind="stable")[:_PARENTS]]
        if leads.min() <= 0 and (problem.model.predict(tries[leads <= 0]) != label).any():
            return True
        is_redrawn = is_free & (random.random(shape) < random.uniform(0.05, 0.5, (_TRIES, 1)))
        tries = np.where(is_redrawn, fresh(), parents[random.integers(_PARENTS, size=_TRIES)])
    return False


def judge_counterfactual(problem: Problem, row: Floats, new: Floats) -> tuple[float, bool]:
    """The L1 distance to a new row, and whether the row is refuted.

    It is refuted if it keeps the label, or changes a two-valued column to a fraction. A value
    beyond the range is first pulled back to it, which no tree notices, and only shortens the way.
    """
    new = np.clip(new, 0, 1)
    old_label, new_label = problem.model.predict(np.array([row, new]))
    has_fraction = (new[problem.two_valued & (new != row)] % 1).any()
    return float(np.abs(new - row).sum()), bool(old_label == new_label or has_fraction)


def judge_radius(problem: Problem, row: Floats, witness: Floats) -> tuple[float, bool]:
    """The L-infinity distance to a witness, and whether it keeps the label."""
    old_label, new_label = problem.model.predict(np.array([row, witness]))
    return float(np.abs(witness - row).max()), bool(old_label == new_label)


def judge_shapley_values(problem: Problem, row: Floats, values: Floats) -> tuple[float, bool]:
    """The values' total size, and whether they fail to add up to the row's lead in score."""
    rows, model = np.vstack([row, problem.references]), problem.model
    if problem.is_forest:
        scores = model.predict_proba(rows)[:, 1]
    else:
        scores = model.predict(rows, output_margin=True)
    error = values.sum() - (scores[0] - scores[1:].mean(dtype=float))
    return float(np.abs(values).sum()), bool(abs(error) > 1e-3)


def judge_short_rule(problem: Problem, at: int, covered: Sequence[int]) -> tuple[int, int]:
    """How many other test rows a row's rule covers, and how many of those get the row's label."""
    labels = problem.model.predict(problem.test[[at, *(own for own in covered if own != at)]])
    return len(labels) - 1, int((labels[1:] == labels[0]).sum())
