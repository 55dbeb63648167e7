"""An exact L-infinity radius from Veritas, by a search over the distances to the thresholds.

Its own `VeritasRobustnessSearch` halves an interval ten times, and so only brackets the radius.
"""

import time
from itertools import permutations
from typing import Any

import numpy as np

from peers.caller import Answer, Caller
from peers.problem import Floats, Problem

_TIE = 1e-9  # A tie goes to the lower label. Nearer distances than this count as one.


class VeritasRadii(Caller):
    """Grows the box until it holds another label, and then bisects. A small box is quick."""

    modules = ("veritas",)

    def __init__(self, problem: Problem) -> None:
        import veritas

        self.veritas, trees = veritas, veritas.get_addtree(problem.model, silent=True)
        if (count := trees.num_leaf_values()) == 1:
            self.leads = {(0, 1): trees, (1, 0): trees.negate_leaf_values()}
        else:
            scores = [trees.make_singleclass(label) for label in range(count)]
            pairs = permutations(range(count), 2)
            self.leads = {
                (own, rival): scores[rival].concat_negated(scores[own]) for own, rival in pairs
            }
        splits = trees.get_splits()
        self.features = np.repeat(list(splits), [len(own) for own in splits.values()])
        self.thresholds = np.concatenate(list(splits.values()))

    def call(self, row: Floats, label: int, seconds: float) -> Any:
        """See `Caller.call`. It gives the nearest row found, and whether that is proved nearest."""
        end = time.perf_counter() + seconds
        distances = np.sort(np.append(np.abs(self.thresholds - row[self.features]), 2.0))
        is_last = np.diff(distances) > _TIE
        reaches = distances[:-1][is_last] + _TIE / 2  # each takes in one more threshold
        safe, unsafe, nearest = -1, len(reaches), None
        while unsafe - safe > 1:
            at = min(4 * safe + 8, unsafe - 1) if nearest is None else (safe + unsafe) // 2
            try:
                found = self._within(row, label, reaches[at], end)
            except TimeoutError:
                return row, nearest, False
            if found is None:
                safe = at
            else:
                nearest = found
                unsafe = min(at, int(np.searchsorted(reaches, np.abs(found - row).max())))
        return row, nearest, True

    def _within(self, row: Floats, label: int, reach: float, end: float) -> Floats | None:
        """A row in the box that has another label, by the settings of Veritas's own search."""
        veritas, stops = self.veritas, self.veritas.StopReason
        box = [veritas.Interval(value - reach, value + reach) for value in row]
        for (own, rival), lead in self.leads.items():
            if own != label:
                continue
            config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
            config.ignore_state_when_worse_than = -_TIE if rival < label else _TIE
            config.stop_when_num_solutions_exceeds = 1
            config.max_focal_size, config.focal_eps, config.max_memory = 1000, 0.2, 2**31
            search = config.get_search(lead, box)
            stop = search.step_for(max(end - time.perf_counter(), 0), 100)
            if search.num_solutions():
                return veritas.get_closest_example(search.get_solution(0), row, _TIE / 4)
            if stop != stops.NO_MORE_OPEN:
                raise TimeoutError
        return None

    def read(self, found: Any) -> Answer:
        """See `Caller.read`. The models compare float32s, so a change is rounded outwards."""
        row, nearest, proved = found
        if nearest is None:
            return {"witness": None, "proved": proved}
        single, signs = nearest.astype(np.float32), np.sign(nearest - row).astype(np.float32)
        return {"witness": np.nextafter(single, single + signs).tolist(), "proved": proved}
