"""Puts a made forest behind the reason searches, with its own evaluator as the real model."""

from types import SimpleNamespace

import numpy as np

from support.made_forests import made_forest
from whycert.features.domain import Categorical
from whycert.trees.kernels.evaluation import locate
from whycert.trees.queries.oracle import SearchSolver
from whycert.trees.queries.subject import Case, Forests
from whycert.trees.reasons.fairness import find_dependences
from whycert.trees.reasons.finding import find_alternatives, find_reasons
from whycert.trees.reasons.inquiry import Effort
from whycert.trees.reasons.wishes import Wishes


class MadeCase:
    def __init__(self, seed, solver=SearchSolver, data=slice(None)):
        self.made = made = made_forest(seed)
        self.seed, self.solver, self.data = seed, solver, made.rows[data]
        self.schema = SimpleNamespace(free=made.domain, usual=made.domain)
        labels = dict(zip(map(bytes, made.points), made.labels, strict=True))

        def predict(rows):
            return np.array([labels[bytes(point)] for point in locate(made.forest.grid, rows)])

        imported = SimpleNamespace(
            labels=np.arange(9),
            label=int,
            fingerprint="",
            original=SimpleNamespace(predict=predict),
        )
        forests = Forests(made.forest, made.forest, made.forest)
        self.subject = SimpleNamespace(
            imported=imported, schema=self.schema, forests=forests, data=self.data
        )
        self.kind = made.domain.names.index("kind")
        self.known = made.rows[:, self.kind] != len(made.domain.features[self.kind].categories)

    def some_rows(self, count):
        return np.random.default_rng(self.seed).integers(len(self.made.rows), size=count)

    def reason(self, at, widen):
        effort = Effort(self.solver, 10**9, widen=widen)
        (reason,) = find_reasons(Wishes(), effort, self._rows(at), 1)
        return reason

    def alternatives(self, at):
        return find_alternatives(self._rows(at), Wishes(), Effort(self.solver, 10**9), 99)

    def dependence(self, at, features, budget=10**9):
        (answer,) = find_dependences(features, Effort(self.solver, budget), self._rows(at), 1)
        return answer

    def allowed(self, rule):
        """By row and feature, whether the rule allows the value."""
        allowed = np.ones(self.made.rows.shape, bool)
        for condition in rule.conditions:
            at = self.made.domain.names.index(condition.feature)
            values, places = np.unique(self.made.rows[:, at], return_inverse=True)
            decode = self.made.domain.features[at].decode
            allowed[:, at] = np.array([condition.allows(decode(v)) for v in values])[places]
        return allowed

    def next_cells(self, at, allowed):
        """The cells that a feature's condition leaves out, and that it could take next."""
        cells = self.made.points[:, at]
        held, left = set(cells[allowed]) - {-1}, set(cells[~allowed])
        if isinstance(self.made.domain.features[at], Categorical):
            return left
        return left & ({min(held) - 1, max(held) + 1, -1} if held else {0, cells.max()})

    def _rows(self, at):
        case = Case(self.made.rows[at], self.schema)
        return SimpleNamespace(subject=self.subject, schema=self.schema, cases=lambda: [case])
