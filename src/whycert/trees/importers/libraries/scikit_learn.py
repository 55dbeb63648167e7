"""scikit-learn's trees, and the ensembles that average or boost them."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn._loss.link import IdentityLink
from sklearn.base import is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from whycert.errors import ModelError
from whycert.trees.importers.ensemble import (
    NO_LABELS,
    Coding,
    Column,
    Ensemble,
    Head,
    Labels,
    Link,
    Positions,
    dense,
    flat,
)
from whycert.trees.importers.floats import LARGEST_FLOAT64, before_cast
from whycert.trees.importers.kinds import require_fitted, require_one_output, require_unchanged
from whycert.trees.importers.libraries.wrappers import read_bagged, read_wrapper, without_samplers
from whycert.trees.importers.reading import Reading
from whycert.trees.model.arrays import Floats
from whycert.trees.model.assembly import NO_CHILD, Tree, join, scoring_one
from whycert.trees.model.forest import Arithmetic

_BITSET, _HASH = 1, 2  # the kinds of categorical split
_SET_WORDS = 8


def read(model: Any) -> Reading:
    """Read one of scikit-learn's tree models, or a Pipeline or wrapper around any library's."""
    for kind, (fitted, reader) in _KINDS.items():
        if isinstance(model, kind):
            require_unchanged(model, kind)
            require_fitted(model, fitted)
            require_one_output(model, getattr(model, "n_outputs_", 1))
            if reader is _Bagging and not _is_of_trees(model):
                return read_bagged(model)
            return Reading.of(reader(model))
    return read_wrapper(model)


def _is_of_trees(bagging: Any) -> bool:
    first = without_samplers(bagging.estimators_[0])
    return isinstance(first, DecisionTreeClassifier | DecisionTreeRegressor)


class _Trees(Ensemble):
    """What the models share: a snapshot, category encoders, and the copying of a tree."""

    needs_no_names = True

    def __init__(self, model: Any) -> None:
        self.regresses, self.width = is_regressor(model), int(model.n_features_in_)
        self.labels = NO_LABELS if self.regresses else np.array(model.classes_)
        names = getattr(model, "feature_names_in_", None)
        self.names = None if names is None else tuple(map(str, names))
        self.model = copy.copy(model)
        # Threads would add the trees' votes in another order, which changes the last bits.
        own = vars(self.model)
        own.pop("_raw_predict", None)  # Scoring leaves this bound to the user's own object.
        own.update({name: value for name, value in (("n_jobs", 1), ("verbose", 0)) if name in own})
        own.update(
            {
                name: copy.copy(own[name])
                for name in ("estimators_", "estimators_features_", "_predictors")
                if name in own
            }
        )
        self._columns: list[Column] = []
        self._encoders: list[tuple[Any, Any]] = []  # each with the input columns that it takes
        self._set_words = [np.empty((0, _SET_WORDS + 1), np.uint32)]  # and each set's kind
        self._set_count = 0

    @property
    def column_count(self) -> int:
        return len(self._columns)

    def columns(self, coding: Coding) -> list[Column]:
        return self._columns

    def encode(self, table: Any) -> Floats:
        if not self._encoders:
            return dense(table)
        parts = [
            owner._preprocess_X(
                table if taken is None else np.asarray(table)[:, taken], reset=False
            )
            for owner, taken in self._encoders
        ]
        return dense(np.hstack(parts))

    def sends_left(self, sets: Positions, codes: Floats) -> NDArray[np.bool_]:
        own, whole = np.concatenate(self._set_words)[sets], codes.astype(np.uint32)
        in_set = own[:, whole // 32 % _SET_WORDS] >> whole % 32
        mixed = own[:, :1] ^ whole  # Extra trees split by a seeded hash, Wellons' lowbias32.
        for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
            mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
        return np.asarray(np.where(own[:, -1:] == _HASH, mixed, in_set) & 1, bool)

    def _add_columns(self, owner: Any, taken: Any = None, *, moved: bool = False) -> int:
        """Number the columns that a model's own encoder makes. Return the first one's number."""
        first, sources = len(self._columns), np.arange(self.width) if taken is None else taken
        known: dict[int, Labels] = {}
        if (encoder := getattr(owner, "_preprocessor", None)) is not None:
            lists = encoder.transformers_[0][1].categories_
            places = np.flatnonzero(owner.is_categorical_).tolist()
            known = {at: tuple(own) for at, own in zip(places, lists, strict=True)}
        order = sorted(range(len(sources)), key=lambda at: moved and at not in known)
        self._columns += [Column(int(sources[at]), known.get(at), at in known) for at in order]
        if known or taken is not None:
            self._encoders.append((self.model if taken is None else owner, taken))
        return first

    def _keep_sets(self, words: NDArray[np.uint32], kinds: Any) -> Positions:
        self._set_words.append(
            np.column_stack([words, np.broadcast_to(kinds, len(words))]).astype(np.uint32)
        )
        self._set_count += len(words)
        return np.arange(self._set_count - len(words), self._set_count)

    def _copy(self, member: Any, *, boosted: bool = False) -> Tree:
        kind = DecisionTreeRegressor if boosted or self.regresses else DecisionTreeClassifier
        if not isinstance(member, kind):
            raise ModelError(
                f"This {type(self.model).__name__} is made of {type(member).__name__} models. "
                "Only decision trees are supported as its members."
            )
        require_unchanged(member, kind)
        tree = vars(member)["tree_"]
        if not 0 < tree.node_count <= tree.capacity:  # A file can claim more nodes than it holds.
            raise ModelError("The model is damaged: a tree lacks nodes. Train or save it again.")
        thresholds = before_cast(tree.threshold)
        if (sets := np.isin(getattr(tree, "split_kind", 0), (_BITSET, _HASH))).any():
            thresholds[sets] = self._keep_sets(tree._left_cat_bitset[sets], tree.split_kind[sets])
        return Tree(
            left=tree.children_left,
            right=tree.children_right,
            feature=tree.feature,
            threshold=thresholds,
            missing_left=tree.missing_go_to_left.astype(bool),
            scores=tree.value.reshape(tree.node_count, -1),
        )

    def _copy_apart(self, members: Sequence[Any], features: Sequence[Any]) -> list[Tree]:
        """Copy members that each take some columns, and may encode categories on their own."""
        apart = any(getattr(member, "_preprocessor", None) is not None for member in members)
        if not apart:
            self._add_columns(self.model)
        trees = []
        for member, taken in zip(members, features, strict=True):
            tree = self._copy(member)
            own = self._add_columns(member, taken) + np.arange(len(taken)) if apart else taken
            trees.append(
                replace(tree, feature=np.where(tree.feature < 0, -1, own[tree.feature.clip(0)]))
            )
        return trees

    def _finish(self, trees: Sequence[Tree], arithmetic: Arithmetic) -> None:
        self.trees = join(trees, len(self._columns), len(arithmetic.base))
        self.arithmetic = arithmetic


class _Forest(_Trees):
    averages = True

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._add_columns(model)
        members = [model] if hasattr(model, "tree_") else model.estimators_
        arithmetic = Arithmetic((0.0,) * len(self.labels), len(members))
        self._finish([self._copy(member) for member in members], arithmetic)

    def head(self) -> Head | Link:
        return Link() if self.regresses else Head(self.labels, np.asarray)


class _Bagging(_Forest):
    def __init__(self, model: Any) -> None:
        _Trees.__init__(self, model)
        # imbalanced-learn puts each member in a Pipeline, after a sampler.
        members = [without_samplers(member) for member in model.estimators_]
        trees = self._copy_apart(members, model.estimators_features_)
        for at, member in enumerate(members):  # A member may never have met some labels.
            scores = np.zeros((len(trees[at].left), len(self.labels)))
            scores[:, NO_LABELS if self.regresses else member.classes_] = trees[at].scores
            trees[at] = replace(trees[at], scores=scores)
        self._finish(trees, Arithmetic((0.0,) * len(self.labels), model.n_estimators))


class _AdaBoost(_Trees):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        count, weights = len(self.labels), model.estimator_weights_
        if count < 2:
            raise ModelError("This AdaBoostClassifier knows one label. Fit it on at least two.")
        trees = self._copy_apart(
            model.estimators_, [np.arange(self.width)] * len(model.estimators_)
        )
        for at, member in enumerate(model.estimators_):
            voted = member.classes_[trees[at].scores.argmax(axis=1)][:, None] == self.labels
            scores = np.where(voted, weights[at], -1 / (count - 1) * weights[at])
            # Of two labels, each one's sum is the exact negative of the other's.
            trees[at] = replace(trees[at], scores=scores[:, 1:] if count == 2 else scores)
        self._finish(trees, Arithmetic((0.0,) * trees[0].scores.shape[1], weights.sum()))

    def head(self) -> Head:
        return Head(self.labels, self._probabilities, self._margins, partial(_choices, np.greater))

    def _margins(self, outputs: Floats) -> Floats:
        return flat(outputs) * (2 if len(self.labels) == 2 else 1)

    def _probabilities(self, outputs: Floats) -> Floats:
        margins = np.asfortranarray(self._margins(outputs))  # the order in which it adds them
        return np.asarray(self.model._compute_proba_from_decision(margins, len(self.labels)))


class _GradientBoosting(_Trees):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        start = model.init_
        steady = type(start) in (DummyClassifier, DummyRegressor) and start.strategy != "stratified"
        if not (steady or isinstance(start, str)):
            raise ModelError(
                f"This {type(model).__name__} has a custom init ({type(start).__name__}), whose "
                "score can vary by row. Fit it with init=None or init='zero'."
            )
        self._add_columns(model)
        trees, outputs = [], model.estimators_.shape[1]
        for (_, output), member in np.ndenumerate(model.estimators_):
            tree = self._copy(member, boosted=True)
            trees.append(
                replace(
                    tree,
                    scores=scoring_one(model.learning_rate * tree.scores[:, 0], output, outputs),
                )
            )
        base = self.model._raw_predict_init(np.zeros((1, self.width), np.float32))[0]
        self._finish(trees, Arithmetic(tuple(base.tolist())))

    def head(self) -> Head | Link:
        if self.regresses:
            return Link()
        choices = partial(_choices, np.greater_equal)
        return Head(self.labels, partial(_by_loss, self.model._loss, "C"), flat, choices)


class _HistGradientBoosting(_Trees):
    largest = LARGEST_FLOAT64

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._add_columns(model, moved=True)
        base, trees = model._baseline_prediction.ravel(), []
        for round_ in model._predictors:
            trees += [self._copy_predictor(one, at, len(base)) for at, one in enumerate(round_)]
        self._finish(trees, Arithmetic(tuple(base.tolist())))

    def head(self) -> Head | Link:
        if self.regresses:
            link = self.model._loss.link
            return Link(None if isinstance(link, IdentityLink) else link.inverse)
        choices = partial(_choices, np.greater)
        # NumPy adds up a long row differently when it lies in Fortran order, as this model's do.
        return Head(self.labels, partial(_by_loss, self.model._loss, "F"), flat, choices)

    def _copy_predictor(self, predictor: Any, output: int, outputs: int) -> Tree:
        nodes = predictor.nodes
        is_leaf, thresholds = nodes["is_leaf"] != 0, nodes["num_threshold"].copy()
        if (sets := (nodes["is_categorical"] != 0) & ~is_leaf).any():
            if not all(self._columns[at].by_sets for at in nodes["feature_idx"][sets]):
                raise ModelError(
                    "The model is damaged: a number has categories. Train or save it again."
                )
            words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][sets]]
            thresholds[sets] = self._keep_sets(words, _BITSET)
        left, right = (
            np.where(is_leaf, NO_CHILD, nodes[s].astype(np.intp)) for s in ("left", "right")
        )
        missing_left = nodes["missing_go_to_left"] != 0
        scores = scoring_one(nodes["value"], output, outputs)
        return Tree(left, right, nodes["feature_idx"], thresholds, missing_left, scores)


def _by_loss(loss: Any, order: Literal["C", "F"], outputs: Floats) -> Floats:
    return np.asarray(loss.predict_proba(np.array(flat(outputs), order=order)))


def _choices(passes: Any, outputs: Floats) -> NDArray[Any]:
    return np.asarray(passes(outputs[:, 0], 0) if outputs.shape[1] == 1 else outputs.argmax(axis=1))


# Each kind, the attribute that fitting gives it, and its reader.
_KINDS: dict[type, tuple[str, type[_Trees]]] = {
    DecisionTreeClassifier: ("tree_", _Forest),
    RandomForestClassifier: ("estimators_", _Forest),
    ExtraTreesClassifier: ("estimators_", _Forest),
    BaggingClassifier: ("estimators_", _Bagging),
    AdaBoostClassifier: ("estimators_", _AdaBoost),
    GradientBoostingClassifier: ("estimators_", _GradientBoosting),
    HistGradientBoostingClassifier: ("_predictors", _HistGradientBoosting),
    DecisionTreeRegressor: ("tree_", _Forest),
    RandomForestRegressor: ("estimators_", _Forest),
    ExtraTreesRegressor: ("estimators_", _Forest),
    BaggingRegressor: ("estimators_", _Bagging),
    GradientBoostingRegressor: ("estimators_", _GradientBoosting),
    HistGradientBoostingRegressor: ("_predictors", _HistGradientBoosting),
}
