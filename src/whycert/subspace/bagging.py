"""scikit-learn's BaggingClassifier, the classical random subspace method, by its members' votes."""

from typing import Any

import numpy as np

from whycert.errors import InputError, ModelError
from whycert.subspace import lineage
from whycert.subspace.attribution import Attribution
from whycert.subspace.inputs.frames import as_frame, in_order, one_row
from whycert.subspace.models import estimators
from whycert.subspace.origin import Origin
from whycert.subspace.voting import VotingRule


class BaggingExplainer:
    """Scores a row's columns from the votes of a Bagging model's own members.

    Each member is a subset: the columns that it was trained on. The attribution and its
    certificate concern the members' plurality. Where the model's `predict` averages their
    probabilities instead, the attribution holds that label as `soft_prediction`, and says so if
    the two differ.

    Parameters
    ----------
    model
        A fitted BaggingClassifier whose members see only some of the columns, as with
        `max_features`. It may end a Pipeline that transforms each column on its own. A member
        then sees a column if it sees anything made from it.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import BaggingClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = BaggingClassifier(n_estimators=100, max_features=2, random_state=0).fit(X, y)
    >>> BaggingExplainer(model).explain(X.iloc[0]).certify().radius
    2
    """

    def __init__(self, model: Any) -> None:
        from sklearn.ensemble import BaggingClassifier

        model = getattr(model, "best_estimator_", model)
        steps = [step for _, step in getattr(model, "steps", [("", model)])]
        if not isinstance(steps[-1], BaggingClassifier):
            raise ModelError(
                f"Expected a BaggingClassifier, but got a {type(steps[-1]).__name__}. "
                "Explain any other model with SubspaceEnsemble(model, features=Columns(data))."
            )
        estimators.require_classifier(steps[-1])
        self._model, self._bagging, self._before = model, steps[-1], steps[:-1]
        if not (width := getattr(model, "n_features_in_", None)):
            raise ModelError(
                "This Pipeline does not start from columns. Explain a text pipeline with "
                "SubspaceEnsemble, or pass the BaggingClassifier alone with transformed rows."
            )
        sources = lineage.through(self._before, width)
        if len(sources) != self._bagging.n_features_in_:
            raise ModelError(
                "Cannot trace this Pipeline's columns to its members. "
                "Pass the BaggingClassifier alone with transformed rows."
            )
        self._masks = np.zeros((len(self._bagging.estimators_), width), bool)
        for mask, seen in zip(self._masks, self._bagging.estimators_features_, strict=True):
            mask[sources[seen]] = True
        if self._masks.all():
            raise ModelError(
                "Every member sees every column, so their votes cannot tell the columns apart. "
                "Fit it with max_features below 1.0, such as 0.2."
            )
        names = getattr(model, "feature_names_in_", [f"x{at}" for at in range(width)])
        self._names = tuple(map(str, names))
        self._rule = VotingRule.checked(self._bagging.classes_, None)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels, in the order that breaks ties."""
        return self._rule.labels

    def explain(self, row: Any) -> Attribution:
        """Score one row: a 1-D array, dict, Series or one-row table."""
        return self._explain(*one_row(row, "The row"))[0]

    def explain_rows(self, X: Any) -> list[Attribution]:
        """Score every row of a table, asking each member once."""
        frame, names = as_frame(X)
        return self._explain(frame, names) if len(frame) else []

    def _explain(self, frame: Any, names: tuple[str, ...] | None) -> list[Attribution]:
        from sklearn.utils import check_array

        frame = in_order(frame, names, self._names, len(self._names))
        rows = estimators.as_fitted(self._model, frame if names else frame.to_numpy())
        try:
            own = self._rule.read(self._model.predict(rows), len(frame))
        except (TypeError, ValueError) as error:
            raise InputError(f"The model refuses this input: {error!s:.300}") from error
        for step in self._before:
            rows = step.transform(rows) if hasattr(step, "transform") else rows
        # As Bagging prepares them. Its members answer with positions in its classes.
        rows = check_array(rows, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False)
        members = list(
            zip(self._bagging.estimators_, self._bagging.estimators_features_, strict=True)
        )
        votes = np.column_stack([member.predict(rows[:, seen]) for member, seen in members])
        is_soft = any(hasattr(member, "predict_proba") for member, _ in members)
        return [
            Attribution(
                self._names,
                self._masks,
                cast.astype(np.intp),
                self._rule,
                "fixed",
                Origin("column", soft_vote=int(label) if is_soft else None),
            )
            for cast, label in zip(votes, own, strict=True)
        ]
