"""TreeExplainer: the front of everything that explains a tree ensemble."""

from typing import Any

from numpy.typing import NDArray

from whycert.features.domain import Domain
from whycert.features.tables import as_table
from whycert.trees.importers.imported import Imported
from whycert.trees.reasons.front import ReasonMethods
from whycert.trees.recourse.front import RecourseMethods
from whycert.trees.search.arrays import Floats, Ints
from whycert.trees.subject import Subjects


class TreeExplainer(ReasonMethods, RecourseMethods):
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
        self._subjects = Subjects(model, None if data is None else as_table(data))

    @property
    def domain(self) -> Domain:
        """The features, and the values that they may take when a reason leaves them free."""
        return self._subjects.reference.schema.free

    def predict(self, X: Any) -> NDArray[Any]:
        """The labels from our copy of the model, equal to `model.predict(X)`."""
        imported, points = self._points(X)
        return imported.labels[imported.forest.decide(points)]

    def predict_proba(self, X: Any) -> Floats:
        """The probabilities from our copy, equal to the model's own on one thread."""
        imported, points = self._points(X)
        return imported.original.link(imported.forest.outputs(points))

    def _points(self, X: Any) -> tuple[Imported, Ints]:
        rows = self._subjects.read(as_table(X))
        imported = rows.subject.imported
        return imported, imported.forest.grid.points(rows.checked.values)
