"""TreeExplainer: the front of everything that explains a tree ensemble."""

import math
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, Literal

from numpy.typing import NDArray

from whycert.errors import InputError, require_count
from whycert.features.domain import Domain
from whycert.features.schema import Schema
from whycert.features.tables import Table, as_one_row, as_table
from whycert.trees.importers import import_model
from whycert.trees.reasons import Effort, Forests, find_reasons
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
        boolean column takes only 0 and 1. A frame also names the features of a model that was
        fitted on an array.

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
        self._schema = Schema.of_model(self._imported.forest.grid.domain, self._imported.named)
        if data is not None:
            self._schema = self._schema.with_data(as_table(data))
        self._forests = Forests.of(self._imported.forest, self._schema)

    @property
    def domain(self) -> Domain:
        """The features, and the values that they may take when a reason leaves them free."""
        return self._schema.free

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
        (reason,) = self._find(as_one_row(row), _effort(solver, budget, timeout), n_jobs=1)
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
        table = as_table(X)
        found = tuple(self._find(table, _effort(solver, budget, timeout), n_jobs))
        return Reasons(found, tuple(range(len(found)) if table.index is None else table.index))

    def _points(self, X: Any) -> Ints:
        rows, _ = self._schema.read(as_table(X))
        return self._imported.forest.grid.points(rows)

    def _find(self, table: Table, effort: Effort, n_jobs: int | None) -> Iterator[Reason]:
        rows, schema = self._schema.read(table)
        return find_reasons(self._imported, self._forests, schema, rows, effort, n_jobs)


def _effort(solver_name: str, budget: int | None, timeout: float | None) -> Effort:
    solver = _solver_named(solver_name)
    if timeout is not None and not (isinstance(timeout, Real) and timeout > 0):
        raise InputError(f"timeout must be a positive number of seconds; got {timeout!r}.")
    work = solver.default_budget if budget is None else require_count("budget", budget, least=0)
    return Effort(solver, work, math.inf if timeout is None else float(min(timeout, 1e300)))


def _solver_named(name: str) -> type[Solver]:
    if name == "search":
        return SearchSolver
    if name == "z3":
        from whycert.trees.smt import Z3Solver

        return Z3Solver
    raise InputError(f"Unknown solver {name!r}. Use 'search' or 'z3'.")
