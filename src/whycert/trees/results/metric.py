"""How far one row is from another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from whycert.trees.model.arrays import Floats

Norm = Literal["l0", "l1", "l2", "linf"]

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
        By feature, in the model's order. A feature that is not a number has the scale None. A
        derived feature has the weight 0.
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
            scale, missing = self.scales[at], math.isnan(a) + math.isnan(b)
            if scale is not None and self.norm != "l0" and not missing:
                sizes.append(abs(b - a) / scale * self.weights[at])
            elif missing < 2:
                sizes.append(self.weights[at])
        if self.norm == "linf":
            total = max(sizes, default=0.0)
        else:
            total = math.hypot(*sizes) if self.norm == "l2" else sum(sizes, 0.0)
        return min(total, float(_FLOATS.max))

    @cached_property
    def cost_terms(self) -> tuple[Floats, Floats, int]:
        """The scales, with NaN where all changes have one size; the weights; and the exponent."""
        scales = [math.nan if self.norm == "l0" or each is None else each for each in self.scales]
        return np.array(scales, float), np.array(self.weights, float), 1 + (self.norm == "l2")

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
        words = ["weighted"] * bool(set(self.weights) - {0, 1}) + ["scaled"] * is_scaled
        return " ".join([*words, NORM_NAMES[self.norm]])


def differs(old: Floats | float, new: Floats) -> Any:
    """Which entries of checked rows differ. Two missing values are equal."""
    return (new != old) & ((new == new) | (old == old))
