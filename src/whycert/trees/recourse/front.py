"""The methods of TreeExplainer that look for another label."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, Unpack

from whycert.errors import InputError
from whycert.features.tables import Table, as_one_row, as_table
from whycert.trees.queries.runner import shared
from whycert.trees.queries.subject import Subjects
from whycert.trees.reasons.wishes import flag
from whycert.trees.recourse.answers import find_advice, find_counterfactuals, find_radii
from whycert.trees.recourse.asking import Aim, Effort
from whycert.trees.recourse.metric import Scale
from whycert.trees.recourse.options import Constraints, Source, merged
from whycert.trees.results.advice import Advice, AdviceTable
from whycert.trees.results.counterfactuals import Counterfactual, Counterfactuals, Radii, Radius
from whycert.trees.results.metric import Norm

MethodName = Literal["exact", "muc", "opt"]
Weights = Mapping[str, float] | None


class RecourseMethods:
    """Answers "what would change the outcome?"."""

    _subjects: Subjects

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
        method: MethodName = "exact",
        norm: Norm | None = None,
        scale: Scale = "range",
        weights: Weights = None,
        constraints: Source = None,
        seed: int = 0,
        budget: int | None = None,
        timeout: float | None = None,
        n_jobs: int | None = None,
        **limits: Unpack[Constraints],
    ) -> Counterfactuals:
        """Find each row's `counterfactual`. No answer depends on the other rows or on `n_jobs`.

        By default a changed number stays within its column's range in the data, and is whole if
        that column is. A missing value stays missing.

        Parameters
        ----------
        method
            "exact" proves the optimum if the budget allows, and else a lower bound. "muc" and "opt"
            are the MUC paper's attacks, which minimise L2 and take `seed`.
        norm
            "l1", which is the exact method's default, "l2", "linf" or "l0".
        scale
            "range" divides each change by its column's range in the data. None keeps raw units. A
            dict gives some features scales of their own. A change of category has the size 1.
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
        probability
            What the target's probability must reach, given two labels. For "exact" only.
        budget
            The work allowed for each row, in nodes visited. The same budget gives the same answer.
        timeout
            A further limit in seconds for each row, under which the answer may depend on the load.
        n_jobs
            The number of cores, or -1 for all.
        """
        table, effort = as_table(X), Effort.of(budget, timeout)
        aim, rows = Aim(target, method, norm, scale, weights, seed), self._subjects.read(table)
        found = shared(
            partial(find_counterfactuals, aim, merged(constraints, limits), effort), rows, n_jobs
        )
        return Counterfactuals(tuple(found), table.row_labels)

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
        table, effort = as_table(X), Effort.of(budget, timeout)
        aim, rows = Aim(None, "exact", norm, scale, weights), self._subjects.read(table)
        found = shared(partial(find_radii, aim, flag("missing", missing), effort), rows, n_jobs)
        return Radii(tuple(found), table.row_labels)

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
        ({'x0': (30.0, 60.0)}, {'x0': (60.0, 90.0)})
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
        scale: Scale = "range",
        weights: Weights = None,
        constraints: Source = None,
        seed: int = 0,
        budget: int | None = None,
        timeout: float | None = None,
        n_jobs: int | None = None,
        **limits: Unpack[Constraints],
    ) -> AdviceTable:
        """Find each row's `advice`, with up to so many `plans`. Its `to_frame()` is a frame.

        A number without `steps` or `allowed` values gets a round step that suits its column. The
        other options are those of `counterfactuals`.
        """
        table, effort = as_table(X), Effort.of(budget, timeout)
        aim, rows = Aim(target, method, norm, scale, weights, seed), self._subjects.read(table)
        found = shared(
            partial(find_advice, aim, merged(constraints, limits), plans, effort), rows, n_jobs
        )
        return AdviceTable(tuple(found), table.row_labels)


def _one_row(row: Any, plural: str) -> Table:
    try:
        return as_one_row(row)
    except InputError as error:
        raise InputError(str(error).replace("reasons()", f"{plural}()")) from None
