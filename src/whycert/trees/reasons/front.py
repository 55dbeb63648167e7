"""The methods of TreeExplainer that find reasons."""

import math
from numbers import Integral, Real
from typing import Any, Literal

from whycert.errors import InputError, require_count
from whycert.features.tables import as_one_row, as_table
from whycert.trees.reasons.finding import Effort, find_reasons
from whycert.trees.reasons.results import Reason, Reasons
from whycert.trees.solvers import SearchSolver, Solver
from whycert.trees.subject import Subjects

SolverName = Literal["search", "z3"]


class ReasonMethods:
    """Answers "why this decision?"."""

    _subjects: Subjects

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
        effort, rows = _effort(solver, budget, timeout), self._subjects.read(as_one_row(row))
        (reason,) = find_reasons(rows, effort, n_jobs=1)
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
        effort, table = _effort(solver, budget, timeout), as_table(X)
        found = tuple(find_reasons(self._subjects.read(table), effort, n_jobs))
        return Reasons(found, tuple(range(len(found)) if table.index is None else table.index))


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
