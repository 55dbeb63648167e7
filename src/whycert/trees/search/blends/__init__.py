"""Questions about a blend, put to the searches of one sum through linear relaxations."""

from typing import Any

from whycert.trees.search.blends import driver, relaxation


class BlendSearch:
    """A `driver.CrossingSearch` that takes its turn in `find_point`."""

    last_found = None

    def __init__(self, forest: Any, cutoff: int, way: int, origin: Any) -> None:
        self._search = driver.CrossingSearch([relaxation.Crossing(forest, cutoff, way)], origin)

    def enter(self, box: Any) -> None:
        """Begin on a box."""
        self.refuted, self._box = False, box

    def advance(self, _: int, budget: Any) -> Any:
        """Search it."""
        found = self._search.search(self._box, budget)
        self.refuted = found.refuted
        return None if found.witness is None else self._search.nearer(found.witness)
