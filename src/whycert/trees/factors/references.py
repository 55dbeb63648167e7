"""The reference rows of each label, with all that is worked out from them once."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import numpy as np

from whycert.trees.factors.mixtures import BlendMixtures, Mixtures, mixtures_of
from whycert.trees.factors.raw_scores import RawScore, score_label
from whycert.trees.factors.shapley import MOST_STORED, Shapley
from whycert.trees.kernels.evaluation import decide, locate, sums_of
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.model.leaf_sums import scores_of
from whycert.trees.results.factors import Reference, ReferenceKind, draw_sample

_COUNTED, _SEED = 1000, 0  # the sample on which the shares are counted
_BORDERLINE_PART, _FEWEST_BORDERLINE = 10, 50  # the nearest tenth, but no fewer rows than this


@dataclass(frozen=True, eq=False)
class Against:
    """The option `against`, checked."""

    kind: ReferenceKind
    table: Floats | None = None  # checked; None stands for the explainer's data

    @cached_property
    def key(self) -> tuple[str, str]:
        """Equal for equal options."""
        own = b"" if self.table is None else self.table.tobytes()
        return self.kind, hashlib.sha256(own).hexdigest()


class LabelReferences:
    """What rows with one label are compared with."""

    def __init__(self, pool: "ReferencePool", label: int) -> None:
        forest = pool.forest
        self.raw = RawScore.of(forest, score_label(forest, label, pool.asked))
        chosen = pool.chosen_for(label, self.raw)
        points, sample = pool.points[chosen], chosen[draw_sample(len(chosen), _COUNTED, _SEED)]
        score = float(pool.scores(self.raw)[chosen].mean())
        alike = int((pool.labels[sample] == label).sum())
        values = self.raw.direction(label, score) * self.raw.leaf_values
        room = MOST_STORED // forest.label_count
        self.shapley = Shapley(self.raw.summed, values, pool.players, points, room)
        self.rows, self.points = pool.rows[sample], pool.points[sample]  # of the sample
        self.reference = Reference(pool.kind, len(chosen), score, len(sample), _SEED, alike)

    @cached_property
    def mixtures(self) -> Mixtures | BlendMixtures:
        """For mixing rows with the sample."""
        return mixtures_of(self.raw.forest, self.points)


class ReferencePool:
    """The rows that references are chosen from. Threads may share it."""

    def __init__(
        self, forest: Forest, kind: ReferenceKind, rows: Floats, players: Ints, asked: int | None
    ) -> None:
        self.forest, self.kind, self.rows = forest, kind, rows
        self.players, self.asked = players, asked
        self.points = locate(forest.grid, rows)
        self.labels = decide(forest, self.points)
        self._sums = sums_of(forest, self.points)  # once, however many labels there are
        self._by_label: dict[int, LabelReferences] = {}
        self.seen: dict[int, Floats] = {}  # by feature: the values that witnesses prefer
        self._lock = Lock()

    def of_label(self, label: int) -> LabelReferences:
        """That of a label, made on first use."""
        with self._lock:
            if label not in self._by_label:
                self._by_label[label] = LabelReferences(self, label)
            return self._by_label[label]

    def scores(self, raw: RawScore) -> Floats:
        """Each row's raw score."""
        return scores_of(self.forest, self._sums, raw.label)

    def chosen_for(self, label: int, raw: RawScore) -> np.typing.NDArray[np.intp]:
        """The positions of a label's reference rows, in order."""
        if self.kind in ("all", "table"):
            return np.arange(len(self.rows))
        others = np.flatnonzero(self.labels != label)
        if self.kind == "other":
            return others
        if self.forest.has_bands:
            (low, high), scores = self.forest.band(label), self.scores(raw)[others]
            lags = np.maximum(low - scores, scores - high)
        elif self.forest.has_one_score:
            lags = -raw.direction(label, 0.0) * self.scores(raw)[others]
        else:
            lags = (self._sums.max(axis=1) - self._sums[:, label])[others]
        count = max(_FEWEST_BORDERLINE, -(-len(others) // _BORDERLINE_PART))
        return np.sort(others[lags.argsort(kind="stable")[:count]])
