"""CatBoost's target statistics (CTRs), as ordinary splits.

A fitted statistic is a table of counts. Its key is a hash of a *combination*: some columns'
categories, and the results of some other splits. So a split on it is a fixed test of those.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.display import listing
from whycert.errors import ModelError
from whycert.trees.importers.diagrams import Diagrams
from whycert.trees.importers.ensemble import CodeSets
from whycert.trees.model.arrays import LEAF, Floats, Longs
from whycert.trees.model.assembly import Joined

MOST_COMBINATIONS = 2**21  # of values, in one statistic of several columns
MOST_NODES = 20_000_000  # once every split on a statistic has become a subtree

_MULTIPLIER, _NO_KEY = np.uint64(0x4906BA494954CB65), 2**64 - 1
_REMEDY = "Fit it with max_ctr_complexity=1, which makes no combinations."


class Split(NamedTuple):
    """An ordinary split. On a categorical column, `threshold` is the hash that goes right."""

    column: int
    threshold: float
    missing_left: bool


class Statistics:
    """A model's statistics, from its JSON."""

    def __init__(
        self, saved: Any, read_split: Callable[[Any], Split], names: Sequence[Any]
    ) -> None:
        features, self._names = saved["features_info"], names
        self._read_split, self._tables = read_split, saved.get("ctr_data", {})
        self._columns = [
            one["flat_feature_index"] for one in features.get("categorical_features", ())
        ]
        # Splits are numbered through the numbers' borders, the one-hot values, and then these.
        self.first = sum(len(one["borders"] or ()) for one in features.get("float_features", ()))
        self.first += sum(
            len(one.get("values", ())) for one in features.get("categorical_features", ())
        )
        self.splits = [
            (ctr, border) for ctr in features.get("ctrs", ()) for border in ctr["borders"]
        ]

    def expand(
        self,
        trees: Joined,
        tests: Sequence[Split | int],
        codes: Mapping[int, Floats],
        sets: CodeSets,
    ) -> Joined:
        """Trees of ordinary splits, from trees whose thresholds are positions in `tests`.

        A test that is a number is a position in `splits`. `codes` has all the hashes that each
        categorical column can take, and `sets` gets those that each new split sends right.
        """
        hashes = {at: np.unique(own).astype(np.int64) for at, own in codes.items()}
        diagrams, variables = Diagrams(), dict[Split | int, int]()
        counted: dict[str, tuple[list[Split | int], Floats]] = {}

        def axis(element: Split | int) -> Split | int:
            """What a test varies with: a categorical column, or else the split itself."""
            return (
                element.column
                if isinstance(element, Split) and element.column in hashes
                else element
            )

        def entry(test: Split | int) -> int:
            if isinstance(test, Split):
                axes, goes_right = [axis(test)], _values(test, hashes) > 0
            else:
                ctr, border = self.splits[test]
                if (key := ctr["identifier"]) not in counted:
                    counted[key] = self._count(ctr, axis, hashes)
                axes, counts = counted[key]
                denominator = self._tables[key]["counter_denominator"]
                goes_right = _statistic(ctr, counts, denominator) > np.float32(border)
            return diagrams.add([variables.setdefault(a, len(variables)) for a in axes], goes_right)

        is_split = trees.nodes["feature"] != LEAF
        entries = np.zeros(len(is_split), np.int32)
        entries[is_split] = np.array(list(map(entry, tests)))[
            trees.thresholds[is_split].astype(int)
        ]
        if (made := diagrams.unfold(trees.nodes, trees.roots, entries, MOST_NODES)) is None:
            raise ModelError(
                f"This CatBoost model's combinations of features make over {MOST_NODES:,} nodes, "
                f"which is the limit. {_REMEDY}"
            )

        owners, splits = list(variables), [Split(0, 0.0, False)] * (len(diagrams.variables) + 1)
        for at, (variable, left) in enumerate(
            zip(diagrams.variables, diagrams.goes_left, strict=True)
        ):
            own = owners[variable]
            splits[at] = (
                own if isinstance(own, Split) else Split(own, sets.add(hashes[own][~left]), True)
            )
        nodes, is_leaf = made.nodes.copy(), made.nodes["feature"] == LEAF
        columns, thresholds, missing_left = (
            np.array(own)[nodes["cut"]] for own in zip(*splits, strict=True)
        )
        nodes["feature"], nodes["missing_left"] = (
            np.where(is_leaf, LEAF, columns),
            missing_left & ~is_leaf,
        )
        scores = trees.scores[nodes["leaf"][is_leaf]]
        nodes["leaf"][is_leaf], nodes["cut"] = np.arange(len(scores)), 0
        return Joined(nodes, thresholds.astype(np.float64), made.roots, made.depths, scores)

    def _count(
        self, ctr: Any, axis: Callable[[Split | int], Split | int], hashes: Mapping[int, Longs]
    ) -> tuple[list[Split | int], Floats]:
        """A combination's axes, and its table's counts for every cell of them."""
        elements = [
            self._columns[one["cat_feature_index"]]
            if one["combination_element"] == "cat_feature_value"
            else self._read_split(one)
            for one in ctr["elements"]
        ]
        sizes = {axis(element): len(_values(element, hashes)) for element in elements}
        # The diagram is smallest with the most cells last, where they need only one split.
        axes = sorted(sizes, key=sizes.__getitem__)
        names = listing(self._names[own] for own in axes if isinstance(own, int))
        if len(axes) > 1 and math.prod(sizes.values()) > MOST_COMBINATIONS:
            raise ModelError(
                f"This CatBoost model combines {names} in {math.prod(sizes.values()):,} ways, and "
                f"the limit is {MOST_COMBINATIONS:,}. {_REMEDY}"
            )
        keys = np.zeros([sizes[own] for own in axes], np.uint64)
        for element in elements:
            shape = [-1 if own == axis(element) else 1 for own in axes]
            values = _values(element, hashes).astype(np.uint64).reshape(shape)
            keys = _MULTIPLIER * (keys + _MULTIPLIER * values)

        table = self._tables[ctr["identifier"]]
        cells, stride = table["hash_map"], table["hash_stride"]
        known = np.array(list(map(int, cells[::stride])), np.uint64)
        if not np.isin(known[known != _NO_KEY], keys).all():
            raise ModelError(
                f"CatBoost has statistics for a category of {names} that was not given, and keeps "
                "only its hash. Pass all the training rows as data= or --data, or list the labels "
                "in categories= or --categories."
            )
        order = known.argsort()
        places = order[known.searchsorted(keys, sorter=order).clip(max=len(known) - 1)]
        counts = np.array([cells[at::stride] for at in range(1, stride)], np.float64).T
        return axes, np.where((known[places] == keys)[..., None], counts[places], 0)


def _values(element: Split | int, hashes: Mapping[int, Longs]) -> Longs:
    """What a column or a split adds to a key, for each cell of its axis."""
    if isinstance(element, int):
        return hashes[element]
    if element.column in hashes:
        return np.asarray(hashes[element.column] == element.threshold, np.int64)
    return np.arange(2)


def _statistic(ctr: Any, counts: Floats, denominator: int) -> NDArray[np.float32]:
    """The statistic for each line of counts, in CatBoost's float32 arithmetic."""
    kind, border = ctr["ctr_type"], ctr["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        good, total = counts[..., 0], np.array(denominator)
    elif kind.endswith("MeanValue"):
        good, total = counts[..., 0], counts[..., 1]
    elif kind == "Buckets":
        good, total = counts[..., border], counts.sum(axis=-1)
    else:
        good, total = counts[..., border + 1 :].sum(axis=-1), counts.sum(axis=-1)
    above, below, shift, scale = (
        np.float32(ctr[key]) for key in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    share = (good.astype(np.float32) + above) / (total.astype(np.float32) + below)
    return np.asarray((share + shift) * scale)
