"""The methods of TreeExplainer that give short answers: scores, factors and short rules."""

from functools import partial
from typing import Any, Literal

from whycert.display import native
from whycert.errors import InputError, require_count
from whycert.features.tables import as_one_row, as_table
from whycert.trees.factors.codes import Codes, read_players
from whycert.trees.factors.principal import FactorOptions, factor_tasks
from whycert.trees.factors.raw_scores import RawScore, own_scores
from whycert.trees.factors.references import Against
from whycert.trees.importers.prepared import PreparedModels, Rows
from whycert.trees.kernels.evaluation import locate, sums_of
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.options import label_position, number, read_budget
from whycert.trees.queries.runner import InBlocks, run
from whycert.trees.results.factors import Factors, FactorsTable
from whycert.trees.results.short_rules import ShortRule, ShortRules
from whycert.trees.short_rules.rules import ShortRuleOptions, find_short_rule


class FactorMethods:
    """Answers "which few things decided this?"."""

    _models: PreparedModels

    def raw_score(self, X: Any, *, label: Any = None) -> Floats:
        """What the trees add up to: log-odds for a boosted model, a probability for a forest.

        With two labels it is the second's, as one number for each row. With more, each label has a
        column. `label` picks one label's score. Bands share one score, which for a regressor is its
        prediction before any link. For calibrated folds and soft votes it is their probability, and
        for a stack its log-odds.
        """
        rows = self._models.read(as_table(X))
        forest, place = rows.model.imported.forest, _place(rows, label)
        points = locate(forest.grid, rows.checked.values)
        if place is None and not forest.has_one_score:
            return sums_of(forest, points)
        return RawScore.of(forest, 1 if place is None else place).at(points)

    def factors(
        self,
        row: Any,
        *,
        top: int = 4,
        against: Literal["all", "borderline"] | Any = None,
        codes: Codes = None,
        label: Any = None,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> Factors:
        """Rank what pushed a row towards its label, and say how much of the decision that carries.

        The scores are the exact interventional Shapley values of the `raw_score`; or for a blend of
        several models, of a weighted mean of their raw scores.

        Parameters
        ----------
        row
            A 1-D array, list, dict, Series or one-row frame. Names are matched in any order.
        top
            The most principal factors to list.
        against
            The reference rows. By default, those of `data` that the model labels otherwise; "all"
            of `data`; "borderline", the tenth of the former that comes nearest to the row's label;
            or a table.
        codes
            Joins columns into one factor: a dict from each wording to its columns, or a TOML file.
        label
            Whose raw score to explain, if there are over two labels. By default, the row's own.
        budget, timeout
            As in `reason`. They limit only the search for a change that reverses the decision.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from whycert import TreeExplainer
        >>> rows, labels = [[20, 1], [30, 0], [80, 1], [90, 0]], ["no", "no", "yes", "yes"]
        >>> explainer = TreeExplainer(DecisionTreeClassifier().fit(rows, labels), data=rows)
        >>> factors = explainer.factors([35, 1])
        >>> factors.scores, factors.principal, factors.alone
        ({'x0': 1.0, 'x1': 0.0}, ('x0',), 1.0)
        """
        asked = {"top": top, "against": against, "codes": codes, "label": label}
        return self.factors_table(as_one_row(row), **asked, budget=budget, timeout=timeout)[0]

    def factors_table(
        self,
        X: Any,
        *,
        n_jobs: int | None = None,
        top: int = 4,
        against: Literal["all", "borderline"] | Any = None,
        codes: Codes = None,
        label: Any = None,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> FactorsTable:
        """Find each row's `factors`, on `n_jobs` cores, or on all of them for -1.

        It is much faster than a loop over `factors`, and gives the same results.
        """
        rows = self._models.read(table := as_table(X))
        options = FactorOptions(
            read_against(self._models, against),
            read_players(codes, rows.schema.free),
            _place(rows, label),
            require_count("top", top, least=1),
        )
        task = InBlocks(partial(factor_tasks, options))
        found = run(task, rows, read_budget(budget, timeout), n_jobs)
        return FactorsTable.of(found, table, own_scores(rows))

    def short_rule(
        self,
        row: Any,
        *,
        precision: float = 0.95,
        max_conditions: int = 5,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> ShortRule:
        """Find a few conditions that a row meets, and that mostly get its label. It needs `data`.

        The rule uses only features of the row's `reason`, and covers as many rows as the search can
        find. Part of `data` chooses it, and its precision is counted on the rest.

        Parameters
        ----------
        row
            A 1-D array, list, dict, Series or one-row frame. Names are matched in any order.
        precision
            The share of the covered rows that should get the row's label.
        max_conditions
            The most features that the rule may use.
        budget, timeout
            As in `reason`.
        """
        return self.short_rules(
            as_one_row(row),
            precision=precision,
            max_conditions=max_conditions,
            budget=budget,
            timeout=timeout,
        )[0]

    def short_rules(
        self,
        X: Any,
        *,
        n_jobs: int | None = None,
        precision: float = 0.95,
        max_conditions: int = 5,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> ShortRules:
        """Find each row's `short_rule`, on `n_jobs` cores, or on all of them for -1."""
        rows = self._models.read(table := as_table(X))
        if isinstance(precision, bool) or not 0 < number("precision", precision) <= 1:
            raise InputError(
                f"precision must be above 0 and at most 1, such as 0.95; got {precision!r}."
            )
        most = require_count("max_conditions", max_conditions, least=1)
        if rows.model.data is None:
            raise InputError(
                "A short rule is chosen and counted on the training rows. "
                "Use TreeExplainer(model, data=X_train)."
            )
        task = partial(find_short_rule, ShortRuleOptions(float(precision), most))
        found = run(task, rows, read_budget(budget, timeout), n_jobs)
        return ShortRules.of(found, table, own_scores(rows))


def read_against(models: PreparedModels, against: Any) -> Against:
    """Check the option `against`, unless that was done before."""
    if isinstance(against, Against):
        return against
    if against is not None and not isinstance(against, str):
        try:
            table = models.read(as_table(against)).checked.values
        except InputError as error:
            raise InputError(f"against cannot be used. {error}") from error
        if not len(table):
            raise InputError("against has no rows. Pass reference rows of another label.")
        return Against("table", table)
    if against not in (None, "all", "borderline"):
        raise InputError(f"against must be 'all', 'borderline' or a table; got {against!r:.80}.")
    if models.reference.data is None:
        raise InputError(
            "Factors compare a row with reference rows, and there are none. Use "
            "TreeExplainer(model, data=X_train), or pass a table as against."
        )
    return Against("other" if against is None else "all" if against == "all" else "borderline")


def _place(rows: Rows, label: Any) -> int | None:
    if label is not None:
        rows.model.imported.require_own_scores()
    return label_position(tuple(map(native, rows.model.imported.labels)), label, "label")
