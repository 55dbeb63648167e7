"""TreeExplainer: the front of everything that explains a tree ensemble."""

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from whycert.errors import InputError, require_count
from whycert.features.domain import Domain
from whycert.features.rows import read_rows
from whycert.features.tables import Table, as_one_row, as_table
from whycert.trees.cores import freeing_order
from whycert.trees.importers import import_model
from whycert.trees.reasons import Method, find_reasons
from whycert.trees.results import Reason, Reasons
from whycert.trees.search.arrays import Floats, Ints
from whycert.trees.solvers import SearchSolver, Solver

SolverName = Literal["search", "z3"]


class TreeExplainer:
    """Explains the decisions of a tree or forest, with proofs about what its `predict` returns.

    The model is copied as it is now, and the copy is checked against it.

    Parameters
    ----------
    model
        A fitted scikit-learn DecisionTree, RandomForest or ExtraTrees classifier.
    data
        The training rows. With them, a free feature may be missing only if its column has gaps
        there or in the row being explained; without them, wherever the model accepts that. A
        frame also names the features of a model that was fitted on an array.

    Raises
    ------
    ModelError
        If the model cannot be copied exactly.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> rows, labels = [[20, 1], [30, 0], [80, 1], [90, 0]], ["no", "no", "yes", "yes"]
    >>> explainer = TreeExplainer(DecisionTreeClassifier().fit(rows, labels), data=rows)
    >>> reason = explainer.reason([35, 1])
    >>> reason.prediction, reason.features, reason.minimal
    ('no', ('x0',), True)
    >>> reason.witnesses
    {'x0': {'x0': 56.0, 'x1': 1.0}}
    """

    def __init__(self, model: Any, *, data: Any = None) -> None:
        self._imported = import_model(model)
        self._order = tuple(freeing_order(self._imported.forest))
        self._named = self._imported.named
        # Rows are checked against what the model accepts; proofs range over `_domain`.
        self._accepted = self._domain = self._imported.forest.grid.domain
        self._whole = np.ones(len(self._domain.features), bool)
        if data is not None:
            self._learn_from(as_table(data))

    @property
    def domain(self) -> Domain:
        """The features, and the values that they may take when a reason leaves them free."""
        return self._domain

    def predict(self, X: Any) -> NDArray[Any]:
        """The labels from our copy of the model, equal to `model.predict(X)`."""
        return self._imported.labels[self._imported.forest.decide(self._points(X))]

    def predict_proba(self, X: Any) -> Floats:
        """The probabilities from our copy, equal to the model's own on one thread."""
        return self._imported.original.link(self._imported.forest.outputs(self._points(X)))

    def reason(
        self,
        row: Any,
        *,
        solver: SolverName = "search",
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Reason:
        """Find values of a row that are enough for its label, with none to spare.

        The reason is always proved sufficient. If the budget runs out, it is not `minimal`, and
        names its `unproved` features. The real model has confirmed every witness.

        Parameters
        ----------
        row
            A 1-D array, list, dict, Series or one-row frame. Names are matched in any order.
        solver
            "search", or "z3" for the MUC paper's encoding, which is far slower.
        budget
            The work allowed: nodes visited, or Z3's resource count. The same budget always gives
            the same reason.
        timeout
            A further limit in seconds, under which the reason may depend on the machine's load.
        """
        method = self._method(solver, budget, timeout)
        (reason,) = self._find(as_one_row(row), method, n_jobs=1)
        return reason

    def reasons(
        self,
        X: Any,
        *,
        n_jobs: int | None = None,
        solver: SolverName = "search",
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Reasons:
        """Find each row's `reason`, on `n_jobs` threads, or on all cores for -1.

        The budget and timeout are for each row. No answer depends on the other rows or on `n_jobs`.
        """
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise InputError(f"n_jobs must be a number of threads, or -1 for all; got {n_jobs!r}.")
        method = self._method(solver, budget, timeout)
        return Reasons(tuple(self._find(as_table(X), method, n_jobs)))

    def _learn_from(self, data: Table) -> None:
        if not data.height:
            raise InputError("data has no rows. Pass the training rows, or leave it out.")
        rows, domain = self._read(data, by_position=not self._named and data.ordered)
        self._named |= data.names is not None
        self._accepted = self._accepted.renamed(domain.names)
        self._domain = domain.with_missing(np.isnan(column).any().item() for column in rows.T)
        self._whole = np.array([not (column % 1 > 0).any() for column in rows.T])

    def _read(self, table: Table, *, by_position: bool = False) -> tuple[Floats, Domain]:
        """The checked rows, and the domain under the names that the user knows them by."""
        if table.names is None or self._named:
            return read_rows(table, self._accepted), self._domain
        if not by_position and set(self._domain.names) <= set(table.names):
            return read_rows(table, self._accepted), self._domain
        if not table.ordered:
            raise InputError(
                "The model was fitted without column names, so a dict's keys must be x0, x1, ... "
                "To use other names, pass the training frame: TreeExplainer(model, data=frame)."
            )
        # The model itself takes such a frame's columns by position.
        names = table.names if table.width == len(self._domain.names) else self._domain.names
        rows = read_rows(replace(table, names=None), self._accepted.renamed(names))
        return rows, self._domain.renamed(names)

    def _points(self, X: Any) -> Ints:
        return self._imported.forest.grid.points(self._read(as_table(X))[0])

    def _find(self, table: Table, method: Method, n_jobs: int | None) -> Iterator[Reason]:
        rows, domain = self._read(table)
        return find_reasons(self._imported, domain, rows, method, n_jobs)

    def _method(self, name: str, budget: int | None, timeout: float | None) -> Method:
        solver = _solver_named(name)
        if timeout is not None and not (isinstance(timeout, Real) and timeout > 0):
            raise InputError(f"timeout must be a positive number of seconds; got {timeout!r}.")
        return Method(
            solver,
            solver.default_budget if budget is None else require_count("budget", budget, least=0),
            math.inf if timeout is None else timeout,
            self._order,
            self._whole,
        )


def _solver_named(name: str) -> type[Solver]:
    if name == "search":
        return SearchSolver
    if name == "z3":
        from whycert.trees.smt import Z3Solver

        return Z3Solver
    raise InputError(f"Unknown solver {name!r}. Use 'search' or 'z3'.")
