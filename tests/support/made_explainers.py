"""Puts a made forest behind the reason searches, with its own evaluator as the real model."""

from functools import partial
from types import SimpleNamespace

import numpy as np

from support.made_forests import made_forest
from whycert.features.domain import Categorical
from whycert.features.rows import Checked
from whycert.features.schema import Schema
from whycert.trees.importers.prepared import Forests, Rows
from whycert.trees.kernels.evaluation import locate
from whycert.trees.queries.oracle import SearchOracle
from whycert.trees.queries.runner import run
from whycert.trees.reasons.dependence import find_dependence, seen_values
from whycert.trees.reasons.sufficient import ReasonOptions, find_alternatives, find_reason
from whycert.trees.search.budget import Budget


class MadeCase:
    def __init__(self, seed, solver=SearchOracle, data=slice(None)):
        self.made = made = made_forest(seed)
        self.seed, self.solver, self.data = seed, solver, made.rows[data]
        self.schema = Schema(made.domain, made.domain, made.domain, named=True)
        labels = dict(zip(map(bytes, made.points), made.labels, strict=True))

        def predict(rows):
            return np.array([labels[bytes(point)] for point in locate(made.forest.grid, rows)])

        imported = SimpleNamespace(
            labels=np.arange(9),
            label=int,
            fingerprint="",
            labels_are_positions=False,
            require_labels=lambda: None,
            predictions=lambda _, labels: [int(label) for label in labels],
            interval=None,
            forest=made.forest,
            original=SimpleNamespace(predict=predict),
        )
        forests = Forests(made.forest, made.forest, made.forest)
        self.model = SimpleNamespace(
            imported=imported,
            schema=self.schema,
            forests=forests,
            data=self.data,
            derived=(),
            possible_markers=None,
        )
        self.kind = made.domain.names.index("kind")
        self.known = made.rows[:, self.kind] != len(made.domain.features[self.kind].categories)

    def some_rows(self, count):
        return np.random.default_rng(self.seed).integers(len(self.made.rows), size=count)

    def reason(self, at, widen):
        return self._run(partial(find_reason, ReasonOptions(self.solver, widen)), at)

    def alternatives(self, at):
        return self._run(partial(find_alternatives, ReasonOptions(self.solver), 99), at)

    def dependence(self, at, features, budget=10**9):
        seen = seen_values(self.model, self.data, features)
        return self._run(partial(find_dependence, ReasonOptions(self.solver), seen), at, budget)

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

    def assert_widest_rules(self, count, may_stick=False):
        """Some rows' rules hold, and each condition not called unproved can take no more."""
        for at in self.some_rows(count):
            rule, made = self.reason(at, widen=True).rule, self.made
            allowed, flipped = self.allowed(rule), made.labels != made.labels[at]
            assert rule.widest or may_stick
            assert allowed[at].all()
            assert not flipped[allowed.all(axis=1)].any()
            assert rule.covered == (allowed.all(axis=1) & self.known).sum()
            for name in {condition.feature for condition in rule.conditions} - {*rule.unproved}:
                column = made.domain.names.index(name)
                others = np.delete(allowed, column, axis=1).all(axis=1)
                for cell in self.next_cells(column, allowed[:, column]):
                    assert flipped[others & (made.points[:, column] == cell)].any()

    def _run(self, task, at, work=10**9):
        checked = Checked(self.made.rows[[at]], {}, self.made.domain)
        (result,) = run(task, Rows(self.model, self.schema, checked), Budget(work))
        return result
