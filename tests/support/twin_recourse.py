"""Twins of the counterfactual searches: every row of a fine grid, judged in plain Python.

Nothing here shares code with the searches. A twin reads the same keywords as the explainer.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from support.brute_force import product


def exact(number):
    return Fraction(str(number))


def allows(options, name, old, new, column):
    """Whether one number may go from `old` to `new`, given its column of the data."""
    if new == old or (math.isnan(new) and math.isnan(old)):
        return True
    if math.isnan(new) or is_fixed(options, name):
        return False
    if math.isnan(old) and name not in options.get("fill", ()):
        return False
    if new < old and name in options.get("increase_only", ()):
        return False
    if new > old and name in options.get("decrease_only", ()):
        return False
    listed, step = (options.get(key, {}).get(name) for key in ("allowed", "steps"))
    seen = (-math.inf, math.inf) if listed else (np.nanmin(column), np.nanmax(column))
    low, high = options.get("bounds", {}).get(name, seen)
    is_whole = not (np.nan_to_num(column) % 1).any() and name not in options.get("fractional", ())
    is_whole = name in options.get("whole", ()) or (is_whole and not listed and not step)
    if not low <= new <= high or (is_whole and new % 1) or (listed and new not in listed):
        return False
    start = np.nanquantile(column, 0.5, method="lower") if math.isnan(old) else old
    return not step or (exact(new) - exact(start)) % exact(step) == 0


def is_fixed(options, name):
    return name in options.get("immutable", ()) or name not in options.get("mutable", [name])


@dataclass
class Twin:
    """The data as numbers, with a category as its position, and values to try for each feature."""

    names: list
    data: np.ndarray
    axes: list
    categories: dict  # by name

    def may(self, options, at, old, new):
        name = self.names[at]
        if name not in self.categories:
            return allows(options, name, old, new, self.data[:, at])
        if new == old or math.isnan(new):
            return new == old or math.isnan(old)
        labels = self.categories[name]
        is_open = not math.isnan(old) or name in options.get("fill", ())
        listed = options.get("allowed", {}).get(name, labels)
        return is_open and not is_fixed(options, name) and labels[int(new)] in listed

    def keeps_joint_limits(self, options, row, rows):
        kept = changed(row, rows).sum(axis=1) <= options.get("max_changes", len(row))
        for pair in options.get("order", ()):
            lesser, greater = (rows[:, self.names.index(name)] for name in pair)
            kept &= ~(lesser > greater)
        return kept

    def obeys(self, options, row, new):
        each = all(self.may(options, at, row[at], new[at]) for at in range(len(row)))
        return each and self.keeps_joint_limits(options, row, new[None, :])[0]

    def allowed_rows(self, options, row):
        axes = [
            [
                row[at],
                *(new for new in axis if new != row[at] and self.may(options, at, row[at], new)),
            ]
            for at, axis in enumerate(self.axes)
        ]
        rows = product(axes)
        return rows[self.keeps_joint_limits(options, row, rows)]

    def distances(self, options, row, rows):
        ranges = np.nanmax(self.data, axis=0) - np.nanmin(self.data, axis=0)
        scales = np.where(ranges > 0, ranges, 1) if options.get("scale", "range") else 1
        sizes, moved = np.abs(rows - row) / scales, changed(row, rows)
        is_flat = np.isnan(sizes) | np.isin(self.names, list(self.categories))
        norm = options.get("norm", "l1")
        sizes = np.where(is_flat | (norm == "l0"), moved, sizes)
        sizes = sizes * [options.get("weights", {}).get(name, 1) for name in self.names]
        return np.linalg.norm(sizes, {"l0": 1, "l1": 1, "l2": 2, "linf": np.inf}[norm], axis=1)

    def numbers(self, row):
        """A result's row as numbers."""
        return np.array(
            [
                self.categories[name].index(value)
                if name in self.categories and value == value
                else value
                for name, value in row.items()
            ],
            float,
        )


def changed(row, rows):
    return (rows != row) & ~(np.isnan(rows) & np.isnan(row))


def random_options(random, twin, row, *, exact_only=True):
    """Some of each kind of constraint. Every value that they can lead to is a multiple of 1/2."""
    names = twin.names
    numbers = [name for name in names if name not in twin.categories]

    def some(pool, chance=0.25):
        return [name for name in pool if random.random() < chance]

    rising, stepped = some(numbers, 0.2), some(numbers)
    options = {
        "immutable": some(names, 0.15),
        "increase_only": rising,
        "decrease_only": some([name for name in numbers if name not in rising], 0.2),
        "bounds": {name: (random.integers(-1, 3), random.integers(3, 7)) for name in some(numbers)},
        "steps": {name: float(random.choice([0.5, 1.5, 2])) for name in stepped},
        "weights": {name: float(random.choice([0.3, 2, 7])) for name in some(names)},
        "scale": random.choice(["range", None]),
    }
    if not exact_only:
        return options
    options["norm"] = str(random.choice(["l0", "l1", "l2", "linf"]))
    options["allowed"] = {
        name: [0.5, 3, 4.5] for name in some(numbers, 0.15) if name not in stepped
    } | {
        name: [labels[0], *some(labels[1:], 0.5)]
        for name, labels in twin.categories.items()
        if random.random() < 0.5
    }
    if random.random() < 0.3:
        options["max_changes"] = int(random.integers(3))
    ranked = sorted(numbers, key=lambda name: np.nan_to_num(row[names.index(name)]))
    pairs = [(a, b) for at, a in enumerate(ranked) for b in ranked[at + 1 :]]
    options["order"] = some(pairs, random.choice([0, 0.7]))
    barred = {*options["immutable"], *(name for pair in options["order"] for name in pair)}
    options["fill"] = some([name for name in names if name not in barred], 0.5)
    return options


def assert_nearest(twin, options, row, found, is_wanted):
    """Check everything that an exact result claims. `is_wanted` judges rows of numbers."""
    rows = twin.allowed_rows(options, row)
    distances = twin.distances(options, row, rows[is_wanted(rows)])
    if not len(distances):
        assert (found.status, found.row, found.distance) == ("impossible", None, None)
        assert found.lower_bound == math.inf
        return
    assert found.status == "optimal"
    assert math.isclose(found.distance, distances.min(), rel_tol=1e-12)
    assert found.lower_bound == found.distance
    assert_valid(twin, options, row, found, is_wanted)


def assert_valid(twin, options, row, found, is_wanted):
    new = twin.numbers(found.row)
    assert is_wanted(new[None, :])[0]
    assert twin.obeys(options, row, new)
    assert math.isclose(
        found.distance, twin.distances(options, row, new[None, :])[0], rel_tol=1e-12
    )
    assert list(found.changes) == list(np.array(twin.names)[changed(row, new)])
