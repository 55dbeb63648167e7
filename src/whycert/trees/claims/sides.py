"""A model on a claim's grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whycert.features.domain import Categorical, Domain, is_ignored
from whycert.trees.claims.scope import own_code
from whycert.trees.importers.imported import Imported
from whycert.trees.kernels.evaluation import decide, sums_of
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.assembly import cuts_within
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import Grid
from whycert.trees.model.leaf_sums import score_weights, scores_of
from whycert.trees.model.operations import regrid

Placed = tuple[Imported, Sequence[int]]  # a model, and where its features stand in a domain


@dataclass(frozen=True, eq=False)
class Side:
    """One of the two models that a claim compares, or one of the two rows of a single model."""

    imported: Imported
    forest: Forest  # on the claim's grid
    places: list[int]  # of its features on that grid
    codes: dict[int, Floats]  # by its own feature: its code for each of the grid's categories
    positions: list[int]  # of each of the claim's labels among its own

    def labels(self, points: Ints) -> Ints:
        """The position of each point's label among the claim's."""
        return np.argsort(self.positions)[decide(self.forest, points)].astype(np.int32)

    def weights(self, label: int) -> Floats:
        """One of the claim's raw scores, as a weight for each output. A blend's are only signs."""
        forest, position = self.forest, self.positions[label]
        if not (blend := forest.arithmetic.blend):
            return score_weights(forest, position)
        signs = np.zeros(len(forest.arithmetic.base))
        signs[blend.last_outputs] = blend.tables.signs
        return signs if position or forest.has_bands else -signs

    def scores(self, points: Ints, labels: Sequence[int]) -> Floats:
        """By point, the raw scores of some labels."""
        outputs = sums_of(self.forest, points)
        return np.column_stack(
            [scores_of(self.forest, outputs, self.positions[at]) for at in labels]
        )

    def own_rows(self, rows: Floats) -> Floats:
        """Rows of the claim's domain as the model's own checked rows."""
        own = rows[:, self.places]
        for at, codes in self.codes.items():
            known = ~np.isnan(own[:, at])
            own[known, at] = codes[own[known, at].astype(np.intp)]
        own[:, [is_ignored(f) for f in self.imported.forest.grid.domain.features]] = np.nan
        return own


def common_grid(domain: Domain, models: Sequence[Placed]) -> Grid:
    """The coarsest grid of a domain whose cells no split of the models tells apart."""
    cuts = [[np.empty(0)] for _ in domain.features]
    by_sets = {at for at, feature in enumerate(domain.features) if isinstance(feature, Categorical)}
    for imported, places in models:
        grid = imported.forest.grid
        for at, place in enumerate(places):
            cuts[place].append(grid.cuts[at])
            if at in grid.by_sets and not is_ignored(grid.domain.features[at]):
                by_sets.add(place)
    merged = tuple(
        np.empty(0) if isinstance(feature, Categorical) else cuts_within(np.hstack(own), feature)
        for feature, own in zip(domain.features, cuts, strict=True)
    )
    return Grid(domain, merged, frozenset(by_sets))


def side_of(model: Placed, grid: Grid, positions: Sequence[int]) -> Side:
    """Put a model on a grid that `common_grid` made for it."""
    (imported, places), codes, cells = model, {}, []
    own_grid = imported.forest.grid
    for at, own in enumerate(own_grid.domain.features):
        feature, values = grid.domain.features[places[at]], grid.edges(places[at])[1]
        if is_ignored(own):
            values = np.zeros(len(values))
        elif isinstance(feature, Categorical):
            # The last cell is for unseen labels, and lies in no region.
            values = codes[at] = np.array([*(own_code(c, own) for c in feature.categories), 0.0])
        is_coded = isinstance(own, Categorical)
        cells.append(values.astype(np.intp) if is_coded else own_grid.cuts[at].searchsorted(values))
    forest = regrid(imported.forest, grid, places, cells)
    return Side(imported, forest, list(places), codes, list(positions))
