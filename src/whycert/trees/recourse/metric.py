"""How far one row is from another."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, cast

import numpy as np

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Domain, Numeric
from whycert.trees.model.arrays import Floats
from whycert.trees.recourse.columns import Columns
from whycert.trees.recourse.reading import by_feature, positive
from whycert.trees.search.nearest.candidate_layout import Tariff
from whycert.trees.search.nearest.driver import ROUNDING

Norm = Literal["l0", "l1", "l2", "linf"]
Scale = Literal["range"] | Mapping[str, float] | None

NORM_NAMES = {"l0": "L0", "l1": "L1", "l2": "L2", "linf": "L-infinity"}
_FLOATS = np.finfo(float)


@dataclass(frozen=True)
class Metric:
    """A norm over the sizes of a row's changes.

    A number's change has the size `weight * abs(new - old) / scale`. Any other change, and under
    "l0" every change, has the size `weight`.

    Attributes
    ----------
    norm
        "l0", "l1", "l2" or "linf".
    scales, weights
        By feature, in the model's order. A feature that is not a number has the scale None.
    """

    norm: Norm
    scales: tuple[float | None, ...]
    weights: tuple[float, ...]

    def sizes(self, at: int, old: float, new: Floats) -> Floats:
        """The size of each change to one feature of a checked row, whatever the norm."""
        scale, weight = self.scales[at], self.weights[at]
        if scale is None or math.isnan(old):
            return np.where(differs(old, new), weight, 0.0)
        with np.errstate(over="ignore"):
            return np.where(np.isnan(new), weight, np.abs(new - old) / scale * weight)

    def distance(self, old: Floats, new: Floats) -> float:
        """The distance between two checked rows."""
        changed, sizes = (new != old).nonzero()[0], []
        for at, a, b in zip(
            changed.tolist(), old[changed].tolist(), new[changed].tolist(), strict=True
        ):
            scale, gaps = self.scales[at], math.isnan(a) + math.isnan(b)
            if scale is not None and self.norm != "l0" and not gaps:
                sizes.append(abs(b - a) / scale * self.weights[at])
            elif gaps < 2:
                sizes.append(self.weights[at])
        if self.norm == "linf":
            total = max(sizes, default=0.0)
        else:
            total = math.hypot(*sizes) if self.norm == "l2" else sum(sizes, 0.0)
        return min(total, float(_FLOATS.max))

    @cached_property
    def tariff(self) -> Tariff:
        """What the search adds up, or takes the greatest of, for each change."""
        scales = [math.nan if self.norm == "l0" or each is None else each for each in self.scales]
        return Tariff(
            np.array(scales, float), np.array(self.weights, float), 1 + (self.norm == "l2")
        )

    def at_least(self, cost: float) -> float:
        """A lower bound on the distance of every row that the search priced at `cost` or more."""
        if self.norm == "linf" or cost == math.inf:
            return cost
        cost = cost * (1 - ROUNDING) if cost > 1e-300 else 0.0
        if self.norm == "l0" and all(weight.is_integer() for weight in self.weights):
            return float(math.ceil(cost))
        return math.sqrt(cost) if self.norm == "l2" else cost

    def to_dict(self) -> dict[str, Any]:
        """The metric as strict JSON."""
        return {"norm": self.norm, "scales": list(self.scales), "weights": list(self.weights)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The metric that `to_dict` stored."""
        if saved["norm"] not in NORM_NAMES:
            raise KeyError(saved["norm"])
        return cls(saved["norm"], tuple(saved["scales"]), tuple(saved["weights"]))

    def __str__(self) -> str:
        is_scaled = self.norm != "l0" and any(scale not in (None, 1) for scale in self.scales)
        words = ["weighted"] * any(weight != 1 for weight in self.weights) + ["scaled"] * is_scaled
        return " ".join([*words, NORM_NAMES[self.norm]])


def differs(old: Floats | float, new: Floats) -> Any:
    """Which entries of checked rows differ. A gap equals a gap."""
    return (new != old) & ((new == new) | (old == old))


def read_metric(
    norm: Any, scale: Any, weights: Any, domain: Domain, columns: Columns, fixed: Collection[str]
) -> Metric:
    """The metric that a user's options describe. The `fixed` features need no scale."""
    if not isinstance(norm, str) or norm not in NORM_NAMES:
        raise InputError(f"Unknown norm {norm!r}. Use one of {listing(NORM_NAMES)}.")
    if isinstance(scale, str) and scale != "range":
        raise InputError(f"Unknown scale {scale!r}. Use 'range', None or a dict of scales.")
    given = by_feature("scale", None if isinstance(scale, str) else scale, domain, numeric=True)
    weighed = by_feature("weights", weights, domain)
    has_data = any(column is not None for column in columns)
    scales: list[float | None] = []
    lacking = []
    for feature, column in zip(domain.features, columns, strict=True):
        if not isinstance(feature, Numeric):
            scales.append(None)
        elif feature.name in given:
            scales.append(positive(f"The scale of {feature.name!r}", given[feature.name]))
        else:
            scales.append(1.0 if scale is None or column is None else column.scale)
            if scale is not None and norm != "l0" and not has_data and feature.name not in fixed:
                lacking.append(feature.name)
    if lacking:
        raise InputError(
            f"A distance needs a scale for {listing(lacking)}. Pass the training rows, as in "
            "TreeExplainer(model, data=X), or a dict of scales, or scale=None for raw units."
        )
    weighed = {name: positive(f"The weight of {name!r}", given) for name, given in weighed.items()}
    return Metric(
        cast(Norm, norm), tuple(scales), tuple(weighed.get(name, 1.0) for name in domain.names)
    )
