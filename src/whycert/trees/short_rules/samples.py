"""Splits `data` into rows that choose a rule, and rows on which its precision is counted."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whycert.trees.kernels.bits import WORD_BITS, pack_bits
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.model.forest import Forest

SEED = 0
_CHOOSING = 8192  # rows. The search's time grows with them.
_CROSSOVER = 0.5  # the chance that a made-up row takes a value from its second parent


@dataclass(frozen=True, eq=False)
class Choosing:
    """Rows in the order of their labels. Each label starts a new word of a bitset."""

    columns: Floats
    real: NDArray[np.bool_]  # False for the padding between labels
    everyone: Longs  # the same as a bitset
    first_words: list[int]  # by label, and then the end


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows that the search never sees, with the model's labels."""

    columns: Floats
    labels: NDArray[np.intp]

    def holds(self, row: Floats) -> bool:
        """Whether one of them equals a checked row."""
        equal = None  # all of them
        for column, value in zip(self.columns, row.tolist(), strict=True):
            cells = column if equal is None else column.take(equal)
            same = np.flatnonzero(np.isnan(cells) if math.isnan(value) else cells == value)
            equal = same if equal is None else equal.take(same)
            if not len(equal):
                return False
        return True


def halves(rows: int, random: np.random.RandomState | None = None) -> list[NDArray[np.intp]]:
    """The positions of the rows that choose, and of those held out, which are at least half."""
    order = (random or np.random.RandomState(SEED)).permutation(rows)
    return np.split(order, [min(rows // 2, _CHOOSING)])


def split(forest: Forest, data: Floats) -> tuple[Choosing, HeldOut]:
    """Draw the two samples."""
    random = np.random.RandomState(SEED)  # whose stream NumPy never changes
    first, rest = halves(len(data), random)
    held = data.T.take(np.sort(rest), axis=1)
    held_out = HeldOut(held, decide(forest, locate(forest.grid, held.T)))

    rows = _filled_up(data[first], random)
    labels = decide(forest, locate(forest.grid, rows))
    counts = np.bincount(labels, minlength=forest.label_count)
    first_words = np.append(0, np.cumsum(-(-counts // WORD_BITS)))
    places = np.arange(len(rows)) + np.repeat(
        WORD_BITS * first_words[:-1] - (counts.cumsum() - counts), counts
    )
    columns = np.zeros((data.shape[1], WORD_BITS * first_words[-1]))
    real = np.zeros(columns.shape[1], bool)
    columns[:, places], real[places] = rows[labels.argsort(kind="stable")].T, True
    return Choosing(columns, real, pack_bits(real), first_words.tolist()), held_out


def _filled_up(rows: Floats, random: np.random.RandomState) -> Floats:
    """The rows, and crossovers of pairs of them up to `_CHOOSING`.

    The model labels any row for free, and a search on a few hundred rows would fit their accidents.
    """
    if not len(rows):
        return rows
    parents = rows[random.randint(len(rows), size=(2, _CHOOSING - len(rows)))]
    made = np.where(random.random_sample(parents[0].shape) < _CROSSOVER, parents[1], parents[0])
    return np.concatenate([rows, made])
