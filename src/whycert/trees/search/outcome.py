"""What a search of a box can answer."""

from typing import NamedTuple

from whycert.trees.model.arrays import Ints, Mask


class Outcome(NamedTuple):
    """A point that meets a goal, or a proof that there is none, or neither."""

    witness: Ints | None = None
    refuted: bool = False
    core: Mask | None = None  # If fixed features were refuted: some of them that suffice.

    @property
    def settled(self) -> bool:
        """Whether the question has its answer."""
        return self.refuted or self.witness is not None
