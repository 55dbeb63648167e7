"""Two runs, compared on the rows that both ran."""

from dataclasses import dataclass
from statistics import geometric_mean
from typing import Self

from peers.records import Row, Run

# Crossing a threshold costs each tool a slightly different last bit of a float32.
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Comparison:
    """Our row and theirs, wherever both were run and neither raised an error."""

    pairs: list[tuple[Row, Row]]

    @classmethod
    def of(cls, ours: Run, theirs: Run) -> Self:
        """Pair the rows of two runs."""
        pairs = zip(ours.rows, theirs.rows, strict=False)
        return cls([pair for pair in pairs if all(row.error is None for row in pair)])

    @property
    def ratios(self) -> list[float]:
        """Their time over ours, by row."""
        return [theirs.seconds / ours.seconds for ours, theirs in self.pairs]

    @property
    def speed_up(self) -> float:
        """The geometric mean of the `ratios`."""
        return geometric_mean(self.ratios)

    @property
    def is_bound(self) -> bool:
        """Whether only their time-outs were cut short, so that the true speed-up is greater."""
        ours, theirs = (any(pair[side].timed_out for pair in self.pairs) for side in (0, 1))
        return theirs and not ours

    @property
    def sizes(self) -> list[tuple[float, float]]:
        """Our size and theirs, where both have an answer that the real model lets stand."""
        valid = [pair for pair in self.pairs if all(row.is_valid for row in pair)]
        return [(ours.size or 0.0, theirs.size or 0.0) for ours, theirs in valid]

    @property
    def worse(self) -> list[bool]:
        """For each of their valid answers, whether ours is larger or is lacking."""
        return [
            not ours.is_valid or (ours.size or 0.0) > (theirs.size or 0.0) + TOLERANCE
            for ours, theirs in self.pairs
            if theirs.is_valid
        ]
