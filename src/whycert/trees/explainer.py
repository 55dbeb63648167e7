"""TreeExplainer: the public face of everything that explains a tree ensemble."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from numpy.typing import NDArray

from whycert.display import native
from whycert.errors import InputError
from whycert.features.declarations import Categoricals, Groups
from whycert.features.domain import Domain
from whycert.features.tables import as_table
from whycert.trees.api.checks import CheckMethods
from whycert.trees.api.claims import other_model
from whycert.trees.api.factors import FactorMethods, read_against
from whycert.trees.api.reasons import ReasonMethods
from whycert.trees.api.recourse import RecourseMethods
from whycert.trees.api.requirements import OtherModels
from whycert.trees.audit.verifier import Given
from whycert.trees.audit.verify import verify
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.importer import Importer
from whycert.trees.importers.prepared import PreparedModels
from whycert.trees.kernels.evaluation import decide, locate, outputs_of
from whycert.trees.model.arrays import Floats, Ints
from whycert.verdicts import Verdict


class TreeExplainer(FactorMethods, ReasonMethods, RecourseMethods, CheckMethods):
    """Explains the decisions of a tree ensemble, with proofs about what its `predict` returns.

    The model is copied as it is now, and the copy is checked against it.

    Parameters
    ----------
    model
        A fitted tree, forest or boosted classifier or regressor from scikit-learn, XGBoost,
        LightGBM or CatBoost, with any Pipeline, search, threshold or calibration around it.
    data
        The training rows, as the model takes them. With them, a free feature may be missing only
        if it is missing there or in the row being explained; without them, wherever the
        model accepts that. A boolean column takes only 0 and 1. A row given as a dict gets their
        dtypes and sparsity. A frame also names the features of a model fitted on an array.
    threshold
        For two labels: the second wins whenever its probability is at least this. A rising list
        cuts that probability, or a regressor's prediction, into bands: the label is how many of the
        cut-offs the value reaches.
    labels
        Names for the bands, lowest first; or for the labels 0, 1, ... of a model that records no
        others, as a LightGBM Booster.
    missing
        For an XGBoost Booster: the number that marks a missing value, or NaN if none does.
    categorical
        Columns of codes that stand for categories: their names or positions, if `data` shows their
        values, or else a dict from each to its values.
    categories
        For a model that has lost them: a dict from each column of category dtype to its labels, in
        the order of their codes. LightGBM needs only a list of the columns.
    groups
        Columns that are already one-hot encoded, as a dict from a feature's name to its columns.
    derived
        Columns that follow others in counterfactuals and advice, as a dict from each one's name to
        a formula such as "loan / income". Each is parsed, never run, and checked against `data`.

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

    def __init__(
        self,
        model: Any,
        *,
        data: Any = None,
        threshold: float | Iterable[float] | None = None,
        labels: Iterable[Any] | None = None,
        missing: float | None = None,
        categorical: Categoricals | None = None,
        categories: Categoricals | None = None,
        groups: Groups | None = None,
        derived: Mapping[str, str] | None = None,
    ) -> None:
        table = None if data is None else as_table(data)
        importer = partial(
            Importer,
            threshold=threshold,
            labels=labels,
            missing=missing,
            categorical=categorical,
            categories=categories,
            groups=groups,
        )
        self._models = PreparedModels(importer(model, table), table, derived)
        self._others = OtherModels(importer)

    @property
    def domain(self) -> Domain:
        """The features, and the values that they may take when a reason leaves them free."""
        return self._models.reference.schema.free

    @property
    def labels(self) -> tuple[Any, ...]:
        """The model's labels, in the order of its probabilities; or its bands, if it has any."""
        imported = self._models.reference.imported
        return tuple(map(native, imported.labels)) if imported.has_labels else ()

    def predict(self, X: Any) -> NDArray[Any]:
        """Our copy's labels or numbers, equal to `model.predict(X)`. Or the rows' bands."""
        imported, points = self._points(X)
        if not imported.has_labels:
            return imported.numbers(points)
        return imported.labels[decide(imported.forest, points)]

    def predict_proba(self, X: Any) -> Floats:
        """The probabilities from our copy, equal to the model's own on one thread."""
        imported, points = self._points(X)
        if imported.regresses:
            raise InputError("A regressor has no probabilities. Use predict() or raw_score().")
        return imported.original.link(outputs_of(imported.forest, points))

    def model_input(self, X: Any, *, like: Any = None) -> Any:
        """Rows, such as witnesses, as the table that the model itself takes.

        It has the columns, dtypes and sparsity of `data`. If the rows that were explained have
        other dtypes or sparsity, pass them as `like`.
        """
        rows = self._models.read_to_replay(as_table(X), None if like is None else as_table(like))
        return rows.model.imported.original.layout.table(rows.checked.values, rows.checked.labels)

    def verify(
        self,
        result: Any,
        *,
        other: "TreeExplainer | None" = None,
        also: Any = None,
        plausible: Any = None,
        against: Any = None,
        budget: int | None = None,
        timeout: float | None = None,
        proofs: str | os.PathLike[str] | None = None,
    ) -> Verdict:
        """Check all that a result says, given the result or the dict that it was stored as.

        Its rows are put to the real model, and its counts are made again on `data`. For every other
        claim a proof is searched for, and a small checker that trusts no search must accept it.

        Parameters
        ----------
        other
            For a check of agreement, the other model's explainer.
        also, plausible, against
            The further models, your own isolation forest, or your own table of reference rows that
            the result was made with. It does not store them.
        budget, timeout
            As in `reason`, with ten times the work by default. If either runs out, the verdict is
            "not settled".
        proofs
            A folder in which to keep the proofs and the model's copy, for `python -m
            whycert.checker`.
        """
        given = Given(
            None if other is None else other_model(other),
            partial(self._others.copies, [] if also is None else also),
            plausible if hasattr(plausible, "predict") else None,  # The others are fitted again.
            None if against is None else read_against(self._models, against).table,
        )
        return verify(self._models, result, budget, timeout, proofs, given)

    def _points(self, X: Any) -> tuple[Imported, Ints]:
        rows = self._models.read(as_table(X))
        imported = rows.model.imported
        return imported, locate(imported.forest.grid, rows.checked.values)
