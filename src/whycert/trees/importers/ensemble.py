"""What each library's module makes of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from whycert.trees.importers.floats import LARGEST_FLOAT32
from whycert.trees.model.arrays import Floats
from whycert.trees.model.assembly import Joined
from whycert.trees.model.forest import Arithmetic

Labels = tuple[Any, ...]
Positions = NDArray[np.intp]
NO_LABELS = np.zeros(1, np.intp)  # Until it is cut into bands, a regressor has just one.


class Unrecorded(Flag):
    """What a model, or the file that it came from, does not say of its own `predict`."""

    NOTHING = 0
    LABELS = auto()  # it has only their positions
    MISSING = auto()  # the number that marked a missing value
    CODES = auto()  # whether its categorical features held codes, or labels that are now lost


@dataclass(frozen=True)
class Coding:
    """What the user and the data say of the categories in the library's input, by position."""

    name: Callable[[int], str] = str  # the user's, for a column
    listed: Mapping[int, Labels | None] = field(default_factory=dict)  # in the option `categories`
    in_data: Mapping[int, Labels] = field(default_factory=dict)  # the columns of category dtype
    codes: Collection[int] = ()  # the columns that are known to hold the codes themselves
    cells: Callable[[int], Sequence[Any]] | None = None  # a column's distinct ones, maybe as text

    def labels(self, at: int) -> Labels | None:
        """A column's labels in the order of their codes, if they were given."""
        return self.listed.get(at) or self.in_data.get(at)

    def from_column(self, first: int) -> "Coding":
        """The coding of the input that starts at one of these columns."""
        listed = {at - first: own for at, own in self.listed.items()}
        in_data = {at - first: own for at, own in self.in_data.items()}
        cells, codes = self.cells, {at - first for at in self.codes}
        shifted = None if cells is None else lambda at: cells(first + at)
        return Coding(lambda at: self.name(first + at), listed, in_data, codes, shifted)


@dataclass(frozen=True)
class Column:
    """A column that the trees split on."""

    source: int  # the column of the library's own input that it is made from
    labels: Labels | None = None  # those that the library knows, if it looks the value up
    by_sets: bool = False  # its splits are sets of codes, not thresholds
    as_category: bool = False  # it must arrive with pandas' category dtype
    category_dtype: str | None = None  # that of the labels, where it takes no other
    partial: bool = False  # training may have seen more labels than these
    closed: bool = False  # it takes no other label
    as_codes: bool = False  # of a column with category dtype, it would read the codes
    missing_cuts: tuple[float, ...] = ()  # thresholds around the numbers that count as missing


class Ensemble(ABC):
    """A library's trees on its own input. A threshold is the greatest float64 that goes left."""

    model: Any  # a copy of the real model, quiet and on one thread, as a scikit-learn estimator
    names: tuple[str, ...] | None
    width: int
    labels: NDArray[Any]
    trees: Joined
    arithmetic: Arithmetic
    largest: float = LARGEST_FLOAT32  # of the numbers that it accepts
    missing = np.nan  # the number that marks a missing value, beside NaN
    regresses = False  # it predicts numbers, and `labels` is NO_LABELS
    averages = False  # each probability is one output
    ends_in_bias = False  # its last tree is one leaf, which the fingerprint takes for a cut-off
    underscores_names = False
    needs_no_names = False  # it turns a frame of floats into the array that it takes as well
    minds_sparsity = False  # it can decide a sparse matrix unlike its dense equal
    absent_is_missing = False  # in a sparse matrix
    integers_as_float32 = False  # in an array
    reads_codes = False  # it can take a column of category dtype by its codes
    unrecorded = Unrecorded.NOTHING

    def trees_for(self, *, sparse: bool) -> Joined:
        """The trees as they treat a sparse or a dense input."""
        return self.trees

    @property
    def column_count(self) -> int:
        """How many columns the trees number."""
        return self.width

    @property
    def predicts_its_score(self) -> bool:
        """Whether it is a regressor with no link."""
        return isinstance(link := self.head(), Link) and link.inverse is None

    def owner(self, column: int) -> tuple["Ensemble", int]:
        """The ensemble that knows the sets of a column's splits, and its number for the column."""
        return self, column

    @property
    def combined(self) -> Sequence[int]:
        """The categorical columns whose codes must be known before the trees can be copied."""
        return ()

    def with_codes(self, codes: Mapping[int, Floats]) -> "Ensemble":
        """The ensemble whose trees are exact where the `combined` columns have these codes."""
        return self

    def columns(self, coding: Coding) -> list[Column]:
        """The columns that the trees number. Refuse if their coding is left open."""
        return [Column(at) for at in range(self.width)]

    def needs_cells(self) -> bool:
        """Whether the data's cells can tell something of the categories that the model does not."""
        return False

    def with_missing(self, marker: float) -> "Ensemble":
        """The same trees, where a number that they do not record marks a missing value."""
        raise NotImplementedError

    def misfits(self, table: Any, marker: float, *, tilted: bool) -> Floats:
        """For some trees, how unlike training's rows a table's fill their leaves under a marker."""
        raise NotImplementedError

    def encode(self, table: Any) -> Floats:
        """The columns' values in the library's input, with NaN wherever one counts as missing."""
        return dense(table)

    def sends_left(self, sets: Positions, codes: Floats) -> NDArray[np.bool_]:
        """For each of the splits' sets, whether it sends each code left."""
        raise NotImplementedError

    def check_codes(self, column: int, codes: Floats) -> None:  # noqa: B027 (optional)
        """Refuse if a column's known labels, with these codes, leave out one that the trees use."""

    @abstractmethod
    def head(self) -> "Head | Link":
        """What the library does with the trees' outputs."""


class Head(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose rows are the trees' outputs. Real wrappers can be put around it."""

    def __init__(
        self,
        labels: NDArray[Any],
        probabilities: Callable[[Floats], Floats],
        margins: Callable[[Floats], Floats] | None = None,
        choices: Callable[[Floats], NDArray[Any]] | None = None,
    ) -> None:
        self.labels, self.classes_ = labels, labels
        self.probabilities, self.margins, self.choices = probabilities, margins, choices

    def fit(self, *_: Any) -> "Head":
        """Nothing. scikit-learn takes only an object with this method for an estimator."""
        return self

    def predict_proba(self, outputs: Floats) -> Floats:
        """The library's probabilities."""
        return self.probabilities(outputs)

    @available_if(lambda self: self.margins is not None)  # type: ignore[untyped-decorator]
    def decision_function(self, outputs: Floats) -> Floats:
        """The library's decision function, if it has one."""
        return self.margins(outputs) if self.margins else outputs

    def predict(self, outputs: Floats) -> NDArray[Any]:
        """The library's labels: by default, the first with the greatest probability."""
        chosen = self.choices(outputs) if self.choices else self.predict_proba(outputs).argmax(1)
        return self.labels[chosen.astype(np.intp)]


@dataclass(frozen=True, eq=False)
class Link:
    """A regressor whose rows are the trees' one output."""

    inverse: Callable[[NDArray[Any]], NDArray[Any]] | None = None  # of its link function, if any
    dtype: type = np.float64

    def predict(self, outputs: Floats) -> NDArray[Any]:
        """The library's predictions."""
        sums: NDArray[Any] = outputs[:, 0].astype(self.dtype)
        return sums if self.inverse is None else self.inverse(sums)


class CodeSets:
    """Sets of whole-number codes, gathered split by split."""

    def __init__(self) -> None:
        self._sets: list[NDArray[np.int64]] = []

    def add(self, members: Sequence[int] | NDArray[Any]) -> int:
        """Keep a set, and return its position."""
        self._sets.append(np.asarray(members, np.int64))
        return len(self._sets) - 1

    def greatest(self, sets: Positions) -> int:
        """The greatest code in any of the sets, or 0."""
        return int(max((self._sets[at].max(initial=0) for at in sets.tolist()), default=0))

    def hold(self, sets: Positions, codes: Floats) -> NDArray[np.bool_]:
        """For each set, whether it holds each code."""
        distinct, places = np.unique(np.trunc(codes), return_inverse=True)
        held = np.zeros((len(sets), len(distinct)), bool)
        for line, at in zip(held, sets.tolist(), strict=True):
            found = distinct.searchsorted(self._sets[at]).clip(max=len(distinct) - 1)
            line[found[distinct[found] == self._sets[at]]] = True
        return held[:, places]


def dense(table: Any) -> Floats:
    """An array, frame or sparse matrix of numbers as a new float64 array."""
    return np.array(table.toarray() if issparse(table) else table, np.float64)


def two_sided(positive: NDArray[Any]) -> Floats:
    """Both labels' probabilities from the second's."""
    return np.column_stack([1 - positive, positive])


def flat(outputs: Floats) -> Floats:
    """The outputs, as a vector if there is only one."""
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
