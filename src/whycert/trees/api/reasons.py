"""The methods of TreeExplainer that find reasons."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar

from whycert.display import listing, native
from whycert.errors import InputError, require_count
from whycert.features.tables import as_one_row, as_table
from whycert.trees.api.factors import read_against
from whycert.trees.factors.codes import read_players
from whycert.trees.factors.importance import importance_of_factors, importance_of_rows
from whycert.trees.factors.principal import FactorOptions
from whycert.trees.factors.raw_scores import own_scores
from whycert.trees.importers.prepared import PreparedModels, Rows
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.queries.cache import cached
from whycert.trees.queries.intervals import WithinTolerance, read_tolerance
from whycert.trees.queries.options import feature_positions, flag, read_budget, read_jobs
from whycert.trees.queries.oracle import Oracle, SearchOracle
from whycert.trees.queries.query import Query
from whycert.trees.queries.runner import run
from whycert.trees.reasons.dependence import find_dependence, seen_values
from whycert.trees.reasons.importance import importance_of, target_position
from whycert.trees.reasons.sufficient import ReasonOptions, find_alternatives, find_reason
from whycert.trees.results.dependence import Dependence, Dependences
from whycert.trees.results.factors import Factors, FactorsTable
from whycert.trees.results.importance import Importance, ImportanceMethod
from whycert.trees.results.reasons import Alternatives, Reason, Reasons

Item = TypeVar("Item")
SolverName = Literal["search", "z3"]
Names = Iterable[str] | str


class ReasonMethods:
    """Answers "why this decision?" and "what drives the model?"."""

    _models: PreparedModels

    def reason(
        self,
        row: Any,
        *,
        tolerance: float | None = None,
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
        tolerance
            For a regressor without bands: the reason proves that the prediction stays within this
            distance of the row's own, which gives its `interval`.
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
        rows = self._models.read(as_one_row(row))
        options = _options(rows, solver, widen, smallest, prefer, avoid)
        task = _within(tolerance, rows, partial(find_reason, options))
        (found,) = run(task, rows, read_budget(budget, timeout))
        return found

    def reasons(
        self,
        X: Any,
        *,
        n_jobs: int | None = None,
        tolerance: float | None = None,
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
        rows = self._models.read(table := as_table(X))
        options = _options(rows, solver, widen, smallest, prefer, avoid)
        task = _within(tolerance, rows, partial(find_reason, options))
        found = run(task, rows, read_budget(budget, timeout), n_jobs)
        return Reasons.of(found, table, own_scores(rows))

    def alternatives(
        self,
        row: Any,
        *,
        limit: int = 10,
        tolerance: float | None = None,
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
        rows = self._models.read(as_one_row(row))
        options = _options(rows, solver, widen, smallest, prefer, avoid)
        task = partial(find_alternatives, options, require_count("limit", limit, least=1))
        (found,) = run(_within(tolerance, rows, task), rows, read_budget(budget, timeout))
        return found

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
        return self.dependences(
            as_one_row(row), on=on, widen=widen, solver=solver, budget=budget, timeout=timeout
        )[0]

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
        rows = self._models.read(table := as_table(X))
        if not (features := feature_positions("on", on, rows.schema.free)):
            raise InputError(
                "on names no feature. List those to ask about, such as ['sex', 'age']."
            )
        if (data := rows.model.data) is None:
            raise InputError(
                "dependence() needs the training rows, to tell real values from made-up ones. "
                "Use TreeExplainer(model, data=X_train)."
            )
        seen = cached(
            rows.model, ("seen", features), lambda: seen_values(rows.model, data, features)
        )
        task = partial(find_dependence, _options(rows, solver, widen), seen)
        found = run(task, rows, read_budget(budget, timeout), n_jobs)
        return Dependences.of(found, table, own_scores(rows))

    def importance(
        self,
        X: Any,
        *,
        target: Any = None,
        method: ImportanceMethod = "share",
        n_jobs: int | None = None,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Importance:
        """Score each feature by its part in the reasons or the factors of many rows.

        Parameters
        ----------
        X
            A table; or reasons or factors already found for this model, which are used as they are.
        target
            The label of interest. Without one, the shares are over all rows, and `by_label` has
            each label's own.
        method
            "share": each row's reason splits 1 evenly among its features, and a score is the mean
            over the rows predicted as `target`. A feature in no reason gets exactly 0.
            "factors": the mean size of the feature's score in `factors`. It needs `data`.
            "m-shapley": the MUC paper's value, exactly. It is a sum over all rows, needs a target,
            and can rank an unused feature first.
        n_jobs, budget, timeout
            As in `reasons`, for a table.
        """
        each_row, n_jobs = read_budget(budget, timeout), read_jobs(n_jobs)
        self._models.reference.imported.require_labels()
        labels = tuple(map(native, self._models.reference.imported.labels))
        place = target_position(labels, method, target)
        is_list = isinstance(X, Sequence) and X and isinstance(X[0], Reason | Factors)
        if is_list or isinstance(X, Reasons | FactorsTable):
            self._require_own(X, Factors if method == "factors" else Reason)
            if method == "factors":
                return importance_of_factors(X, labels, place)
            return importance_of(X, labels, method, place)

        rows = self._models.read(as_table(X))
        if method != "m-shapley" and place is not None:  # The other rows would go unused.
            forest = rows.model.imported.forest
            chosen = decide(forest, locate(forest.grid, rows.checked.values)) == place
            rows = replace(rows, checked=rows.checked[chosen])
        if method == "factors":
            players = read_players(None, rows.schema.free)
            options = FactorOptions(read_against(self._models, None), players)
            return importance_of_rows(options, rows, labels, place, n_jobs)
        found = run(partial(find_reason, ReasonOptions()), rows, each_row, n_jobs)
        return importance_of(found, labels, method, place)

    def _require_own(self, results: Sequence[Any], kind: type[Reason | Factors]) -> None:
        own = self._models.fingerprints
        for at, result in enumerate(results):
            if isinstance(result, Reason | Factors) and not isinstance(result, kind):
                raise InputError("Factors go with method='factors', and reasons with the others.")
            if not isinstance(result, kind) or result.model_fingerprint not in own:
                what = "a reason" if kind is Reason else "factors"
                raise InputError(
                    f"Item {at} is not {what} for this model. Pass what this explainer found, or "
                    "the table itself."
                )


def _within(
    tolerance: Any, rows: Rows, task: Callable[[Query], Item]
) -> Callable[[Query], Item] | WithinTolerance[Item]:
    if tolerance is None:
        return task
    return WithinTolerance(task, read_tolerance(rows.model.imported, tolerance))


def _options(
    rows: Rows, solver: Any, widen: Any, smallest: Any = False, prefer: Any = (), avoid: Any = ()
) -> ReasonOptions:
    domain = rows.schema.free
    preferred = feature_positions("prefer", prefer, domain)
    avoided = feature_positions("avoid", avoid, domain)
    if both := preferred & avoided:
        names = listing(domain.names[at] for at in sorted(both))
        raise InputError(f"Both prefer and avoid name {names}. Keep each feature in just one.")
    widen, smallest = flag("widen", widen), flag("smallest", smallest)
    return ReasonOptions(_oracle_named(solver), widen, smallest, preferred, avoided)


def _oracle_named(name: str) -> type[Oracle]:
    if name == "search":
        return SearchOracle
    if name == "z3":
        from whycert.trees.queries.z3_oracle import Z3Oracle

        return Z3Oracle
    raise InputError(f"Unknown solver {name!r}. Use 'search' or 'z3'.")
