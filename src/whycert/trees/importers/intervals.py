"""A regressor as the classifier that says whether its prediction lies in an interval."""

from dataclasses import replace

import numpy as np

from whycert.trees.importers.bands import in_bands
from whycert.trees.importers.cutoffs import with_cutoff
from whycert.trees.importers.prepared import Forests, PreparedModel
from whycert.trees.model.intervals import Interval


def within(model: PreparedModel, interval: Interval) -> PreparedModel:
    """The model whose labels are an interval's bands. It keeps the regressor's fingerprint."""
    plain, forests = model.imported, model.forests
    # As float64 numbers, the ends are not rounded to meet a float32 prediction.
    cutoffs, names = list(np.array(interval.cutoffs)), np.array(interval.bands)
    reading = in_bands(plain.original.reading, cutoffs, names)
    forest = with_cutoff(plain.forest, reading)
    original = replace(plain.original, reading=reading)
    imported = replace(plain, forest=forest, original=original, interval=interval, unbanded=plain)
    free, usual = (
        replace(own, arithmetic=forest.arithmetic) for own in (forests.free, forests.usual)
    )
    return replace(model, imported=imported, forests=Forests(forest, free, usual))
