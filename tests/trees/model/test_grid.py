"""The grid's work on whole rows equals the same work done one value at a time."""

import math
import pickle
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal, localcontext
from itertools import count

import numpy as np
import pytest

from whycert.features.domain import Categorical, Domain, Numeric
from whycert.trees.kernels.evaluation import locate
from whycert.trees.model.arrays import MISSING_CELL
from whycert.trees.model.grid import Grid, unpack_cells
from whycert.trees.queries.query import witness_row


def made_grid(seed):
    """A grid, and rows with missing values, fractions and values on its cuts."""
    random = np.random.default_rng(seed)
    features, cuts, columns = [], [], []
    for at, size in enumerate(random.permutation([0, 1, 2, 5, 30, 31, 32, 70]).tolist()):
        missing = bool(random.integers(2))
        if random.random() < 0.4:
            features.append(Categorical(f"x{at}", tuple(range(size)), missing, -1 if at else None))
            cuts.append(np.empty(0))
            columns.append(random.integers(size + 1, size=50))
        else:
            whole = random.random() < 0.3
            own = random.normal(size=size) * 10.0 ** random.integers(-40, 20)
            features.append(Numeric(f"x{at}", -1e30, 1e30, missing, whole))
            cuts.append(np.unique(own.round() if whole else own))
            values = [0, 0.5, 2e30, *cuts[-1], *np.nextafter(cuts[-1], np.inf)]
            columns.append(random.choice(values, 50))
    rows = np.where(random.random((50, 8)) < 0.05, np.nan, np.column_stack(columns))
    by_sets = {at for at, f in enumerate(features) if at == 3 or isinstance(f, Categorical)}
    return Grid(Domain(tuple(features)), tuple(cuts), frozenset(by_sets)), rows


@pytest.mark.parametrize("seed", range(10))
def test_points_are_the_cells_that_hold_the_values(seed):
    grid, rows = made_grid(seed)
    cells = [
        column if isinstance(feature, Categorical) else cuts.searchsorted(column)
        for feature, cuts, column in zip(grid.domain.features, grid.cuts, rows.T, strict=True)
    ]
    expected = np.where(np.isnan(rows), MISSING_CELL, np.column_stack(cells))
    np.testing.assert_array_equal(locate(grid, rows), expected)
    rows.flags.writeable = False
    np.testing.assert_array_equal(locate(grid, rows[::2]), expected[::2])


@pytest.mark.parametrize("seed", range(10))
def test_a_box_has_the_same_cells_in_its_sets_as_in_its_ranges(seed):
    grid, rows = made_grid(seed)
    low, high = np.sort(locate(grid, rows[:2]), axis=0)
    box = grid.box(np.maximum(low, 0), high, low == MISSING_CELL)
    for at in grid.by_sets:
        (members,) = unpack_cells(box, grid.set_starts[[at]], grid.sizes[at])
        assert members.nonzero()[0].tolist() == list(range(max(low[at], 0), high[at] + 1))


@pytest.mark.parametrize("seed", range(10))
def test_kept_plain_values_equal_fresh_ones(seed):
    grid, rows = made_grid(seed)
    points = locate(grid, rows)
    for row, point in zip(rows[:10], points, strict=False):
        expected = [
            [
                row[at] if cell == point[at] else grid.plain_value(at, cell, row[at])
                for at, cell in enumerate(witness)
            ]
            for witness in points.tolist()
        ]
        np.testing.assert_array_equal(witness_row(grid, row, point, points), expected)
        copy = pickle.loads(pickle.dumps(grid))
        np.testing.assert_array_equal(witness_row(copy, row, point, points[-1]), expected[-1])


@pytest.mark.parametrize("seed", range(10))
def test_a_domain_judges_and_decodes_many_rows_as_it_does_one(seed):
    grid, rows = made_grid(seed)
    for at, feature in enumerate(grid.domain.features):
        domain, codes = Domain((feature,)), rows[:, at].tolist()
        assert domain.holds_each(rows[:, [at]]).tolist() == list(map(feature.holds, codes))
        decoded = grid.domain.decode(np.full(len(rows), at), rows[:, at])
        assert repr(decoded) == repr(list(map(feature.decode, codes)))


def with_fewest_decimals(start, stop):
    rounding = ROUND_CEILING if start <= stop else ROUND_FLOOR
    with localcontext(prec=400):
        values = (float(Decimal(start).quantize(Decimal(1).scaleb(-n), rounding)) for n in count())
        return next(
            value + 0.0 for value in values if min(start, stop) <= value <= max(start, stop)
        )


def test_a_plain_value_is_the_nearest_with_the_fewest_decimals():
    random = np.random.default_rng(0)
    domain = Domain((Numeric("x", -1.7e308, 1.7e308, missing=False),))
    starts = random.normal(size=600) * 10.0 ** random.choice([-320, -40, -3, 0, 1, 17, 299], 600)
    for cut in [-5e-324, 0.0, -0.5, 0.1, *starts.tolist()]:
        low = math.nextafter(cut, math.inf)
        high = low + abs(low) * float(random.choice([0, 1e-15, 1e-7, 0.1, 3]))
        grid = Grid(domain, (np.array([cut, high]),), frozenset())
        assert repr(grid.plain_value(0, 1, -math.inf)) == repr(with_fewest_decimals(low, high))
        assert repr(grid.plain_value(0, 1, math.inf)) == repr(with_fewest_decimals(high, low))
