"""The methods of TreeExplainer that look for another label."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar, Unpack

from whycert.errors import InputError, require_count
from whycert.features.domain import Domain
from whycert.features.tables import Table, as_one_row, as_table
from whycert.trees.api.constraints import (
    ConstraintOptions,
    Source,
    merged,
)
from whycert.trees.api.recourse_options import RecourseCall, read_options
from whycert.trees.api.requirements import OtherModels
from whycert.trees.factors.raw_scores import own_scores
from whycert.trees.importers.intervals import within
from whycert.trees.importers.prepared import PreparedModels, Rows
from whycert.trees.queries.cache import cached
from whycert.trees.queries.intervals import read_interval
from whycert.trees.queries.options import DEFAULT_WORK, flag, read_budget
from whycert.trees.queries.query import Query
from whycert.trees.queries.runner import run
from whycert.trees.recourse.advice import find_advice
from whycert.trees.recourse.counterfactuals import (
    find_counterfactual,
    find_radius,
)
from whycert.trees.recourse.metric import Scale
from whycert.trees.results.advice import Advice, AdviceTable
from whycert.trees.results.counterfactuals import Counterfactual, Counterfactuals, Radii, Radius
from whycert.trees.results.metric import Norm

Item = TypeVar("Item")
MethodName = Literal["exact", "muc", "opt"]
Weights = Mapping[str, float] | None

# Nodes take longer to visit in a forest that outgrows the processor's caches, so it gets fewer.
_LARGE_FOREST, _LARGE_FOREST_WORK = 1_000_000, 300_000_000


class RecourseMethods:
    """Answers "what would change the outcome?"."""

    _models: PreparedModels
    _others: OtherModels

    def counterfactual(self, row: Any, target: Any = None, **options: Any) -> Counterfactual:
        """Find the nearest row that the model labels as `target`, or differently for None.

        The row that comes back obeys every constraint, and the real model has confirmed its label.
        The options are those of `counterfactuals`.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from whycert import TreeExplainer
        >>> rows, labels = [[20, 1], [30, 0], [80, 1], [90, 0]], ["no", "no", "yes", "yes"]
        >>> explainer = TreeExplainer(DecisionTreeClassifier().fit(rows, labels), data=rows)
        >>> found = explainer.counterfactual([35, 1])
        >>> found.status, found.changes, found.distance
        ('optimal', {'x0': (35.0, 56.0)}, 0.3)
        >>> explainer.counterfactual([35, 1], immutable=["x0"]).status
        'impossible'
        """
        return self.counterfactuals(_one_row(row, "counterfactuals"), target, **options)[0]

    def counterfactuals(
        self,
        X: Any,
        target: Any = None,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        method: MethodName = "exact",
        norm: Norm | None = None,
        scale: Scale = "range",
        weights: Weights = None,
        constraints: Source = None,
        seed: int = 0,
        budget: int | None = None,
        timeout: float | None = None,
        n_jobs: int | None = None,
        **limits: Unpack[ConstraintOptions],
    ) -> Counterfactuals:
        """Find each row's `counterfactual`. No answer depends on the other rows or on `n_jobs`.

        By default a changed number stays within its column's range in the data, and is whole if
        that column is. A missing value stays missing.

        Parameters
        ----------
        at_least, at_most
            For a regressor without bands, in place of `target`: the range that it must predict.
        method
            "exact" proves the optimum if the budget allows, and else a lower bound. "muc" and "opt"
            are the MUC paper's attacks, which minimise L2 and take `seed`.
        norm
            "l1", which is the exact method's default, "l2", "linf" or "l0".
        scale
            What each change is divided by: its column's "range" in the data, the "spread" of its
            middle 80%, its "iqr" or its "mad". None keeps raw units. A dict gives some features
            scales of their own. A change of category has the size 1.
        weights
            A factor for the size of each named feature's change.
        constraints
            The path of a TOML file, or a dict, that holds any of the constraints below.
        mutable, immutable
            The only features that may change, or those that may not.
        increase_only, decrease_only
            Numbers that may move only one way.
        bounds
            (low, high) by feature, in place of the data's range. It binds only values that change.
        up_to
            By feature, the most that it may move: an amount, or a percentage such as "20%".
        whole, fractional
            Numbers that must, or need not, change to whole ones.
        steps
            By feature, a step of which any change must be a multiple.
        allowed
            By feature, the categories or numbers that it may change to. For "exact" only.
        fill
            Features that may be filled in where missing, at the size 1. For "exact" only.
        max_changes
            The most features that may change. For "exact" only.
        order
            Links such as "a <= b", which the row must already keep. For "exact" only.
        linear
            Limits such as "loan <= 0.4 * income", which the new row must keep. For "exact" only.
        implies
            Limits such as {"if": {"grade": "A"}, "then": {"rate": (5, 9)}}. For "exact" only.
        also
            Further models, or their explainers, that must give the same label. For "exact" only.
        plausible
            An IsolationForest that must accept the new row; or True to fit one that rejects 5% of
            the data, or another share. For "exact" only.
        margin
            How far the raw score must pass the cut-off, or every other label's. For "exact" only.
        probability
            What the target's probability must reach, given two labels. For "exact" only.
        budget
            The work allowed for each row, in nodes visited. The same budget gives the same answer.
        timeout
            A further limit in seconds for each row, under which the answer may depend on the load.
        n_jobs
            The number of cores, or -1 for all.
        """
        rows = self._models.read(table := as_table(X))
        limited = merged(constraints, limits)
        if at_least is not None or at_most is not None:
            interval = read_interval(rows.model.imported, at_least, at_most, target)
            if "also" in limited or "margin" in limited:
                raise InputError("also and margin need bands. Use threshold=, and a target.")
            key = ("within", *interval)
            rows = replace(
                rows, model=cached(rows.model, key, lambda: within(rows.model, interval))
            )
            target = str(interval)
        given = RecourseCall("counterfactual", limited, target, method, norm, scale, weights, seed)
        task = partial(find_counterfactual, read_options(rows, given, self._others))
        found = _run(task, rows, budget, timeout, n_jobs)
        return Counterfactuals.of(found, table, _scores(table, rows))

    def radius(self, row: Any, **options: Any) -> Radius:
        """Prove how far a row is from every other label, over every value that the model accepts.

        The options are those of `radii`.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from whycert import TreeExplainer
        >>> explainer = TreeExplainer(DecisionTreeClassifier().fit([[2], [4]], [0, 1]))
        >>> found = explainer.radius([2.5], scale=None)
        >>> round(found.radius, 6), found.exact
        (0.5, True)
        """
        return self.radii(_one_row(row, "radii"), **options)[0]

    def radii(
        self,
        X: Any,
        *,
        norm: Norm = "l1",
        scale: Scale = "range",
        weights: Weights = None,
        missing: bool = False,
        budget: int | None = None,
        timeout: float | None = None,
        n_jobs: int | None = None,
    ) -> Radii:
        """Find each row's `radius`. Neither the data's ranges nor whole numbers limit it.

        With `missing`, a value may also be filled in or go missing where the model accepts that, as
        a change of size 1. The other options are those of `counterfactuals`.
        """
        rows = self._models.read(table := as_table(X))
        if missing := flag("missing", missing):  # wherever the model accepts it, whatever the data
            pairs = zip(rows.schema.free.features, rows.schema.accepted.features, strict=True)
            free = Domain(tuple(replace(own, missing=widest.missing) for own, widest in pairs))
            rows = replace(rows, schema=replace(rows.schema, free=free))
        given = RecourseCall("radius", {}, None, "exact", norm, scale, weights, 0, missing)
        task = partial(find_radius, read_options(rows, given, self._others))
        found = _run(task, rows, budget, timeout, n_jobs)
        return Radii.of(found, table, _scores(table, rows))

    def advice(self, row: Any, target: Any = None, **options: Any) -> Advice:
        """Find plans that a person can follow: round steps, each with a range proved to work.

        It needs `mutable` or `immutable`. The options are those of `advice_table`.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from whycert import TreeExplainer
        >>> rows, labels = [[20, 1], [30, 0], [80, 1], [90, 0]], ["no", "no", "yes", "yes"]
        >>> explainer = TreeExplainer(DecisionTreeClassifier().fit(rows, labels), data=rows)
        >>> (plan,) = explainer.advice([30, 1], target="yes", mutable=["x0"]).plans
        >>> plan.changes, plan.ranges
        ({'x0': (30.0, 60.0)}, {'x0': (60.0, 80.0)})
        """
        return self.advice_table(_one_row(row, "advice_table"), target, **options)[0]

    def advice_table(
        self,
        X: Any,
        target: Any = None,
        *,
        plans: int = 3,
        method: MethodName = "exact",
        norm: Norm | None = None,
        scale: Scale = "spread",
        weights: Weights = None,
        constraints: Source = None,
        seed: int = 0,
        budget: int | None = None,
        timeout: float | None = None,
        n_jobs: int | None = None,
        **limits: Unpack[ConstraintOptions],
    ) -> AdviceTable:
        """Find each row's `advice`, with up to so many `plans`. Its `to_frame()` is a frame.

        The options are those of `counterfactuals`, but the data supplies more limits. Each is among
        the result's `constraints`.

        Parameters
        ----------
        either_way
            Features that need not change the way that helps the data's rows, or True for all.
        bounds, up_to
            By default the middle 98% of each column; and an amount may double, or rise by half of
            its column's spread. Either option lifts that limit on the rise.
        steps
            By default a round step that suits the column.
        margin
            By default one from the data for each model, unless `probability` is given; 0 for none.
            If no plan has it, the advice is `narrow` and makes do with less.
        """
        rows = self._models.read(table := as_table(X))
        limited = merged(constraints, limits)
        if "mutable" not in limited and "immutable" not in limited:
            raise InputError(
                "Say which features may change, with mutable=[...] or immutable=[...], so that the "
                "advice never asks for what a person cannot do."
            )
        if rows.model.data is None:
            raise InputError(
                "Advice takes its steps and ranges from the training rows. "
                "Pass them: TreeExplainer(model, data=X)."
            )
        given = RecourseCall("advice", limited, target, method, norm, scale, weights, seed)
        options = read_options(rows, given, self._others)
        task = partial(find_advice, options, require_count("plans", plans, least=1))
        found = _run(task, rows, budget, timeout, n_jobs)
        return AdviceTable.of(found, table, _scores(table, rows))


def _run(
    task: Callable[[Query], Item], rows: Rows, work: Any, timeout: Any, n_jobs: int | None
) -> tuple[Item, ...]:
    is_large = len(rows.model.forests.accepted.nodes) > _LARGE_FOREST
    budget = read_budget(work, timeout, _LARGE_FOREST_WORK if is_large else DEFAULT_WORK)
    return tuple(run(task, rows, budget, n_jobs, restricted=False))


def _scores(table: Table, rows: Rows) -> list[dict[str, float]]:
    return [] if table.is_lone_row else own_scores(rows)  # Only a table of results shows them.


def _one_row(row: Any, plural: str) -> Table:
    try:
        return replace(as_one_row(row), is_lone_row=True)
    except InputError as error:
        raise InputError(str(error).replace("reasons()", f"{plural}()")) from None
