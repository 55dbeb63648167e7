"""whycert and a peer, compared on the rows that both ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Self

from peers.cases import SHARED, Case
from peers.records import Results, Row, Run
from peers.tools import OURS, TOOLS

# Crossing a threshold costs each tool a slightly different last bit of a float32.
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Comparison:
    """Our row and theirs, wherever both were run and neither raised an error."""

    pairs: list[tuple[Row, Row]]
    batch_seconds: float | None = None  # ours, for each row of a table

    @classmethod
    def of(cls, ours: Run, theirs: Run) -> Self:
        """Pair the rows of two runs."""
        pairs = zip(ours.rows, theirs.rows, strict=False)
        kept = [pair for pair in pairs if all(row.error is None for row in pair)]
        return cls(kept, ours.batch_seconds)

    @property
    def ratios(self) -> list[float]:
        """Their time over ours, by row."""
        return [theirs.seconds / ours.seconds for ours, theirs in self.pairs]

    @property
    def speed_up(self) -> float:
        """The geometric mean of the `ratios`."""
        return geometric_mean(self.ratios)

    @property
    def table_speed_up(self) -> float | None:
        """Their mean time for a row, over ours in a table."""
        return (
            self.batch_seconds and fmean(row.seconds for _, row in self.pairs) / self.batch_seconds
        )

    @property
    def has_time_out(self) -> bool:
        """Whether either tool was cut short."""
        return any(row.timed_out for pair in self.pairs for row in pair)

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


def by_case(results: Results, peer: str, cases: Sequence[Case] = ()) -> dict[Case, Comparison]:
    """A comparison for each case where both tools ran: of some cases, or of all the peer's."""
    found, work = {}, TOOLS[peer].work
    for case in cases or SHARED[work]:
        ours, theirs = results.find(case, OURS[work]), results.find(case, peer)
        if ours and theirs and (compared := Comparison.of(ours, theirs)).pairs:
            found[case] = compared
    return found
