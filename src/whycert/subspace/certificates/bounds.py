"""What every method proves about one number of edits."""

from typing import NamedTuple

# Entry r - 1 bounds the unedited features that can outrank the r-th best edited one.
Rivals = tuple[int, ...]


class AttackBound(NamedTuple):
    """The most that t edits can do."""

    rivals: Rivals | None  # None if they cannot change the label
    loose: bool = False  # whether counts stood in for a search that the budget cut short


def worst(bounds: list[Rivals | None]) -> Rivals | None:
    """The bound that holds whichever label the attacker aims for."""
    flips = [rivals for rivals in bounds if rivals is not None]
    return tuple(map(max, zip(*flips, strict=True))) if flips else None


def ceilings(features: int, edits: int, top: int) -> Rivals:
    """The counts at which to stop: enough to push a rank out of the top, or every other feature."""
    return tuple(max(0, min(top - ahead, features - edits)) for ahead in range(edits))
