"""The methods of TreeExplainer that prove claims about the whole model."""

from collections.abc import Iterable, Mapping
from typing import Any

from whycert.trees.api.claims import Asked, read_claim
from whycert.trees.checks.checking import find_range, run_check
from whycert.trees.importers.prepared import PreparedModels
from whycert.trees.queries.options import read_budget
from whycert.trees.results.checks import Check, ScoreRange

Where = Mapping[Any, Any] | None


class CheckMethods:
    """Answers "is this true of every row?"."""

    _models: PreparedModels

    def check_influence(
        self,
        features: str | Iterable[Any],
        *,
        at_most: float | None = None,
        where: Where = None,
        label: Any = None,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Check:
        """Check that some features alone never change a decision.

        That is direct influence only. Another feature may stand in for them.

        Parameters
        ----------
        features
            Two rows that differ only in these are compared.
        at_most
            Claim instead that they never move a raw score by more than this.
        where
            Narrows the domain, for both rows. It maps a number's name to a range `(low, high)`,
            whose ends are included and may be None, or to one value; and a category's name to a
            list of labels. None stands for missing, which a range leaves out.
        label
            Whose raw score is meant. By default the second label's; with more than two, each one's.
        budget, timeout
            As in `reason`, for the whole check. Counting on `data` may take as much work again.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from whycert import TreeExplainer
        >>> rows, labels = [[20, 1], [30, 0], [80, 1], [90, 0]], ["no", "no", "yes", "yes"]
        >>> explainer = TreeExplainer(DecisionTreeClassifier().fit(rows, labels), data=rows)
        >>> explainer.check_influence("x1").status, explainer.check_influence("x0").rows
        ('holds', ({'x0': 20.0, 'x1': 1.0}, {'x0': 80.0, 'x1': 1.0}))
        """
        asked = self._read("influence", where, label, features=features, at_most=at_most)
        return _run(asked, budget, timeout)

    def check_monotone(
        self,
        feature: str,
        *,
        increasing: bool = True,
        where: Where = None,
        order: Iterable[Any] | None = None,
        label: Any = None,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Check:
        """Check that the raw score never falls as a feature rises, with all else unchanged.

        Rows in which the feature is missing are left out.

        Parameters
        ----------
        increasing
            If False, claim that the score never rises.
        order
            A categorical feature's values, from least to greatest. By default numbers go by size,
            and other labels as in `domain`.
        label
            Whose raw score is meant. It is needed if there are over two labels.
        where, budget, timeout
            As in `check_influence`.
        """
        options = {"features": [feature], "increasing": increasing, "order": order}
        return _run(self._read("monotone", where, label, **options), budget, timeout)

    def check_rule(
        self,
        label: Any,
        *,
        where: Where = None,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Check:
        """Check that every row which meets `where` gets a label. See `check_influence`."""
        return _run(self._read("rule", where, label), budget, timeout)

    def check_agreement(
        self,
        other: "CheckMethods",
        *,
        at_most: float | None = None,
        where: Where = None,
        label: Any = None,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Check:
        """Check that this model and another explainer's never decide a row differently.

        The rows are those of this explainer's domain, with the other model's categories too, that
        both models take.

        Parameters
        ----------
        at_most
            Claim instead that their raw scores never differ by more than this.
        where, label, budget, timeout
            As in `check_influence`.
        """
        return _run(
            self._read("agreement", where, label, other=other, at_most=at_most), budget, timeout
        )

    def score_range(
        self,
        where: Where = None,
        *,
        label: Any = None,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> ScoreRange:
        """Find the least and the greatest raw score. The options are as in `check_monotone`."""
        asked = self._read("range", where, label)
        return find_range(asked.claim, asked.model, asked.domain, read_budget(budget, timeout))

    def _read(self, kind: Any, where: Where, label: Any, **options: Any) -> Asked:
        return read_claim(self._models, kind, where, label, **options)


def answer(asked: Asked, work: int | None, timeout: float | None) -> Check | ScoreRange:
    """The result of a claim of any kind."""
    if asked.claim.kind == "range":
        return find_range(asked.claim, asked.model, asked.domain, read_budget(work, timeout))
    return _run(asked, work, timeout)


def _run(asked: Asked, work: int | None, timeout: float | None) -> Check:
    budget = read_budget(work, timeout)
    return run_check(asked.claim, asked.model, asked.domain, budget, asked.other)
