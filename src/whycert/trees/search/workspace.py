"""Runs kernels in slices of work, and grows their arrays.

A kernel cannot allocate memory or see Ctrl-C. So it keeps all of its state in arrays, and returns
when it has done a slice of work or needs longer arrays. The next call carries on from there.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from whycert.trees.kernels.status import NEEDS_LEVELS, NEEDS_NODES, OUT_OF_MEMORY, WORK
from whycert.trees.search.budget import Budget

Arrays = TypeVar("Arrays")  # a named tuple, which counts its kernel's work in `state[WORK]`

LONGEST_SLICE = 8_000_000  # under a tenth of a second, so that Ctrl-C and deadlines act promptly
FIRST_LEVELS = 32  # of a stack: few searches branch deeper
MOST_BYTES = 1 << 28  # of the arrays that grow together, for each search that is running


def slices(first: int) -> Iterator[int]:
    """Lengths of slices without end: short ones for easy questions, then long and cheap ones."""
    while True:
        yield first
        first = min(2 * first, LONGEST_SLICE)


@dataclass
class Workspace(Generic[Arrays]):
    """A kernel's arrays, and the names of those to double on NEEDS_NODES and on NEEDS_LEVELS."""

    arrays: Arrays
    by_node: Sequence[str] = ()
    by_level: Sequence[str] = ()

    def run(self, kernel: Callable[[Arrays, int], int], work: int, budget: Budget) -> int:
        """Do a slice of about so much work, charge it, and return the kernel's status.

        The kernel takes the arrays, and the value of `state[WORK]` at which to pause. A search that
        is OUT_OF_MEMORY pays for its whole slice, so that a caller who tries again still ends.
        """
        state = self.arrays.state  # type: ignore[attr-defined]
        before = state.item(WORK)
        while (status := kernel(self.arrays, before + work)) in (NEEDS_NODES, NEEDS_LEVELS):
            if not self._grow(self.by_node if status == NEEDS_NODES else self.by_level):
                status, state[WORK] = OUT_OF_MEMORY, max(state.item(WORK), before + work)
                break
        budget.charge(state.item(WORK) - before)
        return status

    def _grow(self, names: Sequence[str]) -> bool:
        short = {name: getattr(self.arrays, name) for name in names}
        if 2 * sum(array.nbytes for array in short.values()) > MOST_BYTES:
            return False
        longer = {name: _doubled(array) for name, array in short.items()}
        self.arrays = self.arrays._replace(**longer)  # type: ignore[attr-defined]
        return True


def _doubled(array: NDArray[Any]) -> NDArray[Any]:
    longer = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
    longer[: len(array)].view(np.uint8)[...] = array.view(np.uint8)  # Records copy slowly.
    return longer
