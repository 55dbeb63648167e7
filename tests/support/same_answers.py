"""Compares our copy of a model with the model."""

import numpy as np

import whycert
from support.through_library import no_warnings


def assert_same(model, rows, **options):
    explainer = whycert.TreeExplainer(model, **options)
    with no_warnings():
        labels, probabilities = model.predict(rows), model.predict_proba(rows)
    np.testing.assert_array_equal(explainer.predict(rows), labels)
    np.testing.assert_array_equal(explainer.predict_proba(rows), probabilities)
    return labels
