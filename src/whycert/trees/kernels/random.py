"""Random numbers for heuristics. The caller owns the seed, so no result depends on threads."""

from whycert.compiler import inlined
from whycert.trees.model.arrays import Longs

SEED = 1  # where a heuristic's `state` array keeps it, after WORK. It must not start at 0.


@inlined
def random_below(state: Longs, bound: int) -> int:
    """A whole number from 0 to `bound - 1`, by Lehmer's generator."""
    state[SEED] = state[SEED] * 48271 % (2**31 - 1)
    return state[SEED] % bound  # type: ignore[no-any-return]
