"""The methods of TreeExplainer that find reasons."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from whycert.display import native
from whycert.errors import InputError, require_count, require_seconds
from whycert.features.tables import Table, as_one_row, as_table
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.queries.oracle import SearchSolver, Solver
from whycert.trees.queries.runner import checked_jobs, shared
from whycert.trees.queries.subject import Subjects
from whycert.trees.reasons.fairness import find_dependences
from whycert.trees.reasons.finding import find_alternatives, find_reasons
from whycert.trees.reasons.importance import Importance, Method, target_position, weigh
from whycert.trees.reasons.inquiry import Effort
from whycert.trees.reasons.wishes import Wishes, flag, positions
from whycert.trees.results.dependence import Dependence, Dependences
from whycert.trees.results.reasons import Alternatives, Reason, Reasons

SolverName = Literal["search", "z3"]
Names = Iterable[str] | str


class ReasonMethods:
    """Answers "why this decision?" and "what drives the model?"."""

    _subjects: Subjects

    def reason(
        self,
        row: Any,
        *,
        widen: bool = False,
        smallest: bool = False,
        prefer: Names = (),
        avoid: Names = (),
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
        widen
            Widen the values into a `rule`, such as "income is at most 92.5", with the same budget
            again.
        smallest
            Look for a reason with the fewest features, with the same budget again. The reason's
            `smallest` says whether that was proved.
        prefer, avoid
            Features to let go of last, and first. An avoided feature stays only if no other can
            stand in for it. With `smallest`, avoiding comes before size, and preferring after.
        solver
            "search", or "z3" for the MUC paper's encoding, which is far slower.
        budget
            The work allowed: nodes visited, or Z3's resource count. The same budget always gives
            the same reason.
        timeout
            A further limit in seconds, under which the reason may depend on the machine's load.
        """
        effort = _effort(solver, budget, timeout, widen)
        return self._reasons(as_one_row(row), (smallest, prefer, avoid), effort, 1)[0]

    def reasons(
        self,
        X: Any,
        *,
        n_jobs: int | None = None,
        widen: bool = False,
        smallest: bool = False,
        prefer: Names = (),
        avoid: Names = (),
        solver: SolverName = "search",
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Reasons:
        """Find each row's `reason`, on `n_jobs` cores, or on all of them for -1.

        The budget and timeout are for each row. No answer depends on other rows or on `n_jobs`.
        """
        effort = _effort(solver, budget, timeout, widen)
        return self._reasons(as_table(X), (smallest, prefer, avoid), effort, checked_jobs(n_jobs))

    def alternatives(
        self,
        row: Any,
        *,
        limit: int = 10,
        widen: bool = False,
        smallest: bool = False,
        prefer: Names = (),
        avoid: Names = (),
        solver: SolverName = "search",
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Alternatives:
        """List up to `limit` different reasons for a row, and say whether there are no others.

        With `smallest`, they are the shortest that there are. The options are those of `reason`.
        The first reason gets `budget`, and the search for all the others gets as much again.
        """
        effort = _effort(solver, budget, timeout, widen)
        limit, rows = require_count("limit", limit, least=1), self._subjects.read(as_one_row(row))
        wishes = Wishes.checked(rows.schema.free, smallest, prefer, avoid)
        return find_alternatives(rows, wishes, effort, limit)

    def dependence(
        self,
        row: Any,
        *,
        on: Names,
        widen: bool = False,
        solver: SolverName = "search",
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Dependence:
        """Ask whether a decision depends `on` some features, such as sex and age. It needs `data`.

        The answer is a reason that uses none of them; or else a row that differs only in them and
        gets another label, with values seen in `data` wherever it can. The options are those of
        `reason`. Settling the question gets `budget`, and so does the reason or the row.
        """
        effort = _effort(solver, budget, timeout, widen)
        return self._dependences(as_one_row(row), on, effort, 1)[0]

    def dependences(
        self,
        X: Any,
        *,
        on: Names,
        n_jobs: int | None = None,
        widen: bool = False,
        solver: SolverName = "search",
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Dependences:
        """Find each row's `dependence`, on `n_jobs` cores, or on all of them for -1."""
        effort = _effort(solver, budget, timeout, widen)
        return self._dependences(as_table(X), on, effort, checked_jobs(n_jobs))

    def importance(
        self,
        X: Any,
        *,
        target: Any = None,
        method: Method = "share",
        n_jobs: int | None = None,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Importance:
        """Score each feature by its part in the reasons of many rows.

        Parameters
        ----------
        X
            A table; or reasons already found for this model, which are used as they are.
        target
            The label of interest. Without one, the shares are over all rows, and `by_label` has
            each label's own.
        method
            "share": each row's reason splits 1 evenly among its features, and a score is the mean
            over the rows predicted as `target`. A feature in no reason gets exactly 0.
            "m-shapley": the MUC paper's value, exactly. It is a sum over all rows, needs a target,
            and can rank an unused feature first.
        n_jobs, budget, timeout
            As in `reasons`, for a table.
        """
        effort, n_jobs = _effort("search", budget, timeout, widen=False), checked_jobs(n_jobs)
        labels = tuple(map(native, self._subjects.reference.imported.labels))
        place = target_position(labels, method, target)
        if isinstance(X, Reasons) or (isinstance(X, Sequence) and X and isinstance(X[0], Reason)):
            self._require_own(X)
            return weigh(X, labels, method, place)

        rows = self._subjects.read(as_table(X))
        if method == "share" and place is not None:  # The other rows' reasons would go unused.
            forest = rows.subject.imported.forest
            chosen = decide(forest, locate(forest.grid, rows.checked.values)) == place
            rows = replace(rows, checked=rows.checked[chosen])
        found = shared(partial(find_reasons, Wishes(), effort), rows, n_jobs)
        return weigh(found, labels, method, place)

    def _reasons(
        self, table: Table, asked: tuple[bool, Names, Names], effort: Effort, n_jobs: int | None
    ) -> Reasons:
        rows = self._subjects.read(table)
        wishes = Wishes.checked(rows.schema.free, *asked)
        found = shared(partial(find_reasons, wishes, effort), rows, n_jobs)
        return Reasons(tuple(found), table.row_labels)

    def _dependences(
        self, table: Table, on: Names, effort: Effort, n_jobs: int | None
    ) -> Dependences:
        rows = self._subjects.read(table)
        if not (features := positions(rows.schema.free, "on", on)):
            raise InputError(
                "on names no feature. List those to ask about, such as ['sex', 'age']."
            )
        found = shared(partial(find_dependences, features, effort), rows, n_jobs)
        return Dependences(tuple(found), table.row_labels)

    def _require_own(self, reasons: Sequence[Any]) -> None:
        own = self._subjects.fingerprints
        for at, reason in enumerate(reasons):
            if not isinstance(reason, Reason) or reason.model_fingerprint not in own:
                raise InputError(
                    f"Item {at} is not a reason for this model. Pass reasons that this explainer "
                    "found, or the table itself."
                )


def _effort(solver_name: str, budget: int | None, timeout: float | None, widen: bool) -> Effort:
    solver = _solver_named(solver_name)
    seconds = math.inf if timeout is None else require_seconds(timeout)
    return Effort(
        solver,
        solver.default_budget if budget is None else require_count("budget", budget, least=0),
        seconds,
        flag("widen", widen),
    )


def _solver_named(name: str) -> type[Solver]:
    if name == "search":
        return SearchSolver
    if name == "z3":
        from whycert.trees.search.z3 import Z3Solver

        return Z3Solver
    raise InputError(f"Unknown solver {name!r}. Use 'search' or 'z3'.")
