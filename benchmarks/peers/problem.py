"""What every tool is given. The peers' environments import this, so it needs only NumPy."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Problem:
    """A fitted model, with its training and test rows. Every column runs from 0 to 1."""

    model: Any
    train: Floats
    test: Floats

    @property
    def is_forest(self) -> bool:
        """Whether the model is scikit-learn's forest, and not a booster."""
        return hasattr(self.model, "estimators_")

    @property
    def names(self) -> list[str]:
        """The columns' names, for the tools that need some."""
        return [f"x{at}" for at in range(self.train.shape[1])]

    @property
    def references(self) -> Floats:
        """The rows that Shapley values compare a row with."""
        return self.train[:1000]

    @cached_property
    def two_valued(self) -> NDArray[np.bool_]:
        """The columns that hold only 0 and 1, and must stay so in a counterfactual."""
        return np.asarray(((self.train == 0) | (self.train == 1)).all(axis=0))

    def many_rows(self, count: int) -> Floats:
        """Test rows drawn again and again, with a little noise so that none is a repeat."""
        random = np.random.default_rng(0)
        rows = self.test[random.integers(len(self.test), size=count)]
        return np.clip(rows + random.normal(0, 0.01, rows.shape) * ~self.two_valued, 0, 1)

    def save(self, path: Path) -> None:
        """Write the file whole or not at all."""
        draft = path.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(self))
        draft.replace(path)

    @staticmethod
    def load(path: Path) -> "Problem":
        """Read what `save` wrote."""
        with path.open("rb") as file:
            problem: Problem = pickle.load(file)
        return problem
